"""The sets of atoms that always belong to one rank."""

import numpy as np
from scipy.sparse import csgraph

from jostle.dynamics.patches import adjacency
from jostle.model.arrays import Integers
from jostle.model.element_inference import flag_hydrogens
from jostle.model.system import System, molecular_links
from jostle.model.terms import site_parents


def unit_leaders(system: System) -> Integers:
    """Return, for each atom, the first atom of its unit.

    A unit holds together constrained atoms, a virtual site and its parents, a Drude particle and
    its parent, and a hydrogen and its heavy atom, which the group pressure takes as one body.
    """
    links, waters = molecular_links(system), system.rigid_waters.atoms
    pairs = [
        links[flag_hydrogens(system)[links].any(axis=1)],
        system.constraints.atoms,
        waters[:, [0, 1]],
        waters[:, [0, 2]],
        site_parents(system.virtual_sites),
        *([] if system.drude is None else [system.drude.pairs]),
    ]
    graph = adjacency(np.concatenate(pairs), len(system))
    units = csgraph.connected_components(graph, directed=False)[1]
    return np.asarray(np.unique(units, return_index=True)[1].astype(np.int32)[units])

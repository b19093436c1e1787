"""The elements that outputs and bridges report: the stated ones, and those beyond doubt."""

import numpy as np

from jostle.model.arrays import Strings
from jostle.model.drude import joint_masses
from jostle.model.element_inference import STANDARD_MASSES, infer_elements
from jostle.model.system import System

# In u, from the standard atomic weight. A united CH2 is 0.020 from N, and a coarse-grained bead
# of 45 u named SC1 is 0.044 from Sc. A hydrogen of 4.032 u named HE is 0.029 from He.
_UNNAMED_MASS_TOLERANCE, _NAMED_MASS_TOLERANCE = 0.015, 0.025
# In u. Below these masses, a name's initial can mean no other element, however the mass was
# repartitioned. Above them it can, unless the atom is united with its hydrogens.
_MAX_NAMED_MASSES = {"H": 6.1, "C": 12.1, "N": 14.1, "O": 16.1, "S": 0.0}
_MAX_UNITED_HYDROGENS = 4


def find_certain_elements(system: System) -> Strings:
    """Return each atom's symbol from `Labels.elements`, or "" if nothing settles it.

    An element that is not stated needs an atom name that agrees with the mass, allowing for
    repartitioning and united atoms; or else a standard atomic weight that was not repartitioned.
    """
    labels, masses = system.labels, joint_masses(system.masses, system.drude)
    stated = (
        np.full(len(system), "") if labels is None or labels.elements is None else labels.elements
    )
    if (stated != "")[masses > 0].all():
        return stated
    inferred = infer_elements(system)
    distinct, indices = np.unique(inferred, return_inverse=True)
    errors = abs(masses - np.array([STANDARD_MASSES.get(each, 0) for each in distinct])[indices])
    is_certain = errors < _UNNAMED_MASS_TOLERANCE
    if labels is None:
        return np.where(is_certain | (inferred == "H"), inferred, "")
    names = np.strings.upper(np.strings.lstrip(labels.atom_names, "0123456789").astype("U2"))
    is_named = np.strings.startswith(names, np.strings.upper(distinct)[indices]) & (inferred != "")
    is_named &= (np.strings.str_len(inferred) == 1) | (errors < _NAMED_MASS_TOLERANCE)
    elements = np.where(is_certain, inferred, "")
    for symbol, max_mass in _MAX_NAMED_MASSES.items():
        excess = masses - STANDARD_MASSES[symbol]
        hydrogen_counts = np.rint(excess / STANDARD_MASSES["H"]).clip(0, _MAX_UNITED_HYDROGENS)
        is_united = abs(excess - hydrogen_counts * STANDARD_MASSES["H"]) < _UNNAMED_MASS_TOLERANCE
        is_plausible = is_united | ((masses > 0) & (masses < max_mass))
        elements = np.where(is_plausible & np.strings.startswith(names, symbol), symbol, elements)
    elements = np.where(is_named, inferred, elements)
    return np.where(stated == "", elements, stated)

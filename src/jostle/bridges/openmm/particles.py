"""All of an OpenMM system but its forces: particles, their state, constraints and sites."""

import logging
from typing import Any

import numpy as np

from jostle.bridges.openmm.sites import read_sites
from jostle.bridges.openmm.topology import read_labels
from jostle.bridges.openmm.values import number, read_terms, vectors
from jostle.model.arrays import Floats
from jostle.model.box import Box
from jostle.model.external import FixedAtoms
from jostle.model.system import LennardJonesTable, System
from jostle.model.terms import Terms

_log = logging.getLogger("jostle")
# OpenMM holds a particle still by giving it no mass. Here it needs one: carbon's.
_FIXED_MASS = 12.0


def read_particles(system: Any, positions: Any, topology: Any, velocities: Any, box: Any) -> System:
    """Return the system with no interactions."""
    count = system.getNumParticles()
    masses = np.array([number(system.getParticleMass(atom)) for atom in range(count)])
    sites = [atom for atom in range(count) if system.isVirtualSite(atom)]
    fixed = np.setdiff1d(np.flatnonzero(masses == 0), sites)
    if len(fixed):
        _log.info("%d particles have no mass in OpenMM, so they are fixed.", len(fixed))
        masses[fixed] = _FIXED_MASS
    held = read_terms(system.getConstraintParameters, system.getNumConstraints(), 2, 1)
    held.check("constraint", 2, 1, count)
    waters, constraints = _split_waters(
        held.select(~np.isin(held.atoms, fixed).all(axis=1)), masses
    )
    if velocities is not None:
        velocities = vectors(velocities, count, "velocities", per_time=True)
    return System(
        positions=vectors(positions, count, "positions"),
        velocities=velocities,
        box=_box(system, box),
        masses=masses,
        charges=np.zeros(count),
        types=np.zeros(count, int),
        lennard_jones=LennardJonesTable.mixed(0, 0),
        constraints=constraints,
        rigid_waters=waters,
        virtual_sites=read_sites(system, sites),
        fixed=FixedAtoms(fixed, interact=True) if len(fixed) else None,
        labels=None if topology is None else read_labels(topology, count),
    )


def default_box(system: Any) -> Box:
    """Return the box that an OpenMM system starts with."""
    return Box(vectors(system.getDefaultPeriodicBoxVectors(), 3, "box vectors"))


def _box(system: Any, given: Any) -> Box | None:
    if not system.usesPeriodicBoundaryConditions():
        if given is not None:
            _log.warning("The box is left out, since none of OpenMM's forces is periodic.")
        return None
    if given is None:
        return default_box(system)
    return given if isinstance(given, Box) else Box(vectors(given, 3, "box vectors"))


def _split_waters(constraints: Terms, masses: Floats) -> tuple[Terms, Terms]:
    """Return the symmetric triangles that no other constraint touches, and the other rows."""
    ends = np.concatenate([constraints.atoms, constraints.atoms[:, ::-1]])
    has_two = np.bincount(ends[:, 0], minlength=len(masses)) == 2
    order = np.lexsort((ends[:, 1], ends[:, 0]))
    first_atoms = ends[order, 0]
    rows = order[has_two[first_atoms]].reshape(-1, 2)
    apexes = ends[rows[:, 0], 0]
    partners, lengths = np.full((len(masses), 2), -1), np.zeros((len(masses), 2))
    partners[apexes], lengths[apexes] = (
        ends[rows, 1],
        np.tile(constraints.parameters[:, 0], 2)[rows],
    )

    (first, second), (side, other_side) = partners[apexes].T, lengths[apexes].T
    is_base = partners[first] == second[:, None]
    base = (lengths[first] * is_base).sum(axis=1)
    chosen = is_base.any(axis=1) & has_two[second]
    chosen &= (side == other_side) & (masses[first] == masses[second])
    atoms = np.column_stack([apexes, first, second])[chosen]
    # Each corner of an equilateral triangle may qualify.
    once = np.unique(atoms.min(axis=1), return_index=True)[1]
    waters = Terms(atoms, np.column_stack([side, base])[chosen]).select(once)
    return waters, constraints.select(~np.isin(constraints.atoms[:, 0], waters.atoms))

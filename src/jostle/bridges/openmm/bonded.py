"""OpenMM's standard bonded forces."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jostle.bridges.openmm.parts import Parts, refusal
from jostle.bridges.openmm.values import number, read_terms
from jostle.model.terms import Terms
from jostle.physics.bonded import harmonic

# A bond with less than this energy in kJ/mol (40 kT) at this fraction of the box's smallest width
# may reach half of it. The rest of the half allows for a barostat.
_MAX_BOND_ENERGY, _MAX_BOND_FRACTION = 100.0, 0.45


def read_bonds(force: Any, parts: Parts) -> None:
    """Read a HarmonicBondForce, after the angles.

    OpenMM keeps Urey-Bradley terms among its bonds. They join the ends of an angle, and unlike the
    bonds of a three-membered ring, are no angle's arm.
    """
    bonds = read_terms(force.getBondParameters, force.getNumBonds(), 2, 2)
    angles, codes = parts.bonded.get("angle", Terms.empty(3, 2)).atoms, parts.codes(bonds.atoms)
    arms = np.concatenate([angles[:, :2], angles[:, 1:]])
    is_across = np.isin(codes, np.setdiff1d(parts.codes(angles[:, ::2]), parts.codes(arms)))
    is_long = _flag_long_bonds(force, parts, bonds) & ~is_across
    _add(force, parts, "bond", bonds.select(~(is_across | is_long)))
    _add(force, parts, "urey_bradley", bonds.select(is_across))
    if is_long.any():
        parts.require_near(force, bonds.atoms[is_long])
        parameters = dict(zip(("rest", "stiffness"), bonds.parameters[is_long].T, strict=True))
        parts.add_potential(force, harmonic, bonds.atoms[is_long], parameters)


def _flag_long_bonds(force: Any, parts: Parts, bonds: Terms) -> NDArray[np.bool_]:
    """Flag the bonds that are not periodic and may stretch past half the box, as restraints do."""
    if (box := parts.system.box) is None or force.usesPeriodicBoundaryConditions():
        return np.zeros(len(bonds), bool)
    rest, stiffness = bonds.parameters.T
    min_width = 1 / np.linalg.norm(np.linalg.inv(box.vectors), axis=0).max()
    stretch = np.maximum(_MAX_BOND_FRACTION * min_width - rest, 0)
    return np.asarray((stiffness != 0) & (stiffness * stretch**2 / 2 < _MAX_BOND_ENERGY))


def read_angles(force: Any, parts: Parts) -> None:
    """Read a HarmonicAngleForce."""
    _add(force, parts, "angle", read_terms(force.getAngleParameters, force.getNumAngles(), 3, 2))


def read_periodic_torsions(force: Any, parts: Parts) -> None:
    """Read a PeriodicTorsionForce, whose parameters start with the multiplicity."""
    terms = read_terms(force.getTorsionParameters, force.getNumTorsions(), 4, 3)
    _add(force, parts, "dihedral", Terms(terms.atoms, terms.parameters[:, [1, 2, 0]]))


def read_ryckaert_bellemans(force: Any, parts: Parts) -> None:
    """Read an RBTorsionForce."""
    terms = read_terms(force.getTorsionParameters, force.getNumTorsions(), 4, 6)
    _add(force, parts, "ryckaert_bellemans", terms)


def read_maps(force: Any, parts: Parts) -> None:
    """Read a CMAPTorsionForce. Its maps start at 0, and φ varies fastest."""
    rows = read_terms(force.getTorsionParameters, force.getNumTorsions(), 9, 0).atoms
    first, second = rows[:, 1:5], rows[:, 5:]
    if (first[:, 1:] != second[:, :3]).any():
        raise refusal(force, "the two torsions of a term do not run along one chain of five atoms")
    used, maps = np.unique(rows[:, 0], return_inverse=True)
    grids = list(parts.system.cmaps)
    terms = Terms(np.column_stack([first, second[:, 3]]), len(grids) + maps[:, None])
    for index in used.tolist():
        size, energies = force.getMapParameters(index)
        if size % 2:
            raise refusal(force, f"a map has the odd size {size}", "Give it an even size.")
        grids.append(np.roll(np.reshape(number(energies), (size, size)).T, size // 2, (0, 1)))
    parts.system = replace(parts.system, cmaps=tuple(grids))
    _add(force, parts, "cmap", terms)


def _add(force: Any, parts: Parts, kind: str, terms: Terms) -> None:
    parts.require_near(force, terms.atoms, force.usesPeriodicBoundaryConditions())
    parts.add_terms(kind, terms)

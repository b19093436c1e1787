"""The massless points of four- and five-site water, as virtual sites.

A prmtop does not say where they lie. That follows from the rest lengths of the water's bonds.
"""

import math
from collections.abc import Mapping

import numpy as np

from jostle.formats.amber.sections import Prmtop
from jostle.model.arrays import Floats, Integers
from jostle.model.errors import InputError
from jostle.model.terms import Terms

# Half of the tetrahedral angle, which the two points of a five-site water make at the oxygen.
_TILT = math.acos(-1 / 3) / 2
_HEAVIEST_HYDROGEN = 5.0  # after repartitioning
_TINY = 1e-6  # nm or radians; the weights are divided by an arm and by its angle


def find_extra_points(prmtop: Prmtop, masses: Floats) -> Integers:
    """Flag the extra points. AMBER knows them by their type, whatever mass they are given."""
    points = masses == 0
    if "AMBER_ATOM_TYPE" in prmtop:
        points |= prmtop.names("AMBER_ATOM_TYPE", len(masses)) == "EP"
    return np.asarray(points)


def water_sites(
    prmtop: Prmtop, is_point: Integers, masses: Floats, bonded: Mapping[str, Terms]
) -> Terms:
    """Return an `out_of_plane` site for each extra point, or refuse one that is not in a water."""
    points, oxygens, hydrogens, distances, arms = _waters(prmtop, is_point, masses, bonded["bond"])
    half_angles = _half_angles(hydrogens, arms, bonded, len(masses))
    _refuse(prmtop, points[~((half_angles > _TINY) & (half_angles < math.pi / 2))])
    paired = np.bincount(oxygens)[oxygens] == 2
    sides = np.full(len(points), -1.0)
    sides[np.unique(oxygens, return_index=True)[1]] = 1.0
    along = np.where(paired, -math.cos(_TILT), 1.0) * distances / (2 * arms * np.cos(half_angles))
    across = paired * sides * math.sin(_TILT) * distances / (arms**2 * np.sin(2 * half_angles))
    atoms = np.column_stack([points, oxygens, hydrogens])
    return Terms(atoms, np.column_stack([along, along, across]))


def _waters(
    prmtop: Prmtop, is_point: Integers, masses: Floats, bonds: Terms
) -> tuple[Integers, Integers, Integers, Floats, Floats]:
    """Return the points, and for each its oxygen and hydrogens, and their distances from it."""
    ends = np.concatenate([bonds.atoms, bonds.atoms[:, ::-1]])
    order = np.lexsort(ends.T[::-1])
    (owners, partners), lengths = ends[order].T, np.tile(bonds.parameters[:, 0], 2)[order]
    heavy = (masses > _HEAVIEST_HYDROGEN) & ~is_point
    light = ~heavy & ~is_point

    def bonds_to(flags: Integers) -> tuple[Integers, Integers]:
        """Count each atom's bonds to flagged atoms, and list all such bonds by their owner."""
        rows = np.flatnonzero(flags[partners])
        return np.bincount(owners[rows], minlength=len(masses)), rows

    points = np.flatnonzero(is_point)
    heavy_counts, to_heavy = bonds_to(heavy)
    _refuse(prmtop, points[heavy_counts[points] != 1])
    stems = to_heavy[np.searchsorted(owners[to_heavy], points)]
    oxygens = partners[stems]
    light_counts, to_light = bonds_to(light)
    is_water = (heavy_counts == 0) & (light_counts == 2) & (bonds_to(is_point)[0] <= 2)
    _refuse(prmtop, points[~is_water[oxygens]])
    arms = to_light[np.searchsorted(owners[to_light], oxygens)[:, None] + np.arange(2)]
    first, second = lengths[arms].T
    _refuse(prmtop, points[(first != second) | (first < _TINY)])
    return points, oxygens, partners[arms], lengths[stems], first


def _half_angles(
    hydrogens: Integers, arms: Floats, bonded: Mapping[str, Terms], atoms: int
) -> Floats:
    """Return half of each H-O-H angle, from the H-H bond or else the angle term; or NaN."""

    def rest_values(terms: Terms) -> Floats:
        ends = np.sort(terms.atoms[:, [0, -1]], axis=1)
        partner = np.full(atoms, -1)
        partner[hydrogens[:, 0]] = hydrogens[:, 1]
        spanning = partner[ends[:, 0]] == ends[:, 1]
        values = np.full(atoms, np.nan)
        values[ends[spanning, 0]] = terms.parameters[spanning, 0]
        return np.asarray(values[hydrogens[:, 0]])

    from_bonds = np.arcsin(np.clip(rest_values(bonded["bond"]) / (2 * arms), 0, 1))
    return np.where(np.isnan(from_bonds), rest_values(bonded["angle"]) / 2, from_bonds)


def _refuse(prmtop: Prmtop, points: Integers) -> None:
    for point in points[:1]:
        name = prmtop.names("ATOM_NAME", prmtop.pointers["NATOM"])[point]
        raise InputError(
            f"Atom {point + 1} ({name}) is an extra point, or has no MASS, and is not part of "
            "a four- or five-site water whose bonds place it.",
            "Other extra points are not supported. Use a force field that has none.",
            file=prmtop.path,
        )

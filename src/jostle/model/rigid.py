"""Finding the water in a system whose files do not mark it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jostle.model.arrays import Floats, Integers
from jostle.model.drude import joint_masses
from jostle.model.errors import InputError
from jostle.model.system import System
from jostle.model.terms import CHEMICAL_BONDS, Terms

# Repartitioning may make water's hydrogens four times as heavy, but keeps the molecule's mass,
# which isotopes raise from 18 to 22 u.
_HEAVIEST_WATER_HYDROGEN = 4.1
_WATER_MASSES = (17.5, 22.5)
_ANGLES = ("angle", "cosine_angle")


def with_rigid_water(system: System) -> System:
    """Return a copy in which each water is rigid, and has no bond, angle or Urey-Bradley terms.

    A water is a molecule of two hydrogens bonded to an oxygen, by `Labels.elements` or else by
    the masses. It may carry virtual sites and a Drude particle. Its shape comes from its H-H bond,
    or else from its angle.
    """
    links = _rest_values(system, CHEMICAL_BONDS, [system.constraints])
    links = links.select(system.masses[links.atoms].min(axis=1) > 0)
    waters = _find_waters(system, links.atoms)
    if not len(waters):
        return system
    water_of = np.full(len(system), -1)
    water_of[waters] = np.arange(len(waters))[:, None]

    def outside_water(terms: Terms) -> Terms:
        owners = water_of[terms.atoms]
        return terms.select((owners[:, 0] < 0) | (owners != owners[:, :1]).any(axis=1))

    bonded = dict(system.bonded)
    for kind in bonded.keys() & {*CHEMICAL_BONDS, *_ANGLES, "urey_bradley"}:
        bonded[kind] = outside_water(bonded[kind])
    rigid = Terms(waters, _shapes(system, waters, water_of, links))
    return replace(
        system,
        bonded={kind: terms for kind, terms in bonded.items() if len(terms)},
        constraints=outside_water(system.constraints),
        rigid_waters=Terms.joined([system.rigid_waters, rigid]),
    )


def _rest_values(system: System, kinds: Sequence[str], others: list[Terms]) -> Terms:
    """Return the terms of these kinds, and `others`, with only their first parameter."""
    tables = [*(system.bonded[kind] for kind in kinds if kind in system.bonded), *others]
    return Terms.joined([Terms(terms.atoms, terms.parameters[:, :1]) for terms in tables])


def _find_waters(system: System, links: Integers) -> Integers:
    """Return a row of oxygen, hydrogen, hydrogen for each water."""
    masses = joint_masses(system.masses, system.drude)
    directed = np.concatenate([links, links[:, ::-1]])
    starts, ends = directed[np.lexsort(directed.T[::-1])].T
    degrees = np.bincount(starts, minlength=len(masses))
    centres = np.flatnonzero(degrees == 2)
    first = np.searchsorted(starts, centres)
    triples = np.column_stack([centres, ends[first], ends[first + 1]])
    total = masses[triples].sum(axis=1)
    plausible = (_WATER_MASSES[0] < total) & (total < _WATER_MASSES[1])
    plausible &= ((masses[triples] < _HEAVIEST_WATER_HYDROGEN) == [False, True, True]).all(axis=1)
    if system.labels is not None and system.labels.elements is not None:
        elements = system.labels.elements[triples]
        is_stated = (elements != "").all(axis=1)
        plausible = np.where(is_stated, (elements == ["O", "H", "H"]).all(axis=1), plausible)
    triples = triples[plausible]
    triples = triples[triples[:, 1] != triples[:, 2]]
    owner = np.full(len(masses), -1)
    owner[triples] = triples[:, :1]
    bonded_outward = starts[owner[starts] != owner[ends]]
    return np.asarray(triples[~np.isin(triples, bonded_outward).any(axis=1)])


def _shapes(system: System, waters: Integers, water_of: Integers, links: Terms) -> Floats:
    """Return the O-H and H-H distances of each water."""
    corner = np.zeros(len(system), np.int64)
    corner[waters] = np.arange(3)
    links = links.select(water_of[links.atoms[:, 0]] >= 0)
    sides = np.full((len(waters), 3), np.nan)  # O-H, the other O-H, H-H
    side = corner[links.atoms].sum(axis=1) - 1
    sides[water_of[links.atoms[:, 0]], side] = links.parameters[:, 0]

    angles = _rest_values(system, _ANGLES, [Terms.empty(3, 1)])
    angles = angles.select(np.isin(angles.atoms[:, 1], waters[:, 0]))
    angles = angles.select((water_of[angles.atoms] == water_of[angles.atoms[:, 1:2]]).all(axis=1))
    opening = np.full(len(waters), np.nan)
    opening[water_of[angles.atoms[:, 1]]] = angles.parameters[:, 0]
    across = np.where(np.isnan(sides[:, 2]), 2 * sides[:, 0] * np.sin(opening / 2), sides[:, 2])

    for wrong, fault in (
        (np.isnan(across), "has neither an angle nor an H-H bond to give it a shape"),
        (~np.isclose(sides[:, 0], sides[:, 1], rtol=1e-6), "has O-H bonds of two lengths"),
        ((across <= 0) | (across >= 2 * sides[:, 0]), "is not a triangle"),
    ):
        if wrong.any():
            oxygen = system.describe_atom(int(waters[wrong.argmax(), 0]))
            raise InputError(f"The water at {oxygen} {fault}.", "Correct it, or leave it flexible.")
    return np.column_stack([sides[:, 0], across])

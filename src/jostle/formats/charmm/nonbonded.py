"""A psf's Lennard-Jones tables, exclusions and 1-4 pairs."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from jostle.formats.charmm.parameters import Entry, Parameters, fits_pattern
from jostle.formats.charmm.psf import Psf
from jostle.formats.connectivity import (
    Links,
    distinct_pairs,
    pair_codes,
    pairs_by_separation,
)
from jostle.formats.namd_tables import read_tables
from jostle.formats.text import Place
from jostle.model import limits
from jostle.model.arrays import Integers
from jostle.model.potentials import PairTable
from jostle.model.system import LennardJonesTable
from jostle.model.terms import Terms
from jostle.model.units import ANGSTROM, KCAL


def lennard_jones_tables(
    psf: Psf, parameters: Parameters, geometric_sigma: bool
) -> tuple[LennardJonesTable, LennardJonesTable]:
    """Return the tables for ordinary pairs and for 1-4 pairs, with a row for each type name."""
    Place(psf.path).check(limits.ATOM_TYPES, len(psf.type_names))
    entries = [_entry(psf, parameters, index) for index in range(len(psf.type_names))]
    values = np.array([entry.terms[0] for entry in entries]).reshape(-1, 2, 2)
    ordinary, special = (
        LennardJonesTable.mixed(
            sigma * ANGSTROM,
            epsilon * KCAL,
            "geometric" if geometric_sigma else "lorentz-berthelot",
        )
        for epsilon, sigma in values.transpose(1, 2, 0)
    )
    rows: dict[str, list[int]] = {}
    for row, (name, entry) in enumerate(zip(psf.type_names, entries, strict=True)):
        for alias in {name, entry.names[0]}:
            rows.setdefault(alias, []).append(row)
    _refuse_patterns(psf, parameters, rows)
    targets = np.array([ordinary.c6, ordinary.c12, special.c6, special.c12])
    for one, other in parameters.pair_fixes.entries:
        if one in rows and other in rows and (fix := parameters.pair_fixes.find((one, other))):
            for target, value, power in zip(targets, fix.terms[0], (6, 12, 6, 12), strict=True):
                converted = value * KCAL * ANGSTROM**power
                target[np.ix_(rows[one], rows[other])] = converted
                target[np.ix_(rows[other], rows[one])] = converted
    return LennardJonesTable(*targets[:2]), LennardJonesTable(*targets[2:])


def _entry(psf: Psf, parameters: Parameters, index: int) -> Entry:
    name = psf.type_names[index]
    entry = parameters.lennard_jones.find((name,))
    if entry is None:
        atom = int(np.argmax(psf.types == index))
        raise psf.place(atom).error(
            f"No Lennard-Jones parameters are given for the type {name} of {psf.describe(atom)}.",
            "Add the parameter or stream file that defines them.",
        )
    if min(entry.terms[0]) < 0:
        raise entry.place.error(
            f"A Lennard-Jones value of the type {name} has the wrong sign.",
            "Radii are positive. The well's depth is negative in CHARMM, and positive in X-PLOR.",
        )
    return entry


def _refuse_patterns(psf: Psf, parameters: Parameters, rows: dict[str, list[int]]) -> None:
    """Refuse an NBFIX that would apply through a wildcard, which NAMD and CHARMM read apart."""

    def by_pattern(word: str) -> bool:
        is_pattern = not word.isalnum() and (word,) not in parameters.lennard_jones.entries
        return is_pattern and any(fits_pattern(word, name) for name in psf.type_names)

    for pair, fix in parameters.pair_fixes.entries.items():
        if all(w in rows or by_pattern(w) for w in pair) and not all(w in rows for w in pair):
            raise fix.place.error("Wildcards in NBFIX are not supported.", "List each pair.")


def tabulated_pairs(psf: Psf, parameters: Parameters, path: Path) -> PairTable | None:
    """Return the tables that NBTABLE gives to pairs of the psf's types, if it gives any."""
    names, table = read_tables(path)
    rows = {name: row for row, name in enumerate(psf.type_names)}
    choices = np.full((len(rows), len(rows)), -1)
    for (one, other), (name, place) in parameters.pair_tables.items():
        if name not in names:
            raise place.error(f"{path} has no table {name}.", f"It has {', '.join(names)}.")
        if one in rows and other in rows:
            choices[rows[one], rows[other]] = choices[rows[other], rows[one]] = names.index(name)
    return replace(table, choices=choices) if (choices >= 0).any() else None


def find_exclusions(
    psf: Psf, bonds: Integers, owners: Integers, depth: int
) -> tuple[Integers, Integers]:
    """Return the excluded pairs, and the 1-4 pairs among them. An atom takes its owner's."""
    count, atoms = len(psf), np.arange(len(psf))
    shells = pairs_by_separation(count, bonds[(owners[bonds] == bonds).all(axis=1)], depth)
    hosts = owners[owners != atoms]
    whole = np.concatenate([psf.exclusions, np.column_stack([hosts, hosts]), *shells[:2]])
    distant = np.concatenate([np.empty((0, 2), np.int32), *shells[2:]])
    if len(hosts):
        members = np.column_stack([owners, atoms])
        whole = np.concatenate([psf.exclusions, _among_members(count, whole, members)])
        distant = _among_members(count, distant, members)
    distant = distant[~np.isin(pair_codes(count, distant), pair_codes(count, whole))]
    return distinct_pairs(count, np.concatenate([whole, distant])), distant


def _among_members(count: int, pairs: Integers, members: Integers) -> Integers:
    """Replace each pair of owners by every pair of their members."""
    links = Links(count, members)
    for _ in range(2):
        rows, found = links.follow(pairs[:, 0])
        pairs = np.column_stack([pairs[rows, 1], found])
    return pairs


def terms_14(psf: Psf, pairs: Integers, table: LennardJonesTable, coulomb_scale: float) -> Terms:
    """Return the 1-4 pairs with their coefficients."""
    one, other = psf.types[pairs].T
    products = psf.charges[pairs].prod(axis=1) * coulomb_scale
    return Terms(pairs, np.column_stack([table.c6[one, other], table.c12[one, other], products]))

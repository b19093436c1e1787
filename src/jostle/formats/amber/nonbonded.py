"""A prmtop's Lennard-Jones tables, exclusions and 1-4 pairs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from jostle.formats.amber.bonded import Rows
from jostle.formats.amber.sections import Prmtop
from jostle.formats.connectivity import pair_codes
from jostle.model.arrays import Floats, Integers
from jostle.model.system import LennardJonesTable
from jostle.model.terms import Terms
from jostle.model.units import ANGSTROM, KCAL

# What divides 1-4 energies where a file does not say. CHAMBER's files are not scaled.
_DEFAULT_DIVISORS = {"SCEE_SCALE_FACTOR": 1.2, "SCNB_SCALE_FACTOR": 2.0}

ScaleSelector = Callable[[str, Floats], Floats]


@dataclass(frozen=True, eq=False)
class EndPairs:
    """1-4 pairs, and the type of the dihedral that each spans; −1 for none."""

    atoms: Integers
    dihedral_types: Integers


def read_types(prmtop: Prmtop) -> Integers:
    """Read each atom's row in the Lennard-Jones tables."""
    types = prmtop.integers("ATOM_TYPE_INDEX", prmtop.pointers["NATOM"]) - 1
    known = (types >= 0) & (types < prmtop.pointers["NTYPES"])
    prmtop.require("ATOM_TYPE_INDEX", known, "which names no type")
    return types


def read_lennard_jones(prmtop: Prmtop, stem: str = "LENNARD_JONES") -> LennardJonesTable:
    """Read the coefficients of every pair of types, which need follow no mixing rule."""
    types = prmtop.pointers["NTYPES"]
    pairs = types * (types + 1) // 2
    index = prmtop.integers("NONBONDED_PARM_INDEX", types**2).reshape(types, types)
    known = (index != 0) & (index <= pairs) & (index >= -prmtop.pointers["NPHB"])
    prmtop.require("NONBONDED_PARM_INDEX", known, "which names no coefficient")
    # A negative index names a 10-12 term instead. Those that are not zero have been refused.
    c6, c12 = (
        np.append(0.0, prmtop.numbers(f"{stem}_{letter}COEF", pairs))[np.maximum(index, 0)]
        for letter in "BA"
    )
    return LennardJonesTable(c6 * KCAL * ANGSTROM**6, c12 * KCAL * ANGSTROM**12)


def read_exclusions(prmtop: Prmtop) -> Integers:
    """Read the excluded pairs. An atom that has none lists a single zero."""
    atoms, total = prmtop.pointers["NATOM"], prmtop.pointers["NNB"]
    counts = prmtop.integers("NUMBER_EXCLUDED_ATOMS", atoms)
    prmtop.require("NUMBER_EXCLUDED_ATOMS", counts >= 0, "which cannot be a count")
    partners = prmtop.integers("EXCLUDED_ATOMS_LIST", total) - 1
    if counts.sum() != total:
        cause = f"NUMBER_EXCLUDED_ATOMS adds up to {counts.sum()}, but the list has {total}."
        raise prmtop.error("NUMBER_EXCLUDED_ATOMS", cause)
    owners = np.arange(atoms).repeat(counts)
    known = (partners >= -1) & (partners < atoms) & (partners != owners)
    prmtop.require("EXCLUDED_ATOMS_LIST", known, "which names no other atom")
    return np.column_stack([owners, partners])[partners >= 0]


def listed_end_pairs(dihedrals: Rows) -> EndPairs:
    """Return the ends of the dihedrals that are not marked."""
    counted = ~dihedrals.marked.any(axis=1)
    return EndPairs(dihedrals.atoms[counted][:, [0, 3]], dihedrals.types[counted])


def matched_end_pairs(atom_count: int, pairs: Integers, listed: EndPairs) -> EndPairs:
    """Give each of `pairs` the dihedral type that it has in the file, if it is there."""
    keys, listed_keys = pair_codes(atom_count, pairs), pair_codes(atom_count, listed.atoms)
    types = np.full(len(pairs), -1)
    _, rows, listed_rows = np.intersect1d(keys, listed_keys, return_indices=True)
    types[rows] = listed.dihedral_types[listed_rows]
    return EndPairs(pairs, types)


def pair_terms(
    prmtop: Prmtop,
    pairs: EndPairs,
    charges: Floats,
    types: Integers,
    select_scales: ScaleSelector | None,
) -> Terms:
    """Return the 1-4 terms, with the file's scale factors unless `select_scales` replaces them."""
    scales = {name: _scales_in_file(prmtop, name, pairs) for name in _DEFAULT_DIVISORS}
    if select_scales is not None:
        scales = {name: select_scales(name, factors) for name, factors in scales.items()}
    coulomb, lennard_jones = scales.values()
    special = "LENNARD_JONES_14_ACOEF" in prmtop or "LENNARD_JONES_14_BCOEF" in prmtop
    table = read_lennard_jones(prmtop, "LENNARD_JONES_14" if special else "LENNARD_JONES")
    cells = tuple(types[pairs.atoms].T)
    products = coulomb * charges[pairs.atoms].prod(axis=1)
    columns = [lennard_jones * table.c6[cells], lennard_jones * table.c12[cells], products]
    return Terms(pairs.atoms, np.column_stack(columns))


def _scales_in_file(prmtop: Prmtop, name: str, pairs: EndPairs) -> Floats:
    default = 1.0 if "CTITLE" in prmtop else _DEFAULT_DIVISORS[name]
    if name not in prmtop:
        return np.full(len(pairs.atoms), 1 / default)
    divisors = prmtop.numbers(name, prmtop.pointers["NPTRA"])
    used = np.isin(np.arange(len(divisors)), pairs.dihedral_types)
    prmtop.require(name, (divisors > 1e-9) | ~used, "which cannot divide a 1-4 energy")
    return np.asarray(1 / np.append(divisors, default)[pairs.dihedral_types])

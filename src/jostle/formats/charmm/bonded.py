"""Gives each of a psf's bonded terms its parameters."""

import logging
from dataclasses import dataclass

import numpy as np

from jostle.formats.charmm.parameters import Entry, Parameters, Table
from jostle.formats.charmm.psf import Listed, Psf
from jostle.model.arrays import Floats, Integers
from jostle.model.terms import Terms
from jostle.model.units import ANGSTROM, KCAL

_log = logging.getLogger("jostle")

# From CHARMM's k·x² to ½·stiffness·x².
_PER_ANGLE = 2 * KCAL
PER_LENGTH = _PER_ANGLE / ANGSTROM**2


@dataclass(frozen=True, eq=False)
class _Found:
    """The entries that a section's terms use, and each term's index among them."""

    listed: Listed
    entries: list[Entry]
    choices: Integers

    def values(self, count: int) -> Floats:
        """Return the `count` values of each term, by column."""
        table = np.reshape([entry.terms[0] for entry in self.entries], (-1, count))
        return np.asarray(table[self.choices].T)


def read_bonds(psf: Psf, parameters: Parameters) -> Terms:
    """Return every bond, even those whose stiffness is zero."""
    found = _look_up(psf, psf.terms["NBOND"], parameters.bonds)
    return _springs(found.listed.atoms, *found.values(2))


def read_angles(psf: Psf, parameters: Parameters) -> dict[str, Terms]:
    """Return the angles and their Urey-Bradley terms, without those whose stiffness is zero."""
    found = _look_up(psf, psf.terms["NTHETA"], parameters.angles)
    for entry in (entry for entry in found.entries if entry.terms[0][1] < 0):
        raise entry.place.error(
            f"The angle {' '.join(entry.names)} is {entry.terms[0][1]:g} degrees. A negative value "
            "selects a term that is harmonic in the cosine, which is not supported."
        )
    atoms, (k, angle, k_across, across) = found.listed.atoms, found.values(4)
    angles = Terms(atoms, np.column_stack([np.radians(angle), k * _PER_ANGLE]))
    springs = _springs(atoms[:, ::2], k_across, across)
    return {"angle": angles.select(k != 0), "urey_bradley": springs.select(k_across != 0)}


def read_torsions(psf: Psf, parameters: Parameters) -> dict[str, Terms]:
    """Return the dihedrals and impropers, periodic and harmonic."""
    tables = {}
    for section, table, periodic, harmonic in (
        ("NPHI", parameters.dihedrals, "dihedral", "harmonic_dihedral"),
        ("NIMPHI", parameters.impropers, "improper_periodic", "improper"),
    ):
        terms = _torsion_terms(_look_up(psf, psf.terms[section], table), table.term)
        k, n, degrees = terms.parameters.T
        angle = np.radians(degrees)
        waves = Terms(terms.atoms, np.column_stack([angle, k * KCAL, n]))
        wells = Terms(terms.atoms, np.column_stack([angle, k * _PER_ANGLE]))
        tables[periodic] = waves.select((k != 0) & (n != 0))
        tables[harmonic] = wells.select((k != 0) & (n == 0))
    return tables


def read_cmaps(psf: Psf, parameters: Parameters) -> tuple[Terms, tuple[Floats, ...]]:
    """Return the CMAP terms and their grids."""
    found = _look_up(psf, psf.terms["NCRTERM"], parameters.cmaps)
    atoms = found.listed.atoms
    for row in np.flatnonzero((atoms[:, 1:4] != atoms[:, 4:7]).any(axis=1)).tolist():
        raise found.listed.place(row).error(
            "A CMAP term whose two dihedrals do not share three atoms in a row is not supported."
        )
    grids = [np.array(entry.terms[0]) * KCAL for entry in found.entries]
    terms = Terms(atoms[:, [0, 1, 2, 3, 7]], found.choices[:, None]).select(_run_starts(atoms))
    return terms, tuple(grid.reshape(round(grid.size**0.5), -1) for grid in grids)


def _springs(atoms: Integers, k: Floats, length: Floats) -> Terms:
    return Terms(atoms, np.column_stack([length * ANGSTROM, k * PER_LENGTH]))


def _look_up(psf: Psf, listed: Listed, table: Table) -> _Found:
    """Find the entry for each distinct row of types, once."""
    types = psf.types[listed.atoms]
    groups = np.zeros(len(types), np.int64)
    for column in types.T:
        if groups.max(initial=0) >= 2**31:
            groups = np.unique(groups, return_inverse=True)[1]
        groups = groups * len(psf.type_names) + column
    _, examples, groups = np.unique(groups, return_index=True, return_inverse=True)
    names = [tuple(psf.type_names[index] for index in row) for row in types[examples].tolist()]
    found = [table.find(row) for row in names]
    missing = sorted((examples[k], names[k]) for k, entry in enumerate(found) if entry is None)
    if missing:
        row, lacking = missing[0]
        others = len({min(names, names[::-1]) for _, names in missing}) - 1
        raise listed.place(int(row)).error(
            f"No {table.term} parameters are given for the types {' '.join(lacking)}, as between "
            f"{', '.join(psf.describe(atom) for atom in listed.atoms[row])}."
            + (f" They are missing for {others} more." if others else ""),
            "Add the parameter or stream file that defines them.",
        )
    entries = list(dict.fromkeys(entry for entry in found if entry))
    index = {entry: k for k, entry in enumerate(entries)}
    return _Found(listed, entries, np.array([index[e] for e in found if e], np.int64)[groups])


def _run_starts(atoms: Integers) -> Integers:
    """Return the rows that do not repeat the row before them."""
    return np.flatnonzero(np.diff(atoms, axis=0, prepend=-1).any(axis=1))


def _torsion_terms(found: _Found, term: str) -> Terms:
    """Return a row of (k, n, angle) for each term of each torsion, however often it is listed."""
    starts = _run_starts(found.listed.atoms)
    choices = found.choices[starts]
    sizes = np.array([len(entry.terms) for entry in found.entries], np.int64)
    counts = _terms_used(found, starts, sizes, term)[choices]
    rows = np.repeat(np.arange(len(starts)), counts)
    within = np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
    values = np.reshape([values for entry in found.entries for values in entry.terms], (-1, 3))
    first = np.cumsum(sizes) - sizes
    return Terms(found.listed.atoms[starts[rows]], values[first[choices[rows]] + within])


def _terms_used(found: _Found, starts: Integers, sizes: Integers, term: str) -> Integers:
    """Return how many of each entry's terms count.

    An X-PLOR psf lists a torsion once for each term. NAMD gives every torsion of an entry as many
    terms as the one that is listed most often.
    """
    choices, repeats = found.choices[starts], np.diff(starts, append=len(found.choices))
    counted = np.array([entry.counted for entry in found.entries], bool)
    for k in np.flatnonzero(counted[choices] & (repeats > sizes[choices])):
        raise found.listed.place(starts[k]).error(
            f"The {term} is listed {repeats[k]} times, but {found.entries[choices[k]].place} "
            f"gives it only {sizes[choices[k]]} terms."
        )
    used = np.where(counted, 0, sizes)
    np.maximum.at(used, choices, np.minimum(repeats, sizes[choices]))
    if short := np.count_nonzero((used < sizes)[choices]):
        _log.warning(
            "%s lists %d %ss fewer times than they have X-PLOR terms. As in NAMD, the later "
            "terms are left out.",
            *(found.listed.section.header.file, short, term),
        )
    return used

"""Protein structure files (psf), as CHARMM, X-PLOR, psfgen and VMD write them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from jostle.formats.charmm.labels import RESIDUE_ID, build_labels
from jostle.formats.charmm.psf_sections import Section, has_data, read_sections
from jostle.formats.columns import to_names, to_numbers
from jostle.formats.text import Place, decode, quoted
from jostle.model import limits
from jostle.model.arrays import Floats, Integers, Strings
from jostle.model.errors import InputError
from jostle.model.system import Labels

_ATOMS_IN_TERM = {"NBOND": 2, "NTHETA": 3, "NPHI": 4, "NIMPHI": 4, "NCRTERM": 8}
_REQUIRED = ("NATOM", "NBOND", "NTHETA", "NPHI", "NIMPHI")
# Donors, acceptors, charge groups and molecule numbers take no part in the energy.
_OPTIONAL = ("NTITLE", "NCRTERM", "NNB", "NUMLP", "NUMANISO", "NDON", "NACC", "NGRP", "MOLNT")
# Writers that set one of these flags also write NCRTERM.
_CMAP_FLAGS = {"CMAP", "CHEQ"}
_SERIAL, _SEGMENT, _RESIDUE, _RESIDUE_NAME, _NAME, _TYPE, _CHARGE, _MASS, _, _ALPHA, _THOLE = range(
    11
)
_LONGEST_ATOM_LINE = 400
_SERIAL_WRAP = 100_000
_DECIMAL = re.compile(rb"[-+]?(?:[0-9]*\.[0-9]+|[0-9]+\.)(?:[Ee][-+]?[0-9]+)?")
_RESIDUE_AND_NAME = re.compile(rb"([0-9]{4,})([A-Za-z]\S+)")
# The numbers in each entry of the sections that are not read, and may precede NCRTERM.
_UNREAD_ENTRY_SIZES = {"NDON": 2, "NACC": 2, "NGRP": 3}


@dataclass(frozen=True, eq=False)
class Listed:
    """The terms of one section: a row of atom indices for each.

    Attributes:
        rows: where each stands in the section, if some have been left out.
    """

    atoms: Integers
    section: Section
    rows: Integers | None = None

    def place(self, row: int) -> Place:
        """Return the line on which a term starts."""
        listed = row if self.rows is None else int(self.rows[row])
        return self.section.place_of_number(listed * self.atoms.shape[1])


@dataclass(frozen=True)
class LonePair:
    """A massless site and its hosts. The values are as written: Å, degrees, degrees."""

    atom: int
    hosts: tuple[int, ...]
    weighted: bool
    values: tuple[float, ...]
    place: Place


@dataclass(frozen=True, eq=False)
class Drude:
    """The polarisable part of a psf, in CHARMM's units.

    Attributes:
        polarizabilities, tholes: per atom, as written.
        anisotropy_atoms, anisotropy_constants: four atoms and three constants for each entry.
    """

    polarizabilities: Floats
    tholes: Floats
    anisotropy_atoms: Integers
    anisotropy_constants: Floats


@dataclass(frozen=True, eq=False)
class Psf:
    """The contents of a psf file. Indices start at 0, and type names are in capitals.

    Attributes:
        type_names, types: the distinct types, and each atom's index among them.
        terms: by section, from NBOND, NTHETA, NPHI, NIMPHI and NCRTERM.
        exclusions: the pairs that NNB lists.
        may_lack_cmap: whether NCRTERM is absent from a file that should have gone on to it.
    """

    path: Path
    title: str
    labels: Labels
    type_names: list[str]
    types: Integers
    charges: Floats
    masses: Floats
    atom_lines: Integers
    terms: dict[str, Listed]
    exclusions: Integers
    lone_pairs: list[LonePair]
    drude: Drude | None
    may_lack_cmap: bool

    def __len__(self) -> int:
        return len(self.masses)

    def keeping(
        self,
        keep: Callable[[Integers], Integers],
        sections: Sequence[str] = ("NTHETA", "NPHI", "NIMPHI"),
    ) -> "Psf":
        """Return a copy in which `sections` have only the rows of atoms that `keep` flags."""
        terms = dict(self.terms)
        for name in sections:
            listed = terms[name]
            kept = np.flatnonzero(keep(listed.atoms))
            rows = kept if listed.rows is None else listed.rows[kept]
            terms[name] = Listed(listed.atoms[kept], listed.section, rows)
        return replace(self, terms=terms)

    def place(self, atom: int) -> Place:
        """Return an atom's line."""
        return Place(self.path, int(self.atom_lines[atom]))

    def describe(self, atom: int) -> str:
        """Name an atom for a message."""
        residue = f"{self.labels.residue_names[atom]} {self.labels.residue_numbers[atom]}"
        return f"atom {atom + 1} ({self.labels.atom_names[atom]} of {residue})"


def read_psf(path: str | Path) -> Psf:
    """Read a psf file of any dialect."""
    path = Path(path)
    flags, sections = read_sections(path)
    _check_sections(path, flags, sections)
    absent = Section("", 0, Place(path), [], 8)
    atoms = _AtomLines(sections["NATOM"], _THOLE + 1 if "DRUDE" in flags else _MASS + 1)
    count = len(atoms.lines)
    type_names, types = np.unique(np.strings.upper(atoms.names(_TYPE)), return_inverse=True)
    title = [decode(line).strip(" *") for line in sections.get("NTITLE", absent).lines]
    return Psf(
        path=path,
        title=title[0].removeprefix("REMARKS").strip() if title else "",
        labels=atoms.build_labels(),
        type_names=type_names.tolist(),
        types=types,
        charges=atoms.numbers(_CHARGE, "the charge"),
        masses=atoms.numbers(_MASS, "the mass"),
        atom_lines=atoms.lines,
        terms={
            name: _read_terms(sections.get(name, absent), size, count)
            for name, size in _ATOMS_IN_TERM.items()
        },
        exclusions=_read_exclusions(sections.get("NNB", absent), count),
        lone_pairs=_read_lone_pairs(sections.get("NUMLP", absent), count),
        drude=_read_drude(atoms, sections.get("NUMANISO", absent)) if "DRUDE" in flags else None,
        may_lack_cmap=_may_lack_cmap(flags, sections),
    )


def _check_sections(path: Path, flags: frozenset[str], sections: dict[str, Section]) -> None:
    required = [*_REQUIRED, *(["NUMANISO"] if "DRUDE" in flags else [])]
    if flags & _CMAP_FLAGS and "NCRTERM" not in sections:
        required.append("NNB")
    for name in (name for name in required if name not in sections):
        raise InputError(f"The psf has no !{name} section.", "Was it cut short?", file=path)
    for name, section in sections.items():
        unknown = name not in _REQUIRED + _OPTIONAL or (name == "NUMANISO" and "DRUDE" not in flags)
        if unknown and section.count:
            raise section.header.error(f"The psf section {name} is not supported.")
    *_, last = sections.values()
    if last.name in ("NDON", "NACC") and not last.is_complete(_UNREAD_ENTRY_SIZES[last.name]):
        raise last.header.error(
            f"The file ends inside {last.name}, which declares {last.count} entries.",
            "Replace the file: it was cut short.",
        )
    if last.name not in (*_UNREAD_ENTRY_SIZES, "MOLNT"):
        last.refuse_truncated_field()


def _may_lack_cmap(flags: frozenset[str], sections: dict[str, Section]) -> bool:
    """Return whether NCRTERM is absent although a flag implies it, or NGRP is incomplete."""
    if "NCRTERM" in sections:
        return False
    has_complete_groups = "NGRP" in sections and sections["NGRP"].is_complete(
        _UNREAD_ENTRY_SIZES["NGRP"]
    )
    return bool(flags & _CMAP_FLAGS) or not has_complete_groups


class _AtomLines:
    """The lines of NATOM, split into their first `size` columns."""

    def __init__(self, section: Section, size: int) -> None:
        rows = section.filled_rows(section.header.check(limits.ATOMS, section.count))
        if not rows or any(map(has_data, section.lines[rows[-1] + 1 :])):
            raise section.header.error(f"NATOM declares {section.count} atoms, which is too few.")
        self._path = section.header.file
        self.lines = np.array(rows) + (section.header.line or 0) + 1
        texts = [section.lines[row][:_LONGEST_ATOM_LINE] for row in rows]
        self._columns = _split_evenly(texts, size) or self._split_each(texts, size)
        self._check_order()

    def place(self, atom: int) -> Place:
        return Place(self._path, int(self.lines[atom]))

    def names(self, column: int) -> Strings:
        return to_names(np.array(self._columns[column]))

    def numbers(self, column: int, meaning: str) -> Floats:
        values = to_numbers(np.array(self._columns[column]), self.place, meaning)
        for atom in np.flatnonzero(np.abs(values) > 1e30).tolist():
            raise self.place(atom).error(f"The value of {meaning} is absurdly large.")
        return values

    def build_labels(self) -> Labels:
        indices = (_NAME, _RESIDUE_NAME, _SEGMENT, _RESIDUE)
        return build_labels(*(np.array(self._columns[index]) for index in indices))

    def _split_each(self, texts: list[bytes], size: int) -> list[list[bytes]]:
        rows = [_restore_blank_columns(text.split()) for text in texts]
        for atom in (atom for atom, words in enumerate(rows) if len(words) < size):
            raise self.place(atom).error(
                f"Expected an atom in {size} columns, not {quoted(decode(texts[atom]))}.",
                "They start with its number, segment, residue number, residue name, name, type, "
                "charge and mass.",
            )
        return [[words[column] for words in rows] for column in range(size)]

    def _check_order(self) -> None:
        for atom, word in enumerate(self._columns[_SERIAL]):
            if word.isdigit() and (int(word) - atom - 1) % _SERIAL_WRAP and atom < _SERIAL_WRAP - 1:
                raise self.place(atom).error(
                    f"Atom {atom + 1} is numbered {int(word)}.",
                    "Number the atoms from 1, in order.",
                )


def _split_evenly(texts: list[bytes], size: int) -> list[list[bytes]] | None:
    """Split all the lines at once, if each has the same number of columns and none is missing."""
    words = b" \0 ".join([*texts, b""]).split()
    stride = len(texts[0].split()) + 1
    if stride <= size or words[stride - 1 :: stride] != [b"\0"] * len(texts):
        return None
    columns = [words[column::stride] for column in range(size)]
    return None if any(map(_DECIMAL.fullmatch, set(columns[_TYPE]))) else columns


def _restore_blank_columns(words: list[bytes]) -> list[bytes]:
    """Insert the segment and the residue name where they are blank, or joined to the number.

    The charge is the first decimal, and the atom's name and type precede it.
    """
    candidates = range(_NAME, min(_CHARGE, len(words)))
    charge_index = next((k for k in candidates if _DECIMAL.fullmatch(words[k])), None)
    if charge_index is None:
        return words
    *segment, residue = words[_SEGMENT : charge_index - 2]
    if joined := _RESIDUE_AND_NAME.fullmatch(residue):
        fields = [b"".join(segment), *joined.groups()]
    elif segment and not RESIDUE_ID.match(residue):
        fields = [b"", *segment, residue]
    else:
        fields = [b"".join(segment), residue, b""]
    return [words[_SERIAL], *fields, *words[charge_index - 2 :]]


def _read_terms(section: Section, size: int, atom_count: int) -> Listed:
    numbers = section.integers(section.count * size)
    listed = Listed(section.indices(numbers, atom_count).reshape(-1, size), section)
    ordered = np.sort(listed.atoms[:, :4], axis=1)
    for row in np.flatnonzero((ordered[:, 1:] == ordered[:, :-1]).any(axis=1)).tolist():
        raise listed.place(row).error(f"Entry {row + 1} of {section.name} names an atom twice.")
    return listed


def _read_exclusions(section: Section, atom_count: int) -> Integers:
    """Read NNB: the partners of every atom in turn, then where each atom's partners end."""
    if not section.count:
        return np.empty((0, 2), np.int32)
    partners, ends = np.split(section.integers(section.count + atom_count), [section.count])
    counts = np.diff(ends, prepend=0)
    if counts.min() < 0 or ends[-1] != section.count:
        raise section.header.error(f"The pointers of NNB must rise to {section.count}.")
    owners = np.repeat(np.arange(atom_count), counts)
    return np.column_stack([owners, section.indices(partners, atom_count)])


def _entries(section: Section, size: int) -> tuple[list[tuple[Place, list[str]]], Section]:
    """Return a line of `size` words for each of a section's entries, and what follows them."""
    rows = section.filled_rows(section.count)
    entries = [(section.place_of_row(row), decode(section.lines[row]).split()) for row in rows]
    for place, words in entries:
        if len(words) != size:
            raise place.error(f"An entry of {section.name} needs {size} values, not {len(words)}.")
    return entries, section.after(rows)


def _read_lone_pairs(section: Section, atom_count: int) -> list[LonePair]:
    """Read NUMLP: a line for each lone pair, which points into a list of sites and hosts."""
    entries, rest = _entries(section, 6)
    atoms = rest.indices(rest.integers(), atom_count).tolist()
    lone_pairs = []
    for place, words in entries:
        hosts, start = (place.integer(word, "a lone pair's hosts") for word in words[:2])
        if hosts < 1 or not 1 <= start <= len(atoms) - hosts:
            raise place.error("The lone pair points outside the list of hosts.")
        site, *parents = atoms[start - 1 : start + hosts]
        values = tuple(place.number(word, "a lone pair's position") for word in words[3:])
        lone_pairs.append(LonePair(site, tuple(parents), words[2].upper() != "F", values, place))
    return lone_pairs


def _read_drude(atoms: _AtomLines, section: Section) -> Drude:
    entries, rest = _entries(section, 3)
    constants = [place.number(word, "an anisotropy") for place, words in entries for word in words]
    return Drude(
        atoms.numbers(_ALPHA, "the polarizability"),
        atoms.numbers(_THOLE, "the Thole factor"),
        rest.indices(rest.integers(4 * section.count), len(atoms.lines)).reshape(-1, 4),
        np.reshape(constants, (-1, 3)),
    )

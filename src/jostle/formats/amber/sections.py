"""Splits a prmtop into its sections, with or without %FLAG lines."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jostle.formats.amber.fields import Fields, NumberedLine, cut_fields
from jostle.formats.text import Place, decode, quoted, read_raw_lines, split_title
from jostle.model import limits
from jostle.model.arrays import Floats, Integers, Strings
from jostle.model.errors import InputError

_POINTERS = (
    "NATOM NTYPES NBONH MBONA NTHETH MTHETA NPHIH MPHIA NHPARM NPARM NNB NRES NBONA NTHETA NPHIA "
    "NUMBND NUMANG NPTRA NATYP NPHB IFPERT NBPER NGPER NDPER MBPER MGPER MDPER IFBOX NMXRS IFCAP"
)
_POINTER_COUNT = 30
_FORMAT = re.compile(
    rb"%FORMAT\s*\(\s*(?:\dP,?)?\d*\(?[AIEFDG]([1-9]\d?)(?:\.\d+)?\)?\s*\)", re.IGNORECASE
)
# The fields on a line and their width, in a file that has no flags.
_NAMES, _INTEGERS, _NUMBERS = (20, 4), (12, 6), (5, 16)
DAMAGED_REMEDY = "The file is damaged or cut short. Write it again with LEaP or ParmEd."


class Prmtop:
    """The sections of a prmtop, by their flags. Each is checked as it is read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines: dict[str, list[NumberedLine]] = {}
        self._widths: dict[str, int] = {}
        self._starts: dict[str, int] = {}
        self._last_directives: dict[str | None, int] = {}
        self.pointers: dict[str, int] = {}
        lines = read_raw_lines(path)
        # LEaP, CHAMBER and ParmEd write a date in the %VERSION line.
        self.is_dated = any(re.match(rb"%VERSION.*DATE", line) for line in lines[:1])
        if any(line[:5].upper() == b"%FLAG" for line in lines):
            self._split_at_flags(lines)
            self._read_pointers()
        else:
            self._split_by_counts(lines)

    def __contains__(self, name: str) -> bool:
        return name in self._lines

    def __iter__(self) -> Iterator[str]:
        return iter(self._lines)

    @property
    def title(self) -> str:
        """The first line of the title."""
        lines = self._lines.get("TITLE") or self._lines.get("CTITLE")
        return decode(lines[0][1]).strip() if lines else ""

    def place(self, name: str) -> Place:
        """Return the start of a section."""
        return Place(self.path, self._starts.get(name))

    def error(self, name: str, cause: str, remedy: str | None = None) -> InputError:
        """Return an error that points at the start of a section."""
        return self.place(name).error(cause, remedy)

    def is_zero(self, name: str) -> bool:
        """Say whether a section is absent, empty or nothing but zeros."""
        text = b" ".join(line for _, line in self._lines.get(name, []))
        return not text.translate(None, b" \t0.+-eEdD")

    def get_last_line(self, name: str) -> bytes:
        """Return the last data line of a section, or b"" if it has none."""
        return self._lines[name][-1][1] if self._lines[name] else b""

    def get_field_width(self, name: str) -> int | None:
        """Return the width of a section's fields, or None if it has no valid %FORMAT."""
        return self._widths.get(name)

    def fields(self, name: str, count: int | None = None) -> Fields:
        """Return a section's fields, which must number `count`. An empty one may be absent."""
        if name not in self and count != 0:
            raise self.error(name, f"There is no section {name}.", DAMAGED_REMEDY)
        lines = self._lines.get(name, [])
        if lines and name not in self._widths:
            raise self.error(name, f"{name} needs a %FORMAT line such as %FORMAT(10I8).")
        fields = cut_fields(self.path, name, lines, self._widths.get(name, 1))
        if count is not None and len(fields) != count:
            raise self.error(
                name, f"{name} has {len(fields)} values, but needs {count}.", DAMAGED_REMEDY
            )
        return fields

    def numbers(self, name: str, count: int) -> Floats:
        """Return a section of numbers."""
        return self.fields(name, count).numbers()

    def integers(self, name: str, count: int) -> Integers:
        """Return a section of whole numbers."""
        return self.fields(name, count).integers()

    def names(self, name: str, count: int) -> Strings:
        """Return a section of names."""
        return self.fields(name, count).names()

    def read_sparse_names(self, name: str, count: int) -> Strings:
        """Return a section of names in format 20a4 that may be blank, or all "" if it is absent."""
        per_line, width = _NAMES
        names = np.full(count, "", f"U{width}")
        for number, line in self._lines.get(name, []):
            # Blank lines are not stored, so the line number gives the offset.
            start = (number - self._last_directives[name] - 1) * per_line
            values = cut_fields(self.path, name, [(number, line)], width).names()
            names[start : start + len(values)] = values[: max(count - start, 0)]
        return names

    def counts(self, name: str, count: int) -> list[int]:
        """Return a section of counts, which are zero if it is absent."""
        if name not in self:
            return [0] * count
        values = self.integers(name, count)
        self.require(name, values >= 0, "which cannot be a count")
        return list(map(int, values))

    def require(self, name: str, valid: Integers, fault: str) -> None:
        """Refuse the first of a section's values whose flag in `valid` is not set."""
        for index in np.flatnonzero(~valid.ravel())[:1].tolist():
            raise self.fields(name).error(index, fault, DAMAGED_REMEDY)

    def _split_at_flags(self, lines: list[bytes]) -> None:
        name = None
        for number, line in enumerate(lines, 1):
            if line[:1] == b"%":
                name = self._read_directive(Place(self.path, number), line, name)
                self._last_directives[name] = number
            elif line.strip():
                if name is None:
                    cause = f"Expected %FLAG, not {quoted(decode(line))}."
                    raise Place(self.path, number).error(cause)
                self._lines[name].append((number, line))

    def _read_directive(self, place: Place, line: bytes, name: str | None) -> str | None:
        """Read a line that starts with %. Return the section that the next line is in."""
        text = decode(line).upper()
        if text.startswith("%FLAG") and text[5:].split():
            name = text[5:].split()[0]
            if name in self:
                raise place.error(f"The section {name} appears twice.", "Remove one.")
            self._lines[name], self._starts[name] = [], place.line or 0
        elif text.startswith("%FORMAT") and name is not None:
            if layout := _FORMAT.match(line):
                self._widths[name] = int(layout[1])
        elif not text.startswith(("%COMMENT", "%VERSION")) and name not in ("TITLE", "CTITLE"):
            raise place.error(f"Expected %FLAG, %FORMAT or %COMMENT, not {quoted(decode(line))}.")
        return name

    def _read_pointers(self) -> None:
        values = self.fields("POINTERS").integers()
        if len(values) < _POINTER_COUNT:
            cause = f"POINTERS has {len(values)} values, but needs {_POINTER_COUNT}."
            raise self.error("POINTERS", cause, DAMAGED_REMEDY)
        self.require("POINTERS", values >= 0, "which cannot be a count")
        self.pointers = dict(zip(_POINTERS.split(), map(int, values), strict=False))
        if not self.pointers["NATOM"]:
            raise self.error("POINTERS", "The topology has no atoms.")
        self.place("POINTERS").check(limits.ATOMS, self.pointers["NATOM"])
        self.place("POINTERS").check(limits.ATOM_TYPES, self.pointers["NTYPES"])

    def _split_by_counts(self, lines: list[bytes]) -> None:
        title, rows = split_title(lines)
        if not _is_unflagged([lines[row] for row in rows[:2]]):
            cause = "This is not a prmtop: it has neither %FLAG lines nor the old format's counts."
            raise InputError(cause, file=self.path)
        self._lines["TITLE"] = [(1, title)]
        rest = ((row + 1, lines[row]) for row in rows)
        self._take(rest, "POINTERS", _POINTER_COUNT, _INTEGERS)
        self._read_pointers()
        for names, count, layout in _unflagged_layout(self.pointers):
            for name in names.split():
                self._take(rest, name, count, layout)
        if self.pointers["IFBOX"]:
            self._take(rest, "SOLVENT_POINTERS", 3, _INTEGERS)
            self._take(rest, "ATOMS_PER_MOLECULE", self.counts("SOLVENT_POINTERS", 3)[1], _INTEGERS)
            self._take(rest, "BOX_DIMENSIONS", 4, _NUMBERS)
        # After a cap and perturbed terms, which POINTERS announces, only this can follow.
        if last := list(rest):
            self._lines["POLARIZABILITY"], self._starts["POLARIZABILITY"] = last, last[0][0]

    def _take(
        self, rest: Iterator[NumberedLine], name: str, count: int, layout: tuple[int, int]
    ) -> None:
        per_line, self._widths[name] = layout
        needed = -(-count // per_line)
        self._lines[name] = taken = [line for _, line in zip(range(needed), rest, strict=False)]
        if len(taken) < needed:
            raise self.error(name, f"The file ends before {name} is complete.", DAMAGED_REMEDY)
        if taken:
            self._starts[name] = taken[0][0]


def _is_unflagged(lines: list[bytes]) -> bool:
    """Say whether these are the two rows of counts that follow an old prmtop's title."""
    row = rb"[ 0-9]{72}\s*|\s*([0-9]+\s+){11}[0-9]+\s*"
    return len(lines) == 2 and all(re.fullmatch(row, line) for line in lines)


def _unflagged_layout(counts: dict[str, int]) -> list[tuple[str, int, tuple[int, int]]]:
    """Return the old format's sections in order, with the size and the layout of each."""
    atoms, types = counts["NATOM"], counts["NTYPES"]
    return [
        ("ATOM_NAME", atoms, _NAMES),
        ("CHARGE MASS", atoms, _NUMBERS),
        ("ATOM_TYPE_INDEX NUMBER_EXCLUDED_ATOMS", atoms, _INTEGERS),
        ("NONBONDED_PARM_INDEX", types**2, _INTEGERS),
        ("RESIDUE_LABEL", counts["NRES"], _NAMES),
        ("RESIDUE_POINTER", counts["NRES"], _INTEGERS),
        ("BOND_FORCE_CONSTANT BOND_EQUIL_VALUE", counts["NUMBND"], _NUMBERS),
        ("ANGLE_FORCE_CONSTANT ANGLE_EQUIL_VALUE", counts["NUMANG"], _NUMBERS),
        ("DIHEDRAL_FORCE_CONSTANT DIHEDRAL_PERIODICITY DIHEDRAL_PHASE", counts["NPTRA"], _NUMBERS),
        ("SOLTY", counts["NATYP"], _NUMBERS),
        ("LENNARD_JONES_ACOEF LENNARD_JONES_BCOEF", types * (types + 1) // 2, _NUMBERS),
        ("BONDS_INC_HYDROGEN", 3 * counts["NBONH"], _INTEGERS),
        ("BONDS_WITHOUT_HYDROGEN", 3 * counts["NBONA"], _INTEGERS),
        ("ANGLES_INC_HYDROGEN", 4 * counts["NTHETH"], _INTEGERS),
        ("ANGLES_WITHOUT_HYDROGEN", 4 * counts["NTHETA"], _INTEGERS),
        ("DIHEDRALS_INC_HYDROGEN", 5 * counts["NPHIH"], _INTEGERS),
        ("DIHEDRALS_WITHOUT_HYDROGEN", 5 * counts["NPHIA"], _INTEGERS),
        ("EXCLUDED_ATOMS_LIST", counts["NNB"], _INTEGERS),
        ("HBOND_ACOEF HBOND_BCOEF HBCUT", counts["NPHB"], _NUMBERS),
        ("AMBER_ATOM_TYPE TREE_CHAIN_CLASSIFICATION", atoms, _NAMES),
        ("JOIN_ARRAY IROTAT", atoms, _INTEGERS),
    ]

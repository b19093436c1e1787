"""The sections of a psf file, and the lists of whole numbers that most of them hold."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from jostle.formats.text import Place, decode, quoted, read_raw_lines
from jostle.formats.truncation import TRUNCATION_REMEDY, lacks_final_newline
from jostle.model.arrays import Integers
from jostle.model.errors import InputError

_HEADER = re.compile(rb"\s*([0-9]{1,18})(?:\s+[0-9]{1,18})?\s*!\s*([A-Za-z]+)")
_BROKEN_HEADER = re.compile(rb"[^!]{0,24}!(NCRTERM|NNB|NUMLP|NUMANISO)\b", re.IGNORECASE)
_DIGITS_AND_SPACE = b"0123456789 \t"
_CUT_SHORT = "Correct the count, or replace the file if it was cut short."


@dataclass(frozen=True, eq=False)
class Section:
    """The lines under a header such as `12 !NBOND`. `width` is that of a number's field."""

    name: str
    count: int
    header: Place
    lines: list[bytes]
    width: int

    def filled_rows(self, count: int) -> list[int]:
        """Return the indices of the first `count` lines that are neither blank nor comments."""
        rows = [row for row, line in enumerate(self.lines) if has_data(line)]
        if len(rows) < count:
            raise self.header.error(
                f"{self.name} declares {count} entries, but has {len(rows)} lines.", _CUT_SHORT
            )
        return rows[:count]

    def after(self, rows: list[int]) -> "Section":
        """Return the part that follows these lines."""
        start = rows[-1] + 1 if rows else 0
        lines = [b""] * start + self.lines[start:]
        return Section(self.name, self.count, self.header, lines, self.width)

    def place_of_row(self, row: int) -> Place:
        """Return the place of one of the lines."""
        return Place(self.header.file, (self.header.line or 0) + 1 + row)

    def place_of_number(self, index: int) -> Place:
        """Return the line that holds one of the numbers."""
        counts = np.cumsum([len(self._words(line)) for line in self.lines])
        return self.place_of_row(int(np.searchsorted(counts, index, side="right")))

    def integers(self, count: int | None = None) -> Integers:
        """Return the numbers, of which there must be `count` if that is given."""
        text = b" ".join(self.lines)
        if text.translate(None, _DIGITS_AND_SPACE):
            for row, line in enumerate(self.lines):
                if line.translate(None, _DIGITS_AND_SPACE):
                    raise self.place_of_row(row).error(
                        f"Expected atom numbers in {self.name}, not {quoted(decode(line))}."
                    )
        values = _parse(text)
        if len(values) != count:
            values = _parse(b" ".join(word for line in self.lines for word in self._words(line)))
        if count is not None and len(values) != count:
            raise self.header.error(
                f"{self.name} declares {self.count} entries, which need {count} numbers, "
                f"but has {len(values)}.",
                _CUT_SHORT,
            )
        return values

    def indices(self, numbers: Integers, atom_count: int) -> Integers:
        """Turn the section's leading atom numbers, which start at 1, into indices."""
        wrong = (numbers < 1) | (numbers > atom_count)
        if wrong.any():
            raise self.place_of_number(int(wrong.argmax())).error(
                f"{self.name} names atom {numbers[wrong][0]}, but there are {atom_count} atoms."
            )
        return (numbers - 1).astype(np.int32)

    def is_complete(self, numbers_per_entry: int) -> bool:
        """Return whether the section has exactly `numbers_per_entry` numbers for each entry."""
        return sum(len(self._words(line)) for line in self.lines) == numbers_per_entry * self.count

    def refuse_truncated_field(self) -> None:
        """Refuse the file's last section if the file ends inside a right-aligned number."""
        line = self.lines[-1] if self.lines and self.count else b""
        preceding_fields = line.rstrip(b"0123456789").rstrip()
        is_partial = line[-1:].isdigit() and len(line) % self.width
        is_aligned = len(preceding_fields) % self.width == 0
        if is_partial and is_aligned and lacks_final_newline(self.header.file):
            raise self.place_of_row(len(self.lines) - 1).error(
                f"The file ends inside a field of {self.name}, which has {self.width} columns.",
                TRUNCATION_REMEDY,
            )

    def _words(self, line: bytes) -> list[bytes]:
        """Split a line at its spaces, or by columns where full fields have run together."""
        words = line.split()
        if all(len(word) <= self.width for word in words):
            return words
        return [line[at : at + self.width] for at in range(0, len(line.rstrip()), self.width)]


def has_data(line: bytes) -> bool:
    """Return whether `line` is neither blank nor a comment."""
    return line.lstrip()[:1] not in (b"", b"!")


def _parse(text: bytes) -> Integers:
    return np.fromstring(text, np.int64, sep=" ") if text.strip() else np.empty(0, np.int64)


def read_sections(path: Path) -> tuple[frozenset[str], dict[str, Section]]:
    """Return the words of a psf file's first line, such as EXT, and its sections by name."""
    lines = read_raw_lines(path)
    flags = decode(next((line for line in lines if line.strip()), b"")).upper().split()
    if flags[:1] != ["PSF"]:
        raise InputError("The file does not start with PSF.", "Is it a psf file?", file=path)
    marked = [(row, _HEADER.match(line)) for row, line in enumerate(lines) if b"!" in line]
    # These may follow a section that nothing reads, and would be lost in it.
    for row in (row for row, match in marked if not match and _BROKEN_HEADER.match(lines[row])):
        raise Place(path, row + 1).error(
            f"Expected a count before the section's name, not {quoted(decode(lines[row]))}."
        )
    headers = [(row, match) for row, match in marked if match]
    stops = [row for row, _ in headers[1:]] + [len(lines)]
    sections: dict[str, Section] = {}
    for (row, match), stop in zip(headers, stops, strict=False):
        name, place = decode(match[2]).upper(), Place(path, row + 1)
        if name in sections:
            raise place.error(f"The section {name} is given twice.")
        width = 10 if "EXT" in flags else 8
        sections[name] = Section(name, int(match[1]), place, lines[row + 1 : stop], width)
    return frozenset(flags[1:]), sections

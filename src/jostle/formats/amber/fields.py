"""Values in Fortran's fixed-width fields, which may touch each other."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from jostle.formats.text import Place, decode, quoted
from jostle.model.arrays import Floats, Integers, Strings
from jostle.model.errors import InputError

# Larger than any coefficient, and small enough that no product of two overflows.
_LARGEST = 1e100

NumberedLine = tuple[int, bytes]


@dataclass(frozen=True, eq=False)
class Fields:
    """A run of fields, with the line of each. `name` says what they are, for errors."""

    file: Path
    name: str
    words: np.ndarray[Any, np.dtype[np.bytes_]]
    lines: Integers

    def __len__(self) -> int:
        return len(self.words)

    def error(self, index: int, fault: str, remedy: str | None = None) -> InputError:
        """Return an error that quotes one field."""
        word = quoted(decode(self.words[index]).strip())
        place = Place(self.file, int(self.lines[index]))
        return place.error(f"{self.name} holds {word}, {fault}.", remedy)

    def numbers(self) -> Floats:
        """Read finite numbers."""
        values = self._converted(np.float64, "a number")
        for index in np.flatnonzero(~(np.abs(values) < _LARGEST))[:1].tolist():
            raise self.error(index, "which is out of range")
        return values

    def integers(self) -> Integers:
        """Read whole numbers."""
        return self._converted(np.int32, "a whole number").astype(np.int64)

    def names(self) -> Strings:
        """Read text, without its padding."""
        distinct, rows = np.unique(self.words, return_inverse=True)
        return np.asarray(np.array([decode(word).strip() for word in distinct], dtype=str)[rows])

    def _converted(self, dtype: type, kind: str) -> Floats:
        try:
            return np.asarray(self.words.astype(dtype))
        except (ValueError, OverflowError):
            values: Floats = np.empty(len(self), dtype)
        for index, word in enumerate(self.words):
            try:
                values[index] = np.bytes_(word.upper().replace(b"D", b"E")).astype(dtype)
            except (ValueError, OverflowError):
                overflow = "The value was too large for its field when the file was written."
                remedy = overflow if b"**" in word else None
                raise self.error(index, f"which is not {kind}", remedy) from None
        return values


def cut_fields(file: Path, name: str, lines: Sequence[NumberedLine], width: int) -> Fields:
    """Cut lines into fields of `width` characters. A line with tabs is split into words."""
    rows = [_aligned(Place(file, n), line, width) if b"\t" in line else line for n, line in lines]
    counts = [-(-len(row.rstrip()) // width) for row in rows]
    text = b"".join(row.rstrip().ljust(n * width) for row, n in zip(rows, counts, strict=True))
    numbers = np.array([number for number, _ in lines], dtype=np.int64)
    return Fields(file, name, np.frombuffer(text, f"S{width}"), numbers.repeat(counts))


def _aligned(place: Place, line: bytes, width: int) -> bytes:
    words = line.split()
    if any(len(word) > width for word in words):
        raise place.error(f"A value is wider than its {width} columns.", "Use spaces, not tabs.")
    return b"".join(word.rjust(width) for word in words)

"""Reading the rows of numbers in a file that may still be growing."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jostle.formats.text import Place, read_lines
from jostle.model.arrays import Floats

_log = logging.getLogger("jostle")

# In any unit, a state with this much energy is out of reach.
_UNREACHABLE = 1e30


def read_whole_lines(path: Path) -> tuple[list[tuple[Place, str]], str]:
    """Return the lines that are not blank, with their locations; and a last one with no newline."""
    lines, fragment = [(n, line.strip()) for n, line in enumerate(read_lines(path), 1)], ""
    if lines and lines[-1][1]:
        with path.open("rb") as file:
            file.seek(-1, 2)
            if file.read() not in b"\r\n":
                _log.warning("The last line of %s is unfinished, and is left out.", path)
                fragment = lines.pop()[1]
    return [(Place(path, number), line) for number, line in lines if line], fragment


def to_table(rows: Sequence[tuple[Place, str]], width: int) -> Floats:
    """Read rows of `width` numbers. Atoms that overlap in a foreign state may give it infinity."""
    table = np.empty((len(rows), width))
    for index, (place, line) in enumerate(rows):
        words = line.split()
        if len(words) != width:
            raise place.error(f"Expected {width} numbers, not {len(words)}.")
        try:
            table[index] = words
        except ValueError:
            table[index] = np.nan
    for index, column in np.argwhere(~(table > -np.inf))[:1].tolist():
        place, line = rows[index]
        place.number(line.split()[column], f"column {column + 1}")
    return np.minimum(table, _UNREACHABLE)

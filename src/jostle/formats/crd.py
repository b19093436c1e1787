"""CHARMM's coordinate cards (crd or cor), in the standard and the extended width."""

import re
from pathlib import Path

import numpy as np

from jostle.formats.charmm.labels import build_labels
from jostle.formats.columns import character_matrix, column, to_numbers
from jostle.formats.coordinates import Coordinates
from jostle.formats.kinds import CoordinateFormat
from jostle.formats.text import Place, decode, read_raw_lines
from jostle.formats.truncation import refuse_truncated_number
from jostle.model import limits
from jostle.model.arrays import Strings
from jostle.model.errors import InputError
from jostle.model.units import ANGSTROM

# For each width: the first column of x, the width of a coordinate and the index of its point; then
# the columns of the atom's name, the residue's name, the segment and the residue's identifier.
_LAYOUTS = (
    (20, 10, 4, ((16, 20), (11, 15), (51, 55), (56, 60))),
    (40, 20, 9, ((32, 40), (22, 30), (102, 110), (112, 120))),
)
# The same fields in free format, after x, y and z.
_WORD_INDICES = (4, 5, 6, 3, 2, 7, 8)
_TOUCHING = re.compile(rb"(\.[0-9]+)-")
_UNPLACED = 9999.0


def read_crd(path: str | Path) -> Coordinates:
    """Read the positions and the labels, in file order. A count of 0 stands for every line."""
    path = Path(path)
    lines = read_raw_lines(path)
    rows = [row for row, line in enumerate(lines) if line.strip()]
    title = next((k for k, row in enumerate(rows) if not lines[row].lstrip().startswith(b"*")), -1)
    if title in (-1, len(rows) - 1):
        raise InputError("The crd file has no atoms.", file=path)
    head, rows = rows[title], rows[title + 1 :]
    place = Place(path, head + 1)
    count = place.integer(decode(lines[head].split()[0]), "the number of atoms")
    if place.check(limits.ATOMS, count) not in (0, len(rows)):
        raise place.error(
            f"The file declares {count} atoms, but has {len(rows)} lines of them.",
            "Correct the number, or replace the file if it was cut short.",
        )
    refuse_truncated_number(path, [decode(line) for line in lines], "!")
    columns = _split_columns([lines[row] for row in rows])
    axes = [
        to_numbers(fields, lambda atom: Place(path, rows[atom] + 1), axis)
        for axis, fields in zip("xyz", columns[:3], strict=True)
    ]
    positions = np.column_stack(axes)
    for atom in np.flatnonzero((positions == _UNPLACED).all(axis=1)).tolist():
        raise Place(path, rows[atom] + 1).error(
            f"Atom {atom + 1} is at 9999, which is CHARMM's mark for an atom with no position.",
            "Build the missing coordinates first.",
        )
    return Coordinates(positions * ANGSTROM, labels=build_labels(*columns[3:]))


def _split_columns(lines: list[bytes]) -> list[Strings]:
    """Return x, y, z and the four labels: by columns if the points line up, and else by words."""
    for start, width, point, label_spans in _LAYOUTS:
        matrix = character_matrix(lines, label_spans[-1][1])
        if (matrix[:, start + point : start + 3 * width : width] == ord(".")).all():
            spans = [(start + k * width, start + (k + 1) * width) for k in range(3)]
            return [column(matrix, *span) for span in (*spans, *label_spans)]
    rows = [_TOUCHING.sub(rb"\1 -", line).split() for line in lines]
    return [np.array([b"".join(row[k : k + 1]) for row in rows], "S40") for k in _WORD_INDICES]


CRD = CoordinateFormat(
    name="a CHARMM crd",
    suffixes=(".crd", ".cor"),
    start=rb"\s*\*|\s*\d+\s*(EXT\s*)?\n\s+1\s+\d+\s",
    read=read_crd,
)

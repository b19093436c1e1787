"""GROMACS's gro format: fixed columns of names, positions (nm) and velocities (nm/ps)."""

import logging
import re
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import numpy as np

from jostle.formats.columns import digit_codes, name_codes, refuse_tabs
from jostle.formats.coordinates import Coordinates, frame_title, printable_labels
from jostle.formats.kinds import CoordinateFormat
from jostle.formats.text import TITLE_AND_COUNT, Place, decode, quoted, read_raw_lines, split_title
from jostle.formats.truncation import create_truncation_error, lacks_final_newline
from jostle.model import limits
from jostle.model.arrays import Floats, Integers, Strings
from jostle.model.box import Box
from jostle.model.errors import InputError
from jostle.model.results import Frame
from jostle.model.system import Labels, System

_log = logging.getLogger("jostle")

_NAME_WIDTH = 5
_FIRST_NUMBER_COLUMN = 20
_USUAL_WIDTH = 8
_WIDEST_FIELD = 40
_NUMBER_WRAP = 100_000
_SPACE, _POINT = b" ."
# Where the numbers of a box line go in the matrix of row vectors.
_BOX_ROWS = (0, 1, 2, 0, 0, 1, 1, 2, 2)
_BOX_COLUMNS = (0, 1, 2, 1, 2, 0, 2, 0, 1)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
# The diagonal over its first element, in GROMACS's rhombic dodecahedra and truncated octahedron.
_TRICLINIC_DIAGONALS = np.sqrt([[1, 1, 1 / 2], [1, 3 / 4, 2 / 3], [1, 8 / 9, 2 / 3]])
_LAYOUT = (
    "An atom line has four fields of 5 characters (residue number and name, atom name and "
    "number), then x, y and z in columns of equal width."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class GroFrame(Coordinates):
    """Coordinates with the names that a gro file adds to them."""

    path: Path
    title: str
    labels: Labels


def read_gro(path: str | Path) -> GroFrame:
    """Read the first frame of a gro file. A box of zeros means no box."""
    path = Path(path)
    lines = read_raw_lines(path)
    title, rows = split_title(lines)
    count = _read_count(path, lines, rows)
    last = rows[count + 1]
    box = _read_box(Place(path, last + 1), decode(lines[last]), count)
    if last == len(lines) - 1 and lacks_final_newline(path):
        _check_unterminated_box(Place(path, last + 1), decode(lines[last]))
    atoms = _AtomLines(path, lines, rows[1 : count + 1])
    frame = GroFrame(
        atoms.positions(),
        atoms.velocities(),
        box,
        path=path,
        title=decode(title).strip(),
        labels=atoms.labels(),
    )
    if last < rows[-1]:
        _log.warning("%s goes on after line %d. Only its first frame is used.", path, last + 1)
    return frame


def _read_count(path: Path, lines: list[bytes], rows: list[int]) -> int:
    if not rows:
        raise InputError(
            "The file is empty, or ends before its atom count.",
            "A gro file has a title, the number of atoms, a line for each atom, and the box.",
            file=path,
        )
    place = Place(path, rows[0] + 1)
    count = place.integer(decode(lines[rows[0]].split()[0]), "the number of atoms")
    if count < 1:
        raise place.error(f"The number of atoms must be positive, not {count}.")
    if len(rows) < place.check(limits.ATOMS, count) + 2:
        raise place.error(
            f"{count} atoms and a box need {count + 1} more lines, but there are {len(rows) - 1}.",
            "Correct the number of atoms, or replace the file if it was cut short.",
        )
    return count


def _read_box(place: Place, text: str, count: int) -> Box | None:
    """Read the numbers that `text` starts with. Three zeros or right angles may follow three."""
    words = list(takewhile(_NUMBER.fullmatch, text.split()))
    if len(words) == 6 and set(map(float, words[3:])) in ({0}, {90}):
        words = words[:3]
    if len(words) not in (3, 9):
        raise place.error(
            f"Expected the box, 3 or 9 numbers, after {count} atoms, not {quoted(text)}.",
            "Check the number of atoms under the title.",
        )
    vectors = np.zeros((3, 3))
    values = [place.number(word, "the box") for word in words]
    vectors[_BOX_ROWS[: len(values)], _BOX_COLUMNS[: len(values)]] = values
    if not vectors.any():
        return None
    if vectors.diagonal().min() < 0 or np.abs(vectors).max() > 1e9:
        raise place.error("A length of the box is negative or absurdly large.")
    with place.blamed():
        return Box(vectors)


def _check_unterminated_box(place: Place, text: str) -> None:
    """Refuse a box line without a newline that has evidently lost digits or numbers."""
    words = text.split()
    if not all(map(_NUMBER.fullmatch, words)):
        return
    *decimal_counts, last_decimal_count = (len(word.partition(".")[2]) for word in words)
    if min(decimal_counts) >= 3 and last_decimal_count < min(decimal_counts):
        raise create_truncation_error(place, f"{words[-1]} has fewer decimals than {words[-2]}")
    diagonal = np.array(words[:3], float)
    is_triclinic = (np.abs(diagonal - diagonal[0] * _TRICLINIC_DIAGONALS) < 1e-3).all(axis=1).any()
    if len(words) == 6 or (len(words) == 3 and is_triclinic and diagonal.any()):
        raise create_truncation_error(
            place, f"has only {len(words)} of a triclinic box's 9 numbers"
        )


class _AtomLines:
    """The atom lines as a matrix of character codes, which is cut into columns."""

    def __init__(self, path: Path, all_lines: list[bytes], rows: list[int]) -> None:
        lines = [all_lines[row].rstrip() for row in rows]
        self._path, self._lines, self._rows = path, lines, rows
        refuse_tabs(lines, self._place)
        first = _by_character(lines[0])
        self._point = first.find(".", _FIRST_NUMBER_COLUMN)
        self._width = first.find(".", self._point + 1) - self._point
        if not 0 <= self._point - _FIRST_NUMBER_COLUMN < self._width <= _WIDEST_FIELD:
            raise self._error(0, "three positions")
        length = _FIRST_NUMBER_COLUMN + 6 * self._width
        if all(map(bytes.isascii, lines)):
            codes: Integers = np.array(lines, dtype=f"S{length}").view(np.uint8)
        else:
            codes = np.array(list(map(_by_character, lines)), dtype=f"U{length}").view(np.uint32)
        self._codes = codes.reshape(len(lines), length)

    def positions(self) -> Floats:
        points = self._codes[:, self._point :: self._width][:, :3]
        aligned = (points == _POINT).all(axis=1)
        if not aligned.all():
            raise self._error(
                int(aligned.argmin()), "three positions in line with the first atom's"
            )
        return self._numbers(self._triple(0), np.float64, "three positions")

    def velocities(self) -> Floats | None:
        given = (self._codes[:, -3 * self._width :] > _SPACE).any(axis=1)
        if not given.any():
            return None
        fields = self._triple(1)
        fields[~given] = "0"
        velocities = self._numbers(fields, np.float64, "three velocities or none")
        if not given.all():
            missing = np.count_nonzero(~given)
            _log.warning(
                "%s has no velocities for %d atoms: they are at rest.", self._path, missing
            )
        return velocities

    def labels(self) -> Labels:
        """Return the labels. If any residue number is unreadable, such as *****, all are 0."""
        numbers = _convert(self._fields(0, _NAME_WIDTH, 1), np.int32)
        numbers = np.zeros(len(self._codes), np.int32) if numbers is None else numbers[:, 0]
        return Labels(self._names(10), self._names(5), numbers)

    def _names(self, start: int) -> Strings:
        codes = self._codes[:, start : start + _NAME_WIDTH].astype(np.uint32)
        return np.asarray(np.strings.strip(codes.view(f"U{_NAME_WIDTH}")[:, 0]))

    def _triple(self, index: int) -> Strings:
        return self._fields(_FIRST_NUMBER_COLUMN + 3 * index * self._width, self._width, 3)

    def _fields(self, start: int, width: int, count: int) -> Strings:
        kind = "S" if self._codes.dtype == np.uint8 else "U"
        return self._codes[:, start : start + width * count].copy().view(f"{kind}{width}")

    def _numbers(self, fields: Strings, dtype: type, expected: str) -> Floats:
        values = _convert(fields, dtype)
        if values is not None:
            return values
        low, high = 0, len(fields)
        while high - low > 1:
            middle = (low + high) // 2
            first_half_is_bad = _convert(fields[low:middle], dtype) is None
            low, high = (low, middle) if first_half_is_bad else (middle, high)
        raise self._error(low, expected)

    def _error(self, row: int, expected: str) -> InputError:
        cause = f"Expected an atom with {expected}, not {quoted(decode(self._lines[row]))}."
        return self._place(row).error(cause, _LAYOUT)

    def _place(self, row: int) -> Place:
        return Place(self._path, self._rows[row] + 1)


def _convert(fields: Strings, dtype: type) -> Floats | None:
    """Return the fields as numbers, or None if any is not a finite number."""
    try:
        values: Floats = fields.astype(dtype)
    except ValueError:
        return None
    return values if np.isfinite(values).all() else None


def _by_character(line: bytes) -> str:
    """Decode a line so that its columns count characters, where its writer counted bytes."""
    if line.isascii() or line[24:25] != b".":
        return decode(line)
    names = (decode(line[start : start + _NAME_WIDTH]).ljust(_NAME_WIDTH) for start in (5, 10))
    return decode(line[:5]) + "".join(names) + decode(line[15:])


def gro_content(
    title: str, positions: Floats, velocities: Floats | None, box: Box | None, labels: Labels | None
) -> bytes:
    """Return one frame, with 3 decimals for positions and 4 for velocities.

    Atom and residue numbers wrap at 100,000, and names are cut to five ASCII characters. The
    columns widen if a value needs it. Without `labels`, every atom is an X in a residue UNK.
    """
    blocks = [(positions, 3)] if velocities is None else [(positions, 3), (velocities, 4)]
    if not all((np.abs(values) < 1e12).all() for values, _ in blocks):
        raise InputError("Cannot write coordinates that are huge or not finite.")
    scaled = [(np.rint(np.multiply(values, 10.0**places)), places) for values, places in blocks]
    width = max(_USUAL_WIDTH, *(_width_needed(values) for values, _ in scaled))
    count = len(positions)
    columns = _label_columns(labels, count)
    columns += [digit_codes(values, width, places).reshape(count, -1) for values, places in scaled]
    columns.append(np.full((count, 1), ord("\n"), np.uint8))
    heading = f"{' '.join(title.splitlines())}\n{count:5d}\n".encode(errors="replace")
    return heading + np.hstack(columns).tobytes() + _box_line(box).encode()


def _width_needed(whole_numbers: Floats) -> int:
    return 1 + max(len(str(int(end))) for end in (whole_numbers.min(), whole_numbers.max()))


def _label_columns(labels: Labels | None, count: int) -> list[Integers]:
    serials, labels = np.arange(1, count + 1), printable_labels(labels, count, _NAME_WIDTH)
    short = f"U{_NAME_WIDTH}"
    return [
        digit_codes(labels.residue_numbers, _NAME_WIDTH),
        name_codes(np.strings.ljust(np.asarray(labels.residue_names, dtype=short), _NAME_WIDTH)),
        name_codes(np.strings.rjust(np.asarray(labels.atom_names, dtype=short), _NAME_WIDTH)),
        digit_codes(serials % _NUMBER_WRAP, _NAME_WIDTH),
    ]


def _box_line(box: Box | None) -> str:
    values = np.zeros(9) if box is None else box.vectors[_BOX_ROWS, _BOX_COLUMNS]
    shown = values if values[3:].any() else values[:3]
    return "".join(f" {value:9.5f}" for value in shown) + "\n"


def _write(path: Path, system: System, frame: Frame) -> dict[Path, bytes]:
    title = frame_title(system, frame)
    return {path: gro_content(title, frame.positions, frame.velocities, frame.box, system.labels)}


GRO = CoordinateFormat(
    name="a gro file",
    suffixes=(".gro",),
    start=TITLE_AND_COUNT + rb".{20}[ \d-]+\.\d",
    read=read_gro,
    write=_write,
)

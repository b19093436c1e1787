"""AMBER's coordinates: text (inpcrd, rst7) and NetCDF (restarts and trajectories)."""

import logging
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from jostle.formats.amber.fields import NumberedLine, cut_fields
from jostle.formats.coordinates import Coordinates
from jostle.formats.text import Place, decode, is_integer, read_bytes, read_raw_lines, split_title
from jostle.formats.truncation import TRUNCATION_REMEDY, lacks_final_newline
from jostle.model import limits
from jostle.model.arrays import Floats
from jostle.model.box import Box
from jostle.model.errors import InputError
from jostle.model.units import ANGSTROM

_log = logging.getLogger("jostle")

_NETCDF_SIGNATURES = (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF")
_TIME_UNITS_PER_PS = 20.455
_WIDTH, _PER_LINE = 12, 6
# As a velocity this is 8 nm/ps, five times the thermal speed of hydrogen along an axis.
_FASTEST = 4.0
_VARIABLES = ("coordinates", "velocities", "cell_lengths", "cell_angles")


@dataclass(frozen=True, eq=False, kw_only=True)
class AmberRestart(Coordinates):
    """Coordinates in one of AMBER's formats. Without `has_angles`, any box is taken as cuboid."""

    path: Path
    has_angles: bool


def read_restart(path: str | Path) -> AmberRestart:
    """Read a text or NetCDF restart, or the last frame of a NetCDF trajectory."""
    path = Path(path)
    signature = read_bytes(path, 4)
    if signature in _NETCDF_SIGNATURES[2:]:
        remedy = "Convert it with `nccopy -k 2`."
        raise InputError("Only NetCDF 3 is read, not NetCDF 4 or CDF-5.", remedy, file=path)
    return _read_netcdf(path) if signature in _NETCDF_SIGNATURES else _read_text(path)


def cell_box(place: Place, cell: Floats) -> Box | None:
    """Return the box with three lengths (Å) and three angles, which default to 90°."""
    if not cell[:3].any():
        return None
    angles = cell[3:] if len(cell) == 6 else np.full(3, 90.0)
    with place.blamed():
        return Box.from_lengths_and_angles(cell[:3] * ANGSTROM, angles)


def _read_text(path: Path) -> AmberRestart:
    lines = read_raw_lines(path)
    _, rows = split_title(lines)
    words = decode(lines[rows[0]]).split() if rows else []
    place = Place(path, rows[0] + 1 if rows else None)
    if not (words and is_integer(words[0]) and int(words[0]) > 0):
        raise place.error(
            "Expected the number of atoms on the second line of an AMBER restart.",
            "A text trajectory (mdcrd) has none: save a frame of it as rst7 with cpptraj.",
        )
    count = place.check(limits.ATOMS, int(words[0]))
    body = [(row + 1, lines[row]) for row in rows[1:]]
    block = -(-3 * count // _PER_LINE)
    if len(body) not in (block, block + 1, 2 * block, 2 * block + 1):
        raise place.error(
            f"{count} atoms need {block} lines, or {2 * block} with velocities, and one more for "
            f"a box. The file has {len(body)}.",
            "Correct the number of atoms, or replace the file if it was cut short.",
        )
    positions = _numbers(path, "The list of positions", body[:block], 3 * count)
    rest, box, velocities, cell = body[block:], None, None, np.empty(0)
    if _ends_in_box(path, rest, block, count):
        cell = _numbers(path, "The box", rest[-1:], 3, 6)
        box_place = Place(path, rest.pop()[0])
        _refuse_truncated_box(box_place, cell)
        box = cell_box(box_place, cell)
    if rest:
        values = _numbers(path, "The list of velocities", rest, 3 * count)
        velocities = values.reshape(-1, 3) * (ANGSTROM * _TIME_UNITS_PER_PS)
    positions = positions.reshape(-1, 3) * ANGSTROM
    return AmberRestart(positions, velocities, box, path=path, has_angles=len(cell) == 6)


def _refuse_truncated_box(place: Place, cell: Floats) -> None:
    """Refuse a last line that is a box without its angles, or the first line of the velocities."""
    if len(cell) == 3 and lacks_final_newline(place.file):
        raise place.error("The file ends after the box's lengths.", TRUNCATION_REMEDY)
    if cell[:3].any() and cell.max() <= _FASTEST:
        raise place.error(
            f"The last line is neither a box nor the last of the velocities: its largest value is "
            f"{cell.max():g}.",
            "Replace the file: it was cut short.",
        )


def _ends_in_box(path: Path, rest: list[NumberedLine], block: int, count: int) -> bool:
    """The velocities of one or two atoms fill one line, as a box does. Their size tells."""
    if len(rest) == block == 1:
        values = _numbers(path, "The last line", rest, 3, 6)
        return len(values) != 3 * count or bool(values[-3:].min() > _FASTEST)
    return len(rest) in (1, block + 1)


def _numbers(path: Path, name: str, lines: list[NumberedLine], *counts: int) -> Floats:
    values = cut_fields(path, name, lines, _WIDTH).numbers()
    number, last = lines[-1]
    if len(values) not in counts or (len(last.rstrip()) % _WIDTH and b"\t" not in last):
        raise Place(path, number).error(
            f"{name} needs {' or '.join(map(str, counts))} numbers, each {_WIDTH} columns wide.",
            "Check the number of atoms under the title, or replace the file if it was cut short.",
        )
    return values


def _read_netcdf(path: Path) -> AmberRestart:
    found = _last_frame(path)
    if "coordinates" not in found or found["coordinates"].shape[1:] != (3,):
        cause = "This NetCDF file has no coordinates in AMBER's convention."
        raise InputError(cause, "Use a restart or a trajectory that holds positions.", file=path)
    for name, values in found.items():
        shape = (3,) if name.startswith("cell") else found["coordinates"].shape
        # NetCDF fills what was never written with about 1e37.
        if values.shape != shape or not (np.abs(values) < 1e30).all():
            raise InputError(f"The variable {name} is incomplete or not finite.", file=path)
    cell = np.concatenate([found.get(name, np.empty(0)) for name in _VARIABLES[2:]])
    box = cell_box(Place(path), cell) if "cell_lengths" in found else None
    velocities = found["velocities"] * ANGSTROM if "velocities" in found else None
    positions = found["coordinates"] * ANGSTROM
    return AmberRestart(positions, velocities, box, path=path, has_angles=len(cell) == 6)


def _last_frame(path: Path) -> dict[str, Floats]:
    """Return the variables in Å and ps. The file is mapped, since a trajectory may be huge."""
    # Imported here because it takes longer than reading most files.
    from scipy.io import netcdf_file

    with warnings.catch_warnings(action="ignore"):
        try:
            with netcdf_file(path, mmap=True) as file:
                names = [name for name in _VARIABLES if name in file.variables]
                return {name: _last_values(path, name, file.variables[name]) for name in names}
        # SciPy does not check a header: a damaged one fails in any way, up to a SyntaxError.
        except Exception:
            pass
    raise InputError("This NetCDF file is damaged, cut short or has no frames.", file=path)


def _last_values(path: Path, name: str, variable: Any) -> Floats:
    values = variable.data
    if variable.dimensions[:1] == ("frame",):
        if name == "coordinates" and len(values) > 1:
            _log.info("%s has %d frames. The last is used.", path, len(values))
        values = values[-1]
    return np.array(values, dtype=np.float64) * float(getattr(variable, "scale_factor", 1.0))

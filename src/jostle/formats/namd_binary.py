"""NAMD's binary coor and vel files: a 32-bit count, then x, y and z of each atom as doubles."""

from pathlib import Path

import numpy as np

from jostle.formats.text import Place, file_size, read_bytes
from jostle.model import limits
from jostle.model.arrays import Floats
from jostle.model.errors import InputError
from jostle.model.units import ANGSTROM

_COUNT_BYTES, _BYTES_PER_ATOM = 4, 24
VELOCITY_UNIT = 20.45482706 * ANGSTROM  # nm/ps


def read_coor(path: str | Path) -> Floats:
    """Return the positions, in nm. The file may have either byte order."""
    return _read_vectors(Path(path)) * ANGSTROM


def read_vel(path: str | Path) -> Floats:
    """Return the velocities, in nm/ps. The file may have either byte order."""
    return _read_vectors(Path(path)) * VELOCITY_UNIT


def byte_order(path: Path) -> str | None:
    """Return the order, < or >, in which a file's count of atoms fits its size, if there is one."""
    count, spare = divmod(file_size(path) - _COUNT_BYTES, _BYTES_PER_ATOM)
    fitting = (order for order, declared in _counts(path).items() if declared == count)
    return None if spare or count < 1 else next(fitting, None)


def _counts(path: Path) -> dict[str, int]:
    head = read_bytes(path, _COUNT_BYTES)
    return {"<": int.from_bytes(head, "little"), ">": int.from_bytes(head, "big")}


def _read_vectors(path: Path) -> Floats:
    order, counts = byte_order(path), _counts(path)
    if order is None:
        raise InputError(
            "The file is not plain text, and as a NAMD binary file it declares "
            f"{min(counts.values())} atoms, but has {file_size(path)} bytes.",
            "Replace it if it was cut short, unpack it if it is compressed, or save it as UTF-8.",
            file=path,
        )
    Place(path).check(limits.ATOMS, counts[order])
    vectors = np.frombuffer(read_bytes(path), f"{order}f8", offset=_COUNT_BYTES).reshape(-1, 3)
    sound = (np.abs(vectors) < 1e30).all(axis=1)
    if not sound.all():
        raise InputError(
            f"Atom {sound.argmin() + 1} has a value that is huge or not finite.",
            "Use a file from before the run that wrote it failed.",
            file=path,
        )
    return vectors.astype(np.float64)


def coor_content(positions: Floats) -> bytes:
    """Return a coor file, from positions in nm."""
    return _content(positions / ANGSTROM)


def vel_content(velocities: Floats) -> bytes:
    """Return a vel file, from velocities in nm/ps."""
    return _content(velocities / VELOCITY_UNIT)


def _content(vectors: Floats) -> bytes:
    return len(vectors).to_bytes(_COUNT_BYTES, "little") + vectors.astype("<f8").tobytes()

"""GROMACS's two trajectory formats, XTC and TRR. Units are nm, ps and kJ/mol, as in Jostle."""

import errno
import math
import os
import struct
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jostle.formats.disk import read_exactly
from jostle.formats.kinds import (
    Encoder,
    Record,
    StoredFrame,
    TrajectoryFormat,
    TrajectoryFrame,
    TrajectoryLayout,
)
from jostle.formats.text import Place
from jostle.formats.xtc_packing import is_sound_packing
from jostle.model.arrays import Floats
from jostle.model.box import Box
from jostle.model.errors import InputError

DEFAULT_XTC_PRECISION = 1000.0
MAX_XTC_INTEGER = 2**30  # of a coordinate times the precision

_TRR_MAGIC, _XTC_MAGIC = 1993, 1995
_TRR_OPENING = struct.pack(">3i12s", _TRR_MAGIC, 13, 12, b"GMX_trn_file")
_XTC_HEADER_BYTES, _XTC_COMPRESSED_HEADER_BYTES = 56, 92
_XTC_MOST_UNCOMPRESSED_ATOMS = 9


class _XtcEncoder(Encoder):
    def __init__(self, layout: TrajectoryLayout) -> None:
        super().__init__(layout)
        place = Place(layout.path)
        if set(layout.intervals) - {"positions"}:
            raise place.error("XTC holds no velocities or forces.", "Use .trr for those.")
        if not 0 < layout.precision < math.inf:
            raise place.error(f"The XTC precision must be positive, not {layout.precision}.")
        _import_xtc_library()
        # Where a frame's temporary file goes, in order of preference. None is $TMPDIR.
        self._scratch_directories = [None, layout.path.parent]

    def encode(self, frame: TrajectoryFrame, notes: dict[str, Any]) -> Record:
        positions, precision = frame.arrays["positions"], self.layout.precision
        compress = partial(_xtc_frame, frame.step, frame.time, frame.box, positions, precision)
        try:
            return Record(compress(self._scratch_directories[0]))
        except OSError:
            self._scratch_directories.reverse()
            return Record(compress(self._scratch_directories[0]))


class _TrrEncoder(Encoder):
    def encode(self, frame: TrajectoryFrame, notes: dict[str, Any]) -> Record:
        """Return a frame in single precision, with any of the three arrays."""
        arrays = map(frame.arrays.get, ("positions", "velocities", "forces"))
        blocks = [
            b"" if array is None else np.asarray(array, dtype=">f4").tobytes()
            for array in (_box_vectors(frame.box), *arrays)
        ]
        sizes = [len(block) for block in blocks]
        header = _trr_header(frame.step, frame.time, self.layout.fep_lambda, sizes)
        return Record(b"".join([header, *blocks]))


def _xtc_frame(
    step: int,
    time: float,
    box: Box | None,
    positions: Floats,
    precision: float,
    scratch_directory: Path | None,
) -> bytes:
    """Return a frame of positions, rounded to 1/`precision` nm. MDTraj compresses it."""
    if np.abs(positions).max() * precision >= MAX_XTC_INTEGER:
        raise InputError(
            f"The positions at step {step} are too large for XTC at a precision of "
            f"{precision:g} per nm.",
            "Lower the precision, or write TRR.",
        )
    frame = (
        np.ascontiguousarray(positions[None], dtype=np.float32),
        np.array([time], dtype=np.float32),
        np.array([_as_int32(step)], dtype=np.int32),
        np.ascontiguousarray(_box_vectors(box)[None], dtype=np.float32),
    )
    # MDTraj can neither append to a file nor write to memory.
    with ExitStack() as stack:
        directory = stack.enter_context(
            tempfile.TemporaryDirectory(prefix=".jostle-", dir=scratch_directory)
        )
        descriptor = os.open(directory, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        path = Path(directory) / "frame.xtc"
        failure = OSError(errno.EIO, "Cannot compress a frame in this temporary file", str(path))
        try:
            with _import_xtc_library()(f"{_get_ascii_path(descriptor)}/{path.name}", "w") as file:
                if precision == DEFAULT_XTC_PRECISION:
                    file.write(*frame)
                else:
                    # The public method has no argument for the precision.
                    file._write(*frame, np.array([precision], dtype=np.float32))
        except (OSError, RuntimeError) as error:
            raise failure from error
        content = path.read_bytes()
    # MDTraj says nothing if the disk fills as it closes the file.
    if len(content) != _xtc_length(content, len(positions)):
        raise failure
    return content


def _get_ascii_path(descriptor: int) -> str:
    """Return a path of an open file or directory. MDTraj takes only ASCII paths."""
    return f"/proc/self/fd/{descriptor}"


def _xtc_length(frame: bytes, atoms: int) -> int:
    """Return the length that a frame's header declares."""
    if atoms <= _XTC_MOST_UNCOMPRESSED_ATOMS:
        return _XTC_HEADER_BYTES + 12 * atoms
    end = _XTC_COMPRESSED_HEADER_BYTES
    packed = int.from_bytes(frame[end - 4 : end], "big")
    return end + packed + -packed % 4


def _import_xtc_library() -> Any:
    """Return MDTraj's XTC file class, or say how to install it."""
    try:
        from mdtraj.formats import XTCTrajectoryFile
    except ImportError as error:
        raise InputError(
            f"XTC needs MDTraj, which cannot be imported: {error}.",
            "Run `pip install mdtraj`, or use TRR instead.",
        ) from error
    return XTCTrajectoryFile


def _trr_header(step: int, time: float, fep_lambda: float, block_sizes: list[int]) -> bytes:
    box_size, *atom_block_sizes = block_sizes
    atoms = max(atom_block_sizes) // 12
    # The zeros are the sizes of blocks that the format no longer uses.
    sizes = struct.pack(">10i", 0, 0, box_size, 0, 0, 0, 0, *atom_block_sizes)
    energy_count = 0
    closing = struct.pack(">3i2f", atoms, _as_int32(step), energy_count, time, fep_lambda)
    return _TRR_OPENING + sizes + closing


def _box_vectors(box: Box | None) -> Floats:
    return np.zeros((3, 3)) if box is None else box.vectors


def _as_int32(step: int) -> int:
    """Wrap a step into the 32 bits that both formats give it."""
    return (step + 2**31) % 2**32 - 2**31


def _read_xtc(path: Path) -> Iterator[StoredFrame]:
    """Each frame is checked before MDTraj unpacks it."""
    with path.open("rb") as file, ExitStack() as stack:
        unpacker, first_count = None, None
        while file.peek(1):
            head = read_exactly(file, _XTC_HEADER_BYTES)
            magic, atoms, step, time, *vectors, again = struct.unpack(">3i10fi", head)
            if magic != _XTC_MAGIC or not 0 < atoms == again == (first_count or atoms):
                raise ValueError("it has no sound XTC header")
            if is_packed := atoms > _XTC_MOST_UNCOMPRESSED_ATOMS:
                head += read_exactly(file, _XTC_COMPRESSED_HEADER_BYTES - len(head))
            content = read_exactly(file, _xtc_length(head, atoms) - len(head))
            if is_packed and not is_sound_packing(head[_XTC_HEADER_BYTES:], content, atoms):
                raise ValueError("its positions are damaged")
            if unpacker is None:  # its truth would take a scan of the whole file
                unpacker = stack.enter_context(
                    _import_xtc_library()(_get_ascii_path(file.fileno()))
                )
            try:
                (positions,), first_count = unpacker.read(1)[0], atoms
            except RuntimeError as error:
                raise ValueError("its positions cannot be unpacked") from error
            yield StoredFrame(step, time, positions.astype(np.float64), _read_box(vectors))


def _read_trr(path: Path) -> Iterator[StoredFrame]:
    """Read single or double precision, and keep it."""
    with path.open("rb") as file:
        while file.peek(1):
            if read_exactly(file, len(_TRR_OPENING)) != _TRR_OPENING:
                raise ValueError("it has no sound TRR header")
            *sizes, atoms, step, _ = struct.unpack(">13i", read_exactly(file, 52))
            width = sizes[2] // 9 or max(sizes[7:]) // max(3 * atoms, 1)
            if width not in (4, 8) or sizes[7] not in (0, 3 * atoms * width):
                raise ValueError("it has no sound TRR header")
            blocks = [read_exactly(file, size) for size in (2 * width, *sizes)]
            (time, _), vectors, positions = (
                np.frombuffer(blocks[k], f">f{width}").astype(np.float64) for k in (0, 3, 8)
            )
            if len(positions):
                yield StoredFrame(step, float(time), positions.reshape(-1, 3), _read_box(vectors))


def _read_box(vectors: ArrayLike) -> Box | None:
    return Box(np.reshape(vectors, (3, 3))) if np.any(vectors) else None


XTC = TrajectoryFormat(name="an XTC file", suffixes=(".xtc",), encoder=_XtcEncoder, read=_read_xtc)
TRR = TrajectoryFormat(name="a TRR file", suffixes=(".trr",), encoder=_TrrEncoder, read=_read_trr)

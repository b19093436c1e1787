"""The DCD trajectory format as NAMD writes it: Fortran records, little-endian, in single precision.

The header gives the times of all the frames, by a first step, an interval and a time step.
"""

import itertools
import logging
import math
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from jostle.formats.disk import read_exactly
from jostle.formats.kinds import (
    Encoder,
    PartOrigin,
    Record,
    StoredFrame,
    TrajectoryFormat,
    TrajectoryFrame,
    TrajectoryLayout,
)
from jostle.formats.namd_binary import VELOCITY_UNIT
from jostle.model.arrays import Floats
from jostle.model.box import Box
from jostle.model.errors import InputError
from jostle.model.units import ANGSTROM, KCAL

_log = logging.getLogger("jostle")

# The unit of each kind of frame, in Jostle's units.
_UNITS = {"positions": ANGSTROM, "velocities": VELOCITY_UNIT, "forces": KCAL / ANGSTROM}

_TIME_UNIT = 0.04888821  # ps
_FIRST_RECORD_BYTES = 84
_CHARMM_VERSION = 24
_TITLE_WIDTH = 80


class _DcdEncoder(Encoder):
    def __init__(self, layout: TrajectoryLayout) -> None:
        super().__init__(layout)
        if len(layout.intervals) != 1:
            raise InputError(
                "A DCD file holds one of positions, velocities and forces.",
                "Give one interval, and 0 for the others.",
                file=layout.path,
            )
        ((self._kind, self._interval),) = layout.intervals.items()

    def header(self, notes: dict[str, Any]) -> Record:
        has_cell = self.layout.has_box and self._kind == "positions"
        notes.update(interval=self._interval, has_cell=has_cell, is_even=True)
        title = self._kind.upper()
        if "origin" in notes:
            title += " AFTER {1} FRAMES FROM STEP {0}".format(*notes["origin"])
        description = _description(self.layout.atoms, title, has_cell=has_cell)
        return Record(description, _counts(0, 0, self._interval, 0.0))

    def can_append(self, step: int, time: float, notes: dict[str, Any]) -> bool:
        number = notes.get("frames", 0)
        # A file that is uneven already, from release 0.1.0, goes on.
        if number == 0 or not notes["is_even"]:
            return True
        is_second = number == 1 and step == notes["first_step"] + notes["interval"]
        return (is_second and time > notes["start"]) or _is_next_time(number, time, notes)

    def encode(self, frame: TrajectoryFrame, notes: dict[str, Any]) -> Record:
        self._note_time(frame, notes)
        body = _frame(
            self._kind, frame.arrays[self._kind], frame.box if notes["has_cell"] else None
        )
        times = notes["first_step"], notes["interval"], notes["timestep"]
        return Record(body, _counts(frame.number + 1, *times))

    def _note_time(self, frame: TrajectoryFrame, notes: dict[str, Any]) -> None:
        """The header's times are those that the first two frames imply."""
        interval = notes["interval"]
        if frame.number == 0:
            timestep = frame.time / frame.step if frame.step else 0.0
            notes.update(start=frame.time, first_step=frame.step, timestep=timestep)
            notes.update(interval=self._interval)
        elif frame.number == 1 and frame.step == notes["first_step"] + interval:
            timestep = (frame.time - notes["start"]) / interval
            if timestep > 0:
                notes.update(timestep=timestep, first_step=round(notes["start"] / timestep))
        if notes["is_even"] and not _is_next_time(frame.number, frame.time, notes):
            notes["is_even"] = False
            _log.warning(
                "The frames of %s are not evenly spaced from step %d on. DCD cannot record that, "
                "so readers will give them the wrong times.",
                self.layout.path,
                frame.step,
            )


def _is_next_time(number: int, time: float, notes: dict[str, Any]) -> bool:
    """Return whether the header gives frame `number` this `time`."""
    expected: float = notes["start"] + number * notes["interval"] * notes["timestep"]
    # The time step is a difference of two times, so its rounding error grows with `number`.
    tolerance: float = 1e-3 * notes["timestep"] + 4 * (number + 1) * math.ulp(expected)
    return abs(time - expected) <= tolerance


def _counts(frames: int, first_step: int, interval: int, timestep: float) -> bytes:
    """Return the start of the header, which changes with every frame. `timestep` is in ps."""
    if first_step + frames * interval >= 2**31:
        # Counted in frames, a long run fits 32 bits and keeps its times.
        first_step, interval, timestep = round(first_step / interval), 1, timestep * interval
    last_step = first_step + max(frames - 1, 0) * interval
    steps = (frames, first_step, interval, last_step)
    return struct.pack("<i4s4i20xf", _FIRST_RECORD_BYTES, b"CORD", *steps, timestep / _TIME_UNIT)


def _description(atoms: int, title: str, *, has_cell: bool) -> bytes:
    """Return the rest of the header."""
    lines = ["REMARKS CREATED BY JOSTLE", f"REMARKS {title}"]
    text = b"".join(
        line.encode("ascii", "replace")[:_TITLE_WIDTH].ljust(_TITLE_WIDTH) for line in lines
    )
    return (
        struct.pack("<i32x2i", has_cell, _CHARMM_VERSION, _FIRST_RECORD_BYTES)
        + _record(struct.pack("<i", len(lines)) + text)
        + _record(struct.pack("<i", atoms))
    )


def _frame(kind: str, vectors: Floats, box: Box | None) -> bytes:
    """Return a frame of a kind in `_UNITS`. Of a box, only lengths and angles are kept."""
    records = [row.astype("<f4").tobytes() for row in vectors.T / _UNITS[kind]]
    if box is not None:
        a, b, c = box.lengths / ANGSTROM
        alpha, beta, gamma = np.sin(np.radians(90 - box.angles))  # cosines, exact at 90°
        records.insert(0, struct.pack("<6d", a, gamma, b, beta, alpha, c))
    return b"".join(map(_record, records))


def _record(content: bytes) -> bytes:
    length = struct.pack("<i", len(content))
    return length + content + length


def _read_frames(path: Path) -> Iterator[StoredFrame]:
    """Read to the end of the file, since the header's count of frames is often too low."""
    with path.open("rb") as file:
        start = file.peek(8)[:8]
        order = "<" if start[:1] == b"T" else ">"
        if start != struct.pack(f"{order}i4s", _FIRST_RECORD_BYTES, b"CORD"):
            raise ValueError("it does not start as a DCD file of positions does")
        header, title = _read_record(file, order), _read_record(file, order)
        if re.search(rb"REMARKS (VELOCITIES|FORCES)", title):
            raise ValueError("it holds velocities or forces")
        part = re.search(rb"POSITIONS AFTER (\d+) FRAMES FROM STEP (\d+)", title)
        origin = PartOrigin(int(part[2]), int(part[1])) if part else None
        counts = struct.unpack(f"{order}4x20i", header)
        (frame_count, first, interval), fixed, version = counts[:3], counts[8], counts[19]
        has_cell, has_fourth_axis = (bool(version and flag) for flag in counts[10:12])
        (timestep,) = struct.unpack_from(order + ("f" if version else "d"), header, 40)
        (atoms,) = struct.unpack(f"{order}i", _read_record(file, order))
        # Fixed atoms are in the first frame alone.
        free = np.frombuffer(_read_record(file, order), f"{order}i4") - 1 if fixed else slice(None)
        # A frame that the header counts and the file lacks raises EOFError.
        for number in itertools.takewhile(
            lambda n: file.peek(1) or n < frame_count, itertools.count()
        ):
            cell = struct.unpack(f"{order}6d", _read_record(file, order)) if has_cell else None
            axes = [_read_record(file, order) for _ in range(3 + has_fourth_axis)][:3]
            given = np.column_stack([np.frombuffer(axis, f"{order}f4") for axis in axes])
            if number == 0:
                positions = np.empty(given.shape)
            rows = free if number else slice(atoms)
            if len(given) != len(positions[rows]):
                raise ValueError("its number of atoms changes")
            positions[rows], step = given, first + number * interval
            box, is_shape_only = _read_cell(cell, version) if cell else (None, False)
            time = step * timestep * _TIME_UNIT
            # Jostle turns the atoms to fit the cell that a reader will build, and NAMD does not.
            is_shape_only &= b"CREATED BY JOSTLE" not in title
            yield StoredFrame(step, time, positions * ANGSTROM, box, is_shape_only, origin)


def _read_cell(cell: tuple[float, ...], version: int) -> tuple[Box | None, bool]:
    """Return the box, and whether only its lengths and angles were given."""
    lengths, angles = np.take(cell, [0, 2, 5]), np.take(cell, [4, 3, 1])
    if not lengths.any():
        return None, False
    # CHARMM writes a symmetric matrix of the vectors. Other programs write angles or their cosines,
    # and mostly call themselves version 24. No element of such a matrix is a round angle.
    matrix = np.take(cell, [[0, 1, 3], [1, 2, 4], [3, 4, 5]])
    is_charmm = version > _CHARMM_VERSION + 1 and not np.isin(angles, (60, 90, 120)).any()
    has_no_angles = angles.min() <= 0 and np.abs(angles).max() > 1
    if (is_charmm or has_no_angles) and np.linalg.eigvalsh(matrix).min() > 0:
        return Box(matrix * ANGSTROM), False
    if (np.abs(angles) <= 1).all():  # cosines
        angles = 90 - np.degrees(np.arcsin(angles))
    return Box.from_lengths_and_angles(lengths * ANGSTROM, angles), True


def _read_record(file: BinaryIO, order: str) -> bytes:
    length = read_exactly(file, 4)
    content = read_exactly(file, struct.unpack(f"{order}i", length)[0])
    if read_exactly(file, 4) != length:
        raise ValueError("a record's two lengths differ")
    return content


DCD = TrajectoryFormat(
    name="a DCD file", suffixes=(".dcd",), encoder=_DcdEncoder, read=_read_frames
)

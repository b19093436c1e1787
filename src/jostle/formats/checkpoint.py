"""Checkpoints: a JSON header, raw arrays and a checksum. docs/checkpoint-format.md has the layout.

Stored checkpoints must stay readable. To change what a field means, or to add one that a reader
needs, raise `VERSION` and add a function to `_MIGRATIONS`. The envelope never changes.
"""

import hashlib
import json
import math
import os
import struct
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from jostle.formats.coordinates import Coordinates
from jostle.formats.disk import sync_folder
from jostle.formats.kinds import CoordinateFormat
from jostle.formats.text import read_bytes
from jostle.model.arrays import Floats
from jostle.model.box import Box
from jostle.model.errors import InputError
from jostle.model.state import State
from jostle.model.system import System
from jostle.model.version import __version__

VERSION = 1
MAGIC = b"\x89JOSTLE\n"

_START = struct.Struct("<8sQQ")  # the magic, the version and the header's length
_CHECKSUM_BYTES = 32
_TYPES = {"<f8", "<f4", "<i8", "<i4", "<i2", "|i1", "<u8", "<u4", "<u2", "|u1", "|b1"}
_REPLAY, _REMEMBERED, _ON_STEP = "replay/", "remembered/", "on_step_velocities"

_Header = dict[str, Any]
_Arrays = dict[str, np.ndarray]
# The first turns version 1 into version 2, in place; and so on.
_MIGRATIONS: tuple[Callable[[_Header, _Arrays], None], ...] = ()


class DamagedCheckpoint(InputError):
    """The file is not what was written, so an earlier checkpoint is worth trying."""


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """A state, and the `fingerprint` of its system.

    Attributes:
        run: how far the run of a deck had come.
        remembered: an earlier state, to which the deck may revert. Its step and time are not
            stored.
        on_step, remembered_on_step: under velocity Verlet, each state's velocities on its step.
    """

    state: State
    system: Mapping[str, Any]
    run: Mapping[str, Any] | None = None
    remembered: State | None = None
    on_step: Floats | None = None
    remembered_on_step: Floats | None = None


def fingerprint(system: System) -> dict[str, Any]:
    """Return what tells a system from another, whatever its coordinates."""

    def digest(values: np.ndarray) -> str:
        # Adding 0 turns −0 into 0.
        return hashlib.sha256((values.astype("<f4") + 0).tobytes()).hexdigest()

    return {
        "atoms": len(system),
        "periodic": system.box is not None,
        "masses": digest(system.masses),
        "charges": digest(system.charges),
    }


def previous_path(path: Path) -> Path:
    """Return where the checkpoint before the one at `path` is kept."""
    return path.with_stem(f"{path.stem}.previous")


def read_checksum(path: Path) -> bytes | None:
    """Return the checksum that identifies the checkpoint at `path`; None if none can be read."""
    with suppress(OSError), path.open("rb") as file:
        file.seek(-_CHECKSUM_BYTES, os.SEEK_END)
        return file.read()
    return None


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    """Put a checkpoint on the disk, and keep the one that it replaces.

    Whenever this is cut short, `path` or its `previous_path` holds the last one whole.
    """
    partial = path.with_name(f"{path.name}.partial")
    try:
        with partial.open("wb") as file:
            checksum = hashlib.sha256()
            for piece in _pieces(checkpoint):
                checksum.update(piece)
                file.write(piece)
            file.write(checksum.digest())
            file.flush()
            os.fsync(file.fileno())
        if path.is_file():
            path.replace(previous_path(path))
        partial.replace(path)
    except OSError as error:
        with suppress(OSError):
            partial.unlink()
        raise OSError(error.errno, error.strerror, str(path)) from error
    sync_folder(path.parent)


def read_checkpoint(path: Path) -> Checkpoint:
    """Read a checkpoint of this version of the format, or of any earlier one."""
    content = memoryview(read_bytes(path))
    body, checksum = content[:-_CHECKSUM_BYTES], content[-_CHECKSUM_BYTES:]
    if not MAGIC.startswith(content[: len(MAGIC)]):
        raise DamagedCheckpoint("This is not a checkpoint, or its start is damaged.", file=path)
    if len(body) < _START.size or hashlib.sha256(body).digest() != checksum:
        cause = "The checkpoint is cut short or damaged: its checksum does not match."
        raise DamagedCheckpoint(cause, file=path)
    _, version, length = _START.unpack_from(body)
    if version > VERSION:
        raise InputError(
            f"The checkpoint has version {version} of the format, and Jostle {__version__} reads "
            f"up to version {VERSION}.",
            "Use the Jostle that wrote it, or a later one.",
            file=path,
        )
    try:
        _require(version > 0, "there is no version 0")
        header = json.loads(bytes(body[_START.size : _START.size + length]))
        arrays = _read_arrays(header["arrays"], body[_START.size + length :])
        for migrate in _MIGRATIONS[version - 1 :]:
            migrate(header, arrays)
        return _assemble(header, arrays)
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError, InputError) as error:
        fault = f"it has no {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise DamagedCheckpoint(f"The checkpoint is malformed: {fault}.", file=path) from None


def _read_coordinates(path: Path) -> Coordinates:
    """Read the positions, box and the integrator's own velocities, to start another run from."""
    checkpoint = read_checkpoint(path)
    state, on_step = checkpoint.state, checkpoint.on_step
    return Coordinates(state.positions, state.velocities if on_step is None else on_step, state.box)


def _state_arrays(state: State, on_step: Floats | None, start: str = "") -> _Arrays:
    numbers = {
        "positions": state.positions,
        "velocities": state.velocities,
        "work": np.array(state.work),
        "thermostats": state.thermostats,
        "barostat": state.barostat,
    }
    if state.barostat_history is not None:
        numbers["barostat_history"] = state.barostat_history
    if on_step is not None:
        numbers[_ON_STEP] = on_step
    if state.box is not None:
        numbers |= {"box": state.box.vectors, "origin": state.box.origin}
    return {start + name: np.asarray(values, "<f8") for name, values in numbers.items()}


def _pieces(checkpoint: Checkpoint) -> Iterator[bytes]:
    state, arrays = checkpoint.state, _state_arrays(checkpoint.state, checkpoint.on_step)
    if checkpoint.remembered is not None:
        arrays |= _state_arrays(checkpoint.remembered, checkpoint.remembered_on_step, _REMEMBERED)
    for name, values in state.replay.items():
        array = np.asarray(values)
        arrays[_REPLAY + name] = array.astype(array.dtype.newbyteorder("<"), copy=False)
        assert arrays[_REPLAY + name].dtype.str in _TYPES, name
    header = {
        "writer": f"Jostle {__version__}",
        "step": int(state.step),
        "time": None if state.time is None else float(state.time),
        "seed": str(state.seed),  # many JSON readers round whole numbers above 2⁵³
        "system": checkpoint.system,
        "run": checkpoint.run,
        "arrays": [
            {"name": name, "type": array.dtype.str, "shape": array.shape}
            for name, array in arrays.items()
        ],
    }
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    yield _START.pack(MAGIC, VERSION, len(text)) + text
    for array in arrays.values():
        yield array.tobytes()
        yield bytes(-array.nbytes % 8)


def _read_arrays(entries: list[dict[str, Any]], data: memoryview) -> _Arrays:
    arrays, offset = {}, 0
    for entry in entries:
        name, shape = str(entry["name"]), entry["shape"]
        _require(entry["type"] in _TYPES, f"{name} has an unknown type")
        _require(all(map(_is_count, shape)), f"{name} has an impossible shape")
        size = math.prod(shape) * np.dtype(entry["type"]).itemsize
        _require(offset + size <= len(data), f"{name} is larger than the file")
        values = np.frombuffer(data[offset : offset + size], entry["type"])
        arrays[name] = values.reshape(shape).copy()
        offset += size + -size % 8
    return arrays


def _assemble(header: _Header, arrays: _Arrays) -> Checkpoint:
    run, remembered = header["run"], _under(_REMEMBERED, arrays)
    _require(run is None or isinstance(run, dict), "its run is not an object")
    earlier = _state(header, remembered) if remembered else None
    state, on_step = _state(header, arrays), (arrays.get(_ON_STEP), remembered.get(_ON_STEP))
    for values in (each for each in on_step if each is not None):
        is_sound = values.shape == state.velocities.shape and bool(np.isfinite(values).all())
        _require(is_sound, f"{_ON_STEP} is not a finite vector for each atom")
    return Checkpoint(state, header["system"], run, earlier, *on_step)


def _state(header: _Header, arrays: _Arrays) -> State:
    def numbers(name: str, *shape: int) -> np.ndarray:
        values = arrays[name].astype(np.float64, copy=False)
        _require(not shape or values.shape == shape, f"{name} has the shape {values.shape}")
        _require(bool(np.isfinite(values).all()), f"{name} is not finite")
        return values

    atoms, seed = header["system"]["atoms"], int(str(header["seed"]))
    _require(_is_count(header["step"]) and 0 <= seed < 2**64, "its step or seed is out of range")
    _require(_is_count(atoms), "its number of atoms is out of range")
    time = header.get("time")
    _require(time is None or math.isfinite(time), "its time is not finite")
    return State(
        step=header["step"],
        time=time,
        positions=numbers("positions", atoms, 3),
        velocities=numbers("velocities", atoms, 3),
        box=Box(numbers("box", 3, 3), origin=numbers("origin", 3)) if "box" in arrays else None,
        seed=seed,
        work=float(arrays["work"].item()),
        thermostats=numbers("thermostats"),
        barostat=numbers("barostat", 2, 6),
        barostat_history=arrays.get("barostat_history"),
        replay=_under(_REPLAY, arrays),
    )


def _under(start: str, arrays: _Arrays) -> _Arrays:
    return {name.removeprefix(start): arrays[name] for name in arrays if name.startswith(start)}


def _is_count(value: object) -> bool:
    return type(value) is int and 0 <= value < 2**63


def _require(holds: bool, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


CHECKPOINT = CoordinateFormat(
    name="a checkpoint", suffixes=(".checkpoint",), start=MAGIC, read=_read_coordinates
)

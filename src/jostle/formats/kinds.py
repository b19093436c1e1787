"""What a format of topologies, coordinates or trajectories gives to the rest of the program.

A format's module describes it with one of these classes, and `registry.py` lists it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from jostle.formats.coordinates import Coordinates
from jostle.model.arrays import Floats
from jostle.model.box import Box
from jostle.model.results import Frame
from jostle.model.system import System


@dataclass(frozen=True, kw_only=True)
class Format:
    """How a format is named and recognised.

    Attributes:
        name: for messages, such as "a gro file".
        suffixes: in lower case, with the usual one first.
        start: a pattern for how its files start, in any case and without blank lines. Without
            one, the suffix alone decides.
        is_certain: a test of the whole file, which overrules the others' patterns.
    """

    name: str
    suffixes: tuple[str, ...]
    start: bytes | None = None
    is_certain: Callable[[Path], object] | None = None


@dataclass(frozen=True, kw_only=True)
class TopologyFormat(Format):
    """A format that describes a system.

    Attributes:
        read: takes the path, the `Coordinates`, and whichever of its `options` are given.
        options: the arguments of `read_system` that it takes. Unless "rigid_bonds" is among them,
            its systems are flexible, and `read_system` makes water and bonds rigid.
    """

    read: Callable[..., System]
    options: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class CoordinateFormat(Format):
    """A format that holds one frame.

    Attributes:
        write: returns the contents of the file at the path, and of any that go with it.
        holds_any_box: if not, a frame is first turned to put a along x and b in the xy plane.
    """

    read: Callable[[Path], Coordinates]
    write: Callable[[Path, System, Frame], Mapping[Path, bytes]] | None = None
    holds_any_box: bool = False


@dataclass(frozen=True, kw_only=True)
class TrajectoryLayout:
    """What a trajectory is to hold.

    Attributes:
        intervals: the steps between frames, for any of "positions", "velocities" and "forces".
        precision: a compressed format rounds positions to 1/precision nm.
        fep_lambda: the λ that a TRR frame records.
    """

    path: Path
    atoms: int
    intervals: Mapping[str, int]
    has_box: bool
    precision: float
    fep_lambda: float = 0.0


class TrajectoryFrame(NamedTuple):
    """A frame with whole molecules and an upright box, and the number of those before it.

    `arrays` has those of the layout's kinds that are due.
    """

    number: int
    step: int
    time: float
    box: Box | None
    arrays: Mapping[str, Floats]


class StoredFrame(NamedTuple):
    """A frame as a trajectory holds it.

    With `is_shape_only`, the box has the right lengths and angles, but may not lie as the atoms do.
    In a later part of a trajectory, `origin` says where the part starts.
    """

    step: int
    time: float
    positions: Floats
    box: Box | None
    is_shape_only: bool = False
    origin: "PartOrigin | None" = None


class PartOrigin(NamedTuple):
    """The step of a trajectory's first frame, and the number of frames before one of its parts."""

    first_step: int
    frame_count: int


class Record(NamedTuple):
    """Bytes for the end of a file, and any that replace its start, always at the same length."""

    body: bytes
    head: bytes = b""


class Encoder(ABC):
    """Turns frames into the bytes of one trajectory. It refuses a layout before any file is made.

    A run may be resumed, so whatever must last from one frame to the next belongs in `notes`.
    """

    def __init__(self, layout: TrajectoryLayout) -> None:
        self.layout = layout

    def header(self, notes: dict[str, Any]) -> Record:
        """Return what a new file starts with."""
        return Record(b"")

    def can_append(self, step: int, time: float, notes: dict[str, Any]) -> bool:
        """Return whether the file can record `time` as that of its next frame."""
        return True

    @abstractmethod
    def encode(self, frame: TrajectoryFrame, notes: dict[str, Any]) -> Record:
        """Return a frame."""


@dataclass(frozen=True, kw_only=True)
class TrajectoryFormat(Format):
    """A format that holds a series of frames.

    Attributes:
        read: yields the frames that have positions. It raises EOFError at one that is cut short,
            and ValueError at one that makes no sense.
    """

    encoder: Callable[[TrajectoryLayout], Encoder]
    read: Callable[[Path], Iterator[StoredFrame]] | None = None

"""The three files from which NAMD starts a run: positions, velocities and the cell."""

import logging
from collections.abc import Sequence
from pathlib import Path

from jostle.formats.coordinates import Coordinates, frame_title
from jostle.formats.kinds import CoordinateFormat
from jostle.formats.namd_binary import byte_order, coor_content, read_coor, read_vel, vel_content
from jostle.formats.pdb import pdb_content
from jostle.formats.xsc import read_xsc, xsc_content
from jostle.model.errors import InputError
from jostle.model.results import Frame
from jostle.model.system import System

_log = logging.getLogger("jostle")

STATE_ENDINGS = (".coor", ".vel", ".xsc")


def state_contents(
    system: System, frame: Frame, *, binary: bool = True, strain_rate: Sequence[float] | None = None
) -> list[bytes]:
    """Return the files in `STATE_ENDINGS`. Unless they are `binary`, the first two are pdb."""
    cell = xsc_content(frame.step, frame.box, strain_rate)
    if binary:
        return [coor_content(frame.positions), vel_content(frame.velocities), cell]
    title = frame_title(system, frame)
    return [
        pdb_content(title, frame.positions, frame.box, system.labels),
        pdb_content(title, frame.velocities, None, system.labels),
        cell,
    ]


def _read(path: Path) -> Coordinates:
    positions, velocities, box = read_coor(path), None, None
    if path.suffix == ".coor" and (xsc := path.with_suffix(".xsc")).is_file():
        _log.info("The box comes from %s.", xsc)
        box = read_xsc(xsc).box
    if path.suffix == ".coor" and (vel := path.with_suffix(".vel")).is_file():
        _log.info("The velocities come from %s.", vel)
        velocities = read_vel(vel)
        if len(velocities) != len(positions):
            raise InputError(f"It has other atoms than {path}.", "Move it away.", file=vel)
    return Coordinates(positions, velocities, box)


def _write(path: Path, system: System, frame: Frame) -> dict[Path, bytes]:
    paths = [path, *map(path.with_suffix, STATE_ENDINGS[1:])]
    return dict(zip(paths, state_contents(system, frame), strict=True))


COOR = CoordinateFormat(
    name="a NAMD binary coor",
    suffixes=(".coor",),
    start=rb"(?s)...\0|\0",  # a count below 2²⁴, in either byte order
    # Its size settles a coor file, whose count of atoms may spell any other format's start.
    is_certain=byte_order,
    read=_read,
    write=_write,
    holds_any_box=True,
)

"""One frame as the coordinate files from which another run can start."""

from dataclasses import replace
from pathlib import Path

from jostle.formats.kinds import CoordinateFormat
from jostle.formats.registry import for_writing, formats_of
from jostle.model.checks import require_argument
from jostle.model.results import Frame
from jostle.model.system import System
from jostle.output.files import replace_files, require_writable
from jostle.output.molecules import Wrapping, with_whole_molecules
from jostle.output.orientation import Upright
from jostle.output.site_velocities import add_site_velocities


def write_coordinates(
    path: str | Path, system: System, frame: Frame, *, wrapping: Wrapping | None = None
) -> None:
    """Write a gro, pdb or NAMD coor file, by the path's suffix, with whole molecules.

    A gro file has the velocities too. A coor file comes with a vel and an xsc file. Existing files
    are backed up. By default, all molecules go into the cell that the system starts in.
    """
    require_argument(system, System, "system")
    require_argument(frame, Frame, "frame")
    path = Path(path)
    writable = [each for each in formats_of(CoordinateFormat) if each.write]
    chosen = for_writing(path, path.suffix, writable, "coordinate")
    require_writable(path)
    frame = with_whole_molecules(system, frame, wrapping or Wrapping.around(system))
    if path.suffix.lower() == ".gro":
        frame = add_site_velocities(system, frame)
    if not chosen.holds_any_box:
        upright = Upright(frame.box)
        positions, velocities = map(upright.vectors, (frame.positions, frame.velocities))
        frame = replace(frame, positions=positions, velocities=velocities, box=upright.box)
    assert chosen.write is not None
    replace_files(chosen.write(path, system, frame))

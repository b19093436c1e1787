"""Trajectories, with whole molecules."""

import hashlib
import logging
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from jostle.formats.kinds import TrajectoryFormat, TrajectoryFrame, TrajectoryLayout
from jostle.formats.registry import for_writing, formats_of
from jostle.formats.xdr import DEFAULT_XTC_PRECISION
from jostle.model.arrays import Integers
from jostle.model.checks import index_array
from jostle.model.conversion import convert_number
from jostle.model.errors import InputError
from jostle.model.results import Frame
from jostle.model.system import System
from jostle.output.files import back_up
from jostle.output.molecules import Wrapping, with_whole_molecules
from jostle.output.orientation import Upright
from jostle.output.parts import get_part_path, list_later_parts
from jostle.output.reporters import FileReporter
from jostle.output.schedule import is_due, require_intervals
from jostle.output.site_velocities import add_site_velocities
from jostle.output.stream import RunPath

_log = logging.getLogger("jostle")


class TrajectoryWriter(FileReporter):
    """Writes an XTC, TRR or DCD file, by the path's suffix. An existing file is backed up.

    Positions are written every `interval` steps; 0 means never. TRR can also hold velocities and
    forces, each at its own interval, and DCD any one of the three.

        with TrajectoryWriter("run.xtc", system, interval=500) as trajectory:
            simulation.run(10_000, [trajectory])

    Args:
        precision: XTC rounds positions to 1/precision nm.
        atoms: those to write; by default all.
        wrapping: by default, all molecules go into the cell that the system starts in.
        with_box: without it, frames have no box, and are never turned to suit one.
        fep_lambda: the λ that each TRR frame records.
        suffix: names the format of a file whose own suffix does not.
    """

    def __init__(
        self,
        path: str | PathLike[str],
        system: System,
        *,
        interval: int,
        velocity_interval: int = 0,
        force_interval: int = 0,
        precision: float = DEFAULT_XTC_PRECISION,
        atoms: ArrayLike | None = None,
        wrapping: Wrapping | None = None,
        with_box: bool = True,
        fep_lambda: float = 0.0,
        suffix: str | None = None,
    ) -> None:
        require_intervals(interval, velocity_interval, force_interval)
        asked = {"positions": interval, "velocities": velocity_interval, "forces": force_interval}
        self._intervals = {kind: int(steps) for kind, steps in asked.items() if steps}
        self._system, self._wrapping = system, wrapping or Wrapping.around(system)
        self._atoms = None if atoms is None else _checked_atoms(atoms, system)
        layout = TrajectoryLayout(
            path=Path(path),
            atoms=len(system if self._atoms is None else self._atoms),
            intervals=self._intervals,
            has_box=with_box and system.box is not None,
            precision=convert_number(precision, "precision"),
            fep_lambda=convert_number(fep_lambda, "fep_lambda"),
        )
        suffix = suffix or layout.path.suffix
        chosen = for_writing(layout.path, suffix, formats_of(TrajectoryFormat), "trajectory")
        self._encoder = chosen.encoder(layout)
        self._has_site_velocities = ".trr" in chosen.suffixes
        super().__init__(path)
        self._may_split, self._first_stream = isinstance(path, RunPath), self.stream
        if self._may_split and self.stream.size == 0 and suffix == ".dcd":
            for stale in list_later_parts(self.path):
                back_up(stale)
        if part_count := self.stream.notes.get("parts"):
            self.stream = self._open(get_part_path(self.path, part_count))
        self._start_file()

    def renumber(self, step_shift: int, timestep: float) -> None:
        """Take note that the step numbers and times fall by `step_shift` steps of `timestep` ps.

        The file's own times go on, so that its frames stay evenly spaced if they really are.
        """
        steps, time = self.stream.notes.get("shift", (0, 0.0))
        if self.stream.notes.get("frames"):
            self.stream.notes["shift"] = [steps + step_shift, time + step_shift * timestep]

    def frame_intervals(self) -> list[int]:
        return list(self._intervals.values())

    def wants_forces(self, step: int) -> bool:
        return is_due(step, self._intervals.get("forces", 0))

    def on_frame(self, frame: Frame) -> None:
        due = [kind for kind, steps in self._intervals.items() if is_due(frame.step, steps)]
        if "positions" in due:
            frame = with_whole_molecules(self._system, frame, self._wrapping)
        if "velocities" in due and self._has_site_velocities:
            frame = add_site_velocities(self._system, frame)
        step, time = self._get_shifted_clock(frame)
        if due and self._may_split and not self._encoder.can_append(step, time, self.stream.notes):
            self._split_file(frame.step)
            step, time = frame.step, frame.time
        upright, notes = Upright(frame.box if self._has_box else None), self.stream.notes
        arrays = {
            kind: upright.vectors(array if self._atoms is None else array[self._atoms])
            for kind in due
            if (array := getattr(frame, kind)) is not None
        }
        if arrays:
            number = notes.get("frames", 0)
            stored = TrajectoryFrame(number, step, time, upright.box, arrays)
            body, head = self._encoder.encode(stored, notes)
            self.stream.append(body, head=head)
            notes["frames"] = number + 1
            if number == 0:
                notes.setdefault("origin", [frame.step, 0])

    def _get_shifted_clock(self, frame: Frame) -> tuple[int, float]:
        steps, time = self.stream.notes.get("shift", (0, 0.0))
        return frame.step + steps, frame.time + time

    def _start_file(self) -> None:
        self._require_same_atoms()
        # A file that is continued keeps the form of its frames.
        self._has_box = self.stream.notes.setdefault("has_box", self._encoder.layout.has_box)
        if self.stream.size == 0:
            body, head = self._encoder.header(self.stream.notes)
            self.stream.append(body, head=head)

    def _split_file(self, step: int) -> None:
        """Go on in a new file, which records how many frames came before it."""
        notes, previous_path = self.stream.notes, self.stream.path
        first_step, frame_count = notes.get("origin", (notes["first_step"], 0))
        part_count = self._first_stream.notes.get("parts", 1) + 1
        self.stream = self._open(get_part_path(self.path, part_count))
        self._first_stream.notes["parts"] = part_count
        self.stream.notes["origin"] = [first_step, frame_count + notes["frames"]]
        self._start_file()
        _log.warning(
            "The time between frames changes at step %d, which %s cannot record. "
            "The trajectory goes on in %s.",
            step,
            previous_path,
            self.stream.path,
        )

    def _require_same_atoms(self) -> None:
        """Note which atoms the file holds, and refuse to continue it with others."""
        atoms = np.arange(len(self._system)) if self._atoms is None else self._atoms
        digest, notes = hashlib.sha256(atoms.astype("<i8").tobytes()).hexdigest(), self.stream.notes
        if self.stream.size and notes.get("selection", digest) != digest:
            raise InputError(
                f"This trajectory cannot be continued: it holds {notes['atoms']:,} atoms, and the "
                f"deck now selects another set, of {len(atoms):,}.",
                "Select the same atoms as before, or start a new run under another prefix.",
                file=self.path,
            )
        notes.update(atoms=len(atoms), selection=digest)


def _checked_atoms(atoms: ArrayLike, system: System) -> Integers:
    indices = index_array(atoms, "A trajectory's atoms", len(system))
    if indices.ndim != 1 or len(indices) == 0 or np.max(indices) >= len(system):
        raise InputError(f"A trajectory needs a list of atoms between 0 and {len(system) - 1}.")
    return indices

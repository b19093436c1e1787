"""NAMD's restart files, and its table of cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from jostle.formats.namd_state import STATE_ENDINGS, state_contents
from jostle.formats.xsc import XST_TITLE, cell_row
from jostle.model.barostats import LangevinPiston
from jostle.model.box import Box
from jostle.model.dynamics import Dynamics
from jostle.model.errors import InputError
from jostle.model.reporter import Reporter
from jostle.model.results import Energies, Frame
from jostle.model.system import System
from jostle.output.files import back_up, old_version, output_paths, replace_files
from jostle.output.molecules import with_whole_molecules
from jostle.output.plan import OutputPlan
from jostle.output.reporters import FileReporter
from jostle.output.schedule import is_due
from jostle.output.stream import RunPath


@dataclass
class Piston(Reporter):
    """Follows the barostat's strain rate, which comes with samples and not with frames."""

    dynamics: Dynamics
    latest: Sequence[float] = (0.0, 0.0, 0.0)

    def on_energies(self, energies: Energies) -> None:
        self.latest = energies.strain_rate

    @property
    def strain_rate(self) -> Sequence[float] | None:
        """That of the latest sample, or None without a piston."""
        return self.latest if isinstance(self.dynamics.barostat, LangevinPiston) else None


class CellWriter(FileReporter):
    """Writes an xst file. It asks for frames only if the samples do not fall on its steps."""

    def __init__(self, path: RunPath, interval: int, piston: Piston) -> None:
        super().__init__(path)
        self._interval, self._piston = interval, piston

    def frame_intervals(self) -> list[int]:
        is_sampled = is_due(self._interval, self._piston.dynamics.energy_interval)
        return [] if is_sampled else [self._interval]

    def on_frame(self, frame: Frame) -> None:
        if not is_due(frame.step, self._piston.dynamics.energy_interval):
            self._write_row(frame.step, frame.box)

    def on_energies(self, energies: Energies) -> None:
        self._write_row(energies.step, energies.box)

    def _write_row(self, step: int, box: Box | None) -> None:
        notes = self.stream.notes
        if is_due(step, self._interval) and step != notes.get("step"):
            labels, row = cell_row(step, box, self._piston.strain_rate)
            title = "" if self.stream.size else XST_TITLE
            self._write_text(title + ("" if labels == notes.get("labels") else labels) + row)
            notes.update(labels=labels)
        notes.update(step=step)


class RestartWriter(Reporter):
    """Writes coor, vel and xsc files, and keeps the set before as `.old`.

    Args:
        rotating: the names whose files are this run's own. Any others are backed up.

    Attributes:
        failure: the error of a set that could not be written. It is not raised, so that the other
            outputs stay complete up to the run's next checkpoint.
    """

    def __init__(
        self,
        prefix: str,
        plan: OutputPlan,
        system: System,
        piston: Piston,
        inputs: Sequence[Path | None],
        rotating: list[str],
    ) -> None:
        self._prefix, self._plan, self._system, self._piston = prefix, plan, system, piston
        self._inputs, self._rotating = inputs, rotating
        self.paths = output_paths(prefix, STATE_ENDINGS, inputs)
        self._waiting: Frame | None = None
        self.failure: OSError | InputError | None = None

    def frame_intervals(self) -> list[int]:
        return [self._plan.restart_interval]

    def on_frame(self, frame: Frame) -> None:
        if is_due(frame.step, self._plan.restart_interval):
            self.flush()
            self._waiting = frame
            # A step's sample follows its frame, and brings the strain rate.
            is_sampled = is_due(frame.step, self._piston.dynamics.energy_interval)
            if self._piston.strain_rate is None or not is_sampled:
                self.flush()

    def on_energies(self, energies: Energies) -> None:
        self.flush()

    def flush(self) -> None:
        """Write the frame that waits for its sample, if there is one."""
        frame, self._waiting = self._waiting, None
        if frame is not None and self.failure is None:
            try:
                self._write_files(frame)
            except (OSError, InputError) as error:
                self.failure = error

    def _write_files(self, frame: Frame) -> None:
        plan, paths, rate = self._plan, self.paths, self._piston.strain_rate
        frame = with_whole_molecules(self._system, frame, plan.wrapping)
        contents = state_contents(self._system, frame, binary=plan.binary_restart, strain_rate=rate)
        is_own = paths[0].name in self._rotating and not plan.keep_restarts
        if plan.keep_restarts:
            paths = output_paths(f"{self._prefix}.{frame.step}", STATE_ENDINGS, self._inputs)
        elif not is_own:
            for path in paths:
                back_up(old_version(path))
        replace_files(dict(zip(paths, contents, strict=True)), rotate=is_own)
        if not (is_own or plan.keep_restarts):
            self._rotating.append(paths[0].name)

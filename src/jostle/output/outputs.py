"""All of a run's files, behind one reporter."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self

from jostle.formats.namd_state import STATE_ENDINGS, state_contents
from jostle.model.dynamics import Dynamics
from jostle.model.errors import JostleError
from jostle.model.nonbonded import Nonbonded
from jostle.model.results import Energies, Frame
from jostle.model.system import System
from jostle.output.background import Background
from jostle.output.coordinates import write_coordinates
from jostle.output.files import back_up, output_path, output_paths, replace_files
from jostle.output.molecules import with_whole_molecules
from jostle.output.namd.log import Clock, NamdLogWriter
from jostle.output.namd.restarts import Piston
from jostle.output.plan import OutputPlan
from jostle.output.reporters import ClosingReporter
from jostle.output.resumable import Streams
from jostle.output.writers import Writers

# Samples are handed to the writing thread together, at the end of a batch of steps or at this many.
_MOST_SAMPLES = 1000
# Samples are pure Python, which would keep the GIL for 5 ms at a time. These take about 1 ms.
_SAMPLES_PER_TURN = 10
# How often `check` looks for files that were removed or replaced.
_VERIFY_INTERVAL_SECONDS = 1.0


@dataclass
class _Place:
    """How far the reports have come. A resumed run hears again of the step at which it stopped.

    Attributes:
        start: the step from which the numbers last started.
        has_frame: whether the frame of `step` has come.
        rotating: the names of the restart files that the run has written.
    """

    step: int | None = None
    start: int | None = None
    has_frame: bool = False
    rotating: list[str] = field(default_factory=list)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return cls(data["step"], data["start"], data["has_frame"], list(data["rotating"]))

    def to_json(self) -> dict[str, Any]:
        return {
            "step": self.step,
            "start": self.start,
            "has_frame": self.has_frame,
            "rotating": list(self.rotating),
        }

    def move_to(self, step: int) -> None:
        if self.step is None or step < self.step:
            self.start = step
        self.step, self.has_frame = step, self.has_frame and step == self.step


class Outputs(ClosingReporter):
    """Opens the files that a plan asks for, and writes them while the simulation goes on.

    An error of the file system is raised by `check` and `close`, and leaves `mark` valid. Any other
    error in writing is raised by a later report, and by every `mark` from then on.

    Args:
        dynamics: that of the first stage, or of the one that is resumed.
        nonbonded: for the digest by which alchemical files identify their system.
        minimizing: whether that stage is a minimisation.
        inputs: the files that no output may replace.
        resume: what `mark` returned. Each file is cut back to its mark and appended to. If one
            has been changed, none is touched.
        recreate: start a changed file again, instead of refusing.
        claim: is given all the paths that are about to be written, whenever they change.

    Attributes:
        streams: the files that grow.
        log: for sections, messages, results and failures. It takes the "jostle" logger's records.
    """

    _close_errors = (OSError, JostleError)

    def __init__(
        self,
        plan: OutputPlan,
        prefix: str,
        system: System,
        dynamics: Dynamics,
        *,
        nonbonded: Nonbonded | None = None,
        minimizing: bool = False,
        inputs: Sequence[Path | None] = (),
        resume: Mapping[str, Any] | None = None,
        recreate: bool = False,
        claim: Callable[[Sequence[Path]], None] = lambda paths: None,
    ) -> None:
        self._prefix, self._system, self._inputs, self._claim = prefix, system, inputs, claim
        self._place = _Place.from_json(resume["place"]) if resume else _Place()
        self._state_prefixes = dict.fromkeys(resume.get("state_prefixes", ()) if resume else ())
        self._verified_at = time.monotonic()
        self._piston = Piston(dynamics, resume["strain_rate"]) if resume else Piston(dynamics)
        self.streams = Streams(
            Path(prefix).parent, resume["files"] if resume else {}, recreate=recreate
        )
        self._background, self._caller = Background(), threading.current_thread()
        self._samples: list[Energies] = []
        self._states: list[Path] = []
        self._steps_done = self._steps_left = self._done_in_run = 0
        with ExitStack() as stack:
            stack.callback(self.streams.close)
            self._writers = Writers(
                prefix,
                system,
                inputs,
                self.streams,
                self._piston,
                self._place.rotating,
                claim,
                nonbonded,
            )
            self._follow_stage(plan, minimizing)
            stack.pop_all()
        self.log = self._writers.log
        self.log.before_text = self._settle
        if plan.style == "gromacs" and not resume:
            # An earlier run's coordinates must not pass for this one's if it fails.
            back_up(output_path(prefix, ".gro", inputs))

    @property
    def paths(self) -> list[Path]:
        """The files written so far, but for restart files."""
        return list(dict.fromkeys([*self.streams.paths, *self._states]))

    def replan(
        self,
        plan: OutputPlan,
        dynamics: Dynamics | None = None,
        *,
        minimizing: bool = False,
        step: int | None = None,
    ) -> None:
        """Begin a stage, with new intervals and names. Files that keep their names go on.

        `step` is where it begins, which is needed if the steps have been given higher numbers.
        """
        self.check(wait=True)
        self._writers.expect_news()
        if step is not None and step != self._place.step:
            self._place.start = step
            if self._place.step is not None:
                self._writers.renumber(self._place.step - step)
        self._piston.dynamics = dynamics or self._piston.dynamics
        self._follow_stage(plan, minimizing)

    def end_stage(self) -> None:
        """Hear that a stage has taken all its steps, and has reported the last."""
        self._hand_over(self._writers.end_stage)

    def mark(self) -> dict[str, Any]:
        """Put all that has been reported on the disk. Return where each file ends, for JSON."""
        self._drain()
        return {
            "files": self.streams.mark(),
            "place": self._place.to_json(),
            "state_prefixes": list(self._state_prefixes),
            "strain_rate": [float(rate) for rate in self._piston.latest],
        }

    def check(self, *, wait: bool = False) -> None:
        """Raise the error of a file that could not be written, or was removed or replaced.

        With `wait`, the answer covers all that has been reported. Without, it may be a second old.
        """
        if wait:
            self._drain()
        if wait or time.monotonic() - self._verified_at > _VERIFY_INTERVAL_SECONDS:
            self._verified_at = time.monotonic()
            self.streams.verify()
        self.streams.raise_failure()
        self._writers.raise_failure()

    def finish(self) -> None:
        """End each table with its last sample, and `check`. The files stay open."""
        self._drain()
        self._writers.close()
        self.check(wait=True)

    def write_state(self, frame: Frame, name: str | None = None) -> list[Path]:
        """Write the files that another run starts from, and return their paths.

        These start with `name`, such as PREFIX.failed, or by default with the prefix.
        """
        self._settle()
        plan = self._writers.plan
        endings = STATE_ENDINGS if plan.style == "namd" else [".gro"]
        paths = output_paths(name or self._prefix, endings, self._inputs)
        self._claim([*self._writers.claimed_paths, paths[0]])
        if name is not None:
            self._state_prefixes[self.streams.get_name(Path(name))] = None
        if plan.style == "namd":
            frame = with_whole_molecules(self._system, frame, plan.wrapping)
            binary, rate = plan.binary_final, self._piston.strain_rate
            contents = state_contents(self._system, frame, binary=binary, strain_rate=rate)
            replace_files(dict(zip(paths, contents, strict=True)))
        else:
            write_coordinates(paths[0], self._system, frame, wrapping=plan.wrapping)
        self._states += paths
        return paths

    def frame_intervals(self) -> list[int]:
        return self._writers.frame_intervals()

    def wants_forces(self, step: int) -> bool:
        return self._writers.wants_forces(step)

    def on_frame(self, frame: Frame) -> None:
        self._place.move_to(frame.step)
        if not self._place.has_frame:
            is_start = frame.step == self._place.start
            self._hand_over(partial(self._writers.write_frame, frame, is_start=is_start))
            self._place.has_frame = True

    def on_energies(self, energies: Energies) -> None:
        self._place.move_to(energies.step)
        self._samples.append(energies)
        if len(self._samples) >= _MOST_SAMPLES:
            self._hand_over()

    def on_progress(self, done: int, steps: int) -> None:
        self._steps_done += done - self._done_in_run if done > self._done_in_run else done
        self._done_in_run, self._steps_left = done if done < steps else 0, steps - done
        self._hand_over()

    def close(self) -> None:
        """Write what is left, and close the files."""
        with ExitStack() as stack:
            stack.callback(self.streams.close)
            stack.callback(self._writers.raise_failure)
            stack.callback(self.streams.raise_failure)
            stack.callback(self._writers.close)
            stack.callback(self._background.close)
            self._drain()

    def _follow_stage(self, plan: OutputPlan, minimizing: bool) -> None:
        self._writers.follow(plan, minimizing=minimizing)
        if self._writers.restart_prefix is not None:
            self._state_prefixes[self.streams.get_name(self._writers.restart_prefix)] = None

    def _hand_over(self, task: Callable[[], None] | None = None) -> None:
        """Queue the samples that have gathered, and then `task`."""
        if self._samples:
            clock = Clock.now(self._steps_done, self._steps_left)
            self._background.submit(partial(self._write_samples, self._samples, clock))
            self._samples = []
        if task is not None:
            self._background.submit(task)
        self._background.check()

    def _write_samples(self, samples: list[Energies], clock: Clock) -> None:
        if isinstance(self.log, NamdLogWriter):
            self.log.clock = clock
        for count, sample in enumerate(samples, 1):
            self._writers.write_sample(sample)
            if count % _SAMPLES_PER_TURN == 0:
                time.sleep(0)

    def _settle(self) -> None:
        """Wait until all that was reported is written, or never will be."""
        # The writing thread and the compiler's may log too, but only the caller queues work.
        if threading.current_thread() is self._caller:
            with suppress(OSError, JostleError):  # the next report raises it
                self._hand_over()
            self._background.wait()

    def _drain(self) -> None:
        self._hand_over(self._writers.flush)
        self._background.wait()
        self._background.check()

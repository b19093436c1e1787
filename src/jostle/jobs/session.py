"""Carries out a deck's actions on the live simulation, and keeps its files and checkpoints in step.

A checkpoint is taken between two batches of steps, when the outputs have every sample before the
current step and nothing of that step itself. So is that of a finished run: before the row and the
coordinates that close it. A run that is made longer then leaves no trace of the joint.
"""

import logging
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

from jostle.jobs.bookmark import Bookmark
from jostle.jobs.checkpoints import Checkpoints
from jostle.jobs.controls import Controls, Outcome
from jostle.jobs.description import describe_stage
from jostle.jobs.live import LiveSimulation, on_step_velocities, restore_on_step
from jostle.jobs.lock import FileLocks
from jostle.jobs.recovery import Recovery
from jostle.jobs.relay import Relay
from jostle.jobs.stops import RunStopped
from jostle.model.errors import InputError, JostleError, SimulationError, explain
from jostle.model.minimization import Minimization, MinimizationResult
from jostle.model.results import RunResult
from jostle.model.state import State
from jostle.output.files import list_existing
from jostle.output.outputs import Outputs
from jostle.output.schedule import is_due
from jostle.simulation import Simulation

_log = logging.getLogger("jostle")


class Session:
    """The part of a run that one process does. It moves `place` on as it goes."""

    def __init__(
        self, live: LiveSimulation, checkpoints: Checkpoints, place: Bookmark, controls: Controls
    ) -> None:
        self._live, self._checkpoints = live, checkpoints
        self._place, self._controls = place, controls
        self._dynamics: RunResult | None = None
        self._minimization: MinimizationResult | None = None
        # The latest place that a run could go on from, and whether it is on the disk.
        self._snapshot: tuple[State, Bookmark]
        self._has_snapshot = False
        self._is_saved, self._has_moved, self._is_finished = True, False, False

    @property
    def simulation(self) -> Simulation:
        """The simulation, with the current stage's settings."""
        return self._live.simulation

    @contextmanager
    def opened(self, prefix: str) -> Iterator[Self]:
        """Open the files. If the run then stops early, save what can be saved."""
        simulation, stage, place = self.simulation, self._live.stage, self._place
        resumed = self._checkpoints.saved_step is not None
        self._prefix = prefix
        is_cleared = resumed

        def claim_files(paths: Sequence[Path]) -> None:
            nonlocal is_cleared
            locks.hold_outputs(paths)
            if not is_cleared:  # first, so that no old checkpoint ever points into the new files
                self._checkpoints.clear()
                is_cleared = True

        with self._controls.stop.listening(), closing(FileLocks()) as locks:
            self._outputs = Outputs(
                stage.output,
                prefix,
                simulation.system,
                simulation.dynamics,
                nonbonded=simulation.nonbonded,
                minimizing=stage.minimization is not None,
                inputs=self._controls.inputs,
                resume=place.outputs if resumed else None,
                recreate=self._controls.recreate_outputs,
                claim=claim_files,
            )
            with self._outputs, self._salvaging():
                if self._controls.exchanges is not None:
                    self._controls.exchanges.open_files(self._outputs.streams)
                self._controls.observer.on_open(self._outputs.log, simulation, resumed=resumed)
                place.settings, place.finished = describe_stage(stage), False
                self.take_snapshot(save=True)
                yield self
                if self._is_finished:
                    self._outputs.finish()
                    self._outputs.mark()
                    state, bookmark = self._snapshot
                    bookmark = replace(bookmark, journal=place.journal, finished=True)
                    self._checkpoints.save(state, bookmark)

    def perform(self, number: int, length: int) -> None:
        """Take the current stage, which may be under way, to its full `length`."""
        simulation, stage, place = self.simulation, self._live.stage, self._place
        if self._has_moved:  # every job of a queue must gain something
            self._controls.stop.check()
        if place.stage_start is None:
            if place.action:  # or else the files were opened for this stage
                minimizing = stage.minimization is not None
                self._outputs.replan(
                    stage.output, simulation.dynamics, minimizing=minimizing, step=simulation.step
                )
            place.stage_start, place.settings = simulation.step, describe_stage(stage)
        start, place.length = place.stage_start, length
        steps = 0 if place.converged else max(start + length - simulation.step, 0)
        self._controls.observer.on_stage(number, stage, steps)
        if stage.minimization is None:
            self._run(steps, is_under_way=simulation.step > start)
        elif steps or simulation.step == start:
            self._minimize(replace(stage.minimization, steps=steps))
        self._outputs.end_stage()
        place.steps_before += simulation.step - start
        place.stage_start, place.length, place.converged = None, None, False
        self._has_moved |= steps > 0

    def renumber(self, step: int) -> None:
        """Give the current step another number."""
        if step != self.simulation.step:
            self.simulation.step = step

    def draw_velocities(self, temperature: float) -> None:
        """Draw velocities that depend only on the run's seed and on the place in the deck."""
        seed = self._snapshot[0].seed + ((self._place.action + 1) << 64)
        self.simulation.draw_velocities(temperature, seed)

    def scale_velocities(self, factor: float) -> None:
        """Multiply the velocities."""
        self.simulation.velocities = factor * self.simulation.velocities

    def write_state(self, name: str) -> None:
        """Write the files that another run starts from."""
        self._outputs.check(wait=True)
        self._outputs.write_state(self.simulation.frame(), name)

    def remember(self) -> None:
        """Keep the state, for `revert`."""
        self._place.remembered_on_step = on_step_velocities(self.simulation)
        self._place.remembered = replace(self.simulation.state(), replay={})

    def revert(self) -> None:
        """Go back to the remembered state, at the current step."""
        assert self._place.remembered is not None
        state = replace(self._place.remembered, step=self.simulation.step, time=None)
        restore_on_step(self.simulation, state, self._place.remembered_on_step)

    def bring_about(self, effect: Callable[[], str]) -> str:
        """Let the deck act outside the program, on files that are up to date."""
        self._outputs.mark()
        self._outputs.check(wait=True)
        result = effect()
        for stream in self._outputs.streams.open_streams:
            stream.accept_changes()  # the deck may move or remove its own outputs
        return result

    def take_snapshot(self, *, save: bool = False) -> None:
        """Note the current place as one that the run can go on from."""
        began, place = time.monotonic(), self._place
        bookmark = replace(place, journal=list(place.journal), outputs=self._outputs.mark())
        if self._controls.exchanges is not None:
            bookmark.exchanges = self._controls.exchanges.mark()
        bookmark.on_step = on_step_velocities(self.simulation)
        self._snapshot, self._is_saved = (self.simulation.state(), bookmark), False
        self._has_snapshot = True
        if save:
            self._outputs.check(wait=True)
            self._checkpoints.save(*self._snapshot, began)
            self._is_saved = True

    def finish(self) -> Outcome:
        """Write the final state and the summary. The last checkpoint follows the last rows."""
        outputs, steps = self._outputs, self._place.steps_before
        if self._dynamics is None and self._minimization is None:  # resumed after the last stage
            outputs.on_energies(self.simulation.energies())
        outputs.check(wait=True)
        outputs.write_state(self.simulation.frame())
        if self._dynamics is not None:
            outputs.log.write_result(self._dynamics, steps)
        self._controls.observer.on_finish(outputs.log, self.simulation)
        outputs.check(wait=True)
        self._is_finished = True
        return Outcome(
            steps=steps,
            dynamics=self._dynamics,
            minimization=self._minimization,
            files=[*list_existing(outputs.paths), self._checkpoints.path],
        )

    def _run(self, steps: int, *, is_under_way: bool) -> None:
        simulation, sampling = self.simulation, self.simulation.dynamics.energy_interval
        if steps == 0:
            self.take_snapshot()
        # A run opens with a sample, but an unbroken one has none between its intervals.
        is_extra = is_under_way and steps > 0 and not is_due(simulation.step, sampling)
        skipped, exchanges = simulation.step if is_extra else None, self._controls.exchanges
        relay = Relay(
            self._outputs, self._between_steps, skipped, exchanges.interval if exchanges else 0
        )
        if exchanges is not None and steps:  # one may be due where the run was resumed
            exchanges.meet(simulation, False, self._save_once)
        self._dynamics = simulation.run(steps, [*self._controls.reporters, relay])

    def _between_steps(self, done: int, steps: int) -> None:
        exchanges = self._controls.exchanges
        is_time = exchanges is None and self._is_time_to_save()
        if is_time or done == steps:
            self.take_snapshot(save=is_time)
        if done < steps:
            try:
                self._outputs.check()
                self._controls.stop.check()
                if exchanges is not None:
                    exchanges.meet(self.simulation, self._is_time_to_save(), self._save_once)
            except (RunStopped, OSError, InputError):
                is_saved = exchanges and self._checkpoints.saved_step == self.simulation.step
                if not (is_time or is_saved):
                    self.take_snapshot()
                raise

    def _save_once(self) -> None:
        """A second checkpoint of one step would push out the previous one, which may be needed."""
        if self._checkpoints.saved_step != self.simulation.step:
            self.take_snapshot(save=True)

    def _minimize(self, settings: Minimization) -> None:
        """Each report finds the atoms at the last accepted point, from which a run resumes."""
        relay = Relay(self._outputs, self._between_steps)
        self._minimization = self.simulation.minimize(settings, [*self._controls.reporters, relay])
        _log.info("%s", self._minimization)
        self._place.converged = self._minimization.reason != "out of steps"
        self.take_snapshot(save=self._is_time_to_save())

    def _is_time_to_save(self) -> bool:
        return self._checkpoints.is_due(self.simulation.step, self._live.stage.checkpoint_interval)

    @contextmanager
    def _salvaging(self) -> Iterator[None]:
        """Note on the error what became of the run, and say the same in the log."""
        try:
            yield
        except (Exception, RunStopped, KeyboardInterrupt) as error:
            is_saved = isinstance(error, KeyboardInterrupt) or self._recover_run(error)
            if isinstance(error, SimulationError):
                with _noting_failure(error, "The last good state"):
                    self._save_failed(error)
            elif isinstance(error, RunStopped) and error.cause == signal.SIGINT:
                with _noting_failure(error, "The coordinates"):
                    paths = self._outputs.write_state(self.simulation.frame())
                    error.add_note(f"The state at step {self.simulation.step} is in {paths[0]}.")
            step = self._checkpoints.saved_step
            if step is not None and not isinstance(error, SimulationError):
                error.add_note(f"With --resume, the run goes on from step {step}.")
            with suppress(OSError):
                lines = [explain(error), *getattr(error, "__notes__", ())]
                self._outputs.log.write_failure("\n".join(lines))
            if isinstance(error, RunStopped) and not is_saved:  # its status promises a checkpoint
                failure = OSError(f"{error} The checkpoint could not be written")
                failure.__notes__ = getattr(error, "__notes__", [])
                raise failure from None
            raise

    def _recover_run(self, error: BaseException) -> bool:
        """Restore lost files and save the snapshot. Return whether it is the regular checkpoint."""
        recovery, streams = Recovery(error), self._outputs.streams
        streams.verify()
        for stream in streams.open_streams:
            if stream.is_displaced:
                recovery.restore_stream(stream)
            elif stream.failure is not None and stream.failure is not error:
                error.add_note(explain(stream.failure))
        if not self._has_snapshot or (self._is_saved and self._checkpoints.is_intact()):
            return True
        return self._checkpoints.recover(*self._snapshot, recovery)

    def _save_failed(self, error: SimulationError) -> None:
        simulation = self.simulation
        checkpoint = self._checkpoints.save_failed(simulation)
        paths = self._outputs.write_state(simulation.frame(), f"{self._prefix}.failed")
        error.add_note(
            f"The last good state, at step {simulation.step}, is in {paths[0]} and {checkpoint}."
        )
        with suppress(SimulationError):  # the forces may fail at this very step
            self._outputs.on_energies(simulation.energies())


@contextmanager
def _noting_failure(error: BaseException, what: str) -> Iterator[None]:
    try:
        yield
    except (JostleError, OSError) as failure:
        error.add_note(f"{what} could not be written: {explain(failure)}")

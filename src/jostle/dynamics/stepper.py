"""Runs steps on the device in graphs, checks the alarms, and replays steps that were void."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jostle.backends.base import Graph
from jostle.backends.launch import Work
from jostle.dynamics.failure import Failure
from jostle.dynamics.integrator import Integrator
from jostle.dynamics.interrupts import uninterrupted
from jostle.dynamics.schedule import GRAPH_STEPS, Step
from jostle.dynamics.snapshot import Snapshot
from jostle.forces.force_field import ForceField
from jostle.forces.pairs.outliers import Peaks, decode_peaks
from jostle.forces.state import NO_FAILURE, SAMPLE_CAPACITY
from jostle.model.arrays import Floats
from jostle.model.forces import Force
from jostle.model.units import BOLTZMANN

_GRAPHS_KEPT = 32
# The pair list is planned again when the temperature is off by this factor, beyond its noise.
_TEMPERATURE_MARGIN = 1.15
# A gas may condense at constant volume. The host measures its density this often, in steps.
_DENSITY_INTERVAL = 10_000


class Stepper:
    """Advances the state. Whatever it returns, or leaves on the device, has passed every check.

    The pair list follows the temperature, but never below `least_temperature`. If `deterministic`,
    it does not matter where a run is cut into calls.

    Attributes:
        work_done: by coupling and driving forces, so far.
        anchor: if deterministic, the latest state from which everything was rebuilt by a search.
    """

    def __init__(
        self,
        field: ForceField,
        integrator: Integrator,
        least_temperature: float,
        deterministic: bool,
    ) -> None:
        self._field, self._integrator, self.step = field, integrator, integrator.dynamics.first_step
        self._state, self._backend = field.state, field.state.backend
        changing = self._state.positions, self._state.cell, integrator.motions, integrator.memory
        self._saved = Snapshot(self._backend, changing)
        self.anchor = Snapshot(self._backend, changing) if deterministic else None
        self.work_done, self.least_temperature = 0.0, least_temperature
        self._is_lent, self._single_steps = False, range(0)
        self.forget_work()
        self._backend.run(field.after_box_change() + field.sites.place())

    @uninterrupted()
    def advance(self, most: int) -> tuple[list[Any], Failure | None]:
        """Take between 1 and `most` steps, and return their samples; or none, and the failure."""
        count = min(most, (self._integrator.dynamics.energy_interval or most) * SAMPLE_CAPACITY)
        freedom = self._integrator.degrees_of_freedom
        margin = _TEMPERATURE_MARGIN + 4 * math.sqrt(2 / freedom)
        while True:
            count = 1 if self.step in self._single_steps else count
            self._save()
            self.drop_anchor()
            self._integrator.start_clock(self.step, self.work_done)
            with self._backend.annotate(f"steps {self.step} to {self.step + count}"):
                self._queue(count)
                alarms, clock = self._alarms(), self._integrator.read_clock()
            failure = self._failure(alarms)
            hottest = 2 * clock["most_kinetic"] / (BOLTZMANN * freedom)
            overheated = hottest > margin * self._field.temperature
            peaks = self._read_peaks(clock)
            has_outliers = self._field.may_have_missed_pairs(peaks)
            is_void = overheated or has_outliers or any(alarms.item()[1:])
            if failure is None and not is_void:
                break
            self._restore()
            start = self.step
            if has_outliers and self.anchor is not None and count > 1:
                # Find the step at which they arise, and widen the list only from there. The steps
                # before it are then the same as in a run that has stopped there and reported them.
                self._single_steps = range(start, start + count)
                has_outliers = overheated = False
            if alarms["outgrown"]:
                count = max(1, count // 2)  # a fresh plan always lasts for one step
            elif not is_void:
                return [], failure
            elif self.anchor is not None and not (has_outliers or self._state.held_errors):
                self.return_to_anchor()  # so that the answer does not depend on `start`
            self.answer(alarms)
            if has_outliers:  # missed pairs may have caused the heat
                self._field.allowance = self._field.allowance.cover_peaks(peaks, self.step)
                self._replan(self._field.temperature)
            elif overheated:
                self._replan(hottest)
            if (failure := self.catch_up(start)) is not None:
                return [], failure
        self.work_done = float(clock["work"])
        self.step += count
        samples, needed = self._integrator.read_samples(clock), max(hottest, self.least_temperature)
        self._field.allowance = self._field.allowance.record_peaks(peaks)
        if self.anchor is None or self.step % GRAPH_STEPS == 0:
            self._review_plan(needed if needed * margin < self._field.temperature else None)
        if self.step % _DENSITY_INTERVAL < count and self._field.is_dilute:
            self._replan_if_condensed()
        return samples, None

    def _read_peaks(self, clock: Any) -> Peaks:
        own = decode_peaks(clock, len(self._state.system))
        return Peaks(*self._state.domain.greatest(np.array(own)).tolist())

    def _replan_if_condensed(self) -> None:
        positions, vectors = (
            self._state.read(self._state.positions),
            self._field.cell.read_vectors(),
        )
        if self._field.has_density_changed(positions, vectors):
            self._plan(positions, vectors)

    def _review_plan(self, lower_temperature: float | None) -> None:
        """Plan again if the system has cooled, outliers have gone, or the box has changed."""
        field, limits = self._field, self._field.allowance.limits
        field.allowance = field.allowance.reduce_limits(self.step)
        if lower_temperature is not None and field.temperature < math.inf:
            self._replan(lower_temperature)
        elif field.allowance.limits != limits:
            self._replan(field.temperature)
        elif not field.cell.suits(field.cell.read_vectors()):
            self._replan()

    @uninterrupted()
    def measure(
        self, read: Callable[[], Floats | None], *, as_graph: bool = False
    ) -> tuple[Any, Floats | None, Failure | None]:
        """Evaluate the current step without taking it. `read` is called while the forces exist.

        Use `as_graph` within a run. Once concurrent branches have been launched outside a graph,
        every later step of the process takes 2 µs longer on an H200.
        """
        graphs: list[Graph] = []  # alive until the device has finished

        def launch_work(work: list[Work]) -> None:
            if as_graph:
                graphs.append(self._backend.capture(work))
                graphs[-1]()
            else:
                self._backend.run(work)

        while True:
            self.drop_anchor()
            (step,) = self._jobs(self.step, 1)
            self._integrator.start_clock(self.step, self.work_done)
            launch_work(self._forces_of(step._replace(sample=True)))
            result = read()
            launch_work(self._integrator.work(Step(sample=True), 0, advance=False))
            alarms = self._alarms()
            self._state.reset_alarms()
            if not self.answer(alarms):
                (sample,) = self._integrator.read_samples(self._integrator.read_clock())
                return sample, result, self._failure(alarms)

    @uninterrupted()
    def rehearse[Result](self, run: Callable[[list[Work]], Result]) -> tuple[Result, int]:
        """Hand a graph's worth of steps to `run`, then undo them. Also return their number."""
        self._save()
        self._integrator.start_clock(self.step, self.work_done)
        try:
            steps = self._jobs(self.step, GRAPH_STEPS)
            return run(self._work(steps)), len(steps)
        finally:
            alarms = self._alarms()
            self._restore()
            self.answer(alarms)

    def constrain(self) -> Failure | None:
        """Make the current positions and velocities satisfy the constraints."""
        self._save()
        while True:
            self._backend.run(self._integrator.constrain_start() + self._field.sites.place())
            alarms = self._alarms()
            if not alarms["thin_halo"]:
                break
            self._restore()
            self.answer(alarms)
        self._list_is_valid = False
        self._state.reset_alarms()
        word = int(alarms["failure"])
        return None if word == NO_FAILURE else Failure.decode(word, 0)

    @uninterrupted()
    def move(self, positions: Floats, vectors: Floats | None, is_alike: bool = False) -> None:
        """Replace the positions and the box. If the box is refused, nothing changes.

        A state that `is_alike` the last in its density keeps the plan and the graphs, if it fits.
        """
        if not (is_alike and self._field.cell.holds(positions, vectors)):
            self._plan(positions, vectors)
        elif vectors is not None:
            self._field.cell.write_vectors(vectors)
            self._backend.run(self._field.after_box_change())
        self._list_is_valid = False
        if self._field.mesh_monitor is not None:
            self._field.mesh_monitor.has_new_positions = True
        self._backend.write(self._state.positions, positions)
        self._backend.run(self._field.sites.place())

    @uninterrupted()
    def replace_force(self, force: Force, former: Force) -> None:
        """Use `force` in place of the `former`, which stays if the new one is refused."""
        try:
            self._use(force)
        except Exception:
            self._use(former)
            raise

    def drop_anchor(self) -> None:
        """Make the current state the anchor, if it starts with a search in any run."""
        period = math.lcm(GRAPH_STEPS, self._field.pairs.plan.search_interval)
        if self.anchor is not None and (not self._list_is_valid or self.step % period == 0):
            self.anchor.take(self.step, self.work_done)

    def return_to_anchor(self) -> None:
        """Make the anchor the current state."""
        assert self.anchor is not None
        self.forget_work()
        self.step, self.work_done = self.anchor.restore()
        self._backend.run(self._field.after_box_change())

    def catch_up(self, step: int) -> Failure | None:
        """Advance to `step`, through steps that have been reported already."""
        while self.step < step:
            count = min(step - self.step, GRAPH_STEPS - self.step % GRAPH_STEPS)
            if (failure := self.advance(count)[1]) is not None:
                return failure
        return None

    def search_next(self) -> None:
        """Start the next step with a search, since the state has been changed from outside."""
        self._list_is_valid = False

    def _use(self, force: Force) -> None:
        self.forget_work()
        if (temperature := self._field.replace_force(force)) is not None:
            self._replan(temperature)
        self._backend.run(self._field.after_box_change())

    def lend(self, step: int) -> bool:
        """Let a minimiser move the atoms and use the pair list, with the clock held at `step`.

        Says whether the list has been used or planned since the minimiser last had it.
        """
        if is_disturbed := not (self._is_lent and self.lent_graphs):
            self._integrator.start_clock(step, self.work_done)
        self._list_is_valid, self._is_lent = False, True
        return is_disturbed

    def _replan(self, temperature: float | None = None) -> None:
        positions = self._state.read(self._state.positions)
        self._plan(positions, self._field.cell.read_vectors(), temperature)

    def _plan(
        self, positions: Floats, vectors: Floats | None, temperature: float | None = None
    ) -> None:
        self.forget_work()
        with self._backend.annotate("plan"):
            self._field.replan(positions, vectors, temperature)
        self._backend.run(self._field.after_box_change())

    def answer(self, alarms: np.void) -> bool:
        """Make the room that the alarms ask for, and say whether any did."""
        if not any(alarms.item()[1:]):
            return False
        self.forget_work()
        self._field.make_room(alarms)
        self._integrator.make_room(alarms)
        if alarms["outgrown"]:
            self._replan()
        return True

    def _alarms(self) -> np.void:
        return self._state.read_alarms()

    def _failure(self, alarms: np.void) -> Failure | None:
        word = int(alarms["failure"])
        return None if word == NO_FAILURE else Failure.decode(word, self.step)

    def _queue(self, count: int) -> None:
        first, end = self.step, self.step + count
        while first < end:
            steps = self._jobs(first, min(end - first, GRAPH_STEPS - first % GRAPH_STEPS))
            if self.anchor is None:  # measuring rounds differently
                steps = (*steps[:-1], steps[-1]._replace(gauge=True))
            self._graph(steps)()
            first += len(steps)

    def _jobs(self, first: int, count: int) -> tuple[Step, ...]:
        """Return the schedule's jobs, with a search at once if the list is out of date."""
        steps = self._integrator.schedule.jobs(first, count)
        if not self._list_is_valid:
            steps = (steps[0]._replace(search=True, prune=True), *steps[1:])
        self._list_is_valid, self._is_lent = True, False
        return steps

    def _work(self, steps: tuple[Step, ...]) -> list[Work]:
        work: list[Work] = []
        for offset, step in enumerate(steps):
            work += self._forces_of(step)
            work += self._integrator.work(step, offset, last=offset == len(steps) - 1)
        return work

    def _forces_of(self, step: Step) -> list[Work]:
        due = step.short_range, step.long_range
        due_only = step.cycle_pressure and not step.sample
        return self._forces(step.search, step.prune, step.observes, *due, step.sample, due_only)

    def _graph(self, steps: tuple[Step, ...]) -> Graph:
        graph = self._graphs.pop(steps, None)
        if graph is None:
            with self._backend.annotate("capture"):
                graph = self._backend.capture(self._work(steps))
        self._graphs[steps] = graph  # the most recently used comes last
        if len(self._graphs) > _GRAPHS_KEPT:
            del self._graphs[next(iter(self._graphs))]
        return graph

    def forget_work(self) -> None:
        """Drop every launch, so that the buffers that they name can be replaced."""
        self._graphs: dict[tuple[Step, ...], Graph] = {}
        self.lent_graphs: dict[object, Graph] = {}  # a minimiser's
        self._forces = functools.cache(self._field.work)
        self._list_is_valid = False

    def _save(self) -> None:
        self._saved.take(self.step, self.work_done)

    def _restore(self) -> None:
        self._saved.restore()
        self._backend.run(self._field.after_box_change())
        self._state.reset_alarms()
        self._list_is_valid = False

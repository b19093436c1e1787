"""One minimisation: its iterations, its reports and its result."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from jostle.dynamics import layouts
from jostle.dynamics.interrupts import uninterrupted
from jostle.dynamics.minimizer.landscape import Landscape
from jostle.dynamics.minimizer.methods import choose_method
from jostle.dynamics.minimizer.overlaps import find_footing
from jostle.dynamics.thermodynamics import SampleReader
from jostle.dynamics.velocities import Velocities
from jostle.model.minimization import Minimization, MinimizationResult
from jostle.model.reporter import Reporter
from jostle.model.results import Energies
from jostle.model.system import System

# Ctrl-C waits for a report, so they must be frequent.
_SECONDS_BETWEEN_REPORTS = 0.2


class Descent:
    """Lowers a landscape's base, where the atoms are whenever it is not iterating.

    `system` is in the user's order, and names the atoms.
    """

    def __init__(
        self,
        landscape: Landscape,
        settings: Minimization,
        velocities: Velocities,
        reader: SampleReader,
        system: System,
        seed: int,
    ) -> None:
        self._landscape, self._settings, self._stepper = landscape, settings, landscape.stepper
        self._velocities, self._reader, self._system, self._seed = velocities, reader, system, seed
        self._start, self._is_stuck = landscape.stepper.step, False

    def run(
        self,
        reporters: Sequence[Reporter],
        energy_interval: int,
        give_energies: Callable[[Energies], None],
        give_frame: Callable[[], None],
    ) -> MinimizationResult:
        """Minimise. `give_frame` is called on every step at which a frame may be due."""
        frames = [n for reporter in reporters for n in reporter.frame_intervals() if n]
        intervals = [*frames, energy_interval] if energy_interval else frames
        stepper, steps = self._stepper, self._settings.steps
        with self._velocities.pinned(), self._postpone_mesh_check():
            self._begin()
            give_energies(initial := self._energies())
            give_frame()
            reported = time.perf_counter()
            while (reason := self._reason()) is None:
                stops = (stepper.step - stepper.step % n + n for n in intervals)
                self._advance(min([self._start + steps, *stops]), reported)
                if energy_interval and stepper.step % energy_interval == 0:
                    give_energies(self._energies())
                give_frame()
                if self._reason() or time.perf_counter() - reported > _SECONDS_BETWEEN_REPORTS:
                    reported = time.perf_counter()
                    for reporter in reporters:
                        reporter.on_progress(stepper.step - self._start, steps)
            give_energies(final := self._energies())
        stepper.lent_graphs.clear()
        point = self._landscape.point
        return MinimizationResult(
            reason=reason,
            steps=stepper.step - self._start,
            evaluations=self._landscape.evaluations,
            initial=initial,
            final=final,
            largest_force=point.largest_force,
            atom=int(self._landscape.groups.order[point.atom]),
            atom_name=self._describe(point.atom),
        )

    @contextlib.contextmanager
    def _postpone_mesh_check(self) -> Iterator[None]:
        """Check a tuned mesh after the block, and never in it: a failure replaces the landscape."""
        if (monitor := self._landscape.field.mesh_monitor) is not None:
            monitor.has_new_positions = False
        try:
            yield
        finally:
            if monitor is not None:
                monitor.has_new_positions = True

    @uninterrupted()
    def _begin(self) -> None:
        state = self._landscape.field.state
        backend, positions = state.backend, state.positions
        given = backend.download(positions)
        try:
            find_footing(self._landscape, self._seed, self._describe)
        except BaseException:
            backend.write(positions, given)
            raise
        self._method = choose_method(self._landscape, self._settings, backend.arithmetic.double)

    @uninterrupted()
    def _advance(self, stop: int, reported: float) -> None:
        """Iterate up to step `stop`, or until progress is due to be reported."""
        stepper, landscape = self._stepper, self._landscape
        try:
            while stepper.step < stop and self._reason() is None:
                if self._is_stuck:
                    stepper.step = stop
                elif landscape.point.largest_force > 0 and self._method.iterate():
                    stepper.step += 1
                else:
                    self._is_stuck = True
                if time.perf_counter() - reported > _SECONDS_BETWEEN_REPORTS:
                    break
        finally:
            landscape.settle()
            stepper.search_next()

    def _reason(self) -> Literal["converged", "out of steps", "no progress"] | None:
        """Say why the minimisation is over, if it is."""
        settings = self._settings
        if self._landscape.point.largest_force < settings.tolerance:
            return "converged"
        if self._stepper.step == self._start + settings.steps:
            return "no progress" if self._is_stuck else "out of steps"
        return "no progress" if self._is_stuck and settings.tolerance else None

    def _describe(self, stored_atom: int) -> str:
        return self._system.describe_atom(int(self._landscape.groups.order[stored_atom]))

    def _energies(self) -> Energies:
        """Return the base's energies. Its kinetic sums are zero."""
        field = self._landscape.field
        sample = np.zeros((), layouts.sample(field.state.totals_width))
        vectors = field.cell.read_vectors()
        sample["vectors"] = np.diag(field.cell.edges) if vectors is None else vectors
        sample["step"], sample["totals"] = self._stepper.step, self._landscape.point.totals
        energies = replace(
            self._reader.energies(sample), conserved=None, group_pressure_tensor=None
        )
        if field.groups is None:
            return energies
        (measured,) = self._reader.read([self._stepper.measure(lambda: None)[0]])
        return replace(energies, interactions=measured.interactions)

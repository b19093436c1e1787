"""Joins a system to the device: storage order and axes on the way in, the user's on the way out."""

import logging
import math
import secrets
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np

from jostle.backends.base import Backend
from jostle.backends.closing import mark_busy
from jostle.dynamics import layouts, replay
from jostle.dynamics.barostat import has_inertia
from jostle.dynamics.description import describe
from jostle.dynamics.diagnosis import BlowUp
from jostle.dynamics.failure import Failure, Kind
from jostle.dynamics.groups import find_groups
from jostle.dynamics.integrator import Integrator
from jostle.dynamics.interrupts import uninterrupted
from jostle.dynamics.minimizer import Descent, Landscape, Pool
from jostle.dynamics.schedule import GRAPH_STEPS
from jostle.dynamics.start import as_stored, coldest_target, starting_temperature
from jostle.dynamics.stepper import Stepper
from jostle.dynamics.thermodynamics import SampleReader
from jostle.dynamics.timings import slot_fill, time_phases
from jostle.dynamics.velocities import Velocities
from jostle.forces.axes import Axes
from jostle.forces.cell import needs_double_precision, switch_to_double_precision
from jostle.forces.domain import Domain
from jostle.forces.force_field import ForceField
from jostle.forces.pairs.list_plan import Motion
from jostle.forces.state import DeviceState
from jostle.forces.unwrapping import Unwrapper
from jostle.model.alchemy import Window
from jostle.model.arrays import Floats
from jostle.model.box import Box
from jostle.model.callback import CallbackForce
from jostle.model.dynamics import Dynamics
from jostle.model.errors import InputError, SimulationError
from jostle.model.external import SteeredPull
from jostle.model.forces import Force
from jostle.model.minimization import Minimization
from jostle.model.nonbonded import Nonbonded
from jostle.model.results import Energies, Frame, Timings
from jostle.model.state import State
from jostle.model.system import System, with_current_masses

_log = logging.getLogger("jostle")

# The fields of layouts.MEMORY that make up `State.barostat_history`.
_BAROSTAT_HISTORY = ("excess_variance", "cycle_pressure", "cycle_steps")


class Engine:
    """A system on a device. It takes and returns everything in the user's order and frame."""

    _field_kind, _stepper_kind = ForceField, Stepper
    least_batch = 10  # of steps

    def __init__(
        self,
        backend: Backend,
        system: System,
        nonbonded: Nonbonded,
        dynamics: Dynamics,
        tune: bool = False,
        deterministic: bool = False,
    ) -> None:
        self._given_system, self._nonbonded = system, nonbonded
        self._unwrapper: Unwrapper | None = None  # its choice of images outlasts a rebuild
        self._may_tune, self._is_deterministic = tune, deterministic
        self._has_dropped_tuning = self._has_raised_precision = False
        if needs_double_precision(backend, system.positions, system.box, nonbonded.cutoff):
            switch_to_double_precision(backend)
        self._build_components(backend, system, dynamics)
        self._prepare_first_step()

    def _build_components(self, backend: Backend, system: System, dynamics: Dynamics) -> None:
        """Create everything on the device, in the starting state of `system`."""
        nonbonded, deterministic = self._nonbonded, self._is_deterministic
        tune = self._may_tune and not self._has_dropped_tuning
        gains = system.alchemy.mass_gains(system.masses) if system.alchemy else None
        system = with_current_masses(system)
        self.backend, self.system = backend, system
        self._groups, self._axes = find_groups(system), Axes(system.box)
        stored = as_stored(system, self._groups, self._axes)
        hottest = max(
            coldest_target(dynamics), starting_temperature(system, self._groups, dynamics)
        )
        motion = Motion(*self._groups.masses_and_arms(stored), hottest, dynamics.timestep)
        order = self._groups.order
        state = DeviceState(
            backend, stored, order, self._axes, gains if gains is None else gains[order]
        )
        if self._unwrapper is None and system.box is not None and system.forces:
            positions = self._axes.points_to_user(stored.positions)[state.places]
            time = dynamics.start_time + dynamics.first_step * dynamics.timestep
            self._unwrapper = Unwrapper(system, positions, system.box, time)
        state.unwrapper = self._unwrapper
        state.domain = self._domain_of(state)
        self.field = self._field_kind(state, nonbonded, dynamics.multiple_steps, motion, tune)
        seed = (
            state.domain.decide(lambda: secrets.randbits(31))
            if dynamics.seed is None
            else dynamics.seed
        )
        self.integrator = Integrator(self.field, self._groups, dynamics, seed % 2**64)
        self.reader = SampleReader(self.field, self.integrator)
        self._stepper = self._stepper_kind(
            self.field, self.integrator, coldest_target(dynamics), deterministic
        )
        self._velocities = Velocities(state, self.integrator, self._stepper)

    @property
    def step(self) -> int:
        """The number of the step that comes next."""
        return self._stepper.step

    @step.setter
    def step(self, step: int) -> None:
        self._velocities.hold()
        self._stepper.step = step
        self.integrator.start_time = self.integrator.dynamics.start_time
        self._stepper.search_next()

    @property
    def time(self) -> float:
        """The time of the current step, in ps."""
        return self.reader.time_of(self.step)

    def adopt(self, dynamics: Dynamics) -> None:
        """Go on with other dynamics."""
        former = self.integrator.dynamics
        for name in ("timestep", "integrator", "multiple_steps"):
            if getattr(dynamics, name) != getattr(former, name):
                raise InputError(
                    f"A simulation cannot change its {name}.", "Make a new Simulation."
                )
        is_new_seed = dynamics.seed is not None and dynamics.seed != former.seed
        self.integrator.adopt(
            dynamics, (dynamics.seed or 0) % 2**64 if is_new_seed else self.integrator.seed
        )
        self._stepper.least_temperature = coldest_target(dynamics)
        self._stepper.forget_work()

    @uninterrupted()
    def choose(self, window: Window) -> None:
        """Go on in another window of the alchemy."""
        self._velocities.hold()
        self._stepper.forget_work()
        self.field.choose(window)
        assert self._given_system.alchemy is not None
        alchemy = replace(self._given_system.alchemy, window=window)
        self._given_system = replace(self._given_system, alchemy=alchemy)
        self.integrator.adopt(self.integrator.dynamics, self.integrator.seed)  # for the barostat

    def state(self) -> State:
        """Return what is needed to go on from here."""
        velocities, memory = self._velocities.read_stored(), self.integrator.read_memory()[0]
        recorded = replay.record(self.field, self.integrator, self._stepper)
        if recorded:
            recorded["fallbacks"] = np.array([self._has_dropped_tuning, self._has_raised_precision])
        return State(
            step=self.step,
            time=self.time,
            positions=self.positions(),
            velocities=self._for_user(velocities),
            box=self.box(),
            seed=self.integrator.seed,
            work=self._stepper.work_done,
            thermostats=memory["baths"][: len(self.integrator.coupling.thermostats.scaling)],
            barostat=np.array([memory["rate"], memory["last_strain"]]),
            barostat_history=np.hstack([memory[name] for name in _BAROSTAT_HISTORY]),
            replay=recorded,
        )

    @uninterrupted()
    def restore(self, state: State) -> None:
        """Go on from `state`."""
        if self._is_deterministic and "fallbacks" in state.replay:
            drop_tuning, raise_precision = map(bool, state.replay["fallbacks"])
            self._rebuild_components(drop_tuning and self._may_tune, raise_precision)
        else:
            self._fit_precision(state.positions, state.box)
        if self._unwrapper is not None and state.box is not None:
            time = self.reader.time_of(state.step) if state.time is None else state.time
            positions = self._unwrapper.cancel_unsuitable_shifts(
                self.system.forces, state.positions, state.box, time
            )
            if positions is not state.positions:
                state = replace(state, positions=positions, replay={})
        integrator, velocities = (
            self.integrator,
            self._axes.to_device(self._stored(state.velocities)),
        )
        memory, baths = np.zeros(1, layouts.MEMORY), len(integrator.coupling.thermostats.scaling)
        if np.shape(state.thermostats) == memory["baths"][0, :baths].shape:
            memory["baths"][0, :baths] = state.thermostats
        if has_inertia(integrator.dynamics.barostat):
            memory["rate"], memory["last_strain"] = state.barostat
        if state.barostat_history is not None:
            parts = np.split(state.barostat_history, [1, 7])
            for name, values in zip(_BAROSTAT_HISTORY, parts, strict=True):
                memory[name] = values
        self._place(state.positions, state.box)
        integrator.adopt(integrator.dynamics, state.seed)
        integrator.start_time = integrator.dynamics.start_time
        if state.time is not None:
            # The difference is exactly 0 for a state of the same dynamics.
            integrator.start_time += state.time - self.reader.time_of(state.step)
        self._velocities.write_stored(velocities)
        if replay.replay(state.replay, state.step, self.field, integrator, self._stepper):
            arrived = self.positions(), self._for_user(self._velocities.read_stored())
            if np.array_equal(arrived, (state.positions, state.velocities)):
                return
            _log.warning("The run goes on from its saved state, but not bit for bit.")
        self._place(state.positions, state.box)
        self._velocities.write_stored(velocities)
        integrator.write_memory(memory)
        self._stepper.step, self._stepper.work_done = state.step, state.work

    def advance(self, most: int) -> list[Energies]:
        """Take between 1 and `most` steps. After a blow-up, the state is that before the call."""
        self._check_mesh(periodically=True)
        with mark_busy(self.backend):
            self._velocities.settle()
            samples, failure = self._stepper.advance(most)
        if failure is not None:
            raise self._explain(failure)
        energies = self.reader.read(samples)
        is_cut = self._is_deterministic and self.step % GRAPH_STEPS  # which must change nothing
        if self.field.cell.may_be_too_coarse and not is_cut:
            self._fit_precision(self.positions(), self.box())
        return energies

    def measure(self, with_forces: bool) -> tuple[Energies, Floats | None]:
        """Evaluate the current step without taking it."""
        self._check_mesh(periodically=False)
        read = self.field.levels.read if with_forces else lambda: None
        with mark_busy(self.backend):
            self._velocities.settle()
            sample, sums, failure = self._stepper.measure(read)
        if failure is not None and failure.kind == Kind.FORCE:
            raise self._explain(failure)
        if failure is not None:
            _log.warning(
                "At step %d, %s. The kinetic energy and the pressure are undefined, and are NaN.",
                failure.step,
                failure.cause(self._describe(failure)),
            )
            sample = self.reader.invalidate_update_sums(sample, self._groups.constraint_count > 0)
        (energies,) = self.reader.read([sample])
        if not math.isfinite(energies.potential):
            raise SimulationError(
                f"The energy at step {self.step} is not finite.", "Look for atoms that coincide."
            )
        return energies, None if sums is None else self._for_user(sums[:, :3])

    def warm_up(self) -> None:
        """Load the kernels now. Loading waits for the whole GPU, other threads' work too."""
        self._stepper.rehearse(self.backend.run)

    def timings(self) -> Timings:
        """Time the phases of the coming steps, without taking them."""
        self.measure(with_forces=False)
        fill = slot_fill(self.field)
        phases, steps = self._stepper.rehearse(lambda work: time_phases(self.backend, work))
        return Timings(
            phases={name: time / steps for name, time in phases.items()},
            slot_fill=fill,
            list_bytes=self.field.list_bytes,
            device_bytes=self.backend.memory_held(),
        )

    def positions(self) -> Floats:
        """Return the unwrapped positions."""
        stored = self.field.state.read(self.field.state.positions)
        return self._axes.points_to_user(stored)[self.field.state.places]

    def velocities(self) -> Floats:
        """Return the velocities; see `Dynamics.integrator`."""
        return self._for_user(self._velocities.read())

    def box(self) -> Box | None:
        """Return the current box."""
        return self._axes.user_box(self.field.cell.read_vectors())

    def move(self, positions: Floats, box: Box | None) -> None:
        """Replace the positions and the box."""
        self._fit_precision(positions, box)
        self._velocities.hold()
        self._place(self._match_images(positions, box), box)

    def _match_images(self, positions: Floats, box: Box | None, is_replica: bool = False) -> Floats:
        """Return `positions` in the periodic images that the external forces expect.

        A replica's positions are unwrapped already. If they are also whole, only a pull's spring
        can show that they are in another image; joining any other group would move its centre.
        """
        unwrapper = self._unwrapper
        if unwrapper is None or box is None or not unwrapper.is_used:
            return positions
        positions = self._stored(positions)[self.field.state.places]
        forces = [
            force
            for force in self.system.forces
            if not is_replica
            or isinstance(force, SteeredPull)
            or not unwrapper.is_whole(force, positions, box)
        ]
        return unwrapper.match_images(forces, positions, self.positions(), box, self.time)

    @uninterrupted()
    def take_over(
        self, positions: Floats, velocities: Floats, box: Box | None, work: float
    ) -> None:
        """Go on from another replica's configuration, without planning again."""
        self._fit_precision(positions, box)
        velocities = self._axes.to_device(self._stored(velocities))
        self._place(self._match_images(positions, box, is_replica=True), box, is_alike=True)
        self._velocities.write(velocities)
        self._stepper.work_done += work

    def _check_mesh(self, periodically: bool) -> None:
        """Give up a tuned mesh that is outside its error bounds for the current structure.

        Unless `periodically`, only new positions are checked, so a minimiser is never disturbed.
        """
        monitor = self.field.mesh_monitor
        if not monitor or not (
            monitor.is_due(self.step) if periodically else monitor.has_new_positions
        ):
            return
        with mark_busy(self.backend), uninterrupted():
            sample = self._stepper.measure(lambda: None, as_graph=True)[0]
            is_accurate = self.field.check_mesh(self.step, sample["totals"], Box(sample["vectors"]))
        del monitor  # it holds device memory
        self._rebuild_components(drop_tuning=not is_accurate, raise_precision=False)

    def _fit_precision(self, positions: Floats, box: Box | None) -> None:
        """Switch to double precision if 32-bit coordinates cannot resolve this configuration."""
        if (box is None) == (self.system.box is None):
            positions = self._stored(positions) if box is None else positions
            if needs_double_precision(self.backend, positions, box, self.field.cutoff):
                self._rebuild_components(self._has_dropped_tuning, raise_precision=True)

    @uninterrupted()
    def _rebuild_components(self, drop_tuning: bool, raise_precision: bool) -> None:
        """Build everything again, in the current state, if either argument asks for a change."""
        raise_precision &= not self.backend.arithmetic.double
        if drop_tuning == self._has_dropped_tuning and not raise_precision:
            return
        with mark_busy(self.backend):
            state, dynamics = replace(self.state(), replay={}), self.integrator.dynamics
            del self.field, self.integrator, self.reader, self._stepper, self._velocities
            self._has_dropped_tuning = drop_tuning
            if raise_precision:
                self._has_raised_precision = True
                switch_to_double_precision(self.backend)
            self._build_components(
                self.backend, replace(self._given_system, forces=self.system.forces), dynamics
            )
            self.restore(state)

    def _place(self, positions: Floats, box: Box | None, is_alike: bool = False) -> None:
        if (box is None) != (self.system.box is None):
            raise InputError("A simulation cannot gain or lose its box.", "Make a new Simulation.")
        box = self._axes.device_box(box)
        stored = self._groups.made_whole(self._axes.points_to_device(self._stored(positions)), box)
        self._stepper.move(stored, None if box is None else box.vectors, is_alike)

    def set_velocities(self, velocities: Floats, *, constrain: bool = False) -> None:
        """Replace the velocities. With `constrain`, remove the motion along constraints."""
        self._velocities.write(self._axes.to_device(self._stored(velocities)))
        if constrain and self._groups.constraint_count:
            self._constrain_start()

    def replace_force(self, force: Force, former: Force) -> None:
        """Use `force` in place of the `former`, which has the same name."""
        forces = tuple(force if each.name == force.name else each for each in self.system.forces)
        system = replace(self.system, forces=forces)
        self._velocities.hold()
        self._stepper.replace_force(force, former)
        self.system = system

    def descent(self, settings: Minimization, deterministic: bool) -> Descent:
        """Prepare to minimise the energy."""
        self._check_mesh(periodically=False)
        if any(isinstance(force, CallbackForce) for force in self.system.forces):
            self._stepper.measure(lambda: None)
        for name in self.field.state.without_energy:
            raise InputError(
                f"The force {name!r} gives no energy, which a minimiser needs.",
                "Have its function return (forces, energy).",
            )
        pool = Pool(self.field, self._groups, self.integrator.group_launch, settings)
        landscape = Landscape(self.field, self._stepper, pool, deterministic)
        seed = self.integrator.seed
        return Descent(landscape, settings, self._velocities, self.reader, self.system, seed)

    def undivided(self) -> AbstractContextManager["Engine"]:
        """Lend an engine that has the whole system, for a minimiser."""
        return nullcontext(self)

    def describe(self) -> dict[str, str]:
        """Return what has been chosen, as text for a log."""
        return describe(self.field, self.integrator)

    def _domain_of(self, state: DeviceState) -> Domain:
        return state.domain

    def _prepare_first_step(self) -> None:
        """Prepare the first step from the system's velocities, as GROMACS and NAMD do."""
        velocities = self.field.state.system.velocities
        assert velocities is not None
        integrator, thermostats = self.integrator, self.integrator.coupling.thermostats
        if integrator.dynamics.constrain_start:
            if thermostats.momentum_interval:
                velocities = thermostats.remove_momentum(velocities)
                integrator.write_velocities(velocities)
            if self._groups.constraint_count:
                self._constrain_start()
        if integrator.is_verlet:
            if not integrator.dynamics.half_step_start:
                self._velocities.write(velocities)
        elif thermostats.has_implicit_friction and (self.step - 1) % thermostats.interval == 0:
            memory, velocities = integrator.read_memory(), self._velocities.read_stored()
            frictions, work = thermostats.compute_initial_friction(velocities, self.time)
            memory["baths"][0, : len(frictions), 0], self._stepper.work_done = frictions, work
            integrator.write_memory(memory)

    def _constrain_start(self) -> None:
        if (failure := self._stepper.constrain()) is not None:
            raise InputError(
                f"In the starting structure, {failure.cause(self._describe(failure))}.",
                "Check that the coordinates belong to this topology, in its order, and that the "
                "time step is short enough for the velocities.",
            )

    def _stored(self, vectors: Floats) -> Floats:
        vectors = np.asarray(vectors, np.float64)
        if vectors.shape != (len(self.system), 3) or not np.isfinite(vectors).all():
            raise InputError(f"Expected finite numbers in the shape ({len(self.system)}, 3).")
        return vectors[self._groups.order]

    def _for_user(self, stored: Floats) -> Floats:
        return self._axes.to_user(stored[self.field.state.places].astype(np.float64))

    def _describe(self, failure: Failure) -> str:
        return self.system.describe_atom(int(self._groups.order[failure.atom]))

    def _explain(self, failure: Failure) -> SimulationError:
        """Diagnose a failure, once the last good state is back."""
        last_good = Frame(
            step=self.step,
            time=self.time,
            positions=self.positions(),
            velocities=self._for_user(self._velocities.read_stored()),
            forces=None,
            box=self.box(),
        )
        pressure = self.measure(False)[0].pressure if failure.kind == Kind.PRESSURE else None
        atom, dynamics = int(self._groups.order[failure.atom]), self.integrator.dynamics
        return BlowUp(failure, atom, self.system, dynamics, last_good, pressure).error()

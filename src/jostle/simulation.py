"""The simulation: the state that users read and write, and the runs that they ask for."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

from jostle.backends import open_backend
from jostle.backends.base import Arithmetic
from jostle.backends.closing import Closable, synchronize
from jostle.backends.ranks import Communicator
from jostle.dynamics.engine import Engine
from jostle.dynamics.run_loop import RunLoop, current_frame
from jostle.model.alchemy import Alchemy, Window
from jostle.model.arrays import Floats
from jostle.model.assembly import join_restraint_reference, join_restraint_references
from jostle.model.assignment_targets import refuse_item_assignment
from jostle.model.box import Box
from jostle.model.checks import convert_vectors, index_array, require_argument, require_mask_lengths
from jostle.model.conversion import convert_count, convert_number
from jostle.model.dynamics import Dynamics
from jostle.model.errors import InputError
from jostle.model.forces import Force
from jostle.model.minimization import Minimization, MinimizationResult
from jostle.model.nonbonded import Nonbonded
from jostle.model.reporter import Reporter, listed
from jostle.model.results import Energies, Frame, RunResult, Timings
from jostle.model.source_dynamics import DefaultInterval
from jostle.model.state import State
from jostle.model.system import System, with_current_masses
from jostle.model.velocities import maxwell_velocities
from jostle.parallel import open_engine, peers


class Simulation(Closable[Engine]):
    """A system, its physics and its current state, on one device.

    `close`, or the end of a `with` block, frees its memory and threads. Calls from several threads
    take turns, but during `run` or `minimize`, another thread's call raises an `InputError`.

    Args:
        device: "auto" (a GPU if there is one), "cpu", "cuda" or "cuda:N".
        threads: for the CPU. The default is $OMP_NUM_THREADS, or else every core.
        precision: "mixed" computes forces in single precision, and keeps positions, energies and
            virials in double. "double" does everything in double.
        tune: let PME use a faster splitting, window and grid, whose force error is no larger than
            that of the settings given. The real and reciprocal energies then divide differently.
        deterministic: give bit-identical runs for the same seed, hardware and settings.
        copies: how many simulations will run on this GPU at once, each from a thread of its own.
        ranks: an mpi4py communicator, among whose ranks the system is divided in space. Each must
            make the same calls, and gets the same results. The first rank's coordinates count.
    """

    def __init__(
        self,
        system: System,
        nonbonded: Nonbonded,
        dynamics: Dynamics | None = None,
        *,
        device: str = "auto",
        threads: int | None = None,
        precision: Literal["mixed", "double"] = "mixed",
        tune: bool = False,
        deterministic: bool = False,
        copies: int = 1,
        ranks: Communicator | None = None,
    ) -> None:
        self._system, self._dynamics = system, dynamics or Dynamics()
        require_argument(system, System, "A Simulation's system")
        require_argument(nonbonded, Nonbonded, "A Simulation's nonbonded settings")
        require_argument(self._dynamics, Dynamics, "A Simulation's dynamics")
        resolved = _resolve_dynamics(self._dynamics, system)
        copies = convert_count(copies, "copies")
        self._nonbonded, sharing = nonbonded, 1 if deterministic else max(copies, 1)
        backend = open_backend(device, threads, Arithmetic.named(precision), deterministic, sharing)
        settings = join_restraint_references(system), nonbonded, resolved, tune, deterministic
        super().__init__(backend, lambda: open_engine(ranks, backend, *settings))
        if copies > 1:
            self._engine.warm_up()
        self._loop, self._ranks = RunLoop(deterministic), peers(ranks)

    @property
    def system(self) -> System:
        """The system as it was given, with its starting state and its current forces."""
        return self._system

    @property
    def nonbonded(self) -> Nonbonded:
        """The nonbonded settings, as they were given."""
        return self._nonbonded

    @property
    def ranks(self) -> Communicator | None:
        """The communicator that was given, or None."""
        return self._ranks

    @property
    def step(self) -> int:
        """The number of the current step. Assign to renumber the steps, which resets `time`."""
        return self._engine.step

    @step.setter
    @synchronize
    def step(self, step: int) -> None:
        self._engine.step = convert_count(step, "Simulation.step")

    @property
    def time(self) -> float:
        """The time of the current step, in ps. `restore` keeps a state's, at any time step."""
        return self._engine.time

    @property
    def dynamics(self) -> Dynamics:
        """How the atoms move. Assign to change anything but the time steps and the integrator."""
        return self._dynamics

    @dynamics.setter
    @synchronize
    def dynamics(self, dynamics: Dynamics) -> None:
        require_argument(dynamics, Dynamics, "Simulation.dynamics")
        self._engine.adopt(_resolve_dynamics(dynamics, self._system))
        self._dynamics = dynamics

    @property
    def window(self) -> Window:
        """The state of the system's alchemy. Assign to change λ, which needs no compiling."""
        return self._alchemy().window

    @window.setter
    @synchronize
    def window(self, window: Window) -> None:
        system = replace(self._system, alchemy=replace(self._alchemy(), window=window))
        if (with_current_masses(system).masses != with_current_masses(self._system).masses).any():
            raise InputError("A simulation cannot change its masses.", "Make a new Simulation.")
        self._engine.choose(window)
        self._system = system

    @property
    def positions(self) -> Floats:
        """A copy of the unwrapped positions, in nm. Assign to move the atoms."""
        refuse_item_assignment("positions")
        with self._hold_lock("positions", is_passive=True):
            return self._engine.positions()

    @positions.setter
    @synchronize
    def positions(self, positions: Floats) -> None:
        self._engine.move(self._convert_vectors(positions, "Simulation.positions"), self.box)

    @property
    def velocities(self) -> Floats:
        """A copy of the velocities, in nm/ps; under leapfrog, half a step behind."""
        refuse_item_assignment("velocities")
        with self._hold_lock("velocities", is_passive=self._dynamics.integrator == "leapfrog"):
            return self._engine.velocities()

    @velocities.setter
    @synchronize
    def velocities(self, velocities: Floats) -> None:
        self._engine.set_velocities(self._convert_vectors(velocities, "Simulation.velocities"))

    @property
    def box(self) -> Box | None:
        """The periodic cell. Assigning one leaves the positions as they are."""
        with self._hold_lock("box", is_passive=True):
            return self._engine.box()

    @box.setter
    @synchronize
    def box(self, box: Box | None) -> None:
        require_argument(box, Box | None, "Simulation.box")
        self._engine.move(self._engine.positions(), box)

    @synchronize
    def take_over(
        self, positions: Floats, velocities: Floats, box: Box | None, *, work: float = 0.0
    ) -> None:
        """Go on from another replica's configuration. It is quicker than assigning each part.

        `work` is the energy that this adds, which `Energies.conserved` then leaves out.
        """
        require_argument(box, Box | None, "The box")
        positions = self._convert_vectors(positions, "positions")
        velocities = self._convert_vectors(velocities, "velocities")
        self._engine.take_over(positions, velocities, box, convert_number(work, "work"))

    @synchronize
    def draw_velocities(self, temperature: float, seed: int | None = None) -> None:
        """Give the atoms Maxwell velocities at `temperature` (K), which satisfy the constraints."""
        system = with_current_masses(self._system)
        velocities = maxwell_velocities(system.masses, temperature, seed, system.drude)
        self._engine.set_velocities(velocities, constrain=True)

    @synchronize
    def replace_force(self, force: Force) -> None:
        """From now on, use `force` in place of the system's force of the same name and class.

        New numbers need no compiling; a new function does.
        """
        require_argument(force, Force, "The force")
        former = {other.name: other for other in self._system.forces}
        if type(former.get(force.name)) is not type(force):
            raise InputError(
                f"The system has no {type(force).__name__} named {force.name!r}.",
                "Add it with System.with_forces before making the Simulation.",
            )
        system = replace(self._system, forces=tuple((former | {force.name: force}).values()))
        joined, joined_former = (
            join_restraint_reference(system, each) for each in (force, former[force.name])
        )
        self._engine.replace_force(joined, joined_former)
        self._system = system

    @synchronize
    def state(self) -> State:
        """Return what is needed to go on from the current step."""
        return self._engine.state()

    @synchronize
    def restore(self, state: State) -> None:
        """Go on from a state of the same system, on any device.

        If both simulations are deterministic and were made alike, this one goes on bit for bit.
        """
        require_argument(state, State, "The state")
        self._convert_vectors(state.positions, "State.positions")
        self._convert_vectors(state.velocities, "State.velocities")
        self._engine.restore(state)

    @synchronize
    def energies(self) -> Energies:
        """Return the energies, virial and pressure at the current step."""
        return self._engine.measure(with_forces=False)[0]

    @synchronize
    def forces(self) -> Floats:
        """Return the forces at the current step, in kJ/mol/nm, without those of constraints."""
        forces = self._engine.measure(with_forces=True)[1]
        assert forces is not None
        return forces

    def frame(self, *, with_forces: bool = False) -> Frame:
        """Return the current step's positions, velocities and box."""
        is_passive = not with_forces and self._dynamics.integrator == "leapfrog"
        with self._hold_lock("frame", is_passive=is_passive):
            return current_frame(self._engine, with_forces)

    @synchronize
    def timings(self) -> Timings:
        """Measure the time of each phase over 100 steps, which are then undone.

        The next step searches afresh, so a deterministic run rounds differently from there on.
        """
        return self._engine.timings()

    def describe(self) -> dict[str, str]:
        """Return what the engine has chosen, as text for a log."""
        with self._hold_lock("describe", is_passive=True):
            return self._engine.describe()

    @synchronize
    def run(self, steps: int, reporters: Iterable[Reporter] = ()) -> RunResult:
        """Take `steps` steps.

        Raises:
            SimulationError: the system blew up. The simulation is left at its last good state.
        """
        steps = convert_count(steps, "steps")
        if steps and (source := self._system.source_dynamics) is not None:
            dynamics = self._dynamics
            source.require_coupling(bool(dynamics.thermostats), dynamics.barostat is not None)
        with self._mark_running():
            return self._loop.run(self._engine, steps, listed(reporters), self._ranks)

    @synchronize
    def minimize(
        self, settings: Minimization | None = None, reporters: Iterable[Reporter] = ()
    ) -> MinimizationResult:
        """Lower the potential energy. Each iteration is a step; the velocities are left alone."""
        require_argument(settings, Minimization | None, "A minimisation's settings")
        usual, reporters = self._engine, listed(reporters)
        try:
            with self._mark_running(), usual.undivided() as self._held:
                return self._loop.minimize(self._engine, settings or Minimization(), reporters)
        finally:
            self._held = usual

    def _convert_vectors(self, values: object, description: str) -> Floats:
        return convert_vectors(values, len(self._system), description)

    def _alchemy(self) -> Alchemy:
        if self._system.alchemy is None:
            raise InputError("The system has no alchemy.", "Give it some as System.alchemy.")
        return self._system.alchemy


def _resolve_dynamics(dynamics: Dynamics, system: System) -> Dynamics:
    """Return `dynamics` with the defaults that `system` implies, and check its Boolean masks."""
    for thermostat in dynamics.thermostats:
        require_mask_lengths(thermostat, len(system))
    for atoms in dynamics.momentum_groups:
        index_array(atoms, "Dynamics.momentum_groups", len(system))
    keeps_momentum = system.source_dynamics and not system.source_dynamics.removes_momentum
    is_default = isinstance(dynamics.momentum_removal_interval, DefaultInterval)
    if keeps_momentum and is_default and not dynamics.momentum_groups:
        return replace(dynamics, momentum_removal_interval=0)
    return dynamics

"""The work that follows the forces in a step: the update, sampling and coupling."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from jostle.backends.launch import Array, Concurrent, Work, address_of
from jostle.backends.source import constants
from jostle.dynamics import layouts
from jostle.dynamics.barostat import starting_rates
from jostle.dynamics.coupling import Coupling
from jostle.dynamics.group_pressure import GroupPressure
from jostle.dynamics.groups import GROUP_SIZES, Groups
from jostle.dynamics.networks import Networks
from jostle.dynamics.oscillators import Oscillators
from jostle.dynamics.schedule import GRAPH_STEPS, Schedule, Step
from jostle.forces.domain import Share
from jostle.forces.force_field import ForceField
from jostle.forces.state import CLOCK, SAMPLE_CAPACITY
from jostle.model.arrays import Floats, Integers
from jostle.model.barostats import LangevinPiston
from jostle.model.dynamics import Dynamics

# An atom that would move half the cutoff in a step has blown up. So has one that moves this far,
# in nm, which matters where the cutoff is long or infinite.
_LONGEST_MOVE = 2.0


class Integrator:
    """Owns the velocities, the coupling's memory and the samples.

    Attributes:
        motions: each atom's velocity, half a step behind, and its inverse mass.
        on_step: under velocity Verlet, the same at the step that was last measured.
        start_time: the time of step 0, in ps. A restored state can move it from `Dynamics`'s.
    """

    def __init__(self, field: ForceField, groups: Groups, dynamics: Dynamics, seed: int) -> None:
        self._field, self._groups = field, groups
        state, backend, system = field.state, field.state.backend, field.state.system
        real, excess = backend.arithmetic.real, field.levels.excess
        self._masses = system.masses * groups.moves
        virials = state.virial_column, state.slow_virial_column, field.levels.short_virial_column
        energies = state.work_column, state.hidden_column
        own = map(state.reserve_totals, (9, 9, 6, 1, 3, 6))
        self.columns = np.array((*virials, *energies, *own), layouts.COLUMNS)
        self._records = layouts.header(state.totals_width)
        self._sampling = state.module(
            "dynamics/sampling.cpp", {"generated/dynamics.h": self._records}
        )
        self.networks = Networks(state, groups) if len(groups.networks) else None

        self.is_verlet = dynamics.integrator == "velocity-verlet"
        self.motions = backend.zeros((len(system), 4), real)
        self.on_step = backend.zeros((len(system), 4), real) if self.is_verlet else self.motions
        self.memory = backend.zeros(layouts.MEMORY.itemsize, np.uint8)
        self._sample_layout = layouts.sample(state.totals_width)
        self._samples = backend.zeros((SAMPLE_CAPACITY, self._sample_layout.itemsize), np.uint8)
        self.write_velocities(system.velocities)
        self._tables = [
            backend.upload(np.append(groups.water_kinds, [0]), np.int32),
            backend.upload(_settle_shapes(groups.water_shapes), real),
            backend.upload(groups.lengths, real),
        ]
        self.oscillators = Oscillators(state, groups)
        sizes = groups.counts * GROUP_SIZES
        self._first_atoms = np.cumsum(sizes) - sizes
        self._share = self._share_of(groups.leading_counts)
        self._own: dict[str, Any] = {
            "motions": self.motions,
            "on_step": self.on_step,
            "measured": self.on_step,
            "memory": self.memory,
            "samples": self._samples,
            "forces": field.levels.applied.rows,
            "excess": (excess or field.levels.applied).rows,
            "has_excess": excess is not None,
            "atom_ids": backend.upload(groups.order, np.int32),
            "timestep": dynamics.timestep,
            "columns": self.columns,
            "total_copies": backend.total_copies,
            "collected": backend.zeros(state.totals_width, np.float64),
            "width": state.totals_width,
            "work_column": state.work_column,
        }
        self.dynamics, self.start_time = Dynamics(), 0.0
        self.adopt(dynamics, seed)

    def adopt(self, dynamics: Dynamics, seed: int) -> None:
        """Take new settings, or refuse them whole. Work made earlier is then out of date."""
        state, system = self._field.state, self._field.state.system
        coupling = Coupling(self._field, self._groups, dynamics)
        for_oscillators = self.oscillators.arguments(dynamics)
        is_grouped = dynamics.group_pressure and system.box is not None
        self._group_pressure = GroupPressure(state) if is_grouped else None
        options = self._records + constants(
            VELOCITY_VERLET=self.is_verlet,
            FIXED_ATOMS=system.fixed is not None,
            HOLDING_VIRIAL=system.fixed is not None and system.fixed.holding_virial,
            DRUDE=bool(self.oscillators),
            TIMED=bool(system.forces),
            IMPULSES=self._field.levels.excess is not None,
            IMPLICIT_FRICTION=coupling.thermostats.has_implicit_friction,
        )
        noise = bool(coupling.thermostats.langevin), coupling.is_varied
        # By whether a step measures, and whether it reassigns, which is Langevin at its strongest.
        builds = {(False, False): noise, (True, False): noise}
        builds |= {(True, True): (True, True)} if coupling.intervals["reassign"] else {}
        self._updates = {
            (file, measure, reassign): state.module(
                f"dynamics/{file}.cpp",
                {
                    "generated/dynamics.h": options
                    + constants(LANGEVIN=langevin, VARIED_LANGEVIN=varied, MEASURE=measure)
                },
            )
            for file in ("update", *["network_update"] * bool(self.networks))
            for (measure, reassign), (langevin, varied) in builds.items()
        }
        self._carry_memory(self.dynamics, dynamics)
        self._own |= for_oscillators
        if dynamics.start_time != self.dynamics.start_time:
            self.start_time = dynamics.start_time
        self.dynamics, self.seed, self.coupling = dynamics, seed, coupling
        self.degrees_of_freedom = coupling.thermostats.degrees_of_freedom

    def read_memory(self) -> Any:
        """Return the MEMORY record."""
        return self._field.state.backend.download(self.memory).view(layouts.MEMORY)

    def write_memory(self, memory: Any) -> None:
        """Replace the MEMORY record."""
        self._field.state.backend.write(self.memory, memory.view(np.uint8))

    def write_velocities(self, velocities: Floats | None) -> None:
        """Replace the velocities, given in storage order."""
        state = self._field.state
        motions = np.empty(self.motions.shape, state.backend.arithmetic.real)
        moves = self._masses > 0
        motions[:, :3] = 0 if velocities is None else velocities
        motions[:, 3] = 1 / np.where(moves, self._masses, 1)
        motions[~moves] = 0
        state.backend.write(self.motions, motions)

    def start_clock(self, step: int, work: float) -> None:
        """Set the device's clock, with the `work` done so far, and forget its samples."""
        clock = np.zeros(1, CLOCK)
        clock["step"], clock["current"], clock["work"] = step, step, work
        clock["start_time"], clock["timestep"] = self.start_time, self.dynamics.timestep
        clock["outlier_energy"] = self._field.outlier_energy
        self._field.state.backend.write(self._field.state.clock, clock.view(np.uint8))

    def read_clock(self) -> Any:
        """Wait for the device, and return its clock."""
        return self._field.state.backend.download(self._field.state.clock).view(CLOCK)[0]

    def read_samples(self, clock: Any) -> list[Any]:
        """Return the samples since the clock was set."""
        count = clock["sample_count"]
        rows = self._field.state.backend.download(self._samples[: max(1, count)])
        return list(rows.view(self._sample_layout)[:count, 0])

    @property
    def schedule(self) -> Schedule:
        """The intervals of the jobs, with the pair list as it is now planned."""
        lists, steps = self._field.pairs.plan, self.dynamics.multiple_steps
        intervals = {
            "search": lists.search_interval,
            "prune": lists.prune_interval,
            "sample": self.dynamics.energy_interval,
            "short_range": 0 if steps is None else steps.short_range,
            "long_range": 0 if steps is None else steps.long_range,
            "gauge": GRAPH_STEPS,
        }
        return Schedule(intervals | self.coupling.intervals, self.coupling.pressure_steps)

    def work(self, step: Step, offset: int, last: bool = False, advance: bool = True) -> list[Work]:
        """Return the rest of a step that lies `offset` steps into its graph.

        The `last` step of a graph moves the clock on. Without `advance`, the step is measured but
        nothing moves.
        """
        coupling, sampling, build = self.coupling, self._sampling, (step.measures, step.reassign)
        arguments = self._arguments(step.reassign) | step._asdict()
        arguments |= {"step_offset": offset, "steps": offset + 1, "advance": advance}
        work = coupling.before_update(step, arguments)
        if step.sample and self._group_pressure is not None:
            work += self._group_pressure.work(arguments)
        if step.sample and not self.is_verlet and len(coupling.thermostats.bath_freedoms) > 1:
            # Each bath's temperature is the mean of the half steps before and after the update.
            work += self._sum_parts(step, arguments, "earlier_part_sums")
            if not advance:
                arguments |= dict.fromkeys(("on_step", "measured"), self._next_half_step)
        else:
            arguments["earlier_part_sums"] = arguments["part_sums"]
        first_update = len(work)
        work += self._beside(
            self._updates["update", *build].over_items("update", self._share.threads, arguments),
            lambda networks: networks.update(self._updates["network_update", *build], arguments),
        )
        if step.sample and (alchemy := self._field.alchemy) is not None:
            work[first_update:] = alchemy.samples.around_update(
                work[first_update:], self.on_step, self.is_verlet
            )
        domain = self._field.state.domain
        if step.measures or last:
            work += domain.add_up(arguments["totals"])
            work.append(sampling.over_items("collect_totals", arguments["width"], arguments))
        work += self._sum_parts(step, arguments, "part_sums")
        if step.sample:
            work.append(sampling.over_items("record_sample", 1, arguments))
        if advance:
            work += coupling.decide(step, arguments)
            work += self._rescale(step, arguments) if step.rescales else []
            work += self._field.sites.place()
        if last:
            work.append(sampling.over_items("end_graph", 1, arguments))
        return work

    @functools.cached_property
    def _next_half_step(self) -> Array:
        """Where a leapfrog step that is measured, and not taken, leaves its velocities."""
        return self._field.state.backend.zeros(self.motions.shape, self.motions.dtype)

    def _sum_parts(self, step: Step, arguments: dict[str, Any], output_name: str) -> list[Work]:
        """Return the work that sums each part's motion into the argument `output_name`."""
        if not (summing := self.coupling.sum_parts(step, arguments)):
            return []
        parts = {"totals": arguments["part_totals"], "collected": arguments[output_name]}
        parts |= {"width": len(arguments[output_name]), "work_column": -1}
        return [
            *summing,
            *self._field.state.domain.add_up(parts["totals"]),
            self._sampling.over_items("collect_totals", parts["width"], arguments | parts),
        ]

    def constrain_start(self) -> list[Work]:
        """Return the work that makes the positions and velocities satisfy the constraints."""
        module, arguments = self._field.state.module("dynamics/start.cpp"), self._arguments()
        start = module.over_items("constrain_start", self._share.threads, arguments)
        return self._beside(start, lambda networks: networks.constrain_start(arguments))

    @property
    def group_launch(self) -> tuple[int, Any]:
        """The count of threads, and the Constraints, of a kernel over the groups.

        Here each Drude particle is a group of its own.
        """
        share = self._share_of(self._groups.counts)
        return share.threads, self._constraints(share)

    def make_room(self, alarms: np.void) -> None:
        """Answer the networks' alarm. Work made earlier is then out of date."""
        if self.networks is not None and alarms["thin_halo"]:
            self.networks.deepen()

    def _share_of(self, counts: Integers) -> Share:
        """Divide the first `counts` groups of each kind. No team then runs two solvers."""
        kinds = zip(self._first_atoms, counts, GROUP_SIZES, strict=True)
        leaders = [first + size * np.arange(count)[:, None] for first, count, size in kinds]
        return self._field.state.domain.share(leaders)

    def _constraints(self, share: Share) -> Any:
        kinds = np.column_stack([share.counts, self._first_atoms, share.first_threads])
        return np.array(
            (kinds, [*map(address_of, self._tables), share.chosen]), layouts.CONSTRAINTS
        )

    def _rescale(self, step: Step, arguments: dict[str, Any]) -> list[Work]:
        arguments = arguments | {"is_paced": step.paces}
        branches = [self._field.refit()] * step.barostat
        branches += [self.networks.rescale(arguments)] if self.networks else []
        for_groups = self.coupling.module.over_items("rescale", self._share.threads, arguments)
        return [Concurrent([*branches, [for_groups]])]

    def _carry_memory(self, former: Dynamics, new: Dynamics) -> None:
        """Keep what a thermostat or barostat remembers only while it stays of the same kind."""
        memory = self.read_memory()
        if list(map(type, former.thermostats)) != list(map(type, new.thermostats)):
            memory["baths"] = 0
        before, barostat = former.barostat, new.barostat
        if type(before) is not type(barostat) or (
            before and barostat and before.shape != barostat.shape
        ):
            memory["rate"] = memory["last_strain"] = 0
        if isinstance(barostat, LangevinPiston):
            given = getattr(before, "strain_rate", None)
            if given is None or np.any(np.not_equal(given, barostat.strain_rate)):
                memory["rate"][0, :3] = starting_rates(barostat)
        self.write_memory(memory)

    def _beside(
        self, for_groups: Work, for_networks: Callable[[Networks], list[Work]]
    ) -> list[Work]:
        if self.networks is None:
            return [for_groups]
        return [Concurrent([for_networks(self.networks), [for_groups]])]

    def _arguments(self, reassign: bool = False) -> dict[str, Any]:
        longest_move = min(self._field.cutoff / 2, _LONGEST_MOVE)
        stepping = self.coupling.stepping(self.dynamics.timestep, longest_move, self.seed, reassign)
        shared = self._field.clusters.arguments | self.coupling.arguments | self._own
        constraints = self._constraints(self._share)
        return shared | {
            "stepping": stepping,
            "friction": self.coupling.build_friction_record(self.memory),
            "seed": self.seed,
            "constraints": constraints,
        }


def _settle_shapes(waters: Floats) -> Floats:
    """Turn rows of distances and masses into constraints.h's WaterShape. A spare row ends it."""
    side, base, oxygen_mass, hydrogen_mass = waters.T
    height = np.sqrt(side**2 - base**2 / 4)
    share = hydrogen_mass / (oxygen_mass + 2 * hydrogen_mass)
    shapes = np.column_stack([2 * share * height, (1 - 2 * share) * height, base / 2, share])
    return np.vstack([shapes, np.zeros(4)])

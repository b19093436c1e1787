"""Puts the force terms together into the work of one step."""

import logging
import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from jostle.backends.launch import Work, side_by_side
from jostle.forces.added import LISTED_FORCES, PAIR_FORCES, SEPARATE_FORCES, kind_of
from jostle.forces.alchemy.perturbation import Perturbation
from jostle.forces.analytic import AnalyticTerm
from jostle.forces.drude.nbthole import nbthole_terms
from jostle.forces.ewald.mesh import Mesh
from jostle.forces.group_energies import GroupEnergies
from jostle.forces.levels import Levels
from jostle.forces.listed.bonded import Placed, place_terms, split_variants
from jostle.forces.listed.kernel import BondedForces
from jostle.forces.neighbours import Neighbours
from jostle.forces.nonbonded import NonbondedPhysics
from jostle.forces.pairs.list_plan import Margins, Motion
from jostle.forces.pairs.outliers import OUTLIER_ENERGY_IN_KT, OutlierAllowance, Peaks
from jostle.forces.pairs.pair_forces import PairForces, after_upkeep
from jostle.forces.pairs.pair_list import DualList
from jostle.forces.sites import VirtualSites
from jostle.forces.state import DeviceState
from jostle.forces.term import Context, ForceTerm, Level
from jostle.model.alchemy import Window
from jostle.model.arrays import Floats
from jostle.model.box import Box
from jostle.model.dynamics import MultipleTimeSteps
from jostle.model.forces import Force
from jostle.model.nonbonded import Nonbonded
from jostle.model.units import BOLTZMANN

_log = logging.getLogger("jostle")

# The lists' radii are planned again when the density has changed by this factor.
_DENSITY_FACTOR = 1.5
# A system is dilute if a cube of the cutoff holds fewer atoms than this. A liquid has 10 or more.
_DILUTE_ATOM_COUNT = 4


class ForceField:
    """Every force on a system, and the pair list that they need.

    Attributes:
        allowance: for outliers. New limits take effect at the next `replan` with a temperature.
    """

    def __init__(
        self,
        state: DeviceState,
        nonbonded: Nonbonded,
        steps: MultipleTimeSteps | None,
        motion: Motion | Margins,
        tune: bool,
    ) -> None:
        self.state, self._motion, system = state, motion, state.system
        self._physics = physics = NonbondedPhysics(state, nonbonded, steps, tune)
        self.mesh_monitor = physics.mesh_monitor
        self._added = {force.name: force for force in system.forces}
        self._pair_forces = PairForces(state, physics, system.forces)
        self.allowance, self._planned_density = OutlierAllowance(), physics.density
        plan = self._pair_forces.plan(motion, physics.density, self.allowance.limits)
        self._neighbours = neighbours = Neighbours(state, physics, plan, self._pair_forces.light)
        self.cell, self.clusters = neighbours.cell, neighbours.clusters
        self._lists, self.pairs = neighbours.lists, neighbours.lists[0]
        self.levels = levels = Levels(state, self.clusters, steps)
        self.sites = VirtualSites(state, self.clusters)
        self.alchemy: Perturbation | None = None
        if physics.ends is not None:
            own = self._lists[1] if self.clusters.perturbed_count else None
            self.alchemy = Perturbation(self._context, physics, physics.ends, levels, own)

        self.groups: GroupEnergies | None = None
        slow = self._context(levels.long)
        if system.energy_groups:
            self.groups = GroupEnergies(
                slow, self.pairs, physics.pair_terms, physics.electrostatics
            )
        self._build_listed()
        self._build_passes()
        self._reciprocal: list[ForceTerm] = [
            *(physics.electrostatics.reciprocal_sums(slow) if physics.electrostatics else []),
            *(physics.dispersion.meshes(slow) if physics.dispersion else []),
        ]
        every_step = self._context(levels.every_step)
        self._separate = nbthole_terms(every_step, physics, self.pairs, self.cutoff)
        for force in system.forces:
            self._build_separate(force)

    @property
    def temperature(self) -> float:
        """The temperature that the list is planned for; infinite if the user chose the list."""
        chosen = self._physics.settings.pair_list.radius is not None
        return math.inf if chosen else self._motion.temperature

    @property
    def outlier_energy(self) -> float:
        """The kinetic energy above which the list's thermal buffer does not cover an atom."""
        return OUTLIER_ENERGY_IN_KT * BOLTZMANN * self.temperature

    def may_have_missed_pairs(self, peaks: Peaks) -> bool:
        """Return whether `peaks` exceed what a planned list allows for."""
        is_exact = self.pairs.plan.search_interval == 1 or self.cutoff == math.inf
        return not is_exact and self.temperature < math.inf and self.allowance.is_exceeded(peaks)

    @property
    def is_dilute(self) -> bool:
        """Whether the list is planned for so low a density that the system may condense."""
        return self._planned_density * self.cutoff**3 < _DILUTE_ATOM_COUNT

    def has_density_changed(self, positions: Floats, vectors: Floats | None) -> bool:
        """Return whether `replan` would choose new radii for the density of this state."""
        box = None if vectors is None else Box(vectors)
        return self._is_new_density(self._physics.density_of(positions, box))

    def _is_new_density(self, density: float) -> bool:
        return abs(math.log(density / self._planned_density)) > math.log(_DENSITY_FACTOR)

    @property
    def cutoff(self) -> float:
        """The longest cutoff of any pair term."""
        return self._pair_forces.cutoff

    @property
    def list_bytes(self) -> int:
        """The size of the pair lists."""
        return sum(pairs.size for pairs in self._lists)

    @property
    def analytic(self) -> list[AnalyticTerm]:
        """The terms that need no kernel."""
        return (self.alchemy or self._physics).analytic

    @property
    def raises_alarms(self) -> bool:
        """Whether a step that does nothing to the lists or the box may raise one."""
        return any(term.raises_alarms for term in self._separate.values())

    @property
    def meshes(self) -> list[Mesh]:
        """The meshes in use."""
        return [term for term in self._reciprocal if isinstance(term, Mesh)]

    def work(
        self,
        search: bool,
        prune: bool,
        observe: bool,
        short_range: bool,
        long_range: bool,
        sample: bool = False,
        due_only: bool = False,
    ) -> list[Work]:
        """Return the work that leaves a step's forces in `levels.applied`.

        With `observe`, it sums the energies and virial of every term, or those `due_only`. With
        `sample` too, it sums how they depend on λ, and divides them by energy groups.
        """
        levels, due = self.levels, self.levels.due(short_range, long_range)
        evaluated = levels.due(True, True) if observe and not due_only else due
        # A mesh is a long chain of small kernels, so it goes first and the pairs fill the gaps.
        reciprocal = self._reciprocal if levels.long in evaluated else []
        if self.alchemy is None:
            branches = [term.work(observe) for term in reciprocal]
        else:
            branches = self.alchemy.mesh_branches(reciprocal, observe, sample)
        branches += self._other_terms(observe, evaluated)
        for pairs in reversed(self._lists):
            branches += self._sweeps(pairs, search, prune, observe, evaluated)
        work = self._sort() if search else []
        work += side_by_side(branches)
        work += self.groups.build_launches() if self.groups and sample else []
        work += self.alchemy.trials() if self.alchemy and sample else []
        return work + self._finish(observe, due)

    def _other_terms(self, observe: bool, evaluated: list[Level]) -> list[list[Work]]:
        listed = [term for level, term in self._listed if level in evaluated]
        return [term.work(observe) for term in (*listed, *self._separate.values())]

    def _sweeps(
        self, pairs: DualList, search: bool, prune: bool, observe: bool, evaluated: list[Level]
    ) -> list[list[Work]]:
        passes = self._passes[pairs] if self.levels.short in evaluated else []
        sweeps = [sweep.work(observe, self.levels.long in evaluated) for sweep in passes]
        return after_upkeep(pairs, sweeps, search, prune)

    def _finish(self, observe: bool, due: list[Level]) -> list[Work]:
        work: list[Work] = []
        for forces in self.levels.buffers(observe):
            work += forces.merge() + self.sites.spread(forces, observe)
        return work + (self.levels.combine(due) if observe else [])

    def choose(self, window: Window) -> None:
        """Go to another window of the alchemy. Work made earlier is then out of date."""
        assert self.alchemy is not None
        self.alchemy.choose(window)
        self._build_listed()

    def after_box_change(self) -> list[Work]:
        """Return the work that must follow a change of the box vectors on the device."""
        return self.cell.refresh() + self.refit()

    def refit(self) -> list[Work]:
        """Return the terms' part of that, which must follow the cell's."""
        terms = [*self._reciprocal, *self._separate.values()]
        return [work for term in terms for work in term.after_box_change()]

    def replan(self, positions: Floats, vectors: Floats | None, temperature: float | None) -> None:
        """Fit the cell, bins and grid to a new state, and the radii to a new `temperature` or
        density.

        Work made earlier is then out of date.
        """
        box = None if vectors is None else Box(vectors)
        density, plan = self._physics.density_of(positions, box), self.pairs.plan
        motion, reciprocal = self._motion, self._reciprocal
        planned_density = self._planned_density
        if temperature is None and self._is_new_density(density):
            temperature = motion.temperature
        if temperature is not None:
            motion, planned_density = replace(motion, temperature=temperature), density
            plan = self._pair_forces.plan(motion, density, limits := self.allowance.limits)
            _log.debug("The pair list is planned for %.0f K and %s: %s.", temperature, limits, plan)
        if box is not None:
            reciprocal = [
                term.fitted(box) if isinstance(term, Mesh) else term for term in reciprocal
            ]
        self._neighbours.lay_out(positions, vectors, plan, density)
        if self.groups is not None and box is not None:
            self.groups.fit(box)
        self._motion, self._reciprocal, self._planned_density = motion, reciprocal, planned_density

    def check_mesh(self, step: int, totals: Floats, box: Box) -> bool:
        """Return whether the tuned mesh suits the structure whose evaluation gave `totals`."""
        assert self.mesh_monitor is not None
        return self.mesh_monitor.check_accuracy(step, totals, box, self.meshes[0].plan)

    def read_layout(self) -> dict[str, Floats]:
        """Return what has been planned since the start, which decides how sums are rounded."""
        grids = np.array([(*mesh.plan.shape, mesh.plan.largest_k) for mesh in self.meshes])
        own = {"grids": grids, "allowance": self.allowance.to_array()}
        own["planned_density"] = np.array([self._planned_density])
        own |= self.mesh_monitor.read_layout() if self.mesh_monitor else {}
        return self._neighbours.read_layout(self._motion.temperature) | own

    def write_layout(self, layout: Mapping[str, Floats]) -> None:
        """Adopt what `read_layout` gave. Work made earlier is then out of date."""
        grids = iter(layout["grids"])
        if self.mesh_monitor is not None:
            self.mesh_monitor.write_layout(layout)
        self.allowance = OutlierAllowance.from_array(layout["allowance"])
        self._planned_density = float(layout["planned_density"][0])
        self._reciprocal = [
            term.with_grid(next(grids)) if isinstance(term, Mesh) else term
            for term in self._reciprocal
        ]
        self._motion = replace(self._motion, temperature=self._neighbours.write_layout(layout))
        if self.groups is not None and self.cell.periodic:
            self.groups.fit(Box(layout["bounds"]))
        self._build_listed()

    def make_room(self, alarms: np.void) -> None:
        """Answer the lists' alarms. Work made earlier is then out of date."""
        if alarms["stretched_exclusion"]:
            self._neighbours.exclusions.accept_marks()
            self._build_listed()
        if alarms["room_needed"]:
            for term in self._separate.values():
                term.make_room(alarms)
        for pairs in self._lists:
            pairs.grow(alarms)

    def replace_force(self, force: Force) -> float | None:
        """Use `force` in place of its namesake. Work made earlier is then out of date.

        Returns the temperature to plan the list again for, if that must follow.
        """
        self._added[force.name] = force
        self._build_separate(force)
        if kind_of(force) in LISTED_FORCES:
            self._build_listed()
        if kind_of(force) not in PAIR_FORCES:
            return None
        self._pair_forces = PairForces(self.state, self._physics, self._added.values())
        for pairs in self._neighbours.plain:
            pairs.mark_light(self._pair_forces.light)
        self._build_passes()
        return self._motion.temperature

    def _sort(self) -> list[Work]:
        passes = [sweep for passes in self._passes.values() for sweep in passes]
        owners = [*passes, *self._separate.values(), *filter(None, [self.groups])]
        return self.clusters.sort() + [work for owner in owners for work in owner.after_sort()]

    def _context(self, level: Level) -> Context:
        return Context(self.state, self.clusters, level)

    def _build_passes(self) -> None:
        plain = self._neighbours.plain
        self._passes = {pairs: self._pair_forces.passes(pairs, self.levels) for pairs in plain}
        if self.alchemy is not None and self.clusters.perturbed_count:
            added = self._pair_forces.added_passes(self._lists[1], self.levels)
            self._passes[self._lists[1]] = [*self.alchemy.passes, *added]

    def _build_separate(self, force: Force) -> None:
        if kind_of(force) in SEPARATE_FORCES:
            context = self._context(self.levels.every_step)
            self._separate[force.name] = SEPARATE_FORCES[kind_of(force)](force, context)

    def _build_listed(self) -> None:
        """Make one kernel of listed terms for each level that has any."""
        levels, distant = self.levels, self._neighbours.exclusions.distant_pairs()
        system, changing = self.state.system, list[Placed]()
        if self.alchemy is not None:
            system, distant, changing = self.alchemy.place_terms(distant)
        bonds, pairs = place_terms(system, self._physics, levels, distant)
        placed = split_variants(bonds + pairs + changing, system.bonded_variants)
        for force in self._added.values():
            if kind_of(force) in LISTED_FORCES:
                placed.append((levels.every_step, LISTED_FORCES[kind_of(force)](force, self.state)))
        listed: list[tuple[Level, ForceTerm]] = []
        for level in dict.fromkeys(level for level, _ in placed):
            if kinds := [kind for own, kind in placed if own is level and len(kind.terms)]:
                listed.append((level, BondedForces(self._context(level), kinds)))
        if self.groups is not None:
            self.groups.set_listed_pairs([kind for _, kind in pairs])
        self._listed = listed

"""Measures an Ewald plan's errors on the real system, which a prediction can miss."""

from dataclasses import dataclass, replace

import numpy as np

from jostle.backends.launch import Work
from jostle.forces.cell import Cell
from jostle.forces.clusters import AtomSums, Clusters
from jostle.forces.ewald.mesh import Mesh
from jostle.forces.ewald.plan import EwaldPlan
from jostle.forces.pairs.exclusions import Exclusions
from jostle.forces.pairs.list_plan import ListPlan
from jostle.forces.pairs.pair_function import Pair, PairFunction, PairResult
from jostle.forces.pairs.pair_list import DualList
from jostle.forces.pairs.pair_pass import PairData, PairPass
from jostle.forces.state import DeviceState
from jostle.forces.term import Context, Level
from jostle.model.arrays import Floats
from jostle.model.box import Box
from jostle.model.units import BAR_PER_ENERGY_DENSITY
from jostle.physics.window import Window
from jostle.tracing.polynomial import fit_radial

# The reference's cutoff over the given one. A tolerance of 1e-5 becomes 1e-7.
_REACH = 1.2


@dataclass(frozen=True)
class MeshErrors:
    """The norm of the error in the forces, and the error in the pressure, in bar."""

    force: float
    pressure: float


class MeshTrial:
    """Compares plans, on the starting positions, with a converged form of the `given` one.

    Two plans differ by their meshes, and by the difference between their clouds' potentials. That
    acts on every pair alike, excluded or not.
    """

    def __init__(
        self, state: DeviceState, box: Box, given: EwaldPlan, charges: Floats, density: float
    ) -> None:
        self._state, self._box, self._given, self._density = state, box, given, density
        self._charge, self._cell = float(charges.sum()), Cell(state)
        self._cell.plan(state.system.positions, box.vectors, _REACH * given.cutoff)
        self._clusters = Clusters(state, charges, self._cell.edges, density)
        self._forces = AtomSums(state, self._clusters, state.virial_column)
        self._reference: tuple[Floats, float] | None = None

    def errors(self, plan: EwaldPlan) -> MeshErrors:
        """Return the errors of `plan`."""
        given, reach = self._given, max(_REACH * self._given.cutoff, plan.cutoff)
        cloud = fit_radial(given.splitting.smooth, reach, 1e-4, 3e-6 / given.cutoff**2)

        def difference(pair: Pair) -> PairResult:
            own = cloud(pair.r2) if plan is given else plan.splitting.smooth(pair.r2)
            energy = np.where(pair.r < plan.cutoff, own, -1 / pair.r) - cloud(pair.r2)
            return PairResult(potentials=[pair.first.charge * pair.second.charge * energy])

        function = PairFunction(function=difference, cutoff=reach, exclusions=False)
        sweep = PairPass(PairData(self._listed(reach), function), [self._forces], observe=True)
        forces, pressure = self._evaluate(plan, sweep.work())
        self._reference = self._reference or self._evaluate(self._converged(), [])
        exact_forces, exact_pressure = self._reference
        return MeshErrors(
            float(np.linalg.norm(forces - exact_forces)), abs(pressure - exact_pressure)
        )

    def _converged(self) -> EwaldPlan:
        """Two more orders, on a slightly finer grid, cut a mesh's error about twentyfold."""
        given = self._given
        window = Window.b_spline(min(given.window.order + 2, 8))
        factor = 1.15 if given.window.order <= 6 else 1.6
        spacing = float((self._box.lengths / given.shape).min()) / factor
        finer = replace(given, window=window, spacing=spacing, fixed_sizes=(0, 0, 0))
        return finer.fitted(self._box)

    def _listed(self, radius: float) -> DualList:
        state, cell = self._state, self._cell
        cell.plan(state.system.positions, self._box.vectors, radius)
        lists, no_light_atoms = ListPlan(radius, radius, 1, 1), np.zeros(len(state.system), bool)
        pairs = DualList(
            state,
            cell,
            self._clusters,
            Exclusions.none(state),
            lists,
            no_light_atoms,
            self._density,
        )
        while True:
            state.backend.run(
                cell.refresh() + self._clusters.sort() + pairs.search() + pairs.prune()
            )
            alarms = state.read_alarms()
            state.reset_alarms()
            if not pairs.grow(alarms):
                return pairs

    def _evaluate(self, plan: EwaldPlan, other_work: list[Work]) -> tuple[Floats, float]:
        state, backend, sums = self._state, self._state.backend, self._forces
        mesh = Mesh(Context(state, self._clusters, Level(sums, sums)), plan)
        volume = self._box.volume
        backend.run(other_work + mesh.after_box_change() + mesh.work(observe=True) + sums.merge())
        forces = sums.read()[:, :3]
        virial = backend.download(state.totals)[:, sums.virial : sums.virial + 3].sum() / 3
        virial -= self._charge**2 * plan.splitting.short_range_integral / (2 * volume)
        backend.clear(sums.rows)
        backend.clear(state.totals)
        return forces, float(virial) * BAR_PER_ENERGY_DENSITY / volume

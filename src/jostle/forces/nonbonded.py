"""Chooses a system's nonbonded terms from its settings, before anything is laid out for them."""

import logging
import math
from dataclasses import replace

import numpy as np

from jostle.forces.alchemy.ends import Ends
from jostle.forces.alchemy.limits import require_no_field_on_changing_charges, require_supported
from jostle.forces.analytic import AnalyticTerm
from jostle.forces.clusters import local_density
from jostle.forces.dispersion import Dispersion
from jostle.forces.electrostatics import Electrostatics
from jostle.forces.ewald.mesh_trial import MeshTrial
from jostle.forces.ewald.monitor import MeshMonitor
from jostle.forces.ewald.plan import EwaldPlan
from jostle.forces.ewald.tuning import CostModel, tuned_plan
from jostle.forces.pairs.list_plan import ListPlan
from jostle.forces.pairs.pair_list import expected_bytes
from jostle.forces.pairs.pair_terms import PairTerm
from jostle.forces.solvent.born import BornSolvent
from jostle.forces.state import DeviceState
from jostle.model.arrays import Floats, Integers
from jostle.model.box import Box
from jostle.model.dynamics import MultipleTimeSteps
from jostle.model.errors import DeviceError
from jostle.model.nonbonded import PME, Nonbonded
from jostle.model.terms import site_depths, site_parents

_log = logging.getLogger("jostle")

# In nm. It stands for the outer list's buffer, which is not planned until PME has been tuned.
_USUAL_BUFFER = 0.25


class NonbondedPhysics:
    """Lennard-Jones, Coulomb and the solvent.

    Attributes:
        ends: the end states, under alchemy.
        charges, types: each atom's, or the strongest that it takes at any λ. The charges are
            times `charge_factor`, which brings Coulomb's constant and the rest into their products.
        analytic: the terms without a kernel, if there is no alchemy.
        skipped: flags the fixed atoms, if their interactions among themselves are left out.
        mesh_monitor: if PME has been tuned, what checks its accuracy.
        splitting: how multiple time steps divide Coulomb's law, if they do.
    """

    def __init__(
        self, state: DeviceState, settings: Nonbonded, steps: MultipleTimeSteps | None, tune: bool
    ) -> None:
        self._state, self.settings, self._steps, self._tunes = state, settings, steps, tune
        system = state.system
        self.ends = None if system.alchemy is None else Ends(state)
        if self.ends is not None:
            require_supported(system, settings)
            require_no_field_on_changing_charges(system, self.ends)
            charges, types = self.ends.strongest()
            system = replace(system, charges=charges, types=types)
        factor = settings.coulomb_constant * settings.scale / settings.dielectric
        self.charge_factor = math.sqrt(factor)
        self.charges, self.types = system.charges * self.charge_factor, system.types
        self.density = self.density_of(system.positions, system.box)
        self.skipped = self._skipped_atoms()
        self.dispersion = self.electrostatics = self.solvent = None
        self.mesh_monitor: MeshMonitor | None = None
        if settings.lennard_jones is not None:
            self.dispersion = Dispersion(system, settings.lennard_jones, settings.scale)
        if settings.coulomb is not None:
            splitting = None if steps is None else steps.splitting
            self.electrostatics = Electrostatics(
                state, self.charges, settings, settings.coulomb, self._tune, splitting
            )
        if settings.solvent is not None:
            self.solvent = BornSolvent(system, settings.solvent, settings.dielectric)
        self.splitting = self.electrostatics.splitting if self.electrostatics else None

        parts = [part for part in (self.dispersion, self.electrostatics) if part is not None]
        self.pair_terms: list[PairTerm] = [part.pair_term for part in parts]
        self.analytic: list[AnalyticTerm] = []
        if self.dispersion is not None:
            self.analytic += self.dispersion.analytic_for(self.types, system.lennard_jones)
        if self.electrostatics is not None:
            self.analytic += self.electrostatics.analytic_for(self.charges)

    def density_of(self, positions: Floats, box: Box | None) -> float:
        """Return the number density around a typical atom."""
        cutoff = self.settings.cutoff
        return local_density(positions, box, cutoff if 0 < cutoff < math.inf else 1.0)

    def require_memory(self, lists: ListPlan, ewald: EwaldPlan | None, parts: int = 1) -> None:
        """Refuse a system that would not fit on the device, with this mesh and a part of a list."""
        system, backend = self._state.system, self._state.backend
        real, sums = backend.arithmetic.real.itemsize, backend.arithmetic.sum.itemsize
        # Positions, velocities and their saved copies, the sort's arrays, and the force sums.
        per_atom = 110 + 26 * real + 4 * sums * backend.sum_copies
        tables = sum(4 * t.atoms.size + real * t.parameters.size for t in system.bonded.values())
        mesh = 0 if ewald is None else 5 * real * math.prod(ewald.shape)
        longest_row = math.inf if system.box else len(system)
        rows = expected_bytes(lists, self.density, len(system), longest_row) // parts
        exclusions = 4 * system.exclusions.size
        backend.require_memory(len(system) * per_atom + exclusions + tables + mesh + rows)

    def _skipped_atoms(self) -> Integers | None:
        system = self._state.system
        if system.fixed is None or system.fixed.interact:
            return None
        fixed = np.isin(np.arange(len(system)), system.fixed.atoms)
        sites, parents = site_parents(system.virtual_sites).T
        for _ in range(site_depths(system.virtual_sites, len(system)).max()):
            moving = sites[~fixed[parents]]  # a site is fixed exactly when all its parents are
            fixed[sites], fixed[moving] = True, False
        if fixed.sum() > 1 and self.settings.solvent is not None:
            _log.info("Fixed atoms still interact with each other, since Born radii need them.")
        return fixed if fixed.sum() > 1 and self.settings.solvent is None else None

    def _tune(self, settings: PME, given: EwaldPlan) -> EwaldPlan:
        plan = self._state.domain.decide(lambda: self._tuned(settings, given))
        if plan.splitting != given.splitting and self.charges.any():
            self.mesh_monitor = MeshMonitor(self._state, given, self.charges, self.density)
        return plan

    def _tuned(self, settings: PME, given: EwaldPlan) -> EwaldPlan:
        state, nonbonded, box = self._state, self.settings, self._state.system.required_box("PME")
        if not self._tunes:
            return given
        if state.system.energy_groups or self.skipped is not None:
            _log.info("PME keeps its settings, which group energies and fixed atoms depend on.")
            return given
        try:  # the trial allocates too, so a system that cannot fit is refused first
            self.require_memory(
                ListPlan(nonbonded.cutoff + _USUAL_BUFFER, nonbonded.cutoff, 1, 1), None
            )
        except DeviceError:
            if state.domain.count == 1:
                raise
            _log.info("PME keeps its settings, since tuning needs the whole system on one device.")
            return given
        cost = CostModel(
            len(state.system),
            self.density,
            nonbonded.lennard_jones.cutoff if nonbonded.lennard_jones else 0.0,
            state.backend.mesh_point_cost,
            1 if self._steps is None else self._steps.long_range,
        )
        trial = MeshTrial(state, box, given, self.charges, self.density)
        may_extend = nonbonded.pair_list.radius is None and self._steps is None
        return tuned_plan(settings, given, box, cost, trial.errors, may_extend)

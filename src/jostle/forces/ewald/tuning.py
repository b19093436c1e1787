"""Chooses the cheapest Ewald plan whose force error is no larger than that of the settings."""

import bisect
import functools
import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from jostle.forces.ewald.design import design, mesh_error
from jostle.forces.ewald.mesh_trial import MeshErrors
from jostle.forces.ewald.plan import EwaldPlan
from jostle.forces.pairs.list_plan import entries_per_cluster
from jostle.model.box import Box
from jostle.model.nonbonded import PME
from jostle.physics.coulomb import ewald_coefficient
from jostle.physics.splitting import PolynomialSplitting

_log = logging.getLogger("jostle")

# The predicted error must be this fraction of the settings'. Neutral molecules cancel more of
# smooth PME's error, which is at long wavelengths, than of a tuned plan's: for equal predictions,
# a tuned plan's true error in solvated protein is 2 to 3 times as large.
_SAFETY = 0.3
# The measured force error must be this fraction of the settings', since both change as atoms move.
_FORCE_SHARE = 0.85
# The measured pressure error, in bar, may exceed the settings' up to the larger of a fixed amount
# and a liquid's noise, which falls as 1/√atoms. A crystal's Bragg peaks can give hundreds of bar.
_PRESSURE_ERROR, _PRESSURE_NOISE = 5.0, 500.0
# A plan that fails its measurement is followed by one this much better. Each trial compiles
# kernels, so the steps are long.
_TIGHTENING = 2.5
# Below this prediction, rounding in single precision matters as much as the plan.
_LEAST_ERROR = 3e-5
# The grid steps to a cutoff that are tried. A fixed ladder lets similar systems share kernels.
_CELLS = [round(3 * 1.05**step, 2) for step in range(30)]
# A longer Coulomb cutoff pays where the box is mostly empty.
_CUTOFF_FACTORS = (1.0, 1.15, 1.3, 1.5)
# Instructions on a pair: without the polynomial, and the polynomial that fits erfc.
_PAIR_INSTRUCTIONS, _GAUSSIAN_INSTRUCTIONS = 24, 11
# Spreading to and gathering from one grid point, for one atom, in the same unit.
_STENCIL_POINT_COST = 40


@dataclass(frozen=True)
class CostModel:
    """The time of a step's nonbonded work, in instructions on a pair.

    The mesh runs every `mesh_interval` steps.
    """

    atoms: int
    density: float
    other_cutoff: float
    mesh_point_cost: float
    mesh_interval: int = 1

    def __call__(self, plan: EwaldPlan) -> float:
        polynomial = _GAUSSIAN_INSTRUCTIONS
        if isinstance(plan.splitting, PolynomialSplitting):
            polynomial = len(plan.splitting.shares) - 1
        entries = entries_per_cluster(max(plan.cutoff, self.other_cutoff), self.density)
        pairs = self.atoms * entries * (_PAIR_INSTRUCTIONS + polynomial)
        stencils = self.atoms * plan.window.order**3 * _STENCIL_POINT_COST
        points = math.prod(plan.shape) * self.mesh_point_cost
        return pairs + (stencils + points) / self.mesh_interval


def tuned_plan(
    settings: PME,
    given: EwaldPlan,
    box: Box,
    cost: CostModel,
    measure: Callable[[EwaldPlan], MeshErrors],
    may_extend: bool,
) -> EwaldPlan:
    """Return the cheapest plan that passes both the prediction and the measurement.

    That may be the `given` one, which the settings describe. With `may_extend`, the Coulomb
    cutoff may grow.
    """
    target = _SAFETY * _predicted_error(given, settings, box)
    factors, measured = _CUTOFF_FACTORS if may_extend else (1.0,), functools.cache(measure)
    while target > _LEAST_ERROR:
        best = min([given, *_candidates(settings, box, target, factors)], key=cost)
        if best is given:
            break
        if is_within_bounds(measured(best), measured(given), cost.atoms, _FORCE_SHARE):
            _log.info("PME is tuned from %s to %s, at no larger a force error.", given, best)
            return best
        target /= _TIGHTENING
    _log.info("PME keeps its settings, since nothing faster is as accurate.")
    return given


def is_within_bounds(
    errors: MeshErrors, allowed: MeshErrors, atom_count: int, force_share: float = 1.0
) -> bool:
    """Return whether a tuned plan's `errors` are acceptable, given the settings' `allowed` ones."""
    max_pressure = max(allowed.pressure, _PRESSURE_ERROR, _PRESSURE_NOISE / math.sqrt(atom_count))
    return errors.force <= force_share * allowed.force and errors.pressure <= max_pressure


def _predicted_error(plan: EwaldPlan, settings: PME, box: Box) -> float:
    """Predict the given plan's error from its finest axis, which can only understate it."""
    cutoff = settings.cutoff
    cells = float(np.max(cutoff * np.array(plan.shape) / box.lengths))
    mesh = mesh_error(lambda k: plan.splitting.transform((k / cutoff) ** 2, 0), plan.window, cells)
    # The pairs beyond the cutoff add 2·exp(−β²c²) (Kolafa and Perram, 1992).
    beyond = 2 * math.exp(-(ewald_coefficient(1.0, settings.tolerance) ** 2))
    return math.hypot(mesh, beyond)


def _candidates(
    settings: PME, box: Box, target: float, factors: tuple[float, ...]
) -> Iterator[EwaldPlan]:
    """Yield the coarsest grid that meets `target`, for each order, degree and cutoff."""
    for order in range(4, min(settings.order, 6) + 1):
        for degree in range(order, order + 4):

            def meets(cells: float, degree: int = degree, order: int = order) -> bool:
                return design(cells, degree, order).error <= target

            rung = bisect.bisect_left(_CELLS, True, key=meets)
            if rung == len(_CELLS):
                continue
            found = design(_CELLS[rung], degree, order)
            for cutoff in (settings.cutoff * factor for factor in factors):
                splitting = PolynomialSplitting(cutoff, found.shares)
                yield EwaldPlan(cutoff, splitting, found.window, cutoff / _CELLS[rung]).fitted(box)

"""The reciprocal part of a plain Ewald sum."""

import math
from typing import Any

import numpy as np

from jostle.backends.launch import Work
from jostle.forces.ewald.mesh import green_source
from jostle.forces.term import Context, ForceTerm
from jostle.model.arrays import Integers
from jostle.model.box import Box
from jostle.model.errors import InputError
from jostle.model.nonbonded import Ewald
from jostle.physics.splitting import GaussianSplitting

# A million modes on a thousand atoms take about a millisecond on a GPU, and a minute on a core.
_MOST_MODES = 10**7
# A team takes this many modes for its atoms' forces, so that a small system still fills a GPU.
_MODES_PER_TEAM = 64


class EwaldSum(ForceTerm):
    """Sums the structure factor of each mode, and then each atom's force."""

    def __init__(self, context: Context, settings: Ewald, splitting: GaussianSplitting) -> None:
        self._context, state = context, context.state
        backend, real = state.backend, state.backend.arithmetic.real
        modes = _half_space(settings, splitting.beta, state.system.required_box("Ewald"))
        generated = {"generated/green.h": green_source(splitting, math.inf)}
        self._module = state.module("forces/ewald/sum.cpp", generated)
        self._own: dict[str, Any] = {
            "modes": backend.upload(np.append(modes, np.zeros(3)), real),
            "mode_count": len(modes),
            "modes_per_team": _MODES_PER_TEAM,
            "factors": backend.zeros((len(modes) + 1, 2), real),
            "energy_column": state.energy_column("coulomb_reciprocal"),
        }

    def work(self, observe: bool) -> list[Work]:
        level, clusters = self._context.level, self._context.clusters
        count = self._own["mode_count"]
        arguments = clusters.arguments | self._own | {"virial_column": level.apart.virial}
        arguments |= {"forces": level.sums(observe).rows, "weight": level.weight(observe)}
        turns = -(-clusters.slot_capacity // self._context.state.backend.lanes)
        return [
            self._module.over_teams("sum_structure_factors", count, arguments),
            *([self._module.over_items("observe_modes", count, arguments)] if observe else []),
            self._module.over_teams(
                "sum_mode_forces", turns * -(-count // _MODES_PER_TEAM), arguments
            ),
        ]


def _half_space(settings: Ewald, beta: float, box: Box) -> Integers:
    """Return the indices of one of each two opposite modes."""
    largest = settings.largest_wave_number
    if settings.modes is None and largest is None:
        largest = 2 * beta * math.sqrt(-math.log(settings.tolerance))
    limits = np.array(settings.modes or (largest or 0) * box.lengths / (2 * math.pi), np.int64)
    if np.prod(2.0 * limits + 1) > 2 * _MOST_MODES:
        raise InputError(f"The Ewald sum would have over {_MOST_MODES} modes.", "Use PME.")
    modes = np.indices(tuple(2 * limits + 1)).reshape(3, -1).T - limits
    modes = modes[len(modes) // 2 + 1 :]
    lengths = 2 * math.pi * np.linalg.norm(modes @ np.linalg.inv(box.vectors).T, axis=1)
    return np.asarray(modes[lengths <= (largest or math.inf) * (1 + 1e-12)])

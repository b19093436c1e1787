"""Tabulated pair potentials."""

import numpy as np
from scipy.interpolate import CubicSpline

from jostle.forces.pairs.pair_function import Pair
from jostle.forces.pairs.pair_terms import PairTerm
from jostle.forces.state import DeviceState
from jostle.model.arrays import Floats
from jostle.model.errors import InputError
from jostle.model.potentials import PairTable
from jostle.tracing.expression import Value

# Rows are counted in single precision.
_MOST_ROWS = 2**23


def tabulated_pairs(force: PairTable, state: DeviceState) -> PairTerm:
    """Return the tables as a part of the pair pass."""
    points, start = len(force.distances), float(force.distances[0])
    spacing = (force.cutoff - start) / (points - 1)
    if force.energies.size > _MOST_ROWS:
        raise InputError(f"The tables of {force.name!r} have over {_MOST_ROWS} points in all.")

    def energy(pair: Pair) -> Value:
        place = (pair.r - start) / spacing
        interval = np.maximum(np.floor(np.minimum(place, points - 1.5)), -1)
        t, (a, b, c, d) = place - interval, pair.look_up(pair.table.first_row + interval + 1)
        value = np.where(pair.table.used > 0, a + t * (b + t * (c + t * d)), 0)
        return np.where(pair.included, value, 0)

    choices = np.broadcast_to(force.choices, state.system.lennard_jones.c6.shape)
    return PairTerm(
        name=force.name,
        energy=energy,
        cutoff=force.cutoff,
        tables={"first_row": np.maximum(choices, 0) * float(points), "used": 1.0 * (choices >= 0)},
        rows=_cubics(force, spacing).reshape(-1, 4),
    )


def _cubics(force: PairTable, spacing: float) -> Floats:
    """Return each interval's powers of t, which runs from 0 to 1. A tangent comes first."""
    values, slopes = force.energies, force.slopes
    if slopes is None:
        slopes = CubicSpline(force.distances, values, axis=1)(force.distances, 1)
    rise, before, after = np.diff(values), spacing * slopes[:, :-1], spacing * slopes[:, 1:]
    powers = values[:, :-1], before, 3 * rise - 2 * before - after, before + after - 2 * rise
    tangent = np.zeros((len(values), 1, 4))
    tangent[:, 0, 0], tangent[:, 0, 1] = values[:, 0] - before[:, 0], before[:, 0]
    return np.concatenate([tangent, np.stack(powers, axis=-1)], axis=1)

"""Turns CMAP grids into one bicubic polynomial for each cell."""

from collections.abc import Sequence

import numpy as np

from jostle.model.arrays import Floats


def tabulate_maps(grids: Sequence[Floats]) -> Floats:
    """Return 16 coefficients for each cell of each grid, in the order that `bicubic` reads."""
    tables = [np.zeros((0, 16))]
    for grid in grids:
        spline = _periodic_spline(len(grid))
        table = np.einsum("ima,ab,jnb->ijmn", spline, grid, spline, optimize=True)
        tables.append(table.reshape(-1, 16))
    return np.concatenate([*tables, np.zeros((1, 16))])


def _periodic_spline(size: int) -> Floats:
    """Return, as [cell, power, point], how each point's value shapes each cell's cubic."""
    here = np.eye(size)
    after, before = np.roll(here, -1, axis=0), np.roll(here, 1, axis=0)
    slope = np.linalg.solve(before + 4 * here + after, 3 * (after - before))
    next_slope, rise = after @ slope, after - here
    cubics = [here, slope, 3 * rise - 2 * slope - next_slope, slope + next_slope - 2 * rise]
    return np.stack(cubics, axis=1)

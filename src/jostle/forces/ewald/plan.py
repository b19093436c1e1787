"""What a mesh calculation is made of: a splitting, a window and a grid."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jostle.model.box import Box
from jostle.model.errors import InputError
from jostle.model.nonbonded import PME, DispersionPME
from jostle.physics.dispersion import DispersionSplitting
from jostle.physics.splitting import PolynomialSplitting, Splitting
from jostle.physics.window import Window

# A grid follows a growing box until its spacing is this much above the one asked for. A new
# grid compiles kernels and plans FFTs, so a barostat's noise must not call for one.
_COARSEST_FACTOR = 1.08
# A tuned grid follows a shrinking box too, since its cloud's transform is compiled for the wave
# numbers of the first grid. The transform stays good to 1e-8 up to 1.5 times those.
_FINEST_FACTOR = 1.25


@dataclass(frozen=True, eq=False)
class MeshPlan[AnySplitting: Splitting | DispersionSplitting]:
    """`fixed_sizes` holds the grid sizes that were given, and 0 where `spacing` decides."""

    cutoff: float
    splitting: AnySplitting
    window: Window
    spacing: float
    fixed_sizes: tuple[int, ...] = (0, 0, 0)
    shape: tuple[int, ...] = (0, 0, 0)
    largest_k: float = 0.0  # bounds the angular wave numbers of the grid, when it was fitted

    def __str__(self) -> str:
        grid = "×".join(map(str, self.shape))
        kind = "B-splines" if self.window.interpolating else "tuned window"
        return f"{grid}, {kind} of order {self.window.order}, {self.splitting}"

    def fitted(self, box: Box) -> Self:
        """Return the plan with a grid that meets the spacing in `box`."""
        least = 2 * (self.window.order - 1)
        needs = np.maximum(np.floor(box.lengths / self.spacing + 0.999), least)
        sizes = _gromacs_sizes if self.window.interpolating else _quick_sizes
        shape = tuple(
            given or next(size for size in sizes() if size >= needed)
            for given, needed in zip(self.fixed_sizes, needs, strict=True)
        )
        if math.prod(shape) >= 2**31:
            raise InputError(f"The PME grid {shape} has too many points.", "Use a larger spacing.")
        return replace(self, shape=shape, largest_k=_largest_k(shape, box))

    def suits(self, box: Box) -> bool:
        """Say whether the grid is still right for `box`."""
        shrunk = _largest_k(self.shape, box) > _FINEST_FACTOR * self.largest_k
        if shrunk and isinstance(self.splitting, PolynomialSplitting):
            return False
        coarse = box.lengths / self.shape > _COARSEST_FACTOR * self.spacing
        return not (coarse & (np.array(self.fixed_sizes) == 0)).any()


EwaldPlan = MeshPlan[Splitting]


def smooth_plan[AnySplitting: Splitting | DispersionSplitting](
    cutoff: float, splitting: AnySplitting, settings: PME | DispersionPME, box: Box
) -> MeshPlan[AnySplitting]:
    """Return smooth PME (Essmann and others, 1995) with exactly these settings."""
    window = Window.b_spline(settings.order)
    return MeshPlan(cutoff, splitting, window, settings.spacing, settings.grid).fitted(box)


def _largest_k(shape: tuple[int, ...], box: Box) -> float:
    return float(np.linalg.norm(np.pi * np.abs(np.linalg.inv(box.vectors)) @ shape))


def _gromacs_sizes() -> Iterator[int]:
    """Yield the grid sizes that GROMACS chooses among, so that equal spacings give equal grids."""
    yield from (6, 8, 10, 12, 14, 16, 20, 24, 25, 28, 32, 36, 40, 42, 44)
    for doublings in itertools.count():
        for base in (48, 50, 52, 54, 56, 60, 64, 70, 72, 75, 80, 81, 84):
            size = base << doublings
            if size % 4 == 0 and size != 140:
                yield size


def _quick_sizes() -> Iterator[int]:
    """Yield the multiples of four that have no prime factor above 7."""
    return (size for size in itertools.count(4, 4) if 210**30 % size == 0)

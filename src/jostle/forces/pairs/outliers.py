"""Motion that the pair list's thermal buffer does not cover: fast atoms, and a contracting box.

Kernels record the peaks of both in the clock. If a peak exceeds the list's allowance, the steps are
replayed with a larger allowance. The allowance falls again once the peaks have.
"""

import math
from dataclasses import astuple, dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from jostle.model.arrays import Floats

# An atom is an outlier if its kinetic energy exceeds this many kT. At equilibrium that has the
# probability 3e-17 per atom and step, or 4e-15 at 15% above the planned temperature.
OUTLIER_ENERGY_IN_KT = 40.0
# A box's contraction between two searches is an outlier above the sum of a constant and a term
# that is divided by √atoms. The edges of a box of water fluctuate by 0.15/√atoms.
_CONTRACTION_TOLERANCE, _CONTRACTION_NOISE = 0.005, 0.5
# Allowances are powers of two, so that few plans follow a peak. In nm/ps, and as a fraction.
_MIN_ALLOWANCES, _MAX_ALLOWANCE = (2.0**-2, 2.0**-7), 2.0**20
# The steps for which an allowance is kept. This doubles after each reduction, so that recurring
# outliers cause few replays.
_MIN_HOLD_STEPS, _MAX_HOLD_STEPS = 200, 12800


class Peaks(NamedTuple):
    """The speed of the fastest outlier atom in nm/ps, and the box's largest outlier contraction.

    Each is 0 if there was no outlier.
    """

    speed: float = 0.0
    contraction: float = 0.0


_NO_PEAKS = Peaks()


def decode_peaks(clock: Any, atom_count: int) -> Peaks:
    """Return the peaks in a CLOCK record."""
    speed = math.sqrt(clock["peak_speed_squared_bits"].view(np.float32))
    tolerance = _CONTRACTION_TOLERANCE + _CONTRACTION_NOISE / math.sqrt(atom_count)
    contraction = float(clock["peak_contraction"])
    return Peaks(speed, contraction if contraction > tolerance else 0.0)


@dataclass(frozen=True)
class OutlierAllowance:
    """What the list allows for beyond thermal motion.

    Attributes:
        limits: the list misses no pair because of motion within these.
        observed: the peaks since `start_step`. They set the limits after `hold_steps`.
    """

    limits: Peaks = _NO_PEAKS
    observed: Peaks = _NO_PEAKS
    start_step: int = 0
    hold_steps: int = _MIN_HOLD_STEPS

    def is_exceeded(self, peaks: Peaks) -> bool:
        """Return whether either of `peaks` is above its limit."""
        return bool((np.minimum(peaks, _MAX_ALLOWANCE) > self.limits).any())

    def cover_peaks(self, peaks: Peaks, step: int) -> Self:
        """Return an allowance from `step` on that covers `peaks`."""
        limits = Peaks(*np.maximum(self.limits, _round_up(peaks)).tolist())
        return replace(self, limits=limits, observed=_NO_PEAKS, start_step=step)

    def record_peaks(self, peaks: Peaks) -> Self:
        """Return the allowance with `peaks` included in `observed`."""
        return replace(self, observed=Peaks(*map(max, self.observed, peaks)))

    def reduce_limits(self, step: int) -> Self:
        """Return the allowance that `observed` needs, if `hold_steps` have passed at `step`."""
        if 0 <= step - self.start_step < self.hold_steps:
            return self
        limits = Peaks(*np.minimum(self.limits, _round_up(self.observed)).tolist())
        hold_steps = min(self.hold_steps * (1 if limits == self.limits else 2), _MAX_HOLD_STEPS)
        return type(self)(limits, _NO_PEAKS, step, hold_steps)

    def to_array(self) -> Floats:
        """Return the attributes as one row."""
        return np.hstack(astuple(self))

    @classmethod
    def from_array(cls, row: Floats) -> Self:
        """Return the allowance whose `to_array` gave `row`."""
        return cls(Peaks(*row[:2].tolist()), Peaks(*row[2:4].tolist()), int(row[4]), int(row[5]))


def _round_up(peaks: Peaks) -> Floats:
    """Return the least allowance that covers each of `peaks`."""
    powers = 2 ** np.ceil(np.log2(np.clip(peaks, _MIN_ALLOWANCES, _MAX_ALLOWANCE)))
    return np.asarray(np.where(np.array(peaks) > 0, powers, 0.0))

"""Finds a point along a line that meets the strong Wolfe conditions.

The scheme is that of Nocedal and Wright (2006, section 3.5). Near a minimum, energies drown in
rounding long before slopes do, so a rise within the noise is let pass, and the slopes decide.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from jostle.dynamics.minimizer.landscape import Point

# A sound search needs a few. One that runs out takes its lowest point.
_MOST_TRIALS = 12
# The share of the fall that the first slope promises which must be had; their usual value.
_LEAST_FALL = 1e-4
# How far the search reaches beyond its last trial, and how near to an end of a bracket it goes.
_LEAST_GROWTH, _MOST_GROWTH, _MARGIN = 1.2, 10.0, 0.05


@dataclass(frozen=True)
class LineSearch:
    """`evaluate` takes a length, and may cut it short. No point above `ceiling` is taken.

    A point is good enough when its slope is at most `flatness` times the first in size.
    """

    evaluate: Callable[[float], Point]
    flatness: float
    noise: float
    ceiling: float

    def run(self, start: Point) -> Point | None:
        """Search from length 1. Return the point, which was the last evaluated; or None."""
        low, high, best, length = start, None, start, 1.0
        for _ in range(_MOST_TRIALS):
            trial = self.evaluate(length)
            promised = start.energy + _LEAST_FALL * trial.length * start.slope
            if trial.energy > min(min(promised, low.energy) + self.noise, self.ceiling):
                high = trial
            elif abs(trial.slope) <= -self.flatness * start.slope:
                return trial
            elif trial.slope > 0:
                high = trial
            elif trial.length < length:  # still falling at the longest move
                return trial
            else:
                before, low = low, trial
            best = trial if trial.energy < best.energy else best
            length = _beyond(before, low) if high is None else self._between(low, high)
        # A step in the energy, as at a plain cutoff, leaves no flat point. Take the lowest.
        if best is not start and best is not trial:
            best = self.evaluate(best.length)
        return best if best.energy < start.energy - self.noise else None

    def _between(self, low: Point, high: Point) -> float:
        width, share = high.length - low.length, 0.25
        rise, first, last = high.energy - low.energy, low.slope * width, high.slope * width
        if math.isfinite(rise) and max(abs(rise), -first) > 10 * self.noise:
            share = _lowest_on_cubic(rise, first, last)
        elif math.isfinite(rise) and last > 0:
            share = first / (first - last)
        return low.length + width * min(max(share, _MARGIN), 1 - _MARGIN)


def _beyond(before: Point, last: Point) -> float:
    """Return the length at which the slope would reach zero, within limits."""
    length, gain = math.inf, last.slope - before.slope
    if gain > 0:
        length = last.length - last.slope * (last.length - before.length) / gain
    return min(max(length, _LEAST_GROWTH * last.length), _MOST_GROWTH * last.length)


def _lowest_on_cubic(rise: float, first: float, last: float) -> float:
    """Return the minimum of the cubic on 0 to 1 with this rise and these slopes at its ends."""
    square, cube = 3 * rise - 2 * first - last, first + last - 2 * rise
    divisor = square + math.sqrt(max(square * square - 3 * cube * first, 0))
    return -first / divisor if divisor > 0 else 0.5

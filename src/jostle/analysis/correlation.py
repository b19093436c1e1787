"""Finds where a series has equilibrated, and how many of its samples are independent."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median_low

import numpy as np

from jostle.analysis.library import pymbar
from jostle.analysis.samples import Calculation, Point, Series
from jostle.model.arrays import Floats
from jostle.model.units import BOLTZMANN

# The shares of a series that may be dropped as equilibration.
_CUTS = (0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5)
# A later cut must lower the variance of the mean by this factor. Taking the very least would
# follow the noise, and make the error seem smaller than it is.
_WORTHWHILE = 1.25
# Samples that are kept for each independent one. With exponential correlation, four give a
# variance 2% above that of all the samples, and one gives 31% more.
_KEPT_PER_INDEPENDENT = 4
# Energies are held within this many kT of their median, or single clashes would hide the rest.
_WIDEST = 25.0
# Windows count as coupled if their total varies this much more than independent ones' would.
_COUPLED = 1.5


@dataclass(frozen=True, eq=False, kw_only=True)
class Thinned:
    """The samples of a series that are used, and the count of those that are not.

    Attributes:
        dropped: as equilibration.
        independent: how many uncorrelated samples the rest are worth.
        unsettled: the series still drifts where half of it is dropped.
    """

    series: Series
    total: int
    dropped: int
    independent: float
    unsettled: bool


def inefficiency(values: Floats) -> float:
    """Return how many samples in a row are worth one independent sample."""
    if len(values) < 3 or not values.var() > 0:
        return 1.0
    return float(pymbar().timeseries.statistical_inefficiency(values, fast=len(values) > 20_000))


def variance_of_sum(values: Floats) -> float:
    """Return the variance of the sum of a correlated series."""
    return float(len(values) * values.var(ddof=1) * inefficiency(values))


def variance_of_total(parts: Mapping[Series, Floats]) -> float:
    """Return the variance of the sum of a value for each sample of several series.

    Windows that exchange configurations pass their slow changes from one to the next. Those show
    only in the total at each time, which is used if it clearly varies more than its parts allow.
    """
    apart, width = sum(map(variance_of_sum, parts.values())), max(each.stride for each in parts)
    bins = [(s.first + s.stride * np.arange(len(s))) // width for s in parts]
    centred = [values - values.mean() for values in parts.values()]
    times = np.concatenate(bins)
    joint = variance_of_sum(np.bincount(times - times.min(), np.concatenate(centred)))
    return joint if joint > _COUPLED * apart else apart


def thin(calculation: Calculation, discard: float | None) -> list[Thinned]:
    """Drop the share `discard`, or as much as is found to be equilibration, and subsample.

    A drift that is lost in the noise of one window still adds up over them all, since they start
    alike. So each loses at least twice what the typical one shows.
    """
    path, kt = calculation.path, BOLTZMANN * calculation.temperature
    seen = [
        [_clip_outliers(each / kt) for each in _observables(s, path)] for s in calculation.series
    ]
    pairs = list(zip(calculation.series, (each[0] for each in seen), strict=True))
    if discard is not None:
        return [_thinned(*pair, discard, unsettled=False) for pair in pairs]
    cuts = [max(map(_equilibration, each)) for each in seen]
    least = min(2 * median_low(cuts), _CUTS[-1])
    return [
        _thinned(*pair, max(cut, least), unsettled=cut == _CUTS[-1])
        for pair, cut in zip(pairs, cuts, strict=True)
    ]


def _thinned(series: Series, values: Floats, cut: float, *, unsettled: bool) -> Thinned:
    start = min(int(cut * len(values)), len(values) - 2)
    spacing = inefficiency(values[start:])
    return Thinned(
        series=series[start :: max(int(spacing / _KEPT_PER_INDEPENDENT), 1)],
        total=len(values),
        dropped=start,
        independent=(len(values) - start) / spacing,
        unsettled=unsettled,
    )


def _observables(series: Series, path: Sequence[Point]) -> list[Floats]:
    """Return the change in energy across the state, and then its parts, whose drifts may cancel."""
    index = path.index(series.state)
    before, after = path[max(index - 1, 0)], path[min(index + 1, len(path) - 1)]
    if series.slopes:
        parts = list(series.slopes.values())
        weights = [after[component] - before[component] for component in series.slopes]
    else:
        ends = [each if series.reaches(each) else series.state for each in (before, after)]
        parts, weights = [series.work(each) for each in ends], [-1, 1]
    return [np.dot(weights, parts), *parts]


def _clip_outliers(values: Floats) -> Floats:
    """Limit energies in kT to within `_WIDEST` of their median."""
    middle = np.median(values)
    return np.clip(values, middle - _WIDEST, middle + _WIDEST)


def _equilibration(values: Floats) -> float:
    """Return the first cut at which the error of the mean is nearly as small as it can be."""
    rests = [values[int(cut * len(values)) :] for cut in _CUTS]
    variances = np.array([variance_of_sum(rest) / len(rest) ** 2 for rest in rests])
    return _CUTS[np.argmax(variances <= _WORTHWHILE * variances.min())]

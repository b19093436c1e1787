"""Free energies along a path, by each estimator that the samples allow.

To first order, an estimate's error is a sum with one term for each sample, its influence. The
variance of that sum counts the correlation in time, and that between two steps of the path which
share a window. Energies are in kT here.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from jostle.analysis.correlation import variance_of_total
from jostle.analysis.library import pymbar
from jostle.analysis.samples import Calculation, Point, Series
from jostle.model.arrays import Floats, Integers
from jostle.model.units import BOLTZMANN

_log = logging.getLogger("jostle")

_NO_OVERLAP = 1e-8
# Newton's method takes a handful of iterations. Only states with no overlap need more.
_MOST_ITERATIONS = 100


@dataclass(frozen=True, eq=False)
class Step:
    """The change in free energy from one state of the path to the next.

    Attributes:
        influences: of each sample, for the series that have any.
        least_variance: pymbar's, for independent samples. Where states hardly overlap it is the
            larger, since the samples then lack the rare ones that would have most influence.
        overlap: the lesser of the two states' shares in each other's samples, if it is known.
    """

    change: float
    influences: dict[Series, Floats]
    least_variance: float = 0.0
    overlap: float | None = None


@dataclass(frozen=True, eq=False)
class Estimate:
    """An estimator's steps. Only MBAR has the `overlap` of every pair of states."""

    method: str
    steps: Sequence[Step]
    overlap: Floats | None = None

    def between(self, first: int, last: int) -> tuple[float, float]:
        """Return the change from one state to a later one, and its standard error."""
        steps, totals = self.steps[first:last], dict[Series, Floats]()
        for step in steps:
            for series, values in step.influences.items():
                totals[series] = totals.get(series, 0.0) + values
        variance = variance_of_total(totals)
        least = sum(step.least_variance for step in steps)
        return sum(step.change for step in steps), float(np.sqrt(max(variance, least)))


class Estimators:
    """The estimators for one calculation."""

    def __init__(self, calculation: Calculation) -> None:
        self._path, self._series = calculation.path, calculation.series
        self._kt = BOLTZMANN * calculation.temperature

    def all(self) -> Iterator[Estimate]:
        """Yield each estimate that can be made, the best first."""
        sampled = {series.state for series in self._series}
        is_full = all(series.reaches(state) for series in self._series for state in self._path)
        if (
            is_full
            and sampled == set(self._path)
            and (mbar := self._mbar(self._path, self._series))
        ):
            yield mbar
        methods: dict[str, Callable[[Point, Point], Step | None]] = {
            "BAR": self._bar,
            "TI": self._trapezium,
            "EXP forward": self._forward,
            "EXP backward": self._backward,
        }
        found = {
            name: [each(*ends) for ends in pairwise(self._path)] for name, each in methods.items()
        }
        ways = zip(found["BAR"], found["EXP forward"], found["EXP backward"], strict=True)
        mixed = [bar or forward or backward for bar, forward, backward in ways]
        if any(found["BAR"]) and not all(found["BAR"]):
            found = {"BAR and EXP": mixed} | found
        elif not any(map(all, found.values())):
            found["EXP"] = mixed
        for name, steps in found.items():
            if all(steps):
                yield Estimate(name, [step for step in steps if step])

    def gaps(self) -> list[tuple[Point, Point]]:
        """Return the neighbouring states of which neither has its energy in the other."""
        pairs = pairwise(self._path)
        return [(a, b) for a, b in pairs if not self._looking(a, b) and not self._looking(b, a)]

    def _looking(self, state: Point, other: Point) -> list[Series]:
        return [each for each in self._series if each.state == state and each.reaches(other)]

    def _mbar(self, states: Sequence[Point], series: Sequence[Series]) -> Estimate | None:
        series = sorted(series, key=lambda each: states.index(each.state))
        energies = np.hstack([[each.work(state) for state in states] for each in series]) / self._kt
        counts = np.array([sum(len(each) for each in series if each.state == s) for s in states])
        guess = np.cumsum([0.0, *(self._guess(*ends) for ends in pairwise(states))])
        if (solution := _solve(energies, counts, guess)) is None:
            return None
        solved, errors = solution
        weights = solved.weights()
        overlap = weights.T @ weights * counts
        # Each state's weights sum to 1. This is the derivative of those sums by the free energies,
        # plus a term that fixes their common constant.
        derivative = np.eye(len(states)) - overlap + counts / counts.sum()
        influences = -np.diff(weights @ np.linalg.pinv(derivative).T, axis=1)
        by_series = np.split(influences, np.cumsum([len(each) for each in series])[:-1])
        steps = []
        for index, change in enumerate(np.diff(solved.f_k)):
            shared = float(min(overlap[index, index + 1], overlap[index + 1, index]))
            # With no overlap at all, pymbar's pseudo-inverse drops the term that should be huge.
            variance = np.inf if shared < _NO_OVERLAP else float(errors[index, index + 1] ** 2)
            own = {each: rows[:, index] for each, rows in zip(series, by_series, strict=True)}
            steps.append(Step(float(change), own, variance, shared))
        return Estimate("MBAR", steps, overlap)

    def _guess(self, start: Point, end: Point) -> float:
        forward, backward = self._forward(start, end), self._backward(start, end)
        assert forward and backward
        return float(np.clip((forward.change + backward.change) / 2, -1e6, 1e6))

    def _bar(self, start: Point, end: Point) -> Step | None:
        """Bennett's acceptance ratio is MBAR for two states."""
        forward, backward = self._looking(start, end), self._looking(end, start)
        pair = self._mbar([start, end], forward + backward) if forward and backward else None
        return None if pair is None else pair.steps[0]

    def _forward(self, start: Point, end: Point) -> Step | None:
        return self._exponential(start, end, 1)

    def _backward(self, start: Point, end: Point) -> Step | None:
        return self._exponential(end, start, -1)

    def _exponential(self, sampled: Point, other: Point, sign: int) -> Step | None:
        works = {each: each.work(other) / self._kt for each in self._looking(sampled, other)}
        if not works:
            return None
        pooled = np.concatenate(list(works.values()))
        least = pooled.min()
        with np.errstate(all="ignore"):
            change = pymbar().exp(pooled - least)["Delta_f"]
        influences = {
            each: -sign * np.exp(change - (work - least)) / len(pooled)
            for each, work in works.items()
        }
        return Step(sign * float(change + least), influences)

    def _trapezium(self, start: Point, end: Point) -> Step | None:
        moves = {
            index: b - a for index, (a, b) in enumerate(zip(start, end, strict=True)) if a != b
        }
        influences = {}
        for state in (start, end):
            own = [s for s in self._series if s.state == state and moves.keys() <= s.slopes.keys()]
            if not own:
                return None
            weight = 1 / (2 * self._kt * sum(map(len, own)))
            for series in own:
                parts = [move * series.slopes[index] for index, move in moves.items()]
                influences[series] = weight * np.sum(parts, axis=0)
        return Step(float(sum(values.sum() for values in influences.values())), influences)


def _solve(energies: Floats, counts: Integers, guess: Floats) -> tuple[Any, Floats] | None:
    """Return pymbar's solution and its errors, or None if it finds no solution."""
    library, protocol = pymbar(), [{"method": "adaptive", "options": {"min_sc_iter": 0}}]
    try:
        with np.errstate(all="ignore"):
            solved = library.MBAR(
                energies,
                counts,
                initial_f_k=guess,
                maximum_iterations=_MOST_ITERATIONS,
                solver_protocol=protocol,
            )
            return solved, solved.compute_free_energy_differences()["dDelta_f"]
    except (library.utils.ParameterError, np.linalg.LinAlgError):
        _log.warning("pymbar finds no solution for %d states that overlap poorly.", len(counts))
        return None

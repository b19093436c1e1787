"""Finds what makes a set of windows incomplete, or a mixture of several calculations.

Each function returns errors and raises none, since the user may accept either defect.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import median_high

import numpy as np

from jostle.analysis.correlation import variance_of_sum
from jostle.analysis.samples import Calculation, Point, Series, describe
from jostle.model.arrays import Floats
from jostle.model.errors import InputError
from jostle.model.units import BOLTZMANN

# A state counts as unfinished if it was sampled for less than this fraction of the median time.
_MIN_DURATION_FRACTION = 0.9
_DUPLICATE_ROW_COUNT = 4
_MIN_SAMPLE_COUNT = 4
_MIN_VARIANCE = 1e-12  # in kT², for a column that is constant
# The fraction of each run that the statistical tests drop as equilibration.
_EQUILIBRATION_FRACTION = 0.25
# Each test's threshold, in standard errors and in kT. A difference must exceed both. Short runs
# underestimate their errors, so these are wide.
_SUBSET_THRESHOLD, _PATH_THRESHOLD, _BOUND_THRESHOLD = (7.0, 0.25), (5.0, 0.25), (6.0, 2.0)


def find_gaps(calculation: Calculation) -> list[InputError]:
    """Return an error for the missing states, and for each window that is unfinished."""
    unfinished = [
        each.place.error(f"The window at {describe(each.state)} is unfinished: {each.cut_reason}.")
        for each in calculation.series
        if each.cut_reason is not None
    ]
    return [*calculation.gaps, *(unfinished or _find_short_states(calculation))]


def find_conflicts(calculation: Calculation) -> list[InputError]:
    """Return an error for each sign that the windows are not those of one system."""
    conflicts = [*calculation.conflicts, *_find_duplicates(calculation)]
    identified = [each for each in calculation.series if each.system_digest is not None]
    for other in identified:
        if other.system_digest != identified[0].system_digest:
            cause = (
                f"This window is of another system or force field than {identified[0].place}: "
                f"their digests are {other.system_digest} and {identified[0].system_digest}."
            )
            return [other.place.error(cause), *conflicts]
    if not conflicts and len(identified) < len(calculation.series):
        conflicts += [*_find_disagreeing_runs(calculation), *_find_violated_bounds(calculation)]
    return conflicts


def find_spacing_gaps(states: Sequence[Point]) -> Iterator[InputError]:
    """Yield an error where equally spaced states skip some. Files with no ΔH show no other sign."""
    steps = np.diff(states, axis=0)
    for index in range(1, len(steps) - 1):
        before, own, after = steps[index - 1 : index + 2]
        factor = round(float(np.linalg.norm(own) / np.linalg.norm(before)))
        if factor > 1 and np.allclose([after, own / factor], before, rtol=0.01):
            yield InputError(
                f"No window lies between {describe(states[index])} and "
                f"{describe(states[index + 1])}, at {factor} times the spacing on either side."
            )


def _group_by_state(series: Sequence[Series]) -> dict[Point, list[Series]]:
    groups = defaultdict(list)
    for each in series:
        groups[each.state].append(each)
    return groups


def _find_short_states(calculation: Calculation) -> Iterator[InputError]:
    """Compare the durations of the states, where nothing records that their runs have ended."""
    groups = _group_by_state(calculation.series)
    durations = {state: max(each.duration for each in runs) for state, runs in groups.items()}
    median = median_high(durations.values())
    for state, runs in groups.items():
        is_finished = any(each.is_finished for each in runs)
        if not is_finished and durations[state] < _MIN_DURATION_FRACTION * median:
            yield runs[-1].place.error(
                f"The window at {describe(state)} is unfinished: it has "
                f"{durations[state] / median:.0%} of the median window's length."
            )


def _find_duplicates(calculation: Calculation) -> Iterator[InputError]:
    for runs in _group_by_state(calculation.series).values():
        originals: dict[bytes, Series] = {}
        for run in (each for each in runs if len(each) >= _DUPLICATE_ROW_COUNT):
            start = run[:_DUPLICATE_ROW_COUNT]
            rows = np.array([*start.differences.values(), *start.slopes.values()])
            original = originals.setdefault(rows.tobytes(), run)
            if original is not run and np.ptp(rows, axis=1).any():
                yield run.place.error(f"This window has the same samples as {original.place}.")


def _estimate_mean(energies: Floats, kt: float) -> Floats:
    """Return the mean of a run's `energies` in kT, and the variance of that mean.

    Outliers stay in: clashes in a foreign state must widen the error, or a repeat would be refused.
    """
    values = energies[int(_EQUILIBRATION_FRACTION * len(energies)) :] / kt
    return np.array([values.mean(), variance_of_sum(values) / len(values) ** 2 + _MIN_VARIANCE])


def _is_significant(difference: float, z_score: float, threshold: tuple[float, float]) -> bool:
    return bool(z_score > threshold[0] and difference > threshold[1])


def _get_step_energies(run: Series, other: Point) -> Floats | None:
    """Return ΔH to the state `other`; or else, to first order, from dH/dλ; or else None."""
    if run.reaches(other):
        return run.work(other)
    steps = np.subtract(other, run.state)
    if not set(np.flatnonzero(steps)) <= run.slopes.keys():
        return None
    return np.asarray(sum(steps[index] * slopes for index, slopes in run.slopes.items()))


def _compare_runs(first: Series, run: Series, path: Sequence[Point], kt: float) -> Floats | None:
    """Return by how much `run`'s mean ΔH along `path` exceeds `first`'s, in kT and as a z-score."""
    index = path.index(first.state)
    for sign in (step for step in (1, -1) if 0 <= index + step < len(path)):
        one, other = (_get_step_energies(each, path[index + sign]) for each in (first, run))
        if one is not None and other is not None:
            difference, variance = _estimate_mean(other, kt) + _estimate_mean(-one, kt)
            return sign * np.array([difference, difference / np.sqrt(variance)])
    return None


def _find_disagreeing_runs(calculation: Calculation) -> Iterator[InputError]:
    """Compare each state's later runs with its first: where they differ most, and in all states."""
    kt = BOLTZMANN * calculation.temperature
    usable = [each for each in calculation.series if len(each) >= _MIN_SAMPLE_COUNT]
    # By the index of a run within its state, since the files of one calculation lie together.
    comparisons = defaultdict(list)
    for first, *later in _group_by_state(usable).values():
        for index, run in enumerate(later):
            if (result := _compare_runs(first, run, calculation.path, kt)) is not None:
                comparisons[index].append((first, run, result))
    for rows in comparisons.values():
        first, run, (difference, z_score) = max(rows, key=lambda row: abs(row[2][1]))
        # The states in falling order of the evidence, in the direction of the strongest.
        results = np.sign(z_score) * np.array([row[2] for row in rows])
        totals, z_sums = np.cumsum(results[np.argsort(-results[:, 1])], axis=0).T
        z_scores = z_sums / np.sqrt(np.arange(1, len(rows) + 1))
        best = z_scores.argmax()
        if _is_significant(totals[best], z_scores[best], _SUBSET_THRESHOLD) or (
            len(rows) > 1 and _is_significant(totals[-1], z_scores[-1], _PATH_THRESHOLD)
        ):
            yield run.place.error(
                f"This run and {first.place} both sample {describe(run.state)}, but seem to be of "
                f"different systems: their mean ΔH differs by {abs(difference) * kt:.2f} kJ/mol, "
                f"which is {abs(z_score):.1f} standard errors."
            )


def _find_violated_bounds(calculation: Calculation) -> Iterator[InputError]:
    """For one system, the mean ΔH forward plus that backward is ≥ 0 (Gibbs-Bogoliubov)."""
    kt = BOLTZMANN * calculation.temperature
    groups = _group_by_state([s for s in calculation.series if len(s) >= _MIN_SAMPLE_COUNT])
    for start, end in itertools.pairwise(calculation.path):
        forward = next((run for run in groups[start] if run.reaches(end)), None)
        backward = next((run for run in groups[end] if run.reaches(start)), None)
        if forward is None or backward is None:
            continue
        means = _estimate_mean(forward.work(end), kt), _estimate_mean(backward.work(start), kt)
        total, variance = np.sum(means, axis=0)
        if _is_significant(-total, -total / np.sqrt(variance), _BOUND_THRESHOLD):
            yield backward.place.error(
                f"This window and {forward.place} seem to be of different systems: their mean ΔH "
                f"to each other sum to {total * kt:.2f} kJ/mol, which for one system is ≥ 0."
            )

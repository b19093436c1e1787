"""The free energy of a calculation: in all, by leg and by window, with what casts doubt on it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from jostle.analysis.correlation import Thinned, thin
from jostle.analysis.estimators import Estimate, Estimators
from jostle.analysis.samples import Calculation, Point, describe
from jostle.model.arrays import Floats
from jostle.model.errors import InputError
from jostle.model.units import BOLTZMANN

POOR_OVERLAP = 0.03  # the least that alchemlyb's manual advises
# Many similar states share each sample, so every overlap is small. Two are still joined well if
# their overlap is this much of that which each has with itself.
_ALIKE = 0.25
_FEW_SAMPLES = 50
_LEAST_SAMPLES = 4
# Estimators disagree if they differ by more than this many standard errors, and this many kT.
_DISAGREEMENT = 3.0, 0.25


class Change(NamedTuple):
    """A difference in free energy and its standard error, in kJ/mol."""

    value: float
    error: float


@dataclass(frozen=True, kw_only=True)
class StateRow:
    """A state of the path. Its `change` and `overlap` are with the next, so the last has none."""

    number: int
    lambdas: Point
    samples: int
    dropped: int
    independent: float
    change: Change | None
    overlap: float | None


@dataclass(frozen=True)
class Leg:
    """A stretch of the path, between the states so numbered, in which the same λ change."""

    components: Sequence[str]
    first: int
    last: int
    change: Change


@dataclass(frozen=True, eq=False, kw_only=True)
class Report:
    """The result. The first of the `estimates` is the best, and gives the legs and the states.

    Attributes:
        overlap: the share of each row's samples that belongs to each column's state. It is NaN
            where it is not known.
    """

    temperature: float
    components: Sequence[str]
    estimates: dict[str, Change]
    legs: Sequence[Leg]
    states: Sequence[StateRow]
    overlap: Floats
    warnings: Sequence[str] = ()

    @property
    def method(self) -> str:
        """The best estimator."""
        return next(iter(self.estimates))

    @property
    def total(self) -> Change:
        """The change from the first state to the last."""
        return self.estimates[self.method]


def analyse(calculation: Calculation, discard: float | None = None) -> Report:
    """Estimate the free energy. `discard` is the share of each series that is equilibration."""
    calculation = _usable(calculation)
    path, kt = calculation.path, BOLTZMANN * calculation.temperature
    thinned = thin(calculation, discard)
    estimators = Estimators(replace(calculation, series=[each.series for each in thinned]))
    estimates = list(estimators.all())
    if not estimates:
        raise InputError(
            "No samples join {} to {}.".format(*map(describe, estimators.gaps()[0])),
            "Each step needs energies in a neighbouring state, or dH/dλ at both of its ends. Is a "
            "window missing?",
        )
    best = estimates[0]
    report = Report(
        temperature=calculation.temperature,
        components=calculation.components,
        estimates={each.method: _change(each, 0, len(path) - 1, kt) for each in estimates},
        legs=_legs(calculation, best, kt),
        states=[_row(calculation, index, thinned, best, kt) for index in range(len(path))],
        overlap=_overlap(best),
    )
    doubts = [*_doubts_of_samples(calculation, thinned), *_doubts_of_estimates(report, kt)]
    return replace(report, warnings=doubts)


def _usable(calculation: Calculation) -> Calculation:
    """Leave out a run that is too short, such as a script's warm-up, if its state has another."""
    kept = [series for series in calculation.series if len(series) >= _LEAST_SAMPLES]
    for series in calculation.series:
        if all(series.state != other.state for other in kept):
            raise series.place.error(
                f"This window has {len(series)} samples, too few to analyse.",
                "Run it for longer, or write its energies more often.",
            )
    if len(calculation.path) < 2:
        raise InputError(
            f"There is only one state, {describe(calculation.path[0])}.",
            "A free energy needs the files of at least two.",
        )
    return replace(calculation, series=kept)


def _change(estimate: Estimate, first: int, last: int, kt: float) -> Change:
    return Change(*(kt * value for value in estimate.between(first, last)))


def _legs(calculation: Calculation, estimate: Estimate, kt: float) -> list[Leg]:
    changing = [
        [name for name, a, b in zip(calculation.components, *ends, strict=True) if a != b]
        for ends in pairwise(calculation.path)
    ]
    legs, first, numbers = [], 0, calculation.numbers
    for names, steps in groupby(changing):
        last = first + len(list(steps))
        legs.append(Leg(names, numbers[first], numbers[last], _change(estimate, first, last, kt)))
        first = last
    return legs


def _row(
    calculation: Calculation, index: int, thinned: Sequence[Thinned], best: Estimate, kt: float
) -> StateRow:
    own = [each for each in thinned if each.series.state == calculation.path[index]]
    is_last = index == len(best.steps)
    return StateRow(
        number=calculation.numbers[index],
        lambdas=calculation.path[index],
        samples=sum(each.total for each in own),
        dropped=sum(each.dropped for each in own),
        independent=sum(each.independent for each in own),
        change=None if is_last else _change(best, index, index + 1, kt),
        overlap=None if is_last else best.steps[index].overlap,
    )


def _overlap(estimate: Estimate) -> Floats:
    if estimate.overlap is not None:
        return estimate.overlap
    matrix = np.full((len(estimate.steps) + 1,) * 2, np.nan)
    for index, step in enumerate(estimate.steps):
        if step.overlap is not None:
            matrix[index, index + 1] = matrix[index + 1, index] = step.overlap
    return matrix


def _doubts_of_samples(calculation: Calculation, thinned: Sequence[Thinned]) -> Iterator[str]:
    runs = Counter((each.series.state, *each.series.differences) for each in thinned)
    unidentified = {each.series.state for each in thinned if each.series.system_digest is None}
    doubts = {
        "Several runs are pooled in {}. Make sure that they are of one system.": [
            states[0] for states, count in runs.items() if count > 1 and states[0] in unidentified
        ],
        f"There are fewer than {_FEW_SAMPLES} independent samples in {{}}, so the error is "
        "itself uncertain. Run for longer.": [
            each.series.state for each in thinned if each.independent < _FEW_SAMPLES
        ],
        "Half of the samples are dropped in {}, which may not have reached equilibrium.": [
            each.series.state for each in thinned if each.unsettled
        ],
    }
    for message, doubtful in doubts.items():
        pairs = zip(calculation.numbers, calculation.path, strict=True)
        if numbers := [str(number) for number, state in pairs if state in doubtful]:
            yield message.format(f"state{'s' * (len(numbers) > 1)} {', '.join(numbers)}")


def _doubts_of_estimates(report: Report, kt: float) -> Iterator[str]:
    for k, (row, following) in enumerate(pairwise(report.states)):
        (own, ahead), (behind, next_own) = report.overlap[k : k + 2, k : k + 2]
        are_alike = ahead * behind > _ALIKE**2 * own * next_own
        if row.overlap is not None and row.overlap < POOR_OVERLAP and not are_alike:
            yield (
                f"States {row.number} and {following.number} overlap by only {row.overlap:.2g}, so "
                "ΔG may be wrong by more than its error. Add states between them."
            )
    if "EXP" in report.method:
        yield (
            "Some steps are sampled from one side only. Exponential averaging is biased where "
            "states overlap poorly, and its error does not show that."
        )
    errors, least = _DISAGREEMENT
    for method, other in report.estimates.items():
        gap = abs(other.value - report.total.value)
        if "EXP" not in method and gap > max(errors * report.total.error, least * kt):
            hint = " Its trapezium rule needs closer states." * (method == "TI")
            yield f"{method} differs from {report.method} by {gap:.2f} kJ/mol.{hint}"

"""Reads NAMD's FEP and TI output, where a file holds any number of windows."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from jostle.analysis.consistency import find_spacing_gaps
from jostle.analysis.correlation import variance_of_sum
from jostle.analysis.rows import read_whole_lines, to_table
from jostle.analysis.samples import Calculation, Point, Series, describe
from jostle.formats.text import Place
from jostle.model.arrays import Floats
from jostle.model.errors import InputError
from jostle.model.units import KCAL

_log = logging.getLogger("jostle")

_FORWARD, _BACKWARD, _TI = "FepEnergy:", "FepE_back:", "TI:"
_FEP_WIDTH, _DIFFERENCE, _TEMPERATURE = 7, 5, 6
# A TI row has the step, and then each of these with its running mean.
_TI_COLUMNS = [f"{term} {partition}" for partition in "12" for term in ("bond", "elec", "vdw")]
_OPENING = re.compile(
    r"#NEW (?:FEP|TI) WINDOW: LAMBDA (?:SET TO )?(\S+)(?: LAMBDA2 (\S+))?(?: LAMBDA_IDWS (\S+))?"
)
_SCALING = re.compile(r"(BOND|VDW|ELEC)(?: LAMBDA)? (\S+)")
# The thermostat's target may differ from the mean temperature by this share, beyond the scatter.
_TEMPERATURE_TOLERANCE = 0.03
# Two windows' mean temperatures may differ by this share, or by this many standard errors.
_WINDOW_TEMPERATURE_TOLERANCE, _TEMPERATURE_ERROR_COUNT = 0.02, 6.0


@dataclass
class _Window:
    """A window's lines. `lambdas` are its own, and then any forward and backward ones."""

    place: Place
    lambdas: list[float]
    couplings: dict[str, float] = field(default_factory=dict)
    temperature: float | None = None
    rows: dict[str, list[tuple[Place, str]]] = field(default_factory=dict)
    is_collecting: bool = False
    is_continued: bool = False
    is_closed: bool = False
    system_digests: set[str] = field(default_factory=set)

    def add(self, label: str, place: Place, numbers: str) -> None:
        """Add a row. A run that restarts in a new file replaces the steps that it repeats."""
        rows = self.rows.setdefault(label, [])
        while rows and rows[-1][0].file != place.file and _step(*rows[-1]) >= _step(place, numbers):
            rows.pop()
        rows.append((place, numbers))

    def fep_table(self, label: str) -> Floats:
        """Return the rows up to dE, and then the temperature."""
        rows = [(place, _without_means(numbers)) for place, numbers in self.rows.get(label, [])]
        return to_table(rows, _FEP_WIDTH)

    def annotate_series(self, series: Series) -> Series:
        """Return the window's `series`, with its system, its duration and whether it has ended."""
        rows = [row for rows in self.rows.values() for row in (rows[0], rows[-1])]
        steps = [_step(*row) for row in rows]
        # Only FEP with alchEnsembleAvg, which adds two columns, closes its windows.
        is_open = not self.is_closed and _TI not in self.rows
        is_cut = is_open and len(rows[0][1].split()) == _FEP_WIDTH + 2
        return replace(
            series,
            system_digest=min(self.system_digests, default=None),
            duration=max(steps) - min(steps),
            is_finished=self.is_closed,
            cut_reason="no line closes it" if is_cut else None,
        )


def _without_means(numbers: str) -> str:
    """Drop the two columns that alchEnsembleAvg adds, which are NaN until they have a sample."""
    words = numbers.split()
    return " ".join([*words[:-3], words[-2]]) if len(words) == _FEP_WIDTH + 2 else numbers


def _step(place: Place, numbers: str) -> int:
    return place.integer(numbers.partition(" ")[0], "the step")


def read_fep(paths: Sequence[Path], temperature: float | None) -> Calculation:
    """Read fepout files. The path runs the way that the first window looks."""
    windows, gaps = _read_windows(paths)
    series = [window.annotate_series(_fep_series(window)) for window in windows]
    temperature = _choose_temperature(windows, temperature)
    own, forward, *_ = windows[0].lambdas
    states = {state for each in series for state in (each.state, *each.differences)}
    path = _without_detours(sorted(states, reverse=forward < own), series)
    # The window before the last state gives that step, by exponential averaging.
    sampled = {each.state for each in series}
    if missing := [describe(state) for state in path[:-1] if state not in sampled]:
        gaps.append(InputError(f"No window samples {'; '.join(missing)}."))
    return Calculation(
        components=["λ"],
        path=path,
        numbers=range(len(path)),
        series=series,
        temperature=temperature,
        gaps=[*gaps, *_find_missing_ends(path)],
        conflicts=list(_find_other_temperatures(windows, temperature)),
    )


def read_ti(paths: Sequence[Path], temperature: float | None) -> Calculation:
    """Read TI files. A state is λ, and then the couplings by which the derivatives are taken."""
    windows, gaps = _read_windows(paths)
    temperature = _choose_temperature(windows, temperature)
    series = [window.annotate_series(_ti_series(window)) for window in windows]
    is_descending = len(series) > 1 and series[1].state < series[0].state
    path = sorted({each.state for each in series}, reverse=is_descending)
    _require_one_schedule(series)
    lambdas = list(dict.fromkeys(state[:1] for state in path))
    return Calculation(
        components=["λ", *_TI_COLUMNS],
        path=path,
        numbers=range(len(path)),
        series=series,
        temperature=temperature,
        gaps=[*gaps, *_find_missing_ends(path), *find_spacing_gaps(lambdas)],
    )


def _find_missing_ends(path: Sequence[Point]) -> Iterator[InputError]:
    first, last = path[0][0], path[-1][0]
    if {first, last} != {0, 1}:
        yield InputError(f"The windows run from λ = {first:g} to {last:g}, not between 0 and 1.")


def _require_one_schedule(series: Sequence[Series]) -> None:
    """In one schedule λ decides each coupling. Group 1's never fall, and group 2's never rise."""
    signs = np.array([1 if name.endswith("1") else -1 for name in _TI_COLUMNS])
    for one, other in pairwise(sorted(series, key=lambda each: each.state)):
        step, *changes = np.subtract(other.state, one.state)
        if (signs * changes < 0).any() or (step == 0 and any(changes)):
            raise other.place.error(
                f"The couplings at λ = {other.state[0]:g} follow another schedule than those at "
                f"λ = {one.state[0]:g} in {one.place}.",
                "Give the files of one calculation.",
            )


def _read_windows(paths: Sequence[Path]) -> tuple[list[_Window], list[InputError]]:
    """Return the windows that have samples, and an error for each λ whose windows have none.

    A window that a file leaves open may go on in the next.
    """
    windows: list[_Window] = []
    for path in paths:
        for place, line in read_whole_lines(path)[0]:
            _read_line(windows, place, line)
    marks_equilibration = any(window.is_collecting for window in windows)
    kept, empty = [], []
    for window in windows:
        if window.rows and not window.lambdas:
            raise window.place.error(
                "No line opens or closes this window, so its λ is not known.",
                "If it goes on from another file, give that file before this one.",
            )
        if window.rows and (window.is_collecting or window.is_continued or not marks_equilibration):
            kept.append(window)
        else:
            empty.append(window)
    if not kept:
        raise InputError("There are no samples to analyse.", file=paths[0])
    sampled = {window.lambdas[0] for window in kept}
    return kept, [
        window.place.error("This window has no samples after its equilibration.")
        for window in empty
        if window.lambdas and window.lambdas[0] not in sampled
    ]


def _read_line(windows: list[_Window], place: Place, line: str) -> None:
    label, rest = [*line.split(maxsplit=1), ""][:2]
    if label in (_FORWARD, _BACKWARD, _TI):
        if not windows or windows[-1].is_closed:
            windows.append(_Window(place, [], is_continued=True))
        windows[-1].add(label, place, rest)
    elif label[0] != "#":
        raise place.error("This line is neither a comment nor a row of FEP or TI output.")
    elif found := _OPENING.match(text := " ".join(line.split())):
        windows.append(_Window(place, [place.number(each, "λ") for each in found.groups() if each]))
    elif windows and not windows[-1].is_closed:
        _read_remark(windows[-1], text, place)


def _read_remark(window: _Window, text: str, place: Place) -> None:
    if "STEPS OF EQUILIBRATION" in text or text.startswith("#STARTING COLLECTION"):
        if not window.is_collecting:  # a restarted run may say it again
            window.rows.clear()
        window.is_collecting = True
    elif found := re.match(r"#CONSTANT TEMPERATURE: (\S+)", text):
        window.temperature = place.number(found[1], "the temperature")
    elif found := re.match(r"#SYSTEM DIGEST: (\w+)", text):
        window.system_digests.add(found[1])
        if len(window.system_digests) > 1:
            raise place.error(f"This file is of another system than the window at {window.place}.")
    elif found := re.match(r"#PARTITION ([12]) ", text):
        for term, value in _SCALING.findall(text):
            window.couplings[f"{term.lower()} {found[1]}"] = place.number(value, "a coupling")
    elif found := re.match(r"#Free energy change for lambda window \[ (\S+) (\S+) \]", text):
        lambdas = [place.number(word, "λ") for word in found.groups()]
        window.lambdas, window.is_closed = window.lambdas or lambdas, True
        if lambdas != window.lambdas[:2]:
            raise place.error(f"This closes another window than {window.place} opens.")


def _fep_series(window: _Window) -> Series:
    """Double-wide samples alternate, and each forward one is paired with a backward one."""
    own, *foreign = window.lambdas
    if _TI in window.rows or not foreign:
        raise window.place.error("This is not a window of FEP.", "Analyse FEP and TI apart.")
    if _BACKWARD in window.rows and len(foreign) < 2:
        _log.warning(
            "%s: No λ is given for the backward samples, which are left out.", window.place
        )
    differences: dict[Point, Floats] = {
        (state,): KCAL * window.fep_table(label)[:, _DIFFERENCE]
        for state, label in zip(foreign, (_FORWARD, _BACKWARD), strict=False)
        if label in window.rows
    }
    return Series(place=window.place, state=(own,), differences=differences, slopes={})[:]


def _ti_series(window: _Window) -> Series:
    if _TI not in window.rows:
        raise window.place.error("This is not a window of TI.", "Analyse FEP and TI apart.")
    couplings = {"bond 1": 1.0, "bond 2": 1.0} | window.couplings
    if missing := [name for name in _TI_COLUMNS if name not in couplings]:
        raise window.place.error(f"No #PARTITION line gives this window's scaling of {missing[0]}.")
    table = KCAL * to_table(window.rows[_TI], 1 + 2 * len(_TI_COLUMNS))
    return Series(
        place=window.place,
        state=(window.lambdas[0], *(couplings[name] for name in _TI_COLUMNS)),
        differences={},
        slopes={0: np.zeros(len(table))} | dict(enumerate(table.T[1::2], 1)),
    )


def _without_detours(states: list[Point], series: Sequence[Series]) -> list[Point]:
    """Leave out a state that no window samples, if a window looks past it."""
    sampled = {each.state for each in series}
    spans = [sorted((each.state, other)) for each in series for other in each.differences]
    skipped = [s for s in states if s not in sampled and any(a < s < b for a, b in spans)]
    if skipped:
        _log.info("The path goes past %s.", "; ".join(map(describe, skipped)))
    return [state for state in states if state not in skipped]


def _choose_temperature(windows: Sequence[_Window], given: float | None) -> float:
    """Return the temperature that is `given` or in the files, which must be the same in all."""
    temperature = given or next((each.temperature for each in windows if each.temperature), None)
    if not temperature:
        raise InputError(
            "This file does not hold the thermostat's temperature.",
            "Give it in kelvin, with --temperature.",
            file=windows[0].place.file,
        )
    for window in windows:
        if abs((window.temperature or temperature) - temperature) > 0.01:
            raise window.place.error(
                f"This window was run at {window.temperature:g} K, not {temperature:g} K."
            )
    return temperature


def _find_other_temperatures(windows: Sequence[_Window], expected: float) -> Iterator[InputError]:
    """NAMD's fepout file has only the instantaneous temperature, whose means are compared."""
    tables = [(w, w.fep_table(_FORWARD)[:, _TEMPERATURE]) for w in windows if not w.temperature]
    measured = [(window, values) for window, values in tables if len(values) > 1]
    if not measured:
        return
    median = float(np.median([values.mean() for _, values in measured]))
    deviation = np.median([values.std() for _, values in measured])
    if abs(median - expected) > _TEMPERATURE_TOLERANCE * expected + deviation:
        cause = f"The analysis is for {expected:g} K, but the samples average {median:.0f} K."
        yield InputError(cause, file=windows[0].place.file)
        return
    # Half of the windows may be at another temperature, so the reference is the nearest window.
    reference = min((values.mean() for _, values in measured), key=lambda x: abs(x - expected))
    for window, values in measured:
        error = np.sqrt(max(variance_of_sum(values), len(values) * deviation**2)) / len(values)
        tolerance = max(_WINDOW_TEMPERATURE_TOLERANCE * expected, _TEMPERATURE_ERROR_COUNT * error)
        if abs(values.mean() - reference) > tolerance:
            yield window.place.error(
                f"This window's samples average {values.mean():.0f} K, but another's average "
                f"{reference:.0f} K."
            )

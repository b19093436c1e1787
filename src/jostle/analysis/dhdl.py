"""Reads dhdl.xvg files, as GROMACS writes them: one for each window."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from jostle.analysis.consistency import find_spacing_gaps
from jostle.analysis.parts import Part, check_against_checkpoint, join_parts
from jostle.analysis.rows import read_whole_lines, to_table
from jostle.analysis.samples import Calculation, Point, Series, describe
from jostle.formats.text import Place, quoted
from jostle.model.arrays import Floats
from jostle.model.errors import InputError

# xmgrace's spelling of the Greek letters, and xmgr's.
_GREEK = {r"\xl\f{}": "λ", r"\8l\4": "λ", r"\xD\f{}": "Δ", r"\8D\4": "Δ"}
_SUBTITLE = re.compile(r'@\s*subtitle\s+"T = (\S+) \(K\)\s*(.*)"')
_STATE = re.compile(r"λ(?: state (\d{1,9}): (.*?))?\s*= (.*)")
_LEGEND = re.compile(r'@\s*s\d+\s+legend\s+"(.*)"')
_SLOPE = re.compile(r"dH/dλ\s*(\S*)")
_DIFFERENCE = re.compile(r"ΔH λ (?:to )?(.*)")
_DIGEST = re.compile(r"# System digest: (\w+)")
_JOSTLE_SUFFIX = ".dhdl.xvg"
# The mean pV of two windows may differ by this fraction. λ changes a solution's volume far less.
_PV_TOLERANCE = 0.2


@dataclass(frozen=True)
class _Window:
    """One file. `foreign` has the state of each column of ΔH, and `mean_pv` is in kJ/mol."""

    series: Series
    times: Floats
    foreign: list[Point]
    mean_pv: float | None
    number: int | None
    components: tuple[str, ...]
    temperature: float


def read_dhdl(paths: Sequence[Path], temperature: float | None) -> Calculation:
    """Read the windows, and order them by their states' numbers, or else by λ."""
    windows = [_read_window(path) for path in paths]
    first = windows[0]
    temperature = temperature or first.temperature
    for window in windows:
        place = window.series.place
        if abs(window.temperature - temperature) > 0.01 or temperature <= 0:
            raise place.error(
                f"This window was run at {window.temperature:g} K"
                + (f", not {temperature:g} K." if temperature > 0 else "."),
                "A free energy needs one thermostat's temperature in every window.",
            )
        if window.components != first.components:
            raise place.error(f"Its λ has other components than that of {paths[0]}.")
    numbers = _number_states(windows)
    return Calculation(
        components=first.components,
        path=list(numbers),
        numbers=list(numbers.values()),
        series=join_parts([Part(window.series, window.times) for window in windows]),
        temperature=temperature,
        gaps=list(_find_missing_states(windows, list(numbers))),
        conflicts=list(_find_other_ensembles(windows)),
    )


def _number_states(windows: Sequence[_Window]) -> dict[Point, int]:
    """Return the number of each state that is sampled, in order."""
    if any(window.number is None for window in windows):
        states = sorted({window.series.state for window in windows})
        return {state: number for number, state in enumerate(states)}
    _require_one_schedule(windows)
    sampled = sorted((window.number or 0, window.series.state) for window in windows)
    return {state: number for number, state in sampled}


def _get_schedule(window: _Window) -> tuple[dict[int, Point], bool]:
    """Return the states that a numbered window names, and whether it shows that none follows."""
    number, foreign, state = window.number or 0, window.foreign, window.series.state
    if foreign.count(state) != 1:
        return {number: state}, False
    # ΔH reaches equally far to either side, except where the schedule ends.
    before = foreign.index(state)
    return dict(enumerate(foreign, number - before)), len(foreign) - 1 - before < before


def _require_one_schedule(windows: Sequence[_Window]) -> None:
    remedy = "These files are of different λ schedules. Give those of one calculation."
    named: dict[int, tuple[Point, Place]] = {}
    for window in windows:
        place = window.series.place
        for number, state in _get_schedule(window)[0].items():
            other_state, other_place = named.setdefault(number, (state, place))
            if other_state != state:
                raise place.error(
                    f"State {number} is {describe(state)} here, but {describe(other_state)} in "
                    f"{other_place}.",
                    remedy,
                )
    for window in windows:
        schedule, is_end = _get_schedule(window)
        if is_end and max(schedule) < max(named):
            raise window.series.place.error(
                f"The last state is {max(schedule)} here, but {named[max(named)][1]} has a state "
                f"{max(named)}.",
                remedy,
            )


def _find_missing_states(windows: Sequence[_Window], path: list[Point]) -> Iterator[InputError]:
    foreign = {state: None for window in windows for state in window.foreign}
    numbers = {window.number for window in windows if window.number is not None}
    skipped = [(a + 1, b - 1) for a, b in pairwise([-1, *sorted(numbers)]) if b - a > 1]
    if missing := [describe(state) for state in foreign if state not in path]:
        yield InputError(f"No window samples {'; '.join(missing)}.")
    elif skipped:
        ranges = ", ".join(f"{a}-{b}" if a < b else f"{a}" for a, b in skipped)
        yield InputError(f"No window samples the states numbered {ranges}.")
    elif all(set(window.foreign) <= {window.series.state} for window in windows):
        # Without ΔH, no file names another state.
        for end in path[-1:] if numbers else (path[0], path[-1]):
            if any(0 < value < 1 for value in end):
                yield InputError(f"The windows end at {describe(end)}, short of 0 or 1.")
        yield from () if numbers else find_spacing_gaps(path)


def _find_other_ensembles(windows: Sequence[_Window]) -> Iterator[InputError]:
    """Yield an error for each window whose pV shows another pressure, volume or ensemble."""
    known = [window for window in windows if window.mean_pv is not None]
    for window in windows if known else ():
        own, expected, other = window.mean_pv, known[0].mean_pv or 0.0, known[0].series.place
        if own is None and len(window.times):
            yield window.series.place.error(f"This window has no barostat, but {other} has one.")
        elif own is not None and abs(own - expected) > _PV_TOLERANCE * abs(expected):
            yield window.series.place.error(
                f"This window has another pressure or volume than {other}: their mean pV is "
                f"{own:.4g} and {expected:.4g} kJ/mol."
            )


def _read_window(path: Path) -> _Window:
    lines, fragment = read_whole_lines(path)
    header = [(place, _with_greek(line)) for place, line in lines if line[0] == "@"]
    temperature, number, components, state = _read_subtitle(path, header)
    legends = [(place, found[1]) for place, line in header if (found := _LEGEND.match(line))]
    table = to_table([each for each in lines if each[1][0] not in "#@"], 1 + len(legends))
    foreign, differences, slopes, mean_pv = list[Point](), {}, {}, None
    for (place, legend), values in zip(legends, table.T[1:], strict=True):
        if found := _DIFFERENCE.match(legend):
            foreign.append(_point(found[1], len(components), place))
            differences[foreign[-1]] = values
        elif found := _SLOPE.match(legend):
            name = found[1].removesuffix("-lambda")
            if name not in components and len(components) > 1:
                raise place.error(f"The subtitle has no component {quoted(name)}.")
            slopes[components.index(name) if name in components else 0] = values
        elif legend.startswith("pV") and len(values):
            mean_pv = float(np.mean(values))
    is_cut = 0 < len(fragment.split()) < table.shape[1]
    series = Series(
        place=Place(path),
        state=state,
        differences=differences,
        slopes=slopes,
        system_digest=next((found[1] for _, line in lines if (found := _DIGEST.match(line))), None),
        cut_reason="the file ends within a row" if is_cut else None,
    )
    if path.name.endswith(_JOSTLE_SUFFIX):
        prefix = str(path).removesuffix(_JOSTLE_SUFFIX)
        series = check_against_checkpoint(series, Path(f"{prefix}.checkpoint"))
    return _Window(series, table[:, 0], foreign, mean_pv, number, components, temperature)


def _read_subtitle(
    path: Path, header: Sequence[tuple[Place, str]]
) -> tuple[float, int | None, tuple[str, ...], Point]:
    """Return the temperature, and the number, components and values of the state."""
    for place, line in header:
        if (subtitle := _SUBTITLE.match(line)) and (found := _STATE.match(subtitle[2])):
            number, names, values = found.groups()
            components = tuple(name.removesuffix("-lambda") for name in _items(names or "λ"))
            return (
                place.number(subtitle[1], "the temperature"),
                None if number is None else int(number),
                components,
                _point(values, len(components), place),
            )
    raise InputError(
        "No subtitle gives this file's temperature and state.",
        "A window must stay at one λ: slow growth and expanded ensembles cannot be analysed.",
        file=path,
    )


def _with_greek(line: str) -> str:
    for code, letter in _GREEK.items():
        line = line.replace(code, letter)
    return line


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.strip("() ").split(",")]


def _point(text: str, size: int, place: Place) -> Point:
    values = tuple(place.number(item, "λ") for item in _items(text))
    if len(values) != size:
        raise place.error(f"Expected {size} values of λ, not {quoted(text)}.")
    return values

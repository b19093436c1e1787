"""Draws a run's energy, temperature, pressure and density. No display is needed."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font

from jostle.model.arrays import Floats
from jostle.model.errors import InputError
from jostle.output.energies import TIME_COLUMN
from jostle.output.energy_table import POTENTIAL_COLUMN
from jostle.output.files import replace_files, require_writable

_FORMATS = (".png", ".pdf", ".svg")
# A blue and an orange that colour-blind readers can tell apart.
COLOUR, CONTRAST = "#0072b2", "#d55e00"
# Each panel's column, title and unit.
_PANELS = (
    (POTENTIAL_COLUMN, "Potential energy", "kJ/mol"),
    ("total (kJ/mol)", "Total energy", "kJ/mol"),
    ("temperature (K)", "Temperature", "K"),
    ("pressure (bar)", "Pressure", "bar"),
    ("density (kg/m^3)", "Density", "kg/m³"),
)
_WINDOWS_PER_RUN = 20
_LONGEST_IN_PS = 5000
# Beyond these, samples are drawn as the envelope of so many bins.
_MOST_POINTS = 4000


class _Series(NamedTuple):
    title: str
    unit: str
    axis: str
    x: Floats
    y: Floats


def draw_run(table: Mapping[str, Floats], title: str) -> Figure:
    """Draw a panel for any minimisation, and one for each quantity that the dynamics has."""
    panels = _series(table)
    if not panels:
        raise InputError("The run has no finite energies to plot.")
    columns = min(len(panels), 2)
    rows = -(-len(panels) // columns)
    figure = Figure(figsize=(1 + 5 * columns, 0.8 + 2.6 * rows), dpi=130, layout="constrained")
    figure.suptitle(_escape_missing_glyphs(title), parse_math=False)
    for number, series in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, number)
        axes.set(xlabel=series.axis, ylabel=series.unit)
        axes.set_title(series.title, loc="left", fontsize="medium", fontweight="bold")
        axes.spines[["top", "right"]].set_visible(False)
        axes.ticklabel_format(useOffset=False, scilimits=(-4, 8))
        axes.margins(x=0.01)
        (_draw_descent if series.axis == "step" else _draw_samples)(axes, series)
    handles, labels = figure.axes[-1].get_legend_handles_labels()
    if handles:
        figure.legend(handles, labels, loc="outside lower center", ncols=2, frameon=False)
    return figure


def require_picture_path(path: Path) -> None:
    """Refuse a path at which no figure can be saved."""
    if path.suffix.lower() not in _FORMATS:
        raise InputError("Unknown picture format.", f"Use one of {', '.join(_FORMATS)}.", file=path)
    require_writable(path)


def save_figure(figure: Figure, path: Path) -> None:
    """Save a figure in the format of the path's suffix. An existing file is backed up."""
    require_picture_path(path)
    picture = io.BytesIO()
    figure.savefig(picture, format=path.suffix.lower()[1:])
    replace_files({path: picture.getvalue()})


def running_mean(values: Floats, window: int) -> Floats:
    """Return the mean of each `window` values in a row."""
    sums = np.cumsum(np.append(0.0, values - values[0]))
    return np.asarray(values[0] + (sums[window:] - sums[:-window]) / window)


def _escape_missing_glyphs(text: str) -> str:
    """Replace each character that the font lacks with its escape sequence."""
    known = get_font(findfont(FontProperties())).get_charmap()
    return "".join(each if ord(each) in known else ascii(each)[1:-1] for each in text)


def _series(table: Mapping[str, Floats]) -> list[_Series]:
    moving = np.isfinite(table[TIME_COLUMN])
    steps, descent = _onward(table["step"][~moving]), table[POTENTIAL_COLUMN][~moving]
    found = [_Series("Minimisation: potential energy", "kJ/mol", "step", steps, descent)]
    times, axis = _onward(table[TIME_COLUMN][moving]), "time (ps)"
    if times.max(initial=0) > _LONGEST_IN_PS:
        times, axis = times / 1000, "time (ns)"
    for column, title, unit in _PANELS:
        if column in table:
            found.append(_Series(title, unit, axis, times, table[column][moving]))
    finite = [np.isfinite(series.y) & np.isfinite(series.x) for series in found]
    return [
        series._replace(x=series.x[kept], y=series.y[kept])
        for series, kept in zip(found, finite, strict=True)
        if kept.any()
    ]


def _onward(values: Floats) -> Floats:
    """Where a script has set the step back, carry on from where it was."""
    return np.asarray(values - np.cumsum(np.minimum(np.diff(values, prepend=values[:1]), 0)))


def _draw_descent(axes: Axes, series: _Series) -> None:
    """Overlapping atoms start with energies that would flatten the rest, and go off the top."""
    x, y = series.x, series.y
    axes.plot(x, y, color=COLOUR, marker="o" if len(x) == 1 else None)
    reach = 10 * (np.percentile(y, 90, method="lower") - y.min())
    summary = f"from {y[0]:.6g} to {y[-1]:.7g}"
    if 0 < reach < np.ptp(y):
        axes.set_ylim(y.min() - reach / 20, y.min() + reach)
    axes.set_title(summary, loc="right", fontsize="small", color="0.35")


def _draw_samples(axes: Axes, series: _Series) -> None:
    x, y = series.x, series.y
    if len(x) > _MOST_POINTS:
        starts = np.linspace(0, len(x), _MOST_POINTS // 2, endpoint=False).astype(int)
        low, high = np.minimum.reduceat(y, starts), np.maximum.reduceat(y, starts)
        axes.fill_between(x[starts], low, high, color=COLOUR, alpha=0.25, lw=0, label="samples")
    else:
        marker = "o" if len(x) == 1 else None
        axes.plot(x, y, color=COLOUR, alpha=0.4, lw=0.8, marker=marker, label="samples")
    window = max(len(x) // _WINDOWS_PER_RUN, 3)
    if len(x) > window:
        stride = 1 + len(x) // _MOST_POINTS
        means = [running_mean(values, window)[::stride] for values in (x, y)]
        axes.plot(*means, color=COLOUR, lw=1.8, label=f"running mean of {window:,} samples")
    half = y[len(y) // 2 :]
    summary = f"second half: mean {half.mean():.6g}, s.d. {half.std():.3g}"
    if np.ptp(y) <= 1e-9 * abs(y[0]):
        summary = f"constant at {y[0]:.6g}"
    axes.set_title(summary, loc="right", fontsize="small", color="0.35")

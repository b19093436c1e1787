"""Draws the overlap of the states, beside the free energy along the path."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import FuncFormatter, MaxNLocator

from jostle.analysis.report import POOR_OVERLAP, Report
from jostle.output.plot import COLOUR, CONTRAST

_MOST_LABELLED = 24


def draw_report(report: Report) -> Figure:
    """Draw both panels, or only the free energy where the samples give no overlap."""
    has_overlap = bool(np.isfinite(report.overlap).any())
    figure = Figure(figsize=(12 if has_overlap else 6.5, 6), dpi=130, layout="constrained")
    value, error = report.total
    figure.suptitle(f"ΔG = {value:.2f} ± {error:.2f} kJ/mol, by {report.method}")
    if has_overlap:
        _draw_overlap(figure.add_subplot(1, 2, 1), report)
    _draw_path(figure.add_subplot(1, 1 + has_overlap, 1 + has_overlap), report)
    return figure


def _draw_overlap(axes: Axes, report: Report) -> None:
    overlap, size = report.overlap, len(report.states)
    darkest = max(np.nanmax(overlap), 0.5)
    axes.imshow(overlap, cmap="Blues", vmin=0, vmax=darkest)
    for row, column in np.argwhere(overlap >= 0.005) if size <= _MOST_LABELLED else ():
        value = overlap[row, column]
        colour = "white" if value > 0.6 * darkest else "black"
        text, points = f"{value:.2f}".lstrip("0"), min(10, 130 / size)
        axes.text(int(column), int(row), text, ha="center", va="center", color=colour, size=points)
    for index, state in enumerate(report.states):
        if state.overlap is not None and state.overlap < POOR_OVERLAP:
            for corner in ((index + 0.5, index - 0.5), (index - 0.5, index + 0.5)):
                axes.add_patch(Rectangle(corner, 1, 1, fill=False, edgecolor=CONTRAST, lw=2))
    _label(axes, report, f"Overlap: neighbours need at least {POOR_OVERLAP}")
    axes.set_ylabel("state")
    axes.yaxis.set_major_locator(MaxNLocator(_MOST_LABELLED, integer=True))
    axes.yaxis.set_major_formatter(_numbers(report))


def _draw_path(axes: Axes, report: Report) -> None:
    changes = [state.change.value for state in report.states if state.change is not None]
    axes.plot(np.cumsum([0.0, *changes]), color=COLOUR, marker="o")
    _label(axes, report, "Free energy along the path")
    axes.set_ylabel("kJ/mol")
    axes.spines[["top", "right"]].set_visible(False)


def _label(axes: Axes, report: Report, title: str) -> None:
    axes.set_title(title, loc="left", fontsize="medium", fontweight="bold")
    axes.set_xlabel("state")
    axes.xaxis.set_major_locator(MaxNLocator(_MOST_LABELLED, integer=True))
    axes.xaxis.set_major_formatter(_numbers(report))


def _numbers(report: Report) -> FuncFormatter:
    numbers = dict(enumerate(state.number for state in report.states))
    return FuncFormatter(lambda index, _: str(numbers.get(round(index), "")))

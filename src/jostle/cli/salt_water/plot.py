"""Draws the density and the radial distribution beside experiment. No display is needed."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jostle.cli.salt_water import comparison
from jostle.cli.salt_water.analysis import Measurements
from jostle.output.plot import COLOUR, CONTRAST, save_figure


def draw(path: Path, measured: Measurements) -> None:
    """Save the two panels as a PNG file."""
    figure = Figure(figsize=(11, 4.6), dpi=130, layout="constrained")
    figure.suptitle("NaCl at 1 mol/kg in SPC/E water, 25 °C and 1 bar")
    figure.supxlabel(
        f"[1] {comparison.DENSITY_SOURCE}     [2] {comparison.PEAK_SOURCE}", fontsize="small"
    )
    _draw_density(figure.add_subplot(1, 2, 1), measured)
    _draw_distribution(figure.add_subplot(1, 2, 2), measured)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    save_figure(figure, path)


def _draw_density(axes: Axes, measured: Measurements) -> None:
    settled, end = measured.settled_time, measured.times[-1]
    axes.axvspan(0, settled, color="0.93", label="settling from a lattice, not averaged")
    axes.plot(measured.times, measured.densities, color=COLOUR, linewidth=0.8, alpha=0.6)
    axes.plot(
        [settled, end],
        [measured.density] * 2,
        color=COLOUR,
        linewidth=2,
        label=f"this run: {comparison.describe_density(measured)}",
    )
    axes.axhline(
        comparison.BRINE_DENSITY,
        color=CONTRAST,
        linestyle="--",
        label=f"experiment, this brine [1]: {comparison.BRINE_DENSITY:.1f}",
    )
    axes.set(title="Density", xlabel="time (ps)", ylabel="density (kg/m³)", xlim=(0, end))
    axes.legend(loc="lower right", frameon=False)


def _draw_distribution(axes: Axes, measured: Measurements) -> None:
    distance, height = comparison.WATER_PEAK_DISTANCE, comparison.WATER_PEAK_HEIGHT
    axes.axhline(1, color="0.8", linewidth=0.8)
    axes.plot(
        measured.distances,
        measured.distribution,
        color=COLOUR,
        label=f"this run: {measured.peak_height:.2f} at {measured.peak_distance:.3f} nm",
    )
    axes.errorbar(
        distance,
        height,
        xerr=comparison.WATER_PEAK_DISTANCE_ERROR,
        yerr=comparison.WATER_PEAK_HEIGHT_ERROR,
        color=CONTRAST,
        fmt="o",
        markersize=4,
        capsize=3,
        label=f"experiment, pure water [2]: {height} at {distance:.3f} nm",
    )
    axes.set(
        title="Oxygen-oxygen radial distribution",
        xlabel="distance (nm)",
        ylabel="g(r)",
        xlim=(0.2, measured.distances[-1]),
        ylim=(0, None),
    )
    axes.legend(title="first peak", loc="upper right", frameon=False)

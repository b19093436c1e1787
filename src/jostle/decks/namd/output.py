"""The NAMD keywords for what is written."""

import math
from pathlib import Path
from typing import Any

from jostle.decks.namd.alchemy import read_method
from jostle.decks.namd.options import Options
from jostle.model.dynamics import Dynamics
from jostle.output.molecules import Wrapping
from jostle.output.plan import OutputPlan

# For each series of files: its name in the plan, and the keywords for its interval and its path.
_SERIES = {
    "position": ("DCDfreq", "DCDfile"),
    "velocity": ("velDCDfreq", "velDCDfile"),
    "force": ("forceDCDfreq", "forceDCDfile"),
    "cell": ("XSTfreq", "XSTfile"),
}


def read_output(options: Options, energy_interval: int) -> OutputPlan:
    """Translate the outputs' names, formats and intervals. `energy_interval` is the sampling's."""
    if "outputEnergies" in options:
        energy_interval = options.integer("outputEnergies", least=1)
    files: dict[str, Any] = {}
    for name, (frequency, file) in _SERIES.items():
        if interval := options.integer(frequency):
            files |= {f"{name}_interval": interval, f"{name}_path": _path(options, file)}
    _refuse_shared_paths(options)
    if "position_interval" in files:
        files["cell_in_frames"] = options.flag("DCDunitcell")
    if interval := options.integer("restartfreq"):
        files |= {
            "restart_interval": interval,
            "restart_prefix": _path(options, "restartname"),
            "keep_restarts": options.flag("restartsave"),
            "binary_restart": options.flag("binaryrestart"),
        }
    return OutputPlan(
        style="namd",
        prefix=_path(options, "outputName"),
        wrapping=_wrapping(options),
        log_interval=energy_interval,
        energy_interval=energy_interval,
        pressure_interval=options.integer("outputPressure"),
        timing_interval=options.integer("outputTiming"),
        steering_interval=_steering_interval(options, energy_interval),
        binary_final=options.flag("binaryoutput"),
        **files,
    )


def read_energy_interval(options: Options, slowest: int) -> int:
    """Return how often to sample energies. `slowest` is the interval of the slowest forces.

    Each line that is written needs a sample. Lines that are far apart get more, for their averages.
    """
    usual = math.lcm(Dynamics.energy_interval, slowest)
    others = options.integer("outputPressure")
    if read_method(options):
        others = math.gcd(others, options.integer("alchOutFreq"))
    if "outputEnergies" not in options:
        interval = math.gcd(usual, others)
        options.notes.append(
            f"Energies are written every {interval} steps. For NAMD's default, set "
            "outputEnergies 1."
        )
        return interval
    interval = math.gcd(options.integer("outputEnergies", least=1), others)
    return next((n for n in range(usual, 10 * usual, slowest) if interval % n == 0), interval)


def _refuse_shared_paths(options: Options) -> None:
    """Refuse two series of frames that name one file."""
    keywords_by_path: dict[Path, str] = {}
    for frequency, keyword in _SERIES.values():
        if options.integer(frequency) and (path := _path(options, keyword)):
            other = keywords_by_path.setdefault(path.resolve(), keyword)
            if other != keyword:
                cause = f"{other} and {keyword} both name {path}."
                raise options.error(keyword, cause, "Give each output its own file.")


def _path(options: Options, name: str) -> Path | None:
    return options.folder / options.text(name) if name in options else None


def _wrapping(options: Options) -> Wrapping:
    everything, water = options.flag("wrapAll"), options.flag("wrapWater")
    if not (everything or water):
        return Wrapping("none")
    return Wrapping(
        "all" if everything else "water", "nearest" if options.flag("wrapNearest") else "centred"
    )


def _steering_interval(options: Options, energy_interval: int) -> int:
    if not options.flag("SMD"):
        return 0
    if "SMDOutputFreq" in options:
        return options.integer("SMDOutputFreq", least=1)
    if energy_interval > 1:
        options.notes.append(
            f"SMD lines are written every {energy_interval} steps. For NAMD's default, set "
            "SMDOutputFreq 1."
        )
    return energy_interval

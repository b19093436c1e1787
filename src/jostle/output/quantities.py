"""The names and units under which results are shown, in files and on the screen alike."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from jostle.model.dynamics import Dynamics
from jostle.model.results import Energies, RunResult, Timings
from jostle.model.units import BAR_PER_ENERGY_DENSITY


class Quantity(NamedTuple):
    """A named number and its unit."""

    name: str
    value: float
    unit: str


def sample_quantities(
    energies: Energies,
    *,
    minimizing: bool = False,
    with_gaps: bool = False,
    couplings: Iterable[str] = (),
) -> list[Quantity]:
    """List every scalar that a sample has, the terms of the potential first.

    With `with_gaps`, those that only another kind of dynamics would have are listed as nan. So
    is the derivative by each of the `couplings`, if the sample has none.
    """
    motion = [
        ("kinetic", energies.kinetic, "kJ/mol"),
        ("total", energies.total, "kJ/mol"),
        ("conserved", energies.conserved, "kJ/mol"),
        ("temperature", energies.temperature, "K"),
    ]
    if energies.drude_temperature is not None:
        motion.append(("drude_temperature", energies.drude_temperature, "K"))
    derivatives = dict.fromkeys(couplings, math.nan)
    derivatives |= energies.alchemy.derivatives if energies.alchemy else {}
    gap = math.nan if with_gaps else None
    rows = [
        *((_label_term(name), value, "kJ/mol") for name, value in energies.terms.items()),
        ("potential", energies.potential, "kJ/mol"),
        *((name, gap if minimizing or x is None else x, unit) for name, x, unit in motion),
        ("pressure", energies.pressure, "bar"),
        ("volume", energies.volume, "nm^3"),
        ("density", energies.density, "kg/m^3"),
        *((f"dh_dlambda_{name}", value, "kJ/mol") for name, value in derivatives.items()),
    ]
    return [Quantity(name, value, unit) for name, value, unit in rows if value is not None]


def _label_term(name: str) -> str:
    """Keep a user's force from taking the column of a sum, such as "total"."""
    is_taken = name in ("potential", "kinetic", "total", "conserved") or name.startswith(
        "dh_dlambda_"
    )
    return f"force {name}" if is_taken else name


def volume_work(energies: Energies, dynamics: Dynamics) -> float:
    """Return pV, where p is the barostat's mean target."""
    assert dynamics.barostat is not None and energies.volume is not None
    target = float(dynamics.barostat.components("pressure")[:3].mean())
    return target * energies.volume / BAR_PER_ENERGY_DENSITY


def summarise(result: RunResult, all_steps: int | None = None) -> dict[str, str]:
    """Describe a finished run, leaving out the figures that it does not have.

    `all_steps` also counts other stages, and the steps before a resumption.
    """
    steps = result.steps if all_steps is None else all_steps
    part = result.steps if result.steps != steps else None
    rows = [
        ("steps", steps, "{:,}"),
        ("figures cover", part, "the last {:,} steps of dynamics"),
        ("mean temperature", result.temperature, "{:.2f} K"),
        ("mean pressure", result.pressure, "{:.1f} bar"),
        ("drift", result.drift, "{:.2e} kJ/mol/ps per atom"),
        ("time per step", result.us_per_step, "{:,.1f} µs"),
        ("speed", result.ns_per_day, "{:,.2f} ns/day"),
    ]
    return {name: form.format(value) for name, value, form in rows if value is not None}


def describe_timings(timings: Timings, atoms: int) -> dict[str, str]:
    """Return the rows of a table of timings."""
    rows = {phase: f"{time:10.1f} µs/step" for phase, time in timings.phases.items()}
    rows["pair-slot fill"] = f"{100 * timings.slot_fill:10.1f} %"
    for name, size in (("list memory", timings.list_bytes), ("GPU memory", timings.device_bytes)):
        if size is not None:
            rows[name] = f"{size / 1e6:10.1f} MB, {size / atoms:,.0f} bytes an atom"
    return rows

"""Lays a barostat out for its kernel."""

from typing import Any

import numpy as np

from jostle.dynamics import layouts
from jostle.dynamics.thermostats import default_interval
from jostle.forces.axes import Axes
from jostle.model.arrays import Floats
from jostle.model.barostats import (
    Barostat,
    BerendsenBarostat,
    CellRescale,
    Compressing,
    LangevinPiston,
    ParrinelloRahman,
)
from jostle.model.dynamics import Dynamics, MultipleTimeSteps
from jostle.model.errors import InputError
from jostle.model.units import BAR_PER_ENERGY_DENSITY

# Each kind, in the order of PressKind in barostat.h, and its default actions in one time constant.
# These must resolve the atoms' instant stiffness, which is 5 to 25 times the liquid's. The first
# three are GROMACS 2026's.
_KINDS: dict[type, int] = {
    CellRescale: 25,
    BerendsenBarostat: 25,
    ParrinelloRahman: 200,
    LangevinPiston: 25,
}
# For xx, yy, zz, xy, xz and yz: components with the same leader move together, and −1 stays put.
_LEADERS = {
    "isotropic": (0, 0, 0, -1, -1, -1),
    "semi-isotropic": (0, 0, 2, -1, -1, -1),
    "constant-area": (-1, -1, 2, -1, -1, -1),
    "flexible": (0, 1, 2, 3, 4, 5),
}


def has_inertia(barostat: Barostat | None) -> bool:
    """Say whether the box has a velocity, and so needs the pressure after each move too."""
    return isinstance(barostat, ParrinelloRahman | LangevinPiston)


def barostat_interval(dynamics: Dynamics) -> int:
    """Return the steps between two moves of the box, in whole cycles of multiple time steps.

    It is 0 without a barostat.
    """
    if (barostat := dynamics.barostat) is None:
        return 0
    cycle = dynamics.multiple_steps.long_range if dynamics.multiple_steps else 1
    actions = _KINDS[_kind_of(barostat)]
    usual = default_interval(_time_constant(barostat), actions, dynamics.timestep, cycle)
    if usual == 2 and isinstance(barostat, LangevinPiston):
        usual = 1  # every step needs the pressure anyway
    return max((barostat.interval or usual) // cycle, 1) * cycle


def count_pressure_steps(dynamics: Dynamics) -> int:
    """Return the number of steps whose mean pressure the barostat acts on.

    Impulses make bonds swing in time with the cycle of multiple time steps, so the pressure at one
    phase can be off by thousands of bar. Only the mean over a cycle obeys the virial theorem. In a
    cycle of two steps, a box with inertia sees both phases anyway, before and after its move, and
    that is enough for a slow force that is smooth.
    """
    if (steps := dynamics.multiple_steps) is None:
        return 1
    is_smooth = steps.splitting is not None and steps.short_range == 1 and not steps.slow_terms
    if is_smooth and steps.long_range == 2 and has_inertia(dynamics.barostat):
        return 1
    return steps.long_range


def press_record(dynamics: Dynamics, axes: Axes) -> Any:
    """Return the PRESS record, but for its bath, bodies and analytic virial."""
    barostat, steps = dynamics.barostat, dynamics.multiple_steps or MultipleTimeSteps(1)
    assert barostat is not None
    _require_alignment(barostat, axes)
    press = np.zeros((), layouts.PRESS)
    press["kind"] = list(_KINDS).index(_kind_of(barostat))
    press["time_constant"] = _time_constant(barostat)
    press["elapsed"] = barostat_interval(dynamics) * dynamics.timestep
    press["short_range"], press["long_range"] = steps.short_range, steps.long_range
    press["pressure"] = barostat.components("pressure") / BAR_PER_ENERGY_DENSITY
    press["surface_tension"] = barostat.surface_tension / BAR_PER_ENERGY_DENSITY
    yields = np.arange(6) < 3
    if isinstance(barostat, LangevinPiston):
        press["decay"] = barostat.decay
    else:
        press["compressibility"] = barostat.components("compressibility") * BAR_PER_ENERGY_DENSITY
        # A triangular box takes both halves of a symmetric shear, xy and yx, in one component.
        press["compressibility"][3:] *= 2
        yields = press["compressibility"] > 0
    press["leaders"] = np.where(yields, _LEADERS[barostat.shape], -1)
    return press


def starting_rates(piston: LangevinPiston) -> Floats:
    """Return its strain rates along x, y and z, as far as its shape allows them."""
    rates, leaders = np.broadcast_to(piston.strain_rate, 3), np.array(_LEADERS[piston.shape][:3])
    return np.array([rates[leaders == leader].mean() * (leader >= 0) for leader in leaders])


def _kind_of(barostat: Barostat) -> type:
    return next(kind for kind in _KINDS if isinstance(barostat, kind))


def _time_constant(barostat: Barostat) -> float:
    assert isinstance(barostat, Compressing | LangevinPiston)
    return barostat.period if isinstance(barostat, LangevinPiston) else barostat.coupling_time


def _require_alignment(barostat: Barostat, axes: Axes) -> None:
    """The kernel scales along the device's axes, so any that differ must be the user's."""
    distinct = {"isotropic": [], "flexible": [0, 1, 2]}.get(barostat.shape, [2])
    if (np.abs(np.diag(axes.rotation))[distinct] < 1 - 1e-12).any():
        need = "the first vector along x, and the second" if len(distinct) > 1 else "two vectors"
        raise InputError(
            f"A {barostat.shape} barostat needs a box with {need} in the xy plane.",
            "Rotate the system, or couple it isotropically.",
        )

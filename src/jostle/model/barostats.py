"""Barostats. Pressures are in bar, times in ps, and compressibilities in 1/bar."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal, get_args

import numpy as np

from jostle.model.arrays import Floats, Numbers
from jostle.model.checks import (
    finite_array,
    require_choice,
    require_positive,
    require_whole,
)
from jostle.model.errors import InputError
from jostle.model.fields import freeze_fields

Shape = Literal["isotropic", "semi-isotropic", "constant-area", "flexible"]


@dataclass(frozen=True)
class Barostat:
    """What all barostats have.

    Attributes:
        pressure: in bar: one number, one for each of x, y and z, or xx, yy, zz, xy, xz and yz.
        shape: how the box may change: all axes together; x and y together, and z; z alone; or each
            on its own. A "flexible" box also shears, where its compressibility has six values.
        surface_tension: in bar nm, summed over the interfaces. It lowers the pressure along x and
            y by its ratio to the height of the box.
        interval: in steps. By default every 100, or more often for a short time constant. Under
            multiple time steps it is rounded down to whole cycles, and is at least one.
    """

    pressure: Numbers = 1.0
    _: KW_ONLY
    shape: Shape = "isotropic"
    surface_tension: float = 0.0
    interval: int | None = None

    def __post_init__(self) -> None:
        freeze_fields(self)
        require_choice(self, "shape", get_args(Shape))
        require_positive(self, "interval")
        require_whole(self, "interval")
        finite_array(self.surface_tension, (), "A surface tension")
        if self.surface_tension and self.shape in ("isotropic", "constant-area"):
            raise InputError(f"A surface tension cannot act on a box that is {self.shape}.")
        self.components("pressure")

    def components(self, name: str) -> Floats:
        """Return an attribute as xx, yy, zz, xy, xz and yz."""
        given, description = getattr(self, name), f"{type(self).__name__}.{name}"
        values = np.zeros(6)
        count = 6 if np.size(given) == 6 else 3
        values[:count] = finite_array(given, (count,), description)
        tied = {"isotropic": 3, "semi-isotropic": 2}.get(self.shape, 1)
        if np.ptp(values[:tied]) or (self.shape != "flexible" and values[3:].any()):
            raise InputError(f"{description} does not suit a box that is {self.shape}.")
        return values


@dataclass(frozen=True)
class Compressing(Barostat):
    """A barostat that is told how soft the system is.

    Attributes:
        coupling_time: in ps.
        compressibility: in 1/bar, laid out as `pressure` is. An axis with none keeps its length.
    """

    coupling_time: float = 5.0
    _: KW_ONLY
    compressibility: Numbers = 4.5e-5

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "coupling_time")
        values = self.components("compressibility")
        if values.min() < 0 or values.max() == 0:
            raise InputError(f"{type(self).__name__}.compressibility must be positive.")


@dataclass(frozen=True)
class CellRescale(Compressing):
    """Stochastic cell rescaling (Bernetti and Bussi, 2020), as warm as the first thermostat."""


@dataclass(frozen=True)
class BerendsenBarostat(Compressing):
    """Weak coupling (Berendsen and others, 1984). It damps fluctuations, and gives no ensemble."""


@dataclass(frozen=True)
class ParrinelloRahman(Compressing):
    """Parrinello and Rahman's (1981) box with inertia. GROMACS's period is the `coupling_time`."""


@dataclass(frozen=True)
class LangevinPiston(Barostat):
    """The Langevin piston (Feller and others, 1995), with NAMD's `period` and `decay` time.

    Attributes:
        period: of the piston's oscillation, in ps.
        decay: the time over which friction damps that, in ps.
        temperature: of the piston, in K; by default, the first thermostat's.
        strain_rate: its starting velocity along x, y and z, in 1/ps.
    """

    period: float = 0.2
    decay: float = 0.1
    _: KW_ONLY
    temperature: float | None = None
    strain_rate: Numbers = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "period", "decay", "temperature")
        finite_array(self.strain_rate, (3,), "LangevinPiston.strain_rate")

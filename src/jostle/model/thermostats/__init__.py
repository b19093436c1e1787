"""Thermostats. Temperatures are in K, times in ps and intervals in steps.

Each acts on its `atoms` (indices, or a flag for each atom), or by default on all. Those that scale
velocities act every `interval` steps: by default every 100, or more often for a short time.
Each of them has a file in this folder, with its rule; scaling.py says what that owes.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np

from jostle.model.arrays import Numbers
from jostle.model.checks import (
    require_not_negative,
    require_positive,
    require_whole,
    store_array,
    store_indices,
)
from jostle.model.errors import InputError
from jostle.model.fields import freeze_fields


@dataclass(frozen=True)
class Annealing:
    """A temperature that runs in straight lines between points, and is level beyond them.

    A `periodic` one starts again at each multiple of its last time.
    """

    times: Sequence[float]
    temperatures: Sequence[float]
    _: KW_ONLY
    periodic: bool = False

    def __post_init__(self) -> None:
        freeze_fields(self)
        times = store_array(self, "times", (np.size(self.times),))
        temperatures = store_array(self, "temperatures", times.shape)
        if not len(times) or (np.diff(times) < 0).any() or (temperatures < 0).any():
            raise InputError("Annealing needs times in order, and no temperature below zero.")
        if self.periodic and times[-1] <= 0:
            raise InputError("Periodic annealing needs a last time above zero.")
        object.__setattr__(self, "times", tuple(times.tolist()))
        object.__setattr__(self, "temperatures", tuple(temperatures.tolist()))

    def at(self, time: float) -> float:
        """Return the temperature at a time."""
        time = time % self.times[-1] if self.periodic else time
        return float(np.interp(time, self.times, self.temperatures))


@dataclass(frozen=True)
class Thermostat:
    """What all thermostats have.

    Attributes:
        is_canonical: it samples the canonical ensemble, as replica exchange needs.
        is_random: it draws random numbers.
    """

    temperature: float | Annealing
    _: KW_ONLY
    atoms: Numbers | None = None

    is_canonical: ClassVar[bool] = False
    is_random: ClassVar[bool] = False

    def __post_init__(self) -> None:
        freeze_fields(self)
        if not isinstance(self.temperature, Annealing):
            require_not_negative(self, "temperature")
        if self.atoms is not None:
            store_indices(self, "atoms")

    @property
    def schedule(self) -> Annealing:
        """The temperature as a function of time."""
        target = self.temperature
        return target if isinstance(target, Annealing) else Annealing([0], [target])


@dataclass(frozen=True)
class Langevin(Thermostat):
    """Langevin dynamics. `friction`, in 1/ps, is one number, or one for each of its atoms."""

    friction: Numbers = 1.0

    is_canonical = is_random = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if np.ndim(self.friction) == 0:
            require_not_negative(self, "friction")
        elif (store_array(self, "friction", (np.size(self.friction),)) < 0).any():
            raise InputError("Langevin.friction cannot be negative.")


@dataclass(frozen=True)
class DrudeLangevin(Langevin):
    """Langevin dynamics with two baths (Jiang and others, 2011).

    Each Drude particle and its parent have their centre of mass at `temperature`, with the
    parent's friction. The relative motion of every such pair is at `drude_temperature`.
    """

    _: KW_ONLY
    drude_temperature: float = 1.0
    drude_friction: float = 20.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_not_negative(self, "drude_temperature", "drude_friction")


@dataclass(frozen=True)
class Periodic(Thermostat):
    """A thermostat that acts every `interval` steps."""

    _: KW_ONLY
    interval: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "interval")
        require_whole(self, "interval")


@dataclass(frozen=True)
class Reassign(Periodic):
    """Draws new velocities from the Maxwell distribution."""

    is_canonical = is_random = True

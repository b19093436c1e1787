"""What the update needs to move Drude particles with their parents' groups."""

import math
from typing import Any

import numpy as np

from jostle.backends.launch import address_of
from jostle.dynamics.groups import Groups
from jostle.dynamics.thermostats import langevin_kick
from jostle.forces.state import DeviceState
from jostle.model.dynamics import Dynamics
from jostle.model.errors import InputError
from jostle.model.thermostats import DrudeLangevin, Langevin, Reassign
from jostle.model.units import BOLTZMANN


class Oscillators:
    """The Drude particles that move. There may be none.

    Attributes:
        kinetic_column: sums the kinetic energy of their motion relative to their parents.
    """

    def __init__(self, state: DeviceState, groups: Groups) -> None:
        self._state, self._count = state, len(groups.oscillators)
        particles = np.full(len(state.system) if self._count else 1, -1)
        particles[groups.oscillators[:, 0]] = groups.oscillators[:, 1]
        self._particles = state.backend.upload(particles, np.int32)
        self.kinetic_column = state.reserve_totals(bool(self._count))

    def __len__(self) -> int:
        return self._count

    def arguments(self, dynamics: Dynamics) -> dict[str, Any]:
        """Return the kernel arguments for these settings, or refuse them."""
        drude, values = self._state.system.drude, [0.0] * 4
        if (cold := _cold_bath(dynamics, drude is not None)) is not None:
            damping = -math.expm1(-cold.drude_friction * dynamics.timestep)
            values[:2] = damping, langevin_kick(cold.drude_temperature, damping)
        if drude is not None:
            wall = drude.wall if drude.wall_stiffness is None else math.inf
            values[2:] = wall, BOLTZMANN * drude.wall_temperature
        real = self._state.backend.arithmetic.real
        fields = [("particles", np.uintp), ("reals", real, 4), ("kinetic_column", "i4")]
        record = address_of(self._particles), values, self.kinetic_column
        return {
            "oscillators": np.array(record, np.dtype(fields, align=True)),  # see oscillator.h
            "drude_particles": self._particles,
        }


def _cold_bath(dynamics: Dynamics, has_particles: bool) -> DrudeLangevin | None:
    """Return the thermostat of the relative motion, if there is one."""
    cold = [each for each in dynamics.thermostats if isinstance(each, DrudeLangevin)]
    if cold and not has_particles:
        raise InputError("DrudeLangevin needs Drude particles.", "Use Langevin.")
    others = [each for each in dynamics.thermostats if not isinstance(each, Langevin | Reassign)]
    if has_particles and dynamics.thermostats and (others or len(cold) != 1):
        name = type([*others, *dynamics.thermostats][0]).__name__
        raise InputError(
            f"{name} cannot keep Drude particles cold."
            if len(cold) < 2
            else "There can be only one DrudeLangevin.",
            "Use one DrudeLangevin, with no thermostat that scales velocities, or none at all.",
        )
    return cold[0] if cold else None

"""What a thermostat that scales velocities is given, and what it owes."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from jostle.model.arrays import Numbers
from jostle.model.thermostats import Periodic

# The numbers that a thermostat can remember. Checkpoints have a row of this length for each.
MEMORY_SIZE = 12


@dataclass(frozen=True, kw_only=True)
class BathStep:
    """One action of a thermostat on its atoms. Energies are in kJ/mol, and times in ps.

    Attributes:
        kinetic, freedom: the atoms' kinetic energy and degrees of freedom, both above zero.
        thermal_energy: kT, at this moment of any annealing.
        time_constant: the thermostat's own, which unlike its other settings is not compiled in.
        elapsed: the time since the last action.
        ends_interval: for one that `acts_every_step`, whether this step ends its interval.
        normal: a unit Gaussian.
        chi_squared: the sum of the squares of `freedom` − 1 others.
        memory: assign to its items to keep them for the next action. They start at zero.
    """

    kinetic: Numbers
    freedom: Numbers
    thermal_energy: Numbers
    time_constant: Numbers
    elapsed: Numbers
    ends_interval: Numbers
    normal: Numbers
    chi_squared: Numbers
    memory: list[Numbers]

    @property
    def target(self) -> Numbers:
        """The mean kinetic energy at the thermostat's temperature."""
        return self.freedom * self.thermal_energy / 2


class Scaling(Periodic, ABC):
    """A thermostat that scales all its atoms' velocities by one factor.

    Attributes:
        actions: how many fit into its time constant, by default. A decay needs 5, as in GROMACS.
        acts_every_step: whatever its interval.
    """

    actions: ClassVar[int] = 5
    acts_every_step: ClassVar[bool] = False

    @property
    def time_constant(self) -> float:
        """The time that it takes to act, in ps."""
        return math.inf

    @abstractmethod
    def factor(self, bath: BathStep) -> Numbers:
        """Return the factor on the kinetic energy. It is traced, as an energy function is."""

"""Plain rescaling of the velocities."""

from dataclasses import dataclass

import numpy as np

from jostle.model.arrays import Numbers
from jostle.model.thermostats.scaling import BathStep, Scaling


@dataclass(frozen=True)
class Rescale(Scaling):
    """Scales velocities by √(temperature / its mean since the last time), as NAMD does."""

    acts_every_step = True

    def factor(self, bath: BathStep) -> Numbers:
        """It remembers a sum and a count, in the two places that a Nosé-Hoover chain leaves."""
        total, count = bath.memory[-2] + bath.kinetic, bath.memory[-1] + 1
        bath.memory[-2:] = (np.where(bath.ends_interval, 0, kept) for kept in (total, count))
        return np.where(bath.ends_interval, bath.target * count / total, 1)

"""Berendsen's thermostat."""

from dataclasses import dataclass

import numpy as np

from jostle.model.arrays import Numbers
from jostle.model.checks import require_not_negative
from jostle.model.thermostats.scaling import BathStep, Scaling


@dataclass(frozen=True)
class Berendsen(Scaling):
    """Weak coupling (Berendsen and others, 1984). It damps fluctuations, and gives no ensemble."""

    coupling_time: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_not_negative(self, "coupling_time")

    @property
    def time_constant(self) -> float:
        return self.coupling_time

    def factor(self, bath: BathStep) -> Numbers:
        """As in GROMACS, velocities change by a factor between 0.8 and 1.25."""
        way = bath.elapsed / np.maximum(bath.time_constant, bath.elapsed)
        return np.clip(1 + way * (bath.target / bath.kinetic - 1), 0.8**2, 1.25**2)

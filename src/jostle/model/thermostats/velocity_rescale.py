"""Stochastic velocity rescaling."""

from dataclasses import dataclass

import numpy as np

from jostle.model.arrays import Numbers
from jostle.model.checks import require_not_negative
from jostle.model.thermostats.scaling import BathStep, Scaling


@dataclass(frozen=True)
class VelocityRescale(Scaling):
    """Stochastic velocity rescaling (Bussi, Donadio and Parrinello, 2007)."""

    coupling_time: float = 1.0

    is_canonical = is_random = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require_not_negative(self, "coupling_time")

    @property
    def time_constant(self) -> float:
        return self.coupling_time

    def factor(self, bath: BathStep) -> Numbers:
        """Their equation A7."""
        kept = np.where(bath.time_constant > 0, np.exp(-bath.elapsed / bath.time_constant), 0)
        share = (1 - kept) * bath.thermal_energy / 2
        along = np.sqrt(kept * bath.kinetic) + np.sqrt(share) * bath.normal
        return (along**2 + share * bath.chi_squared) / bath.kinetic

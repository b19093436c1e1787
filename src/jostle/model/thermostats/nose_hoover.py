"""The Nosé-Hoover chain."""

import math
from dataclasses import KW_ONLY, dataclass

import numpy as np

from jostle.model.arrays import Numbers
from jostle.model.checks import require_choice, require_positive
from jostle.model.errors import InputError
from jostle.model.thermostats.scaling import BathStep, Scaling

# GROMACS's default, and all the room that checkpoints have for one.
LONGEST_CHAIN = 10


@dataclass(frozen=True)
class NoseHoover(Scaling):
    """A Nosé-Hoover chain (Martyna, Klein and Tuckerman, 1992), with GROMACS's `period`."""

    period: float = 2.0
    _: KW_ONLY
    chain_length: int = 1

    is_canonical = True
    actions = 20  # an oscillator needs more than a decay; GROMACS takes as many

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "period")
        require_choice(self, "chain_length", range(1, LONGEST_CHAIN + 1))
        if min(self.schedule.temperatures) <= 0:
            raise InputError("Nosé-Hoover coupling needs a temperature above zero.")

    @property
    def time_constant(self) -> float:
        return self.period

    def factor(self, bath: BathStep) -> Numbers:
        """A symmetric step: down the chain, the scaling, and up again (Martyna and others, 1996).

        It remembers each link's velocity.
        """
        velocities, links = bath.memory, range(int(self.chain_length))
        stiffness = (2 * math.pi / bath.time_constant) ** 2

        def accelerate(link: int, kinetic: Numbers) -> None:
            if link == 0:
                force = stiffness * (kinetic / bath.target - 1)
            else:
                force = velocities[link - 1] ** 2 * (bath.freedom if link == 1 else 1) - stiffness
            drag = np.exp(-velocities[link + 1] * bath.elapsed / 4) if link + 1 in links else 1
            velocities[link] = (velocities[link] * drag + force * bath.elapsed / 2) * drag

        for link in reversed(links):
            accelerate(link, bath.kinetic)
        factor = np.exp(-2 * velocities[0] * bath.elapsed)
        for link in links:
            accelerate(link, factor * bath.kinetic)
        return factor

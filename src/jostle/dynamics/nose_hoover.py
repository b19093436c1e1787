"""GROMACS's leapfrog discretisation of the Nosé-Hoover thermostat."""

import math
from dataclasses import dataclass

from jostle.model.arrays import Numbers
from jostle.model.thermostats.nose_hoover import NoseHoover
from jostle.model.thermostats.scaling import BathStep, Scaling


@dataclass(frozen=True)
class LeapfrogNoseHoover(NoseHoover):
    """One link, whose friction ξ acts implicitly in the step that follows each update of it.

        ξ ← ξ + Δt (2π/period)² (K/K₀ − 1)
        v ← [(1 − φ) v + F dt/m] / (1 + φ),  φ = ξ Δt/2

    Δt is the coupling interval, and K the kinetic energy of the last half step. The second line
    is `ImplicitFriction` in step.h, so `factor` serves only to count the thermostat's work.
    """

    def factor(self, bath: BathStep) -> Numbers:
        """Update ξ, which is the first item of the memory."""
        bath.memory[0], factor = update_friction(
            bath.memory[0], bath.kinetic / bath.target, bath.time_constant, bath.elapsed
        )
        return factor


def update_friction(
    friction: Numbers, temperature_ratio: Numbers, period: Numbers, elapsed: Numbers
) -> tuple[Numbers, Numbers]:
    """Return the next ξ, in 1/ps, and its factor on the kinetic energy of free atoms."""
    friction = friction + elapsed * (2 * math.pi / period) ** 2 * (temperature_ratio - 1)
    return friction, ((2 - friction * elapsed) / (2 + friction * elapsed)) ** 2


def select_leapfrog_form(thermostat: Scaling) -> Scaling:
    """Return `thermostat`, or its leapfrog form if it is a Nosé-Hoover chain of one link."""
    if type(thermostat) is NoseHoover and thermostat.chain_length == 1:
        return LeapfrogNoseHoover(**vars(thermostat))
    return thermostat

"""Thermal velocities."""

import numpy as np

from jostle.model.arrays import Floats
from jostle.model.conversion import convert_count, convert_number
from jostle.model.drude import DrudeParticles, joint_masses
from jostle.model.units import BOLTZMANN


def maxwell_velocities(
    masses: Floats, temperature: float, seed: int | None = None, drude: DrudeParticles | None = None
) -> Floats:
    """Draw velocities (nm/ps) for free atoms at `temperature` (K), with no total momentum.

    Particles without mass stay at rest. A Drude particle moves as one with its parent.
    """
    temperature = convert_number(temperature, "temperature", minimum=0)
    seed = None if seed is None else convert_count(seed, "seed")
    velocities = np.random.default_rng(seed).standard_normal((len(masses), 3))
    masses = joint_masses(masses, drude)
    moving = masses > 0
    velocities[moving] *= np.sqrt(BOLTZMANN * temperature / masses[moving])[:, None]
    velocities = (velocities - masses @ velocities / masses.sum()) * moving[:, None]
    if drude is not None:
        velocities[drude.particles] = velocities[drude.parents]
    return np.asarray(velocities)

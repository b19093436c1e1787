"""The parameters of an implicit solvent, for atoms whose files give none."""

import math

import numpy as np

from jostle.model.arrays import Floats
from jostle.model.element_inference import compute_natural_masses
from jostle.model.errors import InputError
from jostle.model.system import System

# NAMD's radii (nm) and screening factors. Each applies below its mass (u); the last, to the rest.
_RADII = {
    2.5: 0.120, 5.47: 0.140, 7.98: 0.182, 11.41: 0.213, 13.01: 0.170, 15.0: 0.155, 19.58: 0.150,
    21.58: 0.154, 23.64: 0.227, 25.64: 0.173, 27.53: 0.251, 29.53: 0.210, 31.52: 0.185,
    33.76: 0.180, 37.28: 0.170, 39.29: 0.275, 49.09: 0.188, 61.12: 0.163, 64.46: 0.140,
    67.55: 0.139, 71.18: 0.187, 73.78: 0.219, 76.94: 0.185, 79.43: 0.190, 81.85: 0.185,
    95.11: 0.202, 107.14: 0.163, 110.14: 0.172, 113.61: 0.158, 116.76: 0.193, 120.24: 0.217,
    124.33: 0.209, 127.25: 0.198, 129.45: 0.206, 163.19: 0.216, 196.02: 0.175, 198.78: 0.166,
    202.49: 0.155, 205.79: 0.196, 222.61: 0.202, math.inf: 0.150,
}  # fmt: skip
_SCREENING = {
    1.5: 0.85, 12.5: 0.72, 14.5: 0.79, 16.5: 0.85, 19.5: 0.88, 31.5: 0.86, 32.5: 0.96,
    math.inf: 0.80,
}  # fmt: skip


def assign_born_parameters(system: System) -> tuple[Floats, Floats]:
    """Return each atom's intrinsic radius (nm) and screening factor.

    They are `System.born_radii` and `System.born_screening`, or else NAMD's values for the element.
    """
    radii, screening = system.born_radii, system.born_screening
    if radii is not None and screening is not None:
        return radii, screening
    if radii is None and not system.masses.all():
        raise InputError("Virtual sites have no Born radius.", "Give System.born_radii.")
    default_radii, default_screening = look_up_born_parameters(compute_natural_masses(system))
    return (
        default_radii if radii is None else radii,
        default_screening if screening is None else screening,
    )


def look_up_born_parameters(masses: Floats) -> tuple[Floats, Floats]:
    """Return the radius (nm) and the screening factor that NAMD's tables give to each mass."""
    radii, screening = (
        np.array(list(table.values()))[np.searchsorted(list(table), masses, "right")]
        for table in (_RADII, _SCREENING)
    )
    return radii, screening

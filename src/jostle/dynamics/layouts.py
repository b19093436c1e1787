"""The records that the host and the dynamics kernels both read."""

from typing import Any

import numpy as np

from jostle.backends.source import constants, struct
from jostle.model.thermostats.scaling import MEMORY_SIZE

# The thermostats that scale velocities, and the parts that they and the momentum groups make.
# Kernels keep sums for this many in each thread's own memory.
MOST_BATHS, MOST_PARTS = 64, 64

# Where each tensor or vector starts among the whole-system sums.
COLUMNS = np.dtype(
    [
        (name, "i4")
        for name in (
            *("virial", "slow_virial", "short_virial", "work", "hidden"),
            *("constraint_virial", "group_virial", "momentum_flux", "kinetic", "momentum"),
            "impulse_virial",  # what impulses add to the constraints' virial
        )
    ]
)
# A thermostat. Its target is a run of (time, kT) points.
BATH = np.dtype(
    [
        ("first_point", "i4"),
        ("point_count", "i4"),
        ("cycle", "f8"),  # of periodic annealing; 0 for none
        # The rest is for one that scales velocities.
        ("freedom", "f8"),
        ("time_constant", "f8"),
        ("interval", "i8"),
        ("friction_time", "f8"),  # Δt/2 of a LeapfrogNoseHoover; 0 for any other
        ("kind", "i8"),  # see thermostat_rules.py
    ]
)
# The atoms that share a thermostat and a momentum group. Either may be −1, for none.
PART = np.dtype([("bath", "i4"), ("momentum_group", "i4"), ("mass", "f8")])
# A barostat. Tensors are xx, yy, zz, xy, xz, yz, and pressures are in kJ/mol/nm³.
PRESS = np.dtype(
    [
        ("kind", "i4"),
        ("bath", "i4"),  # whose temperature it has
        ("leaders", "i4", 6),  # components with the same leader move together; −1 stays put
        ("pressure", "f8", 6),
        ("compressibility", "f8", 6),
        ("surface_tension", "f8"),
        ("elapsed", "f8"),  # between two actions
        ("time_constant", "f8"),
        ("decay", "f8"),
        ("short_range", "i4"),  # the intervals of the multiple time steps
        ("long_range", "i4"),
        ("bodies", "f8"),  # that it moves
        ("translation_fraction", "f8"),  # of the degrees of freedom, those of the bodies' centres
        ("analytic_virial", "f8"),  # see AnalyticTerm.virial
    ]
)
# What coupling remembers from step to step; see State.
MEMORY = np.dtype(
    [
        ("baths", "f8", (MOST_BATHS, MEMORY_SIZE)),
        ("rate", "f8", 6),
        ("last_strain", "f8", 6),
        ("excess_variance", "f8"),  # see PressStep::relax
        ("cycle_pressure", "f8", 6),  # see sum_cycle_pressure in coupling.cpp
        ("cycle_steps", "f8"),
    ]
)
# ImplicitFriction, in step.h.
IMPLICIT_FRICTION = np.dtype([("tables", np.uintp, 4), ("interval", "i8")])
# Constraints, in group.h.
CONSTRAINTS = np.dtype([("kinds", "i4", (6, 3)), ("tables", np.uintp, 4)])
# Networks, in patch.h.
NETWORKS = np.dtype([("counts", "i4", 4), ("tables", np.uintp, 9)])


def sample(totals_width: int) -> np.dtype[Any]:
    """Return the record of one sampled step."""
    return np.dtype(
        [
            ("step", "i8"),
            ("work", "f8"),
            ("vectors", "f8", (3, 3)),
            ("strain_rate", "f8", 3),
            ("bath_kinetic", "f8", MOST_BATHS),
            ("totals", "f8", totals_width),
        ]
    )


def header(totals_width: int) -> str:
    """Return the C++ of these records."""
    records = {
        "Sample": sample(totals_width),
        "Columns": COLUMNS,
        "Bath": BATH,
        "Part": PART,
        "Press": PRESS,
        "Memory": MEMORY,
    }
    limits = constants(MOST_BATHS=MOST_BATHS, MOST_PARTS=MOST_PARTS)
    return limits + "".join(struct(name, layout) for name, layout in records.items())

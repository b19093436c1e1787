"""Finds a first point whose energy and forces are finite."""

import logging
import math
from collections.abc import Callable

import numpy as np

from jostle.dynamics.minimizer.landscape import Landscape
from jostle.model.arrays import Integers
from jostle.model.errors import SimulationError

_log = logging.getLogger("jostle")

# In nm. Nudges double in size. Fixed-point sums need two oxygens to be 0.07 nm apart.
_FIRST_NUDGE, _LONGEST_NUDGE = 0.001, 0.032
# A random walk of this many of the longest nudges goes about an atom's width.
_MOST_NUDGES = 100


def find_footing(landscape: Landscape, seed: int, describe: Callable[[int], str]) -> None:
    """Make the start the base, after nudging at random the atoms whose forces are not finite.

    Constraint groups move whole. `describe` names a stored atom.
    """
    point = landscape.evaluate(0)
    if point.failure is not None:
        raise SimulationError(
            f"In the starting structure, {point.failure.cause(describe(point.failure.atom))}.",
            "Check that the coordinates belong to this topology, in its order.",
        )
    landscape.accept(point)
    if point.energy < math.inf:
        return
    generator, groups = np.random.default_rng(seed), landscape.groups
    starts, sizes, moves = groups.starts, groups.sizes, groups.moves
    offenders = first_offenders = landscape.overflowed()
    nudged, size = np.zeros_like(moves), _FIRST_NUDGE
    for _ in range(_MOST_NUDGES):
        chosen = np.repeat(np.logical_or.reduceat(offenders, starts), sizes)
        if not offenders.any():  # a listed pair that coincides has an energy, but no force
            chosen, size = moves, _FIRST_NUDGE
        if not (chosen := chosen & moves).any():
            break
        shifts = generator.normal(size=(len(sizes), 3))
        shifts *= size / np.linalg.norm(shifts, axis=1, keepdims=True)
        landscape.aim_along(np.repeat(shifts, sizes, axis=0) * chosen[:, None])
        point = landscape.evaluate(1)
        if point.failure is not None:
            size /= 2
            continue
        landscape.accept(point)
        nudged |= chosen
        if point.energy < math.inf:
            _log.warning(
                "Atoms overlap, so that %s was not finite. %d atoms were nudged at random.",
                _name_cause(first_offenders, describe),
                nudged.sum(),
            )
            return
        offenders, size = landscape.overflowed(), min(2 * size, _LONGEST_NUDGE)
    raise SimulationError(
        f"Cannot minimise: {_name_cause(offenders, describe)} is not finite, and nudging the atoms "
        "did not help.",
        "Look for fixed atoms that overlap, and for a potential that is not defined everywhere.",
    )


def _name_cause(offenders: Integers, describe: Callable[[int], str]) -> str:
    return f"the force on {describe(int(offenders.argmax()))}" if offenders.any() else "the energy"

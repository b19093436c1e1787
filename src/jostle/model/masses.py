"""Hydrogen mass repartitioning."""

import logging
from collections.abc import Callable

import numpy as np

from jostle.model.arrays import Floats, Integers
from jostle.model.conversion import convert_number
from jostle.model.errors import InputError

_log = logging.getLogger("jostle")


def repartitioned_masses(
    masses: Floats, links: Integers, factor: float, describe: Callable[[int], str]
) -> Floats:
    """Raise each mass to at least `factor` times the smallest, at the cost of its bonded atom.

    `links` are the bonded pairs, and `describe` names an atom for a message.
    """
    if convert_number(factor, "factor") < 1:
        raise InputError(f"The factor for repartitioning masses must be at least 1, not {factor}.")
    least = factor * masses[masses > 0].min()
    is_light = (masses > 0) & (masses < least)
    # A link between two light atoms, such as the H-H side of a water, has no mass to give.
    pairs = np.concatenate([links, links[:, ::-1]])
    receivers, donors = pairs.T
    pairs = pairs[is_light[receivers] & (masses[donors] >= least)]
    takers, givers = np.unique(pairs, axis=0).T
    partners = np.bincount(takers, minlength=len(masses))
    for atom in np.flatnonzero(partners > 1)[:1].tolist():
        raise InputError(
            f"The mass of {describe(atom)} is below {least:g} u, but it is bonded to several "
            "atoms that could make up the difference.",
            "Use a smaller factor, or set the masses yourself.",
        )
    result = masses - np.bincount(givers, least - masses[takers], minlength=len(masses))
    result[takers] = least
    for atom in givers[result[givers] < least][:1]:
        raise InputError(
            f"Repartitioning would leave {describe(atom)} with {result[atom]:g} u, which is "
            f"below the {least:g} u of the atoms that it gives to.",
            "Use a smaller factor. The masses may be repartitioned already.",
        )
    if len(left := np.flatnonzero(is_light & (partners == 0))):
        _log.warning(
            "%d light atoms, such as %s, have no heavier atom bonded to them, and keep their mass.",
            len(left),
            describe(int(left[0])),
        )
    return result

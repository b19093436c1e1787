"""Seeds for runs that give none, and for runs that come from one deck."""

import secrets

import numpy as np

# A seed that is logged can then be written into a deck, for this program or for another.
_BITS = 31


def fresh_seed() -> int:
    """Return a seed that no other run is likely to have."""
    return secrets.randbits(_BITS)


def derived_seed(seed: int, number: int) -> int:
    """Return the seed of one of a deck's replicas or windows. Number 0 keeps the deck's own.

    With seed + number, the calculations of the seeds 1 and 2 would have their noise in common.
    """
    if number == 0:
        return seed
    return int(np.random.SeedSequence([seed, number]).generate_state(1)[0]) >> (32 - _BITS)

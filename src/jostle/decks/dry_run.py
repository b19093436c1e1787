"""Sets up a deck's simulation without a device, so that a check refuses what a run would."""

from contextlib import closing
from dataclasses import replace

from jostle.backends.base import Arithmetic
from jostle.backends.dry_run import DryRunBackend
from jostle.decks.deck import Deck
from jostle.dynamics.engine import Engine


def check_setup(deck: Deck) -> None:
    """Raise the `InputError` that making a `Simulation` of `deck` would raise."""
    dynamics = replace(deck.dynamics, constrain_start=False)
    with closing(DryRunBackend(Arithmetic())) as backend:
        Engine(backend, deck.system, deck.nonbonded, dynamics)

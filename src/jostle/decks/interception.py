"""Stands between a deck's script and its driver, to see or change what the script asks for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import cast

from jostle.decks.deck import Deck
from jostle.decks.driver import Driver


def intercepted(
    deck: Deck, change_stage: Callable[[Deck], Deck], change_name: Callable[[str], str] = str
) -> Deck:
    """Return a deck whose script, if it has one, passes its requests through these functions.

    `change_stage` is given every stage, even those that a resumed run passes over. `change_name`
    is given the name of each state that is written.
    """
    if (script := deck.script) is None:
        return deck

    def drive(driver: Driver) -> None:
        script(cast(Driver, _Interceptor(driver, change_stage, change_name)))

    return replace(deck, script=drive)


@dataclass
class _Interceptor:
    driver: Driver
    change_stage: Callable[[Deck], Deck]
    change_name: Callable[[str], str]

    def perform(self, stage: Deck) -> None:
        self.driver.perform(self.change_stage(stage))

    def write_state(self, name: str) -> None:
        self.driver.write_state(self.change_name(name))

    def __getattr__(self, name: str) -> object:
        return getattr(self.driver, name)

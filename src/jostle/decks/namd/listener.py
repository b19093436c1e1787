"""What an interpreter asks of the program that a deck drives, and the answers of a real run."""

import logging
from collections.abc import Callable, Generator
from typing import Protocol

from jostle.decks.driver import Driver
from jostle.decks.namd.options import Entry, Refusal
from jostle.formats.text import Place

_log = logging.getLogger("jostle")

# Yields each keyword and each of NAMD's commands, and is sent its result. Tcl's own `exit` comes
# too, and so does `cd`, with the folder that it has entered.
Commands = Generator[tuple[list[str], Place], str, None]

_MOST_LINES_SHOWN = 200


class Listener(Protocol):
    """Hears what a deck does outside Tcl. An exception ends the deck, whatever it would `catch`."""

    def permit(self, action: str, place: Place) -> bool:
        """Raise unless the deck may "open a pipe", say. False discards what it writes to a file."""

    def act(self, action: str, place: Place, perform: Callable[[], str]) -> str:
        """Return the outcome of `exec` or of a change by `file`, which `perform` brings about."""

    def consult(self) -> None:
        """Hear that the deck looks at a file."""

    def show(self, line: str) -> None:
        """Pass on a line that the deck has printed."""


def forbidden(action: str, place: Place) -> Refusal:
    """Return the error for a side effect that has not been allowed."""
    return Refusal(
        Entry(action, "", place),
        f"The deck tries to {action}, which is refused by default.",
        "If you trust the deck, give --allow-exec (allow_exec=True in Python).",
    )


class Surroundings:
    """Lets a deck print and, with `allow_exec`, act.

    Attributes:
        outcomes: of each `act` before the simulation starts.
        driver: that of the simulation, once it has started.
    """

    def __init__(self, allow_exec: bool) -> None:
        self.outcomes: list[str] = []
        self.driver: Driver | None = None
        self._allow_exec = allow_exec
        self._lines_shown, self._step = 0, -1

    def permit(self, action: str, place: Place) -> bool:
        if not self._allow_exec:
            raise forbidden(action, place)
        return True

    def act(self, action: str, place: Place, perform: Callable[[], str]) -> str:
        self.permit(action, place)
        if self.driver is not None:
            return self.driver.once(perform)
        self.outcomes.append(perform())
        return self.outcomes[-1]

    def consult(self) -> None:
        pass

    def show(self, line: str) -> None:
        if self.driver is not None and self.driver.step != self._step:
            self._lines_shown, self._step = 0, self.driver.step
        self._lines_shown += 1
        if self._lines_shown <= _MOST_LINES_SHOWN:
            text = "".join(c if c.isprintable() else " " for c in line[:1000])
            _log.info("The deck prints: %s", text.rstrip())
        elif self._lines_shown == _MOST_LINES_SHOWN + 1:
            _log.info("The rest of what the deck prints at this step is left out.")

"""Follows a deck to its end with no simulation and no side effects, to find its mistakes early."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from jostle.decks.deck import Deck
from jostle.decks.namd.listener import forbidden
from jostle.decks.namd.options import Refusal, give_up
from jostle.formats.text import Place
from jostle.model.errors import InputError
from jostle.model.results import Energies

LONGEST_REHEARSAL = 10.0  # s
_SUCCESS = "0 {} NONE"


class Unrehearsable(Exception):
    """What the deck does next cannot be pretended. The message says why."""


class Rehearsal:
    """Stands in for both the driver and the surroundings of a deck.

    `outcomes` are those of what the deck has really done before its simulation starts. Without
    `allow_exec`, `refuse` is given each side effect.

    Attributes:
        first: the first stage.
        steps: of all the stages.
        is_plain: whether the deck has done nothing but perform one stage.
    """

    def __init__(
        self,
        outcomes: Sequence[str],
        *,
        allow_exec: bool,
        refuse: Callable[[Refusal], None] = give_up,
    ) -> None:
        self.step = self.steps = 0
        self.first: Deck | None = None
        self.is_plain, self._is_in_doubt = True, False
        self._outcomes, self._allow_exec, self._refuse = iter(outcomes), allow_exec, refuse
        self._deadline: float | None = None

    def start(self, step: int) -> None:
        """Hear that the simulation starts."""
        self.step, self._deadline = step, time.monotonic() + LONGEST_REHEARSAL

    def check_time(self) -> None:
        """End a rehearsal that has used up its time, as that of an endless deck will."""
        if self._is_late():
            raise Unrehearsable(f"It was still going after {LONGEST_REHEARSAL:g} s.")

    @contextmanager
    def pause_clock(self) -> Iterator[None]:
        """Exclude the time spent in the block from `LONGEST_REHEARSAL`."""
        start = time.monotonic()
        try:
            yield
        finally:
            if self._deadline is not None:
                self._deadline += time.monotonic() - start

    def guess(self) -> None:
        """Hear that the deck has been given an answer that a real run might not give."""
        self.is_plain, self._is_in_doubt = False, True

    def excuse(self, error: InputError | Unrehearsable) -> str:
        """Raise an error that a real run would meet too. For any other, return a note."""
        is_in_doubt = self._is_in_doubt or (self._allow_exec and self._is_late())
        if isinstance(error, Refusal) or (isinstance(error, InputError) and not is_in_doubt):
            raise error
        self.is_plain = False
        return (
            "Not all of the deck could be checked in advance, without its runs and side effects. "
            + str(error).partition("\n")[0]
        )

    def renumber(self, step: int) -> None:
        self.step, self.is_plain = step, False

    def perform(self, stage: Deck) -> None:
        if self.first is None:
            self.first = stage
        else:
            self.is_plain = False
        self.step += stage.steps
        self.steps += stage.steps
        self.check_time()

    def draw_velocities(self, temperature: float) -> None:
        self.is_plain = False

    def scale_velocities(self, factor: float) -> None:
        self.is_plain = False

    def write_state(self, name: str) -> None:
        self.is_plain = False
        if not (directory := Path(name).parent).is_dir():
            raise InputError(
                f"The deck writes {name}.coor, but there is no directory {directory}.",
                "Create the directory, or change the name.",
            )

    def remember(self) -> None:
        self.is_plain = False

    def revert(self) -> None:
        self.is_plain = False

    def once(self, effect: Callable[[], str]) -> str:
        return effect()

    def energies(self) -> Energies:
        assert self.first is not None
        self.guess()
        box, tensor = self.first.system.box, np.zeros((3, 3))
        return Energies(
            step=self.step,
            time=0.0,
            terms={},
            kinetic=0.0,
            temperature=0.0,
            conserved=None,
            virial=tensor,
            pressure_tensor=None if box is None else tensor,
            group_pressure_tensor=None if box is None else tensor,
            volume=None,
            density=None,
            box=box,
        )

    def permit(self, action: str, place: Place) -> bool:
        self.is_plain = False
        if not self._allow_exec:
            self._refuse(forbidden(action, place))
        if action != "write a file":
            raise Unrehearsable(f"{place}: It tries to {action}.")
        return False

    def act(self, action: str, place: Place, perform: Callable[[], str]) -> str:
        self.is_plain = False
        if not self._allow_exec:
            self._refuse(forbidden(action, place))
        if self._deadline is None and (outcome := next(self._outcomes, None)):
            return outcome
        self.guess()
        return _SUCCESS

    def consult(self) -> None:
        if self._deadline is not None:  # the run may have written the file
            self.guess()

    def show(self, line: str) -> None:
        if self._deadline is not None:
            self.is_plain = False

    def _is_late(self) -> bool:
        return self._deadline is not None and time.monotonic() > self._deadline

"""Replica exchange among the runs of decks: its log, and checkpoints that fit together.

A checkpoint at the step of an exchange comes before it. The replicas take their regular ones
there, and none goes on until all have. So whenever they are stopped or killed, each has a current
or a previous checkpoint between the same two exchanges.
"""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

from jostle.decks.deck import Deck
from jostle.jobs.bookmark import export_attributes, import_attributes
from jostle.model.errors import InputError
from jostle.output.resumable import ResumableStream, Streams
from jostle.replicas.conditions import Conditions, conditions_of, require_interval
from jostle.replicas.ladder import Attempt, Ladder, Ledger, Rung
from jostle.replicas.meeting import Meeting
from jostle.simulation import Simulation

# The stored keys of a `Ledger`, which never change, and the attributes that hold them.
_LEDGER_ATTRIBUTES = {
    "attempts": "attempts",
    "accepted": "accepted",
    "walkers": "walkers",
    "headings": "headings",
    "round_trips": "round_trips",
}


def deck_conditions(deck: Deck, interval: int, steps: int | None) -> Conditions:
    """Return the state that a deck samples, in a run of `steps` or else of its own length."""
    if deck.script is not None:
        raise InputError(
            "Replica exchange cannot follow a script of several commands.",
            "Give a deck with a single run. Minimise and equilibrate in runs of their own.",
        )
    if deck.minimization is not None:
        raise InputError("Replica exchange needs dynamics, and this deck minimises.")
    require_interval(interval, deck.dynamics)
    found = conditions_of(deck.system, deck.nonbonded, deck.dynamics)
    span = {"first step": deck.dynamics.first_step, "steps": deck.steps if steps is None else steps}
    return replace(found, common=found.common | {name: f"{n:,}" for name, n in span.items()})


class Partner:
    """The `Exchanges` of one replica's run. That of the first keeps the ledger and the log."""

    def __init__(
        self, ladder: Ladder, number: int, meeting: Meeting, first_step: int, log: Path
    ) -> None:
        self.interval, count = ladder.interval, len(ladder.states)
        self.role = f"state {number} of {count}, every {self.interval:,} steps"
        self.ledger = Ledger.empty(count)
        self._rung, self._number, self._meeting = Rung(ladder, number, meeting), number, meeting
        self._first_step, self._path = first_step, log
        self._mark: Mapping[str, Any] | None = None
        self._log: ResumableStream | None = None

    def latest_step(self, saved: Sequence[int]) -> int:
        def round_after(step: int) -> int:
            return -(-max(step, self._first_step + 1) // self.interval) * self.interval

        found = self._meeting.gather(self._number, list(saved) or [self._first_step])
        if common := set.intersection(*(set(map(round_after, steps)) for steps in found)):
            return max(common)
        latest = ", ".join(f"{max(steps):,}" for steps in found)
        raise InputError(
            f"The replicas' checkpoints do not belong together: they are at the steps {latest}.",
            "Repeat the command that wrote them, with all their files in place, or start afresh "
            "without --resume.",
        )

    def recall(self, notes: Mapping[str, Any]) -> None:
        if self._number == 0:
            self.ledger = Ledger(**import_attributes(notes["ledger"], _LEDGER_ATTRIBUTES))
            self._mark = notes["log"]

    def open_files(self, streams: Streams) -> None:
        if self._number:
            return
        self._log = streams.open(self._path, self._mark)
        self._log.cut()
        if self._log.size == 0:
            states = range(len(self.ledger.walkers))
            pairs = (f"probability {n}-{n + 1}" for n in states[:-1])
            self._write(["step", "time (ps)", *(f"walker at {n}" for n in states), *pairs])

    def mark(self) -> dict[str, Any]:
        if self._log is None:
            return {"role": self.role}
        ledger = deepcopy(export_attributes(self.ledger, _LEDGER_ATTRIBUTES))
        return {"role": self.role, "ledger": ledger, "log": self._log.mark()}

    def meet(self, simulation: Simulation, wants_save: bool, save: Callable[[], None]) -> None:
        if simulation.step % self.interval or simulation.step == self._first_step:
            return
        attempts = self._rung.exchange(simulation, wants_save, save)
        if self._log is not None:
            self.ledger.add(attempts)
            self._write_round(simulation, attempts)

    def _write_round(self, simulation: Simulation, attempts: Sequence[Attempt]) -> None:
        step, dynamics = simulation.step, simulation.dynamics
        tried = {attempt.lower: f"{attempt.probability:.4g}" for attempt in attempts}
        time = f"{dynamics.start_time + step * dynamics.timestep:.12g}"
        pairs = (tried.get(lower, "") for lower in range(len(self.ledger.attempts)))
        self._write([step, time, *self.ledger.walkers, *pairs])

    def _write(self, cells: Sequence[object]) -> None:
        assert self._log is not None
        self._log.append((",".join(map(str, cells)) + "\n").encode())

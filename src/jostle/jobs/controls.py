"""What a caller tells the run of a deck, and what it hears back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from jostle.decks.deck import Deck
from jostle.jobs.live import Maker
from jostle.jobs.stops import StopRequest
from jostle.model.minimization import MinimizationResult
from jostle.model.reporter import Reporter
from jostle.model.results import RunResult
from jostle.output.log import LogWriter
from jostle.output.resumable import Streams
from jostle.simulation import Simulation


class Observer:
    """Hears of the turning points of a run. Override the methods that you need."""

    def on_open(self, log: LogWriter, simulation: Simulation, *, resumed: bool) -> None:
        """The files are open, and no step has been taken."""

    def on_stage(self, number: int, stage: Deck, steps: int) -> None:
        """A stage, counted from 1, is about to take the `steps` that it has left."""

    def on_finish(self, log: LogWriter, simulation: Simulation) -> None:
        """The last stage has ended, and the files are about to be closed."""


class Exchanges(Protocol):
    """Ties a run to others, with which it swaps configurations every `interval` steps.

    Attributes:
        role: its place among them, in words. A run resumes only in the same role.
    """

    interval: int
    role: str

    def latest_step(self, saved: Sequence[int]) -> int:
        """Given the steps of this run's checkpoints, return the last from which all can go on."""

    def recall(self, notes: Mapping[str, Any]) -> None:
        """Go on from what `mark` returned."""

    def open_files(self, streams: Streams) -> None:
        """Open any files, among the run's `streams`."""

    def mark(self) -> dict[str, Any]:
        """Return what a checkpoint must hold, with the "role"."""

    def meet(self, simulation: Simulation, wants_save: bool, save: Callable[[], None]) -> None:
        """Exchange, if that is due. If any of the runs `wants_save`, all call `save` first."""


@dataclass(frozen=True, kw_only=True)
class Controls:
    """How to run a deck.

    Attributes:
        steps: the length of a deck with one stage, or the most for each stage of a script.
        resume: go on from the prefix's checkpoint, if it has one.
        recreate_outputs: on resuming, start again each output that is missing or changed.
        inputs: the files that no output may replace.
        make: makes a Simulation from a system, its nonbonded settings and its dynamics.
        reporters: hear of every stage, beside the deck's own outputs.
    """

    steps: int | None = None
    resume: bool = False
    recreate_outputs: bool = False
    checkpoint_minutes: float = 15.0
    stop: StopRequest = field(default_factory=StopRequest)
    inputs: Sequence[Path | None] = ()
    make: Maker = Simulation
    reporters: Sequence[Reporter] = ()
    observer: Observer = field(default_factory=Observer)
    exchanges: Exchanges | None = None


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What came of a deck's run.

    Attributes:
        steps: of all its stages, with those before it was resumed.
        dynamics, minimization: the last stage of each kind, or as much of it as this call did.
    """

    steps: int
    dynamics: RunResult | None = None
    minimization: MinimizationResult | None = None
    files: Sequence[Path] = ()

"""The members of an ensemble, and how the lanes of one rank work through them."""

import logging
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial

from jostle.backends.binding import Binding, settle_on
from jostle.cli.job import Job
from jostle.cli.progress import ProgressDisplay, Share, SharedProgress
from jostle.cli.running import run_loaded
from jostle.decks import Deck
from jostle.jobs.checkpoints import Checkpoints, has_checkpoint
from jostle.jobs.controls import Controls, Observer, Outcome
from jostle.jobs.live import Maker
from jostle.jobs.lock import hold_prefix
from jostle.jobs.stops import RunStopped
from jostle.jobs.windows import Recycler
from jostle.model.dynamics import Dynamics
from jostle.model.launcher import launched_rank
from jostle.model.nonbonded import Nonbonded
from jostle.model.speakers import speaking_as
from jostle.model.system import System
from jostle.replicas.lanes import Workshop
from jostle.replicas.partner import Partner
from jostle.replicas.throughput import Stopwatch, Timeline
from jostle.simulation import Simulation


@dataclass(frozen=True, eq=False, kw_only=True)
class Member:
    """One run of an ensemble.

    Attributes:
        stem: its prefix, without any number.
        early: the records with which its log starts.
    """

    number: int
    kind: str
    job: Job
    deck: Deck
    prefix: str
    stem: str
    early: Sequence[logging.LogRecord] = ()

    @property
    def name(self) -> str:
        """Such as "replica 3"."""
        return f"{self.kind} {self.number}"


@dataclass(frozen=True, kw_only=True)
class MemberRun:
    """What came of a member. `seconds` are of wall clock, with setting up and closing."""

    number: int
    prefix: str
    outcome: Outcome
    seconds: float
    timeline: Timeline


@dataclass
class Workload:
    """One rank's members, which its lanes take in turn."""

    members: Sequence[Member]
    controls: Controls
    early: Sequence[logging.LogRecord]
    are_windows: bool
    partners: dict[str, Partner] = field(default_factory=dict)
    runs: list[MemberRun] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._workshop, self._has_begun = Workshop(), False
        self._waiting = deque(self.members)
        self._progress: SharedProgress | None = None

    def deal(self, lanes: Sequence[Binding]) -> list[tuple[Binding, Member]]:
        """Give each lane its first member."""
        self._lanes = lanes
        return [(lane, self._waiting.popleft()) for lane in lanes]

    @contextmanager
    def showing(self, lanes: int) -> Iterator[None]:
        """Show the progress of all lanes as one. A lone lane shows that of each run."""
        with ProgressDisplay() as display:
            if lanes > 1 or launched_rank():
                steps = self.controls.steps
                lengths = [m.deck.steps if steps is None else steps for m in self.members]
                label = f"{len(lengths)} {self.members[0].kind}s, "
                self._progress = SharedProgress(
                    None if launched_rank() else display, lengths, label
                )
            yield

    def follow(self, lane: Binding, member: Member | None) -> None:
        """Run members on one lane until none is left."""
        settle_on(lane)
        recycler, has_moved = None, False
        while member is not None:
            job = replace(member.job, device=lane.device, threads=lane.threads)
            job = job if lane.device == "cpu" else replace(job, copies=self._lanes.count(lane))
            make: Maker = partial(self._make, job)
            # A window that repeats bit for bit cannot depend on those that came before it.
            if self.are_windows and not job.deterministic:
                make = recycler = recycler or Recycler(make)
            with _naming(member):
                self.controls.stop.check_signals()
                if has_moved:  # every job of a queue must gain something
                    self.controls.stop.check()
                run = self._run(member, make)
            self.runs.append(run)
            has_moved, member = has_moved or len(run.timeline) > 1, None
            with suppress(IndexError):
                member = self._waiting.popleft()

    def _run(self, member: Member, make: Maker) -> MemberRun:
        began, stopwatch, partner = (
            time.perf_counter(),
            Stopwatch(),
            self.partners.get(member.prefix),
        )
        has_begun = has_checkpoint(member.prefix)
        controls = replace(
            self.controls,
            make=make,
            resume=self.controls.resume and (has_begun or partner is not None),
            reporters=[stopwatch],
            observer=_Starter(stopwatch),
            exchanges=partner,
        )
        early, label = [*self.early, *member.early], member.name.capitalize()
        shared = self._progress
        progress = None if shared is None else Share(shared, self.members.index(member))
        outcome = run_loaded(
            member.job, member.deck, member.prefix, controls, early, label, progress
        )
        if outcome.dynamics is not None:  # the samples need not travel
            outcome = replace(outcome, dynamics=replace(outcome.dynamics, energies=[]))
        return MemberRun(
            number=member.number,
            prefix=member.prefix,
            outcome=outcome,
            seconds=time.perf_counter() - began,
            timeline=stopwatch.timeline,
        )

    def _make(
        self, job: Job, system: System, nonbonded: Nonbonded, dynamics: Dynamics
    ) -> Simulation:
        def build() -> Simulation:
            self.controls.stop.check_signals()
            simulation = job.prepare(system, nonbonded, dynamics)
            if not self._has_begun and not self.controls.resume:
                self._set_aside_checkpoints()
            self._has_begun = True
            return simulation

        return self._workshop.make(build)

    def _set_aside_checkpoints(self) -> None:
        """If a fresh ensemble stops early, --resume must not take an older one's runs for done."""
        for member in list(self._waiting):
            if has_checkpoint(member.prefix):
                with hold_prefix(member.prefix):
                    Checkpoints(member.prefix, member.deck.system, 0, member.job.inputs).clear()


@dataclass
class _Starter(Observer):
    stopwatch: Stopwatch

    def on_stage(self, number: int, stage: Deck, steps: int) -> None:
        self.stopwatch.begin(0.0 if stage.minimization else stage.dynamics.timestep)


@contextmanager
def _naming(member: Member) -> Iterator[None]:
    try:
        with speaking_as(member.name.capitalize()):
            yield
    except RunStopped as stop:
        stop.__notes__ = [
            *(note for note in getattr(stop, "__notes__", ()) if "--resume" not in note),
            f"Repeat the command with --resume to go on with {member.name} and the rest.",
        ]
        raise
    except Exception as error:
        error.add_note(f"This happened in {member.name}, which writes to {member.prefix}.*.")
        raise

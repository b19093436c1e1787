"""Runs many decks as one command: over ranks, devices and threads, with or without exchanges."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from jostle.backends.binding import bind_all
from jostle.backends.cuda.backend import allow_many_streams
from jostle.backends.ranks import on_each, together, world
from jostle.cli.job import Job
from jostle.cli.members import Member, MemberRun, Workload
from jostle.cli.messages import held_records, logger
from jostle.jobs.controls import Controls
from jostle.jobs.stops import RunStopped
from jostle.model.errors import InputError, JostleError
from jostle.model.launcher import launched_rank
from jostle.replicas.conditions import Conditions
from jostle.replicas.crew import side_by_side
from jostle.replicas.ladder import Ladder, Ledger
from jostle.replicas.lanes import plan_lanes, share_of
from jostle.replicas.meeting import Meeting
from jostle.replicas.partner import Partner, deck_conditions
from jostle.replicas.throughput import total_ns_per_day


@dataclass(frozen=True, kw_only=True)
class EnsembleRun:
    """What came of them all. The `ledger` and the `log` are those of any exchanges."""

    runs: list[MemberRun]
    ns_per_day: float | None
    ledger: Ledger | None = None
    log: Path | None = None


@contextmanager
def reported_once() -> Iterator[None]:
    """Let the first rank alone give the error, and the exit status, that all ranks have."""
    try:
        yield
    except (JostleError, OSError, MemoryError, RunStopped):
        if launched_rank():
            raise SystemExit(0) from None
        raise


class Ensemble:
    """The hardware for many runs. All ranks make the same calls, and only the first returns.

    Args:
        at_once: how many runs share a device; by default, as many as gain by it.
        interval: the steps between exchanges, if there are any.
    """

    def __init__(self, job: Job, at_once: int | None, interval: int | None) -> None:
        if at_once is not None and interval is not None:
            raise InputError("Replicas that exchange all run at once.", "Leave out --at-once.")
        self._at_once, self._interval = at_once, interval
        self._ranks = None if (ranks := world()) is None else ranks.Dup()
        allow_many_streams()
        with held_records() as self._early:
            self._bindings = bind_all(job.device, job.threads)

    def agree[Result](self, action: Callable[[], Result]) -> Result:
        """Do `action` on every rank. If it fails on any, it fails on all."""
        return action() if self._ranks is None else together(self._ranks, action)

    def run(
        self,
        count: int,
        member: Callable[[int], Member],
        controls: Controls,
        *,
        are_windows: bool = False,
    ) -> EnsembleRun:
        """Run `count` members, each of which is made by the rank that has it.

        Args:
            are_windows: the members differ only in λ, so one may take over another's simulation.
        """
        own = self._own_places(count)
        members = self.agree(lambda: [member(place) for place in own])
        _require_distinct(self._from_all(lambda: [each.prefix for each in members]))
        work = Workload(members, controls, self._early, are_windows)
        meeting, log = None, Path(f"{members[0].stem}.exchanges.csv")
        if self._interval is not None:
            states = self._from_all(lambda: [self._conditions(each, controls) for each in members])
            ladder, meeting = Ladder(states, self._interval), Meeting(len(members), self._ranks)
            work.partners = {
                each.prefix: Partner(ladder, place, meeting, each.deck.dynamics.first_step, log)
                for place, each in zip(own, members, strict=True)
            }
        atoms = max(len(each.deck.system) for each in members)
        at_once = len(members) if meeting else self._at_once
        lanes = plan_lanes(self._bindings, len(members), atoms, at_once)
        with controls.stop.listening(), work.showing(len(lanes)):
            tasks = [partial(work.follow, *each) for each in work.deal(lanes)]
            side_by_side(tasks, controls.stop, self._ranks, meeting)
        runs = sorted(self._from_all(lambda: work.runs), key=lambda run: run.number)
        if launched_rank():
            raise SystemExit(0)
        result = EnsembleRun(runs=runs, ns_per_day=total_ns_per_day([r.timeline for r in runs]))
        if meeting is None:
            return result
        return replace(result, ledger=work.partners[members[0].prefix].ledger, log=log)

    def _own_places(self, count: int) -> range:
        if (ranks := self._ranks) is None:
            return range(count)
        own = share_of(count, ranks.rank, ranks.size)
        if ranks.size > count:
            logger.warning(
                "Each run takes one rank, so %d of %d are idle.", ranks.size - count, ranks.size
            )
            self._ranks = ranks.Split(int(not own))
        if not own:
            raise SystemExit(0)
        return own

    def _from_all[Result](self, find: Callable[[], list[Result]]) -> list[Result]:
        return [each for own in on_each(self._ranks, find) for each in own]

    def _conditions(self, member: Member, controls: Controls) -> Conditions:
        assert self._interval is not None
        try:
            return deck_conditions(member.deck, self._interval, controls.steps)
        except InputError as error:
            raise InputError(error.cause, error.remedy, file=member.job.deck) from None


def _require_distinct(prefixes: Sequence[str]) -> None:
    seen: set[Path] = set()
    for prefix in prefixes:
        if (path := Path(f"{prefix}.log").resolve()) in seen:
            raise InputError(
                f"Two of the runs would write to {prefix}.*.", "Give -o NAME, which numbers them."
            )
        seen.add(path)

"""Replica exchange among simulations, from Python."""

from collections.abc import Iterable, Sequence
from functools import partial

from jostle.backends.ranks import Communicator, on_each
from jostle.jobs.stops import StopRequest
from jostle.model.conversion import convert_count
from jostle.model.errors import InputError
from jostle.model.reporter import Reporter, listed
from jostle.model.results import RunResult
from jostle.model.speakers import speaking_as
from jostle.replicas.conditions import Conditions, conditions_of, require_interval
from jostle.replicas.crew import side_by_side
from jostle.replicas.ladder import Ladder, Ledger, Rung
from jostle.replicas.meeting import Meeting
from jostle.simulation import Simulation


class ReplicaExchange:
    """Runs simulations side by side, and lets neighbours swap configurations.

    The simulations may differ in temperature, pressure and λ. Each keeps its own, so whatever it
    reports belongs to that state.

    Args:
        interval: the steps between attempts. Even and odd pairs take turns.
        ranks: an mpi4py communicator. Each rank then gives its own simulations, at least one, and
            makes the same calls. The states are numbered through the ranks in order.
    """

    def __init__(
        self, simulations: Iterable[Simulation], interval: int, *, ranks: Communicator | None = None
    ) -> None:
        self.simulations, self._interval = list(simulations), convert_count(interval, "interval", 1)
        self._ranks = None if ranks is None else ranks.Dup()
        self._ledger = Ledger.empty(len(self._survey().states))
        self._first_step = self.simulations[0].step

    @property
    def acceptance(self) -> list[float]:
        """For each state and the next, the share of attempts that were accepted."""
        return self._ledger.acceptance

    @property
    def walkers(self) -> list[int]:
        """For each state, the one in which its present configuration started."""
        return list(self._ledger.walkers)

    def run(self, steps: int, reporters: Sequence[Iterable[Reporter]] = ()) -> list[RunResult]:
        """Take `steps` steps in each simulation, on threads, each with its list of `reporters`."""
        steps = convert_count(steps, "steps")
        count, reporters = len(self.simulations), [listed(own) for own in reporters]
        if reporters and len(reporters) != count:
            raise InputError(f"There are {count} simulations, and reporters for {len(reporters)}.")
        ladder, meeting, stop = self._survey(), Meeting(count, self._ranks), StopRequest()
        results: dict[int, RunResult] = {}

        def run_one(place: int, number: int) -> None:
            simulation, ledger = self.simulations[place], None if place else self._ledger
            swapper = _Swapper(simulation, Rung(ladder, number, meeting), ladder, ledger, stop)
            try:
                with speaking_as(f"Replica {number}"):
                    if simulation.step != self._first_step:  # one may be due where the last ended
                        swapper.on_progress(0, steps)
                    own = reporters[place] if reporters else ()
                    results[place] = simulation.run(steps, [*own, swapper])
            except Exception as error:
                error.add_note(f"This happened in replica {number}.")
                raise

        tasks = [partial(run_one, *each) for each in enumerate(meeting.own)]
        side_by_side(tasks, stop, self._ranks, meeting)
        return [results[place] for place in range(count)]

    def _survey(self) -> Ladder:
        """Check the simulations as they are now, since their settings may be changed."""

        def look() -> list[tuple[Conditions, int, int]]:
            if not self.simulations:
                raise InputError("Replica exchange needs simulations, on every rank.")
            for each in self.simulations:
                require_interval(self._interval, each.dynamics)
            return [
                (conditions_of(s.system, s.nonbonded, s.dynamics), s.step, s.state().seed)
                for s in self.simulations
            ]

        found = [each for own in on_each(self._ranks, look) for each in own]
        states, steps, seeds = zip(*found, strict=True)
        if len(set(steps)) > 1:
            raise InputError(
                f"The replicas are at different steps, from {min(steps)} to {max(steps)}.",
                "Give them the same Simulation.step.",
            )
        if len(set(seeds)) < len(seeds):
            raise InputError(
                "Two replicas have the same seed, and so the same noise.", "Give each its own."
            )
        return Ladder(states, self._interval)


class _Swapper(Reporter):
    def __init__(
        self,
        simulation: Simulation,
        rung: Rung,
        ladder: Ladder,
        ledger: Ledger | None,
        stop: StopRequest,
    ) -> None:
        self._simulation, self._rung, self._interval = simulation, rung, ladder.interval
        self._ledger, self._stop = ledger, stop

    def pause_interval(self) -> int:
        return self._interval

    def on_progress(self, done: int, steps: int) -> None:
        self._stop.check()
        if done < steps and self._simulation.step % self._interval == 0:
            attempts = self._rung.exchange(self._simulation)
            if self._ledger is not None:
                self._ledger.add(attempts)

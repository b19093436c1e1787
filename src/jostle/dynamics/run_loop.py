"""Advances an engine in batches, and hands what comes of them to reporters."""

import time
import weakref
from collections.abc import Sequence

from jostle.backends.ranks import Communicator
from jostle.dynamics.engine import Engine
from jostle.dynamics.history import History
from jostle.dynamics.schedule import GRAPH_STEPS
from jostle.model.frozen import freeze_array
from jostle.model.minimization import Minimization, MinimizationResult
from jostle.model.reporter import Reporter
from jostle.model.results import Energies, Frame, RunResult

# The host checks on the device about this often, in seconds: soon enough for progress and Ctrl-C,
# and seldom enough that the wait costs nothing.
_SECONDS_BETWEEN_CHECKS = 0.25


def current_frame(engine: Engine, with_forces: bool) -> Frame:
    """Return the current step's positions, velocities and box."""
    return Frame(
        step=engine.step,
        time=engine.reader.time_of(engine.step),
        positions=freeze_array(engine.positions()),
        velocities=freeze_array(engine.velocities()),
        forces=engine.measure(with_forces=True)[1] if with_forces else None,
        box=engine.box(),
    )


class _Given:
    """The last step at which each reporter was given one kind of thing.

    Reporters are told apart by identity, since a dataclass has no hash, or equals its twin.
    """

    def __init__(self) -> None:
        self._last: dict[int, tuple[weakref.ref[Reporter], int]] = {}

    def has(self, reporter: Reporter, step: int) -> bool:
        known = self._last.get(id(reporter))
        return known is not None and known[0]() is reporter and known[1] == step

    def note(self, reporter: Reporter, step: int) -> None:
        if id(reporter) not in self._last:
            self._last = {key: known for key, known in self._last.items() if known[0]() is not None}
        self._last[id(reporter)] = weakref.ref(reporter), step


class RunLoop:
    """Remembers, from run to run, the size of a batch and what each reporter has been given."""

    def __init__(self, deterministic: bool) -> None:
        self._batch, self._deterministic = GRAPH_STEPS, deterministic
        self._frames_given, self._energies_given = _Given(), _Given()

    def run(
        self, engine: Engine, steps: int, reporters: Sequence[Reporter], ranks: Communicator | None
    ) -> RunResult:
        """Take some steps. All the `ranks` stop, and gather a frame, for any one's reporters."""
        start, history = engine.step, History()
        end, middle = start + steps, _timing_start(start, steps)
        intervals = [n for r in reporters for n in (*r.frame_intervals(), r.pause_interval()) if n]
        intervals = _everyones(ranks, intervals)
        sampling = engine.integrator.dynamics.energy_interval
        if steps and (not sampling or start % sampling):
            self._give_energies(engine.measure(with_forces=False)[:1], history, reporters)
        # The batches of a deterministic run must not depend on its length.
        landmarks = [end] if self._deterministic else [end, middle]
        timed_step, timed_from = start, time.perf_counter()
        while True:
            self._give_frame(engine, reporters, ranks)
            if (step := engine.step) >= end:
                break
            if timed_step < middle <= step:
                timed_step, timed_from = step, time.perf_counter()
            stops = [*landmarks, *(step - step % n + n for n in intervals)]
            samples = self._advance(engine, min(stop for stop in stops if stop > step))
            self._give_energies(samples, history, reporters)
            reported_at = time.perf_counter()
            for reporter in reporters:
                reporter.on_progress(engine.step - start, steps)
            if engine.step == end:  # the closing checkpoint is a cost of the run, not of a step
                timed_from += time.perf_counter() - reported_at
        self._give_energies(engine.measure(with_forces=False)[:1], history, reporters)
        seconds = (time.perf_counter() - timed_from) / (end - timed_step) if steps else None
        timestep = engine.integrator.dynamics.timestep
        return RunResult(
            steps=steps,
            energies=history.samples,
            us_per_step=None if seconds is None else seconds * 1e6,
            ns_per_day=None if seconds is None else timestep * 86.4 / seconds,
            temperature=history.temperature,
            pressure=history.pressure,
            drift=history.drift(len(engine.system)),
        )

    def minimize(
        self, engine: Engine, settings: Minimization, reporters: Sequence[Reporter]
    ) -> MinimizationResult:
        """Lower the potential energy."""
        return engine.descent(settings, self._deterministic).run(
            reporters,
            engine.integrator.dynamics.energy_interval,
            give_energies=lambda sample: self._give_energies([sample], History(), reporters),
            give_frame=lambda: self._give_frame(engine, reporters, None),
        )

    def _advance(self, engine: Engine, stop: int) -> list[Energies]:
        """Move towards `stop`, in a batch sized by how long the last one took."""
        began, first = time.perf_counter(), engine.step
        batch_end = first - first % min(self._batch, GRAPH_STEPS) + self._batch
        samples = engine.advance(min(stop, batch_end) - first)
        if self._deterministic:  # a replay starts with its batch, so batches must not vary
            return samples
        affordable = (engine.step - first) * _SECONDS_BETWEEN_CHECKS / (time.perf_counter() - began)
        if affordable >= GRAPH_STEPS:
            self._batch = int(affordable) // GRAPH_STEPS * GRAPH_STEPS
        else:  # only the CPU is this slow, and short graphs cost it nothing
            self._batch = GRAPH_STEPS if affordable >= GRAPH_STEPS / 10 else engine.least_batch
        return samples

    def _give_frame(
        self, engine: Engine, reporters: Sequence[Reporter], ranks: Communicator | None
    ) -> None:
        step = engine.step
        due = [
            reporter
            for reporter in reporters
            if any(n and step % n == 0 for n in reporter.frame_intervals())
            and not self._frames_given.has(reporter, step)
        ]
        if wishes := _everyones(ranks, [reporter.wants_forces(step) for reporter in due]):
            frame = current_frame(engine, any(wishes))
            for reporter in due:
                self._frames_given.note(reporter, step)
                reporter.on_frame(frame)

    def _give_energies(
        self, samples: Sequence[Energies], history: History, reporters: Sequence[Reporter]
    ) -> None:
        for sample in samples:
            history.add(sample)
            for reporter in reporters:
                if not self._energies_given.has(reporter, sample.step):
                    self._energies_given.note(reporter, sample.step)
                    reporter.on_energies(sample)


def _everyones(ranks: Communicator | None, own: list[int]) -> list[int]:
    return own if ranks is None else [value for each in ranks.allgather(own) for value in each]


def _timing_start(start: int, steps: int) -> int:
    """Return the middle of a run, moved back to the start of a graph if the run is long."""
    middle = start + steps // 2
    return middle - middle % GRAPH_STEPS if steps >= 4 * GRAPH_STEPS else middle

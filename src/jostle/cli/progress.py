"""A run's progress on standard error: a bar on a terminal, occasional lines elsewhere."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Self

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from jostle.cli.messages import say, stderr
from jostle.model.reporter import Reporter

# Seconds. The gap between plain lines doubles, so that a run of days fills a few pages.
FIRST_LINE_GAP = 5.0
LONGEST_LINE_GAP = 600.0
SPEED_WINDOW = 20.0


class ProgressDisplay(Reporter):
    """Shows the steps done, the recent speed and the time left in a stage."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._label = clock, ""
        self._timestep: float | None = None
        self._history: deque[tuple[float, int]] = deque()
        self._line_gap = FIRST_LINE_GAP
        self._next_line = clock() + self._line_gap
        self._bar = Progress(
            BarColumn(bar_width=24),
            TaskProgressColumn(),
            TextColumn("{task.description}", markup=False),
            console=stderr,
            transient=True,
            refresh_per_second=2,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("starting", total=None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.end()

    def begin(self, timestep: float | None, label: str = "") -> None:
        """Start on a stage, with a `timestep` in ps or, for a minimisation, None."""
        self._timestep, self._label = timestep, label
        self._history.clear()
        if stderr.is_interactive:
            self._bar.reset(self._task, description=f"{label}starting")
            self._bar.start()

    def end(self) -> None:
        """Take the bar away."""
        if stderr.is_interactive:
            self._bar.stop()

    def on_progress(self, done: int, steps: int) -> None:
        now = self._clock()
        self._history.append((now, done))
        while len(self._history) > 2 and self._history[1][0] < now - SPEED_WINDOW:
            self._history.popleft()
        if stderr.is_interactive:
            description = self._describe(done, steps)
            self._bar.update(self._task, completed=done, total=steps, description=description)
        elif now >= self._next_line and done < steps:
            say(self._describe(done, steps))
            self._line_gap = min(2 * self._line_gap, LONGEST_LINE_GAP)
            self._next_line = now + self._line_gap

    def _describe(self, done: int, steps: int) -> str:
        position = f"{self._label}step {done:,} of {steps:,}"
        (then, done_then), (now, _) = self._history[0], self._history[-1]
        if self._timestep is None or done <= done_then or now <= then:
            return position
        steps_per_second = (done - done_then) / (now - then)
        ns_per_day = steps_per_second * self._timestep * 86_400 / 1000
        left = _duration((steps - done) / steps_per_second)
        return f"{position}, {ns_per_day:,.1f} ns/day, {left} left"


class SharedProgress:
    """Shows the sum of runs that are on threads, given their `lengths`; without a display, none."""

    def __init__(self, display: ProgressDisplay | None, lengths: Sequence[int], label: str) -> None:
        self._display, self._label, self._lock = display, label, threading.Lock()
        self._done, self._left, self._has_begun = 0, [max(each, 0) for each in lengths], False

    def begin(self, timestep: float | None) -> None:
        """Start the display, with the first run's time step."""
        with self._lock:
            if self._display is not None and not self._has_begun:
                self._display.begin(timestep, self._label)
            self._has_begun = True

    def add(self, run: int, steps: int, left: int) -> None:
        """Hear that a run has taken more `steps`."""
        with self._lock:
            self._done, self._left[run] = self._done + steps, left
            if self._display is not None and steps:
                self._display.on_progress(self._done, self._done + sum(self._left))


class Share(Reporter):
    """Stands in for the display of one of those runs."""

    def __init__(self, shared: SharedProgress, run: int) -> None:
        self._shared, self._run, self._done = shared, run, 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.end()

    def begin(self, timestep: float | None, label: str = "") -> None:
        """Start on a stage."""
        self._done = 0
        self._shared.begin(timestep)

    def end(self) -> None:
        """Count the run as finished."""
        self._shared.add(self._run, 0, 0)

    def on_progress(self, done: int, steps: int) -> None:
        self._shared.add(self._run, done - self._done, steps - done)
        self._done = done


def _duration(seconds: float) -> str:
    minutes, whole_seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{whole_seconds:02}"

"""Turns signals and a time limit into a stop between steps, where the state can be saved."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from jostle.dynamics.interrupts import STOP_SIGNALS


class RunStopped(BaseException):
    """A run has stopped early, as it was asked to. `cause` is None if no signal came.

    Like KeyboardInterrupt it is no Exception, so that it passes through a script.
    """

    def __init__(self, cause: int | None, is_for_another: bool = False) -> None:
        super().__init__(cause, is_for_another)
        self.cause, self.is_time_up = cause, cause is None and not is_for_another

    def __str__(self) -> str:
        if self.cause is None:
            return "The time is up." if self.is_time_up else "Another run of the ensemble failed."
        if self.cause == signal.SIGINT:
            return "Interrupted."
        is_named = self.cause in signal.Signals
        return f"Got {signal.Signals(self.cause).name if is_named else f'signal {self.cause}'}."

    def anew(self) -> "RunStopped":
        """Return the same stop without its notes, for another run to raise."""
        return RunStopped(*self.args)


class StopRequest:
    """Knows whether a run should stop: `hours` from now, or after a signal."""

    def __init__(self, hours: float | None = None) -> None:
        self._deadline = math.inf if hours is None else time.monotonic() + 3600 * hours
        self._received: int | None = None
        self._halted: RunStopped | None = None

    def halt(self, reason: RunStopped) -> None:
        """Stop every run that shares this request, as a signal would."""
        self._halted = self._halted or reason

    def check(self) -> None:
        """Raise RunStopped if the run should stop."""
        self.check_signals()
        if time.monotonic() >= self._deadline:
            raise RunStopped(None)

    def check_signals(self) -> None:
        """Raise RunStopped if a signal has come, or the runs have been halted."""
        if self._received is not None:
            raise RunStopped(self._received)
        if self._halted is not None:
            raise self._halted.anew()

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Take over the signals that are not handled or ignored. A second Ctrl-C acts at once."""
        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                for number in STOP_SIGNALS:
                    if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):
                        stack.callback(signal.signal, number, signal.signal(number, self._receive))
            yield

    def _receive(self, number: int, frame: object) -> None:
        if number == signal.SIGINT and self._received is not None:
            raise KeyboardInterrupt
        self._received = self._received or number

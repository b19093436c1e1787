"""The signals that stop a run, and a guard against Ctrl-C during a change of device state."""

import contextlib
import signal
import threading
from collections.abc import Iterator

# Every signal that terminates a process by default and can be handled between two steps. Those of
# a faulting instruction cannot. Python ignores SIGPIPE and SIGXFSZ, and raises OSError instead.
_NAMES = "HUP INT QUIT ABRT USR1 USR2 ALRM TERM STKFLT XCPU VTALRM PROF IO POLL PWR RTMIN RTMAX"
STOP_SIGNALS = tuple(
    int(number)
    for number in signal.valid_signals()
    if not isinstance(number, signal.Signals)  # a real-time signal
    or number.name.removeprefix("SIG") in _NAMES.split()
)


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold back SIGINT until the block ends."""
    previous = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(previous):
        yield
        return
    received: list[int] = []
    signal.signal(signal.SIGINT, lambda number, frame: received.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
        for number in received:
            signal.raise_signal(number)

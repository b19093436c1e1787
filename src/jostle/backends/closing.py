"""Ownership of a back end: exclusive use by one thread at a time, and an explicit close."""

import functools
import os
import signal
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, Concatenate, Self

from jostle.backends.base import Backend
from jostle.model.errors import InputError

# How often a waiting thread checks whether the thread that has the lock has started a run.
_LOCK_POLL_SECONDS = 0.05
# The signals with which a queue or a user asks a program to save its work.
_DEFERRED_SIGNALS: tuple[int, ...] = tuple(
    signal.Signals[f"SIG{name}"] for name in ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "XCPU")
)

_busy_backends: set[Backend | None] = set()
# For each back end in a run, the postponed call of each signal's handler.
_pending_handlers: dict[Backend | None, dict[int, Callable[[], object]]] = {}
_owners: "weakref.WeakSet[Closable[Any]]" = weakref.WeakSet()


def _close_owners_in_use() -> None:
    for owner in list(_owners):
        owner._close_if_locked()


os.register_at_fork(after_in_child=_close_owners_in_use)


@contextmanager
def mark_busy(backend: Backend) -> Iterator[None]:
    """Mark the buffers of `backend` as inconsistent, as they are in the middle of a step.

    User code that runs meanwhile, in a callback or a signal handler, cannot use the owner.
    """
    was_busy = backend in _busy_backends
    try:
        _busy_backends.add(backend)
        yield
    finally:
        if not was_busy:
            _busy_backends.discard(backend)
            while pending := _pending_handlers.get(backend):
                pending.pop(next(iter(pending)))()


@contextmanager
def _defer_signal_handlers(backend: Backend | None) -> Iterator[None]:
    """Postpone the caller's signal handlers while `backend` is busy, so that they can save it.

    The default handler of Ctrl-C stays, and so does a signal's second delivery: either can
    interrupt a callback that hangs.
    """
    if threading.current_thread() is not threading.main_thread() or backend in _pending_handlers:
        yield
        return
    handlers = {
        number: handler
        for number in _DEFERRED_SIGNALS
        if callable(handler := signal.getsignal(number))
        and handler is not signal.default_int_handler
    }
    pending: dict[int, Callable[[], object]] = {}

    def receive_signal(number: int, frame: FrameType | None) -> None:
        if backend in _busy_backends and number not in pending:
            pending[number] = functools.partial(handlers[number], number, frame)
        else:
            handlers[number](number, frame)

    try:
        _pending_handlers[backend] = pending
        for number in handlers:
            signal.signal(number, receive_signal)
        yield
    finally:
        del _pending_handlers[backend]
        for number, handler in handlers.items():
            if signal.getsignal(number) is receive_signal:  # a reporter may have set another
                signal.signal(number, handler)


def synchronize[Owner: "Closable[Any]", **Arguments, Result](
    method: Callable[Concatenate[Owner, Arguments], Result],
) -> Callable[Concatenate[Owner, Arguments], Result]:
    """Make a method of a `Closable` hold its lock."""

    @functools.wraps(method)
    def call_with_lock(self: Owner, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with self._hold_lock(method.__name__):
            return method(self, *args, **kwargs)

    return call_with_lock


class Closable[AnyEngine]:
    """Owns a back end, and the engine that `build` makes on it. As a context manager, it closes.

    Nothing in an engine refers back to its owner, so dropping the owner frees it all as well.
    """

    def __init__(self, backend: Backend, build: Callable[[], AnyEngine]) -> None:
        self._backend: Backend | None = backend
        self._held: AnyEngine | None = None
        self._lock = threading.RLock()
        self._running_thread: str | None = None
        self._closed_reason = "has been closed"
        _owners.add(self)
        try:
            self._held = build()
        except BaseException:
            self.close()
            raise

    @property
    def _engine(self) -> AnyEngine:
        if self._held is None:
            raise InputError(
                f"This {type(self).__name__} {self._closed_reason}.", "Make a new one."
            )
        return self._held

    def close(self) -> None:
        """Free the memory and the threads now. Any later use is an error, but for `close`."""
        with self._hold_lock("close"):
            if self._running_thread is not None:
                raise InputError(
                    f"{type(self).__name__}.close cannot be called during a run.",
                    "To stop the run from a reporter, raise an exception.",
                )
            backend, self._backend, self._held = self._backend, None, None
            if backend is not None:
                backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _close_if_locked(self) -> None:
        """In the child of a fork, give up a state that a thread of the parent was changing."""
        if self._lock.acquire(blocking=False):
            self._lock.release()
        else:
            self._lock, self._running_thread = threading.RLock(), None
            self._backend = self._held = None
            self._closed_reason = "was in use on another thread when the process forked"

    @contextmanager
    def _hold_lock(self, member: str, *, is_passive: bool = False) -> Iterator[None]:
        """Wait for another thread's call, but not for its run, whose reporter may wait for us.

        A `member` that `is_passive` only copies a buffer, so it may be used in mid-step.
        """
        while not self._lock.acquire(timeout=_LOCK_POLL_SECONDS):
            if (thread := self._running_thread) is not None:
                raise InputError(
                    f"{type(self).__name__}.{member} cannot be used while the thread {thread!r} "
                    "is in run or minimize.",
                    "Use it from a Reporter, or after that call returns.",
                )
        try:
            if not is_passive:
                self._require_idle(member)
            yield
        finally:
            self._lock.release()

    @contextmanager
    def _mark_running(self) -> Iterator[None]:
        """Refuse other threads' calls, and postpone signal handlers. The caller holds the lock."""
        previous = self._running_thread
        try:
            self._running_thread = threading.current_thread().name
            with _defer_signal_handlers(self._backend):
                yield
        finally:
            self._running_thread = previous

    def _require_idle(self, member: str) -> None:
        if self._backend in _busy_backends:
            raise InputError(
                f"{type(self).__name__}.{member} cannot be used in the middle of a step, from its "
                "own CallbackForce or from a signal handler.",
                "Use it from a Reporter, or use a second instance.",
            )

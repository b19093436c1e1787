"""Compiles modules on worker threads, in this process or in the child of a fork."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

_WORKER_COUNT = 8


class BuildPool:
    """Worker threads. The child of a fork inherits none of them, so it starts its own."""

    def __init__(self) -> None:
        self._executors: dict[int, ThreadPoolExecutor] = {}  # by process ID

    def submit[Result](self, function: Callable[[], Result]) -> Future[Result]:
        """Call `function` on a worker thread."""
        if (process_id := os.getpid()) not in self._executors:
            self._executors[process_id] = ThreadPoolExecutor(_WORKER_COUNT, "jostle-compiler")
        return self._executors[process_id].submit(function)

    def shutdown(self) -> None:
        """Cancel the queued builds, and wait for the running ones."""
        if executor := self._executors.get(os.getpid()):
            executor.shutdown(cancel_futures=True)


class Build[Binary]:
    """One call of `compile_binary`, made when it is started or when its result is needed."""

    def __init__(self, pool: BuildPool, compile_binary: Callable[[], Binary]) -> None:
        self._pool, self._compile_binary = pool, compile_binary
        self._futures: dict[int, Future[Binary]] = {}  # a parent's never finishes in its child

    def start(self) -> None:
        """Queue the build, unless this process has already done so."""
        if (process_id := os.getpid()) not in self._futures:
            self._futures[process_id] = self._pool.submit(self._compile_binary)

    def result(self) -> Binary:
        """Wait for the binary, or raise the build's error."""
        self.start()
        return self._futures[os.getpid()].result()

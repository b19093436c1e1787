"""Lets the first rank run a job as if it were alone, while the others repeat its engine's calls."""

import functools
import itertools
import logging
import pickle
import signal
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from jostle.backends import open_backend
from jostle.backends.base import Backend
from jostle.backends.ranks import Communicator, together
from jostle.dynamics.engine import Engine
from jostle.dynamics.interrupts import STOP_SIGNALS, uninterrupted
from jostle.parallel.engine import DomainEngine, undivided

_CREATE = "create"


class Crew:
    """The first rank's hold on all of them."""

    def __init__(self, ranks: Communicator) -> None:
        self._ranks, self._for_engines = ranks, ranks.Dup()
        self._numbers, self._dropped = itertools.count(), list[int]()

    def open(self, backend: Backend, *settings: Any) -> "LedEngine":
        """Make an engine on every rank, from `Engine`'s other arguments."""
        number = next(self._numbers)
        make = functools.partial(DomainEngine, self._for_engines, backend, *settings)
        own = self.command(number, _CREATE, (backend.arithmetic, *settings), {}, make)
        led = LedEngine(functools.partial(self.command, number), own)
        weakref.finalize(led, self._dropped.append, number)
        return led

    @uninterrupted()
    def command(
        self, number: int, name: str, values: Any, named: Any, own: Callable[[], Any]
    ) -> Any:
        """Have the others call a method of their engine, and return the result of this rank's."""
        dropped = [self._dropped.pop() for _ in range(len(self._dropped))]
        self._ranks.bcast((number, name, pickle.dumps((values, named)), dropped))
        return together(self._ranks, own)

    def serve(self, device: str, threads: int | None) -> None:
        """On the other ranks, follow commands until there are no more."""
        logging.disable()
        for each in STOP_SIGNALS:  # the first rank stops the job, in good order
            signal.signal(each, signal.SIG_IGN)
        engines: dict[int, DomainEngine] = {}

        def follow(number: int, name: str, arguments: bytes) -> None:
            values, named = pickle.loads(arguments)
            if name == _CREATE:
                backend = open_backend(device, threads, values[0])
                engines[number] = DomainEngine(self._for_engines, backend, *values[1:])
            else:
                getattr(engines[number], name)(*values, **named)

        while (command := self._ranks.bcast(None)) is not None:
            for number in command[3]:
                del engines[number]
            with suppress(Exception):  # the first rank has raised it too
                together(self._ranks, functools.partial(follow, *command[:3]))


class LedEngine:
    """Stands for the first rank's engine. Each call of a method is made on every rank."""

    def __init__(self, command: Callable[..., Any], own: DomainEngine) -> None:
        vars(self).update(_command=command, _own=own)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._own, name)
        if not callable(found):
            return found
        return lambda *values, **named: self._command(
            name, values, named, functools.partial(found, *values, **named)
        )

    def __setattr__(self, name: str, value: Any) -> None:
        self.__getattr__("__setattr__")(name, value)

    def undivided(self) -> AbstractContextManager[Engine]:
        """As `Engine.undivided`, but only on this rank."""
        return undivided(self)  # type: ignore[arg-type]


@contextmanager
def leading(ranks: Communicator, device: str, threads: int | None) -> Iterator[Crew]:
    """Give the first rank a Crew. The others serve it, and exit when it leaves the block."""
    crew = Crew(ranks)
    if ranks.rank:
        crew.serve(device, threads)
        raise SystemExit(0)
    try:
        yield crew
    finally:
        ranks.bcast(None)

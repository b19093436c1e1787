"""One system divided in space among MPI ranks. docs/parallel.md describes the scheme."""

from typing import Any, cast

from jostle.backends.base import Backend
from jostle.backends.ranks import Communicator
from jostle.dynamics.engine import Engine
from jostle.parallel.crew import Crew
from jostle.parallel.engine import DomainEngine


def peers(ranks: Communicator | Crew | None) -> Communicator | None:
    """Return the ranks, if each runs the caller's program. In a Crew, only the first does."""
    return None if isinstance(ranks, Crew) else ranks


def open_engine(ranks: Communicator | Crew | None, backend: Backend, *settings: Any) -> Engine:
    """Make an engine for this process alone, or across `ranks`, from `Engine`'s arguments."""
    if isinstance(ranks, Crew):
        return cast(Engine, ranks.open(backend, *settings))
    if ranks is None or ranks.size == 1:
        return Engine(backend, *settings)
    return DomainEngine(ranks, backend, *settings)

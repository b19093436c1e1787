"""The part of a system that this process works on. Unless ranks divide it, that is all of it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from jostle.backends.base import Backend
from jostle.backends.launch import Array, Work
from jostle.model.arrays import Integers


class Share:
    """This process's items, of several kinds. Each kind starts on a fresh team of threads.

    Attributes:
        chosen: cell.h's Chosen, which gives each thread its item among those of its kind.
    """

    def __init__(self, counts: Sequence[int], lanes: int) -> None:
        self._lanes, self.chosen = lanes, np.uintp(0)
        self.lay_out(counts)

    def lay_out(self, counts: Sequence[int]) -> None:
        """Set the `counts`, the `first_threads` and the number of `threads`."""
        self.counts = np.array(counts, np.int64)
        padded = -(-self.counts // self._lanes) * self._lanes
        self.first_threads, self.threads = np.cumsum(padded) - padded, int(padded.sum())

    def arguments(self, count: str) -> dict[str, Any]:
        """Return the kernel arguments for a single kind, whose count has this name."""
        return {"chosen": self.chosen, count: self.counts[0]}


class Domain:
    """A whole system. parallel/domain.py has the kind that is one rank's part."""

    count = 1

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def zeros(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
        """Return an array for pair passes, which other processes may help with."""
        return self._backend.zeros(shape, dtype)

    def share(self, tables: Sequence[Integers], read: Integers | None = None) -> Share:
        """Divide items, each a row of stored atoms. Every process can also `read` these atoms."""
        return Share([len(table) for table in tables], self._backend.lanes)

    def complete(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return per-atom values on the host, each from the process that owns its atom."""
        return values

    def greatest(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return the largest of each value over the processes."""
        return values

    def add_up(self, sums: Array) -> list[Work]:
        """Return the work that makes sums those of all the processes."""
        return []

    def decide[Result](self, choose: Callable[[], Result]) -> Result:
        """Make a choice once, for all the processes."""
        return choose()

"""Moves listed rows of device arrays between ranks."""

import itertools
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from jostle.backends.launch import Array, HostCall, Work, address_of
from jostle.backends.ranks import Communicator, is_cuda_aware, mpi
from jostle.forces.state import DeviceState
from jostle.model.arrays import Integers
from jostle.parallel.node_memory import NodeMemory

# Buffers grow by this much more than they must, since their sizes change at every search.
_HEADROOM = 1.25
# MPI moves only a few fragments each time that it is asked, so it is asked this often in a row:
# where it carries the messages, and where it carries only the notices that they have arrived.
_POLLS, _POLLS_FOR_NOTICES = 8, 2
_NOTICE = np.empty(0, np.uint8)
_LEAVING, _ARRIVING = range(2)
# See exchange.cpp.
_PARCEL = np.dtype([("message", "u8"), ("first", "i4"), ("count", "i4")])


class Post:
    """What all of a rank's exchanges share.

    Attributes:
        waited: the seconds spent waiting for other ranks, or helping them.
        is_direct: MPI is given the device's own memory.
        memory: on a CPU, what the ranks on this node share.
        fill_wait: does other work until its argument says that the wait is over.
    """

    def __init__(self, state: DeviceState, ranks: Communicator) -> None:
        self.backend, self.ranks, self.waited = state.backend, ranks, 0.0
        self.module = state.module("parallel/exchange.cpp")
        self.is_direct = self.backend.target == "cpu" or is_cuda_aware()
        self.memory = NodeMemory(ranks) if self.backend.target == "cpu" else None
        self.fill_wait: Callable[[Callable[[], bool]], None] | None = None
        is_one_node = self.memory is not None and len(self.memory.neighbours) == ranks.size
        self._polls, self._last_tag = range(_POLLS_FOR_NOTICES if is_one_node else _POLLS), 0

    def zeros(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
        """Return a device array, which any neighbours in `memory` can reach."""
        memory = self.memory
        return (memory if memory and memory.neighbours else self.backend).zeros(shape, dtype)

    def new_tag(self) -> int:
        """Return a tag of its own for each exchange. Every rank makes them in the same order."""
        self._last_tag = self._last_tag % 30000 + 1
        return self._last_tag

    def wait(self, requests: list[Any]) -> None:
        """Complete some messages, and count the time in which there was nothing else to do."""
        request = mpi().Request
        if self.fill_wait is None:
            began = time.perf_counter()
            request.Waitall(requests)
            self.waited += time.perf_counter() - began
        else:
            self.fill_wait(lambda: any(request.Testall(requests) for _ in self._polls))

    def connect(self, exchanges: Sequence["Exchange"]) -> None:
        """Have neighbours write these exchanges' messages straight into each other's buffers.

        All ranks must call it, and again whenever the rows change. Nothing tells a sender that its
        last message has been read, so each of these must be answered before it is sent again.
        """
        if self.memory is None:
            return
        offers: dict[int, dict[Any, Array]] = {rank: {} for rank in range(self.ranks.size)}
        for k, exchange in enumerate(exchanges):
            for part, rank in exchange.parts(_ARRIVING):
                offers[rank][k] = part
        offered = self.memory.swap(offers)
        for k, exchange in enumerate(exchanges):
            exchange.inboxes = {rank: parts.get(k) for rank, parts in offered.items()}


class Buffer:
    """Device memory that is kept while its contents change size.

    MPI can reach a `message`, and the neighbours on a node one that is also `shared`.
    """

    def __init__(
        self, post: Post, dtype: np.dtype[Any], message: bool = False, shared: bool = False
    ) -> None:
        backend, self._dtype = post.backend, dtype
        self._backend = backend
        self._allocate = backend.pinned if message and not post.is_direct else backend.zeros
        if shared and post.is_direct:
            self._allocate = post.zeros
        self._memory = self._allocate(1, dtype)

    def holding(self, size: int) -> Array:
        """Return room for `size` values. Whatever was returned before is then out of date."""
        if size > len(self._memory):
            self._memory = self._allocate(int(_HEADROOM * size), self._dtype)
        return self._memory[: max(size, 1)]

    def filled(self, values: NDArray[Any]) -> Array:
        """The same, with these values in it."""
        room = self.holding(len(values))
        if len(values):
            self._backend.write(room, values)
        return room


class Rows:
    """For each rank, a list of rows. A message holds them all, rank by rank."""

    def __init__(self, post: Post) -> None:
        self._buffer = Buffer(post, np.dtype(np.int32))
        self.choose([np.empty(0, np.int32)] * post.ranks.size)

    def choose(self, by_rank: Sequence[Integers]) -> None:
        """Take new lists."""
        self.starts = np.cumsum([0, *map(len, by_rank)]).tolist()
        self.all = np.concatenate(by_rank).astype(np.int32)
        self.arguments = {"rows": self._buffer.filled(self.all), "count": len(self.all)}


class Exchange:
    """Sends the rows that are `leaving`, and receives those `arriving`, each of `size` bytes.

    It takes the rows as they are when its work is made.

    Attributes:
        inboxes: for each neighbour, once connected, where it takes this rank's message, if any.
    """

    def __init__(self, post: Post, name: str, leaving: Rows, arriving: Rows, size: int) -> None:
        self._post, self._name, self._tag = post, name, post.new_tag()
        word = post.backend.arithmetic.real
        self._rows, self._width = (leaving, arriving), size // word.itemsize
        self._buffers = [Buffer(post, word, message=True, shared=each) for each in (False, True)]
        self._table = Buffer(post, np.dtype(np.uint8))
        self.inboxes: dict[int, Array] = {}
        self._requests: list[Any] = []

    @property
    def sent_bytes(self) -> int:
        """The size of what goes to other ranks."""
        starts, rank = self._rows[_LEAVING].starts, self._post.ranks.rank
        rows = starts[-1] - (starts[rank + 1] - starts[rank])
        return int(rows * self._width * self._post.backend.arithmetic.real.itemsize)

    def send(self, kernel: str, **arguments: Any) -> list[Work]:
        """Return the work that fills the messages by a kernel of exchange.cpp, and posts them."""
        ranks, inboxes, parcels = self._post.ranks, self.inboxes, self._parcels()
        arguments["parcels"] = self._table.filled(parcels.view(np.uint8))
        arguments["parcel_count"] = len(parcels)
        sending, receiving = (
            [(_NOTICE if rank in inboxes else part, rank) for part, rank in self.parts(side)]
            for side in (_LEAVING, _ARRIVING)
        )

        def start() -> None:
            self._requests = [ranks.Irecv(part, rank, self._tag) for part, rank in receiving]
            self._requests += [ranks.Isend(part, rank, self._tag) for part, rank in sending]

        return [self._launch(kernel, _LEAVING, arguments), HostCall(self._name, start)]

    def receive(self, kernel: str, **arguments: Any) -> list[Work]:
        """Return the work that waits for the others' messages, and reads them by a kernel.

        It waits for its own too, since MPI may need the sender's help to move a large one.
        """
        finish = HostCall(self._name, lambda: self._post.wait(self._requests))
        return [finish, self._launch(kernel, _ARRIVING, arguments)]

    def copy(self, source: Array, destination: Array) -> list[Work]:
        """Return the work that carries rows from one array to another."""
        sending = self.send("pack_rows", array=source, clear=False)
        return sending + self.receive("unpack_rows", array=destination)

    def parts(self, side: int) -> list[tuple[Array, int]]:
        """Return the messages that leave, or those that arrive, each with the other rank."""
        message, bounds = self._message(side), itertools.pairwise(self._rows[side].starts)
        return [
            (message[first * self._width : end * self._width], rank)
            for rank, (first, end) in enumerate(bounds)
            if end > first
        ]

    def _parcels(self) -> NDArray[np.void]:
        starts = self._rows[_LEAVING].starts
        if not self.inboxes:  # in one piece, so that all of a GPU's threads share it
            return np.array([(address_of(self._message(_LEAVING)), 0, starts[-1])], _PARCEL)
        parcels = []
        for part, rank in self.parts(_LEAVING):
            message: Array = self.inboxes.get(rank, part)
            assert len(message) == len(part), "the rows have changed since `connect`"
            parcels.append((address_of(message), starts[rank], len(part) // self._width))
        return np.array(parcels, _PARCEL)

    def _message(self, side: int) -> Array:
        return self._buffers[side].holding(self._rows[side].starts[-1] * self._width)

    def _launch(self, kernel: str, side: int, more: dict[str, Any]) -> Work:
        own = {"message": self._message(side), "width": self._width}
        arguments, module = self._rows[side].arguments | own | more, self._post.module
        over = module.over_teams if kernel.endswith("_rows") else module.over_items
        return over(kernel, arguments["count"], arguments)

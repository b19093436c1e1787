"""Finds a rank's items on the device, from the set that each atom is in."""

from collections.abc import Iterable, Sequence

import numpy as np

from jostle.backends.launch import Array, Work, address_of
from jostle.backends.source import constants
from jostle.forces.clusters import ABSENT, LISTED, OWNED
from jostle.forces.domain import Share
from jostle.forces.state import DeviceState
from jostle.model.arrays import Integers
from jostle.parallel.exchange import Buffer, Post, Rows


def _bits(sets: Iterable[int]) -> int:
    return sum(1 << each for each in sets)


class Sets:
    """Each atom's set on this rank, on the device: see OWNED and the rest."""

    def __init__(self, state: DeviceState, post: Post) -> None:
        self.post, self.array = post, state.backend.zeros(len(state.system), np.uint8)
        header = {"generated/sets.h": constants(ABSENT=ABSENT, LISTED=LISTED)}
        self.module = state.module("parallel/division.cpp", header)
        self._lengths = Buffer(post, np.dtype(np.int32))

    def move(self, rows: Rows, sources: Iterable[int], destination: int) -> Work:
        """Return the work that changes the set of those listed atoms that are in the `sources`."""
        own = {"sets": self.array, "wanted": _bits(sources), "set": destination}
        return self.module.over_items("move_to_set", len(rows.all), rows.arguments | own)

    def choose(self, shares: Sequence["RankShare"]) -> None:
        """Bring these shares up to date: count their items, lay them out, and then list them."""
        backend, ends = self.post.backend, np.cumsum([0, *(len(each.counts) for each in shares)])
        for listing in (False, True):
            lengths = self._lengths.filled(np.zeros(ends[-1], np.int32))
            kinds = zip(shares, ends, strict=False)
            backend.run([w for each, first in kinds for w in each.select(lengths[first:], listing)])
            if not listing:
                for share, counts in zip(
                    shares, np.split(backend.download(lengths), ends[1:-1]), strict=True
                ):
                    share.make_room(counts[: len(share.counts)].tolist())


class RankShare(Share):
    """The rows of `tables` whose first atom is in a `wanted` set. With no tables, those atoms."""

    def __init__(
        self, sets: Sets, tables: Sequence[Integers] | None, wanted: Iterable[int] = (OWNED,)
    ) -> None:
        backend, self._sets = sets.post.backend, sets
        shapes = [(len(sets.array), 0)] if tables is None else [table.shape for table in tables]
        arrays = [np.append(table, [0]) for table in tables or [np.empty(0)]]
        self._kinds = [
            {"table": backend.upload(array, np.int32), "count": count, "width": width}
            | {"sets": sets.array, "wanted": _bits(wanted)}
            for array, (count, width) in zip(arrays, shapes, strict=True)
        ]
        super().__init__([0] * len(shapes), backend.lanes)
        self._buffer, self.also_reads = Buffer(sets.post, np.dtype(np.int32)), list[Rows]()
        self.make_room(self.counts.tolist())

    def make_room(self, counts: Sequence[int]) -> None:
        """Lay out so many items of each kind."""
        self.lay_out(counts)
        self.items: Array = self._buffer.holding(self.threads + 1)
        self.chosen = np.uintp(address_of(self.items))

    def select(self, lengths: Array, listing: bool) -> list[Work]:
        """Return the work that counts each kind's items into `lengths`, and perhaps lists them."""
        work: list[Work] = []
        for k, kind in enumerate(self._kinds):
            room = {"list": self._items(k), "capacity": self.counts[k] * listing}
            arguments = kind | room | {"length": lengths[k:]}
            work.append(self._sets.module.over_items("select_items", kind["count"], arguments))
        return work

    def borrow(self) -> list[Work]:
        """Return the work that moves whatever the items read, and is absent, into LISTED."""
        work = [self._sets.move(rows, [ABSENT], LISTED) for rows in self.also_reads]
        for k, kind in enumerate(self._kinds):
            if kind["width"] > 1:
                arguments = kind | {"list": self._items(k), "count": int(self.counts[k])}
                work.append(
                    self._sets.module.over_items("borrow_for_items", arguments["count"], arguments)
                )
        return work

    def _items(self, kind: int) -> Array:
        return self.items[self.first_threads[kind] :]

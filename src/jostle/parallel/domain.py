"""One rank's part of a system: the atoms that it owns, and the halo that it borrows.

Atoms keep their places in storage on every rank, so no table is ever renumbered. A rank's positions
are current only for the atoms that it owns or borrows, and its velocities for those that it owns.
"""

import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from jostle.backends.launch import Array, HostCall, Work
from jostle.backends.ranks import Communicator, mpi, wait_for
from jostle.forces.cell import shift_images
from jostle.forces.clusters import ABSENT, HALO, LISTED, OWNED
from jostle.forces.domain import Domain, Share
from jostle.forces.state import DeviceState
from jostle.model.arrays import Floats, Integers
from jostle.parallel.cuts import Cuts, in_brick
from jostle.parallel.exchange import Buffer, Exchange, Post, Rows
from jostle.parallel.shares import RankShare, Sets
from jostle.parallel.units import unit_leaders

# In nm. It covers the rounding of the pair search, which may list a pair just beyond its radius.
_SLACK = 1e-3


# See division.cpp.
_BLOCK = np.dtype([("low", "f8", 3), ("high", "f8", 3), ("borrower", "i4")], align=True)


class RankDomain(Domain):
    """Divides the atoms, moves them between ranks, and finds the halos.

    The device does the work on each atom. The host sees only the atoms that move or are lent.

    Attributes:
        owners: each atom's rank.
        owned, residents: this rank's atoms, and those together with the ones that it borrows.
        lent, borrowed: the atoms whose positions leave for other ranks, and those that arrive.
    """

    def __init__(self, state: DeviceState, ranks: Communicator) -> None:
        super().__init__(state.backend)
        self._state, self.ranks, self.count, system = state, ranks, ranks.size, state.system
        self.post = post = Post(state, ranks)
        leaders, box = unit_leaders(system), system.required_box("Dividing a system among ranks")
        self._leaders, self._vectors = state.backend.upload(leaders), box.vectors
        fractions = in_brick(system.positions[leaders], box.vectors)
        self.cuts = Cuts(fractions, np.diag(box.vectors), ranks.size)
        self._imports: Integers | None = None
        self.sets, self._shares = Sets(state, post), weakref.WeakSet[RankShare]()
        self.owned, self._listed = RankShare(self.sets, None), RankShare(self.sets, None, [LISTED])
        self.residents = RankShare(self.sets, None, [OWNED, HALO, LISTED])
        self.lent, self.borrowed, self._leaving, self._arriving = (Rows(post) for _ in range(4))
        self._moves = [
            Exchange(post, "migration", self._leaving, self._arriving, size)
            for size in (24, 4 * state.backend.arithmetic.real.itemsize)
        ]
        self._table = Buffer(post, np.dtype(np.uint8))
        self._found, self._counts = (Buffer(post, np.dtype(np.int32)) for _ in range(2))
        self.busy, self.migrations, self._halo_room = 0.0, 0, 1024
        self.adopt(self.cuts.owners(fractions).astype(np.int16))

    def zeros(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
        return self.post.zeros(shape, dtype)

    def share(self, tables: Sequence[Integers], read: Integers | None = None) -> Share:
        share = RankShare(self.sets, tables)
        if read is not None:
            share.also_reads.append(Rows(self.post))
            share.also_reads[0].choose([read])
        self.sets.choose([share])
        self._shares.add(share)
        return share

    def complete(self, values: NDArray[Any]) -> NDArray[Any]:
        order, whole = np.argsort(self.owners, kind="stable"), np.empty_like(values)
        sizes = np.bincount(self.owners, minlength=self.count) * values[0].size
        self.ranks.Allgatherv(values[self.owners == self.ranks.rank], (whole, sizes))
        values[order] = whole
        return values

    def greatest(self, values: NDArray[Any]) -> NDArray[Any]:
        self.ranks.Allreduce(mpi().IN_PLACE, values, mpi().MAX)
        return values

    def add_up(self, sums: Array) -> list[Work]:
        backend = self._state.backend

        def add_up() -> None:
            values = backend.download(sums)
            own = values.sum(axis=0)
            values[:] = 0
            self.post.wait([self.ranks.Iallreduce(own, values[0])])
            backend.write(sums, values)

        return [HostCall("sums", add_up)]

    def decide[Result](self, choose: Callable[[], Result]) -> Result:
        own = choose() if self.ranks.rank == 0 else None
        wait_for(self.ranks)
        choice: Result = self.ranks.bcast(own)
        return choice

    def adopt(self, owners: Integers) -> None:
        """Take these owners, whose atoms' state is here. A search must follow."""
        self.owners = owners.copy()
        sets = np.where(owners == self.ranks.rank, np.uint8(OWNED), np.uint8(ABSENT))
        self._state.backend.write(self.sets.array, sets)
        self.sets.choose([self.owned, *self._shares])

    def divide(self, motions: Array, vectors: Floats, radius: float) -> None:
        """Balance the load, migrate the atoms, and find a halo for a pair list of this radius."""
        backend, sets, shares = self._state.backend, self.sets, list(self._shares)
        self._vectors, times = vectors, np.array(self.ranks.allgather(self.busy))
        if times.min() > 0:
            self.cuts.balance(times)
        self.busy = 0.0
        if self.post.memory is not None:
            self.post.memory.unmap()
        backend.run([sets.move(self.borrowed, [HALO, LISTED], ABSENT)])
        overhang = self._migrate(motions)
        sets.choose([self.owned, *shares])
        near = self._near_borrowers(radius + overhang + _SLACK, overhang)
        halo = self.ranks.alltoall(near)
        self.borrowed.choose(halo)
        for_items = [work for share in shares for work in share.borrow()]
        backend.run([sets.move(self.borrowed, [ABSENT], HALO), *for_items])
        sets.choose([self._listed, self.residents])
        extra = backend.download(self._listed.items[: self._listed.counts[0] + 1])[:-1]
        listed = self._by_rank(extra, self.owners[extra])
        asked = self.ranks.alltoall(listed)
        self.lent.choose([np.concatenate(both) for both in zip(near, asked, strict=True)])
        self.borrowed.choose([np.concatenate(both) for both in zip(halo, listed, strict=True)])

    def over_owned(self, kernel: str, **arguments: Any) -> None:
        """Run a kernel of division.cpp over this rank's atoms."""
        count = int(self.owned.counts[0])
        own = {"owned": self.owned.chosen, "count": count, "leaders": self._leaders}
        launch = self.sets.module.over_items(kernel, count, self._state.arguments | own | arguments)
        self._state.backend.run([launch])

    def timed(self, run: Callable[[], None]) -> None:
        """Run some steps to their end, and count the time that was not spent waiting."""
        began = time.perf_counter() - self.post.waited
        run()
        self.busy += time.perf_counter() - self.post.waited - began

    def _migrate(self, motions: Array) -> float:
        """Send each unit to the rank whose block holds its leader.

        Returns how far any atom lies from its leader, and so outside its owner's block.
        """
        backend, rank = self._state.backend, self.ranks.rank
        cuts = self.cuts.table(np.diag(self._vectors))
        moves = self._found.holding(2 * int(self.owned.counts[0]) + 1)
        found = self._counts.filled(np.zeros(2, np.int32))
        table = {"cuts": self._table.filled(cuts.view(np.uint8)), "cut_count": len(cuts)}
        self.over_owned("find_moves", **table, rank=rank, moves=moves, found=found)
        summary = backend.download(found)
        own = backend.download(moves[: 2 * summary[0] + 1])[:-1].reshape(-1, 2).T
        everyones, arms = zip(
            *self.ranks.allgather((own, summary.view(np.float32)[1])), strict=True
        )
        self._leaving.choose(self._by_rank(*own))
        self._arriving.choose([atoms[homes == rank] for atoms, homes in everyones])
        arrays = zip(self._moves, (self._state.positions, motions), strict=True)
        work = [launch for move, array in arrays for launch in move.copy(array, array)]
        work.append(self.sets.move(self._leaving, [OWNED], ABSENT))
        backend.run([*work, self.sets.move(self._arriving, [ABSENT], OWNED)])
        for atoms, homes in everyones:
            self.owners[atoms] = homes
            self.migrations += len(atoms)
        return float(np.sqrt(max(arms)))

    def _near_borrowers(self, reach: float, overhang: float) -> list[Integers]:
        """Return, for each rank that computes its pairs with this one, the atoms that it needs."""
        backend, edges, rank = self._state.backend, np.diag(self._vectors), self.ranks.rank
        shifts = shift_images(self._vectors, reach + overhang) @ self._vectors
        if self._imports is None:
            self._imports = self.decide(lambda: self.cuts.choose_importers(edges, shifts, reach))
        corners = self.cuts.blocks * edges
        lows, highs = corners[:, :1] - shifts, corners[:, 1:] - shifts
        gaps = np.maximum(np.maximum(lows - corners[rank, 1], corners[rank, 0] - highs), 0)
        touches = (np.linalg.norm(gaps, axis=2) < reach + overhang) & self._imports[:, rank, None]
        borrowers, numbers = np.unique(np.nonzero(touches)[0], return_inverse=True)
        blocks = np.zeros(len(numbers), _BLOCK)
        blocks["low"], blocks["high"], blocks["borrower"] = lows[touches], highs[touches], numbers
        table = {"blocks": self._table.filled(blocks.view(np.uint8)), "block_count": len(blocks)}
        while True:
            room, lengths = self._halo_room, self._counts.filled(np.zeros(self.count, np.int32))
            lists = self._found.holding(room * len(borrowers))
            self.over_owned(
                "find_halos", **table, reach=reach, lists=lists, capacity=room, lengths=lengths
            )
            if (counts := backend.download(lengths)).max() <= room:
                break
            self._halo_room = int(1.25 * counts.max())
        near = [np.empty(0, np.int32)] * self.count
        for k, borrower in enumerate(borrowers):
            near[borrower] = backend.download(lists[k * room : (k + 1) * room])[: counts[k]]
        return near

    def _by_rank(self, atoms: Integers, ranks: Integers) -> list[Integers]:
        ends = np.cumsum(np.bincount(ranks, minlength=self.count))
        return np.split(atoms[np.argsort(ranks, kind="stable")], ends[:-1])

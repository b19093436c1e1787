"""Fills a CPU rank's waits with pairs: first its own, and then those of a rank that lags.

The pairs among a rank's own atoms need no message, so they are done a few rows at a time, as
errands, whenever it would wait. A helper reads the owner's atoms and list where they lie, and adds
the forces into arrays that the owner keeps for helpers. Energies and alarms count on any rank.
"""

import os
import time
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from jostle.backends.base import Graph
from jostle.backends.launch import Array, HostCall, Launch, Work, address_of, in_sequence
from jostle.forces.clusters import CLUSTER, AtomSums
from jostle.forces.pairs.pair_list import DualList
from jostle.parallel.exchange import Post
from jostle.parallel.node_memory import Arrays

# This many rows take about 0.2 ms on an AVX-512 core, and messages lie unread for that long.
_ERRAND_ROWS, _FEWEST_ERRANDS = 100, 8
# Being helped costs the owner a pass over its forces, which takes about as long as an errand.
_ERRANDS_WORTH_HELP = 2
# A rank that could go on to its next step stays to help one that has this share of its rows left.
# A smaller lag costs nothing, since the others have their own rows to do meanwhile.
_LAG_WORTH_HELP = 0.25
# Places in errands.cpp's Errand.
_ROWS, _OWNER = 1, 3


class Errands:
    """A rank's own `pairs`, which add to these `buffers`.

    Attributes:
        owners: the arrays of each rank that this one can help.
        current: errands.cpp's Errand.
        helped_rows: how many rows it has done for other ranks.
    """

    def __init__(self, post: Post, pairs: DualList, buffers: Sequence[AtomSums]) -> None:
        self.post, self._pairs, backend = post, pairs, post.backend
        self._module, self.helped_rows = pairs.state.module("parallel/errands.cpp"), 0
        self._board, self.current = post.zeros(4, np.int32), backend.zeros(4, np.int32)
        self._for_helpers = {sums: post.zeros(sums.rows.shape, sums.rows.dtype) for sums in buffers}
        # A helper must have the owner's layout of the rows, and of the copies of the forces.
        self._board_name = "board", backend.lanes, backend.sum_copies
        self._names, self.owners = dict[int, Hashable](), list[Arrays]()

    def offer(self, inputs: Sequence[Array]) -> None:
        """Swap lists, atoms and the passes' `inputs` with the neighbours, after a search."""
        memory, rank = self.post.memory, self.post.ranks.rank
        assert memory is not None
        arguments = self._pairs.arguments
        own: dict[Hashable, Array] = {name: arguments[name] for name in (*DualList.ROWS, "sorted")}
        own |= {("inputs", k): array for k, array in enumerate(inputs)}
        own |= {("forces", k): array for k, array in enumerate(self._for_helpers.values())}
        own[self._board_name] = self._board
        self._names = {address_of(array): name for name, array in own.items()}
        for k, sums in enumerate(self._for_helpers):
            self._names[address_of(sums.rows)] = "forces", k
        offered = memory.swap({each: own for each in memory.neighbours if each != rank})
        self.owners = [arrays for arrays in offered.values() if self._board_name in arrays]

    def work(self, sweeps: Sequence[Work], buffers: Sequence[AtomSums]) -> tuple[Work, list[Work]]:
        """Return what starts the `sweeps` as errands, and what finishes them into the `buffers`."""
        rows, claimed = self._pairs.rows, {"row_count": self.current[_ROWS:]}
        launches = [call for call in in_sequence(sweeps) if isinstance(call, Launch)]
        turn = _Turn(self, [launch.changed(claimed) for launch in launches], rows)
        finishing: list[Work] = [HostCall("pairs", turn.finish), self.launch("close_board")]
        for sums in buffers:
            arrays = {"forces": sums.rows, "helpers": self._for_helpers[sums]}
            layout = {"copies": len(sums.rows), "slot_capacity": sums.rows.shape[1]}
            finishing.append(
                self.launch("take_helpers_forces", **arrays, **layout, slots=CLUSTER * rows)
            )
        return HostCall("pairs", turn.start), finishing

    def launch(self, kernel: str, **arguments: Any) -> Launch:
        """Return a kernel of errands.cpp, on this rank's board."""
        boards = [address_of(arrays[self._board_name]) for arrays in self.owners]
        usual = {"board": self._board, "errand": self.current, "board_count": len(boards)}
        usual["boards"] = np.array(boards, np.uint64)
        return self._module.over_items(kernel, 1, usual | arguments)

    def for_owner(self, owner: int, launch: Launch) -> Launch:
        """Return the same launch on another rank's arrays."""
        theirs, changes = self.owners[owner], dict[str, Any]()
        for parameter, value in launch.arguments.items():
            if parameter == "outputs":
                addresses = [address_of(theirs[self._names[each]]) for each in value.tolist()]
                changes[parameter] = np.array(addresses, np.uintp)
            elif isinstance(value, np.ndarray) and (name := self._names.get(address_of(value))):
                changes |= {parameter: theirs[name], f"{parameter}_width": theirs[name].shape[-1]}
        return launch.changed(changes)


class _Turn:
    """The errands of one kind of step: these `launches`, over so many `rows` of the rank's own."""

    def __init__(self, errands: Errands, launches: Sequence[Launch], rows: int) -> None:
        self._errands, self._current, self._post = errands, errands.current, errands.post
        size, capture = (
            max(1, min(_ERRAND_ROWS, rows // _FEWEST_ERRANDS)),
            self._post.backend.capture,
        )
        self._launches = [errands.launch("claim_rows", most=size), *launches]
        self._own, self._for_owners = capture(self._launches), dict[int, Graph]()
        self._open = capture([errands.launch("open_board", rows=rows)])
        self._leave = capture([errands.launch("leave_board")])
        self._enter_any, self._enter_lagging = (
            capture([errands.launch("enter_busiest", fewest=fewest)])
            for fewest in (_ERRANDS_WORTH_HELP * size, int(_LAG_WORTH_HELP * rows))
        )

    def start(self) -> None:
        self._open()
        self._post.fill_wait = self._fill

    def finish(self) -> None:
        self._post.fill_wait = None
        while self._has_run(self._own):
            pass
        began = time.perf_counter()
        while self._has_entered(self._enter_lagging):
            self._help(lambda: False)
        self._post.waited += time.perf_counter() - began

    def _fill(self, is_over: Callable[[], bool]) -> None:
        while not (has_ended := is_over()) and self._has_run(self._own):
            pass
        began = time.perf_counter()
        while not has_ended:
            if self._has_entered(self._enter_any):
                has_ended = self._help(is_over)
            else:
                os.sched_yield()  # the rank that it waits for may need this core
                has_ended = is_over()
        self._post.waited += time.perf_counter() - began

    def _help(self, is_over: Callable[[], bool]) -> bool:
        """Stay with one owner, whose atoms are then in the cache. Say whether the wait is over."""
        try:
            if (owner := int(self._current[_OWNER])) not in self._for_owners:
                launches = [self._errands.for_owner(owner, each) for each in self._launches]
                self._for_owners[owner] = self._post.backend.capture(launches)
            while self._has_run(self._for_owners[owner]):
                self._errands.helped_rows += int(self._current[_ROWS])
                if is_over():
                    return True
            return False
        finally:
            self._leave()

    def _has_run(self, errand: Graph) -> bool:
        errand()
        return bool(self._current[_ROWS])

    def _has_entered(self, enter: Graph) -> bool:
        enter()
        return bool(self._current[_OWNER] >= 0)

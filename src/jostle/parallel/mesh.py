"""PME across ranks.

A rank spreads its own atoms, and sends the rows along z that they touch to the ranks that own
those planes of x. These transform their planes, and trade rows so that each holds all of x for a
slab of y, where it solves. The potential comes back the same way.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jostle.backends.launch import Work
from jostle.forces.ewald.mesh import Grid, Mesh
from jostle.forces.ewald.plan import MeshPlan
from jostle.forces.term import Context
from jostle.model.arrays import Floats, Integers
from jostle.parallel.domain import RankDomain
from jostle.parallel.exchange import Buffer, Exchange, Rows


def _domain(context: Context) -> RankDomain:
    assert isinstance(context.state.domain, RankDomain)
    return context.state.domain


class _Slabs:
    """Which rows go where.

    Attributes:
        planes, lines: this rank's range of x before the trade, and of y after it.
        touched, gathered: the rows that its atoms may touch, and those of its planes that any do.
        in_planes, in_lines: the spectrum's rows before and after the trade.
    """

    def __init__(self, domain: RankDomain, shape: tuple[int, ...]) -> None:
        self.post, self.shape, rank = domain.post, shape, domain.ranks.rank
        self._x_starts, y_starts = (
            np.arange(domain.count + 1) * n // domain.count for n in shape[:2]
        )
        self.planes, self.lines = (
            range(*self._x_starts[rank : rank + 2]),
            range(*y_starts[rank : rank + 2]),
        )
        self.touched, self.gathered, self.in_planes, self.in_lines = (
            Rows(self.post) for _ in range(4)
        )
        before = np.arange(len(self.planes) * shape[1]).reshape(-1, shape[1])
        self.in_planes.choose([part.ravel() for part in np.hsplit(before, y_starts[1:-1])])
        after = np.arange(shape[0] * len(self.lines))
        self.in_lines.choose(np.split(after, self._x_starts[1:-1] * len(self.lines)))
        self._buffers = [Buffer(self.post, np.dtype(np.int32)) for _ in range(2)]
        self.choose(np.zeros(shape[:2], bool))

    def choose(self, is_touched: Integers) -> None:
        """Take the flags of the rows that this rank's atoms may touch. All ranks must call it."""
        by_rank = np.split(is_touched, self._x_starts[1:-1])
        firsts = self._x_starts[:-1] * self.shape[1]
        self.touched.choose([np.flatnonzero(f) + x for f, x in zip(by_rank, firsts, strict=True)])
        self.gathered.choose([np.flatnonzero(f) for f in self.post.ranks.alltoall(by_rank)])
        rows, count = self.gathered.all, len(self.planes) * self.shape[1]
        starts = np.cumsum(np.append(0, np.bincount(rows, minlength=count)))
        self.summing = {
            "starts": self._buffers[0].filled(starts),
            "sources": self._buffers[1].filled(np.argsort(rows, kind="stable")),
            "count": count,
        }


class _SlabGrid(Grid):
    """Its density and potential are valid in the touched rows. Its spectrum is a slab of y."""

    def __init__(
        self, context: Context, plan: MeshPlan[Any], source: Floats | None, slabs: _Slabs
    ) -> None:
        self._slabs = slabs
        super().__init__(context, plan, source)

    def _plan_transforms(self, density: Any, potential: Any) -> Any:
        slabs, post = self._slabs, self._slabs.post
        backend, real = post.backend, post.backend.arithmetic.real
        (size_x, size_y, size_z), planes = slabs.shape, max(len(slabs.planes), 1)
        modes_z, number = size_z // 2 + 1, np.result_type(real, np.complex64)
        self._planes = backend.zeros((planes, size_y, size_z), real)
        self._half_way = backend.zeros((planes, size_y, modes_z), number)
        spectrum = backend.zeros((size_x, max(len(slabs.lines), 1), modes_z), number)
        self._in_planes = backend.fft_planes(self._planes, self._half_way)
        self._in_lines = backend.fft_lines(spectrum)
        row, modes = size_z * real.itemsize, modes_z * number.itemsize
        self.exchanges = [
            Exchange(post, "mesh", slabs.touched, slabs.gathered, row),
            Exchange(post, "mesh", slabs.in_planes, slabs.in_lines, modes),
            Exchange(post, "mesh", slabs.in_lines, slabs.in_planes, modes),
            Exchange(post, "mesh", slabs.gathered, slabs.touched, row),
        ]
        return spectrum

    def forward(self) -> list[Work]:
        collect, trade = self.exchanges[:2]
        return [
            *collect.send("pack_rows", array=self.arguments["density"], clear=True),
            *collect.receive("sum_rows", array=self._planes, **self._slabs.summing),
            *self._in_planes[0],
            *trade.copy(self._half_way, self.arguments["spectrum"]),
            *self._in_lines[0],
        ]

    def inverse(self) -> list[Work]:
        trade, hand_out = self.exchanges[2:]
        return [
            *self._in_lines[1],
            *trade.copy(self.arguments["spectrum"], self._half_way),
            *self._in_planes[1],
            *hand_out.copy(self._planes, self.arguments["potential"]),
        ]

    def reset(self) -> list[Work]:
        """Return the work that spoils the potential, so that an atom that strays gets no force."""
        size_x, size_y, size_z = self._slabs.shape
        shape, module = {"count": size_x * size_y, "width": size_z}, self._slabs.post.module
        return [
            module.over_teams("fill_rows", shape["count"], shape | {"array": array, "value": value})
            for array, value in (
                (self.arguments["density"], 0),
                (self.arguments["potential"], np.nan),
            )
        ]


class SlabMesh(Mesh):
    """One rank's part of a mesh."""

    def __init__(
        self,
        context: Context,
        plan: MeshPlan[Any],
        name: str = "coulomb_reciprocal",
        sources: Sequence[Floats] | None = None,
    ) -> None:
        self._slabs, self._parts = _Slabs(_domain(context), plan.shape), list[_SlabGrid]()
        super().__init__(context, plan, name, sources)
        lines, self._flags = self._slabs.lines, Buffer(self._slabs.post, np.dtype(np.uint8))
        self._own |= {
            "cluster_count": context.clusters.arguments["cluster_count"][1:],
            "slab": np.array([lines.start, len(lines)], np.int32),
            "mode_count": self._own["mode_count"] * bool(lines),
            "point_count": 0,  # sending the density clears it
        }

    @property
    def sent_bytes(self) -> int:
        """The size of what one evaluation sends to other ranks."""
        return sum(each.sent_bytes for grid in self._parts for each in grid.exchanges)

    def follow(self, vectors: Floats, margin: float) -> list[Work]:
        """Choose the rows that the rank's atoms touch within `margin`, and return the work."""
        backend, sizes = self._context.state.backend, np.array(self.plan.shape[:2])
        flags = self._flags.filled(np.zeros(sizes.prod(), np.uint8))
        _domain(self._context).over_owned("find_mesh_rows", grid=self._own["grid"], flags=flags)
        is_touched, inverse = backend.download(flags).reshape(*sizes), np.linalg.inv(vectors)[:, :2]
        rooms = np.ceil(margin * np.linalg.norm(inverse, axis=0) * sizes).astype(int)
        for axis, room in enumerate(rooms.tolist()):
            offsets = range(-room, min(room + self.plan.window.order, sizes[axis] - room))
            is_touched = np.any([np.roll(is_touched, each, axis) for each in offsets], axis=0)
        self._slabs.choose(is_touched)
        self._slabs.post.connect([each for grid in self._parts for each in grid.exchanges])
        return [work for grid in self._parts for work in grid.reset()]

    def _new_grid(self, source: Floats | None) -> Grid:
        self._parts.append(_SlabGrid(self._context, self.plan, source, self._slabs))
        return self._parts[-1]

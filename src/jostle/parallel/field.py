"""The forces of one rank's domain."""

from jostle.backends.launch import Array, Concurrent, HostCall, Work, side_by_side
from jostle.forces.force_field import ForceField
from jostle.forces.pairs.list_plan import Margins, Motion
from jostle.forces.pairs.pair_list import DualList
from jostle.forces.pairs.short_range import ShortRange
from jostle.forces.state import DeviceState
from jostle.model.dynamics import MultipleTimeSteps
from jostle.model.nonbonded import Nonbonded
from jostle.parallel.domain import RankDomain
from jostle.parallel.errands import Errands
from jostle.parallel.exchange import Exchange
from jostle.parallel.mesh import SlabMesh

# In nm. Between searches, the mesh lets an atom stray this much more than the list's buffer.
_FIRST_STRAY = 0.05


class DomainField(ForceField):
    """Exchanges the halo and the mesh while the pairs among its own atoms run.

    A search is part of `divide`, which must come before that step's work is made.

    Attributes:
        errands: on a CPU, which has no streams, what runs those pairs during the waits.
    """

    def __init__(
        self,
        state: DeviceState,
        nonbonded: Nonbonded,
        steps: MultipleTimeSteps | None,
        motion: Motion | Margins,
        tune: bool,
    ) -> None:
        assert isinstance(state.domain, RankDomain)
        self.domain = domain = state.domain
        super().__init__(state, nonbonded, steps, motion, tune)
        self.errands: Errands | None = None
        if state.backend.target == "cpu":
            self.errands = Errands(domain.post, self.pairs, self.levels.buffers(observe=True))
        self.clusters.follow(domain.sets.array, domain.residents)
        self._reciprocal = [mesh.as_kind(SlabMesh) for mesh in self.meshes]
        self._stray, force_size = _FIRST_STRAY, 4 * state.backend.arithmetic.sum.itemsize
        self._positions = Exchange(domain.post, "halo", domain.lent, domain.borrowed, 24)
        self._forces = {
            sums: Exchange(domain.post, "halo", domain.borrowed, domain.lent, force_size)
            for sums in self.levels.buffers(observe=True)
        }

    def divide(self, motions: Array) -> None:
        """Migrate, find the halo, sort and search. Work made earlier is then out of date."""
        domain, radius = self.domain, self.pairs.plan.outer_radius
        vectors = self.cell.read_vectors()
        assert vectors is not None
        domain.divide(motions, vectors, radius)
        domain.post.connect([self._positions, *self._forces.values()])
        lend, borrow = self._fetch_halo(is_sorted=False)
        work = lend + borrow + self._sort()
        for mesh in self._slab_meshes():
            work += mesh.follow(vectors, radius - self.cutoff + self._stray)
        self.state.backend.run(work)
        own, halo = self.clusters.read_counts()
        self._lists[0].build(range(own))
        self._lists[1].build(range(own, own + halo))
        if self.errands is not None:
            passes = [each for each in self._passes[self.pairs] if isinstance(each, ShortRange)]
            self.errands.offer([each.data.arguments["inputs"] for each in passes])

    def let_stray_further(self) -> bool:
        """Give the mesh more rows around each domain, and say whether there were any to give."""
        if not self.meshes or self._stray > self.cell.edges.max():
            return False
        self._stray = 2 * max(self._stray, _FIRST_STRAY)
        return True

    def traffic(self) -> dict[str, int]:
        """Count this rank's atoms, and the bytes that it sends on a step."""
        halo = self._positions.sent_bytes + self._forces[self.levels.applied].sent_bytes
        return {
            "own atoms": int(self.domain.owned.counts[0]),
            "halo atoms": len(self.domain.borrowed.all),
            "milliseconds waited": round(1000 * self.domain.post.waited),
            "rows done for others": self.errands.helped_rows if self.errands else 0,
            "halo bytes": halo,
            "mesh bytes": sum(mesh.sent_bytes for mesh in self._slab_meshes()),
        }

    def work(
        self,
        search: bool,
        prune: bool,
        observe: bool,
        short_range: bool,
        long_range: bool,
        sample: bool = False,
        due_only: bool = False,
    ) -> list[Work]:
        levels, due = self.levels, self.levels.due(short_range, long_range)
        evaluated = levels.due(True, True) if observe and not due_only else due

        def sweeps(pairs: DualList) -> list[list[Work]]:
            return self._sweeps(pairs, False, prune and not search, observe, evaluated)

        # In one branch, since every rank must come to its exchanges in the same order.
        terms = self._reciprocal if levels.long in evaluated else []
        mesh = [work for term in terms for work in term.work(observe)]
        on_halo = [*sweeps(self._lists[1]), *self._other_terms(observe, evaluated)]
        lend, borrow = ([], []) if search else self._fetch_halo(is_sorted=True)
        give_back, take_back = self._return_forces(observe)
        finish = self._finish(observe, due)
        if self.errands is None:
            talking = [*lend, *borrow, *side_by_side([mesh, *on_halo]), *give_back]
            return [Concurrent([talking, *sweeps(self.pairs)]), *take_back, *finish]
        start, end = self.errands.work(side_by_side(sweeps(self.pairs)), levels.buffers(observe))
        # The halo travels during the spreading, and its forces during the rest of the mesh.
        sent = next((k for k, work in enumerate(mesh, 1) if isinstance(work, HostCall)), 0)
        talking = [*lend, *mesh[:sent], *borrow, *side_by_side(on_halo), *give_back, *mesh[sent:]]
        return [start, *talking, *take_back, *end, *finish]

    def _fetch_halo(self, is_sorted: bool) -> tuple[list[Work], list[Work]]:
        """Return the work that sends positions, and that which receives them."""
        exchange, arguments = self._positions, self.clusters.arguments | {"is_sorted": is_sorted}
        sending = exchange.send("pack_positions", **arguments)
        return sending, exchange.receive("unpack_positions", **arguments)

    def _return_forces(self, observe: bool) -> tuple[list[Work], list[Work]]:
        """The same for the forces on the halo."""
        sending, receiving = list[Work](), list[Work]()
        for sums in self.levels.buffers(observe):
            exchange = self._forces[sums]
            arguments = self.clusters.arguments | {"forces": sums.rows}
            sending += [*sums.merge(), *exchange.send("pack_forces", **arguments)]
            receiving += exchange.receive("unpack_forces", **arguments)
        return sending, receiving

    def _slab_meshes(self) -> list[SlabMesh]:
        return [mesh for mesh in self._reciprocal if isinstance(mesh, SlabMesh)]

"""The sorted order: atoms in clusters of eight, which pair and mesh kernels work on.

State stays in storage order. A slot is a place in the sorted order; the update writes each atom's
coordinates to its slot, and reads its force from there.
"""

import math
from typing import Any

import numpy as np

from jostle.backends.launch import Array, Work
from jostle.backends.source import constants
from jostle.forces.domain import Share
from jostle.forces.state import DeviceState
from jostle.model.arrays import Floats, Integers
from jostle.model.box import Box

CLUSTER = 8
# A layer of a column holds about two atoms, so that a search scans few beyond its range.
_LAYERS_PER_CLUSTER = 4
# Where ranks divide a system, the sets of columns: of a rank's own atoms, of the halo that they
# pair with, and of those that only listed terms read. The rest are not sorted.
OWNED, HALO, LISTED, ABSENT = range(4)


def local_density(positions: Floats, box: Box | None, scale: float) -> float:
    """Return the number density around a typical atom, measured over lengths of about `scale`."""
    if box is None:
        vectors = np.diag(np.maximum(np.ptp(positions, axis=0) * 1.001, scale))
        positions = positions - positions.min(axis=0)
    else:
        vectors = box.vectors
    shape = np.maximum(np.diag(vectors) // scale, 1)
    cells = np.floor(positions @ np.linalg.inv(vectors) % 1 * shape).astype(np.int64)
    # Cells that are over a million apart may share an index.
    indices = np.ravel_multi_index(
        tuple(cells.T), tuple(np.minimum(shape, 2**20).astype(int)), mode="wrap"
    )
    is_sparse = shape.prod() > 8 * len(positions)
    counts = np.unique(indices, return_counts=True)[1] if is_sparse else np.bincount(indices)
    companions = float(counts @ (counts - 1)) / len(positions)
    return max(companions * float(shape.prod()), len(positions)) / float(np.diag(vectors).prod())


def _column_counts(edges: Floats, density: float, most: int) -> tuple[int, int]:
    """Choose columns in which a cluster is about a cube, but no more than `most` of them."""
    side = max((CLUSTER / density) ** (1 / 3), math.sqrt(edges[0] * edges[1] / most))
    along_x = min(max(1, round(edges[0] / side)), most)
    return along_x, min(max(1, round(edges[1] / side)), most // along_x)


class Clusters:
    """Sorts atoms into slots. `charges` travel with the sorted coordinates.

    The atoms that are flagged as `perturbed` get a second set of columns, and so the last clusters.
    If `divided`, there are three sets, and `follow` gives each atom's.
    """

    def __init__(
        self,
        state: DeviceState,
        charges: Floats,
        edges: Floats,
        density: float,
        perturbed: Integers | None = None,
        divided: bool = False,
    ) -> None:
        self._state, self.charges, self.is_divided = state, charges, divided
        self.perturbed_count = 0 if perturbed is None else int(perturbed.sum())
        self._sets = 3 if divided else 2 if self.perturbed_count else 1
        header = {"generated/sorting.h": constants(COLUMN_SETS=self._sets)}
        self._module = state.module("forces/clusters.cpp", header)
        backend, atoms = state.backend, len(state.system)
        # Each column ends with at most one partial cluster. Later plans may use a few more.
        self._most_columns = math.prod(_column_counts(edges, density, atoms // 4 + 1)) * 5 // 4 + 4
        partial = min(self.perturbed_count, self._most_columns)
        self.perturbed_capacity = self.perturbed_count // CLUSTER + partial
        self.cluster_capacity = atoms // CLUSTER + self._most_columns * (1 + 2 * divided) + partial
        # The last team of lanes reads past the last slot.
        self.slot_capacity = CLUSTER * self.cluster_capacity + CLUSTER * -(
            -backend.lanes // CLUSTER
        )
        self.used_slots, self._residents = self.slot_capacity, Share([atoms], backend.lanes)
        sets = np.zeros(1) if perturbed is None else perturbed
        self._arrays = {
            "charges": backend.upload(charges, backend.arithmetic.real),
            "placements": backend.zeros((atoms, 4), np.int32),
            "binned": backend.zeros((atoms, 2), np.int32),
            "unsorted": backend.zeros((atoms, 4), backend.arithmetic.fixed),
            "sorted": state.domain.zeros((self.slot_capacity, 4), backend.arithmetic.fixed),
            "slot_atoms": backend.zeros(self.slot_capacity, np.int32),
            "arrivals": backend.zeros(self.slot_capacity, np.int32),
            "cluster_count": backend.zeros(3, np.int32),  # of all; of the first set; of the second
            "column_sets": backend.upload(sets, np.uint8),
        }
        self.plan(edges, density)

    def plan(self, edges: Floats, density: float) -> None:
        """Lay the bins out over a brick with these edges."""
        backend, atoms = self._state.backend, len(self._state.system)
        self.density = density
        along_x, along_y = _column_counts(edges, density, self._most_columns)
        columns = along_x * along_y
        clusters_high = edges.prod() / columns * density / CLUSTER
        # Where the box is mostly empty, the bins must not outnumber the atoms by much.
        layers = max(1, min(round(_LAYERS_PER_CLUSTER * clusters_high), 16 * atoms // columns))
        stride = (layers // backend.lanes + 1) * backend.lanes
        self._bins = np.array([along_x, along_y, layers, stride], np.int32)
        for name in ("bin_sizes", "bin_starts"):
            self._arrays[name] = backend.zeros(self._sets * columns * stride, np.int32)
        for name in ("column_slots", "column_starts"):
            self._arrays[name] = backend.zeros(self._sets * columns + backend.lanes, np.int32)

    @property
    def arguments(self) -> dict[str, Any]:
        """The kernel arguments of the shared state and of the sorted order."""
        layout = {"bins": self._bins, "slot_capacity": self.slot_capacity}
        layout |= {"residents": self._residents.chosen, "resident_count": self.resident_count}
        return self._state.arguments | self._arrays | layout

    @property
    def resident_count(self) -> int:
        """How many atoms are sorted."""
        return int(self._residents.counts[0])

    def follow(self, sets: Array, residents: Share) -> None:
        """From now on, sort only these atoms, each into its set. Both may change between sorts."""
        self._arrays["column_sets"], self._residents = sets, residents

    def read_counts(self) -> list[int]:
        """Return the clusters in the first two sets, and fit `used_slots` to the last sort."""
        counts = self._state.backend.download(self._arrays["cluster_count"]).tolist()
        self.used_slots = CLUSTER * counts[0]
        return list(counts[1:])

    def write_charges(self, charges: Floats) -> None:
        """Use these charges from the next sort on. None may be larger than the first largest."""
        self._state.backend.write(self._arrays["charges"], charges)

    def sort(self) -> list[Work]:
        """Return the work that sorts the atoms. Every per-atom sum must be zero then."""
        module, arguments, atoms = self._module, self.arguments, self.resident_count
        columns = self._sets * int(self._bins[:2].prod())
        return [
            module.over_items("bin_atoms", atoms, arguments),
            module.over_teams("count_columns", columns, arguments),
            module.over_teams("place_columns", 1, arguments),
            module.over_items("fill_bins", atoms, arguments),
            module.over_items("assign_slots", atoms, arguments),
        ]

    def sort_columns(self, by_atom: Array, by_slot: Array) -> list[Work]:
        """Return the work that copies a per-atom table into the sorted order."""
        tables = {"by_atom": by_atom, "by_slot": by_slot, "width": by_atom.shape[1]}
        return [self._module.over_items("sort_columns", len(by_slot), self.arguments | tables)]

    def reweigh(self, weights: Array, weighted: Array) -> list[Work]:
        """Return the work that copies the sorted atoms, with `weights` in place of charges."""
        tables = {"weights": weights, "weighted": weighted}
        return [self._module.over_items("reweigh", self.used_slots, self.arguments | tables)]

    def merge(self, sums: Array) -> list[Work]:
        """Return the work that gathers the threads' copies of `sums` into the first."""
        if len(sums) == 1:
            return []
        arguments = self.arguments | {"sums": sums, "copies": len(sums)}
        return [self._module.over_items("merge_sums", self.used_slots // CLUSTER, arguments)]


class AtomSums:
    """Four sums for each slot: a force, or a pair pass's other results.

    Whatever consumes the sums clears them. For a force, `virial` is the first of the whole-system
    columns that hold Σ r⊗F of the forces added here.
    """

    def __init__(self, state: DeviceState, clusters: Clusters, virial: int = -1) -> None:
        self._backend, self._clusters = state.backend, clusters
        shape = (state.backend.sum_copies, clusters.slot_capacity, 4)
        self.rows = state.backend.zeros(shape, state.backend.arithmetic.sum)
        self.virial = virial

    def merge(self) -> list[Work]:
        """Return the work that must run between adding to the sums and reading them."""
        return self._clusters.merge(self.rows)

    def read(self) -> Floats:
        """Return the merged sums, in storage order."""
        slots = self._backend.download(self._clusters.arguments["placements"])[:, 0]
        rows = self._backend.download(self.rows[0])[slots].astype(np.float64)
        return np.asarray(rows * self._backend.arithmetic.sum_unit)

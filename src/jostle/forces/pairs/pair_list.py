"""The dual pair list: an outer list searched rarely, and an inner one pruned from it often."""

import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jostle.backends.launch import Module, Work
from jostle.backends.source import constants
from jostle.forces.cell import Cell
from jostle.forces.clusters import ABSENT, CLUSTER, Clusters
from jostle.forces.pairs.exclusions import Exclusions
from jostle.forces.pairs.list_plan import ListPlan, entries_per_cluster
from jostle.forces.state import ALARMS, DeviceState
from jostle.model.arrays import Floats, Integers
from jostle.model.errors import InputError

_log = logging.getLogger("jostle")

# The longest row over the mean one, in solvated proteins, with some room to spare.
_FIRST_HEADROOM = 1.75
# The clusters on a domain's ragged edge are wide, and in water the longest of their rows is 2.7
# times longer still. A rank that has to grow its lists holds up all the others. So a CPU, where
# only the pages in use take memory, starts with room for that.
_EDGE_HEADROOM = {"cpu": 3.0, "cuda": 1.7}
# In a sparse system the mean says little, so every row starts with this many entries more.
_SPARE_ENTRIES = 96
# An overflow replays a batch, but the lists are most of the memory. So a row grows only this far
# beyond its need.
_GROWTH_HEADROOM = 1.2
# A domain's room for the clusters that migration brings, and for an inner row to lengthen in the
# prunes before the next search.
_ROWS_HEADROOM, _PRUNE_HEADROOM = {"cpu": 1.5, "cuda": 1.1}, 1.12
# The clusters over atoms/8, since each column ends with a partial one.
_PADDING = 1.1
# Atoms within three bonds' reach of a cluster in a protein.
_FIRST_MASKED_ENTRIES = 192
# The clusters of the atoms that change with λ are wide, and have few rows. Those of a 30-atom
# ligand reach 270 masked entries, and any overflow on the way there would replay a batch.
_PERTURBED_HEADROOM = 2


def _first_width(radius: float, density: float, most: float) -> float:
    return min(_FIRST_HEADROOM * entries_per_cluster(radius, density), most) + _SPARE_ENTRIES


def expected_bytes(plan: ListPlan, density: float, atoms: int, most: float) -> int:
    """Estimate the size of the lists before they are made, with `most` entries in a row."""
    radii = plan.outer_radius, plan.inner_radius
    entries = sum(_first_width(radius, density, most) for radius in radii)
    return int(_PADDING * atoms / CLUSTER * (4 * entries + 2 * _FIRST_MASKED_ENTRIES))


class DualList:
    """Owns the lists' rows, and grows them when a kernel reports an overflow.

    `light_atoms` marks the atoms that pair passes can treat with less arithmetic. Pairs of two
    `fixed_atoms` are left out. The rows are of the `second` set of clusters, or the first.
    """

    ROWS = "outer", "inner", "masks", "outer_counts", "inner_ends"

    def __init__(
        self,
        state: DeviceState,
        cell: Cell,
        clusters: Clusters,
        exclusions: Exclusions,
        plan: ListPlan,
        light_atoms: Integers,
        density: float,
        fixed_atoms: Integers | None = None,
        second: bool = False,
    ) -> None:
        self.state, self.clusters, self._second = state, clusters, second
        self._perturbed = second and not clusters.is_divided
        self.rows = clusters.perturbed_capacity if second else clusters.cluster_capacity
        self.rows = self._row_capacity = 1 if clusters.is_divided else self.rows  # see `build`
        self._alarms = [
            f"{'second_' * second}{name}_needed" for name in ("outer", "inner", "masked")
        ]
        self._cell, self._exclusions, self._modules = cell, exclusions, dict[object, Module]()
        backend, self._fixed_atoms = state.backend, fixed_atoms
        self._arrays: dict[str, Any] = {
            "atom_traits": backend.zeros(len(state.system), np.uint8),
            "slot_traits": backend.zeros(clusters.slot_capacity, np.uint8),
            "exclusion_reach": backend.zeros(clusters.slot_capacity, backend.arithmetic.real),
            "row_count": clusters.arguments["cluster_count"][1 + second :],
            "needs": state.alarms[ALARMS.fields[self._alarms[0]][1] :],  # type: ignore[index]
        }
        self._headroom = _PERTURBED_HEADROOM if self._perturbed else 1
        self._widths = {"outer": 0.0, "inner": 0.0, "masks": self._headroom * _FIRST_MASKED_ENTRIES}
        self.mark_light(light_atoms)
        self.adopt(plan, density)
        self._list_module()

    def mark_light(self, light_atoms: Integers) -> None:
        """Change the light atoms, from the next search on."""
        fixed = 0 if self._fixed_atoms is None else self._fixed_atoms
        self.state.backend.write(self._arrays["atom_traits"], light_atoms + 2 * fixed)

    def _list_module(self) -> Module:
        options = constants(SKIP_FIXED_PAIRS=self._fixed_atoms is not None, ABSENT=ABSENT)
        return self.module("forces/pairs/pair_list.cpp", {"generated/list_options.h": options})

    def adopt(self, plan: ListPlan, density: float) -> None:
        """Make empty rows for `plan`. A new cell needs this too, since entries name shifts."""
        self.plan = plan
        everything = self.clusters.slot_capacity * self._cell.shift_count
        at_edges = _EDGE_HEADROOM[self.state.backend.target]
        headroom = at_edges if self.clusters.is_divided else self._headroom
        for name, radius in (("outer", plan.outer_radius), ("inner", plan.inner_radius)):
            first = headroom * _first_width(radius, density, everything)
            self._widths[name] = max(self._widths[name], first)
        self._allocate()

    def _allocate(self) -> None:
        if self.clusters.slot_capacity << self._cell.shift_bits >= 2**31:
            raise InputError("The system has too many atoms for the pair list's 32-bit entries.")
        lanes = self.state.backend.lanes
        self._widths["inner"] = max(self._widths["inner"], self._widths["masks"])
        for name, dtype in (("outer", np.int32), ("inner", np.int32), ("masks", np.uint16)):
            width = self._arrays[f"{name}_width"] = lanes * math.ceil(self._widths[name] / lanes)
            self._arrays[name] = None  # free the old rows first
            self._arrays[name] = self.state.domain.zeros((self._row_capacity, width), dtype)
        for name in ("outer_counts", "inner_ends"):
            self._arrays[name] = self.state.domain.zeros((self._row_capacity, 4), np.int32)

    def grow(self, alarms: np.void) -> bool:
        """Make the room that the alarms ask for, and say whether there was an overflow."""
        return self._widen([int(alarms[name]) for name in self._alarms])

    def build(self, clusters: range) -> None:
        """Search and prune now, for these clusters, with room to spare for the later prunes.

        A domain's ragged edges give rows whose lengths vary far more than a whole system's. This
        finds their room without replaying any step. Work made earlier is then out of date.
        """
        backend, rows = self.state.backend, len(clusters)
        self.rows, bounds = rows, np.array([clusters.start, rows], np.int32)
        self._arrays["row_count"] = backend.upload(bounds)[1:]
        if rows > self._row_capacity:
            self._row_capacity = math.ceil(_ROWS_HEADROOM[backend.target] * rows)
            self._allocate()
        while rows:
            own = {"needs": backend.zeros(3, np.int32)}
            backend.run(self.search(own) + self.prune(own))
            outer, inner, masked = backend.download(own["needs"]).tolist()
            longest = _PRUNE_HEADROOM * backend.download(self._arrays["inner_ends"])[:rows, 2].max()
            if longest + backend.lanes > self._arrays["inner_width"]:
                inner = max(inner, longest + backend.lanes)
            if not self._widen([outer, inner, masked]):
                return

    def _widen(self, needs: Sequence[float]) -> bool:
        if not any(needs):
            return False
        for name, needed in zip(self._widths, needs, strict=True):
            self._widths[name] = max(self._widths[name], _GROWTH_HEADROOM * needed)
        self._allocate()
        _log.debug("The pair list grew to %d entries a cluster.", self._arrays["outer_width"])
        return True

    @property
    def arguments(self) -> dict[str, Any]:
        """The kernel arguments of the lists and of all that they are built from."""
        geometry = {
            "shifts": self._cell.shifts,
            "shift_count": self._cell.shift_count,
            "outer_radius": min(self.plan.outer_radius, self._cell.radius),
            "inner_radius": min(self.plan.inner_radius, self._cell.radius),
            # Covers a few roundings of a coordinate anywhere in the cell.
            "slack": 3e-7 * self._cell.reach,
        }
        return self.clusters.arguments | self._exclusions.arguments | self._arrays | geometry

    @property
    def widths(self) -> Floats:
        """The room in a row of each list. A new value holds from the next `adopt`."""
        return np.array(list(self._widths.values()), float)

    @widths.setter
    def widths(self, widths: Floats) -> None:
        self._widths = dict(zip(self._widths, widths.tolist(), strict=True))

    @property
    def size(self) -> int:
        """The bytes in the lists' rows."""
        return sum(self._arrays[name].nbytes for name in self._widths)

    @property
    def teams_per_cluster(self) -> int:
        """How many teams share a row in a pass, where there are too few rows to fill the device."""
        backend, atoms = self.state.backend, len(self.state.system)
        atoms = max(1, atoms // self.state.domain.count) if self.clusters.is_divided else atoms
        length = min(entries_per_cluster(self.plan.inner_radius, self.clusters.density), atoms / 2)
        # A team pays to load its cluster and to add up its sums, so it needs a few turns of work.
        # On an H200, a 2,489-atom protein in implicit solvent takes 108, 81, 72 and 75 µs a step
        # with 2, 4, 8 and 16 teams.
        most = min(backend.resident_teams * CLUSTER / atoms, length / (2 * backend.lanes))
        if self._perturbed:  # few rows, each long, and a turn's arithmetic dwarfs a team's start
            most = min(backend.resident_teams / (4 * self.rows), 2 * length / backend.lanes)
        return int(2 ** round(math.log2(max(most, 1))))

    def count_slots(self) -> int:
        """Count the pairs that a pass over the inner list evaluates, useful or not."""
        backend = self.state.backend
        clusters = backend.download(self._arrays["row_count"])[0]
        lengths = backend.download(self._arrays["inner_ends"])[:clusters, 2].astype(np.int64)
        return int((-(-lengths // backend.lanes)).sum()) * backend.lanes * CLUSTER

    def module(self, file: str, generated: Mapping[str, str] | None = None) -> Module:
        """Compile a kernel file that includes forces/pairs/pair_list.h."""
        key = file, self._cell.shift_bits, *(generated or {}).values()
        if key not in self._modules:  # a domain asks again at every search
            shape = constants(
                SHIFT_BITS=self._cell.shift_bits,
                SECOND_SET=self._second,
                DIVIDED=self.clusters.is_divided,
            )
            headers = {"generated/list_shape.h": shape, **(generated or {})}
            self._modules[key] = self.state.module(file, headers)
        return self._modules[key]

    def search(self, replaced: Mapping[str, Any] | None = None) -> list[Work]:
        """Return the work that builds the outer list from freshly sorted atoms."""
        module, arguments = self._list_module(), self.arguments | dict(replaced or {})
        return [
            module.over_items("describe_atoms", self.clusters.resident_count, arguments),
            module.over_teams("search", self.rows, arguments),
        ]

    def prune(self, replaced: Mapping[str, Any] | None = None) -> list[Work]:
        """Return the work that builds the inner list."""
        arguments = self.arguments | dict(replaced or {})
        return [self._list_module().over_teams("prune", self.rows, arguments)]

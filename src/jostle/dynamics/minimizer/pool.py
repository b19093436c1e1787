"""The minimiser's vectors on the device, and the work that evaluates one trial.

A vector has a row for each stored atom, and lives in a slot of the pool. The host never reads one.
It writes an order, which says what to do and which slot plays which part, and reads a tally of
each vector: its longest row, and its products with the trial's force, step and change of force.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jostle.backends.launch import Module, Work
from jostle.backends.source import constants, struct
from jostle.dynamics.groups import Groups
from jostle.dynamics.networks import Networks
from jostle.forces.force_field import ForceField
from jostle.forces.state import ALARMS
from jostle.model.arrays import Floats
from jostle.model.minimization import LONGEST_HISTORY, Minimization

# The slots of the direction of search, and of how far each atom is from the last pair search.
DIRECTION, DRIFT = 0, 1
# With those, the forces at the base and at the trial, and the trial's step and change of force.
LEAST_SLOTS = 6
# The atoms that one team tallies: few enough that a small system still makes many teams.
_CHUNK = 512

ORDER = np.dtype(
    [
        ("length", "f8"),  # the multiple of the direction to move by
        ("longest_move", "f8"),
        ("force", "i4"),  # the slot of the force at the base
        ("trial", "i4"),  # the slots to fill: with the force at the trial,
        ("step", "i4"),  # the trial less the base,
        ("change", "i4"),  # and the force at the base less that at the trial
        ("weights", "f8", LEAST_SLOTS + 2 * LONGEST_HISTORY),  # of each slot in a new direction
    ]
)
_TALLY = np.dtype([("products", "f8", 3), ("peak", "f8"), ("atom", "i8")])  # the peak is squared


class _NetworkTrials(Networks):
    """The networks, with halos of their own: equal masses need deeper ones than dynamics does."""

    def move(self, module: Module, arguments: Mapping[str, Any]) -> list[Work]:
        arguments = {**arguments, **self._own, "advance": True}
        if not arguments["constrain"]:  # the seams then need not have their lengths
            arguments["seam_count"] = 0
        items = len(self._atoms) + arguments["seam_count"]
        return [
            module.over_teams("move_networks", self._patch_count, arguments),
            self._module.over_items("commit_networks", items, arguments),
        ]

    def project(self, module: Module, arguments: Mapping[str, Any]) -> Work:
        return module.over_teams("project_networks", self._patch_count, {**arguments, **self._own})

    def check(self, module: Module, arguments: Mapping[str, Any]) -> Work:
        return module.over_items("check_seams", self._own["seam_count"], {**arguments, **self._own})


class Pool:
    """Owns the vectors, with room for the past steps that the method remembers.

    `group_launch` is the count of threads and the Constraints of a kernel over the groups.

    Attributes:
        base, searched: the positions that trials start from, and those of the last pair search.
        constrain_start: see `Minimization`.
    """

    def __init__(
        self,
        field: ForceField,
        groups: Groups,
        group_launch: tuple[int, Any],
        settings: Minimization,
    ) -> None:
        self.groups, history = groups, settings.history if settings.method == "l-bfgs" else 0
        self.constrain_start = settings.constrain_start
        self._field, state, backend = field, field.state, field.state.backend
        self._backend, atoms, real = backend, len(state.system), backend.arithmetic.real
        self.slot_count, self._chunk_count = LEAST_SLOTS + 2 * history, -(-atoms // _CHUNK)
        self._threads, constraints = group_launch
        totals = ("totals", "f8", state.totals_width)
        head = np.dtype([("alarms", "i8", ALARMS.itemsize // 8), ("length", "f8"), totals])
        self._layout = np.dtype(
            [("alarms", ALARMS), ("length", "f8"), totals, ("tallies", _TALLY, self.slot_count)]
        )
        header = struct("Order", ORDER) + struct("Tally", _TALLY) + struct("Reading", head)
        header += constants(DIRECTION=DIRECTION, DRIFT=DRIFT, CHUNK=_CHUNK)

        def module(name: str) -> Module:
            return state.module(f"dynamics/minimizer/{name}.cpp", {"generated/minimizer.h": header})

        self._module, self._for_groups = module("pool"), module("groups")
        self._networks = None
        if len(groups.networks):
            self._networks = _NetworkTrials(state, groups)
            self._for_networks = module("networks")

        self.base, self.searched = (backend.zeros((atoms, 3), np.float64) for _ in range(2))
        self._reading = backend.zeros(self._layout.itemsize, np.uint8)
        teams, levels, fixed = self.slot_count * self._chunk_count, field.levels, state.system.fixed
        self._own: dict[str, Any] = {
            "base": self.base,
            "searched": self.searched,
            "vectors": backend.zeros((self.slot_count, atoms, 3), real),
            "felt": backend.zeros((atoms, 3), real),
            "motions": backend.upload(np.outer(groups.moves, [0, 0, 0, 1]), real),
            "order": backend.zeros(ORDER.itemsize, np.uint8),
            "reading": self._reading,
            "tallies": self._reading[head.itemsize :],
            "chunks": backend.zeros(teams * _TALLY.itemsize, np.uint8),
            "shares": backend.zeros(teams * backend.lanes * _TALLY.itemsize, np.uint8),
            "slot_count": self.slot_count,
            "chunk_count": self._chunk_count,
            "constraints": constraints,
            "forces": levels.applied.rows,
            "excess": (levels.excess or levels.applied).rows,
            "has_excess": levels.excess is not None,
            "holding_virial": fixed is not None and fixed.holding_virial,
            "virial_column": state.virial_column,
            "total_copies": backend.total_copies,
        }

    def write_order(self, order: Any) -> None:
        """Replace the order."""
        self._backend.write(self._own["order"], order.view(np.uint8))

    def write_vector(self, slot: int, rows: Floats) -> None:
        """Replace a vector."""
        self._backend.write(self._own["vectors"][slot], rows)

    def read(self) -> Any:
        """Wait for the trial, and return its alarms, length, whole-system sums and tallies."""
        return self._backend.download(self._reading).view(self._layout)[0]

    def read_felt(self) -> Floats:
        """Return the trial's forces before the constraints act. Those that overflowed are NaN."""
        return self._backend.download(self._own["felt"])

    def make_room(self, alarms: np.void) -> None:
        """Answer the networks' alarm. Work made earlier is then out of date."""
        if self._networks is not None and alarms["thin_halo"]:
            self._networks.deepen()

    def work(self, aim: bool, search: bool, constrain: bool) -> list[Work]:
        """Return one trial. With `aim`, it starts by making a new direction.

        Without `constrain`, it evaluates the base as it is.
        """
        field, networks, module = self._field, self._networks, self._module
        arguments, atoms = field.clusters.arguments | self._own, len(field.state.system)
        arguments["constrain"] = constrain
        work: list[Work] = []
        if aim:
            work.append(module.over_items("aim", atoms, arguments))
            work += self._tally(DIRECTION + 1, arguments)
        work.append(self._for_groups.over_items("move_groups", self._threads, arguments))
        work += networks.move(self._for_networks, arguments) if networks else []
        work += field.sites.place()
        # With no impulse due, the excess is exactly the slow forces, negated.
        work += field.work(search, prune=True, observe=True, short_range=False, long_range=False)
        work.append(module.over_items("take_forces", atoms, arguments))
        work.append(self._for_groups.over_items("project_groups", self._threads, arguments))
        work += [networks.project(self._for_networks, arguments)] if networks else []
        work.append(module.over_items("compare", atoms, arguments))
        work += self._tally(self.slot_count, arguments)
        work += [networks.check(self._for_networks, arguments)] if networks else []
        return [*work, module.over_items("take_reading", field.state.totals_width, arguments)]

    def _tally(self, slots: int, arguments: dict[str, Any]) -> list[Work]:
        arguments = arguments | {"slot_count": slots}
        return [
            self._module.over_teams("tally_chunks", slots * self._chunk_count, arguments),
            self._module.over_teams("tally_vectors", slots, arguments),
        ]

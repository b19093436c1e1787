"""The device memory that force terms and dynamics share."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from jostle.backends.base import Backend
from jostle.backends.launch import Array, Module
from jostle.backends.source import constants, struct
from jostle.forces.axes import Axes
from jostle.forces.domain import Domain
from jostle.forces.unwrapping import Unwrapper
from jostle.model.arrays import Floats, Integers
from jostle.model.system import System

# Kernels never stop: they raise an alarm and stay in bounds, and the host replays the steps.
ALARMS = np.dtype(
    [
        ("failure", "i8"),  # the first atom that could not be moved; see dynamics/failure.py
        ("outer_needed", "i4"),  # the room that the fullest overflowing list needs
        ("inner_needed", "i4"),
        ("masked_needed", "i4"),
        ("second_outer_needed", "i4"),  # the same for the list of the second set of clusters
        ("second_inner_needed", "i4"),
        ("second_masked_needed", "i4"),
        ("outgrown", "i4"),  # the box, or a system without one, has left its planned range
        ("stretched_exclusion", "i4"),
        ("room_needed", "i4"),  # by a term with a list of its own; see ForceTerm.make_room
        ("thin_halo", "i4"),  # two patches of a constraint network disagree
    ],
    align=True,
)
NO_FAILURE = np.iinfo(np.int64).max
CLOCK = np.dtype(
    [
        ("step", "i8"),  # the first step of the graph that is running
        ("current", "i8"),  # the step that the positions belong to
        ("start_time", "f8"),
        ("timestep", "f8"),
        ("work", "f8"),  # done on the system so far by coupling and by driving forces
        ("sample_count", "i8"),
        ("most_kinetic", "f8"),  # the largest kinetic energy at the end of a graph
        # For the pair list; see pairs/outliers.py.
        ("outlier_energy", "f4"),  # the kinetic energy above which an atom's speed is recorded
        ("peak_speed_squared_bits", "i4"),  # of a float
        ("peak_contraction", "f8"),  # of the box since a search: old length / new length − 1
    ]
)
# The sums over the whole system that any system may need: virials, kinetic tensors, momentum and
# the built-in energies.
_USUAL_TOTALS = 94
# An energy is named by its term. A number is a column of sums that are kept apart from the usual.
EnergyKey = str | int
# The samples that the device can hold between two visits of the host.
SAMPLE_CAPACITY = 1024


def _cell_layout(real: np.dtype[Any], fixed: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(
        [
            ("vectors", "f8", (3, 3)),  # rows, lower triangular; the barostat changes them
            ("origin", "f8", 3),
            ("counts_per_nm", "f8"),  # of a sorted coordinate
            ("planned_edges", "f8", 3),
            ("planned_skews", "f8", 3),
            ("skew_costs", "f8", 3),
            ("periodic", "i4"),
            # The rest is derived from the above by refresh_cell.
            ("fixed_vectors", fixed, (3, 3)),
            ("resolution", real),
            ("edges", real, 3),
            ("half_edges", real, 3),  # infinite without a box
            ("inverse", real, (3, 3)),
        ],
        align=True,
    )


class DeviceState:
    """Positions, the cell, the clock, whole-system sums and alarms.

    `system` is in storage order and in the device's frame, but for its `forces` and its `alchemy`,
    which are as the user gave them.

    Attributes:
        order, places: the user's index of each stored atom, and the reverse.
        domain: the part of it that this process works on.
        unwrapper: chooses the images that external forces use. With None, they are as stored.
        mass_gains: if masses change with λ, how much from end to end.
        held_errors: what a callback has raised, until its alarm is answered.
        without_energy: the names of the callbacks that last gave none.
        virial_column, slow_virial_column: each starts nine sums; see add_moment in kernel.h.
        hidden_column: sums the energies that count only towards the conserved energy.
        work_column: sums the work of driving forces, on every step.
    """

    def __init__(
        self,
        backend: Backend,
        system: System,
        order: Integers,
        axes: Axes,
        mass_gains: Floats | None = None,
    ) -> None:
        self.mass_gains, self.domain = mass_gains, Domain(backend)
        self.unwrapper: Unwrapper | None = None
        self.backend, self.system, self.order, self.axes = backend, system, order, axes
        self.places = np.empty(len(order), np.int32)
        self.places[order] = np.arange(len(order))
        self.cell_layout = _cell_layout(backend.arithmetic.real, backend.arithmetic.fixed)
        self.positions = backend.upload(system.positions)
        self.cell = backend.zeros(self.cell_layout.itemsize, np.uint8)
        self.clock = backend.zeros(CLOCK.itemsize, np.uint8)
        self.alarms = backend.zeros(ALARMS.itemsize, np.uint8)
        self.reset_alarms()
        self._searched_vectors = backend.zeros((3, 3), np.float64)  # the box at the last sort
        self.held_errors, self.without_energy = list[BaseException](), set[str]()

        needed = _USUAL_TOTALS + len(system.forces) + len(system.bonded_variants)
        self.totals_width = 32 * math.ceil(needed / 32)  # rounded, so that kernels are shared
        self.totals = backend.zeros((backend.total_copies, self.totals_width), np.float64)
        self.energy_columns: dict[str, int] = {}
        self._columns_used = 0
        self.virial_column, self.slow_virial_column = map(self.reserve_totals, (9, 9))
        self.hidden_column, self.work_column = map(self.reserve_totals, (1, 1))

    @property
    def arguments(self) -> dict[str, Any]:
        """The shared kernel arguments, by the names that kernels use."""
        return {
            "positions": self.positions,
            "cell": self.cell,
            "searched_vectors": self._searched_vectors,
            "clock": self.clock,
            "totals": self.totals,
            "alarms": self.alarms,
            "atom_count": len(self.system),
        }

    def module(self, file: str, generated: Mapping[str, str] | None = None) -> Module:
        """Compile a kernel file that may include forces/cell.h."""
        layouts = struct("Cell", self.cell_layout) + struct("Alarms", ALARMS)
        layouts += struct("Clock", CLOCK) + constants(TOTALS_WIDTH=self.totals_width)
        header = {"generated/state.h": layouts}
        return self.backend.module(file, header | dict(generated or {}))

    def modules_by_observe(self, file: str, header: str, source: str = "") -> dict[bool, Module]:
        """Compile a kernel file without and with OBSERVE, which `header` has before `source`."""
        return {
            observe: self.module(file, {header: constants(OBSERVE=observe) + source})
            for observe in (False, True)
        }

    def reserve_totals(self, count: int) -> int:
        """Claim `count` consecutive whole-system sums, and return the first one's column."""
        self._columns_used += count
        if self._columns_used > self.totals_width:
            raise ValueError(f"only {self.totals_width} whole-system sums fit")
        return self._columns_used - count

    def energy_column(self, name: EnergyKey) -> int:
        """Return the column that sums the energy term `name`."""
        if isinstance(name, int):
            return name
        if name not in self.energy_columns:
            self.energy_columns[name] = self.reserve_totals(1)
        return self.energy_columns[name]

    def read(self, by_atom: Array) -> Floats:
        """Return a per-atom array, such as the positions, as the atoms' owners have it."""
        return self.domain.complete(self.backend.download(by_atom))

    def read_alarms(self) -> np.void:
        """Wait for the device, and return its alarms."""
        record: np.void = self.backend.download(self.alarms).view(ALARMS)[0]
        return record

    def reset_alarms(self) -> None:
        """Silence every alarm."""
        quiet = np.zeros(1, ALARMS)
        quiet["failure"] = NO_FAILURE
        self.backend.write(self.alarms, quiet.view(np.uint8))

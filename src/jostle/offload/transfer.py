"""The work of one call, and the two records through which the host and its kernels speak.

Both records lie in host memory that kernels can reach. So one graph serves any array and any box,
and a call needs no copy in either direction.
"""

import struct as packing
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from jostle.backends.launch import Concurrent, Work
from jostle.backends.source import constants, struct
from jostle.forces.axes import Axes
from jostle.forces.force_field import ForceField
from jostle.model.arrays import Floats
from jostle.offload.arrays import Loan

_ORDER = np.dtype(
    [
        ("time", "f8"),
        ("source", "u8"),  # the fields of a Loan
        ("row_stride", "i8"),
        ("column_stride", "i8"),
        ("is_double", "i8"),
        ("destination", "u8"),
        ("vectors", "f8", (3, 3)),  # in the device's frame
        ("origin", "f8", 3),
        ("rotation", "f8", (3, 3)),
        ("since_search", "f8", (3, 3)),  # how the box has been deformed
        ("since_prune", "f8", (3, 3)),
    ]
)
_ORDER_START = packing.Struct("dQqqqQ")
_READING_START = packing.Struct("3d3q")
_PEAKS = 3
_PEAK_WIDTH = 4  # in doubles: each copy of the peaks has a memory sector to itself


class Upkeep(IntEnum):
    """What a call does to the lists before it uses them."""

    NONE = 0
    PRUNE = 1
    SEARCH = 2


class Reading(NamedTuple):
    """What a call found. Lengths are in nm.

    Attributes:
        outer_drift, inner_drift: the farthest that an atom lies from where the box's deformation
            alone would have taken it, since the last search and the last prune.
        longest_exclusion: known only after a search.
        bad_position, bad_force: an atom whose value is not finite, or −1.
    """

    outer_drift: float
    inner_drift: float
    longest_exclusion: float
    is_alarmed: int
    bad_position: int
    bad_force: int


class Transfer:
    """Surrounds a field's work with transfer.cpp's. With `wraps`, any image of an atom will do."""

    def __init__(self, field: ForceField, wraps: bool) -> None:
        self._field, state = field, field.state
        backend, system = state.backend, state.system
        layout = np.dtype(
            [
                ("peaks", "f8", _PEAKS),
                *((name, "i8") for name in Reading._fields[3:]),
                ("totals", "f8", state.totals_width),
            ]
        )
        words = {
            f"{name.upper()}_WORD": int(_ORDER.fields[name][1]) // 8  # type: ignore[index]
            for name in ("time", "vectors")
        }
        header = struct("Order", _ORDER) + struct("Reading", layout)
        header += constants(PEAK_WIDTH=_PEAK_WIDTH, **words)
        self._module = state.module("offload/transfer.cpp", {"generated/transfer.h": header})
        self._posted = backend.pinned(_ORDER.itemsize, np.uint8)
        self._reading = backend.pinned(layout.itemsize, np.uint8)
        self._order, self._totals = self._posted.view(_ORDER), self._reading.view(layout)["totals"]
        self._order[:] = np.zeros(1, _ORDER)
        self._own: dict[str, Any] = {
            "posted": self._posted,
            "reading": self._reading,
            "order": backend.zeros(_ORDER.itemsize, np.uint8),
            "is_site": backend.upload(system.masses == 0, np.uint8),
            "wraps": wraps,
            "searched": backend.zeros((len(system), 3), np.float64),
            "pruned": backend.zeros((len(system), 3), np.float64),
            "peaks": backend.zeros((backend.total_copies, _PEAK_WIDTH), np.float64),
            "total_copies": backend.total_copies,
            "forces": field.levels.applied.rows,
        }

    def work(
        self, upkeep: Upkeep, observe: bool, is_box_new: bool, on_report: list[Work] | None = None
    ) -> list[Work]:
        """Return a whole call. Given work to follow that, it reports the drifts at its start."""
        field, module, atoms = self._field, self._module, len(self._field.state.system)
        arguments = field.pairs.arguments | self._own
        arguments |= {"prunes": upkeep == Upkeep.PRUNE, "observe": observe}
        arguments["has_reported"] = on_report is not None
        work: list[Work] = [module.over_items("read_order", _ORDER.itemsize // 8, arguments)]
        work += field.after_box_change() if is_box_new else []
        work.append(module.over_items("take_positions", atoms, arguments | {"of_sites": False}))
        if placing := field.sites.place():
            sites = arguments | {"of_sites": True}
            work += [*placing, module.over_items("take_positions", atoms, sites)]
        search, prune = upkeep == Upkeep.SEARCH, upkeep != Upkeep.NONE
        forces = field.work(search, prune, observe, False, False, sample=observe)
        if on_report is not None:
            report = module.over_items("report_peaks", _PEAKS, arguments)
            forces = [Concurrent([[report, *on_report], forces])]
        work += forces
        if observe and field.alchemy is not None:
            work += field.alchemy.samples.around_update([], None, is_on_step=True)
        if search:
            work.append(module.over_items("remember_search", atoms, arguments))
        items = max(atoms, field.state.totals_width)
        return [*work, module.over_items("give_forces", items, arguments)]

    def post(self, loan: Loan, time: float) -> None:
        """Name the arrays and the time of the next call."""
        _ORDER_START.pack_into(self._posted, 0, time, *loan[:5])

    def post_box(self, axes: Axes, vectors: Floats | None) -> None:
        """Name the frame of the coming calls, and the box in it."""
        self._order["origin"], self._order["rotation"] = axes.origin, axes.rotation
        self._order["vectors"] = 0 if vectors is None else vectors

    def post_deformations(self, deformations: Floats) -> None:
        """Name the matrices that lead to that box from the last search's, and the last prune's."""
        self._order["since_search"], self._order["since_prune"] = deformations

    def read(self) -> Reading:
        """Return what a call that has finished found."""
        return Reading._make(_READING_START.unpack_from(self._reading))

    def totals(self) -> Floats:
        """Return its whole-system sums, if it observed."""
        return np.array(self._totals[0])

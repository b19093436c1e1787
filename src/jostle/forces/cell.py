"""The cell on the device: its vectors, its periodic shifts and its fixed-point scale.

Atoms are wrapped into the brick: the rectangular block whose edges are the diagonal of the lower
triangular box. A system without a box gets a frame around it, with no periodic shifts.
"""

import logging
import math

import numpy as np

from jostle.backends.base import Backend
from jostle.backends.launch import Work
from jostle.forces.state import DeviceState
from jostle.model.arrays import Floats, Integers
from jostle.model.box import Box
from jostle.model.errors import InputError

_log = logging.getLogger("jostle")

# A plan holds while each edge stays within this factor of its planned length. That is
# far beyond a liquid's fluctuations; a wider margin would add shifts for the search to try.
_MARGIN = 1.1
# The host plans again at this factor, which leaves room for the largest step of the barostat.
_REPLAN_FACTOR = 1.03
# In nm. With it, a fresh plan outlasts the largest shear of one step; see dynamics/barostat.h.
_LEAST_SHEARED_RADIUS = 0.6
# Enough for a cell a fifth as wide as the list radius.
_MOST_SHIFTS = 2047
# In nm. Over this range, 32-bit coordinates resolve 1e-6 nm, and forces in water are good to 5e-5.
_MAX_SINGLE_REACH = 2048


class Cell:
    """Plans the cell, and keeps its table of shifts."""

    def __init__(self, state: DeviceState) -> None:
        self._state = state
        self._module = state.module("forces/cell.cpp")
        self.periodic = state.system.box is not None

    def plan(self, positions: Floats, vectors: Floats | None, radius: float) -> None:
        """Fit the cell to a list's radius and to a box, or to the positions where there is none.

        Without a box the radius may be infinite. `self.radius` then spans the frame.
        `self.bounds` keeps what the plan came from: the vectors, or the positions' two extremes.
        """
        backend = self._state.backend
        if vectors is None:
            bounds = np.array([positions.min(axis=0), positions.max(axis=0)])
            self.origin, vectors = _frame_around(*bounds)
            images = np.zeros((1, 3), np.int32)
            radius = float(np.linalg.norm(vectors)) if radius == math.inf else radius
        else:
            images = shift_images(vectors, radius * _MARGIN)
            self.origin, bounds = np.zeros(3), np.array(vectors)
        self.bounds = bounds
        self.edges, self.radius = np.diag(vectors).copy(), radius
        self.shift_count = len(images)
        # The last shift marks padding. Five bits cover ordinary cells, which then share kernels.
        self.shift_bits = max(5, self.shift_count.bit_length())
        shifts = np.zeros((2**self.shift_bits, 4), backend.arithmetic.fixed)
        half_range = 2 ** (8 * shifts.itemsize - 1)
        shifts[-1, 0] = half_range
        self.shifts = backend.upload(shifts)
        self._images = backend.upload(images, np.int32)

        self.reach = _compute_reach(self.edges, radius)
        record = np.zeros(1, self._state.cell_layout)
        record["vectors"], record["origin"] = vectors, self.origin
        record["planned_edges"], record["periodic"] = self.edges, self.periodic
        # Shearing moves an image by up to twice the change in a skew, and uses up the margin too.
        self._skew_costs = 2 * self.edges[[0, 0, 1]] / max(radius, _LEAST_SHEARED_RADIUS)
        record["planned_skews"], record["skew_costs"] = _skews(vectors), self._skew_costs
        record["counts_per_nm"] = half_range / self.reach
        backend.write(self._state.cell, record.view(np.uint8))

    @property
    def may_be_too_coarse(self) -> bool:
        """Whether the plan is so wide that `needs_double_precision` may hold."""
        return self.reach > _MAX_SINGLE_REACH and not self._state.backend.arithmetic.double

    def refresh(self) -> list[Work]:
        """Return the work that must follow a change of the box vectors."""
        arguments = self._state.arguments | {
            "shift_images": self._images,
            "shift_count": self.shift_count,
            "shifts": self.shifts,
            "margin": _MARGIN,
        }
        return [self._module.over_items("refresh_cell", self.shift_count, arguments)]

    def read_vectors(self) -> Floats | None:
        """Return the current box vectors, or None without a box."""
        if not self.periodic:
            return None
        record = self._state.backend.download(self._state.cell).view(self._state.cell_layout)
        return np.array(record["vectors"][0])

    def write_vectors(self, vectors: Floats) -> None:
        """Replace the box vectors with some that the plan `suits`."""
        backend = self._state.backend
        record = backend.download(self._state.cell).view(self._state.cell_layout)
        record["vectors"] = vectors
        backend.write(self._state.cell, record.view(np.uint8))

    def holds(self, positions: Floats, vectors: Floats | None) -> bool:
        """Say whether the plan suits this box, or without one, whether the atoms fit its frame."""
        if vectors is not None:
            return self.suits(vectors)
        return bool(((positions > self.origin) & (positions < self.origin + self.edges)).all())

    def suits(self, vectors: Floats | None) -> bool:
        """Say whether the plan still has room for this box to change."""
        if vectors is None:
            return True
        stretch = np.abs(np.log(np.diag(vectors) / self.edges)).max()
        shear = (np.abs(_skews(vectors) - _skews(self.bounds)) * self._skew_costs).max()
        return bool(stretch + shear < math.log(_REPLAN_FACTOR))


def needs_double_precision(
    backend: Backend, positions: Floats, box: Box | None, cutoff: float
) -> bool:
    """Return whether `backend` is in mixed precision, and too coarse for a cell around the system.

    `positions` are read only if `box` is None.
    """
    if backend.arithmetic.double:
        return False
    if box is None:
        edges = np.diag(_frame_around(positions.min(axis=0), positions.max(axis=0))[1])
    else:
        edges = box.lengths
    radius = float(np.linalg.norm(edges)) if cutoff == math.inf else cutoff
    return _compute_reach(edges, radius) > _MAX_SINGLE_REACH


def switch_to_double_precision(backend: Backend) -> None:
    """Switch `backend` over, and log why. Everything that was built on it must be built again."""
    _log.info("The system is too wide for 32-bit coordinates, so it runs in double precision.")
    backend.switch_to_double()


def _compute_reach(edges: Floats, radius: float) -> float:
    """Return the largest difference between two sorted coordinates, in nm."""
    return float(2.0 ** math.ceil(math.log2(2 * _MARGIN * (edges.max() + radius))))


def _skews(vectors: Floats) -> Floats:
    """Return the elements below the diagonal, each over its column's edge. A stretch keeps them."""
    return np.asarray((vectors / np.diag(vectors))[np.tril_indices(3, -1)])


def _frame_around(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Return the corner and vectors of a block that the atoms will take a while to leave."""
    room = np.maximum(2.0, 0.25 * (high - low))
    return low - room, np.diag(high - low + 2 * room)


def shift_images(vectors: Floats, radius: float) -> Integers:
    """List the images of the brick within `radius` of it: itself, one half, then their mirrors."""
    edges = np.diag(vectors)
    if np.prod(2 * radius / edges + 1) > _MOST_SHIFTS / 2:
        raise InputError(
            f"The box, {edges.min():.3g} nm across, is too small for the cutoff.",
            "Use a larger box or a shorter cutoff.",
        )
    images = np.zeros((1, 3), np.int64)
    for axis in (2, 1, 0):
        span = math.ceil(radius / edges[axis]) + 1
        images[:, axis] = -np.rint((images @ vectors)[:, axis] / edges[axis])
        steps = np.outer(np.arange(-span, span + 1), np.eye(3, dtype=np.int64)[axis])
        images = (images[:, None] + steps).reshape(-1, 3)
    gaps = np.maximum(np.abs(images @ vectors) - edges, 0)
    near = images[np.linalg.norm(gaps, axis=1) <= radius]
    half = near[np.sign(near) @ (4, 2, 1) > 0]
    return np.concatenate([np.zeros((1, 3), np.int64), half, -half])

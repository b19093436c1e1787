"""Runs the LCPO surface term."""

import math
from typing import Any

import numpy as np

from jostle.backends.launch import Work
from jostle.forces.term import GROWTH_HEADROOM, Context, ForceTerm
from jostle.model.arrays import Floats, Integers
from jostle.model.box import Box
from jostle.model.errors import InputError
from jostle.model.surface import SurfaceArea

# In a protein, a cell holds up to about 30 spheres, and a sphere overlaps up to about 70.
_FIRST_BUCKET_WIDTH, _FIRST_ROW_WIDTH = 48, 80
# The grid has at most this many cells, and one more for every four spheres.
_SPARE_CELLS = 32**3
# An entry has 32 bits, of which one is its sign and five name a cell.
_MOST_SPHERES = 2**26


class SurfaceForces(ForceTerm):
    """Finds the overlapping spheres anew, and sums their areas, at every evaluation."""

    raises_alarms = True

    def __init__(self, force: SurfaceArea, context: Context) -> None:
        state, backend = context.state, context.state.backend
        self._context, self._name = context, force.name
        self._modules = state.modules_by_observe(
            "forces/solvent/surface.cpp", "generated/surface_shape.h"
        )
        # A sphere without a radius stands in where there is none, and so has no area.
        members = np.flatnonzero(force.radii) if np.any(force.radii) else np.zeros(1, np.int64)
        if len(members) > _MOST_SPHERES:
            raise InputError(f"The force {force.name!r} can have {_MOST_SPHERES} spheres at most.")
        radii = np.asarray(force.radii)[members]
        radii = np.where(radii > 0, radii + force.probe_radius, 0.0)
        atoms, count, real = state.places[members], len(members), backend.arithmetic.real
        # The margin covers the rounding of the cell's heights.
        self._reach = 2.0002 * max(radii.max(), 1e-3)
        cells = _cell_counts(state.system.positions[atoms], state.system.box, self._reach)
        self._own: dict[str, Any] = {
            "sphere_count": count,
            "sphere_atoms": backend.upload(atoms, np.int32),
            "radii": backend.upload(radii, real),
            "weights": backend.upload(force.tension * np.asarray(force.weights)[members], real),
            "reach": self._reach,
            "most_cells": cells,
            "cell_counts": backend.zeros(3, np.int32),
            "homes": backend.zeros((count, 3), np.int32),
            "spheres": backend.zeros((count, 4), backend.arithmetic.fixed),
            "bucket_sizes": backend.zeros(int(cells.prod()), np.int32),
            "row_sizes": backend.zeros(count, np.int32),
            "needs": backend.zeros(3, np.int32),
            "energy_column": state.energy_column(force.name),
        }
        self._allocate(_FIRST_BUCKET_WIDTH, _FIRST_ROW_WIDTH + backend.lanes)

    def work(self, observe: bool) -> list[Work]:
        module, level = self._modules[observe], self._context.level
        arguments = self._context.clusters.arguments | self._own
        arguments["forces"] = level.sums(observe).rows
        arguments["virial_column"] = level.sums(observe).virial
        arguments["force_factor"] = level.weight(observe)
        count = self._own["sphere_count"]
        return [
            module.over_items("fill_buckets", count, arguments),
            module.over_teams("find_overlaps", count, arguments),
            module.over_teams("add_areas", count, arguments),
        ]

    def make_room(self, alarms: np.void) -> None:
        backend, own = self._context.state.backend, self._own
        bucket, row, wider_box = backend.download(own["needs"]).tolist()
        backend.write(own["needs"], np.zeros(3, np.int32))
        if wider_box:
            raise InputError(
                f"The box is too narrow for the force {self._name!r}.",
                f"Keep its opposite faces over {self._reach:.3g} nm apart.",
            )
        if bucket or row:
            self._allocate(
                max(own["bucket_width"], GROWTH_HEADROOM * bucket),
                max(own["row_width"], GROWTH_HEADROOM * row),
            )

    def _allocate(self, bucket_width: float, row_width: float) -> None:
        backend, own = self._context.state.backend, self._own
        for name, width in (("bucket_width", bucket_width), ("row_width", row_width)):
            own[name] = backend.lanes * math.ceil(width / backend.lanes)
        rows = own["sphere_count"], own["row_width"]
        own["buckets"] = backend.zeros((len(own["bucket_sizes"]), own["bucket_width"]), np.int32)
        own["entries"] = backend.zeros(rows, np.int32)
        own["neighbour_slots"] = backend.zeros(rows, np.int32)
        own["buried_areas"] = backend.zeros(rows, backend.arithmetic.real)
        own["neighbours"] = backend.zeros((*rows, 4), backend.arithmetic.fixed)


def _cell_counts(positions: Floats, box: Box | None, reach: float) -> Integers:
    """Return the most cells along each axis. A box that is narrow, or shrinks, uses fewer."""
    extents = np.ptp(positions, axis=0) + reach if box is None else np.diag(box.vectors)
    counts = np.clip(np.ceil(extents / reach), 3, _SPARE_CELLS)
    while counts.prod() > _SPARE_CELLS + len(positions) / 4:
        counts[counts.argmax()] = math.ceil(0.9 * counts.max())
    return np.asarray(counts, np.int32)

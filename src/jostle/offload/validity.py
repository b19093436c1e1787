"""Decides whether the pair lists still hold, by a strict bound on how far the atoms have moved.

Say the box has been deformed by the matrix A since a list was made, and no atom lies more than d
from where that alone would have taken it. A separation of length r then has a length between
σ_min·r − 2d and σ_max·r + 2d, where σ are A's singular values.
"""

import math
from collections.abc import Callable

import numpy as np

from jostle.forces.force_field import ForceField
from jostle.forces.pairs.exclusions import DISTANT_LATER
from jostle.forces.pairs.list_plan import Margins
from jostle.model.arrays import Floats
from jostle.model.box import Box
from jostle.offload.transfer import Reading, Upkeep

# In nm. In water at 300 K with steps of 2 fs, the farthest atom of 100,000 moves 0.04 nm in two
# steps and 0.2 nm in about twenty-five. On an H200, a call takes the same time within 3% for outer
# margins from 0.35 to 0.5 and inner ones from 0.07 to 0.13.
_OUTER_MARGIN, _INNER_MARGIN = 0.45, 0.1
# The outer margin takes at most this share of a small box, whose images it multiplies.
_MOST_OF_EDGE = 0.15
# Without a cutoff every pair is listed, but the atoms must stay near the frame. In nm.
_MOST_PARTING = 1.0
# The next move is expected to be at most this many times the last. A miss repeats the call.
_CAUTION = 1.2


def margins_for(box: Box | None) -> Margins:
    """Return the lists' margins in this box, which is in the device's frame."""
    edge = math.inf if box is None else float(np.diag(box.vectors).min())
    outer = min(_OUTER_MARGIN, _MOST_OF_EDGE * edge)
    return Margins(outer, min(_INNER_MARGIN, outer))


class ListWatch:
    """Knows how far the atoms may drift from their places at the last search and prune.

    It hands the box's deformations since those two to `post`, whenever they change.
    """

    def __init__(self, field: ForceField, post: Callable[[Floats], None]) -> None:
        self._cutoff, self._plan, self._post = field.cutoff, field.pairs.plan, post
        self._ewald_cutoff = field.pairs.arguments["stretch_limit"] / DISTANT_LATER
        self._is_periodic = field.cell.periodic
        self._vectors = np.eye(3)
        self._built = np.array([self._vectors] * 2)  # the box at the search, and at the prune
        self._stretches = [[1.0, 1.0]] * 2  # the most and the least, since each
        self._is_deformed = [True, True]
        self._outer_drift = self._inner_drift = self._pace = self._longest_exclusion = 0.0
        self.forget()

    def forget(self) -> None:
        """Make the next call search."""
        self._is_built, self._outer_room, self._inner_room = False, -1.0, -1.0

    def follow(self, vectors: Floats | None) -> None:
        """Take note of a new box."""
        self._vectors = np.eye(3) if vectors is None else vectors
        self._is_deformed = [True, True]
        self._measure_box()
        self._measure_room()

    def expected_upkeep(self) -> Upkeep:
        """Return what the next call will need, if the atoms go on as they have."""
        ahead = _CAUTION * self._pace
        if self._outer_drift + ahead > self._outer_room:
            return Upkeep.SEARCH
        return Upkeep.PRUNE if self._inner_drift + ahead > self._inner_room else Upkeep.NONE

    def needed_upkeep(self, reading: Reading) -> Upkeep:
        """Return the least with which a call that read this has missed no pair."""
        if reading.outer_drift > self._outer_room:
            return Upkeep.SEARCH
        return Upkeep.PRUNE if reading.inner_drift > self._inner_room else Upkeep.NONE

    def accept(self, reading: Reading, upkeep: Upkeep) -> None:
        """Take note of a call that was sound."""
        outer, inner = reading.outer_drift, reading.inner_drift
        pace = max(abs(outer - self._outer_drift), abs(inner - self._inner_drift))
        self._outer_drift, self._inner_drift, self._pace = outer, inner, pace * self._is_built
        if upkeep == Upkeep.NONE:
            return
        self._inner_drift, first = 0.0, 1
        if upkeep == Upkeep.SEARCH:
            self._outer_drift, first, self._is_built = 0.0, 0, True
            self._longest_exclusion = reading.longest_exclusion
        if is_changed := any(self._is_deformed[first:]):
            self._built[first:], self._is_deformed[first:] = self._vectors, [False] * (2 - first)
            self._measure_box()
        if is_changed or upkeep == Upkeep.SEARCH:
            self._measure_room()

    def _measure_box(self) -> None:
        deformations = np.linalg.inv(self._built) @ self._vectors
        self._stretches = np.linalg.svd(deformations, compute_uv=False)[:, ::2].tolist()
        self._half_edge = self._built[0].diagonal().min() / 2 if self._is_periodic else math.inf
        self._post(deformations)

    def _measure_room(self) -> None:
        if not self._is_built:
            return
        if self._cutoff == math.inf:
            self._outer_room = self._inner_room = _MOST_PARTING / 2
            return
        (most, least), (_, least_since_prune) = self._stretches
        longest, ewald = self._longest_exclusion, self._ewald_cutoff
        parting = min(
            least * self._plan.outer_radius - self._cutoff,
            # The pair kernel corrects an Ewald sum only for exclusions that are within its cutoff.
            ewald - most * min(longest, DISTANT_LATER * ewald),
            # The search chose which image of a pair is excluded. No other may take its place.
            least * self._half_edge - min(self._cutoff, most * longest),
        )
        self._outer_room = float(parting) / 2
        self._inner_room = (least_since_prune * self._plan.inner_radius - self._cutoff) / 2

"""Each atom's excluded partners, in the form that the pair search reads.

With Ewald sums an excluded pair needs a correction at any distance. The pair kernel gives it
within the cutoff. A pair that could stray beyond is marked distant: the pair kernel skips it,
and a listed term corrects it instead.
"""

import math
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from jostle.forces.state import DeviceState
from jostle.model.arrays import Integers
from jostle.model.system import System, molecular_links

# Fractions of the cutoff. Three bonds span at most 0.45 nm, so ordinary exclusions stay near.
_DISTANT_AT_START = 0.6
DISTANT_LATER = 0.8


class Exclusions:
    """A compressed table: each entry is twice a partner's index, plus 1 if it is distant.

    `ewald_cutoff` is None where excluded pairs need nothing beyond the cutoff.
    """

    def __init__(self, state: DeviceState, pairs: Integers, ewald_cutoff: float | None) -> None:
        self._backend, self._domain, system = state.backend, state.domain, state.system
        shape = (len(system), len(system))
        distant = np.zeros(len(pairs), bool)
        if ewald_cutoff is not None:
            distant = _may_stray(system, pairs, _DISTANT_AT_START * ewald_cutoff)

        def present(chosen: Integers) -> Any:
            """1 for each pair, however often it is listed."""
            ones = np.ones(len(chosen), bool)
            return coo_array((ones, tuple(chosen.T)), shape).tocsr().astype(np.int32)

        marks = present(pairs) + present(pairs[distant])
        table = marks.maximum(marks.T).tocsr()
        self._starts = table.indptr
        self._entries = (2 * table.indices + (table.data > 1)).astype(np.int32)
        self.arguments: dict[str, Any] = {
            "exclusion_starts": self._backend.upload(self._starts, np.int32),
            "exclusions": self._backend.upload(np.append(self._entries, [0]), np.int32),
            "stretch_limit": DISTANT_LATER * (ewald_cutoff or math.inf),
        }

    @classmethod
    def none(cls, state: DeviceState) -> "Exclusions":
        """Return an empty table."""
        return cls(state, np.empty((0, 2), np.int32), None)

    def distant_pairs(self) -> Integers:
        """Return the pairs that the pair kernel skips."""
        places = np.flatnonzero(self._entries & 1)
        owners = np.searchsorted(self._starts, places, side="right") - 1
        pairs = np.stack([owners, self._entries[places] // 2], axis=1)
        return pairs[pairs[:, 0] < pairs[:, 1]]

    def mark(self, distant: Integers) -> None:
        """Make these the distant pairs."""
        atoms = len(self._starts) - 1
        keys = np.repeat(np.arange(atoms), np.diff(self._starts)) * atoms + self._entries // 2
        chosen = np.append(distant @ (atoms, 1), distant @ (1, atoms))
        self._entries = self._entries & ~1 | np.isin(keys, chosen)
        self._backend.write(self.arguments["exclusions"], np.append(self._entries, [0]))

    def accept_marks(self) -> None:
        """Take in the pairs that a search has marked distant."""
        marked = self._domain.greatest(self._backend.download(self.arguments["exclusions"]))
        self._backend.write(self.arguments["exclusions"], marked)
        self._entries = marked[:-1]


def _may_stray(system: System, pairs: Integers, limit: float) -> Integers:
    """Mark the exclusions that are long already, or that no chain of bonds holds together."""
    first, second = pairs.T
    separations = system.positions[second] - system.positions[first]
    long = np.einsum("ij,ij->i", separations, separations) > limit**2
    if system.box is not None:
        long[long] = np.linalg.norm(system.box.nearest_image(separations[long]), axis=1) > limit
    ends = molecular_links(system).T
    graph = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), (len(system), len(system)))
    molecules = connected_components(graph, directed=False)[1]
    return np.asarray(long | (molecules[first] != molecules[second]))

"""Where the atoms were around one that failed."""

import numpy as np

from jostle.model.arrays import Floats, Integers
from jostle.model.results import Frame

# Close pairs are sought among this many of the nearest atoms, which takes under a second.
_SEARCHED_ATOMS = 100_000
# Each has only its first shell searched, since all the atoms may lie in one heap.
_SEARCHED_NEIGHBOURS = 12


class Surroundings:
    """A frame as seen from one atom, with each other atom at its nearest image.

    Attributes:
        offsets, distances: of each atom from that one.
    """

    def __init__(self, frame: Frame, atom: int) -> None:
        self._frame = frame
        self.offsets = self.shortest(frame.positions - frame.positions[atom])
        self.distances: Floats = np.linalg.norm(self.offsets, axis=1)

    def shortest(self, offsets: Floats) -> Floats:
        """Return the nearest image of each offset."""
        return offsets if self._frame.box is None else self._frame.box.nearest_image(offsets)

    def lengths(self, pairs: Integers) -> Floats:
        """Return the distance within each pair of atoms."""
        first, second = self._frame.positions[pairs.T]
        return np.asarray(np.linalg.norm(self.shortest(first - second), axis=1))

    def close_pairs(self, reach: float, exclusions: Integers) -> Integers:
        """Return the pairs that are within `reach` of each other, and not excluded."""
        # Imported here because it takes longer than a short run.
        from scipy.spatial import KDTree

        atoms = np.sort(np.argsort(self.distances)[:_SEARCHED_ATOMS])
        points = self.offsets[atoms]
        _, found = KDTree(points).query(points, _SEARCHED_NEIGHBOURS, distance_upper_bound=reach)
        rows, columns = np.nonzero(found < len(atoms))
        pairs = np.sort(np.column_stack([atoms[rows], atoms[found[rows, columns]]]), axis=1)
        excluded = np.sort(exclusions[np.isin(exclusions[:, 0], atoms)], axis=1)
        code = np.array([len(self.offsets), 1], np.int64)
        interact = (pairs[:, 0] != pairs[:, 1]) & ~np.isin(pairs @ code, excluded @ code)
        return np.asarray(pairs[interact])

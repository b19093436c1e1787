"""The periodic cell."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from jostle.model.arrays import Floats
from jostle.model.checks import finite_array
from jostle.model.conversion import convert_array, require_plain_numbers
from jostle.model.errors import InputError
from jostle.model.frozen import Immutable, freeze_array


@dataclass(frozen=True, eq=False, init=False)
class Box(Immutable):
    """A triclinic cell, from three edge lengths or three row vectors, in nm.

    `origin` stays put when a barostat scales the box. The PME grid has a point there, and the
    virial of external forces is taken about it.
    """

    vectors: Floats
    origin: Floats

    def __init__(self, vectors: ArrayLike, *, origin: ArrayLike = (0.0, 0.0, 0.0)) -> None:
        rows = np.array(convert_array(vectors, "Box.vectors"), np.float64)
        if rows.shape == (3,):
            rows = np.diag(rows)
        if rows.shape != (3, 3) or not np.isfinite(rows).all():
            raise InputError("A box needs three finite edge lengths or three finite vectors.")
        if abs(np.linalg.det(rows)) <= 1e-9 * np.prod(np.linalg.norm(rows, axis=1)):
            raise InputError(
                f"The box {rows.tolist()} has no volume.",
                "Give three independent vectors, or no box for a system that is not periodic.",
            )
        object.__setattr__(self, "vectors", freeze_array(rows))
        object.__setattr__(self, "origin", freeze_array(finite_array(origin, (3,), "Box.origin")))

    @classmethod
    def from_lengths_and_angles(cls, lengths: ArrayLike, angles: ArrayLike) -> Self:
        """Build the box with a along x and b in the xy plane, from nm and α, β, γ in degrees."""
        edges = finite_array(lengths, (3,), "A box's lengths")
        degrees = finite_array(angles, (3,), "A box's angles")
        alpha, beta, gamma = np.sin(np.radians(90 - degrees))  # cosines, exact at 90°
        volume_squared = 1 - alpha**2 - beta**2 - gamma**2 + 2 * alpha * beta * gamma
        sound = (edges > 0) & (edges < 1e9) & (degrees > 0) & (degrees < 180)
        if not sound.all() or volume_squared < 1e-12:
            raise InputError(
                f"No box has the lengths {edges.tolist()} nm and the angles {degrees.tolist()}."
            )
        sine = np.sqrt(1 - gamma**2)
        third = [beta, (alpha - beta * gamma) / sine, np.sqrt(volume_squared) / sine]
        return cls(edges[:, None] * np.array([[1, 0, 0], [gamma, sine, 0], third]))

    @property
    def volume(self) -> float:
        """The volume in nm³."""
        return abs(float(np.linalg.det(self.vectors)))

    @property
    def lengths(self) -> Floats:
        """The lengths of the three vectors, in nm."""
        return np.asarray(np.linalg.norm(self.vectors, axis=1))

    @property
    def angles(self) -> Floats:
        """α, β and γ, in degrees."""
        a, b, c = self.vectors / self.lengths[:, None]
        return np.asarray(90 - np.degrees(np.arcsin([b @ c, a @ c, a @ b])))

    def nearest_image(self, displacements: Floats) -> Floats:
        """Return the images of `displacements` that lie in the brick around the origin.

        The brick is the rectangular block with the cell's volume that tiles space in the same
        way. It holds the shortest image of anything shorter than half of its least edge.
        """
        require_plain_numbers(displacements, "displacements")
        axes, triangle = np.linalg.qr(self.vectors.T)
        nearest = np.array(displacements, dtype=np.float64)
        for axis in (2, 1, 0):
            cells = np.rint(nearest @ axes[:, axis] / triangle[axis, axis])
            nearest -= cells[..., None] * self.vectors[axis]
        return nearest

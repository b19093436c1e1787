"""Turns the user's frame into the device's, where the box is lower triangular."""

import numpy as np

from jostle.model.arrays import Floats
from jostle.model.box import Box
from jostle.model.errors import InputError


def _is_upright(vectors: Floats) -> bool:
    slack = 1e-12 * np.abs(vectors).max()
    return bool(np.abs(np.triu(vectors, 1)).max() <= slack and np.diag(vectors).min() > 0)


class Axes:
    """The columns of `rotation` are the device's axes, and the box's `origin` is its zero.

    A left-handed box has its third vector reversed, since a mirror would flip every torsion.
    """

    def __init__(self, box: Box | None) -> None:
        vectors = np.eye(3) if box is None else box.vectors
        self.origin: Floats = np.zeros(3) if box is None else box.origin
        self._signs = np.array([[1], [1], [np.sign(np.linalg.det(vectors))]])
        self._same = _is_upright(vectors * self._signs)
        axes, triangle = np.linalg.qr((vectors * self._signs).T)
        self.rotation: Floats = np.eye(3) if self._same else axes * np.sign(np.diag(triangle))

    def to_device(self, vectors: Floats) -> Floats:
        """Rotate rows of vectors into the device's frame."""
        return vectors if self._same else vectors @ self.rotation

    def to_user(self, vectors: Floats) -> Floats:
        """Rotate rows of vectors back."""
        return vectors if self._same else vectors @ self.rotation.T

    def points_to_device(self, points: Floats) -> Floats:
        """Return positions in the device's frame."""
        return self.to_device(points - self.origin if self.origin.any() else points)

    def points_to_user(self, points: Floats) -> Floats:
        """Return positions in the user's frame."""
        return self.to_user(points) + self.origin if self.origin.any() else self.to_user(points)

    def device_box(self, box: Box | None) -> Box | None:
        """Return the user's box in the device's frame."""
        if box is None:
            return None
        vectors = self.to_device(box.vectors * self._signs)
        if not _is_upright(vectors) or (box.origin != self.origin).any():
            raise InputError(
                "A new box must keep its origin, its first vector's direction and its first "
                "face's plane.",
                "Make a new Simulation.",
            )
        return Box(np.tril(vectors))

    def user_box(self, vectors: Floats | None) -> Box | None:
        """Return the device's box vectors as the user's box."""
        return (
            None
            if vectors is None
            else Box(self.to_user(vectors) * self._signs, origin=self.origin)
        )

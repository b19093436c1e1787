"""Where virtual sites lie.

Each function takes the vectors from the site's first parent to its others, as NumPy arrays of three
values, then the site's parameters. It returns the vector from the first parent to the site.
"""

import numpy as np

from jostle.tracing.expression import Value


def along_line(to_j: Value, distance: Value) -> Value:
    """At a fixed distance towards j."""
    return _scaled_to(to_j, distance)


def in_plane(to_j: Value, to_k: Value, fraction: Value, distance: Value) -> Value:
    """At a fixed distance towards the point that lies `fraction` of the way from j to k."""
    return _scaled_to(to_j + _times(to_k - to_j, fraction), distance)


def at_angle(to_j: Value, to_k: Value, angle: Value, distance: Value) -> Value:
    """At a fixed distance, and a fixed angle from j, turned towards the side of k."""
    onward = to_k - to_j
    across = onward - _times(
        to_j, _compute_dot_product(to_j, onward) / _compute_dot_product(to_j, to_j)
    )
    return _scaled_to(to_j, distance * np.cos(angle)) + _scaled_to(across, distance * np.sin(angle))


def out_of_plane(to_j: Value, to_k: Value, a: Value, b: Value, c: Value) -> Value:
    """a·j + b·k + c·(j × k)."""
    return _times(to_j, a) + _times(to_k, b) + _times(_cross(to_j, to_k), c)


def along_normal(
    to_j: Value, to_k: Value, to_l: Value, a: Value, b: Value, distance: Value
) -> Value:
    """At a fixed distance along (a·k − j) × (b·l − j)."""
    return _scaled_to(_cross(_times(to_k, a) - to_j, _times(to_l, b) - to_j), distance)


def beyond_line(to_j: Value, fraction: Value, distance: Value) -> Value:
    """A `fraction` of the way to j, and a fixed distance further."""
    return _times(to_j, fraction) + _scaled_to(to_j, distance)


def in_bond_frame(to_j: Value, to_k: Value, along: Value, across: Value, normal: Value) -> Value:
    """At fixed distances along j, across it towards the side of k, and along k × j."""
    out = _cross(to_k, to_j)
    return _scaled_to(to_j, along) + _scaled_to(_cross(to_j, out), across) + _scaled_to(out, normal)


def in_bisector_frame(
    to_j: Value, to_k: Value, along: Value, across: Value, normal: Value
) -> Value:
    """The same, with the midpoint of j and k in place of j."""
    return in_bond_frame(to_j + to_k, to_k, along, across, normal)


def _times(vector: Value, factor: Value) -> Value:
    return np.array([component * factor for component in vector])


def _scaled_to(vector: Value, length: Value) -> Value:
    return _times(vector, length / np.sqrt(_compute_dot_product(vector, vector)))


def _compute_dot_product(first: Value, second: Value) -> Value:
    return (first * second).sum(axis=0)


def _cross(first: Value, second: Value) -> Value:
    return first[[1, 2, 0]] * second[[2, 0, 1]] - first[[2, 0, 1]] * second[[1, 2, 0]]

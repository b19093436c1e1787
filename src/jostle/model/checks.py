"""Checks that the settings share."""

import math
from collections.abc import Callable, Collection, Sequence
from numbers import Integral, Real
from types import UnionType
from typing import Any, get_args

import numpy as np

from jostle.model.arrays import Floats, Integers
from jostle.model.conversion import convert_array, require_plain_numbers
from jostle.model.errors import InputError
from jostle.model.frozen import freeze_array, is_frozen


def require_positive(settings: object, *names: str) -> None:
    """Refuse any named attribute that is set and is not a finite number above zero."""
    _require(settings, names, lambda value: 0 < value < math.inf, "must be positive, not")


def require_length(settings: object, *names: str) -> None:
    """Refuse any named attribute that is set and is not above zero. Infinity is allowed."""
    _require(settings, names, lambda value: value > 0, "must be positive, not")


def require_not_negative(settings: object, *names: str) -> None:
    """Refuse any named attribute that is set and is not a finite number of at least zero."""
    _require(settings, names, lambda value: 0 <= value < math.inf, "cannot be")


def require_whole(settings: object, *names: str) -> None:
    """Refuse any named attribute that is set and is not an integer."""
    _require(settings, names, lambda value: isinstance(value, Integral), "must be an integer, not")


def _require(
    settings: object, names: Sequence[str], is_sound: Callable[[Any], bool], fault: str
) -> None:
    for name in names:
        value, description = getattr(settings, name), f"{type(settings).__name__}.{name}"
        if value is None:
            continue
        require_plain_numbers(value, description)
        if not (isinstance(value, Real) or (isinstance(value, np.ndarray) and value.ndim == 0)):
            remedy = "Give a plain number, in nm, ps, u, kJ/mol, e, K and bar."
            raise InputError(f"{description} {fault} {value!r}.", remedy)
        if not is_sound(value):
            raise InputError(f"{description} {fault} {value}.")


def require_class(settings: object, **classes: type | UnionType) -> None:
    """Refuse any named attribute that is not of its class, or of one in its union."""
    for name, wanted in classes.items():
        require_argument(getattr(settings, name), wanted, f"{type(settings).__name__}.{name}")


def require_argument(value: object, wanted: type | UnionType, what: str) -> None:
    """Refuse a value that is not of the `wanted` class, or of one in that union."""
    if not isinstance(value, wanted):
        kinds: tuple[Any, ...] = get_args(wanted) or (wanted,)
        choices = [kind.__name__.removesuffix("Type") for kind in kinds]
        raise InputError(
            f"{what} cannot be of the class {type(value).__name__}.",
            f"Give {' or '.join(choices)}.",
        )


def require_choice(settings: object, name: str, choices: Collection[object]) -> None:
    """Refuse an attribute that is not one of `choices`."""
    value = getattr(settings, name)
    if value not in choices:
        raise InputError(
            f"{type(settings).__name__}.{name} cannot be {value!r}.",
            f"Use one of {', '.join(map(repr, choices))}.",
        )


def finite_array(values: object, shape: tuple[int, ...], description: str) -> Floats:
    """Return a writable copy of `values`, broadcast to `shape`; or refuse them."""
    array = convert_array(values, description)
    try:
        array = np.array(np.broadcast_to(array, shape), np.float64)
    except ValueError:
        raise InputError(
            f"{description} must be numbers that fit the shape {shape}; got {array.shape}."
        ) from None
    require_finite(array, description)
    return array


def require_finite(array: Floats, description: str) -> None:
    """Refuse an array that holds NaN or infinity."""
    if not (is_finite := np.isfinite(array)).all():
        index = np.argwhere(~is_finite)[0].tolist()
        location = f" at index {index}" if index else ""
        raise InputError(f"{description} must be finite; got {array[tuple(index)]}{location}.")


def convert_vectors(values: object, atom_count: int, description: str) -> Floats:
    """Return a finite vector for each atom, in an array that may share the memory of `values`."""
    array = convert_array(values, description).astype(np.float64, copy=False)
    if array.shape != (atom_count, 3):
        raise InputError(f"{description} must have the shape {(atom_count, 3)}; got {array.shape}.")
    require_finite(array, description)
    return array


def index_array(values: object, description: str, atom_count: int | None = None) -> Integers:
    """Return a copy of `values` as indices. A Boolean mask gives the indices that are set.

    With `atom_count`, a mask must have that length.
    """
    array = np.atleast_1d(convert_array(values, description))
    if array.dtype == bool and array.ndim == 1:
        if atom_count is not None:
            _require_mask_length(len(array), atom_count, description)
        return np.flatnonzero(array)
    indices = array.astype(np.int64) if array.dtype.kind in "iu" else np.full(array.shape, -1)
    for value in array[indices < 0][:1]:
        raise InputError(f"{description} must be indices, which start at 0; got {value}.")
    return indices


def require_mask_lengths(settings: object, atom_count: int) -> None:
    """Refuse a Boolean mask given to `store_indices` whose length was not `atom_count`."""
    for description, length in getattr(settings, "_mask_lengths", {}).items():
        _require_mask_length(length, atom_count, description)


def _require_mask_length(length: int, atom_count: int, description: str) -> None:
    if length != atom_count:
        raise InputError(
            f"{description} is a Boolean mask of length {length}, but the system has "
            f"{atom_count} atoms.",
            "Give an entry for every atom, virtual sites included, or give indices.",
        )


def store_array(settings: object, name: str, shape: tuple[int, ...]) -> Floats:
    """Replace an attribute of a frozen dataclass by its `finite_array`, read-only."""
    array: Floats = getattr(settings, name)
    description = f"{type(settings).__name__}.{name}"
    if is_frozen(array) and array.shape == shape and array.dtype == np.float64:
        require_finite(array, description)
    else:
        array = freeze_array(finite_array(array, shape, description))
    object.__setattr__(settings, name, array)
    return array


def store_indices(settings: object, name: str, dimensions: int = 1) -> Integers:
    """Replace an attribute of a frozen dataclass by its `index_array`, read-only."""
    description = f"{type(settings).__name__}.{name}"
    values = convert_array(getattr(settings, name), description)
    array = index_array(values, description)
    if array.ndim != dimensions:
        layout = "a flat list" if dimensions == 1 else "a row for each term"
        raise InputError(f"{description} must be {layout}; got the shape {array.shape}.")
    if values.dtype == bool and values.size:
        vars(settings).setdefault("_mask_lengths", {})[description] = values.size
    is_shared = is_frozen(values) and (values.shape, values.dtype) == (array.shape, array.dtype)
    array = values if is_shared else freeze_array(array)
    object.__setattr__(settings, name, array)
    return array

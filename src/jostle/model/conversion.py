"""Converts callers' numbers and arrays. Units, masks and lossy conversions are refused by name."""

import itertools
import math
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jostle.model.errors import InputError
from jostle.model.frozen import copy_frozen

_PLAIN_SCALAR_TYPES = {float, int, bool, str, np.float64, np.float32, np.int64, np.int32}
# Above the dimension count of any argument. It bounds the walk of a list that contains itself.
_MAX_NESTING_DEPTH = 5


def require_plain_numbers(values: Any, description: str) -> None:
    """Refuse a unit or a masked entry at any depth of `values`, since NumPy would drop both.

    OpenMM's and Astropy's quantities have the attribute `unit`; Pint's and unyt's have `units`.
    """
    if type(values) is np.ndarray and not values.dtype.hasobject:
        return
    level = [values]
    for _ in range(_MAX_NESTING_DEPTH):
        types = set(map(type, level))
        if types <= _PLAIN_SCALAR_TYPES:
            return
        if not types <= {list, tuple}:
            level = [_get_checked_items(item, description) for item in level]
        level = list(itertools.chain.from_iterable(level))


def _get_checked_items(value: Any, description: str) -> Any:
    """Refuse `value` if it has a unit or a mask. Return the Python objects that it contains."""
    if (unit := getattr(value, "unit", getattr(value, "units", None))) is not None:
        raise InputError(
            f"{description} must be plain numbers in nm, ps, u, kJ/mol, e, K and bar; "
            f"got a {type(value).__name__} with the unit {unit}.",
            "Convert it: with value_in_unit in OpenMM, m_as in Pint, to_value in Astropy and unyt.",
        )
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise InputError(f"{description} has masked entries.", "Fill them, or leave them out.")
    if isinstance(value, np.ndarray):
        return value.flat if value.dtype.hasobject else ()
    return value if isinstance(value, list | tuple) else ()


def convert_array(values: object, description: str) -> NDArray[Any]:
    """Return `values` as an array of real numbers, which may share their memory."""
    require_plain_numbers(values, description)
    try:
        array = np.asarray(values)
        if array.dtype.hasobject:
            array = np.array(array.tolist())
            array = array.astype(np.float64) if array.dtype.hasobject else array
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise InputError(f"{description} must be an array of numbers: {error}") from None
    if array.size and array.dtype.kind not in "biuf":
        raise InputError(f"{description} must be an array of numbers; got the dtype {array.dtype}.")
    return array


def convert_frozen_array(values: object, dtype: type, description: str) -> NDArray[Any]:
    """Return `values` as a read-only array of `dtype` that no caller can change."""
    array = convert_array(values, description)
    with np.errstate(invalid="ignore"):
        result = copy_frozen(array, dtype)
    if result.dtype.kind == "i" and result.dtype != array.dtype:
        for value in array[(result != array) | (array.dtype == bool)][:1]:
            raise InputError(
                f"{description} must be whole numbers that fit {result.dtype}; got {value}."
            )
    return result


def convert_number(value: Any, description: str, minimum: float = -math.inf) -> float:
    """Return a scalar or a 0-d array as a finite float of at least `minimum`."""
    require_plain_numbers(value, description)
    is_scalar = isinstance(value, Real) or getattr(value, "shape", None) == ()
    if not (is_scalar and not isinstance(value, str | np.complexfloating) and math.isfinite(value)):
        raise InputError(f"{description} must be a finite number; got {value!r}.")
    if value < minimum:
        raise InputError(f"{description} must be >= {minimum:g}; got {value}.")
    return float(value)


def convert_count(value: Any, description: str, minimum: int = 0) -> int:
    """Return a whole number of at least `minimum`, which may be a float such as 1e6, as an int."""
    if convert_number(value, description, minimum) % 1:
        raise InputError(f"{description} must be a whole number; got {value}.")
    return int(value)

"""OpenMM's quantities and lists of terms, as plain numbers. Its own units are also Jostle's."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jostle.model.arrays import Floats
from jostle.model.conversion import convert_array
from jostle.model.errors import InputError
from jostle.model.terms import Terms


def number(value: Any) -> Any:
    """Return what one of OpenMM's getters gave, without its unit."""
    return value.value_in_unit(value.unit) if hasattr(value, "unit") else value


def read_rows(get: Callable[[int], Any], count: int, width: int) -> Floats:
    """Return a row of `width` numbers for each index that a getter takes."""
    rows = []
    for index in range(count):
        row: list[float] = []
        for value in get(index):
            row += value if isinstance(value, tuple | list) else [number(value)]
        if len(row) != width:
            raise InputError(
                f"OpenMM's {get.__qualname__}({index}) gives {len(row)} values, not {width}.",
                "Give each term one value for each of its force's parameters.",
            )
        rows.append(row)
    return np.array(rows, np.float64).reshape(count, width)


def read_terms(get: Callable[[int], Any], count: int, atoms: int, parameters: int) -> Terms:
    """Return the terms of a getter that gives atoms, and then parameters."""
    rows = read_rows(get, count, atoms + parameters)
    return Terms(rows[:, :atoms], rows[:, atoms:])


def vectors(given: Any, count: int, description: str, per_time: bool = False) -> Floats:
    """Return `count` vectors in nm, or in nm/ps. Any level of `given` may carry a unit."""
    from openmm import unit

    wanted = unit.nanometer / unit.picosecond if per_time else unit.nanometer

    def stripped(value: Any) -> Any:
        if unit.is_quantity(value):
            return value.value_in_unit(wanted)
        return [stripped(each) for each in value] if isinstance(value, tuple | list) else value

    try:
        array = convert_array(stripped(given), f"The {description}").astype(np.float64)
    except (TypeError, ValueError):
        raise InputError(f"The {description} must be vectors in units of {wanted}.") from None
    if array.shape != (count, 3):
        raise InputError(f"The {description} have shape {array.shape}, not {(count, 3)}.")
    return array

"""Makes a settings dataclass the owner of its fields' values."""

import functools
import math
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from numbers import Real
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

import numpy as np

from jostle.model.conversion import convert_array, require_plain_numbers
from jostle.model.errors import InputError
from jostle.model.frozen import FrozenDict, copy_frozen


def freeze_fields(settings: Any) -> None:
    """Replace each field of a frozen dataclass by its `freeze_value`, and check the scalar ones.

    Call it first in `__post_init__`. A field that is annotated as a float, an int or a bool must
    hold one, and may be None only if its annotation says so.
    """
    settings_class: type = type(settings)
    for name, types in _get_field_types(settings_class).items():
        description = f"{type(settings).__name__}.{name}"
        value = freeze_value(getattr(settings, name), description)
        object.__setattr__(settings, name, value)
        if value is None and (NoneType in types or Any in types):
            continue
        is_number = isinstance(value, Real) and not math.isnan(value)
        if types - {NoneType} <= {float, int} and not is_number:
            raise InputError(f"{description} must be a number; got {value!r}.")
        if types == {bool} and not (np.ndim(value) == 0 and value in (False, True)):
            raise InputError(f"{description} must be True or False; got {value!r}.")
        if value is None and float in types:
            raise InputError(f"{description} must be given; got None.")


def freeze_value(value: Any, description: str) -> Any:
    """Return an immutable copy of `value`, which must have no unit.

    Lists and iterators become tuples, mappings and arrays read-only, and 0-d arrays scalars.
    """
    # A model that is called for forces may have an attribute `units`, and is no quantity.
    if value is None or type(value) in (float, int, bool, str) or callable(value):
        return value
    require_plain_numbers(value, description)
    if is_dataclass(value) or isinstance(value, np.generic):
        return value
    if isinstance(value, Mapping):
        return FrozenDict({k: freeze_value(v, f"{description}[{k!r}]") for k, v in value.items()})
    if isinstance(value, list | tuple | Iterator):
        return tuple(freeze_value(item, description) for item in value)
    if hasattr(value, "__array__"):
        array = convert_array(value, description)
        return copy_frozen(array) if array.ndim else array.item()
    return value


@functools.cache
def _get_field_types(settings_class: type) -> dict[str, set[Any]]:
    """Return the members of each field's annotation: one type, or those of a union."""
    annotations = {each.name: each.type for each in fields(settings_class)}
    return {
        name: set(get_args(kind)) if get_origin(kind) in (Union, UnionType) else {kind}
        for name, kind in annotations.items()
    }

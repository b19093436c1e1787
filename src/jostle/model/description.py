"""Settings as named pieces of text, so that a refusal can say where two of them differ."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

# These follow the starting state, which a deck may read from its own restart files, or only set
# how fast the forces are found.
_FREE_TO_CHANGE = ("strain_rate", "grid", "pair_list")
_MOST_NUMBERS_SHOWN = 6


# Returns the name of a dataclass instance's class, and the attributes to describe, by name.
FieldLister = Callable[[Any], tuple[str, dict[str, Any]]]


def list_fields(settings: Any) -> tuple[str, dict[str, Any]]:
    """Return the Python names, with spaces for underscores."""
    return type(settings).__name__, {
        each.name.replace("_", " "): getattr(settings, each.name)
        for each in fields(settings)
        if each.name not in _FREE_TO_CHANGE
    }


def described(parts: Mapping[str, object], lister: FieldLister = list_fields) -> dict[str, str]:
    """Return the text of each setting, and of each of its parts, by name."""
    return dict(pair for name, part in parts.items() for pair in _details(name, part, lister))


def first_difference(one: Mapping[str, str], other: Mapping[str, str]) -> str | None:
    """Say where two descriptions part, if they do."""
    for name in {**one, **other}:
        first, second = one.get(name, "none"), other.get(name, "none")
        if first != second:
            return f"for the {name}, one has {first} and the other {second}"
    return None


def _details(name: str, value: Any, lister: FieldLister) -> Iterator[tuple[str, str]]:
    """Yield the name and text of a setting, and then of each of its parts."""
    if is_dataclass(value) and not callable(value):
        class_name, parts = lister(value)
        yield name, class_name
    elif isinstance(value, Mapping):
        yield name, " and ".join(map(str, value)) or "none"
        parts = dict(value)
    elif isinstance(value, tuple) and any(map(is_dataclass, value)):
        yield name, _text([number for each in value for number in _list_numbers(each, lister)])
        return
    else:
        yield name, _text(value)
        return
    for key, part in parts.items():
        yield from _details(f"{name} {key}", part, lister)


def _list_numbers(value: Any, lister: FieldLister) -> list[float]:
    return list(lister(value)[1].values()) if is_dataclass(value) else [value]


def _text(value: Any) -> str:
    if value is None:
        return "none"
    if isinstance(value, str | bool):
        return str(value)
    if callable(value) or np.asarray(value).dtype.kind == "O":
        return getattr(value, "__name__", type(value).__name__)
    if np.asarray(value).dtype.kind == "U":
        return " and ".join(value)
    # Single precision hides the rounding of another machine. Adding 0 turns −0 into 0.
    numbers = np.ravel(value).astype("<f4") + 0
    if len(numbers) <= _MOST_NUMBERS_SHOWN:
        return " ".join(f"{number:.7g}" for number in numbers) or "none"
    digest = hashlib.sha256(numbers.tobytes()).hexdigest()[:12]
    return f"{len(numbers):,} values with the digest {digest}"

"""Read-only arrays and mappings, which settings, systems and results share without copying."""

from typing import Any, NoReturn
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

# By id. A caller's own read-only array is not here: it may be a view of writable memory.
_frozen_arrays: WeakValueDictionary[int, NDArray[Any]] = WeakValueDictionary()


def freeze_array(array: NDArray[Any]) -> NDArray[Any]:
    """Make `array` read-only, and return it. No other array may share its memory."""
    array.flags.writeable = False
    _frozen_arrays[id(array)] = array
    return array


def is_frozen(values: object) -> bool:
    """Return whether `values` came from `freeze_array`, so that it can be shared."""
    return id(values) in _frozen_arrays and not np.asarray(values).flags.writeable


def copy_frozen(values: object, dtype: type | None = None) -> NDArray[Any]:
    """Return a read-only copy of `values`, or `values` itself if it is frozen and of `dtype`."""
    array = np.asarray(values, dtype)
    if is_frozen(array):
        return array
    is_new = isinstance(values, np.ndarray) and not np.may_share_memory(array, values)
    return freeze_array(array if is_new else array.copy())


class FrozenDict[Key, Value](dict[Key, Value]):
    """A read-only dict. Unlike a `MappingProxyType`, it can be pickled and copied."""

    def _refuse_change(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(
            "This mapping is read-only. Pass a changed copy to dataclasses.replace, "
            "such as mapping | {key: value}."
        )

    __setitem__ = __delitem__ = clear = pop = popitem = setdefault = update = _refuse_change

    def __ior__(self, other: Any) -> Any:  # type: ignore[misc]
        return self | other

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (dict(self),)


class Immutable:
    """Base class of a frozen dataclass whose arrays stay read-only through pickle and deepcopy."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: _refreeze_value(value) for name, value in state.items()})


def _refreeze_value(value: Any) -> Any:
    if isinstance(value, FrozenDict):
        return FrozenDict({key: _refreeze_value(item) for key, item in value.items()})
    if isinstance(value, tuple):
        return tuple(map(_refreeze_value, value))
    return copy_frozen(value) if isinstance(value, np.ndarray) else value

"""Kernel calls as data, so that a back end can run them now, capture them or replay them."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jostle.backends.builds import Build

# A NumPy array on the CPU and a CuPy array on the GPU.
type Array = Any

_SIGNATURE = re.compile(r"^(?:TEAM_)?KERNEL\(\s*(\w+),([^)]*)\)", re.MULTILINE)
_PARAMETER = re.compile(r"(?:const\s+)?(\w+)(\*?)\s+(\w+)")


@dataclass(frozen=True, eq=False)
class Launch:
    """One call of a kernel, over `count` items, or over `count` teams of lanes."""

    module: "Module"
    name: str
    count: int
    by_teams: bool
    arguments: dict[str, Any]  # as they were given, which keeps the arrays alive
    values: list[Any]  # as the kernel takes them
    pointers: Any  # a void*[]: the address of each value

    def changed(self, arguments: Mapping[str, Any]) -> "Launch":
        """Return the same call, but with these of its arguments."""
        over = self.module.over_teams if self.by_teams else self.module.over_items
        return over(self.name, self.count, {**self.arguments, **arguments})


@dataclass(frozen=True, eq=False)
class LibraryCall:
    """A call that queues work on the current stream, such as a vendor's FFT."""

    name: str
    enqueue: Callable[[], None]


@dataclass(frozen=True, eq=False)
class HostCall:
    """A call on the host, once the work before it in its branch has finished. It cuts any graph."""

    name: str
    call: Callable[[], None]


@dataclass(frozen=True, eq=False)
class Concurrent:
    """Sequences that do not depend on each other, the most urgent first."""

    branches: list[list["Work"]]


type Call = Launch | LibraryCall | HostCall
type Work = Call | Concurrent


class Module:
    """The kernels of one source file, which may still be compiling."""

    def __init__(
        self, source: str, binary: Build[Any], scalar_types: Mapping[str, np.dtype[Any]]
    ) -> None:
        self.binary = binary
        self._scalar_types = scalar_types
        self._parameters = {
            name: _PARAMETER.findall(text) for name, text in _SIGNATURE.findall(source)
        }

    def over_items(self, name: str, count: int, arguments: Mapping[str, Any]) -> Launch:
        """Call a kernel that loops over `my_items`. It takes the `arguments` that it names."""
        return self._bind(name, count, False, arguments)

    def over_teams(self, name: str, count: int, arguments: Mapping[str, Any]) -> Launch:
        """Call a kernel that loops over `my_teams`."""
        return self._bind(name, count, True, arguments)

    def _bind(self, name: str, count: int, by_teams: bool, arguments: Mapping[str, Any]) -> Launch:
        values, named = [], {}
        for type_name, is_pointer, parameter in self._parameters[name]:
            value, dtype = arguments[parameter], self._scalar_types.get(type_name)
            named[parameter] = value
            if is_pointer:
                if dtype is not None and value.dtype != dtype:
                    raise TypeError(f"{name}: {parameter} is {value.dtype}, not {type_name}")
                value, dtype = address_of(value), np.dtype(np.uintp)
            values.append(np.array(value, dtype))
        pointers = np.array([value.ctypes.data for value in values], np.uintp)
        return Launch(self, name, count, by_teams, named, values, pointers)


def side_by_side(branches: list[list[Work]]) -> list[Work]:
    """Return the branches as concurrent work, or as no work if they are all empty."""
    return [Concurrent(branches)] if any(branches) else []


def in_sequence(work: Sequence[Work]) -> Iterator[Call]:
    """Yield the calls in `work`, one branch after another."""
    for item in work:
        if isinstance(item, Concurrent):
            for branch in item.branches:
                yield from in_sequence(branch)
        else:
            yield item


def needs_host(work: Sequence[Work]) -> bool:
    """Say whether `work` has a HostCall."""
    return any(isinstance(call, HostCall) for call in in_sequence(work))


def kernel_names(source: str) -> list[str]:
    """List the kernels that `source` defines."""
    return [name for name, _ in _SIGNATURE.findall(source)]


def address_of(array: Array) -> int:
    """Return where an array's data starts, on whichever device holds it."""
    return int(array.ctypes.data if isinstance(array, np.ndarray) else array.data.ptr)

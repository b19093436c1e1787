"""What every back end provides: arrays, compilation, graphs of launches and an FFT."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from jostle.backends.builds import Build, BuildPool
from jostle.backends.launch import Array, Call, Module, Work
from jostle.backends.source import assemble, constants
from jostle.model.errors import InputError

# Queues its work each time it is called.
type Graph = Callable[[], None]


@dataclass(frozen=True)
class Arithmetic:
    """The number types that kernels are built with.

    With `fixed_point`, per-atom sums are 64-bit integers, whose total does not depend on the
    order of addition.
    """

    double: bool = False
    fixed_point: bool = False

    @classmethod
    def named(cls, precision: str) -> Self:
        """Return the arithmetic of the precision "mixed" or "double"."""
        if precision not in ("mixed", "double"):
            raise InputError(f"There is no precision {precision!r}.", "Use mixed or double.")
        return cls(double=precision == "double")

    @property
    def real(self) -> np.dtype[Any]:
        """The type of force arithmetic."""
        return np.dtype(np.float64 if self.double else np.float32)

    @property
    def fixed(self) -> np.dtype[Any]:
        """The type of a sorted coordinate."""
        return np.dtype(np.uint64 if self.double else np.uint32)

    @property
    def sum(self) -> np.dtype[Any]:
        """The type of a per-atom sum."""
        return np.dtype(np.int64) if self.fixed_point else self.real

    @property
    def sum_unit(self) -> float:
        """The value of 1 in a per-atom sum."""
        return 2.0**-_FRACTION_BITS if self.fixed_point else 1.0

    def header(self) -> str:
        """Return the C++ that states these types."""
        real, bits = ("double", 64) if self.double else ("float", 32)
        return (
            f"using real = {real};\n"
            f"using fixed = uint{bits};\n"
            f"using signed_fixed = int{bits};\n"
            f"using Sum = {'int64' if self.fixed_point else 'real'};\n"
        ) + constants(FIXED_POINT=self.fixed_point, FRACTION_BITS=_FRACTION_BITS)


# Resolves 6e-8 kJ/mol/nm, below the rounding of a force, and reaches 5e11.
_FRACTION_BITS = 24


class Backend(ABC):
    """One device, and the compiler for it.

    Attributes:
        target: the folder of its lane header.
        lanes: the width of a team.
        sum_copies: how many copies of a per-atom sum its threads add into.
        total_copies: the same, for sums over the whole system.
        resident_teams: how many teams of a pair pass it takes to fill the device.
        mesh_point_cost: the time that a PME grid point takes, in instructions on a pair.
    """

    target: str
    description: str
    lanes: int
    sum_copies: int
    total_copies: int
    resident_teams: int
    mesh_point_cost: float

    def __init__(self, arithmetic: Arithmetic) -> None:
        self.arithmetic = arithmetic
        self._modules: dict[str, Module] = {}
        self._build_pool = BuildPool()

    def switch_to_double(self) -> None:
        """Build later kernels in double precision. Earlier kernels must not be used again."""
        self.arithmetic = replace(self.arithmetic, double=True)

    def module(self, file: str, generated: Mapping[str, str] | None = None) -> Module:
        """Start compiling a kernel file, given the text of the generated headers it includes."""
        headers = {
            "generated/arithmetic.h": self.arithmetic.header(),
            "generated/target.h": f'#include "backends/{self.target}/lanes.h"\n',
        }
        source = assemble(file, {**headers, **(generated or {})})
        if source not in self._modules:
            binary = self._create_build(Path(file).stem, source)
            self._modules[source] = Module(source, binary, self._scalar_types())
        return self._modules[source]

    def upload(self, values: NDArray[Any], dtype: DTypeLike | None = None) -> Array:
        """Return a copy of `values` on the device."""
        array = self.zeros(values.shape, values.dtype if dtype is None else dtype)
        self.write(array, values)
        return array

    def pinned(self, size: int, dtype: DTypeLike) -> Array:
        """Allocate host memory that kernels can read and write."""
        return self.zeros(size, dtype)

    def run(self, work: Sequence[Work]) -> None:
        """Queue `work` once."""
        self.capture(work)()

    def wait(self) -> None:
        """Return once the queued work has finished."""
        return

    def close(self) -> None:
        """Stop the compilers' threads, and give back whatever no array or graph still holds."""
        self._build_pool.shutdown()
        self._modules.clear()

    def annotate(self, name: str) -> AbstractContextManager[None]:
        """Name a stretch of the host's time for profilers."""
        return nullcontext()

    @abstractmethod
    def require_memory(self, size: int) -> None:
        """Refuse a system that needs `size` bytes, if the device does not have them free."""

    @abstractmethod
    def memory_held(self) -> int | None:
        """Return the bytes in the device's arrays and FFT plans, where it keeps count."""

    @abstractmethod
    def time_each(self, calls: Sequence[Call]) -> list[float]:
        """Run the calls one at a time, and return the seconds that each took."""

    @abstractmethod
    def zeros(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
        """Allocate a cleared array."""

    @abstractmethod
    def write(self, array: Array, values: NDArray[Any]) -> None:
        """Overwrite a device array from the host."""

    @abstractmethod
    def download(self, array: Array) -> NDArray[Any]:
        """Wait for queued work, and return a copy of a device array."""

    @abstractmethod
    def copy(self, destination: Array, source: Array) -> None:
        """Queue a copy between two device arrays."""

    @abstractmethod
    def clear(self, array: Array) -> None:
        """Queue the zeroing of a device array."""

    @abstractmethod
    def capture(self, work: Sequence[Work]) -> Graph:
        """Prepare `work` to run many times without Python between its launches."""

    @abstractmethod
    def fft(self, grid: Array, spectrum: Array, result: Array) -> tuple[list[Work], list[Work]]:
        """Return unnormalised real transforms: `grid` to `spectrum`, and that to `result`."""

    @abstractmethod
    def fft_planes(self, planes: Array, spectrum: Array) -> tuple[list[Work], list[Work]]:
        """The same along the last two axes alone, and back into `planes`."""

    @abstractmethod
    def fft_lines(self, spectrum: Array) -> tuple[list[Work], list[Work]]:
        """Return the complex transforms along the first axis, in place."""

    @abstractmethod
    def _create_build(self, name: str, source: str) -> Build[Any]:
        """Return the build of `source`. It must not refer to the back end, which owns it."""

    def _scalar_types(self) -> dict[str, np.dtype[Any]]:
        types = {"int": "i4", "int64": "i8", "uint64": "u8", "uint8": "u1", "uint16": "u2"}
        return {name: np.dtype(code) for name, code in types.items()} | {
            "double": np.dtype(np.float64),
            "real": self.arithmetic.real,
            "SumRow": self.arithmetic.sum,
        }

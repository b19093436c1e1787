"""A back end that allocates arrays on the host, but neither compiles nor runs kernels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from jostle.backends.base import Backend, Graph
from jostle.backends.builds import Build
from jostle.backends.launch import Array, Call, Work


class DryRunBackend(Backend):
    """Lets a simulation be set up for the sake of its input checks. It needs no compiler."""

    target = "cpu"
    description = "dry run"
    lanes = 8
    sum_copies = total_copies = resident_teams = 1
    mesh_point_cost = 1.0

    def require_memory(self, size: int) -> None:
        return

    def memory_held(self) -> None:
        return None

    def time_each(self, calls: Sequence[Call]) -> list[float]:
        return [0.0] * len(calls)

    def zeros(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
        return np.zeros(shape, dtype)

    def write(self, array: Array, values: NDArray[Any]) -> None:
        np.copyto(array, values.reshape(array.shape), "unsafe")

    def download(self, array: Array) -> NDArray[Any]:
        return np.array(array)

    def copy(self, destination: Array, source: Array) -> None:
        return

    def clear(self, array: Array) -> None:
        return

    def capture(self, work: Sequence[Work]) -> Graph:
        return lambda: None

    def fft(self, grid: Array, spectrum: Array, result: Array) -> tuple[list[Work], list[Work]]:
        return [], []

    def fft_planes(self, planes: Array, spectrum: Array) -> tuple[list[Work], list[Work]]:
        return [], []

    def fft_lines(self, spectrum: Array) -> tuple[list[Work], list[Work]]:
        return [], []

    def _create_build(self, name: str, source: str) -> Build[None]:
        return Build(self._build_pool, lambda: None)

"""The CPU back end."""

import ctypes
import functools
import itertools
import math
import os
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from jostle.backends.base import Arithmetic, Backend, Graph
from jostle.backends.builds import Build
from jostle.backends.cpu.cgroups import read_memory_limit
from jostle.backends.cpu.compiler import Compiler, find_compiler
from jostle.backends.cpu.cores import (
    count_available_cores,
    get_allowed_cores,
    get_requested_thread_count,
    is_openmp_binding_requested,
)
from jostle.backends.cpu.fft import Transforms
from jostle.backends.launch import (
    Array,
    Call,
    Concurrent,
    HostCall,
    Launch,
    Work,
    in_sequence,
    kernel_names,
)
from jostle.backends.source import assemble
from jostle.model.errors import DeviceError

_CACHE_LINE = 64
# With fewer, a module is built only once it is needed, so that the rest do not hold it up. The
# energy of a solvated molecule runs 12 of the 17 that are set up.
_CORES_TO_BUILD_AHEAD = 4


class CpuBackend(Backend):
    """This machine's cores. Work runs at once, with no queue."""

    target = "cpu"
    resident_teams = 1
    mesh_point_cost = 200.0  # 10 ns against 0.05 ns with AVX2

    def __init__(self, threads: int | None, arithmetic: Arithmetic) -> None:
        self._compiler = compiler = find_compiler()
        super().__init__(arithmetic)
        self._cores, core_count = get_allowed_cores(), count_available_cores()
        self._builds_ahead = core_count >= _CORES_TO_BUILD_AHEAD
        self.threads = threads or get_requested_thread_count() or core_count
        self.sum_copies = self.total_copies = self.threads
        self.lanes = compiler.vector_bytes // arithmetic.real.itemsize
        plural = "s" * (self.threads > 1)
        self.description = f"cpu ({self.threads} thread{plural}, {compiler.instructions})"
        self._runtime = Build(self._build_pool, functools.partial(_load_thread_pool, compiler))
        self._runtime.start()

    def switch_to_double(self) -> None:
        super().switch_to_double()
        self.lanes = self._compiler.vector_bytes // self.arithmetic.real.itemsize

    def require_memory(self, size: int) -> None:
        installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        if size > (limit := min(installed, read_memory_limit())):
            raise DeviceError(
                f"The system needs about {size / 2**30:.1f} GiB of memory, and this "
                f"{'machine' if limit == installed else 'job'} has {limit / 2**30:.1f} GiB.",
                "Use a larger machine, a smaller system or a shorter cutoff.",
            )

    def memory_held(self) -> None:
        return None

    def time_each(self, calls: Sequence[Call]) -> list[float]:
        seconds = []
        for graph in [self.capture([call]) for call in calls]:
            began = time.perf_counter()
            graph()
            seconds.append(time.perf_counter() - began)
        return seconds

    def zeros(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
        size = math.prod(np.atleast_1d(shape).tolist()) * np.dtype(dtype).itemsize
        memory = np.zeros(size + _CACHE_LINE, np.uint8)
        start = -memory.ctypes.data % _CACHE_LINE
        return memory[start : start + size].view(dtype).reshape(shape)

    def write(self, array: Array, values: NDArray[Any]) -> None:
        array[...] = values.reshape(array.shape)

    def download(self, array: Array) -> NDArray[Any]:
        return np.array(array)

    def copy(self, destination: Array, source: Array) -> None:
        destination[...] = source

    def clear(self, array: Array) -> None:
        array.fill(0)

    def capture(self, work: Sequence[Work]) -> Graph:
        launches = dict.fromkeys(call for call in in_sequence(work) if isinstance(call, Launch))
        for call in launches:  # all start before any is waited for
            call.module.binary.start()
        entries = {
            call: (call.module.binary.result()[call.name], call.pointers.ctypes.data)
            for call in launches
        }
        run, calls = self._runtime.result().run_launches, list[Graph]()
        if is_openmp_binding_requested():  # any import, at any time, may pin the calling thread
            calls.append(functools.partial(os.sched_setaffinity, 0, self._cores))
        for is_host, rows in itertools.groupby(_rows(work, entries), lambda row: callable(row[0])):
            if is_host:
                calls += [row[0] for row in rows]
            else:
                table = np.array(list(rows), np.uint64)
                address = table.ctypes.data_as(ctypes.c_void_p)  # which keeps the table alive
                calls.append(functools.partial(run, address, len(table), self.threads))

        def launch(_alive: Sequence[Work] = work) -> None:
            for call in calls:
                call()

        return launch

    def fft(self, grid: Array, spectrum: Array, result: Array) -> tuple[list[Work], list[Work]]:
        transforms = Transforms(self, self.threads, spectrum)
        planes, lines = transforms.of_planes(grid, result), transforms.of_lines()
        return planes[0] + lines[0], lines[1] + planes[1]

    def fft_planes(self, planes: Array, spectrum: Array) -> tuple[list[Work], list[Work]]:
        return Transforms(self, self.threads, spectrum).of_planes(planes, planes)

    def fft_lines(self, spectrum: Array) -> tuple[list[Work], list[Work]]:
        return Transforms(self, self.threads, spectrum).of_lines()

    def _create_build(self, name: str, source: str) -> Build[dict[str, int]]:
        flags = [
            f"-DVECTOR_BYTES={self._compiler.vector_bytes}",
            f"-DSINGLE_PRECISION={int(not self.arithmetic.double)}",
        ]
        load = functools.partial(_load_entry_points, self._compiler, name, source, flags)
        build = Build(self._build_pool, load)
        if self._builds_ahead:
            build.start()
        return build


def _rows(work: Sequence[Work], entries: Mapping[Launch, tuple[int, int]]) -> list[list[Any]]:
    """Flatten `work` into threads.cpp's table: entry point, arguments, whether to wait.

    A host call takes a row too, with its function in place of an entry point.
    """
    rows: list[list[Any]] = []
    for item in work:
        if isinstance(item, Concurrent):
            # Threads add into their own copies, so one branch may run into the next.
            for branch in filter(None, item.branches):
                rows += _rows(branch, entries)
                rows[-1][2] = False
            rows[-1][2] = True
        elif isinstance(item, HostCall):
            rows.append([item.call, 0, True])
        else:
            assert isinstance(item, Launch)
            rows.append([*entries[item], True])
    return rows


def _load_thread_pool(compiler: Compiler) -> ctypes.CDLL:
    return compiler.load("threads", assemble("backends/cpu/threads.cpp", {}), [])


def _load_entry_points(
    compiler: Compiler, name: str, source: str, flags: list[str]
) -> dict[str, int]:
    kernels = kernel_names(source)
    exports = "".join(f"EXPORT_KERNEL({kernel})\n" for kernel in kernels)
    library = compiler.load(name, source + exports, flags)
    return {k: ctypes.cast(library[f"enter_{k}"], ctypes.c_void_p).value or 0 for k in kernels}

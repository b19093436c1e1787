"""The GPU back end. CuPy owns the memory and the FFT plans."""

import contextlib
import functools
import itertools
import os
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from jostle.backends.base import Arithmetic, Backend, Graph
from jostle.backends.builds import Build
from jostle.backends.cuda import fft
from jostle.backends.cuda.compiler import compile_cubin, describe_nvrtc
from jostle.backends.cuda.device import Device, import_cuda, is_cuda_inherited
from jostle.backends.cuda.handover import Handover
from jostle.backends.cuda.launcher import LANES, Launcher, recording
from jostle.backends.cuda.memory import Memory
from jostle.backends.launch import Array, Call, HostCall, Work, needs_host
from jostle.model.errors import DeviceError

_MEMORY_REMEDY = "Use a larger card, a smaller system, or --device cpu."


def allow_many_streams() -> None:
    """Ask for enough hardware queues for several simulations. It must come before CUDA starts.

    With the usual 8, a step of eight small copies takes 80 µs on an H100, and with 32 it takes 68.
    """
    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")


def _describe(cupy: Any, index: int) -> str:
    card = cupy.cuda.runtime.getDeviceProperties(index)
    memory = card["totalGlobalMem"] / 2**30
    return f"{card['name'].decode()}, sm_{card['major']}{card['minor']}, {memory:.0f} GiB"


def describe_devices() -> list[tuple[str, str]]:
    """List the GPUs and their compiler."""
    cupy, _ = import_cuda()
    count = cupy.cuda.runtime.getDeviceCount()
    cards = [(f"cuda:{index}", _describe(cupy, index)) for index in range(count)]
    return [*cards, ("CUDA compiler", f"{describe_nvrtc()}, CuPy {cupy.__version__}")]


class CudaBackend(Backend):
    """One NVIDIA GPU."""

    target = "cuda"
    lanes = LANES
    sum_copies = 1
    total_copies = 32
    mesh_point_cost = 1000.0  # 40 ps against 0.04 ps on an H200

    def __init__(self, index: int, arithmetic: Arithmetic, copies: int = 1) -> None:
        self.cupy, self._driver = import_cuda()
        cuda = self.cupy.cuda
        self.device = Device(self.cupy, self._driver, index)
        try:
            with self.device:
                self._stream = cuda.Stream(non_blocking=True)
                self._ready = cuda.Event(disable_timing=True)
                self._architecture = int(self.device.cupy_device.compute_capability)
        except RuntimeError as error:
            raise DeviceError(f"GPU {index} cannot be used ({error}).") from error
        super().__init__(arithmetic)
        self.description = f"cuda:{index} ({_describe(self.cupy, index)})"
        multiprocessor_count = self.device.cupy_device.attributes["MultiProcessorCount"]
        # 128 registers a thread leave room for 16 warps on a multiprocessor.
        self.resident_teams = 16 * multiprocessor_count // copies
        self._memory = Memory(self.cupy, self.device)
        self._launcher = Launcher(self.cupy, self._driver, self.device, self._stream)

    @contextlib.contextmanager
    def annotate(self, name: str) -> Iterator[None]:
        nvtx = self.cupy.cuda.nvtx
        nvtx.RangePush(name)
        try:
            yield
        finally:
            nvtx.RangePop()

    def wait(self) -> None:
        with self.device:
            self._stream.synchronize()

    def close(self) -> None:
        super().close()
        if is_cuda_inherited():  # the memory and the kernels are the parent's
            return
        with self.device:
            self.wait()
            self._launcher.close()
            self._memory.trim(most_idle=0)

    def follow(self, stream: int) -> None:
        """Make later work wait for what is queued on another stream."""
        runtime = self.cupy.cuda.runtime
        with self.device:
            runtime.eventRecord(self._ready.ptr, stream)
            runtime.streamWaitEvent(self._stream.ptr, self._ready.ptr)

    def handover(self) -> Handover:
        """Return what runs this back end's graphs on other streams."""
        return Handover(self.cupy, self._driver, self.device, self._stream)

    def view_of(self, foreign: Any) -> Array:
        """Return another library's array by DLPack, which makes later work wait for its values."""
        with self.device, self._stream:
            return self.cupy.from_dlpack(foreign)

    def require_memory(self, size: int) -> None:
        with self.device:
            free = self.device.cupy_device.mem_info[0] + self.memory_held()
        if size > free:
            raise DeviceError(
                f"The system needs about {size / 2**30:.1f} GiB of GPU memory, and "
                f"{self.description} has {free / 2**30:.1f} GiB free.",
                _MEMORY_REMEDY,
            )

    def memory_held(self) -> int:
        with self.device:
            return self._memory.held()

    def time_each(self, calls: Sequence[Call]) -> list[float]:
        if needs_host(calls):  # which no graph can hold, so each time includes a launch and a wait
            return [self._time_by_host(call) for call in calls]
        # In a graph, since Python cannot queue these calls as fast as the GPU runs them.
        cuda = self.cupy.cuda
        with self._current():
            events = [cuda.Event() for _ in range(len(calls) + 1)]
            first, *marks = (recording(self.cupy, self._driver, event) for event in events)
            graph = self.capture([first, *itertools.chain(*zip(calls, marks, strict=True))])
            graph()
            self._stream.synchronize()
            return [cuda.get_elapsed_time(*pair) / 1000 for pair in itertools.pairwise(events)]

    def zeros(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
        with self._current():
            self._memory.trim()  # a list that has grown will not want its old rows again
            try:
                return self.cupy.zeros(shape, dtype)
            except MemoryError as error:
                raise DeviceError(f"The GPU's memory is full. {error}", _MEMORY_REMEDY) from error

    def pinned(self, size: int, dtype: DTypeLike) -> Array:
        with self._current():
            memory = self.cupy.cuda.alloc_pinned_memory(size * np.dtype(dtype).itemsize)
        return np.frombuffer(memory, dtype, size)

    def write(self, array: Array, values: NDArray[Any]) -> None:
        with self._current():
            array.set(np.ascontiguousarray(values, array.dtype).reshape(array.shape))
            self._stream.synchronize()

    def download(self, array: Array) -> NDArray[Any]:
        with self._current():
            self._stream.synchronize()  # first, since a copy that waits may hold up other threads'
            return np.asarray(array.get())

    def copy(self, destination: Array, source: Array) -> None:
        with self._current():
            destination.data.copy_from_device_async(source.data, source.nbytes, self._stream)

    def clear(self, array: Array) -> None:
        with self._current():
            array.data.memset_async(0, array.nbytes, self._stream)

    def run(self, work: Sequence[Work]) -> None:
        with self._current():
            self._launcher.run(work)

    def capture(self, work: Sequence[Work]) -> Graph:
        if needs_host(work):
            return functools.partial(self.run, work)
        with self._current():
            return self._launcher.capture(work)

    def fft(self, grid: Array, spectrum: Array, result: Array) -> tuple[list[Work], list[Work]]:
        with self._current():
            return fft.real_transforms(grid, spectrum, result, axes=(0, 1, 2))

    def fft_planes(self, planes: Array, spectrum: Array) -> tuple[list[Work], list[Work]]:
        with self._current():
            return fft.real_transforms(planes, spectrum, planes, axes=(1, 2))

    def fft_lines(self, spectrum: Array) -> tuple[list[Work], list[Work]]:
        with self._current():
            return fft.along_first_axis(spectrum)

    def _time_by_host(self, call: Call) -> float:
        began = time.perf_counter()
        self.run([call, HostCall("wait", lambda: None)])
        return time.perf_counter() - began

    def _create_build(self, name: str, source: str) -> Build[bytes]:
        compile_binary = functools.partial(compile_cubin, name, source, self._architecture)
        build = Build(self._build_pool, compile_binary)
        build.start()
        return build

    @contextlib.contextmanager
    def _current(self) -> Iterator[None]:
        with self.device, self._stream, self.cupy.cuda.using_allocator(self._memory.allocate):
            yield

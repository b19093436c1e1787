"""Devices: where arrays live and kernels run."""

import logging
import re
from dataclasses import replace

from jostle.backends.base import Arithmetic, Backend
from jostle.backends.binding import open_usable_gpu
from jostle.backends.cache import get_cache_directory
from jostle.backends.cpu.backend import CpuBackend
from jostle.backends.cpu.compiler import find_compiler
from jostle.backends.cpu.cores import count_available_cores, undo_openmp_binding
from jostle.backends.cuda.backend import CudaBackend, allow_many_streams, describe_devices
from jostle.model.errors import DeviceError, InputError

_log = logging.getLogger("jostle")


def open_backend(
    device: str,
    threads: int | None,
    arithmetic: Arithmetic,
    deterministic: bool = False,
    copies: int = 1,
) -> Backend:
    """Open "cpu", "cuda", "cuda:N", or "auto", which falls back on the CPU.

    "cuda" and "auto" take the first usable GPU.
    To be `deterministic`, a GPU needs fixed-point sums. CPU threads always add in the same order.
    A GPU is shared by so many `copies`.
    """
    match = re.fullmatch(r"auto|cpu|cuda(?::(\d+))?", device)
    if match is None:
        raise InputError(f"There is no device {device!r}.", "Use auto, cpu, cuda or cuda:N.")
    if threads is not None and threads < 1:
        raise InputError(f"The number of threads must be at least 1, not {threads}.")
    undo_openmp_binding()
    if device != "cpu":
        if copies > 1:
            allow_many_streams()
        try:
            on_gpu = replace(arithmetic, fixed_point=True) if deterministic else arithmetic
            return CudaBackend(open_usable_gpu(match[1]), on_gpu, copies)
        except DeviceError as error:
            if device != "auto":
                raise
            _log.info("Using the CPU. %s", str(error).replace("\n", " "))
    return CpuBackend(threads, arithmetic)


def survey() -> list[tuple[str, str]]:
    """Describe this machine's devices and compilers, or what stands in their way."""
    try:
        compiler = find_compiler()
        rows = [
            ("cpu", f"{count_available_cores()} cores, {compiler.instructions}"),
            ("C++ compiler", compiler.version),
        ]
    except DeviceError as error:
        rows = [("cpu", str(error))]
    try:
        rows += describe_devices()
    except DeviceError as error:
        rows.append(("cuda", str(error)))
    return [*rows, ("kernel cache", str(get_cache_directory()))]

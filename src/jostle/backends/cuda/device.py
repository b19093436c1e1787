"""Starts CUDA, and selects a GPU without creating a context on any other."""

import os
from typing import Any

from jostle.backends.cuda.compiler import CUDA12_HINT, INSTALL_HINT, get_nvrtc_version
from jostle.model.errors import DeviceError

_OLDEST_CUDA_MAJOR = 12
_has_started = False
_is_forked = False


def _note_fork() -> None:
    global _is_forked
    _is_forked = _has_started


os.register_at_fork(after_in_child=_note_fork)


def is_cuda_inherited() -> bool:
    """Say whether CUDA was started before a fork, which makes it unusable in this process."""
    return _is_forked


def require_not_forked() -> None:
    """Raise in the child of a process that has started CUDA."""
    if _is_forked:
        raise DeviceError(
            f"CUDA cannot be used in process {os.getpid()}, which was forked after CUDA started.",
            'Start workers with multiprocessing.get_context("spawn").',
        )


def check_status(result: tuple[Any, ...]) -> Any:
    """Return a driver call's value, or raise its error."""
    if result[0]:
        raise DeviceError(f"The GPU driver failed with {result[0].name}.")
    return result[-1]


def import_cuda() -> tuple[Any, Any]:
    """Return CuPy and the driver bindings, once there is a GPU for them and NVRTC to use."""
    global _has_started
    require_not_forked()
    try:
        import cupy
        from cuda.bindings import driver
    except ImportError as error:
        raise DeviceError(f"A GPU needs CuPy and cuda-bindings: {error}.", INSTALL_HINT) from error
    runtime = cupy.cuda.runtime
    try:
        runtime.getDeviceCount()
    except RuntimeError as error:
        if "cudaErrorInsufficientDriver" in str(error):  # as also with no driver at all
            _require_driver(runtime, "CuPy", cupy.cuda.driver.get_build_version() // 1000)
        raise DeviceError(
            f"CUDA finds no usable GPU ({error}).",
            "Check that nvidia-smi lists one, and that CUDA_VISIBLE_DEVICES does not hide it.",
        ) from error
    _has_started = True
    _require_driver(runtime, "NVRTC", get_nvrtc_version()[0])
    return cupy, driver


def _require_driver(runtime: Any, library: str, library_major: int) -> None:
    """Refuse a driver whose major version of CUDA is below that of `library`."""
    version = runtime.driverGetVersion()  # 1000 × major + 10 × minor, or 0 with no driver
    major, minor = divmod(version // 10, 100)
    if 0 < major < library_major:
        update = "Update the driver to series 580 or later."
        raise DeviceError(
            f"The NVIDIA driver supports CUDA {major}.{minor}, but {library} is for CUDA "
            f"{library_major}.",
            f"{CUDA12_HINT} Or: {update}" if major >= _OLDEST_CUDA_MAJOR else update,
        )


class Device:
    """One GPU. As a context manager, it is the calling thread's current device.

    Leaving CuPy's `Device` selects the previous GPU again, which in a new thread is GPU 0. That
    creates a context there, or fails if another program has it for exclusive use. So the previous
    GPU is restored only if this process has a context on it, and otherwise this one stays current.
    """

    def __init__(self, cupy: Any, driver: Any, index: int) -> None:
        self.id, self.cupy_device = index, cupy.cuda.Device(index)
        self._get_current_index, self._driver = cupy.cuda.runtime.getDevice, driver

    def __enter__(self) -> None:
        require_not_forked()
        previous = self._get_current_index()
        if previous != self.id and not self._has_context(previous):
            self.cupy_device.use()
        self.cupy_device.__enter__()

    def __exit__(self, *exception: object) -> None:
        self.cupy_device.__exit__(*exception)

    def _has_context(self, index: int) -> bool:
        return bool(check_status(self._driver.cuDevicePrimaryCtxGetState(index)))

"""Plans cuFFT's transforms, on the current device. Each plan has its forward and inverse work."""

from typing import Any

from jostle.backends.cuda.compiler import INSTALL_HINT
from jostle.backends.cuda.libraries import preload_library
from jostle.backends.launch import Array, LibraryCall, Work
from jostle.model.errors import DeviceError


def real_transforms(
    grid: Array, spectrum: Array, result: Array, axes: tuple[int, ...]
) -> tuple[list[Work], list[Work]]:
    """From `grid` to `spectrum`, and from that to `result`, along the last `axes`."""
    cufft, get_fft_plan = _import_cufft()
    forward = get_fft_plan(grid, axes=axes, value_type="R2C")
    inverse = get_fft_plan(spectrum, shape=grid.shape[axes[0] :], axes=axes, value_type="C2R")
    return (
        [LibraryCall("fft", lambda: forward.fft(grid, spectrum, cufft.CUFFT_FORWARD))],
        [LibraryCall("fft", lambda: inverse.fft(spectrum, result, cufft.CUFFT_INVERSE))],
    )


def along_first_axis(spectrum: Array) -> tuple[list[Work], list[Work]]:
    """In place. `get_fft_plan` takes a single axis to be the last, so this adds one of length 1."""
    cufft, get_fft_plan = _import_cufft()
    plan = get_fft_plan(spectrum.reshape(len(spectrum), 1, -1), axes=(0, 1), value_type="C2C")
    return (
        [LibraryCall("fft", lambda: plan.fft(spectrum, spectrum, cufft.CUFFT_FORWARD))],
        [LibraryCall("fft", lambda: plan.fft(spectrum, spectrum, cufft.CUFFT_INVERSE))],
    )


def _import_cufft() -> tuple[Any, Any]:
    from cupy.cuda import driver

    preload_library("cufft", driver.get_build_version() // 1000)
    try:
        from cupy.cuda import cufft
        from cupyx.scipy.fft import get_fft_plan
    except ImportError as error:
        raise DeviceError(f"cuFFT cannot be loaded: {error}", INSTALL_HINT) from error
    return cufft, get_fft_plan

"""Loads CUDA's libraries from the wheels of the right major version.

cuda-pathfinder, which CuPy and cuda-bindings rely on, takes a library of any major version: one
that PyTorch has loaded, or else the newest wheel's. With the right one loaded, the dynamic linker
and cuda-pathfinder both find that by its soname.
"""

import contextlib
import ctypes
import functools
import importlib.util
from pathlib import Path

# (library, CUDA's major version): its files in the `nvidia` package, dependencies first.
# NVRTC opens its builtins by soname, and the wheel of 13.0 has no RUNPATH that leads to them.
_FILE_PATTERNS = {
    ("cufft", 12): ["cufft/lib/libcufft.so.11"],
    ("cufft", 13): ["cu13/lib/libcufft.so.12"],
    ("nvrtc", 12): ["cuda_nvrtc/lib/libnvrtc-builtins.so.12.*", "cuda_nvrtc/lib/libnvrtc.so.12"],
    ("nvrtc", 13): ["cu13/lib/libnvrtc-builtins.so.13.*", "cu13/lib/libnvrtc.so.13"],
}


@functools.cache
def preload_library(name: str, cuda_major: int) -> None:
    """Load "cufft" or "nvrtc" from its wheel. With no wheel, cuda-pathfinder's search stands."""
    package = importlib.util.find_spec("nvidia")
    for directory in (package and package.submodule_search_locations) or ():
        patterns = _FILE_PATTERNS.get((name, cuda_major), [])
        if paths := [path for pattern in patterns for path in Path(directory).glob(pattern)]:
            with contextlib.suppress(OSError):  # the import that follows reports it
                for path in paths:
                    ctypes.CDLL(str(path))
            return

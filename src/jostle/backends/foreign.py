"""Arrays that users hand over, from NumPy, CuPy, PyTorch, JAX or any library that has DLPack."""

import sys
from typing import Any

import numpy as np

from jostle.backends.base import Backend
from jostle.backends.cuda.backend import CudaBackend
from jostle.backends.launch import Array
from jostle.model.arrays import Floats
from jostle.model.conversion import require_plain_numbers
from jostle.model.errors import InputError

# DLPack's kinds of memory: plain and pinned on the host; plain and managed on an NVIDIA GPU.
HOST_MEMORY, GPU_MEMORY = (1, 3), (2, 13)
IS_DOUBLE = {np.dtype(np.float32): False, np.dtype(np.float64): True}


def is_from(library: str, kind: str, values: Any) -> bool:
    """Check a type without importing its library, which has made no array unless it is loaded."""
    return isinstance(values, getattr(sys.modules.get(library), kind, ()))


def plain(values: Any) -> Any:
    """Return a tensor's values alone, which PyTorch then shares. Anything else is left as it is."""
    return values.detach().resolve_neg() if is_from("torch", "Tensor", values) else values


def on_host(values: Any, what: str) -> Floats:
    """Return an array or a list as a NumPy array of float32 or float64."""
    require_plain_numbers(values, what)
    if is_from("cupy", "ndarray", values):
        values = values.get()
    try:
        array = np.asarray(plain(values).cpu() if is_from("torch", "Tensor", values) else values)
        return array if array.dtype in IS_DOUBLE else array.astype(np.float64, casting="same_kind")
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be an array of real numbers.") from error


def copy_in(backend: Backend, array: Array, values: Any, what: str) -> None:
    """Overwrite a back end's array, whose stream must be current. Values on its GPU stay there."""
    memory, index = getattr(values, "__dlpack_device__", lambda: (None, 0))()
    if isinstance(backend, CudaBackend) and memory in GPU_MEMORY and index == backend.device.id:
        source = backend.view_of(plain(values))
    else:
        source = on_host(values, what)
    if source.shape != array.shape or source.dtype.kind == "c":
        raise InputError(f"{what} must be real, with the shape {array.shape}, not {source.shape}.")
    if isinstance(source, np.ndarray):
        backend.write(array, source)
    else:
        array[...] = source
        backend.wait()  # before its library reuses the memory

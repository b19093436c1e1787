"""Reads a caller's positions where they lie, and makes an array of the same kind for the forces.

CuPy's and PyTorch's arrays give their addresses and streams directly, which is several times
quicker than DLPack. The rest go through DLPack.
"""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jostle.backends.base import Backend
from jostle.backends.cuda.backend import CudaBackend
from jostle.backends.foreign import GPU_MEMORY, HOST_MEMORY, IS_DOUBLE, is_from, on_host, plain
from jostle.backends.launch import Array, address_of
from jostle.model.arrays import Floats
from jostle.model.conversion import require_plain_numbers
from jostle.model.errors import InputError


class Loan(NamedTuple):
    """Positions, and room for forces in rows of their type, on the back end's device.

    Attributes:
        row_stride, column_stride: of the positions, in bytes.
        forces: returns them as the caller's kind of array, once they have been written.
        kept: keeps the positions' memory alive.
        stream: the caller's, if the positions may still be written there and the forces read.
    """

    source: int
    row_stride: int
    column_stride: int
    is_double: bool
    destination: int
    forces: Callable[[], Any]
    kept: Any
    stream: int | None = None


class Borrower:
    """Borrows arrays of `count` atoms. A loan with no stream is ready for the back end's."""

    def __init__(self, backend: Backend, count: int) -> None:
        self._backend, self._shape = backend, (count, 3)
        self._gpu = backend if isinstance(backend, CudaBackend) else None
        self._staging: dict[bool, tuple[Array, Array]] = {}

    def borrow(self, positions: Any) -> Loan:
        """Take an array of any library."""
        if is_from("cupy", "ndarray", positions):
            return self._from_cupy(positions)
        if is_from("torch", "Tensor", positions):
            return self._from_torch(plain(positions))
        require_plain_numbers(positions, "The positions")
        if isinstance(positions, np.ndarray) or not hasattr(positions, "__dlpack__"):
            return self._from_host(on_host(positions, "The positions"))
        return self._through_dlpack(positions)

    def _from_host(self, positions: Floats) -> Loan:
        positions = np.require(positions, requirements="A")
        is_double = self._check(positions.shape, IS_DOUBLE[positions.dtype])
        if self._gpu is None:
            return _loan_of(positions, np.empty(self._shape, positions.dtype))
        backend = self._backend
        if is_double not in self._staging:
            self._staging[is_double] = backend.upload(positions), backend.upload(positions)
        staged, forces = self._staging[is_double]
        backend.write(staged, positions)
        return _loan_of(staged, forces)._replace(forces=lambda: backend.download(forces))

    def _from_cupy(self, positions: Array) -> Loan:
        gpu = self._gpu_at(positions.data.device_id)
        self._check(positions.shape, IS_DOUBLE.get(positions.dtype))
        with gpu.device:
            forces = gpu.cupy.empty(self._shape, positions.dtype)
            return _loan_of(positions, forces, gpu.cupy.cuda.get_current_stream().ptr)

    def _from_torch(self, positions: Any) -> Loan:
        torch, device = sys.modules["torch"], positions.device
        types = {torch.float32: False, torch.float64: True}
        is_double = self._check(tuple(positions.shape), types.get(positions.dtype))
        if device.type == "cpu":
            return _converted(self._from_host(positions.numpy()), torch.from_numpy)
        if device.type != "cuda":
            raise self._misplaced(str(device))
        self._gpu_at(device.index)
        forces, size = positions.new_empty(self._shape), positions.element_size()
        stream = torch.cuda.current_stream(device).cuda_stream
        rows, columns = positions.stride()
        source = positions.data_ptr(), size * rows, size * columns
        return Loan(*source, is_double, forces.data_ptr(), lambda: forces, positions, stream)

    def _through_dlpack(self, positions: Any) -> Loan:
        try:
            memory, index = positions.__dlpack_device__()
            if memory in HOST_MEMORY:
                loan = self._from_host(on_host(np.from_dlpack(positions), "The positions"))
            elif memory in GPU_MEMORY:
                gpu = self._gpu_at(index)
                loan = self._from_cupy(gpu.view_of(positions))
                gpu.follow(loan.stream or 0)  # on which the forces' memory was last used
                loan = loan._replace(stream=None)
            else:
                raise self._misplaced(f"a device of DLPack's kind {int(memory)}")
        except (AttributeError, BufferError, RuntimeError, TypeError) as error:
            raise InputError(
                f"The positions cannot be read through DLPack: {error}",
                "Give float32 or float64 on one device. Under jax.jit, use jax.pure_callback.",
            ) from error
        return _converted(loan, lambda forces: self._like(positions, forces))

    def _like(self, positions: Any, forces: Array) -> Any:
        if not hasattr(positions, "__array_namespace__"):
            return forces
        library = positions.__array_namespace__()
        if isinstance(forces, np.ndarray):
            return library.from_dlpack(forces)
        assert self._gpu is not None
        # The library may let go of this memory while its own stream still reads it, and CuPy would
        # hand it out again. So the library gets a copy in memory of its own.
        with self._gpu.device:
            view = library.from_dlpack(forces)
            copy = library.asarray(view, copy=True)
            self._gpu.view_of(copy)
        self._gpu.wait()
        return copy

    def _check(self, shape: tuple[int, ...], is_double: bool | None) -> bool:
        if shape != self._shape:
            raise InputError(f"The positions have the shape {shape}, and not {self._shape}.")
        if is_double is None:
            raise InputError("The positions must be float32 or float64.")
        return is_double

    def _gpu_at(self, index: int) -> CudaBackend:
        if self._gpu is None or self._gpu.device.id != index:
            raise self._misplaced(f"cuda:{index}")
        return self._gpu

    def _misplaced(self, place: str) -> InputError:
        return InputError(
            f"The positions are on {place}, but the evaluator is on {self._backend.description}.",
            "Make the evaluator on their device, or move them.",
        )


def _loan_of(positions: Array, forces: Array, stream: int | None = None) -> Loan:
    (rows, columns), is_double = positions.strides, positions.itemsize == 8
    source, destination = address_of(positions), address_of(forces)
    return Loan(source, rows, columns, is_double, destination, lambda: forces, positions, stream)


def _converted(loan: Loan, convert: Callable[[Any], Any]) -> Loan:
    return loan._replace(forces=lambda: convert(loan.forces()))

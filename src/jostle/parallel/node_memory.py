"""Host arrays that the ranks on one node can read and write in each other.

A rank keeps its arrays in one sparse file in memory, which the others map. MPI's own windows would
have all ranks allocate at once, and they live in /dev/shm, which containers keep small.
"""

import ctypes
import math
import mmap
import os
import resource
import secrets
import weakref
from collections.abc import Hashable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from jostle.backends.launch import address_of
from jostle.backends.ranks import Communicator

Arrays = Mapping[Hashable, NDArray[Any]]

# Each mapping keeps a file open, and about four of every neighbour's are alive at a search. Twice
# that is allowed for, beside the usual limit for the rest of the program.
_FILES_PER_NEIGHBOUR, _OTHER_FILES = 8, 1024
_MFD_CLOEXEC = 1  # from <sys/mman.h>


class _OwnFile:
    """Hands out runs of pages, and takes each back when its array is dropped."""

    def __init__(self) -> None:
        self.name, self._process = f"jostle-{secrets.token_hex(8)}", os.getpid()
        self._descriptor = _create_memory_file(self.name)
        weakref.finalize(self, os.close, self._descriptor)
        self.path = Path(f"/proc/{self._process}/fd/{self._descriptor}")
        self._runs: dict[int, range] = {}  # by their address

    def allocate(self, size: int) -> NDArray[np.uint8]:
        size, start = mmap.PAGESIZE * (size // mmap.PAGESIZE + 1), 0
        for run in sorted(self._runs.values(), key=lambda run: run.start):
            if start + size > run.start:
                start = run.stop
        os.ftruncate(self._descriptor, max(start + size, os.fstat(self._descriptor).st_size))
        mapping = mmap.mmap(self._descriptor, size, offset=start)
        memory = np.frombuffer(mapping, np.uint8)
        self._runs[address_of(memory)] = range(start, start + size)
        weakref.finalize(memory, self._free, mapping, address_of(memory)).atexit = False
        return memory

    def offset_of(self, array: NDArray[Any]) -> int:
        first = address_of(array.base)
        return self._runs[first].start + address_of(array) - first

    def _free(self, mapping: mmap.mmap, address: int) -> None:
        run = self._runs.pop(address)
        if os.getpid() == self._process:  # the child of a fork must leave the pages alone
            try:
                mapping.madvise(mmap.MADV_REMOVE)
            except OSError:  # some sandboxes cannot, and then the run is never used again
                self._runs[-1 - run.start] = run


class NodeMemory:
    """One rank's side. All ranks must make it together, and then call `swap` together.

    Attributes:
        neighbours: the ranks that share memory with this one, itself included. There are none
            off Linux, under `ulimit -f`, or where processes are hidden from each other.
    """

    def __init__(self, ranks: Communicator) -> None:
        self._ranks, self._own, self._mapped = ranks, None, dict[int, mmap.mmap]()
        # A limit on the size of files counts this one too, holes and all.
        if resource.getrlimit(resource.RLIMIT_FSIZE)[0] == resource.RLIM_INFINITY:
            with suppress(AttributeError, OSError):
                self._own = _OwnFile()
        files = ranks.allgather(self._own and (self._own.path, self._own.name))
        reaches = [file is not None and _can_open(*file) for file in files]
        both = zip(reaches, ranks.alltoall(reaches), strict=True)
        self._paths = {rank: files[rank][0] for rank, ways in enumerate(both) if all(ways)}
        self.neighbours = list(self._paths)
        if self.neighbours:
            _allow_open_files(_FILES_PER_NEIGHBOUR * len(self.neighbours) + _OTHER_FILES)

    def zeros(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """Return an array that can be offered, whole or in contiguous parts."""
        assert self._own is not None
        size = math.prod(np.atleast_1d(shape).tolist()) * np.dtype(dtype).itemsize
        return self._own.allocate(size)[:size].view(dtype).reshape(shape)

    def swap(self, offers: Mapping[int, Arrays]) -> dict[int, Arrays]:
        """Offer each neighbour some arrays by name, and return those that each has offered."""
        places: list[dict[Hashable, Any]] = [{} for _ in range(self._ranks.size)]
        for rank in self.neighbours:
            assert self._own is not None
            for name, array in offers.get(rank, {}).items():
                places[rank][name] = self._own.offset_of(array), array.shape, array.dtype.str
        places = self._ranks.alltoall(places)
        return {
            rank: {name: self._view(rank, *place) for name, place in places[rank].items()}
            for rank in self.neighbours
        }

    def unmap(self) -> None:
        """Let go of the others' pages, which would otherwise add up in this rank's resident size.

        Arrays that `swap` has returned stay valid.
        """
        self._mapped = {}

    def _view(self, rank: int, offset: int, shape: tuple[int, ...], dtype: str) -> NDArray[Any]:
        if len(self._mapped.get(rank, b"")) <= offset + math.prod(shape) * np.dtype(dtype).itemsize:
            with self._paths[rank].open("r+b", buffering=0) as file:
                self._mapped[rank] = mmap.mmap(file.fileno(), 0)
        return np.frombuffer(self._mapped[rank], dtype, math.prod(shape), offset).reshape(shape)


def _create_memory_file(name: str) -> int:
    """Call memfd_create(2) in libc. Portable builds of Python lack `os.memfd_create`."""
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(name.encode(), _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), "memfd_create failed")
    return descriptor


def _allow_open_files(count: int) -> None:
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(max(allowed, count), most), most))


def _can_open(path: Path, name: str) -> bool:
    """On another node, or in another container, the path leads nowhere or to another file."""
    try:
        if name not in path.readlink().name:
            return False
        os.close(os.open(path, os.O_RDWR))
    except OSError:
        return False
    return True

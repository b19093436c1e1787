"""One back end's GPU memory."""

import weakref
from typing import Any

from jostle.backends.cuda.device import Device, is_cuda_inherited

_MOST_IDLE_BYTES = 2**20


class Memory:
    """A pool that gives everything back to the driver once it and its last array are dropped.

    CuPy's own does not: the blocks that lie idle in a pool when it is dropped are lost for good.
    """

    def __init__(self, cupy: Any, device: Device) -> None:
        self._cuda, self._device, self._pool = cupy.cuda, device, cupy.cuda.MemoryPool()
        weakref.finalize(self, _free_idle, device, self._pool).atexit = False

    def allocate(self, size: int) -> Any:
        """Serve as CuPy's allocator. The device must be current, as for `held` and `trim`."""
        block = self._pool.malloc(size)
        # A tuple lets go of its last item first, so the block is idle by the time that this goes.
        kept = self._cuda.UnownedMemory(block.ptr, size, (self, block), self._device.id)
        return self._cuda.MemoryPointer(kept, 0)

    def held(self) -> int:
        """Return the bytes taken from the driver."""
        return int(self._pool.total_bytes())

    def trim(self, most_idle: int = _MOST_IDLE_BYTES) -> None:
        """Give the idle blocks back, if they are worth it: freeing waits for the whole GPU."""
        if self._pool.free_bytes() > most_idle:
            self._pool.free_all_blocks()


def _free_idle(device: Device, pool: Any) -> None:
    if not is_cuda_inherited():
        with device:
            pool.free_all_blocks()

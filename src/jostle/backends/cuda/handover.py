"""Runs a graph on another library's stream, and lets the host go before it has finished."""

from collections.abc import Callable
from typing import Any

from jostle.backends.cuda.device import Device
from jostle.backends.cuda.launcher import recording


class Handover:
    """Keeps a GPU busy from one call to the next, which a wait for each graph's end would not.

    Attributes:
        mark: the place in a graph's work at which the host is let go.
    """

    def __init__(self, cupy: Any, driver: Any, device: Device, own_stream: Any) -> None:
        self._cuda, self._driver, self._device, self._own = cupy.cuda, driver, device, own_stream
        with device:
            self._marked, self._ended = (cupy.cuda.Event(disable_timing=True) for _ in range(2))
        self.mark = recording(cupy, driver, self._marked)

    def run(self, graph: Callable[..., None], stream: int) -> None:
        """Launch `graph`, and wait for its mark. The back end's own stream must have no other work.

        Whatever is queued later, on either stream, waits for the graph's end.
        """
        runtime = self._cuda.runtime
        with self._device:
            runtime.streamWaitEvent(stream, self._ended.ptr)  # the last may have had another stream
            graph(self._driver.CUstream(stream))
            runtime.eventRecord(self._ended.ptr, stream)
            runtime.streamWaitEvent(self._own.ptr, self._ended.ptr)
            self._marked.synchronize()

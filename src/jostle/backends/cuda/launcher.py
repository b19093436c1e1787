"""Queues work on a GPU's streams, and captures it in graphs.

It goes through NVIDIA's driver bindings, because CuPy's graphs ignore stream priorities.
"""

import weakref
from collections.abc import Sequence
from typing import Any

from jostle.backends.base import Graph
from jostle.backends.cuda.device import Device, check_status, is_cuda_inherited
from jostle.backends.launch import HostCall, Launch, LibraryCall, Module, Work, needs_host

# These match lanes.h.
LANES, _ITEM_BLOCK, _TEAM_BLOCK = 32, 128, 64


def recording(cupy: Any, driver: Any, event: Any) -> LibraryCall:
    """Return a call that records `event`, such that the host can read it even from a graph."""
    kept_in_graph = int(driver.CUevent_record_flags.CU_EVENT_RECORD_EXTERNAL)

    def record() -> None:
        stream = cupy.cuda.get_current_stream()
        check_status(driver.cuEventRecordWithFlags(event.ptr, stream.ptr, kept_in_graph))

    return LibraryCall("event", record)


class Launcher:
    """Owns the loaded kernels, and the streams of concurrent branches. All work starts and ends
    on `stream`, which must be current."""

    def __init__(self, cupy: Any, driver: Any, device: Device, stream: Any) -> None:
        self._cupy, self._driver, self._device, self._stream = cupy, driver, device, stream
        self._branch_streams: dict[int, Any] = {}
        self._loaded: dict[Module, Any] = {}
        self._functions: dict[tuple[Module, str], Any] = {}
        self._unload = weakref.finalize(self, _unload, driver, device, stream, self._loaded)
        self._unload.atexit = False

    def run(self, work: Sequence[Work]) -> None:
        """Queue `work` once."""
        self._enqueue(work, self._stream)

    def capture(self, work: Sequence[Work]) -> Graph:
        """Make a graph of `work`, which has no HostCall. It can also run on another stream."""
        driver, device, stream = self._driver, self._device, self._driver.CUstream(self._stream.ptr)
        mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        flags = driver.CUgraphInstantiate_flags.CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY
        check_status(driver.cuStreamBeginCapture(stream, mode))
        try:
            self.run(work)
        finally:
            captured = driver.cuStreamEndCapture(stream)
        try:
            executable = check_status(driver.cuGraphInstantiate(check_status(captured), int(flags)))
        finally:
            if not captured[0]:
                driver.cuGraphDestroy(captured[1])

        def launch(on: Any = stream, _alive: object = (self, work)) -> None:
            with device:
                check_status(driver.cuGraphLaunch(executable, on))

        weakref.finalize(launch, _destroy_graph, driver, executable).atexit = False
        return launch

    def close(self) -> None:
        """Unload the kernels. No graph may be launched afterwards."""
        self._branch_streams.clear()
        self._functions.clear()
        self._unload()

    def _enqueue(self, work: Sequence[Work], stream: Any, urgency: int = 0) -> None:
        for item in work:
            if isinstance(item, Launch):
                self._launch(item, stream)
            elif isinstance(item, LibraryCall):
                with stream:
                    item.enqueue()
            elif isinstance(item, HostCall):
                stream.synchronize()
                item.call()
            else:
                self._fork(item.branches, stream, urgency)

    def _fork(self, branches: list[list[Work]], stream: Any, urgency: int) -> None:
        """Give each branch its own stream, except the least urgent, which stays on `stream`."""
        branches, start = [branch for branch in branches if branch], stream.record()
        ranks = range(urgency + len(branches) - 1, urgency - 1, -1)
        streams = [*map(self._branch_stream, ranks[:-1]), stream]
        # The branches that hold up the host are queued last, so that the others run meanwhile.
        order = sorted(range(len(branches)), key=lambda k: needs_host(branches[k]))
        for side in streams[:-1]:
            side.wait_event(start)
        for k in order:
            self._enqueue(branches[k], streams[k], ranks[k])
        for side in streams[:-1]:
            stream.wait_event(side.record())

    def _branch_stream(self, rank: int) -> Any:
        if rank not in self._branch_streams:
            self._branch_streams[rank] = self._cupy.cuda.Stream(non_blocking=True, priority=-rank)
        return self._branch_streams[rank]

    def _launch(self, launch: Launch, stream: Any) -> None:
        block = _TEAM_BLOCK if launch.by_teams else _ITEM_BLOCK
        threads = launch.count * (LANES if launch.by_teams else 1)
        shape = (max(1, -(-threads // block)), 1, 1, block, 1, 1)
        function, arguments = self._function(launch), launch.pointers.ctypes.data
        check_status(self._driver.cuLaunchKernel(function, *shape, 0, stream.ptr, arguments, 0))

    def _function(self, launch: Launch) -> Any:
        driver, module = self._driver, launch.module
        if module not in self._loaded:
            binary = module.binary.result()
            self._loaded[module] = check_status(driver.cuModuleLoadData(binary))
        if (module, launch.name) not in self._functions:
            found = driver.cuModuleGetFunction(self._loaded[module], launch.name.encode())
            self._functions[module, launch.name] = check_status(found)
        return self._functions[module, launch.name]


def _destroy_graph(driver: Any, executable: Any) -> None:
    if not is_cuda_inherited():
        driver.cuGraphExecDestroy(executable)


def _unload(driver: Any, device: Device, stream: Any, loaded: dict[Module, Any]) -> None:
    if is_cuda_inherited():
        return
    with device:
        device.cupy_device.use()  # a thread that has made no call to CUDA has no current context
        stream.synchronize()
        while loaded:
            driver.cuModuleUnload(loaded.popitem()[1])

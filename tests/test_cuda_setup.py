"""Opening a GPU on other people's machines, against a stand-in for CuPy and the driver."""

import gc
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

from jostle import DeviceError
from jostle.backends import open_backend
from jostle.backends.base import Arithmetic
from jostle.backends.cuda import device


class FakeMachine(threading.local):
    """Two GPUs. As in CUDA 12 and later, selecting one or calling into it creates its context."""

    current_index = 0

    def __init__(self, taken, contexts):
        self.taken, self.contexts, self.previous_indices = taken, contexts, []

    def set_device(self, index):
        if index in self.taken:
            raise RuntimeError("cudaErrorDevicesUnavailable: busy or unavailable")
        self.contexts.add(index)
        self.current_index = index

    def create_stream(self, **_):
        self.set_device(self.current_index)
        return MagicMock(synchronize=lambda: self.set_device(self.current_index))

    def create_device(self, index):
        """Follows cupy/cuda/device.pyx, whose properties also select the previous device again."""
        machine = self

        class Device:
            attributes = {"MultiProcessorCount": 132}  # noqa: RUF012
            compute_capability = property(lambda self: self.query("90"))
            mem_info = property(lambda self: self.query((2**30, 2**31)))

            def query(self, value):
                with self:
                    return value

            def use(self):
                machine.set_device(index)

            def __enter__(self):
                machine.previous_indices.append(machine.current_index)
                machine.set_device(index)

            def __exit__(self, *_):
                machine.set_device(machine.previous_indices.pop())

        return Device()


@pytest.fixture
def machine(monkeypatch):
    fake, cupy, bindings = FakeMachine(set(), set()), MagicMock(), MagicMock(__version__="13.0.3")
    cupy.cuda.Device, cupy.cuda.Stream = fake.create_device, fake.create_stream
    cupy.cuda.MemoryPool().total_bytes.return_value = 0
    cupy.cuda.MemoryPool().free_bytes.return_value = 0
    cupy.cuda.driver.get_build_version.return_value = 13000
    runtime = fake.runtime = cupy.cuda.runtime
    runtime.getDevice = lambda: fake.current_index
    runtime.getDeviceCount.return_value = 2
    runtime.driverGetVersion.return_value = 13000
    properties = {"name": b"GPU", "major": 9, "minor": 0, "totalGlobalMem": 2**31}
    runtime.getDeviceProperties.return_value = properties
    bindings.driver.cuDevicePrimaryCtxGetState = lambda index: (0, 0, index in fake.contexts)
    bindings.nvrtc.nvrtcVersion.return_value = 0, 13, 0
    bindings.nvrtc.nvrtcGetSupportedArchs.return_value = 0, [75, 90]
    modules = {"cupy": cupy, "cuda": SimpleNamespace(bindings=bindings), "cuda.bindings": bindings}
    for name, module in modules.items():
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setattr(device, "_has_started", False)
    yield fake
    gc.collect()


def use_backend(backend):
    backend.require_memory(1)
    backend.zeros(3, "f4")
    backend.wait()


@pytest.mark.parametrize(
    ("name", "taken"), [("cuda:1", {0}), ("cuda", {0}), ("auto", {0}), ("cuda:1", set())]
)
def test_only_the_chosen_gpu_gets_a_context(machine, name, taken):
    machine.taken.update(taken)
    backend = open_backend(name, 1, Arithmetic())
    assert backend.description.startswith("cuda:1")
    use_backend(backend)
    for action in (type(backend).wait, use_backend, type(backend).close):
        with ThreadPoolExecutor(1) as new_thread:
            new_thread.submit(action, backend).result()
    assert machine.contexts == {1}


@pytest.mark.parametrize(("name", "users_index"), [("cuda:1", 0), ("cuda", 1)])
def test_the_gpu_that_the_caller_uses_stays_current(machine, name, users_index):
    machine.set_device(users_index)
    use_backend(open_backend(name, 1, Arithmetic()))
    assert machine.current_index == users_index and machine.contexts == {0, 1}


def test_a_taken_gpu_that_was_named_is_refused(machine):
    machine.taken.add(0)
    with pytest.raises(DeviceError, match=r"GPU 0 cannot be used.*busy"):
        open_backend("cuda:0", 1, Arithmetic())


@pytest.mark.parametrize(
    ("version", "message"),
    [
        (12040, r"CUDA 12\.4, but CuPy is for CUDA 13.*uninstall cupy-cuda13x.*\[cuda12\]"),
        (11080, r"CUDA 11\.8, but CuPy is for CUDA 13\.\nUpdate the driver"),
        (0, "no usable GPU.*nvidia-smi"),
    ],
)
def test_an_old_driver_gets_advice_that_fits_it(machine, version, message):
    machine.runtime.getDeviceCount.side_effect = RuntimeError("cudaErrorInsufficientDriver: old")
    machine.runtime.driverGetVersion.return_value = version
    with pytest.raises(DeviceError, match=f"(?s){message}"):
        open_backend("cuda", 1, Arithmetic())


def test_nvrtc_that_is_newer_than_the_driver_is_refused(machine):
    machine.runtime.driverGetVersion.return_value = 12080
    with pytest.raises(DeviceError, match=r"CUDA 12\.8, but NVRTC is for CUDA 13"):
        open_backend("cuda", 1, Arithmetic())


@pytest.mark.parametrize("name", ["cuda", "cuda:1"])
def test_a_volta_gpu_is_pointed_to_cuda_12(machine, name):
    machine.runtime.getDeviceProperties.return_value |= {"major": 7}
    with pytest.raises(DeviceError, match=r"does not compile for sm_70.*\[cuda12\]"):
        open_backend(name, 1, Arithmetic())


def test_after_a_fork_cuda_raises_and_closes_without_a_call(machine, monkeypatch):
    backend = open_backend("cuda", 1, Arithmetic())
    monkeypatch.setattr(device, "_is_forked", False)
    device._note_fork()
    machine.contexts.clear()
    for action in (backend.wait, lambda: open_backend("cuda", 1, Arithmetic())):
        with pytest.raises(DeviceError, match=r"(?s)forked after CUDA started.*spawn"):
            action()
    backend.close()
    del backend
    assert not machine.contexts


LOADING_PROGRAM = """
import ctypes, sys
ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)  # as PyTorch does
from jostle.backends.cuda.libraries import preload_library
preload_library("cufft", int(sys.argv[2]))
print(ctypes.CDLL(sys.argv[3]).get_version())
"""


@pytest.mark.parametrize(("cuda_major", "own", "other"), [(13, 12, 11), (12, 11, 12)])
def test_cufft_is_found_by_soname_beside_another_major_version(tmp_path, cuda_major, own, other):
    compiler = shutil.which("cc") or pytest.skip("needs a C compiler")
    paths = {11: "cufft/lib/libcufft.so.11", 12: "cu13/lib/libcufft.so.12"}
    paths = {version: tmp_path / "nvidia" / path for version, path in paths.items()}
    for version, path in paths.items():
        path.parent.mkdir(parents=True)
        command = [compiler, "-shared", f"-Wl,-soname,{path.name}", "-o", path, "-x", "c", "-"]
        subprocess.run(command, input=b"int get_version() { return %d; }" % version, check=True)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    arguments = [paths[other], str(cuda_major), paths[own].name]
    done = subprocess.run(
        [sys.executable, "-c", LOADING_PROGRAM, *arguments], env=environment, capture_output=True
    )
    assert done.stdout == b"%d\n" % own, done.stderr

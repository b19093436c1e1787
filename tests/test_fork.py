"""The child of a fork computes on the CPU, and is told that it cannot use the parent's GPU."""

import multiprocessing
import os
import threading

import numpy as np
import pytest

import systems
from jostle import PME, DeviceError, LennardJones, Nonbonded, Simulation
from jostle.backends import open_backend
from jostle.backends.base import Arithmetic
from jostle.backends.builds import Build, BuildPool

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


def call_in_child(function):
    """Return what `function` returns or raises in a forked process. A hang fails the test."""

    def send_result():
        try:
            sender.send(function())
        except Exception as error:
            sender.send(error)

    fork = multiprocessing.get_context("fork")
    receiver, sender = fork.Pipe(duplex=False)
    child = fork.Process(target=send_result, daemon=True)
    child.start()
    try:
        assert receiver.poll(120), "The child hangs."
        return receiver.recv()
    finally:
        child.kill()
        child.join()


def test_a_child_runs_a_new_simulation_on_several_threads():
    def compute_forces():
        physics = Nonbonded(LennardJones(0.9), PME(0.9))
        with Simulation(systems.water(), physics, device="cpu", threads=2) as simulation:
            return simulation.forces()

    expected = compute_forces()
    np.testing.assert_array_equal(call_in_child(compute_forces), expected)


def test_a_child_uses_an_inherited_cpu_back_end_but_not_a_gpu(device):
    def transform():
        spectrum = backend.upload(values, "c8")
        backend.run(backend.fft_lines(spectrum)[0])
        return backend.download(spectrum)

    values = np.arange(24.0).reshape(4, 3, 2)
    backend = open_backend(device, 3, Arithmetic())
    transform()
    result = call_in_child(transform)
    if device == "cuda":
        assert isinstance(result, DeviceError) and "spawn" in str(result)
    else:
        np.testing.assert_allclose(result, np.fft.fft(values, axis=0), atol=1e-4)
    np.testing.assert_allclose(transform(), np.fft.fft(values, axis=0), atol=1e-4)


def test_a_child_is_refused_a_simulation_that_another_thread_was_using():
    def hold_lock():
        with simulation._lock:
            is_locked.set()
            has_forked.wait(120)

    physics = Nonbonded(LennardJones(0.9), PME(0.9))
    simulation = Simulation(systems.water(), physics, device="cpu", threads=2)
    expected = simulation.forces()
    np.testing.assert_array_equal(call_in_child(simulation.forces), expected)
    is_locked, has_forked = threading.Event(), threading.Event()
    threading.Thread(target=hold_lock).start()
    is_locked.wait(120)
    try:
        assert "when the process forked" in str(call_in_child(simulation.forces))
    finally:
        has_forked.set()
    np.testing.assert_array_equal(simulation.forces(), expected)


def test_a_child_repeats_a_build_that_was_running_at_the_fork():
    def compile_binary():
        if os.getpid() == parent_id:
            has_forked.wait(120)
        return os.getpid()

    parent_id, has_forked, pool = os.getpid(), threading.Event(), BuildPool()
    build = Build(pool, compile_binary)
    build.start()
    pool.submit(os.getpid).result()  # which leaves an idle worker that the child does not have
    try:
        assert call_in_child(lambda: build.result() == os.getpid()) is True
    finally:
        has_forked.set()
    assert build.result() == parent_id

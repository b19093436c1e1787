"""Seeds every test, and runs each that asks for `device` on the CPU and on a GPU, if any."""

import functools
import random
import secrets
import signal

import numpy as np
import pytest

from jostle import DeviceError, Evaluator, Simulation
from jostle.backends.cuda.backend import describe_devices


@functools.cache
def _why_no_gpu():
    try:
        describe_devices()
    except DeviceError as error:
        return error.cause
    return None


@pytest.fixture(autouse=True, scope="session")
def interruptible():
    """A shell makes a background job ignore SIGINT, which some tests send."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _repeatable_seeds(request, monkeypatch):
    """Seeds that are left to chance, as the manual's are, follow from the test's name."""
    draw, default_rng = random.Random(request.node.name).getrandbits, np.random.default_rng
    monkeypatch.setattr(secrets, "randbits", draw)
    monkeypatch.setattr(
        np.random, "default_rng", lambda seed=None: default_rng(draw(128) if seed is None else seed)
    )


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and _why_no_gpu():
        pytest.skip(_why_no_gpu())
    return request.param


@pytest.fixture
def simulate(device):
    """Make a Simulation on the device under test. Few threads, since tests run side by side."""

    def make(*settings, threads=1, **options):
        return Simulation(*settings, device=device, threads=threads, **options)

    return make


@pytest.fixture
def evaluator_of(device):
    """The same for an Evaluator."""
    return functools.partial(Evaluator, device=device, threads=1)

"""Choosing a device, and the FFT."""

import logging
import sys

import numpy as np
import pytest

from jostle import DeviceError, InputError
from jostle.backends import open_backend
from jostle.backends.base import Arithmetic
from reference import relative_error


@pytest.mark.parametrize("shape", [(8, 6, 10), (25, 21, 9), (7, 44, 26), (56, 4, 17)])
@pytest.mark.parametrize("double", [False, True])
def test_fft_equals_numpy(device, shape, double):
    backend = open_backend(device, 3, Arithmetic(double=double))
    real, limit = backend.arithmetic.real, 1e-14 if double else 1e-6
    values = np.random.default_rng(1).normal(size=shape)
    expected = np.fft.rfftn(values)
    spectrum = backend.zeros(expected.shape, np.result_type(real, np.complex64))
    result = backend.zeros(shape, real)
    forward, inverse = backend.fft(backend.upload(values, real), spectrum, result)
    backend.run(forward)
    assert relative_error(backend.download(spectrum), expected) < limit
    backend.run(inverse)
    assert relative_error(backend.download(result), values * values.size) < limit


@pytest.mark.parametrize("shape", [(8, 6, 5), (25, 1, 9), (7, 44, 1)])
@pytest.mark.parametrize("double", [False, True])
def test_fft_along_the_first_axis_equals_numpy(device, shape, double):
    backend = open_backend(device, 3, Arithmetic(double=double))
    limit = 1e-14 if double else 1e-6
    values = np.random.default_rng(1).normal(size=(*shape, 2)) @ [1, 1j]
    spectrum = backend.upload(values, np.result_type(backend.arithmetic.real, np.complex64))
    forward, inverse = backend.fft_lines(spectrum)
    backend.run(forward)
    assert relative_error(backend.download(spectrum), np.fft.fft(values, axis=0)) < limit
    backend.run(inverse)
    assert relative_error(backend.download(spectrum), values * len(values)) < limit


def test_auto_says_why_it_took_the_cpu(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with caplog.at_level(logging.INFO, "jostle"):
        assert open_backend("auto", 1, Arithmetic()).target == "cpu"
    assert "pip install" in caplog.text
    with pytest.raises(DeviceError, match=r"pip install '.\[cuda13\]'"):
        open_backend("cuda", 1, Arithmetic())


@pytest.mark.parametrize(("name", "threads"), [("gpu", 1), ("cuda:x", 1), ("cpu", 0)])
def test_bad_device_requests(name, threads):
    with pytest.raises(InputError):
        open_backend(name, threads, Arithmetic())

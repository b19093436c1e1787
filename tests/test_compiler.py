"""Finding a C++ compiler, the one from the `compiler` extra, and the pool of threads."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import reference
import systems
from jostle import PME, DeviceError, LennardJones, Nonbonded, Simulation
from jostle.backends.base import Arithmetic
from jostle.backends.cpu import backend as cpu
from jostle.backends.cpu.compiler import find_compiler


@pytest.fixture
def bare_path(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CXX", raising=False)
    return tmp_path


def write_old_compiler(folder):
    (folder / "c++").write_text("#!/bin/sh\necho 'unrecognized option -std=c++17' >&2\nexit 1\n")
    (folder / "c++").chmod(0o755)


def test_with_no_compiler_the_message_names_the_extra(bare_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ziglang", None)
    with pytest.raises(DeviceError, match=r"(?s)no C\+\+ compiler.*pip install '.\[compiler\]'"):
        find_compiler()
    write_old_compiler(bare_path)
    with pytest.raises(DeviceError, match=r"(?s)unrecognized option.*\[compiler\]"):
        find_compiler()


def test_the_extra_stands_in_for_an_old_compiler_but_not_for_a_chosen_one(bare_path, monkeypatch):
    pytest.importorskip("ziglang")
    write_old_compiler(bare_path)
    assert "ziglang" in find_compiler().command[0]
    for name, message in [("c++", "unrecognized option"), ("icpx", "icpx, which is not there")]:
        monkeypatch.setenv("CXX", name)
        with pytest.raises(DeviceError, match=message):
            find_compiler()


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ('exec {compiler} "$@" -w -U__GNUC__ -D__GNUC__=8 -U__clang__', "is GCC 8"),
        (
            'case "$*" in *-shared*) echo no ld >&2; exit 1;; esac; exec {compiler} "$@"',
            "no ld",
        ),
    ],
)
def test_a_compiler_that_cannot_build_kernels_is_skipped(monkeypatch, tmp_path, script, message):
    monkeypatch.delenv("CXX", raising=False)
    compiler = shutil.which("g++") or pytest.skip("needs g++")
    (tmp_path / "c++").write_text(f"#!/bin/sh\n{script.format(compiler=compiler)}\n")
    (tmp_path / "c++").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    assert find_compiler().command[0] == compiler
    monkeypatch.setenv("CXX", "c++")
    with pytest.raises(DeviceError, match=rf"(?s){message}.*\[compiler\]"):
        find_compiler()


def test_the_extra_gives_the_right_forces(bare_path):
    pytest.importorskip("ziglang")
    water = systems.water()
    physics = Nonbonded(LennardJones(0.9), PME(0.9, tolerance=1e-6, spacing=0.05, order=6))
    forces = Simulation(water, physics, device="cpu", threads=3).forces()
    expected = reference.lennard_jones(water, 0.9)[1] + reference.ewald(water)[1]
    assert reference.relative_error(forces, expected) < 1e-4


@pytest.fixture
def transform():
    """Return the error of an FFT, whose phases need their barriers."""

    def error(threads):
        backend = cpu.CpuBackend(threads, Arithmetic())
        values = np.random.default_rng(threads).normal(size=(12, 10, 8))
        spectrum, result = backend.zeros((12, 10, 5), "c8"), backend.zeros(values.shape, "f4")
        forward, inverse = backend.fft(backend.upload(values, "f4"), spectrum, result)
        for _ in range(5):
            backend.run(forward + inverse)
        return reference.relative_error(result, values * values.size)

    return error


def test_the_pool_serves_teams_side_by_side(transform):
    with ThreadPoolExecutor(3) as callers:
        assert max(callers.map(transform, [2, 5, 3, 1, 4, 2])) < 1e-6


@pytest.mark.parametrize(("cores", "built"), [(2, []), (16, ["fft"])])
def test_only_spare_cores_build_what_is_not_needed_yet(monkeypatch, cores, built):
    names = []
    monkeypatch.setattr(cpu, "count_available_cores", lambda: cores)
    monkeypatch.setattr(cpu, "_load_entry_points", lambda _compiler, name, *_: names.append(name))
    backend = cpu.CpuBackend(1, Arithmetic())
    backend.module("backends/cpu/fft.cpp")
    backend._build_pool.submit(lambda: None).result()  # queued last, so any build has started
    backend.close()
    assert names == built

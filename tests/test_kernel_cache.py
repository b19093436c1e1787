"""The kernel cache, when jobs race for it and when its file system fails."""

import ctypes
import errno
import fcntl
import os
import shutil
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from jostle import DeviceError
from jostle.backends import cache
from jostle.backends.cache import CompilationError, load_cached_binary
from jostle.backends.cpu.compiler import find_compiler


@pytest.fixture(autouse=True)
def cache_directory(monkeypatch, tmp_path):
    """A cache of the test's own, beside two roots for temporary directories."""
    find_compiler()  # whose probe is in the usual cache
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("JOSTLE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "first"))
    monkeypatch.setattr(cache, "_TEMPORARY_ROOTS", (None, str(tmp_path / "second")))
    monkeypatch.setattr(cache, "_temporary_directories", {})
    return tmp_path / "cache"


def copy_source(source_file, output):
    output.write_text(source_file.read_text() * 1000)


def fetch_binary(source="source", recipe="flags", build=copy_source, load=Path):
    return load_cached_binary("kernel", source, recipe, build, load)


def raise_os_error(code):
    def fail(*_):
        raise OSError(code, os.strerror(code))

    return fail


def test_binaries_are_keyed_by_source_and_recipe():
    paths = [fetch_binary(), fetch_binary("other"), fetch_binary(recipe="other")]
    assert len(set(paths)) == 3
    assert fetch_binary(build=None) == paths[0]


def test_racing_threads_build_once(cache_directory):
    def build(source_file, output):
        built.append(source_file)
        time.sleep(0.05)
        copy_source(source_file, output)

    built = []
    with ThreadPoolExecutor(8) as jobs:
        paths = list(jobs.map(lambda _: fetch_binary(build=build), range(32)))
    assert {path.read_bytes()[:6000] for path in paths} == {b"source" * 1000}
    assert len(built) == 1
    assert sorted(path.suffix for path in cache_directory.iterdir()) == [".bin", ".cpp"]


@pytest.mark.parametrize("has_hard_links", [True, False])
def test_a_binary_in_use_is_not_replaced_where_locks_fail(monkeypatch, has_hard_links):
    """As on NFS without its lock daemon. The slower job finishes after the other has loaded."""

    def build_slowly(source_file, output):
        has_started.set()
        assert has_loaded.wait(30)
        copy_source(source_file, output)

    has_started, has_loaded = threading.Event(), threading.Event()
    monkeypatch.setattr(fcntl, "flock", raise_os_error(errno.ENOLCK))
    if not has_hard_links:
        monkeypatch.setattr(os, "link", raise_os_error(errno.EPERM))
    with ThreadPoolExecutor(1) as jobs:
        slower = jobs.submit(fetch_binary, build=build_slowly)
        assert has_started.wait(30)
        with fetch_binary().open("rb") as loaded:
            has_loaded.set()
            assert slower.result().stat().st_ino == os.fstat(loaded.fileno()).st_ino


def test_a_truncated_binary_is_rebuilt():
    path = fetch_binary()
    content = path.read_bytes()
    path.write_bytes(content[:100])
    assert fetch_binary().read_bytes() == content


def test_a_cache_that_is_removed_during_a_build_loses_nothing(cache_directory):
    def build(source_file, output):
        shutil.rmtree(cache_directory, ignore_errors=True)
        copy_source(source_file, output)

    assert fetch_binary(build=build).read_bytes()[:6] == b"source"
    assert fetch_binary("other").parent == cache_directory


@pytest.mark.parametrize("fault", ["read-only", "full", "noexec"])
def test_a_temporary_directory_replaces_an_unusable_cache(cache_directory, caplog, fault):
    def build(source_file, output):
        if fault == "full" and output.is_relative_to(cache_directory):
            raise CompilationError("No space left on device")
        copy_source(source_file, output)

    def load(binary):
        if fault == "noexec" and binary.is_relative_to(cache_directory):
            raise OSError("failed to map segment from shared object")
        return binary.read_bytes()[:6]

    if fault == "read-only":
        cache_directory.write_text("a file, which even root cannot write into")
    assert fetch_binary("source", build=build, load=load) == b"source"
    assert fetch_binary("second", build=build, load=load) == b"second"
    assert caplog.text.count("JOSTLE_CACHE") == 1


def test_removed_temporary_directories_are_replaced_until_none_is_left(cache_directory, tmp_path):
    cache_directory.write_text("a file")
    shutil.rmtree(fetch_binary().parent)
    assert fetch_binary().is_relative_to(tmp_path / "first")
    shutil.rmtree(tmp_path / "first")
    assert fetch_binary().is_relative_to(tmp_path / "second")
    shutil.rmtree(tmp_path / "second")
    with pytest.raises(DeviceError, match=r"(?s)cannot be stored in.*Set JOSTLE_CACHE"):
        fetch_binary()


def test_an_error_in_the_source_is_not_attributed_to_the_cache(caplog):
    with pytest.raises(DeviceError, match=r"(?s)could not compile wrong.*undefined_name"):
        find_compiler().load("wrong", "int value = undefined_name;", [], precompile=False)
    assert not caplog.text


def test_the_compiler_needs_no_temporary_directory(monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path / "removed"))
    library = find_compiler().load("seven", 'extern "C" { int seven = 7; }', [], precompile=False)
    assert ctypes.c_int.in_dll(library, "seven").value == 7

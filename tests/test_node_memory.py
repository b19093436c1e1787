"""The memory that ranks share, as one rank sees it when it offers arrays to itself."""

import ctypes
import os
import resource
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from jostle.parallel.node_memory import NodeMemory

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux shares memory")
ALONE = SimpleNamespace(size=1, allgather=lambda own: [own], alltoall=list)


@pytest.fixture
def lower_limit():
    kinds = resource.RLIMIT_FSIZE, resource.RLIMIT_NOFILE
    before = {kind: resource.getrlimit(kind) for kind in kinds}
    yield lambda kind, value: resource.setrlimit(kind, (value, before[kind][1]))
    for kind, limits in before.items():
        resource.setrlimit(kind, limits)


def open_files():
    paths = Path("/proc/self/fd").iterdir()
    return sum(path.exists() and "memfd:jostle" in str(path.readlink()) for path in paths)


def test_arrays_start_as_zeros_and_never_overlap_while_others_come_and_go():
    memory, generator, arrays = NodeMemory(ALONE), np.random.default_rng(1), {}
    for stamp in range(1, 200):
        fresh = memory.zeros((generator.integers(2, 2000), 3), np.int32)
        assert not fresh.any()
        fresh[:] = stamp
        arrays[stamp] = fresh[1:]
        if len(arrays) > 8:
            del arrays[generator.choice(list(arrays))]
        for name, seen in memory.swap({0: arrays})[0].items():
            assert seen.shape == arrays[name].shape
            assert (seen == name).all()


def test_an_offered_array_can_be_written_even_after_unmapping():
    memory = NodeMemory(ALONE)
    own = memory.zeros(5, np.float64)
    seen = memory.swap({0: {"end": own[3:]}})[0]["end"]
    memory.unmap()
    seen[:] = 7
    assert own.tolist() == [0, 0, 0, 7, 7]


def test_nothing_stays_open():
    before, memory = open_files(), NodeMemory(ALONE)
    seen = memory.swap({0: {"array": memory.zeros(5, np.uint8)}})
    assert open_files() > before
    del memory, seen
    assert open_files() == before


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_child_of_a_fork_does_not_free_its_parents_arrays():
    array = NodeMemory(ALONE).zeros(5, np.uint8)
    array[:] = 1
    if not (child := os.fork()):
        del array
        os._exit(0)
    os.waitpid(child, 0)
    assert array.all()


def test_without_files_in_memory_there_are_no_neighbours(monkeypatch):
    monkeypatch.setattr(ctypes, "CDLL", lambda *_, **__: object())  # a libc without memfd_create
    memory = NodeMemory(ALONE)
    assert memory.neighbours == []
    assert memory.swap({0: {"array": np.zeros(3)}}) == {}


def test_under_a_limit_on_the_size_of_files_there_are_no_neighbours(lower_limit):
    lower_limit(resource.RLIMIT_FSIZE, 2**30)
    assert NodeMemory(ALONE).neighbours == []


def test_a_low_limit_on_open_files_is_raised(lower_limit):
    lower_limit(resource.RLIMIT_NOFILE, len(list(Path("/proc/self/fd").iterdir())) + 10)
    memory = NodeMemory(ALONE)
    arrays = {k: memory.zeros(5, np.uint8) for k in range(100)}
    assert len(memory.swap({0: arrays})[0]) == 100

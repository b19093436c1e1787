"""The default number of CPU threads, under cgroup limits and OpenMP's binding."""

import ctypes.util
import math
import os
import subprocess
import sys

import pytest

from jostle import DeviceError
from jostle.backends import open_backend
from jostle.backends.base import Arithmetic
from jostle.backends.cpu import cgroups, cores

V1_MOUNT = "31 25 0:27 {root} {mount}/cpu rw shared:9 - cgroup cgroup rw,cpu,cpuacct\n"
V1_MOUNT += "32 25 0:28 {root} {mount}/memory rw - cgroup cgroup rw,memory\n"
V1_MOUNT += "33 25 0:29 {root} {mount}/cpuset rw - cgroup cgroup rw,cpuset\n"
V2_MOUNT = "30 23 0:26 {root} {mount} rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
V1_PATHS = "4:cpuset:/\n3:memory:/job/step\n2:cpu,cpuacct:/job/step\n0::/\n"


@pytest.fixture
def write_cgroups(monkeypatch, tmp_path):
    """Describe a 64-core host, with this process in the given cgroups."""

    def write(paths, mounts, files, root="/"):
        mountinfo = "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
        mountinfo += mounts.format(root=root, mount=tmp_path / "mount")
        files = {f"mount/{name}": text for name, text in files.items()}
        for name, text in {"cgroup": paths, "mountinfo": mountinfo, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(cgroups, "_PROCESS_DIRECTORY", tmp_path)
    monkeypatch.setattr(cores, "get_allowed_cores", lambda: set(range(64)))
    return write


def describe_v1_quota(directory, quota):
    return {f"{directory}/cpu.cfs_quota_us": quota, f"{directory}/cpu.cfs_period_us": "50000\n"}


@pytest.mark.parametrize(
    ("paths", "mounts", "files", "root", "expected"),
    [
        ("0::/\n", V2_MOUNT, {"cpu.max": "400000 100000\n"}, "/", 4),
        ("0::/\n", V2_MOUNT, {"cpu.max": "max 100000\n"}, "/", 64),
        ("0::/\n", V2_MOUNT, {"cpu.max": "20000 100000\n"}, "/", 1),
        ("0::/\n", V2_MOUNT, {"cpu.max": "9900000 100000\n"}, "/", 64),
        ("0::/a/b\n", V2_MOUNT, {"a/cpu.max": "250 100", "a/b/cpu.max": "800 100"}, "/", 3),
        ("0::/a\n", V2_MOUNT, {"other/cpu.max": "100 100"}, "/", 64),
        (V1_PATHS, V1_MOUNT, describe_v1_quota("cpu/job", "300000\n"), "/", 6),
        (V1_PATHS, V1_MOUNT, describe_v1_quota("cpu/job/step", "-1\n"), "/", 64),
        (V1_PATHS, V1_MOUNT, describe_v1_quota("cpu", "100000\n"), "/job/step", 2),
        ("", "", {}, "/", 64),
    ],
)
def test_threads_follow_the_cpu_quota(write_cgroups, paths, mounts, files, root, expected):
    write_cgroups(paths, mounts, files, root)
    assert open_backend("cpu", None, Arithmetic()).threads == expected


@pytest.mark.parametrize(
    ("paths", "mounts", "name"),
    [
        ("0::/job\n", V2_MOUNT, "job/memory.max"),
        (V1_PATHS, V1_MOUNT, "memory/job/memory.limit_in_bytes"),
    ],
)
def test_a_system_over_the_memory_limit_is_refused(write_cgroups, paths, mounts, name):
    write_cgroups(paths, mounts, {"memory.max": "max\n"})
    assert cgroups.read_memory_limit() == math.inf
    write_cgroups(paths, mounts, {name: f"{2**29}\n"})
    backend = open_backend("cpu", 1, Arithmetic())
    backend.require_memory(2**28)
    with pytest.raises(DeviceError, match=r"1\.0 GiB of memory, and this job has 0\.5 GiB"):
        backend.require_memory(2**30)


@pytest.mark.parametrize(("setting", "expected"), [("3", 3), (" 5,2", 5), ("", 64), ("0", 64)])
def test_omp_num_threads_sets_the_default(write_cgroups, monkeypatch, setting, expected):
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert open_backend("cpu", None, Arithmetic()).threads == expected


BOUND_PROGRAM = """
import ctypes, os, sys
allowed = os.sched_getaffinity(0)

def load_openmp():
    ctypes.CDLL("libgomp.so.1")
    assert os.sched_getaffinity(0) < allowed

if sys.argv[1] == "before":
    load_openmp()
from jostle.backends import open_backend
from jostle.backends.base import Arithmetic
from jostle.backends.cpu.cgroups import read_cpu_quota

for index in range(2):
    backend = open_backend("cpu", None, Arithmetic())
    assert backend.threads >= min(len(allowed), read_cpu_quota().cores)
    if index == 0 and sys.argv[1] == "after":
        load_openmp()
    earlier_threads = set(os.listdir("/proc/self/task"))
    backend.run(backend.fft_lines(backend.zeros((4, 4, 4), "c8"))[0])
    backend.close()
    for thread in {0, *os.listdir("/proc/self/task")} - earlier_threads:
        if not thread or os.path.exists(f"/proc/self/task/{thread}"):
            assert os.sched_getaffinity(int(thread)) == allowed
"""


@pytest.mark.parametrize(
    ("name", "value", "when"),
    [
        ("OMP_PROC_BIND", "true", "before"),
        ("OMP_PLACES", "threads", "after"),
        ("GOMP_CPU_AFFINITY", "{cores}", "before"),
    ],
)
def test_another_librarys_openmp_binding_takes_no_cores_away(name, value, when):
    allowed = cores.get_allowed_cores()
    if len(allowed) < 2 or not ctypes.util.find_library("gomp"):
        pytest.skip("needs two cores and GCC's OpenMP runtime")
    environment = os.environ | {name: value.format(cores=" ".join(map(str, allowed)))}
    environment |= {"OMP_NUM_THREADS": "", "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", BOUND_PROGRAM, when]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

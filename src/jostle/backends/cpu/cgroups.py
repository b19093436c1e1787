"""Reads the limits that Linux control groups, v1 or v2, put on this process.

A container or a batch job sees every core and all the memory of its host, whatever its limits.
"""

import contextlib
import math
import os
from pathlib import Path, PurePosixPath
from typing import NamedTuple

_PROCESS_DIRECTORY = Path("/proc/self")


class CpuQuota(NamedTuple):
    """The CPU time, in cores, that all processes in the cgroup `directory` share."""

    cores: float
    directory: str


def read_cpu_quota() -> CpuQuota:
    """Return the tightest quota of this process's cgroup and its ancestors, or an infinite one."""
    quotas = [CpuQuota(math.inf, "")]
    for directory in _list_cgroup_directories("cpu"):
        match _read_limits(directory, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:
                quotas.append(CpuQuota(quota / period, str(directory)))
    return min(quotas)


def read_memory_limit() -> float:
    """Return the tightest limit on memory in bytes, or infinity."""
    limits = [
        limit
        for directory in _list_cgroup_directories("memory")
        for limit in _read_limits(directory, "memory.max", "memory.limit_in_bytes")
    ]
    return min(limits, default=math.inf)


def _read_limits(directory: Path, *names: str) -> list[float]:
    """Return the numbers in those files that exist. "max" (v2) and -1 (v1) mean no limit."""
    words = [word for name in names for word in _read_text(directory / name).split()]
    return [int(word) if word.isdecimal() else math.inf for word in words]


def _list_cgroup_directories(controller: str) -> list[Path]:
    """Return the process's cgroup for `controller`, and its ancestors up to the mount point."""
    # cgroups(7): each line is ID:controllers:path, and that of v2 lists no controllers.
    paths = {}
    for line in _read_text(_PROCESS_DIRECTORY / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    directories = []
    for line in _read_text(_PROCESS_DIRECTORY / "mountinfo").split("\n")[:-1]:
        # proc_pid_mountinfo(5). A container's mount may have its own cgroup as the root.
        _, _, _, root, mount_point, *_, kind, _, options = line.split(" ")
        has_controller = kind == "cgroup2" or controller in options.split(",")
        if kind in paths and has_controller and paths[kind].is_relative_to(root):
            relative = paths[kind].relative_to(root)
            directories += [Path(mount_point, each) for each in (relative, *relative.parents)]
    return directories


def _read_text(path: Path) -> str:
    with contextlib.suppress(OSError):
        return os.fsdecode(path.read_bytes())
    return ""

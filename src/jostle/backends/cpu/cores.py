"""Counts the cores that this process may use.

Jostle's threads do not come from OpenMP, but PyTorch and MDTraj each load a runtime. Under
OMP_PROC_BIND or its kin, that pins the importing thread to one core, and so every later thread.
"""

import contextlib
import ctypes
import math
import os
import re
from pathlib import Path

from jostle.backends.cpu.cgroups import read_cpu_quota
from jostle.model.launcher import OPENMP_BINDING_VARIABLES

_OPENMP_LIBRARY = re.compile(rb"/.*/lib[gi]?omp[^/\n]*\.so[.0-9]*$", re.MULTILINE)


def get_allowed_cores() -> set[int]:
    """Return the cores that the calling thread may run on, disregarding OpenMP's binding."""
    if not hasattr(os, "sched_getaffinity"):
        return set(range(os.cpu_count() or 1))
    affinity = os.sched_getaffinity(0)
    cores = set(affinity)
    if is_openmp_binding_requested():
        for places in _list_openmp_places():
            if places and affinity <= places[0]:
                cores.update(*places)
    return cores


def count_available_cores() -> int:
    """Return the number of allowed cores, or the cgroup's CPU quota rounded up, if that is less."""
    return math.ceil(min(len(get_allowed_cores()), read_cpu_quota().cores))


def get_requested_thread_count() -> int:
    """Return $OMP_NUM_THREADS, or the first of a list of nested levels there, or else 0."""
    setting = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(setting) if setting.isdecimal() else 0


def is_openmp_binding_requested() -> bool:
    """Say whether an OpenMP runtime would pin the thread that loads it."""
    return hasattr(os, "sched_setaffinity") and any(
        os.environ.get(name, "").lower() not in ("", "false") for name in OPENMP_BINDING_VARIABLES
    )


def undo_openmp_binding() -> None:
    """Let the calling thread, and the threads that it starts, run on every allowed core."""
    if is_openmp_binding_requested():
        os.sched_setaffinity(0, get_allowed_cores())


def _list_openmp_places() -> list[list[set[int]]]:
    """Return each loaded runtime's places, which divide the affinity that it found at its start."""
    runtimes = []
    for path in set(_OPENMP_LIBRARY.findall(Path("/proc/self/maps").read_bytes())):
        with contextlib.suppress(OSError, AttributeError):  # such as libomptarget
            runtime = ctypes.CDLL(os.fsdecode(path), os.RTLD_NOLOAD)
            places = []
            for index in range(runtime.omp_get_num_places()):
                cores = (ctypes.c_int * runtime.omp_get_place_num_procs(index))()
                runtime.omp_get_place_proc_ids(index, cores)
                places.append(set(cores))
            runtimes.append(places)
    return runtimes

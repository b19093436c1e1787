"""The processes that MPI launched together. A process that runs alone never imports MPI."""

import ctypes
import functools
import os
import sys
import time
from collections.abc import Callable
from typing import Any, NoReturn

from jostle.model.errors import DeviceError, JostleError, explain
from jostle.model.launcher import RUN_ALONE_HINT, get_launched_count, get_min_launched_count

# An mpi4py communicator.
Communicator = Any

# A rank that has failed waits this long, in seconds, for the others to finish or to fail too.
_PATIENCE = 20.0
# In seconds. A rank that waits for others looks without a pause at first, and then ever less often.
_EAGER_WAIT, _LONGEST_PAUSE = 5e-4, 0.005


@functools.cache
def mpi() -> Any:
    """Return mpi4py's MPI module, which starts MPI."""
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise DeviceError(
            f"Several ranks were launched, but MPI cannot be loaded: {error}",
            f"Install the `mpi` extra. {RUN_ALONE_HINT}",
        ) from error
    return MPI


def world() -> Communicator | None:
    """Return all the ranks, or None for a process that runs alone."""
    count, min_count = get_launched_count(), get_min_launched_count()
    if count == 1:
        return None
    try:
        ranks = mpi().COMM_WORLD
    except DeviceError:
        if min_count == 1:  # any other ranks will raise
            return None
        raise
    if ranks.size < min_count or count not in (None, ranks.size):
        launched = count or f"At least {min_count}"
        raise DeviceError(
            f"{launched} ranks were launched, but mpi4py sees {ranks.size}.",
            f"Use the mpiexec of the MPI library that mpi4py loads. {RUN_ALONE_HINT}",
        )
    return ranks if ranks.size > 1 else None


@functools.cache
def place_on_node() -> tuple[int, int]:
    """Return this rank's number on its node, and the count there. All ranks must call it."""
    if (ranks := world()) is None:
        return 0, 1
    node = ranks.Split_type(mpi().COMM_TYPE_SHARED)
    return node.rank, node.size


def is_cuda_aware() -> bool:
    """Say whether MPI can send from a GPU's memory: by its own word, or by its usual switch."""
    if query := getattr(ctypes.CDLL(mpi().__file__), "MPIX_Query_cuda_support", None):
        return bool(query())
    return any(
        os.environ.get(name) == "1" for name in ("MPICH_GPU_SUPPORT_ENABLED", "MV2_USE_CUDA")
    )


def wait_for(ranks: Communicator) -> None:
    """Wait for all ranks without keeping a core busy, as MPI's own waits do."""
    arrived, began = ranks.Ibarrier(), time.monotonic()
    while not arrived.Test():
        if (waited := time.monotonic() - began) > _EAGER_WAIT:
            time.sleep(min(waited / 20, _LONGEST_PAUSE))


def together[Result](ranks: Communicator, action: Callable[[], Result]) -> Result:
    """Do `action` on every rank. If it fails on any, raise the first such error on all.

    `ranks` must not carry other messages meanwhile. If the others do not finish, since they are
    waiting for the one that failed, that one prints its message and ends them all.
    """
    error: BaseException | None = None
    try:
        result = action()
    except Exception as raised:
        error = raised
    arrived, began = ranks.Ibarrier(), time.monotonic()
    while error is not None and not arrived.Test():
        if time.monotonic() - began > _PATIENCE + min(ranks.rank, 50) / 5:  # so that one speaks
            _abort(ranks, error)
        time.sleep(0.005)
    arrived.Wait()
    failed = ranks.allreduce(ranks.size if error is None else ranks.rank, mpi().MIN)
    if failed == ranks.size:
        return result
    first = ranks.bcast(_portable(error, failed) if ranks.rank == failed else None, failed)
    raise error if error is not None and ranks.rank == failed == 0 else first


def on_each[Result](ranks: Communicator | None, action: Callable[[], Result]) -> list[Result]:
    """Do `action` as `together` does, and return what it gave on each rank."""
    return [action()] if ranks is None else list(ranks.allgather(together(ranks, action)))


def _portable(error: BaseException | None, rank: int) -> BaseException:
    assert error is not None
    if isinstance(error, JostleError | OSError | MemoryError):
        if rank:
            error.add_note(f"This happened on rank {rank}.")
        return error
    return RuntimeError(f"Rank {rank} failed: {error!r}")


def _abort(ranks: Communicator, error: BaseException) -> NoReturn:
    is_expected = isinstance(error, JostleError | OSError | MemoryError)
    text = explain(error) if is_expected else repr(error)
    print(f"Error on rank {ranks.rank}: {text}", file=sys.stderr, flush=True)
    ranks.Abort(1)
    raise SystemExit(1)

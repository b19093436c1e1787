"""What mpiexec or srun has told this process through the environment. It needs no MPI."""

import os

# With any of these, an OpenMP runtime pins the thread that loads it.
OPENMP_BINDING_VARIABLES = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY")
RUN_ALONE_HINT = "For independent tasks, one on each rank, set JOSTLE_MPI=0."

# Where launchers give this rank's index and, if they do at all, the number of ranks.
_RANK_VARIABLES = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),  # Open MPI
    ("PMI_RANK", "PMI_SIZE"),  # MPICH, Intel MPI, Flux, srun --mpi=pmi2
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),  # MVAPICH
    ("PALS_RANKID",),  # HPE's PALS
    ("PMIX_RANK", "SLURM_STEP_NUM_TASKS"),  # srun --mpi=pmix
    ("PMIX_RANK",),  # any other PMIx server
)


def get_launched_count() -> int | None:
    """Return the number of ranks, or None if only MPI knows it."""
    _, *count = _read_rank_variables()
    return count[0] if count else None


def get_min_launched_count() -> int:
    """Return the number of ranks that there must at least be."""
    on_node = os.environ.get("PALS_LOCAL_SIZE", "")
    return get_launched_count() or max(
        launched_rank() + 1, int(on_node) if on_node.isdecimal() else 1
    )


def launched_rank() -> int:
    """Return this rank's index."""
    return _read_rank_variables()[0]


def run_alone() -> None:
    """From now on, act as a process that was launched by itself. So do its children."""
    if get_launched_count() != 1:
        os.environ["JOSTLE_MPI"] = "0"


def _read_rank_variables() -> list[int]:
    if os.environ.get("JOSTLE_MPI") != "0":
        for names in _RANK_VARIABLES:
            if all(os.environ.get(name, "").isdecimal() for name in names):
                return [int(os.environ[name]) for name in names]
    return [0, 1]

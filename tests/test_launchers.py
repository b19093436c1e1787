"""Recognising a launcher, and ranks that were given different tasks."""

import os
from pathlib import Path
from types import SimpleNamespace

import pytest

import ranks
from command_line import DECK, call
from jostle import DeviceError
from jostle.backends import ranks as mpi_ranks
from jostle.cli import startup
from jostle.cli.salt_water.deck import write_deck
from jostle.model.launcher import launched_rank


@pytest.fixture(autouse=True)
def own_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("JOSTLE_MPI", "1")  # so that `run_alone` is undone
    monkeypatch.chdir(tmp_path)


def pretend_launch(monkeypatch, variables, mpi_size):
    """Set NAME=VALUE `variables`. MPI sees `mpi_size` ranks, or is missing if that is None."""

    def load_mpi():
        if mpi_size is None:
            raise DeviceError("MPI cannot be loaded")
        return SimpleNamespace(COMM_WORLD=SimpleNamespace(size=mpi_size))

    for variable in variables.split():
        monkeypatch.setenv(*variable.split("="))
    monkeypatch.setattr(mpi_ranks, "mpi", load_mpi)


@pytest.mark.parametrize(
    ("variables", "mpi_size", "expected_rank", "expected_size"),
    [
        ("PALS_RANKID=5 PMIX_RANK=5 PALS_LOCAL_SIZE=4", 8, 5, 8),
        ("PALS_RANKID=0 PALS_LOCAL_SIZE=1", 2, 0, 2),
        ("PALS_RANKID=0 PALS_LOCAL_SIZE=1", 1, 0, None),
        ("PALS_RANKID=0 PALS_LOCAL_SIZE=1", None, 0, None),
        ("PALS_RANKID=1 PMI_RANK=1 PMI_SIZE=3", 3, 1, 3),
        ("PMIX_RANK=2", 3, 2, 3),
        ("PMIX_RANK=0 SLURM_STEP_NUM_TASKS=1", 99, 0, None),
        ("SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2", 99, 0, None),
        ("PMI_RANK=1 PMI_SIZE=2 JOSTLE_MPI=0", 99, 0, None),
    ],
)
def test_launchers_are_recognised(monkeypatch, variables, mpi_size, expected_rank, expected_size):
    pretend_launch(monkeypatch, variables, mpi_size)
    assert launched_rank() == expected_rank
    assert getattr(mpi_ranks.world(), "size", None) == expected_size


@pytest.mark.parametrize("mpi_size", [1, None])
@pytest.mark.parametrize(
    "variables", ["PALS_RANKID=0 PALS_LOCAL_SIZE=4", "PMIX_RANK=1", "PMI_RANK=1 PMI_SIZE=2"]
)
def test_ranks_that_mpi_cannot_join_do_not_run(monkeypatch, capfd, variables, mpi_size):
    pretend_launch(monkeypatch, variables, mpi_size)
    outcome = call(capfd, "run", *DECK)
    assert outcome.status == 2
    assert ("mpi4py sees 1" if mpi_size else "MPI cannot be loaded") in outcome.stderr


def test_every_rank_checks_its_own_deck_without_mpi(monkeypatch, capfd):
    pretend_launch(monkeypatch, "PMI_RANK=1 PMI_SIZE=2", None)
    outcome = call(capfd, "check", "missing.mdp")
    assert outcome.status == 2 and "missing.mdp" in outcome.stdout + outcome.stderr


def test_the_command_line_drops_openmps_binding(monkeypatch, capfd):
    monkeypatch.setenv("OMP_PROC_BIND", "true")
    call(capfd, "--version")
    assert "OMP_PROC_BIND" not in os.environ


def test_tasks_differ_in_file_contents_but_not_in_hardware():
    def describe(*options):
        return startup._describe_task(["run", "run.mdp", *options], is_valid=True)

    without_file = describe()
    Path("run.mdp").write_text("ref-t = 300")
    first = describe("--device", "cuda:0", "--threads=2")
    assert not startup._find_difference(first, describe("--devices", "1"), 1)
    assert not startup._find_difference(first, without_file, 1)
    Path("run.mdp").write_text("ref-t = 310")
    assert "run.mdp differs" in startup._find_difference(first, describe(), 1)


FARM = """
import os, sys
from jostle.cli import main
rank = os.environ.get("PMI_RANK") or os.environ["OMPI_COMM_WORLD_RANK"]
directory, *words = (word.format(rank) for word in sys.argv[1:])
os.chdir(directory)
main(words)
"""


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["{}", "run", *DECK], "rank 1 is in"),
        ([".", "energy", "{}.namd"], "rank 1 has `energy 1.namd`"),
        ([".", "rerun", "run.mdp", "{}.xtc"], "rank 1 has `rerun run.mdp 1.xtc`"),
    ],
)
def test_ranks_with_different_tasks_are_refused(words, message):
    for name in "01":
        Path(name).mkdir()
    done = ranks.launch(2, "-c", FARM, *words)
    assert done.returncode == 2 and "Traceback" not in done.stderr
    assert message in done.stderr and "JOSTLE_MPI=0" in done.stderr


def test_an_option_that_is_wrong_on_one_rank_is_reported():
    done = ranks.launch(2, "-c", FARM, ".", "run", "a.namd", "--threads", "{}", timeout=60)
    assert done.returncode == 2 and done.stderr.count("Invalid value") == 1


def test_independent_tasks_each_run(monkeypatch):
    for name in "01":
        Path(name).mkdir()
        write_deck(Path(name), steps=1)
    monkeypatch.setenv("JOSTLE_MPI", "0")
    done = ranks.launch(2, "-c", FARM, "{}", "energy", *DECK, "--forces", "forces.npy")
    assert done.returncode == 0, done.stderr
    assert Path("0/forces.npy").exists() and Path("1/forces.npy").exists()

"""Runs that release 0.1.0 checkpointed resume, and their outputs are complete."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from command_line import DECK, call, column
from jostle import load_checkpoint
from namd_files import table_of
from stored_runs import STORED_RUNS

POTENTIAL = "potential (kJ/mol)"


def read_header(path):
    content = path.read_bytes()
    return json.loads(content[24 : 24 + int.from_bytes(content[16:24], "little")])


@pytest.fixture
def resume(tmp_path, monkeypatch, capfd):
    """Copy a stored run, resume it, and check that its stored records are kept."""

    def resume_run(name, *arguments):
        shutil.copytree(STORED_RUNS / name, tmp_path, dirs_exist_ok=True)
        monkeypatch.chdir(tmp_path)
        outcome = call(capfd, *arguments, "--resume")
        assert outcome.status == 0, outcome.stderr
        assert not [*tmp_path.glob("*backup*"), *tmp_path.glob("*.part*")]
        for checkpoint in (STORED_RUNS / name).glob("*.checkpoint"):
            for file_name, mark in read_header(checkpoint)["run"]["outputs"]["files"].items():
                records = slice(len(mark["head"]) // 2, mark["size"])
                stored = (STORED_RUNS / name / file_name).read_bytes()
                assert Path(file_name).read_bytes()[records] == stored[records], file_name
        assert "already finished" in call(capfd, *arguments, "--resume").stderr

    return resume_run


def assert_continues_energies(path, checkpoint_step):
    """The steps, the times and the state at the checkpoint are those of release 0.1.0."""
    steps = column(path, "step")
    assert steps == column("expected.csv", "step")
    for heading in ("time (ps)", POTENTIAL, "volume (nm^3)"):
        actual, expected = column(path, heading), column("expected.csv", heading)
        row_count = len(steps) if heading == "time (ps)" else steps.index(checkpoint_step) + 1
        np.testing.assert_allclose(actual[:row_count], expected[:row_count], rtol=1e-3)
        assert np.isfinite(actual[row_count:]).all()


@pytest.mark.parametrize("name", ["mdp", "inertial"])
def test_an_mdp_resumes(resume, name):
    pyedr, formats = pytest.importorskip("pyedr"), pytest.importorskip("mdtraj.formats")
    resume(name, "run", *DECK)
    assert_continues_energies("run.csv", 240)
    energies = pyedr.edr_to_dict("run.edr")
    np.testing.assert_allclose(energies["Time"], 0.08 * np.arange(11), atol=1e-6)
    np.testing.assert_allclose(energies["Potential"], column("run.csv", POTENTIAL), rtol=1e-6)
    with formats.XTCTrajectoryFile("run.xtc") as trajectory:
        assert trajectory.read()[2].tolist() == list(range(0, 401, 40))
    if name == "mdp":
        with formats.TRRTrajectoryFile("run.trr") as trajectory:
            assert trajectory.read()[2].tolist() == list(range(0, 401, 80))
    assert load_checkpoint("run.checkpoint").step == 400


def test_a_namd_script_resumes_within_a_stage(resume):
    formats = pytest.importorskip("mdtraj.formats")
    resume("script", "run", "a.conf", *DECK[5:])
    assert_continues_energies("run.csv", 120)
    with formats.DCDTrajectoryFile("run.dcd") as trajectory:
        assert len(trajectory.read()[0]) == 220 // 20
    assert np.loadtxt("run.xst", usecols=0).tolist() == list(range(0, 221, 20))
    logged_steps = table_of(Path("run.log").read_text(), "ENERGY:")[:, 0]
    assert sorted(set(logged_steps)) == list(range(0, 221, 20))
    assert np.loadtxt("run.xsc")[0] == 220
    assert np.loadtxt("run.restart.xsc")[0] == 200


def test_a_wrapped_restraint_reference_is_not_taken_for_another(tmp_path, monkeypatch, capfd):
    """The deck gives the reference unwrapped, and the checkpoint has the digest of the file's."""
    shutil.copytree(STORED_RUNS / "restraints", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    outcome = call(capfd, "run", *DECK, "--resume", "--steps", "137")
    assert outcome.status == 0 and "already finished, at step 137" in outcome.stderr


def test_a_replica_exchange_resumes(resume):
    ladder = ["--temperatures", "300,360", "--exchange-every", "20", "--deterministic"]
    resume("exchange", "run", *DECK, *ladder)
    assert_continues_energies("run.01.csv", 60)
    assert column("run.00.csv", "step") == list(range(0, 121, 20))
    assert column("run.exchanges.csv", "step") == list(range(20, 120, 20))


def test_lambda_windows_resume(resume):
    resume("windows", "free-energy", *DECK, "--run-only", "--at-once", "1")
    assert_continues_energies("run.01.csv", 60)
    for window in range(3):
        times = np.loadtxt(f"run.{window:02}.dhdl.xvg", comments=["#", "@"], usecols=0)
        np.testing.assert_allclose(times, 0.1 * np.arange(13), atol=1e-6)

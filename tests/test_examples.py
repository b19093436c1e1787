"""Each script in examples/ runs, and gives what it should."""

import runpy
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def names(request, tmp_path, monkeypatch):
    """The variables of the script that the test is named after."""
    for extra in getattr(request, "param", ()):
        pytest.importorskip(extra)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    return runpy.run_path(str(EXAMPLES / f"{request.node.originalname.removeprefix('test_')}.py"))


def test_none_is_left_out():
    assert [path for path in EXAMPLES.glob("*.py") if f"test_{path.stem}" not in globals()] == []


def test_first_simulation(names):
    assert 240 < names["last"].temperature < 340
    assert 930 < names["last"].density < 1040
    assert Path("ethanol.dcd").stat().st_size > 10 * len(names["system"]) * 12


def test_own_potential(names):
    samples = names["result"].energies
    assert np.ptp([sample.terms["morse"] for sample in samples]) > 20
    assert np.ptp([sample.total for sample in samples]) < 1


def test_forces_on_demand(names):
    assert 1 < names["start"] - names["result"].fun < 100


@pytest.mark.parametrize("names", [["openmm"]], indirect=True)
def test_from_openmm(names):
    assert 150 < names["last"].temperature < 330


@pytest.mark.parametrize("names", [["ase"]], indirect=True)
def test_with_ase(names):
    assert names["atoms"].cell.lengths() / 4 == pytest.approx(5.269, abs=0.003)  # the lattice sum's


@pytest.mark.parametrize("names", [["torch"]], indirect=True)
def test_with_pytorch(names):
    assert names["energy"].item() / 0.996 == pytest.approx(-44.327, abs=0.002)

"""The manual's snippets run, and give what it says."""

import re
from pathlib import Path

import numpy as np
import pytest

import amber_files
import charmm_files
import ranks
from jostle.cli.salt_water.deck import write_deck

ROOT = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def snippets(page):
    return re.findall(r"(?s)```py(?:thon)?\n(.*?)```", (ROOT / page).read_text())


def run_examples(page):
    """Run a page's snippets in order, after the one that makes `argon` if the page refers to it."""
    borrows = "[`argon`](python.md#a-system)" in (ROOT / page).read_text()
    names = {}
    for code in snippets("docs/python.md")[:borrows] + snippets(page):
        exec(code, names)
    return names


def test_every_page_with_snippets_has_a_test():
    tests = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    pages = [page.name for page in (ROOT / "docs").glob("*.md") if snippets(page)]
    assert len(pages) > 10
    assert [name for name in pages if f'{name}"' not in tests] == []


def test_readme():
    write_deck(Path(), steps=0)
    names = run_examples("README.md")
    assert names["positions"].shape == (len(names["system"]), 3)
    assert names["result"].steps == 1000


def test_python_page():
    assert 1000 < run_examples("docs/python.md")["densities"][-1] < 1500
    assert Path("argon.trr").stat().st_size > 10 * 216 * 12


def test_amber_page():
    places = amber_files.positions()
    Path("complex.parm7").write_text(amber_files.prmtop_text(amber_files.sections()))
    amber_files.write_netcdf("equilibrated.ncrst", places, 0 * places, [30, 30, 30, 90, 90, 90])
    assert run_examples("docs/amber.md")["system"].positions == pytest.approx(0.1 * places)


def test_charmm_page():
    Path("protein.psf").write_text(charmm_files.psf_text())
    Path("par_all36m_prot.prm").write_text(charmm_files.PARAMETERS)
    Path("toppar_water_ions.str").write_text(charmm_files.STREAM)
    layout = "ATOM      1  C   MOL     1    {:8.3f}{:8.3f}{:8.3f}  1.00  0.00\n"
    Path("protein.pdb").write_text("".join(layout.format(*r) for r in 10 * charmm_files.POSITIONS))
    system = run_examples("docs/charmm.md")["system"]
    assert system.positions == pytest.approx(charmm_files.POSITIONS)
    assert len(system.rigid_waters) == 1


def test_physics_page():
    assert run_examples("docs/physics.md")["simulation"].positions[2, 1] < 0.9


def test_potentials_page():
    assert -1500 < run_examples("docs/potentials.md")["simulation"].energies().potential < -500


def test_forces_page():
    for extra in ("ase", "torch"):
        pytest.importorskip(extra)
    names = run_examples("docs/forces.md")
    assert names["x"].grad.numpy() == pytest.approx(-names["forces"], abs=1e-2)
    assert np.abs(names["atoms"].get_forces()).max() < 0.01
    assert 1 < names["simulation"].energies().terms["tether"] < 5


def test_minimization_page():
    result = run_examples("docs/minimization.md")["result"]
    assert result.converged and -6 < result.final.potential < -5.8  # a tetrahedron


def test_free_energy_page(monkeypatch):
    monkeypatch.chdir(ROOT)
    half, full = run_examples("docs/free-energy.md")["slopes"]
    assert -150 < full < half < 0  # water answers a larger charge with a larger field


def test_dynamics_page():
    assert 80 < run_examples("docs/dynamics.md")["result"].temperature < 100


def test_drude_page():
    names = run_examples("docs/drude.md")
    assert names["cold"] < 1e-3
    assert abs(names["dipole"][2] * 418_400 / (1.7**2 * 964.853) - 1) < 1e-3  # q²E/k


def test_replicas_page():
    names = run_examples("docs/replicas.md")
    assert all(0.1 < share < 0.95 for share in names["exchange"].acceptance)
    assert names["results"][0].temperature < names["results"][2].temperature


def test_parallel_page():
    setting_up = [*snippets("docs/python.md")[:2], "system = argon.with_temperature(90, seed=1)"]
    saving = "np.save(f'rank{MPI.COMM_WORLD.rank}', simulation.positions - system.positions)"
    Path("script.py").write_text("\n".join([*setting_up, *snippets("docs/parallel.md"), saving]))
    done = ranks.launch(2, "-m", "mpi4py", "script.py")
    assert done.returncode == 0, done.stderr
    assert np.load("rank0.npy").std() > 0.05
    assert (np.load("rank0.npy") == np.load("rank1.npy")).all()

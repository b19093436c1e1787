"""`jostle rerun` of a run's own wrapped trajectory gives the run's energies."""

import csv
import functools
from pathlib import Path

import numpy as np
import pytest

import drude_files
import namd_files
from command_line import DECK, call, set_keywords
from namd_files import CELL, FEP, MARKS, PISTON, WINDOWS, needs_tcl, write_deck, write_pdb
from springs import write_springs

HARDWARE = "--device", "cpu", "--threads", "1"
OUTPUT = {"wrapAll": "on", "DCDfreq": 20, "outputEnergies": 20, "seed": 3, "outputName": "run"}
# The system starts outside this cell, so the first frame is already wrapped.
SKEWED = {
    "cellBasisVector1": "20 0 0",
    "cellBasisVector2": "5 21 0",
    "cellBasisVector3": "3 4 19.5",
}
SKEWED |= {"cellOrigin": "-9 30 4"}
PULL = {"SMD": "on", "SMDFile": "pull.pdb", "SMDk": 20, "SMDVel": 0.12, "SMDDir": "0.8 0.6 0"}
FIELD = {"eFieldOn": "on", "eField": "9 0 3"}
RESTRAINTS = {"constraints": "on", "consref": "a.pdb", "conskfile": "pull.pdb", "conskcol": "O"}


@pytest.fixture
def jostle(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    write_pdb(Path("pull.pdb"), occupancies=[1, 1, 1, 0, 0, 0, 0])
    write_pdb(Path("marks.pdb"), betas=MARKS)
    return functools.partial(call, capfd)


def read_rows(path):
    with Path(path).open(newline="") as file:
        return [{key: float(x) for key, x in row.items()} for row in csv.DictReader(file)]


def assert_rerun_matches_run(jostle, deck, trajectory, *options, frame_count):
    done = jostle("rerun", *deck, trajectory, *HARDWARE, "-o", "again.csv", *options)
    assert done.status == 0, done.stderr
    found, remaining = read_rows("again.csv"), iter(read_rows(Path(trajectory).with_suffix(".csv")))
    assert len(found) == frame_count
    for row in found:
        expected = next(each for each in remaining if each["step"] == row["step"])
        # The derivative by mass is of the kinetic energy, which a rerun does not have.
        for name in (row.keys() & expected.keys()) - {"dh_dlambda_mass (kJ/mol)"}:
            if not np.isnan(expected[name]):
                assert row[name] == pytest.approx(expected[name], rel=2e-4, abs=0.02), (name, row)
    return found


def run_namd_deck(jostle, *commands, **settings):
    write_deck(Path(), *commands, **OUTPUT | settings)
    done = jostle("run", "a.conf", *HARDWARE)
    assert done.status == 0, done.stderr


def charge_the_chain():
    psf = Path("a.psf")
    psf.write_text(psf.read_text().replace("-0.300000", " 0.700000"))


@needs_tcl
@pytest.mark.parametrize(
    ("settings", "term"),
    [
        (SKEWED | PULL, "pull"),
        pytest.param(
            SKEWED | PULL | {"wrapNearest": "on", "firsttimestep": 40},
            "pull",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            PISTON | namd_files.LANGEVIN | SKEWED | RESTRAINTS,
            "position_restraints",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_forces_that_depend_on_position(jostle, settings, term):
    run_namd_deck(jostle, "run 400", **settings)
    rows = assert_rerun_matches_run(jostle, ["a.conf"], "run.dcd", frame_count=20)
    assert rows[-1][f"{term} (kJ/mol)"] > 0


@needs_tcl
@pytest.mark.parametrize("wrapping", [{}, {"wrapAll": "off", "wrapWater": "on"}])
def test_an_ion_that_crosses_the_cell_in_a_field(jostle, wrapping):
    write_deck(Path(), "run 1000", **OUTPUT | SKEWED | FIELD | wrapping)
    charge_the_chain()
    assert jostle("run", "a.conf", *HARDWARE).status == 0
    rows = assert_rerun_matches_run(jostle, ["a.conf"], "run.dcd", frame_count=50)
    assert rows[-1]["electric_field (kJ/mol)"] < -9 * 4.184 * 20


@needs_tcl
@pytest.mark.parametrize("wrapping", ["on", "off"])
def test_molecules_that_the_input_breaks_across_the_cell(jostle, wrapping):
    write_deck(Path(), "run 60", **OUTPUT | SKEWED | FIELD | {"wrapAll": wrapping})
    positions = namd_files.POSITIONS.copy()
    positions[[2, 3, 5], 0] += 20
    write_pdb(Path("a.pdb"), positions)
    assert jostle("run", "a.conf", *HARDWARE).status == 0
    assert_rerun_matches_run(jostle, ["a.conf"], "run.dcd", frame_count=3)


@pytest.mark.slow
@needs_tcl
def test_drude_particles_and_lone_pairs(jostle):
    drude_files.write_deck(Path(), "run 60", **OUTPUT | SKEWED)
    assert jostle("run", "a.conf", *HARDWARE).status == 0
    assert_rerun_matches_run(jostle, ["a.conf"], "run.dcd", frame_count=3)


@needs_tcl
def test_frames_too_far_apart_to_unwrap_are_refused(jostle):
    write_deck(Path(), "run 1500", **OUTPUT | SKEWED | FIELD | {"DCDfreq": 100})
    charge_the_chain()
    assert jostle("run", "a.conf", *HARDWARE).status == 0
    done = jostle("rerun", "a.conf", "run.dcd", *HARDWARE)
    assert done.status == 2 and "periodic image" in " ".join(done.stderr.split())


@needs_tcl
def test_each_frame_gets_the_settings_of_its_stage(jostle):
    commands = "minimize 20", "run 40", "constraintScaling 0.1", "run 40", "nonbondedScaling 0.5"
    run_namd_deck(jostle, *commands, "run 20", **SKEWED | RESTRAINTS)
    assert_rerun_matches_run(jostle, ["a.conf"], "run.dcd", frame_count=6)


@pytest.mark.slow
@needs_tcl
def test_each_frame_gets_the_lambda_of_its_window(jostle):
    settings = CELL | FEP | {"alchLambda": None, "alchLambda2": None}
    run_namd_deck(jostle, WINDOWS, "windows {0 0.5 1} 40", **settings)
    rows = assert_rerun_matches_run(jostle, ["a.conf"], "run.dcd", frame_count=6)
    assert [row["step"] for row in rows] == [20, 40] * 3
    assert np.isnan([row["delta_h_1 (kJ/mol)"] for row in rows[::2]]).tolist() == [1, 0, 1]


def test_a_window_of_an_mdp_and_the_lambda_in_its_trr_file(jostle):
    write_springs()
    set_keywords(nstxout=50, nstenergy=50, nsteps=100, fep_lambdas="0 0.1 0.2 0.3 1")
    assert jostle("free-energy", *DECK, *HARDWARE, "--windows", "3").status == 0
    assert_rerun_matches_run(jostle, DECK, "run.03.trr", "--window", "3", frame_count=3)
    library = pytest.importorskip("MDAnalysis.lib.formats.libmdaxdr")
    with library.TRRFile("run.03.trr") as file:
        assert [frame.lmbda for frame in file] == pytest.approx([0.3] * 3)

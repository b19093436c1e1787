"""Other programs read the right names and times from a run's files, and `check` knows the paths."""

import functools
import re
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest

import systems
from command_line import DECK, call, column
from gromacs_files import write
from gromacs_runs import needs_gromacs, run_gromacs, write_mdp
from jostle import PME, Dynamics, LennardJones, Nonbonded, TrajectoryWriter, write_coordinates
from jostle.decks import check_deck, load_deck
from jostle.formats.gro import read_gro
from jostle.output.orientation import Upright
from namd_files import CELL, needs_tcl, table_of, write_deck

HARDWARE = DECK[5:]
OUTPUT = CELL | {"DCDfreq": 20, "outputEnergies": 10, "seed": 3, "outputName": "run"}
CHAIN = """\
[ defaults ]
1 2
[ atomtypes ]
C 12 0 A 0.1 0.1
[ moleculetype ]
CHAIN 4
[ atoms ]
1 C 1 CHN C1 1
2 C 1 CHN C2 1
3 C 1 CHN C3 1
4 C 1 CHN C4 1
5 C 1 CHN C5 1
[ bonds ]
1 2 1 0.15 1000
2 3 1 0.15 1000
3 4 1 0.15 1000
4 5 1 0.15 1000
{}
[ system ]
Chain
[ molecules ]
CHAIN 2
"""
MIXED_TERMS = """\
[ angles ]
1 2 3 1 100 300
1 2 3 5 120 200 0.2 900
2 3 4 5 90 400 0 0
3 4 5 1 130 100
[ dihedrals ]
1 2 3 4 3 1 2 3 4 0 0
2 3 4 5 5 7 5 3 1
"""
CHAIN_POSITIONS = np.array(
    [[0, 0, 0], [0.15, 0, 0], [0.2, 0.14, 0], [0.3, 0.17, 0.1], [0.33, 0.3, 0.16]]
)


@pytest.fixture
def jostle(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    return functools.partial(call, capfd)


def write_chains(terms, settings=""):
    positions = np.concatenate([CHAIN_POSITIONS + 2.0, 1.1 * CHAIN_POSITIONS + 0.3])
    write(Path(), "topol.top", CHAIN.format(terms))
    labels = [(1 + index // 5, "CHN", f"C{1 + index % 5}") for index in range(10)]
    rows = [
        "{:5}{:<5}{:>5}".format(*label) + f"{index + 1:5}" + "{:8.3f}{:8.3f}{:8.3f}".format(*row)
        for index, (label, row) in enumerate(zip(labels, positions, strict=True))
    ]
    write(Path(), "conf.gro", "\n".join(["Chains", "10", *rows, "4 4 4", ""]))
    write_mdp(Path(), settings)


@needs_gromacs
@pytest.mark.parametrize(
    ("terms", "settings"),
    [
        (MIXED_TERMS, ""),
        pytest.param("[ angles ]\n1 2 3 5 120 200 0 0", "", marks=pytest.mark.slow),
        pytest.param(
            MIXED_TERMS.replace("0.2 900", "0.2 900 100 100 0.3 500"),
            "free-energy = yes | init-lambda = 0.3",
            marks=pytest.mark.slow,
        ),
    ],
    ids=["mixed", "no springs", "perturbed"],
)
def test_edr_divides_bonded_terms_as_gromacs_does(jostle, terms, settings):
    pyedr = pytest.importorskip("pyedr")
    write_chains(terms, settings)
    expected = run_gromacs(Path()).energies
    done = jostle("run", *DECK)
    assert done.status == 0, done.stderr
    found = pyedr.edr_to_dict("run.edr")
    names = {"Angle", "U-B", "Ryckaert-Bell.", "Fourier Dih."}
    assert [name for name in found if name in names] == [name for name in expected if name in names]
    for name in names & expected.keys():
        assert found[name][0] == pytest.approx(expected[name], rel=1e-4), name


def test_check_refuses_an_xtc_precision_that_overflows(jostle):
    write_chains("", "nstxout-compressed = 1 | compressed-x-precision = 1e12")
    done = jostle("check", *DECK[:5])
    assert done.status == 2 and "compressed-x-precision = 1e12" in " ".join(done.stdout.split())
    write_chains("", "nstxout-compressed = 1 | compressed-x-precision = 1e8")
    assert check_deck("run.mdp", "topol.top", "conf.gro").would_run


@pytest.mark.parametrize(("text", "expected"), [("1e-30", 1e-30), ("1e-300", 0)])
def test_a_tiny_mdp_number_is_read_as_grompp_reads_it(jostle, text, expected):
    write_chains("", f"integrator = steep | emtol = {text}")
    deck = load_deck("run.mdp", "topol.top", "conf.gro")
    assert deck.minimization.tolerance == pytest.approx(expected, abs=1e-307)


@needs_tcl
@pytest.mark.parametrize(
    "name",
    ["directory", "run.log", "run.coor", "./run.xsc", "run.checkpoint", "run.restart.vel.old"],
)
def test_check_and_run_refuse_a_dcd_path_that_is_taken(jostle, name):
    Path("directory").mkdir()
    write_deck(Path(), "run 20", **OUTPUT, DCDfile=name, restartfreq=20)
    assert jostle("check", "a.conf").status == 2
    assert jostle("run", "a.conf", *HARDWARE).status == 2
    assert not Path("run.csv").exists()


def read_times(path):
    dcd = pytest.importorskip("MDAnalysis.coordinates.DCD")
    with warnings.catch_warnings(action="ignore"), dcd.DCDReader(str(path)) as reader:
        return [round(1000 * frame.time, 2) for frame in reader]


@needs_tcl
@pytest.mark.parametrize(
    ("commands", "expected_times"),
    [
        ("minimize 20; run 30; run 30", [[20, 40, 60, 80]]),
        ("run 40; firsttimestep 0; run 40; firsttimestep 100; run 20", [[20, 40, 60, 80, 100]]),
        ("run 50; firsttimestep 0; run 40; run 20", [[20, 40], [20, 40, 60]]),
        (
            "run 40; timestep 0.5; run 40; run 20; timestep 1; run 40",
            [[20, 40], [50, 60, 70], [90, 110]],
        ),
        ("run 20; timestep 0.5; run 40", [[20, 30, 40]]),
    ],
)
def test_each_dcd_part_has_the_right_times(jostle, commands, expected_times):
    Path("run.part2.dcd").write_text("stale")
    write_deck(Path(), commands, **OUTPUT)
    done = jostle("run", "a.conf", *HARDWARE)
    assert done.status == 0, done.stderr
    paths = [Path("run.dcd"), *sorted(Path().glob("run.part?.dcd"))]
    assert list(map(read_times, paths)) == expected_times
    shutil.copy(paths[-1], "renamed.dcd")
    assert jostle("rerun", "a.conf", "renamed.dcd", *HARDWARE, "-o", "again.csv").status == 0
    for heading in ("step", "time (ps)", "potential (kJ/mol)"):
        expected = column("run.csv", heading)[-1]
        assert column("again.csv", heading)[-1] == pytest.approx(expected, rel=1e-3, abs=1e-6)


@needs_tcl
def test_rerun_knows_a_file_that_starts_after_a_change_of_time_step(jostle):
    write_deck(Path(), "run 40; timestep 0.5; DCDfile late.dcd; run 40", **OUTPUT)
    assert jostle("run", "a.conf", *HARDWARE).status == 0
    assert jostle("rerun", "a.conf", "late.dcd", *HARDWARE, "-o", "again.csv").status == 0
    assert column("again.csv", "step") == [60, 80]


@needs_tcl
def test_a_run_resumes_in_a_later_dcd_part(jostle):
    commands = "run 40; timestep 0.5; run 40"
    write_deck(Path(), commands, **OUTPUT)
    assert jostle("run", "a.conf", *HARDWARE).status == 0
    write_deck(Path(), f"{commands}; run 40", **OUTPUT)
    done = jostle("run", "a.conf", *HARDWARE, "--resume")
    assert done.status == 0, done.stderr
    assert [read_times("run.dcd"), read_times("run.part2.dcd")] == [[20, 40], [50, 60, 70, 80]]


@pytest.mark.slow
@needs_tcl
def test_pressure_averages_under_multiple_time_steps_are_of_the_group_pressure(jostle):
    settings = OUTPUT | {"PME": "on", "PMEGridSpacing": 1, "fullElectFrequency": 2}
    write_deck(Path(), "run 400", **settings | {"outputEnergies": 100, "outputPressure": 100})
    assert jostle("run", "a.conf", *HARDWARE).status == 0
    log = Path("run.log").read_text()
    atomic, group, _, mean, group_mean = table_of(log, "ENERGY:")[:, -5:].T
    assert np.abs(atomic - group).max() > 1
    np.testing.assert_allclose([mean, group_mean], [group, group], atol=1e-3)
    np.testing.assert_allclose(table_of(log, "PRESSAVG:")[:, 1::4].mean(1), group[1:], atol=0.01)
    summary = re.search(r"mean pressure +(\S+) bar", log)
    assert float(summary[1].replace(",", "")) == pytest.approx(group.mean(), abs=0.06)


def test_trr_and_gro_have_the_velocities_of_virtual_sites(simulate, tmp_path):
    formats = pytest.importorskip("MDAnalysis.lib.formats.libmdaxdr")
    system, timestep = systems.with_sites()[0], 0.0001
    physics = Nonbonded(LennardJones(0.9), PME(0.9, grid=(24, 25, 21)))
    simulation = simulate(system, physics, Dynamics(timestep), precision="double")
    simulation.run(30)
    before = simulation.positions
    with TrajectoryWriter(tmp_path / "run.trr", system, interval=0, velocity_interval=1) as writer:
        simulation.run(1, [writer])
    write_coordinates(tmp_path / "run.gro", system, simulation.frame())
    expected = Upright(system.box).vectors(simulation.positions - before) / timestep
    with formats.TRRFile(str(tmp_path / "run.trr")) as file:
        velocities = list(file)[-1].v
    assert np.abs(expected[system.masses == 0]).max() > 1
    np.testing.assert_allclose(velocities, expected, atol=0.02)
    np.testing.assert_allclose(read_gro(tmp_path / "run.gro").velocities, velocities, atol=1e-4)

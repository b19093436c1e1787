"""The keywords for output, and the files of real runs."""

import numpy as np
import pytest

import namd_files
from gromacs_files import WATER_COORDINATES, WATER_TOPOLOGY, write
from gromacs_runs import gmx, needs_gromacs, write_mdp
from jostle import InputError, load_deck
from jostle.output import OutputPlan, Outputs, Wrapping
from shared_data import unpack

INDEX = "[ First ]\n3 1 2\n[ Second ]\n4 5 6\n[ Empty ]\n"


def mdp_deck(folder, text):
    return load_deck(
        write_mdp(folder, text),
        write(folder, "topol.top", WATER_TOPOLOGY),
        write(folder, "conf.gro", WATER_COORDINATES),
        index=write(folder, "index.ndx", INDEX),
    )


def run(simulate, deck, prefix, steps):
    simulation = simulate(deck.system, deck.nonbonded, deck.dynamics)
    with Outputs(deck.output, str(prefix), deck.system, deck.dynamics) as outputs:
        simulation.run(steps, [outputs])


def numbers_of(log, start):
    lines = [
        line for line in log.read_text(errors="replace").splitlines() if line.startswith(start)
    ]
    return np.array([line.split()[1:] for line in lines], dtype=float)


def namd_deck(folder, **keywords):
    return load_deck(namd_files.write_deck(folder, "run 0", **namd_files.CELL | keywords))


def test_namds_keywords(tmp_path):
    keywords = {"outputName": "eq", "outputEnergies": 5000, "outputPressure": 1250}
    keywords |= {"outputTiming": 7, "DCDfreq": 10, "DCDfile": "a.dcd", "DCDunitcell": "no"}
    keywords |= {"velDCDfreq": 20, "forceDCDfreq": 30, "XSTfreq": 40, "XSTfile": "b.xst"}
    keywords |= {"restartfreq": 50, "restartname": "c", "restartsave": "on", "binaryoutput": "no"}
    deck = namd_deck(tmp_path, **keywords)
    assert deck.dynamics.energy_interval == 125
    assert deck.output == OutputPlan(
        style="namd",
        prefix=tmp_path / "eq",
        wrapping=Wrapping("none"),
        log_interval=5000,
        energy_interval=5000,
        pressure_interval=1250,
        timing_interval=7,
        position_interval=10,
        position_path=tmp_path / "a.dcd",
        cell_in_frames=False,
        velocity_interval=20,
        force_interval=30,
        cell_interval=40,
        cell_path=tmp_path / "b.xst",
        restart_interval=50,
        restart_prefix=tmp_path / "c",
        keep_restarts=True,
        binary_final=False,
    )


@pytest.mark.parametrize(
    ("keywords", "wrapping"),
    [
        ("wrapNearest", Wrapping("none")),
        ("wrapWater", Wrapping("water", "centred")),
        ("wrapWater wrapAll wrapNearest", Wrapping("all", "nearest")),
    ],
)
def test_namds_wrapping(tmp_path, keywords, wrapping):
    assert namd_deck(tmp_path, **dict.fromkeys(keywords.split(), "on")).output.wrapping == wrapping


def test_an_mdps_groups(tmp_path):
    baths = "tcoupl = berendsen | tc-grps = second First | tau-t = 1 1 | ref-t = 300 300"
    frames = "nstxout-compressed = 5 | compressed-x-grps ="
    plan = mdp_deck(tmp_path, f"{baths} | {frames} first").output
    assert (plan.temperature_groups, plan.compressed_atoms) == (("Second", "First"), (0, 1, 2))
    with pytest.raises(InputError, match="holds no atoms"):
        mdp_deck(tmp_path, f"{frames} Empty")


@needs_gromacs
def test_an_edr_file_has_the_names_and_values_of_gromacss(tmp_path, simulate):
    pyedr = pytest.importorskip("pyedr")
    baths = "tcoupl = berendsen | tc-grps = First Second | tau-t = 1e6 1e6 | ref-t = 30 0"
    piston = "pcoupl = berendsen | ref-p = 50 | compressibility = 1e-9 | tau-p = 5"
    deck = mdp_deck(
        tmp_path, f"nsteps = 2 | tinit = 3 | energygrps = First Second | {baths} | {piston}"
    )
    gmx(tmp_path, "grompp", "-f", "run.mdp", "-n", "index.ndx", "-maxwarn", 9)
    gmx(tmp_path, "mdrun", "-nt", 1)
    run(simulate, deck, tmp_path / "run", 2)
    paths = [str(tmp_path / name) for name in ("run.edr", "ener.edr")]
    (found, expected), (units, expected_units) = (
        map(read, paths) for read in (pyedr.edr_to_dict, pyedr.get_unit_dictionary)
    )
    assert set(found) - set(expected) == {"Box-YX", "Box-ZX", "Box-ZY"}
    for name in set(found) & set(expected):
        assert units[name] == expected_units[name]
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-3, atol=1e-3, err_msg=name)


@pytest.mark.slow
def test_the_log_of_a_steered_run_is_namds(tmp_path, simulate):
    case = unpack("cases/namd_ubiquitin_cutoff", tmp_path / "case")
    run(simulate, load_deck(case / "smd/3-1-pullcv/ubq_ww_pcv.conf"), tmp_path / "run", 20)
    logs = tmp_path / "run.log", case / "logs/smd_restart.log"
    found, expected = (numbers_of(log, "SMD ")[:3] for log in logs)
    np.testing.assert_allclose(found, expected, rtol=1e-3)
    # NAMD's TOTAL3 is not written, and its averages are over every step.
    found, expected = (numbers_of(log, "ENERGY:")[:3, :13] for log in logs)
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-3)

"""Alchemical NAMD decks, run from their first line to their last files."""

import functools
import itertools
import re

import numpy as np
import pytest

from jostle import Simulation, load_deck
from jostle.jobs.controls import Controls
from jostle.jobs.runner import run_deck
from jostle.model.reporter import Reporter
from namd_files import CHARGES, FEP, MARKS, WINDOWS, needs_tcl, table_of, write_deck, write_pdb
from shared_data import unpack

pytestmark = needs_tcl

SCRIPTED = FEP | {"alchLambda": None, "alchLambda2": None, "alchEquilSteps": 20, "seed": 1}


class Interruption(Reporter):
    """Fails at the given sample, as a full disk would."""

    def __init__(self, count):
        self.count = count

    def on_energies(self, energies):
        self.count -= 1
        if self.count == 0:
            raise OSError("interrupted")


@pytest.fixture
def run(device, tmp_path):
    """Run a deck. Return the simulations that were made for it."""
    write_pdb(tmp_path / "marks.pdb", betas=MARKS)

    def run(path, prefix="out", **controls):
        made = []

        def make(*settings):
            made.append(Simulation(*settings, device=device, threads=1, deterministic=True))
            return made[-1]

        run_deck(load_deck(path), str(tmp_path / prefix), Controls(make=make, **controls))
        return made

    return run


def test_a_script_runs_its_windows_on_one_simulation(run, tmp_path):
    path = write_deck(tmp_path, WINDOWS, "windows {0 0.3 0.6 1} 60", **SCRIPTED)
    assert len(run(path)) == 1
    text = (tmp_path / "out.fep").read_text()
    assert re.findall(r"#NEW.* TO (.*)", text) == [
        "0 LAMBDA2 0.3",
        "0.3 LAMBDA2 0.6 LAMBDA_IDWS 0",
        "0.6 LAMBDA2 1 LAMBDA_IDWS 0.3",
        "1 LAMBDA2 0.6",
    ]
    assert (text.count("#STARTING"), text.count("#Free"), text.count("FepE_back")) == (4, 4, 6)
    table = table_of(text, "Fep\\w+:")
    assert table[:, 0].tolist() == [10, 20, 30, 40, 50, 60] * 4
    changes = table[:, 2] - table[:, 1] + table[:, 4] - table[:, 3]
    assert np.abs(changes).min() > 1e-3
    np.testing.assert_allclose(table[:, 5], changes, atol=3e-4)


@pytest.mark.parametrize(
    ("method", "ending"), [("fep", ".fep"), pytest.param("ti", ".ti", marks=pytest.mark.slow)]
)
def test_an_interrupted_script_resumes_to_the_same_file(run, tmp_path, method, ending):
    settings = SCRIPTED | {"alchType": method, "restartfreq": 20}
    path = write_deck(tmp_path, WINDOWS, "windows {0.2 0.4 0.6} 60", **settings)
    run(path, "whole")
    for resume, samples in ((False, 6), (True, 4), (True, 9)):
        with pytest.raises(OSError, match="interrupted"):
            run(path, resume=resume, reporters=[Interruption(samples)])
    for _ in range(2):
        run(path, resume=True)
        assert (tmp_path / f"out{ending}").read_text() == (tmp_path / f"whole{ending}").read_text()


def test_a_window_that_is_made_longer_has_no_joint(run, tmp_path):
    deck = functools.partial(write_deck, tmp_path, **FEP, seed=1)
    run(deck("run 60"), "whole")
    run(deck("run 25"))
    run(deck("run 60"), resume=True)
    assert (tmp_path / "out.fep").read_text() == (tmp_path / "whole.fep").read_text()


def test_windows_follow_a_minimisation_in_the_same_table(run, tmp_path):
    lines = WINDOWS, "minimize 10", "reinitvels 300", "windows {0.2 0.4} 30"
    assert len(run(write_deck(tmp_path, *lines, **FEP))) == 1
    assert [path.name for path in tmp_path.glob("*.csv")] == ["out.csv"]
    slopes = np.genfromtxt(tmp_path / "out.csv", delimiter=",", skip_header=1)[:, -1]
    assert np.isnan(slopes[0]) and np.isfinite(slopes[-1])
    assert (tmp_path / "out.fep").read_text().count("#Free") == 2


def direct_sum(positions, state, decouple):
    """Return the hybrid's Coulomb and Lennard-Jones energies by NAMD's formulas, in kcal/mol."""
    depths = np.array([0.06, 0.06, 0.06, 0.02, 0.15, 0.04, 0.04])
    radii = np.array([2.0, 2.0, 2.0, 1.3, 1.77, 0.22, 0.22])
    totals = np.zeros(2)
    for i, j in [(0, 3), *itertools.product(range(4), range(4, 7))]:
        sides = {MARKS[i], MARKS[j]} - {0}
        if len(sides) == 2:
            continue
        is_whole = not sides or (decouple and MARKS[i] == MARKS[j])
        progress = 1 if is_whole else state if sides == {1} else 1 - state
        r2 = np.sum((positions[i] - positions[j]) ** 2)
        coulomb = 332.0636 * CHARGES[i] * CHARGES[j] / r2**0.5 * (1 - r2 / 81) ** 2
        sixth = ((radii[i] + radii[j]) ** 2 / (r2 + 5 * (1 - progress))) ** 3
        switch = (81 - r2) ** 2 * (81 + 2 * r2 - 147) / 32**3 if r2 > 49 else 1
        lj = np.sqrt(depths[i] * depths[j]) * (sixth**2 - 2 * sixth) * switch
        totals += (r2 < 81) * np.array([max(2 * progress - 1, 0) * coulomb, progress * lj])
    return totals


@pytest.mark.parametrize("decouple", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_files_hold_namds_formulas(run, tmp_path, decouple):
    settings = FEP | {"alchLambda": 0.3, "alchLambda2": 0.8, "alchDecouple": decouple, "seed": 1}
    (simulation,) = run(write_deck(tmp_path, "run 10", **settings))
    energies = functools.partial(direct_sum, simulation.positions * 10, decouple=decouple)
    (row,) = table_of((tmp_path / "out.fep").read_text(), "FepEnergy:")
    np.testing.assert_allclose(row[[1, 3, 2, 4]], [*energies(0.3), *energies(0.8)], atol=2e-4)

    run(write_deck(tmp_path, "run 10", **settings | {"alchType": "ti"}))
    ti = table_of((tmp_path / "out.ti").read_text(), "TI:")[-1]
    slopes = (energies(0.3001) - energies(0.2999)) / 0.0002
    # Here only the vanishing atoms have charges, which fall twice as fast as λ grows.
    np.testing.assert_allclose([-2 * ti[9], ti[5] - ti[11]], slopes, atol=3e-4)


def test_a_callback_gets_the_foreign_energies(run, tmp_path, caplog):
    script = """
        proc keep {labels values} {foreach label $labels value $values {set ::e($label) $value}}
        callback keep
        run 10
        print $e(ELEC2) $e(VDW2)
    """
    with caplog.at_level("INFO", "jostle"):
        run(write_deck(tmp_path, script, **FEP))
    printed = re.search("The deck prints: (.*)", caplog.text)[1].split()
    (row,) = table_of((tmp_path / "out.fep").read_text(), "FepEnergy:")
    np.testing.assert_allclose(np.array(printed, float), row[[2, 4]], atol=1e-4)


@pytest.mark.slow
def test_alchemy_may_be_off_for_a_while_and_follow_a_minimisation(run, tmp_path):
    lines = "startup", "alch off", "run 10", "alch on", "minimize 10", "reinitvels 300", "run 20"
    run(write_deck(tmp_path, *lines, **FEP))
    text = (tmp_path / "out.fep").read_text()
    start = 10 * (int(table_of(text, "FepEnergy:")[0, 0]) // 10)
    assert table_of(text, "FepEnergy:")[:, 0].tolist() == [start, start + 10] and start > 10
    assert (text.count("#NEW"), text.count("#Free")) == (1, 1)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ann", "dec", "ann_noPME", "ann_IDWS_fs", "dec_IDWS_fs"])
def test_real_decks_write_namds_samples(device, tmp_path, name):
    folder = unpack("cases/namd_water_md_fep", tmp_path)
    deck = load_deck(folder / f"T_Water_alch_{name}/test.namd")
    make = functools.partial(Simulation, device=device, threads=1)
    run_deck(deck, str(deck.output.prefix), Controls(make=make))
    paths = deck.output.window.path, folder / f"logs/alch_{name}.fepout"
    texts = [path.read_text() for path in paths]
    found, expected = ([line.split()[:2] for line in text.splitlines()] for text in texts)
    assert found == expected
    found, expected = (table_of(text, "Fep\\w+:") for text in texts)
    print(name, "by column:", np.abs(found - expected).max(axis=0).round(4).tolist())
    # In kcal/mol and K, as for the plain decks. NAMD's means repeat the energies of slow terms.
    for column, allowed in {1: 4e-3, 2: 4e-3, 3: 1e-3, 4: 1e-3, 5: 2e-3, 7: 3e-3}.items():
        np.testing.assert_allclose(found[:, column], expected[:, column], rtol=0, atol=allowed)

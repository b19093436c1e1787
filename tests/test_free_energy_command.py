"""`jostle free-energy`, from a deck to its ΔG."""

import functools
import json
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

from command_line import DECK, call, set_keywords
from free_energy_files import EXACT, KT, write_dhdl
from jostle import Simulation, load_deck
from jostle.jobs.windows import window_deck
from namd_files import FEP, MARKS, WINDOWS, needs_tcl, write_deck, write_pdb
from springs import SPRINGS, write_springs

EXAMPLE = Path(__file__).parents[1] / "examples" / "ethanol"
# Eight springs of no length become four times as stiff, which costs 3/2 kT ln 4 each.
STIFFENED = SPRINGS * 1.5 * KT * np.log(4)


@pytest.fixture
def jostle(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    write_springs()
    return functools.partial(call, capfd, "free-energy")


@pytest.fixture
def made(monkeypatch):
    """The simulations that the command makes."""
    simulations = []

    def make(*settings, **options):
        simulations.append(Simulation(*settings, **options))
        return simulations[-1]

    monkeypatch.setattr("jostle.cli.job.Simulation", make)
    return simulations


def result(outcome):
    assert outcome.status == 0, outcome.stderr
    return json.loads(outcome.stdout)


def samples(prefix, number):
    return np.loadtxt(f"{prefix}.{number:02}.dhdl.xvg", comments=["#", "@"])


def test_springs_have_their_free_energy(jostle, made, device):
    pytest.importorskip("pymbar")
    found = result(jostle(*DECK, "--device", device, "--steps", "6000", "--at-once", "1", "--json"))
    assert found["method"] == "MBAR" and len(found["states"]) == 5
    assert abs(found["delta_g"] - STIFFENED) < 3 * found["error"] < 1.5
    assert Path(found["plot"]).read_bytes().startswith(b"\x89PNG")
    assert len(made) == 1
    for again in (jostle(*DECK, "--steps", "6000", "--resume", "--json"), jostle(".", "--json")):
        assert result(again)["estimates"] == found["estimates"]
    assert len(made) == 1


@pytest.mark.parametrize("masses", ["0 0 0 0 0", "0 0 0 0 1"])
def test_a_window_is_the_same_alone_as_after_others(jostle, device, masses):
    set_keywords(mass_lambdas=masses)
    run = [*DECK, "--device", device, "--json"]
    assert len(result(jostle(*run, "--run-only"))["windows"]) == 5
    alone = result(jostle(*run, "--windows", "3-4", "-o", "alone"))["windows"]
    assert [(each["number"], each["files"]) for each in alone] == [
        (3, ["alone.03.dhdl.xvg"]),
        (4, ["alone.04.dhdl.xvg"]),
    ]
    for number in (3, 4):
        assert samples("alone", number) == pytest.approx(samples("run", number), abs=0.01)


def test_windows_have_their_own_noise(jostle):
    set_keywords(bonded_lambdas="0 0.0001")
    assert jostle(*DECK, "--run-only").status == 0
    first, second = (samples("run", number)[:, 1] for number in (0, 1))
    assert first[0] == pytest.approx(second[0]) and np.abs(first - second).max() > 10


def test_calculations_with_adjacent_seeds_share_no_noise(jostle):
    seeds = []
    for seed in (1, 2):
        set_keywords(ld_seed=seed)
        deck = load_deck("run.mdp", "topol.top", "conf.gro")
        seeds += [window_deck(deck, n).dynamics.seed for n in range(len(deck.windows))]
    assert len(set(seeds)) == len(seeds) > 2 and seeds[0] == 1


def test_stopping_and_resuming_repeat_nothing(jostle, monkeypatch):
    run = [*DECK, "--run-only", "--deterministic", "--windows", "0-2"]
    assert jostle(*run, "-o", "whole").status == 0
    with monkeypatch.context() as patch:
        patch.setattr(
            "jostle.cli.progress.ProgressDisplay.on_progress",
            lambda _, done, steps: done == steps and signal.raise_signal(signal.SIGUSR1),
        )
        outcome = jostle(*run)
    assert outcome.status == 128 + signal.SIGUSR1 and "go on with window 1" in outcome.stderr
    finished = Path("run.00.dhdl.xvg").stat().st_mtime_ns
    statuses = [jostle(*run, "--resume", "--max-hours", "0").status for _ in range(4)]
    assert statuses == [75, 75, 75, 0]
    assert Path("run.00.dhdl.xvg").stat().st_mtime_ns == finished
    for number in range(3):
        assert np.array_equal(samples("run", number), samples("whole", number))


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"free_energy": "no"}, [], "no series of states"),
        ({"integrator": "steep"}, [], "A minimisation samples no free energy"),
        ({"integrator": "md"}, [], "needs a thermostat"),
        ({"nstdhdl": 0}, [], "writes no dhdl.xvg"),
        ({}, ["--windows", "3-999999999"], "states are 0 to 4"),
        ({}, ["--windows", "3-1"], "Cannot read --windows"),
        ({}, ["--discard", "0.1"], "--discard has no use"),
        ({}, ["-o", "nowhere/"], "no folder nowhere"),
    ],
)
def test_refusals_come_before_any_run(jostle, made, changes, options, message):
    set_keywords(**changes)
    outcome = jostle(*DECK, "--run-only", *options)
    assert outcome.status == 2 and message in outcome.stderr
    assert not made


def test_without_pymbar_only_running_is_possible(jostle, made, monkeypatch):
    monkeypatch.setitem(sys.modules, "pymbar", None)
    outcome = jostle(*DECK)
    assert outcome.status == 2 and "'.[free-energy]'" in outcome.stderr and not made
    assert jostle(*DECK, "--windows", "0").status == 0


def test_results_are_analysed_alone(jostle):
    pytest.importorskip("pymbar")
    paths = list(map(str, write_dhdl(".", count=200)))
    outcome = jostle(*paths, "--plot", "overlap.svg")
    words = next(line for line in outcome.stdout.splitlines() if line.startswith("ΔG")).split()
    assert abs(float(words[1]) - EXACT) < 3 * float(words[3]) < 2
    assert all(text in outcome.stdout for text in ("0 to 8", "8 to 12", "BAR", "TI"))
    assert Path("overlap.svg").exists()
    assert "--steps has no use" in jostle(*paths, "--steps", "5").stderr
    assert "only one state" in jostle(paths[0], "--allow-partial").stderr
    assert "not a dhdl.xvg file" in jostle(paths[0], "run.mdp").stderr


@pytest.mark.slow
@needs_tcl
def test_a_namd_script_by_fep_and_by_integration(jostle):
    pytest.importorskip("pymbar")
    write_pdb(Path("marks.pdb"), betas=MARKS)
    loop = "windows {0 0.25 0.5 0.75 1} 400"
    for kind, method in (("fep", "BAR"), ("ti", "TI")):
        settings = FEP | {"alchType": kind, "alchEquilSteps": 100}
        settings |= {"alchLambda": None, "alchLambda2": None}
        deck = write_deck(Path(), WINDOWS, loop, **settings)
        run = [str(deck), "--device", "cpu", "--threads", "1", "-o", kind, "--json"]
        found = result(jostle(*run))
        assert (found["method"], found["temperature"]) == (method, 310)
        assert [state["lambdas"][0] for state in found["states"]] == [0, 0.25, 0.5, 0.75, 1]
        for again in ([*run, "--resume"], [f"{kind}.{kind}", "--temperature", "310", "--json"]):
            assert result(jostle(*again))["estimates"] == found["estimates"]
    assert "loops over its own windows" in jostle(*run, "--windows", "1").stderr


def test_the_example_is_safe_to_start():
    deck = load_deck(*(EXAMPLE / name for name in ("run.mdp", "topol.top", "conf.gro")))
    assert [(each.lj, each.coulomb) for each in deck.windows[::13]] == [(0, 0), (1, 1)]
    assert deck.system.charges.sum() == pytest.approx(0, abs=1e-9)
    assert np.diag(deck.system.box.vectors).min() > 2 * deck.nonbonded.cutoff + 0.3

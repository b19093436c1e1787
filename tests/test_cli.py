"""The commands as a user or a script meets them: their output, their files and their status."""

import functools
import json
import math
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import namd_files
from command_line import DECK, call, column, set_keywords
from jostle import __version__, load_checkpoint
from jostle.cli.messages import print_json
from jostle.cli.progress import ProgressDisplay
from jostle.cli.salt_water.deck import ION_PAIRS, OXYGENS, WATERS, write_deck
from jostle.formats.gro import read_gro
from jostle.output import EnergyWriter

ATOMS = 3 * WATERS + 2 * ION_PAIRS
INPUTS = {"run.mdp", "topol.top", "conf.gro"}
OUTPUTS = {"run.log", "run.csv", "run.edr", "run.gro", "run.checkpoint", "run.previous.checkpoint"}
FLEXIBLE_WATER = """\
[ bonds ]
1 2 1 0.1 400000
1 3 1 0.1 400000
[ angles ]
2 1 3 1 109.47 400
"""


@pytest.fixture
def jostle(tmp_path, monkeypatch, capfd):
    """Run commands beside a deck for salt water. What would be a traceback fails the test."""
    write_deck(tmp_path, steps=20)
    monkeypatch.chdir(tmp_path)
    set_keywords(nstcalcenergy=10, nstenergy=10, nstlog=20, nstxout_compressed=0)
    return functools.partial(call, capfd)


def edit(name, pattern, replacement):
    text, count = re.subn(pattern, replacement, Path(name).read_text(), count=1)
    assert count == 1
    Path(name).write_text(text)


def new_files():
    return {path.name for path in Path().iterdir()} - INPUTS


def log_text():
    return Path("run.log").read_text(encoding="utf-8")


def strict_json(text):
    return json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


def assert_refused(outcome, *phrases):
    assert (outcome.status, outcome.stdout) == (2, "")
    for phrase in phrases:
        assert phrase in outcome.stderr
    assert new_files() == set()


def test_help_does_not_import_the_engine():
    command = [sys.executable, "-X", "importtime", "-m", "jostle", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(name in process.stdout for name in ("run", "energy", "info", "demo"))
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "jostle.cli.run" in imported
    assert not imported & {"jostle.simulation", "scipy", "matplotlib", "mdtraj", "cupy"}


def test_version(jostle):
    assert jostle("--version") == (0, f"jostle {__version__}\n", "")


def test_info_lists_both_kinds_of_device(jostle):
    outcome = jostle("info")
    assert outcome.status == 0
    assert "cpu" in outcome.stdout.lower()
    assert "cuda" in outcome.stdout.lower()


def test_run_prints_one_json_object_that_agrees_with_its_files(jostle):
    outcome = jostle("run", *DECK, "--steps", "40", "--no-tune", "--json")
    assert outcome.status == 0
    result = strict_json(outcome.stdout)
    assert set(result) == {"steps", "us_per_step", "ns_per_day", "temperature", "pressure", "drift"}
    assert result["steps"] == 40
    assert result["ns_per_day"] * result["us_per_step"] == pytest.approx(0.002 * 86_400e3)
    assert new_files() == OUTPUTS
    assert column("run.csv", "step") == [0, 10, 20, 30, 40]
    assert result["temperature"] == pytest.approx(np.mean(column("run.csv", "temperature (K)")))
    assert result["pressure"] == pytest.approx(np.mean(column("run.csv", "pressure (bar)")))


def test_a_run_of_no_steps_has_no_speed(jostle):
    result = strict_json(jostle("run", *DECK, "--steps", "0", "--json").stdout)
    assert (result["steps"], result["ns_per_day"], result["drift"]) == (0, None, None)


def test_json_has_null_for_numbers_that_are_not_finite(capfd):
    print_json({"terms": {"bond": math.inf}, "virial": [[np.float64("nan"), 1.5]]})
    assert strict_json(capfd.readouterr().out) == {"terms": {"bond": None}, "virial": [[None, 1.5]]}


def test_run_summarises_and_logs(jostle):
    edit("topol.top", r"CL  1  -1.0", "CL  1  -0.5")
    set_keywords(ns_type="grid")
    outcome = jostle("run", *DECK, "--steps", "25")
    assert outcome.status == 0
    assert "ns/day" in outcome.stdout
    assert all(name in outcome.stdout for name in OUTPUTS - {"run.previous.checkpoint"})
    log = log_text()
    assert log.startswith(f"Jostle {__version__}\n")
    assert re.findall(r"(?m)^Step (\d+),", log) == ["0", "20", "25"]
    assert len(re.findall("ns.type", log)) == 1
    for text in (log, outcome.stderr):
        assert len(re.findall(r"Warning: .*net charge", text)) == 1


def test_trajectories_read_back_with_their_times_cells_and_units(jostle):
    mdtraj = pytest.importorskip("mdtraj")
    set_keywords(nstxout_compressed=10, nstxout=20, nstvout=20, nstfout=20, tinit=3)
    Path("results").mkdir()
    assert jostle("run", *DECK, "--steps", "40", "-o", "results/v1.2").status == 0

    compressed = mdtraj.load("results/v1.2.xtc", top="conf.gro")
    full = mdtraj.load("results/v1.2.trr", top="conf.gro")
    final = read_gro("results/v1.2.gro")
    np.testing.assert_allclose(compressed.time, column("results/v1.2.csv", "time (ps)"), rtol=1e-6)
    np.testing.assert_allclose(full.time, [3.0, 3.04, 3.08], rtol=1e-6)
    volumes = column("results/v1.2.csv", "volume (nm^3)")
    assert volumes[-1] != volumes[0]
    np.testing.assert_allclose(compressed.unitcell_volumes, volumes, rtol=1e-5)
    np.testing.assert_allclose(compressed.xyz[::2], full.xyz, rtol=0, atol=6e-4)
    np.testing.assert_allclose(final.positions, full.xyz[-1], rtol=0, atol=6e-4)
    bonds = full.xyz[:, OXYGENS + 1] - full.xyz[:, OXYGENS]
    np.testing.assert_allclose(np.linalg.norm(bonds, axis=2), 0.1, atol=1e-5)

    assert jostle("energy", *DECK, "--tuned", "--forces", "forces.npy").status == 0
    with mdtraj.open("results/v1.2.trr") as file:
        *_, velocities, forces = file._read(3, None, get_velocities=True, get_forces=True)
    np.testing.assert_allclose(velocities[-1], final.velocities, rtol=0, atol=6e-5)
    np.testing.assert_allclose(forces[0], np.load("forces.npy"), rtol=1e-4, atol=0.1)


@pytest.mark.parametrize(("for_energy", "for_run"), [(["--tuned"], []), ([], ["--no-tune"])])
def test_energy_gives_the_first_step_of_a_run(jostle, for_energy, for_run):
    outcome = jostle("energy", *DECK, *for_energy, "--json", "--forces", "forces.out")
    assert outcome.status == 0
    assert new_files() == {"forces.out"}
    assert np.load("forces.out").shape == (ATOMS, 3)
    result = strict_json(outcome.stdout)
    assert set(result) == {"potential", "terms", "virial"}
    assert np.shape(result["virial"]) == (3, 3)
    assert result["potential"] == pytest.approx(sum(result["terms"].values()))

    printed = jostle("energy", *DECK, *for_energy).stdout
    table = dict(re.findall(r"(?m)^(\w+) +(-?[\d.]+) *$", printed))
    jostle("run", *DECK, *for_run, "--steps", "0")
    assert ("PME is tuned" in Path("run.log").read_text()) == bool(for_energy)
    for name, value in [*result["terms"].items(), ("potential", result["potential"])]:
        assert float(table[name]) == pytest.approx(value, abs=0.05)
        assert column("run.csv", f"{name} (kJ/mol)") == [pytest.approx(value, abs=0.05)]


def test_timings_go_to_the_log_and_leave_the_json_alone(jostle):
    outcome = jostle("run", *DECK, "--timings", "--json")
    assert strict_json(outcome.stdout)["steps"] > 0
    for text in (outcome.stderr, Path("run.log").read_text()):
        assert re.search(r"(?s)pairs +[\d.]+ µs/step.*pair-slot fill.*list memory", text)


def test_a_second_run_keeps_the_first_and_its_own_input(jostle):
    jostle("run", *DECK)
    first = {name: Path(name).read_bytes() for name in ("run.log", "run.csv", "run.gro")}
    outcome = jostle("run", *DECK, "-c", str(Path("run.gro").resolve()))
    assert outcome.status == 0
    assert "run.out.gro" in outcome.stderr
    assert Path("run.gro").read_bytes() == first["run.gro"]
    assert Path("run.backup1.log").read_bytes() == first["run.log"]
    assert Path("run.backup1.csv").read_bytes() == first["run.csv"]
    assert len(read_gro("run.out.gro").positions) == ATOMS


def test_a_prefix_that_is_a_folder_takes_the_decks_stem(jostle):
    Path("results").mkdir()
    jostle("run", *DECK, "--steps", "0", "-o", "results/")
    assert {path.name for path in Path("results").iterdir()} == OUTPUTS


@pytest.mark.parametrize("command", ["run", "energy"])
@pytest.mark.parametrize(
    ("name", "pattern", "replacement", "phrases"),
    [
        ("topol.top", r"-0\.8476", "[bold]", ["topol.top:", "[bold]"]),
        ("conf.gro", r"(?s)\n  100SOL.*", "\n", ["conf.gro"]),
        ("run.mdp", "rcoulomb", "rcoloumb", ["run.mdp:", "rcoloumb"]),
        ("topol.top", f"SOL  {WATERS}", f"SOL  {WATERS - 1}", ["conf.gro", "atoms"]),
    ],
    ids=["malformed topology", "truncated coordinates", "unknown keyword", "atom counts"],
)
def test_a_bad_file_is_named(jostle, command, name, pattern, replacement, phrases):
    edit(name, pattern, replacement)
    assert_refused(jostle(command, *DECK, "--json"), "Error: ", *phrases)


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (["run", "run.mdp"], "-p"),
        (["run", *DECK, "-c", "absent.gro"], "absent.gro"),
        (["run", *DECK, "-o", "absent/run"], "no folder absent"),
        (["run", *DECK, "-o", "x" * 300], "too long"),
        (["run", *DECK, "--steps", "-1"], "steps"),
        (["run", *DECK, "--max-hours", "nan"], "max-hours"),
        (["run", *DECK, "--checkpoint-minutes", "-1"], "checkpoint-minutes"),
        (["run", *DECK, "--device", "abacus"], "abacus"),
        (["run", *DECK, "--device", "cuda:99"], "Error: "),
        (["run", *DECK, "--precision", "half"], "half"),
        (["energy", *DECK, "--forces", "absent/forces.npy"], "no folder absent"),
        (["energy", *DECK, "--forces", "conf.gro"], "is an input"),
        (["demo", "conf.gro"], "Cannot make this folder"),
    ],
)
def test_a_bad_argument_is_refused_before_anything_is_written(jostle, arguments, phrase):
    assert_refused(jostle(*arguments), phrase)


def test_an_endless_deck_needs_a_number_of_steps(jostle):
    set_keywords(nsteps=-1)
    assert_refused(jostle("run", *DECK), "--steps")


def test_a_blow_up_is_explained_and_leaves_the_last_good_state(jostle):
    edit("topol.top", r"\[ settles \]\n.*\n", FLEXIBLE_WATER)
    set_keywords(dt=0.01)
    Path("run.gro").write_text("from an earlier run")
    outcome = jostle("run", *DECK, "--steps", "1000", "--json", "--maxwarn", "2")
    assert (outcome.status, outcome.stdout) == (1, "")
    for text in (outcome.stderr, log_text()):
        assert re.search(r"(Error|Stopped): .*step", text)
        assert "run.failed.gro" in text
    assert {"run.failed.gro", "run.failed.checkpoint", "run.backup1.gro"} < new_files()
    assert "run.gro" not in new_files()
    assert load_checkpoint("run.checkpoint").step == 0
    exact = load_checkpoint("run.failed.checkpoint")
    assert f"at step {exact.step}, is in" in outcome.stderr
    velocities = read_gro("run.failed.gro").velocities
    np.testing.assert_allclose(velocities, exact.velocities, rtol=0, atol=6e-5)
    saved = read_gro("run.failed.gro").positions
    assert np.linalg.norm(saved[OXYGENS + 1] - saved[OXYGENS], axis=1).max() < 0.2


def test_running_out_of_memory_fails_with_a_message(jostle, monkeypatch):
    def fail(*arguments):
        raise MemoryError

    monkeypatch.setattr(EnergyWriter, "on_energies", fail)
    outcome = jostle("run", *DECK)
    assert (outcome.status, outcome.stdout) == (1, "")
    assert "Out of memory" in outcome.stderr


def test_progress_off_a_terminal_is_a_few_plain_lines(capfd):
    second = 0
    with ProgressDisplay(clock=lambda: second) as display:
        display.begin(0.002)
        for second in range(100):
            display.on_progress(1000 * second, 4_000_000)
    assert capfd.readouterr().err.splitlines() == [
        "step 5,000 of 4,000,000, 172.8 ns/day, 1:06:35 left",
        "step 15,000 of 4,000,000, 172.8 ns/day, 1:06:25 left",
        "step 35,000 of 4,000,000, 172.8 ns/day, 1:06:05 left",
        "step 75,000 of 4,000,000, 172.8 ns/day, 1:05:25 left",
    ]


def test_energy_of_a_namd_deck_has_namds_columns(jostle):
    Path("deck").mkdir()
    deck = [str(namd_files.write_deck(Path("deck"), "minimize 100", "cutoff 8")), *DECK[5:]]
    result = strict_json(jostle("energy", *deck, "--json").stdout)
    columns = dict(re.findall(r"(?m)^([A-Z]+) +(-?[\d.]+) *$", jostle("energy", *deck).stdout))
    assert " ".join(columns) == "BOND ANGLE DIHED IMPRP ELECT VDW BOUNDARY MISC POTENTIAL"
    coulomb = sum(value for name, value in result["terms"].items() if "coulomb" in name)
    assert float(columns["ELECT"]) == pytest.approx(coulomb / 4.184, abs=1e-4)
    assert float(columns["POTENTIAL"]) == pytest.approx(result["potential"] / 4.184, abs=1e-4)
    outcome = jostle("run", *deck)
    assert outcome.status == 2
    assert "a.conf:10: cutoff cannot be changed" in outcome.stderr
    assert "names its own files" in jostle("energy", *deck, "-p", "topol.top").stderr


def test_energy_gives_the_interaction_of_two_groups(jostle):
    namd_files.write_pdb(Path("groups.pdb"), occupancies=[1, 1, 1, 1, 2, 2, 2])
    groups = "pairInteractionFile groups.pdb; pairInteractionGroup1 1; pairInteractionGroup2 2"
    deck = [str(namd_files.write_deck(Path(), groups, pairInteraction="on")), *DECK[5:]]
    charges, positions = namd_files.CHARGES, namd_files.POSITIONS
    r = np.linalg.norm(positions[:4, None] - positions[4:], axis=2)
    expected = 332.0636 * charges[:4] @ ((1 - r**2 / 81) ** 2 / r) @ charges[4:]
    between = strict_json(jostle("energy", *deck, "--json").stdout)["interactions"]["group1-group2"]
    assert between["coulomb_short_range"] == pytest.approx(4.184 * expected, abs=1e-3)
    printed = re.search(r"NAMD's group1-group2.*\nELECT +(\S+)", jostle("energy", *deck).stdout)
    assert float(printed[1]) == pytest.approx(expected, abs=3e-4)
    assert "cannot be run" in jostle("run", *deck).stderr


@pytest.mark.parametrize(
    ("name", "arguments", "prefix"),
    [("out", [], "deck/out"), ("absent/out", [], "a"), ("absent/out", ["-o", "mine"], "mine")],
)
def test_a_namd_deck_names_its_outputs_where_it_can(jostle, name, arguments, prefix):
    Path("deck").mkdir()
    deck = namd_files.write_deck(Path("deck"), "run 20", outputName=name, outputEnergies=10)
    outcome = jostle("run", str(deck), *DECK[5:], *arguments)
    assert outcome.status == 0
    assert column(f"{prefix}.csv", "step") == [0, 10, 20]
    assert ("cannot be written" in outcome.stderr) == (prefix == "a")


def test_exec_needs_the_option(jostle):
    if not shutil.which("tclsh"):
        pytest.skip("no tclsh")
    deck = [str(namd_files.write_deck(Path(), "seed [exec echo 7]")), *DECK[5:]]
    outcome = jostle("energy", *deck)
    assert outcome.status == 2
    assert "--allow-exec" in outcome.stderr
    assert jostle("run", *deck, "--allow-exec").status == 0
    assert re.search(r"seed +7\n", Path("a.log").read_text(encoding="utf-8"))

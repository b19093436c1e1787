"""`jostle run` is killed, stopped, starved of disk and resumed, and loses nothing."""

import functools
import json
import random
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import namd_files
from command_line import DECK, call, column, set_keywords
from jostle import load_checkpoint
from jostle.cli.salt_water.deck import WATERS, write_deck
from jostle.decks.namd.tcl import interpreters
from jostle.jobs.lock import hold_prefix

TUNED = ["run", *DECK, "--deterministic"]
RUN = [*TUNED, "--no-tune"]
RESUME = [*RUN, "--resume"]
COMPARED = (".csv", ".edr", ".trr", ".gro")


@pytest.fixture
def jostle(tmp_path, monkeypatch, capfd):
    write_deck(tmp_path, steps=60)
    monkeypatch.chdir(tmp_path)
    keep_waters(100)
    set_keywords(nstcalcenergy=20, nstenergy=20, nstlog=20, nstxout=20, nstxout_compressed=0)
    return functools.partial(call, capfd)


def keep_waters(count):
    """Thin the deck out, for speed."""
    title, _, *atoms, box = Path("conf.gro").read_text().splitlines()
    del atoms[3 * count : 3 * WATERS]
    Path("conf.gro").write_text("\n".join([title, str(len(atoms)), *atoms, box, ""]))
    topology = Path("topol.top")
    topology.write_text(topology.read_text().replace(f"SOL  {WATERS}", f"SOL  {count}"))


@contextmanager
def child(*arguments):
    with subprocess.Popen(
        [sys.executable, "-m", "jostle", *arguments],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        # A shell starts background jobs with this signal ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(process, condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.002)


def files():
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in Path().iterdir()}


def assert_equals_whole(endings=COMPARED):
    for ending in endings:
        assert Path(f"run{ending}").read_bytes() == Path(f"whole{ending}").read_bytes(), ending
    resumed, whole = load_checkpoint("run.checkpoint"), load_checkpoint("whole.checkpoint")
    np.testing.assert_array_equal(resumed.positions, whole.positions)
    np.testing.assert_array_equal(resumed.velocities, whole.velocities)


def test_a_run_in_parts_equals_the_whole_bit_for_bit(jostle):
    pytest.importorskip("mdtraj")
    set_keywords(nstxout_compressed=50, nstxout=100, nstenergy=100, nstlog=100)
    assert jostle(*TUNED, "--steps", "500", "-o", "whole").status == 0
    for steps in (0, 137, 250, 300, 500):
        outcome = jostle(*TUNED, "--resume", "--steps", str(steps), "--json")
        assert json.loads(outcome.stdout)["steps"] == steps
        assert ("starts afresh" in outcome.stderr) == (steps == 0)
    assert column("run.csv", "step") == [0, 100, 200, 300, 400, 500]
    assert_equals_whole([*COMPARED, ".xtc"])


def test_drawn_seeds_are_resumed_too(jostle):
    set_keywords(gen_seed=-1, ld_seed=-1)
    assert jostle(*RUN, "--max-hours", "0").status == 75
    Path("copy").mkdir()
    for path in Path().glob("run.*"):
        shutil.copy(path, "copy")
    assert jostle(*RESUME).status == jostle(*RESUME, "-o", "copy/run").status == 0
    assert column("run.csv", "step") == [0, 20, 40, 60]
    assert Path("run.trr").read_bytes() == Path("copy/run.trr").read_bytes()


def test_what_cannot_be_resumed_is_left_alone(jostle):
    jostle(*RUN, "--steps", "7")
    set_keywords(ref_t=310)
    before = files()
    outcome = jostle(*RESUME)
    assert outcome.status == 2
    assert "another deck: for the temperature, it has 298.15 K and this one 310 K" in outcome.stderr
    assert "would replace the checkpoint" in jostle(*RUN, "-c", "run.checkpoint").stderr
    assert files() == before

    set_keywords(ref_t=298.15)
    before = files()
    outcome = jostle(*RESUME, "--steps", "7", "--json")
    assert (outcome.status, json.loads(outcome.stdout)["steps"]) == (0, 7)
    assert "already finished" in outcome.stderr
    assert files() == before

    Path("run.checkpoint").write_bytes(b"")
    Path("run.previous.checkpoint").write_bytes(before["run.checkpoint"][0][:-1])
    before = files()
    outcome = jostle(*RESUME)
    assert outcome.status == 2
    assert "run.checkpoint: The checkpoint is cut short" in outcome.stderr
    assert files() == before


def test_a_truncated_checkpoint_falls_back_to_the_previous_one(jostle):
    jostle(*RUN, "-o", "whole")
    jostle(*RUN, "--steps", "20")
    jostle(*RESUME, "--steps", "45")
    path = Path("run.checkpoint")
    path.write_bytes(path.read_bytes()[:5000])
    outcome = jostle(*RESUME)
    assert "falls back to run.previous.checkpoint" in outcome.stderr
    assert "Resuming at step 20 " in outcome.stderr
    assert_equals_whole()


@pytest.mark.parametrize(
    ("name", "limit", "keywords"),
    [("run.trr", 170_000, {"nstxout": 1}), ("run.checkpoint", 15_000, {"nstxout": 0})],
)
def test_a_full_disk_is_named_and_loses_nothing(jostle, name, limit, keywords):
    set_keywords(**keywords)
    jostle(*RUN, "-o", "whole")
    jostle(*RUN, "--steps", "7")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limits[1]))
    try:
        outcome = jostle(*RESUME, "--checkpoint-minutes", "0", "--json")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (outcome.status, outcome.stdout) == (1, "")
    assert f"Error: {name}: File too large" in outcome.stderr
    assert load_checkpoint("run.checkpoint").step >= (30 if name == "run.trr" else 7)
    assert jostle(*RESUME).status == 0
    assert_equals_whole(COMPARED if name == "run.trr" else [".csv", ".edr"])


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGUSR1"])
def test_a_signal_checkpoints_and_stops(jostle, monkeypatch, name):
    number = signal.Signals[name]
    monkeypatch.setattr(
        "jostle.cli.progress.ProgressDisplay.on_progress",
        lambda display, done, steps: done == 40 and signal.raise_signal(number),
    )
    former = signal.signal(number, signal.SIG_DFL)
    try:
        outcome = jostle(*RUN, "--json")
    finally:
        assert signal.signal(number, former) == signal.SIG_DFL
    assert (outcome.status, outcome.stdout) == (128 + number, "")
    for text in (outcome.stderr, Path("run.log").read_text()):
        assert "With --resume, the run goes on from step 40." in text
    assert load_checkpoint("run.checkpoint").step == 40
    assert Path("run.gro").exists() == (name == "SIGINT")


def test_a_second_job_on_the_prefix_is_refused(jostle):
    with hold_prefix("run"):
        before = files()
        for command in (RUN, RESUME):
            outcome = jostle(*command)
            assert outcome.status == 2
            assert "Another run is writing to run.*" in outcome.stderr
        assert files() == before
    assert not Path("run.lock").exists()


@pytest.mark.slow
def test_a_process_holds_its_prefix_until_it_is_terminated(jostle):
    with child(*RUN, "--steps", "1000000") as process:
        wait_for(process, Path("run.checkpoint").exists)
        assert jostle(*RESUME).status == 2
        process.terminate()
        assert process.wait(timeout=120) == 143
    assert load_checkpoint("run.checkpoint").step > 0
    assert not [*Path().glob("*backup*"), *Path().glob("*.lock")]


def test_a_stage_starts_from_the_checkpoint_of_the_last(jostle):
    jostle(*RUN, "--steps", "20")
    set_keywords(gen_vel="no", continuation="yes")
    assert jostle(*RUN, "-c", "run.checkpoint", "-o", "next", "--steps", "0").status == 0
    for heading in ("potential (kJ/mol)", "kinetic (kJ/mol)", "volume (nm^3)"):
        assert column("next.csv", heading) == [pytest.approx(column("run.csv", heading)[-1], 2e-5)]


def test_a_tcl_script_is_resumed_in_its_loop(jostle):
    if not interpreters():
        pytest.skip("no Tcl")
    loop = "foreach t {100 200 300} {langevinTemp $t; reinitvels $t; run 30}"
    settings = {"langevin": "on", "langevinTemp": 50, "langevinDamping": 5, "seed": 1}
    intervals = {"outputEnergies": 10, "DCDfreq": 20}
    deck = namd_files.write_deck(Path(), "minimize 20", loop, **settings, **intervals)
    command = ["run", str(deck), *RUN[6:], "-o"]
    assert jostle(*command, "whole").status == 0
    statuses = [jostle(*command, "run", "--max-hours", "0").status]
    while statuses[-1] == 75 and len(statuses) < 20:
        statuses.append(jostle(*command, "run", "--resume", "--max-hours", "0").status)
    assert statuses[-1] == 0 and len(statuses) > 4
    assert_equals_whole([".csv", ".dcd", ".coor", ".vel"])


@pytest.mark.parametrize("kills", [2, pytest.param(20, marks=pytest.mark.slow)])
def test_kills_at_random_moments_lose_nothing(jostle, kills):
    def saved_step():
        paths = filter(Path.exists, map(Path, ["run.checkpoint", "run.previous.checkpoint"]))
        return max((load_checkpoint(path).step for path in paths), default=-1)

    def log_time():
        return Path("run.log").exists() and Path("run.log").stat().st_mtime_ns

    # Writing takes much of the time, so that kills land in it.
    set_keywords(nsteps=10**6, nstxout=5, nstcalcenergy=5, nstenergy=5)
    generator, steps = random.Random(kills), []
    for _ in range(kills):
        began = log_time()
        with child(*RESUME, "--checkpoint-minutes", "0") as process:
            wait_for(process, lambda began=began: log_time() != began)
            time.sleep(generator.uniform(0, 0.05 * kills))
        assert process.returncode == -signal.SIGKILL
        steps.append(saved_step())
    assert steps == sorted(steps) and len(set(steps)) > kills // 4
    length = ["--steps", str(steps[-1] + 33)]
    assert jostle(*RESUME, *length).status == jostle(*RUN, *length, "-o", "whole").status == 0
    assert_equals_whole()
    print("The kills left checkpoints at", steps)


@pytest.mark.parametrize("group", ["Shifted", "Fewer"])
def test_a_trajectory_is_not_continued_with_other_atoms(jostle, group):
    pytest.importorskip("mdtraj")
    Path("a.ndx").write_text("[ First ]\n1 2 3\n[ Shifted ]\n4 5 6\n[ Fewer ]\n1 2\n")
    set_keywords(nstxout_compressed=5, compressed_x_grps="First")
    assert jostle(*RUN, "-n", "a.ndx", "--steps", "7").status == 0
    set_keywords(compressed_x_grps=group)
    before = files()
    outcome = jostle(*RESUME, "-n", "a.ndx")
    assert outcome.status == 2
    assert "run.xtc: This trajectory cannot be continued: it holds 3 atoms" in outcome.stderr
    assert files() == before


def test_changed_physics_is_refused_by_name(jostle):
    jostle(*RUN, "--steps", "7")
    deck = Path("run.mdp").read_text()
    for keywords, phrase in [
        ({"ref_p": 1000}, "barostat pressure, it has 1 and this one 1000"),
        ({"rvdw": 0.8, "rcoulomb": 0.8}, "lennard jones cutoff"),
        ({"vdw_modifier": "none"}, "lennard jones modifier"),
        ({"energygrps": "Water"}, "energy groups, it has none and this one Water"),
    ]:
        Path("run.mdp").write_text(deck)
        set_keywords(**keywords)
        before = files()
        outcome = jostle(*RESUME)
        assert outcome.status == 2
        assert phrase in outcome.stderr
        assert files() == before


def test_a_blow_up_in_the_first_batch_leaves_the_first_energies(jostle):
    set_keywords(dt=0.05, pcoupl="no", gen_temp=1)
    outcome = jostle(*RUN, "--maxwarn", "1")
    assert "The last good state, at step 0," in outcome.stderr
    assert column("run.csv", "step") == [0]


def test_grompps_flag_for_a_state_points_to_ours(jostle):
    outcome = jostle(*RUN, "-t", "npt.cpt")
    assert outcome.status == 2
    assert "PREFIX.checkpoint" in outcome.stderr


def test_a_summary_of_a_part_says_so(jostle):
    assert "figures cover" not in jostle(*RUN, "--steps", "20").stdout
    for text in (jostle(*RESUME).stdout, Path("run.log").read_text()):
        assert "the last 40 steps of dynamics" in text

"""Ensembles from the command line: on threads, and on real MPI ranks."""

import functools
import json
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import ranks
from command_line import DECK, call, column, set_keywords
from jostle.backends.binding import Binding
from jostle.cli.progress import Share
from jostle.jobs.checkpoints import Checkpoints, load_checkpoint
from jostle.replicas.lanes import plan_lanes, share_of
from jostle.replicas.throughput import total_ns_per_day
from namd_files import needs_tcl, write_deck
from springs import write_springs

POTENTIAL = "potential (kJ/mol)"
LADDER = ["--temperatures", "300,360,430", "--exchange-every", "20", "--deterministic"]


@pytest.fixture
def jostle(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    write_springs()
    set_keywords(nstenergy=10)
    return functools.partial(call, capfd, "run")


def result(outcome):
    status = outcome.returncode if hasattr(outcome, "returncode") else outcome.status
    assert status == 0, outcome.stderr
    return json.loads(outcome.stdout)


def energies(prefix, count):
    return [column(f"{prefix}.{n:02}.csv", POTENTIAL) for n in range(count)]


def assert_same_files(first, second, count=3):
    endings = [f"{n:02}.{each}" for n in range(count) for each in ("csv", "dhdl.xvg", "gro")]
    for ending in [*endings, "exchanges.csv"]:
        lines = [Path(f"{each}.{ending}").read_text().splitlines() for each in (first, second)]
        assert lines[0] == lines[1], ending


def test_replicas_have_their_own_seeds_and_logs(jostle, device):
    run = [*DECK, "--device", device, "--json", "--deterministic"]
    result(jostle(*run, "-o", "plain"))
    Path("run.01.log").write_text("an earlier run's")
    found = result(jostle(*run, "--replicas", "3", "--at-once", "3"))
    result(jostle(*run, "--replicas", "3", "--at-once", "1", "-o", "queue"))
    assert [(each["prefix"], each["steps"]) for each in found["runs"]] == [
        (f"run.{n:02}", 200) for n in range(3)
    ]
    assert found["ns_per_day"] > 0
    series = energies("run", 3)
    assert series == energies("queue", 3) and series[0] == column("plain.csv", POTENTIAL)
    assert len({each[-1] for each in series}) == 3
    assert len({column(f"run.{n:02}.csv", "temperature (K)")[0] for n in range(3)}) == 3
    moved = ["Moved the existing" in Path(f"run.{n:02}.log").read_text() for n in range(3)]
    assert moved == [False, True, False]


def test_identical_replicas_are_pointed_out(jostle):
    set_keywords(integrator="md", gen_vel="no")
    assert "differ only by rounding" in jostle(*DECK, "--replicas", "2", "--steps", "0").stderr


def test_folders_and_several_decks(jostle):
    for folder, steps in (("a", 20), ("b", 30)):
        set_keywords(nsteps=steps)
        Path(folder).mkdir()
        for name in ("run.mdp", "topol.top", "conf.gro"):
            shutil.copy(name, folder)
    runs = result(jostle(*DECK, "a", "b", "--json"))["runs"]
    assert [(each["prefix"], each["steps"]) for each in runs] == [("a/run", 20), ("b/run", 30)]
    decks = ["a/run.mdp", "b/run.mdp", *DECK[1:], "--json"]
    assert "would write to run.*" in jostle(*decks).stderr
    runs = result(jostle(*decks, "-o", "x"))["runs"]
    assert [(each["prefix"], each["steps"]) for each in runs] == [("x.00", 20), ("x.01", 30)]


@needs_tcl
def test_a_namd_script_knows_its_replica_and_keeps_its_files_apart(jostle):
    commands = ["run [expr 10 * ([myReplica] + [numReplicas])]", "output kept", "run 10"]
    deck = write_deck(Path(), *commands, DCDfile="path.dcd", DCDfreq=10, outputName="out", seed=1)
    runs = result(jostle(str(deck), "+replicas", "2", "+p2", "--device", "cpu", "--json"))["runs"]
    assert [(each["prefix"], each["steps"]) for each in runs] == [("out.00", 30), ("out.01", 40)]
    for name in ("path.{}.dcd", "kept.{}.coor", "out.{}.coor"):
        assert Path(name.format("00")).read_bytes() != Path(name.format("01")).read_bytes()


def test_a_queue_of_short_jobs_loses_nothing(jostle):
    run = [*DECK, "--replicas", "3", "--at-once", "2", "--deterministic"]
    assert jostle(*run, "-o", "whole").status == jostle(*run, "--steps", "10").status == 0
    statuses = [jostle(*run, "--max-hours", "0").status]
    assert not Path("run.02.checkpoint").exists()  # the earlier ensemble's
    while statuses[-1] == 75 and len(statuses) < 9:
        statuses.append(jostle(*run, "--max-hours", "0", "--resume").status)
    assert statuses[0] == 75 and statuses[-1] == 0
    assert energies("run", 3) == energies("whole", 3)


def test_a_signal_checkpoints_every_replica(jostle, monkeypatch):
    def signal_once_all_move(self, done, steps):
        moving.add(self)
        if len(moving) == 3:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    moving = set()
    monkeypatch.setattr(Share, "on_progress", signal_once_all_move)
    outcome = jostle(*DECK, "--replicas", "3", "--at-once", "3", "--steps", "1000000000")
    assert outcome.status == 128 + signal.SIGUSR1 and outcome.stderr.count("SIGUSR1") == 1
    assert all(load_checkpoint(f"run.{n:02}.checkpoint").step > 0 for n in range(3))


def write_a_good_and_a_bad_deck():
    set_keywords(nsteps=10**9)
    shutil.copy("run.mdp", "good.mdp")
    set_keywords(dt=10)
    return ["good.mdp", *DECK, "--maxwarn", "1"]


def test_a_failure_stops_all_and_is_named(jostle):
    outcome = jostle(*write_a_good_and_a_bad_deck(), "--at-once", "2")
    assert outcome.status == 1 and outcome.stderr.count("Error") == 1
    assert "in run 1, which writes to run.*" in outcome.stderr
    assert "Another run of the ensemble failed" in Path("good.log").read_text()


def test_the_log_of_exchanges_agrees_with_the_summary(jostle, device):
    found = result(jostle(*DECK, *LADDER, "--device", device, "--json"))["exchanges"]
    table = np.genfromtxt(found["log"], delimiter=",", skip_header=1)
    walkers, tried = np.vstack([[0, 1, 2], table[:, 2:5]]), ~np.isnan(table[:, 5:])
    assert table[:, 0].tolist() == list(range(20, 200, 20))
    assert found["attempts"] == tried.sum(axis=0).tolist() == [4, 5]
    swaps = (np.diff(walkers, axis=0) != 0)[:, [0, 2]].sum(axis=0)
    assert found["acceptance"] == pytest.approx(swaps / [4, 5]) and swaps.any()
    assert found["walkers"] == walkers[-1].tolist()
    again = jostle(*DECK, *LADDER, "--resume")
    assert f"0-1: {swaps[0] / 4:.1%} of 4" in again.stdout


def test_exchange_resumes_after_stops_and_after_a_longer_length(jostle):
    assert jostle(*DECK, *LADDER, "-o", "whole").status == 0
    assert jostle(*DECK, *LADDER, "--steps", "100").status == 0
    statuses = [jostle(*DECK, *LADDER, "--resume", "--max-hours", "0").status for _ in range(5)]
    assert statuses == [75, 75, 75, 75, 0]
    assert_same_files("run", "whole")
    for options, message in [
        ([*LADDER, "--exchange-every", "40"], "every 20 steps and this one"),
        (LADDER[:2], "for the exchanges"),
    ]:
        assert message in jostle(*DECK, *options, "--resume").stderr


KILLED = """
import os, sys, time
from jostle.cli import main
from jostle.jobs.checkpoints import Checkpoints

save = Checkpoints.save

def die_once_the_others_are_ahead(self, state, *rest):
    if state.step == 100 and self.path.name == "run.01.checkpoint":
        from jostle import load_checkpoint
        while True:
            try:
                if all(load_checkpoint(f"run.0{n}.checkpoint").step == 100 for n in (0, 2)):
                    os._exit(9)
            except Exception:
                pass
            time.sleep(0.01)
    save(self, state, *rest)

Checkpoints.save = die_once_the_others_are_ahead
main(sys.argv[1:])
"""


def test_exchange_resumes_after_a_kill_between_two_checkpoints(jostle):
    assert jostle(*DECK, *LADDER, "-o", "whole").status == 0
    command = [sys.executable, "-c", KILLED, "run", *DECK, *LADDER, "--checkpoint-minutes", "0"]
    assert subprocess.run(command, capture_output=True, timeout=100).returncode == 9
    assert [load_checkpoint(f"run.0{n}.checkpoint").step for n in range(3)] == [100, 80, 100]
    outcome = jostle(*DECK, *LADDER, "--resume")
    assert outcome.status == 0 and outcome.stderr.count("Resuming at step 80") == 3
    assert_same_files("run", "whole")
    Path("run.01.checkpoint").unlink()
    Path("run.01.previous.checkpoint").unlink()
    assert "do not belong together" in jostle(*DECK, *LADDER, "--resume").stderr


def test_a_failure_among_exchanges_leaves_checkpoints_that_fit(jostle, monkeypatch):
    def fill_the_disk(self, state, *rest, save=Checkpoints.save):
        if state.step >= 100 and self.path.name == "run.02.checkpoint":
            raise OSError(28, "No space left on device")
        save(self, state, *rest)

    assert jostle(*DECK, *LADDER, "-o", "whole").status == 0
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "save", fill_the_disk)
        outcome = jostle(*DECK, *LADDER, "--checkpoint-minutes", "0")
    assert outcome.status == 1 and "in replica 2" in outcome.stderr
    assert jostle(*DECK, *LADDER, "--resume").status == 0
    assert_same_files("run", "whole")


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"integrator": "md"}, ["--exchange-every", "10"], "not valid with no thermostat"),
        ({"integrator": "md", "tcoupl": "berendsen"}, LADDER, "the Berendsen thermostat"),
        ({"integrator": "steep"}, LADDER, "needs a thermostat"),
        ({"mass_lambdas": "0 0 0 0 1"}, ["--exchange-every", "10"], "3 and 4 cannot be exchanged"),
        ({"free_energy": "no"}, ["--exchange-every", "10"], "needs several runs"),
        ({}, ["--replicas", "2", "--exchange-every", "10"], "needs states that differ"),
        ({}, ["--replicas", "2", *LADDER], "3 temperatures for 2 replicas"),
        ({}, [*LADDER, "--at-once", "2"], "Leave out --at-once"),
        ({}, ["--temperatures", "300:400"], "Cannot read --temperatures"),
        ({}, ["--temperatures", "300,nan"], "Cannot read --temperatures"),
        ({}, ["run.mdp", "--replicas", "2"], "there are several"),
        ({}, ["run.mdp", "."], "Give several decks, or else"),
        ({}, ["missing"], "no such deck or folder"),
    ],
)
def test_refusals_touch_no_file(jostle, changes, options, message):
    set_keywords(**changes)
    outcome = jostle(*DECK, *options)
    assert outcome.status == 2 and message in outcome.stderr
    assert len(list(Path().iterdir())) == 3


def test_folders_exchange_if_only_their_states_differ(jostle):
    for folder, temperature, state in (("a", 300, 0), ("b", 330, 1)):
        set_keywords(ref_t=temperature, init_lambda_state=state)
        Path(folder).mkdir()
        for name in ("run.mdp", "topol.top", "conf.gro"):
            shutil.copy(name, folder)
    run = [*DECK, "a", "b", "--exchange-every", "10", "--json"]
    found = result(jostle(*run))["exchanges"]
    assert found["log"] == "a/run.exchanges.csv" and 0 < found["acceptance"][0] < 1
    assert len({load_checkpoint(f"{folder}/run.checkpoint").seed for folder in "ab"}) == 2
    Path("b/topol.top").write_text(Path("topol.top").read_text().replace("4000", "4001"))
    assert "cannot be exchanged: for the alchemy bonded" in jostle(*run).stderr


@needs_tcl
def test_a_plain_namd_deck_is_exchanged(jostle):
    bath = {"langevin": "on", "langevinTemp": 300, "langevinDamping": 5}
    run = [str(write_deck(Path(), "run 100", **bath)), *LADDER[:4], "--device", "cpu", "--json"]
    assert result(jostle(*run))["exchanges"]["attempts"] == [2, 2]


@needs_tcl
def test_a_script_cannot_be_exchanged(jostle):
    deck = str(write_deck(Path(), "minimize 10", "run 10"))
    assert "cannot follow a script" in jostle(deck, "+replicas2", "--exchange-every", "5").stderr


def test_ranks_exchange_as_threads_do_and_resume_on_any_number(jostle):
    assert jostle(*DECK, *LADDER, "-o", "whole").status == 0
    assert jostle(*DECK, *LADDER, "--steps", "60").status == 0
    stopped = ranks.launch_jostle(2, "run", *DECK, *LADDER, "--resume", "--max-hours", "0")
    assert stopped.returncode == 75 and stopped.stderr.count("The time is up") == 1
    done = ranks.launch_jostle(4, "run", *DECK, *LADDER, "--resume", "--json")
    assert len(result(done)["runs"]) == 3 and done.stderr.count("1 of 4 are idle") == 1
    assert_same_files("run", "whole")


def test_a_failure_on_one_rank_ends_all_with_one_message(jostle):
    done = ranks.launch_jostle(2, "run", *write_a_good_and_a_bad_deck())
    assert done.returncode == 1 and done.stderr.count("Error:") == 1
    assert "in run 1" in done.stderr and "Traceback" not in done.stderr
    assert load_checkpoint("good.checkpoint").step > 0


@pytest.mark.slow
def test_windows_are_dealt_to_ranks(jostle, capfd):
    run = ["free-energy", *DECK, "--run-only", "--deterministic", "--json"]
    result(call(capfd, *run, "-o", "alone"))
    windows = result(ranks.launch_jostle(2, *run))["windows"]
    assert [each["number"] for each in windows] == list(range(5))
    assert energies("run", 5) == energies("alone", 5)


def test_lanes():
    cards, cores = [Binding("cuda:0", 4), Binding("cuda:2", 4)], [Binding("cpu", 4)]
    assert plan_lanes(cards[:1], 14, 1000, None) == cards[:1] * 7
    assert plan_lanes(cards, 5, 1000, None) == (cards * 3)[:5]
    assert plan_lanes(cards, 8, 10**6, None) == plan_lanes(cards, 8, 1000, 1) == cards
    assert plan_lanes(cores, 2, 1000, None) == [Binding("cpu", 2)] * 2
    assert plan_lanes(cores, 8, 1000, None) == [Binding("cpu", 1)] * 4
    assert plan_lanes(cores, 5, 1000, None) == cores
    assert [list(share_of(5, rank, 3)) for rank in range(3)] == [[0, 1], [2, 3], [4]]


def test_runs_in_turn_do_not_add_their_speeds():
    first, second = [(0, 0), (10, 1000)], [(10, 0), (20, 1000)]
    assert total_ns_per_day([first, second]) == pytest.approx(8640)
    assert total_ns_per_day([first, first]) == pytest.approx(2 * 8640)

"""A run loses no step to a signal, a lost file, a failed standard stream or a second job."""

import errno
import fcntl
import functools
import io
import logging
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import numpy as np
import pytest
from rich.console import Console

import namd_files
from command_line import DECK, call, column, set_keywords
from jostle import TrajectoryWriter, load_checkpoint, read_coordinates
from jostle.cli import messages
from jostle.dynamics.interrupts import STOP_SIGNALS
from jostle.jobs.stops import RunStopped, StopRequest
from jostle.output.stream import Stream
from stored_runs import call_once_at_step, copy_inputs, read_files, replace_text
from systems import argon

RUN = ["run", *DECK, "--deterministic", "--no-tune", "--steps", "160"]
RUN_SCRIPT = ["run", "a.conf", *DECK[5:]]
LADDER = ["--temperatures", "300,360", "--exchange-every", "20"]
POTENTIAL = "potential (kJ/mol)"


@pytest.fixture
def jostle(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("jostle.output.outputs._VERIFY_INTERVAL_SECONDS", 0)
    Path("out").mkdir()
    copy_inputs("exchange")
    set_keywords(nstxout=20, nstxout_compressed=20)
    return functools.partial(call, capfd)


def assert_equals_uninterrupted(jostle, *options, suffixes=(".csv", ".edr", ".xtc", ".trr")):
    assert jostle(*RUN, *options, "-o", "whole").status == 0
    for suffix in suffixes:
        assert Path(f"out/run{suffix}").read_bytes() == Path(f"whole{suffix}").read_bytes(), suffix


def remove_directory(name):
    """Rename it first, so that the writing thread cannot add a file meanwhile."""
    shutil.rmtree(Path(name).rename("removed"), ignore_errors=True)


def fail_writes(monkeypatch, pattern):
    """Make `os.pwrite` fail for the files whose paths match, as on a full disk."""

    def write(descriptor, content, offset, write=os.pwrite):
        if re.search(pattern, str(Path(f"/proc/self/fd/{descriptor}").readlink())):
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(descriptor, content, offset)

    monkeypatch.setattr(os, "pwrite", write)


@contextmanager
def redirect_descriptor(path, is_piped):
    """Do what a shell does for `> path`, or for `| cat > path`."""
    with ExitStack() as stack:
        target = stack.enter_context(Path(path).open("wb"))
        if is_piped:
            process = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=target)
            target = stack.enter_context(process).stdin
        saved = os.dup(1)
        stack.callback(os.close, saved)
        stack.callback(os.dup2, saved, 1)
        os.dup2(target.fileno(), 1)
        yield


def test_every_terminating_signal_becomes_a_stop():
    names = ["HUP", "QUIT", "USR2", "ALRM", "XCPU", "VTALRM", "PROF", "IO", "PWR", "RTMIN"]
    numbers = [*(signal.Signals[f"SIG{name}"] for name in names), signal.SIGRTMIN + 3]
    assert {signal.SIGCHLD, signal.SIGWINCH, signal.SIGTSTP}.isdisjoint(STOP_SIGNALS)
    for number in numbers:
        assert number in STOP_SIGNALS
        former, stop = signal.signal(number, signal.SIG_DFL), StopRequest()
        try:
            with stop.listening():
                signal.raise_signal(number)
        finally:
            signal.signal(number, former)
        with pytest.raises(RunStopped, match=getattr(number, "name", f"signal {number}")):
            stop.check()


def test_failed_standard_streams_do_not_end_a_run(jostle):
    """Standard output is a closed pipe, and standard error a full device."""
    read_end, write_end = os.pipe()
    os.close(read_end)
    with Path("/dev/full").open("wb") as full, os.fdopen(write_end, "wb") as pipe:
        command = [sys.executable, "-m", "jostle", *RUN]
        assert subprocess.run(command, stdout=pipe, stderr=full, timeout=300).returncode == 0
    assert load_checkpoint("run.checkpoint").step == 160


@pytest.mark.parametrize(
    "remove",
    [
        lambda: Path("out/run.xtc").unlink(),
        lambda: remove_directory("out"),
        lambda: (remove_directory("out"), Path("out").mkdir()),
        lambda: Path("out").rename("elsewhere"),
    ],
    ids=["file", "directory", "recreated directory", "renamed directory"],
)
def test_removed_outputs_are_restored_and_the_run_resumes(jostle, monkeypatch, remove):
    call_once_at_step(monkeypatch, 60, remove)
    outcome = jostle(*RUN, "-o", "out/run")
    assert outcome.status == 1
    for text in (outcome.stderr, Path("out/run.log").read_text()):
        assert "This output file was removed or renamed" in text
    assert load_checkpoint("out/run.checkpoint").step == 60
    assert jostle(*RUN, "-o", "out/run", "--resume").status == 0
    assert_equals_uninterrupted(jostle)


def test_a_file_that_is_removed_in_the_last_batch_is_noticed(jostle, monkeypatch):
    call_once_at_step(monkeypatch, 160, Path("out/run.trr").unlink)
    assert jostle(*RUN, "-o", "out/run").status == 1
    assert jostle(*RUN, "-o", "out/run", "--resume").status == 0
    assert_equals_uninterrupted(jostle)
    Path("out/run.trr").unlink()
    outcome = jostle(*RUN, "-o", "out/run", "--resume")
    assert "missing: out/run.trr" in outcome.stderr and "run.trr" not in outcome.stdout


def test_the_files_of_a_job_that_takes_the_directory_are_left_alone(jostle, monkeypatch):
    foreign = dict.fromkeys(("run.xtc", "run.checkpoint"), b"another job's " * 9)

    def take_directory():
        remove_directory("out")
        Path("out").mkdir()
        for name, content in foreign.items():
            Path("out", name).write_bytes(content)

    call_once_at_step(monkeypatch, 60, take_directory)
    outcome = jostle(*RUN, "-o", "out/run")
    assert outcome.status == 1 and "saved as out/run.recovered.checkpoint" in outcome.stderr
    assert foreign.items() <= read_files("out").items()
    for suffix in (".xtc", ".checkpoint"):
        Path(f"out/run.recovered{suffix}").replace(f"out/run{suffix}")
    assert "Resuming at step 60 " in jostle(*RUN, "-o", "out/run", "--resume").stderr
    assert_equals_uninterrupted(jostle)


def test_a_truncated_output_is_named_and_can_be_recreated(jostle, monkeypatch):
    def truncate():
        logging.getLogger("jostle").info("A record in the log waits for the writing thread.")
        os.truncate("out/run.dhdl.xvg", 0)

    call_once_at_step(monkeypatch, 80, truncate)
    outcome = jostle(*RUN, "-o", "out/run")
    assert outcome.status == 1 and "out/run.dhdl.xvg: This output file was" in outcome.stderr
    step = load_checkpoint("out/run.checkpoint").step
    assert 80 <= step < 160
    assert "--recreate-outputs" in jostle(*RUN, "-o", "out/run", "--resume").stderr
    assert jostle(*RUN, "-o", "out/run", "--resume", "--recreate-outputs").status == 0
    times = np.loadtxt("out/run.dhdl.xvg", comments=["#", "@"], usecols=0)
    np.testing.assert_allclose(times, 0.01 * np.arange(step, 161, 10))
    assert_equals_uninterrupted(jostle)


def test_a_full_disk_loses_no_step_and_no_record(jostle, monkeypatch):
    def fail_checkpoint(descriptor, sync=os.fsync):
        if re.search(r"/out/.*checkpoint", str(Path(f"/proc/self/fd/{descriptor}").readlink())):
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(descriptor)

    with monkeypatch.context() as patch:

        def fill_disk():
            fail_writes(patch, "/out/")
            patch.setattr(os, "fsync", fail_checkpoint)

        call_once_at_step(patch, 40, fill_disk)
        outcome = jostle(*RUN, "-o", "out/run")
    assert outcome.status == 1 and "No space left on device" in outcome.stderr
    assert "saved as run.recovered.checkpoint" in outcome.stderr
    assert load_checkpoint("out/run.checkpoint").step == 0
    assert load_checkpoint("run.recovered.checkpoint").step >= 40
    Path("run.recovered.checkpoint").replace("out/run.checkpoint")
    assert jostle(*RUN, "-o", "out/run", "--resume").status == 0
    assert_equals_uninterrupted(jostle)


def test_a_dcd_whose_header_could_not_be_written_is_completed(jostle, monkeypatch):
    copy_inputs("script")
    with monkeypatch.context() as patch:
        fail_writes(patch, r"\.dcd$")
        assert jostle(*RUN_SCRIPT).status == 1
    assert jostle(*RUN_SCRIPT, "--resume").status == 0
    with pytest.importorskip("mdtraj.formats").DCDTrajectoryFile("run.dcd") as trajectory:
        assert len(trajectory.read()[0]) == 11


def test_a_script_with_restart_files_survives_the_loss_of_its_directory(jostle, monkeypatch):
    copy_inputs("script")
    call_once_at_step(monkeypatch, 60, lambda: remove_directory("out"))
    assert jostle(*RUN_SCRIPT, "-o", "out/run").status == 1
    assert load_checkpoint("out/run.checkpoint").step >= 120
    assert jostle(*RUN_SCRIPT, "-o", "out/run", "--resume").status == 0
    assert sorted(set(column("out/run.csv", "step"))) == list(range(0, 221, 20))


@pytest.mark.parametrize("lost", ["out", "out/run.exchanges.csv"])
def test_replicas_that_exchange_survive_a_removal(jostle, monkeypatch, lost):
    remove = remove_directory if lost == "out" else os.unlink
    call_once_at_step(monkeypatch, 60, lambda: remove(lost))
    assert jostle(*RUN, *LADDER, "-o", "out/run").status == 1
    assert load_checkpoint("out/run.01.checkpoint").step >= 40
    assert jostle(*RUN, *LADDER, "-o", "out/run", "--resume").status == 0
    suffixes = [".exchanges.csv", ".00.csv", ".01.csv", ".00.xtc", ".01.xtc"]
    assert_equals_uninterrupted(jostle, *LADDER, suffixes=suffixes)


def test_lambda_windows_survive_a_removal(jostle, monkeypatch):
    command = ["free-energy", *DECK, "--run-only", "--at-once", "1", "-o", "out/run"]
    call_once_at_step(monkeypatch, 60, Path("out/run.00.dhdl.xvg").unlink)
    assert jostle(*command).status == 1
    assert jostle(*command, "--resume").status == 0
    times = np.loadtxt("out/run.00.dhdl.xvg", comments=["#", "@"], usecols=0)
    np.testing.assert_allclose(times, 0.1 * np.arange(13))


def test_xtc_needs_no_temporary_directory_and_no_ascii_path(jostle, monkeypatch):
    Path("é").mkdir()
    with monkeypatch.context() as patch:
        call_once_at_step(patch, 60, lambda: patch.setattr(tempfile, "tempdir", "removed"))
        assert jostle(*RUN, "-o", "é/run").status == 0
    assert not list(Path("é").glob(".*"))
    assert jostle("rerun", "run.mdp", "é/run.xtc", *DECK[1:], "-o", "rerun.csv").status == 0
    assert column("rerun.csv", "step") == list(range(0, 161, 20))


@pytest.mark.parametrize("shared", ["DCDfile", "XSTfile", "restartname"])
def test_a_second_job_on_one_file_is_refused(jostle, monkeypatch, shared):
    intervals = {"DCDfreq": 20, "XSTfreq": 20, "restartfreq": 20, shared: "shared"}
    settings = namd_files.LANGEVIN | namd_files.PISTON | intervals
    namd_files.write_deck(Path(), "run 60", **settings, outputName="b").rename("b.conf")
    namd_files.write_deck(Path(), "run 60", **settings, outputName="a")
    second_job = ["run", "b.conf", *DECK[5:]]
    assert jostle(*second_job).status == 0
    before, outcomes = read_files(), []
    call_once_at_step(monkeypatch, 20, lambda: outcomes.append(jostle(*second_job)))
    assert jostle(*RUN_SCRIPT).status == 0
    assert outcomes[0].status == 2 and "Another run is writing to shared" in outcomes[0].stderr
    after = read_files()
    assert all(after[name] == before[name] for name in before if name.startswith("b."))
    assert not [name for name in after if name.endswith(".lock") or name.startswith("b.backup")]


@pytest.mark.parametrize("is_piped", [False, True])
def test_a_redirection_to_the_log_loses_no_line(jostle, is_piped):
    def read_steps(name):
        return namd_files.table_of(Path(name).read_text(), "ENERGY:")[:, 0].tolist()

    settings = namd_files.LANGEVIN | {"outputName": "md", "outputEnergies": 20}
    namd_files.write_deck(Path(), "run 100", **settings)
    for steps in ("20", "40"):
        with redirect_descriptor("md.log", is_piped):
            assert jostle(*RUN_SCRIPT, "--resume", "--steps", steps).status == 0
    assert read_steps("md.log") == [20, 40]
    assert jostle(*RUN_SCRIPT, "--resume", "--steps", "60").status == 0
    assert read_steps("md.out.log") == [0, 20, 40, 60]


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_a_killed_job_does_not_block_a_file_system_without_locks(jostle, monkeypatch, code):
    def fail_lock(descriptor, operation):
        raise OSError(code, os.strerror(code))

    assert jostle(*RUN, "--steps", "20").status == 0  # fills the kernel cache, which has locks too
    monkeypatch.setattr(fcntl, "flock", fail_lock)
    for name in ("run.lock", ".run.xtc.lock"):
        Path(name).write_text("1\nanother-host\n")
    outcome = jostle(*RUN, "--resume")
    assert outcome.status == 0 and "Cannot lock" in outcome.stderr
    assert not [name for name in read_files() if name.endswith(".lock")]


def test_outputs_may_be_links_to_the_null_device_or_to_another_directory(jostle):
    for suffix in (".xtc", ".edr"):
        Path(f"out/run{suffix}").symlink_to(os.devnull)
    Path("out/run.trr").symlink_to("../linked.trr")
    assert jostle(*RUN, "-o", "out/run", "--steps", "40").status == 0
    assert jostle(*RUN, "-o", "out/run", "--resume").status == 0
    assert Path("out/run.trr").is_symlink()
    assert_equals_uninterrupted(jostle, suffixes=(".csv", ".trr"))


def test_a_note_that_is_appended_to_the_log_is_kept(jostle, monkeypatch):
    def append_note():
        logging.getLogger("jostle").info("A record in the log waits for the writing thread.")
        with Path("run.log").open("a") as log:
            log.write("The user's note.\n")

    call_once_at_step(monkeypatch, 40, append_note)
    assert jostle(*RUN, "--steps", "80").status == 0
    outcome = jostle(*RUN, "--resume")
    assert outcome.status == 0 and "run.log:" not in outcome.stderr
    assert Path("run.log").read_text().count("The user's note.\n") == 1


def test_a_truncated_log_does_not_block_resuming(jostle):
    assert jostle(*RUN, "--steps", "40").status == 0
    os.truncate("run.log", 0)
    outcome = jostle(*RUN, "--resume")
    assert outcome.status == 0 and "run.log: This output file has 0 bytes" in outcome.stderr
    assert column("run.csv", "step") == list(range(0, 161, 20))


@pytest.mark.parametrize("stop", ["signal", "time limit", "periodic"])
def test_a_minimization_resumes_from_its_last_accepted_point(jostle, monkeypatch, stop):
    copy_inputs("mdp")
    set_keywords(integrator="steep", nsteps=40, emtol=0.001, nstenergy=1, nstcalcenergy=1)
    monkeypatch.setattr("jostle.dynamics.minimizer.descent._SECONDS_BETWEEN_REPORTS", 0)
    if stop == "signal":
        call_once_at_step(monkeypatch, 20, lambda: signal.raise_signal(signal.SIGTERM))
        assert jostle("run", *DECK).status == 143
    elif stop == "time limit":
        assert jostle("run", *DECK, "--max-hours", "0").status == 75
    else:
        call_once_at_step(monkeypatch, 21, lambda: sys.exit(137))  # saves nothing, like SIGKILL
        assert jostle("run", *DECK, "--checkpoint-minutes", "0").status == 137
    step = load_checkpoint("run.checkpoint").step
    assert step == (1 if stop == "time limit" else 20)
    energies = column("run.csv", POTENTIAL)[: step + 1]
    outcome = jostle("run", *DECK, "--resume")
    start = float(re.search(r"energy went from (\S+)", outcome.stderr)[1])
    assert start == pytest.approx(energies[-1], abs=0.01)
    assert column("run.csv", "step") == list(range(41))
    assert column("run.csv", POTENTIAL)[-1] < energies[-1]


@pytest.mark.parametrize("continuation", ["yes", "no"])
def test_continuation_leaves_a_minimizers_start_unconstrained(jostle, continuation):
    copy_inputs("mdp")
    set_keywords(integrator="steep", nsteps=0, continuation=continuation, gen_vel="no")
    replace_text("conf.gro", "   0.700   0.700   0.700", "   0.720   0.700   0.700")
    assert jostle("run", *DECK).status == 0
    moves = read_coordinates("run.checkpoint").positions - read_coordinates("conf.gro").positions
    assert (np.abs(moves).max() < 1e-12) == (continuation == "yes")


def test_a_writer_whose_file_was_removed_raises(tmp_path):
    writer = TrajectoryWriter(tmp_path / "a.trr", argon(2), interval=1)
    (tmp_path / "a.trr").unlink()
    for operation in (lambda: writer.stream.append(b"record"), writer.close):
        with pytest.raises(OSError, match=r"was removed.*a\.trr"):
            operation()


def test_a_truncation_just_before_a_write_is_noticed(tmp_path, monkeypatch):
    def truncate_and_write(descriptor, content, offset, write=os.pwrite):
        os.ftruncate(descriptor, 0)
        return write(descriptor, content, offset)

    with closing(Stream(tmp_path / "a.csv")) as stream:
        stream.append(b"first\0\0")
        monkeypatch.setattr(os, "pwrite", truncate_and_write)
        with pytest.raises(OSError, match="was truncated"):
            stream.append(b"second")


def test_names_stay_text_on_a_terminal_in_any_encoding(jostle, monkeypatch):
    name = "[/b]:smile:λ\udce9"
    Path("[").mkdir()
    Path("run.mdp").rename(f"{name}.mdp")
    terminal = Console(file=io.StringIO(), force_terminal=True, markup=False, emoji=False)
    monkeypatch.setattr(messages, "stderr", terminal)
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert jostle("run", f"{name}.mdp", *RUN[2:], "-o", name).status == 0
    assert rb"[/b]:smile:\u03bb\udce9.csv" in sys.stdout.buffer.getvalue()
    assert f"Reading {name}.mdp" in terminal.file.getvalue()


@pytest.mark.parametrize("length", [245, 300])
def test_a_prefix_that_leaves_no_room_for_a_suffix_is_refused(jostle, length):
    before = read_files()
    outcome = jostle(*RUN, "-o", "x" * length)
    assert outcome.status == 2 and "too long" in outcome.stderr
    assert read_files() == before

"""Tiny decks from the stored runs, and a hook that acts at a chosen step of a command."""

import shutil
from pathlib import Path

from jostle.cli.progress import ProgressDisplay, Share

STORED_RUNS = Path(__file__).with_name("data") / "release-0.1.0"


def copy_inputs(name):
    """Copy the input files of a stored run into the working directory."""
    for pattern in ("run.mdp", "topol.top", "conf.gro", "a.*"):
        for path in (STORED_RUNS / name).glob(pattern):
            shutil.copyfile(path, path.name)


def replace_text(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


def call_once_at_step(monkeypatch, step, action):
    """Call `action` the first time that a run reports `step` or more steps done in a stage."""
    pending = [action]

    def on_progress(display, done, steps):
        if done >= step and pending:
            pending.pop()()

    for display_class in (ProgressDisplay, Share):
        monkeypatch.setattr(display_class, "on_progress", on_progress)


def read_files(directory="."):
    return {path.name: path.read_bytes() for path in Path(directory).iterdir() if path.is_file()}

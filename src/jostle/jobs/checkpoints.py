"""Saves and finds checkpoints: one at a time from Python, or as a run's series."""

import logging
import math
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from jostle.backends.ranks import on_each
from jostle.formats.checkpoint import (
    Checkpoint,
    DamagedCheckpoint,
    fingerprint,
    previous_path,
    read_checkpoint,
    read_checksum,
    write_checkpoint,
)
from jostle.jobs.bookmark import Bookmark
from jostle.jobs.live import on_step_velocities
from jostle.jobs.recovery import Recovery
from jostle.model.checks import require_argument
from jostle.model.errors import InputError
from jostle.model.state import State
from jostle.model.system import System
from jostle.output.files import back_up, find_redirection, is_one_of, output_path, require_writable
from jostle.simulation import Simulation

_log = logging.getLogger("jostle")

# The checkpoints that a deck asks for take at most this share of the time.
_AFFORDABLE_SHARE = 0.01
ANOTHER_RUN = "Give the deck that wrote it, or start afresh without --resume."


def save_checkpoint(path: str | Path, simulation: Simulation) -> None:
    """Write a simulation's state. An earlier `md.checkpoint` becomes `md.previous.checkpoint`.

    Where ranks divide the simulation, all must call this, and the first writes.
    """
    require_argument(simulation, Simulation, "save_checkpoint's second argument")
    on_step, system = on_step_velocities(simulation), fingerprint(simulation.system)
    checkpoint, ranks = Checkpoint(simulation.state(), system, on_step=on_step), simulation.ranks

    def write() -> None:
        if ranks is None or ranks.rank == 0:
            require_writable(Path(path))
            write_checkpoint(Path(path), checkpoint)

    on_each(ranks, write)


def load_checkpoint(path: str | Path, system: System | None = None) -> State:
    """Read a state for `Simulation.restore`. Given a `system`, refuse the state of any other."""
    checkpoint = read_checkpoint(Path(path))
    if system is not None:
        _require_system(checkpoint, system, Path(path), "Give the system that it was made from.")
    return checkpoint.state


def has_checkpoint(prefix: str) -> bool:
    """Return whether `prefix` has a current or a previous checkpoint."""
    path = Path(f"{prefix}.checkpoint")
    return any(map(os.path.exists, (path, previous_path(path))))


class Checkpoints:
    """The checkpoints of one prefix.

    Attributes:
        source: the file that the run resumes from.
        saved_step: the step of the last checkpoint that is known to be on the disk.
    """

    def __init__(
        self, prefix: str, system: System, minutes: float, inputs: Sequence[Path | None]
    ) -> None:
        self.path = self.source = Path(f"{prefix}.checkpoint")
        self.saved_step: int | None = None
        self._prefix, self._inputs, self._previous = prefix, inputs, previous_path(self.path)
        self._system, self._fingerprint, self._seconds = system, fingerprint(system), 60 * minutes
        self._saved_at, self._cost = time.monotonic(), 0.0
        self._checksum = read_checksum(self.path)
        for path in (self.path, self._previous):
            require_writable(path)
            require_writable(path.with_stem(f"{path.stem}.backup1000"))  # the longest name
            if find_redirection(path):
                raise InputError(
                    "Standard output or error is redirected to the run's checkpoint.",
                    "Redirect it to another file.",
                    file=path,
                )
            if is_one_of(path, inputs):
                raise InputError(
                    "The run would replace the checkpoint that it starts from.",
                    "Give another prefix with -o. To continue the run that wrote it, repeat that "
                    "run's command with --resume.",
                    file=path,
                )

    def steps(self) -> list[int]:
        """Return the steps of the checkpoints that are whole."""
        found = []
        for path in filter(Path.exists, (self.path, self._previous)):
            with suppress(DamagedCheckpoint):
                found.append(read_checkpoint(path).state.step)
        return found

    def find(self, latest: float = math.inf) -> tuple[State, Bookmark] | None:
        """Return the last whole checkpoint up to step `latest`, or else None. Touch nothing."""
        faults = []
        for path in filter(Path.exists, (self.path, self._previous)):
            try:
                checkpoint = read_checkpoint(path)
            except DamagedCheckpoint as error:
                faults.append(str(error))
                continue
            _require_system(checkpoint, self._system, path, ANOTHER_RUN)
            if checkpoint.state.step > latest:
                faults.append(f"Some replicas have no checkpoint as late as {path}.")
                continue
            if path != self.path:
                fault = faults[0] if faults else f"There is no {self.path}."
                _log.warning("%s The run falls back to %s.", fault, path)
            self.source, self.saved_step = path, checkpoint.state.step
            return checkpoint.state, _bookmark(checkpoint, path)
        if faults:
            raise InputError(
                "\n".join(faults),
                "There is no whole checkpoint to resume from, and nothing has been changed. Put "
                "back a copy, or start afresh without --resume.",
            )
        _log.warning("There is no %s to resume from, so the run starts afresh.", self.path)
        return None

    def clear(self) -> None:
        """Back up the checkpoints of an earlier run, so that this one never resumes from them."""
        back_up(self._previous)
        back_up(self.path)

    def is_due(self, step: int, interval: int) -> bool:
        """Say whether it is time, or `step` has passed a multiple of the deck's `interval`."""
        waited = time.monotonic() - self._saved_at
        passed = interval > 0 and step // interval != (self.saved_step or 0) // interval
        return waited >= self._seconds or (passed and waited * _AFFORDABLE_SHARE >= self._cost)

    def save(self, state: State, bookmark: Bookmark, began: float | None = None) -> None:
        """Write a regular checkpoint. `began` is when the work of gathering it started."""
        began = time.monotonic() if began is None else began
        if self.source != self.path:  # a damaged one must not take the place of the fall-back
            back_up(self.path)
            self.source = self.path
        write_checkpoint(self.path, bookmark.to_checkpoint(state, self._fingerprint))
        self._checksum = read_checksum(self.path)
        self.saved_step, self._saved_at = state.step, time.monotonic()
        self._cost = self._saved_at - began

    def is_intact(self) -> bool:
        """Return whether `path` holds the checkpoint that this run wrote or found there."""
        return self._checksum is not None and read_checksum(self.path) == self._checksum

    def recover(self, state: State, bookmark: Bookmark, recovery: Recovery) -> bool:
        """Write a checkpoint wherever `recovery` can. Return whether it is the regular one.

        A checkpoint that another run has put at `path` is left alone.
        """
        is_foreign = read_checksum(self.path) not in (None, self._checksum)
        if not self.is_intact():
            self.saved_step = None
        checkpoint = bookmark.to_checkpoint(state, self._fingerprint)
        return recovery.write(
            self.path,
            None if is_foreign else lambda path: self.save(state, bookmark),
            lambda path: write_checkpoint(path, checkpoint),
        )

    def save_failed(self, simulation: Simulation) -> Path:
        """Write the last good state of a run that blew up, beside the regular checkpoints."""
        path = output_path(self._prefix, ".failed.checkpoint", self._inputs)
        back_up(path)
        state, on_step = replace(simulation.state(), replay={}), on_step_velocities(simulation)
        write_checkpoint(path, Checkpoint(state, self._fingerprint, on_step=on_step))
        return path


def _bookmark(checkpoint: Checkpoint, path: Path) -> Bookmark:
    if checkpoint.run is None:
        raise InputError(
            "The checkpoint holds a state, but no place in a deck's run.",
            "Start a new run from it, with -c and another prefix.",
            file=path,
        )
    return Bookmark.from_checkpoint(checkpoint)


def _require_system(checkpoint: Checkpoint, system: System, path: Path, remedy: str) -> None:
    stored = checkpoint.system
    faults = {
        "atoms": f"it has {stored['atoms']:,} atoms, not {len(system):,}",
        "periodic": "only one of them has a box",
    }
    for name, value in fingerprint(system).items():
        if stored.get(name, value) != value:
            fault = faults.get(name, f"the {name} differ")
            raise InputError(f"The checkpoint is of another system: {fault}.", remedy, file=path)

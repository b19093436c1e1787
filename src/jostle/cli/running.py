"""Runs a job, and tells the terminal and the log how it goes."""

import logging
import shlex
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from jostle.cli.job import Job
from jostle.cli.messages import held_records, say
from jostle.cli.options import DeckFiles, Hardware, Running
from jostle.cli.paths import output_prefix, refuse_repeated_segment
from jostle.cli.progress import ProgressDisplay, Share
from jostle.decks import Deck
from jostle.jobs.checkpoints import has_checkpoint
from jostle.jobs.controls import Controls, Observer, Outcome
from jostle.jobs.runner import run_deck
from jostle.jobs.stops import StopRequest
from jostle.model.version import __version__
from jostle.output import LogWriter
from jostle.output.quantities import describe_timings
from jostle.simulation import Simulation


def plan_run(
    deck: Path, files: DeckFiles, hardware: Hardware, running: Running, stop: StopRequest
) -> tuple[Job, Controls]:
    """Return the job and the controls of a command that takes steps."""
    job = Job.of(
        deck, files, hardware, tune=not running.no_tune, deterministic=running.deterministic
    )
    return job, Controls(
        steps=running.steps,
        resume=running.resume,
        recreate_outputs=running.recreate_outputs,
        checkpoint_minutes=running.checkpoint_minutes,
        stop=stop,
    )


def run_job(job: Job, prefix: str | None, controls: Controls) -> Outcome:
    """Read a deck and run it, with messages and progress on the terminal."""
    with ExitStack() as stack:
        with held_records() as early:
            job = stack.enter_context(job.across_ranks())
            deck = job.load()
            prefix = output_prefix(prefix, job.deck, deck.output.prefix)
        return run_loaded(job, deck, prefix, replace(controls, make=job.prepare), early)


def run_loaded(
    job: Job,
    deck: Deck,
    prefix: str,
    controls: Controls,
    early: Sequence[logging.LogRecord],
    label: str = "",
    display: ProgressDisplay | Share | None = None,
) -> Outcome:
    """Run a deck that has been read. Its log starts with `early`, and its progress with `label`."""
    if job.coordinates is not None and not (controls.resume and has_checkpoint(prefix)):
        refuse_repeated_segment(job.coordinates, prefix)
    with ExitStack() as until_open, display or ProgressDisplay() as progress:
        records = until_open.enter_context(held_records())
        records += early
        controls = replace(
            controls,
            inputs=job.inputs,
            reporters=[*controls.reporters, progress],
            observer=_Narrator(job, deck, progress, records, until_open, label, controls.observer),
        )
        return run_deck(deck, prefix, controls)


@dataclass
class _Narrator(Observer):
    """Tells the log and the terminal of a run. Closing `until_open` ends the `early_records`."""

    job: Job
    deck: Deck
    progress: ProgressDisplay | Share
    early_records: list[logging.LogRecord]
    until_open: ExitStack
    label: str
    other: Observer

    def on_open(self, log: LogWriter, simulation: Simulation, *, resumed: bool) -> None:
        self.until_open.close()
        system, settings, self._log = self.deck.system, simulation.describe(), log
        opening = {
            "command": shlex.join(["jostle", *sys.argv[1:]]),
            "started": datetime.now().astimezone().isoformat(sep=" ", timespec="seconds"),
            "inputs": ", ".join(str(path.resolve()) for path in self.job.inputs if path),
            "system": system.title or "untitled",
            "atoms": f"{len(system):,}",
        }
        if resumed:
            opening["resumed"] = f"at step {simulation.step}"
        log.write_section(f"Jostle {__version__}", opening)
        log.write_section("Settings", settings)
        # The notes of a second reading would name seeds that are not used.
        for note in () if resumed else self.deck.notes:
            log.write_message("Note", note)
        for record in self.early_records:
            log.write_record(record)
        verb = f"Resuming at step {simulation.step:,} with" if resumed else "Running"
        say(f"{verb} {len(system):,} atoms on {settings['device']}.", label=self.label)

    def on_stage(self, number: int, stage: Deck, steps: int) -> None:
        if stage.minimization is None:
            timestep = stage.dynamics.timestep
            work = f"{steps:,} steps of {timestep:g} ps"
        else:
            timestep, work = None, f"at most {steps:,} steps of minimisation"
        self._log.write_message(f"Stage {number}", f"{work}.")
        label = f"stage {number}" if self.deck.script else self.label.lower()
        self.progress.begin(timestep, label and f"{label}, ")
        self.other.on_stage(number, stage, steps)

    def on_finish(self, log: LogWriter, simulation: Simulation) -> None:
        self.progress.end()
        if self.job.timings:
            rows = describe_timings(simulation.timings(), len(simulation.system))
            log.write_section("Timings, with each kernel run alone", rows)
            for name, text in rows.items():
                say(f"{name:<16}{text}")

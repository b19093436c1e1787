"""Runs the alchemical windows of a deck: an mdp's as an ensemble, or a NAMD script as a whole."""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from jostle.analysis.files import is_results
from jostle.cli.ensemble import Ensemble, EnsembleRun
from jostle.cli.job import Job
from jostle.cli.members import Member
from jostle.cli.messages import held_records, print_json, print_table, say
from jostle.cli.paths import output_prefix
from jostle.cli.running import run_loaded
from jostle.decks import Deck
from jostle.decks.interception import intercepted
from jostle.jobs.controls import Controls, Outcome
from jostle.jobs.windows import window_deck
from jostle.model.dynamics import target_temperatures
from jostle.model.errors import InputError


@dataclass(frozen=True, kw_only=True)
class WindowRun:
    """A window of an mdp, or with no `number`, all those of a script.

    Attributes:
        us_per_step: None if it had finished before.
        seconds: of wall clock, with setting up and closing.
        files: those that hold its alchemical samples.
    """

    number: int | None
    steps: int
    us_per_step: float | None
    seconds: float
    files: list[Path]


class MdpWindows:
    """Reads an mdp, and refuses one with no windows. `chosen` are those to run, if not all.

    Attributes:
        result: what came of the windows as a whole, once they have run.
    """

    temperature = None  # an mdp's files hold their own
    result: EnsembleRun

    def __init__(
        self, job: Job, prefix: str | None, chosen: Sequence[range] | None, ensemble: Ensemble
    ) -> None:
        with held_records() as self._early:
            self._job, self._deck, self._ensemble = job, job.load(), ensemble
            self.prefix = output_prefix(prefix, job.deck, self._deck.output.prefix)
        if (fault := _fault_of_mdp(self._deck)) is not None:
            raise InputError(*fault, file=job.deck)
        count = len(self._deck.windows)
        if chosen is not None and (last := max(each[-1] for each in chosen)) >= count:
            raise InputError(f"The deck's states are 0 to {count - 1}, so there is no {last}.")
        self._numbers = [n for n in range(count) if not chosen or any(n in each for each in chosen)]
        # So that jobs which each exchange among some windows have a log each.
        self._stem = self.prefix if chosen is None else f"{self.prefix}.{self._numbers[0]:02}"

    def run(self, controls: Controls) -> list[WindowRun]:
        """Run the windows, or as much of them as is left."""
        count = len(self._numbers)
        self.result = self._ensemble.run(count, self._member, controls, are_windows=True)
        return [_as_window(run.number, run.outcome, run.seconds) for run in self.result.runs]

    def _member(self, place: int) -> Member:
        number = self._numbers[place]
        return Member(
            number=number,
            kind="window",
            job=self._job,
            deck=window_deck(self._deck, number),
            prefix=f"{self.prefix}.{number:02}",
            stem=self._stem,
            early=self._early,
        )


class ScriptWindows:
    """Reads a NAMD script, and refuses one with no alchemy. Other ranks serve it until `end`."""

    result = None

    def __init__(self, job: Job, prefix: str | None, end: ExitStack) -> None:
        with held_records() as self._early:
            self._job = end.enter_context(job.across_ranks())
            self._deck = job.load()
            self.prefix = output_prefix(prefix, job.deck, self._deck.output.prefix)
        self._stages = [self._deck] if self._deck.script is None else []
        if self._deck.system.alchemy is None:
            raise InputError(
                "This deck has no alchemy.",
                "Turn alch on. For a plain run, use jostle run.",
                file=job.deck,
            )

    @property
    def temperature(self) -> float | None:
        """That of the windows, once they have run."""
        sampled = [
            stage.output.window for stage in self._stages if not stage.minimization and stage.steps
        ]
        found = sorted({plan.temperature for plan in sampled if plan and plan.interval})
        if len(found) > 1:
            raise InputError(
                f"The script writes windows at {found[0]:g} K and at {found[-1]:g} K.",
                "A free energy needs one temperature. Heat the system in a run of its own.",
                file=self._job.deck,
            )
        return found[0] if found else None

    def run(self, controls: Controls) -> list[WindowRun]:
        """Run the windows, or as much of them as is left."""
        began, controls = time.perf_counter(), replace(controls, make=self._job.prepare)
        deck = intercepted(self._deck, self._noted)
        outcome = run_loaded(self._job, deck, self.prefix, controls, self._early)
        run = _as_window(None, outcome, time.perf_counter() - began)
        if not run.files:
            raise InputError(
                "The run has written no FEP or TI output.",
                "Turn alch on, and set alchOutFreq above 0.",
                file=self._job.deck,
            )
        return [run]

    def _noted(self, stage: Deck) -> Deck:
        self._stages.append(stage)
        return stage


def _as_window(number: int | None, outcome: Outcome, seconds: float) -> WindowRun:
    return WindowRun(
        number=number,
        steps=outcome.steps,
        us_per_step=None if outcome.dynamics is None else outcome.dynamics.us_per_step,
        seconds=seconds,
        files=[file for file in outcome.files if is_results(file)],
    )


def _fault_of_mdp(deck: Deck) -> tuple[str, str] | None:
    temperatures = target_temperatures(deck.dynamics)
    if len(deck.windows) < 2:
        return (
            "This deck has no series of states.",
            "Set free-energy = yes, and list two states or more in fep-lambdas, coul-lambdas or "
            "vdw-lambdas. For a single run, use jostle run.",
        )
    if deck.minimization is not None:
        return "A minimisation samples no free energy.", "Set integrator = sd."
    if len(temperatures) != 1 or 0 in temperatures:
        return (
            "A free energy needs a thermostat that holds one constant temperature above 0 K.",
            "Set integrator = sd, with the same ref-t for every group, and no annealing.",
        )
    if not deck.output.dhdl.interval:
        return (
            "This deck writes no dhdl.xvg, which the analysis reads.",
            "Set nstdhdl above 0.",
        )
    return None


def print_runs(runs: Sequence[WindowRun], as_json: bool, more: Mapping[str, object]) -> None:
    """Show what has been run, where nothing is analysed."""
    if as_json:
        print_json(
            {"windows": [vars(run) | {"files": list(map(str, run.files))} for run in runs], **more}
        )
        return
    print_table(
        ["window", "steps", "µs/step", "seconds", "file"],
        [
            (
                "all" if run.number is None else str(run.number),
                f"{run.steps:,}",
                "" if run.us_per_step is None else f"{run.us_per_step:.1f}",
                f"{run.seconds:.1f}",
                ", ".join(map(str, run.files)),
            )
            for run in runs
        ],
    )
    say("For the free energy, give all the windows' files, or their folder, to jostle free-energy.")

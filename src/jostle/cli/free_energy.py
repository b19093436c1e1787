"""`jostle free-energy`."""

import math
import re
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from jostle.cli import options
from jostle.cli.launch import leave_to_first_rank
from jostle.cli.messages import print_rows, stdout
from jostle.cli.summary import ensemble_record, ensemble_rows
from jostle.jobs.stops import StopRequest
from jostle.model.errors import InputError
from jostle.model.launcher import launched_rank

if TYPE_CHECKING:
    from jostle.cli.estimate import Analysis
    from jostle.cli.windows import MdpWindows, ScriptWindows, WindowRun

# The parameters that have a meaning when there is nothing to run.
_FOR_RESULTS = ("allow_partial", "allow_mixed")
_FOR_ESTIMATES = ("temperature", "discard", "plot")
_FOR_ANALYSIS = ("paths", "prefix", "as_json", *_FOR_ESTIMATES, *_FOR_RESULTS)


def _positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter(f"{value} is not a temperature.")
    return value


def _share(value: float | None) -> float | None:
    if value is not None and not 0 <= value < 1:
        raise typer.BadParameter(f"{value} is not a share, of at least 0 and less than 1.")
    return value


def _ranges(text: str) -> list[range]:
    ranges = []
    for part in text.split(","):
        found = re.fullmatch(r"\s*([0-9]{1,9})(?:-([0-9]{1,9}))?\s*", part)
        numbers = range(int(found[1]), int(found[2] or found[1]) + 1) if found else None
        if not numbers:
            raise InputError(f"Cannot read --windows {text!r}.", "Write it like 3, or 0-4,7.")
        ranges.append(numbers)
    return ranges


def free_energy(
    context: typer.Context,
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="DECK-or-RESULTS",
            help="A deck to run. Or, to analyse alone: dhdl.xvg, fepout or TI files, or folders.",
        ),
    ],
    files: options.DeckFiles,
    running: options.Running,
    hardware: options.Hardware,
    windows: Annotated[
        str | None,
        typer.Option(
            "--windows",
            metavar="LIST",
            help="For an mdp: run only these states, such as 3 or 0-4,7, and do not analyse.",
        ),
    ] = None,
    run_only: Annotated[bool, typer.Option("--run-only", help="Do not analyse.")] = False,
    discard: Annotated[
        float | None,
        typer.Option(
            "--discard",
            metavar="SHARE",
            callback=_share,
            help="Drop this share of each window as equilibration. By default it is detected.",
        ),
    ] = None,
    temperature: Annotated[
        float | None,
        typer.Option(
            "--temperature",
            metavar="KELVIN",
            callback=_positive,
            help="The thermostat's, for fepout files that come without their deck.",
        ),
    ] = None,
    plot: Annotated[
        Path | None,
        typer.Option(
            "--plot", metavar="FILE", help="A png, pdf or svg file, in place of PREFIX.overlap.png."
        ),
    ] = None,
    allow_partial: Annotated[
        bool,
        typer.Option(
            "--allow-partial", help="Analyse results whose windows are missing or unfinished."
        ),
    ] = False,
    allow_mixed: Annotated[
        bool,
        typer.Option(
            "--allow-mixed", help="Pool results that seem to be of different systems or ensembles."
        ),
    ] = False,
    as_json: options.JsonOption = False,
) -> None:
    """Run all the alchemical windows of a deck, and give ΔG, its error and an overlap plot."""
    stop = StopRequest(running.max_hours)  # the slow imports count too
    from jostle.analysis.files import is_results
    from jostle.cli.paths import output_prefix

    prefix = running.prefix
    if len(paths) > 1 or is_results(paths[0]):
        leave_to_first_rank()
        unused = [name for name in context.params if name not in _FOR_ANALYSIS]
        _refuse_given(context, unused, "These are results to analyse, not one deck to run")
        prefix = output_prefix(prefix, Path("free-energy"), None)
        _analysis(prefix, plot, discard, as_json).show(
            paths, temperature, {}, allow_partial=allow_partial, allow_mixed=allow_mixed
        )
        return

    from jostle.cli.ensemble import Ensemble, reported_once
    from jostle.cli.running import plan_run
    from jostle.cli.windows import MdpWindows, ScriptWindows
    from jostle.decks import is_mdp

    with reported_once():
        chosen = None if windows is None else _ranges(windows)
        run_only = run_only or chosen is not None
        _refuse_unused(context, is_mdp(paths[0]), run_only)
    job, controls = plan_run(paths[0], files, hardware, running, stop)

    def prepare(stem: str) -> "Analysis | None":
        return None if run_only or launched_rank() else _analysis(stem, plot, discard, as_json)

    work: MdpWindows | ScriptWindows
    with reported_once(), ExitStack() as end:
        if is_mdp(job.deck):
            ensemble = Ensemble(job, running.at_once, running.exchange_every)
            work = ensemble.agree(lambda: MdpWindows(job, prefix, chosen, ensemble))
            analysis = ensemble.agree(lambda: prepare(work.prefix))
        else:
            work = ScriptWindows(job, prefix, end)
            analysis = prepare(work.prefix)
        runs = work.run(controls)
    _report(work, runs, analysis, as_json)


def _report(
    work: "MdpWindows | ScriptWindows",
    runs: "list[WindowRun]",
    analysis: "Analysis | None",
    as_json: bool,
) -> None:
    from jostle.cli.windows import print_runs

    more = {} if work.result is None else ensemble_record(work.result)
    if work.result is not None and not as_json and (rows := ensemble_rows(work.result)):
        print_rows(rows.items())
        stdout.print()
    if analysis is None:
        print_runs(runs, as_json, more)
    else:
        # These are all the windows of one deck, which may span any range of λ.
        files = [file for run in runs for file in run.files]
        analysis.show(files, work.temperature, more, allow_partial=True, allow_mixed=True)


def _refuse_unused(context: typer.Context, is_mdp: bool, run_only: bool) -> None:
    _refuse_given(context, _FOR_RESULTS, "A deck's own windows are always analysed whole")
    if not is_mdp:
        _refuse_given(
            context,
            ["windows", "exchange_every", "at_once"],
            "A NAMD script loops over its own windows",
            "Give each window a deck of its own, run them with jostle run, and analyse their "
            "files together.",
        )
    if run_only:
        _refuse_given(context, _FOR_ESTIMATES, "There is no analysis with --windows or --run-only")
    else:
        _refuse_given(context, ["temperature"], "A deck gives its own temperature")


def _analysis(prefix: str, plot: Path | None, discard: float | None, as_json: bool) -> "Analysis":
    """Import the estimators and Matplotlib, which a command that only runs does without."""
    from jostle.cli.estimate import Analysis

    return Analysis(prefix, plot, discard, as_json)


def _refuse_given(
    context: typer.Context, names: Collection[str], reason: str, remedy: str = "Leave it out."
) -> None:
    for parameter in context.command.params:
        source = context.get_parameter_source(parameter.name or "")
        if parameter.name in names and source is not None and source.name == "COMMANDLINE":
            raise InputError(f"{reason}, so {parameter.opts[-1]} has no use.", remedy)

"""`jostle run`."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from jostle.cli import options
from jostle.cli.messages import tolerate_stdout_errors
from jostle.cli.summary import print_ensemble, print_outcome
from jostle.jobs.stops import StopRequest


def _refuse_state(value: str | None) -> None:
    if value is not None:
        raise typer.BadParameter(
            "give -c PREFIX.checkpoint instead, which holds the positions, velocities and box."
        )


def run(
    deck: options.DeckArgument,
    others: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="DECKS-or-FOLDERS",
            help="More decks to run at once, or the folders in each of which to run DECK.",
        ),
    ] = None,
    *,
    files: options.DeckFiles,
    running: options.Running,
    hardware: options.Hardware,
    replicas: Annotated[
        int | None,
        typer.Option(
            "--replicas", min=1, metavar="N", help="Run N copies, each with its own seeds."
        ),
    ] = None,
    temperatures: Annotated[
        str | None,
        typer.Option(
            "--temperatures",
            metavar="LIST",
            help="Run a copy at each, in K: 300,310,325, or 300:400:8 for a geometric series.",
        ),
    ] = None,
    timings: Annotated[
        bool,
        typer.Option("--timings", help="Finish with the time of each phase, and the memory used."),
    ] = False,
    as_json: options.JsonOption = False,
    _state: Annotated[str | None, typer.Option("-t", hidden=True, callback=_refuse_state)] = None,
) -> None:
    """Run a deck, and write its log, energies, trajectory, checkpoints and final coordinates."""
    stop = StopRequest(running.max_hours)  # the slow imports count too
    from jostle.cli.running import plan_run, run_job

    job, controls = plan_run(deck, files, hardware, running, stop)
    job, interval, at_once = replace(job, timings=timings), running.exchange_every, running.at_once
    printing = nullcontext() if as_json else tolerate_stdout_errors()
    if not others and (replicas, temperatures, interval, at_once) == (None,) * 4:
        outcome = run_job(job, running.prefix, controls)
        with printing:
            return print_outcome(outcome, as_json)
    from jostle.cli.ensemble import reported_once
    from jostle.cli.replicas import Choice, run_ensemble

    choice = Choice(
        others=others or (),
        replicas=replicas,
        temperatures=temperatures,
        interval=interval,
        at_once=at_once,
    )
    with reported_once():
        result = run_ensemble(job, running.prefix, controls, choice)
    with printing:
        print_ensemble(result, as_json)

"""`jostle demo`."""

from pathlib import Path
from typing import Annotated

import typer

from jostle.cli import options
from jostle.cli.messages import print_rows, say, stdout

DEFAULT_STEPS = 30_000


def demo(
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="Where the deck and the results go.")
    ] = Path("jostle-demo"),
    steps: Annotated[
        int, typer.Option("--steps", min=100, metavar="N", help="The number of 2 fs steps.")
    ] = DEFAULT_STEPS,
    *,
    hardware: options.Hardware,
) -> None:
    """Simulate salt water, and compare its density and structure with experiment."""
    import shlex

    from jostle.cli.job import Job
    from jostle.cli.running import run_job
    from jostle.cli.salt_water import analysis, comparison, deck, plot
    from jostle.jobs.controls import Controls
    from jostle.output.quantities import summarise

    settings, topology, coordinates = deck.write_deck(folder, steps)
    command = shlex.join(map(str, [settings, "-p", topology, "-c", coordinates]))
    say(f"Wrote a GROMACS deck for salt water. To run it yourself:\n  jostle run {command}")

    job = Job.of(settings, options.DeckFiles(topology, coordinates), hardware)
    analyser = analysis.Analyser(deck.OXYGENS, steps)
    outcome = run_job(job, str(folder / "run"), Controls(reporters=[analyser]))
    assert outcome.dynamics is not None
    measured = analyser.measurements()
    picture = folder / "salt-water.png"
    plot.draw(picture, measured)

    comparison.print_comparison(measured)
    stdout.print()
    speed, files = summarise(outcome.dynamics)["speed"], ", ".join(map(str, outcome.files))
    print_rows([("speed", speed), ("files", files), ("plot", str(picture))])

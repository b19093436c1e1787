"""`jostle plot`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from jostle.model.errors import InputError


def plot(
    run: Annotated[
        Path, typer.Argument(metavar="PREFIX-or-CSV", help="A run's prefix, or its CSV file.")
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            "-o",
            "--output",
            metavar="FILE",
            help="A png, pdf or svg file. The default is PREFIX.png.",
        ),
    ] = None,
) -> None:
    """Plot a run's energy, temperature, pressure and density."""
    from jostle.output.energy_table import read_energy_table
    from jostle.output.plot import draw_run, save_figure

    path = run if run.suffix.lower() == ".csv" else Path(f"{run}.csv")
    if not path.is_file():
        raise InputError(
            "There is no such file.", "Give a run's prefix, or its CSV file.", file=path
        )
    output = output or path.with_suffix(".png")
    title = os.fsencode(path.stem).decode(errors="backslashreplace")  # UTF-8, under any locale
    save_figure(draw_run(read_energy_table(path), title), output)
    print(output)

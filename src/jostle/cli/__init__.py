"""The command line. Commands import the engine only when they run, so that `--help` is quick."""

import sys
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

from jostle.cli import check, demo, energy, free_energy, info, plot, rerun, run
from jostle.cli.messages import reporting_to_terminal
from jostle.cli.options import with_groups
from jostle.cli.startup import prepare_command_line
from jostle.model.version import __version__

_COMMANDS: tuple[Callable[..., None], ...] = (
    run.run,
    check.check,
    energy.energy,
    rerun.rerun,
    free_energy.free_energy,
    plot.plot,
    info.info,
    demo.demo,
)

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for _command in _COMMANDS:
    app.command()(with_groups(_command))


def _show_version(asked: bool) -> None:
    if asked:
        print(f"jostle {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Molecular dynamics in Python, with the whole step on the GPU."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, by default the process's own, and exit with its status."""
    with reporting_to_terminal():
        program = typer.main.get_command(app)
        words = prepare_command_line(program, sys.argv[1:] if arguments is None else arguments)
        program(words, prog_name="jostle")

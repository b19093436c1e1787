"""What the user reads: results on standard output, everything else on standard error."""

import json
import logging
import math
import signal
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, redirect_stdout
from logging.handlers import BufferingHandler
from typing import TextIO, cast

from rich.console import Console
from rich.table import Table
from rich.text import Text

from jostle.cli.standard_streams import LossyStream, guard_standard_streams
from jostle.jobs.stops import RunStopped
from jostle.model.errors import JostleError, SimulationError, explain
from jostle.model.launcher import launched_rank
from jostle.model.speakers import attach, detach, speaker

FAILED = 1
BAD_INPUT = 2
OUT_OF_TIME = 75  # EX_TEMPFAIL: try again
SIGNALLED = 128  # plus the signal's number, as in a shell

_MOST_REMEMBERED = 10_000

# Markup is off because messages quote files, where `[ atoms ]` and `[x]` are plain text.
stdout = Console(markup=False, emoji=False, highlight=False)
stderr = Console(markup=False, emoji=False, highlight=False, stderr=True)

logger = logging.getLogger("jostle")


@contextmanager
def tolerate_stdout_errors() -> Iterator[None]:
    """Drop what standard output does not accept, for a summary that the log holds too."""
    with redirect_stdout(cast(TextIO, LossyStream(sys.stdout))):
        yield


def say(message: str, *, label: str = "", style: str = "") -> None:
    """Print a message on standard error, with no line breaks added."""
    stderr.print(Text.assemble((f"{label}: " if label else "", style), message), soft_wrap=True)


def busy_with(work: str) -> AbstractContextManager[object]:
    """Show a spinner on a terminal, which has room for only one."""
    is_main = threading.current_thread() is threading.main_thread()
    return stderr.status(Text(work)) if is_main else nullcontext()


def print_rows(rows: Iterable[tuple[str, str]]) -> None:
    """Print names and values in two columns."""
    rows = list(rows)
    width = max(len(name) for name, _ in rows)
    for name, value in rows:
        indented = value.replace("\n", "\n" + " " * (width + 2))
        stdout.print(Text.assemble((name.ljust(width), "bold"), "  ", indented), soft_wrap=True)


def print_table(headings: list[str], rows: Iterable[Iterable[str]]) -> None:
    """Print a table with names in its first column and numbers in the rest."""
    table = Table(box=None, pad_edge=False)
    for index, heading in enumerate(headings):
        table.add_column(heading, justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*row)
    stdout.print(table)


def print_json(result: Mapping[str, object]) -> None:
    """Print one line of strict JSON, with null for any number that is not finite."""
    try:
        print(json.dumps(_finite(result), allow_nan=False), flush=True)
    except OSError as error:
        raise OSError(f"The result cannot be written to standard output: {error}") from None


@contextmanager
def handling_records(handler: logging.Handler) -> Iterator[None]:
    """Send the "jostle" logger's records, from information upwards, to `handler`."""
    level = logger.level
    logger.setLevel(logging.INFO)
    attach(handler)
    try:
        yield
    finally:
        detach(handler)
        logger.setLevel(level)


@contextmanager
def held_records() -> Iterator[list[logging.LogRecord]]:
    """Gather the records that come, such as those before there is a log to write them to."""
    handler = BufferingHandler(capacity=sys.maxsize)
    with handling_records(handler):
        yield handler.buffer


@contextmanager
def reporting_to_terminal() -> Iterator[None]:
    """Show the engine's records, and turn each expected error into a message and a status."""
    with guard_standard_streams(), _exit_on_error():
        yield


@contextmanager
def _exit_on_error() -> Iterator[None]:
    try:
        with handling_records(_TerminalHandler()):
            yield
    except (JostleError, OSError, MemoryError) as error:
        say(explain(error), label="Error", style="bold red")
        _say_notes(error)
        failed = isinstance(error, SimulationError | OSError | MemoryError)
        raise SystemExit(FAILED if failed else BAD_INPUT) from None
    except RunStopped as stop:
        say(str(stop))
        _say_notes(stop)
        raise SystemExit(OUT_OF_TIME if stop.cause is None else SIGNALLED + stop.cause) from None
    except KeyboardInterrupt:
        raise SystemExit(SIGNALLED + signal.SIGINT) from None


def _say_notes(error: BaseException) -> None:
    for note in getattr(error, "__notes__", ()):
        say(note)


class _TerminalHandler(logging.Handler):
    """Names the run that speaks. What several runs have to say is shown for the first."""

    def __init__(self) -> None:
        super().__init__()
        self._first_to_say: dict[str, str] = {}

    def emit(self, record: logging.LogRecord) -> None:
        message, name = record.getMessage(), speaker.get()
        if name:
            if len(self._first_to_say) > _MOST_REMEMBERED:
                self._first_to_say.clear()
            if self._first_to_say.setdefault(message, name) != name:
                return
            message = f"{name}: {message}"
        elif launched_rank():
            return
        if record.levelno >= logging.WARNING:
            say(message, label="Warning", style="bold yellow")
        else:
            say(message, label="Note", style="dim")


def _finite(value: object) -> object:
    if isinstance(value, Mapping):
        return {name: _finite(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value

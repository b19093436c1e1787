"""Warnings in grompp's sense: input that is probably a mistake, but has a defined result.

Each is an error, unless the caller's `max_warnings` allows for it, as `grompp -maxwarn` does.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from jostle.model.errors import InputError

_log = logging.getLogger("jostle")

_MAX_WARNINGS_SHOWN = 10
_collected: ContextVar[list[InputError]] = ContextVar("collected_warnings")


def report_warning(warning: InputError) -> None:
    """Add `warning` to the enclosing `collect_warnings` block. Outside one, raise it."""
    if (warnings := _collected.get(None)) is None:
        raise warning
    warnings.append(warning)


@contextmanager
def collect_warnings() -> Iterator[list[InputError]]:
    """Yield a list that, once the block ends, holds each distinct warning reported in it."""
    warnings: list[InputError] = []
    token = _collected.set(warnings)
    try:
        yield warnings
    finally:
        _collected.reset(token)
        warnings[:] = {str(warning): warning for warning in warnings}.values()


@contextmanager
def limit_warnings(max_warnings: int) -> Iterator[None]:
    """Log the warnings reported in the block, or raise them if there are over `max_warnings`."""
    with collect_warnings() as warnings:
        yield
    check_warning_count(warnings, max_warnings)
    for warning in warnings:
        _log.warning("%s", summarize_warning(warning))


def summarize_warning(warning: InputError) -> str:
    """Return the location and the cause of `warning`, without its remedy."""
    return str(InputError(warning.cause, file=warning.file, line=warning.line))


def check_warning_count(warnings: Sequence[InputError], max_warnings: int) -> None:
    """Raise one error that lists `warnings`, if there are more than `max_warnings`."""
    if not isinstance(max_warnings, int) or max_warnings < 0:
        raise InputError(f"max_warnings must be an integer >= 0; got {max_warnings!r}.")
    if len(warnings) <= max_warnings:
        return
    first, count = warnings[0], len(warnings)
    lines = [first.remedy, *map(str, warnings[1:_MAX_WARNINGS_SHOWN])]
    if count > _MAX_WARNINGS_SHOWN:
        lines.append(f"There are {count - _MAX_WARNINGS_SHOWN} more warnings.")
    lines.append(
        f"To use the input as it is, give --maxwarn {count} (in Python, max_warnings={count})."
    )
    raise InputError(first.cause, "\n".join(filter(None, lines)), file=first.file, line=first.line)

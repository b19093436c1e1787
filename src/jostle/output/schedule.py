"""Output intervals. Each counts absolute steps, and 0 means never."""

from numbers import Integral

from jostle.model.errors import InputError


def is_due(step: int, interval: int) -> bool:
    """Say whether something that happens every `interval` steps happens at `step`."""
    return interval > 0 and step % interval == 0


def require_intervals(*intervals: int) -> None:
    """Refuse an interval that is not a count of steps."""
    for interval in intervals:
        if not isinstance(interval, Integral) or interval < 0:
            remedy = "Give a whole number of steps, or 0."
            raise InputError(f"An output interval cannot be {interval!r}.", remedy)

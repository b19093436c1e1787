"""The interface between a run and whatever watches it."""

from collections.abc import Iterable

from jostle.model.errors import InputError
from jostle.model.results import Energies, Frame


class Reporter:
    """Receives a run's results as they are confirmed. Override the methods that you need.

    A step's frame and energies each arrive once, even over several calls to `run`.
    """

    def frame_intervals(self) -> list[int]:
        """Ask for a frame at every step that is a multiple of one of these."""
        return []

    def pause_interval(self) -> int:
        """Ask for `on_progress` at each multiple of this, before that step is reported."""
        return 0

    def wants_forces(self, step: int) -> bool:
        """Say whether the frame at `step` must hold forces."""
        return False

    def on_frame(self, frame: Frame) -> None:
        """Receive a frame that `frame_intervals` asked for."""

    def on_energies(self, energies: Energies) -> None:
        """Receive a sample."""

    def on_progress(self, done: int, steps: int) -> None:
        """Hear that `done` of the run's `steps` are finished, several times a second."""


def listed(reporters: Iterable[Reporter]) -> list[Reporter]:
    """Return a run's reporters, and refuse one that comes bare."""
    if isinstance(reporters, Reporter):
        raise InputError(f"A run takes a list of reporters, not a {type(reporters).__name__}.")
    return list(reporters)

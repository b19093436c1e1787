"""The base of the files that list energies, and the means that some of them give."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from os import PathLike
from typing import Any

import numpy as np

from jostle.model.arrays import Floats
from jostle.model.results import Energies
from jostle.output.reporters import FileReporter
from jostle.output.schedule import is_due, require_intervals


class SampleWriter(FileReporter, ABC):
    """Writes the first sample, the last, and each whose step is a multiple of `interval`.

    Attributes:
        minimizing: whether the samples are those of a minimisation.
    """

    def __init__(self, path: str | PathLike[str], *, interval: int) -> None:
        require_intervals(interval)
        super().__init__(path)
        self.interval, self.minimizing = interval, False
        self._notes = self.stream.notes
        self._held_back: Energies | None = None

    def on_energies(self, energies: Energies) -> None:
        written = self._notes.get("step")
        if energies.step == written and self._notes["is_latest"]:
            return
        self._held_back, self._notes["is_latest"] = energies, False
        self._observe(energies)
        if written is None or is_due(energies.step, self.interval):
            self._write_latest_sample()

    def expect_news(self) -> None:
        """Take the next sample even if it is of the step that was written last."""
        self._notes["is_latest"] = False

    def close(self) -> None:
        """Write the last sample, if it was not due, and close the file."""
        try:
            self._write_latest_sample()
        finally:
            super().close()

    def _observe(self, energies: Energies) -> None:
        """See each sample, whether or not it will be written."""

    @abstractmethod
    def _write_sample(self, energies: Energies) -> None:
        """Write one sample."""

    def _write_latest_sample(self) -> None:
        energies, self._held_back = self._held_back, None
        if energies is not None:
            self._write_sample(energies)
            self._notes.update(step=energies.step, is_latest=True)


class Means:
    """Running means of rows of numbers, kept in a stream's `notes` under `name`."""

    def __init__(self, notes: dict[str, Any], name: str) -> None:
        self._state = notes.setdefault(name, {"count": 0, "step": None})

    def add(self, step: int, row: Sequence[float] | Floats) -> None:
        """Count a row, unless the last one was of the same step."""
        state, values = self._state, np.asarray(row)
        if step == state["step"]:
            return
        # Samples are summed as offsets from the first, which keeps the squares accurate.
        if state["count"] == 0:
            zeros = [0.0] * len(values)
            state.update(first=values.tolist(), sums=zeros, squares=zeros)
        offsets = values - state["first"]
        state.update(
            step=step,
            count=state["count"] + 1,
            sums=(offsets + state["sums"]).tolist(),
            squares=(offsets**2 + state["squares"]).tolist(),
        )

    def take(self, step: int, row: Sequence[float] | Floats) -> tuple[int, Floats, Floats]:
        """Count a last row, and start anew. Return the count, means and squared deviations."""
        self.add(step, row)
        count, self._state["count"] = self._state["count"], 0
        if count == 0:
            return 1, np.asarray(row), np.zeros(len(row))
        sums = np.array(self._state["sums"])
        return count, self._state["first"] + sums / count, self._state["squares"] - sums**2 / count

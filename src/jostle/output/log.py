"""The log: a run's settings, messages, energies and speed, for a person to read."""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from os import PathLike

import numpy as np

from jostle.model.results import Energies, RunResult
from jostle.model.speakers import attach, detach
from jostle.output.quantities import sample_quantities, summarise
from jostle.output.samples import SampleWriter


class LogWriter(SampleWriter):
    """Writes a log, with the energies of the first step, the last and every `interval`.

    While it is open it also takes the records of the "jostle" logger, at that logger's level.

    Attributes:
        before_text: waits for samples that are on their way, so that text keeps its place.
    """

    def __init__(self, path: str | PathLike[str], *, interval: int = 0) -> None:
        super().__init__(path, interval=interval)
        self.before_text: Callable[[], None] = lambda: None
        self._handler = _Forwarder(self.write_record)
        attach(self._handler)

    def write_section(self, title: str, entries: Mapping[str, str]) -> None:
        """Write a titled block of names and values."""
        self.before_text()
        self._write_text(_section(title, entries))

    def write_message(self, kind: str, message: str) -> None:
        """Write a paragraph that starts with its kind, such as "Note"."""
        self.before_text()
        self._write_text(f"{kind}: {message}\n\n")

    def write_record(self, record: logging.LogRecord) -> None:
        """Write a logger's record."""
        kind = "Note" if record.levelno < logging.WARNING else record.levelname.capitalize()
        self.write_message(kind, record.getMessage())

    def write_last_sample(self) -> None:
        """Write the latest energies, if they were not due."""
        self.before_text()
        self._write_latest_sample()

    def write_result(self, result: RunResult, all_steps: int | None = None) -> None:
        """Close a run with its last energies, its averages and its speed."""
        self.write_last_sample()
        if len(result.energies) > 1:
            self.write_section(
                f"Means and standard deviations over {len(result.energies):,} samples",
                _averages(result.energies),
            )
        self.write_section("Summary", summarise(result, all_steps))

    def write_failure(self, message: str) -> None:
        """Close a run with its last energies and the reason why it stopped."""
        self.write_last_sample()
        self.write_message("Stopped", message)

    def close(self) -> None:
        detach(self._handler)
        super().close()

    def _write_sample(self, energies: Energies) -> None:
        quantities = sample_quantities(energies, minimizing=self.minimizing)
        entries = {name: f"{value:16.4f} {unit}" for name, value, unit in quantities}
        time = "" if self.minimizing else f", {energies.time:.12g} ps"
        self._write_text(_section(f"Step {energies.step}{time}", entries))


class _Forwarder(logging.Handler):
    def __init__(self, receive: Callable[[logging.LogRecord], None]) -> None:
        super().__init__(logging.INFO)
        self._receive = receive

    def handle(self, record: logging.LogRecord) -> bool:
        """Pass a record on without the handler's lock: the thread that is waited for may log."""
        if not self.filter(record):
            return False
        # A full disk is reported by the next sample, not by whatever code happens to log.
        with suppress(OSError):
            self._receive(record)
        return True


def _section(title: str, entries: Mapping[str, str]) -> str:
    width = max(map(len, entries), default=0)
    lines = [f"  {name:<{width}}  {value}\n" for name, value in entries.items()]
    return f"{title}\n{''.join(lines)}\n"


def _averages(samples: list[Energies]) -> dict[str, str]:
    table = np.array([[item.value for item in sample_quantities(sample)] for sample in samples])
    columns = zip(sample_quantities(samples[0]), table.mean(axis=0), table.std(axis=0), strict=True)
    return {
        quantity.name: f"{mean:16.4f} {deviation:14.4f} {quantity.unit}"
        for quantity, mean, deviation in columns
    }

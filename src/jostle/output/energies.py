"""Energies as comma-separated values."""

import logging
import math
from os import PathLike

import numpy as np

from jostle.model.alchemy import Alchemy
from jostle.model.results import Energies
from jostle.output.files import back_up
from jostle.output.parts import get_part_path, list_later_parts
from jostle.output.quantities import sample_quantities
from jostle.output.samples import SampleWriter

_log = logging.getLogger("jostle")

TIME_COLUMN = "time (ps)"


class EnergyWriter(SampleWriter):
    """Writes a CSV file with a row for each sample, under a header that gives the units.

    `Dynamics.energy_interval` decides which steps are sampled. `interval` thins the samples to
    the steps that are multiples of it; the first and the last are always kept. What a sample lacks
    is nan. A term that has no column starts a new file, such as `run.part2.csv`.

    A minimiser has no derivatives by λ. Give the system's `alchemy` to keep columns for them.
    """

    def __init__(
        self, path: str | PathLike[str], *, interval: int = 1, alchemy: Alchemy | None = None
    ) -> None:
        super().__init__(path, interval=interval)
        self._couplings = alchemy.couplings(alchemy.window.state) if alchemy else {}
        if self.stream.size == 0:
            for stale in list_later_parts(self.path):
                back_up(stale)
        self.parts = [self.stream]
        for _ in range(1, self._notes.setdefault("parts", 1)):
            self._open_part()

    def close(self) -> None:
        try:
            super().close()
        finally:
            for part in self.parts:
                part.close()

    def _write_sample(self, energies: Energies) -> None:
        if self._repeats_last_row(energies):
            return
        row = {TIME_COLUMN: math.nan if self.minimizing else energies.time}
        for name, value, unit in sample_quantities(
            energies, minimizing=self.minimizing, with_gaps=True, couplings=self._couplings
        ):
            row[f"{name} ({unit})"] = value
        header, columns = "", self._notes.get("columns", [])
        if new := [name for name in row if name not in columns]:
            if columns:
                self._open_part()
                _log.info("%s is new, so the energies go on in %s.", new[0], self.parts[-1].path)
            columns = [*row, *(name for name in columns if name not in row)]
            self._notes.update(columns=columns, parts=len(self.parts))
            header = ",".join(["step", *map(_quoted, columns)]) + "\n"
        values = ",".join(f"{row.get(name, math.nan):.12g}" for name in columns)
        self.parts[-1].append(
            f"{header}{energies.step},{values}\n".encode(errors="surrogateescape")
        )

    def _repeats_last_row(self, energies: Energies) -> bool:
        """A stage often starts with the sample that ended the last, but for rounding."""
        last, key = self._notes.get("last"), [energies.step, self.minimizing]
        values = [energies.potential, energies.kinetic]
        self._notes["last"] = {"key": key, "values": values}
        return bool(last and last["key"] == key and np.allclose(values, last["values"], 1e-6, 0))

    def _open_part(self) -> None:
        self.parts.append(self._open(get_part_path(self.path, len(self.parts) + 1)))


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"' if set(name) & set(',"\r\n') else name

"""Reads back the CSV file of energies."""

import csv
import math
from pathlib import Path

import numpy as np

from jostle.formats.text import Place, decode, quoted
from jostle.model.arrays import Floats
from jostle.model.errors import InputError
from jostle.output.energies import TIME_COLUMN
from jostle.output.parts import list_later_parts

POTENTIAL_COLUMN = "potential (kJ/mol)"


def read_energy_table(path: Path) -> dict[str, Floats]:
    """Return the columns of a file and its later parts, with nan where a row has no value."""
    parts = [part for part in map(_read_part, [path, *list_later_parts(path)]) if part]
    if not parts:
        raise InputError("The file has no energies yet.", file=path)
    names = dict.fromkeys(name for part in parts for name in part)
    return {
        name: np.concatenate([part.get(name, np.full_like(part["step"], np.nan)) for part in parts])
        for name in names
    }


def _read_part(path: Path) -> dict[str, Floats]:
    # What follows the last line end is a row that is still being written.
    text = decode(path.read_bytes()).removeprefix("\ufeff")
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")[:-1]
    rows = [(number, line) for number, line in enumerate(lines, 1) if line.strip()]
    if not rows:
        return {}
    try:
        names = [name.strip() for name in next(csv.reader([rows[0][1]]))]
    except csv.Error:
        names = []
    if not {"step", TIME_COLUMN, POTENTIAL_COLUMN} <= set(names):
        raise Place(path, rows[0][0]).error(
            "This is not a file of Jostle's energies.",
            f"Its first line must name the columns step, {TIME_COLUMN} and {POTENTIAL_COLUMN}.",
        )
    table = np.empty((len(rows) - 1, len(names)))
    for values, (number, line) in zip(table, rows[1:], strict=True):
        try:
            words = zip(line.split(","), names, strict=True)
            values[:] = [float(word) if word.strip() else math.nan for word, _ in words]
        except ValueError:
            cause = f"Expected {len(names)} numbers, not {quoted(line)}."
            raise Place(path, number).error(cause) from None
    return dict(zip(names, table.T, strict=True)) if len(table) else {}

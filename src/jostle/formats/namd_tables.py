"""NAMD's file of tabulated pair energies."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from jostle.formats.text import Place, quoted, read_lines
from jostle.formats.truncation import refuse_truncated_number
from jostle.model import limits
from jostle.model.arrays import Floats
from jostle.model.errors import InputError
from jostle.model.potentials import PairTable
from jostle.model.units import ANGSTROM, KCAL

_ROUNDING = 1e-6


def read_tables(path: str | Path) -> tuple[list[str], PairTable]:
    """Return the tables' names, in capitals, and their rows on the grid that the header gives."""
    path = Path(path)
    text_lines = read_lines(path)
    refuse_truncated_number(path, text_lines, "#")
    numbered = enumerate((line.partition("#")[0].split() for line in text_lines), 1)
    lines = [(Place(path, number), words) for number, words in numbered if words]
    if not lines or len(lines[0][1]) != 3:
        raise InputError(
            "The file must start with the number of tables, their spacing and their last distance.",
            file=path,
        )
    header, words = lines[0]
    count = header.integer(words[0], "the number of tables")
    spacing, reach = (header.number(word, "a distance") * ANGSTROM for word in words[1:])
    blocks = _blocks(lines[1:])
    if count != len(blocks) or not blocks:
        raise header.error(f"The file declares {count} tables, but has {len(blocks)}.")
    if not 0 < 3 * spacing <= reach:
        raise header.error("The spacing must give each table at least 4 points.")
    header.check(limits.TABLE_POINTS, count * round(min(reach / spacing, 1e18) + 1))
    grid = _grid(reach, spacing)
    curves = [_on_grid(place, np.reshape(rows, (-1, 3)), grid) for place, rows in blocks.values()]
    energies, slopes = np.stack(curves, axis=1)
    return list(blocks), PairTable(grid, energies, slopes=slopes)


def cut_at(table: PairTable, cutoff: float) -> PairTable:
    """Return a table from `read_tables` that ends at `cutoff` (nm), where NAMD cuts its pairs."""
    if cutoff > table.cutoff * (1 + _ROUNDING):
        raise InputError(
            f"The tabulated energies end at {table.cutoff:g} nm, before the cutoff, {cutoff:g} nm."
        )
    grid = _grid(cutoff, table.distances[1])
    rows = zip(table.energies, np.asarray(table.slopes), strict=True)
    energies, slopes = np.stack([_cubics(table.distances, *row, grid) for row in rows], axis=1)
    return replace(table, distances=grid, energies=energies, slopes=slopes)


def _grid(reach: float, spacing: float) -> Floats:
    return np.linspace(0, reach, max(4, math.ceil(reach / spacing - _ROUNDING) + 1))


def _blocks(lines: list[tuple[Place, list[str]]]) -> dict[str, tuple[Place, list[float]]]:
    blocks: dict[str, tuple[Place, list[float]]] = {}
    values = None
    for place, words in lines:
        if words[0].upper() == "TYPE" and len(words) == 2:
            if words[1].upper() in blocks:
                raise place.error(f"The table {words[1]} is given twice.")
            values = list[float]()
            blocks[words[1].upper()] = place, values
        elif values is not None and len(words) == 3:
            values += [place.number(word, "a table's entry") for word in words]
        else:
            raise place.error(
                "Expected TYPE and a name, then lines of distance, energy and force, "
                f"not {quoted(' '.join(words))}."
            )
    return blocks


def _on_grid(place: Place, rows: Floats, grid: Floats) -> Floats:
    """Return one table's energies and slopes at the grid's points."""
    if len(rows) and np.abs(rows).max() > 1e100:
        raise place.error("The table has a value that is absurdly large.")
    r, energies, forces = (rows * [ANGSTROM, KCAL, KCAL / ANGSTROM]).T
    if len(r) < 2 or np.diff(r).min() < 1e-12 or r[0] < 0:
        raise place.error("The table needs two or more distances, in rising order.")
    if r[-1] < grid[-1] * (1 - _ROUNDING):
        raise place.error("The table ends before the last distance that the header gives.")
    # Writers differ in the force's sign, which the energies settle.
    rises, means = np.diff(energies) / np.diff(r), (forces[1:] + forces[:-1]) / 2
    sloping = np.abs(rises) > 1e-100
    ratios = means[sloping] / rises[sloping]
    ratio = float(np.median(ratios)) if len(ratios) else -1.0
    if not 0.5 < abs(ratio) < 2:
        raise place.error(
            "The table's forces are not the derivative of its energies.",
            "Give distances in Å, energies in kcal/mol and forces in kcal/mol/Å.",
        )
    return _cubics(r, energies, np.sign(ratio) * forces, grid)


def _cubics(r: Floats, energies: Floats, slopes: Floats, grid: Floats) -> Floats:
    """Return values and slopes of the cubics through the points, or of the first one's tangent."""
    # Imported here because it takes longer than reading most psf files, which have no tables.
    from scipy.interpolate import CubicHermiteSpline

    spline, inside = CubicHermiteSpline(r, energies, slopes), np.maximum(grid, r[0])
    return np.array([spline(inside) + slopes[0] * (grid - inside), spline(inside, 1)])

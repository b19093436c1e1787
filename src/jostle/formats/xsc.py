"""NAMD's extended-system file (xsc): the step, the cell and the barostat's strain rates."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from jostle.formats.text import Place, read_lines
from jostle.model.arrays import Floats
from jostle.model.box import Box
from jostle.model.errors import InputError
from jostle.model.units import ANGSTROM

XST_TITLE = "# NAMD extended system trajectory file\n"

_LABELS = "#$LABELS"
_USUAL_LABELS = ["step", *(f"{v}_{axis}" for v in "abcos" for axis in "xyz"), "s_u", "s_v", "s_w"]
_FS_PER_PS = 1000


@dataclass(frozen=True, eq=False)
class Xsc:
    """The contents of an xsc file.

    Attributes:
        box: the cell with its origin, or None for a system that is not periodic.
        origin: in nm.
        strain_rates: the piston's s_x, s_y, s_z, s_u, s_v and s_w in 1/ps, or None.
    """

    step: int
    box: Box | None
    origin: Floats
    strain_rates: Floats | None


def read_xsc(path: str | Path) -> Xsc:
    """Read an xsc file. Of several rows, as in an xst file, the first is used, as in NAMD."""
    place, words = _labelled_row(Path(path))
    step = place.integer(words.get("step", "0"), "the step")

    def vector(name: str, axes: str = "xyz") -> Floats | None:
        labels = [f"{name}_{axis}" for axis in axes]
        if not any(label in words for label in labels):
            return None
        values = np.array([place.number(words.get(label, ""), label) for label in labels])
        if np.abs(values).max() > 1e9:
            raise place.error(f"One of {', '.join(labels)} is absurdly large.")
        return values

    origin, rates, shear = vector("o"), vector("s"), vector("s", "uvw")
    origin = np.zeros(3) if origin is None else origin * ANGSTROM
    if rates is not None:
        rates = np.concatenate([rates, np.zeros(3) if shear is None else shear]) * _FS_PER_PS
    edges = [edge for edge in map(vector, "abc") if edge is not None and edge.any()]
    return Xsc(step, _box(place, edges, origin), origin, rates)


def _labelled_row(path: Path) -> tuple[Place, dict[str, str]]:
    labels: list[str] = []
    for number, line in enumerate(read_lines(path), 1):
        words, place = line.split(), Place(path, number)
        if words and words[0].upper() == _LABELS:
            labels = [word.lower() for word in words[1:]]
            for label in (label for label in labels if label not in _USUAL_LABELS):
                raise place.error(f"The column {label} is not known.")
        elif words and not words[0].startswith("#"):
            if not labels and len(words) in (13, 16, 19):
                labels = _USUAL_LABELS[: len(words)]
            if len(words) != len(labels):
                raise place.error(
                    f"The row has {len(words)} values, but {len(labels)} columns are named.",
                    f"Name each in a line above it: {_LABELS} step a_x a_y a_z ...",
                )
            return place, dict(zip(labels, words, strict=True))
    raise InputError("The xsc file has no row of values.", file=path)


def _box(place: Place, edges: list[Floats], origin: Floats) -> Box | None:
    if not edges:
        return None
    if len(edges) < 3:
        raise place.error(
            f"A cell that is periodic in only {len(edges)} of 3 directions is not supported.",
            "Give three vectors, with room to spare along those that were missing.",
        )
    with place.blamed():
        return Box(np.array(edges) * ANGSTROM, origin=origin)


def xsc_content(step: int, box: Box | None, strain_rate: Sequence[float] | None) -> bytes:
    """Return an xsc file. See `cell_row`."""
    title = "# NAMD extended system configuration output file\n"
    return "".join([title, *cell_row(step, box, strain_rate)]).encode()


def cell_row(step: int, box: Box | None, strain_rate: Sequence[float] | None) -> tuple[str, str]:
    """Return the line of labels and the line of values, for an xsc or xst file.

    Args:
        strain_rate: a piston's, along x, y and z and then any shear, in 1/ps.
    """
    if box is None:
        return f"{_LABELS} step o_x o_y o_z\n", f"{step} 0 0 0\n"
    values = [*(box.vectors.ravel() / ANGSTROM), *(box.origin / ANGSTROM)]
    if strain_rate is not None:
        values += [rate / _FS_PER_PS for rate in (*strain_rate, 0, 0, 0)[:6]]
    labels = " ".join(_USUAL_LABELS[: 1 + len(values)])
    return f"{_LABELS} {labels}\n", f"{step} {' '.join(f'{x + 0:.15g}' for x in values)}\n"

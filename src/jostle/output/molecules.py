"""Makes molecules whole and puts them in the box, for output."""

import itertools
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from jostle.model.arrays import Floats
from jostle.model.box import Box
from jostle.model.checks import require_choice
from jostle.model.errors import InputError
from jostle.model.frozen import freeze_array
from jostle.model.molecule_trees import get_molecule_trees
from jostle.model.results import Frame
from jostle.model.system import System

_NEIGHBOURS = np.array(list(itertools.product((0, -1, 1), repeat=3)), dtype=np.float64)


@dataclass(frozen=True)
class Wrapping:
    """Which molecules are moved into the cell, and where the cell lies.

    Attributes:
        molecules: the rest stay where they have drifted to.
        cell: "corner" starts at `Box.origin`, as in GROMACS, and "centred" has its middle there, as
            in NAMD. "nearest" takes the image that is closest to that point.
    """

    molecules: Literal["all", "water", "none"] = "all"
    cell: Literal["corner", "centred", "nearest"] = "corner"

    def __post_init__(self) -> None:
        require_choice(self, "molecules", ("all", "water", "none"))
        require_choice(self, "cell", ("corner", "centred", "nearest"))

    @classmethod
    def around(cls, system: System) -> Self:
        """Wrap all molecules into whichever of the first two cells the system starts in."""
        if system.box is None:
            return cls()
        middle = (system.positions.mean(axis=0) - system.box.origin) @ np.linalg.inv(
            system.box.vectors
        )
        return cls(cell="centred" if np.abs(middle).max() < 0.25 else "corner")


def whole_molecules(
    system: System, positions: Floats, box: Box | None, wrapping: Wrapping | None = None
) -> Floats:
    """Move atoms by box vectors so that each molecule is whole, with its centre in the cell.

    The molecules are those of `find_molecules`. The centre is that of mass in the "corner" cell,
    and otherwise, as in NAMD, the mean of the atoms. A molecule that is bonded to its own periodic
    image cannot be whole, so its atoms go into the cell one by one.
    """
    if box is None:
        return positions
    trees, wrapping = get_molecule_trees(system, box), wrapping or Wrapping()
    whole, is_periodic = trees.make_whole(positions, box)
    if wrapping.molecules == "none":
        return whole
    weights = trees.mass_weights if wrapping.cell == "corner" else trees.even_weights
    centres = np.column_stack([np.bincount(trees.molecule_indices, weights * x) for x in whole.T])
    shifts = _shifts_into_cell(centres, box, wrapping)
    if wrapping.molecules == "water":
        shifts[~trees.is_water] = 0
    shifts = shifts.take(trees.molecule_indices, axis=0)
    if wrapping.molecules == "all":
        shifts[is_periodic] = _shifts_into_cell(whole[is_periodic], box, wrapping)
    return np.asarray(whole + shifts)


def with_whole_molecules(system: System, frame: Frame, wrapping: Wrapping) -> Frame:
    """Apply `whole_molecules` to a frame, and refuse one of another system."""
    if (count := len(frame.positions)) != len(system):
        raise InputError(
            f"The frame has {count:,} atoms, but the system has {len(system):,}.",
            "Give the system that is simulated.",
        )
    if frame.box is None:
        return frame
    positions = whole_molecules(system, frame.positions, frame.box, wrapping)
    return replace(frame, positions=freeze_array(positions))


def _shifts_into_cell(points: Floats, box: Box, wrapping: Wrapping) -> Floats:
    offsets = points - box.origin
    fractions = offsets @ np.linalg.inv(box.vectors)
    shifts: Floats = -np.floor(fractions + (0 if wrapping.cell == "corner" else 0.5)) @ box.vectors
    if wrapping.cell == "nearest":
        images = _NEIGHBOURS @ box.vectors
        excess = 2 * (offsets + shifts) @ images.T + (images**2).sum(axis=1)
        shifts += images[excess.argmin(axis=1)]
    return shifts

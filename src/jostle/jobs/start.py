"""Recognises a deck that starts from coordinates which the resumed run itself has written."""

import glob
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from jostle.formats.namd_binary import byte_order, read_coor
from jostle.formats.pdb import read_pdb
from jostle.model.arrays import Floats
from jostle.model.box import Box
from jostle.model.errors import InputError
from jostle.model.state import State
from jostle.model.system import System

# In nm: twice the rounding error of a gro file.
_POSITION_TOLERANCE = 1e-3


def starts_from_own_output(system: System, state: State, state_prefixes: Iterable[Path]) -> bool:
    """Return whether `system` has the positions of `state`, or of a coor file of the run.

    `state_prefixes` are those of the run's restart files and of its script's `output` commands.
    """
    return _has_positions(system, state.positions, state.box) or any(
        _has_positions(system, positions, system.box)
        for positions in _read_positions(state_prefixes)
    )


def _read_positions(prefixes: Iterable[Path]) -> Iterator[Floats]:
    """Yield those of PREFIX.coor, PREFIX.coor.old and PREFIX.STEP.coor, the newest first."""
    paths = [
        path
        for prefix in prefixes
        for suffix in (".coor", ".coor.old", ".[0-9]*.coor")
        for path in prefix.parent.glob(glob.escape(prefix.name) + suffix)
        if path.is_file()
    ]
    for path in sorted(paths, key=lambda path: path.stat().st_mtime, reverse=True):
        with suppress(InputError):
            yield read_coor(path) if byte_order(path) else read_pdb(path).positions


def _has_positions(system: System, positions: Floats, box: Box | None) -> bool:
    """Compare the atoms that have mass, by the minimum image."""
    if positions.shape != system.positions.shape:
        return False
    offsets = (positions - system.positions)[system.masses > 0]
    if box is not None:
        offsets = box.nearest_image(offsets)
    return bool(np.abs(offsets).max() < _POSITION_TOLERANCE)

"""Evaluates the frames of a trajectory, as a deck's system."""

import logging
import struct
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from jostle.decks.deck import Deck
from jostle.forces.axes import Axes
from jostle.formats.kinds import StoredFrame, TrajectoryFormat
from jostle.formats.registry import formats_of, recognise
from jostle.jobs.rerun_stages import has_same_energy
from jostle.jobs.unwrapping import Unwrapper
from jostle.model.arrays import Floats, Integers
from jostle.model.box import Box
from jostle.model.errors import InputError, SimulationError
from jostle.model.nonbonded import Nonbonded
from jostle.model.system import System
from jostle.model.terms import Terms
from jostle.offload.evaluator import Evaluation, Evaluator

_log = logging.getLogger("jostle")

# In degrees. Some programs pass a cell's angles through single precision.
_ANGLE_TOLERANCE = 1e-3
# A bond is broken if it is stretched by more than this many nm, and by this many kJ/mol.
_BOND_TOLERANCE, _MAX_BOND_ENERGY = 0.2, 1000.0


def read_frames(
    path: Path, system: System, *, has_barostat: bool = False, allow_partial: bool = False
) -> Iterator[StoredFrame]:
    """Yield a trajectory's frames, on the system's axes. There is at least one.

    With `allow_partial`, a file that is cut short gives its whole frames and a warning.
    """
    found = recognise(path, TrajectoryFormat)
    if found is None or found.read is None:
        known = ", ".join(each.suffixes[0] for each in formats_of(TrajectoryFormat) if each.read)
        raise InputError("Unknown trajectory format.", f"Give one of {known}.", file=path)
    count, has_said = 0, False
    try:
        for frame in _quietly(found.read(path)):
            if len(frame.positions) != len(system):
                raise InputError(
                    f"It has {len(frame.positions):,} atoms, but the deck has {len(system):,}.",
                    "Give a trajectory of the whole system.",
                )
            if frame.box is None and has_barostat:
                raise InputError(
                    "It has no cell, and the deck's barostat changes the cell.",
                    "Give a trajectory that holds its cells, or a deck with no barostat.",
                )
            if (frame.box is None) != (system.box is None) and not has_said:
                has_said = True
                _say_whose_box(path, system)
            frame = _on_axes_of(system.box, frame)
            if count == 0:
                _require_intact_bonds(system, frame)
            yield frame
            count += 1
    except EOFError:
        if count and not allow_partial:
            remedy = "To evaluate only its whole frames, add --allow-partial."
            raise InputError(f"It is cut short after frame {count}.", remedy, file=path) from None
        if count:
            _log.warning("%s is cut short after frame %d. The rest is left out.", path, count)
    except (ValueError, IndexError, struct.error) as error:
        cause = f"Frame {count + 1} cannot be read as {found.name}: {error}."
        raise InputError(cause, file=path) from error
    except InputError as error:
        raise InputError(f"Frame {count + 1}: {error.cause}", error.remedy, file=path) from error
    if not count:
        raise InputError(f"As {found.name}, it has no whole frame of positions.", file=path)


def evaluate_frames(
    make_evaluator: Callable[[System, Nonbonded], Evaluator],
    frames: Iterator[tuple[StoredFrame, Deck]],
    path: Path,
    start: Deck,
) -> Generator[tuple[StoredFrame, Evaluation]]:
    """Yield each frame of the file at `path`, with its evaluation under the deck beside it.

    `start` has the positions and the time from which the trajectory's run began.
    """
    dynamics = start.dynamics
    current: Deck | None = None
    unwrapper = Unwrapper(
        start.system, dynamics.start_time + dynamics.first_step * dynamics.timestep
    )
    with ExitStack() as stack:
        for number, (frame, deck) in enumerate(frames, 1):
            if current is None or not has_same_energy(current, deck):
                stack.close()
                evaluator = stack.enter_context(make_evaluator(deck.system, deck.nonbonded))
            current = deck
            try:
                positions = unwrapper.unwrap(frame, deck.system, deck.output.wrapping)
                evaluation = evaluator.evaluate(positions, frame.box, time=frame.time)
            except (InputError, SimulationError) as error:
                cause = f"Frame {number}: {error.cause}"
                raise type(error)(cause, error.remedy, file=path) from error
            yield frame, evaluation


def _require_intact_bonds(system: System, frame: StoredFrame) -> None:
    """Refuse a frame of other atoms, or of the system's in another order."""
    waters, bonds = system.rigid_waters, system.bonded.get("bond", Terms.empty(2, 2))
    tables: list[tuple[Integers, Floats, Floats | float]] = [
        (system.constraints.atoms, system.constraints.parameters[:, 0], np.inf),
        *((waters.atoms[:, [0, k]], waters.parameters[:, 0], np.inf) for k in (1, 2)),
        (bonds.atoms, bonds.parameters[:, 0], bonds.parameters[:, 1]),
    ]
    for pairs, lengths, stiffness in tables:
        links = frame.positions[pairs[:, 1]] - frame.positions[pairs[:, 0]]
        links = np.nan_to_num(links, posinf=0, neginf=0)  # the evaluator names those atoms
        distances = np.linalg.norm(frame.box.nearest_image(links) if frame.box else links, axis=1)
        tolerances = np.maximum(
            _BOND_TOLERANCE, np.sqrt(2 * _MAX_BOND_ENERGY / np.maximum(stiffness, 1e-9))
        )
        for index in np.flatnonzero(distances > lengths + tolerances)[:1]:
            first, second = (system.describe_atom(int(atom)) for atom in pairs[index])
            raise InputError(
                f"The bond between {first} and {second} is {distances[index]:.2f} nm long, in "
                f"place of {lengths[index]:.2f} nm.",
                "Give a trajectory of the deck's own atoms, in their order.",
            )


def _quietly(frames: Iterator[StoredFrame]) -> Iterator[StoredFrame]:
    """NumPy warns as it widens some NaNs, which the evaluator will name."""
    while True:
        with np.errstate(invalid="ignore"):
            frame = next(frames, None)
        if frame is None:
            return
        yield frame


def _say_whose_box(path: Path, system: System) -> None:
    if system.box is None:
        _log.info("The deck is not periodic, so the cells in %s are not used.", path)
    else:
        _log.info("%s has frames without a cell. They get the deck's.", path)


def _on_axes_of(own: Box | None, frame: StoredFrame) -> StoredFrame:
    """Trajectories put a along x and b in the xy plane, where a deck may not."""
    if own is None or frame.box is None:
        return frame._replace(box=own)
    axes, vectors = Axes(own), frame.box.vectors
    is_upright = not np.triu(own.vectors, 1).any() and own.vectors.diagonal().min() > 0
    if is_upright or np.triu(vectors, 1).any():
        return frame._replace(box=Box(vectors, origin=own.origin))
    if not frame.is_shape_only:
        return frame._replace(positions=axes.to_user(frame.positions), box=axes.user_box(vectors))
    # The atoms are on the deck's axes already, along which NAMD's barostats stretch the cell.
    wanted, parts = vectors @ vectors.T, np.einsum("ik,jk->ijk", own.vectors, own.vectors)
    squares = np.linalg.lstsq(parts.reshape(9, 3), wanted.ravel())[0]
    box = Box(own.vectors * np.sqrt(np.abs(squares)), origin=own.origin)
    if np.abs(box.angles - frame.box.angles).max() > _ANGLE_TOLERANCE:
        raise InputError(
            "Its cell is not the deck's, stretched, and the file does not say how it lies.",
            "Give the deck a cell with its first vector along x and its second in the xy plane, "
            "if the trajectory has that.",
        )
    return frame._replace(box=box)

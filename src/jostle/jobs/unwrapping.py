"""Restores the periodic images that a run's atoms had, for the forces that depend on them."""

import functools

import numpy as np
from numpy.typing import NDArray

from jostle.dynamics.groups import find_groups
from jostle.formats.kinds import StoredFrame
from jostle.model.arrays import Floats
from jostle.model.box import Box
from jostle.model.errors import InputError
from jostle.model.external import ElectricField, SteeredPull
from jostle.model.forces import Force
from jostle.model.molecule_trees import MoleculeTrees, get_molecule_trees
from jostle.model.system import System
from jostle.output.molecules import Wrapping

# In box vectors. After a longer displacement between two frames, the image is ambiguous.
_MAX_DISPLACEMENT = 0.4
# In e. A molecule with less net charge has the same energy in every image of a uniform field.
_MIN_NET_CHARGE = 1e-3
# A frame counts as wrapped if at least this many molecules span under this many box vectors.
_MIN_MOLECULE_COUNT, _MAX_WRAPPED_SPAN = 20, 1.2


class Unwrapper:
    """Follows each molecule from the system's own positions, at `time` ps, through the frames."""

    def __init__(self, system: System, time: float) -> None:
        self._system, self._box, self._time = system, system.box, time
        self._positions = system.positions

    def unwrap(self, frame: StoredFrame, system: System, wrapping: Wrapping) -> Floats:
        """Return the next frame's positions, for the forces of `system`.

        `wrapping` is that of the deck. Molecules that have not been wrapped stay where they are.
        """
        box, last_box, positions = frame.box, self._box, frame.positions
        if box and last_box and any(map(_depends_on_images, system.forces)):
            whole, is_periodic = self._trees.make_whole(positions, box)
            positions = whole + self._initial_images * ~is_periodic[:, None] @ box.vectors
            molecules = self._trees.molecule_indices
            first_atoms = np.unique(molecules, return_index=True)[1]
            # Each molecule follows its first atom, but a periodic one is wrapped atom by atom.
            leaders = np.where(is_periodic, np.arange(len(system)), first_atoms[molecules])
            fractions = _convert_to_fractions(positions, box)
            expected = self._positions + self._predict_displacements(system, frame.time)
            moves = (fractions - _convert_to_fractions(expected, last_box))[leaders]
            moves *= self._flag_wrapped_molecules(fractions[first_atoms], wrapping)[molecules, None]
            self._require_unambiguous(moves - np.rint(moves), system, box)
            positions = positions - np.rint(moves) @ box.vectors
        self._positions, self._box, self._time = positions, box, frame.time
        return positions

    @functools.cached_property
    def _trees(self) -> MoleculeTrees:
        return get_molecule_trees(self._system, self._system.required_box("Unwrapping"))

    @functools.cached_property
    def _initial_images(self) -> Floats:
        """Each atom's offset from its whole molecule. A run keeps it, and a trajectory does not."""
        box, groups = self._system.required_box("Unwrapping"), find_groups(self._system)
        start = np.empty_like(self._system.positions)
        start[groups.order] = groups.made_whole(self._system.positions[groups.order], box)
        offsets = start - self._trees.make_whole(start, box)[0]
        return np.asarray(np.rint(offsets @ np.linalg.inv(box.vectors)))

    def _flag_wrapped_molecules(self, fractions: Floats, wrapping: Wrapping) -> NDArray[np.bool_]:
        """Where the deck wraps nothing, another program may have."""
        if wrapping.molecules == "water":
            return np.asarray(self._trees.is_water)
        span = np.ptp(fractions, axis=0).max()
        fills_cell = len(fractions) >= _MIN_MOLECULE_COUNT and span < _MAX_WRAPPED_SPAN
        return np.full(len(fractions), wrapping.molecules == "all" or fills_cell)

    def _predict_displacements(self, system: System, time: float) -> Floats:
        """A pulled molecule is expected to keep up with its spring."""
        displacements, molecules = np.zeros((len(system), 3)), self._trees.molecule_indices
        for force in system.forces:
            if isinstance(force, SteeredPull):
                pulled = np.isin(molecules, molecules[np.asarray(force.atoms)])
                distance = force.speed * max(time - self._time, 0)
                direction = np.asarray(force.direction)
                displacements[pulled] = distance * direction / np.linalg.norm(direction)
        return displacements

    def _require_unambiguous(self, moves: Floats, system: System, box: Box) -> None:
        """Refuse long `moves`, by atom and box vector, if another image would change an energy."""
        matters, molecules = np.zeros(moves.shape, bool), self._trees.molecule_indices
        for force in filter(_depends_on_images, system.forces):
            if isinstance(force, SteeredPull):
                is_along = np.abs(box.vectors @ np.asarray(force.direction)) > 1e-6
                matters[np.asarray(force.atoms)] |= is_along | (force.transverse_stiffness > 0)
            elif isinstance(force, ElectricField):
                is_ion = np.abs(np.bincount(molecules, system.charges)) > _MIN_NET_CHARGE
                matters[is_ion[molecules]] |= np.abs(box.vectors @ np.asarray(force.strength)) > 0
        for atom, axis in np.argwhere(matters & (np.abs(moves) > _MAX_DISPLACEMENT))[:1]:
            raise InputError(
                f"Since the frame before, {system.describe_atom(int(atom))} has moved by at least "
                f"{_MAX_DISPLACEMENT} of box vector {axis + 1}. The energy of a pull or a field "
                "depends on its periodic image, which the wrapped frames do not show.",
                "Give a trajectory that is not wrapped, or one with more frequent frames.",
            )


def _depends_on_images(force: Force) -> bool:
    return isinstance(force, SteeredPull) or (isinstance(force, ElectricField) and force.counted)


def _convert_to_fractions(positions: Floats, box: Box) -> Floats:
    return np.asarray((positions - box.origin) @ np.linalg.inv(box.vectors))

"""Makes the forces that read absolute positions independent of how the input was wrapped.

Stored positions stay as they were given. Such a force instead adds a constant lattice vector to
each of its atoms, which is chosen from the starting structure. Everything here is in the user's
frame and order.
"""

import functools
from collections.abc import Iterable

import numpy as np

from jostle.model.arrays import Floats, Integers
from jostle.model.assembly import assemble_molecules
from jostle.model.box import Box
from jostle.model.external import ConstantForce, ElectricField, SteeredPull
from jostle.model.forces import Force
from jostle.model.molecule_trees import MoleculeTrees
from jostle.model.potentials import ExternalPotential
from jostle.model.system import System, molecular_links
from jostle.model.terms import site_depths, site_parents

# A displacement is small if it is below this fraction of the shortest box vector.
_SMALL_FRACTION = 0.25
# In nm. A pull whose start is this close to the centre of the atoms as given was derived from them.
_SAME_POINT_DISTANCE = 1e-3


class Unwrapper:
    """Chooses the periodic images that forces use.

    `positions` are the starting ones, at `time`. If that is None, the end of a moving spring is
    unknown, and does not affect the choice.
    """

    def __init__(self, system: System, positions: Floats, box: Box, time: float | None) -> None:
        self._system, self._positions, self._box, self._time = system, positions, box, time
        self._images: dict[tuple[str, bytes], Floats] = {}

    def find_shifts(self, force: Force) -> Floats | None:
        """Return what `force` adds to each atom's starting position, or None for nothing.

        A force that replaces another on the same atoms keeps its shifts.
        """
        if not len(atoms := self._list_atoms(force)):
            return None
        if (key := (force.name, atoms.tobytes())) not in self._images:
            start = force.start if isinstance(force, SteeredPull) else None
            self._images[key] = self._find_images(
                force, self._positions, self._box, start, self._time
            )
        return np.asarray(self._images[key] @ self._box.vectors)

    @property
    def is_used(self) -> bool:
        """Whether `find_shifts` has found any force that depends on images."""
        return bool(self._images)

    def match_images(
        self,
        forces: Iterable[Force],
        positions: Floats,
        current: Floats | None,
        box: Box,
        time: float,
    ) -> Floats:
        """Return `positions` in the images that `forces` expect.

        If they are all near the `current` ones, they are returned as they are.
        """
        limit = _SMALL_FRACTION * box.lengths.min()
        if current is not None and np.abs(positions - current).max() < limit:
            return positions
        for force in forces:
            if (shifts := self.find_shifts(force)) is None:
                continue
            atoms, molecules, start = self._list_atoms(force), self._trees.molecule_indices, None
            is_affected = np.isin(molecules, molecules[atoms])[:, None]
            if isinstance(force, SteeredPull):
                own_start = self._compute_centre(atoms, self._positions + shifts)
                start = own_start if force.start is None else force.start
                if current is not None:
                    moves = box.nearest_image(positions - current)
                    if np.abs(moves * is_affected).max() < limit:  # it has only been wrapped
                        wraps = _count_images(current + moves - positions, box)
                        positions = positions + is_affected * wraps @ box.vectors
            shifted = positions + _count_images(shifts, self._box) @ box.vectors
            images = self._find_images(force, shifted, box, start, time)
            positions = positions + is_affected * images @ box.vectors
        return positions

    def is_whole(self, force: Force, positions: Floats, box: Box) -> bool:
        """Return whether the shifts of `force` make its molecules whole at `positions`."""
        if (shifts := self.find_shifts(force)) is None:
            return True
        shifted = positions + _count_images(shifts, self._box) @ box.vectors
        shifted = self._move_sites_to_parents(shifted)
        images = _count_images(self._trees.make_whole(shifted, box)[0] - shifted, box)
        return not images[self._list_atoms(force)].any()

    def cancel_unsuitable_shifts(
        self, forces: Iterable[Force], positions: Floats, box: Box, time: float
    ) -> Floats:
        """Return a saved state's `positions`, less the shifts of each pull that they do not suit.

        A state from a simulation with another spring may be next to this one's end as it is, and
        far from it once shifted. Any other state is returned unchanged, however stretched.
        """
        limit = _SMALL_FRACTION * box.lengths.min()
        for pull in forces:
            if not isinstance(pull, SteeredPull) or pull.start is None:
                continue
            if (shifts := self.find_shifts(pull)) is None:
                continue
            shifts = _count_images(shifts, self._box) @ box.vectors
            end = _compute_spring_end(pull, pull.start, time)
            given, shifted = (self._compute_stretch(pull, positions + x, end) for x in (0, shifts))
            if given < limit and shifted > 2 * limit:
                molecules = self._trees.molecule_indices
                positions = positions - np.isin(molecules, molecules[pull.atoms])[:, None] * shifts
        return positions

    @functools.cached_property
    def _trees(self) -> MoleculeTrees:
        return MoleculeTrees(self._system, molecular_links(self._system))

    def _list_atoms(self, force: Force) -> Integers:
        """Return the atoms whose images affect `force`, apart from those of per-atom functions."""
        if isinstance(force, ElectricField) and force.counted:
            return np.flatnonzero(self._system.charges)
        if isinstance(force, ExternalPotential) and force.on_centre:
            return np.arange(len(self._system)) if force.atoms is None else np.asarray(force.atoms)
        if isinstance(force, ConstantForce | SteeredPull):
            return np.asarray(force.atoms)
        return np.empty(0, np.intp)

    def _find_images(
        self, force: Force, positions: Floats, box: Box, start: Floats | None, time: float | None
    ) -> Floats:
        """Return the box vectors to add to each atom, as counts. `start` is that of a pull."""
        positions = self._move_sites_to_parents(positions)
        whole = self._trees.make_whole(positions, box)[0]
        if isinstance(force, SteeredPull | ExternalPotential):
            atoms = self._list_atoms(force)
            joined = self._join_group(atoms, whole, box)
            centre, given_centre = (self._compute_centre(atoms, x) for x in (joined, positions))
            if isinstance(force, ExternalPotential):
                whole = _move_near(joined, centre, given_centre, box)
            elif start is None:  # the image affects only the virial
                whole = _move_near(joined, centre, box.origin, box)
            elif np.linalg.norm(given_centre - start) < _SAME_POINT_DISTANCE:
                whole = positions
            elif time is not None or not force.speed:
                whole = self._choose_pulled_images(force, whole, joined, box, start, time or 0.0)
        return _count_images(whole - positions, box)

    def _choose_pulled_images(
        self, pull: SteeredPull, whole: Floats, joined: Floats, box: Box, start: Floats, time: float
    ) -> Floats:
        """Return `joined` in the image next to the spring's end, or else `whole`.

        That image must leave the spring nearly relaxed, and no more stretched than `whole` does.
        """
        atoms, end = np.asarray(pull.atoms), _compute_spring_end(pull, start, time)
        nearest = _move_near(joined, self._compute_centre(atoms, joined), end, box)
        given_stretch = self._compute_stretch(pull, whole, end)
        limit = min(given_stretch + 1e-9, _SMALL_FRACTION * box.lengths.min())
        return nearest if self._compute_stretch(pull, nearest, end) <= limit else whole

    def _compute_stretch(self, pull: SteeredPull, positions: Floats, end: Floats) -> float:
        offset = self._compute_centre(np.asarray(pull.atoms), positions) - end
        if not pull.transverse_stiffness:
            offset = offset @ pull.direction / np.linalg.norm(pull.direction)
        return float(np.linalg.norm(offset))

    def _join_group(self, atoms: Integers, whole: Floats, box: Box) -> Floats:
        """Put the molecules of `atoms` side by side, if their centres then span under half a cell.

        A group that fills the cell has no preferred images, and keeps the given ones.
        """
        joined = assemble_molecules(self._system, whole, box, atoms)
        molecules = np.unique(self._trees.molecule_indices[atoms], return_inverse=True)[1]
        fractions = joined[atoms] @ np.linalg.inv(box.vectors)
        centres = [np.bincount(molecules, axis) / np.bincount(molecules) for axis in fractions.T]
        return joined if np.ptp(centres, axis=1).max() < 0.5 else whole

    def _compute_centre(self, atoms: Integers, positions: Floats) -> Floats:
        masses = self._system.masses[atoms]
        return np.asarray(masses @ positions[atoms] / (masses.sum() or 1))

    def _move_sites_to_parents(self, positions: Floats) -> Floats:
        """A site is built next to its first parent, whatever position it is given."""
        tables, positions = self._system.virtual_sites, positions.copy()
        sites, parents = site_parents(tables)[::-1].T
        for _ in range(site_depths(tables, len(positions)).max() if len(sites) else 0):
            positions[sites] = positions[parents]  # the last of each site's rows wins
        return positions


def _compute_spring_end(pull: SteeredPull, start: Floats, time: float) -> Floats:
    return np.asarray(start + pull.direction / np.linalg.norm(pull.direction) * pull.speed * time)


def _move_near(positions: Floats, centre: Floats, target: Floats, box: Box) -> Floats:
    """Shift `positions` by the lattice vector that brings their `centre` nearest to `target`."""
    return np.asarray(positions + box.nearest_image(centre - target) - (centre - target))


def _count_images(shifts: Floats, box: Box) -> Floats:
    return np.asarray(np.rint(shifts @ np.linalg.inv(box.vectors)))

"""Spanning trees along which molecules are made whole across a periodic boundary."""

from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import csgraph, csr_array

from jostle.model.arrays import Floats, Integers
from jostle.model.box import Box
from jostle.model.drude import joint_masses
from jostle.model.molecules import find_components, find_molecules, link_fragments
from jostle.model.system import System, molecular_links

# A water is three atoms whose mass lies in this range, which takes in heavy water. In u.
_WATER_MASSES = (17.9, 20.1)
# In nm. A molecule that is this close to its own image is taken to span the cell.
_MAX_PERIODIC_CONTACT_DISTANCE = 0.4


class MoleculeTrees:
    """A spanning tree of each molecule, rooted at its first atom.

    Attributes:
        molecule_indices: each atom's molecule.
        mass_weights, even_weights: each atom's weight in its molecule's centre of mass, and mean.
        is_water: a flag for each molecule.
    """

    def __init__(self, system: System, links: Integers) -> None:
        self.molecule_indices, self._parent = _spanning_forest(links, len(system))
        self._jumps = _ancestor_jumps(self._parent)
        first, second = links.T
        self._ring_links = links[(self._parent[first] != second) & (self._parent[second] != first)]
        molecule = self.molecule_indices
        masses = np.bincount(molecule, system.masses)
        self.mass_weights = system.masses / masses[molecule]
        self.even_weights = 1 / np.bincount(molecule)[molecule]
        has_three_atoms = np.bincount(molecule, joint_masses(system.masses, system.drude) > 0) == 3
        self.is_water = has_three_atoms & (masses > _WATER_MASSES[0]) & (masses < _WATER_MASSES[1])

    def make_whole(self, positions: Floats, box: Box) -> tuple[Floats, Integers]:
        """Return a copy of `positions` with whole molecules, and a flag for each periodic atom.

        A periodic molecule is bonded to its own image. It cannot be whole, and is not moved.
        """
        whole = self._join_images(positions, box)
        is_periodic = np.isin(self.molecule_indices, self._periodic_molecules(whole, box))
        whole[is_periodic] = positions[is_periodic]
        return whole, is_periodic

    def _join_images(self, positions: Floats, box: Box) -> Floats:
        """Return `positions` with each atom at the image that is nearest to its parent."""
        bonds = positions - positions.take(self._parent, axis=0)
        shifts: Floats = box.nearest_image(bonds) - bonds
        for atoms, ancestors in self._jumps:
            shifts[atoms] += shifts[ancestors]
        return np.asarray(positions + shifts)

    def _periodic_molecules(self, whole: Floats, box: Box) -> Integers:
        """Find the molecules with a ring that closes only through the boundary."""
        first, second = self._ring_links.T
        bonds = whole[first] - whole[second]
        still_broken = (box.nearest_image(bonds) != bonds).any(axis=1)
        return np.unique(self.molecule_indices[first[still_broken]])


_trees_by_system: WeakKeyDictionary[System, MoleculeTrees] = WeakKeyDictionary()


def get_molecule_trees(system: System, box: Box) -> MoleculeTrees:
    """Return the cached trees of `system`. `box` stands in for its own, if it has none."""
    if system not in _trees_by_system:
        links = _list_molecule_links(system, system.box or box)
        _trees_by_system[system] = MoleculeTrees(system, links)
    return _trees_by_system[system]


def _list_molecule_links(system: System, box: Box) -> Integers:
    """Return the bonds, and the pairs that join a molecule's fragments where no bond does.

    Fragments that touch across the whole cell, as those of a slab or a solvent do, stay apart.
    """
    links, molecules = molecular_links(system), find_molecules(system)
    fragments = find_components(links, len(system))
    if fragments.max() == molecules.max():
        return links
    ties, contacts = link_fragments(molecules, fragments, system.positions, box)
    whole = MoleculeTrees(system, np.concatenate([links, ties]))._join_images(system.positions, box)
    separations = whole[contacts[:, 0]] - whole[contacts[:, 1]]
    nearest = box.nearest_image(separations)
    is_periodic = (nearest != separations).any(axis=1)
    is_periodic &= np.linalg.norm(nearest, axis=1) < _MAX_PERIODIC_CONTACT_DISTANCE
    is_kept = ~np.isin(molecules[ties[:, 0]], molecules[contacts[is_periodic, 0]])
    return np.concatenate([links, ties[is_kept]])


def _spanning_forest(links: Integers, count: int) -> tuple[Integers, Integers]:
    """Return each atom's molecule and parent. A root is its own parent."""
    molecule = find_components(links, count)
    _, roots = np.unique(molecule, return_index=True)
    # With every root tied to one extra node, a single search spans all the molecules.
    ties = np.column_stack([np.full_like(roots, count), roots])
    pairs = np.concatenate([links, ties]).astype(np.int32)
    tied = csr_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(count + 1, count + 1))
    _, parent = csgraph.breadth_first_order(tied, count, directed=False)
    parent[roots] = roots
    return molecule, parent[:count].astype(np.intp)


def _ancestor_jumps(parent: Integers) -> list[tuple[Integers, Integers]]:
    """Pair atoms with their ancestors 1, 2, 4... links up, so that a path sums in log₂ rounds."""
    jumps = []
    ancestor = parent.copy()
    atoms = np.flatnonzero(parent[ancestor] != ancestor)
    while len(atoms):
        jumps.append((atoms, ancestor[atoms]))
        ancestor[atoms] = ancestor[ancestor[atoms]]
        ancestors = ancestor[atoms]
        has_parent = parent[ancestors] != ancestors
        atoms = atoms[has_parent]
    return jumps

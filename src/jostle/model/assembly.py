"""Undoes periodic wrapping in the reference positions of restraints.

A reference that moves rigidly with its centre of mass must be one connected image: a part that is
one box vector away would be displaced by every change of that vector.
"""

from dataclasses import replace

import numpy as np

from jostle.model.arrays import Floats, Integers
from jostle.model.box import Box
from jostle.model.external import PositionRestraints
from jostle.model.forces import Force
from jostle.model.molecule_trees import get_molecule_trees
from jostle.model.system import System

# The spanning tree takes quadratic time, so it has only this many of the largest molecules.
_MAX_TREE_MOLECULES = 256


def join_restraint_references(system: System) -> System:
    """Return `system` with `join_restraint_reference` applied to each of its forces."""
    forces = tuple(join_restraint_reference(system, force) for force in system.forces)
    is_unchanged = all(new is old for new, old in zip(forces, system.forces, strict=True))
    return system if is_unchanged else replace(system, forces=forces)


def join_restraint_reference(system: System, force: Force) -> Force:
    """If `force` has a reference that moves rigidly with the box, make it one connected image.

    The unrestrained atoms of `system` complete the molecules. They cannot if the reference is far
    from its atoms, as that of a flat-bottomed restraint may be, so such a reference is kept.
    """
    box = system.box
    if box is None or not isinstance(force, PositionRestraints) or force.follow_box != "centre":
        return force
    atoms, positions = np.asarray(force.atoms), system.positions.copy()
    distances = np.linalg.norm(box.nearest_image(force.reference - positions[atoms]), axis=1)
    if not len(atoms) or distances.max() > box.lengths.min() / 4:
        return force
    positions[atoms] = force.reference
    shifts = (assemble_molecules(system, positions, box, atoms) - positions)[atoms]
    return replace(force, reference=force.reference + shifts) if shifts.any() else force


def assemble_molecules(system: System, positions: Floats, box: Box, atoms: Integers) -> Floats:
    """Return `positions` with the molecules of `atoms` whole, and in adjacent periodic images.

    Atoms move only by box vectors, and the first atom of the largest molecule does not move.
    """
    trees = get_molecule_trees(system, box)
    (whole, _), molecule_indices = trees.make_whole(positions, box), trees.molecule_indices
    sizes = np.bincount(molecule_indices)
    selected = np.unique(molecule_indices[atoms])
    selected = selected[np.argsort(-sizes[selected], kind="stable")]
    sums = np.column_stack([np.bincount(molecule_indices, axis) for axis in whole.T])
    centres = sums[selected] / sizes[selected, None]
    tree = _unwrap_along_spanning_tree(centres[:_MAX_TREE_MOLECULES], box)
    offsets = centres - np.average(tree, axis=0, weights=sizes[selected[: len(tree)]])
    shifts = np.zeros((len(sizes), 3))
    shifts[selected] = _find_shortest_images(offsets, box) - offsets
    shifts[selected] -= shifts[selected[0]]
    cells = np.rint((whole + shifts[molecule_indices] - positions) @ np.linalg.inv(box.vectors))
    return np.asarray(positions + cells @ box.vectors)


def _unwrap_along_spanning_tree(points: Floats, box: Box) -> Floats:
    """Move each point next to its parent in the minimum spanning tree (Prim's algorithm)."""
    unwrapped, distances = points.copy(), np.full(len(points), np.inf)
    latest, remaining = 0, np.arange(1, len(points))
    while len(remaining):
        vectors = _find_shortest_images(points[remaining] - unwrapped[latest], box)
        lengths = np.linalg.norm(vectors, axis=1)
        is_closer = lengths < distances[remaining]
        unwrapped[remaining[is_closer]] = unwrapped[latest] + vectors[is_closer]
        distances[remaining[is_closer]] = lengths[is_closer]
        latest = int(remaining[distances[remaining].argmin()])
        remaining = remaining[remaining != latest]
    return unwrapped


def _find_shortest_images(vectors: Floats, box: Box) -> Floats:
    """Return the shortest image of each vector, which in a triclinic box may be off the brick."""
    in_brick = box.nearest_image(vectors)
    shifts = (np.array(list(np.ndindex(3, 3, 3))) - 1) @ box.vectors
    length_changes = 2 * in_brick @ shifts.T + (shifts**2).sum(axis=1)
    return np.asarray(in_brick + shifts[length_changes.argmin(axis=1)])

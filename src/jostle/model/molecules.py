"""Molecule membership: what the source states, joined with the bonds."""

import itertools

import numpy as np
from scipy.sparse import csgraph, csr_array

from jostle.model.arrays import Floats, Integers
from jostle.model.box import Box
from jostle.model.system import Labels, System, molecular_links

# The search for contacts between the fragments of a molecule. The distance is in nm.
_MAX_CONTACT_DISTANCE, _MAX_CONTACT_COUNT = 0.6, 16


def find_components(pairs: Integers, node_count: int) -> Integers:
    """Return each node's connected component, numbered in the order of their first nodes."""
    graph = csr_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(node_count, node_count))
    return np.asarray(csgraph.connected_components(graph, directed=False)[1], np.intp)


def find_molecules(system: System) -> Integers:
    """Return each atom's molecule: `System.molecule_indices`, joined with the bonds.

    Without `molecule_indices`, an excluded pair within a residue counts as a bond, so that a
    ligand whose bonded terms were removed is still one molecule.
    """
    if system.molecule_indices is not None:
        pairs = _pair_consecutive_members(system.molecule_indices)
    elif system.labels is None:
        pairs = system.exclusions
    else:
        first, second = find_residues(system.labels)[system.exclusions.T]
        pairs = system.exclusions[first == second]
    return find_components(np.concatenate([molecular_links(system), pairs]), len(system))


def find_residues(labels: Labels) -> Integers:
    """Return each atom's residue, counted from 0. A change of any residue label starts one."""
    changes = flag_label_changes(
        labels, "residue_numbers", "residue_names", "insertion_codes", "chain_ids", "segment_ids"
    )
    return np.append(0, np.cumsum(changes))


def flag_label_changes(labels: Labels, *names: str) -> Integers:
    """Flag each atom but the last whose successor differs in one of the arrays in `names`."""
    changes = np.zeros(len(labels.atom_names) - 1, bool)
    for values in (getattr(labels, name) for name in names):
        if values is not None:
            changes |= values[1:] != values[:-1]
    return changes


def link_fragments(
    molecules: Integers, fragments: Integers, positions: Floats, box: Box
) -> tuple[Integers, Integers]:
    """Return the pairs of atoms that join each molecule's `fragments`, and all their contacts.

    The first are a minimum spanning tree by minimum-image distance. Fragments that have no
    contact are joined by consecutive atoms.
    """
    first_atoms = np.unique(fragments, return_index=True)[1]
    atoms = np.flatnonzero(np.bincount(molecules[first_atoms])[molecules] > 1)
    if not len(atoms):
        return np.empty((0, 2), np.intp), np.empty((0, 2), np.intp)
    contacts = atoms[_find_contacts(positions[atoms], molecules[atoms], box)]
    first_fragments, second_fragments = fragments[contacts.T]
    contacts = contacts[first_fragments != second_fragments]
    pairs = np.concatenate([contacts, atoms[_pair_consecutive_members(molecules[atoms])]])
    edges = np.sort(fragments[pairs], axis=1)
    # An edge's weight is its rank, which also identifies its pair of atoms.
    rows = np.unique(edges @ [len(first_atoms), 1], return_index=True)[1]
    graph = csr_array((rows + 1.0, tuple(edges[rows].T)), shape=(len(first_atoms),) * 2)
    return pairs[csgraph.minimum_spanning_tree(graph).data.astype(np.intp) - 1], contacts


def _pair_consecutive_members(groups: Integers) -> Integers:
    """Pair each index with the next one that has the same value in `groups`."""
    order = np.argsort(groups, kind="stable")
    sorted_groups, pairs = groups[order], np.column_stack([order[:-1], order[1:]])
    is_same_group = sorted_groups[:-1] == sorted_groups[1:]
    return np.asarray(pairs[is_same_group])


def _find_contacts(positions: Floats, molecules: Integers, box: Box) -> Integers:
    """Pair each atom with its nearest neighbors in its molecule, by ascending distance."""
    from scipy.spatial import KDTree  # slow to import, and seldom needed

    inverse = np.linalg.inv(box.vectors)
    fractions = positions @ inverse % 1
    reach = 0.5 + _MAX_CONTACT_DISTANCE * np.linalg.norm(inverse, axis=0)
    shifts = np.array(list(itertools.product((0, -1, 1), repeat=3)))
    members = [np.flatnonzero((abs(fractions + s - 0.5) <= reach).all(axis=1)) for s in shifts]
    atoms = np.concatenate(members)
    images = fractions[atoms] + np.repeat(shifts, list(map(len, members)), axis=0)
    # A fourth coordinate keeps different molecules out of contact.
    points = np.column_stack([images @ box.vectors, 2 * _MAX_CONTACT_DISTANCE * molecules[atoms]])
    distances, neighbors = KDTree(points).query(
        points[: len(positions)], _MAX_CONTACT_COUNT, distance_upper_bound=_MAX_CONTACT_DISTANCE
    )
    is_found = np.isfinite(distances)
    pairs = np.column_stack([np.nonzero(is_found)[0], atoms[neighbors[is_found]]])
    nearest_first = np.argsort(distances[is_found], kind="stable")
    return np.asarray(pairs[nearest_first])

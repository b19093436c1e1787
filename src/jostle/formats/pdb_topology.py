"""What a pdb file says about a system beyond its labels: where chains end, and which atoms bond."""

import numpy as np

from jostle.formats.connectivity import distinct_pairs
from jostle.model.arrays import Floats, Integers, Strings
from jostle.model.molecules import find_molecules, find_residues
from jostle.model.system import Labels, System, molecular_links

# Readers bond these atoms of consecutive residues, unless a TER record lies between them.
_BACKBONE_LINKS = (("C", "N"), ("O3'", "P"))
# Readers know the bonds within these residues, so they need no CONECT records.
_STANDARD_RESIDUE_NAMES = """
    ALA ARG ASN ASP CYS GLN GLU GLY HIS ILE LEU LYS MET PHE PRO SER THR TRP TYR VAL
    A C G I U DA DC DG DI DT HOH SOL WAT TIP3
"""
# Half of the longest covalent bond, in nm. It rules out angle constraints and elastic networks.
_MAX_BOND_RADII = {"H": 0.04, "B": 0.11, "C": 0.1, "N": 0.1, "O": 0.1, "F": 0.1, "": -np.inf}
_MAX_HEAVY_BOND_RADIUS = 0.145


def flag_polymer_ends(system: System, labels: Labels) -> Integers:
    """Flag each atom but the last that ends a residue which readers must not join to the next.

    The two residues share no bond or exclusion, and either one of them is part of a polymer, or
    their atom names suggest a backbone link.
    """
    residues, molecules = find_residues(labels), find_molecules(system)
    residue_count = residues[-1] + 1
    pairs = np.concatenate([molecular_links(system), system.exclusions])
    owners = molecules[pairs]
    intramolecular = pairs[owners[:, 0] == owners[:, 1]]
    first, second = residues[intramolecular.T]
    is_joined = np.zeros(residue_count, bool)
    is_joined[np.minimum(first, second)[abs(first - second) == 1]] = True
    is_polymer = np.zeros(residue_count, bool)
    is_polymer[first[first != second]] = is_polymer[second[first != second]] = True
    needs_break = is_polymer[:-1] | is_polymer[1:]
    for names in _BACKBONE_LINKS:
        has_tail, has_head = (
            np.bincount(residues, labels.atom_names == name) > 0 for name in names
        )
        needs_break |= has_tail[:-1] & has_head[1:]
    is_end = np.diff(residues) > 0
    is_end[is_end] = needs_break & ~is_joined[:-1]
    return is_end


def list_nonstandard_bonds(
    system: System, labels: Labels, elements: Strings, positions: Floats
) -> Integers:
    """Return the covalent bonds of nonstandard residues, and disulfide bonds."""
    pairs = molecular_links(system)
    is_standard = np.isin(labels.residue_names, _STANDARD_RESIDUE_NAMES.split())
    is_known = is_standard[pairs].all(axis=1) & ~(elements == "S")[pairs].all(axis=1)
    pairs = distinct_pairs(len(system), pairs[~is_known])
    radii = np.full(len(system), _MAX_HEAVY_BOND_RADIUS)
    for symbol, radius in _MAX_BOND_RADII.items():
        radii[elements == symbol] = radius
    lengths = np.linalg.norm(positions[pairs[:, 0]] - positions[pairs[:, 1]], axis=1)
    return np.asarray(pairs[lengths < radii[pairs].sum(axis=1)])

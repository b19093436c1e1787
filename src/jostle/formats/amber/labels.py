"""The identity of a prmtop's atoms: names, residues, elements, chains and molecules."""

import numpy as np

from jostle.formats.amber.sections import Prmtop
from jostle.model.arrays import Integers, Strings
from jostle.model.elements import get_element_symbols
from jostle.model.errors import InputError
from jostle.model.molecules import find_components
from jostle.model.system import Labels


def read_labels(prmtop: Prmtop, is_extra_point: Integers) -> Labels:
    """Read the labels. Residues count from 1, unless ParmEd's addPDB has stored their numbers."""
    atom_count, residue_count = prmtop.pointers["NATOM"], prmtop.pointers["NRES"]
    starts = prmtop.integers("RESIDUE_POINTER", residue_count) - 1
    sizes = np.diff(starts, append=atom_count)
    if not residue_count or starts[0] != 0 or sizes.min() < 0:
        cause = f"RESIDUE_POINTER must rise from 1 to at most {atom_count}."
        raise prmtop.error("RESIDUE_POINTER", cause)
    residue_indices = np.arange(residue_count).repeat(sizes)
    elements = None
    if not prmtop.is_zero("ATOMIC_NUMBER"):
        atomic_numbers = prmtop.integers("ATOMIC_NUMBER", atom_count)
        elements = get_element_symbols(np.where(is_extra_point, 0, atomic_numbers))

    def read_residue_codes(name: str) -> Strings | None:
        codes = prmtop.read_sparse_names(name, residue_count)
        codes = np.where(codes == "*", "", codes)  # addPDB's mark for residues that LEaP added
        return codes[residue_indices] if (codes != "").any() else None

    return Labels(
        prmtop.names("ATOM_NAME", atom_count),
        prmtop.names("RESIDUE_LABEL", residue_count)[residue_indices],
        _read_residue_numbers(prmtop)[residue_indices],
        elements=elements,
        chain_ids=read_residue_codes("RESIDUE_CHAINID"),
        insertion_codes=read_residue_codes("RESIDUE_ICODE"),
    )


def _read_residue_numbers(prmtop: Prmtop) -> Integers:
    """Return RESIDUE_NUMBER, which AMBER does not read, or ordinals if it is absent or invalid."""
    ordinals = np.arange(1, prmtop.pointers["NRES"] + 1)
    try:
        numbers = prmtop.integers("RESIDUE_NUMBER", len(ordinals))
    except InputError:  # its fields have four columns, which overflow at 10,000
        return ordinals
    is_unset = (numbers == 0) & (np.count_nonzero(numbers == 0) > 1)
    return np.where(is_unset, ordinals, numbers)


def read_molecule_indices(prmtop: Prmtop, bonds: Integers) -> Integers:
    """Return each atom's molecule: from ATOMS_PER_MOLECULE if that covers them, else by `bonds`."""
    atom_count = prmtop.pointers["NATOM"]
    if "ATOMS_PER_MOLECULE" in prmtop:
        sizes = prmtop.fields("ATOMS_PER_MOLECULE").integers()
        if sizes.sum() == atom_count and sizes.min() > 0:
            return np.arange(len(sizes)).repeat(sizes)
    return find_components(bonds, atom_count)

"""The identity of atoms in an `openmm.app.Topology`."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from jostle.model.arrays import Integers, Strings
from jostle.model.elements import get_element_symbols
from jostle.model.errors import InputError
from jostle.model.molecules import find_components, find_molecules
from jostle.model.potentials import BondPotential
from jostle.model.system import Labels, System


def read_labels(topology: Any, atom_count: int) -> Labels:
    """Return the labels. A residue whose ID is no integer gets its index plus one."""
    if not callable(getattr(topology, "atoms", None)):
        raise InputError(f"The topology must be OpenMM's, not a {type(topology).__name__}.")
    atoms = list(topology.atoms())
    if len(atoms) != atom_count:
        raise InputError(f"The topology has {len(atoms)} atoms, but the system has {atom_count}.")
    residues = [atom.residue for atom in atoms]
    atomic_numbers = [0 if atom.element is None else atom.element.atomic_number for atom in atoms]
    return Labels(
        np.array([atom.name or "X" for atom in atoms]),
        np.array([residue.name or "UNK" for residue in residues]),
        np.array(list(map(_parse_residue_number, residues))),
        elements=get_element_symbols(atomic_numbers) if any(atomic_numbers) else None,
        chain_ids=_convert_optional_labels(residue.chain.id for residue in residues),
        insertion_codes=_convert_optional_labels(residue.insertionCode for residue in residues),
    )


def read_molecules(system: System, topology: Any) -> Integers:
    """Return each atom's molecule, by the bonds of `system` and those of `topology`.

    Without a topology, custom bonded terms count as bonds, as they do in OpenMM's Context.
    """
    molecules = find_molecules(system)
    if topology is None:
        tables = [force.atoms for force in system.forces if isinstance(force, BondPotential)]
        bonds = [rows[:, [0, column]] for rows in tables for column in range(1, rows.shape[1])]
    else:
        indices = [(first.index, second.index) for first, second in topology.bonds()]
        bonds = [np.array(indices, np.intp).reshape(-1, 2)]
    pairs = molecules[np.concatenate([np.empty((0, 2), np.intp), *bonds])]
    return np.asarray(find_components(pairs, molecules.max() + 1)[molecules])


def _parse_residue_number(residue: Any) -> int:
    text = str(residue.id).strip()
    return int(text if text.removeprefix("-").isdecimal() else residue.index + 1)


def _convert_optional_labels(values: Iterable[object]) -> Strings | None:
    texts = ["" if value is None else str(value).strip() for value in values]
    return np.array(texts) if any(texts) else None

"""Detects coordinates whose atoms are not in the order of the topology.

Different names alone are no evidence, since programs name water, ions and hydrogens differently.
An atom whose name differs is out of order if it has an overlong bond, if it has the name of
another atom of the topology, or if it is named as another ion.
"""

import logging
import re
from pathlib import Path

import numpy as np

from jostle.formats.coordinates import Coordinates
from jostle.formats.input_warnings import report_warning
from jostle.model.arrays import Floats, Integers, Strings
from jostle.model.box import Box
from jostle.model.errors import InputError
from jostle.model.system import Labels, System
from jostle.model.terms import CHEMICAL_BONDS, Terms

_log = logging.getLogger("jostle")

# The name of every atom in a file that was written without labels.
_PLACEHOLDER_NAME = "X"
# A pdb file has 4 columns for an atom's name and 3 for a residue's.
_MIN_ATOM_NAME_WIDTH, _MIN_RESIDUE_NAME_WIDTH = 4, 3
# Exchanging two atoms replaces a bond by a 1-3 distance or more, which is 1.6 times as long.
# Coarse-grained bonds, which are those over 0.25 nm, are too soft for the same bound.
_MAX_STRETCH, _MAX_COARSE_STRETCH, _COARSE_BOND_LENGTH = 1.35, 2.0, 0.25
_ION_NAMES = """
    LI=LIT NA=SOD K=POT RB=RUB CS=CES MG CA=CAL BA=BAR ZN CD CU FE MN NI CO F CL=CLA BR I=IOD
    """
# The element of each name that force fields give to a monatomic ion.
_IONS = {name: names.split("=")[0] for names in _ION_NAMES.split() for name in names.split("=")}


def check_atom_order(
    system: System, coordinates: Coordinates, path: Path, atoms: Integers | None = None
) -> None:
    """Report a warning if the labels of `coordinates`, read from `path`, show a wrong order.

    Only `atoms` are compared, if given. The file may have another atom count than `system`.
    """
    if system.labels is None or coordinates.labels is None:
        return
    if (coordinates.labels.atom_names == _PLACEHOLDER_NAME).all():
        return
    count = min(len(system), len(coordinates.positions))
    found = coordinates.labels
    names = _truncate_names(system.labels.atom_names, found.atom_names, _MIN_ATOM_NAME_WIDTH)
    renamed = np.flatnonzero(
        (names[:count] != found.atom_names[:count]) & (system.masses[:count] > 0)
    )
    if atoms is not None:
        renamed = np.intersect1d(renamed, atoms)
    if not len(renamed):
        return

    def describe_mismatch(atom: int) -> str:
        name = f"{found.atom_names[atom]} of {found.residue_names[atom]}"
        return f"the topology's {system.describe_atom(atom)} is {name} in this file"

    if (atom := _find_misnamed_atom(system, found, renamed)) is not None:
        evidence = describe_mismatch(atom)
    elif (bond := _find_overlong_bond(system, coordinates, renamed)) is not None:
        atom, length, rest_length = bond
        evidence = (
            f"{describe_mismatch(atom)}, and its bond of {rest_length:.3g} nm is "
            f"{length:.3g} nm long"
        )
    else:
        _log.warning(
            "%s: %d atom names differ from the topology's, but the order is consistent with it. "
            "For example, %s.",
            path,
            len(renamed),
            describe_mismatch(int(renamed[0])),
        )
        return
    cause = f"The atoms are not in the order of the topology: {evidence}."
    remedy = "Reorder the coordinates, or the topology's molecules ([ molecules ] in a top file)."
    report_warning(InputError(cause, remedy, file=path))


def list_rest_lengths(system: System) -> Terms:
    """Return each chemical bond, constraint and O-H side of a rigid water, with its length."""
    bonds = [system.bonded[kind] for kind in CHEMICAL_BONDS if kind in system.bonded]
    # A bond without a force constant has no rest length.
    tables = [*(terms.select(terms.parameters[:, 1] != 0) for terms in bonds), system.constraints]
    waters = system.rigid_waters
    tables += [Terms(waters.atoms[:, [0, hydrogen]], waters.parameters) for hydrogen in (1, 2)]
    return Terms.joined([Terms(terms.atoms, terms.parameters[:, :1]) for terms in tables])


def compute_distances(pairs: Integers, positions: Floats, box: Box | None) -> Floats:
    """Return the minimum-image distance between the two atoms of each row of `pairs`."""
    vectors = positions[pairs[:, 1]] - positions[pairs[:, 0]]
    return np.asarray(np.linalg.norm(box.nearest_image(vectors) if box else vectors, axis=1))


def _truncate_names(names: Strings, names_in_file: Strings, min_width: int) -> Strings:
    """Truncate `names` to the longest of `names_in_file`, but to no less than `min_width`."""
    return names.astype(f"U{max(min_width, np.strings.str_len(names_in_file).max())}")


def _find_overlong_bond(
    system: System, coordinates: Coordinates, renamed: Integers
) -> tuple[int, float, float] | None:
    """Return one of the `renamed` atoms, and the length and rest length of its overlong bond."""
    bonds = list_rest_lengths(system)
    is_checked = np.isin(bonds.atoms, renamed).any(axis=1)
    is_checked &= (bonds.atoms < len(coordinates.positions)).all(axis=1)
    bonds = bonds.select(is_checked & (system.masses[bonds.atoms] > 0).all(axis=1))
    lengths = compute_distances(bonds.atoms, coordinates.positions, coordinates.box or system.box)
    rest_lengths = bonds.parameters[:, 0]
    max_stretch = np.where(rest_lengths > _COARSE_BOND_LENGTH, _MAX_COARSE_STRETCH, _MAX_STRETCH)
    for row in np.flatnonzero(lengths > max_stretch * rest_lengths)[:1]:
        atom = np.intersect1d(bonds.atoms[row], renamed)[0]
        return int(atom), float(lengths[row]), float(rest_lengths[row])
    return None


def _find_misnamed_atom(system: System, found: Labels, renamed: Integers) -> int | None:
    """Return the first of the `renamed` atoms whose name in `found` identifies another atom."""
    assert system.labels is not None
    names = _truncate_names(system.labels.atom_names, found.atom_names, _MIN_ATOM_NAME_WIDTH)
    residues = _truncate_names(
        system.labels.residue_names, found.residue_names, _MIN_RESIDUE_NAME_WIDTH
    )
    in_topology = set(zip(residues.tolist(), names.tolist(), strict=True))
    in_file = set(zip(found.residue_names.tolist(), found.atom_names.tolist(), strict=True))
    bonds = list_rest_lengths(system)
    is_covalent = np.isin(renamed, bonds.atoms[bonds.parameters[:, 0] <= _COARSE_BOND_LENGTH])
    columns = [each[renamed] for each in (residues, names, found.residue_names, found.atom_names)]
    rows = zip(*(column.tolist() for column in (*columns, is_covalent)), strict=True)
    checked = set()
    for atom, row in zip(renamed.tolist(), rows, strict=True):
        if row not in checked and _names_another_atom(in_topology, in_file, *row):
            return int(atom)
        checked.add(row)
    return None


def _names_another_atom(
    in_topology: set[tuple[str, str]],
    in_file: set[tuple[str, str]],
    residue: str,
    name: str,
    found_residue: str,
    found_name: str,
    is_covalent: bool,
) -> bool:
    """Say whether the file's names, unlike a synonym, belong to another atom than `name`.

    `is_covalent` is false for a monatomic ion and for a coarse-grained bead.
    """
    letters, found_letters = (re.sub("[^A-Z]", "", each.upper()) for each in (name, found_name))
    ion, found_ion = (_IONS.get(each.upper().rstrip("+-0123456789")) for each in (name, found_name))
    if not is_covalent and ion and found_ion:
        return ion != found_ion
    if is_covalent and letters[:1] == found_letters[:1] == "H":
        return False
    is_exchanged = (found_residue, found_name) in in_topology and (residue, name) in in_file
    if found_residue != residue and is_exchanged:
        return True
    # Within a residue, the atoms of one element may be numbered differently.
    is_renumbered = is_covalent and letters[:1] == found_letters[:1]
    return not is_renumbered and (residue, found_name) in in_topology

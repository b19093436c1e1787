"""Tiles molecule types into a `System`."""

from collections.abc import Callable, Sequence

import numpy as np

from jostle.formats.coordinates import Coordinates
from jostle.formats.gro import GroFrame
from jostle.formats.gromacs.atoms import Atom
from jostle.formats.gromacs.functions import (
    CONSTRAINT,
    FLAT_BOTTOM,
    POSITION,
    RIGID_WATER,
    changing,
)
from jostle.formats.gromacs.interactions import ForceField
from jostle.formats.gromacs.molecule import Molecule, read_intermolecular_terms
from jostle.formats.gromacs.sections import TopologyText
from jostle.model import limits
from jostle.model.alchemy import Transformation
from jostle.model.arrays import Floats, Integers
from jostle.model.elements import get_element_symbols
from jostle.model.external import PositionRestraints
from jostle.model.system import Labels, LennardJonesTable, System
from jostle.model.terms import BONDED_KINDS, BONDED_VARIANTS, SITE_KINDS, Terms

_RESTRAINT_NAMES = {POSITION: "position_restraints", FLAT_BOTTOM: "flat_bottom_restraints"}


class Layout:
    """Runs of identical molecules, one after another."""

    def __init__(self, blocks: Sequence[tuple[Molecule, int]]) -> None:
        self._blocks = blocks
        self.molecules = list(dict.fromkeys(molecule for molecule, _ in blocks))
        self.atom_count = sum(len(molecule.atoms) * count for molecule, count in blocks)
        limits.ATOMS.check(self.atom_count)
        rows = sum(molecule.row_count * count for molecule, count in blocks)
        remedy = "Look for lines that are repeated, and check nrexcl."
        limits.rows_for(self.atom_count, "terms and exclusions", remedy).check(rows)

    def atoms(self) -> list[Atom]:
        """Return every atom of the system."""
        return [atom for molecule, count in self._blocks for atom in molecule.atoms * count]

    def per_atom(self, value_of: Callable[[Atom], object]) -> Floats:
        """Return one value for each atom of the system."""
        values = {each: np.array(list(map(value_of, each.atoms))) for each in self.molecules}
        return np.concatenate(
            [np.tile(values[molecule], count) for molecule, count in self._blocks]
        )

    def list_molecule_indices(self) -> Integers:
        """Return the index of each atom's molecule."""
        sizes, counts = zip(
            *((len(each.atoms), count) for each, count in self._blocks), strict=True
        )
        return np.repeat(np.arange(sum(counts), dtype=np.int32), np.repeat(sizes, counts))

    def exclusions(self) -> Integers:
        """Return every molecule's excluded pairs."""
        return np.concatenate([_shift(each.exclusions, starts) for each, starts in self._starts()])

    def terms(self) -> dict[str, Terms]:
        """Return every molecule's terms, by kind."""
        atoms: dict[str, list[Integers]] = {}
        parameters: dict[str, list[Floats]] = {}
        for molecule, starts in self._starts():
            for kind, terms in molecule.terms.items():
                atoms.setdefault(kind, []).append(_shift(terms.atoms, starts))
                parameters.setdefault(kind, []).append(np.tile(terms.parameters, (len(starts), 1)))
        return {
            kind: Terms(np.concatenate(atoms[kind]), np.concatenate(parameters[kind]))
            for kind in atoms
        }

    def _starts(self) -> list[tuple[Molecule, Integers]]:
        """Return each run's molecule, and the first atom of each of its copies."""
        runs, first = [], 0
        for molecule, count in self._blocks:
            size = len(molecule.atoms)
            runs.append((molecule, first + size * np.arange(count, dtype=np.int32)))
            first += size * count
        return runs


def _shift(atoms: Integers, starts: Integers) -> Integers:
    return np.asarray(atoms + starts[:, None, None]).reshape(-1, atoms.shape[1])


def assemble(
    text: TopologyText,
    layout: Layout,
    force_field: ForceField,
    frame: Coordinates,
) -> System:
    """Join a topology to coordinates with the same number of atoms."""
    atoms = [atom for molecule in layout.molecules for atom in molecule.atoms]
    names = list(dict.fromkeys(each.type.name for atom in atoms for each in (atom, atom.in_b)))
    table, rows = _merge_equal_types(force_field.atom_types.table(names))
    row_of_type = dict(zip(names, rows, strict=True))
    terms = layout.terms()
    if text.intermolecular:
        between = read_intermolecular_terms(text.intermolecular, layout.atoms(), force_field)
        for kind, more in between.items():
            terms[kind] = Terms.joined([terms[kind], more]) if kind in terms else more
    return System(
        positions=frame.positions,
        velocities=frame.velocities,
        box=frame.box,
        masses=layout.per_atom(lambda atom: atom.mass),
        charges=layout.per_atom(lambda atom: atom.charge),
        types=layout.per_atom(lambda atom: row_of_type[atom.type.name]),
        lennard_jones=table,
        exclusions=layout.exclusions(),
        bonded={kind: terms[kind] for kind in BONDED_KINDS if kind in terms},
        bonded_variants={name: terms[name] for name in BONDED_VARIANTS if name in terms},
        cmaps=force_field.cmap_types.used_grids,
        constraints=terms.get(CONSTRAINT, Terms.empty(2, 1)),
        rigid_waters=terms.get(RIGID_WATER, Terms.empty(3, 2)),
        virtual_sites={kind: terms[kind] for kind in SITE_KINDS if kind in terms},
        forces=_position_restraints(terms, frame.positions),
        alchemy=_transformation(layout, terms, row_of_type) if force_field.state_b else None,
        labels=_labels(layout, frame),
        molecule_indices=layout.list_molecule_indices(),
        title=text.title or (frame.title if isinstance(frame, GroFrame) else ""),
    )


def _transformation(
    layout: Layout, terms: dict[str, Terms], row_of_type: dict[str, int]
) -> Transformation:
    def in_b(value_of: Callable[[Atom], object]) -> Floats | None:
        values = layout.per_atom(lambda atom: value_of(atom.in_b))
        return None if np.array_equal(values, layout.per_atom(value_of)) else values

    return Transformation(
        charges=in_b(lambda atom: atom.charge),
        types=in_b(lambda atom: row_of_type[atom.type.name]),
        masses=in_b(lambda atom: atom.mass),
        bonded={kind: terms[changing(kind)] for kind in BONDED_KINDS if changing(kind) in terms},
    )


def _position_restraints(
    terms: dict[str, Terms], positions: Floats
) -> tuple[PositionRestraints, ...]:
    tables = {name: terms[kind] for kind, name in _RESTRAINT_NAMES.items() if kind in terms}
    return tuple(
        PositionRestraints(
            table.atoms[:, 0],
            positions[table.atoms[:, 0]],
            table.parameters[:, :3],
            radius=table.parameters[:, 3],
            name=name,
        )
        for name, table in tables.items()
    )


def _labels(layout: Layout, frame: Coordinates) -> Labels:
    """Name the atoms. Residues are numbered as in `frame`, or else counted from 1."""
    if frame.labels is not None and frame.labels.residue_numbers.any():
        numbers = frame.labels.residue_numbers
    else:
        numbers = np.cumsum(layout.per_atom(lambda atom: atom.starts_residue))
    elements = get_element_symbols(layout.per_atom(lambda atom: atom.type.atomic_number))
    insertion_codes = layout.per_atom(lambda atom: atom.insertion_code)
    return Labels(
        layout.per_atom(lambda atom: atom.name),
        layout.per_atom(lambda atom: atom.residue),
        numbers,
        elements=elements if (elements != "").any() else None,
        insertion_codes=insertion_codes if (insertion_codes != "").any() else None,
    )


def _merge_equal_types(table: LennardJonesTable) -> tuple[LennardJonesTable, Integers]:
    """Merge types that meet every type alike. Return the new table and each old type's row."""
    whole_rows = np.hstack([table.c6, table.c12])
    _, kept, rows = np.unique(whole_rows, axis=0, return_index=True, return_inverse=True)
    cells = np.ix_(kept, kept)
    return LennardJonesTable(table.c6[cells], table.c12[cells]), rows.ravel()

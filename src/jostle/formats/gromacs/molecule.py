"""Turns each [ moleculetype ] into atoms and tables of terms."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from jostle.formats.connectivity import excluded_pairs
from jostle.formats.gromacs.atoms import Atom, atom_index, check_masses, read_atoms
from jostle.formats.gromacs.constant_terms import without_constant_terms
from jostle.formats.gromacs.functions import ATOMS_IN_SECTION, Interaction, Parameters, Row
from jostle.formats.gromacs.interactions import ForceField, read_interactions
from jostle.formats.gromacs.preprocessor import Line
from jostle.formats.gromacs.sections import MoleculeText, Sections, TopologyText
from jostle.formats.gromacs.sites import SITE_SECTIONS, read_sites
from jostle.model.arrays import Integers
from jostle.model.terms import BONDED_VARIANTS, CHEMICAL_BONDS, Terms

RigidBonds = Literal["none", "hydrogen", "all"]

_IN_A_MOLECULE = ("atoms", "exclusions", *ATOMS_IN_SECTION, *SITE_SECTIONS)
_BETWEEN_MOLECULES = ("bonds", "pairs", "pairs_nb", "angles", "dihedrals", "dihedral_restraints")


@dataclass(frozen=True, eq=False)
class Molecule:
    """A molecule type, with atoms numbered from 0.

    `terms` has constraints, waters, sites, variants and position restraints too.
    """

    atoms: list[Atom]
    terms: dict[str, Terms]
    exclusions: Integers

    @property
    def row_count(self) -> int:
        """The number of terms and exclusions."""
        counts = (len(terms) for kind, terms in self.terms.items() if kind not in BONDED_VARIANTS)
        return len(self.exclusions) + sum(counts)


def build_molecules(
    text: TopologyText, force_field: ForceField, rigid: RigidBonds
) -> list[tuple[Molecule, int]]:
    """Return the molecule and the count of each line of [ molecules ]."""
    used, built = {molecule for molecule, _ in text.blocks}, {}
    for molecule in text.molecule_types:
        if molecule in used:
            built[molecule] = _build_molecule(molecule, force_field, rigid)
        elif len(built) < len(used):
            _pass_over(molecule, force_field)
    return [(built[molecule], count) for molecule, count in text.blocks]


def _pass_over(text: MoleculeText, force_field: ForceField) -> None:
    """Read just those dihedrals of an unused molecule type that bear on the order of later ones."""
    if lines := [line for line in text.sections.get("dihedrals", []) if line.in_leap_order]:
        atoms = read_atoms(text.sections.get("atoms", []), force_field.atom_types)
        read_interactions({"dihedrals": lines}, atoms, force_field)


def _build_molecule(text: MoleculeText, force_field: ForceField, rigid: RigidBonds) -> Molecule:
    """Read a molecule type, and give each of its terms its parameters."""
    _refuse_other_sections(text.sections, _IN_A_MOLECULE, f"The molecule type {text.name}")
    if not text.sections.get("atoms"):
        raise text.place.error(f"The molecule type {text.name} has no [ atoms ].")
    atoms = read_atoms(text.sections["atoms"], force_field.atom_types, state_b=force_field.state_b)
    interactions = read_interactions(text.sections, atoms, force_field)
    sites = read_sites(text.sections, atoms, interactions)
    check_masses(atoms, sites)
    bonds = [each.atoms for each in interactions if each.function.connects]
    listed = _listed_exclusions(text.sections.get("exclusions", []), atoms)
    with text.place.blamed():
        exclusions = excluded_pairs(len(atoms), bonds, text.exclusion_depth, list(listed))
    left = without_constant_terms(_with_rigid_bonds(interactions, atoms, rigid), sites)
    rows = _list_rows(left)
    rows += [row for site in sites.values() for row in site.rows()]
    return Molecule(atoms, _tabulate(rows, atoms), exclusions)


def read_intermolecular_terms(
    sections: Sections, atoms: Sequence[Atom], force_field: ForceField
) -> dict[str, Terms]:
    """Read [ intermolecular_interactions ], whose lines number the `atoms` of the whole system."""
    _refuse_other_sections(sections, _BETWEEN_MOLECULES, "[ intermolecular_interactions ]")
    interactions = read_interactions(sections, atoms, force_field)
    for each in interactions:
        if each.function.connects:
            raise each.line.error(
                "A chemical bond cannot join two molecules.",
                "Use function 6 or 10, or merge the molecules into one [ moleculetype ].",
            )
    return _tabulate(_list_rows(interactions), atoms)


def _list_rows(interactions: Iterable[Interaction]) -> list[Row]:
    return [row for each in interactions for row in (*each.rows(), *each.list_variant_rows())]


def _refuse_other_sections(sections: Sections, supported: tuple[str, ...], owner: str) -> None:
    for section, lines in sections.items():
        if lines and section not in supported:
            raise lines[0].error(
                f"{owner} has [ {section} ], which is not supported.",
                "Remove the section to run without it.",
            )


def _listed_exclusions(lines: list[Line], atoms: list[Atom]) -> Iterable[tuple[int, int]]:
    """Yield the first atom of each line with each of the others."""
    for line in lines:
        first, *others = (atom_index(line, word, atoms) for word in line.text.split())
        yield from ((first, other) for other in others)


def _with_rigid_bonds(
    interactions: list[Interaction], atoms: list[Atom], rigid: RigidBonds
) -> list[Interaction]:
    def is_chosen(bond: Interaction) -> bool:
        return rigid == "all" or any(atoms[atom].name[0] in "Hh" for atom in bond.atoms)

    if rigid == "none":
        return interactions
    return [
        _as_constraint(each) if each.is_chemical_bond and is_chosen(each) else each
        for each in interactions
    ]


def _as_constraint(bond: Interaction) -> Interaction:
    length = bond.parameters[0]
    if bond.changed is not None and bond.changed[0] != length:
        raise bond.line.error(
            f"This bond would be constrained, but its length changes from {length:g} to "
            f"{bond.changed[0]:g} nm in state B, which is not supported.",
            "Give it one length in both states, or leave the bonds flexible.",
        )
    return Interaction(bond.line, "constraints", 1, bond.atoms, (length,))


def _tabulate(rows: list[Row], atoms: Sequence[Atom]) -> dict[str, Terms]:
    """Make a table of each kind. Bonds without stiffness stay only if they may be constrained."""
    kinds: dict[str, list[tuple[tuple[int, ...], Parameters]]] = {}
    for kind, indices, parameters in rows:
        is_slack = kind in CHEMICAL_BONDS and not parameters[1]
        if not is_slack or any(_is_hydrogen(atoms[index]) for index in indices):
            kinds.setdefault(kind, []).append((indices, parameters))
    return {kind: Terms(*zip(*members, strict=True)) for kind, members in kinds.items()}


def _is_hydrogen(atom: Atom) -> bool:
    return atom.name.lstrip("0123456789").upper().startswith("H")

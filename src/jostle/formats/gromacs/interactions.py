"""Reads the lines that name atoms and a function, and gives each its parameters."""

import math
from collections.abc import Sequence
from functools import cached_property

from jostle.formats.gromacs.atom_types import AtomTypes
from jostle.formats.gromacs.atoms import Atom, atom_index
from jostle.formats.gromacs.bonded_types import BondedTypes, Names, TypeTerm
from jostle.formats.gromacs.cmap_types import CmapTypes
from jostle.formats.gromacs.functions import (
    ATOMS_IN_SECTION,
    FUNCTIONS,
    Interaction,
    Parameters,
    require_supported,
)
from jostle.formats.gromacs.leap_order import IMPROPERS, LeapOrder
from jostle.formats.gromacs.parameters import (
    PERIODIC_DIHEDRALS,
    given_words,
    read_b_parameters,
    read_parameters,
    remove_remark,
)
from jostle.formats.gromacs.preprocessor import Line
from jostle.formats.gromacs.sections import Sections
from jostle.formats.input_warnings import report_warning
from jostle.formats.text import quoted
from jostle.model.system import LennardJonesTable

_SECTIONS_WITH_TYPES = ("bonds", "constraints", "angles", "dihedrals")
# A term's parameters, and those in state B if it changes.
_States = tuple[Parameters, Parameters | None]


class ForceField:
    """Everything that comes before the first molecule type, and whether to read state B."""

    def __init__(self, sections: Sections, *, state_b: bool) -> None:
        self.state_b = state_b
        self.atom_types = AtomTypes(sections, state_b=state_b)
        self.bonded_types = BondedTypes(sections, self.atom_types.bonded_types)
        self.leap_order = LeapOrder(self.bonded_types)
        self.cmap_types = CmapTypes(sections, self.atom_types.bonded_types)


def read_interactions(
    sections: Sections, atoms: Sequence[Atom], force_field: ForceField
) -> list[Interaction]:
    """Read each of `sections` that is in `ATOMS_IN_SECTION`."""
    reader = _Reader(atoms, force_field)
    return [
        interaction
        for section in ATOMS_IN_SECTION
        for line in sections.get(section, [])
        for interaction in reader.read(line, section)
    ]


def split_line(
    line: Line, section: str, size: int, atoms: Sequence[Atom]
) -> tuple[tuple[int, ...], int, list[str]]:
    """Return a line's `size` atoms, its function, and the words after that."""
    words = line.text.split()
    if len(words) < size:
        raise line.error(f"[ {section} ] needs {size} atoms, not {quoted(line.text)}.")
    indices = tuple([atom_index(line, word, atoms) for word in words[:size]])
    if len(set(indices)) < size:
        raise line.error(f"This line of [ {section} ] names one atom twice.")
    number = line.integer(words[size], "the function") if len(words) > size else 1
    return indices, number, words[size + 1 :]


class _Reader:
    def __init__(self, atoms: Sequence[Atom], force_field: ForceField) -> None:
        self._atoms, self._force_field = atoms, force_field
        self._warnings: set[str] = set()

    def read(self, line: Line, section: str) -> list[Interaction]:
        """Return one interaction, or one for each term of a dihedral type."""
        indices, number, given = split_line(line, section, ATOMS_IN_SECTION[section], self._atoms)
        require_supported(line, section, number)
        counts = FUNCTIONS[section, number].counts
        given = remove_remark(given, counts[-1:] if self._force_field.state_b else counts)
        terms: list[_States]
        if section == "cmap":
            terms = [(self._cmap(line, indices, given), None)]
        elif section in ("pairs", "pairs_nb"):
            terms = [self._pair(line, section, number, indices, given)]
        elif not given and section in _SECTIONS_WITH_TYPES and FUNCTIONS[section, number].counts[0]:
            terms = self._looked_up(line, section, number, indices)
        else:
            terms = [self._given(line, section, number, indices, given)]
        if section == "settles" and indices[0] + 2 >= len(self._atoms):
            raise line.error("[ settles ] needs an oxygen with its two hydrogens right after it.")
        if line.in_leap_order and section == "dihedrals" and number in IMPROPERS:
            types = self._bonded_types(indices)
            indices = self._force_field.leap_order.reordered(number, indices, types)
        return [Interaction(line, section, number, indices, *states) for states in terms]

    def _given(
        self, line: Line, section: str, number: int, indices: tuple[int, ...], given: list[str]
    ) -> _States:
        words = given_words(line, section, number, given)
        a = read_parameters(line, section, number, words)
        if not self._force_field.state_b:
            return a, None
        is_short = len(words) == len(a) < FUNCTIONS[section, number].counts[-1]
        if is_short and section in _SECTIONS_WITH_TYPES and self._types_in_b(indices):
            self._warn_once(line, "these atoms change their types, but the line gives only A's")
        return self._states(
            line, section, number, a, read_b_parameters(line, section, number, words)
        )

    def _looked_up(
        self, line: Line, section: str, number: int, indices: tuple[int, ...]
    ) -> list[_States]:
        terms = self._force_field.bonded_types.find(
            line, section, number, self._bonded_types(indices)
        )
        if not self._force_field.state_b:
            return [(term.parameters, None) for term in terms]
        return [
            self._states(line, section, number, a.parameters, b.in_b(section, number))
            for a, b in zip(terms, self._in_b(line, section, number, indices, terms), strict=True)
        ]

    def _in_b(
        self, line: Line, section: str, number: int, indices: tuple[int, ...], terms: list[TypeTerm]
    ) -> list[TypeTerm]:
        """Return the terms for the atoms' B types, one for each of A's `terms`."""
        if (types := self._types_in_b(indices)) is None:
            return terms
        match = self._force_field.bonded_types.match(section, number, types)
        found = [] if match is None else match.terms
        is_alike = [term.parameters for term in found] == [term.parameters for term in terms]
        if is_alike or len(found) == len(terms) == 1:
            return found
        if section == "dihedrals" and number in (1, 9):
            raise line.error(
                f"The force field gives this dihedral {len(terms)} terms in state A, and "
                f"{len(found)} others for its types in state B, {' '.join(types)}.",
                "Write a line for each term, with the parameters of both states.",
            )
        self._warn_once(line, f"the force field has nothing for the B types {' '.join(types)}")
        return terms

    def _states(
        self, line: Line, section: str, number: int, a: Parameters, b: Parameters
    ) -> _States:
        if section == "dihedrals" and number in PERIODIC_DIHEDRALS and a[2] != b[2]:
            raise line.error(
                f"A dihedral's multiplicity cannot change, as here from {a[2]:g} to {b[2]:g}.",
                "Write a line for each multiplicity, with no force in the other state.",
            )
        return a, None if a == b else b

    def _warn_once(self, line: Line, reason: str) -> None:
        if reason not in self._warnings:
            self._warnings.add(reason)
            cause = f"State B would keep this term's parameters of state A: {reason}."
            report_warning(line.error(cause, "Give both states' parameters on this line."))

    def _types_in_b(self, indices: tuple[int, ...]) -> Names | None:
        """Return the bonded types in state B, if they are not those in A."""
        types = tuple(self._atoms[index].in_b.type.bonded_type for index in indices)
        return None if types == self._bonded_types(indices) else types

    def _bonded_types(self, indices: tuple[int, ...]) -> Names:
        return tuple(self._atoms[index].type.bonded_type for index in indices)

    def _cmap(self, line: Line, indices: tuple[int, ...], given: list[str]) -> Parameters:
        if given:
            raise line.error("A line of [ cmap ] takes five atoms and a function, and no more.")
        residues = tuple(self._atoms[index].residue for index in indices)
        return (self._force_field.cmap_types.find(line, self._bonded_types(indices), residues),)

    def _pair(
        self, line: Line, section: str, number: int, indices: tuple[int, ...], given: list[str]
    ) -> _States:
        """Only function 1 of [ pairs ] has defaults, and a state B."""
        one, other = (self._atoms[index] for index in indices)
        is_ordinary = (section, number) == ("pairs", 1)
        given_a, given_b = None, None
        if given or not is_ordinary:
            given_a, given_b = self._given(line, section, number, indices, given)
        a = self._pair_parameters(line, one, other, given_a)
        if not (is_ordinary and (given_b or one.changed or other.changed)):
            return a, None
        b = self._pair_parameters(line, one.in_b, other.in_b, given_b or given_a)
        # GROMACS softens such a pair of changing atoms even if its own parameters stay.
        is_soft = not a[1] and any(
            (atom.charge, atom.type.parameters) != (atom.in_b.charge, atom.in_b.type.parameters)
            for atom in (one, other)
        )
        return a, b if a != b or is_soft else None

    def _pair_parameters(
        self, line: Line, one: Atom, other: Atom, given: Parameters | None
    ) -> Parameters:
        """Return c6, c12 and the scaled product of the charges.

        A line gives the factors of that product, if any, and then two Lennard-Jones parameters.
        """
        atom_types = self._force_field.atom_types
        product = atom_types.defaults.coulomb_scale * one.charge * other.charge
        if given is None:
            return *self._default_pair(line, one.type.name, other.type.name), product
        *factors, first, second = given
        coefficients = atom_types.coefficients(line, first, second)
        return *coefficients, math.prod(factors) if factors else product

    def _default_pair(self, line: Line, one: str, other: str) -> tuple[float, float]:
        atom_types = self._force_field.atom_types
        if (listed := atom_types.pair_type(one, other)) is not None:
            return listed
        if not atom_types.defaults.generate_pairs:
            raise line.error(
                f"[ pairtypes ] has nothing for the types {one} and {other}.",
                "Add them, give parameters on this line, or set gen-pairs to yes in [ defaults ].",
            )
        cell = self._type_rows[one], self._type_rows[other]
        scale = atom_types.defaults.lennard_jones_scale
        return scale * self._table.c6.item(cell), scale * self._table.c12.item(cell)

    @cached_property
    def _type_rows(self) -> dict[str, int]:
        names = sorted({each.type.name for atom in self._atoms for each in (atom, atom.in_b)})
        return {name: row for row, name in enumerate(names)}

    @cached_property
    def _table(self) -> LennardJonesTable:
        return self._force_field.atom_types.table(list(self._type_rows))

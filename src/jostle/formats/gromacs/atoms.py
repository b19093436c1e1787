"""The [ atoms ] of a molecule type, and the numbers by which other lines name them."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from jostle.formats.gromacs.atom_types import AtomType, AtomTypes
from jostle.formats.gromacs.preprocessor import Line
from jostle.formats.text import quoted
from jostle.model import limits

_LEAST_MASS, _GREATEST_MASS = 1e-12, 1e30  # u; both they and their inverses fit single precision
# As in grompp, a residue number need only end in a digit, or in one and an insertion code.
_RESIDUE_ID = re.compile(r".*[0-9](\D?)")
_SITE_PARTICLES = ("V", "D")


@dataclass(frozen=True)
class Atom:
    """A line of [ atoms ]. `changed` is what it becomes in state B, if the line says."""

    name: str
    residue: str
    type: AtomType
    charge: float
    mass: float
    starts_residue: bool
    insertion_code: str
    place: Line = field(compare=False)
    changed: "Atom | None" = None

    @property
    def in_b(self) -> "Atom":
        """The atom in state B."""
        return self.changed or self


def read_atoms(lines: list[Line], atom_types: AtomTypes, *, state_b: bool = False) -> list[Atom]:
    """Read a molecule type's atoms. Their masses are left to `check_masses`."""
    atoms, residue = [], None
    for row, line in enumerate(lines):
        words = line.text.split()
        _check_layout(line, words, row)
        state = _read_state(line, words[1], words[6:8], atom_types)
        if (residue_id := _RESIDUE_ID.fullmatch(words[2])) is None:
            raise line.error(f"Expected a residue number in column 3, not {quoted(words[2])}.")
        atom = Atom(words[4], words[3], *state, words[2:4] != residue, residue_id[1], line)
        if state_b and len(words) > 8:
            atom_type, charge, mass = _read_state(line, words[8], words[9:11], atom_types)
            atom = replace(atom, changed=replace(atom, type=atom_type, charge=charge, mass=mass))
        atoms.append(atom)
        residue = words[2:4]
    return atoms


def _read_state(
    line: Line, type_name: str, given: list[str], atom_types: AtomTypes
) -> tuple[AtomType, float, float]:
    """Return the type, and the charge and the mass, which are the type's unless `given`."""
    atom_type = atom_types.find(line, type_name)
    if atom_type.particle not in ("A", *_SITE_PARTICLES):
        raise line.error(
            f"The type {atom_type.name} has particle type {atom_type.particle}. "
            "Shells and polarisation are not supported.",
            "Use a model whose particles are all atoms (A) or virtual sites (V or D).",
        )
    charge = line.number(given[0], "the charge") if given else atom_type.charge
    mass = line.number(given[1], "the mass") if len(given) > 1 else atom_type.mass
    return atom_type, charge, mass


def _check_layout(line: Line, words: list[str], row: int) -> None:
    if len(words) < 5:
        raise line.error(
            f"Expected an atom, not {quoted(line.text)}.",
            "Give its number, type, residue number, residue, name, charge group, charge and mass.",
        )
    if line.integer(words[0], "the atom's number") != row + 1:
        raise line.error(f"Atoms are numbered in order, so this is {row + 1}, not {words[0]}.")
    line.check(limits.NAME_LENGTH, max(len(words[3]), len(words[4])))
    if len(words) > 5:
        line.integer(words[5], "the charge group")


def check_masses(atoms: list[Atom], sites: Collection[int]) -> None:
    """Require a mass of every atom but the virtual `sites`, and none of those."""
    for row, atom in enumerate(atoms):
        if row not in sites and atom.type.particle in _SITE_PARTICLES:
            raise atom.place.error(
                f"The atom {atom.name} has the type of a virtual site, but nothing places it.",
                "Add it to one of the [ virtual_sites ] sections.",
            )
        _check_mass(atom, row in sites, "")
        if atom.changed:
            _check_mass(atom.changed, row in sites, " in state B")


def _check_mass(atom: Atom, is_site: bool, state: str) -> None:
    if is_site and atom.mass:
        raise atom.place.error(
            f"The virtual site {atom.name} has a mass of {atom.mass:g}{state}.", "Set it to 0."
        )
    if not is_site and not _LEAST_MASS <= atom.mass <= _GREATEST_MASS:
        raise atom.place.error(
            f"The atom {atom.name} has a mass of {atom.mass:g}{state}.",
            f"Give it a mass between {_LEAST_MASS:g} and {_GREATEST_MASS:g} u.",
        )


def atom_index(line: Line, word: str, atoms: Sequence[Atom]) -> int:
    """Return the index, from 0, of the atom whose number is `word`."""
    is_plain = word.isascii() and word.isdigit() and len(word) < 10
    number = int(word) if is_plain else line.integer(word, "an atom")
    if not 1 <= number <= len(atoms):
        raise line.error(f"There is no atom {number} among these {len(atoms)}.")
    return number - 1

"""A force field's bonded parameters, looked up by the atoms' bonded types."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import product, takewhile
from typing import NamedTuple

from jostle.formats.gromacs.atom_types import are_parameters_equal, case_hint, warn_of_override
from jostle.formats.gromacs.functions import ATOMS_IN_SECTION, FUNCTIONS, Parameters
from jostle.formats.gromacs.parameters import read_b_parameters, read_parameters
from jostle.formats.gromacs.preprocessor import Line
from jostle.formats.gromacs.sections import Sections
from jostle.formats.input_warnings import report_warning
from jostle.formats.text import is_integer, quoted
from jostle.model import limits

Names = tuple[str, ...]

WILDCARD = "X"
_TYPE_SECTIONS = {
    "bondtypes": "bonds",
    "constrainttypes": "constraints",
    "angletypes": "angles",
    "dihedraltypes": "dihedrals",
}


class TypeTerm(NamedTuple):
    """A line of parameters, with the `words` after its function."""

    parameters: Parameters
    line: Line
    words: list[str]

    def in_b(self, section: str, number: int) -> Parameters:
        """Return its parameters for state B. Like grompp, pass over a remark after them."""
        words = list(takewhile(lambda word: word[0] in "+-.0123456789", self.words))
        return read_b_parameters(self.line, section, number, words)


@dataclass
class _Entry:
    order: int
    place: Line
    types: Names
    terms: list[TypeTerm]


class Match(NamedTuple):
    """An entry that fits some atoms, with its types in their order. The least fits best."""

    wildcards: int
    order: int
    is_reversed: bool
    pattern: Names
    terms: list[TypeTerm]


class BondedTypes:
    """[ bondtypes ], [ constrainttypes ], [ angletypes ] and [ dihedraltypes ]."""

    def __init__(self, sections: Sections, known_types: Collection[str]) -> None:
        self._known_types = known_types
        self._entries: dict[tuple[str, int, Names], _Entry] = {}
        self._last_added: dict[tuple[str, int], Names] = {}
        self._found: dict[tuple[str, int, Names], Match | None] = {}
        for name, section in _TYPE_SECTIONS.items():
            for line in sections.get(name, []):
                self._add(line, section)

    def find(self, line: Line, section: str, number: int, types: Names) -> list[TypeTerm]:
        """Return each term that the force field gives these types."""
        match = self.match(section, number, types)
        if match is None:
            raise line.error(
                f"The force field has no [ {section} ] parameters of function {number} "
                f"for the types {' '.join(types)}.",
                "Give them on this line, or add them to the force field.",
            )
        return match.terms

    def match(self, section: str, number: int, types: Names) -> Match | None:
        """Return the entry for these types, if there is one.

        A dihedral takes the entry with the fewest wildcards, and the earliest of those.
        """
        if (section, number, types) not in self._found:
            choices = [(name, WILDCARD) if section == "dihedrals" else (name,) for name in types]
            matches = [
                Match(each.count(WILDCARD), entry.order, each != entry.types, each, entry.terms)
                for each in product(*choices)
                if (entry := self._entries.get(_key(section, number, each)))
            ]
            self._found[section, number, types] = min(matches, default=None)
        return self._found[section, number, types]

    def _add(self, line: Line, section: str) -> None:
        words = line.text.split()
        if section == "dihedrals":
            words = _with_four_types(words)
        size = ATOMS_IN_SECTION[section]
        if len(words) <= size:
            raise line.error(f"Expected {size} types and a function, not {quoted(line.text)}.")
        types, number = tuple(words[:size]), line.integer(words[size], "the function")
        for name in types:
            if name != WILDCARD:
                require_known(line, name, self._known_types)
        # Any other function is refused if a molecule uses it.
        if (section, number) in FUNCTIONS:
            given = words[size + 1 :]
            term = TypeTerm(read_parameters(line, section, number, given), line, given)
            self._store(section, number, types, term)

    def _store(self, section: str, number: int, types: Names, term: TypeTerm) -> None:
        """Add an entry, replace one, or add a term to the block of function 9 just above."""
        key = _key(section, number, types)
        entry, (parameters, line, _) = self._entries.get(key), term
        if entry is None:
            self._entries[key] = _Entry(len(self._entries), line, types, [term])
            self._last_added[key[:2]] = types
        elif number == 9 and types == self._last_added[key[:2]]:
            if parameters[1] and any(parameters == other.parameters for other in entry.terms):
                cause = "This dihedral term is repeated, so it would count twice."
                report_warning(line.error(cause, "Remove the line."))
            entry.terms.append(term)
            line.check(limits.TORSION_TERMS, len(entry.terms))
        elif not all(are_parameters_equal(parameters, other.parameters) for other in entry.terms):
            if number == 9:
                raise line.error(
                    f"These types already have a block of function 9 dihedrals, at {entry.place}.",
                    "Keep one block, with its terms on adjacent lines and its types in one order.",
                )
            warn_of_override(line, entry.place)
            entry.terms = [term] * len(entry.terms)


def _key(section: str, number: int, types: Names) -> tuple[str, int, Names]:
    """Identify an entry. Direction does not count, and dihedral functions 1 and 9 are one."""
    return section, 1 if number == 9 else number, min(types, types[::-1])


def _with_four_types(words: list[str]) -> list[str]:
    """Expand a dihedral type's short form: an improper's outer atoms, or else the inner ones."""
    if len(words) < 3 or len(words[2]) > 1 or not is_integer(words[2]):
        return words
    if words[2] == "2":
        return [words[0], WILDCARD, WILDCARD, *words[1:]]
    return [WILDCARD, *words[:2], WILDCARD, *words[2:]]


def require_known(line: Line, name: str, known_types: Collection[str]) -> None:
    """Refuse a line that names a bonded type which no atom type has."""
    if name not in known_types:
        raise line.error(
            f"There is no bonded atom type {quoted(name)}.",
            case_hint(name, known_types) or "Add it to [ atomtypes ].",
        )

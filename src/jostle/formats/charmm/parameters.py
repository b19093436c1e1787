"""The parameters of a force field by atom type, and NAMD's rules for choosing among them."""

import logging
import re
from dataclasses import dataclass, field
from pathlib import Path

from jostle.formats.text import Place
from jostle.model import limits

_log = logging.getLogger("jostle")

Names = tuple[str, ...]
Values = tuple[float, ...]

WILDCARD = "X"
_LETTER_WILDCARDS = {"*": ".*", "%": ".", "#": "[0-9]*", "+": "[0-9]"}
# Where the wildcards stand in the patterns that CHARMM tries for an improper, in its order.
_CHARMM_ORDER = ("-XX-", "X---", "X--X", "XX--")


@dataclass(frozen=True, eq=False)
class Entry:
    """The terms that one set of types is given, in Å, kcal/mol and degrees.

    Attributes:
        terms: the values of each. Only a torsion can have several.
        replaces: an earlier line whose other values this entry has overridden.
        counted: the psf says how many of the terms are used, as in X-PLOR.
    """

    names: Names
    terms: tuple[Values, ...]
    place: Place
    replaces: Place | None = None
    counted: bool = False


@dataclass(frozen=True)
class HeaderOption:
    """An option of a section's header. `text` is as written, and a flag's `value` is 0 or 1."""

    name: str
    value: float
    text: str
    place: Place


class Table:
    """Entries by their types, which read the same in either direction. A later one overrides."""

    def __init__(self, term: str) -> None:
        self.term = term
        self.entries: dict[Names, Entry] = {}
        self._used: set[Entry] = set()

    def put(
        self, names: Names, terms: tuple[Values, ...], place: Place, *, counted: bool = False
    ) -> None:
        """Give these types their terms."""
        place.check(limits.TORSION_TERMS, len(terms))
        key, replaces = self._key(names), None
        if old := self.entries.get(key):
            replaces = old.replaces if set(old.terms) <= set(terms) else old.place
        self.entries[key] = Entry(names, terms, place, replaces, counted)

    def find(self, names: Names) -> Entry | None:
        """Return the entry for these types. Warn, once, if it has overridden another."""
        entry = self.entries.get(self._key(names)) or self._match(names)
        if entry and entry.replaces and entry not in self._used:
            self._used.add(entry)
            types = " ".join(entry.names)
            _log.warning(
                "%s: the %s %s overrides %s.", entry.place, self.term, types, entry.replaces
            )
        return entry

    def _key(self, names: Names) -> Names:
        return min(names, names[::-1])

    def _match(self, names: Names) -> Entry | None:
        return None


class TorsionTable(Table):
    """Terms of (constant, multiplicity, angle). The first wildcard entry that fits is used."""

    def __init__(self, term: str) -> None:
        super().__init__(term)
        self._ranks: dict[Names, int] = {}

    def add(self, names: Names, term: Values, place: Place) -> None:
        """Add a term to those that the types have, in place of any with its multiplicity."""
        old = self.entries.get(self._key(names))
        terms = {values[1]: values for values in (*(old.terms if old else ()), term)}
        self.put(names, tuple(terms.values()), place)

    def _match(self, names: Names) -> Entry | None:
        if len(self._ranks) != len(self.entries):
            self._ranks = {key: rank for rank, key in enumerate(self.entries)}
        patterns = {
            self._key(tuple(WILDCARD if mask >> k & 1 else name for k, name in enumerate(names)))
            for mask in range(16)
        }
        keys = sorted(patterns & self.entries.keys(), key=self._ranks.__getitem__)
        if not keys:
            return None
        first, charmms = self.entries[keys[0]], self.entries[min(keys, key=_rank_in_charmm)]
        if first.terms != charmms.terms:
            _log.warning(
                "The %s %s takes the first wildcard that fits, %s, as in NAMD. CHARMM takes %s.",
                *(self.term, " ".join(names), first.place, charmms.place),
            )
        return first


def _rank_in_charmm(names: Names) -> int:
    shape = "".join(WILDCARD if name == WILDCARD else "-" for name in names)
    ranks = (rank for rank, known in enumerate(_CHARMM_ORDER) if known in (shape, shape[::-1]))
    return next(ranks, len(_CHARMM_ORDER))


class CmapTable(Table):
    """Square grids, by the types of two dihedrals. Each of the two may be read backwards."""

    def _key(self, names: Names) -> Names:
        return super()._key(names[:4]) + super()._key(names[4:])

    def _match(self, names: Names) -> Entry | None:
        def fits(pattern: Names, types: Names) -> bool:
            return any(
                all(wanted in (WILDCARD, name) for wanted, name in zip(pattern, way, strict=True))
                for way in (types, types[::-1])
            )

        for key, entry in self.entries.items():
            if fits(key[:4], names[:4]) and fits(key[4:], names[4:]):
                return entry
        return None


class AtomTable(Table):
    """Values for one type. A name that has no entry takes the last pattern that it fits."""

    def _match(self, names: Names) -> Entry | None:
        entries = reversed(self.entries.values())
        return next((entry for entry in entries if fits_pattern(entry.names[0], names[0])), None)


def fits_pattern(pattern: str, name: str) -> bool:
    """Match a type against CHARMM's wildcards: * any text, % a character, # digits, + a digit."""
    if pattern.count("*") + pattern.count("#") > 2:
        return pattern == name
    expression = "".join(_LETTER_WILDCARDS.get(letter) or re.escape(letter) for letter in pattern)
    return re.fullmatch(expression, name) is not None


@dataclass(eq=False)
class Parameters:
    """Everything that a list of parameter files defines. Harmonic energies are k·x², with no ½.

    Attributes:
        bonds: (k, length).
        angles: (k, angle, Urey-Bradley k, Urey-Bradley length).
        dihedrals, impropers: k(1 + cos(nφ − angle)), or harmonic where n is 0.
        lennard_jones: (ε, σ), then the same for 1-4 pairs.
        pair_fixes: NBFIX, as (c6, c12), then the same for 1-4 pairs.
        pair_tholes: (Thole factor,), for Drude particles.
        pair_tables: NBTABLE: the name of each pair's table, by the sorted pair.
        type_numbers: the names that MASS records give each number.
        type_elements: the element column of MASS records, by type.
        header_options: by file, by name, and then by line number.
    """

    bonds: Table = field(default_factory=lambda: Table("bond"))
    angles: Table = field(default_factory=lambda: Table("angle"))
    dihedrals: TorsionTable = field(default_factory=lambda: TorsionTable("dihedral"))
    impropers: TorsionTable = field(default_factory=lambda: TorsionTable("improper"))
    cmaps: Table = field(default_factory=lambda: CmapTable("CMAP"))
    lennard_jones: Table = field(default_factory=lambda: AtomTable("Lennard-Jones type"))
    pair_fixes: Table = field(default_factory=lambda: Table("NBFIX"))
    pair_tholes: Table = field(default_factory=lambda: Table("THOLE"))
    pair_tables: dict[Names, tuple[str, Place]] = field(default_factory=dict)
    type_numbers: dict[int, set[str]] = field(default_factory=dict)
    type_elements: dict[str, str] = field(default_factory=dict)
    header_options: dict[Path, dict[str, dict[int, HeaderOption]]] = field(default_factory=dict)

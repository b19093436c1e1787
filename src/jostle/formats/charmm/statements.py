"""The lines of a parameter file, as words."""

import re
from dataclasses import dataclass

from jostle.formats.charmm.parameters import Names, Values
from jostle.formats.text import Place, quoted

_LARGEST_VALUE = 1e20
_FORTRAN_EXPONENT = re.compile(r"D(?=[-+]?[0-9]+$)")


@dataclass(frozen=True, slots=True)
class Statement:
    """The words of a line and of its continuations, in capitals, without comments."""

    place: Place
    words: list[str]

    def split(self, names: int, counts: tuple[int, ...], layout: str) -> tuple[Names, Values]:
        """Return the leading type names, and the numbers after them, one of `counts` in all.

        Words after the numbers, or after the largest count, are a comment that lacks its mark,
        which NAMD allows.
        """
        rest = self.words[names:]
        count = next((k for k, word in enumerate(rest) if not is_number(word)), len(rest))
        count = min(count, max(counts))
        if count not in counts or len(self.words) < names:
            raise self.place.error(f"Expected {layout}, not {quoted(' '.join(self.words))}.")
        values = tuple(parse_number(self.place, word, layout) for word in rest[:count])
        if any(abs(value) > _LARGEST_VALUE for value in values):
            raise self.place.error("A value is absurdly large.")
        return tuple(self.words[:names]), values

    def torsion(self, names: int) -> tuple[Names, Values]:
        """Return the type names, and a torsion's constant, multiplicity and angle."""
        layout = f"{'four types, ' if names else ''}a constant, a multiplicity and an angle"
        types, values = self.split(names, (3,), layout)
        if not values[1].is_integer():
            raise self.place.error(f"A multiplicity must be a whole number, not {values[1]}.")
        return types, values


def parse_number(place: Place, word: str, meaning: str) -> float:
    """Return the value of `word`, whose exponent may be Fortran's D."""
    return place.number(_FORTRAN_EXPONENT.sub("E", word), meaning)


def is_number(word: str) -> bool:
    """Say whether a word starts as a number does."""
    return word.lstrip("+-.")[:1].isdigit()

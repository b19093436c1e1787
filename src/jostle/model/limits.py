"""Limits on input. Each is far above real use, and is checked before anything that size is made."""

from typing import NamedTuple

from jostle.model.errors import InputError


class Limit(NamedTuple):
    """The `most` of some `things` that an input may have, and what to do about more."""

    most: int
    things: str
    remedy: str

    def error(self, count: int | None = None) -> InputError:
        """Return the error for `count` things, or for an unknown number that is too many."""
        found = "too many" if count is None else f"{count:,}"
        return InputError(
            f"There are {found} {self.things}, and the limit is {self.most:,}.", self.remedy
        )

    def check(self, count: int) -> None:
        """Refuse a count that is over the limit."""
        if count > self.most:
            raise self.error(count)


_CHECK_COUNT = "Check the count, or replace the file if it is damaged."

# The pair list has its own, lower limit; see docs/limits.md.
ATOMS = Limit(100_000_000, "atoms", _CHECK_COUNT)
# A table of this many takes 1.6 GB. Gō models, with a type for each residue, have thousands.
ATOM_TYPES = Limit(10_000, "atom types in use", "Let atoms that are alike share a type.")
# A psf or a prmtop takes about 200 bytes for each atom.
FILE_BYTES = Limit(32 * 2**30, "bytes in the file", "Check that it is the right file.")
NAME_LENGTH = Limit(64, "characters in a name", "Shorten it.")
# Force fields have maps of 24 points along an edge, and torsions of up to 6 terms.
CMAP_SIZE = Limit(360, "points along the edge of a CMAP", _CHECK_COUNT)
TORSION_TERMS = Limit(64, "terms in one torsion", "Look for lines that are repeated.")
EXCLUSION_DEPTH = Limit(64, "bonds between two excluded atoms", "Lower nrexcl, which is usually 3.")
TABLE_POINTS = Limit(2_000_000, "points in the tables", "Widen their spacing.")

_CHECK_INCLUDES = "Look for files that include each other over and over."
INCLUDE_DEPTH = Limit(64, "includes within each other", _CHECK_INCLUDES)
INCLUDES = Limit(10_000, "includes", _CHECK_INCLUDES)
REREAD_BYTES = Limit(16 * 2**20, "bytes in files that are included again", _CHECK_INCLUDES)
CONDITIONAL_DEPTH = Limit(64, "conditionals within each other", "Look for a missing #endif.")
MACRO_DEPTH = 16
# The characters that macros may add to one line, and beyond that, to the average line.
MACRO_GROWTH, MACRO_GROWTH_PER_LINE = 100_000, 200


def rows_for(atom_count: int, things: str, remedy: str) -> Limit:
    """Return the limit on the terms, exclusions or paths along bonds that a reader generates.

    A protein has about 10 paths of three bonds for each atom, and diamond has 48.
    """
    return Limit(200 * atom_count + 20_000_000, things, remedy)

"""A force field's CMAP grids, looked up by the types and residues of five atoms."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from jostle.formats.gromacs.bonded_types import Names, require_known
from jostle.formats.gromacs.preprocessor import Line
from jostle.formats.gromacs.sections import Sections
from jostle.model import limits
from jostle.model.arrays import Floats

_ANY_RESIDUE = "*"


@dataclass(frozen=True, eq=False)
class _Map:
    types: Names
    residues: Names
    grid: Floats
    place: Line


class CmapTypes:
    """[ cmaptypes ]. A type may be tied to a residue, as in N-ALA, or to any, as in N-*."""

    def __init__(self, sections: Sections, known_types: Collection[str]) -> None:
        self._maps: dict[Names, list[_Map]] = {}
        self._used: dict[_Map, int] = {}
        for line in sections.get("cmaptypes", []):
            new = _read_map(line, known_types)
            for old in self._maps.setdefault(new.types, []):
                if old.residues == new.residues and not np.array_equal(old.grid, new.grid):
                    raise line.error(f"These types already have a different map, at {old.place}.")
            self._maps[new.types].append(new)

    @property
    def used_grids(self) -> tuple[Floats, ...]:
        """The grids that `find` has numbered."""
        return tuple(used.grid for used in self._used)

    def find(self, line: Line, types: Names, residues: Names) -> int:
        """Return the index in `used_grids` of the first map for five atoms, in this order."""
        for entry in self._maps.get(types, []):
            pairs = zip(entry.residues, residues, strict=True)
            if all(wanted in (_ANY_RESIDUE, actual) for wanted, actual in pairs):
                return self._used.setdefault(entry, len(self._used))
        raise line.error(
            f"The force field has no CMAP for the types {' '.join(types)} in {residues[2]}.",
            "Add one to [ cmaptypes ].",
        )


def _read_map(line: Line, known_types: Collection[str]) -> _Map:
    words = line.text.split()
    if len(words) < 8 or words[5] != "1":
        raise line.error("A map needs five types, the function 1, two grid sizes and its values.")
    rows, columns = (line.integer(word, "the size of the grid") for word in words[6:8])
    line.check(limits.CMAP_SIZE, max(rows, columns))
    if rows != columns or rows < 3 or len(words) - 8 != rows * columns:
        raise line.error(
            f"This map of {rows} by {columns} points has {len(words) - 8} values.",
            "It must be square and complete, with a backslash ending each line but its last.",
        )
    qualified = [
        word.rsplit("-", 1) if "-" in word and word not in known_types else [word, _ANY_RESIDUE]
        for word in words[:5]
    ]
    types, residues = zip(*qualified, strict=True)
    for name in types:
        require_known(line, name, known_types)
    values = np.array([line.number(word, "the map") for word in words[8:]])
    return _Map(types, residues, values.reshape(rows, columns), line)

"""The nonbonded energies between energy groups, stored as one array."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from jostle.model.arrays import Floats


class Interactions(Mapping[tuple[str, str], dict[str, float]]):
    """Maps each pair of energy groups to its part of each nonbonded term, in kJ/mol.

    A key names the two groups in the order of `group_indices`.

    Attributes:
        group_indices: the index of each group, by name.
        table: a row for each key, in the order of iteration, and a column for each of `term_names`.
    """

    __slots__ = ("group_indices", "table", "term_names")

    def __init__(
        self, group_indices: Mapping[str, int], term_names: Sequence[str], table: Floats
    ) -> None:
        self.group_indices, self.term_names, self.table = group_indices, term_names, table

    def __getitem__(self, key: tuple[str, str]) -> dict[str, float]:
        match key:
            case (str(), str()) if self.group_indices[key[0]] <= self.group_indices[key[1]]:
                first, second = (self.group_indices[name] for name in key)
                row = first * (2 * len(self.group_indices) - first - 1) // 2 + second
                return dict(zip(self.term_names, self.table[row].tolist(), strict=True))
        raise KeyError(key)

    def __iter__(self) -> Iterator[tuple[str, str]]:
        return itertools.combinations_with_replacement(self.group_indices, 2)

    def __len__(self) -> int:
        return len(self.table)

    def __repr__(self) -> str:
        return repr(dict(self))


def get_size_in_bytes(interactions: Mapping[tuple[str, str], dict[str, float]]) -> int:
    """Return the memory that the values of `interactions` take, at 8 bytes each."""
    return np.dtype(float).itemsize * len(interactions) * len(next(iter(interactions.values()), ()))


def name_group_pairs(pairs: Iterable[tuple[str, str]]) -> list[str]:
    """Return "A-B" for each pair of groups. Pairs that would share that get quotes: '"A-B"-"C"'."""
    pairs = list(pairs)
    counts = Counter(map("-".join, pairs))
    return [f"{a}-{b}" if counts[f"{a}-{b}"] == 1 else f'"{a}"-"{b}"' for a, b in pairs]

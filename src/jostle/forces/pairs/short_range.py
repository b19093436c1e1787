"""Runs the pair terms, in as few passes as their exclusions allow."""

from collections.abc import Callable, Sequence

import numpy as np

from jostle.backends.launch import Work
from jostle.forces.levels import Levels
from jostle.forces.pairs.pair_function import PairFunction
from jostle.forces.pairs.pair_list import DualList
from jostle.forces.pairs.pair_pass import PairData, PairPass
from jostle.forces.pairs.pair_terms import FusedTerms, PairTerm
from jostle.model.arrays import Integers


def fuse(terms: Sequence[PairTerm], types: Integers) -> tuple[list[FusedTerms], Integers]:
    """Group the terms into passes, and mark the light atoms: those that some terms can skip."""
    idle = {term: flags for term in terms if (flags := term.idle_atoms(types)).any()}
    light = np.all(list(idle.values()), axis=0) if idle else np.zeros(len(types), bool)
    groups = [[term for term in terms if term.exclusions == kind] for kind in (True, False)]
    return [FusedTerms(group, list(idle), types) for group in groups if group], light


class ShortRange:
    """One pass, in a version for each kind of step. With `is_split`, it has a slow part.

    `function` is like `FusedTerms.function`.
    """

    def __init__(
        self,
        function: Callable[[Sequence[tuple[int, int]]], PairFunction],
        pairs: DualList,
        levels: Levels,
        is_split: bool,
    ) -> None:
        short, long = levels.short, levels.long
        observed = function([(1, 0), (0, 1)] if is_split else [(1, 1)])
        self.data = PairData(pairs, observed)
        self._observed = PairPass(self.data, [short.apart, long.apart][: 1 + is_split], True)
        self._fast = self._both = PairPass(
            self.data, [levels.applied], False, function([(short.interval, 0)])
        )
        if is_split:
            both = function([(short.interval, long.interval)])
            self._both = PairPass(self.data, [levels.applied], False, both)

    def after_sort(self) -> list[Work]:
        """Return the work that must follow a sort."""
        return self.data.after_sort()

    def work(self, observe: bool, long_range: bool) -> list[Work]:
        """Return one evaluation."""
        return (self._observed if observe else self._both if long_range else self._fast).work()

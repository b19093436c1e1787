"""Everything that acts through the pair lists: which terms there are, and the passes over each."""

import math
from collections.abc import Iterable, Sequence

from jostle.backends.launch import Work
from jostle.forces.added import PAIR_FORCES, kind_of
from jostle.forces.levels import Levels
from jostle.forces.nonbonded import NonbondedPhysics
from jostle.forces.pairs.list_plan import ListPlan, Margins, Motion, plan_lists
from jostle.forces.pairs.outliers import Peaks
from jostle.forces.pairs.pair_list import DualList
from jostle.forces.pairs.pair_terms import FusedTerms
from jostle.forces.pairs.short_range import ShortRange, fuse
from jostle.forces.solvent.born import BornPasses
from jostle.forces.state import DeviceState
from jostle.model.errors import InputError
from jostle.model.forces import Force

# Where nothing acts between pairs, the atoms are still sorted, as if for this cutoff in nm.
_NOMINAL_CUTOFF = 0.5

Pass = ShortRange | BornPasses


class PairForces:
    """The built-in pair terms, and those among the added `forces`.

    Attributes:
        light: flags the atoms that some terms can skip.
        cutoff: the longest.
    """

    def __init__(
        self, state: DeviceState, physics: NonbondedPhysics, forces: Iterable[Force]
    ) -> None:
        self._physics, self._types = physics, state.system.types
        self._added = [
            PAIR_FORCES[kind_of(f)](f, state) for f in forces if kind_of(f) in PAIR_FORCES
        ]
        terms = physics.pair_terms + self._added
        self._fused, self.light = fuse(terms, self._types)
        cutoffs = [part.cutoff for part in (*terms, physics.solvent) if part is not None]
        self.cutoff = max(cutoffs, default=_NOMINAL_CUTOFF)
        if self.cutoff == math.inf and state.system.box is not None:
            raise InputError("A periodic system needs finite cutoffs.", "Give some, or no box.")
        solvent = [physics.solvent.as_felt_far_away(physics.charges)] if physics.solvent else []
        self._planned = terms + solvent

    def plan(self, motion: Motion | Margins, density: float, outliers: Peaks) -> ListPlan:
        """Return the lists that these terms need."""
        settings, types = self._physics.settings.pair_list, self._physics.types
        return plan_lists(settings, self._planned, types, self.cutoff, motion, density, outliers)

    def passes(self, pairs: DualList, levels: Levels) -> list[Pass]:
        """Return the passes of every term over a list."""
        solvent = self._physics.solvent
        born: list[Pass] = [] if solvent is None else [BornPasses(solvent, pairs, levels)]
        return born + self._over(self._fused, pairs, levels, bool(self._physics.splitting))

    def added_passes(self, pairs: DualList, levels: Levels) -> list[Pass]:
        """Return those of the added terms alone, which do not change with λ."""
        return self._over(fuse(self._added, self._types)[0], pairs, levels, is_split=False)

    @staticmethod
    def _over(
        groups: Sequence[FusedTerms], pairs: DualList, levels: Levels, is_split: bool
    ) -> list[Pass]:
        return [ShortRange(f.function, pairs, levels, is_split and f.exclusions) for f in groups]


def after_upkeep(
    pairs: DualList, sweeps: list[list[Work]], search: bool, prune: bool
) -> list[list[Work]]:
    """Return the `sweeps` over a list as branches: side by side, or after any search and prune."""
    if not (search or prune):
        return sweeps
    upkeep = (pairs.search() if search else []) + pairs.prune()
    return [upkeep + [launch for sweep in sweeps for launch in sweep]]

"""The force buffers, and how multiple time steps combine them."""

from jostle.backends.launch import Work
from jostle.forces.clusters import AtomSums, Clusters
from jostle.forces.state import DeviceState
from jostle.forces.term import Level
from jostle.model.arrays import Floats
from jostle.model.dynamics import MultipleTimeSteps


class Levels:
    """The forces of every step, of the short range and of the long range.

    Without multiple time steps the three are one. With them, an observed step leaves in `excess`
    how far the applied forces, with their impulses, are from the true ones.
    """

    def __init__(
        self, state: DeviceState, clusters: Clusters, settings: MultipleTimeSteps | None
    ) -> None:
        self._clusters, self._domain, self.settings = clusters, state.domain, settings
        self.applied = applied = AtomSums(state, clusters, state.virial_column)
        self.every_step = self.short = self.long = Level(applied, applied)
        self.excess: AtomSums | None = None
        self.short_virial_column = -1  # unless the short range has an interval of its own
        if settings is None:
            return
        self._module = state.module("forces/levels.cpp")
        self.excess = AtomSums(state, clusters, state.slow_virial_column)
        self.long = Level(applied, self.excess, settings.long_range)
        if settings.short_range > 1:
            self.short_virial_column = state.reserve_totals(9)
            pairs = AtomSums(state, clusters, self.short_virial_column)
            self.short = Level(applied, pairs, settings.short_range)

    def due(self, short_range: bool, long_range: bool) -> list[Level]:
        """Return the levels that act on a step."""
        return [self.every_step, *[self.short] * short_range, *[self.long] * long_range]

    def of_kind(self, kind: str, usual: Level | None = None) -> Level:
        """Return the level of a kind of bonded term."""
        is_slow = self.settings is not None and kind in self.settings.slow_terms
        return self.long if is_slow else usual or self.every_step

    def buffers(self, observe: bool) -> list[AtomSums]:
        """Return the buffers that a step adds to."""
        levels = self.due(short_range=True, long_range=True)
        return list(dict.fromkeys(level.sums(observe) for level in levels))

    def combine(self, due: list[Level]) -> list[Work]:
        """Return the work that turns an observed step's buffers into the applied forces."""
        work: list[Work] = []
        for level in (self.long, self.short):
            if self.excess is not None and level is not self.every_step:
                arguments = self._clusters.arguments | {
                    "applied": self.applied.rows,
                    "apart": level.apart.rows,
                    "excess": self.excess.rows,
                    "weight": level.interval * (level in due),
                }
                slots = self._clusters.used_slots
                work.append(self._module.over_items("apply_impulses", slots, arguments))
        return work

    def read(self) -> Floats:
        """Return the true forces of an observed step, in storage order."""
        own = self.applied.read() - (0 if self.excess is None else self.excess.read())
        return self._domain.complete(own)

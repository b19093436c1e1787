"""What every force term is given, and what it provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from jostle.backends.launch import Work
from jostle.forces.clusters import AtomSums, Clusters
from jostle.forces.state import DeviceState

# A list that overflowed grows this far beyond its need, since each overflow replays a batch.
GROWTH_HEADROOM = 1.25


@dataclass(frozen=True, eq=False)
class Level:
    """Where a term adds its forces, which act every `interval` steps.

    On an ordinary step they go straight into the `applied` forces, times the interval. On a step
    that is observed they go `apart`, as they are, to keep their own virial.
    """

    applied: AtomSums
    apart: AtomSums
    interval: int = 1

    def sums(self, observe: bool) -> AtomSums:
        """Return the buffer to add to."""
        return self.apart if observe else self.applied

    def weight(self, observe: bool) -> int:
        """Return the factor on the forces."""
        return 1 if observe else self.interval


@dataclass(frozen=True, eq=False)
class Context:
    """What a term is built from. The `level` of a force that the user adds has the weight 1."""

    state: DeviceState
    clusters: Clusters
    level: Level


class ForceTerm(ABC):
    """Owns the buffers and kernels of some forces. Terms run side by side.

    Attributes:
        raises_alarms: it may do so on any step, and not only after a search.
    """

    raises_alarms = False

    @abstractmethod
    def work(self, observe: bool) -> list[Work]:
        """Return one evaluation. With `observe`, it also sums its energies and virial."""

    def after_sort(self) -> list[Work]:
        """Return the work that must follow a sort, before the next evaluation."""
        return []

    def after_box_change(self) -> list[Work]:
        """Return the work that must follow a change of the box."""
        return []

    def make_room(self, alarms: np.void) -> None:
        """Answer the alarm `room_needed`. The steps that raised it are replayed."""
        return

"""Steps a domain. The host divides the system afresh at every search."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from jostle.backends.base import Graph
from jostle.backends.ranks import mpi
from jostle.dynamics.failure import Failure, Kind
from jostle.dynamics.schedule import Step
from jostle.dynamics.stepper import Stepper
from jostle.forces.state import ALARMS
from jostle.model.arrays import Floats
from jostle.parallel.field import DomainField


class DomainStepper(Stepper):
    """Every rank takes the same steps, hears every alarm, and replays with the rest."""

    _field: DomainField

    def advance(self, most: int) -> tuple[list[Any], Failure | None]:
        most = self._field.domain.ranks.allreduce(most, mpi().MIN)
        while True:
            samples, failure = super().advance(most)
            if not self._has_strayed(failure):
                return samples, failure

    def measure(
        self, read: Callable[[], Floats | None], *, as_graph: bool = False
    ) -> tuple[Any, Floats | None, Failure | None]:
        while True:
            found = super().measure(read, as_graph=as_graph)
            if not self._has_strayed(found[2]):
                return found

    def _has_strayed(self, failure: Failure | None) -> bool:
        """An atom beyond its rank's rows of the mesh gets NaN for a force. Make more rows if so."""
        if failure is None or failure.kind != Kind.FORCE:
            return False
        self.search_next()
        return self._field.let_stray_further()

    def _alarms(self) -> np.void:
        heard = np.array(self._field.domain.ranks.allgather(super()._alarms().item()))
        worst: np.void = np.array([(heard[:, 0].min(), *heard[:, 1:].max(axis=0))], ALARMS)[0]
        return worst

    def _jobs(self, first: int, count: int) -> tuple[Step, ...]:
        steps = self._until_search(super()._jobs(first, count))
        if steps[0].search:
            self._graphs, self._forces = {}, functools.cache(self._field.work)
            self._field.divide(self._integrator.motions)
        return steps

    def _graph(self, steps: tuple[Step, ...]) -> Graph:
        return functools.partial(self._field.domain.timed, super()._graph(steps))

    def _save(self) -> None:
        super()._save()
        self._saved_owners = self._field.domain.owners.copy()

    def _restore(self) -> None:
        super()._restore()
        self._field.domain.adopt(self._saved_owners)

    @staticmethod
    def _until_search(steps: tuple[Step, ...]) -> tuple[Step, ...]:
        return steps[: next((k for k, step in enumerate(steps) if k and step.search), len(steps))]

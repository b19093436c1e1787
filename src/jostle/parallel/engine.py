"""An engine whose system is divided among ranks. Every rank must make the same calls on it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace

import numpy as np

from jostle.backends.base import Backend
from jostle.backends.ranks import Communicator
from jostle.dynamics.engine import Engine
from jostle.forces.domain import Domain
from jostle.forces.hamiltonian import describe_forces
from jostle.forces.state import DeviceState
from jostle.model.arrays import Floats
from jostle.model.box import Box
from jostle.model.dynamics import Dynamics
from jostle.model.errors import InputError
from jostle.model.forces import Force
from jostle.model.nonbonded import Nonbonded
from jostle.model.results import Timings
from jostle.model.state import State
from jostle.model.system import System
from jostle.parallel import admission
from jostle.parallel.domain import RankDomain
from jostle.parallel.field import DomainField
from jostle.parallel.stepper import DomainStepper


class DomainEngine(Engine):
    """One rank's engine. Whatever it returns is of the whole system.

    Of the positions, velocities and boxes that the ranks are given, the first rank's count.
    """

    field: DomainField
    _field_kind, _stepper_kind = DomainField, DomainStepper
    least_batch = 50  # since each starts by copying arrays that are as long as the whole system

    def __init__(
        self,
        ranks: Communicator,
        backend: Backend,
        system: System,
        nonbonded: Nonbonded,
        dynamics: Dynamics,
        tune: bool = False,
        deterministic: bool = False,
    ) -> None:
        admission.require_divisible(system, nonbonded, deterministic)
        system = admission.common_system(ranks, system, nonbonded)
        admission.require_same(ranks, admission.describe_dynamics(dynamics))
        self._ranks, self.nonbonded, self.tunes = ranks, nonbonded, tune
        kinds = self._ranks.allgather((backend.target, backend.arithmetic))
        if len(set(kinds)) > 1:
            raise InputError("The ranks differ in their kind of device, or in their precision.")
        self._devices = list(dict.fromkeys(self._ranks.allgather(backend.description)))
        super().__init__(backend, system, nonbonded, dynamics, tune)

    def describe(self) -> dict[str, str]:
        domain = self.field.domain
        cuts = "×".join(str(len(np.unique(low))) for low in domain.cuts.blocks[:, 0].round(1).T)
        passing = "directly" if domain.post.is_direct else "through pinned memory"
        return super().describe() | {
            "device": f"{domain.count} ranks, on {', '.join(self._devices)}",
            "domains": f"about {cuts}; messages pass {passing}",
        }

    def adopt(self, dynamics: Dynamics) -> None:
        admission.require_same(self._ranks, admission.describe_dynamics(dynamics))
        super().adopt(dynamics)

    def replace_force(self, force: Force, former: Force) -> None:
        admission.require_same(self._ranks, describe_forces([force]))
        super().replace_force(force, former)

    def restore(self, state: State) -> None:
        super().restore(self._ranks.bcast(state))

    def move(self, positions: Floats, box: Box | None) -> None:
        super().move(*self._ranks.bcast((positions, box)))

    def set_velocities(self, velocities: Floats, *, constrain: bool = False) -> None:
        super().set_velocities(self._ranks.bcast(velocities), constrain=constrain)

    def take_over(
        self, positions: Floats, velocities: Floats, box: Box | None, work: float
    ) -> None:
        super().take_over(*self._ranks.bcast((positions, velocities, box, work)))

    def timings(self) -> Timings:
        usual, self.field.errands = self.field.errands, None  # they would pass for waits
        try:
            self._stepper.forget_work()
            return super().timings()
        finally:
            self.field.errands = usual
            self._stepper.forget_work()

    def traffic(self) -> list[dict[str, int]]:
        """Return each rank's counts of atoms and of bytes, as of the last search."""
        own = self.field.traffic() | {"list bytes": self.field.list_bytes}
        counts: list[dict[str, int]] = self._ranks.allgather(own)
        return counts

    def undivided(self) -> AbstractContextManager[Engine]:
        return undivided(self)

    def follow_first_rank(self, positions: Floats, step: int) -> None:
        """Go on from the first rank's positions and step."""
        self.move(positions, self.box())
        start_time, self.step = self.integrator.start_time, self._ranks.bcast(step)
        self.integrator.start_time = start_time

    def _domain_of(self, state: DeviceState) -> Domain:
        if len(self._groups.networks):
            atom = self.system.describe_atom(int(state.order[self._groups.networks.atoms[0, 0]]))
            raise InputError(
                f"Chains or rings of constraints, as on {atom}, cannot be divided among ranks.",
                "Constrain only the bonds to hydrogen, and fix waters whole. "
                f"{admission.UNDIVIDED}",
            )
        return RankDomain(state, self._ranks)


@contextmanager
def undivided(divided: DomainEngine) -> Iterator[Engine]:
    """Lend an engine of the whole system, and then take over its positions and step."""
    dynamics = replace(divided.integrator.dynamics, constrain_start=False)
    whole = Engine(divided.backend, divided.system, divided.nonbonded, dynamics, divided.tunes)
    whole.restore(divided.state())
    whole.set_velocities(divided.velocities())
    try:
        yield whole
    finally:
        divided.follow_first_rank(whole.positions(), whole.step)

"""The energy as a minimiser sees it: a base, and trials along a direction from there."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jostle.dynamics.failure import Failure
from jostle.dynamics.minimizer.pool import DIRECTION, DRIFT, LEAST_SLOTS, ORDER, Pool
from jostle.dynamics.stepper import Stepper
from jostle.forces.force_field import ForceField
from jostle.forces.state import NO_FAILURE
from jostle.model.arrays import Floats

# Between searches, two atoms may part or close by at most this share of the cutoff, and this many
# nm. Only a search notices an exclusion that nears the cutoff, or an atom that leaves the frame.
_WIDEST_BUFFER = 0.2
# The rounding of the energy, over the summed sizes of its terms, in single and double precision.
_ROUNDING = (5e-7, 1e-14)


@dataclass(frozen=True, eq=False)
class Point:
    """One trial that has passed every check.

    Attributes:
        length: the multiple of the direction that led here.
        energy: with the hidden energies, but without constants. It is infinite where a force or
            an energy is not finite, or a constraint could not be met.
        slope: of the energy with the length.
        largest_force, atom: without the constraint forces; the atom is a place in storage.
        totals: the whole-system sums.
    """

    length: float
    energy: float
    slope: float
    squared_force: float
    largest_force: float
    atom: int
    totals: Floats
    failure: Failure | None


class Landscape:
    """Evaluates trials, and keeps the products of the vectors that accepted ones leave.

    Forces that vary in time are held as they are at the first step. With `always_search`, no
    rounding depends on when something else has used the pair list.

    Attributes:
        point: the base.
        force: the slot of the base's force.
        products: of the vectors in each two slots.
    """

    point: Point

    def __init__(
        self, field: ForceField, stepper: Stepper, pool: Pool, always_search: bool
    ) -> None:
        self.field, self.stepper, self.groups, self._pool = field, stepper, pool.groups, pool
        self._state, self._backend = field.state, field.state.backend
        self._first_step, self._always_search = stepper.step, always_search
        self._columns = list(field.state.energy_columns.values())
        self._order = np.zeros(1, ORDER)
        self.force, self._trial, self._step, self._change = range(DRIFT + 1, LEAST_SLOTS)
        self._spare = list(range(LEAST_SLOTS, pool.slot_count))
        self.products = np.zeros((pool.slot_count, pool.slot_count))
        self.evaluations, self._must_aim, self._is_at_base = 0, False, True
        self._drift, self._last_move = math.inf, 0.0
        self._backend.copy(pool.base, self._state.positions)
        stepper.lent_graphs.clear()

    @property
    def noise(self) -> float:
        """A change in energy that rounding alone could make."""
        arithmetic, totals = self._backend.arithmetic, self.point.totals
        size = np.abs(totals[[*self._columns, self._state.hidden_column]]).sum()
        steps = 2.0**-20 * math.sqrt(len(self._state.system)) * arithmetic.fixed_point
        return float(_ROUNDING[arithmetic.double] * size + steps)

    def aim(self, slots: Sequence[int], weights: Sequence[float] | Floats) -> None:
        """Make the direction a weighted sum of the vectors in `slots`."""
        self._order["weights"] = 0
        self._order["weights"][0, slots] = weights
        self._must_aim = True

    def aim_along(self, moves: Floats) -> None:
        """Make the direction `moves`, given in storage order."""
        self._pool.write_vector(DIRECTION, moves)
        self.aim([DIRECTION], [1])

    def evaluate(self, length: float, longest_move: float = math.inf) -> Point:
        """Try `length` times the direction, or less if an atom would go beyond `longest_move`."""
        order = self._order
        order["length"], order["longest_move"] = length, longest_move
        order["force"], order["trial"] = self.force, self._trial
        order["step"], order["change"] = self._step, self._change
        self._pool.write_order(order)
        self._is_at_base = False
        while (reading := self._attempt(length != 0 or self._pool.constrain_start)) is None:
            self._drift = math.inf
        self._tallies = tallies = reading["tallies"]
        self._last_move = math.sqrt(tallies["peak"][self._step])
        totals, word = reading["totals"], int(reading["alarms"]["failure"])
        # The hidden energy counts half of a step's work, which is not done here.
        hidden = (
            float(totals[self._state.hidden_column]) - float(totals[self._state.work_column]) / 2
        )
        energy = sum(totals[self._columns].tolist()) + hidden
        products, peak, atom = tallies[self._trial].item()
        is_sound = word == NO_FAILURE and math.isfinite(energy + float(products[0]))
        return Point(
            length=float(reading["length"]),
            energy=energy if is_sound else math.inf,
            slope=-float(tallies["products"][DIRECTION, 0]),
            squared_force=float(products[0]),
            largest_force=math.sqrt(max(peak, 0)),
            atom=atom,
            totals=totals,
            failure=None if word == NO_FAILURE else Failure.decode(word, 0),
        )

    def overflowed(self) -> Any:
        """Flag the stored atoms whose force was not finite in the last trial."""
        return np.isnan(self._pool.read_felt()).any(axis=1)

    def accept(self, point: Point) -> None:
        """Make the last trial, which gave `point`, the base."""
        self._backend.copy(self._pool.base, self._state.positions)
        for k, slot in enumerate((self._trial, self._step, self._change)):
            self.products[slot] = self.products[:, slot] = self._tallies["products"][:, k]
        self.force, self._trial = self._trial, self.force
        self.point, self._is_at_base = point, True

    @property
    def last_step(self) -> tuple[int, int]:
        """The slots of the accepted step and of its change of force, until the next trial."""
        return self._step, self._change

    def keep_last_step(self) -> None:
        """Leave the slots of `last_step` alone until they are released."""
        self._step, self._change = self._spare.pop(), self._spare.pop()

    def release(self, slots: Sequence[int]) -> None:
        """Hand back slots that were kept."""
        self._spare += slots

    def settle(self) -> None:
        """Put the atoms at the base."""
        if not self._is_at_base:
            self._backend.copy(self._state.positions, self._pool.base)
            self._is_at_base = True

    def _attempt(self, constrain: bool) -> Any:
        """Return the reading of the order; or None if it is void, and needs a new search."""
        field, graphs = self.field, self.stepper.lent_graphs
        if self.stepper.lend(self._first_step):
            self._drift = math.inf
        buffer = _WIDEST_BUFFER * min(field.cutoff, 1)
        if field.cutoff < math.inf:
            buffer = min(buffer, field.pairs.plan.outer_radius - field.cutoff)
        search = self._always_search or 2 * (self._drift + self._last_move) >= buffer
        if (key := (self._must_aim, search, constrain)) not in graphs:
            graphs[key] = self._backend.capture(self._pool.work(*key))
        graphs[key]()
        if search:
            self._backend.copy(self._pool.searched, self._state.positions)
        reading = self._pool.read()
        self.evaluations, self._must_aim = self.evaluations + 1, False
        self._drift = 0 if search else math.sqrt(reading["tallies"]["peak"][DRIFT])
        failure, *others = (alarms := reading["alarms"]).item()
        if failure != NO_FAILURE or any(others):
            self._state.reset_alarms()
        if any(others):
            self._pool.make_room(alarms)
            alarms["thin_halo"] = 0
            graphs.clear()
            self.stepper.answer(alarms)
            return None
        return reading if search or 2 * self._drift < buffer else None

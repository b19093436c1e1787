"""The three methods. Each chooses a direction, and how far to go along it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg.blas import dtrsv as solve_upper

from jostle.dynamics.minimizer.landscape import Landscape
from jostle.dynamics.minimizer.line_search import LineSearch
from jostle.model.arrays import Floats
from jostle.model.minimization import Minimization

# The farthest that an atom goes in one iteration, in nm, unless the first move is longer.
_LONGEST_STEEPEST_MOVE, _LONGEST_SEARCH_MOVE = 0.1, 0.03
# Steepest descent gives up below this move, in single and double precision, as GROMACS does.
_SHORTEST_MOVES = (1e-6, 1e-12)
# A search gives up after this many iterations with no new low in the energy or the force.
_PATIENCE = 100
# A step that cuts the force by this factor has left an overlap, and says nothing of what follows.
_CLIFF = 100.0


class Method(ABC):
    """Lowers the base of a landscape."""

    @abstractmethod
    def iterate(self) -> bool:
        """Take one iteration; or none, if no progress is possible, and say which."""


class SteepestDescent(Method):
    """GROMACS's rule. The move grows by a fifth after a fall, and is undone and halved if not."""

    def __init__(self, landscape: Landscape, settings: Minimization, double: bool) -> None:
        self._landscape, self._move = landscape, settings.first_move
        self._longest = max(_LONGEST_STEEPEST_MOVE, settings.first_move)
        self._shortest = min(_SHORTEST_MOVES[double], settings.first_move)

    def iterate(self) -> bool:
        landscape, base = self._landscape, self._landscape.point
        if self._move < self._shortest:
            return False
        landscape.aim([landscape.force], [1 / base.largest_force])
        trial = landscape.evaluate(self._move)
        if trial.energy < base.energy:
            landscape.accept(trial)
            self._move = min(1.2 * self._move, self._longest)
        else:
            self._move /= 2
        return True


class _Searching(Method):
    """A method whose iteration is a line search. When one fails, it starts afresh."""

    flatness: float

    def __init__(self, landscape: Landscape, settings: Minimization) -> None:
        self._landscape, self._first_move = landscape, settings.first_move
        self._longest = max(_LONGEST_SEARCH_MOVE, settings.first_move)
        self._first_energy = self._least_energy = landscape.point.energy
        self._least_force, self._idle = landscape.point.squared_force, 0
        self._proposal: tuple[Sequence[int], Floats] | None = None

    def iterate(self) -> bool:
        landscape, before = self._landscape, self._landscape.point
        if self._idle >= _PATIENCE:
            return False
        if self._proposal is None or not self._search(*self._proposal):
            self._forget()
            # The second try is for a base so near to the minimum that the first cannot get back.
            moves = self._first_move, 1e-6 * self._first_move
            weights = (np.array([move / before.largest_force]) for move in moves)
            if not any(self._search([landscape.force], weight) for weight in weights):
                return False
        point = landscape.point
        is_new_low = point.energy < self._least_energy or point.squared_force < self._least_force
        self._idle = 0 if is_new_low else self._idle + 1
        self._least_energy = min(self._least_energy, point.energy)
        self._least_force = min(self._least_force, point.squared_force)
        is_smooth = 0 < before.squared_force < _CLIFF**2 * point.squared_force
        self._proposal = self._propose(before.squared_force) if is_smooth else None
        return True

    def _search(self, slots: Sequence[int], weights: Floats) -> bool:
        landscape = self._landscape
        self._slope = -float(landscape.products[landscape.force, slots] @ weights)
        if not -math.inf < self._slope < 0:
            return False
        landscape.aim(slots, weights)
        noise = landscape.noise
        point = LineSearch(
            lambda length: landscape.evaluate(length, self._longest),
            self.flatness,
            noise,
            ceiling=min(self._least_energy + noise, self._first_energy),
        ).run(replace(landscape.point, length=0, slope=self._slope))
        if point is not None:
            landscape.accept(point)
            self._force_weight = float(weights[0])
        return point is not None

    @abstractmethod
    def _propose(self, former_squared_force: float) -> tuple[Sequence[int], Floats] | None:
        """Learn from the last step. Return the next one as slots and weights, the force first."""

    def _forget(self) -> None:
        return


class ConjugateGradients(_Searching):
    """Polak and Ribière's directions, which start afresh whenever β would be negative."""

    flatness = 0.1  # its directions stay conjugate only if each search is nearly exact

    def _propose(self, former_squared_force: float) -> tuple[Sequence[int], Floats] | None:
        landscape, (step, change) = self._landscape, self._landscape.last_step
        length, products = landscape.point.length, landscape.products[landscape.force]
        beta = max(-products[change] / former_squared_force, 0)
        # The last direction is the last step, scaled so that its force had the weight 1.
        slots = [landscape.force, step]
        weights = np.array([1, beta / (length * self._force_weight)])
        fall = products[slots] @ weights
        # The first trial promises the same fall as the last step did.
        return (slots, weights * (-self._slope * length / fall)) if fall > 0 else None


class LimitedMemoryBFGS(_Searching):
    """L-BFGS in the compact form of Byrd, Nocedal and Schnabel (1994): it needs only products."""

    flatness = 0.9  # its first trial is usually good enough

    def __init__(self, landscape: Landscape, settings: Minimization) -> None:
        super().__init__(landscape, settings)
        self._history = settings.history
        self._pairs: list[tuple[int, int]] = []

    def _propose(self, former_squared_force: float) -> tuple[Sequence[int], Floats] | None:
        landscape, products = self._landscape, self._landscape.products
        if products[landscape.last_step] > 0:  # a step that was cut short may have curved down
            if len(self._pairs) == self._history:
                landscape.release(self._pairs.pop(0))
            self._pairs.append(landscape.last_step)
            landscape.keep_last_step()
        if not self._pairs:
            return None
        steps, changes = np.array(self._pairs).T
        rows = products[changes]
        curvatures, squares = rows[:, steps].T, rows[:, changes]
        scale, with_force = curvatures[-1, -1] / squares[-1, -1], products[landscape.force]
        first = solve_upper(curvatures, with_force[steps])
        rest = curvatures.diagonal() * first + scale * (squares @ first - with_force[changes])
        second = solve_upper(curvatures, rest, trans=1)
        weights = np.concatenate([[scale], second, -scale * first])
        return [landscape.force, *steps.tolist(), *changes.tolist()], weights

    def _forget(self) -> None:
        while self._pairs:
            self._landscape.release(self._pairs.pop())


def choose_method(landscape: Landscape, settings: Minimization, double: bool) -> Method:
    """Return the method that the settings name, starting from the landscape's base."""
    if settings.method == "steepest":
        return SteepestDescent(landscape, settings, double)
    kind = LimitedMemoryBFGS if settings.method == "l-bfgs" else ConjugateGradients
    return kind(landscape, settings)

"""A system's bonds and angles as harmonic springs: their rest lengths and their periods."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from jostle.model.arrays import Floats, Integers
from jostle.model.system import System

# The second derivative of each kind's energy at its minimum, from its parameters.
_BOND_CURVATURES: dict[str, Callable[..., Floats]] = {
    "bond": lambda length, stiffness: stiffness,
    "quartic_bond": lambda length, stiffness: 2 * stiffness * length**2,
    "morse_bond": lambda length, depth, steepness: 2 * depth * steepness**2,
    "spring": lambda length, stiffness: stiffness,
}
_ANGLE_CURVATURES: dict[str, Callable[..., Floats]] = {
    "angle": lambda angle, stiffness: stiffness,
    "cosine_angle": lambda angle, stiffness: stiffness * np.sin(angle) ** 2,
    "restricted_angle": lambda angle, stiffness: stiffness,
}


class Bonds(NamedTuple):
    """Pairs that are held at a length. A constraint's stiffness is infinite."""

    term: str
    pairs: Integers
    lengths: Floats
    stiffness: Floats | float


class Vibration(NamedTuple):
    """A bond or an angle, and its period in ps if it moved alone."""

    period: float
    term: str
    atoms: list[int]


def bond_tables(system: System) -> Iterator[Bonds]:
    """Yield the constraints, the arms of rigid waters, and each kind of bond."""
    held, waters = system.constraints, system.rigid_waters
    yield Bonds("constraint", held.atoms, held.parameters[:, 0], math.inf)
    for hydrogen in (1, 2):
        yield Bonds("constraint", waters.atoms[:, [0, hydrogen]], waters.parameters[:, 0], math.inf)
    for kind, curvature in _BOND_CURVATURES.items():
        if (terms := system.bonded.get(kind)) is not None:
            yield Bonds("bond", terms.atoms, terms.parameters[:, 0], curvature(*terms.parameters.T))


def fastest_vibration(
    system: System, chosen: Integers, lengths_of: Callable[[Integers], Floats]
) -> Vibration | None:
    """Return the fastest bond or angle that has an atom flagged in `chosen`, if there is one."""
    mobility = np.divide(1, system.masses, out=np.zeros(len(system)), where=system.masses > 0)
    if system.fixed is not None:
        mobility[np.asarray(system.fixed.atoms)] = 0
    found = []
    for kind, curvature in (_BOND_CURVATURES | _ANGLE_CURVATURES).items():
        if kind not in system.bonded:
            continue
        terms = system.bonded[kind].select(chosen[system.bonded[kind].atoms].any(axis=1))
        if kind in _BOND_CURVATURES:
            term, weights = "bond", mobility[terms.atoms].sum(axis=1)
        else:
            arms = (lengths_of(terms.atoms[:, ends]) for ends in ([0, 1], [1, 2]))
            term, weights = "angle", _bending(mobility[terms.atoms], terms.parameters[:, 0], *arms)
        squares = np.nan_to_num(curvature(*terms.parameters.T) * weights, posinf=0)
        if squares.max(initial=0) > 0:
            period = 2 * math.pi / math.sqrt(squares.max())
            found.append(Vibration(period, term, terms.atoms[squares.argmax()].tolist()))
    if (drude := system.drude) is not None:
        squares = drude.stiffness * mobility[drude.pairs].sum(axis=1) * chosen[drude.particles]
        if squares.max() > 0:
            period, atoms = 2 * math.pi / math.sqrt(squares.max()), drude.pairs[squares.argmax()]
            found.append(Vibration(period, "Drude spring", atoms.tolist()))
    return min(found, default=None)


def _bending(mobility: Floats, angles: Floats, first: Floats, second: Floats) -> Floats:
    """Return each angle's inverse moment of inertia, which is Wilson's G, from its two arms."""
    apex = first**-2 + second**-2 - 2 * np.cos(angles) / (first * second)
    return np.asarray(
        mobility[:, 0] / first**2 + mobility[:, 1] * apex + mobility[:, 2] / second**2
    )

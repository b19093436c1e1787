"""Bonded energies, each a function of an internal coordinate and a term's parameters."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from jostle.physics import lennard_jones
from jostle.tracing.expression import Value


def harmonic(x: Value, rest: Value, stiffness: Value) -> Value:
    """½k(x − x₀)², for a distance or an angle."""
    return 0.5 * stiffness * (x - rest) ** 2


def quartic_bond(r: Value, rest: Value, stiffness: Value) -> Value:
    """¼k(r² − r₀²)², as in GROMOS."""
    return 0.25 * stiffness * (r * r - rest * rest) ** 2


def morse_bond(r: Value, rest: Value, depth: Value, steepness: Value) -> Value:
    """D(1 − exp(−β(r − r₀)))²."""
    return depth * (1 - np.exp(steepness * (rest - r))) ** 2


def distance_restraint(r: Value, low: Value, high: Value, linear: Value, stiffness: Value) -> Value:
    """Zero from `low` to `high`, harmonic outside, and along its tangent beyond `linear`."""
    below, above, far = (np.maximum(excess, 0) for excess in (low - r, r - high, r - linear))
    stretch = np.where(r < linear, above, linear - high)
    return stiffness * (0.5 * (below**2 + stretch**2) + stretch * far)


def cosine_angle(theta: Value, rest: Value, stiffness: Value) -> Value:
    """½k(cos θ − cos θ₀)², as in GROMOS and Martini."""
    return harmonic(np.cos(theta), np.cos(rest), stiffness)


def restricted(theta: Value, rest: Value, stiffness: Value) -> Value:
    """½k(cos θ − cos θ₀)²/sin²θ, for an angle or a torsion (Bulacu and others, 2013)."""
    return cosine_angle(theta, rest, stiffness) / np.sin(theta) ** 2


def bending_torsion(phi: Value, first: Value, second: Value, *coefficients: Value) -> Value:
    """sin³θ₁·sin³θ₂·Σ cₙ·cosⁿφ, which fades as either angle straightens."""
    return (np.sin(first) * np.sin(second)) ** 3 * _power_series(np.cos(phi), coefficients)


def harmonic_torsion(phi: Value, rest: Value, stiffness: Value) -> Value:
    """½k(φ − φ₀)², taking the short way round the circle."""
    return harmonic(_short_turn(phi - rest), 0, stiffness)


def dihedral_restraint(phi: Value, rest: Value, half_width: Value, stiffness: Value) -> Value:
    """The same, but zero within `half_width` of φ₀."""
    return harmonic(np.maximum(abs(_short_turn(phi - rest)) - half_width, 0), 0, stiffness)


def periodic_torsion(phi: Value, phase: Value, height: Value, multiplicity: Value) -> Value:
    """k(1 + cos(nφ − φ₀))."""
    return height * (1 + np.cos(multiplicity * phi - phase))


def ryckaert_bellemans(phi: Value, *coefficients: Value) -> Value:
    """Σ cₙ·cosⁿ(φ − π)."""
    return _power_series(-np.cos(phi), coefficients)


def bicubic(t: Value, u: Value, *coefficients: Value) -> Value:
    """Σ c[4m + n]·tᵐuⁿ: one cell of a CMAP, with t and u running from 0 to 1 across it."""
    return _power_series(t, [_power_series(u, coefficients[m : m + 4]) for m in (0, 4, 8, 12)])


# Each of BONDED_KINDS has the energy of its own name. These share theirs.
bond = spring = angle = urey_bradley = harmonic
restricted_angle = restricted_dihedral = restricted
dihedral = improper_periodic = periodic_torsion
harmonic_dihedral = improper = harmonic_torsion
cmap = bicubic


def listed_pair(r: Value, c6: Value, c12: Value, charge_product: Value) -> tuple[Value, Value]:
    """Plain Lennard-Jones and Coulomb, with no cutoff. The product includes Coulomb's constant."""
    return lennard_jones.plain(r, c6, c12), charge_product / r


def between(
    energy: Callable[..., Value],
    coordinates: Sequence[Value],
    first: Sequence[Value],
    second: Sequence[Value],
    share: Value,
) -> Value:
    """An energy whose parameters lie a `share` of the way from the `first` to the `second`.

    As in GROMACS, the GROMOS forms take their rest values between squares and between cosines.
    """

    def mixed(start: Value, end: Value) -> Value:
        return start + share * (end - start)

    x, parameters = coordinates[0], [mixed(*ends) for ends in zip(first, second, strict=True)]
    if energy is quartic_bond:
        return harmonic(x * x, mixed(first[0] ** 2, second[0] ** 2), parameters[1]) / 2
    if energy is cosine_angle:
        return harmonic(np.cos(x), mixed(np.cos(first[0]), np.cos(second[0])), parameters[1])
    return energy(*coordinates, *parameters)


def _short_turn(turn: Value) -> Value:
    return turn - 2 * math.pi * np.rint(turn / (2 * math.pi))


def _power_series(x: Value, coefficients: Sequence[Value]) -> Value:
    total = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total

"""The Lennard-Jones potential, c12/r¹² − c6/r⁶, and the ways to end it at a cutoff."""

from collections.abc import Callable

import numpy as np

from jostle.model.nonbonded import LennardJones
from jostle.tracing.expression import Value


def plain(r: Value, c6: Value, c12: Value) -> Value:
    """The unmodified potential."""
    return c12 * r**-12 - c6 * r**-6


def potential_shift(r: Value, c6: Value, c12: Value, cutoff: float) -> Value:
    """The potential less its value at the cutoff."""
    return plain(r, c6, c12) - plain(cutoff, c6, c12)


def potential_switch(r: Value, c6: Value, c12: Value, start: float, cutoff: float) -> Value:
    """The potential times `quintic_switch`."""
    return plain(r, c6, c12) * quintic_switch(r, start, cutoff)


def quintic_switch(r: Value, start: float, cutoff: float) -> Value:
    """1 − 10u³ + 15u⁴ − 6u⁵, with u going from 0 at `start` to 1."""
    u = np.maximum(r - start, 0) / (cutoff - start)
    return 1 - u**3 * (10 + u * (6 * u - 15))


def force_switch(r: Value, c6: Value, c12: Value, start: float, cutoff: float) -> Value:
    """The potential whose force gains a·t² + b·t³, t = r − start, and ends smoothly at zero."""
    width = cutoff - start
    t = np.maximum(r - start, 0)

    def switched(p: int) -> Value:
        a = p * ((p + 1) * start - (p + 4) * cutoff) / (cutoff ** (p + 2) * width**2)
        b = -p * ((p + 1) * start - (p + 3) * cutoff) / (cutoff ** (p + 2) * width**3)
        return a * (t**3 - width**3) / 3 + b * (t**4 - width**4) / 4

    return potential_shift(r, c6, c12, cutoff) - (c12 * switched(12) - c6 * switched(6))


def charmm_potential_switch(r: Value, c6: Value, c12: Value, start: float, cutoff: float) -> Value:
    """The potential times `charmm_switch`."""
    return plain(r, c6, c12) * charmm_switch(r, start, cutoff)


def charmm_switch(r: Value, start: float, cutoff: float) -> Value:
    """1 − 3u² + 2u³, with u going from 0 at `start` to 1, linearly in r²."""
    u = np.maximum(r * r - start**2, 0) / (cutoff**2 - start**2)
    return 1 + u**2 * (2 * u - 3)


def charmm_force_switch(r: Value, c6: Value, c12: Value, start: Value, cutoff: float) -> Value:
    """Steinbach and Brooks's (1994): beyond `start`, r⁻²ᵐ becomes k(r⁻ᵐ − cutoff⁻ᵐ)²."""

    def switched(m: int) -> Value:
        outside = (r**-m - cutoff**-m) ** 2 * (cutoff**m / (cutoff**m - start**m))
        return np.where(r > start, outside, r ** (-2 * m) - (start * cutoff) ** -m)

    return c12 * switched(6) - c6 * switched(3)


def modified(settings: LennardJones) -> Callable[[Value, Value, Value], Value]:
    """Return the energy inside the cutoff, as a function of r, c6 and c12."""
    start, cutoff = settings.switch_distance or 0.0, settings.cutoff
    if settings.modifier == "none":
        return plain
    if settings.modifier == "potential-shift":
        return lambda r, c6, c12: potential_shift(r, c6, c12, cutoff)
    return lambda r, c6, c12: _SWITCHES[settings.modifier](r, c6, c12, start, cutoff)


_SWITCHES: dict[str, Callable[..., Value]] = {
    "potential-switch": potential_switch,
    "force-switch": force_switch,
    "charmm-potential-switch": charmm_potential_switch,
    "charmm-force-switch": charmm_force_switch,
}

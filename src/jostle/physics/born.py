"""Generalized Born solvent (Onufriev, Bashford and Case, 2004)."""

import math

import numpy as np

from jostle.model.solvent import GeneralizedBorn
from jostle.physics.coulomb import taper
from jostle.tracing.expression import Value

_PROBE_RADIUS = 0.14  # of water, nm


def descreening(r: Value, inner: Value, sphere: Value, reach: float | None) -> Value:
    """The integral of 1/(4πu⁴) over a `sphere` at distance r, for u from `inner` to `reach`."""
    low = np.maximum(abs(r - sphere), inner)
    high = r + sphere if reach is None else np.minimum(r + sphere, reach)
    near, far = 1 / low, 1 / high
    lens = (near - far) * (1 - (r * r - sphere * sphere) / (4 * r) * (near + far))
    partial = (lens + np.log(low * far) / (2 * r)) / 2
    return np.where(low < high, partial, 0) + np.where(inner < sphere - r, 1 / inner - near, 0)


def born_radius(integral: Value, inner: Value, settings: GeneralizedBorn) -> Value:
    """An atom's effective radius, from its summed descreening and its offset radius."""
    psi, (a, b, c) = integral * inner, settings.rescaling
    buried = np.tanh(psi * (a - psi * (b - psi * c)))
    radius = 1 / (1 / inner - buried / (inner + settings.radius_offset))
    capped = settings.largest_radius < math.inf
    return np.minimum(radius, settings.largest_radius) if capped else radius


def pair_energy(
    r2: Value, radius_product: Value, settings: GeneralizedBorn, dielectric: float
) -> Value:
    """The solvent's part of the energy of two unit charges, times the solute's `dielectric`."""
    distance = np.sqrt(r2 + radius_product * np.exp(-0.25 * r2 / radius_product))
    shift = 1 / settings.cutoff if settings.ending == "shift" else 0.0
    energy = _contrast(distance, settings, dielectric) * (1 / distance - shift)
    return energy * taper(r2, settings.cutoff) if settings.ending == "taper" else energy


def self_energy(radius: Value, settings: GeneralizedBorn, dielectric: float) -> Value:
    """The same for one unit charge."""
    return _contrast(radius, settings, dielectric) / (2 * radius)


def surface_energy(radius: Value, inner: Value, settings: GeneralizedBorn) -> Value:
    """4πγ(ρ + probe)²(ρ/radius)⁶, for an intrinsic radius ρ: OpenMM's form of the ACE term."""
    intrinsic = inner + settings.radius_offset
    area = 4 * math.pi * (intrinsic + _PROBE_RADIUS) ** 2 * (intrinsic / radius) ** 6
    return settings.surface_tension * area


def _contrast(distance: Value, settings: GeneralizedBorn, dielectric: float) -> Value:
    return dielectric / settings.solvent_dielectric * np.exp(-settings.kappa * distance) - 1

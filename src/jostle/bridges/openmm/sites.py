"""OpenMM's virtual sites, as the kinds in `SITE_KINDS`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from jostle.bridges.openmm.values import number
from jostle.model.errors import InputError
from jostle.model.terms import Terms

# A kind of site, its parents and its parameters.
_Row = tuple[str, Sequence[int], Sequence[float]]
# Force fields give weights to six decimals or more.
_WEIGHT_ERROR = 2e-6


def read_sites(system: Any, atoms: Sequence[int]) -> dict[str, Terms]:
    """Return the tables that define these particles."""
    tables: dict[str, tuple[list[list[int]], list[Sequence[float]]]] = {}
    for atom in atoms:
        site = system.getVirtualSite(atom)
        rows = _rows(site)
        if not rows:
            raise InputError(
                f"OpenMM's {type(site).__name__} at the particle with index {atom} cannot be "
                "mapped: Jostle has no site of its geometry.",
                "Use an average, an OutOfPlaneSite, or local coordinates on up to three particles "
                "that start at one of them.",
            )
        for kind, parents, parameters in rows:
            members, values = tables.setdefault(kind, ([], []))
            members.append([atom, *parents])
            values.append(parameters)
    return {kind: Terms(*table) for kind, table in tables.items()}


def _rows(site: Any) -> list[_Row]:
    parents = [site.getParticle(k) for k in range(site.getNumParticles())]
    match type(site).__name__:
        case "TwoParticleAverageSite" | "ThreeParticleAverageSite":
            return _average(parents, [site.getWeight(k) for k in range(len(parents))])
        case "OutOfPlaneSite":
            weights = site.getWeight12(), site.getWeight13(), site.getWeightCross()
            return [("out_of_plane", parents, weights)]
        case "LocalCoordinatesSite":
            return _local(site, parents)
    return []


def _average(parents: Sequence[int], weights: Sequence[float]) -> list[_Row]:
    if abs(sum(weights) - 1) > _WEIGHT_ERROR:
        return []
    exact = [1 - sum(weights[1:]), *weights[1:]]
    return [("average", [parent], [weight]) for parent, weight in zip(parents, exact, strict=True)]


def _local(site: Any, parents: list[int]) -> list[_Row]:
    """The axes are X = a·j + b·k, X × Y and the third, with j and k drawn from the origin."""
    (x, y, z), origin = number(site.getLocalPosition()), np.array(site.getOriginWeights())
    if x == y == z == 0:
        return _average(parents, origin.tolist())
    if np.count_nonzero(origin) != 1:
        return []
    along, across = np.array(site.getXWeights()), np.array(site.getYWeights())
    others = [k for k in np.argsort(-abs(along), kind="stable") if not origin[k]]
    others = [k for k in others if along[k] or (across[k] and (y or z))]
    atoms = [parents[k] for k in (origin.argmax(), *others)]
    if len(others) not in (1, 2) or not along[others].sum():
        return []
    sense = math.copysign(1, along[others].sum())
    if len(others) == 1:
        return [] if y or z else [("along_line", atoms, [sense * x])]
    (a, b), (c, d) = along[others], across[others]
    if y == z == 0:
        return [("in_plane", atoms, [b / (a + b), sense * x])]
    if b not in (0, a) or a * d == b * c:
        return []
    hand = math.copysign(1, a * d - b * c)
    kind = "in_bisector_frame" if b else "in_bond_frame"
    return [(kind, atoms, [sense * x, sense * hand * y, -hand * z])]

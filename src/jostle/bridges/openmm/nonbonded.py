"""OpenMM's NonbondedForce, with the Ewald parameters that OpenMM would choose."""

import itertools
import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import gammaincc

from jostle.bridges.openmm.particles import default_box
from jostle.bridges.openmm.parts import Parts, distinct_rows, refusal
from jostle.bridges.openmm.values import number, read_rows, read_terms
from jostle.model import limits
from jostle.model.arrays import Floats
from jostle.model.nonbonded import (
    PME,
    Coulomb,
    CoulombCutoff,
    DispersionCorrection,
    DispersionPME,
    Ewald,
    LennardJones,
    Nonbonded,
    ReactionField,
)
from jostle.model.system import LennardJonesTable
from jostle.model.terms import Terms

# OpenMM's B-splines always have this order, and its grids at least one point more.
_ORDER = 5


def read_nonbonded(force: Any, parts: Parts) -> None:
    """Read a NonbondedForce."""
    _require_plain(force, parts)
    rows = read_rows(force.getParticleParameters, force.getNumParticles(), 3)
    charges, sigma, epsilon = rows.T
    distinct, types = distinct_rows(np.column_stack([sigma * (epsilon != 0), epsilon]))
    limits.ATOM_TYPES.check(len(distinct))
    table = LennardJonesTable.mixed(*distinct.T)
    parts.system = replace(parts.system, charges=charges, types=types, lennard_jones=table)
    edges = np.diag(default_box(parts.source).vectors)
    parts.nonbonded = Nonbonded(
        _lennard_jones(force, edges) if epsilon.any() else None, _coulomb(force, edges)
    )
    _read_exceptions(force, parts)


def cutoff_of(force: Any) -> float:
    """Return the cutoff of any nonbonded force; infinity if it has none."""
    is_cut = force.getNonbondedMethod() != force.NoCutoff
    return float(number(force.getCutoffDistance())) if is_cut else math.inf


def cut_lennard_jones(force: Any, is_corrected: bool) -> LennardJones:
    """Return how a force ends its pairs, whether it is a standard or a custom one."""
    cutoff = cutoff_of(force)
    settings = LennardJones(cutoff, modifier="none")
    if force.getUseSwitchingFunction() and cutoff < math.inf:
        start = number(force.getSwitchingDistance())
        settings = replace(settings, modifier="potential-switch", switch_distance=start)
    if is_corrected and force.usesPeriodicBoundaryConditions():
        correction = DispersionCorrection(repulsion=True, average="unordered")
        settings = replace(settings, correction=correction)
    return settings


def _require_plain(force: Any, parts: Parts) -> None:
    parts.require_all_particles(force)
    if parts.exclusions is not None:
        raise refusal(force, "the system has two of them", "Merge them.")
    if force.getNumParticleParameterOffsets():
        name, kind = force.getParticleParameterOffset(0)[0], "a particle"
    elif force.getNumExceptionParameterOffsets():
        name, kind = force.getExceptionParameterOffset(0)[0], "an exception"
    elif not force.getIncludeDirectSpace():
        raise refusal(force, "it leaves out direct space", "Call setIncludeDirectSpace(True).")
    else:
        return
    raise refusal(
        force,
        f"it has {kind} parameter offset, by {name!r}",
        "Set the parameters themselves. For free energies, use jostle.decoupled or System.alchemy.",
    )


def _read_exceptions(force: Any, parts: Parts) -> None:
    """An exception is an exclusion, and a pair that is never cut."""
    exceptions = read_terms(force.getExceptionParameters, force.getNumExceptions(), 2, 3)
    parts.require_near(force, exceptions.atoms, force.getExceptionsUsePeriodicBoundaryConditions())
    parts.share_exclusions(exceptions.atoms)
    product, sigma, epsilon = exceptions.parameters.T
    rows = np.column_stack([4 * epsilon * sigma**6, 4 * epsilon * sigma**12, product])
    parts.add_terms("pair_14", Terms(exceptions.atoms, rows).select(rows.any(axis=1)))


def _lennard_jones(force: Any, edges: Floats) -> LennardJones:
    if force.getNonbondedMethod() != force.LJPME:
        return cut_lennard_jones(force, force.getUseDispersionCorrection())
    # Under LJPME, OpenMM shifts the pairs, and heeds neither its switch nor its correction.
    cutoff = cutoff_of(force)
    alpha, grid = _mesh(force, force.getLJPMEParameters(), edges / 2)
    tolerance = float(gammaincc(3, (alpha * cutoff) ** 2))
    return LennardJones(cutoff, mesh=DispersionPME(tolerance=tolerance, grid=grid, order=_ORDER))


def _coulomb(force: Any, edges: Floats) -> Coulomb:
    method, cutoff = force.getNonbondedMethod(), cutoff_of(force)
    if method == force.NoCutoff:
        return CoulombCutoff(cutoff)
    if method in (force.PME, force.LJPME):
        alpha, grid = _mesh(force, force.getPMEParameters(), edges)
        return PME(
            cutoff, tolerance=math.erfc(alpha * cutoff), grid=grid, order=_ORDER, shift=False
        )
    if method == force.Ewald:
        alpha, error = _alpha(force), force.getEwaldErrorTolerance()
        x, y, z = (_highest_mode(alpha * edge, error) for edge in edges)
        return Ewald(cutoff, tolerance=math.erfc(alpha * cutoff), modes=(x, y, z), shift=False)
    if (dielectric := force.getReactionFieldDielectric()) == 1:
        return CoulombCutoff(cutoff, on_excluded=False)
    return ReactionField(cutoff, solvent_dielectric=dielectric, on_excluded=False)


def _alpha(force: Any) -> float:
    if not 0 < (error := force.getEwaldErrorTolerance()) < 0.5:
        raise refusal(force, f"its Ewald tolerance is {error}", "Give one between 0 and 0.5.")
    return math.sqrt(-math.log(2 * error)) / cutoff_of(force)


def _mesh(force: Any, given: Any, edges: Floats) -> tuple[float, tuple[int, int, int]]:
    """Return the Ewald coefficient and the grid: the `given` ones, or those for the tolerance."""
    alpha, x, y, z = map(number, given)
    if alpha == 0:
        alpha = _alpha(force)
        needs = 2 * alpha * edges / (3 * force.getEwaldErrorTolerance() ** 0.2)
        x, y, z = (max(math.ceil(need), _ORDER + 1) for need in needs)
    return alpha, (x, y, z)


def _highest_mode(width: float, tolerance: float) -> int:
    """OpenMM stops below the first odd index that meets its estimate of the error."""

    def error(index: int) -> float:
        return index * math.sqrt(width) / 20 * math.exp(-((math.pi * index / width) ** 2))

    return next(k for k in itertools.count(3, 2) if error(k + 1) < error(k) <= tolerance) - 1

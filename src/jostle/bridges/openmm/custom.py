"""OpenMM's custom bonds, angles, torsions and external forces.

One that computes a built-in term becomes that term. Any other becomes a traced potential, as does
any that has a global parameter, so that `Simulation.replace_force` can still change it.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from jostle.bridges.openmm.formula import Formula, global_parameters
from jostle.bridges.openmm.parts import Parts, distinct_rows, refusal
from jostle.bridges.openmm.powers import expansion
from jostle.bridges.openmm.values import read_terms
from jostle.model.arrays import Floats, Integers
from jostle.model.external import PositionRestraints
from jostle.model.potentials import ExternalPotential
from jostle.model.terms import Terms
from jostle.model.units import COULOMB
from jostle.physics.bonded import harmonic_torsion
from jostle.tracing.expression import Value

# OpenMM's psf reader writes π to six decimals, which moves an improper's energy by 4e-7 of its top.
_TORSION_TOLERANCE = 1e-6
_TORSION_SAMPLES = 720


@dataclass(frozen=True)
class _Custom:
    """A force's terms, and the `parameters` that its formula uses: a column or a number each."""

    formula: Formula
    atoms: Integers
    parameters: dict[str, Value]

    @property
    def has_globals(self) -> bool:
        return not all(map(np.ndim, self.parameters.values()))

    def per_row(self, value: Value) -> Floats:
        return np.broadcast_to(value, len(self.atoms))


def read_bonds(force: Any, parts: Parts) -> None:
    """Read a CustomBondForce."""
    terms = _read_listed(force, parts, "Bond", 2, "r")
    if terms.has_globals or not parts.are_excluded(terms.atoms) or not _add_bonds(terms, parts):
        _add_traced(force, terms, "r", parts)


def read_angles(force: Any, parts: Parts) -> None:
    """Read a CustomAngleForce."""
    _add_traced(force, _read_listed(force, parts, "Angle", 3, "theta"), "theta", parts)


def read_torsions(force: Any, parts: Parts) -> None:
    """Read a CustomTorsionForce."""
    terms = _read_listed(force, parts, "Torsion", 4, "theta")
    if terms.has_globals or not _add_impropers(terms, parts):
        _add_traced(force, terms, "theta", parts)


def read_external(force: Any, parts: Parts) -> None:
    """Read a CustomExternalForce."""
    terms = _read(force, "Particle", 1, "x", "y", "z")
    terms.formula.require_functions({"periodicdistance": 6})
    name = parts.name_for(force.getName())

    def energy(x: Value, y: Value, z: Value, /, **parameters: Value) -> Value:
        return terms.formula(parameters | {"x": x, "y": y, "z": z})

    if not len(terms.atoms):
        return
    if terms.formula.foreign_calls:
        parts.forces.append(_restraints(force, terms, name))
    else:
        atoms = terms.atoms[:, 0]
        parts.forces.append(
            ExternalPotential(energy, atoms, parameters=terms.parameters, name=name)
        )


def _read(force: Any, noun: str, width: int, *coordinates: str) -> _Custom:
    """The getters of OpenMM's custom forces differ only by a `noun`."""
    count = getattr(force, f"getNumPer{noun}Parameters")()
    names = map(getattr(force, f"getPer{noun}ParameterName"), range(count))
    get, rows = getattr(force, f"get{noun}Parameters"), getattr(force, f"getNum{noun}s")()
    terms, formula = read_terms(get, rows, width, count), Formula(force, force.getEnergyFunction())
    parameters = global_parameters(force) | dict(zip(names, terms.parameters.T, strict=True))
    formula.require_variables(*coordinates, *parameters)
    used = {name: value for name, value in parameters.items() if name in formula.variables}
    return _Custom(formula, terms.atoms, used)


def _read_listed(force: Any, parts: Parts, noun: str, width: int, coordinate: str) -> _Custom:
    terms = _read(force, noun, width, coordinate)
    terms.formula.require_functions({})
    parts.require_near(force, terms.atoms, force.usesPeriodicBoundaryConditions())
    return terms


def _add_traced(force: Any, terms: _Custom, coordinate: str, parts: Parts) -> None:
    def energy(x: Value, /, **parameters: Value) -> Value:
        return terms.formula(parameters | {coordinate: x})

    if len(terms.atoms):
        parts.add_potential(force, energy, terms.atoms, terms.parameters)


def _add_bonds(terms: _Custom, parts: Parts) -> bool:
    """Add terms between excluded atoms as 1-4 pairs or chemical bonds, if they are either."""
    powers = expansion(lambda r: terms.formula(terms.parameters | {"r": r}))
    if powers is None:
        return False

    def of(*wanted: int) -> list[Floats]:
        return [terms.per_row(powers.get(power, 0.0)) for power in wanted]

    if powers.keys() <= {-1, -6, -12}:
        pairs = np.column_stack(of(-6, -12, -1)) * (-1, 1, 1 / COULOMB)
        parts.add_terms("pair_14", Terms(terms.atoms, pairs).select(pairs.any(axis=1)))
        return True
    for kind, n in (("bond", 1), ("quartic_bond", 2)):  # k(rⁿ − r₀ⁿ)²/2n
        constant, linear, square = of(0, n, 2 * n)
        is_bound = powers.keys() <= {0, n, 2 * n} and ((square > 0) & (linear < 0)).all()
        if is_bound and np.allclose(linear**2, 4 * constant * square, rtol=1e-13, atol=0):
            rows = np.column_stack([(-linear / (2 * square)) ** (1 / n), 2 * n * square])
            parts.add_terms(kind, Terms(terms.atoms, rows))
            return True
    return False


def _add_impropers(terms: _Custom, parts: Parts) -> bool:
    """Add the terms as harmonic impropers, if they are that all round the circle."""
    distinct, rows = distinct_rows(np.column_stack([terms.per_row(0), *terms.parameters.values()]))
    values = dict(zip(terms.parameters, distinct.T[1:], strict=True))
    step = 2 * math.pi / _TORSION_SAMPLES
    angles = -math.pi + step * (np.arange(_TORSION_SAMPLES)[:, None] + 0.5)
    energies = terms.formula(values | {"theta": angles}) + np.zeros((len(angles), len(distinct)))
    # A parabola through the lowest sample, and those a quarter turn to either side.
    lowest, reach = abs(energies).argmin(axis=0), _TORSION_SAMPLES // 4
    before, least, after = (
        energies[(lowest + k) % len(angles), np.arange(len(distinct))] for k in (-reach, 0, reach)
    )
    stiffness = (before - 2 * least + after) / (math.pi / 2) ** 2
    rest = angles[lowest, 0] - (after - before) / math.pi / np.where(stiffness, stiffness, 1)
    errors = abs(harmonic_torsion(angles, rest, stiffness) - energies)
    matches = bool((errors <= _TORSION_TOLERANCE * abs(energies).max(axis=0)).all())
    if matches:
        parts.add_terms("improper", Terms(terms.atoms, np.column_stack([rest, stiffness])[rows]))
    return matches


def _restraints(force: Any, terms: _Custom, name: str) -> PositionRestraints:
    """Return the restraints that an expression of `periodicdistance` stands for."""
    fault = refusal(
        force,
        "periodicdistance is mapped only in a harmonic restraint of (x, y, z) to a fixed point, "
        "which may have a flat bottom",
        "Use jostle.PositionRestraints.",
    )
    place, references = {axis: np.full(1, np.nan) for axis in "xyz"}, []

    def energy(distance: Value) -> Floats:
        def measure(*ends: Value) -> Value:
            for own, other in ((ends[:3], ends[3:]), (ends[3:], ends[:3])):
                if all(end is axis for end, axis in zip(own, place.values(), strict=True)):
                    references.append(np.column_stack([terms.per_row(x) for x in other]))
                    return distance
            raise fault

        functions = dict.fromkeys(terms.formula.foreign_calls, measure)
        return terms.per_row(terms.formula(terms.parameters | place, functions))

    with np.errstate(invalid="ignore"):
        near, far = (np.sqrt(energy(distance)) for distance in (32.0, 64.0))
        stiffness = 2 * ((far - near) / 32) ** 2
        radius = np.where(far > near, 32 - 32 * near / (far - near), 0).round(12)
    for distance in np.geomspace(1e-3, 100, 200):
        harmonic = 0.5 * stiffness * np.maximum(distance - radius, 0) ** 2
        if not np.allclose(energy(distance), harmonic, rtol=1e-9, atol=1e-9):
            raise fault
    is_fixed = all(np.array_equal(each, references[0]) for each in references)
    if not is_fixed or radius.min() < 0 or terms.formula.own_variables & place.keys():
        raise fault
    return PositionRestraints(terms.atoms[:, 0], references[0], stiffness, radius=radius, name=name)

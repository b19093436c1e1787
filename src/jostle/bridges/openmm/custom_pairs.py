"""OpenMM's CustomNonbondedForce: the Lennard-Jones table if it is one, or else a pair potential."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from jostle.bridges.openmm.formula import Formula, Functions, global_parameters
from jostle.bridges.openmm.nonbonded import cut_lennard_jones
from jostle.bridges.openmm.parts import Parts, distinct_rows, refusal
from jostle.bridges.openmm.powers import expansion
from jostle.bridges.openmm.values import read_rows, read_terms
from jostle.model import limits
from jostle.model.arrays import Floats, Integers
from jostle.model.nonbonded import LennardJones
from jostle.model.potentials import PairPotential
from jostle.model.system import LennardJonesTable
from jostle.physics.lennard_jones import quintic_switch
from jostle.tracing.expression import Value

# Each step of an expansion is a table by pair of types, which takes 32 MB at this size.
_MOST_EXPANDED_TYPES = 2000
_GROUPS = "interaction_groups"


def read_pairs(force: Any, parts: Parts) -> None:
    """Read a CustomNonbondedForce, after the NonbondedForce."""
    parts.require_all_particles(force)
    excluded = read_terms(force.getExclusionParticles, force.getNumExclusions(), 2, 0).atoms
    shares_exclusions = parts.share_exclusions(excluded)
    if len(excluded) and not shares_exclusions:
        reason = "its exclusions differ from those of another nonbonded force"
        raise refusal(force, reason, "Exclude the same pairs in each.")
    pairs, ending = _Pairs(force), cut_lennard_jones(force, force.getUseLongRangeCorrection())
    is_free = parts.nonbonded.lennard_jones is None
    if is_free and shares_exclusions and (found := pairs.as_lennard_jones()):
        parts.system = replace(parts.system, lennard_jones=found[0], types=found[1])
        parts.nonbonded = replace(parts.nonbonded, lennard_jones=ending)
    elif ending.correction is not None:
        raise refusal(
            force,
            "Jostle has a long-range correction only for the system's one Lennard-Jones force",
            "Call setUseLongRangeCorrection(False) on it.",
        )
    else:
        potential, types = pairs.as_potential(ending)
        name = parts.name_for(force.getName())
        parts.typed.append((replace(potential, exclusions=shares_exclusions, name=name), types))


class _Pairs:
    """A force's formula, and what it reads: values by atom, global values and tables."""

    def __init__(self, force: Any) -> None:
        self._force, self._formula = force, Formula(force, force.getEnergyFunction())
        self._globals, self._per_atom = global_parameters(force), _per_atom(force)
        names = [name + side for name in self._per_atom for side in "12"]
        self._formula.require_variables("r", *self._globals, *names)
        self._tables = _tables(force)
        self._formula.require_functions({name: table.ndim for name, table in self._tables.items()})
        if self._formula.arguments - set(names):
            raise refusal(
                force, "it looks up a table by something other than particles' parameters"
            )
        self._groups = [
            np.isin(np.arange(force.getNumParticles()), list(members))
            for k in range(force.getNumInteractionGroups())
            for members in force.getInteractionGroupParameters(k)
        ]

    def as_lennard_jones(self) -> tuple[LennardJonesTable, Integers] | None:
        """Return a table and each atom's type, if the energy is c12/r¹² − c6/r⁶."""
        examples, types = self._types(self._formula.variables)
        if self._groups or len(examples) > _MOST_EXPANDED_TYPES:
            return None
        values, functions = self._between(examples), self._look_ups({})
        powers = expansion(lambda r: self._formula(values | {"r": r}, functions))
        if powers is None or not powers.keys() <= {-6, -12}:
            return None
        zeros = np.zeros((len(examples), len(examples)))
        return LennardJonesTable(zeros - powers.get(-6, 0), zeros + powers.get(-12, 0)), types

    def as_potential(self, ending: LennardJones) -> tuple[PairPotential, Integers]:
        """Return the energy as a function, and the types that its tables go by."""
        formula = self._formula
        examples, types = self._types(formula.arguments)
        limits.ATOM_TYPES.check(len(examples))
        found: dict[str, Floats] = {}
        formula(self._between(examples) | {"r": np.float64(1)}, self._look_ups(found))
        if self._groups:  # a pair counts once in each group that has it
            sides = [members[examples] for members in self._groups]
            within = map(np.outer, sides[::2], sides[1::2])
            found[_GROUPS] = np.sum([pairs | pairs.T for pairs in within], axis=0)
        # A look-up that depends on one atom alone is a value for each type, on that side.
        side_of = {key: v.shape.index(max(v.shape)) for key, v in found.items() if 1 in v.shape}
        per_atom = self._used(formula.own_variables)

        def energy(r: Value, /, **given: Value) -> Value:
            given |= {key: given[key][side] for key, side in side_of.items()}
            values = {f"{key}{k + 1}": given[key][k] for key in per_atom for k in range(2)}
            value = formula(given | values | {"r": r})
            if _GROUPS in given:  # a pair that is in no group may be singular
                value = np.where(given[_GROUPS] > 0, value * given[_GROUPS], 0)
            start = ending.switch_distance
            return value if start is None else value * quintic_switch(r, start, ending.cutoff)

        return PairPotential(
            energy,
            ending.cutoff,
            per_atom=per_atom,
            per_type={key: v.ravel() if key in side_of else v for key, v in found.items()},
            parameters={key: v for key, v in self._globals.items() if key in formula.variables},
        ), types

    def _used(self, variables: set[str]) -> dict[str, Floats]:
        return {k: v for k, v in self._per_atom.items() if variables & {f"{k}1", f"{k}2"}}

    def _types(self, variables: set[str]) -> tuple[Integers, Integers]:
        """Return an atom of each type that the groups and `variables` tell apart, and all types."""
        columns = [np.zeros(self._force.getNumParticles()), *self._used(variables).values()]
        types = distinct_rows(np.column_stack([*columns, *self._groups]))[1]
        return np.unique(types, return_index=True)[1], types

    def _between(self, atoms: Integers) -> dict[str, Value]:
        """Return the variables for every two of `atoms`: the first down, and the second across."""
        firsts = {f"{name}1": values[atoms, None] for name, values in self._per_atom.items()}
        seconds = {f"{name}2": values[None, atoms] for name, values in self._per_atom.items()}
        return self._globals | firsts | seconds

    def _look_ups(self, found: dict[str, Floats]) -> Functions:
        """Return a function for each call of a table, which leaves its result in `found`."""

        def look_up(key: str, name: str, *arguments: Value) -> Floats:
            table, indices = self._tables[name], [np.rint(x).astype(int) for x in arguments]
            if any(x.min() < 0 or x.max() >= n for x, n in zip(indices, table.shape, strict=True)):
                raise refusal(self._force, f"it reads beyond the end of its table {name}")
            found[key] = np.atleast_2d(table[tuple(indices)])
            return found[key]

        calls = self._formula.foreign_calls
        return {key: functools.partial(look_up, key, name) for key, (name, _) in calls.items()}


def _per_atom(force: Any) -> Mapping[str, Floats]:
    """Return the per-particle parameters and the computed values."""
    names = list(map(force.getPerParticleParameterName, range(force.getNumPerParticleParameters())))
    rows = read_rows(force.getParticleParameters, force.getNumParticles(), len(names))
    values = dict(zip(names, rows.T, strict=True))
    known = global_parameters(force) | values
    for name, text in map(force.getComputedValueParameters, range(force.getNumComputedValues())):
        formula = Formula(force, text)
        formula.require_variables(*known)
        formula.require_functions({})
        values[name] = formula(known) + np.zeros(len(rows))
    return values


def _tables(force: Any) -> dict[str, Floats]:
    """Return the discrete functions, whose first index varies fastest in OpenMM."""
    tables = {}
    for k in range(force.getNumTabulatedFunctions()):
        name, function = force.getTabulatedFunctionName(k), force.getTabulatedFunction(k)
        kind = type(function).__name__
        if kind == "Discrete1DFunction":
            tables[name] = np.array(function.getFunctionParameters())
        elif kind.startswith("Discrete"):
            *shape, values = function.getFunctionParameters()
            tables[name] = np.reshape(values, shape, order="F")
        else:
            raise refusal(force, f"{name} is a {kind}", "For a table by distance, use PairTable.")
    return tables

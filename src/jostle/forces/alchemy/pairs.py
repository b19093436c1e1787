"""The passes over the perturbed pairs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jostle.backends.launch import Work
from jostle.forces.alchemy.interaction import Interaction
from jostle.forces.alchemy.samples import derivative_column, energy_column
from jostle.forces.levels import Levels
from jostle.forces.nonbonded import NonbondedPhysics
from jostle.forces.pairs.pair_function import Pair, PairFunction, PairResult
from jostle.forces.pairs.pair_list import DualList
from jostle.forces.pairs.pair_pass import PairPass
from jostle.forces.pairs.pair_terms import weighted_result
from jostle.forces.pairs.short_range import ShortRange
from jostle.model.arrays import Floats
from jostle.tracing.derivative import derivative
from jostle.tracing.expression import Value, lift

_NAMES = {"lj": "lj_short_range", "coulomb": "coulomb_short_range"}


class PerturbedPairs:
    """Gives the forces in the sampled state, and the energies in any. `names` are the couplings."""

    def __init__(
        self,
        interaction: Interaction,
        physics: NonbondedPhysics,
        pairs: DualList,
        levels: Levels,
        names: Sequence[str],
    ) -> None:
        self._interaction, self._names = interaction, names
        self._declared = self._with_data(physics)
        self.forces = ShortRange(self._function, pairs, levels, bool(physics.splitting))
        energies = replace(self._declared, function=self._by_coupling)
        self._energies = PairPass(self.forces.data, [], True, energies)

    def choose(self, couplings: Mapping[str, float]) -> None:
        """Change the sampled state."""
        data = self.forces.data
        values = np.array([*(couplings[name] for name in self._names), 0.0])
        data.pairs.state.backend.write(data.arguments["parameters"], values)

    def energies(self, state: Mapping[str, Any]) -> list[Work]:
        """Return a sweep with the `parameters` and `totals` of some state."""
        return self._energies.work(state)

    def _with_data(self, physics: NonbondedPhysics) -> PairFunction:
        """Atoms with the same types in every end state, that change or not, share a table row."""
        interaction, ends = self._interaction, self._interaction.ends
        columns = np.array([ends.changes, *(end.types for end in ends.states)])
        keys = np.ravel_multi_index(tuple(columns), (len(ends.table.c6) + 1,) * len(columns))
        _, examples, kinds = np.unique(keys, return_index=True, return_inverse=True)
        changes, *types = columns[:, examples]
        met, scale = np.logical_or.outer(changes, changes), physics.settings.scale

        def by_end(table: Floats) -> list[Floats]:
            return [met * table[np.ix_(each, each)] for each in types]

        c6, c12 = by_end(scale * ends.table.c6), by_end(scale * ends.table.c12)
        tables = interaction.coefficients(c6, c12, np.outer(changes, changes).astype(float))
        on_mesh = by_end(physics.dispersion.on_mesh(ends.table)) if physics.dispersion else []
        tables |= {f"mesh{k}": values for k, values in enumerate(on_mesh) if values.any()}
        inputs = {
            f"charge{k}": end.charges * physics.charge_factor
            for k, end in enumerate(ends.states)
            if end.charges[ends.changes].any()
        }
        return PairFunction(
            function=self._by_coupling,
            cutoff=max(term.cutoff for term in physics.pair_terms),
            inputs=inputs,
            types=kinds,
            tables=tables,
            parameters=dict.fromkeys(self._names, 0.0),
        )

    def _parts(self, pair: Pair) -> list[tuple[str, str, Value, Value]]:
        """Return the term's name, the coupling, and the fast and slow energy of each part."""
        if pair.light:  # the list has no such section
            return []
        interaction, couplings, parts = self._interaction, vars(pair.parameters), []
        data = vars(pair.table) | {
            name.replace("charge", "product"): getattr(pair.first, name)
            * getattr(pair.second, name)
            for name in self._declared.inputs
        }
        for k, end in enumerate(interaction.ends.states):
            given, (lj, coulomb) = (k, pair.r, pair.included, data), map(end.couplings.get, _NAMES)
            assert lj and coulomb
            parts += [
                (_NAMES["lj"], lj, interaction.dispersion(*given, couplings[lj]), 0),
                (
                    _NAMES["coulomb"],
                    coulomb,
                    *interaction.electrostatics(*given, couplings[coulomb]),
                ),
            ]
        return parts

    def _function(self, weights: Sequence[tuple[int, int]]) -> PairFunction:
        def function(pair: Pair) -> PairResult:
            terms: dict[str, tuple[Value, Value]] = {}
            for name, _, fast, slow in self._parts(pair):
                if lift(fast + slow) is not lift(0):
                    before = terms.get(name, (0, 0))
                    terms[name] = before[0] + fast, before[1] + slow
            return weighted_result(terms, weights)

        return replace(self._declared, function=function)

    def _by_coupling(self, pair: Pair) -> PairResult:
        totals, parts = {}, self._parts(pair)
        for number, name in enumerate(self._names):
            energy = lift(sum(fast + slow for _, own, fast, slow in parts if own == name))
            if energy is not lift(0):
                totals[energy_column(number)] = energy
                totals[derivative_column(number)] = derivative(energy, vars(pair.parameters)[name])
        return PairResult(totals=totals)

"""Self energies, the neutralising background and the dispersion correction under alchemy."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from jostle.forces.alchemy.ends import End, Ends
from jostle.forces.analytic import AnalyticTerm
from jostle.forces.nonbonded import NonbondedPhysics


class ChangingAnalytic:
    """Mixes the end states' terms as `Ends` says, which is linearly in each coupling."""

    def __init__(self, ends: Ends, physics: NonbondedPhysics) -> None:
        def terms_of(end: End, part: str) -> list[AnalyticTerm]:
            if part == "coulomb" and physics.electrostatics is not None:
                return physics.electrostatics.analytic_for(end.charges * physics.charge_factor)
            if part == "lj" and physics.dispersion is not None:
                return physics.dispersion.analytic_for(end.types, ends.table)
            return []

        self._constant: list[AnalyticTerm] = []
        self._rates: dict[str, list[AnalyticTerm]] = {}
        for part in ("coulomb", "lj"):
            rest = terms_of(ends.rest, part)
            self._constant += rest
            for end in ends.states:
                inner = terms_of(ends.only(end, ends.changes), part) if ends.keeps_inner else []
                added = terms_of(end, part) + _scaled(rest + inner, -1)
                self._constant += inner + _scaled(added, end.weight(0))
                rates = self._rates.setdefault(end.couplings[part], [])
                rates += _scaled(added, end.weight(1) - end.weight(0))

    def at(self, couplings: Mapping[str, float]) -> list[AnalyticTerm]:
        """Return the terms in a state, one for each name."""
        varying = (_scaled(rates, couplings[name]) for name, rates in self._rates.items())
        return _merged([*self._constant, *(term for terms in varying for term in terms)])

    def derivatives(self, volume: float) -> dict[str, float]:
        """Return the derivative by each coupling."""
        return {
            name: sum(term.constant + term.energy / volume for term in rates)
            for name, rates in self._rates.items()
        }


def _scaled(terms: list[AnalyticTerm], factor: float) -> list[AnalyticTerm]:
    return [
        AnalyticTerm(term.name, factor * term.constant, factor * term.energy, factor * term.virial)
        for term in terms
    ]


def _merged(terms: list[AnalyticTerm]) -> list[AnalyticTerm]:
    def total(example: AnalyticTerm) -> AnalyticTerm:
        same = [term for term in terms if term.name == example.name]
        parts = ("constant", "energy", "virial")
        sums: dict[str, Any] = {p: sum(getattr(term, p) for term in same) for p in parts}
        return replace(example, **sums)

    return [total(term) for term in {term.name: term for term in terms}.values()]

"""Listed terms: energies of a distance, an angle or torsions among given atoms."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jostle.backends.launch import Work
from jostle.backends.source import constants
from jostle.forces.listed.cmap import tabulate_maps
from jostle.forces.state import EnergyKey
from jostle.forces.term import Context, ForceTerm
from jostle.model.terms import Terms
from jostle.tracing.derivative import derivative
from jostle.tracing.expression import Value, call, lift, symbol
from jostle.tracing.printer import print_statements

_RANGE = np.dtype(
    [
        ("first_atom", "i8"),
        ("first_parameter", "i8"),
        ("count", "i4"),
        ("first_thread", "i4"),
        ("energy_columns", "i4", 2),
    ]
)


@dataclass(frozen=True, eq=False)
class ListedTerms:
    """Terms of one kind.

    Attributes:
        geometry: a struct in geometry.h.
        energy: takes the internal coordinates, then the parameters. It returns one energy for each
            of `names`, of which there are at most two.
        periodic: whether the vectors between atoms follow the minimum image convention.
    """

    geometry: str
    energy: Callable[..., Value]
    names: tuple[EnergyKey, ...]
    terms: Terms
    periodic: bool = True


# The geometry of a term, by its number of atoms.
PLAIN_GEOMETRIES = {2: "Distance", 3: "Angle", 4: "Torsion"}
# The geometries with more than one internal coordinate.
_VALUE_COUNTS = {"MappedTorsions": 2, "BentTorsion": 3, "AxialStretch": 3}


class BondedForces(ForceTerm):
    """Evaluates any number of kinds of listed term in one kernel.

    With `energies_only`, it adds no forces, and runs only on steps that are observed.
    """

    def __init__(
        self, context: Context, kinds: Sequence[ListedTerms], energies_only: bool = False
    ) -> None:
        state, self._context = context.state, context
        backend, real = state.backend, state.backend.arithmetic.real
        weights = {True: 0} if energies_only else {True: 1, False: context.level.interval}
        sources = {weight: generate_terms_source(kinds, weight) for weight in set(weights.values())}
        self._modules = {
            observe: state.module(
                "forces/listed/kernel.cpp",
                {"generated/bonded_terms.h": constants(OBSERVE=observe) + sources[weight]},
            )
            for observe, weight in weights.items()
        }
        ranges = np.zeros(len(kinds), _RANGE)
        self._share = state.domain.share([kind.terms.atoms for kind in kinds])
        atoms = parameters = 0
        for number, kind in enumerate(kinds):
            columns = [state.energy_column(name) for name in kind.names]
            ranges[number] = (atoms, parameters, 0, 0, (columns * 2)[:2])
            atoms += kind.terms.atoms.size
            parameters += kind.terms.parameters.size
        all_parameters = np.concatenate([*(kind.terms.parameters.ravel() for kind in kinds), [0]])
        self._own: dict[str, Any] = {
            "term_atoms": backend.upload(np.concatenate([k.terms.atoms.ravel() for k in kinds])),
            "term_parameters": backend.upload(all_parameters, real),
            "maps": backend.upload(tabulate_maps(state.system.cmaps), real),
            "kinds": ranges,
        }

    def work(self, observe: bool, replaced: Mapping[str, Any] | None = None) -> list[Work]:
        """Return one evaluation, with some of its arguments `replaced`."""
        if observe not in self._modules:
            return []
        forces, share, ranges = self._context.level.sums(observe), self._share, self._own["kinds"]
        ranges["count"], ranges["first_thread"] = share.counts, share.first_threads
        arguments = self._context.clusters.arguments | self._own | {"chosen": share.chosen}
        arguments |= {"forces": forces.rows, "virial_column": forces.virial, **(replaced or {})}
        return [self._modules[observe].over_items("bonded", share.threads, arguments)]


def generate_terms_source(kinds: Sequence[ListedTerms], weight: int) -> str:
    """Return a `term_struct` for each of `kinds`, and `for_each_kind`, which visits them."""
    visits = "".join(f"  visit(Term{number}{{}}, {number});\n" for number in range(len(kinds)))
    return (
        constants(KINDS=len(kinds))
        + "".join(term_struct(f"Term{k}", kind, weight) for k, kind in enumerate(kinds))
        + f"template <class Visit>\nINLINE void for_each_kind(Visit visit) {{\n{visits}}}\n"
    )


def term_struct(name: str, kind: ListedTerms, weight: int) -> str:
    """Trace the energy, and `weight` times its slope along each of the geometry's values."""
    mapped, stored = kind.geometry == "MappedTorsions", kind.terms.parameters.shape[1]
    values = [symbol(f"values[{k}]") for k in range(_VALUE_COUNTS.get(kind.geometry, 1))]
    coordinates = [call("square_root", *values)] if kind.geometry == "Distance" else values
    parameters = [symbol(f"parameters[{k}]") for k in range(16 if mapped else stored)]
    result = kind.energy(*coordinates, *parameters)
    energies = [lift(part) for part in (result if isinstance(result, tuple) else [result])]
    total = lift(weight * sum(energies))
    outputs = {f"slopes[{k}]": derivative(total, value) for k, value in enumerate(values)}
    outputs |= {f"energies[{k}]": energy for k, energy in enumerate(energies)}
    return (
        f"// {getattr(kind.energy, '__name__', '')}\n"
        f"struct {name} {{\n"
        f"  using Geometry = {kind.geometry};\n"
        f"  static constexpr int PARAMETERS = {stored}, ENERGIES = {len(energies)};\n"
        f"  static constexpr bool PERIODIC = {int(kind.periodic)};\n"
        "  static INLINE void evaluate(const real* values, const real* parameters, real* slopes,\n"
        "                              real* energies) {\n"
        f"    using T = real;\n{print_statements(outputs)}\n  }}\n}};\n"
    )

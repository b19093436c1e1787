"""The listed terms that change with λ: bonded terms, 1-4 pairs and distant exclusions."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from jostle.forces.alchemy.ends import End
from jostle.forces.alchemy.interaction import Interaction
from jostle.forces.alchemy.samples import derivative_column, energy_column
from jostle.forces.coulomb_form import CoulombForm
from jostle.forces.levels import Levels
from jostle.forces.listed.bonded import definition
from jostle.forces.listed.kernel import ListedTerms
from jostle.forces.nonbonded import NonbondedPhysics
from jostle.forces.state import DeviceState
from jostle.forces.term import Level
from jostle.model.alchemy import RESTRAINT_KINDS, Transformation
from jostle.model.arrays import Floats, Integers
from jostle.model.nonbonded import LennardJones, TaperedCoulomb
from jostle.model.system import System
from jostle.model.terms import Terms
from jostle.physics import bonded
from jostle.tracing.derivative import derivative
from jostle.tracing.expression import Value, lift


@dataclass(frozen=True, eq=False)
class Changing:
    """Terms of one kind, whose energy takes the value of one `coupling` last of all."""

    level: Level
    coupling: str
    kind: ListedTerms

    def at(self, value: float) -> ListedTerms:
        """Return the terms at a value of the coupling."""
        terms = self.kind.terms
        parameters = np.column_stack([terms.parameters, np.full(len(terms), value)])
        return replace(self.kind, terms=Terms(terms.atoms, parameters))

    def sampled(self, value: float, number: int) -> ListedTerms:
        """The same, giving the energy and its derivative as those of the coupling `number`."""

        def energy_and_derivative(*values: Value) -> tuple[Value, Value]:
            energy = lift(self.kind.energy(*values))
            return energy, derivative(energy, values[-1])

        names = energy_column(number), derivative_column(number)
        return replace(self.at(value), energy=energy_and_derivative, names=names)


def changing_bonds(state: DeviceState, levels: Levels) -> list[Changing]:
    """Return the bonded terms whose parameters run from A's to B's."""
    alchemy, found = state.system.alchemy, []
    for name, terms in alchemy.bonded.items() if isinstance(alchemy, Transformation) else ():
        if name != "pair_14":
            geometry, energy = definition(name)
            stored = Terms(state.places[terms.atoms], terms.parameters)
            function = _interpolated(energy, terms.parameters.shape[1] // 2)
            coupling = "restraint" if name in RESTRAINT_KINDS else "bonded"
            kind = ListedTerms(geometry, function, (name,), stored)
            found.append(Changing(levels.of_kind(name), coupling, kind))
    return found


def _interpolated(energy: Callable[..., Value], count: int) -> Callable[..., Value]:
    def between_ends(*values: Value) -> Value:
        *given, coupling = values
        coordinates, first, second = given[: -2 * count], given[-2 * count : -count], given[-count:]
        return bonded.between(energy, coordinates, first, second, coupling)

    return between_ends


def changing_pairs_14(
    state: DeviceState, physics: NonbondedPhysics, levels: Levels, base: Interaction
) -> list[Changing]:
    """Return the 1-4 pairs that change. They are softened like any other pair."""
    atoms, by_end = _pairs_14(state, base)
    if not len(atoms):
        return []
    interaction, scale = _for_pairs_14(base, physics), physics.settings.scale
    c6, c12, products = by_end.transpose(2, 0, 1)
    inner = base.ends.changes[atoms].all(axis=1).astype(float)
    data = interaction.coefficients(list(scale * c6), list(scale * c12), inner)
    data |= {f"product{k}": each * physics.charge_factor**2 for k, each in enumerate(products)}
    terms = Terms(atoms, np.column_stack(list(data.values())))
    level = levels.of_kind("pair_14", levels.short if physics.settings.cut_14 else None)

    def part(k: int, name: str, slow: bool = False) -> Changing:
        def changing_pair(r: Value, *values: Value) -> Value:
            given = k, r, lift(1), dict(zip(data, values, strict=False)), values[-1]
            if name == "lj":
                return interaction.dispersion(*given)
            return interaction.electrostatics(*given)[slow]

        kind = ListedTerms("Distance", changing_pair, (f"{name}_14",), terms)
        return Changing(levels.long if slow else level, base.ends.states[k].couplings[name], kind)

    ends = range(len(by_end))
    slow_parts = [part(k, "coulomb", slow=True) for k in ends if interaction.splitting]
    return [part(k, name) for k in ends for name in ("lj", "coulomb")] + slow_parts


def unchanging_system(system: System, changes: Integers) -> System:
    """Return the system without the 1-4 pairs that a dual topology takes over."""
    if isinstance(system.alchemy, Transformation) or "pair_14" not in system.bonded:
        return system
    pairs = system.bonded["pair_14"]
    kept = pairs.select(~changes[pairs.atoms].any(axis=1))
    return replace(system, bonded={**system.bonded, "pair_14": kept})


def _pairs_14(state: DeviceState, interaction: Interaction) -> tuple[Integers, Floats]:
    """Return their atoms, and their parameters in each end state."""
    alchemy, ends = interaction.alchemy, interaction.ends
    if isinstance(alchemy, Transformation):
        pairs = alchemy.bonded.get("pair_14", Terms.empty(2, 6))
        return state.places[pairs.atoms], np.array(np.hsplit(pairs.parameters, 2))
    pairs = state.system.bonded.get("pair_14", Terms.empty(2, 3))
    pairs = pairs.select(ends.changes[pairs.atoms].any(axis=1))
    absent = len(ends.table.c6) - 1
    present = [(end.types[pairs.atoms] != absent).all(axis=1, keepdims=True) for end in ends.states]
    return pairs.atoms, np.array([pairs.parameters * flags for flags in present])


def _for_pairs_14(base: Interaction, physics: NonbondedPhysics) -> Interaction:
    plain, settings = LennardJones(math.inf, modifier="none"), physics.settings
    form = CoulombForm(math.inf, lambda r2: 0 * r2)
    if not settings.cut_14:
        return Interaction(base.alchemy, base.ends, plain, form)
    if settings.coulomb is not None:
        tapered, is_split = isinstance(settings.coulomb, TaperedCoulomb), bool(base.splitting)
        form = replace(form, cutoff=settings.coulomb.cutoff, tapered=tapered, has_mesh=is_split)
    return replace(base, lennard_jones=settings.lennard_jones or plain, form=form)


def changing_exclusions(
    pairs: Integers, physics: NonbondedPhysics, levels: Levels, interaction: Interaction
) -> list[Changing]:
    """Return the meshes' corrections for these distant exclusions, whose atoms change."""
    ends, dispersion, found = interaction.ends, physics.dispersion, []
    inner = ends.changes[pairs].all(axis=1) * ends.keeps_inner

    def add(
        level: Level, end: End, part: str, products: Floats, of_r: Callable[..., Value]
    ) -> None:
        def excluded_pair(r: Value, product: Value, inner: Value, coupling: Value) -> Value:
            return np.where(inner > 0, 1, end.weight(coupling)) * product * of_r(r)

        terms = Terms(pairs, np.column_stack([products, inner])).select(products != 0)
        kind = ListedTerms("Distance", excluded_pair, (f"{part}_short_range",), terms)
        found.append(Changing(level, end.couplings[part], kind))

    for end in ends.states:
        if physics.electrostatics is not None:
            products = end.charges[pairs].prod(axis=1) * physics.charge_factor**2
            level = levels.long if physics.splitting else levels.short
            add(level, end, "coulomb", products, physics.electrostatics.form.excluded_energy)
        if dispersion is not None and dispersion.pair_term.has_mesh:
            c6 = dispersion.on_mesh(ends.table)[tuple(end.types[pairs].T)]
            add(levels.short, end, "lj", c6, partial(dispersion.restored, included=lift(0)))
    return found

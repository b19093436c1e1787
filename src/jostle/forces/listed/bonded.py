"""A system's bonded terms and 1-4 pairs, in the form that the kernel of listed terms takes."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from jostle.forces.drude.springs import drude_terms
from jostle.forces.levels import Levels
from jostle.forces.listed.kernel import PLAIN_GEOMETRIES, ListedTerms
from jostle.forces.nonbonded import NonbondedPhysics
from jostle.forces.term import Level
from jostle.model.arrays import Integers
from jostle.model.nonbonded import Nonbonded, TaperedCoulomb
from jostle.model.system import System
from jostle.model.terms import BONDED_KINDS, BONDED_VARIANTS, Terms
from jostle.physics import bonded, coulomb, lennard_jones
from jostle.physics.soft_core import within
from jostle.tracing.expression import Value

Placed = tuple[Level, ListedTerms]

# The kinds that are nonbonded energies, and so depend on the settings.
_PAIR_KINDS = ("pair_14", "pair_nonbonded")
# The kinds whose coordinates are more than the distance, angle or torsion of their atoms.
_SPECIAL_GEOMETRIES = {"bending_torsion": "BentTorsion", "cmap": "MappedTorsions"}


def definition(kind: str) -> tuple[str, Callable[..., Value]]:
    """Return the geometry of one of BONDED_KINDS, and the energy function of that name."""
    geometry = _SPECIAL_GEOMETRIES.get(kind) or PLAIN_GEOMETRIES[BONDED_KINDS[kind][0]]
    return geometry, getattr(bonded, kind)


def place_terms(
    system: System, physics: NonbondedPhysics, levels: Levels, distant_exclusions: Integers
) -> tuple[list[Placed], list[Placed]]:
    """Return the bonded terms and the listed nonbonded pairs, each kind with its level."""
    bonds = [(levels.of_kind(name), kind) for name, kind in _bonded_terms(system).items()]
    bonds += [(levels.every_step, kind) for kind in drude_terms(system, physics.charges)]
    pairs: list[Placed] = []
    if "pair_14" in system.bonded:
        fast = levels.of_kind("pair_14", levels.short if physics.settings.cut_14 else None)
        both = fast, levels.long
        pairs += zip(both, _pairs_14(system, physics.settings, physics.splitting), strict=False)
    if (terms := system.bonded.get("pair_nonbonded")) is not None:
        factors = physics.settings.scale, physics.settings.scale, physics.charge_factor**2
        scaled = Terms(terms.atoms, terms.parameters * factors)
        names = "lj_short_range", "coulomb_short_range"
        kind = ListedTerms("Distance", bonded.listed_pair, names, scaled)
        pairs.append((levels.of_kind("pair_nonbonded"), kind))
    for term in physics.pair_terms:
        if term.excluded is not None:
            is_slow = physics.splitting and term.charges is not None
            pairs.append(
                (levels.long if is_slow else levels.short, term.excluded(distant_exclusions))
            )
    pairs = [(level, _drop_zero_pairs(kind)) for level, kind in pairs]
    return without_fixed(bonds, physics.skipped), without_fixed(pairs, physics.skipped)


def split_variants(placed: list[Placed], variants: Mapping[str, Terms]) -> list[Placed]:
    """Give the rows that are among `variants` an energy column of their own."""
    variant_names: dict[object, str] = {(BONDED_VARIANTS[name],): name for name in variants}
    split: list[Placed] = []
    for level, kind in placed:
        if (name := variant_names.get(kind.names)) is not None:
            is_variant = kind.terms.flag_rows_in(variants[name])
            split.append((level, replace(kind, terms=kind.terms.select(~is_variant))))
            split.append((level, replace(kind, names=(name,), terms=kind.terms.select(is_variant))))
        else:
            split.append((level, kind))
    return split


def _drop_zero_pairs(kind: ListedTerms) -> ListedTerms:
    """Remove the pairs whose coefficients are all zero, which would give 0/0 at distance 0."""
    interacts = kind.terms.parameters.any(axis=1)
    if interacts.any():
        return replace(kind, terms=kind.terms.select(interacts))
    return replace(kind, energy=lambda *_: (0,) * len(kind.names))  # its terms are still reported


def _bonded_terms(system: System) -> dict[str, ListedTerms]:
    """Return each kind that the system has, but for the pairs. Each is reported by its name."""
    listed = {}
    for kind in BONDED_KINDS:
        terms = system.bonded.get(kind)
        if kind in _PAIR_KINDS or terms is None or not len(terms):
            continue
        if kind == "cmap":
            sizes = np.array([len(grid) for grid in system.cmaps])
            places = np.stack([np.cumsum(sizes**2) - sizes**2, sizes], axis=1)
            terms = Terms(terms.atoms, places[terms.parameters[:, 0].astype(int)])
        listed[kind] = ListedTerms(*definition(kind), (kind,), terms)
    return listed


def _pairs_14(system: System, nonbonded: Nonbonded, splitting: str | None) -> list[ListedTerms]:
    """Return the 1-4 pairs. With a `splitting` of Coulomb's law, their slow part follows."""
    terms = system.bonded["pair_14"]
    dispersion, charges = nonbonded.lennard_jones, nonbonded.coulomb
    constant = nonbonded.coulomb_constant / nonbonded.dielectric
    terms = Terms(terms.atoms, terms.parameters * (1, 1, constant) * nonbonded.scale)
    names = "lj_14", "coulomb_14"
    if not nonbonded.cut_14:
        return [ListedTerms("Distance", bonded.listed_pair, names, terms)]

    def slow(r: Value) -> Value:
        return coulomb.slow_part(r, charges.cutoff, splitting) if charges and splitting else 0

    def fast_pair(r: Value, c6: Value, c12: Value, product: Value) -> tuple[Value, Value]:
        repulsion, electric = bonded.listed_pair(r, c6, c12, product)
        if dispersion is not None:
            repulsion = within(r, dispersion.cutoff, lennard_jones.modified(dispersion)(r, c6, c12))
        if charges is not None:
            factor = (
                coulomb.taper(r * r, charges.cutoff) if isinstance(charges, TaperedCoulomb) else 1
            )
            electric = within(r, charges.cutoff, product * (factor / r - slow(r)))
        return repulsion, electric

    def slow_pair(r: Value, product: Value) -> Value:
        return within(r, charges.cutoff if charges else 0, product * slow(r))

    slow_terms = Terms(terms.atoms, terms.parameters[:, 2:])
    return [
        ListedTerms("Distance", fast_pair, names, terms),
        *([ListedTerms("Distance", slow_pair, names[1:], slow_terms)] if splitting else []),
    ]


def without_fixed(placed: list[Placed], fixed: Integers | None) -> list[Placed]:
    """Leave out the terms whose atoms are all flagged as `fixed`."""
    if fixed is None:
        return placed
    return [
        (level, replace(kind, terms=kind.terms.select(~fixed[kind.terms.atoms].all(axis=1))))
        for level, kind in placed
    ]

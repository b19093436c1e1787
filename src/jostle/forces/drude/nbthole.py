"""Runs NBThole: the screening between unbonded oscillators of listed types.

A pair is cut on its parents' distance, so that it ends with its net charges and not with the large
ones of each particle. That takes four atoms, which the pair pass cannot give. So the term has a
list of its own, made at each search and as wide as the main one, whose cutoff is no shorter.
"""

import math
from typing import Any

import numpy as np

from jostle.backends.launch import Work
from jostle.backends.source import constants
from jostle.forces.drude.springs import excluded_oscillators
from jostle.forces.listed.kernel import ListedTerms, term_struct
from jostle.forces.nonbonded import NonbondedPhysics
from jostle.forces.pairs.pair_list import DualList
from jostle.forces.term import GROWTH_HEADROOM, Context, ForceTerm
from jostle.model.arrays import Floats, Integers
from jostle.model.drude import DrudeParticles
from jostle.model.errors import InputError
from jostle.model.system import System
from jostle.model.terms import Terms
from jostle.physics import drude as energies

_NAME = "nbthole"
# An ion has about 300 waters within a usual list, and an atom of a solute far fewer partners.
_FIRST_ROW_WIDTH = 32
# An item of the search tries this many members, or more where the items of a row would be too many.
_LEAST_SPAN, _MOST_SPANS = 32, 256
# There may be only a few seekers, so many items share each one's row.
_ITEMS_PER_ROW = 64


def has_nbthole_pairs(system: System) -> bool:
    """Say whether any oscillators have types that are listed together."""
    if (drude := system.drude) is None or drude.pair_tholes is None:
        return False
    return _members(system.types[drude.parents], drude.pair_tholes)[1] > 0


def nbthole_terms(
    context: Context, physics: NonbondedPhysics, pairs: DualList, cutoff: float
) -> dict[str, ForceTerm]:
    """Return the term by its name, if the system needs it. `cutoff` is that of the `pairs`."""
    system = context.state.system
    drude = system.drude
    if drude is None:
        return {}
    if physics.solvent is not None:
        raise InputError("Drude particles in an implicit solvent are not supported.")
    if drude.pair_tholes is None or not has_nbthole_pairs(system):
        return {}
    members, seeker_count = _members(system.types[drude.parents], drude.pair_tholes)
    if system.energy_groups:
        raise InputError("Energy groups in a system with NBThole pairs are not supported.")
    half_box = math.inf if system.box is None else np.diag(system.box.vectors).min() / 2
    if drude.pair_cutoff > (most := min(cutoff, half_box)):
        raise InputError(
            f"The NBThole cutoff, {drude.pair_cutoff:g} nm, exceeds the nonbonded cutoff or half "
            "the box.",
            f"Keep it within {most:.3g} nm.",
        )
    tables = _tables(system, drude, physics, members, seeker_count)
    return {_NAME: NbThole(context, pairs, tables, seeker_count, drude.pair_cutoff)}


class NbThole(ForceTerm):
    """Keeps a row of near members for each seeker; see `_members`."""

    raises_alarms = True

    def __init__(
        self,
        context: Context,
        pairs: DualList,
        tables: dict[str, Floats],
        seeker_count: int,
        cutoff: float,
    ) -> None:
        state, backend = context.state, context.state.backend
        self._context, self._pairs = context, pairs
        kind = ListedTerms("Distance", energies.nbthole, (_NAME,), Terms.empty(2, 2))
        source = constants(ITEMS_PER_ROW=_ITEMS_PER_ROW) + term_struct("Pair", kind, 1)
        self._modules = state.modules_by_observe(
            "forces/drude/nbthole.cpp", "generated/nbthole.h", source
        )
        members, real = len(tables["members"]), backend.arithmetic.real
        span = max(_LEAST_SPAN, math.ceil(members / _MOST_SPANS))
        span_count = math.ceil(members / span)
        self._own: dict[str, Any] = {
            name: backend.upload(table, real if table.dtype.kind == "f" else np.int32)
            for name, table in tables.items()
        }
        self._own |= {
            "member_count": members,
            "seeker_count": seeker_count,
            "kind_count": len(tables["tholes"]),
            "span": span,
            "span_count": span_count,
            "span_sizes": backend.zeros(seeker_count * span_count, np.int32),
            "row_sizes": backend.zeros(seeker_count, np.int32),
            "needed": backend.zeros(1, np.int32),
            "cutoff": cutoff,
            "energy_column": state.energy_column(_NAME),
        }
        self._allocate(_FIRST_ROW_WIDTH)

    def work(self, observe: bool) -> list[Work]:
        forces = self._context.level.sums(observe)
        items = _ITEMS_PER_ROW * self._own["seeker_count"]
        arguments = self._context.clusters.arguments | self._own
        arguments |= {"forces": forces.rows, "virial_column": forces.virial}
        return [self._modules[observe].over_items("screen_pairs", items, arguments)]

    def after_sort(self) -> list[Work]:
        module, items = self._modules[False], len(self._own["span_sizes"])
        arguments = self._context.clusters.arguments | self._own
        arguments["radius"] = self._pairs.plan.outer_radius
        return [
            module.over_items("find_screened", items, arguments | {"fill": fill})
            for fill in (False, True)
        ]

    def make_room(self, alarms: np.void) -> None:
        needed = int(self._context.state.backend.download(self._own["needed"])[0])
        if needed > self._own["row_width"]:
            self._allocate(math.ceil(GROWTH_HEADROOM * needed))

    def _allocate(self, width: int) -> None:
        backend, own = self._context.state.backend, self._own
        own["row_width"], own["rows"] = width, backend.zeros((own["seeker_count"], width), np.int32)


def _members(types: Integers, tholes: Floats) -> tuple[Integers, int]:
    """Return the oscillators that take part, seekers first, and the count of those.

    Of each listed pair of types, the rarer one seeks: the ion, and not the water.
    """
    counts = np.bincount(types, minlength=len(tholes))
    is_listed = (tholes > 0) & (np.outer(counts, counts) > 0)
    seeks = (is_listed & (counts[:, None] <= counts))[types].any(axis=1)
    is_sought = is_listed[types].any(axis=1) & ~seeks
    return np.append(np.flatnonzero(seeks), np.flatnonzero(is_sought)), int(seeks.sum())


def _tables(
    system: System,
    drude: DrudeParticles,
    physics: NonbondedPhysics,
    members: Integers,
    seeker_count: int,
) -> dict[str, Floats]:
    """Return the arrays that nbthole.cpp reads."""
    assert drude.pair_tholes is not None
    atoms = drude.pairs[members]
    skipped = np.zeros(len(system), bool) if physics.skipped is None else physics.skipped
    codes, kinds = np.unique(
        2 * system.types[atoms[:, 0]] + skipped[atoms].all(axis=1), return_inverse=True
    )
    types, is_fixed = np.divmod(codes, 2)
    ranks = np.full(len(drude), -1)
    ranks[members] = np.arange(len(members))
    excluded = np.sort(ranks[excluded_oscillators(system, drude)], axis=1)
    excluded = excluded[np.argsort(excluded[:, 0], kind="stable")]
    # The rate is a product, with a factor for each atom.
    factors = energies.screening_rate(1, np.asarray(drude.polarizabilities)[members], 1)
    return {
        "members": np.column_stack([atoms, kinds]),
        "rate_factors": factors,
        "tholes": drude.pair_tholes[np.ix_(types, types)] * (1 - np.outer(is_fixed, is_fixed)),
        "excluded_starts": np.searchsorted(excluded[:, 0], np.arange(seeker_count + 1)),
        "excluded": np.append(excluded[:, 1], [0]),
    }

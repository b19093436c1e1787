"""Turning off the interactions between some molecules and their surroundings."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from jostle.model import limits
from jostle.model.alchemy import SoftCore, Transformation, Window
from jostle.model.arrays import Floats, Integers
from jostle.model.checks import index_array
from jostle.model.errors import InputError
from jostle.model.system import LennardJonesTable, System
from jostle.model.terms import Terms

Interaction = Literal["coulomb", "lj"]


def decoupled(
    system: System,
    *molecules: ArrayLike,
    in_a: Collection[Interaction] = ("coulomb", "lj"),
    in_b: Collection[Interaction] = (),
    intramolecular: bool = False,
    window: Window | None = None,
    soft_core: SoftCore | None = None,
) -> System:
    """Return a copy with a `Transformation` that takes some molecules out of their surroundings.

    By default state A is the coupled system, and in state B each molecule is alone in a vacuum.
    A transformation that the system has already is kept, and added to.

    Args:
        molecules: the atoms of each, as indices or as a flag for every atom.
        in_a, in_b: the interactions that the molecules have in each state.
        intramolecular: turn them off within each molecule too, except for 1-4 pairs. Otherwise
            they stay at full strength there, with no cutoff.
        window, soft_core: those of the transformation.
    """
    if unknown := {*in_a, *in_b} - {*get_args(Interaction)}:
        raise InputError(f"There is no interaction {min(unknown)!r}.", "List 'coulomb' and 'lj'.")
    alchemy = Transformation() if system.alchemy is None else system.alchemy
    if not isinstance(alchemy, Transformation):
        raise InputError("A system with a dual topology cannot be decoupled as well.")
    members = [
        np.unique(index_array(atoms, "A molecule's atoms", len(system))) for atoms in molecules
    ]
    chosen = _flags(system, members)
    charges = system.charges if alchemy.charges is None else alchemy.charges
    types = system.types if alchemy.types is None else alchemy.types
    _refuse_changing(system, alchemy, chosen, (charges != system.charges) | (types != system.types))
    if not intramolecular:
        system = _with_listed_pairs(system, members)
    # The type is new even to atoms without Lennard-Jones, so that their charges get a soft core.
    c6, c12 = system.lennard_jones.c6, system.lennard_jones.c12
    table, inert = LennardJonesTable(np.pad(c6, (0, 1)), np.pad(c12, (0, 1))), len(c6)

    def end_state(kept: Collection[str], charges: Floats, types: Integers) -> dict[str, Floats]:
        return {
            "charges": charges if "coulomb" in kept else np.where(chosen, 0.0, charges),
            "types": types if "lj" in kept else np.where(chosen, inert, types),
        }

    a, b = end_state(in_a, system.charges, system.types), end_state(in_b, charges, types)
    alchemy = replace(
        alchemy,
        charges=None if np.array_equal(a["charges"], b["charges"]) else b["charges"],
        types=None if np.array_equal(a["types"], b["types"]) else b["types"],
        window=window or alchemy.window,
        soft_core=soft_core or alchemy.soft_core,
    )
    return replace(
        system, charges=a["charges"], types=a["types"], lennard_jones=table, alchemy=alchemy
    )


def _flags(system: System, members: Sequence[Integers]) -> Integers:
    """Return whether each atom is in one of the molecules."""
    counts = np.zeros(len(system), np.int64)
    for atoms in members:
        if atoms.max(initial=0) >= len(system):
            raise InputError(f"A molecule must name atoms between 0 and {len(system) - 1}.")
        counts[atoms] += 1
    if not counts.any():
        raise InputError("There are no atoms to decouple.")
    for atom in np.flatnonzero(counts > 1)[:1]:
        raise InputError(f"Two of the molecules to decouple hold {system.describe_atom(atom)}.")
    return counts > 0


def _refuse_changing(
    system: System, alchemy: Transformation, chosen: Integers, is_changing: Integers
) -> None:
    if "pair_14" in alchemy.bonded:
        is_changing[alchemy.bonded["pair_14"].atoms] = True
    for atom in np.flatnonzero(chosen & is_changing)[:1]:
        raise InputError(
            f"The charge, type or 1-4 pairs of {system.describe_atom(atom)} change in state B "
            "already, so it cannot be decoupled as well.",
            "Use one of the two ways.",
        )


def _with_listed_pairs(system: System, members: Sequence[Integers]) -> System:
    """Turn the nonbonded pairs within each molecule into listed ones, which λ leaves alone."""
    count = len(system)
    remedy = "Decouple the interactions within the molecule too."
    limit = limits.rows_for(count, "pairs within the decoupled molecules", remedy)
    limit.check(sum(len(atoms) * (len(atoms) - 1) // 2 for atoms in members))
    pairs = np.concatenate(
        [atoms[np.column_stack(np.triu_indices(len(atoms), 1))] for atoms in members]
    )
    pairs = pairs[~np.isin(pairs @ [count, 1], np.sort(system.exclusions) @ [count, 1])]
    table, cells = system.lennard_jones, tuple(system.types[pairs].T)
    products = system.charges[pairs].prod(axis=1)
    listed = Terms(pairs, np.column_stack([table.c6[cells], table.c12[cells], products]))
    earlier = system.bonded.get("pair_nonbonded", Terms.empty(2, 3))
    listed = Terms.joined([earlier, listed.select(listed.parameters.any(axis=1))])
    return replace(
        system,
        exclusions=np.concatenate([system.exclusions, pairs]),
        bonded={**system.bonded, "pair_nonbonded": listed} if len(listed) else system.bonded,
    )

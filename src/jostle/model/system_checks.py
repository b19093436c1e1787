"""Refuses a system whose parts do not fit together."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from jostle.model.arrays import Integers
from jostle.model.checks import index_array, require_argument, require_mask_lengths
from jostle.model.conversion import convert_frozen_array
from jostle.model.drude import DRUDE_TERMS
from jostle.model.errors import InputError
from jostle.model.forces import Force
from jostle.model.frozen import FrozenDict, freeze_array
from jostle.model.terms import BONDED_KINDS, BONDED_VARIANTS, SITE_KINDS, Terms, site_depths

if TYPE_CHECKING:
    from jostle.model.system import System

_NONBONDED_TERMS = {"gb", "dispersion_correction", "potential", *DRUDE_TERMS} | {
    f"{term}_{part}" for term in ("lj", "coulomb") for part in ("14", "short_range", "reciprocal")
}
_VARIANT_KINDS = {variant: BONDED_KINDS[kind] for variant, kind in BONDED_VARIANTS.items()}


def check_system(system: "System") -> None:
    """Check a system whose arrays have their shapes, and store its tables in their usual form."""
    for name in ("bonded", "bonded_variants", "virtual_sites", "energy_groups"):
        require_argument(getattr(system, name), Mapping, f"System.{name}")
        object.__setattr__(system, name, FrozenDict(getattr(system, name)))
    _check_types(system)
    _check_tables(system)
    _check_sites(system)
    _check_additions(system)
    _check_drude(system)


def _check_types(system: "System") -> None:
    c6, c12 = system.lennard_jones.c6, system.lennard_jones.c12
    square = c6.ndim == 2 and c6.shape == c12.shape == c6.T.shape
    if not square or not all(
        np.isfinite(table).all() and np.allclose(table, table.T, atol=0) for table in (c6, c12)
    ):
        raise InputError("The Lennard-Jones tables must be square, symmetric and finite.")
    if system.types.min() < 0 or system.types.max() >= len(c6):
        raise InputError(f"Atom types must lie between 0 and {len(c6) - 1}.")


def _check_tables(system: "System") -> None:
    exclusions = convert_frozen_array(system.exclusions, np.int32, "exclusions")
    if exclusions.size and exclusions.shape[-1:] != (2,):
        raise InputError("Each exclusion needs 2 atoms.")
    if exclusions.shape[1:] != (2,):
        exclusions = freeze_array(exclusions.reshape(-1, 2).copy())
    object.__setattr__(system, "exclusions", exclusions)
    Terms(exclusions, np.empty((len(exclusions), 0))).check("exclusion", 2, 0, len(system))
    system.constraints.check("constraint", 2, 1, len(system))
    system.rigid_waters.check("rigid water", 3, 2, len(system))
    for what, tables, kinds in (
        ("bonded term", system.bonded, BONDED_KINDS),
        ("bonded variant", system.bonded_variants, _VARIANT_KINDS),
        ("virtual site", system.virtual_sites, SITE_KINDS),
    ):
        for kind, terms in tables.items():
            if kind not in kinds:
                remedy = f"Use one of {', '.join(kinds)}."
                raise InputError(f"There is no {what} {kind!r}.", remedy)
            if not isinstance(terms, Terms):
                raise InputError(f"The {what} {kind!r} must be a Terms(atoms, parameters).")
            terms.check(kind, kinds[kind][0], len(kinds[kind][1]), len(system))
    grids = (convert_frozen_array(grid, float, "A CMAP") for grid in system.cmaps)
    object.__setattr__(system, "cmaps", tuple(grids))
    if not all(g.ndim == 2 and g.shape == g.T.shape and np.isfinite(g).all() for g in system.cmaps):
        raise InputError("Each CMAP must be square and finite.")
    if "cmap" in system.bonded:
        maps = system.bonded["cmap"].parameters
        if not np.isin(maps, np.arange(len(system.cmaps))).all():
            raise InputError("A CMAP term names a map that is not in `cmaps`.")


def _check_sites(system: "System") -> None:
    definitions = np.zeros(len(system), np.int64)
    for kind, terms in system.virtual_sites.items():
        sites = terms.atoms[:, 0]
        if kind == "average":
            sites, rows = np.unique(sites, return_inverse=True)
            wrong = np.abs(np.bincount(rows, terms.parameters[:, 0]) - 1) > 1e-9
            refuse_any(system, sites[wrong], "is an average whose weights do not add up to 1.")
        np.add.at(definitions, sites, 1)
    is_site = definitions > 0
    refuse_any(system, np.flatnonzero(definitions > 1), "is defined twice as a virtual site.")
    refuse_any(
        system,
        np.flatnonzero(~is_site & (system.masses <= 0)),
        "has no mass.",
        "Give it a positive mass, or make it a virtual site.",
    )
    if is_site.any():
        held = [system.constraints.atoms.ravel(), system.rigid_waters.atoms.ravel()]
        atoms = np.concatenate(held)
        refuse_any(system, atoms[is_site[atoms]], "is a virtual site, and cannot be constrained.")
        heavy = np.flatnonzero(is_site & (system.masses != 0))
        refuse_any(system, heavy, "is a virtual site, but has a mass.", "Set its mass to 0.")
        site_depths(system.virtual_sites, len(system))


def _check_additions(system: "System") -> None:
    object.__setattr__(system, "forces", tuple(system.forces))
    names = set()
    for force in system.forces:
        if not isinstance(force, Force):
            raise InputError(f"{force!r} is not a force.", "Wrap a function in a potential.")
        if force.name in names:
            raise InputError(f"Two forces are named {force.name!r}.", "Give one another name.")
        if force.name in BONDED_KINDS | _VARIANT_KINDS or force.name in _NONBONDED_TERMS:
            raise InputError(
                f"The name {force.name!r} belongs to a built-in term.",
                "Give the force another.",
            )
        names.add(force.name)
        force.check(len(system), len(system.lennard_jones.c6))
    if system.fixed is not None:
        system.fixed.check(len(system))
    if system.alchemy is not None:
        system.alchemy.check(len(system), len(system.lennard_jones.c6))
    for part in (*system.forces, system.fixed, system.alchemy, system.drude):
        require_mask_lengths(part, len(system))
    groups = {
        name: freeze_array(np.unique(index_array(atoms, f"The energy group {name}", len(system))))
        for name, atoms in system.energy_groups.items()
    }
    object.__setattr__(system, "energy_groups", FrozenDict(groups))
    counts = np.bincount(np.concatenate([np.empty(0, np.int64), *groups.values()]))
    if len(counts) > len(system):
        raise InputError(f"Energy groups must name atoms between 0 and {len(system) - 1}.")
    refuse_any(system, np.flatnonzero(counts > 1), "is in two energy groups.")


def _check_drude(system: "System") -> None:
    if (drude := system.drude) is None:
        return
    drude.check(len(system), len(system.lennard_jones.c6))
    if system.alchemy is not None:
        raise InputError("Alchemy in a system with Drude particles is not supported.")
    atoms, particles = drude.pairs.ravel(), drude.particles
    fault = "is a virtual site, and cannot be a Drude particle or its parent."
    refuse_any(system, atoms[system.masses[atoms] == 0], fault)
    held = np.append(system.constraints.atoms, system.rigid_waters.atoms)
    fault = "is a Drude particle, and cannot be constrained."
    refuse_any(system, particles[np.isin(particles, held)], fault)
    if system.fixed is not None:
        parent_is_fixed, is_fixed = np.isin(drude.pairs, system.fixed.atoms).T
        fault = "is a Drude particle that is fixed, while its parent is not."
        refuse_any(system, particles[is_fixed & ~parent_is_fixed], fault, "Fix both, or neither.")


def refuse_any(system: "System", atoms: Integers, fault: str, remedy: str | None = None) -> None:
    """Raise an error that names the first of `atoms`, if there is one, and its fault."""
    if len(atoms):
        raise InputError(f"A{system.describe_atom(int(atoms[0]))[1:]} {fault}", remedy)

"""Drude particles: light charges on springs, which make their parent atoms polarisable."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from jostle.model.arrays import Floats, Integers, Numbers
from jostle.model.checks import (
    finite_array,
    require_class,
    require_length,
    require_not_negative,
    require_positive,
    store_array,
    store_indices,
)
from jostle.model.errors import InputError
from jostle.model.fields import freeze_fields
from jostle.model.frozen import Immutable, freeze_array
from jostle.model.terms import Terms

# The names under which the energies are reported.
DRUDE_TERMS = ("drude_spring", "drude_anisotropy", "thole", "nbthole")


@dataclass(frozen=True, eq=False, kw_only=True)
class DrudeParticles(Immutable):
    """Which atoms of a system are Drude particles, and what ties each to its parent.

    Their masses, charges and exclusions are the system's. Two parents that exclude each other, and
    are no 1-4 pair, have a Thole term. Any other two may have an NBThole term.

    Attributes:
        particles, parents: an index for each oscillator.
        stiffness: of each spring, ½·stiffness·d², in kJ/mol/nm².
        polarizabilities, tholes: of each parent, in nm³ and without units. They set the screening.
        anisotropy: rows of a parent i and atoms l, m and n. The parameters are further stiffnesses:
            along i−l, along m−n, and in every direction.
        pair_tholes: NBThole's factor for every pair of atom types; 0 where there is none.
        pair_cutoff: NBThole acts while the two parents are this near, in nm.
        wall: the longest spring, in nm. It may be infinite.
        wall_temperature: a particle leaves the wall with the thermal speed of this, in K.
        wall_stiffness: makes the wall soft instead: its energy is this times (d − wall)⁴.
    """

    particles: Integers
    parents: Integers
    stiffness: Numbers
    polarizabilities: Numbers
    tholes: Numbers = 1.3
    anisotropy: Terms = field(default_factory=lambda: Terms.empty(4, 3))
    pair_tholes: Floats | None = None
    pair_cutoff: float = 0.5
    wall: float = 0.025
    wall_temperature: float = 1.0
    wall_stiffness: float | None = None

    def __post_init__(self) -> None:
        freeze_fields(self)
        particles, parents = store_indices(self, "particles"), store_indices(self, "parents")
        if len(particles) != len(parents) or not len(parents):
            raise InputError("DrudeParticles needs at least one particle, and a parent for each.")
        if (repeats := np.bincount(np.append(particles, parents))).max() > 1:
            raise InputError(
                f"Atom {repeats.argmax() + 1} is named twice among the Drude particles and parents."
            )
        for name in ("stiffness", "polarizabilities"):
            if store_array(self, name, parents.shape).min() <= 0:
                raise InputError(f"DrudeParticles.{name} must be positive.")
        if store_array(self, "tholes", parents.shape).min() < 0:
            raise InputError("DrudeParticles.tholes cannot be negative.")
        require_class(self, anisotropy=Terms)
        require_positive(self, "pair_cutoff", "wall_stiffness")
        require_length(self, "wall")
        require_not_negative(self, "wall_temperature")

    def __len__(self) -> int:
        return len(self.particles)

    @property
    def pairs(self) -> Integers:
        """A row of parent and particle for each oscillator."""
        return np.column_stack([self.parents, self.particles])

    def check(self, atom_count: int, type_count: int) -> None:
        """Refuse what does not fit a system of this size."""
        if self.pairs.max() >= atom_count:
            raise InputError(f"DrudeParticles must name atoms between 0 and {atom_count - 1}.")
        self.anisotropy.check("anisotropy", 4, 3, atom_count)
        own, along, first, second = self.anisotropy.atoms.T
        if not np.isin(own, self.parents).all() or ((own == along) | (first == second)).any():
            raise InputError("Each anisotropy needs a Drude particle's parent, and two directions.")
        if self.pair_tholes is not None:
            shape = type_count, type_count
            table = finite_array(self.pair_tholes, shape, "DrudeParticles.pair_tholes")
            if table.min() < 0 or (table != table.T).any():
                raise InputError("DrudeParticles.pair_tholes must be symmetric, and not negative.")
            object.__setattr__(self, "pair_tholes", freeze_array(table))

    def renumbered(self, places: Integers) -> Self:
        """Return a copy in which each atom has its index in `places`."""
        return replace(
            self,
            particles=places[self.particles],
            parents=places[self.parents],
            anisotropy=Terms(places[self.anisotropy.atoms], self.anisotropy.parameters),
        )


def joint_masses(masses: Floats, drude: DrudeParticles | None) -> Floats:
    """Return the masses with each Drude particle's given back to its parent."""
    if drude is None:
        return masses
    joint = masses.copy()
    joint[drude.parents] += masses[drude.particles]
    joint[drude.particles] = 0
    return joint

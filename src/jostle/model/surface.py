"""The energy of a solute's solvent-accessible surface."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from jostle.model.arrays import Numbers
from jostle.model.checks import finite_array, require_not_negative, store_array
from jostle.model.errors import InputError
from jostle.model.fields import freeze_fields
from jostle.model.forces import Force


@dataclass(frozen=True, eq=False)
class SurfaceArea(Force):
    """`tension` (kJ/mol/nm²) times the area, as a linear combination of pairwise overlaps (LCPO).

    Each atom is a sphere of radius R, its own plus the probe's. With Aᵢⱼ the area of sphere i that
    lies inside sphere j, and j and k overlapping i and each other, the atom's area is

        4πRᵢ²·P₁ + P₂·Σⱼ Aᵢⱼ + P₃·Σⱼₖ Aⱼₖ + P₄·Σⱼ Aᵢⱼ·Σₖ Aⱼₖ

    Attributes:
        radii: per atom, in nm. An atom with none, such as a hydrogen, takes no part.
        weights: P₁ to P₄ for each atom. P₄ is in 1/nm².
    """

    radii: Numbers
    weights: Numbers
    tension: float
    _: KW_ONLY
    probe_radius: float = 0.14
    name: str = "surface"

    def __post_init__(self) -> None:
        freeze_fields(self)
        radii = store_array(self, "radii", (np.size(self.radii),))
        store_array(self, "weights", (len(radii), 4))
        finite_array(self.tension, (), "SurfaceArea.tension")
        require_not_negative(self, "probe_radius")
        if (radii < 0).any():
            raise InputError("SurfaceArea.radii cannot be negative.")

    def check(self, atom_count: int, type_count: int) -> None:
        if len(self.radii) != atom_count:
            raise InputError(
                f"The force {self.name!r} has {len(self.radii)} radii, for {atom_count} atoms.",
                "Give each atom a radius, and 0 to those that take no part.",
            )

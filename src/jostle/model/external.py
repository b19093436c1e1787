"""Forces from outside the system: constant forces, restraints, pulling, fields and fixed atoms.

`atoms` are indices, or a flag for each atom. A value given once stands for all of them.
"""

from dataclasses import KW_ONLY, dataclass
from typing import Literal

import numpy as np

from jostle.model.arrays import Numbers
from jostle.model.checks import (
    require_choice,
    require_not_negative,
    require_positive,
    require_whole,
    store_array,
    store_indices,
)
from jostle.model.errors import InputError
from jostle.model.fields import freeze_fields
from jostle.model.forces import Force
from jostle.model.frozen import Immutable


@dataclass(frozen=True, eq=False)
class ConstantForce(Force):
    """Pushes each of `atoms` by `scale` times its row of `forces`, in kJ/mol/nm.

    It adds nothing to the potential energy. Its virial is taken on whole, unwrapped molecules.
    """

    atoms: Numbers
    forces: Numbers
    _: KW_ONLY
    scale: float = 1.0
    name: str = "constant_force"

    def __post_init__(self) -> None:
        freeze_fields(self)
        store_array(self, "forces", (len(store_indices(self, "atoms")), 3))
        store_array(self, "scale", ())

    def check(self, atom_count: int, type_count: int) -> None:
        self._check_atoms(self.atoms, atom_count)


@dataclass(frozen=True, eq=False)
class PositionRestraints(Force):
    """½·scale·stiffness·dⁿ, with d the distance from the nearest image of `reference`.

    Attributes:
        reference: a position for each of `atoms`, in nm.
        stiffness: in kJ/mol/nmⁿ: one number, one for each atom, or for each atom a row for x, y
            and z. An axis whose stiffness is 0 is free.
        exponent: n.
        radius: in nm, one number or one for each atom. The atom is free within this distance, and
            d counts from there. A negative radius keeps the atom out instead.
        follow_box: what a change of the box scales: "none", "all" the reference positions, or
            only their "centre" of mass.
    """

    atoms: Numbers
    reference: Numbers
    stiffness: Numbers
    _: KW_ONLY
    scale: float = 1.0
    exponent: int = 2
    radius: Numbers = 0.0
    follow_box: Literal["none", "all", "centre"] = "none"
    name: str = "position_restraints"

    def __post_init__(self) -> None:
        freeze_fields(self)
        count = len(store_indices(self, "atoms"))
        store_array(self, "reference", (count, 3))
        store_array(self, "radius", (count,))
        if np.ndim(self.stiffness) == 1:
            object.__setattr__(self, "stiffness", np.asarray(self.stiffness)[:, None])
        if (store_array(self, "stiffness", (count, 3)) < 0).any():
            raise InputError("PositionRestraints.stiffness cannot be negative.")
        require_not_negative(self, "scale")
        require_positive(self, "exponent")
        require_whole(self, "exponent")
        require_choice(self, "follow_box", ("none", "all", "centre"))

    def check(self, atom_count: int, type_count: int) -> None:
        self._check_atoms(self.atoms, atom_count)


@dataclass(frozen=True, eq=False)
class SteeredPull(Force):
    """Ties the centre of mass of `atoms`, made whole, to a point that moves along `direction`.

    Attributes:
        stiffness: k in ½k·x², along the direction, in kJ/mol/nm².
        speed: of the point, in nm/ps.
        start: where the point is at time 0, in nm. By default, the atoms' first centre of mass.
        transverse_stiffness: the same as `stiffness`, across the direction.
    """

    atoms: Numbers
    direction: Numbers
    _: KW_ONLY
    stiffness: float
    speed: float
    start: Numbers | None = None
    transverse_stiffness: float = 0.0
    name: str = "pull"

    def __post_init__(self) -> None:
        freeze_fields(self)
        if not len(store_indices(self, "atoms")):
            raise InputError("A SteeredPull needs at least one atom.")
        if not store_array(self, "direction", (3,)).any():
            raise InputError("SteeredPull.direction cannot be zero.")
        if self.start is not None:
            store_array(self, "start", (3,))
        store_array(self, "speed", ())
        require_not_negative(self, "stiffness", "transverse_stiffness")

    def check(self, atom_count: int, type_count: int) -> None:
        self._check_atoms(self.atoms, atom_count)


@dataclass(frozen=True, eq=False)
class ElectricField(Force):
    """A uniform field, strength·cos(ω(t − t₀))·exp(−(t − t₀)²/2σ²), with `strength` in V/nm.

    Attributes:
        angular_frequency, peak_time, pulse_width: ω in rad/ps, and t₀ and σ in ps. A width of
            None is no pulse.
        counted: count −qE·x in the potential energy and the force in the virial, on whole,
            unwrapped molecules, as NAMD does. GROMACS counts neither.
    """

    strength: Numbers
    _: KW_ONLY
    angular_frequency: float = 0.0
    peak_time: float = 0.0
    pulse_width: float | None = None
    counted: bool = True
    name: str = "electric_field"

    def __post_init__(self) -> None:
        freeze_fields(self)
        if np.shape(self.strength) != (3,):
            raise InputError("ElectricField.strength must be a vector of three numbers.")
        store_array(self, "strength", (3,))
        store_array(self, "angular_frequency", ())
        store_array(self, "peak_time", ())
        require_positive(self, "pulse_width")

    def check(self, atom_count: int, type_count: int) -> None:
        pass


@dataclass(frozen=True, eq=False)
class FixedAtoms(Immutable):
    """Atoms that never move, not even with the barostat. The defaults are NAMD's.

    Attributes:
        interact: keep the bonded terms and real-space pairs among fixed atoms alone.
        holding_virial: count the forces that hold them in the virial.
    """

    atoms: Numbers
    _: KW_ONLY
    interact: bool = False
    holding_virial: bool = True

    def __post_init__(self) -> None:
        freeze_fields(self)
        store_indices(self, "atoms")

    def check(self, atom_count: int) -> None:
        """Refuse a system that does not have these atoms."""
        if self.atoms.size and self.atoms.max() >= atom_count:
            raise InputError(f"Fixed atoms must have indices between 0 and {atom_count - 1}.")

"""Settings that choose the nonbonded physics."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Literal, get_args

import numpy as np

from jostle.model.checks import (
    require_choice,
    require_class,
    require_length,
    require_not_negative,
    require_positive,
    require_whole,
)
from jostle.model.errors import InputError
from jostle.model.fields import freeze_fields
from jostle.model.solvent import GeneralizedBorn
from jostle.model.units import COULOMB

Modifier = Literal[
    "none",
    "potential-shift",
    "force-switch",
    "potential-switch",
    "charmm-force-switch",
    "charmm-potential-switch",
]
PairAverage = Literal["non-excluded", "nonzero", "ordered", "unordered"]


@dataclass(frozen=True, kw_only=True)
class DispersionCorrection:
    """Restores the mean Lennard-Jones interaction that the cutoff and its modifier remove.

    Attributes:
        pressure: correct the virial as well as the energy.
        repulsion: correct the r⁻¹² term as well as the r⁻⁶ term.
        average: the pairs of atoms that the mean coefficients are taken over. "non-excluded" is
            GROMACS's choice. "nonzero" takes distinct atoms that both have Lennard-Jones, as
            NAMD does. "ordered" takes all N² pairs, as NAMD's alternative and the textbooks do.
            "unordered" takes all N(N + 1)/2, as OpenMM does.
    """

    pressure: bool = True
    repulsion: bool = False
    average: PairAverage = "non-excluded"

    def __post_init__(self) -> None:
        freeze_fields(self)
        require_choice(self, "average", get_args(PairAverage))


@dataclass(frozen=True, kw_only=True)
class DispersionPME:
    """Sums the r⁻⁶ term beyond the cutoff on a mesh (LJ-PME).

    Attributes:
        tolerance: the share of r⁻⁶ that is left in real space at the cutoff.
        spacing, grid, order: as for `PME`.
        mixing: the rule for the mesh's coefficients. "lorentz-berthelot" takes seven grids. Within
            the cutoff, pairs have their true coefficients under either rule.
    """

    tolerance: float = 1e-3
    spacing: float = 0.12
    grid: tuple[int, int, int] = (0, 0, 0)
    order: int = 4
    mixing: Literal["geometric", "lorentz-berthelot"] = "geometric"

    def __post_init__(self) -> None:
        freeze_fields(self)
        require_choice(self, "mixing", ("geometric", "lorentz-berthelot"))
        _check_mesh(self)


@dataclass(frozen=True)
class LennardJones:
    """Lennard-Jones within `cutoff` (nm), which may be infinite where there is no box.

    Attributes:
        modifier: how the potential ends. The plain switches are GROMACS's, and the "charmm" ones
            are NAMD's. OpenMM's is "potential-switch".
        switch_distance: where a switch starts, in nm.
        correction, mesh: restore what lies beyond the cutoff, as a mean or in full.
    """

    cutoff: float
    _: KW_ONLY
    modifier: Modifier = "potential-shift"
    switch_distance: float | None = None
    correction: DispersionCorrection | None = None
    mesh: DispersionPME | None = None

    def __post_init__(self) -> None:
        freeze_fields(self)
        require_length(self, "cutoff")
        require_not_negative(self, "switch_distance")
        require_choice(self, "modifier", get_args(Modifier))
        require_class(self, correction=DispersionCorrection | None, mesh=DispersionPME | None)
        if self.modifier.endswith("switch") and (self.mesh or self.cutoff == math.inf):
            raise InputError(f"A {self.modifier} needs a finite cutoff, and no mesh.")
        if self.modifier == "charmm-force-switch" and self.switch_distance == 0:
            raise InputError("A charmm-force-switch needs a switch distance above zero.")
        if not self.modifier.endswith("switch"):
            if self.switch_distance is not None:
                raise InputError(f"The modifier {self.modifier!r} takes no switch distance.")
        elif self.switch_distance is None or self.switch_distance >= self.cutoff:
            raise InputError(
                f"A {self.modifier} needs a switch distance below the cutoff, {self.cutoff} nm."
            )


@dataclass(frozen=True)
class CoulombCutoff:
    """Plain Coulomb within `cutoff` (nm), shifted to zero there unless `shift` is off.

    The cutoff may be infinite where there is no box. `on_excluded` says whether the shift acts on
    excluded pairs and on each charge itself, as for a `ReactionField`.
    """

    cutoff: float
    _: KW_ONLY
    shift: bool = True
    on_excluded: bool = True

    def __post_init__(self) -> None:
        freeze_fields(self)
        require_length(self, "cutoff")


@dataclass(frozen=True)
class TaperedCoulomb:
    """Coulomb times (1 − r²/cutoff²)², within `cutoff` (nm). NAMD calls it shifted."""

    cutoff: float

    def __post_init__(self) -> None:
        freeze_fields(self)
        require_positive(self, "cutoff")


@dataclass(frozen=True)
class ReactionField:
    """Coulomb within `cutoff` (nm), inside a continuum of `solvent_dielectric`.

    With `on_excluded`, the field also acts on excluded pairs and on each charge itself, as in
    GROMACS. In OpenMM it does not.
    """

    cutoff: float
    _: KW_ONLY
    solvent_dielectric: float = math.inf
    on_excluded: bool = True

    def __post_init__(self) -> None:
        freeze_fields(self)
        require_positive(self, "cutoff")
        require_length(self, "solvent_dielectric")


@dataclass(frozen=True)
class PME:
    """Smooth particle-mesh Ewald.

    Attributes:
        cutoff: of the real-space sum, nm.
        tolerance: erfc(β·cutoff), which sets the Ewald coefficient β.
        spacing: the largest distance between grid points, nm.
        grid: the points along each box vector; a 0 is filled in from `spacing`.
        order: of the B-splines, 4 to 8.
        shift: shift the real-space energy to zero at the cutoff.
        background: neutralise a net charge by a uniform background. NAMD does not.
        background_pressure: count that background in the virial, as well as in the energy.
    """

    cutoff: float
    _: KW_ONLY
    tolerance: float = 1e-5
    spacing: float = 0.12
    grid: tuple[int, int, int] = (0, 0, 0)
    order: int = 4
    shift: bool = True
    background: bool = True
    background_pressure: bool = True

    def __post_init__(self) -> None:
        freeze_fields(self)
        require_positive(self, "cutoff")
        _check_mesh(self)


@dataclass(frozen=True)
class Ewald:
    """The plain Ewald sum, which is exact mode by mode, and slow for more than 10⁴ atoms.

    Attributes:
        cutoff, tolerance, shift, background, background_pressure: as for `PME`.
        modes: the highest index along each reciprocal vector. By default the sum takes every mode
            that the Gaussian damps less than it damps a pair at the cutoff.
        largest_wave_number: leave out the modes beyond this |k|, in rad/nm, in the starting box.
    """

    cutoff: float
    _: KW_ONLY
    tolerance: float = 1e-5
    modes: tuple[int, int, int] | None = None
    largest_wave_number: float | None = None
    shift: bool = True
    background: bool = True
    background_pressure: bool = True

    def __post_init__(self) -> None:
        freeze_fields(self)
        require_positive(self, "cutoff", "largest_wave_number")
        _check_tolerance(self)
        modes = self.modes
        if modes is not None and (np.shape(modes) != (3,) or any(n < 1 or n % 1 for n in modes)):
            raise InputError(f"Ewald.modes needs three indices of at least 1, not {modes}.")


def _check_tolerance(settings: PME | Ewald | DispersionPME) -> None:
    if not 0 < settings.tolerance < 1:
        name = type(settings).__name__
        raise InputError(f"{name}.tolerance must lie between 0 and 1, not {settings.tolerance}.")


def _check_mesh(settings: PME | DispersionPME) -> None:
    require_positive(settings, "spacing")
    require_choice(settings, "order", range(4, 9))
    _check_tolerance(settings)
    grid, order = settings.grid, settings.order
    if np.shape(grid) != (3,) or any(size and (size < order or size % 1) for size in grid):
        raise InputError(f"The PME grid {grid} needs three sizes of at least the order, {order}.")


Coulomb = CoulombCutoff | TaperedCoulomb | ReactionField | PME | Ewald


@dataclass(frozen=True, kw_only=True)
class PairList:
    """How far the pair list looks ahead.

    By default the radii and intervals follow from two tolerances. Give `radius` and `interval`
    instead for one list of that radius (nm), rebuilt every `interval` steps.

    Attributes:
        drift_tolerance: bound on the energy drift from missed pairs, kJ/mol/ps per atom.
        pressure_tolerance: bound on the mean pressure error from missed pairs, bar; or None.
    """

    drift_tolerance: float = 0.005
    pressure_tolerance: float | None = 0.5
    radius: float | None = None
    interval: int | None = None

    def __post_init__(self) -> None:
        freeze_fields(self)
        require_positive(self, "drift_tolerance", "pressure_tolerance", "interval")
        require_not_negative(self, "radius")
        require_whole(self, "interval")
        if (self.radius is None) != (self.interval is None):
            raise InputError("Give PairList both a radius and an interval, or neither.")

    def require_reach(self, cutoff: float) -> None:
        """Refuse a radius below the cutoff."""
        if self.radius is not None and self.radius < cutoff:
            raise InputError(
                f"The pair list's radius, {self.radius} nm, is below the cutoff.",
                f"Make it at least {cutoff} nm.",
            )


@dataclass(frozen=True)
class Nonbonded:
    """The built-in nonbonded physics.

    Attributes:
        lennard_jones, coulomb: with None, that interaction acts only between 1-4 pairs.
        solvent: an implicit solvent, which adds to `coulomb`.
        dielectric: divides every Coulomb term.
        coulomb_constant: in kJ/mol nm/e². Programs differ in its sixth digit.
        scale: multiplies Lennard-Jones, Coulomb and the solvent's energy.
        cut_14: switch, taper and cut 1-4 pairs, as NAMD does. Their Coulomb energy gets no shift
            or reaction field.
    """

    lennard_jones: LennardJones | None = None
    coulomb: Coulomb | None = None
    _: KW_ONLY
    solvent: GeneralizedBorn | None = None
    dielectric: float = 1.0
    coulomb_constant: float = COULOMB
    scale: float = 1.0
    cut_14: bool = False
    pair_list: PairList = PairList()

    def __post_init__(self) -> None:
        freeze_fields(self)
        require_class(
            self,
            lennard_jones=LennardJones | None,
            coulomb=Coulomb | None,
            solvent=GeneralizedBorn | None,
            pair_list=PairList,
        )
        require_positive(self, "dielectric", "coulomb_constant")
        require_not_negative(self, "scale")
        if self.solvent is not None and isinstance(self.coulomb, PME | Ewald | ReactionField):
            raise InputError(
                f"An implicit solvent cannot be combined with {type(self.coulomb).__name__}.",
                "Use CoulombCutoff or TaperedCoulomb.",
            )
        self.pair_list.require_reach(self.cutoff)

    @property
    def cutoff(self) -> float:
        """The longest cutoff; 0 if there is nothing to cut."""
        parts = (self.lennard_jones, self.coulomb, self.solvent)
        return max((part.cutoff for part in parts if part is not None), default=0.0)

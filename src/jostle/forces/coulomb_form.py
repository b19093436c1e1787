"""The part of Coulomb's law that the pair kernel evaluates."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from jostle.model.nonbonded import PME, CoulombCutoff, Ewald, ReactionField, TaperedCoulomb
from jostle.physics import coulomb
from jostle.physics.splitting import PolynomialSplitting, Splitting
from jostle.tracing.expression import Value
from jostle.tracing.polynomial import fit_radial

# The fitted Ewald force may err by this many times the Ewald tolerance, in units of 1/cutoff².
# The force that the cutoff itself drops is about 20 times the tolerance.
_FIT_ERROR_PER_TOLERANCE = 5.0
_LARGEST_FIT_ERROR = 5e-5
# The fitted energy is used only on steps that report it, so it can afford to be this good.
_ENERGY_FIT_ERROR = 5e-7


@dataclass(frozen=True)
class CoulombForm:
    """The energy of unit charges within `cutoff`: 1/r − shift, unless excluded, plus smooth(r²).

    Attributes:
        tapered: the 1/r is tapered.
        unless_excluded: a further function of r², which excluded pairs do not get.
        has_mesh: a reciprocal sum supplies the rest of 1/r.
        fit_error: set where single precision should replace `smooth` by a polynomial.
    """

    cutoff: float
    smooth: Callable[[Value], Value]
    shift: float = 0.0
    tapered: bool = False
    unless_excluded: Callable[[Value], Value] = lambda r2: 0
    has_mesh: bool = False
    fit_error: float | None = None

    @classmethod
    def of_cutoff(
        cls, settings: CoulombCutoff | TaperedCoulomb | ReactionField, dielectric: float
    ) -> "CoulombForm":
        """Return a form that has no mesh."""
        cutoff = settings.cutoff
        if isinstance(settings, TaperedCoulomb):
            return cls(cutoff, lambda r2: 0 * r2, tapered=True)

        def field(r2: Value) -> Value:
            if isinstance(settings, ReactionField):
                return coulomb.reaction_field(r2, cutoff, dielectric / settings.solvent_dielectric)
            return -settings.shift / cutoff + 0 * r2

        if settings.on_excluded:
            return cls(cutoff, field)
        return cls(cutoff, lambda r2: 0 * r2, unless_excluded=field)

    @classmethod
    def of_ewald(cls, settings: PME | Ewald, splitting: Splitting) -> "CoulombForm":
        """Return the real-space part of an Ewald sum."""
        if isinstance(splitting, PolynomialSplitting):
            return cls(splitting.cutoff, splitting.smooth, has_mesh=True)
        shift = settings.shift * settings.tolerance / settings.cutoff
        error = min(_FIT_ERROR_PER_TOLERANCE * settings.tolerance, _LARGEST_FIT_ERROR)
        return cls(settings.cutoff, splitting.smooth, shift, has_mesh=True, fit_error=error)

    def for_single_precision(self) -> "CoulombForm":
        """Return the form with polynomials in place of the error function."""
        if self.fit_error is None:
            return self
        errors = _ENERGY_FIT_ERROR / self.cutoff, self.fit_error / self.cutoff**2
        return replace(self, smooth=fit_radial(self.smooth, self.cutoff, *errors))

    def fast(self, r: Value, included: Value, splitting: str | None) -> Value:
        """Return the energy of a pair of unit charges, less the slow part of a `splitting`."""
        if splitting is not None:
            return np.where(included, 1 / r - coulomb.slow_part(r, self.cutoff, splitting), 0)
        bare = coulomb.taper(r * r, self.cutoff) / r if self.tapered else 1 / r
        bare = bare + self.unless_excluded(r * r)
        return np.where(included, bare - self.shift, 0) + self.smooth(r * r)

    def slow(self, r: Value, included: Value, splitting: str | None) -> Value:
        """Return the rest of it."""
        if splitting is None:
            return 0
        moved = coulomb.slow_part(r, self.cutoff, splitting) - self.shift
        return np.where(included, moved, 0) + self.smooth(r * r)

    def excluded_energy(self, r: Value) -> Value:
        """Return the energy of an excluded pair at any distance."""
        if self.fit_error is not None or self.cutoff == np.inf:
            return self.smooth(r * r)
        return np.where(r < self.cutoff, self.smooth(r * r), -self.has_mesh / r)

    def self_energy(self) -> float:
        """Return a unit charge's energy with itself."""
        with np.errstate(invalid="ignore"):
            return float(self.smooth(np.float64(0))) / 2

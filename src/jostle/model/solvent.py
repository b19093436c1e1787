"""Settings for implicit solvent."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from jostle.model.checks import (
    finite_array,
    require_choice,
    require_length,
    require_not_negative,
    require_positive,
)
from jostle.model.errors import InputError
from jostle.model.fields import freeze_fields

# Onufriev, Bashford and Case (2004).
_RESCALINGS = {"obc1": (0.8, 0.0, 2.909125), "obc2": (1.0, 0.8, 4.85)}


@dataclass(frozen=True)
class GeneralizedBorn:
    """Generalized Born solvent. Exclusions do not apply to it.

    Attributes:
        cutoff: of the pair energies, in nm.
        model: "obc1", "obc2", or the three coefficients of tanh(aψ − bψ² + cψ³).
        solvent_dielectric: the solute's is `Nonbonded.dielectric`.
        kappa: the inverse Debye length of the salt, in 1/nm.
        ending: at the cutoff, a pair's energy is simply "cut"; or has a "shift", by its value
            there for point charges; or a "taper", by (1 − r²/cutoff²)², as in NAMD.
        reach: Born radii count only the solute within this distance, which keeps them smooth.
            With None, they count each atom within the cutoff whole, as in OpenMM.
        radius_offset: taken off each intrinsic radius, in nm.
        largest_radius: a cap on the Born radii, in nm.
        surface_tension: in kJ/mol/nm², times an area estimated from the Born radii (ACE).
            `Nonbonded.scale` leaves that energy as it is.
    """

    cutoff: float = math.inf
    _: KW_ONLY
    model: Literal["obc1", "obc2"] | tuple[float, float, float] = "obc2"
    solvent_dielectric: float = 78.5
    kappa: float = 0.0
    ending: Literal["cut", "shift", "taper"] = "shift"
    reach: float | None = None
    radius_offset: float = 0.009
    largest_radius: float = math.inf
    surface_tension: float = 0.0

    def __post_init__(self) -> None:
        freeze_fields(self)
        require_length(self, "cutoff", "solvent_dielectric", "largest_radius")
        require_positive(self, "reach")
        require_not_negative(self, "kappa", "radius_offset", "surface_tension")
        require_choice(self, "ending", ("cut", "shift", "taper"))
        if isinstance(self.model, str):
            require_choice(self, "model", _RESCALINGS)
        elif len(self.model) != 3:
            raise InputError("GeneralizedBorn.model must be a name or three coefficients.")
        finite_array(self.rescaling, (3,), "GeneralizedBorn.model")

    @property
    def rescaling(self) -> tuple[float, float, float]:
        """The model's three coefficients."""
        return _RESCALINGS[self.model] if isinstance(self.model, str) else self.model

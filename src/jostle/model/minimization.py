"""Settings that choose how the energy is minimised, and what comes of it."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal

from jostle.model.checks import (
    require_choice,
    require_not_negative,
    require_positive,
    require_whole,
)
from jostle.model.errors import InputError
from jostle.model.fields import freeze_fields
from jostle.model.results import Energies

LONGEST_HISTORY = 100

_ENDINGS = {
    "converged": "converged",
    "out of steps": "ran out of steps",
    "no progress": "could make no further progress at this precision",
}


@dataclass(frozen=True)
class Minimization:
    """A descent to the nearest minimum of the potential energy. The box stays as it is.

    Attributes:
        steps: the most iterations. Each advances the simulation's step by one.
        tolerance: stop once the largest force on an atom is below this, in kJ/mol/nm. With 0,
            all the steps are taken.
        first_move: how far the atom with the largest force is first moved, in nm.
        history: how many past steps L-BFGS remembers.
        constrain_start: make the starting positions satisfy the constraints. Each move does.
    """

    method: Literal["steepest", "conjugate-gradient", "l-bfgs"] = "l-bfgs"
    _: KW_ONLY
    steps: int = 10_000
    tolerance: float = 10.0
    first_move: float = 0.01
    history: int = 10
    constrain_start: bool = True

    def __post_init__(self) -> None:
        freeze_fields(self)
        require_choice(self, "method", ("steepest", "conjugate-gradient", "l-bfgs"))
        require_whole(self, "steps", "history")
        require_not_negative(self, "steps", "tolerance")
        require_positive(self, "first_move", "history")
        if self.history > LONGEST_HISTORY:
            raise InputError(
                f"L-BFGS cannot remember {self.history} steps.",
                f"Use at most {LONGEST_HISTORY}; 10 is usually as good.",
            )


@dataclass(frozen=True, eq=False, kw_only=True)
class MinimizationResult:
    """The summary of one call to `Simulation.minimize`. As a string, it is a line for a log.

    Attributes:
        steps: how far the simulation's step has advanced.
        evaluations: how often the forces were computed.
        initial, final: the energies at both ends. `initial` follows any nudge of atoms whose
            forces were not finite.
        largest_force: at the end, in kJ/mol/nm, with the constraint forces taken out.
        atom, atom_name: the index of the atom that feels it, and its description.
    """

    reason: Literal["converged", "out of steps", "no progress"]
    steps: int
    evaluations: int
    initial: Energies
    final: Energies
    largest_force: float
    atom: int
    atom_name: str

    @property
    def converged(self) -> bool:
        """Whether the largest force fell below the tolerance."""
        return self.reason == "converged"

    def __str__(self) -> str:
        return (
            f"Minimisation {_ENDINGS[self.reason]} after {self.steps} steps. The potential energy "
            f"went from {self.initial.potential:.8g} to {self.final.potential:.8g} kJ/mol. The "
            f"largest force is {self.largest_force:.4g} kJ/mol/nm, on {self.atom_name}."
        )

"""A force that the user's own Python computes, on the host, at every step."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

from jostle.model.box import Box
from jostle.model.errors import InputError
from jostle.model.fields import freeze_fields
from jostle.model.forces import Force


@dataclass(frozen=True, eq=False)
class CallbackForce(Force):
    """Adds the forces that `function(time, positions, box)` returns.

    The time is in ps. The positions are a new float64 array of atoms × 3, unwrapped: NumPy's on the
    CPU and CuPy's on a GPU. The function returns the forces, as an array of any library; or the
    tuple `(forces, energy)`; or `(forces, energy, virial)`. The virial is −½ Σ r⊗F, and by default
    is taken on those positions, about the box's origin. A minimiser needs the energy.

    It may be called more than once for a step, and for steps that are then undone. So its result
    should depend on nothing but its arguments.
    """

    function: Callable[[float, Any, Box | None], Any]
    _: KW_ONLY
    name: str = "callback"

    def __post_init__(self) -> None:
        freeze_fields(self)
        if not callable(self.function):
            raise InputError("A CallbackForce needs a function as its first argument.")

    def check(self, atom_count: int, type_count: int) -> None:
        """Any system fits."""

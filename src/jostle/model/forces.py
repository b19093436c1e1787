"""The base of everything that `System.with_forces` takes."""

from abc import ABC, abstractmethod

from jostle.model.arrays import Integers
from jostle.model.errors import InputError
from jostle.model.frozen import Immutable


class Force(Immutable, ABC):
    """What `System.with_forces` takes. Its energy is reported under its `name`.

    For a force of your own, use a potential or a `CallbackForce`, and not a subclass of this.
    """

    name: str

    @abstractmethod
    def check(self, atom_count: int, type_count: int) -> None:
        """Refuse a system that the force does not fit."""

    def _check_atoms(self, atoms: Integers | None, atom_count: int) -> None:
        if atoms is not None and atoms.size and atoms.max() >= atom_count:
            raise InputError(
                f"The force {self.name!r} names the atom index {atoms.max()}.",
                f"Indices run from 0 to {atom_count - 1}.",
            )

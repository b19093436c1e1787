"""Alchemy: how a system changes with λ, and the state that it is sampled in."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, field, fields
from numbers import Real
from typing import Literal

import numpy as np

from jostle.model.arrays import Floats, Integers, Numbers
from jostle.model.checks import (
    require_argument,
    require_choice,
    require_class,
    require_not_negative,
    store_array,
    store_indices,
)
from jostle.model.errors import InputError
from jostle.model.fields import freeze_fields
from jostle.model.frozen import Immutable
from jostle.model.terms import BONDED_KINDS, Terms

# The bonded kinds that follow `Lambdas.restraint`, and those that cannot change.
RESTRAINT_KINDS = ("distance_restraint", "dihedral_restraint")
_UNCHANGING_KINDS = ("cmap", "pair_nonbonded")


def _require_fraction(value: object, description: str) -> None:
    if not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise InputError(f"{description} must lie between 0 and 1, not {value}.")


@dataclass(frozen=True, kw_only=True)
class Lambdas:
    """A state of a `Transformation`: how far each part has gone from A, at 0, to B, at 1."""

    coulomb: float = 0.0
    lj: float = 0.0
    bonded: float = 0.0
    restraint: float = 0.0
    mass: float = 0.0

    def __post_init__(self) -> None:
        freeze_fields(self)
        for name, value in asdict(self).items():
            _require_fraction(value, f"Lambdas.{name}")


_COMPONENTS = [each.name for each in fields(Lambdas)]


@dataclass(frozen=True)
class Window:
    """The `state` that is sampled, and the `foreign` ones whose energies each sample holds.

    A state is one λ, or for a `Transformation`, a `Lambdas`.
    """

    state: float | Lambdas = 0.0
    foreign: Sequence[float | Lambdas] = ()

    def __post_init__(self) -> None:
        freeze_fields(self)
        if not isinstance(self.foreign, Iterable):
            raise InputError(f"Window.foreign must be a sequence; got {self.foreign!r}.")
        object.__setattr__(self, "foreign", tuple(self.foreign))
        for state in (self.state, *self.foreign):
            if not isinstance(state, Lambdas):
                _require_fraction(state, "λ")


@dataclass(frozen=True, eq=False, kw_only=True)
class Alchemy(Immutable, ABC):
    """What `System.alchemy` takes. The energy is a sum of parts, each with its own coupling."""

    window: Window = Window()

    def __post_init__(self) -> None:
        freeze_fields(self)
        require_class(self, window=Window)
        for state in (self.window.state, *self.window.foreign):
            self.couplings(state)

    @abstractmethod
    def couplings(self, state: float | Lambdas) -> dict[str, float]:
        """Return the value of each coupling in a state."""

    @abstractmethod
    def rates(self, state: float | Lambdas) -> dict[str, float]:
        """Return how fast each coupling changes with a single λ."""

    @abstractmethod
    def check(self, atom_count: int, type_count: int) -> None:
        """Refuse a system that this does not fit."""

    def mass_gains(self, masses: Floats) -> Floats | None:
        """Return how much the system's `masses` change from end to end, if any does."""
        return None


@dataclass(frozen=True)
class SoftCore:
    """Beutler's soft core: an end state of weight w acts at r⁶ + alpha·σ⁶·(1 − w)^power.

    It applies to the pairs whose c12 is zero in either end state.

    Attributes:
        sigma: in nm, for a pair whose c6 or c12 is zero.
        coulomb: soften Coulomb too. `sigma` is then also the least σ of any pair.
    """

    alpha: float = 0.5
    _: KW_ONLY
    power: int = 1
    sigma: float = 0.3
    coulomb: bool = False

    def __post_init__(self) -> None:
        freeze_fields(self)
        require_not_negative(self, "alpha", "sigma")
        require_choice(self, "power", (1, 2))


@dataclass(frozen=True, eq=False, kw_only=True)
class Transformation(Alchemy):
    """Turns the system, which is state A, into a state B, as GROMACS does.

    Its couplings are the fields of `Lambdas`.

    Attributes:
        charges, types, masses: of every atom in state B; None where they do not change.
        bonded: the terms that change, by kind, which are not in `System.bonded`. A row holds
            A's parameters and then B's.
        holding: what is held while the kinetic energy is differentiated by the masses. "momenta"
            gives the true free energy. "velocities" gives the opposite sign, as GROMACS does.
    """

    charges: Floats | None = None
    types: Integers | None = None
    masses: Floats | None = None
    bonded: Mapping[str, Terms] = field(default_factory=dict)
    soft_core: SoftCore = SoftCore()
    holding: Literal["momenta", "velocities"] = "momenta"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_class(self, soft_core=SoftCore)
        require_choice(self, "holding", ("momenta", "velocities"))
        for name in ("charges", "masses"):
            if (values := getattr(self, name)) is not None:
                store_array(self, name, (np.size(values),))
        if self.masses is not None and (self.masses < 0).any():
            raise InputError(f"Transformation.masses must be >= 0; got {self.masses.min()}.")
        if self.types is not None:
            store_indices(self, "types")

    def couplings(self, state: float | Lambdas) -> dict[str, float]:
        return asdict(state) if isinstance(state, Lambdas) else dict.fromkeys(_COMPONENTS, state)

    def rates(self, state: float | Lambdas) -> dict[str, float]:
        return dict.fromkeys(self.couplings(state), 1.0)

    def mass_gains(self, masses: Floats) -> Floats | None:
        return (
            None if self.masses is None or (self.masses == masses).all() else self.masses - masses
        )

    def check(self, atom_count: int, type_count: int) -> None:
        for name in ("charges", "types", "masses"):
            if (values := getattr(self, name)) is not None and len(values) != atom_count:
                raise InputError(f"State B has {len(values)} {name}, for {atom_count} atoms.")
        if self.types is not None and self.types.max() >= type_count:
            raise InputError(f"State B's atom types must lie between 0 and {type_count - 1}.")
        for kind, terms in self.bonded.items():
            if kind not in BONDED_KINDS or kind in _UNCHANGING_KINDS:
                raise InputError(f"A bonded term {kind!r} cannot change with λ.")
            require_argument(terms, Terms, f"Transformation.bonded[{kind!r}]")
            atoms, names = BONDED_KINDS[kind]
            terms.check(f"changing {kind}", atoms, 2 * len(names), atom_count)
            if "multiplicity" in names and (terms.parameters[:, 2] != terms.parameters[:, 5]).any():
                raise InputError(
                    f"A {kind} cannot change its multiplicity.",
                    "Give a term for each, with no height in the other state.",
                )


@dataclass(frozen=True, eq=False, kw_only=True)
class DualTopology(Alchemy):
    """Some atoms vanish and others appear as λ goes from 0 to 1, as in NAMD.

    The two groups never interact. Each has a progress ℓ, which is λ or 1 − λ. Its couplings, such
    as "appearing_coulomb" and "vanishing_lj", run from 0 to 1 with that.

    Attributes:
        coulomb_start: Coulomb is off until ℓ reaches this.
        lj_end: Lennard-Jones is at full strength from this ℓ on.
        shift: the soft core, in nm². Lennard-Jones of coupling w acts at r² + shift·(1 − w).
        decouple: keep the interactions within each group at full strength.
    """

    appearing: Numbers = ()
    vanishing: Numbers = ()
    coulomb_start: float = 0.5
    lj_end: float = 1.0
    shift: float = 0.05
    decouple: bool = False

    def __post_init__(self) -> None:
        freeze_fields(self)
        for name in ("coulomb_start", "lj_end"):
            _require_fraction(getattr(self, name), f"DualTopology.{name}")
        require_not_negative(self, "shift")
        both = np.intersect1d(store_indices(self, "appearing"), store_indices(self, "vanishing"))
        if len(both):
            raise InputError(f"The atom with the index {both[0]} both appears and vanishes.")
        super().__post_init__()

    def couplings(self, state: float | Lambdas) -> dict[str, float]:
        start, values = self.coulomb_start, {}
        for side, progress in self._progress(state).items():
            values[f"{side}_coulomb"] = (progress - start) / (1 - start) if progress > start else 0
            values[f"{side}_lj"] = progress / self.lj_end if progress < self.lj_end else 1
        return {name: float(value) for name, value in values.items()}

    def rates(self, state: float | Lambdas) -> dict[str, float]:
        start, rates = self.coulomb_start, {}
        for sign, (side, progress) in zip((-1, 1), self._progress(state).items(), strict=True):
            rates[f"{side}_coulomb"] = sign / (1 - start) if 1 > start <= progress else 0.0
            rates[f"{side}_lj"] = sign / self.lj_end if 0 < self.lj_end >= progress else 0.0
        return rates

    def check(self, atom_count: int, type_count: int) -> None:
        if np.append(self.appearing, self.vanishing).max(initial=0) >= atom_count:
            raise InputError(f"A dual topology must name atoms between 0 and {atom_count - 1}.")

    @staticmethod
    def _progress(state: float | Lambdas) -> dict[str, float]:
        if isinstance(state, Lambdas):
            raise InputError("A state of a dual topology is a single λ.", "Give a number.")
        return {"vanishing": 1 - state, "appearing": state}

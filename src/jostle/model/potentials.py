"""Potentials that the user writes as Python functions, or gives as tables.

A function returns an energy in kJ/mol, and takes each of its parameters by name. It may use
arithmetic, `np.where` and NumPy's elementary functions. Its derivatives are worked out for it.
"""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from jostle.model.arrays import Numbers
from jostle.model.checks import finite_array, require_length, store_array, store_indices
from jostle.model.errors import InputError
from jostle.model.fields import freeze_fields
from jostle.model.forces import Force


class _Written(Force):
    """A force whose energy is a function. It is named after the function by default."""

    function: Callable[..., Any]
    parameters: Mapping[str, Numbers]

    def _adopt_function(self, *mappings: str) -> None:
        """Take the function's name, and read-only copies of `parameters` and `mappings`."""
        for name in ("parameters", *mappings):
            object.__setattr__(self, name, dict(getattr(self, name)))
        freeze_fields(self)
        if not callable(self.function):
            raise InputError(f"A {type(self).__name__} needs a function as its first argument.")
        own = getattr(self.function, "__name__", "")
        object.__setattr__(self, "name", self.name or (own if own.isidentifier() else "custom"))

    def _check_parameters(self, terms: int) -> None:
        for key, values in self.parameters.items():
            finite_array(values, (terms,), f"The parameter {key} of {self.name!r}")


@dataclass(frozen=True, eq=False)
class PairPotential(_Written):
    """`function(r, ...)`, summed over the pairs within `cutoff` (nm).

    Attributes:
        per_atom: a value for each atom. The function gets the two atoms' values, as a tuple.
        per_type: a value for each type, passed in the same way; or a symmetric table by pair of
            types, of which the function gets the one entry.
        parameters: plain numbers, which can change between runs without compiling again.
        exclusions: leave out the system's excluded pairs.
        shift: subtract the energy at the cutoff.
    """

    function: Callable[..., Any]
    cutoff: float
    _: KW_ONLY
    per_atom: Mapping[str, Numbers] = field(default_factory=dict)
    per_type: Mapping[str, Numbers] = field(default_factory=dict)
    parameters: Mapping[str, float] = field(default_factory=dict)
    exclusions: bool = True
    shift: bool = False
    name: str = ""

    def __post_init__(self) -> None:
        self._adopt_function("per_atom", "per_type")
        require_length(self, "cutoff")
        keys = [*self.per_atom, *self.per_type, *self.parameters]
        for key in (key for key in keys if keys.count(key) > 1):
            raise InputError(f"The parameter {key} of {self.name!r} is given twice.")

    def check(self, atom_count: int, type_count: int) -> None:
        for key, values in self.per_atom.items():
            finite_array(values, (atom_count,), f"The per-atom {key} of {self.name!r}")
        for key, value in self.parameters.items():
            finite_array(value, (), f"The parameter {key} of {self.name!r}")
        for key, values in self.per_type.items():
            description = f"The per-type {key} of {self.name!r}"
            table = finite_array(values, (type_count,) * (1 + (np.ndim(values) > 1)), description)
            if not np.allclose(table, table.T, atol=0):
                raise InputError(f"{description} must be a symmetric table.")


@dataclass(frozen=True, eq=False)
class BondPotential(_Written):
    """`function(x, ...)`, summed over the rows of `atoms`.

    For rows of two atoms x is their distance in nm, for three their angle, and for four their
    torsion, from −π to π. Each of `parameters` is one number, or one for each row. In a box, each
    atom is taken in the image nearest to the one before; with `periodic=False`, where it is.
    """

    function: Callable[..., Any]
    atoms: Numbers
    _: KW_ONLY
    parameters: Mapping[str, Numbers] = field(default_factory=dict)
    periodic: bool = True
    name: str = ""

    def __post_init__(self) -> None:
        self._adopt_function()
        if store_indices(self, "atoms", dimensions=2).shape[1] not in (2, 3, 4):
            raise InputError("Each row of BondPotential.atoms must name 2, 3 or 4 atoms.")

    def check(self, atom_count: int, type_count: int) -> None:
        self._check_atoms(self.atoms, atom_count)
        self._check_parameters(len(self.atoms))


@dataclass(frozen=True, eq=False)
class ExternalPotential(_Written):
    """`function(x, y, z, ...)` of each of `atoms`, on unwrapped positions; by default of all.

    Each of `parameters` is one number, or one for each of those atoms. A function with an
    argument named `time` gets the time in ps. With `on_centre`, the function is applied once, to
    the atoms' centre of mass.
    """

    function: Callable[..., Any]
    atoms: Numbers | None = None
    _: KW_ONLY
    parameters: Mapping[str, Numbers] = field(default_factory=dict)
    on_centre: bool = False
    name: str = ""

    def __post_init__(self) -> None:
        self._adopt_function()
        if self.atoms is not None:
            store_indices(self, "atoms")

    def check(self, atom_count: int, type_count: int) -> None:
        self._check_atoms(self.atoms, atom_count)
        count = atom_count if self.atoms is None else len(self.atoms)
        self._check_parameters(1 if self.on_centre else count)


@dataclass(frozen=True, eq=False)
class PairTable(Force):
    """Pair energies from tables, joined by cubics. Excluded pairs are left out.

    Attributes:
        distances: evenly spaced, in nm. The last is the cutoff. Below the first, the energy
            follows its tangent.
        energies: a row for each table, in kJ/mol.
        slopes: dE/dr at the same points, in kJ/mol/nm. By default, those of a cubic spline.
        choices: for each pair of types, its row; −1 for none. By default all take the first.
    """

    distances: Numbers
    energies: Numbers
    _: KW_ONLY
    slopes: Numbers | None = None
    choices: Numbers = 0
    name: str = "pair_table"

    def __post_init__(self) -> None:
        freeze_fields(self)
        r = store_array(self, "distances", (np.size(self.distances),))
        steps = np.diff(r)
        if len(r) < 4 or r[0] < 0 or steps[0] <= 0 or np.ptp(steps) > 1e-6 * steps[0]:
            raise InputError("PairTable.distances must be four or more, rising in even steps.")
        shape = (len(np.atleast_2d(self.energies)), len(r))
        store_array(self, "energies", shape)
        if self.slopes is not None:
            store_array(self, "slopes", shape)

    @property
    def cutoff(self) -> float:
        """The last distance."""
        return float(self.distances[-1])

    def check(self, atom_count: int, type_count: int) -> None:
        rows = finite_array(self.choices, (type_count, type_count), "PairTable.choices")
        if (rows != rows.T).any() or not np.isin(rows, range(-1, len(self.energies))).all():
            raise InputError("PairTable.choices must be symmetric, and hold −1 or a row's index.")

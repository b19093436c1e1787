"""Tables of terms among listed atoms, and the kinds of them that a system may have."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jostle.model.arrays import Floats, Integers, Numbers
from jostle.model.conversion import convert_frozen_array
from jostle.model.errors import InputError
from jostle.model.frozen import Immutable

# kind: (atoms in a term, names of its parameter columns). Angles are in radians. Each kind's
# energy has the same name in physics/bonded.py, but for the two kinds of pair.
BONDED_KINDS: dict[str, tuple[int, tuple[str, ...]]] = {
    "bond": (2, ("length", "stiffness")),
    "quartic_bond": (2, ("length", "stiffness")),
    "morse_bond": (2, ("length", "depth", "steepness")),
    "spring": (2, ("length", "stiffness")),  # harmonic, but no part of a molecule's frame
    "distance_restraint": (2, ("low", "high", "linear_from", "stiffness")),
    "angle": (3, ("angle", "stiffness")),
    "cosine_angle": (3, ("angle", "stiffness")),
    "restricted_angle": (3, ("angle", "stiffness")),
    "urey_bradley": (2, ("length", "stiffness")),
    "dihedral": (4, ("phase", "height", "multiplicity")),
    "harmonic_dihedral": (4, ("angle", "stiffness")),
    "restricted_dihedral": (4, ("angle", "stiffness")),
    "bending_torsion": (4, ("c0", "c1", "c2", "c3", "c4")),
    "dihedral_restraint": (4, ("angle", "half_width", "stiffness")),
    "ryckaert_bellemans": (4, ("c0", "c1", "c2", "c3", "c4", "c5")),
    "improper": (4, ("angle", "stiffness")),
    "improper_periodic": (4, ("phase", "height", "multiplicity")),
    "cmap": (5, ("map",)),
    "pair_14": (2, ("c6", "c12", "charge_product")),
    # The same, but never cut, and counted with the short-range energies.
    "pair_nonbonded": (2, ("c6", "c12", "charge_product")),
}
# variant: kind. A variant has its kind's energy function, but GROMACS reports it separately.
BONDED_VARIANTS = {"urey_bradley_angle": "angle", "fourier_dihedral": "ryckaert_bellemans"}
# The kinds that hold a molecule together. The first parameter of each is its rest length.
CHEMICAL_BONDS = ("bond", "quartic_bond", "morse_bond")

# The same for virtual sites, where a row names the site and then its parents. The positions are
# in physics/sites.py. An average has a row for each parent, and its weights add up to 1.
SITE_KINDS: dict[str, tuple[int, tuple[str, ...]]] = {
    "average": (2, ("weight",)),
    "along_line": (3, ("distance",)),
    "in_plane": (4, ("fraction", "distance")),
    "at_angle": (4, ("angle", "distance")),
    "out_of_plane": (4, ("a", "b", "c")),
    "beyond_line": (3, ("fraction", "distance")),
    "in_bond_frame": (4, ("along", "across", "normal")),
    "in_bisector_frame": (4, ("along", "across", "normal")),
    "along_normal": (5, ("a", "b", "distance")),
}
# Each layer of sites costs two launches a step. Martini 3 has two layers.
_DEEPEST_SITE = 8


@dataclass(frozen=True, eq=False, init=False)
class Terms(Immutable):
    """A table of terms of one kind: a row of atom indices and a row of parameters for each."""

    atoms: Integers
    parameters: Floats

    def __init__(self, atoms: ArrayLike, parameters: ArrayLike) -> None:
        for name, values, dtype in (("atoms", atoms, np.int32), ("parameters", parameters, float)):
            object.__setattr__(self, name, convert_frozen_array(values, dtype, f"Terms.{name}"))
        if self.atoms.ndim != 2 or self.parameters.ndim != 2 or len(self) != len(self.parameters):
            raise InputError("Terms need a row of atoms and a row of parameters for each term.")

    def __len__(self) -> int:
        return len(self.atoms)

    @classmethod
    def empty(cls, atoms: int, parameters: int) -> Self:
        """Return a table with no rows and the given numbers of columns."""
        return cls(np.empty((0, atoms)), np.empty((0, parameters)))

    @classmethod
    def joined(cls, tables: Sequence["Terms"]) -> Self:
        """Return the rows of one or more tables, in order."""
        atoms = np.concatenate([table.atoms for table in tables])
        return cls(atoms, np.concatenate([table.parameters for table in tables]))

    def select(self, rows: Numbers) -> "Terms":
        """Return the rows picked by an index array or a boolean mask."""
        return Terms(self.atoms[rows], self.parameters[rows])

    def flag_rows_in(self, other: "Terms") -> NDArray[np.bool_]:
        """Return whether each row has the atoms and the leading parameters of a row of `other`."""

        def pack_rows(terms: Terms) -> NDArray[np.void]:
            rows = np.hstack([terms.atoms, terms.parameters[:, : other.parameters.shape[1]]])
            return np.ascontiguousarray(rows).view(f"V{rows.itemsize * rows.shape[1]}").ravel()

        own_rows, other_rows = pack_rows(self), pack_rows(other)
        if np.array_equal(own_rows, other_rows):
            return np.ones(len(self), bool)
        return np.isin(own_rows, other_rows)

    def check(self, kind: str, atoms: int, parameters: int, atom_count: int) -> None:
        """Refuse rows of other lengths, or that do not fit a system of `atom_count` atoms."""
        if (self.atoms.shape[1], self.parameters.shape[1]) != (atoms, parameters):
            raise InputError(f"Each {kind} needs {atoms} atoms and {parameters} parameters.")
        if len(self) and (self.atoms.min() < 0 or self.atoms.max() >= atom_count):
            raise InputError(f"Each {kind} must name atoms between 0 and {atom_count - 1}.")
        if not np.isfinite(self.parameters).all():
            raise InputError(f"Each {kind} must have finite parameters.")


def site_parents(sites: Mapping[str, Terms]) -> Integers:
    """Return a row of (site, parent) for each parent of each virtual site."""
    rows = [t.atoms[:, [0, k]] for t in sites.values() for k in range(1, t.atoms.shape[1])]
    return np.concatenate([np.empty((0, 2), np.int32), *rows])


def site_depths(sites: Mapping[str, Terms], atoms: int) -> Integers:
    """Return 0 for a real atom, and for a site, one more than for its deepest parent."""
    children, parents = site_parents(sites).T
    depths = np.zeros(atoms, np.int64)
    for _ in range(_DEEPEST_SITE + 1):
        before = depths.copy()
        np.maximum.at(depths, children, before[parents] + 1)
        if (depths == before).all():
            return depths
    raise InputError(
        f"The virtual site at atom {depths.argmax() + 1} depends on itself, or on over "
        f"{_DEEPEST_SITE} layers of other sites."
    )

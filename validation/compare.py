"""The tolerances, and the comparison of each quantity with its reference.

A tolerance is the larger of the core's and twice the difference of the entry's cross-check.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from validation.data import Record

Precision = Literal["mixed", "double"]

# The core's tolerances. An energy may be off by a share of itself, or by so many kJ/mol.
_ENERGY = {"mixed": (5e-5, 0.05), "double": (1e-6, 1e-3)}
FORCES = {"mixed": 1e-4, "double": 1e-7}
VIRIAL = 1e-4

# Jostle's terms in each of a reference's, less any that the reference lists apart.
_TERMS = {
    "lj": ("lj_short_range", "lj_reciprocal", "lj_14", "dispersion_correction"),
    "coulomb": ("coulomb_short_range", "coulomb_reciprocal", "coulomb_14"),
    "improper": ("improper", "improper_periodic"),
    "drude": ("drude_spring", "drude_anisotropy", "thole"),
    "boundary": ("position_restraints",),
    "misc": ("pull", "electric_field"),
}
# NIST's terms that Jostle does not split.
_SHORT_RANGE = ("coulomb_real", "coulomb_self", "coulomb_exclusion")


@dataclass(frozen=True)
class Row:
    """One comparison. For an array, the values are RMS or norms, and the difference is relative."""

    quantity: str
    reference: float
    found: float
    difference: float
    tolerance: float

    @property
    def share(self) -> float:
        """How much of the tolerance the difference takes; infinite if it is not a number."""
        return float(np.nan_to_num(abs(self.difference) / self.tolerance, nan=np.inf))

    @property
    def passed(self) -> bool:
        """Whether the difference is within the tolerance."""
        return self.share <= 1


def compare_energies(record: Record, terms: Mapping[str, float], precision: Precision) -> list[Row]:
    """Compare Jostle's `terms` with an entry's, split as the entry splits them."""
    if not record["energies_kj_mol"]:
        return []
    expected, spread = _merged(record["energies_kj_mol"]), _merged(energy_differences(record))
    listed = {part for key in expected for part in key.split("+")}
    members = {key: _members(key, listed) for key in expected if key != "potential"}
    # A term that the reference lacks should be zero.
    counted = set().union(*members.values())
    members |= {term: {term} for term in terms if term not in counted and terms[term]}
    members["potential"] = set(terms)
    rows = []
    for key, names in members.items():
        found = sum(terms.get(name, 0.0) for name in sorted(names))
        rows.append(compare_energy(key, found, expected.get(key, 0), spread.get(key, 0), precision))
    return rows


def compare_energy(
    quantity: str, found: float, reference: float, spread: float, precision: Precision
) -> Row:
    """Compare one energy. `spread` is the cross-check's difference."""
    relative, absolute = _ENERGY[precision]
    tolerance = max(relative * abs(reference), absolute, 2 * abs(spread))
    return Row(quantity, reference, found, found - reference, tolerance)


def sum_of_terms(key: str, terms: Mapping[str, float]) -> float:
    """Return all of one of a reference's terms, such as lj."""
    return sum(terms.get(name, 0.0) for name in _TERMS[key])


def compare_arrays(
    quantity: str, found: ArrayLike, reference: ArrayLike, core: float, spread: float
) -> Row:
    """Compare by the norm of the difference over that of the reference.

    `spread` is the same measure for the cross-check, and NaN where there is none.
    """
    difference, tolerance = relative_error(found, reference), float(np.fmax(core, 2 * spread))
    return Row(quantity, _size(reference), _size(found), difference, tolerance)


def relative_error(found: ArrayLike | None, reference: ArrayLike) -> float:
    """Return |found − reference| / |reference|, or NaN if `found` is missing or not finite."""
    if found is None or not np.isfinite(np.asarray(found)).all():
        return np.nan
    expected = np.asarray(reference, dtype=float)
    return float(np.linalg.norm(np.asarray(found) - expected) / np.linalg.norm(expected))


def _size(values: ArrayLike) -> float:
    """Return a number itself, or the RMS of an array's elements."""
    array = np.asarray(values, dtype=float)
    return float(np.sqrt(np.mean(array**2)) if array.ndim else array)


def energy_differences(record: Record) -> dict[str, float]:
    """Return cross-check minus reference. An unlisted potential is the sum of the terms."""
    differences = dict((record["cross_check"] or {}).get("difference_kj_mol", {}))
    if differences and "potential" not in differences:
        terms = dict(record["energies_kj_mol"])
        potential = terms.pop("potential")
        differences["potential"] = sum(terms.values()) + sum(differences.values()) - potential
    return differences


def _merged(energies: Mapping[str, float]) -> dict[str, float]:
    merged: dict[str, float] = {}
    for key, value in energies.items():
        name = "coulomb_short_range" if key in _SHORT_RANGE else key
        merged[name] = merged.get(name, 0.0) + value
    return merged


def _members(key: str, listed: Collection[str]) -> set[str]:
    return {
        term
        for part in key.split("+")
        for term in _TERMS.get(part, (part,))
        if term == part or term not in listed
    }

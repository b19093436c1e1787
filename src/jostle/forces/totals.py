"""Turns the whole-system sums of an observed step into energies and virials."""

import numpy as np

from jostle.forces.force_field import ForceField
from jostle.model.arrays import Floats
from jostle.model.terms import BONDED_VARIANTS

# Where each element of a tensor's symmetric part is stored, and each of its torque, with the
# torque's share in it; see add_outer and add_moment in backends/kernel.h.
_TENSOR = np.array([[0, 3, 4], [3, 1, 5], [4, 5, 2]])
_TORQUE = np.array([[6, 8, 7], [8, 6, 6], [7, 6, 6]])
_TORQUE_SHARES = np.array([[0, 1, -1], [-1, 0, 1], [1, -1, 0]]) / 2


def users_tensor(sums: Floats, rotation: Floats, has_torque: bool) -> Floats:
    """Return the tensor that `sums` starts with, in the user's frame."""
    stored = sums[_TENSOR] + sums[_TORQUE] * _TORQUE_SHARES if has_torque else sums[_TENSOR]
    return np.asarray(rotation @ stored @ rotation.T)


def energy_terms(field: ForceField, totals: Floats, volume: float) -> dict[str, float]:
    """Return the energy of each term."""
    terms: dict[str, float] = {}
    for name, column in field.state.energy_columns.items():
        kind = BONDED_VARIANTS.get(name, name)
        terms[kind] = terms.get(kind, 0.0) + float(totals[column])
    for term in field.analytic:
        terms[term.name] = terms.get(term.name, 0) + float(term.constant + term.energy / volume)
    return terms


def get_variant_terms(field: ForceField, totals: Floats) -> dict[str, float]:
    """Return `Energies.variant_terms`."""
    columns, variants = field.state.energy_columns, field.state.system.bonded_variants
    names = [name for variant in variants for name in (BONDED_VARIANTS[variant], variant)]
    return {name: float(totals[columns[name]]) for name in names if name in columns}

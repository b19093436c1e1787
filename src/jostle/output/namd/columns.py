"""NAMD's columns of energies: which terms each holds, and how it is printed."""

from collections.abc import Iterable, Mapping

from jostle.model.units import KCAL

# Any other term counts in MISC.
_COLUMNS = {
    "BOND": ("bond", "spring", "distance_restraint", "drude_spring", "drude_anisotropy"),
    "ANGLE": ("angle", "cosine_angle", "urey_bradley"),
    "DIHED": ("dihedral", "harmonic_dihedral", "cmap"),
    "IMPRP": ("improper", "improper_periodic"),
    "ELECT": (
        *("coulomb_14", "coulomb_short_range", "coulomb_reciprocal"),
        *("gb", "surface", "thole", "nbthole"),
    ),
    "VDW": ("lj_14", "lj_short_range", "dispersion_correction", "pair_table"),
    "BOUNDARY": ("position_restraints",),
}
_COLUMN_OF = {term: column for column, names in _COLUMNS.items() for term in names}


def log_columns(terms: Mapping[str, float]) -> dict[str, float]:
    """Sum energy terms into the columns of NAMD's ENERGY line, in kcal/mol."""
    columns = dict.fromkeys([*_COLUMNS, "MISC"], 0.0)
    for term, energy in terms.items():
        columns[_COLUMN_OF.get(term, "MISC")] += energy / KCAL
    return columns | {"POTENTIAL": sum(columns.values())}


def cells(values: Iterable[float | str]) -> str:
    """Lay out numbers, or their titles, side by side."""
    return "".join(f" {v:>14}" if isinstance(v, str) else f" {v:14.4f}" for v in values)

"""Assigns LCPO's parameters, from Weiser, Shenkin and Still, J. Comput. Chem. 20, 217 (1999)."""

import numpy as np

from jostle.model.arrays import Floats, Integers, Strings
from jostle.model.element_inference import infer_elements, list_atom_bonds
from jostle.model.errors import InputError
from jostle.model.surface import SurfaceArea
from jostle.model.system import System
from jostle.model.units import ANGSTROM

# (kind, heavy neighbours): the radius in Å, P₁, P₂, P₃, and P₄ in 1/Å².
_ROWS = {
    ("sp3 C", 1): (1.70, 0.77887, -0.28063, -1.2968e-3, 3.9328e-4),
    ("sp3 C", 2): (1.70, 0.56482, -0.19608, -1.0219e-3, 2.6580e-4),
    ("sp3 C", 3): (1.70, 0.23348, -0.072627, -2.0079e-4, 7.9670e-5),
    ("sp3 C", 4): (1.70, 0.0, 0.0, 0.0, 0.0),
    ("sp2 C", 2): (1.70, 0.51245, -0.15966, -1.9781e-4, 1.6392e-4),
    ("sp2 C", 3): (1.70, 0.070344, -0.019015, -2.2009e-5, 1.6875e-5),
    ("sp3 N", 1): (1.65, 0.078602, -0.29198, -6.5370e-4, 3.6247e-4),
    ("sp3 N", 2): (1.65, 0.22599, -0.036648, -1.2297e-3, 8.0038e-5),
    ("sp3 N", 3): (1.65, 0.051481, -0.012603, -3.2006e-4, 2.4774e-5),
    ("sp2 N", 1): (1.65, 0.73511, -0.22116, -8.9148e-4, 2.5230e-4),
    ("sp2 N", 2): (1.65, 0.41102, -0.12254, -7.5448e-5, 1.1804e-4),
    ("sp2 N", 3): (1.65, 0.062577, -0.017874, -8.3120e-5, 1.9849e-5),
    ("sp3 O", 1): (1.60, 0.77914, -0.25262, -1.6056e-3, 3.5071e-4),
    ("sp3 O", 2): (1.60, 0.49392, -0.16038, -1.5512e-4, 1.6453e-4),
    ("sp2 O", 1): (1.60, 0.68563, -0.18680, -1.35573e-3, 2.3743e-4),
    ("anionic O", 1): (1.60, 0.88857, -0.33421, -1.8683e-3, 4.9372e-4),
    ("P", 3): (1.90, 0.38650, -0.18249, -3.6598e-3, 4.2640e-4),
    ("P", 4): (1.90, 0.03873, -0.0089339, 8.3582e-6, 3.0381e-6),
    ("S", 1): (1.90, 0.77220, -0.26393, 1.0629e-3, 2.1790e-4),
    ("S", 2): (1.90, 0.54581, -0.19477, -1.2873e-3, 2.9247e-4),
    ("Cl", 1): (1.80, 0.98318, -0.40437, 1.1249e-4, 4.9901e-4),
}
_UNITS = np.array([ANGSTROM, 1, 1, 1, ANGSTROM**-2])


def surface_area(system: System, tension: float) -> SurfaceArea:
    """Return the surface term of a system with all its hydrogens. `tension` is in kJ/mol/nm².

    An atom's row follows from its element and its bonds.
    """
    if system.drude is not None:
        raise InputError(
            "The surface term's atom types cannot be found among Drude particles.",
            "Give SurfaceArea your own radii and weights.",
        )
    elements, bonds = infer_elements(system), list_atom_bonds(system)
    hydrogen = elements == "H"
    bonds = bonds[~hydrogen[bonds].all(axis=1)]
    heavy = (system.masses > 0) & ~hydrogen
    heavy_neighbours = _sum_over_neighbours(bonds, heavy).astype(np.int64)
    kinds = _kinds(elements, bonds)
    rows, found = np.zeros((len(system), 5)), ~heavy
    for (kind, count), row in _ROWS.items():
        chosen = heavy & (kinds == kind) & (heavy_neighbours == count)
        rows[chosen], found = row * _UNITS, found | chosen
    for atom in np.flatnonzero(~found)[:1]:
        raise InputError(
            f"LCPO has no parameters for {system.describe_atom(atom)}: "
            f"{kinds[atom] or f'{system.masses[atom]:g} u'}, with {heavy_neighbours[atom]} heavy "
            f"neighbours and {_sum_over_neighbours(bonds, hydrogen)[atom]:.0f} hydrogens.",
            "It covers C, N, O, P, S and Cl in all-atom solutes, and no water or ions. Remove the "
            "atom, or give SurfaceArea your own radii and weights.",
        )
    return SurfaceArea(rows[:, 0], rows[:, 1:], tension)


def _sum_over_neighbours(bonds: Integers, values: Floats) -> Floats:
    return np.bincount(bonds[:, 0], values[bonds[:, 1]], minlength=len(values))


def _kinds(elements: Strings, bonds: Integers) -> Strings:
    """Add the hybridisation to each C, N and O."""
    valence = np.bincount(bonds[:, 0], minlength=len(elements))
    carbon, nitrogen, oxygen = (elements == element for element in "CNO")
    conjugated = _sum_over_neighbours(bonds, carbon & (valence == 3)) > 0
    terminal = oxygen & (valence == 1)
    # Terminal oxygens that share an atom share a charge: carboxylate, phosphate, sulfate.
    shared = _sum_over_neighbours(bonds, _sum_over_neighbours(bonds, terminal) > 1) > 0
    rules = {
        "sp3 C": carbon & (valence == 4),
        "sp2 C": carbon & (valence == 3),
        "sp2 N": nitrogen & ((valence == 2) | ((valence == 3) & conjugated)),
        "sp3 N": nitrogen & (valence >= 3),
        "anionic O": terminal & shared,
        "sp2 O": terminal,
        "sp3 O": oxygen & (valence == 2),
    }
    return np.select(list(rules.values()), list(rules), elements)

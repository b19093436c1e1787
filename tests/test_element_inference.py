"""Elements, hydrogens, Born radii and LCPO types under repartitioned and isotope masses."""

from dataclasses import replace

import numpy as np
import pytest

import jostle
from jostle import Labels, Terms
from jostle.model.born_radii import assign_born_parameters
from jostle.model.element_inference import flag_hydrogens, infer_elements

# Protonated alaninol, CH3-CH(NH3+)-CH2-OH.
ELEMENTS = ["C", "C", "N", "C", "O", *"H" * 10]
HYDROGEN_PARENTS = [0, 0, 0, 1, 2, 2, 2, 3, 3, 4]
BONDS = [(0, 1), (1, 2), (1, 3), (3, 4), *zip(HYDROGEN_PARENTS, range(5, 15), strict=True)]
# From the tables of NAMD's GBIS: the radius in nm, and the screening factor.
BORN_PARAMETERS = {"H": (0.12, 0.85), "C": (0.17, 0.72), "N": (0.155, 0.79), "O": (0.15, 0.85)}
NATURAL_MASSES = {"H": 1.008, "C": 12.011, "N": 14.007, "O": 15.999}
AMBER_MASSES = {"H": 1.008, "C": 12.01, "N": 14.01, "O": 16.0}
ISOTOPE_MASSES = {"H": 2.014, "C": 13.003, "N": 15.0, "O": 17.999}


def build_system(masses, bonds=BONDS, elements=None):
    count = len(masses)
    names = np.full(count, "X")
    return jostle.System(
        positions=np.zeros((count, 3)),
        masses=masses,
        charges=np.zeros(count),
        types=np.zeros(count),
        lennard_jones=jostle.LennardJonesTable.mixed(0, 0),
        bonded={"bond": Terms(bonds, np.tile([0.1, 1e5], (len(bonds), 1)))},
        labels=elements and Labels(names, names, np.ones(count, int), elements=elements),
    )


def build_masses(element_masses, hydrogen_mass=None):
    """Return the molecule's masses, repartitioned if `hydrogen_mass` is given."""
    masses = np.array([element_masses[element] for element in ELEMENTS])
    if hydrogen_mass:
        masses[:5] -= np.bincount(HYDROGEN_PARENTS) * (hydrogen_mass - masses[5])
        masses[5:] = hydrogen_mass
    return masses


def assert_same_parameters_as_natural_masses(system):
    assert infer_elements(system).tolist() == ELEMENTS
    assert np.flatnonzero(flag_hydrogens(system)).tolist() == list(range(5, 15))
    expected = np.transpose([BORN_PARAMETERS[element] for element in ELEMENTS])
    np.testing.assert_array_equal(assign_born_parameters(system), expected)
    # P1 of Weiser, Shenkin and Still's table.
    weights = jostle.surface_area(system, 1).weights[:5, 0]
    np.testing.assert_allclose(weights, [0.77887, 0.23348, 0.078602, 0.56482, 0.77914])


@pytest.mark.parametrize("element_masses", [NATURAL_MASSES, AMBER_MASSES])
@pytest.mark.parametrize("hydrogen_mass", [None, 1.5, 2.016, 3.0, 3.024, 4.0, 4.032])
def test_repartitioning_changes_no_parameter(element_masses, hydrogen_mass):
    system = build_system(build_masses(element_masses, hydrogen_mass))
    assert_same_parameters_as_natural_masses(system)
    assert_same_parameters_as_natural_masses(system.with_rigid_hydrogen_bonds(np.arange(15) > 4))


@pytest.mark.parametrize("labelled", ["H", "CN", "HCNO"])
def test_isotopes_change_no_parameter(labelled):
    element_masses = NATURAL_MASSES | {element: ISOTOPE_MASSES[element] for element in labelled}
    assert_same_parameters_as_natural_masses(build_system(build_masses(element_masses)))


def test_heavier_hydrogens_without_repartitioning_change_no_parameter():
    masses = build_masses(NATURAL_MASSES | {"H": 3.0})
    assert_same_parameters_as_natural_masses(build_system(masses))


def test_with_repartitioned_masses_changes_no_parameter():
    system = build_system(build_masses(NATURAL_MASSES)).with_repartitioned_masses(2.9)
    assert_same_parameters_as_natural_masses(system)


def test_stated_elements_override_any_masses():
    masses = np.random.default_rng(0).uniform(1, 40, 15)
    assert_same_parameters_as_natural_masses(build_system(masses, elements=ELEMENTS))


def test_stated_born_radii_override_elements():
    system = replace(build_system(build_masses(NATURAL_MASSES)), born_radii=np.full(15, 0.2))
    radii, screening = assign_born_parameters(system)
    assert (radii.tolist(), screening[0]) == ([0.2] * 15, 0.72)


def test_light_atoms_that_are_not_hydrogen():
    """Ammonia with hydrogens of 4.032 u, then helium, lithium and a coarse-grained bead."""
    system = build_system([4.935, *[4.032] * 3, 4.003, 6.94, 72.0], [(0, 1), (0, 2), (0, 3)])
    assert infer_elements(system).tolist() == ["N", "H", "H", "H", "He", "Li", ""]

"""Forces on demand, whatever the caller does to the atoms and the box."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import alchemical_systems
import drude_systems
import jostle
import reference
import systems
from jostle import PME, Box, Dynamics, InputError, LennardJones, Nonbonded, SimulationError
from jostle.offload.transfer import Upkeep
from reference import relative_error

ORDINARY = Nonbonded(LennardJones(0.9), PME(0.9))
# Unshifted, so that a single missed pair shows in the energy, however near the cutoff.
BARE = Nonbonded(LennardJones(0.9, modifier="none"))
AS_GIVEN = Dynamics(constrain_start=False)
TURN = Rotation.from_rotvec([0.4, -1.1, 0.7]).as_matrix()


def assert_all_pairs(evaluator, system, positions, box):
    energy, forces = reference.lennard_jones(replace(system, positions=positions, box=box), 0.9)
    assert relative_error(evaluator.forces(positions, box), forces) < 1e-9
    assert evaluator.evaluate(positions, box).potential == pytest.approx(energy, rel=1e-9)


def assert_as_simulation(found, simulation, tolerance=2e-5):
    expected = simulation.energies()
    assert relative_error(found.forces, simulation.forces()) < tolerance
    size = sum(map(abs, expected.terms.values()))
    assert found.terms == pytest.approx(expected.terms, abs=tolerance * size)
    return expected


def upkeeps_of(evaluator, monkeypatch):
    """Record what each attempt does to the lists."""
    engine, done = evaluator._engine, []
    attempt = engine._attempt
    monkeypatch.setattr(engine, "_attempt", lambda *a: done.append(a[0]) or attempt(*a))
    return done


def test_energies_forces_and_virial_are_those_of_a_simulation(evaluator_of, simulate):
    system = systems.flexible_water()
    found = evaluator_of(system, ORDINARY).evaluate(system.positions)
    expected = assert_as_simulation(found, simulate(system, ORDINARY))
    assert relative_error(found.virial, expected.virial) < 2e-5


@pytest.mark.parametrize("periodic", [True, False])
def test_no_pair_is_missed_as_atoms_fly_at_any_speed(evaluator_of, periodic):
    system, generator = systems.argon(64, 2.0), np.random.default_rng(2)
    system = system if periodic else replace(system, box=None)
    evaluator, positions = (
        evaluator_of(system, BARE, precision="double", threads=2),
        system.positions,
    )
    headings = generator.normal(size=positions.shape)
    headings /= np.linalg.norm(headings, axis=1, keepdims=True)
    for length in [0.01] * 20 + list(generator.choice([0, 0.003, 0.04, 0.07, 0.16], 20)):
        positions = positions + length * headings
        assert_all_pairs(evaluator, system, positions, system.box)


def test_no_pair_is_missed_as_the_box_is_scaled_sheared_and_turned(evaluator_of):
    system, generator = systems.argon(64, 2.0), np.random.default_rng(3)
    evaluator = evaluator_of(system, BARE, precision="double")
    shear = np.array([[1, 0.02, 0], [0, 1, -0.015], [0.01, 0, 1]])
    changes = [0.985 * np.eye(3)] * 12 + [shear] * 8 + [TURN, 1.3 * TURN, np.diag([1, 1, -1.0])]
    positions, vectors = system.positions, system.box.vectors
    for change in changes:
        positions = positions @ change + generator.normal(0, 0.004, positions.shape)
        vectors = vectors @ change
        assert_all_pairs(evaluator, system, positions, Box(vectors))
    for _ in range(8):  # and the box alone
        vectors = 0.98 * vectors
        assert_all_pairs(evaluator, system, positions, Box(vectors, origin=[0.3, 0.2, -4]))
    assert_all_pairs(evaluator, system, system.positions, system.box)


def test_small_moves_keep_the_list_even_if_the_atoms_are_wrapped(evaluator_of, monkeypatch):
    system, generator = systems.flexible_water(), np.random.default_rng(4)
    evaluator = evaluator_of(system, ORDINARY)
    expected = evaluator.forces(system.positions)
    done = upkeeps_of(evaluator, monkeypatch)
    for most in (1, 3, 2000):
        images = generator.integers(-most, most + 1, system.positions.shape)
        found = evaluator.forces(system.positions + images @ system.box.vectors)
        assert relative_error(found, expected) < 2e-5
    assert done == [Upkeep.NONE] * 3
    done.clear()
    for step in range(1, 21):
        evaluator.forces(system.positions + 0.01 * step * np.eye(3)[0])
    assert len(done) == 20
    assert (done.count(Upkeep.SEARCH), done.count(Upkeep.PRUNE)) == (1, 3)


def test_an_atom_may_be_torn_from_its_molecule(evaluator_of, simulate):
    system = systems.water()
    evaluator, edge = evaluator_of(system, ORDINARY), system.box.lengths[0]
    evaluator.forces(system.positions)
    # The last two cross half the box, where another image becomes the excluded one.
    for offset in (0.62, 0.7, 0.78, 0.86, 0.91, edge / 2 - 0.005, edge / 2 + 0.06):
        positions = system.positions.copy()
        positions[1] = positions[0] + [offset, 0.05, 0.02]
        torn = replace(system, positions=positions, rigid_waters=jostle.Terms.empty(3, 2))
        assert_as_simulation(evaluator.evaluate(positions), simulate(torn, ORDINARY))


def test_a_mesh_follows_the_box_and_comes_back(evaluator_of, simulate):
    system = systems.flexible_water()
    evaluator = evaluator_of(system, ORDINARY)
    first = evaluator.evaluate(system.positions)
    larger = systems.strained(system, 1.3 * TURN - np.eye(3))
    found = evaluator.evaluate(larger.positions, larger.box.vectors)
    expected = assert_as_simulation(found, simulate(larger, ORDINARY))
    assert relative_error(found.virial, expected.virial) < 2e-5
    assert relative_error(evaluator.forces(system.positions), first.forces) < 2e-6


def test_a_crowd_overflows_the_list_and_is_still_counted(evaluator_of):
    system = systems.argon(512, 12.0)
    evaluator = evaluator_of(system, BARE, precision="double")
    evaluator.forces(system.positions)
    before = evaluator._engine.field.list_bytes
    assert_all_pairs(evaluator, system, system.positions / 8, system.box)
    assert evaluator._engine.field.list_bytes > before


def test_a_system_without_a_box_may_grow_and_shrink(evaluator_of):
    system = replace(systems.argon(64, 1.6), box=None)
    evaluator, far = evaluator_of(system, BARE), system.positions.copy()
    far[5] = 2e4
    evaluator.forces(far)
    for positions in (system.positions, system.positions * 1.7 + 40):
        expected = reference.lennard_jones(replace(system, positions=positions), 0.9)[1]
        assert relative_error(evaluator.forces(positions), expected) < 2e-5


def test_bad_input_is_refused_and_leaves_the_evaluator_usable(evaluator_of):
    system = systems.flexible_water()
    # Off the bonds' rest lengths, so that no term is mere rounding.
    good = system.positions + np.random.default_rng(1).normal(0, 0.002, (len(system), 3))
    evaluator = evaluator_of(system, ORDINARY)

    def spoilt(atom, position):
        positions = good.copy()
        positions[atom] = position
        return positions

    with pytest.raises(InputError, match="not finite"):
        evaluator.forces(np.full_like(good, np.nan))
    expected = evaluator.evaluate(good)
    for arguments, error, words in [
        ([spoilt(6, np.nan)], InputError, "position of atom 7 is not finite"),
        ([spoilt(6, -np.inf)], InputError, "atom 7"),
        ([spoilt(6, 1e30)], InputError, "atom 7"),
        ([spoilt(6, good[0])], SimulationError, "force on atom . is not finite"),
        ([good[1:]], InputError, "shape"),
        ([good.astype(complex)], InputError, "real numbers"),
        ([good, np.zeros(3)], InputError, "no volume"),
        ([good, [1, np.nan, 1]], InputError, "finite"),
        ([good, [0.02] * 3], InputError, "too small"),
    ]:
        for method in (evaluator.forces, evaluator.evaluate):
            with pytest.raises(error, match=words):
                method(*arguments)
            found = evaluator.evaluate(good)
            assert relative_error(found.forces, expected.forces) < 2e-6
            assert found.terms == pytest.approx(expected.terms, rel=1e-5)
    with pytest.raises(InputError, match="has no box"):
        evaluator_of(replace(system, box=None), BARE).forces(good, [2, 2, 2])


def test_sites_are_placed_from_parents_that_are_wrapped(evaluator_of, simulate):
    system = systems.with_sites()[0]
    physics = Nonbonded(LennardJones(0.9), PME(0.9, grid=(24, 25, 21)))
    evaluator, generator = evaluator_of(system, physics), np.random.default_rng(5)
    simulation, positions = simulate(system, physics, AS_GIVEN), system.positions
    for _ in range(3):
        simulation.positions = positions = positions + generator.normal(0, 0.002, positions.shape)
        given = positions + generator.integers(-1, 2, positions.shape) @ system.box.vectors
        given[135:] = np.nan
        found = evaluator.evaluate(given)
        expected = assert_as_simulation(found, simulation)
        assert relative_error(found.virial, expected.virial) < 1e-4
        assert not found.forces[135:].any()


def test_external_forces_see_the_time_and_the_positions_as_given(evaluator_of):
    system = systems.argon(64, 2.0).with_forces(
        jostle.SteeredPull([3], [1, 0, 0], stiffness=100.0, speed=0.5, start=[0, 0, 0]),
        jostle.ConstantForce([4], [0, 2.0, 0]),
    )
    evaluator, positions = evaluator_of(system, BARE), system.positions + np.array([4.0, -2, 0])
    found, stretch = evaluator.evaluate(positions, time=3.0), positions[3, 0] - 1.5
    expected = reference.lennard_jones(system, 0.9)[1]
    expected[3, 0] -= 100 * stretch
    expected[4, 1] += 2
    assert relative_error(found.forces, expected) < 1e-6
    assert found.terms["pull"] == pytest.approx(50 * stretch**2)
    assert found.uncounted == pytest.approx(-2 * positions[4, 1])
    with pytest.raises(InputError, match="With the force 'pull', a new box must keep"):
        evaluator.forces(positions @ TURN, system.box.vectors @ TURN)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["alchemy", "drude", "solvent", "groups"])
def test_other_physics_is_that_of_a_simulation(evaluator_of, simulate, kind):
    if kind == "alchemy":
        system, physics = alchemical_systems.transformation()[0], alchemical_systems.GROMACS
    elif kind == "drude":
        system, physics = drude_systems.swm4(125), drude_systems.swm4_nonbonded(0.7)
        system = replace(
            system, drude=replace(system.drude, pair_tholes=np.eye(2), pair_cutoff=0.5)
        )
    elif kind == "solvent":
        system = replace(systems.gentle(), box=None, born_radii=np.full(135, 0.15))
        system = replace(system, born_screening=np.full(135, 0.8))
        system = system.with_forces(jostle.SurfaceArea(np.full(135, 0.17), np.ones((135, 4)), 2.0))
        physics = Nonbonded(solvent=jostle.GeneralizedBorn(math.inf))
    else:
        system = replace(systems.water(), energy_groups={"a": range(30)})
        system, physics = replace(system, fixed=jostle.FixedAtoms(range(60, 90))), ORDINARY
    evaluator, simulation = evaluator_of(system, physics), simulate(system, physics, AS_GIVEN)
    for shift in (0, 0.01, 0.05, 0.4):
        simulation.positions = system.positions + shift
        found = evaluator.evaluate(system.positions + shift)
        expected = assert_as_simulation(found, simulation, 1e-4)
        assert relative_error(evaluator.forces(system.positions + shift), found.forces) < 1e-5
        for groups, terms in expected.interactions.items():
            assert found.interactions[groups] == pytest.approx(terms, rel=1e-4, abs=0.01)
        if expected.alchemy is not None:
            assert found.alchemy.slope == pytest.approx(expected.alchemy.slope, rel=1e-4)
            assert np.allclose(found.alchemy.differences, expected.alchemy.differences, 1e-4, 0.01)


def test_a_unit_is_not_dropped(evaluator_of):
    unit, system = pytest.importorskip("openmm.unit"), systems.argon(64, 2.0)
    evaluator = evaluator_of(system, BARE)
    with pytest.raises(InputError, match="positions must be plain numbers in nm"):
        evaluator.forces(unit.Quantity(10 * system.positions, unit.angstrom))
    with pytest.raises(InputError, match="box must be plain numbers in nm"):
        evaluator.forces(system.positions, unit.Quantity(20 * np.eye(3), unit.angstrom))


def test_arguments_of_another_class_are_named():
    system = systems.argon(8)
    with pytest.raises(InputError, match=r"system cannot be of the class tuple\.\sGive System"):
        jostle.Evaluator((system, BARE), BARE)
    with pytest.raises(InputError, match=r"class NoneType\.\sGive Nonbonded"):
        jostle.Evaluator(system, None)

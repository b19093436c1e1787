"""A tuned mesh and mixed precision are dropped for a structure that they are not accurate for."""

import math
from dataclasses import replace

import numpy as np
import pytest

import systems
from jostle import (
    PME,
    Box,
    CoulombCutoff,
    Dynamics,
    Langevin,
    LennardJones,
    LennardJonesTable,
    Nonbonded,
    PositionRestraints,
    System,
)

SALT_PHYSICS = Nonbonded(LennardJones(1.2), PME(1.2))
CUT_PHYSICS = Nonbonded(LennardJones(0.9), CoulombCutoff(0.9))


def build_salt():
    """Return 1,728 ions that lie far off their lattice sites, and their crystal's positions."""
    generator, sites = np.random.default_rng(0), np.indices((12, 12, 12)).reshape(3, -1).T
    charges, crystal = 1.0 - 2 * (sites.sum(axis=1) % 2), 0.284 * sites + 0.37
    disordered = System(
        positions=crystal + generator.uniform(-0.08, 0.08, crystal.shape),
        masses=np.full(len(sites), 30.0),
        charges=charges,
        types=np.zeros(len(sites), int),
        lennard_jones=LennardJonesTable.mixed(0.15, 5.0),
        box=Box([12 * 0.284] * 3),
    )
    return disordered, crystal + generator.normal(0, 0.012, crystal.shape)


def is_tuned(simulation):
    return simulation._engine.field.mesh_monitor is not None


def test_an_evaluator_drops_a_mesh_that_is_inaccurate_for_a_crystal(evaluator_of):
    disordered, crystal = build_salt()
    tuned, given = (evaluator_of(disordered, SALT_PHYSICS, tune=tune) for tune in (True, False))
    tuned.evaluate(disordered.positions)
    assert is_tuned(tuned)
    np.testing.assert_allclose(
        tuned.evaluate(crystal).virial, given.evaluate(crystal).virial, atol=1
    )


def test_assigned_positions_are_checked(simulate):
    disordered, crystal = build_salt()
    tuned = simulate(disordered, SALT_PHYSICS, tune=True)
    tuned.positions = disordered.positions + 0.3
    tuned.energies()
    assert is_tuned(tuned)
    tuned.positions = crystal
    expected = simulate(replace(disordered, positions=crystal), SALT_PHYSICS).energies()
    assert tuned.energies().pressure == pytest.approx(expected.pressure, abs=1)


def test_a_run_that_crystallises_resumes_bit_for_bit(simulate):
    """Restraints pull the ions onto the lattice, and the check at step 1,000 notices."""
    disordered, crystal = build_salt()
    system = disordered.with_forces(PositionRestraints(np.arange(len(crystal)), crystal, 2e5))
    dynamics = Dynamics(0.002, thermostat=Langevin(300, 80), seed=1, first_step=900)
    whole, resumed = (
        simulate(system, SALT_PHYSICS, dynamics, tune=True, deterministic=True) for _ in range(2)
    )
    whole.run(95)
    assert is_tuned(whole)
    before = whole.state()
    whole.run(10)
    assert not is_tuned(whole)
    after = whole.state()
    whole.run(5)
    for state in (after, before):
        resumed.restore(state)
        resumed.run(1010 - state.step)
        np.testing.assert_array_equal(resumed.positions, whole.positions)


def build_droplet(distance):
    """Return a droplet of water whose last molecule is `distance` nm away along x."""
    droplet = replace(systems.water(27), box=None)
    positions = droplet.positions.copy()
    positions[-3:, 0] += distance
    return replace(droplet, positions=positions)


@pytest.mark.parametrize("cutoff", [0.9, math.inf])
def test_a_far_molecule_does_not_spoil_the_forces(simulate, evaluator_of, cutoff):
    physics = Nonbonded(LennardJones(cutoff), CoulombCutoff(cutoff))
    near, far = build_droplet(0), build_droplet(5e5)
    expected = simulate(build_droplet(100), physics, precision="double").forces()
    moved = simulate(near, physics)
    moved.positions = far.positions
    for forces in (
        simulate(far, physics).forces(),
        moved.forces(),
        evaluator_of(near, physics).forces(far.positions),
    ):
        np.testing.assert_allclose(forces, expected, atol=0.02)


def test_a_huge_box_does_not_spoil_the_forces(simulate):
    boxed = replace(build_droplet(0), box=Box([1e5] * 3))
    expected = simulate(build_droplet(0), CUT_PHYSICS, precision="double").forces()
    np.testing.assert_allclose(simulate(boxed, CUT_PHYSICS).forces(), expected, atol=0.02)


def test_a_run_switches_precision_as_a_molecule_leaves(simulate):
    system = build_droplet(570)
    velocities = system.velocities.copy()
    velocities[-3:] = [200, 0, 0]
    system, dynamics = replace(system, velocities=velocities), Dynamics(momentum_removal_interval=0)
    whole, resumed = (simulate(system, CUT_PHYSICS, dynamics, deterministic=True) for _ in range(2))
    assert whole.describe()["precision"] == "mixed"
    whole.run(420)
    assert whole.describe()["precision"] == "double"
    resumed.restore(whole.state())
    for simulation in (whole, resumed):
        simulation.run(20)
    assert whole.positions[-1, 0] == pytest.approx(system.positions[-1, 0] + 176, abs=0.2)
    np.testing.assert_array_equal(resumed.positions, whole.positions)

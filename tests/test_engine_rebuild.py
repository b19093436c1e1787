"""An engine keeps its forces and periodic images through a rebuild, an exchange and a restore."""

from dataclasses import replace

import numpy as np
import pytest

import systems
from jostle import ElectricField, ExternalPotential, Minimization, PositionRestraints
from test_structure_changes import SALT_PHYSICS, build_salt, is_tuned
from test_wrapping import (
    DYNAMICS,
    NOTHING,
    assert_same_state,
    build_neutral_chains,
    build_pull,
    shift_images,
)


def assert_rebuild_changes_nothing(simulation):
    before, forces = simulation.energies(), simulation.forces()
    simulation._engine._rebuild_components(drop_tuning=True, raise_precision=False)
    after = simulation.energies()
    assert (after.step, after.time) == (before.step, before.time)
    assert after.terms == pytest.approx(before.terms, rel=1e-7)
    np.testing.assert_allclose(after.virial, before.virial, rtol=1e-7, atol=1e-6)
    np.testing.assert_allclose(simulation.forces(), forces, atol=1e-6)


def test_a_replaced_restraint_keeps_its_joined_reference(simulate):
    system, atoms = build_neutral_chains(), np.array([0, 2, 4])
    reference = shift_images(system, 3)[atoms] + 0.05
    restraints = PositionRestraints(atoms, reference, 1e3, follow_box="centre")
    simulation = simulate(system.with_forces(restraints), NOTHING, DYNAMICS, precision="double")
    simulation.replace_force(replace(restraints, stiffness=2e3))
    simulation.run(6)
    assert_rebuild_changes_nothing(simulation)


def test_a_replaced_pull_keeps_its_images(simulate):
    system = build_neutral_chains()
    pull, vector = build_pull(system, has_start=True), system.box.vectors[0]
    simulation = simulate(system.with_forces(pull), NOTHING, DYNAMICS, precision="double")
    for _ in range(10):
        pull = replace(pull, start=pull.start + vector / 10)
        simulation.replace_force(pull)
        simulation.positions = simulation.positions + vector / 10
    assert_rebuild_changes_nothing(simulation)


def test_a_replaced_starting_structure_is_not_constrained_again(simulate):
    water = systems.water()
    broken = systems.replace_row(water, "positions", 1, water.positions[0])
    simulation = simulate(
        broken, NOTHING, replace(DYNAMICS, constrain_start=False), precision="double"
    )
    simulation.positions, simulation.dynamics = water.positions, DYNAMICS
    simulation.run(2)
    assert_rebuild_changes_nothing(simulation)


def test_a_configuration_from_a_replica_that_was_wrapped_differently(simulate):
    system = build_neutral_chains()
    system = system.with_forces(build_pull(system, has_start=True), ElectricField([0.3, 0, -0.4]))
    wrapped = replace(system, positions=shift_images(system, 1))
    found, expected = (
        simulate(each, NOTHING, DYNAMICS, precision="double") for each in (wrapped, system)
    )
    expected.run(6)
    for simulation in (found, expected):
        simulation.take_over(expected.positions, expected.velocities, expected.box)
    found.step = expected.step
    assert_same_state(found, expected)


def test_a_replica_whose_group_has_diffused_apart_keeps_its_centre(simulate):
    system = build_neutral_chains()
    atoms = build_pull(system, has_start=False).atoms
    well = ExternalPotential(lambda x, y, z: 50 * (x * x + y * z), atoms, on_centre=True)
    simulation = simulate(system.with_forces(well), NOTHING, DYNAMICS, precision="double")
    positions = system.positions.copy()
    positions[:5] += system.box.vectors[0]
    simulation.take_over(positions, system.velocities, system.box)
    x, y, z = np.average(positions[atoms], axis=0, weights=system.masses[atoms])
    assert simulation.energies().terms[well.name] == pytest.approx(50 * (x * x + y * z))


@pytest.mark.parametrize("has_followed_spring", [True, False])
def test_a_state_from_a_window_across_the_box(simulate, has_followed_spring):
    """The far window's own start is shifted by a box vector, which only its own states need."""
    system = build_neutral_chains()
    pull, vector = build_pull(system, has_start=True), system.box.vectors[0]
    far = system.with_forces(replace(pull, start=pull.start + vector))
    source = replace(far, positions=far.positions + has_followed_spring * vector)
    found, expected = (
        simulate(each, NOTHING, DYNAMICS, precision="double") for each in (far, source)
    )
    expected.run(6)
    found.restore(expected.state())
    assert found.energies().terms == pytest.approx(expected.energies().terms, rel=1e-7)


def test_a_mesh_is_checked_after_a_minimisation(simulate):
    disordered, crystal = build_salt()
    system = disordered.with_forces(PositionRestraints(np.arange(len(crystal)), crystal, 2e5))
    simulation = simulate(system, SALT_PHYSICS, tune=True)
    simulation.minimize(Minimization(steps=10))
    assert is_tuned(simulation)
    simulation.run(1)
    assert not is_tuned(simulation)

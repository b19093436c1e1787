"""The planned pair list misses no pair of an outlier, and narrows again once it has gone."""

from dataclasses import replace

import numpy as np
import pytest

import systems
from jostle import (
    PME,
    BerendsenBarostat,
    Box,
    ConstantForce,
    Dynamics,
    Langevin,
    LennardJones,
    Nonbonded,
    PairList,
    Terms,
)
from jostle.forces.pairs.outliers import OutlierAllowance, Peaks

PLANNED = Nonbonded(LennardJones(0.9))
EVERY_STEP = replace(PLANNED, pair_list=PairList(radius=0.9, interval=1))
NVE = Dynamics(0.002, momentum_removal_interval=0)


def build_target(speed=0.0, mass=39.948):
    """A cold slab of argon, and one atom 1.8 nm above it that moves down at `speed`."""
    sites = 0.38 * np.indices((7, 7, 4)).reshape(3, -1).T
    slab = systems.argon(len(sites) + 1, temperature=20)
    return replace(
        slab,
        positions=np.vstack([sites, [1.0, 1.1, 2.94]]),
        velocities=np.vstack([slab.velocities[:-1], [0, 0, -speed]]),
        masses=np.append(slab.masses[:-1], mass),
        box=Box([2.66, 2.66, 7]),
    )


def run_both_lists(simulate, system, steps, dynamics=NVE):
    """Return simulations with the planned list and with a search on every step, after `steps`."""
    both = [simulate(system, physics, dynamics) for physics in (PLANNED, EVERY_STEP)]
    for simulation in both:
        simulation.run(steps)
    return both


def get_limits(simulation):
    return simulation._engine.field.allowance.limits


@pytest.mark.parametrize(("speed", "mass"), [(14, 39.948), (3, 39.948), (30, 1.008)])
def test_a_projectile(simulate, speed, mass):
    found, expected = run_both_lists(simulate, build_target(speed, mass), round(1200 / speed))
    assert abs(expected.velocities[-1, 2] + speed) > 0.3 * speed  # it has collided
    np.testing.assert_allclose(found.positions, expected.positions, atol=1e-3)


def test_a_rare_light_atom_at_thermal_speed(simulate):
    found, expected = run_both_lists(simulate, build_target(6, 1.008), 190)
    assert get_limits(found) == Peaks()
    assert abs(expected.velocities[-1, 2] + 6) > 1
    np.testing.assert_allclose(found.positions, expected.positions, atol=3e-3)


def test_an_atom_that_a_force_accelerates(simulate):
    driven = build_target().with_forces(ConstantForce(atoms=[196], forces=[0, 0, -1500]))
    found, expected = run_both_lists(simulate, driven, 190)
    np.testing.assert_allclose(found.positions, expected.positions, atol=1e-3)


def test_a_fast_constraint_network(simulate):
    system = build_target(10)
    ring = np.array([[0, 0, 0], [0.4, 0, 0], [0.4, 0.4, 0], [0, 0.4, 0]])
    positions, velocities = system.positions.copy(), system.velocities.copy()
    positions[-4:], velocities[-4:] = positions[-1] + ring, velocities[-1]
    constraints = Terms(193 + np.array([[0, 1], [1, 2], [2, 3], [3, 0]]), np.full((4, 1), 0.4))
    system = replace(system, positions=positions, velocities=velocities, constraints=constraints)
    found, expected = run_both_lists(simulate, system, 100)
    assert get_limits(found).speed == 16
    np.testing.assert_allclose(found.positions, expected.positions, atol=1e-3)


def test_assigned_velocities_widen_the_list_until_they_have_gone(simulate):
    found, expected = run_both_lists(simulate, build_target(), 30)
    thermal_plan = found._engine.field.pairs.plan
    for simulation in (found, expected):
        simulation.velocities = build_target(12).velocities
        simulation.run(100)
    np.testing.assert_allclose(found.positions, expected.positions, atol=1e-3)
    found.dynamics = replace(NVE, thermostat=Langevin(300, 50), seed=1)
    for _ in range(12):
        found.run(100)
    assert get_limits(found) == Peaks()
    assert found._engine.field.pairs.plan.search_interval == thermal_plan.search_interval


def test_a_box_that_contracts_quickly(simulate):
    """Berendsen's barostat moves cold atoms together without giving them any speed."""
    gas = replace(systems.argon(512, edge=8.4), velocities=None)
    barostat = BerendsenBarostat(1e3, coupling_time=1, compressibility=2e-3, interval=1)
    dynamics = replace(NVE, barostat=barostat, energy_interval=1)
    found, expected = (
        [sample.potential for sample in simulate(gas, physics, dynamics).run(150).energies]
        for physics in (PLANNED, EVERY_STEP)
    )
    assert expected[-1] < -1
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_equilibrium_has_no_outliers(simulate):
    dynamics = Dynamics(thermostat=Langevin(300, 20))
    simulation = simulate(systems.water(), Nonbonded(LennardJones(0.9), PME(0.9)), dynamics)
    simulation.run(300)
    allowance = simulation._engine.field.allowance
    assert (allowance.limits, allowance.hold_steps) == (Peaks(), OutlierAllowance().hold_steps)


@pytest.mark.parametrize("cut", [30, 130, 250])
def test_a_deterministic_run_with_outliers_resumes_bit_for_bit(simulate, cut):
    driven = build_target().with_forces(ConstantForce(atoms=[196], forces=[0, 0, -600]))
    whole, first, second = (simulate(driven, PLANNED, NVE, deterministic=True) for _ in range(3))
    whole.run(320)
    first.run(cut)
    second.restore(first.state())
    second.run(320 - cut)
    assert get_limits(whole).speed > 0
    np.testing.assert_array_equal(second.positions, whole.positions)


def test_samples_before_an_outlier_do_not_depend_on_the_length_of_the_run(simulate):
    driven = build_target().with_forces(ConstantForce(atoms=[196], forces=[0, 0, -1500]))
    dynamics = replace(NVE, energy_interval=5)
    short, long = (simulate(driven, PLANNED, dynamics, deterministic=True) for _ in range(2))
    first, second = (
        [sample.potential for sample in simulation.run(steps).energies[:3]]
        for simulation, steps in ((short, 12), (long, 60))
    )
    assert get_limits(short).speed == 0 < get_limits(long).speed
    assert first == second


@pytest.mark.parametrize("edge", [12.0, 800.0])
def test_a_droplet_gets_the_buffer_of_a_liquid_in_any_box(simulate, edge):
    droplet = systems.argon(512, edge=3.0)
    gas = systems.argon(512, edge=edge)
    expected = simulate(replace(droplet, box=None), PLANNED)._engine.field.pairs.plan
    simulation = simulate(gas, PLANNED)
    assert simulation._engine.field.pairs.plan.inner_radius < expected.inner_radius
    simulation.positions = droplet.positions
    plan = simulation._engine.field.pairs.plan
    assert plan.outer_radius == pytest.approx(expected.outer_radius, abs=0.02)

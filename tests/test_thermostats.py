"""Each thermostat is the method that it is named after."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import systems
from ensembles import BOLTZMANN, assert_gamma
from jostle import (
    Annealing,
    Berendsen,
    Dynamics,
    InputError,
    Langevin,
    LennardJones,
    Nonbonded,
    NoseHoover,
    PairList,
    Reassign,
    Rescale,
    VelocityRescale,
)

NOTHING = Nonbonded()
ARGON = Nonbonded(LennardJones(0.9), pair_list=PairList(radius=1.1, interval=10))
EVEN, ODD = np.arange(0, 64, 2), np.arange(1, 64, 2)


def gas(temperature=200.0):
    """Free atoms at exactly this temperature, with no total momentum."""
    system = systems.argon(64, edge=1.5)
    now = system.masses @ (system.velocities**2).sum(axis=1) / (189 * BOLTZMANN)
    return replace(system, velocities=system.velocities * np.sqrt(temperature / now))


def temperatures(simulation, steps):
    return np.array([sample.temperature for sample in simulation.run(steps).energies])


def test_berendsen_relaxes_at_its_rate(simulate):
    dynamics = Dynamics(0.001, thermostat=Berendsen(300, 0.1, interval=5), energy_interval=50)
    found = temperatures(simulate(gas(), NOTHING, dynamics), 300)
    np.testing.assert_allclose(found, 300 - 100 * 0.95 ** (10 * np.arange(7)), rtol=1e-5)


@pytest.mark.parametrize("length", [1, 3])
def test_nose_hoover_follows_its_equations(simulate, length):
    stiffness = (2 * np.pi / 0.5) ** 2

    def rates(time, y):
        speeds = np.append(y[1:], 0)
        forces = np.append(
            stiffness * (y[0] / 300 - 1), speeds[:-2] ** 2 * [189, 1][: length - 1] - stiffness
        )
        return [-2 * speeds[0] * y[0], *(forces - speeds[:-1] * speeds[1:])]

    times = np.arange(11) * 0.05
    start = -0.0005 * (length == 1)  # as in GROMACS, one link is updated before the first step
    expected = solve_ivp(
        rates, (start, 0.5), [280] + [0] * length, t_eval=times, rtol=1e-9, atol=1e-9
    ).y[0]
    thermostat = NoseHoover(300, 0.5, interval=1, chain_length=length)
    result = simulate(gas(280), NOTHING, Dynamics(0.0005, thermostat=thermostat)).run(1000)
    np.testing.assert_allclose([e.temperature for e in result.energies], expected, rtol=2e-4)
    assert np.ptp([e.conserved for e in result.energies]) < 1e-3


@pytest.mark.parametrize("interval", [1, 4])
def test_leapfrog_nose_hoover_is_gromacs_s_scheme(simulate, interval):
    """The friction acts implicitly, on the step after each update, and also on that step's kick."""
    system, timestep = systems.argon(64, edge=1.5, temperature=20), 0.005
    thermostat = NoseHoover(300, 0.5, interval=interval)
    dynamics = Dynamics(
        timestep, thermostat=thermostat, momentum_removal_interval=0, energy_interval=1
    )
    probe, samples = simulate(system, ARGON), simulate(system, ARGON, dynamics).run(12).energies
    velocities, friction, elapsed = system.velocities, 0, interval * timestep
    for step, sample in enumerate(samples):
        before, phi = 39.948 * (velocities**2).sum() / 2, 0
        if (step - 1) % interval == 0:
            friction += elapsed * (2 * np.pi / 0.5) ** 2 * (before / (96 * BOLTZMANN * 300) - 1)
            phi = friction * elapsed / 2
        velocities = ((1 - phi) * velocities + probe.forces() * timestep / 39.948) / (1 + phi)
        probe.positions = probe.positions + velocities * timestep
        after = 39.948 * (velocities**2).sum() / 2
        assert sample.kinetic == pytest.approx((before + after) / 2, rel=1e-5)


@pytest.mark.parametrize("integrator", ["leapfrog", "velocity-verlet"])
@pytest.mark.parametrize("groups", [(), (EVEN, ODD), (EVEN,)], ids=["all", "halves", "half"])
def test_centres_of_mass_are_stopped_before_the_first_step(simulate, integrator, groups):
    drifting = replace(gas(), velocities=gas().velocities + np.array([0.3, 0, -0.1]))
    expected = drifting.velocities.copy()
    for atoms in groups or [np.arange(64)]:
        expected[atoms] -= expected[atoms].mean(axis=0)
    dynamics = Dynamics(integrator=integrator, momentum_groups=groups)
    kinetic = simulate(drifting, NOTHING, dynamics).energies().kinetic
    assert kinetic == pytest.approx(39.948 * (expected**2).sum() / 2, rel=1e-6)
    continued = simulate(drifting, NOTHING, replace(dynamics, constrain_start=False))
    np.testing.assert_allclose(continued.velocities, drifting.velocities, atol=1e-6)


def test_rescaling_acts_on_the_mean_temperature(simulate):
    dynamics = Dynamics(0.005, thermostat=Rescale(150, interval=20), energy_interval=1)
    simulation = simulate(systems.argon(64, edge=1.5), ARGON, replace(dynamics, thermostat=None))
    kinetic = []
    for _ in range(20):
        simulation.run(1)
        kinetic.append(39.948 * (simulation.velocities**2).sum() / 2)
    scaled = simulate(systems.argon(64, edge=1.5), ARGON, dynamics)
    scaled.run(20)
    factor = np.sqrt(189 * BOLTZMANN * 150 / 2 / np.mean(kinetic))
    np.testing.assert_allclose(scaled.velocities, factor * simulation.velocities, atol=2e-6)


@pytest.mark.parametrize("periodic", [False, True])
def test_annealing_is_followed(simulate, periodic):
    schedule = Annealing([0, 0.1, 0.2, 0.35], [200, 260, 260, 230], periodic=periodic)
    dynamics = Dynamics(0.001, thermostat=Berendsen(schedule, 0, interval=1), energy_interval=20)
    times = np.maximum(np.arange(31) * 0.02 - 0.001, 0)
    expected = np.interp(
        times % 0.35 if periodic else times, [0, 0.1, 0.2, 0.35], [200, 260, 260, 230]
    )
    np.testing.assert_allclose(
        temperatures(simulate(gas(), NOTHING, dynamics), 600), expected, rtol=1e-5
    )


def test_reassignment_draws_constrained_velocities_at_the_time_s_temperature(simulate):
    thermostat = Reassign(Annealing([0, 0.2], [100, 500]), interval=10)
    system = systems.water()
    simulation = simulate(
        system, NOTHING, Dynamics(0.001, thermostat=thermostat, energy_interval=1, seed=1)
    )
    found = temperatures(simulation, 400)[5::10]
    expected = np.minimum(100 + 20 * np.arange(40), 500)
    assert np.mean(found / expected) == pytest.approx(1, abs=3 * np.sqrt(2 / 1296 / 40) + 3 / 1293)
    assert np.std(found / expected) == pytest.approx(np.sqrt(2 / 1296), rel=0.35)


@pytest.mark.parametrize("integrator", ["leapfrog", "velocity-verlet"])
def test_langevin_friction_and_temperature_may_differ_by_atom(simulate, integrator):
    system = systems.argon(3000, edge=9.0, temperature=100)
    cooled, heated, frictions = np.arange(1000), np.arange(1000, 2000), np.linspace(0, 30, 1000)
    thermostats = [
        Langevin(0, frictions, atoms=cooled),
        Langevin(Annealing([0, 0.05], [900, 400]), 200, atoms=heated),
    ]
    dynamics = Dynamics(
        0.001, integrator=integrator, thermostat=thermostats, momentum_removal_interval=0, seed=1
    )
    simulation = simulate(system, NOTHING, dynamics)
    simulation.run(100)
    velocities = simulation.velocities
    kept = np.append(np.exp(-0.1 * frictions), np.ones(2000))[:, None] * system.velocities
    np.testing.assert_allclose(
        np.delete(velocities, heated, 0), np.delete(kept, heated, 0), atol=1e-5
    )
    assert 39.948 * np.mean(velocities[heated] ** 2) / BOLTZMANN == pytest.approx(400, rel=0.09)


@pytest.mark.parametrize("integrator", ["leapfrog", "velocity-verlet"])
def test_each_group_has_its_own_canonical_temperature(simulate, integrator):
    thermostats = [VelocityRescale(100, 0.02, atoms=EVEN), VelocityRescale(400, 0.02, atoms=ODD)]
    dynamics = Dynamics(
        integrator=integrator,
        thermostat=thermostats,
        momentum_groups=[EVEN, ODD],
        energy_interval=10,
        seed=1,
    )
    simulation = simulate(gas(), NOTHING, dynamics, threads=2)
    samples = simulation.run(10000).energies[20:]
    for found, target in zip(
        np.transpose([e.temperatures for e in samples]), (100, 400), strict=True
    ):
        assert_gamma(found, 93 / 2, 2 * target / 93)
    assert np.ptp([e.conserved for e in samples]) < 0.02
    for atoms in (EVEN, ODD):
        assert np.abs(simulation.velocities[atoms].mean(axis=0)).max() < 1e-5


def test_an_empty_group_does_not_set_the_temperature(simulate):
    def velocities(*thermostats):
        simulation = simulate(gas(), NOTHING, Dynamics(thermostat=thermostats, seed=1))
        simulation.run(20)
        return simulation.velocities

    alone, after_empty = (
        velocities(Langevin(100, 50)),
        velocities(Langevin(900, atoms=[]), Langevin(100, 50)),
    )
    np.testing.assert_allclose(after_empty, alone, atol=1e-6)


def test_an_uncoupled_group_keeps_its_speed(simulate):
    dynamics = Dynamics(thermostat=Berendsen(500, 0, atoms=EVEN), momentum_removal_interval=0)
    simulation = simulate(gas(), NOTHING, dynamics)
    simulation.run(20)
    np.testing.assert_allclose(simulation.velocities[ODD], gas().velocities[ODD], atol=1e-7)
    assert 39.948 * np.mean(simulation.velocities[EVEN] ** 2) / BOLTZMANN == pytest.approx(
        500, rel=1e-5
    )


def test_dynamics_can_change_between_runs(simulate):
    dynamics = Dynamics(thermostat=Berendsen(200, 0))
    simulation = simulate(gas(), NOTHING, dynamics)
    simulation.run(10)
    simulation.dynamics = replace(dynamics, thermostat=Berendsen(250, 0), energy_interval=5)
    simulation.step = 1000
    samples = simulation.run(10).energies
    assert [(e.step, round(e.temperature)) for e in samples] == [
        (1000, 200),
        (1005, 250),
        (1010, 250),
    ]
    with pytest.raises(InputError, match="cannot change its timestep"):
        simulation.dynamics = replace(dynamics, timestep=0.001)
    with pytest.raises(InputError, match="Atom 1 is in two thermostats"):
        simulation.dynamics = replace(
            dynamics, thermostat=[Berendsen(1), NoseHoover(1, atoms=EVEN)]
        )
    assert simulation.run(5).temperature == pytest.approx(250)

"""Conservation laws, constraints, ensembles and the run loop."""

import signal
from dataclasses import dataclass, field, replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

import systems
from jostle import (
    PME,
    Box,
    CellRescale,
    Dynamics,
    InputError,
    Langevin,
    LennardJones,
    LennardJonesTable,
    Nonbonded,
    PairList,
    Reporter,
    SimulationError,
    Terms,
    VelocityRescale,
)
from jostle.dynamics import history
from jostle.dynamics.schedule import Schedule, Step
from reference import relative_error

BOLTZMANN, BAR = 0.0083144626, 16.60539
WATER = Nonbonded(LennardJones(0.9), PME(0.9))
NEUTRAL = Nonbonded(LennardJones(0.9))


def ideal(system):
    """Switch every interaction off."""
    table = LennardJonesTable.mixed([0, 0], [0, 0])
    return replace(system, lennard_jones=table, charges=0 * system.charges, bonded={})


def lengths(positions, pairs):
    return np.linalg.norm(positions[pairs[:, 0]] - positions[pairs[:, 1]], axis=1)


def series(result, name, skip=0):
    return np.array([getattr(sample, name) for sample in result.energies[skip:]])


def test_a_harmonic_bond_follows_the_exact_leapfrog_solution(simulate):
    pair = replace(
        ideal(systems.argon(2)),
        positions=[[0, 0, 0], [0.25, 0, 0]],
        velocities=None,
        box=None,
        bonded={"bond": Terms([[0, 1]], [[0.2, 5e4]])},
    )
    simulation = simulate(pair, NEUTRAL, precision="double")
    simulation.run(333)
    phase = 2 * np.arcsin(0.002 * np.sqrt(5e4 / (39.948 / 2)) / 2)
    expected = 0.2 + 0.05 * np.cos(phase * 333.5) / np.cos(phase / 2)
    assert np.ptp(simulation.positions[:, 0]) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("precision", ["mixed", "double"])
@pytest.mark.parametrize(("make", "physics"), [(systems.water, WATER), (systems.stars, NEUTRAL)])
def test_energy_and_constraints_hold(simulate, make, physics, precision):
    system = make()
    cooling = simulate(system, physics, Dynamics(0.001, thermostat=Langevin(300, 50), seed=1))
    cooling.run(400)
    system = replace(system, positions=cooling.positions, velocities=cooling.velocities)
    simulation = simulate(system, physics, Dynamics(0.001, energy_interval=10), precision=precision)
    result = simulation.run(300)
    assert np.ptp(series(result, "conserved")) < 0.02 * np.ptp(series(result, "kinetic"))

    positions, limit = simulation.positions, 1e-7 if precision == "mixed" else 1e-12
    waters, stars = system.rigid_waters, system.constraints
    for ends, column in (([0, 1], 0), ([0, 2], 0), ([1, 2], 1)):
        found = lengths(positions, waters.atoms[:, ends])
        np.testing.assert_allclose(found, waters.parameters[:, column], atol=limit, rtol=0)
    found = lengths(positions, stars.atoms)
    np.testing.assert_allclose(found, stars.parameters[:, 0], atol=limit, rtol=0)


@pytest.mark.parametrize("make", [systems.water, systems.stars])
def test_constraints_keep_momentum_and_angular_momentum(simulate, make):
    system = replace(ideal(make()), box=None)
    simulation = simulate(
        system, NEUTRAL, Dynamics(momentum_removal_interval=0), precision="double"
    )

    def momenta():
        linear = simulation.velocities * system.masses[:, None]
        return np.append(linear.sum(axis=0), np.cross(simulation.positions, linear).sum(axis=0))

    before = momenta()
    simulation.run(200)
    np.testing.assert_allclose(momenta(), before, atol=1e-7)


def test_rigid_rotors_add_nothing_to_the_ideal_gas_pressure(simulate):
    """The constraints' virial must cancel the kinetic energy of rotation."""
    system = ideal(systems.water())
    simulation = simulate(system, NEUTRAL, Dynamics(0.0005))
    simulation.run(10)
    momenta = (simulation.velocities * system.masses[:, None]).reshape(-1, 3, 3).sum(axis=1)
    expected = BAR * (momenta**2).sum() / system.masses[:3].sum() / (3 * system.box.volume)
    assert simulation.energies().pressure == pytest.approx(expected, rel=2e-3)


def test_momentum_removal(simulate):
    system = systems.argon()
    moving = replace(system, velocities=system.velocities + np.array([0.3, 0, -0.1]))
    simulation = simulate(moving, NEUTRAL)
    simulation.run(5)
    np.testing.assert_allclose(simulation.velocities.mean(axis=0), 0, atol=1e-6)


@pytest.mark.parametrize("thermostat", [VelocityRescale(250, 0.01), Langevin(250, 100)], ids=repr)
def test_kinetic_energy_is_canonical(simulate, thermostat):
    system = ideal(systems.water(8))
    system = replace(system, box=None)
    removal = 0 if isinstance(thermostat, Langevin) else 10
    dynamics = Dynamics(0.001, thermostat=thermostat, momentum_removal_interval=removal, seed=4)
    simulation, kinetic = simulate(system, NEUTRAL, dynamics), []
    simulation.run(200)
    for _ in range(600):
        simulation._engine.advance(50)
        kinetic.append((system.masses @ simulation.velocities**2).sum() / 2)
    freedom = 6 * 8 - 3 * bool(removal)
    expected = stats.gamma(freedom / 2, scale=BOLTZMANN * 250)
    assert stats.kstest(kinetic, expected.cdf).pvalue > 0.001


@pytest.mark.slow
def test_volume_of_an_ideal_gas_is_isobaric(simulate):
    system = ideal(systems.water(64))
    pressure = 65 * BOLTZMANN * 300 * BAR / 40.0
    system = replace(system, box=Box([40 ** (1 / 3)] * 3))
    dynamics = Dynamics(
        thermostat=Langevin(300, 50),
        barostat=CellRescale(pressure, 0.1, compressibility=1 / pressure, interval=1),
        momentum_removal_interval=0,
        energy_interval=50,
        seed=2,
    )
    volumes = series(simulate(system, NEUTRAL, dynamics).run(40000), "volume", skip=10)
    assert volumes.mean() == pytest.approx(40.0, rel=0.03)
    assert volumes.std() == pytest.approx(40.0 / np.sqrt(65), rel=0.15)


def test_coupling_keeps_the_conserved_energy_while_the_box_shrinks(simulate):
    dynamics = Dynamics(
        0.004,
        thermostat=VelocityRescale(100, 0.2),
        barostat=CellRescale(4000, 2.0, compressibility=7e-5, interval=1),
        seed=1,
    )
    result = simulate(systems.argon(216, edge=2.6), NEUTRAL, dynamics).run(1500)
    volumes = series(result, "volume")
    assert volumes[-1] < 0.6 * volumes[0]
    assert np.ptp(series(result, "conserved")) < 0.01 * np.ptp(series(result, "total"))


def test_the_mesh_follows_the_barostat(simulate):
    physics = replace(WATER, coulomb=PME(0.9, grid=(16, 16, 16)))
    dynamics = Dynamics(thermostat=VelocityRescale(300), barostat=CellRescale(interval=10), seed=1)
    system = systems.water(shape=systems.SKEWED)
    simulation = simulate(system, physics, dynamics)
    simulation.run(55)
    assert abs(simulation.box.volume / system.box.volume - 1) > 1e-3
    fresh = simulate(replace(system, positions=simulation.positions, box=simulation.box), physics)
    assert simulation.energies().terms == pytest.approx(fresh.energies().terms, abs=0.05)


def test_atoms_without_a_box_may_fly_far(simulate):
    gas = replace(systems.argon(27, edge=3.0), box=None)
    gas = replace(gas, velocities=(gas.positions - gas.positions.mean(axis=0)) * 20)
    simulation = simulate(gas, NEUTRAL)
    result = simulation.run(2000)
    assert np.ptp(simulation.positions) > 150
    np.testing.assert_allclose(simulation.positions, gas.positions + 4 * gas.velocities, atol=2e-3)
    assert result.pressure is None


def test_noise_depends_on_the_seed_and_step_alone(simulate):
    system, physics = systems.stars(), replace(NEUTRAL, pair_list=PairList(radius=1.1, interval=10))

    def final_positions(seed, parts, threads):
        dynamics = Dynamics(thermostat=Langevin(300, 5), seed=seed, first_step=2**33)
        simulation = simulate(system, physics, dynamics, precision="double", threads=threads)
        for steps in parts:
            simulation.run(steps)
        return simulation.positions

    whole = final_positions(7, [60], 1)
    np.testing.assert_allclose(final_positions(7, [13, 0, 47], 3), whole, atol=1e-10)
    assert np.abs(final_positions(8, [60], 1) - whole).max() > 1e-3


def test_reporters_hear_of_each_step_once(simulate):
    class Recorder(Reporter):
        def __init__(self):
            self.frames, self.samples = [], []

        def frame_intervals(self):
            return [30, 45]

        def on_frame(self, frame):
            self.frames.append((frame.step, round(frame.time, 6)))

        def on_energies(self, energies):
            self.samples.append(energies.step)

    recorder = Recorder()
    simulation = simulate(systems.argon(), NEUTRAL, Dynamics(energy_interval=40, start_time=1.0))
    simulation.run(60, [recorder])
    result = simulation.run(65, [recorder])
    assert recorder.frames == [(s, round(1 + 0.002 * s, 6)) for s in (0, 30, 45, 60, 90, 120)]
    assert recorder.samples == [0, 40, 60, 80, 120, 125]
    assert series(result, "step").tolist() == [60, 80, 120, 125]


@pytest.mark.parametrize("frozen", [False, True])
def test_a_reporter_may_be_a_dataclass(simulate, frozen):
    @dataclass(frozen=frozen)
    class Recorder(Reporter):
        steps: list = field(default_factory=list, compare=False)

        def on_energies(self, energies):
            self.steps.append(energies.step)

    twins = [Recorder(), Recorder()]
    simulate(systems.argon(), NEUTRAL).run(5, twins)
    assert [twin.steps for twin in twins] == [[0, 5], [0, 5]]


def test_a_blow_up_names_the_atom_and_keeps_the_last_good_state(simulate):
    system = systems.argon()
    system = systems.replace_row(system, "positions", 17, system.positions[200] + 0.02)
    simulation = simulate(system, NEUTRAL)
    with pytest.raises(SimulationError, match=r"step 0: atom 18 would move"):
        simulation.run(50)
    assert simulation.step == 0
    np.testing.assert_array_equal(simulation.positions, system.positions)


def test_atoms_on_top_of_each_other_are_an_error(simulate):
    system = systems.argon()
    system = systems.replace_row(system, "positions", 17, system.positions[200])
    with pytest.raises(SimulationError, match="force on atom 18 is not finite"):
        simulate(system, NEUTRAL).energies()


def test_the_schedule_follows_the_absolute_step():
    intervals = {
        "search": 25,
        "prune": 7,
        "sample": 40,
        "barostat": 0,
        "after_barostat": 10,
        "gauge": 6,
    }
    for first in (0, 3, 24, 25, 2**40 + 11):
        for step, jobs in enumerate(Schedule(intervals).jobs(first, 70), first):
            assert jobs == Step(
                search=step % 25 == 0,
                prune=step % 25 % 7 == 0,
                sample=step % 40 == 0,
                after_barostat=step % 10 == 1,
                gauge=step % 6 == 5,
            )


def test_a_step_that_cannot_be_taken_has_no_kinetic_energy(simulate):
    system = systems.argon(27)
    clashing = systems.replace_row(system, "positions", 1, system.positions[0] + 0.05)
    energies = simulate(clashing, Nonbonded(LennardJones(0.9))).energies()
    assert 1e6 < energies.potential < np.inf
    assert np.isfinite(energies.virial).all()
    assert np.isnan([energies.kinetic, energies.temperature, energies.pressure]).all()


def test_the_list_is_planned_again_when_the_system_heats_up(simulate):
    """The lattice releases a lot of heat, and a thermostat at 0 K promises no motion at all."""
    system = replace(systems.water(), velocities=None)
    simulation = simulate(system, WATER, Dynamics(thermostat=Langevin(0, 1)))
    simulation.run(99)
    assert simulation.energies().temperature > 300
    aged = simulation.forces()
    simulation.positions = simulation.positions
    assert relative_error(aged, simulation.forces()) < 1e-5


def test_ctrl_c_waits_for_a_consistent_state(simulate, monkeypatch):
    simulation = simulate(systems.water(), WATER)
    expected, sums = simulation.forces(), simulation._engine.field.levels
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(sums, "read", lambda: signal.raise_signal(signal.SIGINT))
        simulation.forces()
    assert relative_error(simulation.forces(), expected) < 1e-5


@pytest.mark.parametrize(("at_the_end", "counted"), [(True, False), (False, True)])
def test_the_speed_counts_all_reports_but_the_closing_one(
    simulate, monkeypatch, at_the_end, counted
):
    class Slow(Reporter):
        clock = 0.0

        def on_progress(self, done, steps):
            self.clock += (done == steps) == at_the_end

    slow, simulation = Slow(), simulate(systems.water(), WATER)
    ticks = iter(np.arange(1, 10_000) * 1e-3)
    slow.frame_intervals = lambda: [1]
    clock = SimpleNamespace(perf_counter=lambda: 1e3 * slow.clock + next(ticks))
    monkeypatch.setattr("jostle.dynamics.run_loop.time", clock)
    assert (simulation.run(4, [slow]).us_per_step > 1e8) == counted


def test_a_new_box_gets_a_new_grid_and_a_refused_one_changes_nothing(simulate):
    system = systems.water()
    simulation = simulate(system, WATER)
    before = simulation.forces()
    with pytest.raises(InputError, match="too small"):
        simulation.box = Box([0.1] * 3)
    assert relative_error(simulation.forces(), before) < 1e-5
    simulation.box = Box(2 * system.box.vectors)
    fresh = simulate(replace(system, box=simulation.box), WATER)
    assert relative_error(simulation.forces(), fresh.forces()) < 1e-5


def test_a_time_step_in_femtoseconds_is_blamed(simulate):
    with pytest.raises(SimulationError, match="time step"):
        simulate(systems.argon(), NEUTRAL, Dynamics(2.0)).run(10)


def test_a_long_run_keeps_few_samples_but_averages_them_all(simulate, monkeypatch):
    every = simulate(systems.argon(), NEUTRAL, Dynamics(energy_interval=1)).run(101)
    monkeypatch.setattr(history, "_MOST_SAMPLES", 20)
    thinned = simulate(systems.argon(), NEUTRAL, Dynamics(energy_interval=1)).run(101)
    assert series(thinned, "step").tolist() == [*range(0, 101, 8), 101]
    assert thinned.temperature == pytest.approx(series(every, "temperature").mean(), rel=1e-5)

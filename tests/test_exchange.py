"""Replica exchange keeps each state's exact distribution, and a wrong rule would not."""

import json
from contextlib import chdir
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest

import ranks
import systems
from command_line import DECK, column, set_keywords
from ensembles import BAR, BOLTZMANN, assert_gamma
from jostle import (
    PME,
    Annealing,
    BerendsenBarostat,
    BondPotential,
    Box,
    CallbackForce,
    CellRescale,
    ConstantForce,
    Dynamics,
    ExternalPotential,
    InputError,
    Langevin,
    LangevinPiston,
    LennardJones,
    MultipleTimeSteps,
    Nonbonded,
    PairPotential,
    PositionRestraints,
    ReplicaExchange,
    Reporter,
    Rescale,
    VelocityRescale,
    load_deck,
)
from jostle.dynamics.stepper import Stepper
from jostle.jobs.windows import window_deck
from jostle.replicas.conditions import Conditions, conditions_of, require_interval, require_ladder
from jostle.replicas.decks import at_temperature, with_own_seeds
from jostle.replicas.ladder import Attempt, Ledger
from jostle.simulation import Simulation
from reference import relative_error
from springs import SPRINGS, write_springs

TEMPERATURES = (300, 420, 590)
NOTHING = Nonbonded()
WATER = Nonbonded(LennardJones(0.8), PME(0.8))


@pytest.fixture
def springs(tmp_path):
    with chdir(tmp_path):
        write_springs()
        set_keywords(comm_mode="none")  # or the temperature would count three freedoms too few
        yield load_deck("run.mdp", "topol.top", "conf.gro")


def exchange_of(simulate, decks, interval=10):
    simulations = [simulate(deck.system, deck.nonbonded, deck.dynamics) for deck in decks]
    return ReplicaExchange(simulations, interval)


def ladder_of(deck):
    return [at_temperature(with_own_seeds(deck, n), t) for n, t in enumerate(TEMPERATURES)]


def assert_springs(potentials, temperature):
    assert_gamma(potentials[20:], 1.5 * SPRINGS, BOLTZMANN * temperature)


def assert_temperatures(exchange, steps):
    """The samples come straight after each exchange, before the thermostat can mend anything."""
    for result, temperature in zip(exchange.run(steps), TEMPERATURES, strict=True):
        assert_springs([each.potential for each in result.energies], temperature)
        assert result.temperature == pytest.approx(temperature, rel=0.03), "kinetic"


@pytest.mark.parametrize("steps", [6000, pytest.param(30_000, marks=pytest.mark.slow)])
def test_each_temperature_keeps_its_distribution(simulate, springs, steps):
    exchange = exchange_of(simulate, ladder_of(springs))
    assert_temperatures(exchange, steps)
    # The mean of the Metropolis probability over the two exact distributions.
    cold, hot = np.random.default_rng(1).gamma(1.5 * SPRINGS, size=(2, 10**6))
    ratio = TEMPERATURES[1] / TEMPERATURES[0]
    exact = np.exp(np.minimum((1 - 1 / ratio) * (cold - ratio * hot), 0)).mean()
    assert exchange.acceptance == pytest.approx([exact] * 2, abs=3.7 * 0.5 / np.sqrt(steps / 20))


def test_accepting_everything_would_be_caught(simulate, springs, monkeypatch):
    monkeypatch.setattr(Conditions, "reduced", lambda *_: 0.0)
    results = exchange_of(simulate, ladder_of(springs)).run(2000)
    cold = np.mean([each.potential for each in results[0].energies[20:]])
    assert cold > 1.15 * 1.5 * SPRINGS * BOLTZMANN * 300


@pytest.mark.slow
def test_unscaled_velocities_would_be_caught(simulate, springs, monkeypatch):
    monkeypatch.setattr("jostle.replicas.ladder.sqrt", lambda _: 1.0)
    with pytest.raises(AssertionError):
        assert_temperatures(exchange_of(simulate, ladder_of(springs)), 6000)


@pytest.mark.slow
def test_velocity_verlet(simulate, springs):
    dynamics = replace(springs.dynamics, integrator="velocity-verlet")
    assert_temperatures(exchange_of(simulate, ladder_of(replace(springs, dynamics=dynamics))), 6000)


def test_each_window_keeps_its_distribution_across_ranks(springs):
    set_keywords(bonded_lambdas="0 0.15 0.35", nstenergy=10)
    options = ["--exchange-every", 10, "--steps", 5000, "--run-only", "--json"]
    done = ranks.launch_jostle(2, "free-energy", *DECK, *options)
    assert done.returncode == 0, done.stderr
    assert all(0.2 < each < 0.7 for each in json.loads(done.stdout)["exchanges"]["acceptance"])
    for number in range(3):
        assert_springs(column(f"run.{number:02}.csv", "potential (kJ/mol)"), 300)


@pytest.mark.slow
def test_ignoring_lambda_would_be_caught(simulate, springs, monkeypatch):
    monkeypatch.setattr(Conditions, "potential_in", lambda _, other, energies: energies.potential)
    results = exchange_of(simulate, [window_deck(springs, n) for n in range(3)]).run(5000)
    with pytest.raises(AssertionError):
        assert_springs([each.potential for each in results[0].energies], 300)


def assert_ideal_volumes(simulate, barostat):
    """An ideal gas has no energy, so pV alone decides."""
    states, simulations = [(300, 25), (312, 24)], []
    for seed, (temperature, pressure) in enumerate(states):
        dynamics = Dynamics(
            0.01,
            thermostat=Langevin(temperature, 10),
            barostat=replace(barostat, pressure=pressure),
            momentum_removal_interval=0,
            energy_interval=40,
            seed=seed,
        )
        simulations.append(simulate(systems.argon(216, 7.1, temperature), NOTHING, dynamics))
    results = ReplicaExchange(simulations, 40).run(16_000)
    for result, (temperature, pressure) in zip(results, states, strict=True):
        volumes = [each.volume for each in result.energies[10:]]
        assert_gamma(volumes, 217, BOLTZMANN * temperature * BAR / pressure)


RESCALING = CellRescale(25, 0.2, compressibility=0.04, interval=1)


@pytest.mark.slow
@pytest.mark.parametrize("barostat", [RESCALING, LangevinPiston(25, 0.3, 0.3)])
def test_each_pressure_keeps_its_distribution(simulate, barostat):
    assert_ideal_volumes(simulate, barostat)


@pytest.mark.slow
def test_leaving_out_pv_would_be_caught(simulate, monkeypatch):
    monkeypatch.setattr("jostle.replicas.conditions.BAR_PER_ENERGY_DENSITY", np.inf)
    with pytest.raises(AssertionError, match=r"^-?0\.0"):  # the mean is off
        assert_ideal_volumes(simulate, RESCALING)


def test_a_surface_tension_counts_with_the_area(simulate):
    gas = replace(systems.argon(27, 3.0), box=Box([3.0, 3.5, 4.0]))
    barostat = CellRescale(10, shape="semi-isotropic", surface_tension=50)
    dynamics = Dynamics(thermostat=Langevin(300), barostat=barostat)
    energies = simulate(gas, NOTHING, Dynamics()).energies()
    reduced = conditions_of(gas, NOTHING, dynamics).reduced(2.0, energies)
    assert reduced == pytest.approx((2 + (10 * 42 - 50 * 10.5) / BAR) / (BOLTZMANN * 300))


@pytest.mark.parametrize("stretch", [0.01, 0.2])
def test_taking_over_is_assigning_without_a_new_plan(simulate, monkeypatch, stretch):
    own, other = systems.water(), systems.strained(systems.water(seed=2), stretch * np.eye(3))
    dynamics = Dynamics(constrain_start=False)
    simulation, plans = simulate(own, WATER, dynamics), []
    simulation.run(10)
    monkeypatch.setattr(Stepper, "_plan", lambda *a, plan=Stepper._plan: plans.append(plan(*a)))
    simulation.take_over(other.positions, other.velocities, other.box)
    assert len(plans) == (stretch > 0.1)
    assert relative_error(simulation.forces(), simulate(other, WATER, dynamics).forces()) < 1e-4
    np.testing.assert_allclose(simulation.velocities, other.velocities, atol=1e-6)


def test_the_conserved_energy_does_not_jump(simulate, springs):
    decks = [
        replace(deck, dynamics=replace(deck.dynamics, timestep=0.002, thermostat=bath))
        for deck, bath in zip(ladder_of(springs), map(VelocityRescale, TEMPERATURES), strict=True)
    ]
    exchange = exchange_of(simulate, decks)
    for result in exchange.run(500):
        assert np.ptp([each.conserved for each in result.energies]) < 1
    assert min(exchange.acceptance) > 0.1


def test_runs_may_be_cut_anywhere(device, springs):
    def finish(*lengths):
        options = {"device": device, "threads": 1, "deterministic": True}
        exchange = exchange_of(lambda *each: Simulation(*each, **options), ladder_of(springs))
        for steps in lengths:
            exchange.run(steps)
        return exchange.walkers, exchange.acceptance, exchange.simulations[0].positions.tolist()

    assert finish(200) == finish(50, 0, 75, 75)


def test_an_error_in_one_replica_ends_the_run(simulate, springs):
    class Faulty(Reporter):
        def on_energies(self, energies):
            if energies.step == 50:
                raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError, match="in replica 1"):
        exchange_of(simulate, ladder_of(springs)).run(10**9, [[], [Faulty()], []])
    with pytest.raises(InputError, match="the same seed"):
        exchange_of(simulate, [springs, at_temperature(springs, 310)])


ON_RANKS = """
from mpi4py import MPI
from test_exchange import *

deck, world = load_deck("run.mdp", "topol.top", "conf.gro"), MPI.COMM_WORLD
options = {"device": "cpu", "threads": 1, "deterministic": True}
made = [Simulation(d.system, d.nonbonded, d.dynamics, **options) for d in ladder_of(deck) * 2]
alone = ReplicaExchange(made[:3], 10)
shared = ReplicaExchange(made[5:] if world.rank else made[3:5], 10, ranks=world)
for exchange in (alone, shared):
    exchange.run(200)
assert alone.acceptance == shared.acceptance and min(shared.acceptance) > 0
assert (made[2 * world.rank].positions == shared.simulations[0].positions).all()
"""


@pytest.mark.slow
def test_from_python_across_ranks(springs):
    Path("script.py").write_text(ON_RANKS)
    done = ranks.launch(2, "-m", "mpi4py", "script.py")
    assert done.returncode == 0, done.stderr


def test_round_trips():
    ledger = Ledger.empty(3)
    for lower, trips in [(0, 0), (1, 0), (1, 0), (0, 1), (0, 1)]:
        ledger.add([Attempt(lower, 1.0, True)])
        assert ledger.round_trips == trips
    assert ledger.attempts == ledger.accepted == [3, 2]


GAS, WARM = systems.argon(27, 3.0), Langevin(300)
PUSHED = GAS.with_forces(ConstantForce([0], [1, 0, 0]))
TIMED = GAS.with_forces(ExternalPotential(lambda x, y, z, time: x * time))


@pytest.mark.parametrize(
    ("system", "settings", "message"),
    [
        (GAS, {"thermostat": Rescale(300)}, "the Rescale thermostat"),
        (GAS, {"thermostat": Langevin(300, 0)}, "no thermostat"),
        (GAS, {"thermostat": Langevin(Annealing([0, 1], [300, 310]))}, "annealing"),
        (GAS, {"barostat": BerendsenBarostat()}, "Berendsen barostat"),
        (GAS, {"barostat": LangevinPiston(temperature=310)}, "a piston that is not"),
        (GAS, {"barostat": CellRescale([1, 1, 2], shape="flexible")}, "depends on direction"),
        (GAS, {"multiple_steps": MultipleTimeSteps(4)}, "a multiple of 4"),
        (PUSHED, {}, "drives the system"),
        (TIMED, {}, "drives the system"),
        (GAS.with_forces(CallbackForce(lambda t, x, box: -x)), {}, "the CallbackForce"),
        (GAS, {"timestep": 0.001}, "for the time step"),
        (GAS, {"barostat": CellRescale()}, "for the barostat"),
        (replace(GAS, charges=np.full(27, 0.1)), {}, "for the charges"),
        (replace(GAS, box=Box([3.1] * 3)), {}, "their boxes differ"),
    ],
)
def test_what_cannot_be_exchanged_is_named(system, settings, message):
    hot = conditions_of(GAS, NOTHING, Dynamics(thermostat=Langevin(330)))
    dynamics = Dynamics(**{"thermostat": WARM} | settings)
    with pytest.raises(InputError, match=message):
        require_interval(10, dynamics)
        require_ladder([conditions_of(system, NOTHING, dynamics), hot])


@dataclass
class Wells:
    wells: list

    def __call__(self, x, y, z):
        return sum(depth * (x - centre[0]) ** 2 for centre, depth in self.wells)


@pytest.mark.parametrize(
    "potential",
    [
        lambda at: ExternalPotential(Wells([((at, 1, 1), 2.0)])),
        lambda at: BondPotential(lambda r, k: k * (r - at) ** 2, [[0, 1]], parameters={"k": 9}),
        lambda at: ExternalPotential(lambda x, y, z: (x - at) ** 2 + y * z),
        lambda at: PairPotential(
            lambda r, a, b: a[0] * a[1] * b * np.exp(-r / at),
            1.0,
            per_atom={"a": np.ones(27)},
            per_type={"b": [[2.0]]},
        ),
    ],
)
def test_numbers_that_are_written_into_a_function_count(potential):
    def ladder(*places):
        return [
            conditions_of(GAS.with_forces(potential(at)), NOTHING, Dynamics(thermostat=bath))
            for at, bath in zip(places, (WARM, Langevin(330)), strict=True)
        ]

    require_ladder(ladder(0.4, 0.4))
    with pytest.raises(InputError, match="for the formula of custom"):
        require_ladder(ladder(0.4, 0.9))


def test_restraints_that_follow_the_box_need_the_same_first_box():
    held = GAS.with_forces(PositionRestraints([0], [[1, 1, 1]], 100, follow_box="all"))
    states = [
        conditions_of(system, NOTHING, Dynamics(thermostat=bath, barostat=CellRescale()))
        for system, bath in ((held, WARM), (replace(held, box=Box([3.1] * 3)), Langevin(330)))
    ]
    with pytest.raises(InputError, match="restraints are scaled"):
        require_ladder(states)


def test_boxes_may_differ_only_as_the_barostat_allows():
    def pair(shape, edges):
        return [
            conditions_of(
                replace(GAS, box=Box(box)),
                NOTHING,
                Dynamics(thermostat=WARM, barostat=CellRescale(pressure, shape=shape)),
            )
            for pressure, box in ((1, [3, 3, 3]), (2, edges))
        ]

    shapes = {"isotropic": [4, 4, 4], "semi-isotropic": [4, 4, 5], "constant-area": [3, 3, 5]}
    for shape, edges in shapes.items():
        require_ladder(pair(shape, edges))
        with pytest.raises(InputError, match="boxes differ"):
            require_ladder(pair(shape, [4, 5, 5]))

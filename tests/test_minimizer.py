"""Minimisation, against known minima, SciPy, and forces projected by dense algebra."""

import itertools
import signal
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize

import reference
import systems
from checks import assert_conserves
from jostle import (
    PME,
    ConstantForce,
    Dynamics,
    FixedAtoms,
    GeneralizedBorn,
    InputError,
    LennardJones,
    LennardJonesTable,
    Minimization,
    MultipleTimeSteps,
    Nonbonded,
    PairList,
    PositionRestraints,
    Reporter,
    SimulationError,
    SteeredPull,
    System,
    Terms,
)
from jostle.backends import open_backend
from jostle.backends.base import Arithmetic
from jostle.dynamics import networks
from jostle.dynamics.engine import Engine
from jostle.dynamics.minimizer.landscape import Landscape
from test_constraint_networks import SMALL, alkane, built

METHODS = ["steepest", "conjugate-gradient", "l-bfgs"]
NEUTRAL = Nonbonded(LennardJones(0.9))
WATER = Nonbonded(LennardJones(0.9), PME(0.9))


def cluster(jitter=0.01, positions=None):
    """A shaken icosahedron of 13 atoms with ε = 1, all well within the cutoff."""
    golden = (1 + 5**0.5) / 2
    corners = [
        np.roll([0, a, b * golden], turn)
        for a, b, turn in itertools.product((1, -1), (1, -1), range(3))
    ]
    shaken = np.vstack([[0, 0, 0], corners]) * 0.17
    shaken += np.random.default_rng(1).normal(0, jitter, (13, 3))
    return System(
        positions=shaken if positions is None else positions,
        masses=np.full(13, 40.0),
        charges=np.zeros(13),
        types=np.zeros(13, int),
        lennard_jones=LennardJonesTable.mixed(0.3, 1.0),
    )


def cluster_energy(flat):
    energy, forces = reference.lennard_jones(cluster(positions=flat.reshape(-1, 3)), 0.9)
    return energy, -forces.ravel()


def unshifted(energies):
    """Undo the shift of the cluster's 78 pairs."""
    return energies.potential + 78 * 4 * (3.0**-12 - 3.0**-6)


def all_constraints(system):
    waters = system.rigid_waters
    sides = [([0, 1], [0]), ([0, 2], [0]), ([1, 2], [1])]
    parts = [Terms(waters.atoms[:, ends], waters.parameters[:, column]) for ends, column in sides]
    held = Terms.joined([system.constraints, *parts])
    fixed = [] if system.fixed is None else system.fixed.atoms
    return held.select(~np.isin(held.atoms, fixed).all(axis=1))


def assert_is_as_reported(simulation, result, rounding=2e-6):
    """Check the constraints, the energy, and the largest force along the constraints."""
    system, positions, forces = simulation.system, simulation.positions, simulation.forces()
    held = all_constraints(system)
    rows = np.arange(len(held))
    bonds = simulation.box.nearest_image(np.diff(positions[held.atoms], axis=1)[:, 0])
    assert np.linalg.norm(bonds, axis=1) == pytest.approx(held.parameters[:, 0], rel=rounding)
    normals = np.zeros((len(held), len(system), 3))
    normals[rows, held.atoms[:, 0]], normals[rows, held.atoms[:, 1]] = -bonds, bonds
    if system.fixed is not None:
        normals[:, system.fixed.atoms] = forces[system.fixed.atoms] = 0
    normals = normals.reshape(len(held), forces.size)
    multipliers = np.linalg.solve(normals @ normals.T, normals @ forces.ravel())
    sizes = np.linalg.norm(forces - (multipliers @ normals).reshape(-1, 3), axis=1)
    margin = 0.01 * sizes.max() + 10 * rounding * np.abs(forces).max()
    assert result.largest_force == pytest.approx(sizes.max(), abs=margin)
    assert sizes[result.atom] == pytest.approx(sizes.max(), abs=margin)
    assert result.atom_name == system.describe_atom(result.atom)
    assert result.final.terms == pytest.approx(simulation.energies().terms, rel=5e-6, abs=1e-3)
    assert result.final.potential < result.initial.potential


@pytest.mark.parametrize("method", METHODS)
def test_thirteen_atoms_find_the_icosahedron(simulate, method):
    simulation = simulate(cluster(), NEUTRAL)
    result = simulation.minimize(Minimization(method, tolerance=0.5))
    assert result.converged and result.steps == simulation.step
    assert unshifted(result.final) == pytest.approx(-44.326801, abs=1e-3)
    assert np.linalg.norm(simulation.forces(), axis=1).max() == pytest.approx(
        result.largest_force, abs=2e-3
    )


@pytest.mark.parametrize(
    ("method", "theirs"), [("conjugate-gradient", "CG"), ("l-bfgs", "L-BFGS-B")]
)
def test_searches_match_scipy_in_minimum_and_effort(simulate, method, theirs):
    options = {"gtol": 1e-5} | ({"ftol": 0} if theirs != "CG" else {})
    start = cluster().positions.ravel()
    expected = minimize(cluster_energy, start, jac=True, method=theirs, options=options)
    simulation = simulate(cluster(), NEUTRAL, precision="double")
    result = simulation.minimize(Minimization(method, tolerance=1e-5))
    assert result.converged and result.evaluations < 1.5 * expected.nfev
    assert cluster_energy(simulation.positions)[0] == pytest.approx(expected.fun, abs=1e-10)
    assert unshifted(result.final) == pytest.approx(-44.326801, abs=1e-6)


def test_steepest_descent_follows_gromacs_rule(simulate):
    positions, move, falls = cluster().positions.ravel(), 0.02, 0
    energy, slopes = cluster_energy(positions)
    for _ in range(20):
        trial = positions - move * slopes / np.linalg.norm(slopes.reshape(-1, 3), axis=1).max()
        if cluster_energy(trial)[0] < energy:
            positions, (energy, slopes), move = trial, cluster_energy(trial), 1.2 * move
            falls += 1
        else:
            move /= 2
    assert 5 < falls < 18
    simulation = simulate(cluster(), NEUTRAL, precision="double")
    result = simulation.minimize(Minimization("steepest", steps=20, tolerance=0, first_move=0.02))
    assert (result.reason, result.steps) == ("out of steps", 20)
    assert simulation.positions.ravel() == pytest.approx(positions, abs=1e-10)


@pytest.mark.parametrize("method", METHODS)
def test_the_end_of_progress(simulate, method):
    simulation = simulate(cluster(), NEUTRAL, Dynamics(energy_interval=10**6))
    first = simulation.minimize(Minimization(method, tolerance=1e-12))
    assert first.reason == "no progress" and "no further progress" in str(first)
    assert first.steps < 1000
    again = simulation.minimize(Minimization(method, steps=10**7, tolerance=0))
    assert (again.reason, again.steps) == ("no progress", 10**7) and again.evaluations < 2000
    assert again.final.potential <= again.initial.potential


def test_nothing_to_do(simulate):
    simulation = simulate(cluster(), NEUTRAL)
    assert simulation.minimize(Minimization(steps=0)).reason == "out of steps"
    assert simulation.minimize(Minimization(tolerance=1e6)).converged
    assert simulation.step == 0 and np.array_equal(simulation.positions, cluster().positions)
    simulation.positions = 20 * cluster().positions
    assert simulation.minimize(Minimization(steps=5, tolerance=0)).largest_force == 0


def overlapping_water(distance):
    """Water with one molecule turned, and its oxygen put `distance` from another's."""
    water = systems.water()
    positions = water.positions.copy()
    positions[30:33] += positions[60] - positions[30] + [distance, 0, 0]
    return replace(water, positions=positions)


def oxygen_gap(positions):
    return np.linalg.norm(positions[30] - positions[60])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("distance", [0.03, 1e-4, 0])
def test_overlapping_oxygens_part(simulate, caplog, method, distance):
    dynamics = Dynamics(0.001, seed=1, energy_interval=5)
    simulation = simulate(replace(overlapping_water(distance), velocities=None), WATER, dynamics)
    result = simulation.minimize(Minimization(method, tolerance=1000))
    assert result.converged and oxygen_gap(simulation.positions) > 0.24
    assert ("6 atoms were nudged" in caplog.text) == (distance < 0.03)
    assert_conserves(simulation, 20, lambda sample: sample.kinetic, share=0.02)


def test_an_overflow_of_fixed_point_sums_is_no_force(device, caplog):
    positions = cluster().positions.copy()
    positions[2] = positions[1] + [0.03, 0, 0]
    ends = []
    for _ in range(2):
        backend = open_backend(device, 2, Arithmetic(fixed_point=True))
        engine = Engine(backend, cluster(positions=positions), NEUTRAL, Dynamics(seed=1))
        descent = engine.descent(Minimization(tolerance=1), deterministic=True)
        result = descent.run([], 0, lambda _: None, lambda: None)
        ends.append(engine.positions())
        energy, slopes = cluster_energy(ends[-1])
        assert result.converged and energy < -30 and np.abs(slopes).max() < 1.01
    assert "the force on atom 2 was not finite. 2 atoms were nudged" in caplog.text
    assert np.array_equal(*ends)


def test_a_heap_of_atoms_spreads_out(simulate):
    simulation = simulate(cluster(positions=np.zeros((13, 3))), NEUTRAL, Dynamics(seed=1))
    result = simulation.minimize(Minimization(tolerance=1))
    assert result.converged and result.final.potential < -20


def test_fixed_atoms_that_coincide_are_refused(simulate):
    positions = cluster().positions.copy()
    positions[1] = positions[2]
    system = replace(cluster(positions=positions), fixed=FixedAtoms([1, 2], interact=True))
    simulation = simulate(system, NEUTRAL)
    with pytest.raises(SimulationError, match="the force on atom 2 is not finite"):
        simulation.minimize()
    assert np.array_equal(simulation.positions, positions)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", ["water", "stars", "networks"])
def test_constraints(simulate, method, name):
    system = {"water": systems.water, "stars": systems.stars}.get(name, lambda: built(SMALL * 4))()
    simulation = simulate(system, WATER if name == "water" else NEUTRAL)
    result = simulation.minimize(Minimization(method, steps=30, tolerance=0))
    assert_is_as_reported(simulation, result)


def test_a_network_in_patches_deepens_its_halos(simulate, monkeypatch):
    monkeypatch.setattr(networks, "_PATCH_SIZES", (16, 16))
    monkeypatch.setattr(networks, "_FIRST_DEPTHS", (1, 1))
    system = built([alkane(48)], (8.0, 3.0, 3.0))
    simulation = simulate(system, NEUTRAL, Dynamics(constrain_start=False))
    for steps in (1, 60):
        result = simulation.minimize(Minimization(steps=steps, tolerance=0))
        assert_is_as_reported(simulation, result, rounding=4e-6)


def test_fixed_atoms_stay(simulate):
    system = built(SMALL * 4)
    system = replace(system, fixed=FixedAtoms(np.unique(system.constraints.atoms[::9, 0])))
    simulation = simulate(system, NEUTRAL)
    before = simulation.positions[system.fixed.atoms]
    result = simulation.minimize(Minimization(steps=40, tolerance=0))
    assert np.array_equal(simulation.positions[system.fixed.atoms], before)
    assert_is_as_reported(simulation, result)


@pytest.mark.parametrize(
    "name", ["water", "networks", pytest.param("held", marks=pytest.mark.slow)]
)
def test_the_virial_holds_the_constraints(simulate, name):
    """With equal masses and at rest, dynamics finds the same constraint forces."""
    system = systems.water() if name == "water" else built(SMALL * 4)
    system = replace(system, masses=np.full(len(system), 10.0), velocities=None)
    if name == "held":
        system = replace(
            system, fixed=FixedAtoms(np.arange(0, len(system), 7), holding_virial=True)
        )
    physics = WATER if name == "water" else NEUTRAL
    simulation = simulate(system, physics, Dynamics(1e-4), precision="double")
    found = simulation.minimize(Minimization(steps=10, tolerance=0)).final.virial
    expected = simulation.energies().virial
    assert found == pytest.approx(expected, abs=1e-4 * np.abs(expected).max())


def test_multiple_time_steps_use_the_true_forces(simulate):
    steps = MultipleTimeSteps(4, short_range=2)
    simulation = simulate(systems.water(), WATER, Dynamics(0.0005, multiple_steps=steps))
    assert_is_as_reported(simulation, simulation.minimize(Minimization(steps=21, tolerance=0)))


def test_virtual_sites(simulate):
    simulation = simulate(systems.with_sites()[0], WATER)
    result = simulation.minimize(Minimization(steps=15, tolerance=0))
    assert_is_as_reported(simulation, result)
    left = simulation.positions
    simulation.positions = left
    assert simulation.positions == pytest.approx(left, abs=1e-7)


def test_implicit_solvent(simulate):
    system = replace(systems.gentle(), box=None, born_radii=np.full(135, 0.15))
    system = replace(system, born_screening=np.full(135, 0.8), charges=0.3 * system.charges)
    simulation = simulate(system, Nonbonded(solvent=GeneralizedBorn(np.inf)))
    result = simulation.minimize(Minimization(tolerance=1))
    assert result.converged
    assert np.linalg.norm(simulation.forces(), axis=1).max() < 1.05


@pytest.mark.parametrize("method", METHODS)
def test_added_forces(simulate, method):
    """A push drags one atom out of the frame. The pull's spring stays where it is at the start."""
    positions = 20 * cluster().positions
    system = cluster(positions=positions).with_forces(
        PositionRestraints([0], positions[0], 100),
        ConstantForce([0], [300, 0, 0]),
        SteeredPull([5], [0, 1, 0], stiffness=100, speed=2),
    )
    simulation = simulate(system, NEUTRAL, Dynamics(first_step=100))
    assert simulation.minimize(Minimization(method, tolerance=0.5)).converged
    moved = simulation.positions - positions
    assert moved[[0, 5]] == pytest.approx(np.array([[3, 0, 0], [0, 0.4, 0]]), abs=0.006)


@pytest.mark.parametrize("radius", [None, 0.9, 0.95])
def test_no_pair_is_missed(simulate, radius):
    """Restraints draw a gas together, so that the lists must be renewed, and must grow."""
    gas = systems.argon(125, edge=6.0)
    pull = PositionRestraints(np.arange(125), np.full(3, 3.0), 20)
    lists = PairList() if radius is None else PairList(radius=radius, interval=10)
    simulation = simulate(
        gas.with_forces(pull), replace(NEUTRAL, pair_list=lists), Dynamics(energy_interval=1)
    )
    watcher = Watcher(1)
    simulation.minimize(Minimization(steps=200, tolerance=0), [watcher])
    shift = 4 * 0.996 * ((0.34 / 0.9) ** 12 - (0.34 / 0.9) ** 6)
    for frame, energies in zip(watcher.frames, watcher.energies, strict=True):
        first, second = frame.positions[np.array(np.triu_indices(125, 1))]
        distances = np.linalg.norm(gas.box.nearest_image(first - second), axis=1)
        powers = (0.34 / distances[distances < 0.9]) ** 6
        expected = (4 * 0.996 * (powers**2 - powers) - shift).sum()
        found = energies.potential - energies.terms[pull.name]
        assert found == pytest.approx(expected, abs=2e-3)
    assert len(powers) > 1500


class Watcher(Reporter):
    def __init__(self, interval):
        self.interval, self.frames, self.energies, self.progress = interval, [], [], []

    def frame_intervals(self):
        return [self.interval]

    def wants_forces(self, step):
        return step % 14 == 0

    def on_frame(self, frame):
        self.frames.append(frame)

    def on_energies(self, energies):
        self.energies.append(energies)

    def on_progress(self, done, steps):
        self.progress.append((done, steps))


@pytest.mark.parametrize("method", METHODS)
def test_reports(simulate, method):
    simulation = simulate(systems.water(), WATER, Dynamics(energy_interval=10, first_step=3))
    start, velocities, watcher = simulation.positions, simulation.velocities, Watcher(7)
    settings = Minimization(method, steps=22, tolerance=0)
    result = simulation.minimize(settings, [watcher])
    assert [sample.step for sample in watcher.energies] == [3, 10, 20, 25]
    assert [frame.step for frame in watcher.frames] == [7, 14, 21]
    assert watcher.progress[-1] == (22, 22)
    assert {sample.kinetic for sample in watcher.energies} == {0}
    assert np.all(np.diff([sample.potential for sample in watcher.energies]) < 0)
    assert np.array_equal(simulation.velocities, velocities)

    simulation.positions = start
    unwatched = simulation.minimize(settings)
    assert unwatched.final.potential == pytest.approx(result.final.potential, abs=1)


def test_velocity_verlet_keeps_its_velocities_through_frames_and_checkpoints(simulate):
    system = cluster(0.03).with_temperature(100, 1)
    simulation = simulate(system, NEUTRAL, Dynamics(integrator="velocity-verlet"))
    watcher, states = Watcher(2), []
    watcher.on_energies = lambda _: states.append(simulation.state())
    simulation.minimize(Minimization(steps=15, tolerance=0), [watcher])
    assert [state.step for state in states] == [0, 15]
    assert np.array_equal(states[-1].positions, simulation.positions)
    for velocities in (simulation.velocities, *(frame.velocities for frame in watcher.frames)):
        assert velocities == pytest.approx(system.velocities, abs=1e-5)


def test_an_interrupt_leaves_the_lowest_point(simulate, monkeypatch):
    evaluate, lowest = Landscape.evaluate, []

    def interrupted(landscape, *lengths):
        trial = evaluate(landscape, *lengths)
        lowest.append(trial.energy)
        if len(lowest) == 2:
            signal.raise_signal(signal.SIGINT)
        return trial

    monkeypatch.setattr(Landscape, "evaluate", interrupted)
    simulation = simulate(cluster(), NEUTRAL, Dynamics(energy_interval=1))
    with pytest.raises(KeyboardInterrupt):
        simulation.minimize(Minimization("steepest", first_move=0.1))
    assert lowest[1] > lowest[0] and simulation.step == 1
    assert simulation.energies().potential == pytest.approx(lowest[0], abs=1e-4)


@pytest.mark.parametrize(
    "wrong",
    [{"method": "cg"}, {"steps": -1}, {"steps": 1.5}, {"tolerance": np.nan}, {"history": 101}],
)
def test_bad_settings(wrong):
    with pytest.raises(InputError):
        Minimization(**wrong)


@pytest.mark.parametrize("shape", ["water", "network"])
def test_an_unconstrained_start_is_kept_until_the_first_move(simulate, monkeypatch, shape):
    monkeypatch.setattr(networks, "_PATCH_SIZES", (8, 8))
    system = systems.water() if shape == "water" else built([alkane(12)])
    offsets = np.random.default_rng(2).normal(0, 0.002, system.positions.shape)
    system = replace(system, positions=system.positions + offsets)
    physics = WATER if shape == "water" else NEUTRAL
    simulation = simulate(system, physics, Dynamics(constrain_start=False))
    start, potential = simulation.positions, simulation.energies().potential
    result = simulation.minimize(Minimization("steepest", steps=0, constrain_start=False))
    np.testing.assert_array_equal(simulation.positions, start)
    assert result.initial.potential == pytest.approx(potential, rel=1e-5, abs=1e-3)
    result = simulation.minimize(
        Minimization("steepest", steps=20, tolerance=0, constrain_start=False)
    )
    assert result.final.potential < potential
    table = system.rigid_waters if shape == "water" else system.constraints
    arms = np.diff(simulation.positions[table.atoms[:, :2]], axis=1)[:, 0]
    lengths = np.linalg.norm(system.box.nearest_image(arms), axis=1)
    np.testing.assert_allclose(lengths, table.parameters[:, 0], rtol=1e-4)

"""Constraints that form chains, rings and crowds, against a dense solver and against physics."""

from dataclasses import replace

import numpy as np
import pytest

import systems
from jostle import (
    PME,
    Box,
    CellRescale,
    Dynamics,
    FixedAtoms,
    InputError,
    Langevin,
    LennardJones,
    LennardJonesTable,
    MultipleTimeSteps,
    Nonbonded,
    PairList,
    SimulationError,
    System,
    Terms,
    VelocityRescale,
)
from jostle.dynamics import networks

BOLTZMANN, BAR = 0.0083144626, 16.60539
NEUTRAL = Nonbonded(LennardJones(0.9))
WATER = Nonbonded(LennardJones(0.9), PME(0.9))
TOLERANCES = {"mixed": 2e-6, "double": 1e-11}

# Points, masses and constrained pairs.
TRIANGLE = ([[0, 0, 0], [0.27, 0, 0], [0.135, 0.234, 0]], [36] * 3, [[0, 1], [0, 2], [1, 2]])
HINGE = (  # two obtuse triangles, as in coarse-grained cholesterol
    [[0, 0, 0], [0.6, 0, 0], [0.2, 0.12, 0], [0.35, -0.1, 0.1]],
    [72, 72, 36, 36],
    [[0, 1], [0, 2], [1, 2], [0, 3], [1, 3]],
)
DUMMIES = ([[0, 0, 0], [0.17, 0.04, 0], [0.17, -0.04, 0]], [13, 7.5, 7.5], TRIANGLE[2])
RING = (
    [[0.14 * np.cos(k * np.pi / 3), 0.14 * np.sin(k * np.pi / 3), 0] for k in range(6)],
    [13] * 6,
    [[k, (k + 1) % 6] for k in range(6)],
)
CROWD = (
    np.vstack([np.zeros(3), 0.15 * np.eye(3), -0.15 * np.eye(3)]),
    [32] + [19] * 6,
    [[0, k] for k in range(1, 7)],
)
STAR = ([[0, 0, 0], [0.1, 0, 0], [0, 0.1, 0]], [14, 1, 1], [[0, 1], [0, 2]])
SMALL = [TRIANGLE, HINGE, DUMMIES, RING, CROWD, STAR]


def alkane(carbons, periodic=False):
    """A zigzag along x that advances 0.125 nm with each CH2."""
    along, side = np.arange(carbons), (-1.0) ** np.arange(carbons)
    rows = [(0.044, 0), (0.107, 0.089), (0.107, -0.089)]
    points = np.vstack([np.column_stack([0.125 * along, y * side, z + 0 * side]) for y, z in rows])
    pairs = [[k, (k + 1) % carbons] for k in range(carbons - 1 + periodic)]
    pairs += [[k % carbons, k] for k in range(carbons, 3 * carbons)]
    return points, np.repeat([12.0, 1.0, 1.0], carbons), pairs


def built(shapes, edges=(3.0, 3.0, 3.0), epsilon=0.3, seed=1):
    """Put the shapes on a lattice in a skewed box, with their atoms wrapped and scrambled."""
    generator = np.random.default_rng(seed)
    box = Box(systems.SKEWED * np.array(edges)[:, None])
    places = systems.lattice(len(shapes), box.vectors, generator, 0.01)
    positions = np.vstack([shape[0] + place for shape, place in zip(shapes, places, strict=True)])
    starts = np.cumsum([0] + [len(shape[1]) for shape in shapes])
    pairs = np.vstack([shape[2] + start for shape, start in zip(shapes, starts, strict=False)])
    positions -= np.floor(positions @ np.linalg.inv(box.vectors)) @ box.vectors
    order = generator.permutation(len(positions))
    positions, pairs = positions[order], np.argsort(order)[pairs]
    system = System(
        positions=positions,
        masses=np.concatenate([shape[1] for shape in shapes])[order],
        charges=np.zeros(len(order)),
        types=np.zeros(len(order), int),
        lennard_jones=LennardJonesTable.mixed(0.13, epsilon),
        box=box,
        exclusions=pairs,
        constraints=Terms(pairs, np.linalg.norm(bonds(positions, pairs, box), axis=1)[:, None]),
    )
    return system.with_temperature(300, seed)


def mixture(**options):
    """Every small shape, and a chain that is joined to its own image."""
    return built([alkane(48, periodic=True)], (6.0, 3.0, 3.0), **options), built(SMALL * 2)


def bonds(positions, pairs, box):
    return box.nearest_image(positions[pairs[:, 1]] - positions[pairs[:, 0]])


def length_error(simulation):
    constraints = simulation.system.constraints
    found = np.linalg.norm(bonds(simulation.positions, constraints.atoms, simulation.box), axis=1)
    return np.abs(found / constraints.parameters[:, 0] - 1).max()


def shake(system, positions, moves):
    """Return the corrections to `moves`, and each constraint's mass × correction, by Newton."""
    pairs, lengths = system.constraints.atoms, system.constraints.parameters[:, 0]
    signs = np.zeros((len(pairs), len(system)))
    signs[np.arange(len(pairs))[:, None], pairs] = -1, 1
    response = signs.T / system.masses[:, None]
    if system.fixed is not None:
        response[system.fixed.atoms] = 0
    arms, multipliers = bonds(positions, pairs, system.box), np.zeros(len(pairs))
    for _ in range(12):
        corrections = response @ (multipliers[:, None] * arms)
        now = arms + signs @ (moves + corrections)
        slopes = 2 * (signs @ response) * (now @ arms.T)
        multipliers += np.linalg.solve(slopes, lengths**2 - (now**2).sum(axis=1))
    return corrections, multipliers[:, None] * arms


def unconstrained(simulate, system, physics, **options):
    """Return the forces and the virial of everything but the constraints and the fixed atoms."""
    free = replace(system, constraints=Terms.empty(2, 1), fixed=None)
    simulation = simulate(free, physics, **options)
    return simulation.forces(), simulation.energies().virial


def series(result, name):
    return np.array([getattr(sample, name) for sample in result.energies])


@pytest.fixture(autouse=True)
def small_patches(monkeypatch):
    """Cut even these short chains."""
    monkeypatch.setattr(networks, "_PATCH_SIZES", (24, 24))


@pytest.mark.parametrize("precision", ["mixed", "double"])
@pytest.mark.parametrize("system", mixture(), ids=["periodic chain", "small shapes"])
def test_a_step_matches_a_dense_solver(simulate, system, precision):
    dynamics, tolerance = Dynamics(momentum_removal_interval=0), TOLERANCES[precision]
    simulation = simulate(system, NEUTRAL, dynamics, precision=precision, threads=2)
    positions, before = simulation.positions, simulation.velocities
    forces, virial = unconstrained(simulate, system, NEUTRAL, precision=precision)
    moves = 0.002 * (before + 0.002 * forces / system.masses[:, None])
    corrections, pulls = shake(system, positions, moves)
    after = (moves + corrections) / 0.002
    held = -bonds(positions, system.constraints.atoms, system.box).T @ pulls / (2 * 0.002**2)

    measured = simulation.energies()
    np.testing.assert_array_equal(simulation.positions, positions)
    # A relative error in a length makes one of about m·L²/dt² times as much in the virial.
    scale = system.masses.max() * system.constraints.parameters.max() ** 2 / 0.002**2
    np.testing.assert_allclose(measured.virial - virial, held, 0, 0.1 * tolerance * scale)
    kinetic = system.masses @ (before**2 + after**2).sum(axis=1) / 4
    assert measured.kinetic == pytest.approx(kinetic, rel=10 * tolerance)
    freedom = 3 * len(system) - len(system.constraints)
    assert measured.temperature == pytest.approx(2 * kinetic / (BOLTZMANN * freedom), rel=1e-5)
    simulation.run(1)
    np.testing.assert_allclose(simulation.positions, positions + 0.002 * after, 0, 0.2 * tolerance)
    np.testing.assert_allclose(simulation.velocities, after, 0, 100 * tolerance)


def test_the_start_is_constrained_however_thin_the_first_halo(simulate, monkeypatch):
    monkeypatch.setattr(networks, "_FIRST_DEPTHS", (1, 1))
    system = mixture()[0]
    rough = system.positions + np.random.default_rng(2).normal(0, 0.002, (len(system), 3))
    simulation = simulate(replace(system, positions=rough), NEUTRAL, precision="double")
    positions = rough + shake(system, rough, 0 * rough)[0]
    velocities = system.velocities - shake(system, positions, -0.002 * system.velocities)[0] / 0.002
    np.testing.assert_allclose(simulation.positions, positions, 0, 1e-11)
    np.testing.assert_allclose(simulation.velocities, velocities, 0, 1e-8)


@pytest.mark.parametrize("deepest", [100, 2], ids=["deeper", "whole"])
def test_steps_with_too_thin_a_halo_are_replayed(simulate, monkeypatch, deepest):
    system, dynamics = mixture()[0], Dynamics(constrain_start=False)
    system = replace(system, velocities=simulate(system, NEUTRAL).velocities)
    expected = simulate(system, NEUTRAL, dynamics, precision="double")
    expected.run(20)
    monkeypatch.setattr(networks, "_FIRST_DEPTHS", (1, 1))
    monkeypatch.setattr(networks, "_DEEPEST", deepest)
    thin = simulate(system, NEUTRAL, dynamics, precision="double")
    thin.run(20)
    np.testing.assert_allclose(thin.positions, expected.positions, 0, 1e-9)
    assert length_error(thin) < TOLERANCES["double"]


@pytest.mark.parametrize("precision", ["mixed", "double"])
@pytest.mark.parametrize("system", mixture(), ids=["periodic chain", "small shapes"])
def test_energy_and_lengths_hold(simulate, system, precision):
    simulation = simulate(
        system, NEUTRAL, Dynamics(0.0005, energy_interval=20), precision=precision
    )
    result = simulation.run(2000)
    assert np.ptp(series(result, "conserved")) < 3e-3 * series(result, "kinetic").mean()
    assert length_error(simulation) < TOLERANCES[precision]


@pytest.mark.parametrize("seed", range(3))
def test_constraints_under_tension_hold_in_mixed_precision(simulate, seed):
    """Compressed springs from the centre push each bead about a bond's length in one step."""
    generator = np.random.default_rng(seed)
    points = np.array([[0, 0.22, 0], [-0.23, 0, 0], [0.24, 0, 0], [0, -0.26, 0]])
    points[:, :2] += generator.normal(0, 0.01, (4, 2))
    system = built([(points, [45] * 4, [[0, 1], [0, 2], [1, 2], [1, 3], [2, 3]])], epsilon=0)
    pairs, lengths = system.constraints.atoms, system.constraints.parameters
    springs = Terms(pairs, np.column_stack([lengths + 1, generator.uniform(1e4, 1.8e4, 5)]))
    simulation = simulate(replace(system, bonded={"bond": springs}), NEUTRAL, Dynamics(0.02))
    kinetic = series(simulation.run(2000), "kinetic")
    assert length_error(simulation) < 1e-5
    assert np.ptp(kinetic[1:]) < 0.05 * kinetic[1]


def test_langevin_shares_the_energy_equally(simulate):
    """Each atom's mean kinetic energy follows from the projection on to the constraints."""
    system = built([TRIANGLE, HINGE, DUMMIES, alkane(20)], epsilon=0)
    dynamics = Dynamics(0.001, thermostat=Langevin(300, 100), momentum_removal_interval=0, seed=3)
    simulation, found, expected = simulate(system, NEUTRAL, dynamics), [], []
    pairs, rows = system.constraints.atoms, np.arange(len(system.constraints))[:, None]
    for _ in range(600):
        simulation._engine.advance(20)
        normals = np.zeros((len(pairs), len(system), 3))
        normals[rows, pairs] = bonds(simulation.positions, pairs, system.box)[:, None] * [[-1], [1]]
        basis = np.linalg.qr((normals / np.sqrt(system.masses)[:, None]).reshape(len(pairs), -1).T)
        expected.append(3 - (basis[0] ** 2).reshape(len(system), -1).sum(axis=1))
        found.append(system.masses * (simulation.velocities**2).sum(axis=1) / (BOLTZMANN * 300))
    assert np.sum(found) == pytest.approx(np.sum(expected), rel=0.02)
    np.testing.assert_allclose(np.mean(found, axis=0), np.mean(expected, axis=0), rtol=0.15)
    assert length_error(simulation) < TOLERANCES["mixed"]


def as_triangles(system):
    waters, sides = system.rigid_waters, [[0, 1], [0, 2], [1, 2]]
    pairs, lengths = waters.atoms[:, sides].reshape(-1, 2), waters.parameters[:, [0, 0, 1]]
    constraints = Terms(pairs, lengths.reshape(-1, 1))
    return replace(system, constraints=constraints, rigid_waters=Terms.empty(3, 2))


@pytest.mark.parametrize(
    "settings",
    [
        {"thermostat": VelocityRescale(300, 0.01), "barostat": CellRescale(interval=3)},
        {"thermostat": Langevin(300, 20), "multiple_steps": MultipleTimeSteps(2)},
    ],
    ids=["barostat", "impulses"],
)
def test_triangles_move_as_rigid_waters_do(simulate, settings):
    system = systems.water(125)
    system = replace(system, velocities=system.velocities + 0.1)
    dynamics = Dynamics(0.001, energy_interval=1, momentum_removal_interval=5, seed=1, **settings)
    physics = replace(WATER, pair_list=PairList(radius=1.0, interval=5))
    settled, solved = (
        simulate(each, physics, dynamics, precision="double")
        for each in (system, as_triangles(system))
    )
    expected, found = settled.run(12), solved.run(12)
    for name in ("virial", "temperature", "volume"):
        np.testing.assert_allclose(series(found, name), series(expected, name), 1e-7, 1e-4)
    np.testing.assert_allclose(solved.positions, settled.positions, 0, 1e-9)
    np.testing.assert_allclose(solved.velocities, settled.velocities, 0, 1e-7)


@pytest.mark.parametrize("system", mixture(), ids=["periodic chain", "small shapes"])
def test_the_barostat_does_the_work_of_the_measured_pressure(simulate, system):
    """One scaling, with no time to move in, must leave the conserved energy alone."""

    def step(barostat):
        thermostat = VelocityRescale(0, 1e9, interval=1000)
        dynamics = Dynamics(
            1e-5, thermostat=thermostat, barostat=barostat, momentum_removal_interval=0, seed=1
        )
        simulation = simulate(system, NEUTRAL, dynamics, precision="double")
        result = simulation.run(1)
        assert length_error(simulation) < TOLERANCES["double"]
        return result.energies[-1]

    plain, scaled = step(None), step(CellRescale(1e4, 0.03, interval=1))
    assert scaled.volume < (1 - 1e-4) * plain.volume
    assert abs(scaled.conserved - plain.conserved) < 0.01 * abs(scaled.total - plain.total)


def test_fixed_atoms_hold_a_network(simulate):
    system = built([alkane(20), TRIANGLE, HINGE], (8.0, 3.0, 3.0))
    fixed = [*np.flatnonzero(system.masses == 12)[:1], *np.flatnonzero(system.masses == 72)[:1]]
    forces, virial = unconstrained(simulate, system, NEUTRAL, precision="double")
    system = replace(system, fixed=FixedAtoms(fixed, interact=True))
    simulation = simulate(
        system, NEUTRAL, Dynamics(momentum_removal_interval=0), precision="double"
    )
    moves = 0.002 * (simulation.velocities + 0.002 * forces / system.masses[:, None])
    moves[fixed] = 0
    corrections, pulls = shake(system, system.positions, moves)
    pairs, pulls = system.constraints.atoms, pulls / 0.002**2
    np.add.at(forces, pairs, pulls[:, None] * [[-1], [1]])
    moments = bonds(system.positions, pairs, system.box).T @ pulls
    moments -= system.positions[fixed].T @ forces[fixed]
    np.testing.assert_allclose(simulation.energies().virial - virial, -moments / 2, 0, 1e-4)
    simulation.run(1)
    expected = system.positions + moves + corrections
    np.testing.assert_allclose(simulation.positions, expected, 0, 1e-11)


def test_a_water_turns_about_its_one_fixed_atom(simulate):
    system = replace(systems.water(125), fixed=FixedAtoms([0, 4], interact=True))
    coupling = {"thermostat": VelocityRescale(300), "barostat": CellRescale(interval=5)}
    simulation = simulate(system, NEUTRAL, Dynamics(seed=1, **coupling), precision="double")
    simulation.run(50)
    positions = simulation.positions[:6]
    np.testing.assert_allclose(positions[[0, 4]], system.positions[[0, 4]], 0, 1e-14)
    assert np.linalg.norm(positions - system.positions[:6], axis=1)[[1, 2, 3, 5]].min() > 1e-3
    sides = np.linalg.norm(positions - positions[[1, 2, 0, 4, 5, 3]], axis=1)
    np.testing.assert_allclose(sides, [0.1, 0.163298, 0.1] * 2, TOLERANCES["double"])


def test_a_deterministic_run_repeats(simulate):
    def final_positions():
        simulation = simulate(mixture()[0], NEUTRAL, deterministic=True, threads=2)
        simulation.run(50)
        return simulation.positions

    np.testing.assert_array_equal(final_positions(), final_positions())


def test_a_failure_names_an_atom_and_keeps_the_last_good_state(simulate):
    system = mixture()[0]
    simulation, atom = simulate(system, NEUTRAL), int(system.masses.argmin())
    positions = simulation.positions
    for speed, cause in [
        (100, r"the constraints of atom \d+ cannot"),
        (1e4, f"atom {atom + 1} would"),
    ]:
        velocities = np.zeros((len(system), 3))
        velocities[atom, 0] = speed
        simulation.velocities = velocities
        with pytest.raises(SimulationError, match=f"step 0: {cause}"):
            simulation.run(10)
        np.testing.assert_array_equal(simulation.positions, positions)


@pytest.mark.parametrize(
    ("pairs", "lengths", "message"),
    [
        ([[0, 1], [0, 2], [1, 2]], [0.27, 0.27, 0.55], r"constraints of atom \d cannot be"),
        ([[0, 1], [1, 0]], [0.27, 0.28], "atom 1 to atom 2 is constrained to both 0.27 and 0.28"),
    ],
)
def test_impossible_constraints_are_refused(simulate, pairs, lengths, message):
    constraints = Terms(pairs, np.array(lengths)[:, None])
    with pytest.raises(InputError, match=message):
        simulate(replace(built([TRIANGLE]), constraints=constraints), NEUTRAL)

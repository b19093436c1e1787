"""The list holds every pair that brute force finds, once, and any pair function can use it."""

import logging
from dataclasses import replace

import numpy as np
import pytest

import reference
import systems
from jostle import Box, Dynamics, LennardJones, LennardJonesTable, Nonbonded, PairList, System
from jostle.backends import open_backend
from jostle.backends.base import Arithmetic
from jostle.dynamics.engine import Engine
from jostle.forces.clusters import AtomSums
from jostle.forces.pairs.pair_function import PairFunction, PairResult
from jostle.forces.pairs.pair_pass import AtomPass, AtomResult, PairData, PairPass

CUTOFF = 0.9
CELLS = {
    "cube": np.eye(3),
    "dodecahedron": np.array([[1, 0, 0], [0, 1, 0], [0.5, 0.5, 0.5**0.5]]),
    "octahedron": np.array([[1, 0, 0], [1 / 3, 8**0.5 / 3, 0], [-1 / 3, 2**0.5 / 3, 6**0.5 / 3]]),
}


def ghosts(positions, box, generator, excluded=0):
    """Atoms that barely interact, so that they may overlap. Half of them are light."""
    count = len(positions)
    pairs = generator.integers(0, count, (excluded, 2))
    return System(
        positions=positions,
        masses=np.ones(count),
        charges=np.zeros(count),
        types=generator.integers(0, 2, count),
        lennard_jones=LennardJonesTable.mixed([1e-3, 0], [1e-9, 0]),
        box=box,
        exclusions=pairs[pairs[:, 0] != pairs[:, 1]],
    )


def random_system(seed):
    """Any shape and size of cell, or none; uniform or clumped; from one atom up."""
    generator = np.random.default_rng(seed)
    count = int(generator.choice([1, 2, 7, 8, 9, 17, 60, 150, 400]))
    shapes = [*CELLS.values(), np.eye(3) + generator.uniform(-0.3, 0.3, (3, 3))]
    vectors = shapes[seed % 4] * generator.uniform(0.7, 1.4, (3, 1) if seed % 4 == 3 else 1)
    vectors = vectors * generator.choice([1.0, 2.0, 3.0, 8.0] if count < 100 else [2.0, 3.0, 6.0])
    positions = generator.uniform(-2, 3, (count, 3)) @ vectors
    if seed % 3 == 0:
        positions = positions[generator.integers(0, min(3, count), count)]
        positions = positions + generator.normal(0, 0.4, (count, 3))
    periodic = seed % 7 != 0
    if not periodic and seed % 3:
        positions = positions / 5
    system = ghosts(positions, Box(vectors) if periodic else None, generator, count * (seed % 5))
    while has_pair_at_cutoff(system):
        system = replace(system, positions=system.positions * (1 + 1e-5))
    return system


def has_pair_at_cutoff(system):
    """Rounding in single precision decides whether such a pair counts."""
    separations = reference.all_pairs(system.positions, system.box, CUTOFF + 3e-7)[2]
    return (np.linalg.norm(separations, axis=1) > CUTOFF - 3e-7).any()


def open_engine(system, device, arithmetic=None, threads=2, lists=None):
    backend = open_backend(device, threads, arithmetic or Arithmetic())
    lists = lists or PairList(radius=CUTOFF, interval=1)
    return Engine(backend, system, Nonbonded(LennardJones(CUTOFF), pair_list=lists), Dynamics())


def census(engine, exclusions=True):
    """For each atom, count its neighbours within the cutoff, and add up their numbers."""
    field, order = engine.field, engine._groups.order

    def function(pair):
        one = np.where(pair.included, 1.0, 0.0)
        return PairResult(sums=[(one, one), (one * pair.second.number, one * pair.first.number)])

    inputs = {"number": order + 1.0}
    declared = PairFunction(function=function, cutoff=CUTOFF, inputs=inputs, exclusions=exclusions)
    sums = AtomSums(field.state, field.clusters)
    data = PairData(field.pairs, declared)
    engine.measure(with_forces=False)
    engine.backend.run(data.after_sort() + PairPass(data, [sums]).work() + sums.merge())
    return sums.read()[np.argsort(order), :2]


def brute_force_census(system):
    first, second, _ = reference.interacting_pairs(system, CUTOFF)
    values = np.column_stack([np.ones(len(first)), second + 1])
    return reference.summed_by_atom(first, values, len(system))


@pytest.mark.parametrize("seed", range(60))
def test_list_equals_brute_force(device, seed):
    system = random_system(seed)
    np.testing.assert_array_equal(census(open_engine(system, device)), brute_force_census(system))


@pytest.mark.parametrize("arithmetic", [Arithmetic(double=True), Arithmetic(fixed_point=True)])
def test_list_in_other_arithmetic(device, arithmetic):
    system = random_system(1004)
    found = census(open_engine(system, device, arithmetic, threads=3))
    np.testing.assert_array_equal(found, brute_force_census(system))


def test_portable_lanes(monkeypatch):
    monkeypatch.setenv("JOSTLE_SIMD", "portable")
    system = random_system(1004)
    engine = open_engine(system, "cpu")
    assert engine.backend.lanes == 4
    np.testing.assert_array_equal(census(engine), brute_force_census(system))


def test_a_pass_may_ignore_exclusions(device):
    system = random_system(1004)
    everything = brute_force_census(replace(system, exclusions=[]))
    assert (everything != brute_force_census(system)).any()
    np.testing.assert_array_equal(census(open_engine(system, device), exclusions=False), everything)


@pytest.mark.parametrize("periodic", [True, False])
def test_list_grows_when_a_gas_is_packed_into_a_clump(device, caplog, periodic):
    generator = np.random.default_rng(5)
    box = Box([12.0] * 3) if periodic else None
    system = ghosts(generator.uniform(0, 12, (600, 3)), box, generator, excluded=900)
    engine = open_engine(system, device)
    engine.measure(with_forces=False)
    clump = replace(system, positions=generator.normal(0, 0.3, (600, 3)))
    engine.move(clump.positions, box)
    with caplog.at_level(logging.DEBUG, "jostle"):
        found = census(engine)
    assert "grew" in caplog.text
    np.testing.assert_array_equal(found, brute_force_census(clump))


def test_steps_are_replayed_after_an_overflow(simulate, caplog):
    """A collapsing gas outgrows its list in mid-run, and must end as if it had not."""
    gas = systems.argon(512, edge=9.0)
    offsets = gas.positions - gas.positions.mean(axis=0)
    gas = replace(gas, velocities=-offsets * 2.4)
    physics = Nonbonded(LennardJones(CUTOFF), pair_list=PairList(radius=1.3, interval=5))
    with caplog.at_level(logging.DEBUG, "jostle"):
        tight = simulate(gas, physics, precision="double")
        tight.energies()
        caplog.clear()
        tight.run(150)
    assert "grew" in caplog.text
    roomy = simulate(
        gas, replace(physics, pair_list=PairList(radius=3.0, interval=5)), precision="double"
    )
    roomy.run(150)
    assert abs(tight.energies().potential) > 100
    np.testing.assert_allclose(tight.positions, roomy.positions, atol=1e-9)


def test_an_aged_list_misses_no_pair_within_its_buffer(device):
    generator = np.random.default_rng(2)
    box = Box(systems.SKEWED * 2.5)
    system = ghosts(generator.uniform(0, 3, (500, 3)), box, generator, excluded=300)
    system = replace(system, velocities=generator.uniform(-1, 1, (500, 3)))
    engine = open_engine(system, device, lists=PairList(radius=CUTOFF + 0.15, interval=20))
    engine.advance(19)
    moved = replace(system, positions=engine.positions())
    np.testing.assert_array_equal(census(engine), brute_force_census(moved))


def test_two_passes_and_two_force_outputs(device):
    """An embedded-atom potential: densities first, then embedding forces beside a repulsion."""
    generator = np.random.default_rng(3)
    system = replace(systems.chains(), bonded={})
    weights = generator.uniform(0.5, 2, len(system))

    def overlap(r2):
        return (1 - r2 / CUTOFF**2) ** 3

    def total_energies(positions):
        first, second, separations, _ = reference.all_pairs(positions, system.box, CUTOFF)
        shares = overlap((separations**2).sum(axis=1)) * weights[second]
        density = reference.summed_by_atom(first, shares, len(system))
        r = np.linalg.norm(
            reference.interacting_pairs(replace(system, positions=positions), CUTOFF)[2], axis=1
        )
        return np.array([-np.sqrt(1 + density).sum(), (7 * (CUTOFF - r) ** 4).sum() / 2])

    def densities(pair):
        shape = overlap(pair.r2)
        return PairResult(sums=[(shape * pair.second.weight, shape * pair.first.weight)])

    def forces(pair):
        first, second = pair.first, pair.second
        embedding = (first.slope * second.weight + second.slope * first.weight) * overlap(pair.r2)
        repulsion = np.where(pair.included, pair.parameters.strength * (CUTOFF - pair.r) ** 4, 0)
        return PairResult(potentials=[embedding, repulsion], totals={"repulsion": repulsion})

    engine = open_engine(system, device, Arithmetic(double=True))
    field, state = engine.field, engine.field.state
    density, slow, fast = (AtomSums(state, field.clusters, state.virial_column) for _ in range(3))
    declared = PairFunction(
        function=forces,
        cutoff=CUTOFF,
        inputs={"weight": weights, "slope": 0 * weights},
        parameters={"strength": 7.0},
    )
    data = PairData(field.pairs, declared)
    first_pass = PairPass(
        data, [density], False, replace(declared, function=densities, exclusions=False)
    )
    between = AtomPass(
        data, density, lambda atom, sums: AtomResult({"slope": -0.5 / np.sqrt(1 + sums[0])})
    )
    second_pass = PairPass(data, [slow, fast], observe=True)
    engine.measure(with_forces=False)
    engine.backend.run(
        data.after_sort()
        + first_pass.work()
        + between.work(observe=False)
        + second_pass.work()
        + slow.merge()
        + fast.merge()
    )

    totals = engine.backend.download(state.totals).sum(axis=0)
    repulsion = totals[state.energy_columns["repulsion"]]
    assert repulsion == pytest.approx(total_energies(system.positions)[1], rel=1e-10)
    nudge = generator.normal(0, 1e-6, system.positions.shape)
    changes = total_energies(system.positions + nudge) - total_energies(system.positions - nudge)
    works = [-2 * (output.read()[:, :3] * nudge).sum() for output in (slow, fast)]
    np.testing.assert_allclose(works, changes, rtol=1e-6)

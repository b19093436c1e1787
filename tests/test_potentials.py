"""Potentials that the user writes or tabulates."""

import math
from dataclasses import replace

import numpy as np
import pytest

import reference
import systems
from checks import assert_conserves, assert_derivatives
from jostle import (
    PME,
    BondPotential,
    Dynamics,
    ExternalPotential,
    InputError,
    LennardJones,
    Nonbonded,
    PairPotential,
    PairTable,
)
from reference import relative_error

SIGMA, EPSILON = np.array([0.3, 0.22, 0.0]), np.array([0.4, 0.15, 0.0])
NOTHING, SLOW = Nonbonded(), Dynamics(0.0001, energy_interval=50, momentum_removal_interval=0)


def lennard_jones(r, sigma, epsilon):
    x = ((sigma[0] + sigma[1]) / (2 * r)) ** 6
    return 4 * np.sqrt(epsilon[0] * epsilon[1]) * x * (x - 1)


def by_table(r, c6, c12):
    return c12 / r**12 - c6 / r**6


def test_written_lennard_jones_is_the_built_in_one(simulate):
    system = systems.gentle()
    table = system.lennard_jones
    built_in = simulate(system, Nonbonded(LennardJones(0.9), PME(0.9)))
    per_atom = {"sigma": SIGMA[system.types], "epsilon": EPSILON[system.types]}
    for force in (
        PairPotential(lennard_jones, 0.9, per_atom=per_atom, shift=True),
        PairPotential(
            lennard_jones, 0.9, per_type={"sigma": SIGMA, "epsilon": EPSILON}, shift=True
        ),
        PairPotential(by_table, 0.9, per_type={"c6": table.c6, "c12": table.c12}, shift=True),
    ):
        written = simulate(system.with_forces(force), Nonbonded(coulomb=PME(0.9)))
        expected = built_in.energies().terms["lj_short_range"]
        assert written.energies().terms[force.name] == pytest.approx(expected, rel=1e-5)
        assert relative_error(written.forces(), built_in.forces()) < 1e-6
        # The same list, with the same atoms skipping it, is what makes it as fast.
        assert written.describe()["pair list"] == built_in.describe()["pair list"]
        np.testing.assert_array_equal(written._engine.field._pair_forces.light, system.types == 2)


def elaborate(r, a, b, c, d, e, width, depth):
    bump = np.exp(-((r / width) ** 2)) * (a[0] * b[1] + a[1] * b[0]) + np.log(1 + r) * c[0] * c[1]
    chosen = (d[0] + d[1] > 1) & ~(r > 0.7)
    return depth * (
        bump + chosen * (0.7 - r) ** 3 + np.clip(e[0] * e[1] * r, 0.1, 0.3) * np.cosh(r)
    )


@pytest.mark.parametrize(("precision", "exclusions"), [("double", True), ("mixed", False)])
def test_many_parameters_and_functions(simulate, precision, exclusions):
    system = replace(systems.chains(), bonded={})
    per_atom = dict(zip("abcde", np.random.default_rng(1).random((5, len(system))), strict=True))
    pairs = (
        reference.interacting_pairs
        if exclusions
        else lambda s, c: reference.all_pairs(s.positions, s.box, c)
    )
    first, second, separations = pairs(system, 0.8)[:3]
    both = {key: (values[first], values[second]) for key, values in per_atom.items()}
    expected = elaborate(np.linalg.norm(separations, axis=1), **both, width=0.4, depth=1).sum() / 2

    force = PairPotential(
        elaborate,
        0.8,
        per_atom=per_atom,
        parameters={"width": 0.4, "depth": 2},
        exclusions=exclusions,
    )
    simulation = simulate(
        system.with_forces(force), Nonbonded(LennardJones(0.9)), precision=precision
    )
    assert simulation.energies().terms["elaborate"] == pytest.approx(2 * expected, rel=1e-6)
    compiled = len(simulation._engine.backend._modules)
    simulation.replace_force(replace(force, parameters={"width": 0.4, "depth": -3}))
    assert simulation.energies().terms["elaborate"] == pytest.approx(-3 * expected, rel=1e-6)
    assert len(simulation._engine.backend._modules) == compiled
    if precision == "double":
        assert_derivatives(simulation, system)


def test_bond_and_external_potentials(simulate):
    system, generator = systems.gentle(), np.random.default_rng(1)
    chains, heights = np.arange(135).reshape(-1, 5), generator.uniform(5, 9, 27)

    def landscape(x, y, z, height, time):
        return height * np.sin(3 * x - 20 * time) * np.cos(y) + z * z

    system = system.with_forces(
        BondPotential(
            lambda r, k: k * r**3, chains[:, [0, 4]], parameters={"k": heights}, name="cubic"
        ),
        BondPotential(lambda angle: 9 * np.tanh(angle), chains[:, :3], name="bend"),
        BondPotential(
            lambda phi, k: k * np.sin(phi), chains[:, 1:], parameters={"k": 4}, name="twist"
        ),
        ExternalPotential(landscape, chains[:, 2], parameters={"height": heights}),
        ExternalPotential(lambda x, y, z: 40 * x * y, range(30), on_centre=True, name="saddle"),
    )
    x = system.positions[chains].transpose(1, 0, 2)
    links = np.diff(x, axis=0)
    lengths, normals = np.linalg.norm(links, axis=-1), np.cross(links[1:3], links[2:])
    sines = (
        lengths[2]
        * (links[1] * normals[1]).sum(axis=1)
        / np.linalg.norm(normals, axis=-1).prod(axis=0)
    )
    centre = np.average(system.positions[:30], axis=0, weights=system.masses[:30])
    expected = {
        "cubic": heights @ np.linalg.norm(x[4] - x[0], axis=1) ** 3,
        "bend": 9
        * np.tanh(np.arccos(-(links[0] * links[1]).sum(axis=1) / lengths[:2].prod(axis=0))).sum(),
        "twist": 4 * sines.sum(),
        "landscape": landscape(*x[2].T, heights, 0).sum(),
        "saddle": 40 * centre[0] * centre[1],
    }
    simulation = simulate(system, NOTHING, SLOW, precision="double")
    terms = simulation.energies().terms
    assert {name: terms[name] for name in expected} == pytest.approx(expected, rel=1e-10)
    assert_derivatives(simulation, system)
    assert_conserves(simulation, 3000, "landscape")


@pytest.mark.parametrize("with_slopes", [False, True])
def test_tables_reproduce_their_functions(simulate, with_slopes):
    system, r = systems.gentle(), np.linspace(0.45, 0.9, 200)
    amplitudes = np.array([[3.0], [-1.0]])
    choices = np.array([[0, 1, -1], [1, -1, 0], [-1, 0, 1]])
    slopes = -3 * amplitudes * (0.9 - r) ** 2 if with_slopes else None
    table = PairTable(r, amplitudes * (0.9 - r) ** 3, slopes=slopes, choices=choices)
    system = system.with_forces(table)

    first, second, separations = reference.interacting_pairs(system, 0.9)
    gaps = 0.9 - np.linalg.norm(separations, axis=1)
    assert gaps.max() > 0.45
    shape = np.where(gaps < 0.45, gaps**3, 0.45**2 * (3 * gaps - 0.9))
    expected = np.array([3, -1, 0])[choices[system.types[first], system.types[second]]] @ shape / 2
    simulation = simulate(system, NOTHING, SLOW, precision="double")
    assert simulation.energies().terms["pair_table"] == pytest.approx(expected, rel=1e-9)
    assert_derivatives(simulation, system)
    assert simulate(system, NOTHING).energies().terms["pair_table"] == pytest.approx(
        expected, rel=1e-5
    )


def test_pair_potentials_conserve_energy(simulate):
    r = np.linspace(0.1, 0.9, 50)
    system = systems.gentle().with_forces(
        PairTable(r, 30 * (0.9 - r) ** 3),
        PairPotential(lambda r: 20 * np.exp(-5 * r), 0.8, shift=True),
    )
    assert_conserves(simulate(system, NOTHING, SLOW), 1000, "custom", share=0.05)


def with_if(r, a):
    if r < 0.5:
        return 1 / r
    return 0


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (with_if, r"test_potentials.py:\d+: .*'with_if'.*\n +if r < 0.5:\n.*np.where\(r < limit"),
        (lambda r, a: math.exp(-r), r"Write math.exp\(x\) as np.exp"),
        (lambda r, a: max(r, 0.3), "np.maximum"),
        (lambda r, a: [1, 2][int(r)], "use PairTable"),
        (lambda r, a: a * r, r"write a\[0\] and a\[1\]"),
        (lambda r, a: np.arcsinh(r), "Build it from arithmetic"),
        (lambda r, a: np.ones(3) * r, "Pass it as a parameter"),
        (lambda r, a: None, "return one energy"),
        (lambda r, b: r, "by name: a"),
        (lambda r, a: a[0] * r, "changes when its two atoms are swapped"),
        (lambda r, a: np.log(0.8 - r), "not finite at its cutoff"),
    ],
)
def test_what_cannot_be_traced_gets_advice(simulate, function, advice):
    system = systems.argon(8).with_forces(
        PairPotential(function, 0.9, per_atom={"a": np.arange(8)})
    )
    with pytest.raises(InputError, match=advice):
        simulate(system, NOTHING)


def test_a_refused_replacement_changes_nothing(simulate):
    pairs = PairPotential(lambda r: 20 * np.exp(-5 * r), 0.8, shift=True)
    bonds = BondPotential(lambda r: r**3, [[0, 4]], name="cubic")
    simulation = simulate(systems.gentle().with_forces(pairs, bonds), NOTHING)
    before = simulation.energies().terms
    for wrong in (replace(pairs, cutoff=30.0), replace(bonds, function=lambda r: math.exp(r))):
        with pytest.raises(InputError):
            simulation.replace_force(wrong)
        assert simulation.energies().terms == pytest.approx(before, rel=1e-6)


def test_a_potential_that_ends_very_smoothly_still_gets_a_buffer(simulate):
    soft = PairPotential(lambda r: 200 * (1 - (r / 0.6) ** 2) ** 4, 0.6, name="soft")
    system = replace(systems.argon(216), masses=np.full(216, 4.0)).with_temperature(300, 1)
    assert_conserves(simulate(system.with_forces(soft), NOTHING, Dynamics(0.001)), 1000, "soft")


def test_powers_of_zero_and_of_negative_numbers(simulate):
    def powers(r, n):
        return (r - 0.7) ** n + np.maximum(1 - r / 0.25, 0) ** 2.5

    chains, system = np.arange(135).reshape(-1, 5), replace(systems.gentle(), bonded={})
    pairs, exponents = np.vstack([chains[:, :2], chains[:, [0, 4]]]), np.arange(54) % 4
    system = system.with_forces(BondPotential(powers, pairs, parameters={"n": exponents}))
    r = np.linalg.norm(np.diff(system.positions[pairs], axis=1)[:, 0], axis=1)
    simulation = simulate(system, NOTHING, precision="double")
    assert simulation.energies().potential == pytest.approx(powers(r, exponents).sum(), rel=1e-12)
    assert_derivatives(simulation, system)


def test_a_potential_keeps_the_numbers_that_it_was_first_used_with(simulate):
    stiffness, parameters = 10.0, {"factor": np.ones(1)}
    kept = BondPotential(
        lambda r, factor: factor * stiffness * r, [[0, 1]], parameters=parameters, name="kept"
    )
    other = BondPotential(lambda r: r, [[2, 3]], name="other")
    simulation = simulate(systems.argon(27).with_forces(kept, other), NOTHING)
    before = simulation.energies().terms["kept"]
    stiffness, parameters["factor"][0] = 20.0, 3
    simulation.replace_force(replace(other, function=lambda r: r * r))
    assert simulation.energies().terms["kept"] == pytest.approx(before, rel=1e-6)

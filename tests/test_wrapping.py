"""No result depends on which periodic image of each atom is given."""

from dataclasses import replace

import numpy as np
import pytest

import alchemical_systems
import drude_systems
import systems
from jostle import (
    PME,
    BerendsenBarostat,
    BondPotential,
    Box,
    ConstantForce,
    Dynamics,
    ElectricField,
    ExternalPotential,
    LennardJones,
    Nonbonded,
    PairPotential,
    PositionRestraints,
    SteeredPull,
)

PHYSICS = Nonbonded(LennardJones(0.9), PME(0.9))
NOTHING = Nonbonded()
# The barostat makes the trajectory depend on the virial.
DYNAMICS = Dynamics(0.0005, barostat=BerendsenBarostat(1, 0.2, interval=2), energy_interval=0)


def shift_images(system, seed, max_images=3):
    """Return the positions, each moved by a random lattice vector."""
    images = np.random.default_rng(seed).integers(-max_images, max_images + 1, (len(system), 3))
    return system.positions + images @ system.box.vectors


def assert_same_state(found, expected, tolerance=1e-7):
    energies, expected_energies = found.energies(), expected.energies()
    assert energies.terms == pytest.approx(expected_energies.terms, rel=tolerance, abs=tolerance)
    for values, expected_values in (
        (energies.virial, expected_energies.virial),
        (found.forces(), expected.forces()),
        (found.box.vectors, expected.box.vectors),
    ):
        scale = np.abs(expected_values).max()
        np.testing.assert_allclose(values, expected_values, rtol=0, atol=tolerance * scale)


def assert_invariant(simulate, system, physics, wrapped=None):
    """Compare with wrapped input after a run, and again after assigning wrapped positions."""
    wrapped = wrapped or replace(system, positions=shift_images(system, 1))
    both = [simulate(each, physics, DYNAMICS, precision="double") for each in (wrapped, system)]
    for simulation in both:
        simulation.run(6)
    assert_same_state(*both)
    found, expected = both
    expected.positions = expected.positions  # so that both have a fresh pair list
    found.positions = shift_images(replace(system, positions=found.positions, box=found.box), 2)
    assert_same_state(*both)


def build_neutral_chains():
    system = systems.gentle()
    box = Box(system.box.vectors, origin=[0.3, -1.0, 2.0])
    return replace(system, charges=system.charges - system.charges.mean(), box=box)


def build_pull(system, has_start):
    """Pull on the first chain and its nearest neighbour."""
    centres = system.positions.reshape(-1, 5, 3).mean(axis=1)
    neighbour = np.linalg.norm(centres - centres[0], axis=1).argsort()[1]
    atoms = np.append(np.arange(5), 5 * neighbour + np.arange(5))
    start = system.positions[atoms].mean(axis=0) + 0.1 if has_start else None
    return SteeredPull(
        atoms, [1, 2, -2], stiffness=3e3, speed=20, start=start, transverse_stiffness=500
    )


@pytest.mark.parametrize(
    "build",
    [
        lambda: (systems.water(), PHYSICS),
        lambda: (systems.chains(every_kind=True), PHYSICS),
        lambda: (systems.with_sites()[0], NOTHING),
        lambda: (drude_systems.swm4(125), drude_systems.swm4_nonbonded(0.7)),
        lambda: (alchemical_systems.transformation()[0], alchemical_systems.GROMACS),
    ],
    ids=["water", "bonded", "sites", "drude", "alchemy"],
)
def test_internal_forces(simulate, build):
    assert_invariant(simulate, *build())


@pytest.mark.parametrize(
    "build",
    [
        lambda system: ConstantForce([0, 4], [[50, 20, 0], [-50, -20, 0]]),
        lambda system: ElectricField([0.3, 0, -0.4]),
        lambda system: build_pull(system, has_start=True),
        lambda system: build_pull(system, has_start=False),
        lambda system: BondPotential(lambda r: 100 * r**3, [[0, 4], [5, 8]]),
        lambda system: PairPotential(lambda r: (0.9 - r) ** 4, 0.9),
    ],
    ids=["constant", "field", "pull", "pull_from_centre", "bond", "pair"],
)
def test_added_forces(simulate, build):
    system = build_neutral_chains()
    assert_invariant(simulate, system.with_forces(build(system)), NOTHING)


@pytest.mark.parametrize("follow_box", ["all", "centre"])
def test_restraints_with_wrapped_references(simulate, follow_box):
    system, atoms = build_neutral_chains(), np.array([0, 2, 4])
    wrapped = replace(system, positions=shift_images(system, 1))
    references = system.positions[atoms] + 0.05, shift_images(system, 3)[atoms] + 0.05
    system, wrapped = (
        each.with_forces(PositionRestraints(atoms, reference, 1e3, follow_box=follow_box))
        for each, reference in zip((system, wrapped), references, strict=True)
    )
    assert_invariant(simulate, system, NOTHING, wrapped)


def test_a_function_of_the_centre_of_a_split_molecule(simulate):
    system = build_neutral_chains()
    well = ExternalPotential(lambda x, y, z: 50 * (x * x + y * z), np.arange(5), on_centre=True)
    system, split = system.with_forces(well), system.positions.copy()
    split[0] += system.box.vectors[0]
    both = [
        simulate(each, NOTHING, DYNAMICS, precision="double")
        for each in (replace(system, positions=split), system)
    ]
    for simulation in both:
        simulation.run(6)
    assert_same_state(*both)


@pytest.mark.parametrize("has_start", [True, False])
def test_a_pull_on_an_unrelated_wrapped_frame(simulate, has_start):
    system = build_neutral_chains()
    system = system.with_forces(build_pull(system, has_start))
    centre = system.positions[system.forces[0].atoms].mean(axis=0)
    turned = replace(system, positions=centre + (centre - system.positions) + 0.2)
    both = [simulate(system, NOTHING, DYNAMICS, precision="double") for _ in range(2)]
    both[0].positions, both[1].positions = shift_images(turned, 4), turned.positions
    assert_same_state(*both)


def test_mixed_precision_is_as_accurate_a_million_boxes_away(simulate):
    water = systems.water()
    far = replace(water, positions=shift_images(water, 5, max_images=10**6))
    assert_same_state(simulate(far, PHYSICS), simulate(water, PHYSICS), tolerance=1e-4)


@pytest.mark.parametrize("has_start", [True, False])
def test_an_evaluator_takes_wrapped_positions(simulate, evaluator_of, has_start):
    system = build_neutral_chains()
    system = system.with_forces(build_pull(system, has_start), ElectricField([0.3, 0, -0.4]))
    wrapped = replace(system, positions=shift_images(system, 1))
    evaluator = evaluator_of(wrapped, NOTHING, precision="double")
    expected = simulate(system, NOTHING, DYNAMICS, precision="double")
    for seed in (2, 2, 3):
        expected.positions = expected.positions + 0.01
        found = evaluator.evaluate(
            shift_images(replace(system, positions=expected.positions), seed)
        )
        assert found.terms == pytest.approx(expected.energies().terms, rel=1e-7)
        np.testing.assert_allclose(found.forces, expected.forces(), atol=1e-6)


def test_an_evaluator_follows_a_pull_across_the_box(evaluator_of):
    system = build_neutral_chains()
    pull = build_pull(system, has_start=True)
    pull = replace(pull, direction=system.box.vectors[0], speed=system.box.lengths[0])
    energies = []
    for first_time in (0, 1):
        moved = replace(system, positions=system.positions + first_time * system.box.vectors[0])
        evaluator = evaluator_of(moved.with_forces(pull), NOTHING, precision="double")
        for time in (first_time, 2):
            positions = system.positions + time * system.box.vectors[0]
            energies.append(evaluator.evaluate(positions, time=time).terms["pull"])
    assert energies == pytest.approx([energies[0]] * 4, rel=1e-9)

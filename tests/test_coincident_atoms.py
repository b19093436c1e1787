"""Atoms that do not interact may coincide. Atoms that do interact may not."""

from dataclasses import replace

import numpy as np
import pytest

import systems
from jostle import (
    PME,
    Box,
    CoulombCutoff,
    Dynamics,
    LennardJones,
    LennardJonesTable,
    Minimization,
    Nonbonded,
    PairList,
    ReactionField,
    SimulationError,
    System,
    Terms,
)

PHYSICS = Nonbonded(LennardJones(0.9), PME(0.9))


def add_particles(system, hosts, offset=0.0, charge=0.0, **changes):
    """Put a particle with no Lennard-Jones on each of `hosts`, `offset` nm away along x."""
    count = len(hosts)
    return replace(
        system,
        positions=np.vstack([system.positions, system.positions[hosts] + [offset, 0, 0]]),
        velocities=np.vstack([system.velocities, np.zeros((count, 3))]),
        masses=np.append(system.masses, np.full(count, changes.pop("mass", 20.0))),
        charges=np.append(system.charges, np.full(count, charge)),
        types=np.append(system.types, np.ones(count, int)),
        **changes,
    )


@pytest.mark.parametrize("offset", [0, 1e-6, 3e-4, 1.5e-3])
@pytest.mark.parametrize("precision", ["mixed", "double"])
def test_inert_particles_on_atoms_change_nothing(simulate, precision, offset):
    water = systems.water()
    expected = simulate(water, PHYSICS, precision=precision)
    found = simulate(add_particles(water, [0, 1, 30, 30], offset), PHYSICS, precision=precision)
    assert found.energies().potential == pytest.approx(expected.energies().potential, abs=0.02)
    np.testing.assert_allclose(found.forces()[: len(water)], expected.forces(), atol=0.05)
    np.testing.assert_array_equal(found.forces()[len(water) :], 0)


@pytest.mark.parametrize(
    "physics",
    [
        Nonbonded(LennardJones(0.9, modifier=modifier, switch_distance=0.7), ReactionField(0.9))
        for modifier in ("force-switch", "potential-switch", "charmm-force-switch")
    ],
)
def test_switched_forms_allow_it_with_a_table_of_types(evaluator_of, physics):
    """As in a Gō model, the added particles interact with each other alone."""
    water = systems.water()
    own = LennardJonesTable.mixed([0.316557, 0, 0.3], [0.650194, 0, 2.0])
    coupled = np.array([[1, 1, 0], [1, 1, 0], [0, 0, 1]])
    water = replace(water, lennard_jones=LennardJonesTable(own.c6 * coupled, own.c12 * coupled))
    system = add_particles(water, [0])
    system = replace(system, types=np.append(water.types, [2]))
    evaluator, away = evaluator_of(system, physics), system.positions.copy()
    away[-1] += 0.05
    expected, found = evaluator.evaluate(away), evaluator.evaluate(system.positions)
    assert found.potential == pytest.approx(expected.potential, abs=0.02)
    np.testing.assert_allclose(found.forces, expected.forces, atol=0.05)


def test_a_site_on_its_host_runs_and_minimises(simulate):
    water = systems.water()
    sites = {"average": Terms([[len(water), 0]], [[1.0]])}
    found = simulate(add_particles(water, [0], mass=0.0, virtual_sites=sites), PHYSICS)
    expected = simulate(water, PHYSICS)
    for simulation in (found, expected):
        simulation.run(10)
    np.testing.assert_allclose(found.positions[:-1], expected.positions, atol=1e-5)
    before = found.energies().potential
    found.minimize(Minimization(steps=5))
    assert found.energies().potential < before


def test_an_inert_particle_passes_through_atoms_between_searches(simulate):
    """It starts outside the masked section of the list, and meets an atom exactly on step 8."""
    positions = np.vstack([np.indices((3, 3, 3)).reshape(3, -1).T * 2.0 + 1, [[2.875, 3, 3]]])
    velocities = np.zeros_like(positions)
    velocities[-1, 0] = 4
    system = replace(
        systems.water(),
        positions=positions,
        velocities=velocities,
        masses=np.full(28, 20.0),
        charges=np.append(np.full(27, 1e-3), 0),
        types=np.append(np.zeros(27, int), 1),
        box=Box([6.0] * 3),
        exclusions=[],
        rigid_waters=Terms.empty(3, 2),
    )
    physics = replace(PHYSICS, pair_list=PairList(radius=1.3, interval=20))
    simulation = simulate(system, physics, Dynamics(2**-8, momentum_removal_interval=0))
    simulation.run(16)
    np.testing.assert_allclose(simulation.positions[-1], [3.125, 3, 3], atol=1e-6)


@pytest.mark.parametrize("tune", [False, True])
def test_excluded_charges_at_one_point_act_as_their_sum(simulate, tune):
    water = systems.water()
    extra = len(water)
    exclusions = np.vstack([water.exclusions, [[extra, 0], [extra, 1], [extra, 2]]])
    split = add_particles(water, [0], charge=-1.5, exclusions=exclusions)
    split = replace(split, charges=split.charges + 1.5 * (np.arange(extra + 1) == 0))
    found, expected = (simulate(each, PHYSICS, tune=tune) for each in (split, water))
    assert found.energies().potential == pytest.approx(expected.energies().potential, abs=0.03)
    forces = found.forces()
    np.testing.assert_allclose(forces[0] + forces[extra], expected.forces()[0], atol=0.1)


def test_listed_terms_with_zero_parameters_may_have_zero_length(simulate):
    water = systems.water()
    extra = len(water)
    bonded = {
        "bond": Terms([[0, extra]], [[0.0, 1000.0]]),
        "angle": Terms([[1, 0, extra]], [[2.0, 0.0]]),
        "dihedral": Terms([[2, 1, 0, extra]], [[0.0, 0.0, 1.0]]),
        "pair_14": Terms([[0, extra]], [[0.0, 0.0, 0.0]]),
    }
    found = simulate(add_particles(water, [0], bonded=bonded), PHYSICS)
    terms = found.energies().terms
    assert [terms["bond"], terms["angle"], terms["lj_14"]] == pytest.approx([0, 0, 0], abs=1e-9)
    np.testing.assert_allclose(found.forces()[:-1], simulate(water, PHYSICS).forces(), atol=0.05)


@pytest.mark.parametrize("offset", [0, 1e-3])
@pytest.mark.parametrize(("charge", "epsilon"), [(0.1, 0.0), (0.0, 1e-3)])
def test_interacting_atoms_that_coincide_are_an_error(simulate, charge, epsilon, offset):
    system = System(
        positions=[[0, 0, 0], [offset, 0, 0]],
        masses=[20, 20],
        charges=[charge, -charge],
        types=[0, 0],
        lennard_jones=LennardJonesTable.mixed(0.04, epsilon),
    )
    with pytest.raises(SimulationError, match="not finite"):
        simulate(system, Nonbonded(LennardJones(0.9), CoulombCutoff(0.9))).energies()


def test_a_blow_up_is_not_blamed_on_them(simulate):
    system = add_particles(systems.water(), [0])
    velocities = system.velocities.copy()
    velocities[-1] = 1000
    with pytest.raises(SimulationError, match="already moves at"):
        simulate(
            replace(system, velocities=velocities), PHYSICS, Dynamics(constrain_start=False)
        ).run(1)

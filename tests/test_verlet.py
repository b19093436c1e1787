"""Velocity Verlet, and the group pressure."""

from dataclasses import replace

import numpy as np
import pytest

import systems
from ensembles import BAR
from jostle import PME, Dynamics, LennardJones, MultipleTimeSteps, Nonbonded, PairList, Terms
from reference import relative_error

PHYSICS = Nonbonded(LennardJones(0.9), PME(0.9), pair_list=PairList(radius=1.1, interval=5))
VERLET = Dynamics(0.001, integrator="velocity-verlet", momentum_removal_interval=0)


def test_it_is_the_textbook_scheme(simulate):
    system = systems.gentle()
    probe, simulation = (simulate(system, PHYSICS, VERLET, precision="double") for _ in range(2))
    positions, velocities = system.positions, system.velocities
    np.testing.assert_allclose(simulation.velocities, velocities, atol=1e-12)
    for _ in range(10):
        velocities = velocities + 0.0005 * probe.forces() / system.masses[:, None]
        probe.positions = positions = positions + 0.001 * velocities
        velocities = velocities + 0.0005 * probe.forces() / system.masses[:, None]
    last = simulation.run(10).energies[-1]
    np.testing.assert_allclose(simulation.positions, positions, atol=1e-11)
    np.testing.assert_allclose(simulation.velocities, velocities, atol=1e-9)
    assert last.kinetic == pytest.approx(system.masses @ (velocities**2).sum(axis=1) / 2, rel=1e-9)
    simulation.positions = system.positions
    np.testing.assert_allclose(simulation.velocities, velocities, atol=1e-9)


def as_networks(water):
    sides = water.rigid_waters.atoms[:, [[0, 1], [0, 2], [1, 2]]].reshape(-1, 2)
    lengths = water.rigid_waters.parameters[:, [0, 0, 1]].reshape(-1, 1)
    return replace(water, rigid_waters=Terms.empty(3, 2), constraints=Terms(sides, lengths))


@pytest.mark.parametrize("make", [systems.water, lambda: as_networks(systems.water())])
def test_it_runs_backwards_with_constraints(simulate, make):
    simulation = simulate(make(), PHYSICS, VERLET, precision="double")
    start, first = simulation.positions, simulation.velocities
    simulation.run(20)
    simulation.velocities = -simulation.velocities
    simulation.run(20)
    np.testing.assert_allclose(simulation.positions, start, atol=1e-9)
    np.testing.assert_allclose(simulation.velocities, -first, atol=1e-7)


@pytest.mark.parametrize("steps", [None, MultipleTimeSteps(2)])
def test_the_group_pressure_is_that_of_whole_molecules(simulate, steps):
    system = systems.water()
    dynamics = replace(VERLET, group_pressure=True, multiple_steps=steps)
    simulation = simulate(system, PHYSICS, dynamics, precision="double")
    masses = system.masses.reshape(-1, 3, 1)
    x, v, f = (
        a.reshape(-1, 3, 3)
        for a in (simulation.positions, simulation.velocities, simulation.forces())
    )
    arms = x - (masses * x).sum(axis=1, keepdims=True) / masses.sum(axis=1, keepdims=True)
    momenta = (masses * v).sum(axis=1)
    free = replace(system, positions=simulation.positions, rigid_waters=Terms.empty(3, 2))
    virial = -2 * simulate(free, PHYSICS, precision="double").energies().virial
    expected = momenta.T @ momenta / masses[0].sum() + virial - np.einsum("mai,maj->ij", arms, f)
    # The half steps' momenta differ from that of the step by half of the applied impulse.
    start = simulation.state().velocities.reshape(-1, 3, 3)
    half_kicks = momenta - (masses * start).sum(axis=1)
    expected += half_kicks.T @ half_kicks / masses[0].sum()
    found = simulation.energies().group_pressure_tensor
    assert relative_error(found, expected * BAR / system.box.volume) < 1e-9

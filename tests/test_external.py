"""Constant forces, restraints, pulling, fields and fixed atoms."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import reference
import systems
from checks import assert_conserves, assert_derivatives
from jostle import (
    Box,
    CellRescale,
    ConstantForce,
    Dynamics,
    ElectricField,
    FixedAtoms,
    InputError,
    Langevin,
    LennardJones,
    Nonbonded,
    PositionRestraints,
    SteeredPull,
)
from reference import relative_error

NOTHING, NEUTRAL = Nonbonded(), Nonbonded(LennardJones(0.9, modifier="none"))
FREE = Dynamics(0.001, momentum_removal_interval=0, energy_interval=20)
ATOMS = np.array([3, 77, 20, 41, 8])
PUSHES = np.random.default_rng(5).normal(0, 50, (5, 3))


def gas():
    """Free atoms, some of them several boxes away, in a cell whose origin is not zero."""
    system = systems.chains()
    cells = np.random.default_rng(1).integers(-3, 4, (len(system), 3))
    moved = system.positions + cells @ system.box.vectors
    box = Box(system.box.vectors, origin=[0.3, -1.0, 2.0])
    return replace(system, positions=moved, box=box, bonded={}).with_temperature(300, 1)


def test_constant_forces_change_momentum_by_their_impulse(simulate):
    force = ConstantForce(ATOMS, PUSHES, scale=0.5)
    system = systems.water().with_forces(force)
    physics = Nonbonded(LennardJones(0.9))
    simulation = simulate(system, physics, FREE, precision="double")
    for steps, scale in ((130, 0.5), (70, -2.0)):
        before = system.masses @ simulation.velocities
        simulation.replace_force(replace(force, scale=scale))
        simulation.run(steps)
        gained = system.masses @ simulation.velocities - before
        np.testing.assert_allclose(gained, scale * PUSHES.sum(axis=0) * steps * 0.001, atol=1e-9)
    assert simulation.system.forces[0].scale == -2


def test_a_constant_force_has_no_energy_and_an_unwrapped_virial(simulate):
    turn, system = Rotation.from_rotvec([0.4, -1.1, 2.0]).as_matrix(), gas()
    box = Box(system.box.vectors @ turn, origin=system.box.origin)
    system = replace(system, box=box).with_forces(ConstantForce(ATOMS, PUSHES))
    simulation = simulate(system, NOTHING, FREE, precision="double")
    energies = simulation.energies()
    assert energies.potential == 0
    np.testing.assert_allclose(simulation.forces()[ATOMS], PUSHES, atol=1e-10)
    expected = -(system.positions[ATOMS] - box.origin).T @ PUSHES / 2
    np.testing.assert_allclose(energies.virial, expected, atol=1e-9)
    assert_conserves(simulation, 200, lambda sample: sample.kinetic, share=1e-9)


@pytest.mark.parametrize("follow_box", ["none", "all", "centre"])
@pytest.mark.parametrize("exponent", [2, 3])
def test_restraints(simulate, follow_box, exponent):
    system, generator = gas(), np.random.default_rng(2)
    offsets = generator.normal(0, 0.2, (5, 3)) * [[1], [1], [1], [0.1], [1]]
    stiffness, radius = (
        np.outer([100, 200, 300, 400, 500], [1, 0, 1]),
        np.array([0, 0, 0.02, -0.5, 3]),
    )
    places = system.positions[ATOMS] - offsets + system.box.vectors[1]
    force = PositionRestraints(
        ATOMS, places, stiffness, scale=0.7, exponent=exponent, radius=radius, follow_box=follow_box
    )
    system = system.with_forces(force)
    simulation = simulate(system, NOTHING, FREE, precision="double")
    distances = np.linalg.norm(offsets[:, [0, 2]], axis=1)
    excess = np.maximum(np.where(radius < 0, -radius - distances, distances - radius), 0)
    expected = 0.35 * stiffness[:, 0] @ excess**exponent
    assert simulation.energies().potential == pytest.approx(expected, rel=1e-10)
    assert_derivatives(simulation, system)
    assert_conserves(simulation, 400, "position_restraints", share=1e-3)


def test_an_atom_on_its_reference_feels_nothing(simulate):
    system = gas()
    held = system.with_forces(PositionRestraints(ATOMS, system.positions[ATOMS], 1000.0))
    assert np.abs(simulate(held, NOTHING).forces()).max() < 1e-3


def test_pulling_balances_its_work(simulate):
    system, atoms = gas(), np.arange(10, 110)
    pull = SteeredPull(
        atoms, [1.0, 2.0, -2.0], stiffness=3000.0, speed=0.8, transverse_stiffness=500.0
    )
    system = system.with_forces(pull)
    dynamics = replace(FREE, first_step=100, start_time=0.05)
    simulation = simulate(system, NOTHING, dynamics, precision="double", threads=2)
    assert simulation.energies().potential == pytest.approx(1500 * (0.8 * 0.15) ** 2, rel=1e-9)
    assert_conserves(simulation, 2000, lambda sample: sample.total, share=1e-4)

    masses, direction = system.masses[atoms], np.array([1, 2, -2]) / 3
    moved = masses @ (simulation.positions - system.positions)[atoms] / masses.sum()
    lag, across = 0.8 * 2.15 - moved @ direction, np.cross(moved, direction)
    expected = 1500 * lag**2 + 250 * across @ across
    assert simulation.energies().terms["pull"] == pytest.approx(expected, rel=1e-8)
    assert_derivatives(simulation, replace(system, positions=simulation.positions))


@pytest.mark.parametrize("counted", [True, False])
def test_a_pulsed_field(simulate, counted):
    strength, system = np.array([0.3, 0, -0.4]), gas()
    field = ElectricField(
        strength, angular_frequency=9.0, peak_time=0.4, pulse_width=0.3, counted=counted
    )
    system = system.with_forces(field)
    simulation = simulate(system, NOTHING, replace(FREE, timestep=0.0002), precision="double")
    assert_conserves(simulation, 2500, lambda sample: sample.kinetic, share=1e-4)

    now = 96.48533212 * strength * np.cos(9.0 * 0.1) * np.exp(-(0.1**2) / (2 * 0.3**2))
    forces, energies = np.outer(system.charges, now), simulation.energies()
    np.testing.assert_allclose(simulation.forces(), forces, atol=1e-8)
    levers = (simulation.positions - system.box.origin) * counted
    assert energies.potential == pytest.approx(-(forces * levers).sum(), rel=1e-9)
    np.testing.assert_allclose(energies.virial, -levers.T @ forces / 2, atol=1e-6)


def held_water(**options):
    """Water in which one half is fixed whole, and some molecules by their two hydrogens."""
    system = systems.water()
    flags = np.repeat(system.positions[::3, 2] < 0.9, 3)
    flags[1:30:3] = flags[2:30:3] = True
    return replace(system, fixed=FixedAtoms(flags, **options)), flags


@pytest.mark.parametrize("interact", [False, True])
def test_pairs_of_fixed_atoms_are_skipped(simulate, interact):
    system, fixed = held_water(interact=interact)
    system = replace(system, rigid_waters=system.rigid_waters.select([]))
    first, second, separations = reference.interacting_pairs(system, 0.9)
    kept = ~(fixed[first] & fixed[second]) | interact
    r2, kinds = (separations**2).sum(axis=1), (system.types[first], system.types[second])
    repulsion, attraction = (
        system.lennard_jones.c12[kinds] / r2**6,
        system.lennard_jones.c6[kinds] / r2**3,
    )
    pushes = (kept * (12 * repulsion - 6 * attraction) / r2)[:, None] * separations
    forces = reference.summed_by_atom(first, pushes, len(system))
    virial = separations.T @ pushes / 2 - system.positions[fixed].T @ forces[fixed]

    simulation = simulate(system, NEUTRAL, threads=2)
    energies = simulation.energies()
    assert energies.potential == pytest.approx((repulsion - attraction) @ kept / 2, rel=1e-5)
    assert relative_error(simulation.forces(), forces) < 1e-5
    assert relative_error(energies.virial, -virial / 2) < 1e-4


def test_bonded_terms_of_fixed_atoms_alone_are_dropped(simulate):
    system = systems.gentle()
    kept = {
        kind: terms.select(terms.atoms.max(axis=1) > 12) for kind, terms in system.bonded.items()
    }
    found = simulate(replace(system, fixed=FixedAtoms(range(13))), NOTHING).energies().terms
    expected = simulate(replace(system, bonded=kept), NOTHING).energies().terms
    assert found == pytest.approx(expected, rel=1e-6)


def test_fixed_atoms_stay_put_and_the_rest_conserve_energy(simulate):
    system, fixed = held_water()
    simulation = simulate(system, Nonbonded(LennardJones(0.9)), FREE)
    assert simulation.describe()["degrees of freedom"] == str(
        sum({0: 6, 2: 1, 3: 0}[count] for count in fixed.reshape(-1, 3).sum(axis=1))
    )
    assert_conserves(simulation, 400, "lj_short_range", share=0.01)
    np.testing.assert_array_equal(simulation.positions[fixed], system.positions[fixed])
    assert not simulation.velocities[fixed].any()


def test_a_barostat_and_a_thermostat_leave_fixed_atoms_alone(simulate):
    system = replace(systems.argon(), fixed=FixedAtoms(ATOMS))
    dynamics = Dynamics(thermostat=Langevin(120), barostat=CellRescale(3000, 1.0), seed=1)
    simulation = simulate(system, NEUTRAL, dynamics)
    simulation.run(500)
    assert simulation.box.volume < 0.99 * system.box.volume
    np.testing.assert_array_equal(simulation.positions[ATOMS], system.positions[ATOMS])


def test_bad_forces_are_refused(simulate):
    system = gas()
    with pytest.raises(InputError, match="atom index 500"):
        system.with_forces(ConstantForce([500], [1, 0, 0]))
    with pytest.raises(InputError, match="Two forces are named"):
        system.with_forces(ConstantForce([1], [1, 0, 0]), ConstantForce([2], [1, 0, 0]))
    with pytest.raises(InputError, match=r"fit the shape \(2, 3\)"):
        ConstantForce([1, 2], [1, 0])
    with pytest.raises(InputError, match="no ConstantForce named"):
        simulate(system, NOTHING).replace_force(ConstantForce([1], [1, 0, 0]))


def test_with_fixed_atoms_momentum_is_removed_only_on_request(simulate):
    system = replace(gas(), fixed=FixedAtoms(ATOMS), velocities=np.full((135, 3), 0.1))
    left, stopped = (
        simulate(system, NOTHING, Dynamics(momentum_groups=g)) for g in ([], [range(135)])
    )
    for simulation, speed, freedom in ((left, 0.1, 390), (stopped, 0, 387)):
        simulation.run(2)
        expected = np.where(np.isin(range(135), ATOMS), 0, speed)[:, None] * np.ones(3)
        np.testing.assert_allclose(simulation.velocities, expected, atol=1e-7)
        assert simulation.describe()["degrees of freedom"] == str(freedom)

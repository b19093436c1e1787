"""Each barostat is the method that it is named after."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.spatial.transform import Rotation

import systems
from ensembles import BAR, BOLTZMANN, assert_gamma
from jostle import (
    Berendsen,
    BerendsenBarostat,
    Box,
    CellRescale,
    Dynamics,
    InputError,
    Langevin,
    LangevinPiston,
    LennardJones,
    MultipleTimeSteps,
    Nonbonded,
    ParrinelloRahman,
    VelocityRescale,
)
from jostle.dynamics.barostat import barostat_interval
from reference import relative_error

NOTHING = Nonbonded()
SMOOTH = Nonbonded(LennardJones(0.9, modifier="force-switch", switch_distance=0.7))
EDGES = np.array([3.0, 3.5, 4.0])
# shape: which of x, y and z move together
TIES = {
    "isotropic": np.full((3, 3), 1 / 3),
    "semi-isotropic": np.array([[0.5, 0.5, 0], [0.5, 0.5, 0], [0, 0, 1]]),
    "constant-area": np.diag([0.0, 0, 1]),
    "flexible": np.eye(3),
}


def gas():
    return replace(systems.argon(27, edge=3.0, temperature=300), box=Box(EDGES))


def momentum_flux(system):
    return system.masses @ system.velocities**2 * BAR


@pytest.mark.parametrize("shape", TIES)
def test_berendsen_relaxes_each_axis_at_its_rate(simulate, shape):
    tension = 40.0 * (shape == "semi-isotropic")
    barostat = BerendsenBarostat(
        60, 0.5, compressibility=0.01, shape=shape, surface_tension=tension, interval=1
    )
    simulation, edges = simulate(gas(), NOTHING, Dynamics(barostat=barostat)), EDGES
    simulation.run(150)
    for _ in range(150):
        excess = momentum_flux(gas()) / edges.prod() - 60 + tension / edges[2] * np.array([1, 1, 0])
        edges = edges * np.exp(0.01 * 0.002 / (3 * 0.5) * TIES[shape] @ excess)
    assert np.abs(edges / EDGES - 1).max() > 0.02
    np.testing.assert_allclose(simulation.box.lengths, edges, rtol=1e-5)


@pytest.mark.parametrize("shape", ["isotropic", "flexible"])
def test_parrinello_rahman_follows_its_equation(simulate, shape):
    """The box's second derivative is V(P − P₀)/(W·h), and the gas cools as it expands."""

    def rates(time, y):
        edges = y[:3]
        excess = TIES[shape] @ (momentum_flux(gas()) * (EDGES / edges) ** 2 / edges.prod() - 22)
        inverse_mass = 4 * np.pi**2 * 0.01 / (3 * 1.0**2 * edges.max())
        return [*y[3:], *(edges.prod() * inverse_mass * excess * edges / (TIES[shape] @ edges**2))]

    expected = solve_ivp(rates, (0, 0.6), [*EDGES, 0, 0, 0], rtol=1e-9).y[:3, -1]
    barostat = ParrinelloRahman(22, 1.0, compressibility=0.01, shape=shape, interval=2)
    simulation = simulate(gas(), NOTHING, Dynamics(0.001, barostat=barostat))
    simulation.run(600)
    assert np.abs(expected / EDGES - 1).max() > 0.02
    np.testing.assert_allclose(simulation.box.lengths, expected, rtol=4e-4)


def test_a_piston_coasts_and_slows_as_namd_s_does(simulate):
    """At the target pressure of a gas at rest, only the friction acts."""
    piston = LangevinPiston(
        0, 1e4, 0.1, temperature=1e-3, shape="flexible", strain_rate=[0.2, -0.1, 0], interval=1
    )
    simulation = simulate(
        replace(gas(), velocities=None), NOTHING, Dynamics(0.001, barostat=piston)
    )
    last = simulation.run(100).energies[-1]
    np.testing.assert_allclose(last.strain_rate, np.array([0.2, -0.1, 0]) / np.e, atol=1e-4)
    strains = np.array([0.2, -0.1, 0]) * 0.1 * (1 - 1 / np.e)
    np.testing.assert_allclose(last.box.lengths, EDGES * np.exp(strains), rtol=2e-5)


@pytest.mark.parametrize(
    "barostat",
    [
        CellRescale(25, 0.2, compressibility=0.04, shape="constant-area", interval=1),
        LangevinPiston(25, 0.3, 0.3),
    ],
    ids=lambda barostat: f"{type(barostat).__name__}-{barostat.shape}",
)
def test_an_ideal_gas_has_its_exact_volume_distribution(simulate, barostat):
    system = systems.argon(1000, edge=11.8, temperature=300)
    dynamics = Dynamics(
        0.01,
        thermostat=Langevin(300, 10),
        barostat=barostat,
        momentum_removal_interval=0,
        energy_interval=20,
        seed=1,
    )
    volumes = [e.volume for e in simulate(system, NOTHING, dynamics).run(24000).energies[50:]]
    assert_gamma(volumes, 1001, BOLTZMANN * 300 * BAR / 25)


def test_cell_rescaling_gives_the_exact_variance_at_a_long_interval(simulate):
    """A move relaxes 30% of a deviation, so Euler's scheme would add 18% to the variance."""
    system = systems.argon(3000, edge=17.0, temperature=300)
    barostat = CellRescale(25, 1 / 15, compressibility=0.04, shape="flexible", interval=2)
    dynamics = Dynamics(
        0.01,
        thermostat=Langevin(300, 100),
        barostat=barostat,
        momentum_removal_interval=0,
        energy_interval=6,
        seed=1,
    )
    simulation, volumes = simulate(system, NOTHING, dynamics), []
    for _ in range(12):
        volumes += [each.volume for each in simulation.run(3000).energies[10:]]
        # Nothing in a gas keeps a flexible box cubic.
        simulation.box = Box([volumes[-1] ** (1 / 3)] * 3)
    assert np.var(volumes) == pytest.approx(3001 * (BOLTZMANN * 300 * BAR / 25) ** 2, rel=0.07)


@pytest.mark.parametrize(
    ("barostat", "timestep", "cycle", "expected"),
    [
        # The first six are what grompp 2026.3 chooses.
        (ParrinelloRahman(1, 1), 0.002, 1, 2),
        (ParrinelloRahman(1, 5), 0.002, 1, 10),
        (ParrinelloRahman(1, 12), 0.002, 1, 25),
        (BerendsenBarostat(1, 1), 0.002, 1, 20),
        (CellRescale(1, 5), 0.002, 1, 100),
        (CellRescale(1, 4), 0.02, 1, 5),
        (CellRescale(1, 2), 0.002, 2, 20),
        (CellRescale(1, 5), 0.002, 3, 99),
        (BerendsenBarostat(interval=1), 0.001, 4, 4),
    ],
)
def test_intervals(barostat, timestep, cycle, expected):
    steps = MultipleTimeSteps(cycle) if cycle > 1 else None
    dynamics = Dynamics(timestep, thermostat=Langevin(300), barostat=barostat, multiple_steps=steps)
    assert barostat_interval(dynamics) == expected


def crystal():
    """Face-centred argon, stretched and sheared."""
    return systems.argon_crystal([[2.16, 0, 0], [0.08, 2.1, 0], [-0.06, 0.07, 2.2]], temperature=5)


def test_a_flexible_box_lets_a_sheared_crystal_relax(simulate):
    barostat = BerendsenBarostat(1, 0.2, compressibility=[3e-5] * 6, shape="flexible", interval=2)
    simulation = simulate(
        crystal(), SMOOTH, Dynamics(0.005, thermostat=Berendsen(1, 0.1), barostat=barostat)
    )
    simulation.run(1500)
    vectors, aged = simulation.box.vectors, simulation.forces()
    np.testing.assert_allclose(vectors, np.eye(3) * vectors[0, 0], atol=2e-3)
    simulation.positions = simulation.positions
    assert relative_error(aged, simulation.forces()) < 1e-3


@pytest.mark.parametrize("interval", [1, 5])
def test_a_box_with_inertia_conserves_energy(simulate, interval):
    barostat = ParrinelloRahman(
        1, 2.0, compressibility=[4e-5] * 6, shape="flexible", interval=interval
    )
    samples = simulate(crystal(), SMOOTH, Dynamics(0.002, barostat=barostat)).run(1500).energies
    assert np.ptp([e.conserved for e in samples]) < 0.02 * np.ptp([e.total for e in samples])


def test_berendsen_does_no_work_against_the_momentum_flux(simulate):
    """It leaves the velocities alone. Counting that work would add 130 kT."""
    dynamics = Dynamics(
        0.01,
        thermostat=VelocityRescale(300, 0.1),
        barostat=BerendsenBarostat(22, 0.25, compressibility=0.04, interval=1),
        seed=1,
    )
    system = systems.argon(1000, edge=11.8, temperature=300)
    samples = simulate(system, NOTHING, dynamics).run(5000).energies
    assert samples[-1].volume > 1.1 * samples[0].volume
    assert abs(samples[-1].conserved - samples[0].conserved) < 5 * BOLTZMANN * 300


def test_a_subclass_acts_as_its_base(simulate):
    class Named(BerendsenBarostat):
        pass

    runs = [
        simulate(gas(), NOTHING, Dynamics(barostat=kind(60, compressibility=0.01))).run(200)
        for kind in (Named, BerendsenBarostat)
    ]
    volumes = [run.energies[-1].volume for run in runs]
    assert volumes[0] == pytest.approx(volumes[1], rel=1e-6)
    assert volumes[0] < 0.99 * gas().box.volume


def test_shapes_that_cannot_be_kept_are_refused(simulate):
    turned = replace(gas(), box=Box(np.diag(EDGES) @ Rotation.from_rotvec([0.3, 0, 0]).as_matrix()))
    with pytest.raises(InputError, match="semi-isotropic barostat needs a box"):
        simulate(turned, NOTHING, Dynamics(barostat=BerendsenBarostat(shape="semi-isotropic")))
    with pytest.raises(InputError, match="does not suit a box that is isotropic"):
        CellRescale([1, 1, 2])
    with pytest.raises(InputError, match="needs a temperature"):
        Dynamics(barostat=LangevinPiston())

"""Each coupling that claims an ensemble gives it, for water. Hot water forgets its past quickly."""

import functools
from dataclasses import replace

import numpy as np
import pytest

import systems
from ensembles import BAR, BOLTZMANN, ERRORS, assert_gamma, assert_slope, fitted_slope
from jostle import (
    PME,
    Berendsen,
    BerendsenBarostat,
    CellRescale,
    Dynamics,
    Langevin,
    LangevinPiston,
    LennardJones,
    Nonbonded,
    NoseHoover,
    ParrinelloRahman,
    Reassign,
    Simulation,
    VelocityRescale,
)

pytestmark = pytest.mark.slow
PHYSICS = Nonbonded(LennardJones(0.8, modifier="force-switch", switch_distance=0.6), PME(0.8))
OXYGENS = np.arange(0, 3 * 216, 3)
THERMOSTATS = {
    "v-rescale": lambda t: {"thermostat": VelocityRescale(t, 0.1)},
    "v-rescale, velocity Verlet": lambda t: {
        "thermostat": VelocityRescale(t, 0.1),
        "integrator": "velocity-verlet",
    },
    "Langevin": lambda t: {"thermostat": Langevin(t, 5)},
    "Langevin on oxygen, velocity Verlet": lambda t: {
        "thermostat": Langevin(t, 10, atoms=OXYGENS),
        "integrator": "velocity-verlet",
    },
    "Nosé-Hoover": lambda t: {"thermostat": NoseHoover(t, 0.3)},
    "Nosé-Hoover chain": lambda t: {"thermostat": NoseHoover(t, 0.3, chain_length=10)},
    # Leapfrog would report the mean of two independent kinetic energies on the steps that draw.
    "reassignment": lambda t: {
        "thermostat": Reassign(t, interval=50),
        "integrator": "velocity-verlet",
    },
}
BAROSTATS = {
    "C-rescale": lambda p: CellRescale(p, 0.5),
    "C-rescale, constant area": lambda p: CellRescale(p, 0.2, shape="constant-area"),
    "Parrinello-Rahman": lambda p: ParrinelloRahman(p, 1.0),
    "piston": lambda p: LangevinPiston(p, 0.2, 0.1),
    "piston, constant area": lambda p: LangevinPiston(p, 0.2, 0.1, shape="constant-area"),
}


@functools.cache
def liquid(device):
    melting = Dynamics(
        thermostat=VelocityRescale(400, 0.1), barostat=CellRescale(1000, 1.0), seed=1
    )
    simulation = Simulation(systems.water(), PHYSICS, melting, device=device)
    simulation.run(5000)
    return replace(
        simulation.system,
        positions=simulation.positions,
        velocities=simulation.velocities,
        box=simulation.box,
    )


def settled(device, seed, **settings):
    conserves_momentum = not isinstance(settings["thermostat"], Langevin | Reassign)
    dynamics = Dynamics(
        0.002,
        momentum_removal_interval=100 * conserves_momentum,
        energy_interval=25,
        seed=seed,
        **settings,
    )
    simulation = Simulation(liquid(device), PHYSICS, dynamics, device=device, tune=True)
    simulation.run(2500)
    return simulation


@pytest.mark.parametrize("name", THERMOSTATS)
def test_thermostat_is_canonical(device, name):
    both = [settled(device, t, **THERMOSTATS[name](t)) for t in (400, 416)]
    cool, _ = assert_slope(both, 100_000, lambda e: e.potential, (1 / 400 - 1 / 416) / BOLTZMANN)
    freedom = 1296 - 3 * bool(both[0].dynamics.momentum_removal_interval)
    # At 2 fs, the temperature of a step differs from that of its half steps by under 1%.
    assert_gamma([e.kinetic for e in cool], freedom / 2, BOLTZMANN * 400, bias=0.01)


@pytest.mark.parametrize("name", BAROSTATS)
def test_barostat_is_isobaric(device, name):
    both = [
        settled(device, p, thermostat=VelocityRescale(400, 0.1), barostat=BAROSTATS[name](p))
        for p in (1000, 1700)
    ]
    assert_slope(both, 100_000, lambda e: e.volume, -700 / (BAR * BOLTZMANN * 400))


def test_weak_coupling_fails_the_same_tests(device):
    """This shows that the tests can tell."""
    both = [
        settled(device, p, thermostat=Berendsen(400, 0.1), barostat=BerendsenBarostat(p, 0.5))
        for p in (1000, 1700)
    ]
    runs = [simulation.run(100_000).energies for simulation in both]
    assert np.std([e.kinetic for e in runs[0]]) < 0.9 * np.sqrt(1293 / 2) * BOLTZMANN * 400
    slope, error = fitted_slope(*([e.volume for e in run] for run in runs))
    expected = -700 / (BAR * BOLTZMANN * 400)
    print(f"slope {slope / expected:.3f} ± {abs(error / expected):.3f} of exact")
    assert abs(slope - expected) > ERRORS * error


CRYSTAL_BAROSTATS = {
    "C-rescale": lambda p, shape: CellRescale(p, 0.5, shape=shape),
    "Parrinello-Rahman": lambda p, shape: ParrinelloRahman(p, 2.0, shape=shape),
    "piston": lambda p, shape: LangevinPiston(p, 1.0, 0.5, shape=shape),
}


@pytest.mark.parametrize("shape", ["semi-isotropic", "flexible"])
@pytest.mark.parametrize("name", CRYSTAL_BAROSTATS)
def test_the_area_of_a_box_answers_to_surface_tension(device, name, shape):
    """A liquid has no shape of its own, so this takes crystalline argon."""
    system = systems.argon_crystal(np.eye(3) * 2.15, temperature=40)
    physics = Nonbonded(LennardJones(0.9, modifier="force-switch", switch_distance=0.7))
    both = []
    for seed, tension in enumerate((-120.0, 120.0)):
        barostat = replace(CRYSTAL_BAROSTATS[name](500, shape), surface_tension=tension)
        dynamics = Dynamics(
            0.01,
            thermostat=VelocityRescale(40, 0.2),
            barostat=barostat,
            energy_interval=20,
            seed=seed,
        )
        both.append(Simulation(system, physics, dynamics, device=device))
        both[-1].run(2000)
    assert_slope(both, 60_000, lambda e: e.volume / e.box.lengths[2], 240 / (BAR * BOLTZMANN * 40))

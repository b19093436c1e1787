"""A barostat acts on the true pressure, under every integrator and along every axis.

The molecules vibrate, and neither interact with each other nor travel, so their pressure is zero.
"""

from dataclasses import replace

import numpy as np
import pytest

from ensembles import BAR
from jostle import (
    BerendsenBarostat,
    Box,
    Dynamics,
    LangevinPiston,
    LennardJones,
    LennardJonesTable,
    MultipleTimeSteps,
    Nonbonded,
    System,
    Terms,
)

COMPRESSIBILITY, TIMESTEP = 1e-7, 0.001
SCHEMES = {
    "one step": None,
    "slow pairs": MultipleTimeSteps(2, short_range=2),
    "slow angles": MultipleTimeSteps(2, slow_terms=("angle",)),
}


def build_molecules(has_rigid_bonds):
    """Return eight bent triatomics whose ends repel each other, in the xz plane."""
    generator = np.random.default_rng(1)
    shape = np.array([[0, 0, 0], [0.08, 0, 0.06], [-0.08, 0, 0.06]])
    centres = 2.0 * np.indices((2, 2, 2)).reshape(3, -1).T
    scales = generator.uniform(0.98, 1.02, (8, 1, 1)) ** (not has_rigid_bonds)
    first = 3 * np.arange(8)[:, None]
    bonds = np.vstack([first + np.array([0, 1]), first + np.array([0, 2])])
    angles = np.column_stack([generator.uniform(1.5, 1.7, 8), np.full(8, 400)])
    system = System(
        positions=(centres[:, None] + scales * shape).reshape(-1, 3),
        masses=np.tile([16.0, 1, 1], 8),
        charges=np.zeros(24),
        types=np.zeros(24, int),
        lennard_jones=LennardJonesTable([[0]], [[1e-10]]),
        box=Box([4.0] * 3),
        exclusions=bonds,
        bonded={
            "bond": Terms(bonds, np.tile([0.1, 3e5], (16, 1))),
            "angle": Terms(first + np.array([1, 0, 2]), angles),
        },
    )
    return system.with_rigid_hydrogen_bonds() if has_rigid_bonds else system


def average_in_window(values):
    """The Hann window keeps the vibrations at the ends out of the mean."""
    return np.average(values, axis=0, weights=np.hanning(len(values)))


@pytest.mark.parametrize("has_rigid_bonds", [False, True])
@pytest.mark.parametrize("integrator", ["leapfrog", "velocity-verlet"])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_vibrations_exert_no_pressure(simulate, scheme, integrator, has_rigid_bonds):
    barostat = BerendsenBarostat(
        0, 1, compressibility=COMPRESSIBILITY, shape="flexible", interval=2
    )
    dynamics = Dynamics(
        TIMESTEP,
        integrator=integrator,
        barostat=barostat,
        multiple_steps=SCHEMES[scheme],
        energy_interval=2,
    )
    system = build_molecules(has_rigid_bonds)
    result = simulate(system, Nonbonded(LennardJones(0.9)), dynamics).run(2000)
    strains = np.diff(np.log([each.box.lengths for each in result.energies]), axis=0)
    pressures = average_in_window(3 * strains / (2 * TIMESTEP * COMPRESSIBILITY))
    # With the velocities on the step, the bias would be 1 to 10% of this.
    kinetic_pressure = BAR * np.mean([each.kinetic for each in result.energies]) / 64
    assert np.abs(pressures).max() < 1e-3 * kinetic_pressure


@pytest.mark.parametrize("scheme", SCHEMES)
def test_vibrations_do_not_accelerate_a_piston(simulate, scheme):
    piston = LangevinPiston(0, 1e7, 1e9, temperature=1e-6, interval=2)
    dynamics = Dynamics(
        TIMESTEP,
        integrator="velocity-verlet",
        barostat=piston,
        multiple_steps=SCHEMES[scheme],
        energy_interval=2,
    )
    system = build_molecules(has_rigid_bonds=False)
    samples = simulate(system, Nonbonded(LennardJones(0.9)), dynamics).run(2000).energies
    pushed = replace(dynamics, barostat=replace(piston, pressure=-1))
    reference = simulate(system, Nonbonded(LennardJones(0.9)), pushed).run(2000).energies
    free, per_bar = (
        average_in_window(np.diff([each.strain_rate[0] for each in run]))
        for run in (samples, reference)
    )
    kinetic_pressure = BAR * np.mean([each.kinetic for each in samples]) / 64
    assert abs(free / (per_bar - free)) < 1e-3 * kinetic_pressure

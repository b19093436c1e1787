"""Multiple time steps."""

from dataclasses import replace

import numpy as np
import pytest

import reference
import systems
from checks import assert_conserves
from jostle import PME, Dynamics, InputError, LennardJones, MultipleTimeSteps, Nonbonded
from reference import relative_error

CUTOFF = 0.9
PHYSICS = Nonbonded(LennardJones(CUTOFF), PME(CUTOFF, grid=(24, 25, 21)), cut_14=True)
SCHEMES = {
    "c1": MultipleTimeSteps(4, short_range=2, splitting="c1"),
    "c2": MultipleTimeSteps(2, splitting="c2"),
    "mesh and angles": MultipleTimeSteps(2, slow_terms=("angle",)),
}
# r times the slope of the fast part of 1/r, in units of the cutoff.
FAST_VIRIALS = {
    "c1": lambda x: 1 / x - x**2,
    "c2": lambda x: 1 / x + 20 * x**2 - 45 * x**3 + 24 * x**4,
}


def stepping(scheme, timestep=0.0001, **options):
    return Dynamics(
        timestep, multiple_steps=SCHEMES.get(scheme), momentum_removal_interval=0, **options
    )


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("first_step", [0, 1, 2])
def test_what_is_measured_does_not_depend_on_the_scheme(simulate, scheme, first_step):
    system = systems.gentle()
    plain = simulate(system, PHYSICS, stepping(None), precision="double")
    split = simulate(system, PHYSICS, stepping(scheme, first_step=first_step), precision="double")
    assert split.energies().terms == pytest.approx(plain.energies().terms, rel=1e-11)
    assert relative_error(split.energies().virial, plain.energies().virial) < 1e-11
    assert relative_error(split.forces(), plain.forces()) < 1e-11


@pytest.mark.parametrize("scheme", FAST_VIRIALS)
def test_the_fast_virial_is_that_of_namds_fast_potential(simulate, scheme):
    system = systems.gentle()
    listed = system.bonded["pair_14"]
    first, second, separations = reference.interacting_pairs(system, CUTOFF)
    products = np.append(
        system.charges[first] * system.charges[second] / 2, listed.parameters[:, 2]
    )
    separations = np.vstack([separations, np.diff(system.positions[listed.atoms], axis=1)[:, 0]])
    x = np.linalg.norm(separations, axis=1) / CUTOFF
    expected = reference.COULOMB / CUTOFF * products @ FAST_VIRIALS[scheme](x)

    def fast_virial(charged):
        terms = system.bonded["pair_14"]
        scaled = replace(terms, parameters=terms.parameters * [1, 1, charged])
        bonded = system.bonded | {"pair_14": scaled}
        pairs = replace(system, charges=system.charges * charged, bonded=bonded)
        physics = replace(PHYSICS, coulomb=replace(PHYSICS.coulomb, background=False))
        energies = simulate(pairs, physics, stepping(scheme), precision="double").energies()
        return -2 * np.trace(energies.virial - energies.slow_virial)

    assert fast_virial(1) - fast_virial(0) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_impulses_add_up_to_the_force(simulate, scheme):
    """Atoms too heavy to move gain the same momentum over a whole cycle, but not step by step."""
    system = replace(systems.gentle(), masses=np.full(135, 1e12), velocities=None)
    simulation = simulate(
        system, PHYSICS, stepping(scheme, 0.001, energy_interval=0), precision="double"
    )
    forces = simulation.forces()
    simulation.run(1)
    assert relative_error(simulation.velocities * 1e12 / 0.001, forces) > 1e-3
    simulation.run(3)
    assert relative_error(simulation.velocities * 1e12 / 0.004, forces) < 1e-9


@pytest.mark.parametrize("scheme", SCHEMES)
def test_observing_does_not_change_the_motion(simulate, scheme):
    ends = []
    for interval in (0, 3):
        dynamics = stepping(scheme, energy_interval=interval)
        simulation = simulate(systems.gentle(), PHYSICS, dynamics, precision="double", threads=2)
        simulation.run(30)
        ends.append(simulation.velocities)
    assert relative_error(*ends) < 1e-11


@pytest.mark.parametrize("scheme", SCHEMES)
def test_energy_is_conserved(simulate, scheme):
    dynamics = stepping(scheme, energy_interval=40)
    simulation = simulate(systems.gentle(), PHYSICS, dynamics, precision="double")
    assert_conserves(simulation, 1000, "coulomb_short_range")


@pytest.mark.parametrize("first_step", [0, 1])
def test_the_pressure_of_rigid_molecules_is_that_of_their_centres(simulate, first_step):
    dynamics = stepping("c1", 0.001, first_step=first_step, group_pressure=True)
    energies = simulate(systems.water(), PHYSICS, dynamics).energies()
    assert energies.pressure == pytest.approx(np.trace(energies.group_pressure_tensor) / 3, abs=0.5)


def test_intervals_must_nest():
    with pytest.raises(InputError, match="must be a multiple"):
        MultipleTimeSteps(4, short_range=3)

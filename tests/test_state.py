"""Going on from a saved state."""

from dataclasses import replace

import numpy as np
import pytest

import jostle
import systems
from jostle import (
    PME,
    CellRescale,
    Dynamics,
    InputError,
    Langevin,
    LangevinPiston,
    LennardJones,
    Nonbonded,
    NoseHoover,
    Simulation,
    VelocityRescale,
)

PHYSICS = Nonbonded(LennardJones(0.9), PME(0.9))
# The lattice melts, heats up and changes its volume, so the list and the cell are planned anew.
DYNAMICS = {
    "rescaling": Dynamics(
        0.001, thermostat=VelocityRescale(300, 0.05), barostat=CellRescale(1, 0.2)
    ),
    "inertia": Dynamics(
        0.001, thermostat=NoseHoover(300, 0.2, chain_length=3), barostat=LangevinPiston()
    ),
    "verlet": Dynamics(0.001, integrator="velocity-verlet", thermostat=Langevin(300, 20)),
}


@pytest.mark.parametrize("name", DYNAMICS)
def test_a_deterministic_run_goes_on_bit_for_bit_from_any_step(simulate, name):
    def fresh(seed):
        system = systems.water().with_temperature(300, seed)
        return simulate(
            system, PHYSICS, replace(DYNAMICS[name], seed=seed), deterministic=True, threads=2
        )

    whole = fresh(1)
    expected = whole.run(420).energies[-1]
    piece = fresh(1)
    for seed, steps in enumerate([0, 137, 63, 1, 149], 2):
        piece.run(steps)
        state, piece = piece.state(), fresh(seed)
        piece.restore(state)
    last = piece.run(70).energies[-1]
    np.testing.assert_array_equal(piece.positions, whole.positions)
    np.testing.assert_array_equal(piece.velocities, whole.velocities)
    assert (last.step, last.terms, last.conserved) == (420, expected.terms, expected.conserved)


@pytest.mark.parametrize("name", DYNAMICS)
def test_a_state_goes_on_elsewhere(simulate, name):
    first = simulate(systems.water(), PHYSICS, DYNAMICS[name], deterministic=True)
    first.run(130)
    other = Simulation(
        systems.water(), PHYSICS, DYNAMICS[name], device="cpu", threads=1, precision="double"
    )
    other.restore(first.state())
    np.testing.assert_array_equal(other.positions, first.positions)
    ends = [each.run(15).energies[-1] for each in (first, other)]
    np.testing.assert_allclose(other.positions, first.positions, atol=2e-5)
    assert ends[1].step == 145
    assert ends[1].volume == pytest.approx(ends[0].volume, rel=1e-5)
    assert ends[1].conserved == pytest.approx(ends[0].conserved, abs=0.1)


def test_a_state_keeps_its_time_under_another_timestep(simulate):
    pull = jostle.SteeredPull([0], (1, 0, 0), stiffness=1000, speed=1)
    system = systems.argon(27).with_forces(pull)
    first, second = (simulate(system, Nonbonded(), Dynamics(step)) for step in (0.001, 0.004))
    first.run(50)
    second.restore(first.state())
    assert second.energies().terms["pull"] == pytest.approx(first.energies().terms["pull"])
    second.dynamics = Dynamics(0.004, energy_interval=5)
    assert [each.time for each in second.run(10).energies] == pytest.approx([0.05, 0.07, 0.09])
    assert second.state().time == pytest.approx(0.09)
    second.step = 0
    assert second.frame().time == 0
    second.restore(replace(first.state(), time=None))
    assert second.frame().time == pytest.approx(0.2)


def test_settings_of_the_wrong_class_are_named(simulate):
    with pytest.raises(InputError, match=r"class Dynamics\.\sGive Nonbonded"):
        simulate(systems.argon(), Dynamics())


def test_slips_in_calls_are_named(simulate):
    simulation = simulate(systems.argon(27), jostle.Nonbonded())
    for slip, message in [
        (lambda: setattr(simulation, "box", simulation.box.vectors), "Give Box"),
        (lambda: setattr(simulation, "dynamics", jostle.Langevin(100)), "Give Dynamics"),
        (lambda: simulation.restore("md.checkpoint"), "Give State"),
        (lambda: simulation.minimize(100), "Give Minimization"),
        (lambda: simulation.run(1, jostle.Reporter()), "a list of reporters"),
        (lambda: jostle.save_checkpoint(simulation, "md.checkpoint"), "Give Simulation"),
    ]:
        with pytest.raises(InputError, match=message):
            slip()

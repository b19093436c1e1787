"""A blow-up names its one likely cause, and the remedy for that."""

import re
from dataclasses import replace

import numpy as np
import pytest

import systems
from jostle import (
    BondPotential,
    Box,
    CellRescale,
    Dynamics,
    Frame,
    LennardJones,
    LennardJonesTable,
    Nonbonded,
    PositionRestraints,
    SimulationError,
    Terms,
    VelocityRescale,
)
from jostle.dynamics.diagnosis import BlowUp
from jostle.dynamics.failure import Failure, Kind

NEUTRAL = Nonbonded(LennardJones(0.9))


def explain(system, atom=0, timestep=0.002, kind=Kind.SPEED, step=3):
    """Return the message for a failure soon after the system's own state."""
    state = {"positions": system.positions, "velocities": system.velocities, "box": system.box}
    frame = Frame(step=0, time=0, forces=None, **state)
    return str(BlowUp(Failure(kind, step, atom), atom, system, Dynamics(timestep), frame).error())


def moved(system, atoms, shift):
    positions = system.positions.copy()
    positions[atoms] += shift
    return replace(system, positions=positions)


def beside(system, atoms, other, distance):
    """Move `atoms` together, until the first is `distance` from `other`."""
    target = system.positions[other] + [0, 0, distance]
    return moved(system, atoms, target - system.positions[atoms[0]])


@pytest.mark.parametrize("system", [systems.argon(), systems.water(), systems.stars()], ids=len)
def test_a_sound_state_is_not_blamed(system):
    assert "at step 0, shows no cause" in explain(system)


def test_an_overlap_is_found_from_another_atom_of_the_molecule():
    message = explain(beside(systems.water(), [3, 4, 5], 30, 0.05), atom=4)
    assert "atom 4 and atom 31 overlap: they are 0.05 nm apart" in message
    assert message.endswith("touch at 0.317 nm.\nMinimise the structure first.")


def test_an_overlap_across_a_skewed_box_points_at_the_box():
    system = beside(systems.water(shape=systems.SKEWED), [3, 4, 5], 30, 0.05)
    message = explain(moved(system, [3, 4, 5], system.box.vectors[2]), atom=3)
    assert "0.05 nm apart" in message
    assert "across a face of the box" in message


def test_excluded_atoms_may_overlap():
    system = replace(beside(systems.argon(), [0], 9, 0.01), exclusions=[[9, 0]])
    assert "shows no cause" in explain(system)


def test_atoms_in_one_heap():
    system = systems.argon(4096, edge=6)
    assert "at the same place" in explain(replace(system, positions=0 * system.positions))


@pytest.mark.parametrize(
    ("distance", "phrase"),
    [
        (0.08, "no Lennard-Jones core between them, and are 0.08 nm"),
        (0.3, "charge of 0.5 e and no"),
    ],
)
def test_a_charge_with_no_core(distance, phrase):
    ions = replace(
        systems.argon(2),
        charges=[0.5, -0.5],
        types=[0, 1],
        lennard_jones=LennardJonesTable.mixed([0, 0.3], [0, 0.5]),
    )
    assert phrase in explain(beside(ions, [0], 1, distance), atom=1)


@pytest.mark.parametrize(
    ("make", "term"), [(systems.water, "constraint"), (systems.flexible_water, "bond")]
)
def test_atoms_in_the_wrong_order(make, term):
    system = make()
    message = explain(replace(system, positions=np.roll(system.positions, 1, axis=0)))
    assert re.search(rf"the {term} of atom \d+ and atom \d+, .* should be 0.1 nm", message)
    assert "in its order" in message


def test_a_molecule_split_by_a_box_that_is_missing():
    system = systems.flexible_water()
    split = moved(system, [4], system.box.vectors[0])
    assert "shows no cause" in explain(split, atom=4, timestep=0.0005)
    message = explain(replace(split, box=None), atom=4, timestep=0.0005)
    assert "bond of atom 4 and atom 5" in message
    assert "split across a periodic box" in message


def test_the_period_of_an_angle_is_that_of_its_motion(simulate):
    """With no bonds the arms are free, but a small bend hardly changes them."""
    water = systems.flexible_water(1)
    bent = Terms([[1, 0, 2]], [[np.radians(109.47) + 1e-3, 383.0]])
    water = replace(water, bonded={"angle": bent}, box=None, velocities=np.zeros((3, 3)))
    period = float(re.search(r"angle of .* period of (\S+) fs", explain(water, timestep=0.01))[1])
    simulation = simulate(water, NEUTRAL, Dynamics(0.0001, energy_interval=1))
    energies = [sample.terms["angle"] for sample in simulation.run(80).energies]
    assert 4 * 0.1 * np.argmin(energies) == pytest.approx(period, abs=0.8)


def test_the_time_step_is_not_blamed_before_a_step_is_taken():
    system = beside(systems.flexible_water(), [3, 4, 5], 30, 0.01)
    assert "overlap" in explain(system, 3, timestep=0.01, kind=Kind.FORCE, step=0)
    assert "time step, 10 fs" in explain(system, 3, timestep=0.01)


def test_a_time_step_too_long_for_rigid_water():
    assert re.search(r"time step, 12 fs: .* moves 0.033 nm", explain(systems.water(), 0, 0.012))


def test_an_atom_that_is_too_fast_already():
    system = systems.replace_row(systems.argon(), "velocities", 5, [0, 900, 0])
    assert "atom 6 already moves at 900 nm/ps" in explain(system, atom=5)


def test_a_restraint_far_from_its_reference():
    system = systems.argon()
    restraint = PositionRestraints([7], system.positions[[7]] + [0, 0.8, 0], 1e5)
    message = explain(system.with_forces(restraint), atom=7)
    assert "'position_restraints': atom 8 is 0.8 nm from its reference" in message


def test_a_restraint_that_has_been_released_is_not_blamed(simulate):
    system = systems.replace_row(systems.argon(), "velocities", 7, [0, 900, 0])
    restraint = PositionRestraints([7], system.positions[[7]] + [0, 0.8, 0], 1e5)
    simulation = simulate(system.with_forces(restraint), NEUTRAL)
    simulation.replace_force(replace(restraint, scale=0.0))
    with pytest.raises(SimulationError, match="atom 8 already moves"):
        simulation.run(10)


def test_a_users_potential_is_blamed_only_where_it_acts():
    system = replace(systems.argon(3, edge=9), box=None)
    system = system.with_forces(BondPotential(lambda r: np.sqrt(1 - r), [[0, 1]], name="root"))
    assert "the potential 'root'" in explain(system, atom=1, kind=Kind.FORCE)
    assert "root" not in explain(system, atom=2, kind=Kind.FORCE)


def test_a_barostat_far_from_its_target(simulate):
    system = systems.argon()
    squeezed = replace(system, positions=0.8 * system.positions, box=Box([0.8 * 2.4] * 3))
    barostat = CellRescale(2.0, 0.01, compressibility=1e-3, interval=1)
    dynamics = Dynamics(thermostat=VelocityRescale(120), barostat=barostat)
    simulation = simulate(squeezed, NEUTRAL, dynamics)
    with pytest.raises(SimulationError, match="constant volume") as caught:
        simulation.run(10)
    found = re.search(r"pressure, (\S+) bar at step 0, and its target, 2 bar", str(caught.value))
    assert float(found[1]) == pytest.approx(simulation.energies().pressure, rel=0.01)


def test_the_engine_names_atoms_in_the_users_order(simulate):
    system = systems.stars()
    lone = np.setdiff1d(np.arange(len(system)), system.exclusions)[[0, -1]]
    simulation = simulate(beside(system, lone[:1], lone[1], 0.04), NEUTRAL)
    with pytest.raises(SimulationError, match=f"atom {lone[0] + 1} and atom {lone[1] + 1} overlap"):
        simulation.run(10)

"""Tuned PME is as accurate as the settings that it replaces; timings; reproducible runs."""

import logging
import os
import re
from dataclasses import replace

import numpy as np
import pytest

import jostle
import reference
import systems
from jostle import PME, Box, Dynamics, Langevin, LennardJones, Nonbonded
from jostle.backends import open_backend
from jostle.backends.base import Arithmetic
from jostle.dynamics.engine import Engine
from reference import relative_error
from shared_data import entry_of, file_in, unpack
from test_forces import assert_derivatives, coulomb_energy

ORDINARY = Nonbonded(LennardJones(0.9), PME(0.9))


def is_tuned(simulation):
    return "tuned window" in simulation.describe()["mesh"]


@pytest.mark.parametrize(
    "settings",
    [
        PME(0.9),
        pytest.param(PME(0.9, spacing=0.16), marks=pytest.mark.slow),
        pytest.param(PME(1.1, tolerance=1e-6, spacing=0.1, order=5), marks=pytest.mark.slow),
    ],
    ids=["usual", "coarse", "fine"],
)
def test_tuning_never_raises_the_force_error(simulate, settings):
    chains, tuned_any = replace(systems.chains(), bonded={}), False
    for system in (chains, systems.water(125, systems.SKEWED)):
        physics, dynamics = Nonbonded(coulomb=settings), Dynamics(constrain_start=False)
        given, tuned = (simulate(system, physics, dynamics, tune=tune) for tune in (False, True))
        energy, forces = reference.ewald(system)
        if not is_tuned(tuned):  # a lattice may be too ordered for any coarser grid
            continue
        tuned_any = True
        assert relative_error(tuned.forces(), forces) < relative_error(given.forces(), forces)
        allowed = max(abs(coulomb_energy(given.energies()) - energy), 0.004 * len(system))
        assert coulomb_energy(tuned.energies()) == pytest.approx(energy, abs=allowed)
    assert tuned_any


@pytest.mark.parametrize(
    ("case", "name"),
    [
        ("gmx_ala3_modifiers", "pme_shift"),
        pytest.param("gmx_lysozyme_charmm27", "force_switch", marks=pytest.mark.slow),
        pytest.param("gmx_fkbp_opls", "pme_rigid", marks=pytest.mark.slow),
    ],
)
def test_tuning_on_real_decks(simulate, tmp_path, case, name):
    folder = unpack(f"cases/{case}", tmp_path)
    inputs = entry_of(folder, name)["inputs"]
    deck = jostle.load_deck(
        *(file_in(folder, inputs[k]) for k in ("conf", "topology", "coordinates"))
    )
    converged = PME(1.3, tolerance=1e-8, spacing=0.07, order=8, background_pressure=True)
    setups = [
        (replace(deck.nonbonded.coulomb, background_pressure=True), {}),
        (replace(deck.nonbonded.coulomb, background_pressure=True), {"tune": True}),
        (converged, {"precision": "double"}),
    ]
    given, tuned, exact = (
        simulate(deck.system, Nonbonded(coulomb=coulomb), deck.dynamics, **options)
        for coulomb, options in setups
    )
    forces = exact.forces()
    assert is_tuned(tuned)
    assert relative_error(tuned.forces(), forces) < relative_error(given.forces(), forces)
    assert tuned.energies().pressure == pytest.approx(exact.energies().pressure, abs=5)


def test_a_crystal_keeps_its_forces_and_pressure(simulate):
    """Bragg peaks just beyond a coarse grid defeat the prediction, but not the trial."""
    sites = np.indices((10, 10, 10)).reshape(3, -1).T
    salt = replace(
        systems.argon(1000),
        positions=0.24 * sites + np.random.default_rng(1).normal(0, 0.01, sites.shape),
        charges=1.0 - 2 * (sites.sum(axis=1) % 2),
        velocities=None,
    )
    given, tuned = (simulate(salt, Nonbonded(coulomb=PME(1.0)), tune=t) for t in (False, True))
    converged = PME(1.1, tolerance=1e-9, spacing=0.04, order=8)
    exact = simulate(salt, Nonbonded(coulomb=converged), precision="double")
    forces = exact.forces()
    assert relative_error(tuned.forces(), forces) <= relative_error(given.forces(), forces) + 1e-6
    assert tuned.energies().pressure == pytest.approx(exact.energies().pressure, abs=20)


def test_a_tuned_mesh_follows_a_box_that_shrinks_threefold(simulate):
    dense, physics = replace(systems.chains(), bonded={}), Nonbonded(coulomb=PME(0.9))
    simulation = simulate(replace(dense, box=Box(3 * dense.box.vectors)), physics, tune=True)
    assert is_tuned(simulation)
    simulation.box = dense.box
    assert relative_error(simulation.forces(), reference.ewald(dense)[1]) < 3e-3


def test_tuned_forces_and_virial_are_derivatives(simulate):
    chains = systems.chains()
    distant = [[0, 77], [3, 130], [8, 14]]
    system = replace(chains, bonded={}, exclusions=np.vstack([chains.exclusions, distant]))
    simulation = simulate(system, Nonbonded(coulomb=PME(0.9)), precision="double", tune=True)
    assert relative_error(simulation.forces(), reference.ewald(system)[1]) < 3e-3
    assert_derivatives(simulation, system, seed=1)


def test_very_accurate_settings_are_kept(simulate):
    physics = Nonbonded(coulomb=PME(1.1, tolerance=1e-9, spacing=0.04, order=8))
    assert not is_tuned(simulate(systems.water(64), physics, precision="double", tune=True))


def test_an_empty_box_gets_a_longer_coulomb_cutoff_and_says_so(simulate, caplog):
    droplet = replace(systems.water(64), box=Box([12.0] * 3))
    with caplog.at_level(logging.INFO, "jostle"):
        tuned = simulate(droplet, ORDINARY, tune=True)
    assert float(re.search(r"within (\S+) nm", caplog.text)[1]) > 1.0
    given = simulate(droplet, ORDINARY)
    lennard_jones = [s.energies().terms["lj_short_range"] for s in (tuned, given)]
    assert lennard_jones[0] == pytest.approx(lennard_jones[1], rel=1e-5)
    converged = replace(ORDINARY, coulomb=PME(2.5, tolerance=1e-9, spacing=0.1, order=8))
    forces = simulate(droplet, converged, precision="double").forces()
    assert relative_error(tuned.forces(), forces) < relative_error(given.forces(), forces)


@pytest.mark.parametrize(
    "thermostat", [Langevin(300, 5), jostle.VelocityRescale(300, 0.1)], ids=repr
)
def test_deterministic_runs_repeat_bit_for_bit(simulate, thermostat):
    dynamics = Dynamics(thermostat=thermostat, barostat=jostle.CellRescale(interval=10), seed=3)

    def outcome():
        simulation = simulate(
            systems.water(), ORDINARY, dynamics, threads=2, tune=True, deterministic=True
        )
        energies = [sample.total for sample in simulation.run(250).energies]
        return np.append(simulation.positions, energies)

    np.testing.assert_array_equal(outcome(), outcome())


def test_fixed_point_forces_are_the_same_and_never_clipped(simulate, device):
    system = systems.water()
    plain = simulate(system, ORDINARY, tune=True)
    backend = open_backend(device, 1, Arithmetic(fixed_point=True))
    fixed = Engine(backend, system, ORDINARY, Dynamics(), tune=True)
    assert relative_error(fixed.measure(with_forces=True)[1], plain.forces()) < 1e-5
    positions = system.positions.copy()
    positions[3:6] += positions[0] - positions[3] + 0.01
    fixed.move(positions, system.box)
    with pytest.raises(jostle.SimulationError, match="not finite"):
        fixed.measure(with_forces=True)


def test_timings_leave_the_state_alone(simulate):
    system = systems.water()
    simulation = simulate(system, ORDINARY, tune=True)
    simulation.run(20)
    positions, forces, timings = simulation.positions, simulation.forces(), simulation.timings()
    assert {"search", "prune", "pairs", "spread", "update"} <= set(timings.phases)
    assert 0.35 < timings.slot_fill < 0.65
    assert timings.list_bytes > 100 * len(system)
    np.testing.assert_array_equal(simulation.positions, positions)
    assert relative_error(simulation.forces(), forces) < 1e-5


def test_a_system_too_large_is_refused_with_the_memory_that_it_needs(simulate, device, monkeypatch):
    """A list with a 40 nm radius, for 64,000 atoms at a liquid's density."""
    monkeypatch.setattr(os, "sysconf", lambda name: 2**17)
    system = systems.argon(64_000, edge=14.0)
    with pytest.raises(jostle.DeviceError, match=r"needs about \d+\.\d GiB"):
        simulate(system, Nonbonded(LennardJones(40.0)))

"""Drude oscillators: their energies, the two baths, the wall, and SWM4-NDP water."""

import functools
import itertools
from dataclasses import replace

import numpy as np
import pytest

import drude_systems
import jostle
from drude_files import ANISOTROPY, ATOMS, PAIR_THOLES, WATERS, write_deck
from drude_systems import stretches
from jostle import DrudeLangevin, InputError, Minimization, SimulationError, load_deck
from jostle.formats.namd_binary import read_coor
from jostle.jobs.controls import Controls
from jostle.jobs.runner import run_deck
from jostle.model.units import BOLTZMANN

COULOMB = 332.0636 * 0.4184
PISTON = {
    "langevinPiston": "on",
    "langevinPistonTarget": 1,
    "langevinPistonPeriod": 200,
    "langevinPistonDecay": 100,
    "langevinPistonTemp": 300,
}


@pytest.fixture
def deck(tmp_path):
    return load_deck(write_deck(tmp_path))


@pytest.fixture
def relaxed(simulate, deck):
    """The deck's system, minimised and then warmed."""
    simulation = simulate(deck.system, deck.nonbonded, deck.dynamics)
    simulation.minimize(Minimization(steps=60))
    simulation.draw_velocities(300, seed=2)
    simulation.run(300)
    return replace(deck.system, positions=simulation.positions, velocities=simulation.velocities)


def by_formula(system, x, box):
    """Return the Drude terms of the deck's system, from its files' values."""
    drude, (kinds, charges, _, alphas, tholes) = system.drude, list(zip(*ATOMS, strict=True))[1:]
    lengths, (atoms, constants) = stretches(system, x), ANISOTROPY
    beyond = (drude.wall_stiffness or 0) * np.maximum(lengths - drude.wall, 0) ** 4
    stretch, axes = x[atoms[0] + 1] - x[atoms[0]], x[[*atoms[::2]]] - x[[*atoms[1::2]]]
    squares = [*(axes @ stretch / np.linalg.norm(axes, axis=1)) ** 2, stretch @ stretch]
    terms = {
        "drude_spring": (drude.stiffness * lengths**2 / 2 + beyond).sum(),
        "drude_anisotropy": 418.4 * np.dot(constants, squares),
        "thole": 0.0,
        "nbthole": 0.0,
    }
    for i, j in itertools.combinations(drude.parents.tolist(), 2):
        is_bonded = j < 10 and (i, j) != (1, 8)
        listed = PAIR_THOLES.get((kinds[i], kinds[j]), 0)
        if not (is_bonded or listed):
            continue
        offsets = (x[[i, i + 1], None] - x[[j, j + 1]]).reshape(-1, 3)
        r = np.linalg.norm(box.nearest_image(offsets), axis=1)
        factor = tholes[i] + tholes[j] if is_bonded else listed
        reach = 10 * r * factor / (alphas[i] * alphas[j]) ** (1 / 6)
        lost = (1 + reach / 2) * np.exp(-reach)
        if is_bonded:
            terms["thole"] += (
                COULOMB * charges[i + 1] * charges[j + 1] * ((1 - lost) / r) @ (1, -1, -1, 1)
            )
        elif r[0] <= drude.pair_cutoff:
            products = np.outer(charges[i : i + 2], charges[j : j + 2]).ravel()
            terms["nbthole"] -= COULOMB * products @ (lost / r)
    return terms


def assert_terms(simulation, system, **tolerance):
    expected = by_formula(system, simulation.positions, simulation.box)
    found = simulation.energies().terms
    assert {name: found[name] for name in expected} == pytest.approx(expected, **tolerance)
    assert all(expected.values())


@pytest.mark.slow
def test_energies_forces_and_virial(simulate, deck):
    generator, drude = np.random.default_rng(1), deck.system.drude
    positions = deck.system.positions.copy()
    positions[drude.particles] += generator.normal(0, 0.012, (len(drude), 3))
    system = replace(
        deck.system,
        positions=positions,
        velocities=None,
        drude=replace(drude, wall_stiffness=1e9),
        constraints=jostle.Terms.empty(2, 1),
        rigid_waters=jostle.Terms.empty(3, 2),
    )
    simulation = simulate(system, deck.nonbonded, jostle.Dynamics(1e-5), precision="double")
    assert stretches(system, positions).max() > drude.wall
    assert_terms(simulation, system, rel=1e-9)
    forces, virial = simulation.forces(), simulation.energies().virial

    def slope(move, strain):
        energies = []
        for sign in (1, -1):
            simulation.box = jostle.Box(system.box.vectors @ (np.eye(3) + sign * strain))
            simulation.positions = positions + sign * move
            energies.append(simulation.energies().potential)
        return (energies[0] - energies[1]) / 2

    for atoms in (slice(0, 12), slice(12, None)):
        nudge = np.zeros_like(positions)
        nudge[atoms] = generator.normal(0, 1e-7, nudge[atoms].shape)
        assert slope(nudge, np.zeros((3, 3))) == pytest.approx(-(forces * nudge).sum(), abs=2e-10)
    # A pair follows the box as one particle, at its centre of mass. It turns, but keeps its length.
    centres, masses = positions.copy(), system.masses[drude.pairs][..., None]
    centres[drude.pairs] = ((masses * positions[drude.pairs]).sum(1) / masses.sum(1))[:, None]
    strain = np.tril(generator.normal(0, 1e-7, (3, 3)))
    move = centres @ strain + (positions - centres) @ (strain - strain.T) / 2
    assert slope(move, strain) == pytest.approx(2 * (virial * strain).sum(), rel=1e-6)


def test_both_temperatures_are_held_at_constant_pressure(simulate, relaxed, tmp_path):
    deck = load_deck(write_deck(tmp_path, drudeTemp=5, drudeDamping=100, **PISTON))
    simulation = simulate(relaxed, deck.nonbonded, replace(deck.dynamics, energy_interval=10))
    simulation.run(400)
    samples = simulation.run(16000).energies  # over 8,000, the cold mean scatters by 0.2 K
    assert np.mean([each.temperature for each in samples]) == pytest.approx(300, abs=15)
    # Following the changing field takes some speed too, which no bath can remove.
    assert 5 < np.mean([each.drude_temperature for each in samples]) < 6.2
    assert np.ptp([each.volume for each in samples]) > 0.01
    assert_terms(simulation, relaxed, abs=0.02)  # NBThole has followed the atoms

    last, velocities, drude = simulation.energies(), simulation.velocities, relaxed.drude
    reduced = 1 / (1 / relaxed.masses[drude.pairs]).sum(axis=1)
    cold = reduced @ (np.subtract(*velocities[drude.pairs.T]) ** 2).sum(axis=1)
    twice_kinetic, freedom = relaxed.masses @ (velocities**2).sum(axis=1), 6 * WATERS + 17
    assert last.kinetic == pytest.approx(twice_kinetic / 2, rel=1e-5)
    assert last.drude_temperature == pytest.approx(cold / (3 * len(drude) * BOLTZMANN), rel=1e-4)
    assert last.temperature == pytest.approx(
        (twice_kinetic - cold) / (freedom * BOLTZMANN), rel=1e-5
    )


def test_the_list_is_planned_for_the_warm_motion(simulate, deck):
    system = deck.system.with_temperature(900, 1)
    simulation = simulate(system, deck.nonbonded, deck.dynamics)
    assert simulation._engine.field.temperature == pytest.approx(900, rel=0.1)


def test_a_deterministic_run_goes_on_bit_for_bit(simulate, deck, relaxed):
    def start():
        return simulate(relaxed, deck.nonbonded, deck.dynamics, threads=2, deterministic=True)

    whole, first, second = start(), start(), start()
    whole.run(150)
    first.run(70)
    second.restore(first.state())
    second.run(80)
    np.testing.assert_array_equal(second.positions, whole.positions)


def test_without_a_field_the_cold_bath_is_exact(simulate, deck, relaxed):
    bath = DrudeLangevin(300, 1, drude_temperature=5, drude_friction=100)
    faint = replace(relaxed, charges=relaxed.charges / 100)
    simulation = simulate(
        faint, deck.nonbonded, replace(deck.dynamics, thermostat=bath, energy_interval=10)
    )
    simulation.run(300)
    samples = simulation.run(1500).energies
    assert np.mean([each.drude_temperature for each in samples]) == pytest.approx(5, rel=0.04)


def test_the_wall_keeps_springs_short_and_constraints_whole(simulate, deck, relaxed):
    wall = 0.6 * stretches(relaxed, relaxed.positions).max()
    system = replace(relaxed, drude=replace(relaxed.drude, wall=wall))
    simulation = simulate(system, deck.nonbonded, deck.dynamics)
    waters, touches = system.rigid_waters, 0
    for _ in range(20):
        simulation.run(5)
        x = simulation.positions
        lengths = stretches(system, x)
        assert lengths.max() < 1.002 * wall
        touches += (lengths > 0.98 * wall).sum()
        sides = np.linalg.norm(x[waters.atoms[:, :2]] - x[waters.atoms[:, 1:]], axis=2)
        np.testing.assert_allclose(sides, waters.parameters, rtol=3e-6)
    assert touches > 50


@pytest.mark.slow
def test_a_rebound_is_cold_and_keeps_the_centre_of_mass(simulate):
    masses, wall, step = np.array([15.6, 0.4]), 0.025, 0.001
    drude = jostle.DrudeParticles(
        particles=[1], parents=[0], stiffness=1e-9, polarizabilities=1e-3, wall_temperature=4
    )
    system = jostle.System(
        positions=[[0, 0, 0], [wall - 0.002, 0, 0]],
        velocities=[[1, 0.5, 0], [6, 0.5, 0]],
        masses=masses,
        charges=[0, 0],
        types=[0, 0],
        lennard_jones=jostle.LennardJonesTable.mixed(0, 0),
        drude=drude,
    )
    simulation = simulate(
        system, jostle.Nonbonded(), jostle.Dynamics(step, momentum_removal_interval=0)
    )
    simulation.run(1)
    x, v, speed = simulation.positions, simulation.velocities, np.sqrt(BOLTZMANN * 4 / 0.4)
    assert v[1] - v[0] == pytest.approx([-speed, 0, 0], abs=1e-5)
    assert x[1] - x[0] == pytest.approx([wall - speed * 0.003 / 5, 0, 0], abs=1e-7)
    assert masses @ v == pytest.approx(masses @ system.velocities, abs=1e-5)
    assert masses @ x == pytest.approx(
        masses @ (system.positions + step * system.velocities), abs=1e-6
    )

    simulation.velocities = [[0, 0, 0], [40, 0, 0]]
    with pytest.raises(SimulationError, match="Drude particle at atom 2 is beyond twice its wall"):
        simulation.run(1)
    for thermostat in (jostle.Langevin(300), [DrudeLangevin(300), jostle.Berendsen(300)]):
        with pytest.raises(InputError, match="cannot keep Drude particles cold"):
            simulation.dynamics = replace(simulation.dynamics, thermostat=thermostat)


def test_a_deck_logs_the_cold_bath_and_resumes(device, tmp_path):
    make = functools.partial(jostle.Simulation, device=device, threads=1)

    def run(*commands, resume=False, **changes):
        script = "minimize 60", "reinitvels 300", *commands
        path = write_deck(tmp_path, *script, outputEnergies=20, wrapWater="on", **changes)
        run_deck(load_deck(path), str(tmp_path / "out"), Controls(make=make, resume=resume))

    run("run 200")
    run("run 200", "run 200", resume=True)
    lines = [line.split() for line in (tmp_path / "out.log").read_text().splitlines()]
    titles = next(words for words in lines if words[:1] == ["ETITLE:"])
    last = dict(zip(titles, [w for w in lines if w[:1] == ["ENERGY:"]][-1], strict=True))
    assert (titles[-2:], last["TS"], float(last["MISC"])) == (["DRUDEBOND", "DRBONDAVG"], "460", 0)
    assert 0.5 < float(last["DRUDEBOND"]) < 4
    system, x = load_deck(tmp_path / "a.conf").system, read_coor(tmp_path / "out.coor")
    assert stretches(system, x).max() < 0.025
    assert np.abs(x[12:].reshape(-1, 5, 3).mean(axis=1)).max() <= system.box.vectors[0, 0] / 2
    with pytest.raises(InputError, match="Drude wall"):
        run("run 200", "run 200", "run 200", resume=True, drudeBondLen=0.2)


@pytest.mark.slow
def test_swm4_water_has_its_published_density_and_dipole(simulate, device):
    """The targets, at 298.15 K and 1 atm, have not been checked against the model's paper."""
    if device == "cpu":
        pytest.skip("220 ps take half an hour on one core")
    bath = DrudeLangevin(drude_systems.TEMPERATURE, 5.0)
    piston = jostle.LangevinPiston(1.01325, 0.2, 0.1)
    dynamics = jostle.Dynamics(
        0.001, integrator="velocity-verlet", thermostat=bath, barostat=piston, seed=1
    )
    system = drude_systems.swm4(512)
    simulation = simulate(system, drude_systems.swm4_nonbonded(), dynamics)
    simulation.minimize(Minimization(steps=50))
    simulation.run(20_000)
    blocks = []
    for _ in range(20):
        samples = simulation.run(10_000).energies[1:]
        means = np.mean([(s.density, s.temperature, s.drude_temperature) for s in samples], axis=0)
        blocks.append([*means, drude_systems.mean_dipole(simulation.positions)])
    means, errors = np.mean(blocks, axis=0), np.std(blocks, axis=0, ddof=1) / np.sqrt(len(blocks))
    names = "density (kg/m³)", "temperature (K)", "Drude temperature (K)", "dipole (D)"
    for name, mean, error in zip(names, means, errors, strict=True):
        print(f"SWM4-NDP {name}: {mean:.3f} ± {error:.3f}")
    density, temperature, drude_temperature, dipole = means
    assert density == pytest.approx(1.660539 * drude_systems.MASSES.sum() / 0.02991, rel=0.01)
    assert dipole == pytest.approx(2.46, rel=0.02)
    assert temperature == pytest.approx(bath.temperature, abs=3)
    assert 1 < drude_temperature < 2

"""Faults that have been reported against other engines and readers, one test for each.

Two more are with the checkpoints:

- checkpoint not portable: test_checkpoint.py, in
  test_a_state_moves_to_the_cpu_in_double_precision_and_back, test_the_stored_version_1_file_opens
  and test_every_truncation_and_every_changed_byte_is_noticed.
- wrong steps after restart: test_resume.py, in test_a_run_in_parts_equals_the_whole_bit_for_bit.
"""

import re
from dataclasses import replace

import numpy as np
import pytest

import amber_files
import reference
import systems
from coordinate_files import OVERFLOWS, long_pdb
from gromacs_files import bonded_energies, write
from jostle import (
    PME,
    Box,
    CellRescale,
    Dynamics,
    InputError,
    Labels,
    Langevin,
    LennardJones,
    Minimization,
    Nonbonded,
    PairList,
    SimulationError,
    VelocityRescale,
    read_system,
)
from jostle.backends import open_backend
from jostle.backends.base import Arithmetic
from jostle.dynamics.engine import Engine
from jostle.formats.amber import read_prmtop
from jostle.formats.pdb import pdb_content, read_pdb
from reference import relative_error
from test_pair_list import CELLS, brute_force_census, census, ghosts, open_engine

WATER = Nonbonded(LennardJones(0.9), PME(0.9))
EVERY_STEP = replace(WATER, pair_list=PairList(radius=0.9, interval=1))
NEUTRAL = Nonbonded(LennardJones(0.9))
UNSHIFTED = Nonbonded(LennardJones(0.9, modifier="none"))
BAR = 16.60539


def at_state_of(simulation):
    state = {name: getattr(simulation, name) for name in ("positions", "velocities", "box")}
    return replace(simulation.system, **state)


def liquid(simulate, count=216, steps=400):
    """Melt the lattice, and carry its heat away."""
    dynamics = Dynamics(thermostat=Langevin(300, 50), seed=1)
    simulation = simulate(systems.water(count), WATER, dynamics)
    simulation.run(steps)
    return at_state_of(simulation)


def search_interval(simulation):
    return int(re.search(r"every (\d+) steps", simulation.describe()["pair list"])[1])


def test_short_pair_list_buffer_skews_pressure(simulate):
    """Each step's pressure is compared with a new list's at the same positions, so has no noise."""
    system = liquid(simulate)
    fresh = simulate(system, EVERY_STEP)

    def errors_by_age(lists):
        """Return the errors of x, y and z in bar, evenly over a list's life and at its very end."""
        aged = simulate(system, replace(WATER, pair_list=lists))
        interval, errors = search_interval(aged), []
        assert interval >= 10
        for step in np.linspace(0, interval - 1, 8).round():
            aged.run(step - aged.step)
            fresh.positions, fresh.velocities = aged.positions, aged.velocities
            errors.append(np.diag(aged.energies().virial - fresh.energies().virial))
        return np.array(errors) * 2 * BAR / system.box.volume

    errors = errors_by_age(PairList())
    assert np.abs(errors.mean(axis=0)).max() < PairList().pressure_tolerance
    assert np.ptp(errors.mean(axis=1)) < 1
    unbuffered = errors_by_age(PairList(radius=0.9, interval=100))
    assert np.ptp(unbuffered.mean(axis=1)) > 3


@pytest.mark.slow
def test_short_pair_list_buffer_skews_pressure_in_long_runs(simulate):
    system, blocks = liquid(simulate, steps=2000), 20
    dynamics = Dynamics(thermostat=VelocityRescale(300), energy_interval=1, seed=1)

    def pressures(simulation):
        """Return the diagonal by block, list and age."""
        runs = (simulation.run(1000 // interval * interval).energies[:-1] for _ in range(blocks))
        rows = [[np.diag(sample.pressure_tensor) for sample in run] for run in runs]
        return np.reshape(rows, (blocks, -1, interval, 3))

    def assert_is_noise(by_block):
        error = by_block.std(axis=0, ddof=1) / np.sqrt(blocks)
        assert (np.abs(by_block.mean(axis=0)) < 4 * error).all()

    default = simulate(system, WATER, dynamics)
    interval = search_interval(default)
    aged = pressures(default)
    fresh = pressures(simulate(system, EVERY_STEP, dynamics))
    assert_is_noise((aged - fresh).mean(axis=(1, 2)))
    assert_is_noise((aged[:, 1:, 0] - aged[:, :-1, -1]).mean(axis=1))


def test_exclusion_across_the_boundary(simulate):
    system = systems.chains()
    whole = simulate(system, WATER)
    terms, forces = whole.energies().terms, whole.forces()
    for vector in system.box.vectors:
        broken = systems.replace_row(system, "positions", 7, system.positions[7] + vector)
        whole.positions = broken.positions
        for simulation in (whole, simulate(broken, WATER)):
            assert simulation.energies().terms == pytest.approx(terms, abs=5e-3)
            assert relative_error(simulation.forces(), forces) < 2e-6


def test_shrinking_box(simulate):
    """Water at 0.6 of its density condenses, and its box ends up narrower than twice the cutoff."""
    dense = systems.water(125)
    oxygens = dense.positions[::3].repeat(3, axis=0)
    system = replace(dense, positions=dense.positions + 0.19 * oxygens)
    system = replace(system, box=Box(1.19 * dense.box.vectors))
    assert system.box.lengths.min() > 2 * 0.9
    physics = Nonbonded(LennardJones(0.9, modifier="none"), PME(0.9, tolerance=1e-6, spacing=0.07))
    dynamics = Dynamics(
        thermostat=VelocityRescale(300, 0.05), barostat=CellRescale(1, 0.1, interval=5), seed=1
    )
    simulation = simulate(system, physics, dynamics)
    densities = [sample.density for sample in simulation.run(2000).energies]
    assert densities[0] < 600
    assert np.mean(densities[-5:]) == pytest.approx(990, abs=70)
    final = at_state_of(simulation)
    assert final.box.lengths.max() < 2 * 0.9
    energies, forces = zip(reference.lennard_jones(final, 0.9), reference.ewald(final), strict=True)
    assert simulation.energies().potential == pytest.approx(sum(energies), rel=1e-4)
    assert relative_error(simulation.forces(), sum(forces)) < 2e-4


def test_unexplained_nan_or_constraint_failure(simulate):
    names = np.tile(["OW", "HW1", "HW2"], 216), np.full(648, "SOL"), np.arange(648) // 3 + 1
    system = replace(systems.flexible_water(), labels=Labels(*names))
    simulation = simulate(system, WATER, Dynamics(0.01))
    with pytest.raises(SimulationError) as caught:
        simulation.run(1000)
    atom = r"atom \d+ \(\w+ of SOL \d+\)"
    assert re.match(rf"The system blew up at step \d: .*{atom}", caught.value.cause)
    assert "likely cause is the time step, 10 fs" in caught.value.cause
    assert re.search(rf"bond of {atom} and {atom} has a period of 10 fs", caught.value.cause)
    assert "make water rigid" in caught.value.remedy
    assert simulation.step == 0
    np.testing.assert_allclose(simulation.positions, system.positions, atol=1e-12)
    np.testing.assert_allclose(simulation.velocities, system.velocities, atol=1e-6)


@pytest.mark.parametrize("fixed_point", [False, True])
def test_fixed_point_force_overflow(simulate, device, fixed_point):
    system = systems.water()
    shift = system.positions[0] - system.positions[3] + [0.03, 0, 0]
    system = systems.replace_row(system, "positions", slice(3, 6), system.positions[3:6] + shift)
    engine = Engine(
        open_backend(device, 1, Arithmetic(fixed_point=fixed_point)), system, WATER, Dynamics()
    )
    if fixed_point:
        with pytest.raises(SimulationError, match=r"atom 1 and atom 4 overlap: they are 0\.03 nm"):
            engine.measure(with_forces=True)
    else:
        true_forces = reference.lennard_jones(system, 0.9)[1]
        assert np.abs(true_forces).max() > 1e15
        assert relative_error(engine.measure(with_forces=True)[1], true_forces) < 1e-4
    simulation = simulate(system, WATER, deterministic=fixed_point)
    assert simulation.minimize(Minimization(steps=200)).final.potential < 0
    assert np.linalg.norm(simulation.positions[3] - simulation.positions[0]) > 0.24


@pytest.mark.parametrize("precision", ["mixed", pytest.param("double", marks=pytest.mark.slow)])
def test_single_precision_far_from_the_origin(simulate, precision):
    near = liquid(simulate)
    far = replace(near, positions=near.positions + 1000 * near.box.vectors.sum(axis=0))
    dynamics = Dynamics(energy_interval=10)
    here, there = (simulate(each, WATER, dynamics, precision=precision) for each in (near, far))
    assert relative_error(there.forces(), here.forces()) < (5e-6 if precision == "mixed" else 1e-10)
    # Single precision would place the far atoms only to 1e-4 nm, and err by kJ/mol at every step.
    conserved = [[sample.conserved for sample in each.run(200).energies] for each in (here, there)]
    np.testing.assert_allclose(*conserved, atol=0.1 if precision == "mixed" else 1e-4, rtol=0)


@pytest.mark.parametrize("cutoff", [0.9, 1.4])
@pytest.mark.parametrize(("spacing", "limit"), [(PME.spacing, 5e-3), (0.04, 1e-4)])
def test_net_charge(simulate, caplog, cutoff, spacing, limit):
    """The cutoff sets the splitting. The energy goes as 1/L, so the pressure is E/3V.

    On the default grid, cubic splines err by a thousandth of the ion's own Gaussian energy.
    """
    ion = replace(systems.argon(1, edge=3.0), charges=[1.0], velocities=None)
    energies = simulate(ion, Nonbonded(coulomb=PME(cutoff, spacing=spacing))).energies()
    assert energies.potential == pytest.approx(-65.70, rel=limit)
    assert energies.pressure == pytest.approx(BAR * -65.70 / (3 * 27), rel=5 * limit)
    assert "net charge of 1.000 e" in caplog.text


def twins_in_charmm(folder, order):
    atoms = "".join(f"{n} S {n} R {t} {t} 0.0 12.0 0\n" for n, t in enumerate([*order, "C"], 1))
    lists = "".join(f"0 !{name}\n" for name in ("NBOND", "NTHETA", "NPHI", "NIMPHI"))
    types = "".join(f"{name} 0 {-0.5 / 4.184} {1.5 * 2 ** (1 / 6)}\n" for name in [*order, "C"])
    prm = f"NONBONDED\n{types}NBFIX\nC B {-2 / 4.184} {4 * 2 ** (1 / 6)}\n"
    psf = write(folder, "a.psf", f"PSF\n3 !NATOM\n{atoms}{lists}")
    return psf, {"parameters": [write(folder, "a.prm", prm)]}


def twins_in_gromacs(folder, order):
    types = "".join(f"{name} 12 0 A 0.3 0.5\n" for name in [*order, "C"])
    atoms = "".join(f"{n} {t} 1 R {t} 1\n" for n, t in enumerate([*order, "C"], 1))
    text = f"[ defaults ]\n1 2\n[ atomtypes ]\n{types}[ nonbond_params ]\nC B 1 0.4 2\n"
    text += f"[ moleculetype ]\nM 0\n[ atoms ]\n{atoms}[ molecules ]\nM 1\n"
    return write(folder, "a.top", text), {}


@pytest.mark.parametrize("order", ["AB", "BA"])
@pytest.mark.parametrize("write_twins", [twins_in_charmm, twins_in_gromacs])
def test_nbfix_lost(simulate, tmp_path, write_twins, order):
    """All three types are alike, but for the pair of B and C."""
    places = {"A": [3.5, 0, 0], "B": [0, 4.2, 0], "C": [0, 0, 0]}
    coordinates = amber_files.restart_text(np.array([places[t] for t in [*order, "C"]], float))
    topology, options = write_twins(tmp_path, order)
    system = read_system(topology, write(tmp_path, "a.rst7", coordinates), **options)
    pairs = [(0.35, 0.3, 0.5), (np.hypot(0.35, 0.42), 0.3, 0.5), (0.42, 0.4, 2)]
    expected = sum(4 * depth * ((sigma / r) ** 12 - (sigma / r) ** 6) for r, sigma, depth in pairs)
    assert simulate(system, UNSHIFTED).energies().potential == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("style", OVERFLOWS)
def test_pdb_numbering_overflow(tmp_path, style):
    points = np.random.default_rng(0).integers(-999_999, 999_999, (120_000, 3)) / 1000
    residues = np.arange(len(points)) // 3 + 1
    pdb = read_pdb(write(tmp_path, "a.pdb", long_pdb(points, residues, style)))
    np.testing.assert_allclose(pdb.positions, points / 10)
    assert set(pdb.betas) == {2}
    known = 3 * 9999 if style in ("asterisks", "wrapped") else None
    np.testing.assert_array_equal(pdb.labels.residue_numbers[:known], residues[:known])
    again = read_pdb(write(tmp_path, "b.pdb", pdb_content("", pdb.positions, None, pdb.labels)))
    np.testing.assert_allclose(again.positions, points / 10)
    assert set(again.labels.atom_names) == {"OH2"}


@pytest.mark.parametrize("cell", ["octahedron", "dodecahedron"])
def test_pairs_missed_in_triclinic_cells(device, cell):
    generator = np.random.default_rng(8)
    for edge in generator.uniform(1.5, 4.0, 20):
        box = Box(edge * CELLS[cell])
        system = ghosts(generator.uniform(-1, 2, (150, 3)) @ box.vectors, box, generator, 50)
        found = census(open_engine(system, device, threads=1))
        np.testing.assert_array_equal(found, brute_force_census(system))


def test_silent_pair_list_overflow(simulate):
    gas = systems.argon(512, edge=14.0)
    cluster = replace(gas, positions=systems.argon(512, edge=2.9).positions)
    simulation = simulate(gas, UNSHIFTED)
    before = simulation.timings().list_bytes
    simulation.positions = cluster.positions
    energy, fresh = simulation.energies().potential, simulate(cluster, UNSHIFTED)
    assert simulation.timings().list_bytes > before
    assert energy == pytest.approx(fresh.energies().potential, rel=1e-6)
    assert energy == pytest.approx(reference.lennard_jones(cluster, 0.9)[0], rel=1e-5)


def test_topology_section_silently_skipped(simulate, tmp_path):
    """The CMAP sections are those of ff19SB."""

    def read(sections):
        path = write(tmp_path, "a.prmtop", amber_files.prmtop_text(sections))
        return read_prmtop(path, amber_files.positions(), box=Box([3.0] * 3))

    sections = amber_files.modern_sections()
    system = read(sections)
    assert system.bonded["cmap"].atoms.tolist() == [[0, 1, 2, 3, 4], [1, 2, 3, 4, 5]]
    np.testing.assert_allclose(system.cmaps[0].ravel() / 4.184, sections["CMAP_PARAMETER_01"])
    expected = bonded_energies(system)["cmap"]
    assert abs(expected) > 1
    assert simulate(system, NEUTRAL).energies().terms["cmap"] == pytest.approx(expected, abs=1e-3)
    with pytest.raises(InputError, match="The section CMAP3D_INDEX describes something unknown"):
        read(sections | {"CMAP3D_INDEX": [1, 2, 3]})

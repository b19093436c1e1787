"""The LCPO surface term, against its formula, OpenMM and finite differences."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

import amber_files
import jostle
import systems
from jostle import Box, InputError, SurfaceArea, Terms
from jostle.model.lcpo_types import surface_area
from reference import all_pairs, relative_error
from shared_data import unpack

TENSION = 2.092
NO_PAIRS = jostle.Nonbonded(jostle.LennardJones(0.5))


def spheres(count, edge, box=None, seed=1):
    """Atoms that feel nothing but their surface. Every fourth has no radius."""
    generator = np.random.default_rng(seed)
    vectors = np.eye(3) * edge if box is None else box.vectors
    positions = systems.lattice(count, vectors, generator, 0.25)
    if box is not None:
        positions += generator.integers(-3, 4, (count, 3)) @ vectors
    radii = generator.uniform(0.16, 0.19, count) * (np.arange(count) % 4 > 0)
    weights = [0.6, -0.2, -1e-3, 0.03] * generator.uniform(0.5, 1.5, (count, 4))
    system = jostle.System(
        positions=positions,
        masses=np.full(count, 12.0),
        charges=np.zeros(count),
        types=np.zeros(count),
        lennard_jones=jostle.LennardJonesTable.mixed(0, 0),
        box=box,
    )
    return system.with_forces(SurfaceArea(radii, weights, TENSION))


def by_formula(system):
    """Return the energy, summed over every image."""
    (force,) = system.forces
    kept = force.radii > 0
    radii, weights = force.radii[kept] + force.probe_radius, force.weights[kept]
    first, second, separations, _ = all_pairs(system.positions[kept], system.box, 2 * radii.max())
    overlapping = np.linalg.norm(separations, axis=1) < radii[first] + radii[second]

    def buried(r, own, other):
        return np.pi * own * (2 * own - r - (own**2 - other**2) / r)

    area = 0
    for i, (p1, p2, p3, p4) in enumerate(weights):
        rows = overlapping & (first == i)
        places, near = separations[rows], radii[second[rows]]
        by_j = buried(np.linalg.norm(places, axis=1), radii[i], near)
        r = np.linalg.norm(places[:, None] - places, axis=2) + 9 * np.eye(len(near))
        of_j = (buried(r, near[:, None], near) * (r < near[:, None] + near)).sum(axis=1)
        area += 4 * np.pi * radii[i] ** 2 * p1 + p2 * by_j.sum() + (p3 + p4 * by_j) @ of_j
    return force.tension * area


def slope(energy, step=1e-8):
    """The step is short because the energy jumps where two spheres begin to overlap."""
    return (energy(step) - energy(-step)) / (2 * step)


BOXES = {"none": None, "skewed": Box(2.2 * systems.SKEWED), "narrow": Box([0.7, 1.4, 5.0])}


@pytest.mark.parametrize(("precision", "tolerance"), [("double", 2e-6), ("mixed", 2e-5)])
@pytest.mark.parametrize("box", BOXES)
def test_energy_forces_and_virial(simulate, box, precision, tolerance):
    system = spheres(64 if box == "narrow" else 216, 2.0, BOXES[box])
    simulation = simulate(system, NO_PAIRS, precision=precision, threads=2)
    energies, forces = simulation.energies(), simulation.forces()
    assert energies.terms["surface"] == pytest.approx(by_formula(system), rel=tolerance)
    move = np.random.default_rng(2).normal(size=forces.shape)
    expected = slope(lambda t: by_formula(replace(system, positions=system.positions + t * move)))
    assert -(forces * move).sum() == pytest.approx(expected, abs=tolerance * np.linalg.norm(forces))
    if system.box is not None:
        strain = np.array([[0.3, 0, 0], [0.7, -0.5, 0], [0.2, -0.4, 0.9]])
        expected = slope(lambda t: by_formula(systems.strained(system, t * strain)))
        assert 2 * (energies.virial * strain).sum() == pytest.approx(expected, rel=10 * tolerance)


def test_lists_grow_when_the_atoms_crowd(simulate):
    crowded = spheres(343, 1.0)
    simulation = simulate(spheres(343, 30.0), NO_PAIRS)
    alone = by_formula(spheres(343, 30.0))
    assert simulation.energies().terms["surface"] == pytest.approx(alone, rel=2e-5)
    simulation.positions = crowded.positions + 100
    assert simulation.energies().terms["surface"] == pytest.approx(by_formula(crowded), rel=2e-5)


def test_its_time_is_a_phase_of_its_own(simulate):
    assert simulate(spheres(64, 2.0), NO_PAIRS).timings().phases["surface"] > 0


def test_box_narrower_than_two_spheres_is_refused(simulate):
    with pytest.raises(InputError, match="too narrow for the force 'surface'"):
        simulate(spheres(8, 0, Box([0.6, 2, 2])), NO_PAIRS).energies()


def test_runs_repeat_exactly(simulate):
    system = spheres(343, 2.0).with_temperature(300, 1)
    ends = []
    for _ in range(2):
        simulation = simulate(system, NO_PAIRS, jostle.Dynamics(), deterministic=True, threads=2)
        simulation.run(20)
        ends.append(simulation.positions)
    np.testing.assert_array_equal(*ends)


def test_energy_is_conserved_while_the_overlaps_last(simulate):
    system = spheres(8, 0.4)
    pairs = np.array(list(itertools.combinations(range(8), 2)))
    lengths = np.linalg.norm(np.subtract(*system.positions[pairs.T]), axis=1)
    springs = Terms(pairs, np.column_stack([lengths, np.full(len(pairs), 500.0)]))
    force = replace(system.forces[0], tension=10 * TENSION)
    system = replace(system, bonded={"spring": springs}, forces=(force,)).with_temperature(100, 1)
    simulation = simulate(system, NO_PAIRS, jostle.Dynamics(timestep=0.001))
    samples = []
    for _ in range(20):
        simulation.run(50)
        samples.append((simulation.energies().total, simulation.energies().terms["surface"]))
    total, surface = np.ptp(samples, axis=0)
    assert total < 1e-3 * surface


@pytest.fixture(scope="module")
def protein(tmp_path_factory):
    folder = unpack("bench/systems", tmp_path_factory.mktemp("protein"))
    return folder / "protein.prmtop", folder / "protein.rst7"


def test_protein_matches_openmm(simulate, protein):
    openmm, app = pytest.importorskip("openmm"), pytest.importorskip("openmm.app")
    lcpo = pytest.importorskip("openmm.app.internal.lcpo")
    system, theirs = jostle.read_system(*protein), openmm.System()
    for mass in system.masses:
        theirs.addParticle(mass)
    topology = app.AmberPrmtopFile(str(protein[0])).topology
    lcpo.addLCPOForce(theirs, lcpo.getLCPOParamsTopology(topology), False)
    platform = openmm.Platform.getPlatformByName("Reference")
    context = openmm.Context(theirs, openmm.VerletIntegrator(0.001), platform)
    context.setPositions(system.positions)
    state = context.getState(getEnergy=True, getForces=True)

    bare = replace(spheres(len(system), 5.0), positions=system.positions, forces=())
    bare = bare.with_forces(surface_area(system, TENSION))
    for precision, tolerance in (("double", 1e-6), ("mixed", 2e-5)):
        simulation = simulate(bare, NO_PAIRS, precision=precision)
        energy = simulation.energies().terms["surface"]
        assert energy == pytest.approx(state.getPotentialEnergy()._value, rel=tolerance)
        assert relative_error(simulation.forces(), state.getForces(True)._value) < tolerance


def acetate(hydrogen_mass=1.008):
    masses = [12.011 - 3 * (hydrogen_mass - 1.008), 12.011, 16.0, 16.0, *[hydrogen_mass] * 3]
    bonds = [[0, 1], [1, 2], [1, 3], [0, 4], [0, 5], [0, 6]]
    bonded = {"bond": Terms(bonds, np.tile([0.1, 1e5], (6, 1)))}
    return replace(spheres(7, 1.0), masses=masses, bonded=bonded, forces=())


@pytest.mark.parametrize("hydrogen_mass", [1.008, 3.024, 4.032])
@pytest.mark.parametrize("rigid", [False, True])
def test_rows_survive_repartitioning_and_rigid_bonds(hydrogen_mass, rigid):
    system = acetate(hydrogen_mass)
    force = surface_area(system.with_rigid_hydrogen_bonds(np.arange(7) > 3) if rigid else system, 1)
    np.testing.assert_allclose(force.radii, [0.17, 0.17, 0.16, 0.16, 0, 0, 0])
    np.testing.assert_allclose(force.weights[:4, 0], [0.77887, 0.070344, 0.88857, 0.88857])
    assert force.weights[0, 3] == pytest.approx(0.039328)


def test_atom_without_a_row_is_named(tmp_path):
    (tmp_path / "a.prmtop").write_text(amber_files.prmtop_text(amber_files.sections()))
    (tmp_path / "a.rst7").write_text(amber_files.restart_text(amber_files.positions()))
    system = jostle.read_system(tmp_path / "a.prmtop", tmp_path / "a.rst7")
    with pytest.raises(InputError, match=r"atom 3 \(C2 of MOL 1\): C, with 2 heavy .* 0 hydrogens"):
        surface_area(system, TENSION)
    with pytest.raises(InputError, match="has 7 radii, for 13 atoms"):
        system.with_forces(surface_area(acetate(), TENSION))

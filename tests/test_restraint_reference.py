"""The reference of position restraints does not depend on how its file was wrapped."""

from dataclasses import replace

import numpy as np
import pytest

from ethanol_files import ATOM_LINES, RESTRAINED, DeckWriter, format_gro
from gromacs_files import FORCE_FIELD, write
from jostle import Box, LennardJones, Nonbonded, load_deck
from jostle.formats.gro import gro_content

CHAINS = f"""{FORCE_FIELD}
[ moleculetype ]
Chain 1
[ atoms ]
1 C 1 R C 1 0
2 C 1 R C 1 0
3 C 1 R C 1 0
[ bonds ]
1 2 1 0.4 100
2 3 1 0.4 100
[ position_restraints ]
1 1 10 10 10
3 1 10 10 10
[ molecules ]
Chain 3
"""
# Three chains end to end. The outer two are nearer to each other across the boundary.
ROD = np.outer(0.4 * np.arange(9), [1, 0, 0]) + np.array([0.5, 1.0, 1.0])
RESTRAINED_ATOMS = [0, 2, 3, 5, 6, 8]
BOXES = {
    "cube": np.diag([4.4, 4.4, 4.4]),
    "dodecahedron": np.array([[4.4, 0, 0], [0, 4.4, 0], [2.2, 2.2, 3.111]]),
}


@pytest.fixture
def load_reference(tmp_path):
    """Return the reference that a run gets in a box that is 2% larger than its file's."""

    def load(scaling, positions, vectors):
        start = gro_content("", 1.02 * ROD, None, Box(1.02 * vectors), None)
        paths = DeckWriter(tmp_path)(f"refcoord-scaling = {scaling}", CHAINS, start)
        path = write(tmp_path, "ref.gro", gro_content("", positions, None, Box(vectors), None))
        return load_deck(*paths, reference=path).system.forces[0].reference

    return load


@pytest.mark.parametrize("box_name", BOXES)
def test_any_images_give_the_same_rigid_reference(load_reference, box_name):
    vectors, generator = BOXES[box_name], np.random.default_rng(1)
    expected = ROD[RESTRAINED_ATOMS] + 0.02 * ROD[RESTRAINED_ATOMS].mean(axis=0)
    assert load_reference("com", ROD, vectors) == pytest.approx(expected)
    for _ in range(5):
        wrapped = ROD + generator.integers(-2, 3, (9, 3)) @ vectors
        cells = (load_reference("com", wrapped, vectors) - expected) @ np.linalg.inv(1.02 * vectors)
        assert cells == pytest.approx(np.tile(np.rint(cells[0]), (6, 1)), abs=1e-5)


def test_a_simulation_gets_the_same_virial_from_a_wrapped_reference(tmp_path, simulate):
    start = gro_content("", ROD, None, Box(BOXES["cube"]), None)
    system = load_deck(*DeckWriter(tmp_path)("refcoord-scaling = com", CHAINS, start)).system
    generator = np.random.default_rng(2)
    reference = ROD[RESTRAINED_ATOMS] + generator.normal(0, 0.1, (6, 3))
    virials = []
    for cells in (0, generator.integers(-1, 2, (6, 3))):
        restraints = replace(system.forces[0], reference=reference + 4.4 * cells)
        simulation = simulate(replace(system, forces=(restraints,)), Nonbonded(LennardJones(0.9)))
        virials.append(simulation.energies().virial)
    assert virials[1] == pytest.approx(virials[0], abs=1e-3)


def test_an_unscaled_reference_is_made_whole_in_its_own_box(load_reference):
    wrapped = ROD.copy()
    wrapped[2] += BOXES["cube"][0]
    assert load_reference("no", wrapped, BOXES["cube"]) == pytest.approx(ROD[RESTRAINED_ATOMS])


def test_restraint_gro_is_the_default_reference(tmp_path, monkeypatch):
    paths = DeckWriter(tmp_path)("", RESTRAINED)
    write(tmp_path, "restraint.gro", format_gro(ATOM_LINES).replace("0.790", "0.795"))
    assert load_deck(*paths).system.forces[0].reference[0, 0] == 0.790
    monkeypatch.chdir(tmp_path)
    assert load_deck(*paths).system.forces[0].reference[0, 0] == 0.795
    assert load_deck(*paths, reference=paths[2]).system.forces[0].reference[0, 0] == 0.790

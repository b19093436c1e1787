"""Elements, chains and molecules, through transformations and into files."""

from dataclasses import replace

import numpy as np
import pytest

import jostle
import systems
from jostle import Labels
from jostle.model.certain_elements import find_certain_elements
from jostle.model.rigid import with_rigid_water
from jostle.output.molecules import whole_molecules
from output_data import BOX, fractions, frame_of, scatter, system_of


def write_pdb(directory, system):
    jostle.write_coordinates(directory / "a.pdb", system, frame_of(system, 0))
    return (directory / "a.pdb").read_text().splitlines()


def make_curve(count, random):
    """Return a line of atoms 0.15 nm apart, in random order."""
    steps = np.arange(count)[:, None] * [0.15, 0, 0] + random.normal(0, 0.01, (count, 3))
    return random.permutation(steps)


def assert_whole(actual, expected):
    np.testing.assert_allclose(actual - actual[0], expected - expected[0], atol=1e-9)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("source", ["molecule_indices", "exclusions"])
def test_a_ligand_without_bonds_that_is_longer_than_half_the_box_is_whole(source, seed):
    random = np.random.default_rng(seed)
    positions = np.vstack([make_curve(15, random), [[1.0, 0.2, 0.1]]])
    membership = {
        "molecule_indices": [7] * 15 + [3],
        "exclusions": np.column_stack(np.triu_indices(15, 1)),
    }
    system = replace(system_of(scatter(positions, random)), **{source: membership[source]})
    whole = whole_molecules(system, scatter(positions, random), BOX)
    assert_whole(whole[:15], positions[:15])
    assert (fractions(np.array([whole[:15].mean(axis=0), whole[15]])) // 1 == 0).all()


def test_bonds_join_stated_molecules_and_distant_members_stay_together():
    positions = np.array([[0.0, 0, 0], [1.0, 0, 0], [1.1, 0, 0], [1.1, 1.2, 0]])
    system = replace(system_of(positions, bonds=[[1, 2]]), molecule_indices=[0, 0, 1, 1])
    scattered = scatter(positions, np.random.default_rng(0))
    assert_whole(whole_molecules(system, scattered, BOX), positions)


def test_a_solvent_that_is_stated_as_one_molecule_is_wrapped_by_its_bonds():
    water = systems.water(125)
    merged = replace(water, molecule_indices=np.zeros(375, int))
    expected = whole_molecules(water, water.positions + 0.7, water.box)
    np.testing.assert_allclose(whole_molecules(merged, water.positions + 0.7, water.box), expected)


def test_transformations_keep_the_identity():
    labels = Labels(
        ["O", "D1", "D2"] * 8,
        ["DOD"] * 24,
        np.arange(24) // 3,
        elements=["O", "D", "D"] * 8,
        chain_ids=["W"] * 24,
    )
    system = replace(systems.flexible_water(8), labels=labels, molecule_indices=np.arange(24) // 6)
    changed = system.with_repartitioned_masses(4.5).with_temperature(300)
    assert len(changed.with_rigid_hydrogen_bonds().constraints) == 16
    changed = jostle.decoupled(with_rigid_water(changed), [0, 1, 2])
    assert len(changed.rigid_waters) == 8
    assert changed.labels is labels and changed.molecule_indices is system.molecule_indices


@pytest.mark.parametrize(
    ("name", "mass", "expected"),
    [
        ("CA", 12.011, "C"),
        ("CA", 40.08, "Ca"),
        ("NA", 22.99, "Na"),
        ("NA", 14.007, "N"),
        ("SOD", 22.98977, "Na"),
        ("HG", 200.59, "Hg"),
        ("HE2", 4.032, "H"),
        ("HE", 4.0026, "He"),
        ("CH2", 14.027, "C"),
        ("ND1", 12.01, "N"),
        ("SC1", 45.0, ""),
        ("NA", 72.0, ""),
    ],
)
def test_an_element_is_inferred_only_where_name_and_mass_allow_one(name, mass, expected):
    system = replace(systems.argon(1), masses=[mass], labels=Labels([name], ["RES"], [1]))
    assert find_certain_elements(system).tolist() == [expected]


def test_repartitioning_changes_no_element():
    masses, bonds = [14.007, 1.008, 30.974, 1.008], [[0, 1], [2, 3], [0, 2]]
    system = system_of(np.eye(4, 3), bonds=bonds, masses=masses)
    named = replace(system, labels=Labels(["N", "H", "P", "HP"], ["R"] * 4, [1] * 4))
    assert find_certain_elements(named.with_repartitioned_masses()).tolist() == list("NHPH")
    assert find_certain_elements(system.with_repartitioned_masses()).tolist() == ["", "H", "", "H"]


def test_pdb_columns_follow_the_standard(tmp_path):
    labels = Labels(
        ["CA", "CA", "HD11"],
        ["ALA", "CA", "TIP3"],
        [52, 10_001, -3],
        elements=["C", "Ca", "H"],
        chain_ids=["A", "AA", ""],
        segment_ids=["PROA", "IONS", ""],
        insertion_codes=["B", "", ""],
    )
    lines = write_pdb(tmp_path, replace(system_of(np.eye(3)), labels=labels))
    assert [line[:27] + line[72:78] for line in lines[2:]] == [
        "ATOM      1  CA  ALA A  52BPROA C",
        "TER",
        "ATOM      2 CA    CA B   1 IONSCA",
        "TER",
        "ATOM      3 HD11 TIP3   -3      H",
        "END",
    ]
    actual = jostle.read_coordinates(tmp_path / "a.pdb").labels
    for name in ("atom_names", "residue_names", "elements", "segment_ids", "insertion_codes"):
        np.testing.assert_array_equal(getattr(actual, name), getattr(labels, name))


def test_without_chain_ids_the_bonds_decide_where_chains_end(tmp_path):
    """Two dipeptides with a link between them, two free amino acids, and two ions."""
    residues = [*np.repeat(range(6), 2), 6, 7]
    labels = Labels(["N", "C"] * 6 + ["NA"] * 2, ["GLY"] * 12 + ["NA"] * 2, residues)
    bonds = [*np.arange(12).reshape(6, 2), [1, 2], [5, 6], [0, 7]]
    system = replace(system_of(np.zeros((14, 3)), bonds=bonds), labels=labels)
    lines = write_pdb(tmp_path, system)
    serials = [int(lines[k - 1][6:11]) for k, line in enumerate(lines) if line == "TER"]
    assert serials == [4, 8, 10]


def test_conect_records_hold_covalent_bonds_of_ligands_only(tmp_path):
    positions = [[1, 1, 1], [1.14, 1, 1], [1.17, 1.09, 1], [2, 1, 1], [2.15, 1, 1]]
    labels = Labels(
        ["C1", "O1", "H1", "CA", "C"], ["LIG"] * 3 + ["GLY"] * 2, [1, 1, 1, 2, 2], list("COHCC")
    )
    system = system_of(positions, bonds=[[0, 1], [3, 4]], constraints=[[1, 2], [0, 2]])
    lines = write_pdb(tmp_path, replace(system, labels=labels))
    assert lines[-4:-1] == ["CONECT    1    2", "CONECT    2    1    3", "CONECT    3    2"]
    assert lines[-5].startswith("ATOM")

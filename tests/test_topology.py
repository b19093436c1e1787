"""GROMACS topologies, one rule at a time."""

import numpy as np
import pytest

from coordinate_files import write_gro
from gromacs_files import (
    FORCE_FIELD,
    WATER,
    WATER_COORDINATES,
    WATER_TOPOLOGY,
    bonded_energies,
    line_with,
    write,
)
from jostle.formats.coordinates import Coordinates
from jostle.formats.gromacs import read_topology
from jostle.formats.systems import read_system
from jostle.model.box import Box
from jostle.model.errors import InputError

ALL_ATOMS = "1 2 3 4"
BETWEEN = "[ intermolecular_interactions ]\n"


def chain(terms="", tables="", types="C C N H", head=FORCE_FIELD, depth=3, count=1):
    """Return a topology with one molecule type, whose atoms are named after their types."""
    atoms = "".join(f"{n} {t} 1 RES {t} {n}\n" for n, t in enumerate(types.split(), 1))
    molecule = f"[ moleculetype ]\nM {depth}\n[ atoms ]\n{atoms}{terms}\n"
    return f"{head}{tables}\n{molecule}[ system ]\nChain\n[ molecules ]\nM {count}\n"


@pytest.fixture
def load(tmp_path):
    def system(topology, atoms=4, **options):
        positions = np.random.default_rng(0).uniform(0, 1, (atoms, 3))
        write_gro(tmp_path / "a.gro", title="", positions=positions, box=Box([9, 9, 9]))
        return read_system(write(tmp_path, "a.top", topology), tmp_path / "a.gro", **options)

    return system


def coefficients(system, one, other):
    cell = system.types[one], system.types[other]
    return [system.lennard_jones.c6[cell], system.lennard_jones.c12[cell]]


def from_sigma(sigma, epsilon):
    return [4 * epsilon * sigma**6, 4 * epsilon * sigma**12]


def exactly(values):
    return pytest.approx(values, rel=1e-14, abs=0)


def test_water(tmp_path, caplog):
    files = write(tmp_path, "a.top", WATER_TOPOLOGY), write(tmp_path, "a.gro", WATER_COORDINATES)
    rigid, flexible = read_system(*files), read_system(*files, defines={"FLEXIBLE": ""})
    assert rigid.title == "Two waters"
    assert rigid.masses.tolist() == [16, 1, 1] * 2
    assert rigid.rigid_waters.atoms.tolist() == [[0, 1, 2], [3, 4, 5]]
    assert rigid.rigid_waters.parameters.tolist() == [[0.1, 0.16]] * 2
    assert rigid.describe_atom(4) == "atom 5 (HW1 of SOL 8)"
    assert flexible.bonded["bond"].atoms.tolist() == [[0, 1], [0, 2], [3, 4], [3, 5]]
    pairs = [[0, 1], [0, 2], [1, 2], [3, 4], [3, 5], [4, 5]]
    assert rigid.exclusions.tolist() == flexible.exclusions.tolist() == pairs
    assert not caplog.text


def test_blocks_follow_each_other(load):
    topology = chain("[ bonds ]\n1 2 1 0.1 5", WATER, "C N") + "sol 1\nSOL 0\nM 2\n"
    system = load(topology, 9)
    assert system.bonded["bond"].atoms.tolist() == [[0, 1], [5, 6], [7, 8]]
    assert system.rigid_waters.atoms.tolist() == [[2, 3, 4]]
    assert system.charges.tolist() == [0.25, -0.5, -0.8, 0.4, 0.4, 0.25, -0.5, 0.25, -0.5]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [(1, [0.06**0.5, 0.6]), (2, from_sigma(0.25, 0.6)), (3, from_sigma(0.06**0.5, 0.6))],
)
def test_combination_rules(load, rule, expected):
    system = load(chain(head=FORCE_FIELD.replace("1 2 yes", f"1 {rule} yes")))
    assert coefficients(system, 0, 2) == exactly(expected)


def test_negative_sigma_only_repels(load):
    system = load(chain(head=FORCE_FIELD.replace("A  0.2", "A -0.2")))
    assert coefficients(system, 0, 2) == exactly([0, from_sigma(0.25, 0.6)[1]])


@pytest.mark.parametrize(
    ("columns", "bonded_type"), [("", "Q"), ("8", "Q"), ("QB", "QB"), ("QB 8", "QB"), ("2C", "2C")]
)
def test_atom_type_layouts(load, columns, bonded_type):
    tables = f"Q {columns} 16.0 -1.0 A 0.3 0.4\n[ bondtypes ]\nC {bonded_type} 1 0.12 99"
    system = load(chain("[ bonds ]\n1 2", tables, "Q C"), 2)
    assert (system.masses[0], system.charges[0]) == (16, -1)
    assert system.bonded["bond"].parameters.tolist() == [[0.12, 99]]


@pytest.mark.parametrize("types", ["C D E N", "D C E N"])
def test_equal_types_merge_unless_one_has_an_override(load, types):
    tables = "D 1 0 A 0.3 0.4\nE 1 0 A 0.3 0.4\n[ nonbond_params ]\nN D 1 0.5 2.0"
    system = load(chain(tables=tables, types=types))
    assert len(system.lennard_jones.c6) == 3
    assert coefficients(system, types.split().index("D"), 3) == exactly(from_sigma(0.5, 2))
    assert coefficients(system, 3, types.split().index("C")) == exactly(from_sigma(0.25, 0.6))


@pytest.mark.parametrize(
    ("pair", "tables", "expected"),
    [
        ("1", "", [*from_sigma(0.25, 0.3), -0.1]),
        ("1", "[ nonbond_params ]\nC N 1 0.5 2", [*from_sigma(0.5, 1), -0.1]),
        ("1", "[ pairtypes ]\nN C 1 0.4 3", [*from_sigma(0.4, 3), -0.1]),
        ("1 0.1 7 0.2 8", "[ pairtypes ]\nN C 1 0.4 3", [*from_sigma(0.1, 7), -0.1]),
        ("2 0.5 2 3 0.1 7", "", [*from_sigma(0.1, 7), 3]),
    ],
)
def test_pairs(load, pair, tables, expected):
    system = load(chain(f"[ pairs ]\n1 3 {pair}", tables))
    assert system.bonded["pair_14"].parameters[0].tolist() == exactly(expected)


@pytest.mark.parametrize(
    ("tables", "heights"),
    [
        ("X C N X 9 0 1 1\nH N C C 9 0 2 1\nH N C C 9 0 3 2\nH N C C 9 0 3 2", [2, 3, 3]),
        ("X C N X 9 0 1 1\nX C N H 9 0 2 1\nC C N X 9 0 3 1", [2]),
        ("N C 9 0 4 1\nN C 9 0 5 2", [4, 5]),
        ("C C N H 1 0 1 1\nH N C C 1 0 6 1", [6]),
        ("C C N H 4 0 1 1\nX X X X 9 0 7 1", [7]),
        ("C C N H 9 0 0 1\nC C N H 9 0 8 2", [8]),
    ],
)
@pytest.mark.parametrize("function", [1, 9])
def test_dihedral_types(load, tables, heights, function):
    topology = chain(f"[ dihedrals ]\n{ALL_ATOMS} {function}", f"[ dihedraltypes ]\n{tables}")
    system = load(topology, max_warnings=1)
    assert system.bonded["dihedral"].parameters[:, 1].tolist() == heights


def test_short_improper_types_name_the_outer_atoms(load):
    system = load(chain(f"[ dihedrals ]\n{ALL_ATOMS} 2", "[ dihedraltypes ]\nC H 2 90 5"))
    assert system.bonded["improper"].parameters.tolist() == [[np.pi / 2, 5]]


@pytest.mark.parametrize(
    ("before", "expected"),
    [
        ("", [[2, 1, 3, 4], [1, 5, 3, 4], [2, 5, 3, 4]]),
        (
            "[ moleculetype ]\nUnused 3\n[ atoms ]\n1 C 1 R C\n2 C 1 R C\n3 N 1 R N\n4 H 1 R H\n"
            "[ dihedrals ]\n1 2 3 4 4",
            [[1, 2, 3, 4], [1, 5, 3, 4], [2, 5, 3, 4]],
        ),
        ("#undef _FF_AMBER_LEAP_ATOM_REORDERING", [[2, 1, 3, 4], [5, 1, 3, 4], [4, 3, 2, 5]]),
    ],
)
def test_impropers_in_leap_s_order(load, before, expected):
    tables = (
        f"#define _FF_AMBER_LEAP_ATOM_REORDERING\n[ dihedraltypes ]\nX X N H 4 180 4 2\n{before}"
    )
    system = load(chain("[ dihedrals ]\n2 1 3 4 4\n5 1 3 4 4\n4 3 2 5 4", tables, "C C N H C"), 5)
    assert (system.bonded["improper_periodic"].atoms + 1).tolist() == expected


def test_a_redefinition_wins_with_a_warning(load, caplog):
    system = load(
        chain("[ bonds ]\n2 3 1", "[ bondtypes ]\nC N 1 0.1 1\nN C 1 0.2 2"), max_warnings=1
    )
    assert system.bonded["bond"].parameters.tolist() == [[0.2, 2]]
    assert "a.top:9: These parameters replace" in caplog.text


def test_fourier_dihedral(load):
    fourier = load(chain(f"[ dihedrals ]\n{ALL_ATOMS} 5 2 4 6 8"))
    series = [(0, 1, 1), (180, 2, 2), (0, 3, 3), (180, 4, 4)]
    lines = "".join(f"{ALL_ATOMS} 9 {phase} {height} {n}\n" for phase, height, n in series)
    expected = bonded_energies(load(chain(f"[ dihedrals ]\n{lines}")))["dihedral"]
    assert bonded_energies(fourier)["ryckaert_bellemans"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("terms", "kind", "parameters"),
    [
        ("[ bonds ]\n1 2 2 0.1 5", "quartic_bond", [0.1, 5]),
        ("[ bonds ]\n1 2 3 0.1 5 20", "morse_bond", [0.1, 5, 20]),
        ("[ bonds ]\n1 2 10 0.1 0.2 0.3 5", "distance_restraint", [0.1, 0.2, 0.3, 5]),
        ("[ angles ]\n1 2 3 2 90 5", "cosine_angle", [np.pi / 2, 5]),
        ("[ angles ]\n1 2 3 10 90 5", "restricted_angle", [np.pi / 2, 5]),
        ("[ dihedrals ]\n1 2 3 4 10 90 5", "restricted_dihedral", [np.pi / 2, 5]),
        ("[ dihedrals ]\n1 2 3 4 11 2 1 2 3 4 5", "bending_torsion", [2, 4, 6, 8, 10]),
        (
            "[ dihedral_restraints ]\n1 2 3 4 1 180 90 5",
            "dihedral_restraint",
            [np.pi, np.pi / 2, 5],
        ),
        ("[ pairs_nb ]\n1 4 1 2 3 0.1 7", "pair_nonbonded", [*from_sigma(0.1, 7), 6]),
    ],
)
def test_other_functions(load, terms, kind, parameters):
    assert load(chain(terms)).bonded[kind].parameters[0].tolist() == exactly(parameters)


def test_a_factor_on_an_elastic_bond_is_ignored_as_in_grompp(load, caplog):
    system = load(chain("#define FC 500\n[ bonds ]\n1 2 6 0.5 FC*1.000000\n1 3 6 0.5 FC*0.7"))
    assert system.bonded["spring"].parameters.tolist() == [[0.5, 500]] * 2
    assert caplog.text.count("is read as 500") == 1


def test_terms_between_molecules(load):
    between = f"{BETWEEN}[ bonds ]\n2 7 6\n[ angles ]\n1 5 8 1 90 5"
    topology = chain("[ bonds ]\n1 2 6 0.2 3", "[ bondtypes ]\nC N 6 0.5 9", count=2) + between
    system = load(topology, 8)
    assert system.bonded["spring"].atoms.tolist() == [[0, 1], [4, 5], [1, 6]]
    assert system.bonded["spring"].parameters[2].tolist() == [0.5, 9]
    assert (system.bonded["angle"].atoms.tolist(), len(system.exclusions)) == ([[0, 4, 7]], 0)


def test_residues_are_counted_where_the_coordinates_have_no_names(tmp_path):
    topology = write(tmp_path, "a.top", WATER_TOPOLOGY.replace("3 H 1 SOL", "3 H 7 SOL"))
    system = read_topology(topology, Coordinates(np.zeros((6, 3))))
    assert system.labels.residue_numbers.tolist() == [1, 1, 2, 3, 3, 4]


def test_urey_bradley(load):
    bonded = load(chain("[ angles ]\n1 2 3 5 90 10 0.2 30\n2 3 4 5 90 10 0 0")).bonded
    assert bonded["angle"].parameters.tolist() == [[np.pi / 2, 10]] * 2
    assert bonded["urey_bradley"].atoms.tolist() == [[0, 2]]
    assert bonded["urey_bradley"].parameters.tolist() == [[0.2, 30]]


@pytest.mark.parametrize(
    ("terms", "excludes", "kinds"),
    [
        ("[ bonds ]\n1 2 1 0.1 5 0.2 6", True, ["bond"]),
        ("[ bonds ]\n1 2 1 0.1 0", True, []),
        ("[ bonds ]\n1 2 5", True, []),
        ("[ bonds ]\n1 2 6 0.1 5", False, ["spring"]),
        ("[ constraints ]\n1 2 1 0.1", True, []),
        ("[ constraints ]\n1 2 2 0.1", False, []),
        ("[ settles ]\n1 1 0.1 0.16", False, []),
        ("[ exclusions ]\n2 1 2\n1 2", True, []),
    ],
)
def test_what_excludes(load, terms, excludes, kinds):
    system = load(chain(terms))
    assert system.exclusions.tolist() == [[0, 1]] * excludes
    assert list(system.bonded) == kinds


@pytest.mark.parametrize(("depth", "count"), [(0, 0), (1, 3), (2, 5), (3, 6), (10**9, 6)])
def test_exclusion_depth(load, depth, count):
    assert len(load(chain("[ bonds ]\n1 2 5\n3 2 5\n3 4 5", depth=depth)).exclusions) == count


def test_only_chemical_bonds_to_hydrogen_become_rigid(load):
    system = load(chain("[ bonds ]\n3 4 1 0.1 0\n1 4 6 0.3 5")).with_rigid_hydrogen_bonds()
    assert system.constraints.atoms.tolist() == [[2, 3]]


def test_cmap_by_residue(load):
    values = " ".join(map(str, range(9)))
    tables = (
        f"[ cmaptypes ]\nC-* N-GLY C-GLY C-GLY N-* 1 3 3 {'0 ' * 9}\n"
        f"C-* N-RES C-RES C-RES N-* 1 3 3\\\n{values}"
    )
    system = load(chain("[ cmap ]\n1 2 3 4 5 1", tables, "C N C C N"), 5)
    assert [grid.tolist() for grid in system.cmaps] == [[[0, 1, 2], [3, 4, 5], [6, 7, 8]]]
    assert system.bonded["cmap"].parameters.tolist() == [[0]]


def test_unused_molecules_and_types_may_hold_anything(load):
    idle = "[ bondtypes ]\nC N 4 0.1 2 3\n" + WATER + "[ polarization ]\n1 2 1 0.1"
    assert len(load(chain(tables=idle) + "SOL 0\n")) == 4


def test_mismatched_counts_name_both_files(load):
    with pytest.raises(InputError, match=r"a\.top has 4000 atoms, but .*a\.gro has 4"):
        load(chain(count=1000))


def test_the_placeholder_names_of_unlabelled_coordinates_are_ignored(load, caplog):
    assert load(chain()).labels.atom_names.tolist() == ["C", "C", "N", "H"]
    assert not caplog.text


@pytest.mark.parametrize(
    ("topology", "fragment", "message"),
    [
        (chain("[ angle_restraints ]\n1 2 3 4 1 9 9 9"), "9 9 9", "angle_restraints"),
        (chain("[ bonds ]\n1 2 4 0.1 2 3"), "0.1 2 3", "cubic"),
        (chain("[ angles ]\n1 2 3 9 0.5 5"), "0.5 5", "linear"),
        (chain("[ bonds ]\n1 2 10 0.3 0.2 0.4 5"), "0.4 5", "must not decrease"),
        (chain("[ dihedral_restraints ]\n1 2 3 4 1 0 -1 5"), "-1 5", "half width"),
        (chain("[ dihedral_restraints ]\n1 2 3 4 1 1 180 0 1 2"), "180", "takes 3"),
        (chain("[ position_restraints ]\n1 1 9 -9 9"), "9 -9 9", "negative"),
        (chain("[ position_restraints ]\n1 1 FC FC FC"), "FC", "macro"),
        (chain("[ position_restraints ]\n1 2 9 0.1 5"), "0.1 5", "1 to 8"),
        (chain("[ position_restraints ]\n5 1 9 9 9"), "9 9 9", "no atom 5"),
        (chain("[ pairs_nb ]\n1 4 1"), "1 4 1", "takes 4"),
        (chain() + f"{BETWEEN}[ bonds ]\n1 2 1 0.1 5", "0.1 5", "chemical bond"),
        (chain() + f"{BETWEEN}[ exclusions ]\n1 2 3", "1 2 3", "exclusions"),
        (chain() + f"{BETWEEN}1 2 6 0.1 5", "0.1 5", "Expected a section"),
        (chain(BETWEEN), "inter", "very end"),
        (chain(head=FORCE_FIELD.replace("A  0.0", "S  0.0")), "RES H", "Shells"),
        (chain(head=FORCE_FIELD.replace("1 2 yes", "2 1 no")), "2 1 no", "Buckingham"),
        (chain(head=FORCE_FIELD.replace("0.8\n", "0.8 9\n")), "0.8 9", "repulsion power"),
        (chain(head=FORCE_FIELD.replace("A  0.0", "D  0.0")), "RES H", "nothing places it"),
        (chain(head=FORCE_FIELD.replace("1.0  0.1", "0.0  0.1")), "RES H", "mass"),
        (chain(head=FORCE_FIELD.replace("0.4", "-0.4")), "-0.4", "no finite"),
        (chain(head=FORCE_FIELD + FORCE_FIELD), "yes", "already set"),
        (chain(head=""), "moleculetype", r"no \[ defaults"),
        (chain("[ bond ]"), "[ bond ]", r"Did you mean \[ bonds"),
        (chain("[ bondtypes ]"), "bondtypes", "before the first"),
        (chain(tables="[ bonds ]"), "bonds", "outside any molecule"),
        (chain(tables=WATER + WATER), "SOL 2", "already defined"),
        (chain(types="C C N Z"), "RES Z", "no atom type 'Z'"),
        (chain("7 C 1 RES C 7"), "7 C", "numbered in order"),
        (chain("[ bonds ]\n1 5 5"), "1 5 5", "no atom 5"),
        (chain("[ bonds ]\n1 1 5"), "1 1 5", "twice"),
        (chain("[ bonds ]\n2 3 1"), "2 3 1", "types C N"),
        (chain("[ bonds ]\n2 3 1 0.1"), "2 3 1", "takes 2 parameters"),
        (chain("[ bonds ]\n2 3 1 gb_5"), "gb_5", "macro"),
        (chain("[ bonds ]\n2 3 1 0,1 5"), "0,1", "point"),
        (chain("[ dihedrals ]\n1 2 3 4 9 0 1 1.5"), "1.5", "whole number"),
        (chain("[ pairs ]\n1 4", head=FORCE_FIELD.replace("yes", "no")), "1 4", "pairtypes"),
        (chain("[ pairs ]\n1 4 2"), "1 4 2", "takes 5 parameters"),
        (chain("[ settles ]\n3 1 0.1 0.16"), "0.16", "two hydrogens"),
        (chain("[ settles ]\n1 1 0.1 0.26"), "0.26", "triangle"),
        (chain("[ constraints ]\n1 2 1 -0.1"), "-0.1", "positive"),
        (chain(tables="[ nonbond_params ]\nC Z 1 1 1"), "C Z", "no atom type"),
        (chain(tables="[ angletypes ]\nC Z C 1 1 1"), "C Z", "no bonded atom type"),
        (chain(tables="[ cmaptypes ]\nC C C C C 1 3 3 1 2"), "1 3 3", "has 2 values"),
        (
            chain(tables="[ dihedraltypes ]\nC C 9 0 1 1\nC N 9 0 1 1\nC C 9 0 2 2"),
            "0 2 2",
            "already have a block",
        ),
        (chain() + "Other 1", "Other", "no molecule type"),
        (chain(count=-1), "M -1", "negative"),
    ],
    ids=lambda value: value[-24:],
)
def test_faults_name_their_line(load, topology, fragment, message):
    with pytest.raises(InputError, match=message) as caught:
        load(topology)
    assert (caught.value.file.name, caught.value.line) == ("a.top", line_with(topology, fragment))


@pytest.mark.parametrize("topology", ["", FORCE_FIELD + WATER])
def test_a_truncated_topology(load, topology):
    with pytest.raises(InputError, match="lists no molecules"):
        load(topology)

"""Spellings that grompp accepts, files that it reads by default, and files that are truncated."""

import numpy as np
import pytest

from ethanol_files import BOX_LINE, TOPOLOGY, DeckWriter, format_gro
from gromacs_files import write
from jostle import InputError, load_deck, read_coordinates, read_system
from jostle.formats.gromacs.library import list_library_directories, read_residue_types
from jostle.formats.ndx import read_ndx
from jostle.jobs.live import same


@pytest.fixture
def write_deck(tmp_path):
    return DeckWriter(tmp_path)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("[ bonds ]", "[ bonds ] of ethanol"),
        ("[ bonds ]", "[ bonds"),
        ("1  3  yes", "LJ  GeomSigEps  yes"),
        ("SOL 2\nNA", "SOL 2 waters\nNA"),
        ("1  2  1\n", "1  2  1  0.109  284512  C-H bond\n"),
        ("1  2  1\n", "1  2  1  # from the force field\n"),
        (BOX_LINE, f"{BOX_LINE} 0 0 0"),
        (BOX_LINE, f"{BOX_LINE} 90.0 90.0 90.0"),
        (BOX_LINE, f"{BOX_LINE} ; the box"),
    ],
)
def test_another_spelling_gives_the_same_system(write_deck, old, new):
    expected = read_system(*write_deck()[1:])
    assert old in TOPOLOGY + format_gro()
    paths = write_deck("", TOPOLOGY.replace(old, new, 1), format_gro().replace(old, new))
    assert same(read_system(*paths[1:]), expected)


def test_a_word_in_place_of_state_b_is_no_remark(write_deck):
    paths = write_deck("", TOPOLOGY.replace("1  2  1\n", "1  2  1  0.109  284512  B_MACRO\n", 1))
    with pytest.raises(InputError, match="Expected a parameter, not 'B_MACRO'"):
        read_system(*paths[1:], state_b=True)


def test_residuetypes_dat_defines_the_built_in_groups(write_deck, tmp_path, monkeypatch):
    paths = write_deck("freezegrps = Protein | freezedim = Y Y Y")
    write(tmp_path, "library/residuetypes.dat", "; comment\nNA Protein\n")
    write(tmp_path, "residuetypes.dat", "eth\tProtein\n")
    with pytest.raises(InputError, match="'Protein', which this system does not have"):
        load_deck(*paths)
    monkeypatch.setenv("GMXLIB", str(tmp_path / "library"))
    assert load_deck(*paths).system.fixed.atoms.tolist() == [15]
    assert load_deck(*paths, working_directory=tmp_path).system.fixed.atoms.tolist() == [*range(9)]


def test_an_include_directory_is_relative_to_the_including_file(write_deck, tmp_path):
    write(tmp_path, "library/all.itp", TOPOLOGY)
    assert len(load_deck(*write_deck("include = -Ilibrary", '#include "all.itp"\n')).system) == 17


def test_the_default_residue_types_are_those_of_gromacs(tmp_path, monkeypatch):
    if not (directories := list_library_directories()):
        pytest.skip("needs an installed GROMACS")
    expected = read_residue_types(directories[-1])
    for name in ("PATH", "GMXLIB", "GMXDATA"):
        monkeypatch.setenv(name, "")
    assert read_residue_types(tmp_path) == expected


def test_further_residue_names_count_only_where_grompp_has_no_group(write_deck):
    def list_frozen_atoms(group):
        topology = TOPOLOGY.replace("1  SOL  ", "1  TIP3  ")
        deck = load_deck(*write_deck(f"freezegrps = {group} | freezedim = Y Y Y", topology))
        return deck.system.fixed.atoms.tolist()

    assert list_frozen_atoms("Other") == [*range(15)]
    assert list_frozen_atoms("Water_and_ions") == [*range(9, 17)]


def list_results_of_truncations(path, text, start, read):
    """Return what `read` gives for each prefix of `text`, from `start` on, that it accepts."""
    results = {}
    for length in range(start, len(text) + 1):
        path.write_text(text[:length])
        try:
            results[text[:length]] = read(path)
        except InputError:
            assert length < len(text) - 1, "only the final newline is missing"
    return results


@pytest.mark.parametrize(
    "box_line",
    [
        BOX_LINE,
        "   3.00000   3.00000   2.12132" + 4 * "   0.00000" + 2 * "   1.50001",
    ],
)
def test_a_truncated_gro_file_never_gives_another_box(tmp_path, box_line):
    text = format_gro(box_line=box_line)
    results = list_results_of_truncations(
        tmp_path / "a.gro", text, len(text) - 200, read_coordinates
    )
    assert all(
        np.array_equal(each.box.vectors, results[text].box.vectors) for each in results.values()
    )


def test_a_truncated_index_file_never_gives_another_atom(tmp_path):
    text = "[ A ]\n 118 119 120 121\n"
    results = list_results_of_truncations(
        tmp_path / "a", text, 15, lambda path: read_ndx(path, 200)
    )
    assert all(set(atoms) <= {117, 118, 119, 120} for ((_, atoms),) in results.values())


def test_an_include_that_is_truncated_within_a_line(write_deck, tmp_path):
    paths = write_deck("", TOPOLOGY.replace("[ pairs ]", '#include "posre.itp"\n[ pairs ]'))
    lines = [f"{atom:6}     1  1000  1000  1000\n" for atom in (1, 5, 8)]
    text = "".join(["[ position_restraints ]\n", *lines])
    results = list_results_of_truncations(
        tmp_path / "posre.itp",
        text,
        len(text) - len(lines[-1]) + 6,
        lambda _: read_system(*paths[1:]),
    )
    assert list(results) == [text[:-1], text]


def test_a_force_field_that_is_truncated_within_a_number(write_deck, tmp_path):
    paths = write_deck("", TOPOLOGY.replace("[ angletypes ]", '#include "a.itp"\n[ angletypes ]'))
    text = "[ bondtypes ]\nOW HW 1 0.1 345000.0\nOW OW 1 0.15 1000.0\nHW HW 1 0.163 138000.5"
    write(tmp_path, "a.itp", text)
    read_system(*paths[1:])
    write(tmp_path, "a.itp", text[:-3])
    with pytest.raises(InputError, match=r"a\.itp:4: The file seems to be cut short"):
        read_system(*paths[1:])


@pytest.mark.parametrize(
    "text",
    [
        "[ bonds ]\n1 8 6 0.25 1250\n1 9 6 0.25 1250\n2 8 6 0.25 625",
        "[ bonds ]\n1 8 6 0.25 10.5\n1 9 6 0.25 10.25\n2 8 6 0.25 10.75\n2 9 6 0.25 10.5",
        "[ bonds ]\n1 8 6 0.245 10\n1 9 6 0.325 10\n2 8 6 0.3 10",
        "[ exclusions ]\n1 7 8 9\n2 8 9\n3 9",
    ],
)
def test_a_complete_include_needs_no_final_newline(write_deck, tmp_path, text):
    paths = write_deck("", TOPOLOGY.replace("[ pairs ]", '#include "a.itp"\n[ pairs ]'))[1:]
    write(tmp_path, "a.itp", text + "\n")
    expected = read_system(*paths)
    write(tmp_path, "a.itp", text)
    system = read_system(*paths)
    assert np.array_equal(system.exclusions, expected.exclusions)
    for kind, terms in expected.bonded.items():
        assert np.array_equal(system.bonded[kind].parameters, terms.parameters)


def test_an_unordered_index_group_needs_no_final_newline(tmp_path):
    ((_, atoms),) = read_ndx(write(tmp_path, "a.ndx", "[ dihedral ]\n9 15 17 5"), 200)
    assert atoms.tolist() == [8, 14, 16, 4]


def test_a_truncated_top_file_never_gives_another_system(write_deck):
    _, topology, coordinates = write_deck()
    start = TOPOLOGY.index("[ system ]")
    results = list_results_of_truncations(
        topology, TOPOLOGY, start, lambda path: read_system(path, coordinates)
    )
    assert list(results) == [TOPOLOGY[:-1], TOPOLOGY]

"""Coordinates in another order than the topology are refused. Other names alone are not."""

import itertools

import numpy as np
import pytest

from ethanol_files import ATOM_LINES, RESTRAINED, TOPOLOGY, DeckWriter, format_gro
from gromacs_files import write
from jostle import InputError, load_deck, read_coordinates, read_system

REFUSAL = "not in the order of the topology"


@pytest.fixture
def write_deck(tmp_path):
    return DeckWriter(tmp_path)


def rename_atoms(lines, names):
    """Apply `names`, which maps a residue's or an atom's name to a new one."""
    return [
        f"{line[:5]}{names.get(residue, residue):<5}{names.get(atom, atom):>5}{line[15:]}"
        for line in lines
        for residue, atom in [line[5:15].split()]
    ]


def format_pdb(lines):
    records = ["CRYST1   21.101   21.101   21.101  90.00  90.00  90.00 P 1           1"]
    for serial, line in enumerate(lines, 1):
        residue, atom = line[5:15].split()
        x, y, z = (10 * float(word) for word in line[20:44].split())
        identity = f"{serial:5} {atom:<4.4} {residue:<4.4}B{int(line[:5]) + 40:4}"
        records.append(f"ATOM  {identity}    {x:8.3f}{y:8.3f}{z:8.3f}")
    return "\n".join([*records, "END", ""])


RENAMINGS = {
    "none": {},
    "CHARMM": {"SOL": "TIP3", "OW": "OH2", "HW1": "H1", "HW2": "H2", "NA": "SOD", "CL": "CLA"},
    "AMBER": {"SOL": "WAT", "OW": "O", "HW1": "H1", "HW2": "H2", "NA": "Na+", "CL": "Cl-"},
    "hydrogens renumbered": {"H11": "H12", "H12": "H13", "H13": "1H1", "HW1": "HW2", "HW2": "HW1"},
    "elements only": {"ETH": "UNL", "C1": "C", "C2": "C", "H11": "H", "H21": "H", "HO": "H"},
    "carbons renumbered": {"C1": "C2", "C2": "C1"},
}


@pytest.mark.parametrize("format_file", [format_gro, format_pdb])
@pytest.mark.parametrize("renaming", RENAMINGS)
def test_names_that_differ_in_the_right_order(write_deck, caplog, format_file, renaming):
    lines = rename_atoms(ATOM_LINES, RENAMINGS[renaming])
    _, topology, coordinates = write_deck(coordinates=format_file(lines))
    assert read_system(topology, coordinates).labels.atom_names[9] == "OW"
    assert ("atom names differ" in caplog.text) == (renaming != "none")


@pytest.mark.parametrize("format_file", [format_gro, format_pdb])
@pytest.mark.parametrize("renaming", ["none", "CHARMM", "AMBER"])
def test_every_other_order_of_the_molecules(write_deck, format_file, renaming):
    lines = rename_atoms(ATOM_LINES, RENAMINGS[renaming])
    blocks = lines[:9], lines[9:15], lines[15:16], lines[16:]
    for order in list(itertools.permutations(blocks))[1:]:
        paths = write_deck(coordinates=format_file(list(itertools.chain(*order))))
        with pytest.raises(InputError, match=REFUSAL):
            read_system(*paths[1:])


def test_an_exchange_of_two_atoms_that_are_not_equivalent(write_deck):
    equivalent_sets = [{1, 2}, {10, 11}]
    for first, second in itertools.combinations([0, 1, 2, 4, 7, 8, 9, 10, 11, 15, 16], 2):
        lines = list(ATOM_LINES)
        lines[first], lines[second] = lines[second], lines[first]
        paths = write_deck(coordinates=format_gro(lines))
        if any({first, second} <= each for each in equivalent_sets):
            read_system(*paths[1:])
        else:
            with pytest.raises(InputError, match=f"{REFUSAL}|beyond the cutoff"):
                load_deck(*paths)


def test_beads_of_another_residue_with_the_same_bonds(write_deck):
    molecule = "[ moleculetype ]\n{0} 1\n[ atoms ]\n1 CT 1 {0} P 1\n2 CT 1 {0} {1} 1\n"
    molecule += "[ bonds ]\n1 2 1 0.47 1250\n"
    topology = TOPOLOGY.partition("[ moleculetype ]")[0] + molecule.format("DPPC", "C2A")
    topology += molecule.format("DOPC", "D2A") + "[ molecules ]\nDOPC 1\nDPPC 1\n"
    atoms = [("DPPC", "P"), ("DPPC", "C2A"), ("DOPC", "P"), ("DOPC", "D2A")]
    lines = [
        f"    1{residue:<5}{atom:>5}    1{0.47 * index:8.3f}   0.000   0.000"
        for index, (residue, atom) in enumerate(atoms)
    ]
    with pytest.raises(InputError, match=r"atom 2 \(D2A of DOPC 1\) is C2A of DPPC"):
        read_system(*write_deck("", topology, format_gro(lines))[1:])


def test_exchanged_beads_of_one_residue(write_deck):
    topology = TOPOLOGY.partition("[ moleculetype ]")[0] + "[ moleculetype ]\nLIP 1\n[ atoms ]\n"
    topology += "1 CT 1 LIP P 1\n2 CT 1 LIP C1A 1\n3 OH 1 LIP C2A 1\n"
    topology += "[ bonds ]\n1 2 1 0.47 1250\n2 3 1 0.37 1250\n[ molecules ]\nLIP 1\n"
    lines = [
        f"    1LIP  {atom:>5}    1{x:8.3f}   0.000   0.000"
        for atom, x in [("P", 0), ("C2A", 0.84), ("C1A", 0.47)]
    ]
    with pytest.raises(InputError, match=r"atom 2 \(C1A of LIP 1\) is C2A of LIP"):
        read_system(*write_deck("", topology, format_gro(lines))[1:])


def test_a_reference_in_another_order(write_deck, tmp_path):
    reference = write(tmp_path, "other.gro", format_gro(ATOM_LINES[9:] + ATOM_LINES[:9]))
    with pytest.raises(InputError, match=rf"other\.gro: .*{REFUSAL}"):
        load_deck(*write_deck("", RESTRAINED), reference=reference)


def test_a_top_gives_elements_and_molecules_and_a_pdb_gives_chains(write_deck):
    topology = TOPOLOGY.replace("1  ETH  HO ", "1A  ETH  HO ").replace("HW      1 ", "HW      HW ")
    system = read_system(*write_deck("", topology, format_pdb(ATOM_LINES))[1:])
    # The hydrogens of ethanol have 3 u and its carbons 6 to 8 u, so masses would not give these.
    assert system.labels.elements[:12].tolist() == [*"CHHHCHHOH", "O", "", ""]
    assert system.labels.insertion_codes[7:10].tolist() == ["", "A", ""]
    assert set(system.labels.chain_ids) == {"B"}
    assert system.labels.residue_numbers[[0, 9, 16]].tolist() == [41, 42, 45]
    assert np.bincount(system.molecule_indices).tolist() == [9, 3, 3, 1, 1]


def test_unreadable_residue_numbers_are_counted(write_deck):
    lines = [f"*****{line[5:]}" for line in ATOM_LINES]
    _, topology, coordinates = write_deck(coordinates=format_gro(lines))
    assert len(read_coordinates(coordinates).positions) == 17
    assert read_system(topology, coordinates).labels.residue_numbers[[0, 9, 16]].tolist() == [
        1,
        2,
        5,
    ]

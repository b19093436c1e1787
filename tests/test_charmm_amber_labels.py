"""Elements, segments, chains, insertion codes and molecules from CHARMM and AMBER files."""

import numpy as np
import pytest

import amber_files
import charmm_files
import jostle
import namd_files
from jostle.decks.namd import tcl
from jostle.formats.amber import read_prmtop
from jostle.formats.charmm import read_charmm


def read_psf_text(directory, psf, parameters=charmm_files.PARAMETERS, atom_count=15):
    paths = charmm_files.write(directory, "a.psf", psf), directory / "a.prm"
    paths[1].write_text(parameters)
    return read_charmm(*paths, np.zeros((atom_count, 3)))


def test_psf_labels(tmp_path):
    psf = charmm_files.psf_text(
        atoms=charmm_files.WITH_SITE,
        bonds=[*charmm_files.BONDS, (5, 15)],
        lone_pairs=[((15, 5, 3), (0.3, 0, 0))],
    ).replace("SEG  2   ", "WAT  52A ")
    parameters = charmm_files.PARAMETERS.replace("ION 22.99", "ION 22.99 NA ! sodium")
    parameters = parameters.replace("CA 12.011", "CA 12.011 C\nMASS -1 LP 0.0 H")
    system = read_psf_text(tmp_path, psf, parameters.replace("\nNBFIX", "LP 0 0 0\nNBFIX"), 16)
    labels, atoms = system.labels, [0, 11, 14, 15]
    assert labels.elements[atoms].tolist() == ["C", "", "Na", ""]
    assert labels.segment_ids[atoms].tolist() == ["SEG", "WAT", "SEG", "SEG"]
    assert labels.insertion_codes[atoms].tolist() == ["", "A", "", ""]
    assert labels.residue_numbers[atoms].tolist() == [1, 52, 3, 3]
    assert system.molecule_indices.tolist() == [0] * 11 + [1, 1, 1, 2, 0]
    assert 15 not in system.bonded["bond"].atoms


@pytest.mark.parametrize("flags", ["CMAP XPLOR", "CMAP CHEQ XPLOR", "CMAP"])
@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ("     10000     ", ("", 10000, "")),
        ("SEG  7         ", ("SEG", 7, "")),
        ("     7    MOL  ", ("", 7, "MOL")),
        ("     10000MOL  ", ("", 10000, "MOL")),
        ("SEG  10000MOL  ", ("SEG", 10000, "MOL")),
    ],
)
def test_blank_psf_columns(tmp_path, flags, fields, expected):
    psf = charmm_files.psf_text(flags)
    reference = read_psf_text(tmp_path, psf)
    edited = psf.replace("SEG  1    MOL  ", fields).replace("!NATOM\n", "!NATOM\n! a comment\n")
    system = read_psf_text(tmp_path, edited)
    labels = system.labels
    assert (labels.segment_ids[1], labels.residue_numbers[1], labels.residue_names[1]) == expected
    assert labels.atom_names.tolist() == reference.labels.atom_names.tolist()
    for name in ("charges", "masses", "types"):
        assert getattr(system, name).tolist() == getattr(reference, name).tolist()


@pytest.mark.parametrize(
    "line",
    [
        "    1    1 ALA  HB1    1.00000   2.00000   3.00000 PROA 52A    0.00000",
        f"{1:10}{1:10}  ALA       HB1     {1:20.10f}{2:20.10f}{3:20.10f}  PROA      52A      0.0",
        "1 1 ALA HB1 1.0 2.0 3.0 PROA 52A 0.0",
    ],
)
def test_crd_labels(tmp_path, line):
    (tmp_path / "a.crd").write_text(f"* title\n*\n    1\n{line}\n")
    labels = vars(jostle.read_coordinates(tmp_path / "a.crd").labels)
    assert {name: values[0] for name, values in labels.items() if values is not None} == {
        "atom_names": "HB1",
        "residue_names": "ALA",
        "residue_numbers": 52,
        "segment_ids": "PROA",
        "insertion_codes": "A",
    }


def test_prmtop_labels(tmp_path):
    path, found = tmp_path / "a.parm7", amber_files.sections("opc")
    path.write_text(amber_files.prmtop_text(found))
    bare = read_prmtop(path, amber_files.positions("opc"))
    assert bare.molecule_indices.tolist() == [0] * 7 + [1] * 4 + [2] * 4
    assert (bare.labels.elements, bare.labels.chain_ids) == (None, None)
    found |= {
        "ATOMIC_NUMBER": [1, 7, 6, 6, -1, 8, 8] + [8, 1, 1, 0] * 2,
        "ATOMS_PER_MOLECULE": [11, 4],
        "RESIDUE_NUMBER": [52, 52, 900],
        "RESIDUE_CHAINID": ["A", "B", "*"],
        "RESIDUE_ICODE": ["", "A", ""],
    }
    path.write_text(amber_files.prmtop_text(found))
    system = read_prmtop(path, amber_files.positions("opc"))
    labels, atoms = system.labels, [0, 7, 11]
    assert labels.elements[:11].tolist() == [*"HNCC", "", *"OOOHH", ""]
    assert labels.residue_numbers[atoms].tolist() == [52, 52, 900]
    assert labels.chain_ids[atoms].tolist() == ["A", "B", ""]
    assert labels.insertion_codes[atoms].tolist() == ["", "A", ""]
    assert system.molecule_indices.tolist() == [0] * 11 + [1] * 4


def test_deck_takes_chains_and_plausible_elements_from_its_pdb(tmp_path, monkeypatch):
    monkeypatch.setattr(tcl, "interpreters", dict)
    deck = namd_files.write_deck(tmp_path, rigidBonds="all")
    lines = (tmp_path / "a.pdb").read_text().splitlines()
    columns = zip(lines, "AAAAWWW", ["C", "CA", "C", "HG", "O", "H", "H"], strict=False)
    edited = [
        f"{line[:21]}{chain}{line[22:]:<54}{element:>2}\n" for line, chain, element in columns
    ]
    (tmp_path / "a.pdb").write_text("".join(edited))
    system = jostle.load_deck(deck).system
    assert "".join(system.labels.chain_ids) == "AAAAWWW"
    assert system.labels.elements.tolist() == ["C", "", "C", "", "O", "H", "H"]
    assert system.constraints.atoms.tolist() == [[2, 3]]

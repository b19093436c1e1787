"""The atom order of a NAMD deck's files, and the agreement of `check_deck` with a run's setup."""

import numpy as np
import pytest

import drude_files
import jostle
from jostle import InputError
from jostle.decks import check_deck
from jostle.decks.namd import tcl
from jostle.decks.namd.stage_list import list_stages
from jostle.model.born_radii import assign_born_parameters
from namd_files import CELL, LANGEVIN, PISTON, POSITIONS, write_deck, write_pdb

WATER_FIRST = [4, 5, 6, 0, 1, 2, 3]


@pytest.fixture(autouse=True)
def use_plain_tcl(monkeypatch):
    monkeypatch.setattr(tcl, "interpreters", dict)


def write_reordered_pdb(path, order, **columns):
    write_pdb(path, **columns)
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(lines[index] for index in order))


@pytest.mark.parametrize(
    "keywords",
    [
        {"coordinates": "b.pdb"},
        {"velocities": "b.pdb", "temperature": None},
        {"fixedAtoms": "on", "fixedAtomsFile": "b.pdb"},
        {"constraints": "on", "consref": "b.pdb", "conskfile": "k.pdb", "conskcol": "O"},
        {"constraints": "on", "consref": "a.pdb", "conskfile": "b.pdb", "conskcol": "O"},
        {"constantForce": "on", "consForceFile": "b.pdb"},
        {"SMD": "on", "SMDFile": "b.pdb", "SMDk": 1, "SMDVel": 0, "SMDDir": "1 0 0"},
        LANGEVIN | {"alch": "on", "alchFile": "b.pdb", "alchCol": "O", "alchLambda": 0},
    ],
    ids=range(8),
)
def test_files_in_another_atom_order_are_refused(tmp_path, keywords):
    occupancies = [1, 0, 0, 0, 0, 0, 0]
    write_pdb(tmp_path / "k.pdb", occupancies=occupancies)
    write_reordered_pdb(tmp_path / "b.pdb", WATER_FIRST, occupancies=occupancies)
    deck = write_deck(tmp_path, **keywords)
    with pytest.raises(InputError, match=r"b\.pdb: The atoms are not in the order of the topology"):
        jostle.load_deck(deck)
    assert not check_deck(deck).would_run
    assert len(jostle.load_deck(deck, max_warnings=1).system) == 7


def test_stages_are_listed_despite_an_allowed_warning(tmp_path):
    write_reordered_pdb(tmp_path / "b.pdb", WATER_FIRST)
    deck = write_deck(tmp_path, coordinates="b.pdb")
    deck.write_text(deck.read_text() + "run 20\nrun 40\n")
    assert [stage.deck.steps for stage in list_stages(deck)][-2:] == [20, 40]


def test_order_of_atoms_that_supply_no_value_is_free(tmp_path):
    write_reordered_pdb(tmp_path / "b.pdb", [0, 1, 2, 3, 5, 4, 6], occupancies=[1, *[0] * 6])
    (tmp_path / "a.coor").write_bytes(np.int32(7).tobytes() + POSITIONS.tobytes())
    deck = write_deck(tmp_path, coordinates="b.pdb", binCoordinates="a.coor", fixedAtoms="on")
    assert jostle.load_deck(deck).system.fixed.atoms.tolist() == [0]


@pytest.mark.parametrize(
    ("commands", "keywords", "cause"),
    [
        ([], CELL | {"cellBasisVector2": "0 0.05 0"}, "too small for the cutoff"),
        ([], {"GBIS": "on", "intrinsicRadiusOffset": 1.5}, "must exceed the offset"),
        (
            ["run 10", "useFlexibleCell on", "useConstantArea on", "run 10"],
            PISTON | LANGEVIN | {"cellBasisVector1": "56 0 5"},
            "barostat needs a box",
        ),
        ([], {"DCDfreq": 1, "DCDfile": "x", "velDCDfreq": 1, "velDCDfile": "./x"}, "both name"),
        (["run 10", "output absent/a"], {}, "no directory"),
    ],
)
def test_check_reports_what_stops_a_run(tmp_path, commands, keywords, cause):
    review = check_deck(write_deck(tmp_path, *commands, **keywords))
    assert [cause in error.cause for error in review.errors] == [True]


def test_check_sets_up_a_drude_deck(tmp_path):
    assert check_deck(drude_files.write_deck(tmp_path)).would_run
    review = check_deck(drude_files.write_deck(tmp_path, drudeNbtholeCut=50))
    assert "NBThole cutoff" in review.errors[0].cause


def test_gbis_radii_do_not_depend_on_the_masses_in_the_psf(tmp_path):
    deck, psf = write_deck(tmp_path, GBIS="on", rigidBonds="all"), tmp_path / "a.psf"
    text = psf.read_text().replace("-0.200000       12.0000", "-0.200000        8.9760")
    psf.write_text(text.replace("0.300000        1.0080", "0.300000        4.0320"))
    loaded = jostle.load_deck(deck)
    assert loaded.system.masses[2:4].tolist() == [8.976, 4.032]
    assert loaded.system.constraints.atoms.tolist() == [[2, 3]]
    assert assign_born_parameters(loaded.system)[0][2:4].tolist() == [0.17, 0.12]
    assert any("differs for 2 atoms" in note for note in loaded.notes)

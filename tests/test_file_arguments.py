"""What the public readers and writers make of arguments that are easy to get wrong."""

from pathlib import Path

import numpy as np
import pytest

import amber_files
import charmm_files
import jostle
from coordinate_files import write_gro
from gromacs_files import FORCE_FIELD, WATER_COORDINATES, WATER_TOPOLOGY
from jostle.formats import gromacs
from output_data import frame_of, system_of, water_system


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("parts").mkdir()
    Path("parts/field.itp").write_text(FORCE_FIELD)
    Path("a.top").write_text(WATER_TOPOLOGY.replace(FORCE_FIELD, '#include "field.itp"\n'))
    Path("a.gro").write_text(WATER_COORDINATES)


def test_one_path_stands_for_a_list_of_one():
    with pytest.raises(jostle.InputError, match=r"field\.itp"):
        jostle.read_system("a.top", "a.gro")
    for folder in ("parts", Path("parts")):
        assert len(jostle.read_system("a.top", "a.gro", include_dirs=folder)) == 6
    Path("a.psf").write_text(charmm_files.psf_text())
    Path("a.prm").write_text(charmm_files.PARAMETERS)
    Path("a.mdp").write_text("pbc = no\n")
    write_gro(Path("b.gro"), title="", positions=charmm_files.POSITIONS)
    for parameters in ("a.prm", Path("a.prm")):
        deck = jostle.load_deck("a.mdp", "a.psf", "b.gro", parameters=parameters)
        assert len(deck.system) == len(charmm_files.ATOMS)


@pytest.mark.parametrize("defines", [["FLEXIBLE"], "FLEXIBLE", {"LENGTH": 0.1}])
def test_defines_must_be_texts(defines):
    with pytest.raises(jostle.InputError, match="a text for each macro"):
        jostle.read_system("a.top", "a.gro", include_dirs="parts", defines=defines)


def test_any_topology_takes_rigid_bonds():
    Path("a.prmtop").write_text(amber_files.prmtop_text(amber_files.sections()))
    Path("a.rst7").write_text(amber_files.restart_text(amber_files.positions()))
    free, hydrogen, rigid = (
        jostle.read_system("a.prmtop", "a.rst7", rigid_bonds=choice)
        for choice in ("none", "hydrogen", "all")
    )
    bonds = free.bonded["bond"].atoms
    to_hydrogen = (free.masses[bonds] < 1.5).any(axis=1).sum()
    counts = [len(system.constraints) for system in (free, hydrogen, rigid)]
    assert counts == [0, to_hydrogen, len(bonds)] and 0 < to_hydrogen < len(bonds)
    with pytest.raises(jostle.InputError, match="rigid_bonds cannot be 'h-bonds'"):
        jostle.read_system("a.prmtop", "a.rst7", rigid_bonds="h-bonds")


def test_decoupling_reads_the_topology_once(monkeypatch):
    readings, preprocess = [], gromacs.preprocess
    monkeypatch.setattr(gromacs, "preprocess", lambda *a: readings.append(a) or preprocess(*a))
    Path("a.mdp").write_text(
        "include = -Iparts\nfree-energy = yes\ninit-lambda = 0\n"
        "couple-moltype = SOL\ncouple-lambda1 = vdw\n"
    )
    assert not jostle.load_deck("a.mdp", "a.top", "a.gro").system.alchemy.charges.any()
    assert len(readings) == 1


def test_writers_refuse_what_they_cannot_follow():
    waters = water_system()
    with pytest.raises(jostle.InputError, match="cell cannot be 'centered'"):
        jostle.Wrapping(cell="centered")
    with pytest.raises(jostle.InputError, match="molecules cannot be False"):
        jostle.Wrapping(False)
    with pytest.raises(jostle.InputError, match=r"interval cannot be 2\.5"):
        jostle.TrajectoryWriter("a.dcd", waters, interval=2.5)
    other = frame_of(system_of(np.zeros((2, 3))), 0)
    with pytest.raises(jostle.InputError, match="The frame has 2 atoms"):
        jostle.write_coordinates("a.pdb", waters, other)
    with (
        jostle.TrajectoryWriter("a.trr", waters, interval=1) as writer,
        pytest.raises(jostle.InputError, match="The frame has 2 atoms"),
    ):
        writer.on_frame(other)

"""A new file format needs only its own module, here this one, and a line in the registry."""

import json

import numpy as np
import pytest

import jostle
from command_line import call
from jostle.formats import registry
from jostle.formats.coordinates import Coordinates
from jostle.formats.kinds import (
    CoordinateFormat,
    Encoder,
    Record,
    TopologyFormat,
    TrajectoryFormat,
)
from jostle.model.units import ANGSTROM
from output_data import frame_of, water_system


def read_gas(path, coordinates):
    """A line for each atom: its mass, σ and ε."""
    masses, sigma, epsilon = np.loadtxt(path, skiprows=1).T
    return jostle.System(
        positions=coordinates.positions,
        box=coordinates.box,
        masses=masses,
        charges=np.zeros(len(masses)),
        types=np.arange(len(masses)),
        lennard_jones=jostle.LennardJonesTable.mixed(sigma, epsilon),
    )


def xyz_text(positions, title):
    rows = "".join(f"X {x:.6f} {y:.6f} {z:.6f}\n" for x, y, z in positions / ANGSTROM)
    return f"{len(positions)}\n{title}\n{rows}".encode()


def read_xyz(path):
    return Coordinates(ANGSTROM * np.loadtxt(path, skiprows=2, usecols=(1, 2, 3)))


def write_xyz(path, system, frame):
    return {path: xyz_text(frame.positions, system.title)}


class XyzEncoder(Encoder):
    def encode(self, frame, notes):
        return Record(xyz_text(frame.arrays["positions"], f"{frame.number} at {frame.step}"))


GAS = TopologyFormat(name="a gas", suffixes=(".gas",), start=rb"GAS\n", read=read_gas)
XYZ = CoordinateFormat(name="an xyz file", suffixes=(".xyz",), read=read_xyz, write=write_xyz)
XYZ_FRAMES = TrajectoryFormat(name="an xyz file", suffixes=(".xyz",), encoder=XyzEncoder)


@pytest.fixture(autouse=True)
def registered(monkeypatch, tmp_path):
    monkeypatch.setattr(registry, "FORMATS", [*registry.FORMATS, GAS, XYZ, XYZ_FRAMES])
    monkeypatch.chdir(tmp_path)
    (tmp_path / "argon.txt").write_text("GAS\n40 0.34 1\n40 0.34 1\n")
    # With its numbers for elements, this would pass for an AMBER restart but for its suffix.
    (tmp_path / "argon.xyz").write_text("2\n2\n18.0 0.0 0.0 0.0\n18.0 4.0 0.0 0.0\n")


def test_a_topology_and_coordinates_are_read():
    system = jostle.read_system("argon.txt", "argon.xyz", rigid_bonds="hydrogen")
    assert system.masses.tolist() == [40, 40]
    assert system.positions.tolist() == [[0, 0, 0], [0.4, 0, 0]]
    with pytest.raises(jostle.InputError, match="This is a gas, which has no use for `defines`"):
        jostle.read_system("argon.txt", "argon.xyz", defines={"FLEXIBLE": ""})


def test_an_mdp_runs_on_them(tmp_path, capfd, device):
    (tmp_path / "run.mdp").write_text("pbc = no\nvdw-modifier = None\n")
    files = "run.mdp", "-p", "argon.txt", "-c", "argon.xyz"
    outcome = call(capfd, "energy", *files, "--json", "--device", device)
    expected = 4 * ((0.34 / 0.4) ** 12 - (0.34 / 0.4) ** 6)
    assert json.loads(outcome.stdout)["potential"] == pytest.approx(expected, rel=1e-5)


def test_coordinates_and_a_trajectory_are_written_with_whole_molecules(tmp_path):
    waters = water_system()
    jostle.write_coordinates("last.xyz", waters, frame_of(waters, 20))
    with jostle.TrajectoryWriter("run.xyz", waters, interval=20, atoms=[0, 1, 2]) as writer:
        for step in (0, 10, 20):
            writer.on_frame(frame_of(waters, step))
    last, lines = jostle.read_coordinates("last.xyz").positions, (tmp_path / "run.xyz").read_text()
    bonds = last[1::3] - last[::3]
    np.testing.assert_allclose(bonds, waters.positions[1::3] - waters.positions[::3], atol=1e-6)
    assert lines.splitlines()[1::5] == ["0 at 0", "1 at 20"]
    np.testing.assert_allclose(np.loadtxt("run.xyz", skiprows=7, usecols=(1, 2, 3)), 10 * last[:3])


def test_messages_name_it():
    waters = water_system()
    with pytest.raises(jostle.InputError, match=r"Use \.gro, \.pdb, \.coor or \.xyz\."):
        jostle.write_coordinates("last.abc", waters, frame_of(waters, 0))
    with pytest.raises(jostle.InputError, match=r"Use \.xtc, \.trr, \.dcd or \.xyz\."):
        jostle.TrajectoryWriter("run.abc", waters, interval=1)

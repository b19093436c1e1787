"""AMBER's restarts, and the reader that takes any pair of formats."""

import gzip
import struct

import numpy as np
import pytest

import jostle
from amber_files import positions, prmtop_text, restart_text, sections, write_netcdf
from jostle import InputError
from jostle.formats.amber import read_restart

CELL = [30.0, 32.0, 34.0, 80.0, 95.0, 110.0]


def values(count, seed, spread):
    return np.random.default_rng(seed).uniform(-spread, spread, (count, 3)).round(7)


def assert_cell(box, cell):
    units = box.vectors / box.lengths[:, None]
    angles = [np.degrees(np.arccos(units[a] @ units[b])) for a, b in ((1, 2), (0, 2), (0, 1))]
    np.testing.assert_allclose([*box.lengths * 10, *angles], cell)
    assert not np.triu(box.vectors, 1).any()


@pytest.mark.parametrize("count", [1, 2, 3, 4])
@pytest.mark.parametrize("moving", [False, True])
@pytest.mark.parametrize("cell", [None, CELL, CELL[:3]])
def test_text_restart(tmp_path, count, moving, cell):
    places, velocities = values(count, 1, 999), abs(values(count, 2, 1.5)) if moving else None
    text = restart_text(places, velocities, cell) + "\n"
    (tmp_path / "a").write_text(text, newline="\r\n")
    frame = read_restart(tmp_path / "a")
    np.testing.assert_allclose(frame.positions, places / 10)
    assert (frame.velocities is None, frame.box is None) == (not moving, cell is None)
    if moving:
        np.testing.assert_allclose(frame.velocities, velocities * 2.0455)
    if cell:
        assert_cell(frame.box, [*cell, 90, 90, 90][:6])


def test_netcdf_restart_and_last_frame(tmp_path):
    places, velocities = values(5, 1, 50), values(5, 2, 1)
    write_netcdf(tmp_path / "a", places, velocities, CELL)
    write_netcdf(tmp_path / "b", [0 * places, places], [0 * places, velocities], [[9] * 6, CELL])
    for frame in (read_restart(tmp_path / name) for name in "ab"):
        np.testing.assert_allclose(frame.positions, places / 10)
        np.testing.assert_allclose(frame.velocities, velocities * 2.0455)
        assert_cell(frame.box, CELL)


def test_openmm_reads_the_same_state(tmp_path):
    app = pytest.importorskip("openmm.app")
    (tmp_path / "a").write_text(restart_text(values(5, 1, 50), values(5, 2, 1), CELL))
    write_netcdf(tmp_path / "b", values(5, 1, 50), values(5, 2, 1), CELL)
    ours, theirs = read_restart(tmp_path / "b"), app.AmberInpcrdFile(str(tmp_path / "a"))
    np.testing.assert_allclose(ours.positions * 10, theirs.positions._value)
    np.testing.assert_allclose(ours.velocities * 10, theirs.velocities._value)
    turns = np.array(theirs.boxVectors._value) @ np.linalg.inv(ours.box.vectors)
    np.testing.assert_allclose(turns, np.rint(turns), atol=1e-9)


GOOD = restart_text(values(5, 1, 50), None, CELL)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GOOD[:-4], "The box needs 3 or 6 numbers"),
        (GOOD.replace("    5 ", "9999999 "), "9999999 atoms need"),
        (GOOD.replace("  30.0000000", "*" * 12), "too large for its field"),
        (GOOD.replace("  80.0000000", " 179.0000000"), "a:6: "),
        ("title\n   1.000   2.000   3.000\n", "mdcrd"),
        ("\x89HDF\r\n", "NetCDF 4"),
        ("CDF\x01", "damaged"),
    ],
    ids=range(7),
)
def test_refusals(tmp_path, text, message):
    (tmp_path / "a").write_bytes(text.encode("latin-1"))
    with pytest.raises(InputError, match=message):
        read_restart(tmp_path / "a")


def coordinate_files(places):
    """Return the same positions (Å) in each format."""
    rows = list(enumerate(places.tolist(), 1))
    count = len(rows)
    gro = [f"    1MOL      X{n:5d}{x / 10:9.4f}{y / 10:9.4f}{z / 10:9.4f}" for n, (x, y, z) in rows]
    pdb = [f"ATOM  {n:5d}  X   MOL     1    {x:8.3f}{y:8.3f}{z:8.3f}" for n, (x, y, z) in rows]
    crd = [f"{n:5d}    1 MOL  X   {x:10.5f}{y:10.5f}{z:10.5f}" for n, (x, y, z) in rows]
    return {
        "gro": "\n".join(["title", str(count), *gro, "0 0 0"]).encode(),
        "pdb": "\n".join(["TITLE", *pdb]).encode(),
        "charmm": "\n".join(["* title", "*", f"{count:5d}", *crd]).encode(),
        "amber": restart_text(places).encode(),
        "namd": struct.pack(f"<i{3 * count}d", count, *places.ravel()),
    }


@pytest.mark.parametrize("kind", ["gro", "pdb", "charmm", "amber", "namd"])
@pytest.mark.parametrize(("name", "flags"), [("a.crd", True), ("a", False)])
def test_formats_are_known_by_their_contents(tmp_path, kind, name, flags):
    places = (positions() * 10).round(3)
    (tmp_path / name).write_bytes(coordinate_files(places)[kind])
    (tmp_path / "a.top").write_text(prmtop_text(sections(), flags))
    system = jostle.read_system(tmp_path / "a.top", tmp_path / name)
    np.testing.assert_allclose(system.positions, places / 10, atol=1e-12)
    np.testing.assert_allclose(system.rigid_waters.parameters, [[0.09572, 0.15136]] * 2)


def test_gromacs_and_charmm_topologies_take_amber_coordinates(tmp_path):
    (tmp_path / "a.rst7").write_text(restart_text(np.eye(2, 3), np.ones((2, 3)), CELL))
    (tmp_path / "a.top").write_text(
        "[ defaults ]\n1 2\n[ atomtypes ]\nAR 39.9 0 A 0.34 1\n[ moleculetype ]\nAR 0\n"
        "[ atoms ]\n1 AR 1 AR AR 1\n[ system ]\nargon\n[ molecules ]\nAR 2\n"
    )
    atoms = "".join(f"{n:8d} A    {n}    AR   AR   AR     0.0  39.9  0\n" for n in (1, 2))
    lists = "".join(f"\n       0 !{name}\n" for name in ("NBOND", "NTHETA", "NPHI", "NIMPHI"))
    (tmp_path / "a.psf").write_text(f"PSF\n\n       0 !NTITLE\n\n       2 !NATOM\n{atoms}{lists}")
    (tmp_path / "a.prm").write_text("NONBONDED\nAR 0.0 -0.24 1.9\nEND\n")
    for name, options in (("a.top", {}), ("a.psf", {"parameters": [tmp_path / "a.prm"]})):
        system = jostle.read_system(tmp_path / name, tmp_path / "a.rst7", **options)
        np.testing.assert_allclose(system.masses, [39.9] * 2)
        np.testing.assert_allclose(system.velocities, 2.0455)
        assert_cell(system.box, CELL)
    with pytest.raises(InputError, match="holds no force-field parameters"):
        jostle.read_system(tmp_path / "a.psf", tmp_path / "a.rst7")
    with pytest.raises(InputError, match="no use for `parameters`"):
        jostle.read_system(tmp_path / "a.top", tmp_path / "a.rst7", parameters=["a.prm"])


def test_coor_brings_its_box_and_velocities(tmp_path):
    for suffix in ("coor", "vel"):
        (tmp_path / f"a.{suffix}").write_bytes(struct.pack("<i3d", 1, 1, 2, 3))
    labels = "#$LABELS step a_x a_y a_z b_x b_y b_z c_x c_y c_z o_x o_y o_z"
    (tmp_path / "a.xsc").write_text(f"{labels}\n0 30 0 0 0 40 0 0 0 50 0 0 0\n")
    frame = jostle.read_coordinates(tmp_path / "a.coor")
    np.testing.assert_allclose(frame.box.lengths, [3, 4, 5])
    np.testing.assert_allclose(frame.velocities, frame.positions * 20.45482706)


def test_box_of_the_prmtop_is_the_fallback(tmp_path):
    found = sections() | {"BOX_DIMENSIONS": [109.471219, 30.0, 30.0, 30.0]}
    found["POINTERS"][27] = 2
    prmtop, restart, coor = (tmp_path / name for name in ("a.parm7", "a.rst7", "a.coor"))
    prmtop.write_text(prmtop_text(found))
    restart.write_text(restart_text(positions() * 10, None, CELL))
    coor.write_bytes(np.int32(13).tobytes() + (positions() * 10).tobytes())
    for coordinates, cell in ((restart, CELL), (coor, [30] * 3 + [109.471219] * 3)):
        system = jostle.read_system(prmtop, coordinates, rigid_water=False)
        assert_cell(system.box, cell)
        assert not len(system.rigid_waters)
    for cell, missing in ((None, "box"), (CELL[:3], "box angles")):
        restart.write_text(restart_text(positions() * 10, None, cell))
        with pytest.raises(
            InputError, match=rf"a.rst7: The restart has no {missing}, .* IFBOX = 2"
        ):
            jostle.read_system(prmtop, restart)


def test_unknown_coordinates_are_refused(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(GOOD.encode()))
    (tmp_path / "a.txt").write_text("Dear reader")
    for name, message in (
        ("a.gz", "unpack it"),
        ("a.txt", "no known"),
        ("absent.gro", "cannot be read"),
    ):
        with pytest.raises(InputError, match=message):
            jostle.read_coordinates(tmp_path / name)

"""Reading and writing gro files."""

import numpy as np
import pytest

from coordinate_files import write_gro
from gromacs_files import WATER_COORDINATES, write
from jostle.formats.gro import read_gro
from jostle.model.box import Box
from jostle.model.errors import InputError
from jostle.model.system import Labels

BOX_LINE = "   3.00000   4.00000   5.00000"


@pytest.fixture
def read(tmp_path):
    return lambda content: read_gro(write(tmp_path, "conf.gro", content))


@pytest.mark.parametrize(
    "content",
    [
        WATER_COORDINATES,
        WATER_COORDINATES.replace("\n", "\r\n"),
        WATER_COORDINATES.replace("\n", "\r"),
        WATER_COORDINATES.replace("\n", "   \n") + "\n\n",
        WATER_COORDINATES.rstrip(),
        "\ufeff" + WATER_COORDINATES,
    ],
)
def test_reads_every_field(read, content):
    frame = read(content)
    assert frame.title == "Two waters"
    assert frame.positions[3].tolist() == [1.1, -1.2, 1.3]
    assert frame.velocities[1].tolist() == [1.1, 0.0, -1.3]
    assert frame.box.lengths.tolist() == [3, 4, 5]
    assert frame.labels.atom_names.tolist() == ["OW", "HW1", "HW2"] * 2
    assert frame.labels.residue_names.tolist() == ["SOL"] * 6
    assert frame.labels.residue_numbers.tolist() == [7, 7, 7, 8, 8, 8]


def test_precision_follows_the_first_atom_and_fields_may_touch(read):
    frame = read("t\n1\n    1AR      AR    1   1.23456-100.000011000.00002\n0 0 0\n")
    assert frame.positions.tolist() == [[1.23456, -100.00001, 1000.00002]]
    assert frame.velocities is None
    assert frame.box is None


def test_triclinic_box(read):
    box = read(WATER_COORDINATES.replace(BOX_LINE, "3 4 5 0 0 0.5 0 -1 1.5")).box
    assert box.vectors.tolist() == [[3, 0, 0], [0.5, 4, 0], [-1, 1.5, 5]]


@pytest.mark.parametrize("field", ["   Cα", "  Cα"], ids=["characters", "bytes"])
def test_names_outside_ascii(read, field):
    frame = read(WATER_COORDINATES.replace("   OW", field).replace("Two waters", "5 Å"))
    assert (frame.title, frame.labels.atom_names[3]) == ("5 Å", "Cα")
    assert frame.positions[3].tolist() == [1.1, -1.2, 1.3]


def test_atoms_without_velocities_rest(read, caplog):
    frame = read(WATER_COORDINATES.replace("  0.1000 -0.2000  0.3000", ""))
    assert frame.velocities[:2].tolist() == [[0, 0, 0], [1.1, 0.0, -1.3]]
    assert "no velocities for 1 atoms" in caplog.text


def test_later_frames_are_reported(read, caplog):
    assert len(read(WATER_COORDINATES * 2).positions) == 6
    assert "first frame" in caplog.text


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("    6\n", "six\n", 2, "number of atoms"),
        ("    6\n", "0\n", 2, "positive"),
        ("    6\n", "9999999\n", 2, "cut short"),
        ("    6\n", "5\n", 8, "Expected the box"),
        ("   0.072", "   0.0x2", 5, "three positions"),
        ("   0.072", "  0.072", 5, "in line"),
        ("   0.072", "     nan", 5, "three positions"),
        (" -0.5000  0.2500  0.0000", " -0.5000", 5, "three velocities"),
        (BOX_LINE, "3 4", 9, "Expected the box"),
        (BOX_LINE, "3 4 0", 9, "no volume"),
        (BOX_LINE, "3 4 -5", 9, "negative"),
    ],
)
def test_faults_name_their_line(read, old, new, line, message):
    with pytest.raises(InputError, match=message) as caught:
        read(WATER_COORDINATES.replace(old, new))
    assert (caught.value.file.name, caught.value.line) == ("conf.gro", line)


def test_unreadable_files(read, tmp_path):
    for content, message in [(b"", "empty"), (WATER_COORDINATES.encode("utf-16"), "UTF-8")]:
        with pytest.raises(InputError, match=message):
            read(content)
    for path in (tmp_path / "absent.gro", tmp_path):
        with pytest.raises(InputError, match="cannot be read"):
            read_gro(path)


def test_writing_gives_back_the_file(read, tmp_path):
    contents = {key: value for key, value in vars(read(WATER_COORDINATES)).items() if key != "path"}
    write_gro(tmp_path / "out.gro", **contents)
    assert (tmp_path / "out.gro").read_text() == WATER_COORDINATES


def test_numbers_wrap_and_match_printf(tmp_path):
    count, path = 100_002, tmp_path / "out.gro"
    positions = np.random.default_rng(1).uniform(-99, 99, (count, 3))
    write_gro(path, title="two\nlines", positions=positions)
    lines = path.read_text().splitlines()
    assert lines[0] == "two lines"
    assert lines[-2].startswith("    2UNK      X    2")
    expected = [f"{x:8.3f}{y:8.3f}{z:8.3f}".replace("-0.000", " 0.000") for x, y, z in positions]
    assert [line[20:] for line in lines[2:-1]] == expected


def test_large_values_widen_the_columns(tmp_path):
    positions, velocities = np.array([[-123456.789, 0.001, 2.0]]), np.array([[0.5, -777.25, 0]])
    box = Box([[3, 0, 0], [1, 4000, 0], [-1, 2, 5]])
    labels = Labels(np.array(["TOOLONG"]), np.array(["Å"]), np.array([-3]))
    path = tmp_path / "out.gro"
    write_gro(path, title="", positions=positions, velocities=velocities, box=box, labels=labels)
    frame = read_gro(path)
    assert np.array_equal(frame.positions, positions)
    assert np.array_equal(frame.velocities, velocities)
    assert np.array_equal(frame.box.vectors, box.vectors)
    assert (frame.labels.atom_names[0], frame.labels.residue_numbers[0]) == ("TOOLO", -3)


def test_refuses_to_write_nan(tmp_path):
    with pytest.raises(InputError, match="not finite"):
        write_gro(tmp_path / "out.gro", title="", positions=np.full((1, 3), np.nan))

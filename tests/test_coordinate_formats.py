"""pdb, crd, xsc and NAMD's binary files."""

import struct

import numpy as np
import pytest

from charmm_files import write
from coordinate_files import CRD_LINES, PDB, POINTS, XSC, binary, crd_text
from jostle import InputError, read_coordinates
from jostle.formats.crd import read_crd
from jostle.formats.namd_binary import read_coor, read_vel
from jostle.formats.pdb import read_pdb
from jostle.formats.xsc import read_xsc


@pytest.mark.parametrize("text", [PDB, "\ufeff" + PDB.replace("\n", "\r\n")], ids=["unix", "dos"])
def test_pdb(tmp_path, caplog, text):
    pdb = read_pdb(write(tmp_path, "a.pdb", text))
    np.testing.assert_allclose(pdb.positions, POINTS / 10)
    assert (pdb.occupancies.tolist(), pdb.betas.tolist()) == ([0.5, 1, 0], [12.25, 100, 0])
    assert pdb.labels.atom_names.tolist() == ["N", "HG11", "OH2"]
    assert pdb.labels.residue_names.tolist() == ["ALA", "VAL", "TIP3"]
    assert pdb.labels.residue_numbers.tolist() == [-1, 7, 12345]
    assert pdb.labels.insertion_codes.tolist() == ["", "B", ""]
    assert pdb.labels.chain_ids.tolist() == ["A", "A", ""]
    assert pdb.labels.segment_ids.tolist() == ["PROA", "", ""]
    assert pdb.labels.elements.tolist() == ["N", "", ""]
    np.testing.assert_allclose(pdb.box.lengths, [3, 4, 5])
    a, b, c = pdb.box.vectors / pdb.box.lengths[:, None]
    np.testing.assert_allclose(np.degrees(np.arccos([b @ c, a @ c, a @ b])), [70, 80, 100])
    assert "Only its first model" in caplog.text


@pytest.mark.parametrize("edge", ["0.000", "1.000"])
def test_pdb_with_a_placeholder_for_its_cell(tmp_path, edge):
    text = PDB.replace("30.000   40.000   50.000", f" {edge}    {edge}    {edge}")
    assert read_pdb(write(tmp_path, "a.pdb", text)).box is None


def test_an_invalid_cell_is_refused_where_the_box_is_used(tmp_path):
    path = write(tmp_path, "a.pdb", PDB.replace("70.00", " 0.00"))
    assert read_pdb(path).box is None
    with pytest.raises(InputError, match=r"a\.pdb:2: CRYST1 gives no box"):
        read_coordinates(path)


@pytest.mark.parametrize("length", range(54, 66))
def test_a_pdb_file_that_is_cut_in_its_last_values_is_refused(tmp_path, length):
    first, second = PDB.splitlines()[3:5]
    with pytest.raises(InputError, match=r"a\.pdb:2: The file ends at column"):
        read_pdb(write(tmp_path, "a.pdb", f"{first}\n{second[:length]}"))


@pytest.mark.parametrize("flag", CRD_LINES)
def test_crd(tmp_path, flag):
    frame = read_crd(write(tmp_path, "a.crd", crd_text(flag)))
    np.testing.assert_allclose(frame.positions, POINTS / 10)


@pytest.mark.parametrize("order", "<>")
def test_binary_files(tmp_path, order):
    path = write(tmp_path, "a.coor", binary(order))
    np.testing.assert_allclose(read_coor(path), POINTS / 10)
    np.testing.assert_allclose(read_vel(path), POINTS / 10 * 20.45482706)


def test_xsc(tmp_path):
    xsc = read_xsc(write(tmp_path, "a.xsc", XSC))
    assert xsc.step == 500
    np.testing.assert_allclose(xsc.box.vectors, [[3, 0, 0], [-1, 4, 0], [0.5, 0.6, 5]])
    np.testing.assert_allclose([xsc.origin, xsc.box.origin], [[0.1, 0.2, 0.3]] * 2)
    np.testing.assert_allclose(xsc.strain_rates, [1e-3, 2e-3, 3e-3, 0, 0, 0])
    bare = read_xsc(write(tmp_path, "a.xsc", "#$LABELS step o_x o_y o_z\n7 10 0 0\n"))
    assert (bare.step, bare.box, bare.strain_rates, bare.origin[0]) == (7, None, None, 1)


@pytest.mark.parametrize(
    ("read", "content", "message"),
    [
        (read_pdb, PDB.replace("   2.000", "********"), "a:5: Expected a number for y"),
        (read_pdb, PDB[: PDB.index("6.000") + 1], "a:7: .* ends before column 54"),
        (read_pdb, PDB.replace("-1    -101", "-1   -101"), "a:4: .* x starts before column 31"),
        (read_pdb, "", "no ATOM or HETATM"),
        (read_crd, crd_text("").replace("    3\n", "    4\n"), "a:3: .* declares 4 atoms"),
        (read_crd, crd_text(" ").replace("4.0 5.0 6.0", "9999 9999 9999"), "a:6: .* no position"),
        (read_coor, binary("<")[:-8], "declares 3 atoms, but has 68 bytes"),
        (read_coor, struct.pack("<i3d", 1, 0, np.nan, 0), "Atom 1 .* not finite"),
        (read_xsc, XSC.replace("5 6 50", "0 0 0"), "a:3: .* only 2 of 3 directions"),
        (read_xsc, XSC.replace(" 0 0 0\n", "\n"), "16 values, but 19 columns"),
    ],
    ids=range(10),
)
def test_bad_input_is_named(tmp_path, read, content, message):
    with pytest.raises(InputError, match=message):
        read(write(tmp_path, "a", content))
    with pytest.raises(InputError, match="cannot be read"):
        read(tmp_path / "absent")

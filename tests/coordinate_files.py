"""Samples of pdb, crd, xsc and NAMD's binary files."""

import struct

import numpy as np

from jostle.formats.gro import gro_content

PDB = """\
REMARK  Ångström
CRYST1   30.000   40.000   50.000  70.00  80.00 100.00 P 1           1
MODEL        1
ATOM      1  N   ALA A  -1    -101.250-202.500-303.750  0.50 12.25      PROA N
ATOM      2 HG11 VAL A   7B      1.000   2.000   3.000  1.00100.00
TER
HETATM    3  OH2 TIP3 12345      4.000   5.000   6.000
ENDMDL
MODEL        2
ATOM      1  N   ALA A  -1       9.000   9.000   9.000  0.50 12.25      PROA N
END
"""
POINTS = np.array([[-101.25, -202.5, -303.75], [1, 2, 3], [4, 5, 6]])
CRD_LINES = {
    "": "{0:5d}{0:5d} ALA  CA  {1:10.5f}{2:10.5f}{3:10.5f} PROA 1      0.00000\n",
    "  EXT": "{0:10d}{0:10d}  ALA       CA      {1:20.10f}{2:20.10f}{3:20.10f}  PROA      1\n",
    " ": "{0} {0} ALA CA {1} {2} {3}\n",
}
XSC = """\
# a comment
#$LABELS step a_x a_y a_z b_x b_y b_z c_x c_y c_z o_x o_y o_z s_x s_y s_z s_u s_v s_w
500 30 0 0 -10 40 0 5 6 50 1 2 3 1e-6 2e-6 3e-6 0 0 0
"""


def crd_text(flag):
    lines = (CRD_LINES[flag].format(k, *point) for k, point in enumerate(POINTS, 1))
    return f"* A title\n*\n    3{flag}\n{''.join(lines)}"


def binary(order):
    return struct.pack(f"{order}i9d", 3, *POINTS.ravel())


OVERFLOWS = {
    "hexadecimal": lambda number, width: f"{number:x}",
    "base 36": lambda number, width: np.base_repr(number - 10**width + 10 * 36 ** (width - 1), 36),
    "asterisks": lambda number, width: "*" * width,
    "wrapped": lambda number, width: number % 10**width,
    "widened": lambda number, width: number,
}


def long_pdb(points, residues, style):
    """Return a pdb file whose numbers outgrow their columns in one of the `OVERFLOWS`."""

    def field(number, width):
        return f"{number if number < 10**width else OVERFLOWS[style](number, width):>{width}}"

    rows = enumerate(zip(residues.tolist(), points.tolist(), strict=True), 1)
    return "".join(
        f"ATOM  {field(k, 5)}  OH2 TIP3 {field(residue, 4):8}{x:8.3f}{y:8.3f}{z:8.3f}  1.00  2.00\n"
        for k, (residue, (x, y, z)) in rows
    )


def write_gro(path, *, title, positions, velocities=None, box=None, labels=None):
    path.write_bytes(gro_content(title, positions, velocities, box, labels))

"""Runs double-precision GROMACS on a deck, as the reference for Jostle's reading of it."""

import os
import re
import shutil
import struct
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest

from gromacs_files import write

needs_gromacs = pytest.mark.skipif(not shutil.which("gmx_d"), reason="needs GROMACS's gmx_d")

# With PME, mdrun makes one domain even on one rank. Its first step's pairs then see the virtual
# sites where the file has them, while every other term sees them placed.
_ENVIRONMENT = {"GMX_NBNXN_EWALD_ANALYTICAL": "1", "GMX_DD_SINGLE_RANK": "0", "GMX_MAXBACKUP": "-1"}
# GROMACS 2022 reads memory that it never set when `comm-grps` leaves atoms out, and may then hang
# on infinite velocities. This makes glibc hand out zeros.
_ENVIRONMENT["GLIBC_TUNABLES"] = "glibc.malloc.tcache_count=0:glibc.malloc.perturb=255"
# Exact pair lists, and the energies and forces of every step.
SETTINGS = {
    "nstcalcenergy": 1,
    "nstenergy": 1,
    "nstxout": 1,
    "nstfout": 1,
    "comm-mode": "none",
    "continuation": "yes",
    "verlet-buffer-tolerance": -1,
    "nstlist": 1,
    "rlist": 1.2,
}
# Each of GROMACS's energy terms, and the terms of Jostle's that add up to it.
TERMS = {
    "Bond": ["bond"],
    "G96Bond": ["quartic_bond"],
    "Morse": ["morse_bond"],
    "Harmonic Pot.": ["spring"],
    "Restraint Pot.": ["distance_restraint"],
    "Angle+U-B": ["angle", "urey_bradley"],
    "G96Angle": ["cosine_angle"],
    "Restr. Angles": ["restricted_angle"],
    "Proper Dih.": ["dihedral"],
    "Ryckaert-Bell.+Fourier Dih.": ["ryckaert_bellemans"],
    "Restr. Dih.": ["restricted_dihedral"],
    "CBT Dih.": ["bending_torsion"],
    "Improper Dih.": ["improper"],
    "Per. Imp. Dih.": ["improper_periodic"],
    "CMAP Dih.": ["cmap"],
    "Dih. Rest.": ["dihedral_restraint"],
    "Position Rest.+Flat-b. P-R.": ["position_restraints", "flat_bottom_restraints"],
}


def gmx(folder, *arguments, answers=""):
    """Run one of GROMACS's commands in `folder`, and return what it printed."""
    command = ["gmx_d", "-quiet", *map(str, arguments)]
    options = {"cwd": folder, "env": os.environ | _ENVIRONMENT, "timeout": 120}
    done = subprocess.run(command, input=answers, text=True, capture_output=True, **options)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def write_mdp(folder, text=""):
    """Write run.mdp from `SETTINGS` and the lines of `text`, which are separated by bars."""
    given = dict(map(str.strip, line.split("=", 1)) for line in text.split("|") if line.strip())
    return write(folder, "run.mdp", "".join(f"{k} = {v}\n" for k, v in (SETTINGS | given).items()))


def run_gromacs(folder, *arguments):
    """Run run.mdp, topol.top and conf.gro. Return the first energies, forces and last positions."""
    gmx(folder, "grompp", "-f", "run.mdp", "-maxwarn", 9, *arguments)
    gmx(folder, "mdrun", "-nt", 1, "-notunepme")
    energies = {name: values[0] for name, values in energy_series(folder).items()}
    frames = list(_frames((folder / "traj.trr").read_bytes()))
    virial = np.array([[energies[f"Vir-{row}{column}"] for column in "XYZ"] for row in "XYZ"])
    return SimpleNamespace(
        energies=energies, virial=virial, forces=frames[0][1], positions=frames[-1][0]
    )


def energy_series(folder):
    """Return every column of the energy file, by name."""
    gmx(folder, "energy", "-dp", answers=" ".join(map(str, range(1, 200))) + "\n\n")
    text = (folder / "energy.xvg").read_text()
    values = np.loadtxt(text.splitlines(), comments=["#", "@"], ndmin=2).T[1:]
    return dict(zip(re.findall(r's\d+ legend "(.+)"', text), values, strict=True))


def _frames(content):
    """Yield the positions and forces of each frame of a double-precision trr file."""
    while content:
        sizes = struct.unpack(">13i", content[24:76])
        box, positions, velocities, forces = sizes[2], *sizes[7:10]
        start = 92 + box
        end = start + positions + velocities + forces
        blocks = content[start : start + positions], content[end - forces : end]
        yield [np.frombuffer(block, ">f8").reshape(-1, 3) for block in blocks]
        content = content[end:]

"""Writes a GROMACS deck for 1 mol/kg sodium chloride in SPC/E water."""

from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from jostle.formats.gro import gro_content
from jostle.model.arrays import Floats
from jostle.model.box import Box
from jostle.model.errors import InputError
from jostle.model.system import Labels
from jostle.model.units import KG_PER_M3_PER_DENSITY
from jostle.output.files import back_up, naming, require_writable

WATERS = 666
ION_PAIRS = 12
OXYGENS = np.arange(0, 3 * WATERS, 3)

SEED = 2008
SITES_PER_EDGE = 9
# Well below the true density, in kg/m³, so that the barostat has to find it.
STARTING_DENSITY = 950.0
MASS = WATERS * 18.0154 + ION_PAIRS * 58.44
OXYGEN_HYDROGEN = 0.1
HYDROGEN_HYDROGEN = 0.1633

TOPOLOGY = f"""\
; Water: SPC/E. Berendsen, Grigera and Straatsma, J. Phys. Chem. 91, 6269 (1987).
; Ions: the set for SPC/E of Joung and Cheatham, J. Phys. Chem. B 112, 9020 (2008).

[ defaults ]
; Lennard-Jones, mixed by the Lorentz-Berthelot rule
1  2  no  1.0  1.0

[ atomtypes ]
; type  element  mass (u)  charge  kind  sigma (nm)  epsilon (kJ/mol)
OW      8        15.9994   0.0     A     0.316572    0.649775
HW      1         1.008    0.0     A     0.0         0.0
Na      11       22.99     0.0     A     0.215954    1.475453
Cl      17       35.45     0.0     A     0.483045    0.053492

[ moleculetype ]
SOL  2

[ atoms ]
1  OW  1  SOL  OW   1  -0.8476
2  HW  1  SOL  HW1  1   0.4238
3  HW  1  SOL  HW2  1   0.4238

[ settles ]
1  1  {OXYGEN_HYDROGEN}  {HYDROGEN_HYDROGEN}

[ exclusions ]
1  2  3
2  1  3
3  1  2

[ moleculetype ]
NA  1

[ atoms ]
1  Na  1  NA  NA  1   1.0

[ moleculetype ]
CL  1

[ atoms ]
1  Cl  1  CL  CL  1  -1.0

[ system ]
Salt water, 1 mol/kg

[ molecules ]
SOL  {WATERS}
NA   {ION_PAIRS}
CL   {ION_PAIRS}
"""

SETTINGS = """\
; Salt water at 25 degrees Celsius and 1 bar
integrator          = md
dt                  = 0.002
nsteps              = {steps}

nstcalcenergy       = 100
nstenergy           = 100
nstlog              = 5000
nstxout-compressed  = 500

cutoff-scheme       = Verlet
coulombtype         = PME
rcoulomb            = 0.9
rvdw                = 0.9
DispCorr            = EnerPres

; Tight coupling takes away the heat that the starting lattice gives off.
tcoupl              = V-rescale
tc-grps             = System
ref-t               = 298.15
tau-t               = 0.1
nsttcouple          = 10

pcoupl              = C-rescale
ref-p               = 1.0
tau-p               = 1.0
compressibility     = 4.5e-5
nstpcouple          = 20

gen-vel             = yes
gen-temp            = 298.15
gen-seed            = {seed}
ld-seed             = {seed}
"""


def write_deck(folder: Path, steps: int) -> tuple[Path, Path, Path]:
    """Write run.mdp, topol.top and conf.gro, and return their paths in that order."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make this folder: {error.strerror}.", file=folder) from error
    return (
        _write_text(folder / "run.mdp", SETTINGS.format(steps=steps, seed=SEED)),
        _write_text(folder / "topol.top", TOPOLOGY),
        _write_text(folder / "conf.gro", _coordinates_text()),
    )


def _write_text(path: Path, text: str) -> Path:
    """Write a file, backing up any that the user has changed."""
    require_writable(path)
    if not (path.is_file() and path.read_bytes() == text.encode()):
        back_up(path)
        with naming(path):
            path.write_bytes(text.encode())
    return path


def _coordinates_text() -> str:
    edge = (MASS * KG_PER_M3_PER_DENSITY / STARTING_DENSITY) ** (1 / 3)
    title, box = "Salt water on a lattice", Box([edge] * 3)
    return gro_content(title, _lattice_positions(edge), None, box, _labels()).decode()


def _lattice_positions(edge: float) -> Floats:
    """Put ions three sites apart on a cubic lattice, and waters, turned at random, between."""
    random = np.random.default_rng(SEED)
    indices = random.permutation(np.indices([SITES_PER_EDGE] * 3).reshape(3, -1).T)
    sites = (indices + 0.5) * edge / SITES_PER_EDGE
    for_ions = (indices % 3 == 1).all(axis=1)
    ions, oxygens = sites[for_ions][: 2 * ION_PAIRS], sites[~for_ions][:WATERS]

    across = HYDROGEN_HYDROGEN / 2
    along = np.sqrt(OXYGEN_HYDROGEN**2 - across**2)
    water = np.array([[0, 0, 0], [across, along, 0], [-across, along, 0]])
    turns = Rotation.from_quat(random.normal(size=(WATERS, 4))).as_matrix()
    waters = oxygens[:, None] + water @ turns
    return np.concatenate([waters.reshape(-1, 3), ions])


def _labels() -> Labels:
    ions = ["NA"] * ION_PAIRS + ["CL"] * ION_PAIRS
    sizes = [3] * WATERS + [1] * len(ions)
    return Labels(
        atom_names=np.array(["OW", "HW1", "HW2"] * WATERS + ions),
        residue_names=np.repeat(["SOL"] * WATERS + ions, sizes),
        residue_numbers=np.repeat(np.arange(1, len(sizes) + 1), sizes),
    )

"""A small GROMACS system in which everything can change with λ."""

import itertools
import re

import numpy as np

from coordinate_files import write_gro
from gromacs_files import write
from jostle.model.box import Box

# H and D have no Lennard-Jones, and S is a virtual site.
FORCE_FIELD = """\
[ defaults ]
1 2 yes 0.5 0.8
[ atomtypes ]
C 12  0.1 A 0.30 0.4
N 14 -0.2 A 0.26 0.7
O 16 -0.3 A 0.32 0.6
H  2  0.3 A 0    0
D  3  0   A 0    0
S  0  0   V 0.1  0.1
[ nonbond_params ]
C O 1 0.29 0.9
[ pairtypes ]
N N 1 0.2 0.3
[ bondtypes ]
C N 1 0.16 2000 a remark
N N 1 0.15 3000
C C 1 0.17 1000 0.18 1500
[ angletypes ]
C C N 1 110 200
N C N 1 120 300
[ dihedraltypes ]
X C N X 9 0 2 1
X C N X 9 180 3 2
"""
CHAIN = """\
[ moleculetype ]
CHAIN 3
[ atoms ]
1 C 1 LIG C1 1  0.2 12
2 C 1 LIG C2 2 -0.3 12
3 N 1 LIG N3 3  0.1 14
4 C 1 LIG C4 4  0.3 12
5 O 1 LIG O5 5 -0.4 16
6 C 1 LIG C6 6  0.1 12
7 O 1 LIG O7 7 -0.5 16
8 H 1 LIG H8 8  0.4  2
9 S 1 LIG S9 9  0.1  0
[ bonds ]
1 2 1 0.17 1000
2 3 1
3 4 1
4 5 1 0.17 1000
5 6 1 0.17 1000
6 7 1 0.17 1000
7 8 1 0.17 1000
[ pairs ]
1 4 1
2 5 1
3 6 1
5 8 1
[ virtual_sites2 ]
9 6 7 1 0.4
[ exclusions ]
9 4 5 6 7 8
"""
# It gains a charge of 0.3. Atom 7 vanishes, and atom 8 appears.
MUTANT = """\
[ moleculetype ]
MUTANT 3
[ atoms ]
1 C 1 MUT C1 1  0.2 12 N
2 C 1 MUT C2 2 -0.3 12 C 0.2
3 N 1 MUT N3 3  0.1 14
4 C 1 MUT C4 4  0.3 12 N 0.3 20
5 O 1 MUT O5 5 -0.4 16 O -0.4 18
6 C 1 MUT C6 6  0.1 12
7 O 1 MUT O7 7 -0.5 16 D 0 16
8 H 1 MUT H8 8  0.4  2 C 0.2 12
9 S 1 MUT S9 9  0.1  0 S 0 0
[ bonds ]
1 2 1
2 3 1
3 4 1
4 5 2 0.16 2e4 0.18 3e4
5 6 3 0.16 40 6 0.18 50 5
6 7 1 0.17 0 0.15 900
7 8 1 0.17 1000 0.17 500
1 5 6 0.4 100 0.5 0
1 8 10 0.2 0.3 0.4 50 0.25 0.5 0.9 80
2 8 10 0.9 1 2 50 1.1 1.2 2 10
2 7 10 0.1 0.2 2 0 0.1 0.3 2 70
[ pairs ]
1 4 1
2 5 1
3 6 1 0.25 0.3 0.2 0.5
4 7 1
5 8 1
1 6 2 0.5 0.3 -0.4 0.2 0.3
[ pairs_nb ]
3 7 1 0.3 0.4 0.2 0.3
[ angles ]
1 2 3 1
2 3 4 2 120 25 100 45
3 4 5 5 100 25 0.3 300 110 35 0.25 0
4 5 6 5 100 25 0.3 300 100 25 0.2 200
[ dihedrals ]
1 2 3 4 9
1 2 3 4 1 30 5 2 70 3 2
2 3 4 5 2 20 5 50 9
3 4 5 6 3 1 2 3 4 5 6 0 -1 2 0 1 3
4 5 6 7 5 1 2 3 4 4 3 2 1
5 6 7 8 4 180 0 3 150 4 3
[ dihedral_restraints ]
1 3 5 7 1 -170 10 30 -120 5 60
[ virtual_sites2 ]
9 6 7 1 0.4
[ exclusions ]
9 4 5 6 7 8
"""
SOLVENT = """\
[ moleculetype ]
SOL 1
[ atoms ]
1 O 1 SOL O 1 -0.3
2 H 1 SOL H 1  0.3
[ bonds ]
1 2 1 0.1 2000
"""
# Boresch's restraints, which come on with λ.
RESTRAINTS = """\
[ intermolecular_interactions ]
[ bonds ]
1 10 6 0.6 0 0.6 400
[ angles ]
2 1 10 1 80 0 80 40
[ dihedrals ]
3 2 1 10 2 -60 0 -60 40
[ dihedral_restraints ]
2 1 10 11 1 100 0 0 100 0 40
"""
VECTORS = (
    "free-energy = yes | init-lambda-state = 1 | calc-lambda-neighbors = -1 | nstdhdl = 1"
    " | coul-lambdas = 0 0.3 0.8 1 | vdw-lambdas = 0 0.6 0.7 1 | bonded-lambdas = 0 0.2 0.9 1"
    " | restraint-lambdas = 0 0.45 0.5 1 | mass-lambdas = 0 0.7 0.75 1"
)
_SOLVENT_COUNT = 40


def write_system(folder, molecule, ending=""):
    """Write two helices of a molecule type, and solvent around them."""
    random = np.random.default_rng(2)
    steps = np.arange(9).clip(max=7)
    helix = np.column_stack([0.1 * np.cos(1.3 * steps), 0.1 * np.sin(1.3 * steps), 0.12 * steps])
    chains = np.concatenate([helix + start for start in [(0.1, 0.1, 1.9), (0.6, 0.3, 2.0)]])
    box = Box([2.5, 2.6, 2.7])
    grid = np.array(list(itertools.product(np.arange(-0.8, 1.5, 0.45), repeat=3)))
    grid[:, 2] += 2
    distances = np.linalg.norm(box.nearest_image(grid[:, None] - chains), axis=2).min(axis=1)
    free = np.flatnonzero(distances > 0.27)
    centres = grid[random.choice(free[np.argsort(distances[free])][:80], _SOLVENT_COUNT, False)]
    solvent = np.stack([centres, centres + np.array([0.06, -0.06, 0.05])], axis=1).reshape(-1, 3)
    positions = np.concatenate([chains, solvent])
    positions += random.normal(0, 0.01, positions.shape)
    velocities = random.normal(0, 0.3, positions.shape)
    write_gro(folder / "conf.gro", title="", positions=positions, velocities=velocities, box=box)
    name = molecule.splitlines()[1].split()[0]
    listing = f"[ system ]\nChains\n[ molecules ]\n{name} 2\nSOL {_SOLVENT_COUNT}\n"
    write(folder, "topol.top", FORCE_FIELD + molecule + SOLVENT + listing + ending)


def read_xvg(path):
    """Return the subtitle, and each column by its legend."""
    text = path.read_text()
    values = np.loadtxt(text.splitlines(), comments=["#", "@"], ndmin=2).T
    names = ["time", *re.findall(r's\d+ legend "(.+)"', text)]
    return re.search('subtitle "(.*)"', text)[1], dict(zip(names, values, strict=True))

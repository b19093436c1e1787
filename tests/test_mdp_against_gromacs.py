"""The deterministic thermostats and barostats against a live run of double-precision GROMACS.

The system is a gas of rigid triangles that hardly interact, so that no chaos parts the two runs.
"""

import numpy as np
import pytest

from coordinate_files import write_gro
from gromacs_files import WATER, write
from gromacs_runs import energy_series, gmx, needs_gromacs, write_mdp
from jostle.decks import load_deck
from jostle.model.barostats import BerendsenBarostat
from jostle.model.box import Box
from jostle.model.velocities import maxwell_velocities

pytestmark = [needs_gromacs, pytest.mark.slow]

TOPOLOGY = f"""\
[ defaults ]
1 1
[ atomtypes ]
N 16 0 A 1e-30 1e-30
H  1 0 A 0 0
{WATER.replace("-0.8", "0").replace("0.4", "0")}
[ system ]
Gas
[ molecules ]
SOL 64
"""
STEPS, EVERY = 1000, 20
RUN = (
    f"dt = 0.002 | nsteps = {STEPS} | nstenergy = {EVERY} | nstxout = 0 | nstfout = 0 | "
    "nsttcouple = 1 | nstpcouple = 1 | continuation = no | rlist = 1.1"
)
ONE = "tc-grps = System | tau-t = 0.8 | ref-t = 400"
TWO = "tc-grps = A B | tau-t = 0.5 1.0 | ref-t = 200 400"
ANNEALED = "annealing = periodic single | annealing-npoints = 3 2 | annealing-time = 0 .4 .8 0 1"
ISOTROPIC = "ref-p = 150 | compressibility = 1e-3 | tau-p = 1"
SEMI = "pcoupltype = semiisotropic | ref-p = 150 70 | compressibility = 1e-3 5e-4 | tau-p = 1"
ANISOTROPIC = (
    "pcoupltype = anisotropic | ref-p = 110 70 100 3 0 -3 | tau-p = 1 | "
    "compressibility = 1e-3 5e-4 1e-3 1e-3 2e-4 5e-4"
)
CASES = [
    "integrator = md-vv",
    f"tcoupl = berendsen | {ONE}",
    f"tcoupl = berendsen | {ONE} | nsttcouple = 10",
    f"tcoupl = berendsen | {TWO} | comm-mode = linear | comm-grps = A B",
    f"tcoupl = berendsen | {TWO} | comm-mode = linear | comm-grps = A",
    f"tcoupl = berendsen | {TWO} | comm-mode = linear | tau-t = 0.5 -1",
    f"tcoupl = berendsen | {TWO} | {ANNEALED} | annealing-temp = 100 500 100 300 50",
    f"tcoupl = nose-hoover | {ONE}",
    f"tcoupl = nose-hoover | {TWO} | nsttcouple = 5",
    f"tcoupl = nose-hoover | {ONE} | integrator = md-vv | nh-chain-length = 1",
    f"tcoupl = nose-hoover | {ONE} | integrator = md-vv",
    f"pcoupl = berendsen | {ISOTROPIC}",
    f"pcoupl = berendsen | {SEMI} | nstpcouple = 10",
    f"pcoupl = berendsen | {ANISOTROPIC}",
    f"pcoupl = parrinello-rahman | {ISOTROPIC}",
    f"pcoupl = parrinello-rahman | {SEMI} | nstpcouple = 5",
    f"pcoupl = parrinello-rahman | {ANISOTROPIC} | compressibility = 1e-3 5e-4 1e-3 0 0 0",
]


def write_gas(folder, edges):
    triangle = np.array([(0, 0, 0), (0.08, 0.06, 0), (-0.08, 0.06, 0)])
    centres = 0.75 * np.indices((4, 4, 4)).reshape(3, -1).T + 0.2
    write_gro(
        folder / "conf.gro",
        title="",
        positions=(centres[:, None] + triangle).reshape(-1, 3),
        velocities=maxwell_velocities(np.tile([16.0, 1, 1], 64), 300, 1),
        box=Box(edges),
    )
    write(folder, "topol.top", TOPOLOGY)
    atoms = [str(atom) for atom in range(1, 193)]
    groups = {"System": atoms, "A": atoms[:30], "B": atoms[30:]}
    write(folder, "index.ndx", "".join(f"[ {k} ]\n{' '.join(v)}\n" for k, v in groups.items()))


def both_series(simulate, folder, mdp, edges=(3, 3.2, 3.4)):
    """Return Jostle's and GROMACS's values over the run, by GROMACS's name for each."""
    write_gas(folder, edges)
    write_mdp(folder, f"{RUN} | {mdp}")
    gmx(folder, "grompp", "-f", "run.mdp", "-n", "-maxwarn", 9)
    gmx(folder, "mdrun", "-nt", 1)
    files = [folder / name for name in ("run.mdp", "topol.top", "conf.gro")]
    deck = load_deck(*files, index=folder / "index.ndx", max_warnings=9)
    simulation = simulate(deck.system, deck.nonbonded, deck.dynamics, precision="double")
    samples = [each for each in simulation.run(STEPS).energies if each.step % EVERY == 0]
    ours = {"Temperature": [each.temperature for each in samples]}
    if len(deck.dynamics.thermostats) > 1:
        ours["T-A"], ours["T-B"] = np.transpose([each.temperatures for each in samples])
    theirs = energy_series(folder)
    if deck.dynamics.barostat is not None:
        boxes = np.array([each.box.vectors for each in samples])
        for row, column in zip(*np.tril_indices(3), strict=True):
            name = f"Box-{'XYZ'[row]}{'XYZ'[column]}"
            name = name[:-1] if row == column and name not in theirs else name
            if name in theirs:
                ours[name] = boxes[:, row, column]
    if isinstance(deck.dynamics.barostat, BerendsenBarostat):
        # GROMACS scales each atom of a rigid molecule, and restoring its size changes its spin.
        del ours["Temperature"]
    return {name: (np.array(values), theirs[name]) for name, values in ours.items()}


def assert_close(series):
    """The programs couple at different points of a step, so allow 3% of each quantity's range."""
    for name, (ours, theirs) in series.items():
        assert ours == pytest.approx(theirs, abs=0.03 * np.ptp(theirs), rel=1e-3), name


@pytest.mark.parametrize("mdp", CASES)
def test_the_same_rates_and_periods(simulate, tmp_path, mdp):
    assert_close(both_series(simulate, tmp_path, mdp))


def test_a_cube_with_inertia_shears_alike(simulate, tmp_path):
    """In other boxes, GROMACS's mass for a tilt depends on both edges, and Jostle's on one."""
    # Stiff edges keep it a cube. Nothing in a gas resists shear, so the run must end early.
    stiff = "compressibility = 1e-5 1e-5 1e-5 1e-3 2e-4 5e-4 | tau-p = 5"
    mdp = f"pcoupl = parrinello-rahman | {ANISOTROPIC} | {stiff}"
    assert_close(both_series(simulate, tmp_path, mdp, edges=(3.2, 3.2, 3.2)))

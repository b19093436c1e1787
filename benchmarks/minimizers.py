"""Counts the minimisers' iterations, and follows steepest descent beside GROMACS, on the CPU.

FOLDER holds topol.top and conf.gro, of a small solute in water that -DFLEXIBLE makes flexible.
"""

import argparse
import logging
import re
import tempfile
from pathlib import Path

import engines
import jostle

# There is no dispersion correction, since GROMACS 2022's minimiser counts it twice. Its LINCS needs
# this much effort to stay on the path with all bonds rigid.
MDP = """
integrator = steep
nsteps = 200
emtol = 0
coulombtype = PME
rcoulomb = 1.0
rvdw = 1.0
lincs-order = 40
lincs-iter = 20
"""
CONSTRAINTS = {
    "none": "define = -DFLEXIBLE",
    "rigid water, bonds to hydrogen": "constraints = h-bonds",
    "rigid water, all bonds": "constraints = all-bonds",
}


def minimized(deck, minimization, precision):
    settings = deck.system, deck.nonbonded, deck.dynamics
    with jostle.Simulation(*settings, device="cpu", threads=1, precision=precision) as simulation:
        return simulation.minimize(minimization)


def gromacs_descent(gmx, mdp, topology, coordinates):
    """Return the last potential energy and largest force."""
    engines.run([gmx, "grompp", "-f", mdp, "-p", topology, "-c", coordinates], mdp.parent)
    log = engines.run([gmx, "mdrun", "-nt", 1], mdp.parent, OMP_NUM_THREADS="1").stderr
    names = "Potential Energy", "Maximum force"
    return [float(re.search(rf"{name}\s*=\s*(\S+)", log)[1]) for name in names]


def compare(files, gmx):
    deck = jostle.load_deck(*files, max_warnings=1)
    for method in ("conjugate-gradient", "l-bfgs"):
        done = minimized(deck, jostle.Minimization(method), "mixed")
        print(f"  {method}: {done.reason}, {done.steps:,} iterations, {done.evaluations:,} forces")
    done = minimized(deck, deck.minimization, "double")
    line = "  steepest descent, {}: {:,.2f} kJ/mol, largest force {:,.0f}"
    print(line.format("Jostle", done.final.potential, done.largest_force))
    print(line.format("GROMACS", *gromacs_descent(gmx, *files)), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--gmx", default="gmx_d", help="GROMACS in double precision")
    options = parser.parse_args()
    logging.getLogger("jostle").setLevel(logging.ERROR)
    for name, setting in CONSTRAINTS.items():
        with tempfile.TemporaryDirectory() as scratch:
            mdp = Path(scratch, "run.mdp")
            mdp.write_text(f"{MDP}{setting}\n")
            print(f"constraints: {name}")
            compare([mdp, *engines.deck_files(options.folder)[1:]], options.gmx)


if __name__ == "__main__":
    main()

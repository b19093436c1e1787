"""Times a deck with a ligand-sized alchemical group, against the plain deck and against GROMACS.

FOLDER holds run.mdp, topol.top and conf.gro. A ligand is put into its water, and is half way to
being decoupled in both Coulomb and Lennard-Jones, with a soft core. dH/dλ and the energies of 20
states are written every 100 steps. The plain deck has the same ligand, and FOLDER's own mdp.
"""

import argparse
import math
import os
import re
import shutil
import tempfile
from pathlib import Path

import numpy as np

import engines
import jostle
import ligand

STATES = " ".join(f"{each:.4f}" for each in np.linspace(0, 1, 20))
SAMPLING = {"nstcalcenergy": 100}
ALCHEMY = SAMPLING | {
    "free-energy": "yes",
    "couple-moltype": ligand.NAME,
    "couple-lambda0": "vdw-q",
    "couple-lambda1": "none",
    "couple-intramol": "no",
    "init-lambda-state": 9,
    "coul-lambdas": STATES,
    "vdw-lambdas": STATES,
    "calc-lambda-neighbors": -1,
    "sc-alpha": 0.5,
    "sc-power": 1,
    "sc-coul": "yes",
    "nstdhdl": 100,
}
# Each part's changes to the mdp. "sampled" is the plain deck, with energies as often as alchemy's.
PARTS = {"plain": {}, "alchemical": ALCHEMY, "sampled": SAMPLING, "GROMACS": ALCHEMY}
# Now and then the ligand's pair list overflows, and a quarter of a second of steps is replayed.
# Jostle must run for many seconds, or that one event decides its time. GROMACS runs for about as
# long with this share of the steps.
STEPS, GROMACS_SHARE = 288_000, 1 / 8


def write_mdp(source, path, changes):
    text = source.read_text()
    for name, value in changes.items():
        text = re.sub(rf"(?m)^{name}\s*=.*\n", "", text) + f"{name} = {value}\n"
    path.write_text(text)
    return path


def gromacs_variants(device):
    """Return the flags and the environment of each setting that may be GROMACS's best."""
    if device == "cpu":
        return [("-nb cpu", {})]
    resident, graphs = engines.GPU_RESIDENT, {"GMX_CUDA_GRAPH": "1"}
    return [
        (f"{resident} -nbfe gpu -nstlist 100", {}),
        (f"{resident} -nbfe gpu -nstlist 200", graphs),
        (f"{resident} -nbfe cpu -nstlist 100", {}),
        ("-nb gpu -pme gpu -bonded cpu -update gpu -nbfe cpu -nstlist 100", {}),
    ]


def time_gromacs(trial):
    """Try each setting, since GROMACS refuses some with free energy, and return the best."""
    times = []
    for flags, environment in gromacs_variants(trial.device):
        setting = " ".join([*environment, flags])
        try:
            times.append(engines.time_gromacs(trial, [(flags, environment)]))
        except SystemExit as refusal:
            print(f"  {setting}: {refusal}", flush=True)
        else:
            print(f"  {setting}: {times[-1]:.1f} µs/step", flush=True)
    return min(times, default=np.nan)


def measure(options, folder):
    ligand.add_ligand(options.folder, folder)
    times = {}
    for part in options.only or PARTS:
        if part == "GROMACS" and not shutil.which("gmx"):
            print("GROMACS is not installed.")
            continue
        mdp = write_mdp(options.folder / "run.mdp", folder / f"{part}.mdp", PARTS[part])
        files = [mdp, folder / "topol.top", folder / "conf.gro"]
        deck = jostle.load_deck(*files)
        steps = math.ceil(options.steps * (GROMACS_SHARE if part == "GROMACS" else 1))
        trial = engines.Trial(files, deck, steps, options.device, options.threads)
        times[part] = (time_gromacs if part == "GROMACS" else engines.time_jostle)(trial)
        print(f"{part}: {times[part]:.1f} µs/step, {len(deck.system):,} atoms", flush=True)
    for slower, faster in (("alchemical", "plain"), ("GROMACS", "alchemical")):
        if slower in times and faster in times:
            print(f"{slower} / {faster}: {times[slower] / times[faster]:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, metavar="FOLDER")
    add("--only", action="append", choices=PARTS, help="repeat it for more parts")
    add("--steps", type=int, default=STEPS, help="for Jostle; GROMACS takes an eighth")
    add("--device", default="cuda")
    add("--threads", type=int, default=min(16, os.cpu_count()))
    add("--keep", type=Path, metavar="FOLDER", help="leave the decks here")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        if folder == options.folder.resolve():
            parser.error("--keep would write over the deck")
        folder.mkdir(parents=True, exist_ok=True)
        measure(options, folder)


if __name__ == "__main__":
    main()

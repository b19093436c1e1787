"""Runs every window of the ethanol example in GROMACS, one on each core.

`jostle free-energy FOLDER` then gives GROMACS's free energy, by the same analysis as Jostle's own.
"""

import argparse
import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import engines

EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "ethanol"


def gromacs(options, *arguments):
    one_core = {"OMP_NUM_THREADS": "1", "GMX_DISABLE_GPU_DETECTION": "1"}
    return engines.run([options.gmx, *arguments], options.folder, **one_core).stderr


def run_window(state, settings, options):
    """Run the example's own mdp, with only the state changed."""
    name, began = f"run.{state:02}", time.perf_counter()
    settings = re.sub(r"(?m)^init-lambda-state.*", f"init-lambda-state = {state}", settings)
    (options.folder / f"{name}.mdp").write_text(settings)
    system = ["-p", EXAMPLE / "topol.top", "-c", EXAMPLE / "conf.gro"]
    gromacs(options, "grompp", "-f", name, *system, "-o", name, "-po", f"{name}.out.mdp")
    # The longer list that mdrun would choose for itself comes near half of this small box.
    flags = ["-nt", 1, "-pin", "off", "-nstlist", 10]
    if options.steps is not None:
        flags += ["-nsteps", options.steps]
    if options.seconds is not None:
        flags += ["-maxh", options.seconds / 3600]
    log = gromacs(options, "mdrun", "-deffnm", name, *flags)
    speed = re.search(r"Performance:\s+(\S+)", log)[1]
    print(f"state {state}: {speed} ns/day, {time.perf_counter() - began:.0f} s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, metavar="FOLDER")
    add("--steps", type=int, help="for each window; the default is the deck's")
    add("--seconds", type=float, help="stop each window after this long")
    add("--cores", type=int, default=os.cpu_count())
    add("--gmx", default="gmx", help="the program")
    options = parser.parse_args()

    options.folder.mkdir(parents=True, exist_ok=True)
    settings = (EXAMPLE / "run.mdp").read_text()
    states = range(len(re.search(r"(?m)^vdw-lambdas\s*=(.*)", settings)[1].split()))
    with ThreadPoolExecutor(options.cores) as pool:
        list(pool.map(lambda state: run_window(state, settings, options), states))


if __name__ == "__main__":
    main()

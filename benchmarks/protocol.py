"""Minimises, equilibrates and runs a solvated protein in Jostle and GROMACS, and compares means.

FOLDER holds topol.top and conf.gro. Both engines read the same four mdp files, side by side, and
each hands its own gro file from stage to stage.

GROMACS's PME tuning is off, since it would move the cutoff and with it the potential's shift. A
protein's energy relaxes more slowly than a short run's blocks can show, so each mean comes with its
drift: the second half less the first. The potential also follows the temperature closely.
"""

import argparse
import logging
import os
import re
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import engines
import jostle

TIMESTEP = 0.002
# GROMACS's name: Jostle's column
QUANTITIES = {
    "Density": "density (kg/m^3)",
    "Potential": "potential (kJ/mol)",
    "Temperature": "temperature (K)",
    "Pressure": "pressure (bar)",
}
FORCES = {
    "cutoff-scheme": "Verlet",
    "pbc": "xyz",
    "coulombtype": "PME",
    "rcoulomb": 1.0,
    "fourierspacing": 0.12,
    "pme-order": 4,
    "rvdw": 1.0,
    "DispCorr": "EnerPres",
}
DYNAMICS = {
    "integrator": "md",
    "dt": TIMESTEP,
    "nstenergy": 100,
    "nstlog": 5000,
    "constraints": "h-bonds",
    "constraint-algorithm": "lincs",
    "tcoupl": "V-rescale",
    "tc-grps": "Protein Non-Protein",
    "tau-t": "1.0 1.0",
    "ref-t": "300 300",
}
PRESSURE = {
    "pcoupl": "C-rescale",
    "pcoupltype": "isotropic",
    "tau-p": 5.0,
    "ref-p": 1.0,
    "compressibility": 4.5e-5,
    "continuation": "yes",
}


def stages(options):
    """Return each stage's mdp settings."""
    held = {"define": "-DPOSRES", "refcoord-scaling": "com"} if has_restraints(options) else {}
    drawn = {"gen-vel": "yes", "gen-temp": 300, "gen-seed": -1}
    sampled = {"pcoupl": options.barostat, "nstenergy": min(100, options.production // 20 or 1)}
    return {
        "em": {"integrator": "steep", "emtol": 1000, "emstep": 0.01, "nsteps": options.minimize},
        "nvt": DYNAMICS | held | drawn | {"nsteps": options.nvt},
        "npt": DYNAMICS | held | PRESSURE | {"nsteps": options.npt},
        "md": DYNAMICS | PRESSURE | sampled | {"nsteps": options.production},
    }


def has_restraints(options):
    logging.getLogger("jostle").setLevel(logging.ERROR)
    files = options.folder / "topol.top", options.folder / "conf.gro"
    return bool(jostle.read_system(*files, defines={"POSRES": ""}, max_warnings=1).forces)


class Jostle:
    def __init__(self, folder, options):
        self.folder, self.options = folder, options

    def perform(self, stage, mdp, files):
        hardware = "--device", self.options.device, "--threads", self.options.threads
        command = [sys.executable, "-m", "jostle", "run", mdp, *files, "-o", stage, *hardware]
        engines.run(command, self.folder)

    def samples(self):
        heading, *rows = (self.folder / "md.csv").read_text().splitlines()
        columns = dict(zip(heading.split(","), np.loadtxt(rows, delimiter=",").T, strict=True))
        return {name: columns[column] for name, column in QUANTITIES.items()}


class Gromacs:
    def __init__(self, folder, options):
        self.folder, self.options = folder, options

    def perform(self, stage, mdp, files):
        gmx, options = self.options.gmx, self.options
        # grompp warns of a net charge, and of some force fields.
        prepare = [gmx, "grompp", "-f", mdp, *files, "-o", f"{stage}.tpr", "-maxwarn", 3]
        engines.run(prepare, self.folder)
        on_gpu = "-nb gpu" if stage == "em" else f"{engines.GPU_RESIDENT} -nstlist 100"
        flags = f"-ntmpi 1 -ntomp {options.threads} -notunepme -deffnm {stage} "
        flags += "-nb cpu" if options.device == "cpu" else on_gpu
        engines.run([gmx, "mdrun", *flags.split()], self.folder)

    def samples(self):
        answers = "\n".join([*QUANTITIES, "", ""])
        engines.run([self.options.gmx, "energy", "-f", "md.edr", "-dp"], self.folder, answers)
        text = (self.folder / "energy.xvg").read_text()
        columns = np.loadtxt(text.splitlines(), comments=["#", "@"]).T[1:]
        return dict(zip(re.findall(r's\d+ legend "(.+)"', text), columns, strict=True))


def run_chain(engine, decks):
    """Run the stages in turn, and return the samples of the last."""
    engine.folder.mkdir()
    inputs = engine.options.folder
    coordinates = inputs / "conf.gro"
    for stage, mdp in decks.items():
        began = time.perf_counter()
        files = ["-p", inputs / "topol.top", "-c", coordinates]
        engine.perform(stage, mdp, files + ["-r", "em.gro"] * (stage in ("nvt", "npt")))
        print(f"{type(engine).__name__} {stage}: {time.perf_counter() - began:.1f} s", flush=True)
        coordinates = f"{stage}.gro"
    return engine.samples()


def summarise(samples, options):
    """Return the mean, its standard error from the means of blocks, and the drift."""
    kept = samples[round(len(samples) * options.discard) :]
    means = [block.mean() for block in np.array_split(kept, options.blocks)]
    first, second = np.array_split(kept, 2)
    return kept.mean(), np.std(means, ddof=1) / len(means) ** 0.5, second.mean() - first.mean()


def report(ours, theirs, options):
    length = options.production * TIMESTEP * (1 - options.discard)
    print(f"\n{options.barostat}: the last {length:g} ps, in {options.blocks} blocks")
    print(f"{'':20}{'Jostle (drift)':>34}{'GROMACS (drift)':>34}{'difference / error':>20}")
    for name, heading in QUANTITIES.items():
        one, other = (summarise(samples[name], options) for samples in (ours, theirs))
        cells = "".join(
            "{:.2f} ± {:.2f} ({:+.2f})".format(*each).rjust(34) for each in (one, other)
        )
        print(f"{heading:20}{cells}{(one[0] - other[0]) / np.hypot(one[1], other[1]):+20.2f}")


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument(
        "--barostat", choices=["C-rescale", "Parrinello-Rahman"], default="Parrinello-Rahman"
    )
    lengths = {"minimize": 500, "nvt": 10_000, "npt": 20_000, "production": 200_000}
    for stage, steps in lengths.items():
        parser.add_argument(f"--{stage}", type=int, default=steps, help=f"steps ({steps})")
    parser.add_argument(
        "--discard", type=float, default=0.1, help="the share of production to skip"
    )
    parser.add_argument("--blocks", type=int, default=8)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--threads", type=int, default=min(8, os.cpu_count() // 2 or 1))
    parser.add_argument("--gmx", default="gmx", help="GROMACS's command")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave all the files")
    return parser.parse_args()


def main():
    options = parse_arguments()
    # mdrun refuses a number of threads that differs from this.
    os.environ["OMP_NUM_THREADS"] = str(options.threads)
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch) / "runs").resolve()
        folder.mkdir(parents=True)
        decks = {}
        for stage, settings in stages(options).items():
            decks[stage] = folder / f"{stage}.mdp"
            lines = (f"{key:22}= {value}\n" for key, value in (settings | FORCES).items())
            decks[stage].write_text("".join(lines))
        both = Jostle(folder / "jostle", options), Gromacs(folder / "gromacs", options)
        with ThreadPoolExecutor() as pool:
            report(*pool.map(lambda engine: run_chain(engine, decks), both), options)


if __name__ == "__main__":
    main()

"""Times each engine on a deck. Every function returns microseconds per step."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import jostle

# OpenMM takes minutes to read a larger topology.
_MOST_OPENMM_ATOMS = 300_000
GPU_RESIDENT = "-nb gpu -pme gpu -bonded gpu -update gpu"


@dataclass(frozen=True)
class Trial:
    files: list  # mdp, top and gro
    deck: jostle.Deck | None  # only the peers need it
    steps: int
    device: str
    threads: int


def deck_files(folder):
    """Return the mdp, top and gro files of a workload's folder."""
    return [(folder / name).resolve() for name in ("run.mdp", "topol.top", "conf.gro")]


def resident_bytes():
    """Return the resident memory of this process."""
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def run(command, folder, answers="", **environment):
    """Run a program in `folder`, and end with its complaint if it fails."""
    command, environment = list(map(str, command)), os.environ | environment
    done = subprocess.run(
        command, cwd=folder, env=environment, input=answers, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr[-2000:]}")
    return done


def time_jostle(trial, *flags, **environment):
    deck, topology, coordinates = trial.files
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "jostle", "run", deck, "-p", topology, "-c", coordinates]
        command += ["-o", f"{scratch}/run", "--steps", trial.steps, "--json", *flags]
        command += ["--device", trial.device, "--threads", trial.threads]
        return json.loads(run(command, ".", **environment).stdout)["us_per_step"]


def _careful_variants(device):
    """Return the flags and the environment of each setting that a careful user would try."""
    if device == "cpu":
        return [("-nb cpu", {})]
    resident, graphs = f"{GPU_RESIDENT} -nstlist", {"GMX_CUDA_GRAPH": "1"}
    return [(f"{resident} 100", {})] + [(f"{resident} {n}", graphs) for n in (150, 200)]


def time_gromacs(trial, variants=None):
    """Return the best of the settings, over the second half."""
    variants = variants or _careful_variants(trial.device)
    deck, topology, coordinates = trial.files
    prepare = ["gmx", "grompp", "-f", deck, "-p", topology, "-c", coordinates, "-maxwarn", 1]
    common = f"gmx mdrun -ntmpi 1 -ntomp {trial.threads} -pin on -notunepme -noconfout -resethway"
    with tempfile.TemporaryDirectory() as scratch:
        run(prepare, scratch)
        logs = [
            run(f"{common} -nsteps {trial.steps} {flags}".split(), scratch, **environment).stderr
            for flags, environment in variants
        ]
    best = max(float(re.search(r"Performance:\s+(\S+)", log)[1]) for log in logs)
    return trial.deck.dynamics.timestep * 86.4e6 / best


def time_openmm(trial):
    """Time Langevin dynamics at OpenMM's own Ewald tolerance; None for physics that it lacks."""
    from openmm import app

    physics, dynamics = trial.deck.nonbonded, trial.deck.dynamics
    plain = isinstance(physics.coulomb, jostle.PME) and not physics.lennard_jones.switch_distance
    if not plain or dynamics.barostat or len(trial.deck.system) > _MOST_OPENMM_ATOMS:
        return None
    gro = app.GromacsGroFile(str(trial.files[2]))
    top = app.GromacsTopFile(str(trial.files[1]), periodicBoxVectors=gro.getPeriodicBoxVectors())
    rigid = app.HBonds if len(trial.deck.system.constraints) else None
    system = top.createSystem(app.PME, physics.cutoff, constraints=rigid)
    threads = trial.threads if trial.device == "cpu" else None
    return _time_context(system, gro.positions, dynamics.timestep, trial.steps // 4, threads)


def time_openmm_implicit(topology, coordinates, cutoff, device):
    """Time OBC2 with no surface term."""
    from openmm import app

    system = app.AmberPrmtopFile(topology).createSystem(
        app.CutoffNonPeriodic, cutoff, app.HBonds, implicitSolvent=app.OBC2, sasaMethod=None
    )
    steps, threads = (100, os.cpu_count()) if device == "cpu" else (20000, None)
    return _time_context(system, app.AmberInpcrdFile(coordinates).positions, 0.002, steps, threads)


def _time_context(system, positions, timestep, timed_steps, cpu_threads):
    import openmm

    integrator = openmm.LangevinMiddleIntegrator(300, 1, timestep)
    platform = openmm.Platform.getPlatformByName("CPU" if cpu_threads else "CUDA")
    properties = {"Threads": str(cpu_threads)} if cpu_threads else {"Precision": "mixed"}
    context = openmm.Context(system, integrator, platform, properties)
    context.setPositions(positions)
    context.setVelocitiesToTemperature(300, 1)
    for steps in (timed_steps // 2, timed_steps):  # the first pass warms up
        began = time.perf_counter()
        integrator.step(steps)
        context.getState(getEnergy=True)
    return (time.perf_counter() - began) / steps * 1e6


def installed_peers():
    peers = {"GROMACS": time_gromacs} if shutil.which("gmx") else {}
    return peers | ({"OpenMM": time_openmm} if importlib.util.find_spec("openmm") else {})

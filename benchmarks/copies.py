"""The total speed of 1, 2, 4 and 8 copies of 5,184 atoms of water that share one device."""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import engines
import jostle
from jostle.cli.salt_water.deck import TOPOLOGY

PER_EDGE, SPACING = 12, 0.3104  # 998 kg/m³
SETTINGS = """\
integrator    = md
dt            = 0.002
coulombtype   = PME
rcoulomb      = 0.9
rvdw          = 0.9
DispCorr      = EnerPres
tcoupl        = V-rescale
tc-grps       = System
ref-t         = 300
tau-t         = 1
nstcalcenergy = 1000
nstenergy     = 1000
nstlog        = 0
gen-vel       = yes
gen-temp      = 300
gen-seed      = 1
ld-seed       = 1
"""


def write_lattice(folder):
    """Write SPC/E waters that are turned at random."""
    count, random = PER_EDGE**3, np.random.default_rng(1)
    molecules = TOPOLOGY[: TOPOLOGY.index("[ system ]")]
    (folder / "topol.top").write_text(f"{molecules}[ system ]\nWater\n[ molecules ]\nSOL {count}\n")
    (folder / "run.mdp").write_text(SETTINGS)
    sites = (np.indices([PER_EDGE] * 3).reshape(3, -1).T + 0.5) * SPACING
    water = np.array([[0, 0, 0], [0.08165, 0.05774, 0], [-0.08165, 0.05774, 0]])
    turns = np.linalg.qr(random.normal(size=(count, 3, 3)))[0]
    lines = [
        f"{n // 3 + 1:5}SOL  {('OW', 'HW1', 'HW2')[n % 3]:>5}{n + 1:5}{x:8.3f}{y:8.3f}{z:8.3f}"
        for n, (x, y, z) in enumerate((sites[:, None] + water @ turns).reshape(-1, 3))
    ]
    box = " ".join([f"{PER_EDGE * SPACING:.5f}"] * 3)
    (folder / "conf.gro").write_text("\n".join(["Water", str(len(lines)), *lines, box, ""]))


def melt(folder, options):
    """Replace the lattice with the liquid, so that no timed run starts hot."""
    deck = jostle.load_deck(*engines.deck_files(folder))
    cooling = jostle.Dynamics(thermostat=jostle.VelocityRescale(300, 0.02), seed=1)
    simulation = jostle.Simulation(
        deck.system, deck.nonbonded, cooling, device=options.device, tune=True
    )
    simulation.run(min(options.steps, 5000))
    jostle.write_coordinates(folder / "liquid.gro", deck.system, simulation.frame())


def run(folder, count, options):
    """Return the command's JSON. One copy is a plain run."""
    command = [sys.executable, "-m", "jostle", "run", "run.mdp", "-p", "topol.top"]
    command += ["-c", "liquid.gro", "-o", count, "--steps", options.steps, "--json"]
    command += ["--device", options.device]
    if count > 1 and options.exchange_every:
        command += ["--temperatures", f"300:{300 + 3 * (count - 1)}:{count}"]
        command += ["--exchange-every", options.exchange_every]
    elif count > 1:
        command += ["--replicas", count, "--at-once", count]
    return json.loads(engines.run(command, folder).stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("counts", type=int, nargs="*", default=[1, 8, 4, 2], help="the first is the baseline")
    add("--device", default="cuda")
    add("--steps", type=int, default=30_000, help="for each copy")
    add("--exchange-every", type=int, help="put the copies 3 K apart, and let them exchange")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        folder, baseline = Path(name), None
        write_lattice(folder)
        melt(folder, options)
        for count in options.counts:
            began, result = time.perf_counter(), run(folder, count, options)
            total = result["ns_per_day"]
            baseline = baseline or total
            steps = [each["us_per_step"] for each in result.get("runs", [result])]
            line = (
                f"{count} at once: {total:,.1f} ns/day in all, {total / baseline:.2f} times the "
                f"first; {min(steps):.1f} to {max(steps):.1f} µs a step; "
                f"{time.perf_counter() - began:.1f} s for the command"
            )
            if "exchanges" in result:
                line += f"; {np.mean(result['exchanges']['acceptance']):.0%} accepted"
            print(line, flush=True)


if __name__ == "__main__":
    main()

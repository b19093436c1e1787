"""Times Jostle's start, and counts the memory that many simulations leave behind.

    python benchmarks/overheads.py [--device cpu] [--count 200]

The GPU's free memory is the whole card's, so nothing else should be using it.
"""

import argparse
import logging
import statistics
import subprocess
import sys
import time
from pathlib import Path

import engines
import jostle

DECK = Path(__file__).parents[1] / "examples" / "ethanol"
WARM_UP = 20  # simulations, after which the libraries' own caches and heaps have filled


def seconds_of(*arguments):
    began = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - began


def kibibytes(device):
    """Return the resident memory of this process, and what is in use on the GPU."""
    free, total = (0, 0) if device == "cpu" else sys.modules["cupy"].cuda.runtime.memGetInfo()
    return engines.resident_bytes() // 1024, (total - free) // 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", choices=["cpu", "cuda"])
    parser.add_argument("--count", type=int, default=200)
    options = parser.parse_args()
    logging.getLogger("jostle").setLevel(logging.ERROR)
    for arguments in (["-c", "import jostle"], ["-m", "jostle", "--help"]):
        median = statistics.median(seconds_of(*arguments) for _ in range(5))
        print(f"python {' '.join(arguments)}: {median:.2f} s")

    system = jostle.read_system(DECK / "topol.top", DECK / "conf.gro").with_rigid_hydrogen_bonds()
    physics = jostle.Nonbonded(jostle.LennardJones(0.9), jostle.PME(0.9))
    dynamics = jostle.Dynamics(0.002, thermostat=jostle.VelocityRescale(298))
    for made in range(1 - WARM_UP, options.count + 1):
        with jostle.Simulation(system, physics, dynamics, device=options.device) as simulation:
            simulation.run(10)
        if made >= 0 and made % max(options.count // 4, 1) == 0:
            host, gpu = kibibytes(options.device)
            print(f"after {made:>5}: host {host:>10,} KiB, GPU {gpu:>10,} KiB", flush=True)


if __name__ == "__main__":
    main()

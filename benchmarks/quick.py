"""Runs a few tests of the forces on the GPU, and times the four tuned decks, in under 3 minutes.

DECKS holds dhfr, dhfr-4, dhfr-48 and charmm-4, each with run.mdp, topol.top and conf.gro. The exit
status is 1 if a test fails, or if a deck is over 5% slower than in the baseline.
"""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import engines

ROOT = Path(__file__).resolve().parents[1]
TEST_FILES = ["tests/test_forces.py", "tests/test_pair_list.py"]
# About 2 s of each deck on an H200. The second half is timed.
STEP_COUNTS = {"dhfr": 60_000, "dhfr-4": 24_000, "dhfr-48": 2_400, "charmm-4": 12_000}
MAX_SLOWDOWN = 1.05


def run_tests():
    """Return whether the tests pass on the GPU. They would skip without one."""
    engines.run([sys.executable, "-c", "import cupy; cupy.zeros(1)"], ROOT)
    command = [sys.executable, "-m", "pytest", "-q", "-n", "8", "-k", "cuda", "-m", "not slow"]
    return subprocess.run([*command, *TEST_FILES], cwd=ROOT).returncode == 0


def time_deck(directory, source, step_count):
    """Return the µs per step of the Jostle in the `source` directory."""
    trial = engines.Trial(engines.deck_files(directory), None, step_count, "cuda", 1)
    path = os.pathsep.join(filter(None, [str(source), os.environ.get("PYTHONPATH")]))
    return engines.time_jostle(trial, PYTHONPATH=path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("decks", type=Path, metavar="DECKS")
    parser.add_argument("--baseline", type=Path, metavar="SRC", help="another checkout's src")
    options = parser.parse_args()
    sources = [ROOT / "src", *([options.baseline.resolve()] if options.baseline else [])]

    with ThreadPoolExecutor() as pool:  # The kernels compile while the tests run.
        warm_ups = [
            pool.submit(time_deck, options.decks / name, source, 200)
            for source in sources
            for name in ("dhfr", "charmm-4")
        ]
        passes = run_tests()
        for warm_up in warm_ups:
            warm_up.result()

    print(f"{'deck':10}{'µs/step':>10}" + f"{'baseline':>10}{'ratio':>8}" * bool(options.baseline))
    for name, step_count in STEP_COUNTS.items():
        time, *others = (time_deck(options.decks / name, each, step_count) for each in sources)
        comparison = "".join(f"{other:10.1f}{time / other:8.3f}" for other in others)
        print(f"{name:10}{time:10.1f}{comparison}", flush=True)
        passes &= all(time <= MAX_SLOWDOWN * other for other in others)
    sys.exit(not passes)


if __name__ == "__main__":
    main()

"""Runs the commands behind the manual's figures, and keeps what they print in a log for each group.

DECKS holds the folders dhfr, dhfr-4, dhfr-48, charmm-4, ala3 and fkbp, as the other scripts take
them; implicit, with protein.prmtop and protein.rst7; and apoa1, with apoa1.namd and its files.
A command that fails does not stop the rest. Nothing else should run on the machine meanwhile.
"""

import argparse
import hashlib
import os
import platform
import re
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import engines

ROOT = Path(__file__).resolve().parents[1]
# Each is a line for the shell, run in ROOT. `ranks` and `cpu` need 16 cores, and `physics` no GPU.
GROUPS = {
    "speed": [
        "{python} benchmarks/run.py {decks}/dhfr {decks}/dhfr-4 {decks}/dhfr-48 {decks}/charmm-4"
        " --drift dhfr --deterministic -o {scratch}/speed && cp {scratch}/speed.png {logs}",
        "{python} benchmarks/scaling.py {decks}/dhfr 1x1x1 2x2x1 4x4x3 8x8x8",
    ],
    "features": [
        "{python} benchmarks/features.py --multiple-steps {decks}/apoa1/apoa1.namd"
        " --implicit {decks}/implicit/protein.prmtop {decks}/implicit/protein.rst7"
        " --written {dhfr_4} --coupling {dhfr} --frames {dhfr}",
        "{python} benchmarks/drude.py --steps 2400",
        "{python} benchmarks/offload.py {decks}/dhfr-4",
        "{python} benchmarks/overheads.py",
    ],
    "alchemy": [
        "{python} benchmarks/alchemy.py {decks}/dhfr",
        "{python} -m jostle free-energy examples/ethanol/run.mdp -p examples/ethanol/topol.top"
        " -c examples/ethanol/conf.gro -o {scratch}/ethanol --device cuda",
    ],
    "replicas": ["{python} benchmarks/copies.py 1 8 --steps 80000"],
    "protocol": ["{python} benchmarks/protocol.py {decks}/dhfr"],
    "cpu": [
        "{python} benchmarks/run.py {decks}/dhfr {decks}/dhfr-4 --device cpu --threads 16"
        " --steps 800 --without OpenMM -o {scratch}/threads",
        "{python} benchmarks/run.py {decks}/dhfr --device cpu --threads 1"
        " --steps 200 --without OpenMM -o {scratch}/thread",
    ],
    "ranks": [
        "{python} benchmarks/domains.py {decks}/dhfr-48 --device cpu",
        "mpiexec -n 16 --bind-to core {python} -m mpi4py benchmarks/domains.py {decks}/dhfr-48"
        " --device cpu --settle 2 --searches 6",
    ],
    "validation": ["{python} -m validation --summary --device cuda --jobs 16"],
    "tests": ["OPENBLAS_NUM_THREADS=1 {python} -m pytest -n 8 --dist worksteal -k cuda -v -rfEP"],
    "physics": [
        "{python} -m validation --summary --device cpu",
        "{python} -m pytest -q -rfEP -k 'not cuda' tests/test_parallel.py tests/test_namd_cases.py"
        " tests/test_namd_alchemy_runs.py tests/test_gromacs_alchemy.py",
        "{python} benchmarks/minimizers.py {decks}/ala3",
        "{python} -m jostle demo {scratch}/demo --device cpu",
        "{python} benchmarks/overheads.py --device cpu --count 600",
        "{python} benchmarks/protocol.py {decks}/fkbp --device cpu --threads 1"
        " --nvt 5000 --npt 15000 --production 85000 --blocks 5",
    ],
}


def commands(group, decks, logs, scratch):
    paths = {"python": sys.executable, "decks": decks, "logs": logs, "scratch": scratch}
    words = {name: shlex.quote(str(path)) for name, path in paths.items()}
    for name in ("dhfr", "dhfr-4"):
        words[name.replace("-", "_")] = shlex.join(map(str, engines.deck_files(decks / name)))
    return [command.format(**words) for command in GROUPS[group]]


def describe_run():
    """Name the cores, which can differ between hosts of one card, and the source that runs."""
    cores = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or ["unknown"]
    sources = sorted(path for path in ROOT.glob("src/jostle/**/*.*") if path.suffix != ".pyc")
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
    return f"{os.cpu_count()} × {cores[0]}; {platform.platform()}; source {digest}"


def succeeds(command, log):
    began = time.perf_counter()
    print(f"$ {command}", file=log, flush=True)
    status = subprocess.run(command, shell=True, cwd=ROOT, stdout=log, stderr=log).returncode
    ending = f"exit status {status} after {time.perf_counter() - began:.0f} s"
    print(ending, end="\n\n", file=log, flush=True)
    print(f"{ending}: {command}", flush=True)
    return status == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("decks", type=Path, metavar="DECKS")
    add("logs", type=Path, metavar="LOGS", help="a folder, for GROUP.log and speed.png")
    add("groups", nargs="+", choices=GROUPS, metavar="GROUP", help=", ".join(GROUPS))
    add("--list", action="store_true", help="only print the commands")
    options = parser.parse_args()
    decks, logs, successes = options.decks.resolve(), options.logs.resolve(), []
    for group in options.groups:
        if options.list:
            print(*commands(group, decks, logs, "SCRATCH"), sep="\n")
            continue
        logs.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch, (logs / f"{group}.log").open("w") as log:
            print(describe_run(), end="\n\n", file=log, flush=True)
            successes += [succeeds(each, log) for each in commands(group, decks, logs, scratch)]
    sys.exit(not all(successes))


if __name__ == "__main__":
    main()

"""Installs the last commit as a user would, outside the checkout, and runs what was installed.

Each route gets a new environment and an empty kernel cache, so each takes about a minute. It runs
the demo, and a GROMACS and a NAMD deck of the reference data, whose energies it checks.
"""

import argparse
import json
import lzma
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CASES = Path(os.environ.get("JOSTLE_SHARED", ROOT.parent / "shared")) / "cases"
ROUTES = ["wheel", "sdist", "git", "no-compiler", "lowest"]
# case: (its entry, the deck's arguments)
DECKS = {
    "gmx_lysozyme_charmm27": (
        "force_switch",
        "force_switch.mdp -p 1aki.charmm27.solv.top -c 1aki.charmm27.solv.gro",
    ),
    "namd_water_md_fep": ("MD", "T_Water_MD/test.namd"),
}
TOLERANCE = 1e-5  # of the potential energy


def call(*command, status=0, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    if done.returncode != status:
        sys.exit(
            f"{' '.join(done.args)} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
        )
    return done


def build(folder):
    """Return what pip is given for each route. The wheel is built from the sdist."""
    call("git", "clone", ROOT, folder / "clone")
    call(sys.executable, "-m", "build", "--outdir", folder, folder / "clone")
    (wheel,), (sdist,) = folder.glob("*.whl"), folder.glob("*.tar.gz")
    url = f"git+{(folder / 'clone').as_uri()}"
    return {"wheel": wheel, "sdist": sdist, "git": url, "no-compiler": wheel, "lowest": wheel}


def list_lowest_requirements():
    """Return each dependency, pinned to its lower bound."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    return [requirement.replace(">=", "==") for requirement in project["dependencies"]]


def check(python, route, source, folder):
    """Install by one route, and return the potential energy of each deck."""
    programs = folder / "venv" / "bin"
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "CXX"))}

    def install(*requirements):
        call(programs / "pip", "install", "--no-compile", *requirements, env=environment)

    def jostle(arguments, inside=folder, status=0):
        own = {"JOSTLE_CACHE": str(folder / "cache")}
        if route == "no-compiler":
            own["PATH"] = str(programs)
        words = [*arguments.split(), "--device", "cpu", "--threads", "2"]
        return call(programs / "jostle", *words, status=status, cwd=inside, env=environment | own)

    call(python, "-m", "venv", programs.parent, env=environment)
    install(source, *(list_lowest_requirements() if route == "lowest" else []))
    if route == "no-compiler":
        if tclsh := shutil.which("tclsh"):  # for a Python that was built without Tcl
            (programs / "tclsh").symlink_to(tclsh)
        if "[compiler]" not in jostle("demo", status=2).stderr:
            sys.exit("With no compiler, the message does not name the extra.")
        install(f"{source}[compiler]")
    jostle("demo --steps 200")
    energies = []
    for case, (entry, deck) in DECKS.items():
        copy = shutil.copytree(CASES / case, folder / case)
        call("chmod", "-R", "u+w", copy)
        for packed in copy.rglob("*.xz"):
            packed.with_suffix("").write_bytes(lzma.decompress(packed.read_bytes()))
        entries = json.loads((copy / "reference.json").read_text())["entries"]
        (expected,) = (e["energies_kj_mol"]["potential"] for e in entries if e["id"] == entry)
        energies.append(json.loads(jostle(f"energy {deck} --json", copy).stdout)["potential"])
        if not abs(energies[-1] / expected - 1) < TOLERANCE:
            sys.exit(f"{case} has {energies[-1]} kJ/mol, and its own program gives {expected}.")
        jostle(f"run {deck} --steps 20", copy)
    return energies


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pythons", nargs="*", default=[sys.executable], help="interpreters")
    parser.add_argument("--routes", nargs="+", choices=ROUTES, default=ROUTES)
    arguments = parser.parse_args()
    if not CASES.is_dir():
        sys.exit(f"There are no reference cases in {CASES}. Name their parent with JOSTLE_SHARED.")
    with tempfile.TemporaryDirectory() as built:
        sources = build(Path(built))
        for python in arguments.pythons:
            version = call(python, "--version").stdout.strip()
            for route in arguments.routes:
                with tempfile.TemporaryDirectory() as folder:
                    energies = check(python, route, sources[route], Path(folder))
                print(f"{version}, {route}:", *(f"{e:.4f}" for e in energies), "kJ/mol", flush=True)


if __name__ == "__main__":
    main()

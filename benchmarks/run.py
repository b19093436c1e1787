"""Times Jostle, and whichever of GROMACS and OpenMM are installed, and checks the accuracy.

Each FOLDER holds run.mdp, topol.top and conf.gro, and may hold reference forces in forces.npy.
"""

import argparse
import json
import logging
import os
import time
from pathlib import Path

from rich.console import Console
from rich.table import Table

import accuracy
import chart
import engines
import jostle

# name: (heading, format)
COLUMNS = {
    "deck": ("deck", "{}"),
    "atoms": ("atoms", "{:,}"),
    "Jostle": ("µs/step", "{:.1f}"),
    "deterministic": ("deterministic", "{:.1f}"),
    "GROMACS": ("GROMACS", "{:.1f}"),
    "OpenMM": ("OpenMM", "{:.1f}"),
    "ratio": ("× GROMACS", "{:.2f}"),
    "start": ("start-up, s", "{:.1f}"),
    "force_error": ("force error", "{:.2e}"),
    "drift": ("drift", "{:.1e}"),
    "pressure_error": ("pressure error, bar", "{:.3f}"),
    "temperature": ("T, K", "{:.2f}"),
}


def default_steps(atoms, device, threads):
    """About four seconds of GROMACS's time, in whole multiples of its list intervals."""
    if device == "cpu":
        return max(round(2e6 * threads / atoms / 400), 1) * 400
    return max(round(1e9 / atoms / 1200), 2) * 1200


def timed_start(files, **device):
    """Return the deck, its device, and the seconds to its first step with a warm cache."""
    for _ in range(2):
        began = time.perf_counter()
        deck = jostle.load_deck(*files)
        simulation = accuracy.as_run(deck, **device)
        simulation.run(1)
    return deck, simulation.describe()["device"], time.perf_counter() - began


def measure(folder, options):
    files = engines.deck_files(folder)
    device = {"device": options.device, "threads": options.threads}
    deck, hardware, start = timed_start(files, **device)
    atoms, timestep = len(deck.system), deck.dynamics.timestep
    trial = engines.Trial(files, deck, options.steps or default_steps(atoms, **device), **device)
    row = {"deck": folder.name, "atoms": atoms, "timestep": timestep, "hardware": hardware}
    row |= {"start": start, "Jostle": engines.time_jostle(trial)}
    if options.deterministic:
        row["deterministic"] = engines.time_jostle(trial, "--deterministic")
    for name, timer in engines.installed_peers().items():
        if name not in options.without:
            row[name] = timer(trial)
    if "GROMACS" in row:
        row["ratio"] = row["GROMACS"] / row["Jostle"]
    row["force_error"] = accuracy.force_error(deck, folder / "forces.npy", **device)
    if folder.name in options.drift:
        row |= accuracy.drift_and_pressure_error(deck, round(400 / timestep), **device)
    return row


def print_table(rows):
    shown = {key: column for key, column in COLUMNS.items() if any(key in row for row in rows)}
    table = Table(*(heading for heading, _ in shown.values()), box=None, title=rows[0]["hardware"])
    for row in rows:
        cells = ((row.get(key), form) for key, (_, form) in shown.items())
        table.add_row(*("" if value is None else form.format(value) for value, form in cells))
    Console(width=160).print(table)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folders", nargs="+", type=Path, metavar="FOLDER")
    add("--device", default="cuda")
    add("--threads", type=int, default=min(16, os.cpu_count()))
    add("--steps", type=int, help="the default depends on the number of atoms")
    add("--without", action="append", default=[], choices=["GROMACS", "OpenMM"])
    add("--deterministic", action="store_true", help="also time deterministic runs")
    add(
        "--drift",
        action="append",
        default=[],
        metavar="DECK",
        help="also run this deck for 400 ps, for its drift, temperature and pressure error",
    )
    add("-o", "--output", default="benchmark", help="writes OUTPUT.png and OUTPUT.json")
    options = parser.parse_args()
    logging.getLogger("jostle").setLevel(logging.ERROR)

    rows = [measure(folder, options) for folder in options.folders]
    print_table(rows)
    Path(f"{options.output}.json").write_text(json.dumps(rows, indent=1))
    chart.draw(rows, rows[0]["hardware"], f"{options.output}.png")


if __name__ == "__main__":
    main()

"""Tiles one deck to larger sizes, and prints the GPU time and memory per atom, phase by phase."""

import argparse
import itertools
import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

import accuracy
import engines
import jostle


def tiled(system, copies):
    """Repeat a system, whose molecules must be whole, along its box vectors."""
    shifts = np.array(list(itertools.product(*map(range, copies)))) @ system.box.vectors
    offsets = np.arange(len(shifts), dtype=np.int32)[:, None, None] * len(system)

    def indices(atoms):
        return (atoms + offsets).reshape(-1, atoms.shape[1])

    def values(array):
        return None if array is None else np.concatenate([array] * len(shifts))

    def terms(table):
        return jostle.Terms(indices(table.atoms), values(table.parameters))

    per_atom = ("velocities", "masses", "charges", "types")
    return replace(
        system,
        **{name: values(getattr(system, name)) for name in per_atom},
        positions=(system.positions + shifts[:, None]).reshape(-1, 3),
        box=jostle.Box(system.box.vectors * np.array(copies)[:, None]),
        exclusions=indices(system.exclusions),
        bonded={kind: terms(table) for kind, table in system.bonded.items()},
        constraints=terms(system.constraints),
        rigid_waters=terms(system.rigid_waters),
        labels=None,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds run.mdp, topol.top and conf.gro")
    parser.add_argument("tilings", nargs="+", help="such as 2x2x1")
    options = parser.parse_args()
    logging.getLogger("jostle").setLevel(logging.ERROR)
    deck = jostle.load_deck(*engines.deck_files(options.folder))
    for tiling in options.tilings:
        system = tiled(deck.system, tuple(map(int, tiling.split("x"))))
        atoms, simulation = (
            len(system),
            accuracy.as_run(replace(deck, system=system), device="cuda"),
        )
        step = simulation.run(max(round(1e9 / atoms / 200), 3) * 200).us_per_step
        timings = simulation.timings()
        print(
            f"{atoms:,} atoms: {step:.1f} µs/step, {1000 * step / atoms:.3f} ns and "
            f"{timings.device_bytes / atoms:.0f} bytes an atom, {timings.slot_fill:.0%} slot fill"
        )
        print("   ", ", ".join(f"{name} {time:.1f}" for name, time in timings.phases.items()))


if __name__ == "__main__":
    main()

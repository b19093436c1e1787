"""Times a deck divided among the ranks that run this script, and counts what they exchange.

    mpiexec -n 16 python -m mpi4py benchmarks/domains.py FOLDER --device cpu

FOLDER holds run.mdp, topol.top and conf.gro. Without mpiexec it gives the time to compare with.
With --apart, each rank runs the whole deck, which shows how much the cores slow each other down.
"""

import argparse
import logging
import time
from pathlib import Path

import numpy as np

import engines
import jostle
from jostle.backends.binding import bind
from jostle.backends.ranks import world


def timed_searches(simulation, count):
    """Return the seconds a step, over whole intervals between searches."""
    engine = simulation._engine
    steps = count * engine.field.pairs.plan.search_interval
    began, end = time.perf_counter(), simulation.step + steps
    while simulation.step < end:
        engine.advance(end - simulation.step)
    return (time.perf_counter() - began) / steps


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, metavar="FOLDER")
    add("--device", default="cuda")
    add("--threads", type=int, default=1, help="for each rank")
    add("--settle", type=int, default=1, help="searches that first compile and balance the load")
    add("--searches", type=int, default=2, help="that are timed")
    add("--apart", action="store_true", help="give each rank an undivided copy")
    add("--phases", action="store_true", help="also time each phase on the first rank")
    options = parser.parse_args()
    logging.getLogger("jostle").setLevel(logging.ERROR)
    ranks = world()
    everyones = (lambda value: [value]) if ranks is None else ranks.allgather
    say = print if ranks is None or ranks.rank == 0 else lambda *_, **__: None

    deck = jostle.load_deck(*engines.deck_files(options.folder))
    before, (device, threads) = engines.resident_bytes(), bind(options.device, options.threads)
    settings = deck.system, deck.nonbonded, deck.dynamics
    sharing = None if options.apart else ranks
    simulation = jostle.Simulation(
        *settings, device=device, threads=threads, tune=True, ranks=sharing
    )
    simulation.energies()  # sizes the lists
    say(everyones(simulation.describe())[0], flush=True)  # so that all start together
    if options.settle:
        timed_searches(simulation, options.settle)
    own_times = [1e6 * timed_searches(simulation, 1) for _ in range(options.searches)]
    times = np.mean(everyones(own_times), axis=0)
    say(f"{np.mean(times):,.0f} µs/step; by search, {np.round(times).tolist()}", flush=True)
    on_gpu = simulation._engine.backend.memory_held()
    memory = everyones((engines.resident_bytes() - before if on_gpu is None else on_gpu) / 1e6)
    say(f"the engine's memory on a rank: mean {np.mean(memory):.0f} MB, most {max(memory):.0f}")
    if sharing is not None:
        counts = simulation._engine.traffic()
        for name in counts[0]:
            values = [each[name] for each in counts]
            say(f"{name} on a rank: mean {np.mean(values):,.0f}, most {max(values):,}")
    if options.phases:
        say({name: round(value) for name, value in simulation.timings().phases.items()})


if __name__ == "__main__":
    main()

"""Times forces on demand beside a simulation's step.

    python benchmarks/offload.py FOLDER [--device cpu]

FOLDER holds run.mdp, topol.top and conf.gro. The calls get successive steps of a real run, made
beforehand, so they pay for their prunes and searches.
"""

import argparse
import collections
import importlib.util
import logging
import os
import time
from pathlib import Path

import numpy as np

import jostle
from jostle.offload import validity

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX takes most of the GPU


def converter(library, device):
    """Return a function that puts a NumPy array on the device, as this library's."""
    module, (kind, _, index) = importlib.import_module(library), device.partition(":")
    if library == "torch":
        return lambda values: module.tensor(values, device=device)
    if library == "jax":
        return lambda values: module.device_put(values, module.devices(kind)[int(index or 0)])
    if library == "cupy":
        module.cuda.Device(int(index or 0)).use()
    return module.array


def microseconds(method, frames, laps, wait):
    """Time calls that go through the frames and back, so that no move is longer than a step's."""
    lap = frames + frames[-2:0:-1]
    for repeats in (1, laps):  # the first pass compiles and captures
        began = time.perf_counter()
        for positions in lap * repeats:
            method(positions)
        wait()
    return 1e6 * (time.perf_counter() - began) / (len(lap) * laps)


def by_upkeep(evaluator, frames):
    """Count the launches of each kind in some calls, and give the median µs of each."""
    engine, times = evaluator._engine, collections.defaultdict(list)
    attempt = engine._attempt

    def timed(upkeep, *arguments):
        began = time.perf_counter()
        reading = attempt(upkeep, *arguments)
        engine.backend.wait()
        times[upkeep.name.lower()].append(1e6 * (time.perf_counter() - began))
        return reading

    engine._attempt = timed
    for positions in frames:
        evaluator.forces(positions)
    del engine._attempt
    return ", ".join(f"{len(each)} × {name} {np.median(each):,.0f}" for name, each in times.items())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, metavar="FOLDER")
    add("--device", default="cuda")
    add("--threads", type=int)
    add("--frames", type=int, help="by default 200 on a GPU, and 30 on the CPU")
    add("--libraries", nargs="+", default=["cupy", "numpy", "torch", "jax"])
    add("--margins", nargs="*", default=[], metavar="OUTER,INNER", help="others to try, in nm")
    options = parser.parse_args()
    logging.getLogger("jostle").setLevel(logging.ERROR)
    on_cpu = options.device == "cpu"
    steps, laps, count = (100, 1, 30) if on_cpu else (4000, 5, 200)

    deck = jostle.load_deck(*(options.folder / n for n in ("run.mdp", "topol.top", "conf.gro")))
    where = {"device": options.device, "threads": options.threads, "tune": True}
    with jostle.Simulation(deck.system, deck.nonbonded, deck.dynamics, **where) as simulation:
        step, frames = simulation.run(steps).us_per_step, []
        print(
            f"{simulation.describe()['device']}: {len(deck.system):,} atoms, {step:,.1f} µs a step"
        )
        for _ in range(options.frames or count):
            simulation.run(1)
            frames.append(simulation.positions)

    wait = (lambda: None) if on_cpu else importlib.import_module("cupy").cuda.Device().synchronize

    def report(label, method, given):
        call = microseconds(method, given, laps, wait)
        print(f"{label:<34}{call:>12,.1f} µs {call / step:6.2f} steps", flush=True)

    libraries = [name for name in options.libraries if importlib.util.find_spec(name)]
    libraries = [name for name in libraries if not (on_cpu and name == "cupy")]
    with jostle.Evaluator(deck.system, deck.nonbonded, **where) as evaluator:
        for library in libraries:
            convert = converter(library, options.device)
            given = [convert(frame.astype(np.float32)) for frame in frames]
            report(f"forces, {library}", evaluator.forces, given)
            report(f"evaluate, {library}", evaluator.evaluate, given)
            if library == libraries[0]:
                first = given
                report("  forces, waiting for each", lambda x: (evaluator.forces(x), wait()), given)
                report("  forces, float64", evaluator.forces, [*map(convert, frames)])
                report("  forces, with no move", evaluator.forces, given[:1] * len(given))
                print(f"  µs of {len(given)} calls' launches: {by_upkeep(evaluator, given)}")
    for margins in options.margins:
        validity._OUTER_MARGIN, validity._INNER_MARGIN = map(float, margins.split(","))
        with jostle.Evaluator(deck.system, deck.nonbonded, **where) as evaluator:
            report(f"forces, margins {margins}", evaluator.forces, first)
            report("  waiting for each", lambda x, e=evaluator: (e.forces(x), wait()), first)
            print(f"  µs of {len(first)} calls' launches: {by_upkeep(evaluator, first)}")


if __name__ == "__main__":
    main()

"""Compares the variance of water's volume under C-rescale with the slope of its mean.

In the isobaric ensemble, var(V) = −kT d⟨V⟩/dP. Each process runs 216 rigid waters at one of three
pressures, with the barostat's default interval.
"""

import argparse
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

import jostle
import systems
from ensembles import BAR, BOLTZMANN

TEMPERATURE, PRESSURE_STEP, BLOCK_COUNT = 300, 600, 10


def sample_volumes(seed, pressure, options):
    """Return a run's volumes, in blocks."""
    physics = jostle.Nonbonded(
        jostle.LennardJones(0.8, modifier="force-switch", switch_distance=0.6), jostle.PME(0.8)
    )
    dynamics = jostle.Dynamics(
        thermostat=jostle.VelocityRescale(TEMPERATURE, 0.1),
        barostat=jostle.CellRescale(pressure, options.coupling_time),
        energy_interval=50,
        seed=seed,
    )
    simulation = jostle.Simulation(
        systems.water(), physics, dynamics, device=options.device, threads=1, tune=True
    )
    simulation.run(10_000)
    runs = (simulation.run(options.steps // BLOCK_COUNT) for _ in range(BLOCK_COUNT))
    return np.array([[each.volume for each in run.energies[1:]] for run in runs])


def compute_mean(values):
    """Return the mean of independent values, and its relative standard error."""
    return np.mean(values), np.std(values, ddof=1) / np.sqrt(len(values)) / np.mean(values)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", type=int, default=max(os.cpu_count(), 3))
    parser.add_argument("--steps", type=int, default=1_000_000, help="of each process")
    parser.add_argument("--coupling-time", type=float, default=0.5, help="in ps")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    signs = np.resize([-1, 0, 1, 0], options.processes)
    with ProcessPoolExecutor(len(signs), multiprocessing.get_context("spawn")) as pool:
        pressures = (1.0 + PRESSURE_STEP * signs).tolist()
        runs = np.array(
            list(pool.map(sample_volumes, range(len(signs)), pressures, [options] * len(signs)))
        )
    # Simpson's rule integrates the variance over the pressure.
    variance = variance_error = 0
    for sign, weight in ((-1, 1 / 6), (0, 4 / 6), (1, 1 / 6)):
        blocks = np.concatenate(runs[signs == sign])
        mean, error = compute_mean(((blocks - blocks.mean()) ** 2).mean(axis=1))
        variance += weight * mean
        variance_error = np.hypot(variance_error, weight * mean * error)
    (low, low_error), (high, high_error) = (
        compute_mean(runs[signs == sign].mean(axis=2).ravel()) for sign in (-1, 1)
    )
    expected = BOLTZMANN * TEMPERATURE * BAR * (low - high) / (2 * PRESSURE_STEP)
    slope_error = np.hypot(low * low_error, high * high_error) / (low - high)
    error = np.hypot(variance_error / variance, slope_error)
    print(f"variance / (−kT d⟨V⟩/dP) = {variance / expected:.3f} ± {error:.3f}")


if __name__ == "__main__":
    main()

"""A model, not a measurement, of a divided step on 8 to 64 GPUs. docs/parallel.md explains it."""

import numpy as np

from jostle.parallel.cuts import Cuts

TILE_ATOMS, TILE_EDGE = 23_558, 6.223
# Measured: the list's radius plus an atom's arm, the tuned mesh, and one H200's time for an atom.
REACH, SPACING, EXTRA_ROWS, SECONDS_PER_ATOM = 1.25, 0.173, 9, 1.0e-9
# Assumed: the cost of ragged edges, a rank's link in bytes a second, and the host's part of a step.
RAGGED, BANDWIDTH, FIXED_SECONDS = 1.1, 25e9, 1.0e-3


def traffic(tiles, ranks):
    """Return a rank's halo atoms, and the bytes that it sends for the halo and for the mesh."""
    edges, atoms = TILE_EDGE * np.array(tiles), TILE_ATOMS * np.prod(tiles)
    points = np.random.default_rng(1).random((200_000, 3))
    block = np.diff(Cuts(points, edges, ranks).blocks, axis=1)[:, 0].mean(axis=0) * edges
    around = np.minimum(block + 2 * REACH, edges).prod() - block.prod()
    halo = atoms * around / edges.prod() / 2
    grid = edges / SPACING
    touched = np.minimum(block[:2] / SPACING + EXTRA_ROWS, grid[:2]).prod() * grid[2]
    return halo, 40 * halo, 8 * (touched + grid.prod() / ranks) * (1 - 1 / ranks)


def main():
    print("| Atoms | GPUs | Halo atoms | Halo, MB | Mesh, MB | µs a step | Gain over one GPU |")
    print("|---|---|---|---|---|---|---|")
    for tiles in ((4, 4, 3), (8, 8, 8)):
        atoms = TILE_ATOMS * np.prod(tiles)
        for ranks in (8, 16, 32, 64):
            halo, for_halo, for_mesh = traffic(tiles, ranks)
            alone = SECONDS_PER_ATOM * atoms
            step = RAGGED * alone / ranks + (for_halo + for_mesh) / BANDWIDTH + FIXED_SECONDS
            print(
                f"| {atoms:,} | {ranks} | {round(halo, -3):,.0f} | {for_halo / 1e6:.1f} | "
                f"{for_mesh / 1e6:.1f} | {round(1e6 * step, -2):,.0f} | {alone / step:.1f} |"
            )


if __name__ == "__main__":
    main()

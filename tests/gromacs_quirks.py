"""Works around two errors in the forces that double-precision GROMACS 2022.5 stored for the cases.

Its AVX2 kernel reads the Ewald correction from a linearly interpolated table, which is off by up
to 4e-7 of the total force. And with rigid water and no list buffer, it misses a few dozen pairs
just inside the cutoff.
"""

import itertools

import numpy as np
from scipy.spatial import KDTree
from scipy.special import erf

from gromacs_runs import gmx
from reference import COULOMB, summed_by_atom


def _pairs_within(system, radius):
    fractions = system.positions @ np.linalg.inv(system.box.vectors) % 1
    positions, found = fractions @ system.box.vectors, []
    tree = KDTree(positions)
    for cell in itertools.product((-1, 0, 1), repeat=3):
        moved = positions + cell @ system.box.vectors
        pairs = tree.sparse_distance_matrix(KDTree(moved), radius, output_type="ndarray")
        pairs = pairs[pairs["v"] > 0]
        found.append((pairs["i"], pairs["j"], positions[pairs["i"]] - moved[pairs["j"]]))
    return map(np.concatenate, zip(*found, strict=True))


def without_table_error(forces, system, coulomb):
    """Return stored `forces` with the error of the Ewald table taken out."""
    if coulomb["method"] != "pme":
        return forces
    beta = coulomb["ewald_alpha_per_nm"]
    first, second, separations = _pairs_within(system, coulomb["cutoff_nm"])
    r = np.linalg.norm(separations, axis=1)

    def tabulated(x):
        return erf(beta * x) / x**2 - 2 * beta / np.sqrt(np.pi) * np.exp(-((beta * x) ** 2)) / x

    # The spacing that its log reports. The table's values make each interval's mean error zero.
    spacing = np.sqrt(24 * np.finfo(np.float32).eps.item() / (1.0522 * beta))
    place = r / spacing % 1
    curvature = tabulated(r + spacing) - 2 * tabulated(r) + tabulated(r - spacing)
    error = curvature * (place * (1 - place) / 2 - 1 / 12)
    strengths = COULOMB * system.charges[first] * system.charges[second] * error / r
    return forces + summed_by_atom(first, strengths[:, None] * separations, len(system))


def rerun_exactly(deck, topology, coordinates, count):
    """Return the forces from `gmx_d` with its analytical Ewald kernel and a buffered list."""
    folder = deck.parent
    lines = [line for line in deck.read_text().splitlines() if not line.startswith("rlist")]
    (folder / "buffered.mdp").write_text("\n".join([*lines, "rlist = 1.5\n"]))
    gmx(folder, "grompp", "-f", "buffered.mdp", "-p", topology, "-c", coordinates, "-maxwarn", 2)
    gmx(folder, "mdrun", "-nt", 1, "-notunepme", "-o", "first.trr")
    # That frame has the virtual sites rebuilt.
    gmx(folder, "mdrun", "-nt", 1, "-notunepme", "-rerun", "first.trr")
    trajectory = (folder / "traj.trr").read_bytes()
    return np.frombuffer(trajectory[-24 * count :], ">f8").reshape(count, 3)

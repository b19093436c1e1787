"""Small, seeded systems that need no files."""

import itertools
from dataclasses import replace

import numpy as np

from jostle import Box, LennardJonesTable, System, Terms

SKEWED = np.array([[1.0, 0.0, 0.0], [0.21, 1.04, 0.0], [-0.33, 0.27, 0.96]])


def lattice(count, vectors, generator, jitter=0.1):
    """Spread `count` points through a cell, none close to another."""
    side = int(np.ceil(count ** (1 / 3) - 1e-9))
    points = np.array(list(itertools.product(range(side), repeat=3)), float)
    points = generator.permutation(points)[:count] + generator.uniform(-jitter, jitter, (count, 3))
    return points / side @ vectors


def argon(count=256, edge=2.4, temperature=120.0, seed=1):
    box = Box([edge] * 3)
    return System(
        positions=lattice(count, box.vectors, np.random.default_rng(seed), 0.03),
        masses=np.full(count, 39.948),
        charges=np.zeros(count),
        types=np.zeros(count, int),
        lennard_jones=LennardJonesTable.mixed(0.34, 0.996),
        box=box,
    ).with_temperature(temperature, seed)


def argon_crystal(vectors, temperature):
    """Four face-centred cells along each vector."""
    basis = np.array([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]]) / 2
    sites = (np.indices((4, 4, 4)).reshape(3, -1).T[:, None] + basis).reshape(-1, 3) / 4
    return replace(argon(temperature=temperature), positions=sites @ vectors, box=Box(vectors))


def water(count=216, shape=None, seed=1):
    """Rigid SPC/E water at about its density, on a lattice, at 300 K."""
    generator = np.random.default_rng(seed)
    vectors = (np.eye(3) if shape is None else shape) * (count / 33.0) ** (1 / 3)
    molecule = np.array([[0, 0, 0], [0.081649, 0.057736, 0], [-0.081649, 0.057736, 0]])
    turns = np.linalg.qr(generator.normal(size=(count, 3, 3)))[0]
    positions = lattice(count, vectors, generator, 0.01)[:, None] + molecule @ turns
    atoms = np.arange(3 * count).reshape(-1, 3)
    return System(
        positions=positions.reshape(-1, 3),
        masses=np.tile([15.9994, 1.008, 1.008], count),
        charges=np.tile([-0.8476, 0.4238, 0.4238], count),
        types=np.tile([0, 1, 1], count),
        lennard_jones=LennardJonesTable.mixed([0.316557, 0], [0.650194, 0]),
        box=Box(vectors),
        exclusions=atoms[:, [[0, 1], [0, 2], [1, 2]]].reshape(-1, 2),
        rigid_waters=Terms(atoms, np.tile([0.1, 0.163298], (count, 1))),
    ).with_temperature(300, seed)


def flexible_water(count=216):
    """The same water, with harmonic bonds and angles."""
    rigid = water(count)
    atoms = rigid.rigid_waters.atoms
    bonds = Terms(atoms[:, [0, 1, 0, 2]].reshape(-1, 2), np.tile([0.1, 345e3], (2 * count, 1)))
    angles = Terms(atoms[:, [1, 0, 2]], np.tile([np.radians(109.47), 383.0], (count, 1)))
    return replace(rigid, rigid_waters=Terms.empty(3, 2), bonded={"bond": bonds, "angle": angles})


def chains(count=27, seed=1, mixing="lorentz-berthelot", every_kind=False):
    """Five-atom chains in a skewed cell, with a net charge and the usual bonded terms, or all."""
    generator = np.random.default_rng(seed)
    vectors = SKEWED * 0.8 * count ** (1 / 3)
    shape = np.array([[0, 0, 0], [1, 1, 0], [2, 0.2, 0.5], [2.6, 0.9, 1.6], [2.2, 2.3, 1.7]]) * 0.1
    turns = np.linalg.qr(generator.normal(size=(count, 3, 3)))[0]
    positions = (shape - shape.mean(0)) @ turns + generator.normal(0, 0.008, (count, 5, 3))
    positions += lattice(count, vectors, generator, 0.02)[:, None]
    atoms = np.arange(5 * count).reshape(-1, 5)

    def terms(members, *typical):
        rows = atoms[:, members].reshape(-1, len(members[0]))
        return Terms(
            rows, np.array(typical) * generator.uniform(0.9, 1.1, (len(rows), len(typical)))
        )

    def periodic(members):
        found = terms(members, 0.7, 4.0, 1)
        multiplicities = generator.integers(1, 5, len(found))
        return Terms(found.atoms, np.column_stack([found.parameters[:, :2], multiplicities]))

    def rarer_terms():
        return {
            "quartic_bond": terms([[0, 1]], 0.14, 1e5),
            "morse_bond": terms([[1, 2]], 0.14, 100, 10),
            "spring": terms([[0, 4]], 0.3, 500),
            "distance_restraint": terms([[0, 1], [0, 2], [0, 3], [0, 4]], 0.16, 0.25, 0.33, 800),
            "cosine_angle": terms([[0, 1, 2]], 2.0, 100),
            "restricted_angle": terms([[1, 2, 3]], 2.0, 30),
            "harmonic_dihedral": terms([[0, 1, 2, 3]], -2.5, 3),
            "restricted_dihedral": terms([[0, 1, 2, 3]], 1.2, 0.5),
            "bending_torsion": terms([[0, 1, 2, 3]], 2, -3, 1, 4, -1),
            "dihedral_restraint": terms([[0, 1, 2, 3], [1, 2, 3, 4]], 2.6, 0.3, 10),
        }

    table = LennardJonesTable.mixed(
        [0.3, 0.22, 0.0],
        [0.4, 0.15, 0.0],
        "geometric" if mixing == "geometric" else "lorentz-berthelot",
    )
    if mixing == "table":
        table = replace(table, c12=table.c12 * [[1, 1.3, 1], [1.3, 1, 1], [1, 1, 1]])
    near = [[a, b] for a in range(5) for b in range(a + 1, min(a + 4, 5))]
    return System(
        positions=positions.reshape(-1, 3),
        masses=np.tile([3.0, 12.0, 14.0, 12.0, 16.0], count),
        charges=np.tile([0.3, -0.4, 0.25, 0.2, -0.33], count),
        types=np.tile([2, 0, 1, 0, 1], count),
        lennard_jones=table,
        box=Box(vectors),
        exclusions=atoms[:, near].reshape(-1, 2),
        bonded={
            "bond": terms([[0, 1], [1, 2], [2, 3], [3, 4]], 0.14, 2e4),
            "angle": terms([[0, 1, 2], [1, 2, 3], [2, 3, 4]], 1.8, 300),
            "urey_bradley": terms([[0, 2]], 0.21, 3e3),
            "dihedral": periodic([[0, 1, 2, 3], [1, 2, 3, 4]]),
            "improper_periodic": periodic([[0, 2, 1, 3]]),
            "ryckaert_bellemans": terms([[1, 2, 3, 4]], 2, -3, 1, 4, -1, 0.5),
            "improper": terms([[1, 2, 3, 4]], 0.4, 3),
            "cmap": Terms(atoms, generator.integers(0, 2, (count, 1))),
            "pair_14": terms([[0, 3], [1, 4]], 1e-4, 1e-8, 0.05),
        }
        | (rarer_terms() if every_kind else {}),
        cmaps=(generator.normal(size=(8, 8)), generator.normal(size=(6, 6))),
    )


def stars(seed=1):
    """Neutral, rigid-armed molecules with 0 to 4 hydrogens, in a scrambled atom order."""
    generator = np.random.default_rng(seed)
    corners = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]) * 0.11 / np.sqrt(3)
    box = Box([2.2] * 3)
    positions, types, bonds, angles, exclusions = [], [], [], [], []
    for number, centre in enumerate(lattice(125, box.vectors, generator, 0.02)):
        first, arms = len(positions), number % 5
        members = range(first + 1, first + 1 + arms)
        positions += [centre, *(centre + corners[:arms])]
        types += [0] + [1] * arms
        bonds += [(first, member) for member in members]
        angles += [(a, first, b) for a, b in itertools.combinations(members, 2)]
        exclusions += itertools.combinations([first, *members], 2)
    order = generator.permutation(len(positions))
    place, types = np.argsort(order), np.array(types)[order]
    system = System(
        positions=np.array(positions)[order],
        masses=np.array([12.0, 1.008])[types],
        charges=np.zeros(len(types)),
        types=types,
        lennard_jones=LennardJonesTable.mixed([0.35, 0.2], [0.6, 0.1]),
        box=box,
        exclusions=place[exclusions],
        bonded={
            "bond": Terms(place[bonds], np.tile([0.11, 3e5], (len(bonds), 1))),
            "angle": Terms(place[angles], np.tile([1.91, 300], (len(angles), 1))),
        },
    )
    return system.with_rigid_hydrogen_bonds().with_temperature(300, seed)


def strained(system, strain):
    """Deform the positions and the box together, about the box's origin."""
    deformation, box = np.eye(3) + strain, system.box
    origin = 0 if box is None else box.origin
    return replace(
        system,
        positions=(system.positions - origin) @ deformation + origin,
        box=box and Box(box.vectors @ deformation, origin=box.origin),
    )


def gentle(count=27, temperature=100.0):
    """Chains that can be run as they stand, for the 0.1 ps before a bare charge finds a partner."""
    system = chains(count)
    bonded = {kind: system.bonded[kind] for kind in ("bond", "angle", "pair_14")}
    return replace(system, bonded=bonded).with_temperature(temperature, 1)


# kind: rows of (the site and its parents within a chain, its parameters). Sites are 5 to 11.
SITES = {
    "average": [
        ([5, 0], [0.2]),
        ([5, 2], [0.5]),
        ([5, 4], [0.3]),
        ([11, 6], [0.6]),
        ([11, 9], [0.4]),
    ],
    "along_line": [([6, 1, 0], [-0.05])],
    "in_plane": [([7, 2, 1, 3], [0.4, -0.06])],
    "at_angle": [([8, 3, 2, 1], [2.0, 0.07])],
    "out_of_plane": [([9, 1, 2, 3], [0.2, -0.1, 3.0])],
    "along_normal": [([10, 2, 1, 3, 4], [0.9, 1.1, 0.05])],
}


def with_sites():
    """Chains with a charged site of each kind, and one built on two of those."""
    chains = gentle()
    atoms = np.hstack([np.arange(135).reshape(-1, 5), 135 + np.arange(27 * 7).reshape(-1, 7)])

    def table(rows):
        members, parameters = zip(*rows, strict=True)
        return Terms(atoms[:, members].reshape(-1, len(members[0])), np.tile(parameters, (27, 1)))

    def padded(values, extra):
        return np.concatenate([values, np.broadcast_to(extra, (27 * 7, *values.shape[1:]))])

    return replace(
        chains,
        positions=padded(chains.positions, 0),
        velocities=padded(chains.velocities, 0),
        masses=padded(chains.masses, 0),
        charges=padded(chains.charges, np.tile([0.1, -0.1, 0.1, -0.1, 0.1, -0.05, -0.05], 27)),
        types=padded(chains.types, 2),
        exclusions=atoms[:, np.transpose(np.triu_indices(12, 1))].reshape(-1, 2),
        virtual_sites={kind: table(rows) for kind, rows in SITES.items()},
    ), atoms


def replace_row(system, name, index, value):
    """Return a copy of `system` in which `index` of the array `name` is `value`."""
    array = getattr(system, name).copy()
    array[index] = value
    return replace(system, **{name: array})

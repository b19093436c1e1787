"""Constraint groups, which set the order that atoms are stored in.

A group is a rigid water, or a star: one centre with up to four constrained satellites. A free
atom is a star of one. One thread moves a whole group, so groups are stored whole, kind by kind.
Constraints of any other shape form networks, whose atoms come next. Virtual sites come last.

Drude particles end the stars of one. In dynamics, each is moved by its parent's thread instead.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csgraph

from jostle.dynamics.patches import adjacency
from jostle.model.arrays import Floats, Integers
from jostle.model.box import Box
from jostle.model.errors import InputError
from jostle.model.system import System
from jostle.model.terms import Terms, site_depths, site_parents

# The atoms in each kind of group, in storage order: waters, then stars.
GROUP_SIZES = (3, 1, 2, 3, 4, 5)


@dataclass(frozen=True, eq=False)
class Groups:
    """The groups of a system.

    Attributes:
        order: for each place in storage, the atom's index in the system.
        counts: the number of groups of each kind.
        lengths: in storage order, each satellite's distance from its centre.
        water_shapes: the distinct rows of O-H distance, H-H distance and the two masses.
        water_kinds: each water's row in `water_shapes`.
        moves: in storage order, false for a fixed atom or a virtual site.
        networks: the constraints that are in no group, between places in storage.
        oscillators: the places of each Drude particle's parent and of itself, if it moves.
    """

    order: Integers
    counts: Integers
    lengths: Floats
    water_shapes: Floats
    water_kinds: Integers
    moves: Integers
    networks: Terms
    oscillators: Integers

    @property
    def leading_counts(self) -> Integers:
        """The `counts` without the Drude particles."""
        return np.asarray(self.counts - len(self.oscillators) * np.equal(GROUP_SIZES, 1))

    @property
    def sizes(self) -> Integers:
        """The size of each group, in storage order. Each atom outside the groups counts as one."""
        others = len(self.order) - self.counts @ GROUP_SIZES
        return np.repeat(np.append(GROUP_SIZES, 1), np.append(self.counts, [others]))

    @property
    def starts(self) -> Integers:
        """The place of each of those groups' first atom."""
        sizes = self.sizes
        return np.asarray(np.cumsum(sizes) - sizes)

    @property
    def network_atoms(self) -> range:
        """The places of the atoms in networks, if there are any."""
        return range(int(self.networks.atoms.min()), int(self.networks.atoms.max()) + 1)

    @property
    def constraint_count(self) -> int:
        """The degrees of freedom that the constraints remove."""
        return int(self.counts @ (3, 0, 1, 2, 3, 4)) + len(self.networks)

    @property
    def moving_bodies(self) -> int:
        """How many bodies a barostat moves: the groups, and a third of the networks' freedom."""
        groups, is_free = self.counts.sum(), np.minimum.reduceat(self.moves, self.starts)
        in_networks = is_free[groups:].sum() - len(self.networks) / 3
        return max(round(is_free[:groups].sum() - len(self.oscillators) + in_networks), 1)

    def freedom_by_atom(self) -> Floats:
        """Return each stored atom's thermal freedom. Moving ends share a constraint's loss."""
        leaders, waters = np.repeat(self.starts, self.sizes), 3 * self.counts[0]
        satellites = np.flatnonzero(self.lengths)
        ends = np.vstack([np.column_stack([leaders[satellites], satellites]), self.networks.atoms])
        shares = self.moves[ends] / self.moves[ends].sum(axis=1, keepdims=True)
        freedom = 3.0 * self.moves - np.bincount(ends.ravel(), shares.ravel(), len(leaders))
        freedom[:waters] -= 1
        freedom[self.oscillators[:, 1]] = 0
        return np.asarray(freedom)

    def made_whole(self, positions: Floats, box: Box | None) -> Floats:
        """Return stored `positions` with each atom at the image nearest to its group's first."""
        if box is None:
            return positions
        leaders = np.repeat(self.starts, self.sizes)
        leaders[self.oscillators[:, 1]] = self.oscillators[:, 0]
        offsets = positions - positions[leaders]
        far = np.flatnonzero(np.abs(offsets).max(axis=1) > np.diag(box.vectors).min() / 2)
        whole = positions.copy()
        shifts = box.nearest_image(offsets[far]) - offsets[far]
        whole[far] += shifts
        return whole

    def masses_and_arms(self, stored: System) -> tuple[Floats, Floats, Floats]:
        """Return each atom's mass, its group's, and its distance from the group's centre of mass.

        An atom of a network is taken to be tied to its heaviest partner alone, which overstates
        its motion. A virtual site is taken to wander as its lightest parent does, and a Drude
        particle as its own.
        """
        sizes, masses = self.sizes, np.where(stored.masses > 0, stored.masses, np.inf)
        starts, weights = self.starts, np.where(stored.masses > 0, masses, 1)
        totals = np.add.reduceat(weights, starts)
        moments = stored.positions * weights[:, None]
        centres = np.add.reduceat(moments, starts)
        offsets = stored.positions - np.repeat(centres / totals[:, None], sizes, axis=0)
        traits = masses, np.repeat(totals, sizes), np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
        ends = np.vstack([self.networks.atoms, self.networks.atoms[:, ::-1]])
        by_mass = np.argsort(masses[ends[:, 1]], kind="stable")
        (atoms, partners), lengths = ends[by_mass].T, np.tile(self.networks.parameters[:, 0], 2)
        traits[1][atoms] = masses[atoms] + masses[partners]  # the last of each atom's rows wins
        traits[2][atoms] = lengths[by_mass] * masses[partners] / traits[1][atoms]
        for trait in traits:
            trait[self.oscillators[:, 1]] = trait[self.oscillators[:, 0]]
        links = site_parents(stored.virtual_sites)
        for _ in range(site_depths(stored.virtual_sites, len(stored)).max() if len(links) else 0):
            parent_masses = masses[links[:, 1]]
            heaviest_first = np.argsort(-parent_masses, kind="stable")
            sites, parents = links[heaviest_first].T
            for trait in traits:
                trait[sites] = trait[parents]  # the last of each site's rows wins
        return traits


def find_groups(system: System) -> Groups:
    """Split a system into groups and networks."""
    is_site, moves = system.masses == 0, system.masses > 0
    if system.fixed is not None:
        moves[system.fixed.atoms] = False
    system = _with_plain_waters(system, moves)
    waters, constraints = system.rigid_waters.atoms, _distinct_constraints(system)
    in_network = _in_networks(constraints.atoms, len(system))
    networks = constraints.select(in_network[constraints.atoms[:, 0]])
    pairs = np.empty((0, 2), np.int64) if system.drude is None else system.drude.pairs
    parents, particles = pairs[moves[pairs[:, 1]]].T
    centres, satellites, lengths = _stars(
        constraints.select(~in_network[constraints.atoms[:, 0]]), parents
    )
    followers = np.concatenate([satellites, waters[:, 1:].ravel(), networks.atoms.ravel()])
    for atom in parents[np.isin(parents, followers)][:1]:
        raise InputError(
            f"The constraints on {system.describe_atom(atom)}, which has a Drude particle, are not "
            "supported.",
            "Constrain only bonds to hydrogens without Drude particles, and fix waters whole.",
        )

    leader, in_star = np.arange(len(system)), ~(is_site | in_network)
    leader[satellites], in_star[waters] = centres, False
    is_satellite = leader != np.arange(len(system))
    satellite_counts, stars = np.bincount(centres, minlength=len(system)), np.flatnonzero(in_star)
    keys = is_satellite[stars], leader[stars], np.isin(stars, particles)
    ranks = np.lexsort((*keys, satellite_counts[leader[stars]]))
    order = np.concatenate(
        [waters.ravel(), stars[ranks], np.flatnonzero(in_network), np.flatnonzero(is_site)]
    )
    kinds = np.bincount(satellite_counts[in_star & ~is_satellite], minlength=GROUP_SIZES[-1])
    length_of, place = np.zeros(len(system)), np.empty_like(order)
    length_of[satellites], place[order] = lengths, np.arange(len(order))
    return Groups(
        order,
        np.append([len(waters)], kinds),
        length_of[order],
        *_water_shapes(system),
        moves[order],
        Terms(place[networks.atoms], networks.parameters),
        place[np.column_stack([parents, particles])],
    )


def _with_plain_waters(system: System, moves: Integers) -> System:
    """Turn each water that is held or tied to anything into constraints.

    Those between fixed atoms are dropped.
    """
    waters = system.rigid_waters
    named = np.append(waters.atoms, system.constraints.atoms)
    is_plain = (moves & (np.bincount(named, minlength=len(system)) == 1))[waters.atoms].all(axis=1)
    held = waters.select(~is_plain)
    sides = [([0, 1], [0]), ([0, 2], [0]), ([1, 2], [1])]
    parts = [Terms(held.atoms[:, ends], held.parameters[:, length]) for ends, length in sides]
    constraints = Terms.joined([system.constraints, *parts])
    is_needed = moves[constraints.atoms].any(axis=1)
    if is_plain.all() and is_needed.all():
        return system
    return replace(
        system, constraints=constraints.select(is_needed), rigid_waters=waters.select(is_plain)
    )


def _distinct_constraints(system: System) -> Terms:
    """Return the constraints in order of their atoms, each once."""
    rows = np.column_stack([np.sort(system.constraints.atoms), system.constraints.parameters])
    rows = np.unique(rows, axis=0)
    pairs, lengths = rows[:, :2].astype(np.int64), rows[:, 2]
    if (lengths <= 0).any():
        atom = system.describe_atom(int(pairs[lengths.argmin(), 0]))
        raise InputError(f"A constraint on {atom} has no length.")
    for row in np.flatnonzero((pairs[1:] == pairs[:-1]).all(axis=1)):
        first, second = (system.describe_atom(int(atom)) for atom in pairs[row])
        raise InputError(
            f"The distance from {first} to {second} is constrained to both {lengths[row]} and "
            f"{lengths[row + 1]} nm.",
            "Remove one of the two constraints.",
        )
    return Terms(pairs, rows[:, 2:])


def _in_networks(pairs: Integers, atom_count: int) -> Integers:
    """Flag the atoms that constraints join into anything but a star."""
    labels = csgraph.connected_components(adjacency(pairs, atom_count), directed=False)[1]
    sizes, degrees = np.bincount(labels), np.bincount(pairs.ravel(), minlength=atom_count)
    is_tree = np.bincount(labels, degrees) == 2 * (sizes - 1)
    has_centre = np.bincount(labels, degrees == sizes[labels] - 1) > 0
    return np.asarray(~(is_tree & has_centre & (sizes <= GROUP_SIZES[-1]))[labels])


def _stars(constraints: Terms, preferred: Integers) -> tuple[Integers, Integers, Floats]:
    """Return each constraint's centre, satellite and length. A tie goes to a `preferred` atom."""
    (first, second), lengths = constraints.atoms.T, constraints.parameters[:, 0]
    degrees = np.bincount(constraints.atoms.ravel())
    swap = degrees[second] + np.isin(second, preferred) > degrees[first]
    return np.where(swap, second, first), np.where(swap, first, second), lengths


def _water_shapes(system: System) -> tuple[Floats, Integers]:
    waters = system.rigid_waters
    masses, (side, base) = system.masses[waters.atoms], waters.parameters.T
    wrong = (masses[:, 1] != masses[:, 2]) | (base <= 0) | (base >= 2 * side)
    if wrong.any():
        atom = system.describe_atom(int(waters.atoms[wrong.argmax(), 0]))
        raise InputError(
            f"The rigid water of {atom} is not a symmetric triangle.",
            "Give its hydrogens equal masses, and an H-H distance below twice the O-H distance.",
        )
    rows = np.column_stack([side, base, masses[:, :2]])
    changes = np.diff(rows, axis=0, prepend=-1).any(axis=1)  # waters come in long equal runs
    shapes, kinds = np.unique(rows[changes], axis=0, return_inverse=True)
    return shapes, kinds.ravel()[np.cumsum(changes) - 1]

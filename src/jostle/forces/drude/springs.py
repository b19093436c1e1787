"""A system's Drude springs and Thole pairs, as listed terms."""

import math

import numpy as np

from jostle.forces.listed.kernel import ListedTerms
from jostle.model.arrays import Floats, Integers
from jostle.model.drude import DrudeParticles
from jostle.model.system import System
from jostle.model.terms import Terms
from jostle.physics import drude as energies


def drude_terms(system: System, charges: Floats) -> list[ListedTerms]:
    """Return the terms. Products of `charges` include Coulomb's constant."""
    drude = system.drude
    if drude is None:
        return []
    atoms = drude.anisotropy.atoms
    particles = drude.particles[oscillator_of(drude, len(system))[atoms[:, 0]]]
    axes = Terms(np.column_stack([particles, atoms]), drude.anisotropy.parameters)
    return [
        _springs(drude),
        ListedTerms("AxialStretch", energies.anisotropy, ("drude_anisotropy",), axes),
        ListedTerms("Distance", energies.thole, ("thole",), _thole_pairs(system, drude, charges)),
    ]


def oscillator_of(drude: DrudeParticles, atom_count: int) -> Integers:
    """Return each parent's place among the oscillators, and −1 for any other atom."""
    places = np.full(atom_count, -1)
    places[drude.parents] = np.arange(len(drude))
    return places


def excluded_oscillators(system: System, drude: DrudeParticles) -> Integers:
    """Return the pairs of oscillators whose parents exclude each other, and are no 1-4 pair."""
    places = oscillator_of(drude, len(system))

    def codes(atoms: Integers) -> Integers:
        low, high = np.sort(places[atoms], axis=1).T
        return np.asarray((low * len(drude) + high)[(low >= 0) & (low < high)])

    pairs_14 = system.bonded.get("pair_14", Terms.empty(2, 3)).atoms
    whole = np.setdiff1d(codes(system.exclusions), codes(pairs_14))
    return np.column_stack(np.divmod(whole, len(drude)))


def _springs(drude: DrudeParticles) -> ListedTerms:
    is_soft = drude.wall_stiffness is not None and drude.wall < math.inf
    wall = [drude.wall, drude.wall_stiffness or 0] * is_soft
    terms = Terms(drude.pairs, np.column_stack(np.broadcast_arrays(drude.stiffness, *wall)))
    energy = energies.restrained_spring if is_soft else energies.spring
    return ListedTerms("Distance", energy, ("drude_spring",), terms)


def _thole_pairs(system: System, drude: DrudeParticles, charges: Floats) -> Terms:
    """Return four terms between each two dipoles. A parent has minus its particle's charge."""
    pairs, ends = excluded_oscillators(system, drude), drude.pairs
    pairs = pairs[np.asarray(drude.tholes)[pairs].any(axis=1)]  # the rest have no energy
    tholes, volumes = np.asarray(drude.tholes)[pairs], np.asarray(drude.polarizabilities)[pairs]
    rates = energies.screening_rate(tholes.sum(axis=1), *volumes.T)
    products = charges[drude.particles][pairs].prod(axis=1)
    return Terms.joined(
        [
            Terms(ends[pairs, sides], np.column_stack([sign * products, rates]))
            for sides, sign in (((0, 0), 1), ((0, 1), -1), ((1, 0), -1), ((1, 1), 1))
        ]
    )

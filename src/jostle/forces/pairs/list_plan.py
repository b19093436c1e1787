"""Chooses the pair list's radii and intervals: the cheapest that keep within the tolerances.

A pair is missed when it starts beyond the list and comes within the cutoff while the list is in
use. Displacements are taken as Gaussian and unhindered, apart from constraints, which overstates
them. The error of a missed pair comes from the potential's Taylor series at the cutoff.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from jostle.forces.clusters import CLUSTER
from jostle.forces.pairs.outliers import Peaks
from jostle.forces.pairs.pair_terms import PairTerm
from jostle.model.arrays import Floats, Integers
from jostle.model.errors import InputError
from jostle.model.nonbonded import PairList
from jostle.model.units import BAR_PER_ENERGY_DENSITY, BOLTZMANN

# Divisors of 100, so that searches fall in step with the usual coupling and output intervals.
_SEARCH_INTERVALS = (1, 2, 5, 10, 20, 25, 50, 100)
_PRUNE_INTERVALS = (1, 2, 3, 4, 5, 6, 7, 8, 10, 13, 17, 20, 25)
# Each list's share of the tolerances. In solvated protein the true drift is 1/25 of the bound over
# the inner list's 10 to 20 fs, and under 1/200 over the outer's 100 fs or more, once atoms collide.
# These shares keep the true drift below a hundredth of the tolerance.
_INNER_SHARE, _OUTER_SHARE = 0.06, 0.4
# The time to prune, and to sort and search, an entry of the outer list, where the pair kernel's
# time for an entry of the inner list is 1.
# Measured on an H200, with 94,232 atoms.
_PRUNE_COST, _SEARCH_COST = 0.43, 2.4
# The drift of any one class of atoms, however rare, may be this many times the mean's tolerance.
_CLASS_DRIFT_FACTOR = 10.0
# The Taylor series says nothing about a repulsive core. So for every two classes, the distance from
# the list's radius down to this fraction of the cutoff must span this many standard deviations.
_CORE_FRACTION, _CORE_DEVIATIONS = 0.4, 6.0


@dataclass(frozen=True)
class ListPlan:
    """Radii in nm, intervals in steps. Pruning counts from the last search."""

    outer_radius: float
    inner_radius: float
    search_interval: int
    prune_interval: int

    def __str__(self) -> str:
        return (
            f"{self.outer_radius:.3f} nm every {self.search_interval} steps, "
            f"pruned to {self.inner_radius:.3f} nm every {self.prune_interval}"
        )


@dataclass(frozen=True, eq=False)
class Motion:
    """How fast atoms wander.

    Each has a mass, the mass of its rigid group, and an arm: its distance from the group's centre.
    """

    masses: Floats
    group_masses: Floats
    arms: Floats
    temperature: float
    timestep: float


@dataclass(frozen=True)
class Margins:
    """In place of a `Motion`, for whoever watches the atoms' moves itself: how far each list
    reaches beyond the cutoff, in nm."""

    outer: float
    inner: float
    temperature: float = math.inf  # that the lists are good for


def _effective_radius(radius: float, density: float) -> float:
    """The radius of the sphere as large as the region within `radius` of a cluster's atoms."""
    # In any direction, eight atoms reach a little under half their cube's side beyond its centre.
    return float(radius + 0.45 * (CLUSTER / density) ** (1 / 3))


def entries_per_cluster(radius: float, density: float) -> float:
    """Estimate the mean length of a cluster's half list."""
    volume = min(_effective_radius(radius, density) ** 3, CLUSTER * radius**3) * 4 * math.pi / 3
    return density * volume / 2 + CLUSTER


def plan_lists(
    settings: PairList,
    terms: Sequence[PairTerm],
    types: Integers,
    cutoff: float,
    motion: Motion | Margins,
    density: float,
    outliers: Peaks,
) -> ListPlan:
    """Return the list that the settings name, or else the cheapest within their tolerances.

    Its buffers also cover the motion of `outliers` in full.
    """
    if isinstance(motion, Margins):
        return ListPlan(cutoff + motion.outer, cutoff + motion.inner, 1, 1)
    if settings.radius is not None and settings.interval is not None:
        settings.require_reach(cutoff)
        return ListPlan(settings.radius, settings.radius, settings.interval, settings.interval)
    if cutoff == math.inf:
        return ListPlan(cutoff, cutoff, _SEARCH_INTERVALS[-1], _SEARCH_INTERVALS[-1])
    model = MissedPairs(settings, terms, types, cutoff, motion, density)
    timestep = motion.timestep

    def find_radius(steps: int, share: float) -> float:
        approach = 2 * outliers.speed * (steps - 1) * timestep  # two outliers, head-on
        return (model.radius_for(steps, share) + approach) * (
            1 + outliers.contraction * (steps > 1)
        )

    inner_radii = {steps: find_radius(steps, _INNER_SHARE) for steps in _PRUNE_INTERVALS}
    costs: dict[ListPlan, float] = {}
    for search in _SEARCH_INTERVALS:
        outer_radius = find_radius(search, _OUTER_SHARE)
        if costs and outer_radius > 2 * cutoff:
            break
        outer = entries_per_cluster(outer_radius, density)
        for prune, inner_radius in inner_radii.items():
            if prune <= search:
                upkeep = (_SEARCH_COST + _PRUNE_COST * math.ceil(search / prune)) * outer / search
                plan = ListPlan(outer_radius, inner_radius, search, prune)
                costs[plan] = entries_per_cluster(inner_radius, density) + upkeep
    return min(costs, key=lambda plan: costs[plan])


class MissedPairs:
    """Estimates the errors of a list, over classes of atoms that move alike."""

    def __init__(
        self,
        settings: PairList,
        terms: Sequence[PairTerm],
        types: Integers,
        cutoff: float,
        motion: Motion,
        density: float,
    ) -> None:
        self._settings, self._cutoff = settings, cutoff
        self._motion, self._density = motion, density
        # A class spans a factor of √2 in each trait. A free atom gets a tiny arm.
        traits = np.stack([1 / motion.masses, 1 / motion.group_masses, motion.arms + 1e-4])
        keys = np.rint(2 * np.log2(traits)).astype(np.int64).T @ (1, 1000, 1000000)
        classes = np.unique(keys, return_inverse=True)[1]
        sizes = np.bincount(classes)
        self._class_shares = sizes / len(types)
        self._inverse_mass, self._inverse_group_mass, self._arm = (
            np.bincount(classes, trait) / sizes for trait in traits
        )
        # For each interaction: its cutoff, and for each pair of classes, its share of the mean
        # first three derivatives there.
        self._neutral: list[tuple[float, Floats]] = []
        self._charged: list[tuple[float, Floats]] = []
        for term in terms:
            atoms, kinds = term.kinds(types)
            counts = np.bincount(classes * len(atoms) + kinds, minlength=len(sizes) * len(atoms))
            shares = counts.reshape(len(sizes), -1) / len(types)
            family = self._neutral if term.charges is None else self._charged
            family.append((term.cutoff, shares @ _slopes(term, atoms, types) @ shares.T))

    def radius_for(self, steps: int, share: float) -> float:
        """Return the least radius, to 0.001 nm, that uses `share` of the tolerances."""
        settings, cutoff = self._settings, self._cutoff
        most_pressure = share * (settings.pressure_tolerance or math.inf)
        # In thousandths of a nm. No pair closes by eight standard deviations.
        spread = self._spreads(steps - 1).max()
        core_buffer = _CORE_DEVIATIONS * spread - (1 - _CORE_FRACTION) * cutoff
        too_small, enough = max(0, math.ceil(1000 * core_buffer)) - 1, math.ceil(8000 * spread)
        while enough - too_small > 1:
            middle = (too_small + enough) // 2
            radius = cutoff + middle / 1000
            within = self.drift(radius, steps) <= share * settings.drift_tolerance
            if within and self.pressure_error(radius, steps) <= most_pressure:
                enough = middle
            else:
                too_small = middle
        return float(cutoff + enough / 1000)

    def drift(self, radius: float, steps: int) -> float:
        """Bound the energy drift, in kJ/mol/ps per atom, as if no errors cancelled.

        It is the mean over all atoms, or the worst class's over _CLASS_DRIFT_FACTOR if larger.
        """
        errors = self._missed(self._neutral + self._charged, radius, steps - 1, order=2)
        error = max(errors.sum(), (errors / self._class_shares).max() / _CLASS_DRIFT_FACTOR)
        return float(error) / (steps * self._motion.timestep)

    def pressure_error(self, radius: float, steps: int) -> float:
        """Estimate the mean pressure error in bar. Coulomb's missed forces cancel on average."""
        ages = [max(0.0, steps * fraction - 0.5) for fraction in (0.125, 0.375, 0.625, 0.875)]
        force = float(np.sum([self._missed(self._neutral, radius, age, 1) for age in ages])) / 4
        return BAR_PER_ENERGY_DENSITY * self._density * radius * force / 6

    def _spreads(self, age: float) -> Floats:
        """Return the standard deviation of the change in distance, for each pair of classes."""
        reach = BOLTZMANN * self._motion.temperature * (age * self._motion.timestep) ** 2
        # An atom swings about its group's centre in two dimensions, and never beyond its arm.
        swing = reach * np.maximum(self._inverse_mass - self._inverse_group_mass, 0)
        variance = reach * self._inverse_group_mass + swing / (1 + swing / (2 / 3 * self._arm**2))
        return np.sqrt(np.add.outer(variance, variance) + 1e-30)

    def _missed(
        self, interactions: list[tuple[float, Floats]], radius: float, age: float, order: int
    ) -> Floats:
        """Return each class's part of the mean missed force (order 1) or energy (2) of an atom."""
        spreads, total = self._spreads(age), np.zeros(len(self._class_shares))
        # A neighbour is listed for the whole cluster, so only the cluster's surface leaks.
        surface = np.minimum(
            (_effective_radius(radius, self._density) + spreads) ** 2 / CLUSTER,
            (radius + spreads) ** 2,
        )
        for cutoff, slopes in interactions:
            tails = _tail_integrals((radius - cutoff) / spreads)
            for k, slope in enumerate(slopes, order):
                total += np.sum(surface * slope * tails[k] * spreads**k, axis=1)
        return 4 * math.pi * self._density * total


def _slopes(term: PairTerm, atoms: Integers, types: Integers) -> Floats:
    """Return the sizes of the first three derivatives at the cutoff, between each two `atoms`."""
    # From just inside, in case the function itself ends at the cutoff. A fast and a slow part are
    # missed on different steps, so they do not cancel as their sum would suggest.
    inside, parts = term.cutoff * (1 - 1e-12), (term, replace(term, energy=term.slow))
    sizes = np.maximum(*(abs(part.derivatives(atoms, types, inside, 3)) for part in parts))
    if not np.isfinite(sizes).all():
        raise InputError(f"The energy of {term.name!r} is not finite at its cutoff.")
    if term.charges is None:
        # A function may end so smoothly that these say nothing. It then gets a cubic above it.
        depths = term.cutoff * np.array([0, 0.05, 0.1, 0.2, 0.4])
        energies = term.derivatives(atoms, types, inside - depths, 0)[0]
        changes, depth = np.nan_to_num(abs(energies[1:] - energies[0]), posinf=0), depths[1]
        explained = sum(sizes[k] * depth**k / math.factorial(k) for k in (1, 2, 3))
        cubic = (6 * changes / depths[1:, None, None] ** 3).max(axis=0)
        is_unexplained, enlarged = 2 * explained <= changes[0], np.maximum(cubic, sizes[3])
        third_order = np.where(is_unexplained, enlarged, sizes[3])
        sizes[3] = third_order
    return np.asarray(sizes[1:])


def _tail_integrals(start: Floats) -> list[Floats]:
    """Return the mean of max(Z − start, 0)ᵏ/k! for a unit Gaussian Z, for k from 0 to 4."""
    start = np.minimum(start, 30.0)
    tails = [np.exp(-(start**2) / 2) / math.sqrt(2 * math.pi), ndtr(-start)]
    for k in range(1, 5):
        tails.append((tails[-2] - start * tails[-1]) / k)
    return tails[1:]

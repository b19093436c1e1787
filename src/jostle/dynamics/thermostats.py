"""Lays thermostats and momentum groups out for the kernels, and counts degrees of freedom."""

import math
from collections.abc import Sequence

import numpy as np

from jostle.dynamics import layouts
from jostle.dynamics.groups import Groups
from jostle.dynamics.nose_hoover import LeapfrogNoseHoover, select_leapfrog_form, update_friction
from jostle.dynamics.thermostat_rules import trace_rules
from jostle.forces.state import DeviceState
from jostle.model.arrays import Floats, Integers, Numbers
from jostle.model.checks import finite_array, index_array
from jostle.model.dynamics import Dynamics
from jostle.model.errors import InputError
from jostle.model.thermostats import Langevin, Periodic, Reassign, Thermostat
from jostle.model.thermostats.scaling import Scaling
from jostle.model.units import BOLTZMANN

# Divisors of the usual intervals of output, so that a run needs few distinct graphs.
_USUAL_INTERVALS = (100, 50, 25, 20, 10, 5, 4, 2)


def default_interval(time_constant: float, actions: int, timestep: float, cycle: int = 1) -> int:
    """Return the longest usual interval that fits `actions` times into a time constant.

    It is a multiple of `cycle`, the steps in a cycle of multiple time steps.
    """
    longest = min(time_constant / (actions * timestep) * (1 + 1e-9), _USUAL_INTERVALS[0])
    usual = [steps for steps in _USUAL_INTERVALS if steps <= longest and steps % cycle == 0]
    return usual[0] if usual else max(int(longest // cycle), 1) * cycle


def langevin_kick(temperature: float, damping: float) -> float:
    """Return the size of the noise, on a unit mass, that makes up for a step's `damping`."""
    return math.sqrt(BOLTZMANN * temperature * damping * (2 - damping))


class Thermostats:
    """A simulation's thermostats, with those that scale velocities first.

    Attributes:
        interval, reassign_interval, momentum_interval: in steps; 0 for never.
        first_index: the index in `all` of the first one that `Dynamics` lists, or 0.
        rules: the C++ of those that scale velocities.
        bath_freedoms: the degrees of freedom of each thermostat that scales velocities.
        parts, part_table: each atom's part, and the PART records.
        frictions: each atom's damping in a step, and its Langevin thermostat; or None.
        redrawing: the same for a step of reassignment, which is a damping of 1; or None.
    """

    def __init__(self, state: DeviceState, groups: Groups, dynamics: Dynamics) -> None:
        self._state, self._timestep = state, dynamics.timestep
        self.scaling = [each for each in dynamics.thermostats if isinstance(each, Scaling)]
        self.langevin = [each for each in dynamics.thermostats if isinstance(each, Langevin)]
        reassigning = [each for each in dynamics.thermostats if isinstance(each, Reassign)]
        self.all: list[Thermostat] = [*self.scaling, *self.langevin, *reassigning]
        self.first_index = next(
            (index for index, each in enumerate(self.all) if each is dynamics.thermostats[0]), 0
        )
        if dynamics.integrator == "leapfrog" and not len(groups.oscillators):
            self.scaling = [select_leapfrog_form(each) for each in self.scaling]
            self.all[: len(self.scaling)] = self.scaling
        self.has_implicit_friction = LeapfrogNoseHoover in map(type, self.scaling)
        self.rules, self._kinds = trace_rules(self.scaling)
        self.interval = _scaling_interval(self.scaling, dynamics.timestep)
        self.reassign_interval = _shared_interval(reassigning, _USUAL_INTERVALS[0])
        frictions = self._frictions()
        redrawn = self._owners(reassigning, len(self.all) - len(reassigning))
        self.frictions = frictions if self.langevin else None
        redrawing = np.where(
            redrawn[:, None] < 0, frictions, np.column_stack([redrawn >= 0, redrawn])
        )
        self.redrawing = redrawing if reassigning else None

        self.momentum_interval = dynamics.momentum_removal_interval
        if state.system.fixed and len(state.system.fixed.atoms) and not dynamics.momentum_groups:
            self.momentum_interval = 0  # fixed atoms exchange momentum with the rest
        sets = (dynamics.momentum_groups or [None]) if self.momentum_interval else []
        momentum_groups = self._members(sets, "momentum groups")
        momentum_groups[~groups.moves & (state.system.masses > 0)] = -1
        self._masses = state.system.masses * groups.moves
        freedom = _less_momentum(groups.freedom_by_atom(), momentum_groups)
        self.degrees_of_freedom = max(round(float(freedom.sum())), 1)
        self._baths = self._owners(self.scaling, 0)
        self.bath_freedoms = np.bincount(self._baths + 1, freedom, len(self.scaling) + 1)[1:]
        self.parts, self.part_table = self._parts(momentum_groups)

    def records(self, extra_temperature: float) -> tuple[Floats, Floats]:
        """Return the BATH records and their points. A last bath has only `extra_temperature`."""
        thermostats = [*self.all, Thermostat(extra_temperature)]
        baths, points = np.zeros(len(thermostats), layouts.BATH), list[tuple[float, float]]()
        for number, (bath, thermostat) in enumerate(zip(baths, thermostats, strict=True)):
            schedule = thermostat.schedule
            bath["first_point"], bath["point_count"] = len(points), len(schedule.times)
            bath["cycle"] = schedule.times[-1] * schedule.periodic
            points += zip(schedule.times, BOLTZMANN * np.array(schedule.temperatures), strict=True)
            if isinstance(thermostat, Scaling):
                bath["kind"], bath["freedom"] = self._kinds[number], self.bath_freedoms[number]
                bath["time_constant"] = thermostat.time_constant
                bath["interval"] = _own_interval(thermostat, self._timestep)
            if isinstance(thermostat, LeapfrogNoseHoover):
                bath["friction_time"] = self.interval * self._timestep / 2
        return baths, np.array(points)

    def remove_momentum(self, velocities: Floats) -> Floats:
        """Return `velocities`, in storage order, with each momentum group's centre at rest."""
        groups = self.part_table["momentum_group"][self.parts] + 1
        masses = np.bincount(groups, self._masses)
        momenta = np.transpose([np.bincount(groups, self._masses * v) for v in velocities.T])
        drifts = momenta / np.where(masses > 0, masses, np.inf)[:, None]
        drifts[0] = 0
        return np.asarray(velocities - drifts[groups])

    def compute_initial_friction(self, velocities: Floats, time: float) -> tuple[Floats, float]:
        """Update each `LeapfrogNoseHoover` from rest, given the velocities before the first step.

        Returns each scaling thermostat's friction, in 1/ps, and their work, in kJ/mol.
        """
        by_atom = self._masses * np.einsum("ij,ij->i", velocities, velocities) / 2
        energies = np.bincount(self._baths + 1, by_atom, len(self.scaling) + 1)[1:]
        frictions, work = np.zeros(len(self.scaling)), 0.0
        for index, (each, kinetic) in enumerate(zip(self.scaling, energies, strict=True)):
            target = self.bath_freedoms[index] * BOLTZMANN * each.schedule.at(time) / 2
            if isinstance(each, LeapfrogNoseHoover) and target > 0:
                elapsed = self.interval * self._timestep
                frictions[index], factor = update_friction(
                    0.0, kinetic / target, each.period, elapsed
                )
                work += kinetic * (factor - 1)
        return frictions, work

    def _members(self, sets: Sequence[Numbers | None], description: str) -> Integers:
        """Return the set that each stored atom is in, or −1."""
        places = self._state.places
        members = np.full(len(places), -1)
        for number, atoms in enumerate(sets):
            chosen = np.arange(len(places)) if atoms is None else index_array(atoms, description)
            if chosen.size and chosen.max() >= len(places):
                raise InputError(
                    f"The {description} must name atoms between 0 and {len(places) - 1}."
                )
            if (taken := members[places[chosen]] >= 0).any():
                raise InputError(f"Atom {chosen[taken.argmax()] + 1} is in two {description}.")
            members[places[chosen]] = number
        return members

    def _owners(self, family: Sequence[Thermostat], first: int) -> Integers:
        members = self._members([each.atoms for each in family], "thermostats of one family")
        return np.where(members < 0, -1, members + first)

    def _frictions(self) -> Floats:
        places, owners = self._state.places, self._owners(self.langevin, len(self.scaling))
        frictions = np.zeros(len(places))
        for each in self.langevin:
            chosen = places if each.atoms is None else places[each.atoms]
            frictions[chosen] = finite_array(each.friction, chosen.shape, "Langevin.friction")
        return np.column_stack([-np.expm1(-frictions * self._timestep), np.maximum(owners, 0)])

    def _parts(self, momentum_groups: Integers) -> tuple[Integers, Floats]:
        stride = momentum_groups.max() + 2
        codes = (self._baths + 1) * stride + momentum_groups + 1
        present = np.flatnonzero(np.bincount(codes))
        if len(self.scaling) > layouts.MOST_BATHS or len(present) > layouts.MOST_PARTS:
            raise InputError(
                f"There may be {layouts.MOST_BATHS} thermostats that scale velocities, and with "
                f"the momentum groups they may cut the system into {layouts.MOST_PARTS} parts."
            )
        parts, table = np.searchsorted(present, codes), np.zeros(len(present), layouts.PART)
        table["bath"], table["momentum_group"] = present // stride - 1, present % stride - 1
        table["mass"] = np.bincount(parts, self._masses)
        return parts, table


def _own_interval(thermostat: Scaling, timestep: float) -> int:
    usual = default_interval(thermostat.time_constant, thermostat.actions, timestep)
    return thermostat.interval or usual


def _scaling_interval(thermostats: Sequence[Scaling], timestep: float) -> int:
    if eager := [each for each in thermostats if each.acts_every_step]:
        if len(eager) < len(thermostats):
            name = type(eager[0]).__name__
            raise InputError(f"{name} cannot be combined with other ways to scale velocities.")
        return 1
    shortest = min((_own_interval(each, timestep) for each in thermostats), default=0)
    return _shared_interval(thermostats, shortest)


def _shared_interval(family: Sequence[Periodic], default: int) -> int:
    """Return the one interval that any of them is given, or else the default; 0 for none."""
    if len(given := {each.interval for each in family if each.interval}) > 1:
        raise InputError(f"Thermostats of one family need one interval, not {sorted(given)}.")
    return min(given, default=default if family else 0)


def _less_momentum(freedom: Floats, momentum_groups: Integers) -> Floats:
    """Take three degrees of freedom from each momentum group, from its atoms in proportion."""
    totals = np.bincount(momentum_groups + 1, freedom)
    shares = 1 - 3 / np.maximum(totals, 3)
    shares[0] = 1
    return np.asarray(freedom * shares[momentum_groups + 1])

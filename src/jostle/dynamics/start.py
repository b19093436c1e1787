"""Lays a system out for the device, and finds the temperature to plan for."""

from dataclasses import replace

import numpy as np

from jostle.dynamics.groups import Groups
from jostle.forces.axes import Axes
from jostle.model.arrays import Floats, Integers
from jostle.model.box import Box
from jostle.model.dynamics import Dynamics
from jostle.model.system import System
from jostle.model.terms import Terms, site_depths, site_parents
from jostle.model.units import BOLTZMANN

# Without a thermostat, a cold start may heat up. The pair list is planned for at least this.
_UNCONTROLLED_TEMPERATURE = 300.0
# A site that is given farther than this from all its parents, in nm, has not been placed.
_FARTHEST_SITE = 0.5


def as_stored(system: System, groups: Groups, axes: Axes) -> System:
    """Return the system in storage order and the device's frame, with its groups whole."""
    stored, box = in_storage_order(system, groups.order), axes.device_box(system.box)
    positions = groups.made_whole(axes.points_to_device(stored.positions), box)
    velocities = np.zeros_like(positions) if stored.velocities is None else stored.velocities
    return replace(
        stored,
        box=box,
        positions=with_sites_near_parents(positions, stored, box),
        velocities=axes.to_device(velocities),
    )


def in_storage_order(system: System, order: Integers) -> System:
    """Return `system` renumbered by `order`, but for its added forces."""
    place = np.empty(len(order), np.int32)
    place[order] = np.arange(len(order))

    def renumbered(terms: Terms) -> Terms:
        return Terms(place[terms.atoms], terms.parameters)

    def ordered(values: Floats | None) -> Floats | None:
        return None if values is None else values[order]

    fixed = system.fixed and replace(system.fixed, atoms=np.unique(place[system.fixed.atoms]))
    return replace(
        system,
        positions=system.positions[order],
        velocities=ordered(system.velocities),
        masses=system.masses[order],
        charges=system.charges[order],
        types=system.types[order],
        exclusions=place[system.exclusions],
        bonded={kind: renumbered(terms) for kind, terms in system.bonded.items()},
        bonded_variants={name: renumbered(terms) for name, terms in system.bonded_variants.items()},
        constraints=renumbered(system.constraints),
        rigid_waters=renumbered(system.rigid_waters),
        virtual_sites={kind: renumbered(terms) for kind, terms in system.virtual_sites.items()},
        drude=system.drude and system.drude.renumbered(place),
        fixed=fixed,
        born_radii=ordered(system.born_radii),
        born_screening=ordered(system.born_screening),
        energy_groups={name: place[atoms] for name, atoms in system.energy_groups.items()},
        labels=None,
    )


def starting_temperature(system: System, groups: Groups, dynamics: Dynamics) -> float:
    """Return the temperature of the given velocities. Drude particles are cold, and not counted."""
    if system.velocities is None:
        return 0.0
    twice_kinetic = np.einsum("i,ij,ij->", system.masses, system.velocities, system.velocities)
    # Velocities that are still to be constrained fill every degree of freedom.
    freedom = 3 * (np.count_nonzero(system.masses) - len(groups.oscillators))
    freedom -= groups.constraint_count * (not dynamics.constrain_start)
    return float(twice_kinetic / (BOLTZMANN * freedom))


def coldest_target(dynamics: Dynamics) -> float:
    """Return the temperature that the pair list must always allow for."""
    targets = [min(each.schedule.temperatures) for each in dynamics.thermostats]
    return max(targets, default=_UNCONTROLLED_TEMPERATURE)


def with_sites_near_parents(positions: Floats, stored: System, box: Box | None) -> Floats:
    """Put each stray site on a parent, for the plans that are made before the sites are placed."""
    sites, parents = site_parents(stored.virtual_sites)[::-1].T
    positions = positions.copy() if len(sites) else positions
    for _ in range(site_depths(stored.virtual_sites, len(stored)).max() if len(sites) else 0):
        offsets = positions[sites] - positions[parents]
        gaps = np.full(len(positions), np.inf)
        np.minimum.at(
            gaps, sites, np.linalg.norm(box.nearest_image(offsets) if box else offsets, axis=1)
        )
        stray = gaps[sites] > _FARTHEST_SITE
        positions[sites[stray]] = positions[parents[stray]]
    return positions

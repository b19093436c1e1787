"""The built-in external forces, in the form that their kernel takes."""

import numpy as np

from jostle.forces.external import ExternalEnergy, find_stored_shifts
from jostle.forces.state import DeviceState
from jostle.model.external import ConstantForce, ElectricField, PositionRestraints, SteeredPull
from jostle.model.units import ENERGY_PER_VOLT
from jostle.physics import external
from jostle.tracing.expression import Value


def constant_force(force: ConstantForce, state: DeviceState) -> ExternalEnergy:
    """Its energy counts only towards the conserved one."""
    return ExternalEnergy(
        energy=lambda place, time, *pushes: external.uniform(place, pushes),
        name=None,
        atoms=force.atoms,
        parameters=force.scale * force.forces,
    )


def restraints(force: PositionRestraints, state: DeviceState) -> ExternalEnergy:
    """A reference is an anchor, which follows the box, and a rigid offset from that."""

    def energy(offset: list[Value], time: Value, *row: Value) -> Value:
        return external.restraint(offset, row[:3], row[3], row[4], force.exponent)

    stiffest = force.stiffness.max(axis=1, keepdims=True)
    axes = (force.stiffness / np.where(stiffest > 0, stiffest, 1)) ** (2 / force.exponent)
    anchors = np.broadcast_to(state.axes.origin, force.reference.shape)
    _, rows, repeats = np.unique(force.atoms, return_inverse=True, return_counts=True)
    masses = state.system.masses[state.places[force.atoms]] / repeats[rows]
    if force.follow_box == "all":
        anchors = force.reference
    elif force.follow_box == "centre" and masses.any():
        anchors = np.broadcast_to(masses @ force.reference / masses.sum(), anchors.shape)
    return ExternalEnergy(
        energy=energy,
        name=force.name,
        atoms=force.atoms,
        parameters=np.column_stack([axes, force.scale * stiffest, force.radius]),
        references=(anchors, force.reference - anchors),
    )


def steered_pull(force: SteeredPull, state: DeviceState) -> ExternalEnergy:
    """Without a start, the point leaves from the centre of mass as it is now."""

    def energy(centre: list[Value], time: Value, *row: Value) -> Value:
        offset = [x - start for x, start in zip(centre, row[:3], strict=True)]
        return external.steering(offset, time, row[3:6], *row[6:])

    start, places = force.start, state.places[force.atoms]
    if start is None:
        masses = state.system.masses[places]
        positions = (state.system.positions + find_stored_shifts(force, state))[places]
        start = state.axes.points_to_user(masses @ positions / (masses.sum() or 1))
    direction = force.direction / np.linalg.norm(force.direction)
    row = [*start, *direction, force.speed, force.stiffness, force.transverse_stiffness]
    return ExternalEnergy(
        energy=energy,
        name=force.name,
        atoms=force.atoms,
        parameters=np.array([row]),
        on_centre=True,
    )


def electric_field(force: ElectricField, state: DeviceState) -> ExternalEnergy:
    """It acts on the charged atoms alone, and has no energy at the origin."""

    def energy(place: list[Value], time: Value, *pushes: Value) -> Value:
        offset = [x - start for x, start in zip(place, state.axes.origin.tolist(), strict=True)]
        return external.uniform(offset, pushes) * external.field_strength(time, force)

    places = np.flatnonzero(state.system.charges)
    return ExternalEnergy(
        energy=energy,
        name=force.name if force.counted else None,
        atoms=state.order[places],
        parameters=ENERGY_PER_VOLT * np.outer(state.system.charges[places], force.strength),
        in_virial=force.counted,
    )

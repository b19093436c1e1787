"""Runs an energy of single atoms' positions, or of their centre of mass."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jostle.backends.launch import Work
from jostle.backends.source import constants
from jostle.forces.state import DeviceState
from jostle.forces.term import Context, ForceTerm
from jostle.model.arrays import Floats, Integers
from jostle.model.errors import InputError
from jostle.model.forces import Force
from jostle.tracing.derivative import derivative
from jostle.tracing.expression import Value, lift, symbol
from jostle.tracing.printer import IN_DOUBLE, print_statements


@dataclass(frozen=True, eq=False, kw_only=True)
class ExternalEnergy:
    """An energy and its data, in the user's frame and order.

    Attributes:
        energy: takes a place (x, y and z), the time, and then a row of `parameters`.
        name: its term. With None it counts only towards the conserved energy.
        references: each atom's anchor, which follows the box, and rigid offset from that. The
            place is then the nearest displacement from there, rather than the position.
        on_centre: the place is the atoms' centre of mass, and there is one row of parameters.
    """

    energy: Callable[..., Value]
    name: str | None
    atoms: Integers
    parameters: Floats
    references: tuple[Floats, Floats] | None = None
    on_centre: bool = False
    in_virial: bool = True


class ExternalForces(ForceTerm):
    """Evaluates an ExternalEnergy, and counts the work that its change in time does.

    `shifts` are lattice vectors to add to the stored positions; see `find_stored_shifts`.
    """

    def __init__(self, context: Context, declared: ExternalEnergy, shifts: Floats) -> None:
        state, backend = context.state, context.state.backend
        self._context, self._on_centre = context, declared.on_centre
        source = _source(declared, state)
        self._modules = state.modules_by_observe(
            "forces/external.cpp", "generated/external_function.h", source
        )
        atoms = state.places[declared.atoms]
        masses = state.system.masses[atoms] if declared.on_centre else np.ones(1)
        if not masses.sum() > 0:
            raise InputError(f"The atoms of the force {declared.name!r} have no mass.")
        runs = math.isqrt(len(masses))
        name = declared.name
        self._count = len(atoms)
        self._share = state.domain.share([atoms[:, None]], atoms if declared.on_centre else None)
        self._own: dict[str, Any] = {
            "atoms": backend.upload(np.append(atoms, [0]), np.int32),
            "parameters": backend.upload(np.append(declared.parameters, [0]), np.float64),
            "references": backend.upload(_references(declared, state, shifts[atoms])),
            "shares": backend.upload(masses / masses.sum()),
            "runs": runs,
            "partial_centres": backend.zeros((runs, 3), np.float64),
            "forces": context.level.applied.rows,
            "virial_column": context.level.applied.virial,
            "energy_column": state.hidden_column if name is None else state.energy_column(name),
            "work_column": state.work_column,
            "hidden_column": state.hidden_column,
        }

    def work(self, observe: bool) -> list[Work]:
        module, arguments = self._modules[observe], self._context.clusters.arguments | self._own
        own = arguments | self._share.arguments("count")
        work: list[Work] = [module.over_items("external", own["count"], own)]
        if self._on_centre:
            arguments["count"] = self._count
            work.insert(0, module.over_items("sum_centre", arguments["runs"], arguments))
        return work


def find_stored_shifts(force: Force, state: DeviceState) -> Floats:
    """Return the lattice vector that `force` adds to each stored atom, in the device's frame."""
    shifts = state.unwrapper.find_shifts(force) if state.unwrapper else None
    if shifts is None:
        return np.broadcast_to(0.0, (len(state.order), 3))
    return state.axes.to_device(shifts[state.order])


def _references(declared: ExternalEnergy, state: DeviceState, shifts: Floats) -> Floats:
    """Return external.cpp's Reference rows."""
    if declared.references is None:
        anchors, offsets = -shifts, np.zeros_like(shifts)
    else:
        anchors, offsets = declared.references
        anchors, offsets = state.axes.points_to_device(anchors), state.axes.to_device(offsets)
    if state.system.box is None:
        rows = np.hstack([0 * anchors, anchors + offsets])
    else:
        rows = np.hstack([anchors @ np.linalg.inv(state.system.box.vectors), offsets])
    return np.vstack([rows, np.zeros(6)])


def _in_users_frame(place: Sequence[Value], state: DeviceState, is_point: bool) -> list[Value]:
    rows = zip(state.axes.rotation.tolist(), (state.axes.origin * is_point).tolist(), strict=True)
    return [sum(a * x for a, x in zip(row, place, strict=True)) + start for row, start in rows]


def _source(declared: ExternalEnergy, state: DeviceState) -> str:
    place, time = [symbol(f"place.{axis}") for axis in "xyz"], symbol("time")
    parameters = [symbol(f"parameters[{k}]") for k in range(declared.parameters.shape[1])]
    seen = _in_users_frame(place, state, is_point=declared.references is None)
    energy = lift(declared.energy(seen, time, *parameters))
    outputs = {"outcome.energy": energy, "outcome.power": derivative(energy, time)}
    outputs |= {x.data.replace("place", "outcome.force"): -derivative(energy, x) for x in place}
    shape = constants(
        PARAMETERS=len(parameters),
        ON_CENTRE=declared.on_centre,
        RESTRAINED=declared.references is not None,
        IN_VIRIAL=declared.in_virial,
        DRIVEN="time" in energy.symbols,
    )
    return shape + (
        f"struct Traced {{\n{IN_DOUBLE}"
        "  static INLINE Outcome evaluate(Position place, T time, const T* parameters) {\n"
        f"    Outcome outcome;\n{print_statements(outputs)}\n    return outcome;\n  }}\n}};\n"
    )

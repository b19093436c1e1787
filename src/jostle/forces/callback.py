"""Calls the user's Python for forces, in the middle of a step."""

import functools
from typing import Any

import numpy as np

from jostle.backends.closing import mark_busy
from jostle.backends.foreign import copy_in, on_host
from jostle.backends.launch import HostCall, Work
from jostle.forces.axes import Axes
from jostle.forces.state import ALARMS, CLOCK, NO_FAILURE
from jostle.forces.term import Context, ForceTerm
from jostle.model.arrays import Floats
from jostle.model.callback import CallbackForce
from jostle.model.errors import InputError, SimulationError


class Callback(ForceTerm):
    """Runs a CallbackForce.

    An exception must not cut a step short, with half of its sums made. So it raises an alarm, like
    a list that overflows, and comes out of `make_room` once the last good state is back.
    """

    raises_alarms = True

    def __init__(self, force: CallbackForce, context: Context) -> None:
        self._force, self._context, self._state = force, context, context.state
        state, backend, shape = context.state, context.state.backend, (len(context.state.system), 3)
        self._module = state.module("forces/callback.cpp")
        self._axes: Axes | None = None  # those that `frame` holds
        self._own: dict[str, Any] = {
            "users_atoms": backend.upload(state.order, np.int32),
            "frame": backend.zeros((4, 3), np.float64),
            "shown": backend.zeros(shape, np.float64),
            "given": backend.zeros(shape, np.float64),
            "extras": backend.zeros(11, np.float64),
            "forces": context.level.applied.rows,
            "virial_column": context.level.applied.virial,
            "energy_column": state.energy_column(force.name),
        }
        self._show = [
            self._module.over_items("show_positions", shape[0], state.arguments | self._own)
        ]

    def work(self, observe: bool) -> list[Work]:
        arguments = self._context.clusters.arguments | self._own | {"observe": observe}
        return [
            HostCall("callback", functools.partial(self._call_or_raise_alarm, observe)),
            self._module.over_items("add_given_forces", arguments["atom_count"], arguments),
        ]

    def make_room(self, alarms: np.void) -> None:
        if self._state.held_errors:
            raise self._state.held_errors.pop()

    def _call_or_raise_alarm(self, observe: bool) -> None:
        state = self._state
        failure, *others = state.read_alarms().item()
        if failure != NO_FAILURE or any(others):
            return  # the step is void, and its positions may be nonsense
        try:
            self._call(observe)
        except BaseException as error:
            state.held_errors[:] = [error]
            start = ALARMS.fields["room_needed"][1]  # type: ignore[index]
            state.backend.write(state.alarms[start : start + 1], np.ones(1))

    def _call(self, observe: bool) -> None:
        state, backend, own, name = self._state, self._state.backend, self._own, self._force.name
        if (axes := state.axes) is not self._axes:
            backend.write(own["frame"], np.vstack([axes.rotation, axes.origin]))
            self._axes = axes
        backend.run(self._show)
        (clock,) = backend.download(state.clock).view(CLOCK)
        time = float(clock["start_time"] + clock["current"] * clock["timestep"])
        vectors = backend.download(state.cell).view(state.cell_layout)["vectors"][0]
        box = axes.user_box(vectors if state.system.box else None)

        with mark_busy(backend):
            result = self._force.function(time, own["shown"].copy(), box)
        parts = result if isinstance(result, tuple) else (result,)
        if result is None or not 1 <= len(parts) <= 3:
            raise InputError(
                f"The function of the force {name!r} must return forces, (forces, energy) or "
                "(forces, energy, virial)."
            )
        forces, energy, virial = (*parts, None, None)[:3]
        copy_in(backend, own["given"], forces, f"The forces of {name!r}")
        (state.without_energy.add if energy is None else state.without_energy.discard)(name)
        extras = self._extras(energy, virial) if observe else np.zeros(11)
        if not (np.isfinite(own["given"]).all() and np.isfinite(extras).all()):
            raise SimulationError(
                f"At {time:g} ps, the result of the force {name!r} is not finite."
            )
        if observe:
            backend.write(own["extras"], extras)

    def _extras(self, energy: Any, virial: Any) -> Floats:
        """Return callback.cpp's Extras."""
        name, rotation = self._force.name, self._state.axes.rotation
        number = on_host(0.0 if energy is None else energy, f"The energy of {name!r}")
        tensor = np.zeros((3, 3)) if virial is None else on_host(virial, f"The virial of {name!r}")
        if number.size != 1 or tensor.shape != (3, 3):
            raise InputError(f"The energy of {name!r} must be one number, and its virial 3×3.")
        moments = -2 * rotation.T @ tensor @ rotation
        return np.array([number.item(), virial is not None, *moments.ravel()])

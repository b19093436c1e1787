"""Lets a deterministic run go on, bit for bit, from any step.

How sums are rounded depends on the pair list, which was built from earlier positions. So a restart
keeps the last state that began with a search, and takes the few steps since then again.
"""

import hashlib
from collections.abc import Mapping

import numpy as np

from jostle.dynamics.integrator import Integrator
from jostle.dynamics.stepper import Stepper
from jostle.forces.force_field import ForceField
from jostle.model.arrays import Floats
from jostle.model.version import __version__

# Increment this when the keys or the meaning of a record change.
_RECORD_FORMAT = 2


def record(field: ForceField, integrator: Integrator, stepper: Stepper) -> dict[str, Floats]:
    """Return `State.replay`, which is empty unless the stepper is deterministic."""
    if stepper.anchor is None:
        return {}
    stepper.drop_anchor()
    depth = integrator.networks.depth if integrator.networks else 0
    return (
        field.read_layout()
        | stepper.anchor.read()
        | {"depth": np.array([depth]), "maker": _maker(field)}
    )


def replay(
    recorded: Mapping[str, Floats],
    step: int,
    field: ForceField,
    integrator: Integrator,
    stepper: Stepper,
) -> bool:
    """Go to `step` from a record, and say whether that was possible."""
    if stepper.anchor is None or not np.array_equal(recorded.get("maker", []), _maker(field)):
        return False
    stepper.forget_work()
    field.write_layout(recorded)
    if integrator.networks is not None:
        integrator.networks.deepen(int(recorded["depth"][0]))
    stepper.anchor.write(recorded)
    stepper.return_to_anchor()
    return stepper.catch_up(step) is None


def _maker(field: ForceField) -> Floats:
    """Return a digest of what must be the same for the record to mean anything."""
    state, backend = field.state, field.state.backend
    meshes = [str(mesh.plan.splitting) for mesh in field.meshes]
    text = repr(
        (
            _RECORD_FORMAT,
            __version__,
            backend.description.partition(" ")[2],
            backend.arithmetic,
            meshes,
        )
    )
    return np.frombuffer(hashlib.sha256(text.encode() + state.order.tobytes()).digest(), np.uint8)

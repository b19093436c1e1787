"""Everything that a simulation needs to go on from a step."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from jostle.model.arrays import Floats
from jostle.model.box import Box
from jostle.model.conversion import convert_count, convert_number
from jostle.model.errors import InputError
from jostle.model.fields import freeze_fields
from jostle.model.frozen import Immutable


@dataclass(frozen=True, eq=False, kw_only=True)
class State(Immutable):
    """What a simulation has gained since it was made. It suits any device and precision.

    Attributes:
        time: in ps. If it is None, the time follows from `step` and the simulation's `Dynamics`.
        positions: unwrapped.
        velocities: half a step behind the positions, whichever the integrator.
        seed: keys every random number.
        work: done so far by coupling and by driving forces, in kJ/mol.
        thermostats: a row for each thermostat that scales velocities: the ten velocities of its
            Nosé-Hoover chain in 1/ps, then the sum and the count of the temperatures that it has
            yet to act on.
        barostat: the strain rate in 1/ps, then the last strain; each as xx, yy, zz, xy, xz and yz.
        barostat_history: what the barostat carries to its next move: the excess variance of cell
            rescaling, then the six sums and the step count of a cycle of multiple time steps.
            None stands for zeros.
        replay: what a deterministic simulation needs to go on bit for bit. It is private to one
            version of Jostle and one kind of device, and any other passes it over.
    """

    step: int
    time: float | None = None
    positions: Floats
    velocities: Floats
    box: Box | None
    seed: int
    work: float
    thermostats: Floats
    barostat: Floats
    barostat_history: Floats | None = None
    replay: Mapping[str, Floats] = field(default_factory=dict)

    def __post_init__(self) -> None:
        freeze_fields(self)
        object.__setattr__(self, "step", convert_count(self.step, "State.step"))
        convert_number(self.time or 0, "State.time")
        for name in ("work", "thermostats", "barostat"):
            if not np.isfinite(value := getattr(self, name)).all():
                raise InputError(f"State.{name} must be finite; got {value}.")
        history = self.barostat_history
        if history is not None and not (np.shape(history) == (8,) and np.isfinite(history).all()):
            raise InputError(f"State.barostat_history must be 8 finite numbers; got {history}.")

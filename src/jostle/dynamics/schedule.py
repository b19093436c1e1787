"""What happens on each step. It depends on the absolute step number alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

# Graphs start at multiples of this. The usual intervals divide it or are multiples of it, so a
# run needs only a few distinct graphs.
GRAPH_STEPS = 100


class Step(NamedTuple):
    """The jobs of one step, beyond the update and the forces of every step.

    `after_barostat` follows a move of a box with inertia. `gauge` takes the temperature that the
    pair list is checked against. `cycle_pressure` adds the step to the barostat's mean over a cycle
    of multiple time steps.
    """

    search: bool = False
    prune: bool = False
    sample: bool = False
    thermostat: bool = False
    barostat: bool = False
    remove_momentum: bool = False
    short_range: bool = False
    long_range: bool = False
    reassign: bool = False
    after_barostat: bool = False
    gauge: bool = False
    cycle_pressure: bool = False

    @property
    def observes(self) -> bool:
        """Whether the force kernels must sum energies and the virial."""
        return self.sample or self.barostat or self.after_barostat or self.cycle_pressure

    @property
    def paces(self) -> bool:
        """Whether a thermostat or momentum removal changes the velocities afterwards."""
        return self.thermostat or self.remove_momentum

    @property
    def rescales(self) -> bool:
        """Whether velocities or the box are rescaled afterwards."""
        return self.paces or self.barostat

    @property
    def measures(self) -> bool:
        """Whether the update must sum the kinetic energy and the constraints' virial."""
        return self.observes or self.rescales or self.gauge or self.reassign


@dataclass(frozen=True)
class Schedule:
    """The interval of each job, in steps. One that is absent or 0 never happens.

    Pruning counts from the last search. The barostat acts on the mean pressure of the last
    `pressure_steps` steps, and `after_barostat` comes that many steps after it.
    """

    intervals: Mapping[str, int]
    pressure_steps: int = 1

    def jobs(self, first: int, count: int) -> tuple[Step, ...]:
        """Return the jobs of `count` steps from step `first`."""
        due = {job: [False] * count for job in Step._fields}

        def mark(job: str, start: int, end: int, interval: int) -> None:
            offsets = slice(start, min(end, count), interval)
            due[job][offsets] = [True] * len(due[job][offsets])

        for job, interval in self.intervals.items():
            if not interval or job == "prune":
                continue
            start = {"after_barostat": self.pressure_steps, "gauge": -1}.get(job, 0) - first
            mark(job, start % interval, count, interval)
            if job in ("barostat", "after_barostat") and self.pressure_steps > 1:
                for lead in range(self.pressure_steps):
                    mark("cycle_pressure", (start - lead) % interval, count, interval)
        search, prune = self.intervals["search"], self.intervals["prune"]
        for start in range(-(first % search), count, search):
            mark("prune", start if start >= 0 else start % prune, start + search, prune)
        return tuple(map(Step._make, zip(*due.values(), strict=True)))

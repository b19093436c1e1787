"""Settings that choose how the atoms move. Intervals are in steps."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from jostle.model.arrays import Numbers
from jostle.model.barostats import Barostat, CellRescale, LangevinPiston
from jostle.model.checks import (
    require_choice,
    require_class,
    require_not_negative,
    require_positive,
    require_whole,
)
from jostle.model.conversion import convert_number
from jostle.model.errors import InputError
from jostle.model.fields import freeze_fields
from jostle.model.source_dynamics import DefaultInterval
from jostle.model.terms import BONDED_KINDS
from jostle.model.thermostats import Langevin, Reassign, Thermostat
from jostle.model.thermostats.scaling import Scaling


@dataclass(frozen=True)
class MultipleTimeSteps:
    """Applies the slower forces as impulses, every few steps (r-RESPA).

    Attributes:
        long_range: the interval of the reciprocal sums, and of the implicit solvent's force
            through its Born radii. It must be a multiple of `short_range`.
        short_range: the interval of the pairs, and of 1-4 pairs under `Nonbonded.cut_14`.
        splitting: with "c1" or "c2", NAMD's smooth function divides an Ewald sum into fast and
            slow. With None, as in GROMACS, only the reciprocal sum is slow.
        slow_terms: the kinds of bonded term that act with the long range.
    """

    long_range: int = 2
    _: KW_ONLY
    short_range: int = 1
    splitting: Literal["c1", "c2"] | None = None
    slow_terms: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        freeze_fields(self)
        require_positive(self, "long_range", "short_range")
        require_whole(self, "long_range", "short_range")
        require_choice(self, "splitting", ("c1", "c2", None))
        if self.long_range % self.short_range:
            raise InputError(
                f"The long-range interval, {self.long_range}, must be a multiple of the "
                f"short-range one, {self.short_range}."
            )
        for kind in set(self.slow_terms) - set(BONDED_KINDS):
            raise InputError(
                f"There is no bonded term {kind!r}.", f"Use one of {', '.join(BONDED_KINDS)}."
            )


@dataclass(frozen=True)
class Dynamics:
    """Dynamics with a `timestep` in ps.

    Attributes:
        integrator: both give the same positions. With "leapfrog", velocities are half a step
            behind them, and the kinetic energy is the mean of two half steps. With
            "velocity-verlet", velocities and the kinetic energy are those of the step itself.
        thermostat: one, or several. No atom may have two of the same family: Langevin, Reassign,
            or those that scale velocities.
        momentum_removal_interval: how often the centre of mass is stopped; 0 for never.
        momentum_groups: sets of atoms, each of which is stopped on its own. By default all is one,
            unless some atoms are fixed: then nothing is stopped.
        energy_interval: how often energies and pressure are sampled; 0 for never.
        group_pressure: also sample NAMD's group pressure, in which each heavy atom and its
            hydrogens are one body.
        seed: keys every random number; None draws one.
        constrain_start: make the starting positions and velocities satisfy the constraints, and
            stop each centre of mass whose momentum is to be removed.
        half_step_start: the starting velocities are half a step behind, even with velocity Verlet.
        first_step, start_time: the number of the first step, and the time (ps) of step 0.
    """

    timestep: float = 0.002
    _: KW_ONLY
    integrator: Literal["leapfrog", "velocity-verlet"] = "leapfrog"
    thermostat: Thermostat | Sequence[Thermostat] | None = None
    barostat: Barostat | None = None
    multiple_steps: MultipleTimeSteps | None = None
    momentum_removal_interval: int = DefaultInterval(100)
    momentum_groups: Sequence[Numbers] = ()
    energy_interval: int = 100
    group_pressure: bool = False
    seed: int | None = None
    constrain_start: bool = True
    half_step_start: bool = False
    first_step: int = 0
    start_time: float = 0.0

    def __post_init__(self) -> None:
        freeze_fields(self)
        require_positive(self, "timestep")
        convert_number(self.start_time, "Dynamics.start_time")
        require_choice(self, "integrator", ("leapfrog", "velocity-verlet"))
        require_not_negative(
            self, "momentum_removal_interval", "energy_interval", "seed", "first_step"
        )
        require_whole(self, "momentum_removal_interval", "energy_interval", "seed", "first_step")
        for each in self.thermostats:
            if not isinstance(each, Langevin | Reassign | Scaling):
                raise InputError(f"{each!r} is not a thermostat.", "Use one such as Langevin(300).")
        require_class(self, multiple_steps=MultipleTimeSteps | None)
        barostat = self.barostat
        if not isinstance(barostat, Barostat | None):
            raise InputError(f"{barostat!r} is not a barostat.", "Use one such as CellRescale().")
        is_thermal = isinstance(barostat, CellRescale) or (
            isinstance(barostat, LangevinPiston) and barostat.temperature is None
        )
        if is_thermal and not self.thermostats:
            raise InputError(
                f"{type(barostat).__name__} needs a temperature.",
                "Add a thermostat, or remove the barostat.",
            )

    @property
    def thermostats(self) -> tuple[Thermostat, ...]:
        """The thermostats, however many there are."""
        given = self.thermostat
        if isinstance(given, Iterable) and not isinstance(given, str):
            return tuple(given)
        return () if given is None else (given,)


def target_temperatures(dynamics: Dynamics) -> set[float]:
    """Return every temperature that any thermostat aims for, at any time."""
    return {float(each) for bath in dynamics.thermostats for each in bath.schedule.temperatures}

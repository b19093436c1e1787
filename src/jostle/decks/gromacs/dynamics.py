"""The mdp keywords for the integrator or the minimiser, and for the groups that they act on."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from jostle.decks.gromacs.coupling import read_barostat, read_thermostats
from jostle.decks.gromacs.groups import Groups
from jostle.decks.gromacs.multiple_steps import read_multiple_steps
from jostle.decks.gromacs.options import Options
from jostle.model.arrays import Integers
from jostle.model.barostats import CellRescale
from jostle.model.dynamics import Dynamics
from jostle.model.minimization import Minimization
from jostle.model.nonbonded import Nonbonded
from jostle.model.system import System
from jostle.model.thermostats import Thermostat

_MINIMISERS: dict[str, Literal["steepest", "conjugate-gradient", "l-bfgs"]] = {
    "steep": "steepest",
    "cg": "conjugate-gradient",
    "l-bfgs": "l-bfgs",
}
_ENDLESS = 2**31 - 1


class Motion:
    """How an mdp moves the atoms, read before the system is.

    Attributes:
        dynamics: all but the atoms of its groups, which `for_system` adds.
        steps: -1 if the dynamics have no end.
    """

    def __init__(self, options: Options, energy_interval: int, nonbonded: Nonbonded) -> None:
        self._options = options
        self._thermostats: list[Thermostat | None] = []
        self._momentum_names: list[str] = []
        self.minimization: Minimization | None = None
        integrator = options.for_run(
            lambda: options.word("integrator", "md", "md-vv", "sd", *_MINIMISERS), "md"
        )
        self.minimizes = integrator in _MINIMISERS
        self.steps = options.for_run(lambda: options.integer("nsteps", least=-1), 0)
        start = options.attempt(self._read_start, Dynamics())
        self.dynamics = replace(start, energy_interval=energy_interval)
        if self.minimizes:
            self.steps = _ENDLESS if self.steps < 0 else self.steps
            self.minimization = options.for_run(lambda: self._read_minimization(integrator), None)
        else:
            self._read_dynamics(integrator, nonbonded)

    @property
    def coupled(self) -> list[bool]:
        """Whether each of `tc-grps` has a thermostat."""
        return [thermostat is not None for thermostat in self._thermostats]

    def for_system(self, system: System, groups: Groups) -> Dynamics:
        """Return the dynamics, with the atoms of `tc-grps` and `comm-grps`."""
        options, dynamics = self._options, self.dynamics
        if self._thermostats:
            placed = options.for_run(lambda: self._placed(system, groups), dynamics.thermostat)
            dynamics = replace(dynamics, thermostat=placed)
        if self._momentum_names:
            stopped = options.for_run(lambda: self._momentum_groups(groups), ())
            dynamics = replace(dynamics, momentum_groups=stopped)
        if system.fixed is not None and not dynamics.momentum_groups:  # or nothing is stopped
            dynamics = replace(dynamics, momentum_groups=(np.arange(len(system)),))
        return dynamics

    def _read_start(self) -> Dynamics:
        options = self._options
        is_free = not options.flag("continuation")
        start = Dynamics(constrain_start=is_free, start_time=options.number("tinit"))
        if self.minimizes:
            # A minimiser constrains its own start, with equal masses, as GROMACS's does.
            return replace(start, constrain_start=is_free and options.single_point)
        return replace(
            start,
            timestep=options.positive("dt"),
            seed=read_seed(options, "ld-seed"),
            constrain_start=options.flag("gen-vel") or is_free,
            first_step=options.integer("init-step"),
        )

    def _read_minimization(self, integrator: str) -> Minimization:
        options = self._options
        settings = Minimization(
            _MINIMISERS[integrator],
            steps=self.steps,
            # With emtol = 0, GROMACS still stops once it can make no progress.
            tolerance=max(options.not_negative("emtol"), sys.float_info.min),
            first_move=options.positive("emstep"),
            constrain_start=not options.flag("continuation"),
        )
        if integrator != "l-bfgs":
            return settings
        with options.blaming("nbfgscorr"):
            return replace(settings, history=options.integer("nbfgscorr", least=1))

    def _read_dynamics(self, integrator: str, nonbonded: Nonbonded) -> None:
        options = self._options
        self._thermostats = options.for_run(lambda: read_thermostats(options, integrator), [])
        coupled = [each for each in self._thermostats if each is not None]
        barostat = options.for_run(lambda: read_barostat(options, coupled), None)
        if isinstance(barostat, CellRescale) and not coupled:
            barostat = None  # only in a check, which has found the thermostat at fault
        self.dynamics = replace(
            self.dynamics,
            integrator="velocity-verlet" if integrator == "md-vv" else "leapfrog",
            thermostat=coupled[0] if coupled else None,
            barostat=barostat,
            multiple_steps=options.for_run(lambda: read_multiple_steps(options, nonbonded), None),
            momentum_removal_interval=options.for_run(self._read_momentum_removal, 0),
        )

    def _read_momentum_removal(self) -> int:
        options = self._options
        if options.word("comm-mode", "Linear", "None") == "None":
            return 0
        if interval := options.integer("nstcomm"):
            self._momentum_names = options.text("comm-grps").split()
        return interval

    def _placed(self, system: System, groups: Groups) -> Thermostat | Sequence[Thermostat] | None:
        options = self._options
        named = groups.with_mass(options, "tc-grps")
        if named:
            for atom in groups.left_out(named)[:1]:
                raise options.error(
                    "tc-grps",
                    f"None of tc-grps holds {system.describe_atom(atom)}.",
                    "Give every atom a group. One with tau-t = -1 has no thermostat.",
                )
        if len(named) < 2:
            return self.dynamics.thermostat
        return tuple(
            replace(thermostat, atoms=atoms)
            for thermostat, atoms in zip(self._thermostats, named.values(), strict=True)
            if thermostat is not None
        )

    def _momentum_groups(self, groups: Groups) -> tuple[Integers, ...]:
        named = groups.with_mass(self._options, "comm-grps")
        return tuple(named.values()) if len(groups.left_out(named)) or len(named) > 1 else ()


def read_seed(options: Options, name: str) -> int | None:
    """Return a seed, or None for -1. GROMACS writes the seeds that it draws with either sign."""
    seed = options.integer(name, least=None)
    return None if seed == -1 else seed % 2**32 if seed < 0 else seed

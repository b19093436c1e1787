"""The thermodynamic state that a replica samples, and what replica exchange asks of it."""

import inspect
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jostle.forces.hamiltonian import describe_hamiltonian
from jostle.model.alchemy import Lambdas
from jostle.model.arrays import Floats
from jostle.model.barostats import Barostat, BerendsenBarostat, Compressing, LangevinPiston
from jostle.model.callback import CallbackForce
from jostle.model.description import first_difference
from jostle.model.dynamics import Dynamics, target_temperatures
from jostle.model.errors import InputError
from jostle.model.external import ConstantForce, ElectricField, SteeredPull
from jostle.model.forces import Force
from jostle.model.nonbonded import Nonbonded
from jostle.model.results import Energies
from jostle.model.system import System
from jostle.model.thermostats import Langevin
from jostle.model.units import BAR_PER_ENERGY_DENSITY, BOLTZMANN

# Boxes come from files with five decimals.
_BOX_TOLERANCE = 1e-4


@dataclass(frozen=True, kw_only=True)
class Conditions:
    """A replica's state.

    Attributes:
        pressure, tension: in bar and bar nm; 0 without a barostat.
        coupling, foreign: its λ, and those at which it knows its energy.
        common: by name, what must be the same in every replica.
        box: what the barostat cannot change about the box vectors.
    """

    temperature: float
    pressure: float
    tension: float
    coupling: float | Lambdas | None
    foreign: tuple[float | Lambdas, ...]
    common: dict[str, str]
    box: Floats

    def potential_in(self, other: "Conditions", energies: Energies) -> float:
        """Return the potential energy at the λ of `other`, given this replica's `energies`."""
        if other.coupling == self.coupling:
            return energies.potential
        assert energies.alchemy is not None
        place = self.foreign.index(other.coupling)
        return energies.potential + float(energies.alchemy.differences[place])

    def reduced(self, potential: float, energies: Energies) -> float:
        """Return (U + pV − γA)/kT, for a `potential` and the box of `energies`."""
        work = self.pressure * (energies.volume or 0.0)
        if self.tension and energies.box is not None:
            work -= self.tension * float(np.linalg.norm(np.cross(*energies.box.vectors[:2])))
        return (potential + work / BAR_PER_ENERGY_DENSITY) / (BOLTZMANN * self.temperature)


def conditions_of(system: System, nonbonded: Nonbonded, dynamics: Dynamics) -> Conditions:
    """Return the state that these settings sample, or refuse them if there is none."""
    temperature, barostat = _temperature(dynamics), dynamics.barostat
    if system.drude is not None:
        raise _refusal("Drude particles, which are at a temperature of their own")
    for force in system.forces:
        if isinstance(force, CallbackForce):
            raise _refusal(
                f"the CallbackForce {force.name!r}, which may differ by replica or by time",
                "Write it as a PairPotential, a BondPotential or an ExternalPotential.",
            )
        if _drives(force):
            raise _refusal(f"the force {force.name!r}, which drives the system", "Remove it.")
    window = system.alchemy.window if system.alchemy else None
    common = describe_hamiltonian(system, nonbonded) | {
        "time step": f"{dynamics.timestep:.9g} ps",
        "integrator": dynamics.integrator,
        "multiple steps": str(dynamics.multiple_steps or "none"),
        "barostat": "none" if barostat is None else barostat.shape,
        "axes that yield": str(_yielding(barostat).astype(int)),
    }
    return Conditions(
        temperature=temperature,
        pressure=0.0 if barostat is None else _pressure(barostat, temperature),
        tension=0.0 if barostat is None else barostat.surface_tension,
        coupling=window.state if window else None,
        foreign=tuple(window.foreign) if window else (),
        common=common,
        box=np.zeros(0) if system.box is None else _lasting(system.box.vectors, barostat),
    )


def require_interval(interval: int, dynamics: Dynamics) -> None:
    """Refuse exchanges that would fall between two impulses."""
    if interval < 1 or interval != int(interval):
        raise InputError(f"Cannot exchange every {interval} steps.", "Give a whole number above 0.")
    if (steps := dynamics.multiple_steps) is not None and interval % steps.long_range:
        raise InputError(
            f"Exchanges every {interval} steps would fall between the long-range impulses.",
            f"Give a multiple of {steps.long_range}.",
        )


def require_ladder(states: Sequence[Conditions]) -> None:
    """Refuse replicas that differ in more than temperature, pressure and λ, or in nothing."""
    if len({(s.temperature, s.pressure, s.tension, s.coupling) for s in states}) < 2:
        raise InputError(
            "Replica exchange needs states that differ.",
            "Give at least two temperatures, pressures or values of λ.",
        )
    for number, (lower, upper) in enumerate(itertools.pairwise(states)):
        pair = f"Replicas {number} and {number + 1} cannot be exchanged"
        if difference := first_difference(lower.common, upper.common):
            raise InputError(
                f"{pair}: {difference}.",
                "Let them differ only in their temperature, pressure, λ and starting point.",
            )
        if not np.allclose(lower.box, upper.box, rtol=0, atol=_BOX_TOLERANCE):
            raise InputError(
                f"{pair}: their boxes differ in a way that no barostat of theirs can undo.",
                "Start them from the same box.",
            )
        is_known = upper.coupling in lower.foreign and lower.coupling in upper.foreign
        if lower.coupling != upper.coupling and not is_known:
            raise InputError(
                f"{pair}: each needs its energy at the other's λ.",
                "Put the replicas in the order of λ, with their neighbours as foreign states.",
            )


def _refusal(what: str, remedy: str | None = None) -> InputError:
    return InputError(f"Replica exchange is not valid with {what}.", remedy)


def _temperature(dynamics: Dynamics) -> float:
    remedy = "Use Langevin dynamics, stochastic velocity rescaling or Nosé-Hoover coupling."
    baths = dynamics.thermostats
    for bath in baths:
        if not bath.is_canonical:
            name = type(bath).__name__
            raise _refusal(f"the {name} thermostat, which gives no ensemble", remedy)
    if all(isinstance(bath, Langevin) and not np.any(bath.friction) for bath in baths):
        raise _refusal("no thermostat", remedy)
    targets = target_temperatures(dynamics)
    if len(targets) > 1 or 0 in targets:
        raise _refusal(
            "annealing, groups at different temperatures, or 0 K",
            "Give each replica one constant temperature.",
        )
    return targets.pop()


def _drives(force: Force) -> bool:
    """Say whether a force depends on time or on the start, or has no bounded energy."""
    if isinstance(force, SteeredPull):
        return bool(force.speed) or force.start is None
    function = getattr(force, "function", None)
    is_timed = function is not None and "time" in inspect.signature(function).parameters
    return is_timed or isinstance(force, ConstantForce | ElectricField)


def _yielding(barostat: Barostat | None) -> Floats:
    """Say which of xx, yy, zz, xy, xz and yz can change."""
    if barostat is None:
        return np.zeros(6, bool)
    yields = np.arange(6) < 3
    if isinstance(barostat, Compressing):
        yields = barostat.components("compressibility") > 0
    return yields & (np.arange(6) == 2) if barostat.shape == "constant-area" else yields


def _pressure(barostat: Barostat, temperature: float) -> float:
    if isinstance(barostat, BerendsenBarostat):
        raise _refusal(
            "the Berendsen barostat, which gives no ensemble",
            "Use stochastic cell rescaling, Parrinello-Rahman coupling or the Langevin piston.",
        )
    if isinstance(barostat, LangevinPiston) and barostat.temperature not in (None, temperature):
        raise _refusal("a piston that is not at the thermostat's temperature", "Make them equal.")
    targets, yields = barostat.components("pressure"), _yielding(barostat)
    normal = set(targets[:3][yields[:3]].tolist())
    if len(normal) > 1 or targets[3:].any():
        raise _refusal("a pressure that depends on direction", "Give one pressure for all axes.")
    return float(normal.pop()) if normal else 0.0


def _lasting(vectors: Floats, barostat: Barostat | None) -> Floats:
    """Return box vectors with all that the barostat can change taken out."""
    yields, lengths = _yielding(barostat), np.linalg.norm(vectors, axis=0)
    if barostat is None:
        return vectors
    if yields[3:].any():
        fixed_lengths = np.diag(vectors) * ~yields[:3]
        return np.asarray(fixed_lengths)
    leaders = {"isotropic": [0, 0, 0], "semi-isotropic": [0, 0, 2]}.get(barostat.shape, [0, 1, 2])
    return np.asarray(vectors / np.where(yields[:3], lengths[leaders], 1))

"""What a system must satisfy before ranks divide it."""

import pickle
from dataclasses import fields, replace

from jostle.backends.ranks import Communicator
from jostle.forces.drude.nbthole import has_nbthole_pairs
from jostle.forces.hamiltonian import describe_hamiltonian
from jostle.model.callback import CallbackForce
from jostle.model.description import described, first_difference
from jostle.model.dynamics import Dynamics
from jostle.model.errors import InputError
from jostle.model.nonbonded import Ewald, Nonbonded
from jostle.model.surface import SurfaceArea
from jostle.model.system import System

UNDIVIDED = "Run it in one process, or give each rank a replica of its own."


def require_same(ranks: Communicator, description: dict[str, str]) -> None:
    """Refuse, on every rank, settings in which any differs from the first."""
    first, *others = ranks.allgather(description)
    for rank, other in enumerate(others, 1):
        if difference := first_difference(first, other):
            raise InputError(
                f"Ranks 0 and {rank} must have the same settings, but {difference}.",
                "Seed whatever is random, or make it on one rank and send it to the rest.",
            )


def describe_dynamics(dynamics: Dynamics) -> dict[str, str]:
    """Return the dynamics, for `require_same`."""
    parts = {each.name.replace("_", " "): getattr(dynamics, each.name) for each in fields(dynamics)}
    parts["thermostat"] = dict(enumerate(dynamics.thermostats, 1))
    parts["momentum groups"] = dict(enumerate(dynamics.momentum_groups, 1))
    return described(parts | {"seed": str(dynamics.seed)})  # a number would be rounded


def common_system(ranks: Communicator, system: System, nonbonded: Nonbonded) -> System:
    """Return the system with the first rank's start, which a script may have drawn at random."""
    require_same(ranks, {"atoms": str(len(system))})
    start = {name: getattr(system, name) for name in ("positions", "velocities", "box")}
    own = pickle.dumps(start)
    if (first := ranks.bcast(own)) != own:  # a new system would copy the whole topology
        system = replace(system, **pickle.loads(first))
    # A rank that helps another reads its per-atom values, which lie in the forces' order.
    order = " then ".join(force.name for force in system.forces)
    layout = described({"pair list": nonbonded.pair_list, "order of the forces": order})
    require_same(ranks, describe_hamiltonian(system, nonbonded) | layout)
    return system


def require_divisible(system: System, nonbonded: Nonbonded, deterministic: bool) -> None:
    """Refuse by name what only a single process can run."""
    for feature, is_used in {
        "A system without a box": system.box is None,
        "A deterministic run": deterministic,
        "Alchemy": system.alchemy is not None,
        "An implicit solvent": nonbonded.solvent is not None,
        "A surface-area term": any(isinstance(force, SurfaceArea) for force in system.forces),
        "A CallbackForce": any(isinstance(force, CallbackForce) for force in system.forces),
        "A plain Ewald sum": isinstance(nonbonded.coulomb, Ewald),
        "A system with energy groups": bool(system.energy_groups),
        "NBThole screening": has_nbthole_pairs(system),
    }.items():
        if is_used:
            raise InputError(f"{feature} cannot be divided among ranks.", UNDIVIDED)

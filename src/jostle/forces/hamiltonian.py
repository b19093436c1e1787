"""Describes a system's energy function, so that replicas or ranks can compare theirs."""

from collections.abc import Iterable
from dataclasses import fields, replace

from jostle.forces.written import Written, formula_digest
from jostle.model.alchemy import Window
from jostle.model.description import described
from jostle.model.external import PositionRestraints
from jostle.model.forces import Force
from jostle.model.nonbonded import Nonbonded
from jostle.model.system import System, with_current_masses


def describe_hamiltonian(system: System, nonbonded: Nonbonded) -> dict[str, str]:
    """Return all that decides a configuration's energy, but for λ, by name."""
    system = with_current_masses(system)
    left_out = ["positions", "velocities", "box", "labels", "title", "energy_groups", "forces"]
    left_out += ("divide_mesh", "molecule_indices", "source_dynamics", "bonded_variants")
    parts: dict[str, object] = {"atoms": str(len(system)), "nonbonded": nonbonded} | {
        each.name.replace("_", " "): getattr(system, each.name)
        for each in fields(system)
        if each.name not in left_out
    }
    parts |= {
        "box": "none" if system.box is None else "one",
        "cmaps": dict(enumerate(system.cmaps)),
        "alchemy": system.alchemy and replace(system.alchemy, window=Window()),
        "fixed positions": system.fixed and system.positions[system.fixed.atoms],
    }
    restraints = [force for force in system.forces if isinstance(force, PositionRestraints)]
    if system.box is not None and any(each.follow_box != "none" for each in restraints):
        parts["box from which restraints are scaled"] = system.box
    return described(parts) | describe_forces(system.forces)


def describe_forces(forces: Iterable[Force]) -> dict[str, str]:
    """Return the part of that which is due to these added forces."""
    parts: dict[str, object] = {}
    for force in forces:
        parts[f"force {force.name}"] = force
        if isinstance(force, Written):
            parts[f"formula of {force.name}"] = f"the digest {formula_digest(force)}"
    return described(parts)

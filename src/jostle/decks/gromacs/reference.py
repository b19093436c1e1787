"""The reference of position restraints: its file, its periodic images, and `refcoord-scaling`."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from jostle.decks.gromacs.options import Options
from jostle.formats.coordinates import Coordinates
from jostle.formats.systems import set_restraint_reference
from jostle.model.arrays import Floats
from jostle.model.assembly import assemble_molecules
from jostle.model.box import Box
from jostle.model.external import PositionRestraints
from jostle.model.molecule_trees import get_molecule_trees
from jostle.model.system import System

# grompp reads this file from its working directory if -r is not given.
DEFAULT_REFERENCE = Path("restraint.gro")
_FOLLOWING: dict[str, Literal["none", "all", "centre"]] = {
    "no": "none",
    "all": "all",
    "com": "centre",
}


def apply_reference_scaling(options: Options, system: System, reference: Coordinates) -> System:
    """Give the restraints of `system` the positions of `reference`, under refcoord-scaling."""
    following = options.choice("refcoord-scaling", _FOLLOWING) if system.box else _FOLLOWING["no"]
    box = reference.box
    if following != "none" and box is None:
        raise options.error(
            "refcoord-scaling",
            "refcoord-scaling needs the box of the reference coordinates, which have none.",
            "Add one, or set refcoord-scaling = no.",
        )
    if system.box is None or box is None:
        return set_restraint_reference(system, reference.positions)
    restraints = [force for force in system.forces if isinstance(force, PositionRestraints)]
    others = [force for force in system.forces if not isinstance(force, PositionRestraints)]
    strain = np.linalg.solve(box.vectors, system.box.vectors - box.vectors)
    positions = _pad_positions(system, reference, box)
    if following == "centre":
        restraints = [_merge_restraints(restraints)]
        positions = assemble_molecules(system, positions, box, np.asarray(restraints[0].atoms))
        positions = positions + _compute_centre(options, system, positions, restraints[0]) @ strain
    elif following == "all":
        positions = positions + positions @ strain
    elif strain.any():
        # The parts of a wrapped molecule fit together only in the box that wrapped them.
        positions, _ = get_molecule_trees(system, box).make_whole(positions, box)
    scaled = [replace(r, reference=positions[r.atoms], follow_box=following) for r in restraints]
    return replace(system, forces=(*others, *scaled))


def _pad_positions(system: System, reference: Coordinates, box: Box) -> Floats:
    """Return a position for each atom: from `reference`, or else from `system` scaled to `box`."""
    assert system.box is not None
    positions = system.positions @ np.linalg.solve(system.box.vectors, box.vectors)
    count = min(len(system), len(reference.positions))
    positions[:count] = reference.positions[:count]
    return np.asarray(positions)


def _merge_restraints(restraints: list[PositionRestraints]) -> PositionRestraints:
    """Make one force of the harmonic and the flat-bottomed restraints, which share a centre."""
    atoms, reference, stiffness, radius = (
        np.concatenate([getattr(each, name) for each in restraints])
        for name in ("atoms", "reference", "stiffness", "radius")
    )
    return PositionRestraints(atoms, reference, stiffness, radius=radius, name=restraints[0].name)


def _compute_centre(
    options: Options, system: System, positions: Floats, restraints: PositionRestraints
) -> Floats:
    """Return the centre of mass of the restrained atoms at `positions`."""
    atoms = np.unique(restraints.atoms)
    if not system.masses[atoms].any():
        raise options.error(
            "refcoord-scaling",
            "The restrained atoms have no mass, and so no centre of mass.",
            "Set refcoord-scaling = all.",
        )
    return np.asarray(np.average(positions[atoms], axis=0, weights=system.masses[atoms]))

"""Reads a system from a topology and coordinates in any pair of formats."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import numpy as np

from jostle.formats.atom_order import check_atom_order
from jostle.formats.coordinates import Coordinates, merge_labels
from jostle.formats.gromacs import TOP, RigidBonds
from jostle.formats.input_warnings import limit_warnings, report_warning
from jostle.formats.kinds import CoordinateFormat, TopologyFormat
from jostle.formats.registry import formats_of, recognise
from jostle.formats.text import SAMPLE_BYTES, Paths, Place, as_paths, read_bytes, require_text
from jostle.model.arrays import Floats
from jostle.model.element_inference import drop_implausible_elements, flag_hydrogens
from jostle.model.errors import InputError
from jostle.model.external import PositionRestraints
from jostle.model.rigid import with_rigid_water
from jostle.model.system import System


def read_system(
    topology: str | Path,
    coordinates: str | Path,
    *,
    parameters: Paths = (),
    rigid_water: bool | None = None,
    rigid_bonds: RigidBonds = "none",
    defines: Mapping[str, str] | None = None,
    include_dirs: Paths = (),
    reference: str | Path | None = None,
    state_b: bool = False,
    max_warnings: int = 0,
) -> System:
    """Read a topology (top, prmtop or psf), and coordinates as `read_coordinates` does.

    Args:
        parameters: for a psf, its prm, str or X-PLOR files. Later ones override earlier ones.
        rigid_water: for a psf or a prmtop, which do not say. Water is rigid unless this is False.
        rigid_bonds: the bonds that become constraints: "none", "hydrogen" or "all". In a top they
            are those that grompp would choose.
        defines: for a top, preprocessor macros such as `{"FLEXIBLE": ""}`.
        include_dirs: for a top; searched after the including file's folder, and before GMXLIB.
        reference: for a top, the coordinates that its position restraints refer to.
        state_b: for a top, read its B state too, as the system's `Transformation`.
        max_warnings: how many probable mistakes in the files to allow, as `grompp -maxwarn` does.
    """
    with limit_warnings(max_warnings):
        return read_system_files(
            Path(topology),
            Path(coordinates),
            rigid_water=rigid_water,
            rigid_bonds=rigid_bonds,
            parameters=as_paths(parameters),
            defines=defines,
            include_dirs=as_paths(include_dirs),
            reference=reference,
            state_b=state_b,
        )


def read_system_files(
    topology: Path,
    coordinates: Path,
    *,
    rigid_water: bool | None,
    rigid_bonds: RigidBonds,
    **options: Any,
) -> System:
    """Do the work of `read_system`, and leave the warnings to the caller's `limit_warnings`."""
    if rigid_bonds not in get_args(RigidBonds):
        raise InputError(f"rigid_bonds cannot be {rigid_bonds!r}.", "Use none, hydrogen or all.")
    chosen = topology_format(topology)
    given = {name: value for name, value in options.items() if value}
    has_constraints = "rigid_bonds" in chosen.options
    if has_constraints:
        given |= {"rigid_bonds": rigid_bonds}
        given |= {} if rigid_water is None else {"rigid_water": rigid_water}
    for name in (name for name in given if name not in chosen.options):
        usable = [*chosen.options, *(() if has_constraints else ("rigid_water", "rigid_bonds"))]
        cause = f"This is {chosen.name}, which has no use for `{name}`."
        raise InputError(cause, f"Its options are: {', '.join(usable)}.", file=topology)
    frame, reference_path = read_coordinates(coordinates), given.pop("reference", None)
    with Place(topology).blamed():
        system = match_coordinates(chosen.read(topology, frame, **given), frame, coordinates)
        system = system if has_constraints else _made_rigid(system, rigid_water, rigid_bonds)
    if reference_path is None:
        return system
    reference = read_coordinates(reference_path)
    check_reference(system, reference, Path(reference_path))
    return set_restraint_reference(system, reference.positions)


def match_coordinates(system: System, coordinates: Coordinates, path: Path) -> System:
    """Check the atom order of `coordinates`, and add the labels that only they have."""
    check_atom_order(system, coordinates, path)
    if coordinates.labels is None:
        return system
    labels = drop_implausible_elements(coordinates.labels, system)
    return replace(system, labels=merge_labels(system.labels or labels, labels))


def check_reference(system: System, reference: Coordinates, path: Path) -> None:
    """Check that `reference`, read from `path`, has the restrained atoms of `system`."""
    restrained = [force.atoms for force in system.forces if isinstance(force, PositionRestraints)]
    if not restrained:
        return
    atoms, count = np.concatenate(restrained), len(reference.positions)
    remedy = "Give reference coordinates for the whole system."
    if atoms.max() >= count:
        cause = f"Atom {atoms.max() + 1} is restrained, but the reference has only {count} atoms."
        raise InputError(cause, remedy, file=path)
    if count != len(system):
        cause = f"The restraints' reference has {count} atoms, but the system has {len(system)}."
        report_warning(InputError(cause, remedy, file=path))
    else:
        check_atom_order(system, reference, path, atoms)


def set_restraint_reference(system: System, positions: Floats) -> System:
    """Return a copy of `system` whose position restraints refer to `positions`."""
    forces = (
        replace(force, reference=positions[force.atoms])
        if isinstance(force, PositionRestraints)
        else force
        for force in system.forces
    )
    return replace(system, forces=tuple(forces))


def topology_format(path: Path) -> TopologyFormat:
    """Return a topology's format. A top may start with any text, so it takes what fits no other."""
    return recognise(path, TopologyFormat) or TOP


def read_coordinates(path: str | Path) -> Coordinates:
    """Read a gro, pdb or CHARMM crd file, an AMBER restart, a NAMD binary coor or a checkpoint.

    NAMD writes the box and the velocities to files of their own, so `run.coor` brings in `run.xsc`
    and `run.vel` if they lie beside it.
    """
    path = Path(path)
    if (chosen := recognise(path, CoordinateFormat)) is None:
        require_text(path, read_bytes(path, SAMPLE_BYTES))
        remedy = f"Use {', or '.join(each.name for each in formats_of(CoordinateFormat))}."
        raise InputError("These coordinates are in no known format.", remedy, file=path)
    return chosen.read(path)


def _made_rigid(system: System, water: bool | None, bonds: RigidBonds) -> System:
    if water is None or water:
        system = with_rigid_water(system)
    if bonds == "none":
        return system
    is_selected = np.ones(len(system), bool) if bonds == "all" else flag_hydrogens(system)
    return system.with_rigid_hydrogen_bonds(is_selected)

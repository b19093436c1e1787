"""The mdp keywords that decide how the system is read, and what is then done to it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from jostle.decks.gromacs.dynamics import read_seed
from jostle.decks.gromacs.external import read_fields, read_frozen
from jostle.decks.gromacs.free_energy import FreeEnergy
from jostle.decks.gromacs.groups import Groups
from jostle.decks.gromacs.options import Options
from jostle.decks.gromacs.reference import DEFAULT_REFERENCE, apply_reference_scaling
from jostle.formats.coordinates import Coordinates
from jostle.formats.gromacs import TOP, RigidBonds, Topology
from jostle.formats.systems import (
    check_reference,
    match_coordinates,
    read_coordinates,
    read_system_files,
    topology_format,
)
from jostle.formats.text import quoted
from jostle.model.arrays import Integers
from jostle.model.errors import InputError
from jostle.model.external import ElectricField, PositionRestraints
from jostle.model.molecules import find_molecules
from jostle.model.seeds import fresh_seed
from jostle.model.system import System

_RIGID_BONDS: dict[str, RigidBonds] = {"none": "none", "h-bonds": "hydrogen", "all-bonds": "all"}
_REST = "rest"


@dataclass(frozen=True)
class SystemFiles:
    """The files that go with an mdp, and the directory of those that grompp reads by default."""

    topology: Path
    coordinates: Path
    parameters: Sequence[Path]
    reference: Path | None
    index: Path | None
    working_directory: Path = Path()


class SystemPlan:
    """What an mdp asks of the system, read before the system is."""

    def __init__(
        self, options: Options, free_energy: FreeEnergy | None, *, needs_velocities: bool
    ) -> None:
        self._options, self._needs_velocities = options, needs_velocities
        self._free_energy = free_energy
        attempt = options.attempt
        # Either value is right: bonded terms always take the nearest image.
        attempt(lambda: options.flag("periodic-molecules"), False)
        self.is_periodic = attempt(lambda: options.word("pbc", "xyz", "no") == "xyz", True)
        self._rigid_bonds: RigidBonds = attempt(
            lambda: options.choice("constraints", _RIGID_BONDS), "none"
        )
        macros: list[str] = attempt(lambda: self._arguments("define", "-D"), [])
        self._defines = dict(word.partition("=")[::2] for word in macros)
        self._include_dirs: list[str] = attempt(lambda: self._arguments("include", "-I"), [])
        self._fields: list[ElectricField] = attempt(lambda: read_fields(options), [])
        self._mass_factor = options.for_run(self._read_mass_factor, 1.0)
        self.drawn = attempt(self._read_velocities, None) if needs_velocities else None

    def load(self, files: SystemFiles) -> tuple[System, Groups]:
        """Read the system, and make the changes."""
        options = self._options
        if topology_format(files.topology) is TOP:
            system, topology = self._read_top(files)
        else:
            system, topology = self._read_other(files), None
        system = self._boxed(system, files)
        if self._free_energy is not None:
            molecules = {}
            if self._free_energy.molecule_type:
                molecules = topology.molecules() if topology else _named_by_residue(system)
            transformed = partial(self._free_energy.transformed, system, molecules)
            system = options.attempt(transformed, system)
        if self._mass_factor > 1:
            system = options.for_run(partial(self._repartitioned, system), system)
        if any(isinstance(force, PositionRestraints) for force in system.forces):
            system = options.attempt(partial(self._with_reference, system, files), system)
        elif files.reference is not None:
            options.notes.append(f"No atom is restrained, so {files.reference} has no effect.")
        groups = Groups(system, files.index, files.working_directory, is_top=topology is not None)
        system = replace(
            system,
            forces=(*system.forces, *self._fields),
            fixed=options.for_run(lambda: read_frozen(options, system, groups), None),
            energy_groups=options.for_run(lambda: self._energy_groups(system, groups), {}),
        )
        if self.drawn is not None:
            system = system.with_temperature(*self.drawn)
        elif system.velocities is None and self._needs_velocities:
            options.notes.append(
                f"{files.coordinates} has no velocities, so the atoms start at rest."
            )
        return system, groups

    def _repartitioned(self, system: System) -> System:
        name, factor = "mass-repartition-factor", self._mass_factor
        with self._options.blaming(name):
            repartitioned = system.with_repartitioned_masses(factor)
        masses, min_mass = repartitioned.masses, factor * system.masses[system.masses > 0].min()
        is_too_light = (masses > 0) & (masses < min_mass) & (system.drude is None)
        for atom in np.flatnonzero(is_too_light)[:1]:
            self._options.warn_for_run(
                name,
                f"{name} = {factor:g} cannot raise {system.describe_atom(atom)} to {min_mass:g} u, "
                "since no heavier atom is bonded to it.",
                "Use a smaller factor, or set the masses in the topology.",
            )
        return repartitioned

    def _read_top(self, files: SystemFiles) -> tuple[System, Topology]:
        if files.parameters:
            cause = f"This is {TOP.name}, which has no use for `parameters`."
            raise InputError(cause, "It includes its own force field.", file=files.topology)
        coordinates = read_coordinates(files.coordinates)
        topology = Topology(files.topology, self._defines, self._include_dirs)
        system = topology.system(
            coordinates,
            rigid_bonds=self._rigid_bonds,
            state_b=self._free_energy is not None,
        )
        system = match_coordinates(system, coordinates, files.coordinates)
        if self._rigid_bonds == "hydrogen":
            self._note_other_hydrogens(system)
        return system, topology

    def _read_other(self, files: SystemFiles) -> System:
        """Read a prmtop or a psf, whose water follows -DFLEXIBLE as a top's does."""
        options = self._options
        for name in sorted(self._defines.keys() - {"FLEXIBLE"}):
            cause = f"-D{name} can do nothing in {files.topology}, which is not a GROMACS topology."
            remedy = "Remove it to run without what it switches on."
            options.refuse(options.error("define", cause, remedy))
        is_rigid = self._rigid_bonds != "none" or not self._defines
        options.notes.append(
            "Any water is rigid. To free it, set define = -DFLEXIBLE and constraints = none."
            if is_rigid
            else "With -DFLEXIBLE, any water is flexible."
        )
        return read_system_files(
            files.topology,
            files.coordinates,
            parameters=files.parameters,
            reference=files.reference,
            rigid_water=is_rigid,
            rigid_bonds=self._rigid_bonds,
        )

    def _with_reference(self, system: System, files: SystemFiles) -> System:
        path, default_path = files.reference, files.working_directory / DEFAULT_REFERENCE
        if path is None:
            path = default_path if default_path.exists() else None
            self._options.notes.append(
                f"Position restraints hold the atoms where {path or files.coordinates} has them. "
                "Give -r for another reference."
            )
        reference = Coordinates(system.positions, box=system.box)
        if path is not None:
            reference = read_coordinates(path)
            check_reference(system, reference, path)
        return apply_reference_scaling(self._options, system, reference)

    def _boxed(self, system: System, files: SystemFiles) -> System:
        if not self.is_periodic:
            return replace(system, box=None)
        if system.box is None:
            raise self._options.error(
                "pbc",
                f"pbc = xyz needs a box, but {files.coordinates} has none.",
                "Add one, or set pbc = no.",
            )
        return system

    def _note_other_hydrogens(self, system: System) -> None:
        assert system.labels is not None
        is_named = np.isin(system.labels.atom_names.astype("U1"), ["H", "h"])
        for atom in np.flatnonzero(~is_named & (system.masses > 0) & (system.masses < 1.5))[:1]:
            self._options.notes.append(
                "constraints = h-bonds takes only names that start with H for hydrogens, as grompp "
                f"does. That leaves out some light atoms, such as {system.describe_atom(atom)}."
            )

    def _energy_groups(self, system: System, groups: Groups) -> dict[str, Integers]:
        """Return the named groups and the rest, or none if one group would hold every atom."""
        chosen = groups.named_by(self._options, "energygrps")
        is_too_light = np.ones(len(system), bool)
        for atoms in chosen.values():
            is_too_light[atoms] = False
        if is_too_light.any():
            if _REST in chosen:
                cause = f"energygrps names a group {_REST}, but leaves other atoms to that name."
                raise self._options.error("energygrps", cause, "Rename it in the index file.")
            chosen[_REST] = np.flatnonzero(is_too_light)
        if len(chosen) > 1 and self._free_energy is not None:
            cause = "energygrps is not supported with free-energy = yes."
            raise self._options.error("energygrps", cause, "Remove the line.")
        return chosen if len(chosen) > 1 else {}

    def _read_mass_factor(self) -> float:
        options, name = self._options, "mass-repartition-factor"
        if options.number(name) < 1:
            raise options.error(name, f"{name} must be at least 1, not {options.text(name)}.")
        return options.number(name)

    def _read_velocities(self) -> tuple[float, int] | None:
        options = self._options
        if not options.flag("gen-vel"):
            return None
        temperature, seed = options.not_negative("gen-temp"), read_seed(options, "gen-seed")
        if seed is None:
            seed = fresh_seed()
        options.notes.append(f"Velocities are drawn at {temperature:g} K, with gen-seed = {seed}.")
        return temperature, seed

    def _arguments(self, name: str, flag: str) -> list[str]:
        """Return what follows `flag` in each word of a value such as -DFLEXIBLE -DPOSRES."""
        words = self._options.text(name).split()
        for word in words:
            if not word.startswith(flag) or word == flag:
                raise self._options.error(
                    name,
                    f"Each word of {name} must be {flag} and a name, not {quoted(word)}.",
                    f"Leave no space after {flag}.",
                )
        return [word.removeprefix(flag) for word in words]


def _named_by_residue(system: System) -> dict[str, list[Integers]]:
    """A prmtop or a psf has no molecule types, so each molecule takes its first residue's name."""
    owners, labels = find_molecules(system), system.labels
    molecules: dict[str, list[Integers]] = {}
    for atoms in np.split(np.argsort(owners, kind="stable"), np.bincount(owners).cumsum()[:-1]):
        name = "UNK" if labels is None else str(labels.residue_names[atoms[0]])
        molecules.setdefault(name, []).append(atoms)
    return molecules

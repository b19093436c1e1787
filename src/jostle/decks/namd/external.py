"""The NAMD keywords that add to the force field: restraints, driving forces and fixed atoms."""

import math
import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from jostle.decks.namd.atoms import AtomFiles
from jostle.decks.namd.options import Options, whole_number
from jostle.formats.extra_bonds import read_extra_bonds
from jostle.model.arrays import Floats, Integers
from jostle.model.external import (
    ConstantForce,
    ElectricField,
    FixedAtoms,
    PositionRestraints,
    SteeredPull,
)
from jostle.model.forces import Force
from jostle.model.lcpo_types import surface_area
from jostle.model.system import System
from jostle.model.terms import Terms
from jostle.model.units import ANGSTROM, ENERGY_PER_VOLT, KCAL

_FORCE, _STIFFNESS = KCAL / ANGSTROM, KCAL / ANGSTROM**2
_HIGHEST_EXPONENT = 32
# All that `with_changing_forces` reads and a script may change.
CHANGING_FORCES = (
    *("fixedAtoms", "constraints", "constraintScaling", "consForceScaling", "consForceConfig"),
    *("eField", "eFieldFreq", "eFieldPhase", "timestep"),
)


def with_lasting_forces(options: Options, files: AtomFiles, system: System) -> System:
    """Add what no script can change. This follows the making of rigid bonds, which it escapes."""
    if options.flag("extraBonds"):
        system = _with_extra_bonds(options, system)
    if options.flag("pairInteraction"):
        system = replace(system, energy_groups=_interacting_groups(options, files))
    if options.flag("SASA"):
        with options.blaming("SASA"):
            tension = options.number("surfaceTension") * _STIFFNESS
            system = system.with_forces(surface_area(system, tension))
    return system


def with_changing_forces(
    options: Options, files: AtomFiles, system: System, timestep: float
) -> System:
    """Add the fixed atoms, the restraints and the driving forces, as they are set now."""
    if options.flag("fixedAtoms"):
        fixed = files.column("fixedAtomsFile", "fixedAtomsCol") != 0
        interact = options.flag("fixedAtomsForces")
        if _has_any(options, "fixedAtoms", fixed):
            system = replace(system, fixed=FixedAtoms(fixed, interact=interact))
    makers: dict[str, Callable[[], Force | None]] = {
        "constraints": lambda: _restraints(options, files),
        "constantForce": lambda: _constant_force(options, files),
        "SMD": lambda: _pull(options, files, system, timestep),
        "eFieldOn": lambda: _field(options),
    }
    forces: list[Force | None] = []
    for name in filter(options.flag, makers):
        with options.blaming(name):
            forces.append(makers[name]())
    return system.with_forces(*filter(None, forces))


def _has_any(options: Options, name: str, flags: Integers) -> bool:
    if not flags.any():
        options.notes.append(f"{name} is on, but its file marks no atoms.")
    return bool(flags.any())


def _with_extra_bonds(options: Options, system: System) -> System:
    bonded = dict(system.bonded)
    for path in options.paths("extraBondsFile"):
        for kind, terms in read_extra_bonds(path, len(system)).items():
            if kind == "angle" and options.flag("extraBondsCosAngles"):
                kind = "cosine_angle"
            bonded[kind] = Terms.joined([bonded[kind], terms]) if kind in bonded else terms
    return replace(system, bonded=bonded)


def _interacting_groups(options: Options, files: AtomFiles) -> dict[str, Integers]:
    flags = files.column("pairInteractionFile", "pairInteractionCol").astype(np.int64)
    groups = {}
    for number in (1,) if options.flag("pairInteractionSelf") else (1, 2):
        name = f"pairInteractionGroup{number}"
        atoms = np.flatnonzero(flags == options.integer(name, least=-(2**31)))
        if not len(atoms):
            raise options.error(name, f"No atom is marked {options.text(name)}, as {name} asks.")
        groups[f"group{number}"] = atoms
    if len(groups) == 2 and np.array_equal(groups["group1"], groups["group2"]):
        raise options.error(name, "The two groups are the same.", "Use pairInteractionSelf on.")
    options.notes.append(
        f"With pairInteraction, NAMD's log has only the energy of group1-group{len(groups)}. "
        "That is listed under the interactions. The other figures are the whole system's."
    )
    return groups


def _restraints(options: Options, files: AtomFiles) -> PositionRestraints | None:
    options.path("conskfile")
    stiffness = files.column("conskfile", "conskcol")
    reference, chosen = files.pdb("consref").positions, stiffness > 0
    files.require_order("consref", chosen)
    exponent, scale = options.integer("consexp", least=1), options.not_negative("constraintScaling")
    if exponent > _HIGHEST_EXPONENT:
        raise options.unsupported("consexp", f"Use at most {_HIGHEST_EXPONENT}.")
    axes = np.ones(3)
    if options.flag("selectConstraints"):
        axes = np.array([options.flag(f"selectConstr{axis}") for axis in "XYZ"], float)
    if not _has_any(options, "constraints", chosen):
        return None
    # NAMD's energy has no ½.
    rows = np.outer(2 * stiffness[chosen] * KCAL / ANGSTROM**exponent, axes)
    return PositionRestraints(chosen, reference[chosen], rows, scale=scale, exponent=exponent)


def _constant_force(options: Options, files: AtomFiles) -> ConstantForce | None:
    scale = options.number("consForceScaling")
    if "consForceConfig" in options:
        forces = _configured_forces(options, len(files.positions)) * _FORCE
    elif "consForceFile" in options:
        pdb = files.pdb("consForceFile")
        forces = pdb.occupancies[:, None] * pdb.positions / ANGSTROM * _FORCE
        files.require_order("consForceFile", np.asarray(forces.any(axis=1)))
    else:
        options.notes.append("Without consForceFile, constantForce waits for consForceConfig.")
        return None
    chosen = np.asarray(forces.any(axis=1))
    if not _has_any(options, "constantForce", chosen):
        return None
    return ConstantForce(chosen, forces[chosen], scale=scale)


def _configured_forces(options: Options, atom_count: int) -> Floats:
    """Return each atom's force, from a list of n indices and a list of n vectors."""
    name = "consForceConfig"
    words, place = re.findall(r"[^\s{}]+", options.text(name)), options.place(name)
    count = len(words) // 4
    atoms = [whole_number(word, "an atom's index", place) for word in words[:count]]
    if max(atoms, default=0) >= atom_count:
        raise place.error(
            f"{name} names the atom {max(atoms)}.", f"Indices run from 0 to {atom_count - 1}."
        )
    forces = np.zeros((atom_count, 3))
    forces[atoms] = np.reshape([place.number(word, "a force") for word in words[count:]], (-1, 3))
    return forces


def _pull(options: Options, files: AtomFiles, system: System, timestep: float) -> SteeredPull:
    pdb, direction = files.pdb("SMDFile"), options.vector("SMDDir")
    files.require_order("SMDFile", pdb.occupancies != 0)
    masses = system.masses * (pdb.occupancies != 0)
    if not masses.any():
        raise options.error(
            "SMDFile", "SMDFile marks no atoms.", "Give those to pull an occupancy other than 0."
        )
    if not direction.any():
        raise options.error("SMDDir", "SMDDir cannot be zero.")
    return SteeredPull(
        masses > 0,
        direction / np.linalg.norm(direction),
        stiffness=options.not_negative("SMDk") * _STIFFNESS,
        speed=options.number("SMDVel") * ANGSTROM / timestep,
        start=masses @ pdb.positions / masses.sum(),
        transverse_stiffness=options.not_negative("SMDk2") * _STIFFNESS,
    )


def _field(options: Options) -> ElectricField:
    if options.flag("eFieldNormalized"):
        raise options.unsupported("eFieldNormalized", "Give eField itself, in kcal/(mol Å e).")
    strength = options.vector("eField") * _FORCE / ENERGY_PER_VOLT
    frequency = 2 * math.pi * options.number("eFieldFreq")
    phase = math.radians(options.number("eFieldPhase"))
    if not frequency:
        return ElectricField(strength * math.cos(phase))
    return ElectricField(strength, angular_frequency=frequency, peak_time=phase / frequency)

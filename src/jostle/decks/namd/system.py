"""The NAMD keywords for the structure, its cell and its starting state."""

from dataclasses import replace
from functools import partial

import numpy as np

from jostle.decks.namd.alchemy import AlchemicalGroups
from jostle.decks.namd.atoms import AtomFiles
from jostle.decks.namd.conflicts import handle_header_conflict, note_born_radii, select_14_scales
from jostle.decks.namd.drude import with_drude_settings
from jostle.decks.namd.options import Options
from jostle.formats.amber import read_prmtop
from jostle.formats.charmm import read_charmm
from jostle.formats.charmm.xplor import NotXplor
from jostle.formats.namd_tables import cut_at
from jostle.formats.xsc import Xsc
from jostle.model.arrays import Floats
from jostle.model.box import Box
from jostle.model.element_inference import flag_hydrogens
from jostle.model.errors import InputError
from jostle.model.potentials import PairTable
from jostle.model.rigid import with_rigid_water
from jostle.model.system import System
from jostle.model.units import ANGSTROM

_CELL = ("cellBasisVector1", "cellBasisVector2", "cellBasisVector3")
_HAS_FOURTH_SITE = {"tip3": False, "tip4": True, "swm4": True}
# Each policy's reach in bonds, and whether its 1-4 pairs interact all the same.
_EXCLUSIONS = {
    "none": (0, False),
    "1-2": (1, False),
    "1-3": (2, False),
    "1-4": (3, False),
    "scaled1-4": (3, True),
}


def read_box(options: Options, saved: Xsc | None) -> Box | None:
    """Return the cell. What an xsc file gives replaces what the keywords do, as in NAMD."""
    if saved is not None and saved.box is not None:
        return Box(saved.box.vectors, origin=saved.origin)
    vectors = np.array([_length_vector(options, name) for name in _CELL])
    given = [name for name, vector in zip(_CELL, vectors, strict=True) if vector.any()]
    if not given:
        return None
    if len(given) < 3:
        raise options.error(
            given[-1],
            "A cell that is periodic along only one or two vectors is not supported.",
            f"Give all of {', '.join(_CELL)}, or none.",
        )
    origin = _length_vector(options, "cellOrigin") if saved is None else saved.origin
    with options.blaming(_CELL[-1]):
        return Box(vectors, origin=origin)


def read_system(
    options: Options, files: AtomFiles, box: Box | None, seed: int, groups: AlchemicalGroups | None
) -> System:
    """Read the force field, make bonds rigid, and give the atoms their velocities."""
    rigid = options.choice("rigidBonds", {word: word for word in ("none", "water", "all")})
    if options.flag("amber"):
        system = _read_amber(options, files.positions, box)
    else:
        system = _read_charmm(options, files.positions, box, groups)
    system = with_drude_settings(options, files.match_topology(system))
    if options.flag("GBIS"):
        note_born_radii(options, system)
    if options.choice("waterModel", _HAS_FOURTH_SITE) and not system.virtual_sites:
        raise options.error(
            "waterModel",
            f"waterModel {options.text('waterModel')} needs a fourth site in the topology's water.",
            "Use an AMBER topology, or a psf file with lone pairs.",
        )
    with options.blaming("rigidBonds"):
        if rigid != "none":
            system = with_rigid_water(system)
        if rigid == "all":
            system = system.with_rigid_hydrogen_bonds(flag_hydrogens(system))
    return _with_velocities(options, files, system, seed)


def _length_vector(options: Options, name: str) -> Floats:
    return options.vector(name) * ANGSTROM if name in options else np.zeros(3)


def _read_charmm(
    options: Options, positions: Floats, box: Box | None, groups: AlchemicalGroups | None
) -> System:
    is_charmm = options.flag("paraTypeCharmm")
    if options.flag("paraTypeXplor") and is_charmm:
        raise options.error("paraTypeXplor", "Turn on paraTypeCharmm or paraTypeXplor, not both.")
    reach, has_pairs = options.choice("exclude", _EXCLUSIONS)
    tables = None
    if options.flag("tabulatedEnergies"):
        options.choice("tableInterpType", {"cubic": None})
        tables = options.path("tabulatedEnergiesFile")
    try:
        system = read_charmm(
            options.path("structure"),
            options.paths("parameters"),
            positions,
            box=box,
            xplor=not is_charmm,
            excluded_bonds=reach,
            pairs_14=has_pairs,
            coulomb_14_scale=options.not_negative("1-4scaling") if has_pairs else 1.0,
            geometric_sigma=options.flag("vdwGeometricSigma"),
            dielectric=options.positive("dielectric"),
            thole_cutoff=options.positive("drudeNbtholeCut") if options.flag("drude") else None,
            on_conflict=partial(handle_header_conflict, options),
            tables=tables,
            ignore_tables="tabulatedEnergies" in options,
            keep=groups.keep if groups else None,
        )
    except NotXplor as error:
        remedy = "If the file is in CHARMM's format, set paraTypeCharmm on."
        raise InputError(error.cause, remedy, file=error.file, line=error.line) from None
    cutoff = options.positive("cutoff") * ANGSTROM
    with options.blaming("tabulatedEnergiesFile"):
        forces = [cut_at(f, cutoff) if isinstance(f, PairTable) else f for f in system.forces]
    return replace(system, forces=tuple(forces)) if forces else system


def _read_amber(options: Options, positions: Floats, box: Box | None) -> System:
    reach, has_pairs = options.choice("exclude", _EXCLUSIONS)
    if options.flag("tabulatedEnergies"):
        raise options.unsupported("tabulatedEnergies", "Tables need CHARMM parameter files.")
    system = read_prmtop(
        options.path("parmfile"),
        positions,
        box=box,
        select_scales=partial(select_14_scales, options),
        excluded_bonds=None if options.flag("readexclusions") else reach,
        pairs_14=has_pairs,
    )
    # NAMD's GBIS has its own table of radii, whatever the topology says.
    return replace(system, born_radii=None, born_screening=None)


def _with_velocities(options: Options, files: AtomFiles, system: System, seed: int) -> System:
    sources = [name for name in ("temperature", "velocities", "binVelocities") if name in options]
    if len(sources) > 1:
        raise options.error(
            sources[0], f"{' and '.join(sources)} each set the velocities.", "Keep one of them."
        )
    if not sources:
        if options.is_on("minimization") or options.is_on("velocityQuenching"):
            return replace(system, velocities=np.zeros_like(system.positions))
        raise options.error(
            "temperature",
            "The deck sets no velocities.",
            "Give temperature, binVelocities or velocities.",
        )
    if sources == ["temperature"]:
        return system.with_temperature(options.not_negative("temperature"), seed)
    velocities = files.velocities(sources[0])
    if not options.flag("COMmotion"):
        velocities = velocities - system.masses @ velocities / system.masses.sum()
    return replace(system, velocities=velocities * (system.masses > 0)[:, None])

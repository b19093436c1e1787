"""AMBER's topologies (prmtop, parm7) and coordinates (inpcrd, rst7, NetCDF)."""

import logging
import math
from pathlib import Path

import numpy as np

from jostle.formats import connectivity
from jostle.formats.amber import nonbonded
from jostle.formats.amber.bonded import read_bonded, read_cmaps, read_dihedral_rows
from jostle.formats.amber.extra_points import find_extra_points, water_sites
from jostle.formats.amber.labels import read_labels, read_molecule_indices
from jostle.formats.amber.restart import AmberRestart, cell_box, read_restart
from jostle.formats.amber.sections import Prmtop
from jostle.formats.amber.truncation import refuse_truncated
from jostle.formats.amber.unsupported import refuse_unsupported
from jostle.formats.coordinates import Coordinates
from jostle.formats.input_warnings import report_warning
from jostle.formats.kinds import CoordinateFormat, TopologyFormat
from jostle.formats.text import TITLE_AND_COUNT, Place
from jostle.model.arrays import Floats
from jostle.model.box import Box
from jostle.model.errors import InputError
from jostle.model.system import System
from jostle.model.units import ANGSTROM

__all__ = ["PRMTOP", "RESTART", "read_prmtop", "read_restart"]

_log = logging.getLogger("jostle")

# Charges are stored times the root of Coulomb's constant in kcal Å/mol: AMBER's, or CHARMM's.
_CHARGE_UNIT, _CHAMBER_CHARGE_UNIT = 18.2223, math.sqrt(332.0716)
_OCTAHEDRAL_ANGLE = math.degrees(math.acos(-1 / 3))


def read_prmtop(
    prmtop: str | Path,
    positions: Floats,
    *,
    box: Box | None = None,
    select_scales: nonbonded.ScaleSelector | None = None,
    excluded_bonds: int | None = None,
    pairs_14: bool = True,
) -> System:
    """Read a prmtop, and place its atoms at `positions` (nm). Its own box is not used.

    Args:
        select_scales: is given the name of SCEE's or SCNB's section and the file's factor on each
            1-4 energy, and returns the factors to use.
        excluded_bonds: exclude the pairs up to this many bonds apart, from 0 to 3, in place of
            the file's list. There are 1-4 terms only with 3.
        pairs_14: whether the excluded 1-4 pairs get their scaled terms.
    """
    frame = Coordinates(positions, box=box)
    return _build(Prmtop(Path(prmtop)), frame, select_scales, excluded_bonds, pairs_14)


def _read_as_stored(prmtop: Path, coordinates: Coordinates) -> System:
    """Read a prmtop as it stands. Its box is used if `coordinates` has none."""
    sections = Prmtop(prmtop)
    if isinstance(coordinates, AmberRestart) and sections.pointers["IFBOX"]:
        _check_restart_box(sections, coordinates)
    box = coordinates.box or _stored_box(sections)
    return _build(sections, Coordinates(coordinates.positions, coordinates.velocities, box))


def _build(
    prmtop: Prmtop,
    frame: Coordinates,
    select_scales: nonbonded.ScaleSelector | None = None,
    excluded_bonds: int | None = None,
    pairs_14: bool = True,
) -> System:
    refuse_unsupported(prmtop)
    refuse_truncated(prmtop)
    count = prmtop.pointers["NATOM"]
    masses, types = prmtop.numbers("MASS", count), nonbonded.read_types(prmtop)
    if count != len(frame.positions):
        raise InputError(
            f"{prmtop.path} has {count} atoms, but the coordinates have {len(frame.positions)}.",
            "Use the coordinates that were saved with this topology.",
        )
    unit = _CHAMBER_CHARGE_UNIT if "CTITLE" in prmtop else _CHARGE_UNIT
    charges = prmtop.numbers("CHARGE", count) / unit
    dihedrals = read_dihedral_rows(prmtop)
    bonded = read_bonded(prmtop, dihedrals)
    bonded["cmap"], cmaps = read_cmaps(prmtop)

    pairs = nonbonded.listed_end_pairs(dihedrals)
    if excluded_bonds is None:
        exclusions = nonbonded.read_exclusions(prmtop)
    else:
        bonds = bonded["bond"].atoms
        exclusions = connectivity.excluded_pairs(count, bonds, excluded_bonds)
        pairs = nonbonded.matched_end_pairs(count, connectivity.pairs_14(count, bonds), pairs)

    molecule_indices = read_molecule_indices(prmtop, bonded["bond"].atoms)
    is_point = find_extra_points(prmtop, masses)
    sites = {}
    if is_point.any():
        sites["out_of_plane"] = water_sites(prmtop, is_point, masses, bonded)
        for kind, terms in bonded.items():
            bonded[kind] = terms.select(np.flatnonzero(~is_point[terms.atoms].any(axis=1)))
    if pairs_14 and excluded_bonds in (None, 3):
        bonded["pair_14"] = nonbonded.pair_terms(prmtop, pairs, charges, types, select_scales)
    radii = _per_atom(prmtop, "RADII")
    with Place(prmtop.path).blamed():
        return System(
            positions=frame.positions,
            velocities=frame.velocities,
            box=frame.box,
            masses=np.where(is_point, 0.0, masses),
            charges=charges,
            types=types,
            lennard_jones=nonbonded.read_lennard_jones(prmtop),
            exclusions=exclusions,
            bonded={kind: terms for kind, terms in bonded.items() if len(terms)},
            cmaps=cmaps,
            virtual_sites=sites,
            born_radii=None if radii is None else radii * ANGSTROM,
            born_screening=_per_atom(prmtop, "SCREEN"),
            labels=read_labels(prmtop, is_point),
            molecule_indices=molecule_indices,
            title=prmtop.title,
        )


def _per_atom(prmtop: Prmtop, name: str) -> Floats | None:
    """Read an optional section. Writers fill it with zeros when they have no values."""
    return None if prmtop.is_zero(name) else prmtop.numbers(name, prmtop.pointers["NATOM"])


def _check_restart_box(prmtop: Prmtop, restart: AmberRestart) -> None:
    """Warn of a restart that lacks the box of a periodic prmtop, or the angles of a skewed one."""
    if restart.box is None:
        missing = "box"
    elif not restart.has_angles and abs(prmtop.numbers("BOX_DIMENSIONS", 4)[0] - 90) > 0.01:
        missing = "box angles"
    else:
        return
    cause = (
        f"The restart has no {missing}, but {prmtop.path} has IFBOX = {prmtop.pointers['IFBOX']}."
    )
    remedy = "Replace the file if it was cut short, or add the box with cpptraj's box command."
    report_warning(Place(restart.path).error(cause, remedy))


def _stored_box(prmtop: Prmtop) -> Box | None:
    if not prmtop.pointers["IFBOX"]:
        return None
    angle, *lengths = prmtop.numbers("BOX_DIMENSIONS", 4)
    if prmtop.pointers["IFBOX"] > 2 or (angle != 90 and abs(angle - _OCTAHEDRAL_ANGLE) > 0.01):
        raise prmtop.error(
            "BOX_DIMENSIONS",
            "The coordinates have no box, and BOX_DIMENSIONS holds only one of its three angles.",
            "Use coordinates that have the box.",
        )
    _log.warning("The coordinates have no box, so the one in %s is used.", prmtop.path)
    return cell_box(Place(prmtop.path), np.array([*lengths, angle, angle, angle]))


PRMTOP = TopologyFormat(
    name="an AMBER prmtop",
    suffixes=(".prmtop", ".parm7", ".parm"),
    start=rb"\s*%(VERSION|FLAG|COMMENT)|.*\n[ \d]{72}\s*\n[ \d]{72}",
    read=_read_as_stored,
)
RESTART = CoordinateFormat(
    name="an AMBER restart",
    suffixes=(".rst7", ".inpcrd", ".rst", ".restrt", ".ncrst", ".nc", ".crd", ".mdcrd"),
    start=rb"CDF[\x01\x02\x05]|\x89HDF|" + TITLE_AND_COUNT + rb"([ \t]*-?\d*\.\d{1,7}){3}",
    read=read_restart,
)

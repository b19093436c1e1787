"""CHARMM and X-PLOR structures and parameters, read as NAMD reads them."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from jostle.formats.charmm.bonded import read_angles, read_bonds, read_cmaps, read_torsions
from jostle.formats.charmm.drude import read_drude, without_springs
from jostle.formats.charmm.header import (
    ConflictHandler,
    check_functional_form,
    read_exclusion_mode,
    resolve_option,
)
from jostle.formats.charmm.lone_pairs import drop_lone_pair_bonds, virtual_sites
from jostle.formats.charmm.nonbonded import (
    find_exclusions,
    lennard_jones_tables,
    tabulated_pairs,
    terms_14,
)
from jostle.formats.charmm.parameters import WILDCARD, Parameters
from jostle.formats.charmm.prm import read_prm
from jostle.formats.charmm.psf import Psf, read_psf
from jostle.formats.charmm.xplor import is_xplor, read_xplor
from jostle.formats.coordinates import Coordinates
from jostle.formats.kinds import TopologyFormat
from jostle.formats.text import Paths, Place, as_paths, is_integer, read_lines
from jostle.formats.truncation import refuse_truncated_number
from jostle.model.arrays import Floats, Integers
from jostle.model.box import Box
from jostle.model.elements import parse_element_symbols
from jostle.model.errors import InputError
from jostle.model.molecules import find_components
from jostle.model.potentials import PairTable
from jostle.model.system import Labels, LennardJonesTable, System

__all__ = ["PSF", "read_charmm"]

_log = logging.getLogger("jostle")


def read_charmm(
    psf: str | Path,
    parameters: Paths,
    positions: ArrayLike,
    *,
    box: Box | None = None,
    velocities: ArrayLike | None = None,
    xplor: bool | None = None,
    excluded_bonds: int | None = None,
    pairs_14: bool = True,
    coulomb_14_scale: float | None = None,
    geometric_sigma: bool | None = None,
    dielectric: float | None = None,
    thole_cutoff: float | None = None,
    on_conflict: ConflictHandler | None = None,
    tables: str | Path | None = None,
    ignore_tables: bool = False,
    keep: Callable[[Integers], Integers] | None = None,
) -> System:
    """Build a system from a psf file, its parameter files, and positions in nm.

    The arguments from `excluded_bonds` to `thole_cutoff` override options of the files' headers.

    Args:
        parameters: prm, str, rtf or X-PLOR files. Later ones override earlier ones.
        xplor: whether they are in X-PLOR's format. By default each file's contents decide.
        excluded_bonds: pairs up to this many bonds apart are excluded, from 0 to 3 (NBXMOD).
        pairs_14: where 1-4 pairs are excluded, bring them back with their own Lennard-Jones
            values, and with Coulomb times `coulomb_14_scale` (E14FAC).
        geometric_sigma: mix σ by the geometric mean, as OPLS does (GEOM).
        dielectric: the constant that the caller applies (EPS and RDIE).
        thole_cutoff: of NBThole, in Å (TCUT).
        on_conflict: is called with each header option that differs from its override.
        tables: NAMD's file of tabulated energies, for the pairs of types that NBTABLE lists.
        ignore_tables: without `tables`, give those pairs Lennard-Jones instead of refusing them.
        keep: flags the angles and torsions to keep, given their atoms. No other needs parameters.
    """
    structure = read_psf(psf)
    start = _per_atom(structure, positions, "positions")
    motion = None if velocities is None else _per_atom(structure, velocities, "velocities")
    known = read_parameters(parameters, xplor)
    structure = _with_named_types(structure.keeping(keep) if keep else structure, known)
    _refuse_missing_cmap(structure, known)
    type_names = structure.type_names
    check_functional_form(known, type_names, dielectric, on_conflict)
    if excluded_bonds is None:
        mode = read_exclusion_mode(known, type_names)
        excluded_bonds, pairs_14 = min(max(abs(mode) - 1, 0), 3), pairs_14 and abs(mode) == 5
        if mode < 0:
            structure = replace(structure, exclusions=structure.exclusions[:0])
    links = structure.terms["NBOND"].atoms
    drude = read_drude(structure, known, thole_cutoff)
    structure = drop_lone_pair_bonds(without_springs(structure, drude))

    is_geometric = resolve_option(known, "GEOM", type_names, geometric_sigma, on_conflict)
    ordinary, special = lennard_jones_tables(structure, known, bool(is_geometric))
    bonds = read_bonds(structure, known)
    sites, owners = virtual_sites(structure, bonds)
    atoms = np.arange(len(structure))
    masses = np.where(owners == atoms, structure.masses, 0)
    if drude is not None:
        owners[drude.particles] = drude.parents
    bonds = bonds.select(bonds.parameters[:, 1] != 0)
    bonded = {"bond": bonds, **read_angles(structure, known), **read_torsions(structure, known)}
    bonded["cmap"], cmaps = read_cmaps(structure, known)
    with Place(structure.path).blamed():
        exclusions, distant = find_exclusions(structure, bonds.atoms, owners, excluded_bonds)
    distant = distant if pairs_14 else distant[:0]
    types_14 = [type_names[index] for index in np.unique(structure.types[distant])]
    scale = resolve_option(known, "E14FAC", types_14, coulomb_14_scale, on_conflict)
    bonded["pair_14"] = terms_14(structure, distant, special, scale)
    if tables is None and not ignore_tables:
        _refuse_missing_tables(structure, known)
    table = None if tables is None else _read_pair_table(structure, known, Path(tables), distant)
    if table is not None:
        is_tabulated = table.choices >= 0
        ordinary = LennardJonesTable(
            np.where(is_tabulated, 0, ordinary.c6), np.where(is_tabulated, 0, ordinary.c12)
        )
    return System(
        positions=start,
        velocities=motion,
        box=box,
        masses=masses,
        charges=structure.charges,
        types=structure.types,
        lennard_jones=ordinary,
        exclusions=exclusions,
        bonded={kind: terms for kind, terms in bonded.items() if len(terms)},
        cmaps=cmaps,
        virtual_sites=sites,
        drude=drude,
        forces=() if table is None else (table,),
        labels=_with_elements(structure, known, owners == atoms),
        molecule_indices=find_components(np.vstack([links, np.c_[atoms, owners]]), len(atoms)),
        title=structure.title,
    )


def read_parameters(paths: Paths, xplor: bool | None = None) -> Parameters:
    """Read parameter files in order."""
    parameters = Parameters()
    for path in as_paths(paths):
        lines = read_lines(path)
        read = read_xplor if (is_xplor(lines) if xplor is None else xplor) else read_prm
        read(path, lines, parameters)
        refuse_truncated_number(path, lines, "!")
    return parameters


def _per_atom(psf: Psf, vectors: ArrayLike, name: str) -> Floats:
    array = np.asarray(vectors, dtype=np.float64)
    if len(array) != len(psf):
        raise InputError(
            f"{psf.path} has {len(psf)} atoms, but there are {name} for {len(array)}.",
            "Use the files that were written for this structure.",
        )
    return array


def _with_named_types(psf: Psf, parameters: Parameters) -> Psf:
    """Replace the type numbers of CHARMM's own dialect by the names in the MASS records."""
    names = list(psf.type_names)
    for index, word in enumerate(names):
        if not is_integer(word) or (word,) in parameters.lennard_jones.entries:
            continue
        found = sorted(parameters.type_numbers.get(int(word), ()))
        if len(found) != 1:
            atom = int(np.argmax(psf.types == index))
            fault = f"MASS records give to {' and '.join(found)}" if found else "no MASS record has"
            raise psf.place(atom).error(
                f"The type of {psf.describe(atom)} is the number {word}, which {fault}.",
                "List the topology files that the psf was built with among the parameters, or "
                "write the psf with names, in the XPLOR dialect.",
            )
        names[index] = found[0]
    distinct, rows = np.unique(names, return_inverse=True)
    return replace(psf, type_names=distinct.tolist(), types=rows[psf.types])


def _with_elements(psf: Psf, parameters: Parameters, is_atom: Integers) -> Labels:
    """Add the elements of the MASS records, which also give one to sites and Drude particles."""
    symbols = [parameters.type_elements.get(name, "") for name in psf.type_names]
    elements = np.where(is_atom, parse_element_symbols(symbols)[psf.types], "")
    return replace(psf.labels, elements=elements) if (elements != "").any() else psf.labels


def _refuse_missing_cmap(psf: Psf, parameters: Parameters) -> None:
    """Refuse a psf that ends before NCRTERM, if any CMAP entry could apply to its types."""
    type_names = {*psf.type_names, WILDCARD}
    for entry in parameters.cmaps.entries.values() if psf.may_lack_cmap else ():
        if type_names.issuperset(entry.names):
            raise Place(psf.path).error(
                f"The psf ends before its !NCRTERM section, and {entry.place} has a CMAP for its "
                "atom types.",
                "Replace the file if it was cut short. If the system has no CMAP terms, append the "
                "line '0 !NCRTERM'.",
            )


def _refuse_missing_tables(psf: Psf, parameters: Parameters) -> None:
    for pair, (name, place) in parameters.pair_tables.items():
        if set(pair) <= set(psf.type_names):
            raise place.error(
                f"NBTABLE gives the table {name} to {' '.join(pair)}, but no file of tables is "
                "given.",
                "Use a NAMD deck with tabulatedEnergies on, or off to ignore NBTABLE; or remove "
                "the section.",
            )


def _read_pair_table(
    psf: Psf, parameters: Parameters, path: Path, pairs_14: Integers
) -> PairTable | None:
    """Return the force of the pairs that NBTABLE lists, which replaces their Lennard-Jones."""
    table = tabulated_pairs(psf, parameters, path)
    if table is None:
        _log.warning("%s is not used: NBTABLE lists no pair of this system's types.", path)
        return None
    tabulated = table.choices >= 0
    for one, other in pairs_14[tabulated[tuple(psf.types[pairs_14].T)]]:
        raise psf.place(one).error(
            f"NBTABLE applies to the 1-4 pair of {psf.describe(one)} and {psf.describe(other)}, "
            "which is not supported.",
            "Exclude 1-4 pairs wholly, or not at all.",
        )
    return table


def _read_with_coordinates(path: Path, frame: Coordinates, parameters: Paths = ()) -> System:
    if not parameters:
        remedy = "Name its prm or str files: read_system(psf, coordinates, parameters=[...])."
        raise InputError("A psf holds no force-field parameters.", remedy, file=path)
    return read_charmm(
        path, parameters, frame.positions, box=frame.box, velocities=frame.velocities
    )


PSF = TopologyFormat(
    name="a psf",
    suffixes=(".psf",),
    start=rb"\s*PSF\b",
    read=_read_with_coordinates,
    options=("parameters",),
)

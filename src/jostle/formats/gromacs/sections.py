"""Sorts a topology's lines into the force field, the molecule types and the system."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from jostle.formats.gromacs.preprocessor import Line
from jostle.formats.text import quoted
from jostle.model import limits
from jostle.model.errors import InputError

_FORCE_FIELD_SECTIONS = (
    "defaults",
    "atomtypes",
    "nonbond_params",
    "pairtypes",
    "bondtypes",
    "constrainttypes",
    "angletypes",
    "dihedraltypes",
    "cmaptypes",
    # Parameters of GROMACS's removed implicit solvent, which grompp skips too.
    "implicit_genborn_params",
    "implicit_surface_params",
)
_MOLECULE_SECTIONS = (
    "atoms",
    "bonds",
    "pairs",
    "pairs_nb",
    "angles",
    "dihedrals",
    "cmap",
    "exclusions",
    "constraints",
    "settles",
    *(f"virtual_sites{size}" for size in "1234n"),
    "position_restraints",
    "distance_restraints",
    "dihedral_restraints",
    "orientation_restraints",
    "angle_restraints",
    "angle_restraints_z",
    "polarization",
    "water_polarization",
    "thole_polarization",
)
_SYSTEM_SECTIONS = ("moleculetype", "system", "molecules", "intermolecular_interactions")
_SECTIONS = {
    name.replace("_", ""): name
    for name in (*_FORCE_FIELD_SECTIONS, *_MOLECULE_SECTIONS, *_SYSTEM_SECTIONS)
} | {f"dummies{size}": f"virtual_sites{size}" for size in "1234n"}

Sections = dict[str, list[Line]]


@dataclass(eq=False)
class MoleculeText:
    """One [ moleculetype ], not yet interpreted. `exclusion_depth` is its nrexcl."""

    name: str
    exclusion_depth: int
    place: Line
    sections: Sections = field(default_factory=dict)


@dataclass(frozen=True)
class TopologyText:
    """A whole topology. `blocks` are the molecule types in use and their counts, in order."""

    title: str
    force_field: Sections
    molecule_types: list[MoleculeText]
    blocks: list[tuple[MoleculeText, int]]
    intermolecular: Sections


def split_sections(path: Path, lines: Iterable[Line]) -> TopologyText:
    """Group preprocessed lines. Text before the first section is a banner, as in grompp."""
    shared: Sections = {}
    molecules: dict[str, MoleculeText] = {}
    intermolecular: Sections = {}
    molecule = None
    for header, body in _sections(lines):
        name = _section_name(header)
        if name in _MOLECULE_SECTIONS and "intermolecular_interactions" in shared:
            intermolecular.setdefault(name, []).extend(body)
            continue
        _check_order(header, name, molecule, shared)
        if name == "intermolecular_interactions" and body:
            raise body[0].error("Expected a section, such as [ bonds ], before this line.")
        if name == "moleculetype":
            molecule = _start_molecule(header, body, molecules)
        elif name in _MOLECULE_SECTIONS and molecule is not None:
            molecule.sections.setdefault(name, []).extend(body)
        else:
            shared.setdefault(name, []).extend(body)
    title = " ".join(line.text for line in shared.pop("system", []))
    blocks = [_block(line, molecules) for line in shared.pop("molecules", [])]
    if not any(count for _, count in blocks):
        raise InputError(
            "The topology lists no molecules.",
            "End it with a [ molecules ] section that gives each molecule's name and count.",
            file=path,
        )
    used = [block for block in blocks if block[1]]
    return TopologyText(title, shared, list(molecules.values()), used, intermolecular)


def _sections(lines: Iterable[Line]) -> list[tuple[Line, list[Line]]]:
    sections: list[tuple[Line, list[Line]]] = []
    for line in lines:
        if line.text.startswith("["):
            sections.append((line, []))
        elif sections:
            sections[-1][1].append(line)
    return sections


def _section_name(header: Line) -> str:
    """Return the section that `header` names. As in grompp, a remark may follow the bracket."""
    written, _, rest = header.text[1:].partition("]")
    if rest.lstrip().startswith(tuple("[0123456789")):
        raise header.error(f"Expected only a section name in brackets, not {quoted(header.text)}.")
    key = written.strip().lower().replace("_", "").replace("-", "")
    if key not in _SECTIONS:
        close = difflib.get_close_matches(key, _SECTIONS, n=1)
        raise header.error(
            f"There is no section {quoted(header.text)}.",
            f"Did you mean [ {_SECTIONS[close[0]]} ]?" if close else None,
        )
    return _SECTIONS[key]


def _check_order(header: Line, name: str, molecule: MoleculeText | None, shared: Sections) -> None:
    if name == "intermolecular_interactions" and "molecules" not in shared:
        raise header.error(f"[ {name} ] comes before [ molecules ].", "Put it at the very end.")
    if name in _FORCE_FIELD_SECTIONS and molecule is not None:
        raise header.error(
            f"[ {name} ] comes after the molecule type {molecule.name}.",
            "Put all force-field sections before the first [ moleculetype ].",
        )
    if name in _MOLECULE_SECTIONS and (molecule is None or shared.keys() & {"system", "molecules"}):
        raise header.error(
            f"[ {name} ] is outside any molecule type.",
            "Put it after its [ moleculetype ], and before [ system ].",
        )
    if name == "moleculetype" and not shared.get("defaults"):
        raise header.error(
            "There is no [ defaults ] section before this molecule type.",
            "Include the force field's forcefield.itp first.",
        )


def _start_molecule(header: Line, body: list[Line], known: dict[str, MoleculeText]) -> MoleculeText:
    if len(body) != 1 or len(words := body[0].text.split()) < 2:
        place = body[:2][-1] if body else header
        raise place.error("[ moleculetype ] needs one line, with a name and nrexcl.")
    line, name = body[0], words[0]
    if name in known:
        raise line.error(f"The molecule type {name} is already defined at {known[name].place}.")
    depth = line.integer(words[1], "nrexcl")
    if depth < 0:
        raise line.error(f"nrexcl cannot be negative, as {depth} is.")
    known[name] = MoleculeText(name, depth, line)
    return known[name]


def _block(line: Line, known: dict[str, MoleculeText]) -> tuple[MoleculeText, int]:
    words = line.text.split()
    if len(words) < 2:
        raise line.error(f"Expected a molecule's name and count, not {quoted(line.text)}.")
    name, count = words[0], line.integer(words[1], "the number of molecules")
    if count < 0:
        raise line.error(f"The number of molecules cannot be negative, as {count} is.")
    line.check(limits.ATOMS._replace(things="molecules"), count)
    matches = (
        [name] if name in known else [other for other in known if other.lower() == name.lower()]
    )
    if len(matches) != 1:
        close = matches or difflib.get_close_matches(name, known, n=1)
        raise line.error(
            f"There is no molecule type {quoted(name)}.",
            f"Did you mean {close[0]}?" if close else "Include the itp file that defines it.",
        )
    return known[matches[0]], count

"""Detection of a prmtop that is truncated among its optional sections."""

import re

from jostle.formats.amber.sections import DAMAGED_REMEDY, Prmtop
from jostle.formats.input_warnings import report_warning
from jostle.formats.truncation import lacks_final_newline

# The sections that LEaP, CHAMBER and ParmEd write between the last required one and SCREEN.
_BEFORE_SCREEN = re.compile(
    "EXCLUDED_ATOMS_LIST|HB.*|AMBER_ATOM_TYPE|TREE_CHAIN_CLASSIFICATION|JOIN_ARRAY|IROTAT|"
    "SOLVENT_POINTERS|ATOMS_PER_MOLECULE|BOX_DIMENSIONS|RADIUS_SET|RADII"
)
# Sections that may be empty in a complete file, and be its last.
_MAY_BE_EMPTY = re.compile("HB.*|SOLTY|RESIDUE_(CHAINID|ICODE)|ATOM_ALTLOC|.*_HYDROGEN|.*TITLE")
_NUMBER_AT_END = re.compile(rb"(?:^| )[-+.0-9EeDd]+$")
# ff19SB's type for the alpha carbon of a residue that has a CMAP.
_CMAP_ATOM_TYPE = "XC"


def refuse_truncated(prmtop: Prmtop) -> None:
    """Refuse a file that ends inside a section, and warn of one that the other sections imply."""
    *_, last = prmtop
    line, width = prmtop.get_last_line(last), prmtop.get_field_width(last) or 1
    is_number_cut = width > 4 and len(line) % width and _NUMBER_AT_END.search(line)
    if (not line and not _MAY_BE_EMPTY.fullmatch(last)) or (
        is_number_cut and b"\t" not in line and lacks_final_newline(prmtop.path)
    ):
        raise prmtop.error(last, f"The file ends inside the section {last}.", DAMAGED_REMEDY)
    if missing := _find_missing_section(prmtop, last):
        name, reason = missing
        report_warning(prmtop.error(name, f"There is no section {name}, {reason}.", DAMAGED_REMEDY))


def _find_missing_section(prmtop: Prmtop, last: str) -> tuple[str, str] | None:
    """Return the name of an absent section, and the reason to expect it."""
    if prmtop.is_dated and "SCREEN" not in prmtop and _BEFORE_SCREEN.fullmatch(last):
        return "SCREEN", f"and the file ends at {last}, which precedes it"
    if prmtop.pointers["IFBOX"] and "BOX_DIMENSIONS" not in prmtop and prmtop.is_dated:
        return "BOX_DIMENSIONS", f"although IFBOX = {prmtop.pointers['IFBOX']}"
    if "AMBER_ATOM_TYPE" in prmtop and not any(name.endswith("CMAP_COUNT") for name in prmtop):
        types = prmtop.names("AMBER_ATOM_TYPE", prmtop.pointers["NATOM"])
        if (types == _CMAP_ATOM_TYPE).any():
            return "CMAP_COUNT", f"although ff19SB's atom type {_CMAP_ATOM_TYPE} needs a CMAP"
    return None

"""Conflicts between a NAMD deck and values in its force-field files that NAMD does not read.

A keyword that the deck sets decides, as in NAMD. Where only NAMD's default contradicts the files,
NAMD's energy is not the force field's, so the deck is refused until it sets the keyword.
"""

import logging

import numpy as np

from jostle.decks.namd.options import Options
from jostle.formats.charmm.parameters import HeaderOption
from jostle.model.arrays import Floats
from jostle.model.born_radii import assign_born_parameters, look_up_born_parameters
from jostle.model.system import System

_log = logging.getLogger("jostle")

_KEYWORDS = {
    "E14FAC": "1-4scaling",
    "GEOM": "vdwGeometricSigma",
    "EPS": "dielectric",
    "RDIE": "dielectric",
}
# Decks round 1/1.2 to as few as two decimals.
_SCALE_TOLERANCE = 5e-3


def handle_header_conflict(options: Options, option: HeaderOption) -> None:
    """Refuse, or warn of, a parameter file's header `option` that differs from the deck's value."""
    keyword = _KEYWORDS[option.name]
    file_value = {"GEOM": "on", "RDIE": None}.get(option.name, f"{option.value:g}")
    _report_conflict(options, keyword, f"{option.place} has {option.text}", file_value)


def select_14_scales(options: Options, section: str, file_scales: Floats) -> Floats:
    """Return the factor on each 1-4 energy of a prmtop, whose `section` gives `file_scales`.

    No keyword can express factors that differ between dihedrals, so those are the file's.
    """
    is_coulomb = section.startswith("SCEE")
    keyword = "1-4scaling" if is_coulomb else "scnb"
    deck_scale = options.not_negative(keyword) if is_coulomb else 1 / options.positive(keyword)
    matches = np.isclose(file_scales, deck_scale, rtol=_SCALE_TOLERANCE)
    if matches.all():
        return np.full(len(file_scales), deck_scale)
    divisors = np.unique((1 / file_scales).round(4))
    listed = " and ".join(f"{divisor:g}" for divisor in divisors)
    statement = f"{options.path('parmfile')} has {section[:4]} = {listed}"
    if len(divisors) == 1:
        file_value = file_scales[0] if is_coulomb else divisors[0]
        _report_conflict(options, keyword, statement, f"{file_value:g}")
        return np.full(len(file_scales), deck_scale)
    if keyword in options and not matches.any():
        raise options.error(
            keyword,
            f"{statement} for different 1-4 pairs, and {keyword} {options.text(keyword)} is none "
            "of these factors.",
            f"Remove {keyword}, to use the file's factors.",
        )
    _log.warning(
        "%s for different 1-4 pairs, and each pair keeps its own. NAMD would apply %s %s to all.",
        *(statement, keyword, options.text(keyword)),
    )
    return file_scales


def note_born_radii(options: Options, system: System) -> None:
    """Add a note if NAMD, which looks Born radii up by mass, would use another element's."""
    with options.blaming("GBIS"):
        by_element = np.array(assign_born_parameters(system))
    if count := (by_element != look_up_born_parameters(system.masses)).any(axis=0).sum():
        options.notes.append(
            f"GBIS takes each atom's radius from its element. NAMD takes it from the mass, which "
            f"is repartitioned or an isotope's, and so differs for {count} atoms."
        )


def _report_conflict(
    options: Options, keyword: str, statement: str, file_value: str | None
) -> None:
    deck_value = options.text(keyword)
    if keyword in options:
        _log.warning(
            "%s, but %s %s at %s is used, as in NAMD.",
            *(statement, keyword, deck_value, options.place(keyword)),
        )
        return
    remedy = f"Add '{keyword} {deck_value}' for NAMD's result"
    if file_value is not None:
        remedy += f", or '{keyword} {file_value}' for the force field's"
    raise options.error(
        keyword,
        f"{statement}, which NAMD ignores, and {keyword} is not set, so it is {deck_value}.",
        f"{remedy}.",
    )

"""The options in a parameter file's NONBONDED, NBONDS or THOLE header that define the model.

Cutoffs and switching functions are settings of a run, and are not read.
"""

import math
import re
from collections.abc import Callable, Iterable

from jostle.formats.charmm.parameters import HeaderOption, Parameters
from jostle.formats.charmm.statements import Statement, parse_number

ConflictHandler = Callable[[HeaderOption], None]

# The keys are the first four letters, as for any CHARMM keyword.
_NUMERIC_OPTIONS = {name[:4]: name for name in ("E14FAC", "NBXMOD", "EPS", "REPEL", "TCUT")}
_FLAG_OPTIONS = {"GEOM": ("GEOM", 1), "ARIT": ("GEOM", 0), "RDIE": ("RDIE", 1), "CDIE": ("RDIE", 0)}
_DEFAULTS = {"E14FAC": 1, "NBXMOD": 5, "EPS": 1, "REPEL": 0, "TCUT": 5, "GEOM": 0, "RDIE": 0}
# A hyphen at the end of a word continues the line.
_SEPARATOR = re.compile(r"[=,]|-(?!\S)")


def record_header_options(line: Statement, parameters: Parameters) -> None:
    """Add the options in `line` to those of its file."""
    words = _SEPARATOR.sub(" ", " ".join(line.words)).split()
    for word, following in zip(words, [*words[1:], ""], strict=False):
        value: float
        if name := _NUMERIC_OPTIONS.get(word[:4]):
            value = parse_number(line.place, following, name)
            text = f"{name} {following}"
        elif word[:4] in _FLAG_OPTIONS:
            (name, value), text = _FLAG_OPTIONS[word[:4]], word
        else:
            continue
        options = parameters.header_options.setdefault(line.place.file, {})
        options.setdefault(name, {})[line.place.line or 0] = HeaderOption(
            name, value, text, line.place
        )


def find_header_options(
    parameters: Parameters, name: str, type_names: Iterable[str]
) -> list[HeaderOption]:
    """Return option `name` from each header above the Lennard-Jones values of `type_names`.

    If none of their files states it, return the last statement in any file, as CHARMM keeps that.
    """
    table = parameters.lennard_jones
    entries = (table.find((type_name,)) for type_name in type_names)
    locations = [entry.place for entry in entries if entry]
    paths = {location.file for location in locations}
    by_file = {path: each[name] for path, each in parameters.header_options.items() if name in each}
    stated = [option for by_line in by_file.values() for option in by_line.values()]
    last_lines = dict(sorted((e.place.file, e.place.line or 0) for e in table.entries.values()))
    in_use = {
        _select_option(by_file.get(each.file, {}), each.line or 0, last_lines[each.file])
        for each in locations
    }
    if applicable := [option for option in stated if option in in_use]:
        return applicable
    # Files with arithmetic mixing do not write ARIT, so a header without GEOM implies it.
    is_implied = name == "GEOM" and paths & parameters.header_options.keys()
    return stated[-1:] if paths and not is_implied else []


def _select_option(
    by_line: dict[int, HeaderOption], entry_line: int, last_entry_line: int
) -> HeaderOption | None:
    """Return the last option that is above `entry_line`, or below the file's last entry.

    A file may be a concatenation of several, each with its own header.
    """
    lines = [line for line in by_line if not entry_line < line < last_entry_line]
    return by_line[lines[-1]] if lines else None


def resolve_option(
    parameters: Parameters,
    name: str,
    type_names: Iterable[str],
    override: float | None = None,
    on_conflict: ConflictHandler | None = None,
) -> float:
    """Return the value of option `name` for `type_names`, and refuse files that disagree on it.

    Args:
        override: replaces the files' value, unless it is None.
        on_conflict: is called with each option that differs from `override`.
    """
    options = find_header_options(parameters, name, type_names)
    if override is None and not options:
        return _DEFAULTS[name]
    value = options[-1].value if override is None else override
    for option in (each for each in options if not math.isclose(each.value, value, rel_tol=1e-3)):
        if override is None:
            raise option.place.error(
                f"The header has {option.text}, but {options[-1].place} has {options[-1].text}, "
                "and the system has atom types from both files.",
                "Use files of one force field, or write the same option in both headers.",
            )
        if on_conflict is not None:
            on_conflict(option)
    return value


def read_exclusion_mode(parameters: Parameters, type_names: Iterable[str]) -> int:
    """Return NBXMOD: 1 to 4 exclude pairs of up to 1-NBXMOD, and 5 adds scaled 1-4 pairs to 4.

    A negative value also discards the exclusions that the psf lists.
    """
    for option in find_header_options(parameters, "NBXMOD", type_names):
        if option.value not in range(-5, 6):
            raise option.place.error(f"NBXMOD must be an integer from -5 to 5; got {option.value}.")
    return int(resolve_option(parameters, "NBXMOD", type_names))


def check_functional_form(
    parameters: Parameters,
    type_names: Iterable[str],
    dielectric: float | None,
    on_conflict: ConflictHandler | None,
) -> None:
    """Refuse REPEL, and RDIE or an EPS other than 1 unless the caller has its own `dielectric`."""
    for name, feature in (
        ("REPEL", "a purely repulsive potential"),
        ("RDIE", "a distance-dependent dielectric"),
        ("EPS", "a dielectric constant, which is a setting of the run"),
    ):
        for option in find_header_options(parameters, name, type_names):
            if option.value == _DEFAULTS[name]:
                continue
            if name == "REPEL" or dielectric is None:
                raise option.place.error(
                    f"The header's {option.text} is not supported: it selects {feature}.",
                    "Remove it. A constant dielectric is set in the deck, or in Nonbonded.",
                )
            if on_conflict is not None and (name == "RDIE" or option.value != dielectric):
                on_conflict(option)

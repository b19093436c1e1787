"""NAMD's extra bonds: a line for each added term, in Å, degrees and kcal/mol, with no ½."""

import math
from collections import defaultdict
from pathlib import Path

import numpy as np

from jostle.formats.text import Place, quoted, read_lines
from jostle.formats.truncation import refuse_truncated_number
from jostle.model.terms import BONDED_KINDS, Terms
from jostle.model.units import ANGSTROM, KCAL

# The atoms on each kind of line, and the numbers that follow them.
_LAYOUTS = {
    "bond": (2, ["k ref"]),
    "wall": (2, ["k lower upper"]),
    "angle": (3, ["k ref"]),
    "dihedral": (4, ["k ref", "k n ref"]),
    "improper": (4, ["k ref", "k n ref"]),
}
# A wall is harmonic all the way: it turns linear only beyond any real distance, in nm.
_FAR = 1e6


def read_extra_bonds(path: str | Path, atom_count: int) -> dict[str, Terms]:
    """Return a table for each kind of bonded term in the file. Its atoms count from 0."""
    rows: defaultdict[str, list[list[float]]] = defaultdict(list)
    lines = read_lines(Path(path))
    refuse_truncated_number(Path(path), lines, "#")
    for number, line in enumerate(lines, 1):
        if words := line.partition("#")[0].split():
            name, atoms, values = _parse(words, Place(Path(path), number), atom_count)
            kind, parameters = _convert(name, values)
            rows[kind].append([*atoms, *parameters])
    return {
        kind: Terms(*np.hsplit(np.array(table), [BONDED_KINDS[kind][0]]))
        for kind, table in rows.items()
    }


def _parse(words: list[str], place: Place, atom_count: int) -> tuple[str, list[int], list[float]]:
    # Four letters are enough, as in CHARMM: DIHE, IMPR.
    name = next((name for name in _LAYOUTS if name[:4] == words[0][:4].lower()), None)
    if name is None:
        raise place.error(
            f"There is no extra term {quoted(words[0])}.", f"Use {', '.join(_LAYOUTS)}."
        )
    count, layouts = _LAYOUTS[name]
    if len(words) - 1 - count not in [len(layout.split()) for layout in layouts]:
        raise place.error(f"{name} needs {count} atoms, and then {' or '.join(layouts)}.")
    atoms = [place.integer(word, "an atom") for word in words[1 : count + 1]]
    if min(atoms) < 0 or max(atoms) >= atom_count or len(set(atoms)) < count:
        raise place.error(f"{name} needs {count} different atoms, from 0 to {atom_count - 1}.")
    values = [place.number(word, name) for word in words[count + 1 :]]
    if name == "wall" and values[1] > values[2]:
        raise place.error("A wall's lower distance cannot be above its upper one.")
    if count == 4 and len(values) == 3 and not values[1].is_integer():
        raise place.error(f"The periodicity must be a whole number, not {values[1]}.")
    return name, atoms, values


def _convert(name: str, values: list[float]) -> tuple[str, list[float]]:
    height, last = values[0] * KCAL, values[-1]
    if name == "bond":
        return "spring", [last * ANGSTROM, 2 * height / ANGSTROM**2]
    if name == "wall":
        limits = [values[1] * ANGSTROM, last * ANGSTROM, _FAR]
        return "distance_restraint", [*limits, 2 * height / ANGSTROM**2]
    if len(values) == 3 and values[1]:
        kind = "dihedral" if name == "dihedral" else "improper_periodic"
        return kind, [math.radians(last), height, values[1]]
    return "harmonic_dihedral" if name == "dihedral" else name, [math.radians(last), 2 * height]

"""GROMACS's index files: named groups of atoms."""

from pathlib import Path

import numpy as np

from jostle.formats.text import Place, quoted, read_lines
from jostle.formats.truncation import create_truncation_error, lacks_final_newline
from jostle.model.arrays import Integers
from jostle.model.errors import InputError


def read_ndx(path: str | Path, atom_count: int) -> list[tuple[str, Integers]]:
    """Return each group's name and its atoms, counted from 0, in the file's order.

    Names may repeat. Every atom must be one of the `atom_count` that the system has.
    """
    path = Path(path)
    groups: list[tuple[str, list[int]]] = []
    for number, line in enumerate(read_lines(path), 1):
        place, text = Place(path, number), line.partition(";")[0].strip()
        if text.startswith("["):
            groups.append((_read_name(place, text), []))
        elif text and not groups:
            raise place.error(f"Expected a group's name in brackets, not {quoted(text)}.")
        elif text:
            groups[-1][1].extend(_read_atoms(place, text.split(), atom_count))
    if not groups:
        raise InputError("The index file has no groups.", file=path)
    if lacks_final_newline(path) and line[-1:].isdigit() and text == line.strip():
        _check_last_atom(place, groups[-1][1])
    return [(name, np.array(atoms, dtype=np.int32) - 1) for name, atoms in groups]


def _check_last_atom(place: Place, atoms: list[int]) -> None:
    """Refuse an ascending group whose last number is only the first digits of a successor."""
    gaps = np.diff(atoms[:-1])
    if not len(gaps) or gaps.min() <= 0 or atoms[-1] >= atoms[-2]:
        return
    successors = range(atoms[-2] + 1, atoms[-2] + gaps.max() + 1)
    if any(str(successor).startswith(str(atoms[-1])) for successor in successors):
        raise create_truncation_error(place, f"atom {atoms[-1]} follows atom {atoms[-2]}")


def _read_name(place: Place, text: str) -> str:
    """Return the first word in the brackets, which is all that GROMACS keeps."""
    inside, bracket, rest = text[1:].partition("]")
    if not bracket or rest.strip()[:1].isdigit() or not inside.split():
        raise place.error(f"Expected only a group's name in brackets, not {quoted(text)}.")
    return inside.split()[0]


def _read_atoms(place: Place, words: list[str], atom_count: int) -> list[int]:
    atoms = [place.integer(word, "an atom") for word in words]
    for atom in (min(atoms), max(atoms)):
        if not 1 <= atom <= atom_count:
            raise place.error(
                f"There is no atom {atom} in a system of {atom_count}.",
                "Use the index file that was made for this system.",
            )
    return atoms

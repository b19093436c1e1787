"""The groups of atoms that an mdp may name: an index file's, and those that grompp makes."""

import difflib
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jostle.decks.gromacs.options import Options
from jostle.formats.gromacs.library import read_residue_types
from jostle.formats.ndx import read_ndx
from jostle.formats.text import quoted
from jostle.model.arrays import Integers, Strings
from jostle.model.system import Labels, System

# Names of CHARMM and AMBER that GROMACS does not know, by type.
_EXTRA_RESIDUE_PATTERNS = {
    "Protein": r"[NC](ASH | CY[MNX] | GLH | HIS | HS[DEP] | LYN)",
    "RNA": r"[ACGU][35]",
    "Water": r"TIP[345] | TP3 | SPCE? | OPC",
    "Ion": r"(LI|K|RB|CS)\+ | (F|BR|I)- | ZN2 | SOD | POT | CLA",
}
_FLAGS = re.VERBOSE | re.IGNORECASE
_BACKBONE = r"N|CA|C"
_MAIN_CHAIN = rf"{_BACKBONE}|O[12T]?|OC[12]|OXT"
_MAIN_CHAIN_AND_HYDROGENS = rf"{_MAIN_CHAIN}|H[123N]?"
# The parts of a protein, by the names of the atoms that they take, and of those that they leave.
_TAKING = {
    "C-alpha": r"CA",
    "Backbone": _BACKBONE,
    "MainChain": _MAIN_CHAIN,
    "MainChain+Cb": rf"{_MAIN_CHAIN}|CB",
    "MainChain+H": _MAIN_CHAIN_AND_HYDROGENS,
}
_LEAVING = {
    "Protein-H": r"H.*",
    "SideChain": _MAIN_CHAIN_AND_HYDROGENS,
    "SideChain-H": rf"{_MAIN_CHAIN}|H.*",
    "Prot-Masses": r"M(N|NZ|C[BGDE])[12]",
}


class Groups:
    """Groups by name, in any case. An index file's come first, and the first of a name counts.

    With a top file (`is_top`), a built-in group that grompp makes has the same atoms as there.
    `_EXTRA_RESIDUE_PATTERNS` then counts only for the groups that grompp would lack.
    """

    def __init__(
        self, system: System, index: Path | None, working_directory: Path, *, is_top: bool
    ) -> None:
        self._system, self._working_directory, self._is_top = system, working_directory, is_top
        self._listed = [] if index is None else read_ndx(index, len(system))

    def named_by(self, options: Options, keyword: str) -> dict[str, Integers]:
        """Return the groups that a keyword lists, in its order. No two may share an atom."""
        chosen: dict[str, Integers] = {}
        owners = np.full(len(self._system), -1)
        for word in options.text(keyword).split():
            name, atoms = self._find(options, keyword, word)
            if name in chosen:
                raise options.error(keyword, f"{keyword} names {name} twice.")
            for atom in atoms[owners[atoms] >= 0][:1]:
                raise options.error(
                    keyword,
                    f"The groups of {keyword} overlap: {self._system.describe_atom(atom)} is in "
                    f"{list(chosen)[owners[atom]]} and in {name}.",
                )
            owners[atoms] = len(chosen)
            chosen[name] = np.unique(atoms)
        return chosen

    def with_mass(self, options: Options, keyword: str) -> dict[str, Integers]:
        """Return the groups that a keyword lists, and refuse one with nothing that can move."""
        chosen = self.named_by(options, keyword)
        for name, atoms in chosen.items():
            if not self._system.masses[atoms].any():
                raise options.error(
                    keyword, f"The group {name} of {keyword} has no atom with mass."
                )
        return chosen

    def left_out(self, chosen: Mapping[str, Integers]) -> Integers:
        """Return the atoms with mass that are in none of these groups."""
        is_left = self._system.masses > 0
        for atoms in chosen.values():
            is_left[atoms] = False
        return np.flatnonzero(is_left)

    def _find(self, options: Options, keyword: str, word: str) -> tuple[str, Integers]:
        if word.lower() in self._by_name:
            return self._by_name[word.lower()]
        close = difflib.get_close_matches(word.lower(), self._by_name, n=1)
        guess = f"Did you mean {self._by_name[close[0]][0]}? " if close else ""
        raise options.error(
            keyword,
            f"{keyword} names the group {quoted(word)}, which this system does not have.",
            f"{guess}An index file can define it: give one with -n.",
        )

    @cached_property
    def _by_name(self) -> dict[str, tuple[str, Integers]]:
        groups = [*self._listed, ("System", np.arange(len(self._system)))]
        if (labels := self._system.labels) is not None:
            residue_types = read_residue_types(self._working_directory)
            for patterns in (
                ({}, _EXTRA_RESIDUE_PATTERNS) if self._is_top else (_EXTRA_RESIDUE_PATTERNS,)
            ):
                flagged = _built_in(labels, residue_types, patterns)
                groups += [(name, np.flatnonzero(flags)) for name, flags in flagged if flags.any()]
        return {name.lower(): (name, atoms) for name, atoms in reversed(groups)}


def _built_in(
    labels: Labels, residue_types: Mapping[str, str], patterns: Mapping[str, str]
) -> Iterator[tuple[str, Integers]]:
    """Yield each group's name, and a flag for each atom. `patterns` adds residues, by type."""

    def classify_residue(name: str) -> str:
        matches = (
            kind for kind, pattern in patterns.items() if re.fullmatch(pattern, name, _FLAGS)
        )
        return (residue_types.get(name.upper()) or next(matches, "Other")).lower()

    residues = _Names(labels.residue_names)
    atoms = _Names(np.strings.lstrip(labels.atom_names, "0123456789"))
    types = residues.map(classify_residue)
    type_names = dict.fromkeys([*residue_types.values(), *_EXTRA_RESIDUE_PATTERNS])
    classes = {name: types == name.lower() for name in type_names}
    protein, water = classes["Protein"], classes["Water"]
    yield from classes.items()
    yield from ((name, protein & atoms.matching(pattern)) for name, pattern in _TAKING.items())
    yield from ((name, protein & ~atoms.matching(pattern)) for name, pattern in _LEAVING.items())
    yield "non-Protein", ~protein
    yield "SOL", water
    if water.any() or patterns:
        yield "non-Water", ~water
    if (water.any() and classes["Ion"].any()) or patterns:
        yield "Water_and_ions", water | classes["Ion"]
    yield "Other", types == "other"
    yield from ((str(name), residues.equal_to(name)) for name in residues.distinct)


class _Names:
    """A name for each atom, matched once for each distinct name."""

    def __init__(self, names: Strings) -> None:
        self.distinct, self._rows = np.unique(names, return_inverse=True)

    def map(self, function: Callable[[str], object]) -> NDArray[Any]:
        return np.asarray(np.array([function(name) for name in self.distinct.tolist()])[self._rows])

    def matching(self, pattern: str) -> Integers:
        return self.map(lambda name: bool(re.fullmatch(pattern, name, _FLAGS)))

    def equal_to(self, name: str) -> Integers:
        return np.asarray(self.distinct == name)[self._rows]

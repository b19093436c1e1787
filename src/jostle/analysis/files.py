"""Finds the files of a calculation, and knows them by their contents."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from jostle.analysis.dhdl import read_dhdl
from jostle.analysis.namd import read_fep, read_ti
from jostle.analysis.samples import Calculation
from jostle.formats.text import read_bytes, require_text
from jostle.model.errors import InputError

_Reader = Callable[[Sequence[Path], float | None], Calculation]

_SAMPLE_BYTES = 16384
_SIGNS: dict[bytes, _Reader] = {
    rb'(?m)^@\s*(title|s\d+\s+legend)\s+"(dH/d\\|\\[x8]D\\(f\{\}|4)H)': read_dhdl,
    rb"(?m)^(#NEW FEP WINDOW|FepEnergy:|FepE_back:)": read_fep,
    rb"(?m)^(#NEW TI WINDOW|#TITITLE)": read_ti,
}
# What Jostle, GROMACS and NAMD call the files that they have put aside.
_BACKUP = re.compile(r".*\.backup\d+(\.\w+)?|#.*#|.*\.(BAK|old)")


def is_results(path: Path) -> bool:
    """Say whether `path` is a folder, or a file that windows have written."""
    return path.is_dir() or _reader(path) is not None


def read_calculation(paths: Sequence[Path], temperature: float | None = None) -> Calculation:
    """Read dhdl.xvg, fepout or TI files. A folder stands for all such files in it and below it."""
    files = {file.resolve(): file for path in paths for file in _expand(path)}
    readers = {}
    for file in files.values():
        if (reader := _reader(file)) is None:
            require_text(file, read_bytes(file, _SAMPLE_BYTES))
            raise InputError("This is not a dhdl.xvg file, or NAMD's FEP or TI output.", file=file)
        readers[reader] = file
    if len(readers) > 1:
        raise InputError(
            f"{' and '.join(map(str, readers.values()))} are files of different kinds.",
            "Give the files of one calculation.",
        )
    return next(iter(readers))(list(files.values()), temperature)


def _expand(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = [
        each for each in path.rglob("*") if each.is_file() and not _BACKUP.fullmatch(each.name)
    ]
    found = [each for each in files if _reader(each)]
    if not found:
        raise InputError("This folder has no dhdl.xvg files, and no FEP or TI output.", file=path)
    return sorted(found, key=_natural_order)


def _natural_order(path: Path) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", str(path))]


def _reader(path: Path) -> _Reader | None:
    sample = read_bytes(path, _SAMPLE_BYTES)
    return next((reader for sign, reader in _SIGNS.items() if re.search(sign, sample)), None)

"""The formats of topologies, coordinates and trajectories, and which of them a file is in."""

import re
from collections.abc import Sequence
from pathlib import Path

from jostle.formats import amber, charmm, checkpoint, crd, dcd, gro, gromacs, namd_state, pdb, xdr
from jostle.formats.kinds import Format
from jostle.formats.text import SAMPLE_BYTES, read_bytes, split_lines, split_title
from jostle.model.errors import InputError

# Of two formats that fit a file equally well, the earlier is taken.
FORMATS: list[Format] = [
    amber.PRMTOP,
    charmm.PSF,
    gromacs.TOP,
    checkpoint.CHECKPOINT,
    amber.RESTART,
    crd.CRD,
    gro.GRO,
    pdb.PDB,
    namd_state.COOR,
    xdr.XTC,
    xdr.TRR,
    dcd.DCD,
]


def formats_of[Kind: Format](kind: type[Kind]) -> list[Kind]:
    """Return the formats of one kind, such as `TopologyFormat`."""
    return [each for each in FORMATS if isinstance(each, kind)]


def recognise[Kind: Format](path: Path, kind: type[Kind]) -> Kind | None:
    """Go by a file's contents, and by its suffix where they fit no format or several."""
    formats = formats_of(kind)
    for each in formats:
        if each.is_certain is not None and each.is_certain(path):
            return each
    sample = _sample(path)
    by_content = [e for e in formats if e.start and re.match(e.start, sample, re.IGNORECASE)]
    by_suffix = [each for each in formats if path.suffix.lower() in each.suffixes]
    by_both = [each for each in by_suffix if each in by_content or not each.start]
    return next(iter(by_both + by_content + by_suffix), None)


def for_writing[Kind: Format](path: Path, suffix: str, formats: Sequence[Kind], what: str) -> Kind:
    """Return the one of `formats` that has this suffix, or refuse `path`."""
    for each in formats:
        if suffix.lower() in each.suffixes:
            return each
    *others, last = (each.suffixes[0] for each in formats)
    raise InputError(f"Unknown {what} format.", f"Use {', '.join(others)} or {last}.", file=path)


def _sample(path: Path) -> bytes:
    sample = read_bytes(path, SAMPLE_BYTES)
    if b"\0" in sample:
        return sample
    lines = split_lines(sample)
    title, rows = split_title(lines)
    return b"\n".join([title, *(lines[row] for row in rows), b""])

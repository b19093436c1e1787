"""The directories in which grompp finds force fields, and their `residuetypes.dat`."""

import os
import shutil
from pathlib import Path

from jostle.formats.text import Place, quoted, read_lines

_PROGRAM_NAMES = ("gmx", "gmx_mpi", "gmx_d", "gmx_mpi_d")
# GROMACS 2026's residue types. AMBER's force fields put N or C before a terminal amino acid.
_TERMINAL = """
    ALA ARG ASN ASP ASPH CYS CYS2 DAB GLN GLU GLUH GLY HID HIE HIP HISD HISE HISH HYP ILE LEU LYS
    LYSN MET ORN PHE PRO SER THR TRP TYR VAL
    """
_OTHER_AMINO_ACIDS = """
    ABU ACE AIB ARGN ASH ASN1 ASP1 ASPP CT3 CYM CYN CYS1 CYSH CYX DALA GLH GLUP HIS HIS1 HISA HISB
    HISP HSD HSE HSP LSN LYN LYP LYSH MELEU MEVAL NAC NH2 NHE NME PGLU PHEH PHEU PHL TRPH TRPU TYRH
    TYRU
    """
_RESIDUES_BY_TYPE = {
    "Protein": [end + name for name in _TERMINAL.split() for end in ("", "N", "C")]
    + _OTHER_AMINO_ACIDS.split(),
    "DNA": [f"D{base}{end}" for base in "ACGT" for end in ("", *"35N")],
    "RNA": [
        *"ACGU",
        *(f"R{base}" for base in "ACGU"),
        *(f"R{b}{end}" for b in "ACGTU" for end in "35N"),
    ],
    "Water": ["SOL", "WAT", "HOH", "OHH", "TIP", "T3P", "T4P", "T5P", "T3H"],
    "Ion": [
        *"KFI",
        "LI",
        "NA",
        "NA+",
        "RB",
        "CS",
        "IB+",
        "MG",
        "CA",
        "CAL",
        "ZN",
        "CU",
        "CU1",
        "CL",
        "CL-",
        "BR",
        "OH",
    ],
}


def list_library_directories() -> list[Path]:
    """Return the directories of GMXLIB, then those of an installed GROMACS."""
    directories = [Path(name) for name in os.environ.get("GMXLIB", "").split(os.pathsep) if name]
    if data := os.environ.get("GMXDATA"):
        directories.append(Path(data, "top"))
    if program := next(filter(None, map(shutil.which, _PROGRAM_NAMES)), None):
        directories.append(Path(program).resolve().parent.parent / "share" / "gromacs" / "top")
    return directories


def read_residue_types(working_directory: Path) -> dict[str, str]:
    """Return the type of each residue, by its name in upper case, from `residuetypes.dat`.

    The file is the first in `working_directory` or a library directory. Without one, the types are
    those of GROMACS 2026.
    """
    directories = [working_directory, *list_library_directories()]
    paths = (directory / "residuetypes.dat" for directory in directories)
    if (path := next(filter(os.path.isfile, paths), None)) is None:
        return {name: kind for kind, names in _RESIDUES_BY_TYPE.items() for name in names}
    residue_types: dict[str, str] = {}
    for line_number, line in enumerate(read_lines(path), 1):
        if words := line.partition(";")[0].split():
            if len(words) != 2:
                cause = f"Expected a residue name and its type, not {quoted(line)}."
                raise Place(path, line_number).error(cause, "Write it like: SEP Protein")
            residue_types.setdefault(words[0].upper(), words[1])
    return residue_types

"""Ethanol with two waters and two ions, as GROMACS files that tests edit."""

from dataclasses import dataclass
from pathlib import Path

from gromacs_files import write

_EXAMPLE = Path(__file__).parents[1] / "examples" / "ethanol"
_IONS = """\
[ moleculetype ]
NA 1
[ atoms ]
1 CT 1 NA NA 1 1 22.99
[ moleculetype ]
CL 1
[ atoms ]
1 CT 1 CL CL 1 -1 35.45
[ system ]
Salt
[ molecules ]
ethanol 1
SOL 2
NA 1
CL 1
"""
TOPOLOGY = (_EXAMPLE / "topol.top").read_text().partition("[ system ]")[0] + _IONS
ATOM_LINES = [
    *(_EXAMPLE / "conf.gro").read_text().splitlines()[2:17],
    "    4NA      NA   16   0.100   0.100   0.100",
    "    5CL      CL   17   0.100   0.600   0.100",
]
BOX_LINE = "   2.11008   2.11008   2.11008"
RESTRAINED = TOPOLOGY.replace("[ pairs ]", "[ position_restraints ]\n1 1 10 10 10\n[ pairs ]")
_SETTINGS = (
    "nsteps = 10 | dt = 0.002 | constraints = h-bonds | rvdw = 0.9 | rcoulomb = 0.9 | "
    "tcoupl = v-rescale | tc-grps = System | tau-t = 0.5 | ref-t = 300"
)


def format_gro(atom_lines=ATOM_LINES, box_line=BOX_LINE):
    return "\n".join(["Salt", str(len(atom_lines)), *atom_lines, box_line, ""])


@dataclass
class DeckWriter:
    directory: Path

    def __call__(self, mdp="", topology=TOPOLOGY, coordinates=None):
        """Write a deck, and return its paths. `mdp` has settings, separated by bars."""
        lines = filter(str.strip, f"{_SETTINGS}|{mdp}".split("|"))
        settings = dict(map(str.strip, line.split("=", 1)) for line in lines)
        return (
            write(self.directory, "run.mdp", "".join(f"{k} = {v}\n" for k, v in settings.items())),
            write(self.directory, "topol.top", topology),
            write(self.directory, "conf.gro", coordinates or format_gro()),
        )

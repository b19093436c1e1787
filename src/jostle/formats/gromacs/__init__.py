"""GROMACS topologies (top and itp), read as grompp reads them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jostle.formats.coordinates import Coordinates
from jostle.formats.gro import GroFrame
from jostle.formats.gromacs.assembly import Layout, assemble
from jostle.formats.gromacs.interactions import ForceField
from jostle.formats.gromacs.molecule import RigidBonds, build_molecules
from jostle.formats.gromacs.preprocessor import preprocess
from jostle.formats.gromacs.sections import split_sections
from jostle.formats.kinds import TopologyFormat
from jostle.formats.text import Paths, Place, as_paths
from jostle.model.arrays import Integers
from jostle.model.errors import InputError
from jostle.model.system import System

__all__ = ["TOP", "RigidBonds", "Topology", "read_topology"]


class Topology:
    """A top file that has been preprocessed and split into its sections.

    Args:
        defines: preprocessor macros, such as `{"FLEXIBLE": ""}`.
        include_dirs: searched after the including file's own folder, and before GMXLIB.
    """

    def __init__(self, path: Path, defines: Mapping[str, str], include_dirs: Paths) -> None:
        if not (isinstance(defines, Mapping) and all(isinstance(v, str) for v in defines.values())):
            remedy = 'Write it like {"FLEXIBLE": "", "POSRES_FC": "1000"}.'
            raise InputError("`defines` must give a text for each macro's name.", remedy)
        self._path = path
        self._text = split_sections(path, preprocess(path, defines, as_paths(include_dirs)))

    def system(
        self,
        coordinates: Coordinates,
        *,
        rigid_bonds: RigidBonds = "none",
        state_b: bool = False,
    ) -> System:
        """Return the system, with its atoms and its restraints' reference at `coordinates`.

        Args:
            rigid_bonds: the bonds that become constraints, where a hydrogen's name starts with H.
                They decide which terms around virtual sites are constant, and so are dropped.
            state_b: read the B state too, as the system's `Transformation`.
        """
        with Place(self._path).blamed():
            force_field = ForceField(self._text.force_field, state_b=state_b)
            layout = Layout(build_molecules(self._text, force_field, rigid_bonds))
        if layout.atom_count != len(coordinates.positions):
            name = coordinates.path if isinstance(coordinates, GroFrame) else "the coordinate file"
            raise InputError(
                f"{self._path} has {layout.atom_count} atoms, "
                f"but {name} has {len(coordinates.positions)}.",
                "Make the counts in [ molecules ] match the coordinates.",
            )
        with Place(self._path).blamed():
            return assemble(self._text, layout, force_field, coordinates)

    def molecules(self) -> dict[str, list[Integers]]:
        """Return the atoms of each molecule, by its type, once `system` has found no fault."""
        molecules: dict[str, list[Integers]] = {}
        first = 0
        for molecule, count in self._text.blocks:
            total = len(molecule.sections["atoms"]) * count
            atoms = first + np.arange(total).reshape(count, -1)
            molecules.setdefault(molecule.name, []).extend(atoms)
            first += total
        return molecules


def read_topology(
    path: Path,
    coordinates: Coordinates,
    *,
    defines: Mapping[str, str] | None = None,
    include_dirs: Paths = (),
    **options: Any,
) -> System:
    """Read a top file. The `options` are those of `Topology.system`."""
    return Topology(path, defines or {}, include_dirs).system(coordinates, **options)


TOP = TopologyFormat(
    name="a GROMACS topology",
    suffixes=(".top",),
    start=rb"\s*[;#\[]",
    read=read_topology,
    options=("defines", "include_dirs", "reference", "rigid_bonds", "state_b"),
)

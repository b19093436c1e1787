"""The files from which a NAMD deck takes its starting state, and a value for each atom."""

from pathlib import Path

import numpy as np

from jostle.decks.namd.options import Options
from jostle.formats.amber import read_restart
from jostle.formats.atom_order import check_atom_order
from jostle.formats.coordinates import Coordinates
from jostle.formats.crd import CRD, read_crd
from jostle.formats.namd_binary import read_coor, read_vel
from jostle.formats.pdb import Pdb, read_pdb
from jostle.formats.systems import match_coordinates
from jostle.formats.xsc import read_xsc
from jostle.model.arrays import Floats, Integers
from jostle.model.system import System
from jostle.model.units import ANGSTROM


class AtomFiles:
    """Reads the files that keywords name, and checks that each lists every atom, in order.

    Attributes:
        positions: where the run starts, in nm.
        extended: the contents of `extendedSystem`, if the deck has that.
    """

    def __init__(self, options: Options) -> None:
        self._options = options
        self._pdbs: dict[Path, Pdb] = {}
        self._system: System | None = None
        self._order_checks: dict[str, Integers] = {}
        # The keywords whose files hold other values than positions in the columns x, y and z.
        self._value_files = {"velocities", "consForceFile"}
        self._main = "coordinates"
        has_xsc = "extendedSystem" in options
        self.extended = read_xsc(options.path("extendedSystem")) if has_xsc else None
        if options.flag("amber") and "ambercoor" in options:
            if "coordinates" in options:
                raise options.error("ambercoor", "Give either ambercoor or coordinates, not both.")
            self._main = "ambercoor"
            start: Coordinates = read_restart(options.path("ambercoor"))
        elif options.path("coordinates").suffix.lower() in CRD.suffixes:
            start = read_crd(options.path("coordinates"))
        else:
            pdb = self._read_pdb("coordinates")
            start = Coordinates(pdb.positions, labels=pdb.labels)
        self.positions, self._start = start.positions, start
        if "binCoordinates" in options:
            positions = read_coor(options.path("binCoordinates"))
            self.positions = self._checked("binCoordinates", positions)

    def match_topology(self, system: System) -> System:
        """Check the atom order of the files read so far, and add labels such as chains."""
        self._system = system
        for name, is_used in self._order_checks.items():
            self._check_order(name, is_used)
        assert system.labels is not None
        labels = self._start.labels
        # Beside binCoordinates the file supplies no positions, so its order is no fault.
        if "binCoordinates" in self._options and not (
            labels and np.array_equal(labels.atom_names, system.labels.atom_names)
        ):
            return system
        return match_coordinates(system, self._start, self._options.path(self._main))

    def require_order(self, name: str, is_used: Integers) -> None:
        """Check, once, that the flagged atoms of keyword `name`'s pdb are the topology's."""
        is_requested = self._order_checks.setdefault(name, np.zeros(len(is_used), bool))
        is_new = is_used & ~is_requested
        is_requested |= is_used
        if self._system is not None and is_new.any():
            self._check_order(name, is_new)

    def velocities(self, name: str) -> Floats:
        """Return the velocities of `binVelocities` or `velocities`, in nm/ps."""
        if name == "binVelocities":
            return self._checked(name, read_vel(self._options.path(name)))
        self.require_order(name, np.ones(len(self.positions), bool))
        return self.pdb(name).positions

    def pdb(self, name: str) -> Pdb:
        """Return the PDB file that a keyword names."""
        pdb = self._read_pdb(name)
        self._checked(name, pdb.positions)
        return pdb

    def column(self, file: str, column: str) -> Floats:
        """Return a column, as written, of a keyword's PDB file or else of the main one."""
        index = self._options.choice(column, {letter: k for k, letter in enumerate("XYZOB")})
        if file not in self._options and self._main == "coordinates":
            file = "coordinates"
        pdb = self.pdb(file)
        values: Floats = (*(pdb.positions.T / ANGSTROM).round(8), pdb.occupancies, pdb.betas)[index]
        if index < 3:
            self._value_files.add(file)
        # A value that all atoms share does not depend on their order.
        self.require_order(file, (values != 0) & (np.ptp(values) > 0))
        return values

    def _check_order(self, name: str, is_used: Integers) -> None:
        assert self._system is not None
        pdb = self.pdb(name)
        positions = self.positions if name in self._value_files else pdb.positions
        coordinates = Coordinates(positions, labels=pdb.labels)
        check_atom_order(
            self._system, coordinates, self._options.path(name), np.flatnonzero(is_used)
        )

    def _read_pdb(self, name: str) -> Pdb:
        path = self._options.path(name)
        if path not in self._pdbs:
            self._pdbs[path] = read_pdb(path)
        return self._pdbs[path]

    def _checked(self, name: str, rows: Floats) -> Floats:
        if len(rows) != len(self.positions):
            raise self._options.error(
                name,
                f"{self._options.path(name)} has {len(rows):,} atoms, but "
                f"{self._options.path(self._main)} has {len(self.positions):,}.",
                f"{name} must list every atom, in the same order.",
            )
        return rows

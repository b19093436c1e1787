"""GROMACS's numbered functions, and the terms of a `System` that each becomes."""

from collections.abc import Callable
from dataclasses import dataclass
from math import radians
from typing import NamedTuple

from jostle.formats.gromacs.preprocessor import Line
from jostle.model.terms import BONDED_KINDS, CHEMICAL_BONDS

Parameters = tuple[float, ...]
# The kind of term, its atoms and its parameters.
Row = tuple[str, tuple[int, ...], Parameters]
Rows = Callable[..., list[Row]]

CONSTRAINT, RIGID_WATER, POSITION, FLAT_BOTTOM = "constraint", "water", "position", "flat_bottom"
ATOMS_IN_SECTION = {
    "bonds": 2,
    "constraints": 2,
    "pairs": 2,
    "pairs_nb": 2,
    "angles": 3,
    "dihedrals": 4,
    "dihedral_restraints": 4,
    "cmap": 5,
    "settles": 1,
    "position_restraints": 1,
}
# The axes along which each shape of flat-bottomed restraint acts: a sphere, a cylinder along z,
# three layers, and three cylinders.
_FLAT_BOTTOM_AXES = dict(enumerate(("xyz", "xy", "x", "y", "z", "yz", "xz", "xy"), 1))
_STRENGTH_COLUMNS = {
    kind: column
    for kind, (_, names) in BONDED_KINDS.items()
    for column, name in enumerate(names)
    if name in ("stiffness", "height")
}


class Interaction(NamedTuple):
    """A line of a section, with its atoms numbered from 0 and its parameters looked up.

    `changed` are the parameters in state B, if it changes.
    """

    line: Line
    section: str
    number: int
    atoms: tuple[int, ...]
    parameters: Parameters
    changed: Parameters | None = None

    @property
    def function(self) -> "Function":
        """What its section and number stand for."""
        return FUNCTIONS[self.section, self.number]

    @property
    def is_chemical_bond(self) -> bool:
        """Whether it is a bond with a rest length, which may become a constraint."""
        return self.section == "bonds" and self.function.connects and bool(self.parameters)

    def rows(self) -> list[Row]:
        """Return its terms, leaving out those with no force. For those of B, see `changing`."""
        rows = self._rows(self.parameters)
        if self.changed is None:
            return [row for row in rows if _is_kept(row)]
        if fixed := self.function.fixed:
            raise self.line.error(
                f"This {fixed} differs between states A and B, which is not supported.",
                "Give it the same parameters in both states.",
            )
        return [
            a if a == b and self.section != "pairs" else (changing(a[0]), a[1], a[2] + b[2])
            for a, b in zip(rows, self._rows(self.changed), strict=True)
            if _is_kept(a) or _is_kept(b)
        ]

    def list_variant_rows(self) -> list[Row]:
        """Return its row of `System.bonded_variants`, if it has one."""
        variant = self.function.variant
        return [(variant, *self._rows(self.parameters)[0][1:])] if variant else []

    def _rows(self, parameters: Parameters) -> list[Row]:
        try:
            return self.function.rows(self.atoms, *parameters)
        except _ParameterError as error:
            raise self.line.error(str(error)) from None


@dataclass(frozen=True)
class Function:
    """One function of a section.

    Attributes:
        counts: how many parameters a line may give. The first is for state A alone.
        rows: makes the terms from the atoms and the parameters.
        connects: whether it counts as a chemical bond, for nrexcl.
        fixed: its name, if it cannot change with λ.
        variant: the key in BONDED_VARIANTS of its first row, if that has one.
    """

    counts: tuple[int, ...]
    rows: Rows
    connects: bool = False
    fixed: str = ""
    variant: str = ""


class _ParameterError(Exception):
    """Parameters that make no sense, on a line that the caller knows."""


def changing(kind: str) -> str:
    """Name the rows of a kind that hold the parameters of state A and then those of B."""
    return f"changing {kind}"


def _is_kept(row: Row) -> bool:
    """Say whether a term has a force. A bond without one may yet become a constraint."""
    kind, _, parameters = row
    if kind not in BONDED_KINDS or kind in (*CHEMICAL_BONDS, "cmap"):
        return True
    column = _STRENGTH_COLUMNS.get(kind)
    return any(parameters) if column is None else parameters[column] != 0


def _plain(kind: str) -> Rows:
    return lambda atoms, *parameters: [(kind, atoms, parameters)]


def _angular(kind: str) -> Rows:
    return lambda atoms, degrees, *rest: [(kind, atoms, (radians(degrees), *rest))]


def _distance_restraint(atoms: tuple[int, ...], *parameters: float) -> list[Row]:
    low, high, linear_from, _ = parameters
    if not low <= high <= linear_from:
        raise _ParameterError("The three distances of a restraint must not decrease.")
    return [("distance_restraint", atoms, parameters)]


def _urey_bradley(atoms: tuple[int, ...], *parameters: float) -> list[Row]:
    angle = _angular("angle")(atoms, *parameters[:2])
    return angle + _plain("urey_bradley")(atoms[::2], *parameters[2:])


def _fourier(atoms: tuple[int, ...], f1: float, f2: float, f3: float, f4: float) -> list[Row]:
    """Expand ½[f1(1 + cos φ) + f2(1 − cos 2φ) + f3(1 + cos 3φ) + f4(1 − cos 4φ)] in −cos φ."""
    return _plain("ryckaert_bellemans")(
        atoms, f2 + (f1 + f3) / 2, (3 * f3 - f1) / 2, 4 * f4 - f2, -2 * f3, -4 * f4, 0.0
    )


def _bending_torsion(atoms: tuple[int, ...], scale: float, *coefficients: float) -> list[Row]:
    return _plain("bending_torsion")(atoms, *(scale * each for each in coefficients))


def _dihedral_restraint(
    atoms: tuple[int, ...], degrees: float, half_width: float, stiffness: float
) -> list[Row]:
    if half_width < 0:
        raise _ParameterError(f"A restraint's half width cannot be negative, as {half_width} is.")
    return [("dihedral_restraint", atoms, (radians(degrees), radians(half_width), stiffness))]


def _constraint(atoms: tuple[int, ...], length: float) -> list[Row]:
    if length <= 0:
        raise _ParameterError(f"A constraint needs a positive length, not {length}.")
    return [(CONSTRAINT, atoms, (length,))]


def _settle(atoms: tuple[int, ...], to_hydrogen: float, across: float) -> list[Row]:
    if not 0 < across < 2 * to_hydrogen:
        raise _ParameterError("The O-H and H-H distances of this water do not make a triangle.")
    return [(RIGID_WATER, (atoms[0], atoms[0] + 1, atoms[0] + 2), (to_hydrogen, across))]


def _position(
    atoms: tuple[int, ...], *stiffness: float, radius: float = 0.0, kind: str = POSITION
) -> list[Row]:
    if min(stiffness) < 0:
        raise _ParameterError("A position restraint's force constant cannot be negative.")
    # Kept even without stiffness: the atom counts in the restraints' centre of mass.
    return [(kind, atoms, (*stiffness, radius))]


def _flat_bottom(atoms: tuple[int, ...], shape: int, radius: float, stiffness: float) -> list[Row]:
    if shape not in _FLAT_BOTTOM_AXES:
        raise _ParameterError(f"A flat-bottomed restraint's shape is from 1 to 8, not {shape:g}.")
    along = (stiffness * (axis in _FLAT_BOTTOM_AXES[shape]) for axis in "xyz")
    return _position(atoms, *along, radius=radius, kind=FLAT_BOTTOM)


# The parameters of pairs and CMAP are converted on reading: they depend on more than the line.
FUNCTIONS = {
    ("bonds", 1): Function((2, 4), _plain("bond"), connects=True),
    ("bonds", 2): Function((2, 4), _plain("quartic_bond"), connects=True),
    ("bonds", 3): Function((3, 6), _plain("morse_bond"), connects=True),
    ("bonds", 5): Function((0, 1, 2, 3, 4), lambda atoms: [], connects=True),
    ("bonds", 6): Function((2, 4), _plain("spring")),
    ("bonds", 10): Function((4, 8), _distance_restraint),
    ("constraints", 1): Function((1, 2), _constraint, connects=True, fixed="constraint"),
    ("constraints", 2): Function((1, 2), _constraint, fixed="constraint"),
    ("settles", 1): Function((2,), _settle),
    ("pairs", 1): Function((2, 4), _plain("pair_14")),
    ("pairs", 2): Function((5,), _plain("pair_14")),
    ("pairs_nb", 1): Function((4,), _plain("pair_nonbonded")),
    ("angles", 1): Function((2, 4), _angular("angle")),
    ("angles", 2): Function((2, 4), _angular("cosine_angle")),
    ("angles", 5): Function((4, 8), _urey_bradley, variant="urey_bradley_angle"),
    ("angles", 10): Function((2, 4), _angular("restricted_angle"), fixed="restricted angle"),
    ("dihedrals", 1): Function((3, 5, 6), _angular("dihedral")),
    ("dihedrals", 2): Function((2, 4), _angular("improper")),
    ("dihedrals", 3): Function((6, 12), _plain("ryckaert_bellemans")),
    ("dihedrals", 4): Function((3, 5, 6), _angular("improper_periodic")),
    ("dihedrals", 5): Function((4, 8), _fourier, variant="fourier_dihedral"),
    ("dihedrals", 9): Function((3, 5, 6), _angular("dihedral")),
    ("dihedrals", 10): Function(
        (2, 4), _angular("restricted_dihedral"), fixed="restricted dihedral"
    ),
    ("dihedrals", 11): Function((6, 12), _bending_torsion, fixed="bending-torsion term"),
    ("dihedral_restraints", 1): Function((3, 6), _dihedral_restraint),
    ("cmap", 1): Function((0,), _plain("cmap")),
    ("position_restraints", 1): Function((3, 6), _position, fixed="position restraint"),
    ("position_restraints", 2): Function((3,), _flat_bottom),
}
_UNSUPPORTED = {
    ("bonds", 4): "cubic bond",
    ("bonds", 7): "FENE bond",
    ("bonds", 8): "tabulated bond",
    ("bonds", 9): "tabulated bond",
    ("angles", 3): "bond-bond cross term",
    ("angles", 4): "bond-angle cross term",
    ("angles", 6): "quartic angle",
    ("angles", 8): "tabulated angle",
    ("angles", 9): "linear angle",
    ("dihedrals", 8): "tabulated dihedral",
}


def require_supported(line: Line, section: str, number: int) -> None:
    """Refuse, by name, a function that cannot be computed."""
    if (section, number) not in FUNCTIONS:
        name = _UNSUPPORTED.get((section, number), "unknown")
        others = ", ".join(str(other) for where, other in FUNCTIONS if where == section)
        raise line.error(
            f"[ {section} ] function {number} ({name}) is not supported.",
            f"Use a force field that keeps to these functions: {others}.",
        )

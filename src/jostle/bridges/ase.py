"""An ASE calculator, and a system's atoms for it. Here the units are ASE's: Å, eV and u."""

import threading
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from ase import Atoms, units
from ase.calculators.calculator import Calculator, PropertyNotImplementedError, all_changes
from ase.constraints import FixAtoms, FixBondLengths
from ase.data import atomic_numbers
from ase.stress import full_3x3_to_voigt_6_stress

from jostle.model.arrays import Floats, Integers
from jostle.model.certain_elements import find_certain_elements
from jostle.model.checks import require_argument
from jostle.model.conversion import convert_number
from jostle.model.errors import InputError
from jostle.model.molecules import find_molecules
from jostle.model.system import System, with_current_masses
from jostle.model.units import ANGSTROM, ENERGY_PER_VOLT
from jostle.offload.evaluator import Evaluator

__all__ = ["JostleCalculator", "to_atoms"]

# In e. Text formats round charges, but by less than this.
_CHARGE_TOLERANCE = 1e-6
# The key in `Atoms.arrays` for each of the labels. ASE's pdb writer reads the first three.
_LABEL_KEYS = {
    "atom_names": "atomtypes",
    "residue_names": "residuenames",
    "residue_numbers": "residuenumbers",
    "chain_ids": "chain_ids",
    "segment_ids": "segment_ids",
    "insertion_codes": "insertion_codes",
}
_REMEDY = "Make the atoms with to_atoms(system)."


class JostleCalculator(Calculator):  # type: ignore[misc]
    """Gives ASE an evaluator's energy, forces and stress.

    ASE's atoms are the system's in the same order, but without the virtual sites. Elements, charges
    or magnetic moments on them that differ from the system's are refused.

    Args:
        time: in ps, for the forces that vary with it. Change it with `set(time=...)`.
        require_constraints: refuse atoms whose constraints omit the system's rigid bonds or fixed
            atoms, which no force holds. Pass False for single points.
    """

    implemented_properties: ClassVar = ["energy", "free_energy", "forces", "stress"]
    discard_results_on_any_change = True

    def __init__(
        self, evaluator: Evaluator, *, time: float = 0.0, require_constraints: bool = True
    ) -> None:
        require_argument(evaluator, Evaluator, "A calculator's evaluator")
        self._lock = threading.RLock()
        super().__init__(time=time)
        system = evaluator.system
        self._evaluator, self._real = evaluator, _real_atoms(system)
        self._atomic_numbers = _find_atomic_numbers(system)
        if system.labels is None:  # a mass of 1 is a reduced unit, which any element may stand for
            self._atomic_numbers[system.masses[self._real] == 1] = 0
        self._constrained_atoms = np.zeros(0, np.intp)
        if require_constraints:
            self._constrained_atoms = np.flatnonzero(_flag_constrained_atoms(system)[self._real])

    @property
    def evaluator(self) -> Evaluator:
        """The evaluator that was given."""
        return self._evaluator

    def set(self, **parameters: Any) -> Any:
        if unknown := sorted(set(parameters) - {"time"}):
            raise InputError(f"The calculator has no parameter {unknown[0]!r}.")
        with self._lock:
            return super().set(**{key: convert_number(v, key) for key, v in parameters.items()})

    def get_property(
        self, name: str, atoms: Atoms | None = None, allow_calculation: bool = True
    ) -> Any:
        with self._lock:  # ASE caches the atoms and the results on the calculator
            return super().get_property(name, atoms, allow_calculation)

    def calculate(
        self,
        atoms: Atoms | None = None,
        properties: Sequence[str] = ("energy",),
        system_changes: Sequence[str] = all_changes,
    ) -> None:
        with self._lock:
            super().calculate(atoms, properties, system_changes)
            self._compute_results(properties)

    def _compute_results(self, properties: Sequence[str]) -> None:
        self.results = {}
        atoms, system = self.atoms, self.evaluator.system
        self._check(atoms)
        positions = np.zeros((len(system), 3))
        positions[self._real] = atoms.positions * ANGSTROM
        box = None if system.box is None else atoms.cell.array * ANGSTROM
        found = self.evaluator.evaluate(positions, box, time=self.parameters["time"])
        forces = found.forces[self._real] * (ANGSTROM / ENERGY_PER_VOLT)
        self.results = {"forces": forces}
        if not found.without_energy or {"energy", "free_energy"} & set(properties):
            energy = (found.potential + found.uncounted) / ENERGY_PER_VOLT
            self.results |= {"energy": energy, "free_energy": energy}
        if box is not None and found.strain_gradient is not None:
            stress = found.strain_gradient / (ENERGY_PER_VOLT * atoms.get_volume())
            self.results["stress"] = full_3x3_to_voigt_6_stress(stress)
        elif "stress" in properties:
            raise PropertyNotImplementedError("A stress needs a box, and no external forces.")

    def _check(self, atoms: Atoms) -> None:
        system = self.evaluator.system
        if len(atoms) != len(self._real):
            raise InputError(
                f"There are {len(atoms):,} atoms, but the system has {len(self._real):,} "
                "that are not virtual sites.",
                _REMEDY,
            )
        if (atoms.pbc != (system.box is not None)).any():
            has = "no box" if system.box is None else "a box, which is periodic on every axis"
            raise InputError(f"pbc is {atoms.pbc.tolist()}, but the system has {has}.", _REMEDY)
        self._check_identity(atoms)
        self._check_constraints(atoms)

    def _check_identity(self, atoms: Atoms) -> None:
        """Refuse per-atom values that would change the forces of a calculator that read them."""
        system, numbers = self.evaluator.system, atoms.numbers
        is_known = (numbers > 0) & (self._atomic_numbers > 0)
        for name, expected, tolerance, field in (
            ("numbers", np.where(is_known, self._atomic_numbers, numbers), 0, "labels"),
            ("initial_charges", system.charges[self._real], _CHARGE_TOLERANCE, "charges"),
        ):
            actual = atoms.arrays.get(name, expected)
            for index in np.flatnonzero(~(abs(actual - expected) <= tolerance))[:1]:
                raise InputError(
                    f"Atoms.arrays[{name!r}][{index}] is {actual[index]:g}, but the system has "
                    f"{expected[index]:g} for {system.describe_atom(self._real[index])}.",
                    "Keep the atoms in the system's order. The forces come from the system, so "
                    f"change its parameters and System.{field}, and make a new Evaluator.",
                )
        if atoms.get_initial_magnetic_moments().any():
            raise InputError(
                "Atoms.arrays['initial_magmoms'] is not zero, but a force field has no spins.",
                "Call atoms.set_initial_magnetic_moments(None).",
            )

    def _check_constraints(self, atoms: Atoms) -> None:
        if not len(self._constrained_atoms):
            return
        is_held = np.zeros(len(atoms), bool)
        for constraint in atoms.constraints:
            is_held[getattr(constraint, "get_indices", list)()] = True
        for index in self._constrained_atoms[~is_held[self._constrained_atoms]][:1]:
            raise InputError(
                f"In the system, {self.evaluator.system.describe_atom(self._real[index])} is fixed "
                "or has a rigid bond, but Atoms.constraints does not hold it.",
                "Keep the constraints of to_atoms(system), or use flexible bonds. For single "
                "points, pass require_constraints=False.",
            )


def to_atoms(system: System) -> Atoms:
    """Return a system as ASE's atoms, with its labels, masses, charges, velocities and constraints.

    Virtual sites are left out. An element that `Labels.elements` does not state is "X", unless the
    atom's name and mass settle it.
    """
    require_argument(system, System, "system")
    real, masses = _real_atoms(system), with_current_masses(system).masses
    atoms = Atoms(
        numbers=_find_atomic_numbers(system),
        positions=system.positions[real] / ANGSTROM,
        masses=masses[real],
        charges=system.charges[real],
        cell=None if system.box is None else system.box.vectors / ANGSTROM,
        pbc=system.box is not None,
    )
    if system.velocities is not None:
        atoms.set_velocities(system.velocities[real] / (ANGSTROM * 1000 * units.fs))
    for name, key in _LABEL_KEYS.items():
        if (values := getattr(system.labels, name, None)) is not None:
            # An empty string would shift the columns of an extended xyz file.
            is_text = values.dtype.kind == "U"
            atoms.new_array(key, (np.where(values == "", ".", values) if is_text else values)[real])
    atoms.new_array("mol-id", find_molecules(system)[real] + 1)
    atoms.set_constraint(_constraints(system))
    return atoms


def _real_atoms(system: System) -> Integers:
    return np.flatnonzero(system.masses > 0)


def _constraints(system: System) -> list[Any]:
    numbers, waters = np.cumsum(system.masses > 0) - 1, system.rigid_waters
    pairs = np.concatenate(
        [system.constraints.atoms, waters.atoms[:, [0, 1, 0, 2, 1, 2]].reshape(-1, 2)]
    )
    lengths: Floats = np.append(system.constraints.parameters, waters.parameters[:, [0, 0, 1]])
    found = [FixBondLengths(numbers[pairs], bondlengths=lengths / ANGSTROM)] if len(pairs) else []
    if system.fixed is not None and len(fixed := system.fixed.atoms):
        if np.isin(pairs, fixed).any():
            raise InputError(
                "ASE cannot hold a rigid bond to a fixed atom.", "Leave the bonds flexible."
            )
        has_mass = system.masses[fixed] > 0
        found.append(FixAtoms(numbers[fixed][has_mass]))
    return found


def _flag_constrained_atoms(system: System) -> Integers:
    flags = np.zeros(len(system), bool)
    for part in (system.constraints, system.rigid_waters, system.fixed):
        if part is not None:
            flags[part.atoms] = True
    return flags


def _find_atomic_numbers(system: System) -> Integers:
    """Return the atomic number of each atom that is no virtual site; 0 where it is not known."""
    elements = find_certain_elements(system)[_real_atoms(system)]
    symbols, indices = np.unique(elements, return_inverse=True)
    return np.array([atomic_numbers[symbol or "X"] for symbol in symbols])[indices]

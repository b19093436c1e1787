"""Energies under GROMACS's names, in its own file."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from jostle.formats.edr import edr_frame, edr_header
from jostle.model.arrays import Floats
from jostle.model.dynamics import Dynamics
from jostle.model.errors import InputError
from jostle.model.interactions import name_group_pairs
from jostle.model.results import Energies
from jostle.model.terms import BONDED_VARIANTS
from jostle.output.gromacs.lambdas import OTHERS
from jostle.output.orientation import Upright
from jostle.output.plan import OutputPlan
from jostle.output.quantities import Quantity, volume_work
from jostle.output.samples import Means, SampleWriter
from jostle.output.schedule import is_due
from jostle.output.stream import RunPath

# In GROMACS's order, since scripts pick terms by number. Any other term keeps its own name.
_TERMS = {
    "bond": "Bond",
    "quartic_bond": "G96Bond",
    "morse_bond": "Morse",
    "spring": "Harmonic Pot.",
    "distance_restraint": "Restraint Pot.",
    "angle": "Angle",
    "cosine_angle": "G96Angle",
    "restricted_angle": "Restr. Angles",
    "urey_bradley": "U-B",
    "dihedral": "Proper Dih.",
    "ryckaert_bellemans": "Ryckaert-Bell.",
    "restricted_dihedral": "Restr. Dih.",
    "bending_torsion": "CBT Dih.",
    "fourier_dihedral": "Fourier Dih.",
    "improper": "Improper Dih.",
    "improper_periodic": "Per. Imp. Dih.",
    "cmap": "CMAP Dih.",
    "lj_14": "LJ-14",
    "coulomb_14": "Coulomb-14",
    "lj_short_range": "LJ (SR)",
    "dispersion_correction": "Disper. corr.",
    "coulomb_short_range": "Coulomb (SR)",
    "coulomb_reciprocal": "Coul. recip.",
    "lj_reciprocal": "LJ recip.",
    "position_restraints": "Position Rest.",
    "flat_bottom_restraints": "Flat-b. P-R.",
    "dihedral_restraint": "Dih. Rest.",
    "pull": "COM Pull En.",
}
_GROUP_TERMS = {
    "coulomb_short_range": "Coul-SR",
    "lj_short_range": "LJ-SR",
    "coulomb_14": "Coul-14",
    "lj_14": "LJ-14",
}
# GROMACS has no such term, and `gmx lie` would add it to Coul-SR. Only a resumed file has it.
_MESH_GROUP_TERM = "Coul-recip"
_SLOPES = {
    OTHERS: "dVremain/dl",
    "mass": "dEkin/dl",
    "coulomb": "dVcoul/dl",
    "lj": "dVvdw/dl",
    "bonded": "dVbonded/dl",
    "restraint": "dVrestraint/dl",
}
_AXES = "XYZ"


def has_mesh_columns(notes: Mapping[str, Any]) -> bool:
    """Return whether a stream's `notes` are those of an edr file that divides PME by groups."""
    return any(name.startswith(f"{_MESH_GROUP_TERM}:") for name in notes.get("terms", ()))


class EdrWriter(SampleWriter):
    """Writes an edr file. Each frame has the sums over the samples since the one before."""

    def __init__(self, path: RunPath, plan: OutputPlan, dynamics: Dynamics) -> None:
        super().__init__(path, interval=plan.energy_interval)
        self.plan, self.dynamics = plan, dynamics
        self._means = Means(self._notes, "means")
        self._group_terms = dict(_GROUP_TERMS)
        if has_mesh_columns(self._notes):
            self._group_terms["coulomb_reciprocal"] = _MESH_GROUP_TERM

    def _observe(self, energies: Energies) -> None:
        if "terms" not in self._notes:
            self._notes["has_variants"] = True
            terms = [(name, unit) for name, _, unit in self._quantities(energies)]
            self.stream.append(edr_header(terms))
            self._notes["terms"] = [name for name, _ in terms]
        if is_due(energies.step, self.dynamics.energy_interval) and not self.minimizing:
            self._means.add(energies.step, self._values(energies))

    def _write_sample(self, energies: Energies) -> None:
        values = self._values(energies)
        samples, means, squares = self._means.take(energies.step, values)
        frame = edr_frame(
            step=energies.step,
            time=energies.step if self.minimizing else energies.time,
            timestep=0.0 if self.minimizing else self.dynamics.timestep,
            values=values,
            steps=max(energies.step - self._notes.get("step", energies.step), 1),
            samples=samples,
            sums=means * samples,
            squares=squares,
        )
        self.stream.append(frame)

    def _values(self, energies: Energies) -> Floats:
        found = {name: value for name, value, _ in self._quantities(energies)}
        values = np.array([found.pop(name, 0.0) for name in self._notes["terms"]])
        for name in found:
            raise InputError(
                f"An edr file cannot gain the term {name} as it goes.",
                "Give this stage a prefix of its own.",
                file=self.path,
            )
        return values

    def _quantities(self, energies: Energies) -> Iterator[Quantity]:
        terms = self._divide_terms(energies)
        for term in [*filter(terms.__contains__, _TERMS), *(t for t in terms if t not in _TERMS)]:
            yield Quantity(_TERMS.get(term, term), terms[term], "kJ/mol")
        yield Quantity("Potential", energies.potential, "kJ/mol")
        if not self.minimizing:
            yield Quantity("Kinetic En.", energies.kinetic, "kJ/mol")
            yield Quantity("Total Energy", energies.total, "kJ/mol")
            if energies.conserved is not None:
                yield Quantity("Conserved En.", energies.conserved, "kJ/mol")
            yield Quantity("Temperature", energies.temperature, "K")
        if energies.pressure is not None:
            yield Quantity("Pressure", energies.pressure, "bar")
        if energies.alchemy is not None and self.plan.lambdas is not None:
            for name, slope in self.plan.lambdas.slopes(energies.alchemy.derivatives).items():
                yield Quantity(_SLOPES[name], slope, "kJ/mol")
        yield from self._mechanics(energies)
        group_terms = [item for item in self._group_terms.items() if item[0] in terms]
        interactions = energies.interactions
        for groups, parts in zip(
            name_group_pairs(interactions), interactions.values(), strict=True
        ):
            for term, name in group_terms:
                yield Quantity(f"{name}:{groups}", parts.get(term, 0.0), "kJ/mol")
        if not self.minimizing:
            yield from self._temperatures(energies)

    def _divide_terms(self, energies: Energies) -> dict[str, float]:
        """Return the terms as GROMACS divides them. It counts the angle in a Urey-Bradley term."""
        # A file from release 0.1.0 has no such note, and keeps its undivided columns.
        parts = energies.variant_terms if self._notes.get("has_variants") else {}
        divided = {BONDED_VARIANTS.get(name, name) for name in parts}
        terms = {name: x for name, x in energies.terms.items() if name not in divided} | parts
        if "urey_bradley_angle" in terms:
            terms["urey_bradley"] = terms.get("urey_bradley", 0.0) + terms.pop("urey_bradley_angle")
        elif "urey_bradley" in terms and "angle" not in parts:  # a psf has no other form of angle
            terms["urey_bradley"] += terms.pop("angle", 0.0)
        return terms

    def _mechanics(self, energies: Energies) -> Iterator[Quantity]:
        """Yield the box and the tensors, in the frame of the trajectories."""
        upright = Upright(energies.box)
        if upright.box is not None:
            vectors = upright.box.vectors
            for axis, length in zip(_AXES, vectors.diagonal(), strict=True):
                yield Quantity(f"Box-{axis}", length, "nm")
        if energies.volume is not None and energies.density is not None:
            yield Quantity("Volume", energies.volume, "nm^3")
            yield Quantity("Density", energies.density, "kg/m^3")
            if self.dynamics.barostat is not None and not self.minimizing:
                work = volume_work(energies, self.dynamics)
                yield Quantity("pV", work, "kJ/mol")
                yield Quantity("Enthalpy", energies.total + work, "kJ/mol")
        yield from _components("Vir", upright.tensor(energies.virial), "kJ/mol")
        if energies.pressure_tensor is not None:
            pressure = upright.tensor(energies.pressure_tensor)
            yield from _components("Pres", pressure, "bar")
            if upright.box is not None:
                excess = pressure[2, 2] - (pressure[0, 0] + pressure[1, 1]) / 2
                yield Quantity("#Surf*SurfTen", excess * vectors[2, 2], "bar nm")
                for row, column in ((1, 0), (2, 0), (2, 1)):
                    yield Quantity(f"Box-{_AXES[row]}{_AXES[column]}", vectors[row, column], "nm")

    def _temperatures(self, energies: Energies) -> Iterator[Quantity]:
        names, temperatures = self.plan.temperature_groups, energies.temperatures
        if not temperatures:
            yield Quantity("T-System", energies.temperature, "K")
        elif len(names) != len(temperatures):
            names = tuple(str(number + 1) for number in range(len(temperatures)))
        for name, temperature in zip(names, temperatures, strict=False):
            yield Quantity(f"T-{name}", temperature, "K")


def _components(name: str, tensor: Floats, unit: str) -> Iterator[Quantity]:
    values = iter(tensor.ravel().tolist())
    return (Quantity(f"{name}-{row}{col}", next(values), unit) for row in _AXES for col in _AXES)

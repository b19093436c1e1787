"""Turns the sums that the device samples into energies, temperature and pressure."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jostle.dynamics.integrator import Integrator
from jostle.forces.analytic import whole_virial
from jostle.forces.force_field import ForceField
from jostle.forces.totals import energy_terms, get_variant_terms, users_tensor
from jostle.model.arrays import Floats
from jostle.model.box import Box
from jostle.model.results import Energies
from jostle.model.thermostats import Langevin, Reassign
from jostle.model.units import BAR_PER_ENERGY_DENSITY, BOLTZMANN, KG_PER_M3_PER_DENSITY


class SampleReader:
    """Reads samples, into the user's frame."""

    def __init__(self, field: ForceField, integrator: Integrator) -> None:
        self._field, self._integrator = field, integrator
        self._mass = float(field.state.system.masses.sum())
        self._last_box: tuple[bytes, Box | None] = b"", None

    def time_of(self, step: int) -> float:
        """Return the time of a step, in ps."""
        return self._integrator.start_time + step * self._integrator.dynamics.timestep

    def read(self, samples: Sequence[Any]) -> list[Energies]:
        """Interpret all the records since the clock was set, with alchemy and energy groups."""
        found, alchemy = [self.energies(sample) for sample in samples], self._field.alchemy
        if self._field.groups is not None and samples:
            tables = self._field.groups.read_samples([each.volume or math.inf for each in found])
            found = [replace(e, interactions=t) for e, t in zip(found, tables, strict=True)]
        if alchemy is None or not samples:
            return found
        return [
            replace(energies, alchemy=alchemy.read(sums, energies.volume or math.inf))
            for energies, sums in zip(found, alchemy.samples.download(len(found)), strict=True)
        ]

    def energies(self, sample: Any) -> Energies:
        """Interpret one record."""
        totals, step, dynamics = sample["totals"], int(sample["step"]), self._integrator.dynamics
        state, box = self._field.state, self._box(sample["vectors"])
        volume = float(sample["vectors"].diagonal().prod())
        terms = energy_terms(self._field, totals, volume)
        analytic = whole_virial(self._field.analytic)
        slow = self._tensor(totals, "slow_virial")
        of_forces = self._tensor(totals, "virial") + slow + analytic / volume * np.eye(3)
        if self._integrator.columns["short_virial"] >= 0:
            of_forces += self._tensor(totals, "short_virial")
        virial = of_forces + self._tensor(totals, "constraint_virial")
        momentum_flux = self._tensor(totals, "momentum_flux")
        kinetic, in_bar = float(momentum_flux.trace()) / 2, BAR_PER_ENERGY_DENSITY / volume
        if self._integrator.is_verlet:
            kinetic = float(totals[self._integrator.columns["kinetic"]])
        oscillators = self._integrator.oscillators
        cold = float(totals[oscillators.kinetic_column]) if oscillators else 0.0
        thermal, kinetic = kinetic, kinetic + cold
        conserved = (
            sum(terms.values()) + kinetic + float(totals[state.hidden_column] - sample["work"])
        )
        is_open = any(isinstance(each, Langevin | Reassign) for each in dynamics.thermostats)
        has_groups = box is not None and dynamics.group_pressure
        return Energies(
            step=step,
            time=self.time_of(step),
            terms=terms,
            variant_terms=get_variant_terms(self._field, totals),
            kinetic=kinetic,
            temperature=2 * thermal / (BOLTZMANN * self._integrator.degrees_of_freedom),
            conserved=None if is_open else conserved,
            virial=-virial / 2,
            pressure_tensor=None if box is None else (momentum_flux + virial) * in_bar,
            volume=None if box is None else volume,
            density=None if box is None else KG_PER_M3_PER_DENSITY * self._mass / volume,
            box=box,
            strain_rate=tuple(sample["strain_rate"].tolist()),
            group_pressure_tensor=(of_forces + self._tensor(totals, "group_virial")) * in_bar
            if has_groups
            else None,
            temperatures=self._temperatures(sample["bath_kinetic"]),
            slow_virial=-slow / 2 if dynamics.multiple_steps else None,
            drude_temperature=2 * cold / (3 * BOLTZMANN * len(oscillators))
            if oscillators
            else None,
        )

    def invalidate_update_sums(self, sample: Any, has_constraints: bool) -> Any:
        """Return a copy of `sample` with NaN for the sums that a failed update left incomplete."""
        sample, columns = sample.copy(), self._integrator.columns
        widths = {"momentum_flux": 6, "kinetic": 1, "constraint_virial": 6 * has_constraints}
        for name, width in widths.items():
            sample["totals"][columns[name] :][:width] = math.nan
        sample["bath_kinetic"] = math.nan
        return sample

    def _tensor(self, totals: Floats, name: str) -> Floats:
        sums, rotation = totals[self._integrator.columns[name] :], self._field.state.axes.rotation
        return users_tensor(sums, rotation, has_torque="virial" in name)

    def _box(self, vectors: Floats) -> Box | None:
        """Making a Box takes as long as the rest of a sample, so the last one is kept."""
        if self._field.cell.periodic and self._last_box[0] != vectors.tobytes():
            self._last_box = vectors.tobytes(), self._field.state.axes.user_box(vectors)
        return self._last_box[1]

    def _temperatures(self, kinetic: Floats) -> tuple[float, ...]:
        freedoms = self._integrator.coupling.thermostats.bath_freedoms
        if len(freedoms) < 2:
            return ()
        return tuple(
            (2 * kinetic[: len(freedoms)] / (BOLTZMANN * np.maximum(freedoms, 1e-9))).tolist()
        )

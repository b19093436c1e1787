"""The thermostats, the barostat and momentum removal on the device."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jostle.backends.launch import Array, Work, address_of
from jostle.backends.source import constants
from jostle.dynamics import layouts
from jostle.dynamics.barostat import (
    barostat_interval,
    count_pressure_steps,
    has_inertia,
    press_record,
)
from jostle.dynamics.groups import Groups
from jostle.dynamics.schedule import Step
from jostle.dynamics.thermostats import Thermostats, langevin_kick
from jostle.forces.analytic import whole_virial
from jostle.forces.force_field import ForceField
from jostle.model.barostats import LangevinPiston
from jostle.model.dynamics import Dynamics
from jostle.model.errors import InputError
from jostle.model.thermostats import Annealing
from jostle.model.thermostats.rescale import Rescale
from jostle.model.thermostats.velocity_rescale import VelocityRescale

# Room for scaling.h's Strain, in reals.
_STRAIN_WIDTH = 12


class Coupling:
    """Owns the tables of one choice of dynamics. Each method takes the step's kernel arguments."""

    def __init__(self, field: ForceField, groups: Groups, dynamics: Dynamics) -> None:
        state, backend, real = field.state, field.state.backend, field.state.backend.arithmetic.real
        self._field, barostat = field, dynamics.barostat
        if barostat is not None and state.system.box is None:
            raise InputError("A barostat needs a periodic box, and the system has none.")
        self.thermostats = thermostats = Thermostats(state, groups, dynamics)
        records = layouts.header(state.totals_width)
        header = records + constants(DRUDE=len(groups.oscillators) > 0)
        self.module = state.module("dynamics/coupling.cpp", {"generated/dynamics.h": header})
        self._rules = state.module(
            "dynamics/thermostat.cpp",
            {"generated/dynamics.h": records, "generated/thermostat_rules.h": thermostats.rules},
        )
        self.intervals: dict[str, int] = {
            "thermostat": thermostats.interval,
            "reassign": thermostats.reassign_interval,
            "remove_momentum": thermostats.momentum_interval,
            "barostat": barostat_interval(dynamics),
        }
        self.intervals["after_barostat"] = self.intervals["barostat"] * has_inertia(barostat)
        self.pressure_steps = count_pressure_steps(dynamics)

        own_temperature = barostat.temperature if isinstance(barostat, LangevinPiston) else None
        baths, points = thermostats.records(own_temperature or 0.0)
        self._anneals = any(
            isinstance(each.temperature, Annealing) for each in thermostats.langevin
        )
        count = self._part_count = len(thermostats.part_table)
        self._atoms = state.domain.share([np.arange(len(state.system) * (count > 1))[:, None]])
        frictions = thermostats.frictions
        self.is_varied = frictions is not None and bool(
            self._anneals or np.ptp(frictions, axis=0).any()
        )
        self._tables: dict[str, Array] = {
            "paces": backend.zeros((count, 4), real),
            "parts": backend.upload(thermostats.parts if count > 1 else np.zeros(1), np.uint8),
            "frictions": backend.upload(np.asarray(frictions if self.is_varied else [0, 0]), real),
        }
        paces = address_of(self._tables["paces"]), address_of(self._tables["parts"]) * (count > 1)
        if thermostats.redrawing is not None:
            self._tables["redrawing"] = backend.upload(thermostats.redrawing, real)
        self.arguments: dict[str, Any] = {
            "baths": backend.upload(baths.view(np.uint8)),
            "bath_count": len(baths),
            "scaling_baths": len(thermostats.scaling),
            "bath_elapsed": thermostats.interval * dynamics.timestep,
            "first_scaled_step": _get_first_scaled_step(dynamics),
            "points": backend.upload(points),
            "thermal_energies": backend.upload(points[baths["first_point"], 1], real),
            "part_table": backend.upload(thermostats.part_table.view(np.uint8)),
            "part_count": count,
            "part_totals": backend.zeros((backend.total_copies, 4 * count), np.float64),
            "part_sums": backend.zeros(4 * count, np.float64),
            "earlier_part_sums": backend.zeros(4 * count, np.float64),
            "paces": np.array(paces, np.uintp),
            "strain": backend.zeros(_STRAIN_WIDTH, real),
        }
        if barostat is not None:
            press = self.arguments["press"] = press_record(dynamics, state.axes)
            press["bath"] = len(thermostats.all) if own_temperature else thermostats.first_index
            press["bodies"] = groups.moving_bodies
            press["translation_fraction"] = (
                3 * groups.moving_bodies / max(groups.freedom_by_atom().sum(), 1)
            )
            press["analytic_virial"] = whole_virial(field.analytic)
            if isinstance(barostat, LangevinPiston) and not _is_warm(baths[press["bath"]], points):
                raise InputError("A Langevin piston needs a temperature above zero.")

    def stepping(self, timestep: float, longest_move: float, seed: int, reassign: bool) -> Any:
        """Return step.h's Stepping."""
        thermostats, damping, kick = self.thermostats, 0.0, 0.0
        if thermostats.frictions is not None:
            damping, owner = thermostats.frictions[0]  # unless they are varied, all are alike
            kick = langevin_kick(thermostats.all[int(owner)].schedule.at(0), damping)
        real = self._field.state.backend.arithmetic.real
        layout = np.dtype([("reals", real, 4), ("seed", "u8"), ("tables", np.uintp, 2)])
        tables = (
            address_of(self._tables["redrawing" if reassign else "frictions"]),
            address_of(self.arguments["thermal_energies"]),
        )
        return np.array(((timestep, longest_move, damping, kick), seed, tables), layout)

    def build_friction_record(self, memory: Array) -> Any:
        """Return step.h's ImplicitFriction, which reads the MEMORY record in `memory`."""
        tables = memory, self.arguments["baths"], self.arguments["part_table"]
        addresses = [*map(address_of, tables), self.arguments["paces"][1]]
        return np.array((addresses, self.thermostats.interval), layouts.IMPLICIT_FRICTION)

    def before_update(self, step: Step, arguments: Mapping[str, Any]) -> list[Work]:
        """Return the work that sets the step's temperatures, where they change and are needed."""
        if not (self._anneals or step.reassign):
            return []
        return [self.module.over_items("anneal", arguments["bath_count"], arguments)]

    def sum_parts(self, step: Step, arguments: Mapping[str, Any]) -> list[Work]:
        """Return the work that adds up `part_totals`, where there are several parts."""
        if self._part_count == 1 or not (step.sample or step.paces):
            return []
        own = {**arguments, **self._atoms.arguments("atom_count")}
        return [self.module.over_items("sum_parts", own["atom_count"], own)]

    def decide(self, step: Step, arguments: Mapping[str, Any]) -> list[Work]:
        """Return the work that finds how to scale the velocities, and changes the box."""
        work: list[Work] = []
        if step.paces:
            work.append(self._rules.over_items("couple_velocities", 1, arguments))
        if step.barostat or step.after_barostat or step.cycle_pressure:
            work.append(self.module.over_items("couple_box", 1, arguments))
        return work + (self._field.cell.refresh() if step.barostat else [])


def _get_first_scaled_step(dynamics: Dynamics) -> int:
    """NAMD's two kinds of rescaling skip step 0. GROMACS's thermostats act on it."""
    is_rescaled = any(isinstance(each, Rescale | VelocityRescale) for each in dynamics.thermostats)
    return int(is_rescaled and dynamics.integrator == "velocity-verlet")


def _is_warm(bath: np.void, points: Array) -> bool:
    return bool(points[bath["first_point"] :][: bath["point_count"], 1].min() > 0)

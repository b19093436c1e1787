"""What a simulation hands back."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from jostle.model.alchemy import Window
from jostle.model.arrays import Floats
from jostle.model.box import Box
from jostle.model.checks import require_class
from jostle.model.conversion import convert_array
from jostle.model.errors import InputError
from jostle.model.fields import freeze_fields
from jostle.model.frozen import Immutable, copy_frozen


@dataclass(frozen=True, eq=False, kw_only=True)
class AlchemicalEnergies:
    """How the energy depends on λ at one step, in kJ/mol.

    Attributes:
        derivatives: by each of the alchemy's couplings. That by "mass" is of the kinetic energy.
        slope: dH/dλ, where a single λ drives every coupling.
        parts: for each coupling, its part of the `differences`.
    """

    window: Window
    derivatives: dict[str, float]
    slope: float
    parts: dict[str, Floats]

    @property
    def differences(self) -> Floats:
        """The energy in each of the window's foreign states, less that in its own."""
        return np.asarray(np.sum(list(self.parts.values()), axis=0))


@dataclass(frozen=True, eq=False, kw_only=True)
class Energies:
    """The thermodynamic state at one step, in kJ/mol, K, bar, nm³ and kg/m³.

    Attributes:
        time: in ps.
        terms: the potential energy, term by term.
        kinetic: see `Dynamics.integrator`.
        conserved: the total energy less the work of the thermostat, the barostat and any driving
            force; None under Langevin dynamics or reassignment.
        virial: −½ Σ r⊗F, 3×3, with the constraint forces and the dispersion correction.
        pressure_tensor, volume, density: None without a box.
        box, strain_rate: the cell, and how fast a box with inertia grows along x, y and z, in 1/ps.
        group_pressure_tensor: None unless `Dynamics.group_pressure` asks for it.
        temperatures: of each thermostat that scales velocities, where there are several. Like
            `temperature`, each is the mean of the two half steps under leapfrog.
        slow_virial: the long-range forces' part of `virial`; None without multiple time steps.
        interactions: for each pair of `System.energy_groups`, its part of each nonbonded term.
        alchemy: None unless the system has any.
        drude_temperature: of Drude particles' motion about their parents, if there are any. That
            motion counts in `kinetic`. In `temperature`, `virial` and the pressure, each pair is
            one particle at its centre of mass.
        variant_terms: the parts of `terms["angle"]` and `terms["ryckaert_bellemans"]`, if
            `System.bonded_variants` divides them. The remaining rows keep the term's name.
    """

    step: int
    time: float
    terms: dict[str, float]
    kinetic: float
    temperature: float
    conserved: float | None
    virial: Floats
    pressure_tensor: Floats | None
    volume: float | None
    density: float | None
    box: Box | None = None
    strain_rate: tuple[float, ...] = (0.0, 0.0, 0.0)
    group_pressure_tensor: Floats | None = None
    temperatures: tuple[float, ...] = ()
    slow_virial: Floats | None = None
    interactions: Mapping[tuple[str, str], dict[str, float]] = field(default_factory=dict)
    alchemy: AlchemicalEnergies | None = None
    drude_temperature: float | None = None
    variant_terms: dict[str, float] = field(default_factory=dict)

    @property
    def potential(self) -> float:
        """The sum of the terms."""
        return sum(self.terms.values())

    @property
    def total(self) -> float:
        """Potential plus kinetic energy."""
        return self.potential + self.kinetic

    @property
    def pressure(self) -> float | None:
        """A third of the pressure tensor's trace."""
        return None if self.pressure_tensor is None else float(np.trace(self.pressure_tensor)) / 3


@dataclass(frozen=True, eq=False, kw_only=True)
class Frame(Immutable):
    """The atoms at one step. The arrays are read-only, since all reporters get the same frame.

    Attributes:
        time: in ps.
        positions: unwrapped, in nm.
        velocities: in nm/ps; see `Dynamics.integrator`.
        forces: in kJ/mol/nm; None unless they were asked for.
    """

    step: int
    time: float
    positions: Floats
    velocities: Floats
    forces: Floats | None
    box: Box | None

    def __post_init__(self) -> None:
        for name in ("positions", "velocities", "forces"):
            if (values := getattr(self, name)) is not None:
                array = convert_array(values, f"Frame.{name}")
                if array.shape != (len(self.positions), 3):
                    raise InputError(
                        f"Frame.{name} must have the shape {(len(self.positions), 3)}; "
                        f"got {array.shape}."
                    )
                object.__setattr__(self, name, copy_frozen(array))
        freeze_fields(self)
        require_class(self, box=Box | None)


@dataclass(frozen=True, eq=False, kw_only=True)
class RunResult:
    """The summary of one call to `Simulation.run`. A figure that cannot be had is None.

    Attributes:
        energies: the samples, every `Dynamics.energy_interval` steps and at both ends. A long run
            keeps an evenly spaced 10,000 to 20,000 of them, or fewer if their `interactions` would
            exceed 32 MB. Reporters receive them all.
        us_per_step, ns_per_day: wall clock over the second half of the run, output included,
            but not the closing checkpoint.
        temperature, pressure: means over the samples, in K and bar.
        drift: the fitted slope of the conserved energy, kJ/mol/ps per atom.
    """

    steps: int
    energies: list[Energies]
    us_per_step: float | None
    ns_per_day: float | None
    temperature: float
    pressure: float | None
    drift: float | None


@dataclass(frozen=True, kw_only=True)
class Timings:
    """Where a step's time and the memory go.

    Attributes:
        phases: µs per step, with each kernel run and timed alone. In a real step they overlap.
        slot_fill: the share of the pairs that are evaluated that lie within the cutoff.
        list_bytes, device_bytes: the size of the pair list, and of everything on a GPU.
    """

    phases: dict[str, float]
    slot_fill: float
    list_bytes: int
    device_bytes: int | None

"""The evaluator: forces and energies for positions that the caller moves."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from jostle.backends import open_backend
from jostle.backends.base import Arithmetic
from jostle.backends.closing import Closable
from jostle.backends.foreign import on_host
from jostle.forces.totals import energy_terms, users_tensor
from jostle.model.arrays import Floats
from jostle.model.assembly import join_restraint_references
from jostle.model.box import Box
from jostle.model.checks import require_argument
from jostle.model.conversion import convert_number, require_plain_numbers
from jostle.model.errors import InputError, SimulationError
from jostle.model.nonbonded import Nonbonded
from jostle.model.results import AlchemicalEnergies
from jostle.model.system import System
from jostle.offload.engine import OffloadEngine


@dataclass(frozen=True, eq=False, kw_only=True)
class Evaluation:
    """The energies, forces and virial of one configuration, in kJ/mol and nm.

    Attributes:
        terms: the potential energy, term by term.
        uncounted: the energy of the forces that no term reports, such as a `ConstantForce`. The
            forces are minus the gradient of `potential + uncounted`.
        forces: atoms × 3, in the positions' kind of array and type, and on their device.
        virial: −½ Σ r⊗F, 3×3, with the dispersion correction. There are no constraint forces.
        strain_gradient: the derivative of the energy by ε, as positions and box are multiplied by
            1 + ε. It is twice the virial, unless a correction counts differently in the pressure.
            None with external forces.
        interactions, alchemy: as in `Energies`, but with no kinetic part.
        without_energy: the names of the callback forces that gave no energy.
    """

    terms: dict[str, float]
    uncounted: float
    forces: Any
    virial: Floats
    strain_gradient: Floats | None
    interactions: Mapping[tuple[str, str], dict[str, float]]
    alchemy: AlchemicalEnergies | None
    without_energy: tuple[str, ...] = ()

    @property
    def potential(self) -> float:
        """The sum of the terms. With any force in `without_energy`, it raises an `InputError`."""
        for name in self.without_energy:
            raise InputError(
                f"The force {name!r} gives no energy, so the total energy is unknown.",
                "Have its function return (forces, energy), or add up Evaluation.terms.",
            )
        return sum(self.terms.values())


class Evaluator(Closable[OffloadEngine]):
    """Gives a system's forces at any positions. It takes `Simulation`'s arguments.

    It keeps its pair list for as long as no pair can be missed, and so ignores
    `Nonbonded.pair_list`. It places virtual sites, and applies no constraints.
    """

    def __init__(
        self,
        system: System,
        nonbonded: Nonbonded,
        *,
        device: str = "auto",
        threads: int | None = None,
        precision: Literal["mixed", "double"] = "mixed",
        tune: bool = False,
    ) -> None:
        require_argument(system, System, "An Evaluator's system")
        require_argument(nonbonded, Nonbonded, "An Evaluator's nonbonded settings")
        self._system = system
        backend = open_backend(device, threads, Arithmetic.named(precision))
        joined = join_restraint_references(system)
        super().__init__(backend, lambda: OffloadEngine(backend, joined, nonbonded, tune))

    @property
    def system(self) -> System:
        """The system as it was given."""
        return self._system

    def forces(self, positions: Any, box: Any = None, *, time: float = 0.0) -> Any:
        """Return the forces, in kJ/mol/nm, in a new array like `positions`.

        Args:
            positions: atoms × 3, in nm: a NumPy, CuPy, PyTorch or JAX array of float32 or float64.
            box: a `Box`, or its three lengths or row vectors. None stands for the system's.
            time: in ps, for the forces that vary with it.

        Raises:
            InputError: a position is not finite.
            SimulationError: a force is not finite. After either, the evaluator can go on. CuPy's
                and PyTorch's forces on a GPU are not checked, since the call may return first.
        """
        with self._lock:
            return self._call(positions, box, time, observe=False)

    def evaluate(self, positions: Any, box: Any = None, *, time: float = 0.0) -> Evaluation:
        """Return the energies and the virial too, which takes longer than `forces`."""
        with self._lock:
            return self._evaluation(self._call(positions, box, time, observe=True))

    def _call(self, positions: Any, box: Any, time: float, observe: bool) -> Any:
        engine, own = self._engine, self._system.box
        self._require_idle("forces or evaluate")
        if type(time) is not float or not math.isfinite(time):
            time = convert_number(time, "time")
        if box is None:
            box = own
        elif not isinstance(box, Box):
            require_plain_numbers(box, "The box")
            box = _as_box(on_host(box, "The box"), engine.box, own)
        return engine.call(positions, box, time, observe)

    def _evaluation(self, forces: Any) -> Evaluation:
        engine = self._engine
        field, totals, box = engine.field, engine.transfer.totals(), engine.box
        state, volume = field.state, math.inf if box is None else box.volume
        terms = energy_terms(field, totals, volume)
        uncounted = float(totals[state.hidden_column])
        if not math.isfinite(sum(terms.values()) + uncounted):
            raise SimulationError("The energy is not finite.", "Look for atoms that coincide.")
        moments = users_tensor(totals[state.virial_column :], state.axes.rotation, has_torque=True)
        analytic = field.analytic
        pressed = sum(term.virial for term in analytic) / volume * np.eye(3)
        exact = sum(term.energy for term in analytic) / volume * np.eye(3)
        alchemy = None
        if field.alchemy is not None:
            alchemy = field.alchemy.read(field.alchemy.samples.download(1)[0], volume)
        return Evaluation(
            terms=terms,
            uncounted=uncounted,
            forces=forces,
            virial=-(moments + pressed) / 2,
            strain_gradient=None if engine.anchored else -(moments + exact),
            interactions=field.groups.read_samples([volume])[0] if field.groups else {},
            alchemy=alchemy,
            without_energy=tuple(sorted(state.without_energy)),
        )


def _as_box(vectors: Floats, last: Box | None, own: Box | None) -> Box:
    """Making a Box takes a fifth as long as a call on a GPU, so the last one serves if it can."""
    origin = np.zeros(3) if own is None else own.origin
    rows = np.diag(vectors) if vectors.shape == (3,) else vectors
    if last is not None and (rows.tolist(), origin.tolist()) == (
        last.vectors.tolist(),
        last.origin.tolist(),
    ):
        return last
    return Box(rows, origin=origin)

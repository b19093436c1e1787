"""Checks that a tuned mesh stays within its error bounds as the structure changes.

Measuring the errors costs hundreds of steps. So it is repeated only for a structure whose
*signature*, its nonbonded energies and box lengths, differs from that of all that have passed.
"""

import logging
import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from jostle.forces.clusters import local_density
from jostle.forces.ewald.mesh_trial import MeshTrial
from jostle.forces.ewald.plan import EwaldPlan
from jostle.forces.ewald.tuning import is_within_bounds
from jostle.forces.state import DeviceState
from jostle.model.arrays import Floats
from jostle.model.box import Box

_log = logging.getLogger("jostle")

# In steps: how often the signature is taken, and how long a measurement holds.
_SIGNATURE_INTERVAL, _MEASUREMENT_LIFETIME = 1000, 1_000_000
# Signatures match if each element does within a constant plus a noise term divided by √atoms.
_TOLERANCES = np.array(
    [
        # The real-space Coulomb and Lennard-Jones energies, in units of Σq² over the mean spacing.
        *[(0.003, 0.15)] * 2,
        # The logarithm of the mesh energy, which follows a crystal's disorder where those do not.
        (0.25, 30.0),
        # The logarithms of the box lengths.
        *[(0.01, 0.5)] * 3,
    ]
)
_SIGNATURE_SIZE, _MAX_SIGNATURES = len(_TOLERANCES), 64


class MeshMonitor:
    """Compares a tuned plan with the `given` one, which the settings describe.

    Attributes:
        has_new_positions: the positions or the box have been replaced since the last check.
    """

    def __init__(
        self, state: DeviceState, given: EwaldPlan, charges: Floats, density: float
    ) -> None:
        self._state, self._given, self._charges = state, given, charges
        self._energy_unit = float(charges @ charges) * density ** (1 / 3)
        self._tolerances = _TOLERANCES @ (1, 1 / math.sqrt(len(charges)))
        self.has_new_positions, self._checked_step = False, -1
        self._passed = np.empty((0, _SIGNATURE_SIZE + 1))  # each signature, and its step

    def is_due(self, step: int) -> bool:
        """Return whether `check_accuracy` must be called before `step` is taken."""
        period = step // _SIGNATURE_INTERVAL
        return self.has_new_positions or period != self._checked_step // _SIGNATURE_INTERVAL

    def check_accuracy(self, step: int, totals: Floats, box: Box, plan: EwaldPlan) -> bool:
        """Return whether `plan` is within its bounds for the positions on the device.

        `totals` are the whole-system sums of an observed evaluation of those positions.
        """
        signature = self._compute_signature(totals, box)
        if not np.isfinite(signature).all():
            return True
        is_tuned_structure = self._checked_step < 0 and not self.has_new_positions
        self._checked_step, self.has_new_positions = step, False
        self._passed = self._passed[abs(step - self._passed[:, -1]) < _MEASUREMENT_LIFETIME]
        if (abs(self._passed[:, :-1] - signature) < 1).all(axis=1).any():
            return True
        if not is_tuned_structure:
            positions = self._state.read(self._state.positions)
            if not self._state.domain.decide(lambda: self._measure_errors(positions, box, plan)):
                _log.info("The structure has changed, so PME returns to its settings.")
                return False
        self._passed = np.vstack([self._passed, [*signature, step]])[-_MAX_SIGNATURES:]
        return True

    def read_layout(self) -> dict[str, Floats]:
        """Return what later checks depend on."""
        check = np.array([self.has_new_positions, self._checked_step], float)
        return {"mesh_check": check, "mesh_signatures": self._passed}

    def write_layout(self, layout: Mapping[str, Floats]) -> None:
        """Adopt what `read_layout` gave."""
        has_new_positions, self._checked_step = map(int, layout["mesh_check"])
        self.has_new_positions = bool(has_new_positions)
        self._passed = layout["mesh_signatures"].reshape(-1, _SIGNATURE_SIZE + 1)

    def _compute_signature(self, totals: Floats, box: Box) -> Floats:
        """Return the signature, in units of its tolerances."""
        columns = self._state.energy_columns
        coulomb, lennard_jones, mesh = (
            totals[columns[name]] / self._energy_unit if name in columns else 0.0
            for name in ("coulomb_short_range", "lj_short_range", "coulomb_reciprocal")
        )
        logarithms = np.log([abs(mesh) + 1e-9, *box.lengths])
        return np.asarray(np.append([coulomb, lennard_jones], logarithms) / self._tolerances)

    def _measure_errors(self, positions: Floats, box: Box, plan: EwaldPlan) -> bool:
        """Measure both plans, and return whether the tuned `plan` is within its bounds."""
        state, charges = self._state, self._charges
        # A trial overwrites the cell and the sums of its state, so it gets one of its own.
        system = replace(state.system, positions=positions, box=box)
        own_state = DeviceState(state.backend, system, state.order, state.axes)
        given = self._given if self._given.suits(box) else self._given.fitted(box)
        density = local_density(positions, box, given.cutoff)
        trial = MeshTrial(own_state, box, given, charges, density)
        errors, allowed = trial.errors(plan), trial.errors(given)
        _log.debug("The tuned mesh has %s, and the settings have %s.", errors, allowed)
        return is_within_bounds(errors, allowed, len(charges))

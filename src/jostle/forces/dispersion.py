"""Lennard-Jones: its pair term, and its mesh and correction beyond the cutoff."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from jostle.forces.analytic import AnalyticTerm, dispersion_correction
from jostle.forces.ewald.mesh import Mesh
from jostle.forces.ewald.plan import smooth_plan
from jostle.forces.listed.kernel import ListedTerms
from jostle.forces.pairs.pair_function import Pair
from jostle.forces.pairs.pair_terms import PairTerm
from jostle.forces.term import Context
from jostle.model.arrays import Floats, Integers
from jostle.model.errors import InputError
from jostle.model.nonbonded import DispersionPME, LennardJones
from jostle.model.system import LennardJonesTable, System
from jostle.model.terms import Terms
from jostle.physics import lennard_jones
from jostle.physics.dispersion import DispersionSplitting
from jostle.tracing.expression import Value

_NAME = "lj_short_range"


class Dispersion:
    """The parts of a system's Lennard-Jones energy, all times `scale`."""

    def __init__(self, system: System, settings: LennardJones, scale: float) -> None:
        self._system, self._settings, self._scale = system, settings, scale
        table = self._scaled(system.lennard_jones)
        self._coefficients, data = _mixing(table, system.types)
        self.pair_term = PairTerm(name=_NAME, energy=self._energy, cutoff=settings.cutoff, **data)
        if settings.mesh is not None:
            self._splitting = DispersionSplitting.of(settings.cutoff, settings.mesh.tolerance)
            self._sources = self.sources(system.lennard_jones)
            self.pair_term = self._with_mesh(self.pair_term, table)
        if settings.correction is not None:
            system.required_box("A dispersion correction")

    def analytic_for(self, types: Integers, table: LennardJonesTable) -> list[AnalyticTerm]:
        """Return the mesh's self energy and the correction, for atoms of these types."""
        terms, scaled, on_mesh = [], self._scaled(table), self.on_mesh(table)
        if self._settings.mesh is not None:
            terms.append(AnalyticTerm(_NAME, self._self_energies(on_mesh)[types].sum()))
        if self._settings.correction is not None:
            beyond = LennardJonesTable(scaled.c6 - on_mesh, scaled.c12)
            exclusions = self._system.exclusions
            terms.append(dispersion_correction(types, exclusions, beyond, self._settings))
        return terms

    def sources(self, table: LennardJonesTable) -> Floats:
        """Return a row by type for each of the mesh's grids, of which there may be none."""
        if self._settings.mesh is None:
            return np.empty((0, len(table.c6)))
        return _mesh_sources(self._scaled(table), self._settings.mesh)

    def on_mesh(self, table: LennardJonesTable) -> Floats:
        """Return the c6 that the mesh gives each two types."""
        sources = self.sources(table)
        return np.asarray(sources.T @ sources[::-1])

    def restored(self, r: Value, included: Value, may_overlap: bool = False) -> Value:
        """Return what takes the mesh's part out of a pair again, for a c6 of 1."""
        splitting, settings = self._splitting, self._settings
        shift = splitting.mesh_part(settings.cutoff) * (settings.modifier == "potential-shift")
        close = splitting.close_mesh_part(r)
        return np.where(included, (close if may_overlap else splitting.mesh_part(r)) - shift, close)

    def meshes(self, context: Context) -> list[Mesh]:
        """Return the mesh, if there is one."""
        settings, system = self._settings, self._system
        if settings.mesh is None:
            return []
        box = system.required_box("Lennard-Jones on a mesh")
        plan = smooth_plan(settings.cutoff, self._splitting, settings.mesh, box)
        return [Mesh(context, plan, "lj_reciprocal", list(self._sources[:, system.types]))]

    def _scaled(self, table: LennardJonesTable) -> LennardJonesTable:
        return LennardJonesTable(self._scale * table.c6, self._scale * table.c12)

    def _self_energies(self, on_mesh: Floats) -> Floats:
        return np.asarray(np.diag(on_mesh) * self._splitting.beta**6 / 12)

    def _energy(self, pair: Pair) -> Value:
        energy = lennard_jones.modified(self._settings)(pair.r, *self._coefficients(pair))
        return np.where(pair.included, energy, 0)

    def _with_mesh(self, term: PairTerm, table: LennardJonesTable) -> PairTerm:
        """Take out of every pair what the mesh adds for it."""
        splitting, types = self._splitting, self._system.types
        on_mesh = self.on_mesh(self._system.lennard_jones)
        is_true_c6 = np.allclose(on_mesh, table.c6, 1e-10, 0)
        inputs, tables = dict(term.inputs), dict(term.tables)
        if not is_true_c6 and len(self._sources) == 1:
            inputs["mesh"] = self._sources[0, types]
        elif not is_true_c6:
            tables["mesh"] = on_mesh

        def energy(pair: Pair) -> Value:
            coefficient = self._coefficients(pair)[0]
            if not is_true_c6:
                coefficient = (
                    pair.table.mesh if "mesh" in tables else pair.first.mesh * pair.second.mesh
                )
            return term.energy(pair) + coefficient * self.restored(pair.r, pair.included)

        def excluded(pairs: Integers) -> ListedTerms:
            terms = Terms(pairs, on_mesh[tuple(types[pairs].T)][:, None])
            return ListedTerms(
                "Distance", lambda r, c6: c6 * splitting.close_mesh_part(r), (_NAME,), terms
            )

        return replace(
            term,
            energy=energy,
            inputs=inputs,
            tables=tables,
            excluded=excluded,
            has_mesh=True,
            self_energies=self._self_energies(on_mesh)[types],
        )


def _mesh_sources(table: LennardJonesTable, settings: DispersionPME) -> Floats:
    """Return rows by type, whose products, first with last and so on, add up to the mesh's c6."""
    if (np.diag(table.c6) < 0).any():
        raise InputError("Lennard-Jones on a mesh needs every type's own c6 to be at least 0.")
    if settings.mixing == "geometric":
        return np.array([np.sqrt(np.diag(table.c6))])
    sigma, epsilon = _sigma_and_epsilon(table)
    return np.array([2 * np.sqrt(math.comb(6, k) * epsilon) * (sigma / 2) ** k for k in range(7)])


def _sigma_and_epsilon(table: LennardJonesTable) -> tuple[Floats, Floats]:
    c6, c12 = np.diag(table.c6), np.diag(table.c12)
    with np.errstate(all="ignore"):
        return np.where(c6 > 0, (c12 / c6) ** (1 / 6), 0), np.where(c12 > 0, c6**2 / (4 * c12), 0)


def _mixing(
    table: LennardJonesTable, types: Integers
) -> tuple[Callable[[Pair], tuple[Value, Value]], dict[str, Any]]:
    """Return how a pair gets its c6 and c12, and the data for that.

    A mixing rule that reproduces the system's table saves a load for every pair.
    """
    sigma, epsilon = _sigma_and_epsilon(table)
    with np.errstate(all="ignore"):
        root6, root12 = np.sqrt(np.diag(table.c6)), np.sqrt(np.diag(table.c12))
        mixed = LennardJonesTable.mixed(sigma, epsilon)
    if _matches(table, np.outer(root6, root6), np.outer(root12, root12)):
        return _geometric, {"inputs": {"root6": root6[types], "root12": root12[types]}}
    if _matches(table, mixed.c6, mixed.c12):
        inputs = {"radius": sigma[types] / 2, "strength": np.sqrt(4 * epsilon)[types]}
        return _lorentz_berthelot, {"inputs": inputs}
    return _tabulated, {"tables": {"c6": table.c6, "c12": table.c12}}


def _matches(table: LennardJonesTable, c6: Floats, c12: Floats) -> bool:
    return np.allclose(c6, table.c6, 1e-10, 0) and np.allclose(c12, table.c12, 1e-10, 0)


def _geometric(pair: Pair) -> tuple[Value, Value]:
    return pair.first.root6 * pair.second.root6, pair.first.root12 * pair.second.root12


def _lorentz_berthelot(pair: Pair) -> tuple[Value, Value]:
    sigma6 = (pair.first.radius + pair.second.radius) ** 6
    c6 = pair.first.strength * pair.second.strength * sigma6
    return c6, c6 * sigma6


def _tabulated(pair: Pair) -> tuple[Value, Value]:
    return pair.table.c6, pair.table.c12

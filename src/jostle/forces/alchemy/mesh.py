"""A reciprocal sum under alchemy: of charges, or of √c6, which is called a charge here too.

Let H(x, y) be half the mesh's energy between two sets of charges. With a base b, and parts d that
each have a coupling a, the energy is H(b, b) + 2Σa·H(b, d) + Σw·H(d, d), where w is a, or 1 if
the part keeps its inner energy. The ordinary mesh holds b + Σa·d, which gets all of that right
but the terms among the parts. Those are mended here, on grids that hold only the few atoms that
change, beside the ordinary mesh.
"""

import itertools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from jostle.backends.launch import Work
from jostle.forces.alchemy.ends import Source
from jostle.forces.alchemy.samples import MESH_COLUMNS
from jostle.forces.ewald.mesh import Grid, Mesh, charge_unit, window_source
from jostle.forces.term import Context
from jostle.model.arrays import Floats


class MeshCorrection:
    """Mends `mesh` in the state `couplings`, and finds how its energy changes with them."""

    def __init__(
        self,
        context: Context,
        mesh: Mesh,
        source: Source,
        keeps_inner: bool,
        couplings: Mapping[str, float],
    ) -> None:
        state, backend = context.state, context.state.backend
        self._context, self.mesh, self._keeps_inner = context, mesh, keeps_inner
        self._source, self._first_column, parts = source, MESH_COLUMNS[mesh.name], source.rates
        self._names, charges = list(parts), np.array(list(parts.values()))
        self._module = state.module(
            "forces/alchemy/mesh.cpp", {"generated/window.h": window_source(mesh.plan)}
        )
        atoms = np.flatnonzero(charges.any(axis=0))
        self._charges, self._grids = charges[:, atoms], [Grid(context, mesh.plan) for _ in parts]
        exact = replace(backend.arithmetic, fixed_point=True)  # so threads may add in any order
        self._own: dict[str, Any] = {
            "listed_atoms": backend.upload(atoms, np.int32),
            "listed_count": len(atoms),
            "charge_unit": charge_unit(
                float(np.abs(charges).max()), context.clusters.density, mesh.plan, exact
            ),
        }
        self._spread = backend.upload(self._charges, backend.arithmetic.real)
        self._gathered = backend.zeros(self._charges.shape, backend.arithmetic.real)
        self._pairs = list(itertools.combinations_with_replacement(range(len(parts)), 2))
        self.choose(couplings)

    def choose(self, couplings: Mapping[str, float]) -> None:
        """Change the state. Work made earlier is then out of date."""
        self._amounts = amounts = np.array([couplings[name] for name in self._names])
        wanted = np.ones_like(amounts) if self._keeps_inner else amounts
        self._missing = np.diag(wanted) - np.outer(amounts, amounts)
        backend = self._context.state.backend
        backend.write(self._gathered, self._missing @ self._charges)
        if (weights := self.mesh.grids[0].weights) is not None:  # charges go with the sorted atoms
            backend.write(weights, self._source.at(couplings))

    def branches(self, observe: bool, sampled: Mapping[str, Any] | None) -> list[list[Work]]:
        """Return the ordinary mesh's work and the correction's.

        With the `totals` of the sampled state, they also sum what `derivatives` needs.
        """
        needed = np.flatnonzero(self._missing.any(axis=1) | (sampled is not None)).tolist()
        if sampled is None and not observe:
            own = [self._transform(k) + self._finish(k, observe) for k in needed]
            return [self.mesh.work(observe), *own]
        start = [work for k in needed for work in self._transform(k)] + self._energy()
        finish = [work for k in needed for work in self._finish(k, observe)]
        if sampled is None:
            return [self.mesh.work(observe), start + finish]
        spectra = [(self.mesh.grids[0], grid) for grid in self._grids]
        spectra += [(self._grids[k], self._grids[m]) for k, m in self._pairs]
        sums = [
            self.mesh.observe(*grids, virial_column=-1, energy_column=column, **sampled)
            for column, grids in enumerate(spectra, self._first_column)
        ]
        return [self.mesh.work(observe, before_solving=start + sums) + finish]

    def derivatives(self, sums: Floats) -> dict[str, float]:
        """Return the derivative by each coupling, on which the energy depends linearly."""
        count, sums = len(self._names), sums[self._first_column :]
        with_all, among = sums[:count], np.zeros((count, count))
        for value, (k, m) in zip(sums[count:], self._pairs, strict=False):
            among[k, m] = among[m, k] = value
        slopes = 2 * (with_all - among @ self._amounts) + among.diagonal() * (not self._keeps_inner)
        return dict(zip(self._names, slopes.tolist(), strict=True))

    def _transform(self, k: int) -> list[Work]:
        spread = self._over_atoms("spread_listed", k, {"listed_charges": self._spread[k]})
        return [spread, *self._grids[k].forward()]

    def _energy(self) -> list[Work]:
        virial = self._context.level.apart.virial
        return [
            self.mesh.observe(self._grids[k], self._grids[m], virial_column=virial, weight=weight)
            for k, m in self._pairs
            if (weight := self._missing[k, m] * (1 if k == m else 2))
        ]

    def _finish(self, k: int, observe: bool) -> list[Work]:
        level, grid = self._context.level, self._grids[k]
        work = [self.mesh.solve(grid, level.weight(observe))]  # which also clears the density
        if self._missing[k].any():
            more = {"listed_charges": self._gathered[k], "forces": level.sums(observe).rows}
            work += [*grid.inverse(), self._over_atoms("gather_listed", k, more)]
        return work

    def _over_atoms(self, kernel: str, k: int, more: Mapping[str, Any]) -> Work:
        arguments = self.mesh.arguments | self._grids[k].arguments | self._own | dict(more)
        planes = self._own["listed_count"] * self.mesh.plan.window.order
        return self._module.over_items(kernel, planes, arguments)

"""The reciprocal part of a particle-mesh Ewald sum."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jostle.backends.base import Arithmetic
from jostle.backends.launch import Array, Work
from jostle.backends.source import constants
from jostle.forces.ewald.plan import MeshPlan
from jostle.forces.term import Context, ForceTerm
from jostle.model.arrays import Floats
from jostle.model.box import Box
from jostle.physics.dispersion import DispersionSplitting
from jostle.physics.splitting import Splitting
from jostle.tracing.derivative import derivative
from jostle.tracing.expression import symbol
from jostle.tracing.polynomial import Polynomial
from jostle.tracing.printer import print_statements

_log = logging.getLogger("jostle")


class Mesh(ForceTerm):
    """Spreads charges, convolves them by FFT, and gathers the forces.

    With `sources`, each of those per-atom arrays has a grid of its own in place of the charges.
    The first then meets the last, the second meets the last but one, and so on.
    """

    def __init__(
        self,
        context: Context,
        plan: MeshPlan[Any],
        name: str = "coulomb_reciprocal",
        sources: Sequence[Floats] | None = None,
    ) -> None:
        self._context, self.plan, self.name, self._sources = context, plan, name, sources
        state, shape = context.state, plan.shape
        backend, real = state.backend, state.backend.arithmetic.real
        generated = {
            "generated/window.h": window_source(plan),
            "generated/spreading.h": f'#include "forces/ewald/mesh_{backend.target}.h"\n',
        }
        self._spreading = state.module("forces/ewald/spreading.cpp", generated)
        self._module = state.module(
            "forces/ewald/mesh.cpp",
            {"generated/green.h": green_source(plan.splitting, plan.largest_k)},
        )
        self.grids = [self._new_grid(source) for source in sources or []] or [self._new_grid(None)]
        modes = self.grids[0].arguments["spectrum"].shape
        self._own: dict[str, Any] = {
            "grid": np.array(shape, np.int32),
            "slab": np.array([0, shape[1]], np.int32),
            "influence": backend.zeros(modes, real),
            "moduli": backend.upload(np.concatenate([plan.window.moduli(n) for n in shape]), real),
            "mode_count": math.prod(modes),
            "point_count": math.prod(shape),
            "energy_column": state.energy_column(name),
        }

    def fitted(self, box: Box) -> "Mesh":
        """Return this mesh, or a new one if its grid no longer suits `box`."""
        if self.plan.suits(box):
            return self
        mesh = type(self)(self._context, self.plan.fitted(box), self.name, self._sources)
        _log.info("The box has changed, so the mesh is now %s.", mesh.plan)
        return mesh

    def with_grid(self, grid: Floats) -> "Mesh":
        """Return this mesh with the given three sizes and largest wave number."""
        plan = replace(self.plan, shape=tuple(map(int, grid[:3])), largest_k=float(grid[3]))
        is_same = (plan.shape, plan.largest_k) == (self.plan.shape, self.plan.largest_k)
        return self if is_same else type(self)(self._context, plan, self.name, self._sources)

    def as_kind(self, kind: type["Mesh"]) -> "Mesh":
        """Return a mesh of another class, with the same plan and sources."""
        return kind(self._context, self.plan, self.name, self._sources)

    def after_box_change(self) -> list[Work]:
        return [self._over_modes("tabulate_influence")]

    @property
    def arguments(self) -> dict[str, Any]:
        """The kernel arguments that all its grids share."""
        return self._context.clusters.arguments | self._own

    def work(self, observe: bool, before_solving: Sequence[Work] = ()) -> list[Work]:
        """Return one evaluation. The work `before_solving` can read the densities' spectra."""
        level, partners = self._context.level, list(zip(self.grids, self.grids[::-1], strict=True))
        output, work = {"forces": level.sums(observe).rows}, [*self._transform(), *before_solving]
        for grid, partner in partners if observe else []:
            work.append(self.observe(grid, partner, virial_column=level.apart.virial))
        for grid in self.grids:
            work += [self.solve(grid, level.weight(observe)), *grid.inverse()]
        for grid, partner in partners:
            potential = {"potential": partner.arguments["potential"]}
            work.append(self._over_atoms("gather_forces", grid.arguments | output | potential))
        return work

    def observe(self, grid: "Grid", partner: "Grid", **arguments: Any) -> Work:
        """Return the work that sums half the energy between two transformed grids."""
        other = {"other": partner.arguments["spectrum"], "weight": 1}
        return self._over_modes("observe_mesh", grid.arguments | other | arguments)

    def solve(self, grid: "Grid", weight: float) -> Work:
        """Return the work that makes a spectrum that of the potential, and clears the density."""
        return self._over_modes("solve", grid.arguments | {"weight": weight})

    def _new_grid(self, source: Floats | None) -> "Grid":
        return Grid(self._context, self.plan, source)

    def _transform(self) -> list[Work]:
        work: list[Work] = []
        for grid in self.grids:
            work += [*grid.reweigh(), self._over_atoms("spread", grid.arguments), *grid.forward()]
        return work

    def _over_atoms(self, kernel: str, more: dict[str, Any]) -> Work:
        clusters = self._context.clusters
        threads_per_atom = 4 if self.plan.window.order == 4 else 8  # see mesh_cuda.h
        arguments = self.arguments | more
        return self._spreading.over_items(kernel, clusters.used_slots * threads_per_atom, arguments)

    def _over_modes(self, kernel: str, more: dict[str, Any] | None = None) -> Work:
        arguments = self.arguments | (more or {})
        return self._module.over_items(kernel, self._own["mode_count"], arguments)


class Grid:
    """The density, spectrum and potential of a per-atom `source`, or else of the charges.

    Attributes:
        weights: the source, on the device.
    """

    def __init__(self, context: Context, plan: MeshPlan[Any], source: Floats | None = None) -> None:
        backend, clusters, shape = context.state.backend, context.clusters, plan.shape
        real, self._backend, self._clusters = backend.arithmetic.real, backend, clusters
        density, potential = backend.zeros(shape, real), backend.zeros(shape, real)
        spectrum = self._plan_transforms(density, potential)
        largest = float(np.abs(clusters.charges if source is None else source).max())
        self.arguments: dict[str, Any] = {
            "density": density,
            "potential": potential,
            "spectrum": spectrum,
            "charge_unit": charge_unit(largest, clusters.density, plan, backend.arithmetic),
        }
        self.weights = None if source is None else backend.upload(source, real)
        if source is not None:
            rows = (clusters.slot_capacity, 4)
            self.arguments["sorted"] = backend.zeros(rows, backend.arithmetic.fixed)

    def forward(self) -> list[Work]:
        """Return the work that takes the density to the spectrum."""
        return self._transforms[0]

    def inverse(self) -> list[Work]:
        """Return the work that takes the spectrum to the potential."""
        return self._transforms[1]

    def _plan_transforms(self, density: Array, potential: Array) -> Array:
        """Return the spectrum."""
        shape, number = density.shape, np.result_type(density.dtype, np.complex64)
        spectrum = self._backend.zeros((*shape[:2], shape[2] // 2 + 1), number)
        self._transforms = self._backend.fft(density, spectrum, potential)
        return spectrum

    def reweigh(self) -> list[Work]:
        """Return the work that puts the source beside the current coordinates."""
        if self.weights is None:
            return []
        return self._clusters.reweigh(self.weights, self.arguments["sorted"])


def charge_unit(
    largest: float, density: float, plan: MeshPlan[Any], arithmetic: Arithmetic
) -> float:
    """Return the power of two that a GPU rounds each contribution to the grid to.

    A tile's 32 atoms must fit in 31 bits. For a reproducible sum, the most charge that a point
    can gather must fit in the grid's mantissa: every addition is then exact, in any order.
    """
    mantissa, most = np.finfo(arithmetic.real).nmant + 1, largest / 2
    if arithmetic.fixed_point:
        atoms_per_cell = density * (math.sqrt(3) * math.pi / plan.largest_k) ** 3
        most = largest * max(8, 4 * atoms_per_cell)
    return math.ldexp(1.0, math.frexp(most)[1] - mantissa)


def window_source(plan: MeshPlan[Any]) -> str:
    """Return window.h's `evaluate_window`."""
    outputs, t = {}, symbol("t")
    for point, piece in enumerate(plan.window.pieces):
        weight = Polynomial(tuple(piece.tolist()))(t)
        outputs[f"weights[{point}]"], outputs[f"slopes[{point}]"] = weight, -derivative(weight, t)
    return constants(ORDER=plan.window.order) + (
        "template <class T>\nINLINE void evaluate_window(T t, T* weights, T* slopes) {\n"
        f"{print_statements(outputs)}\n}}\n"
    )


def green_source(splitting: Splitting | DispersionSplitting, largest_k: float) -> str:
    """Return modes.h's `green`, a function of the squared wave number in cycles."""
    squared = symbol("squared")
    value = splitting.green(4 * math.pi**2 * squared, largest_k)
    outputs = {"result.value": value, "result.slope": derivative(value, squared)}
    return (
        "INLINE Green green(real squared) {\n  using T = real;\n"
        f"  Green result{{real({splitting.uniform_mode!r}), 0}};\n"
        f"  if (squared > 0) {{\n{print_statements(outputs)}\n  }}\n  return result;\n}}\n"
    )

"""The cell, the sorted order and the pair lists, which are planned together."""

from collections.abc import Mapping
from dataclasses import astuple

import numpy as np

from jostle.forces.cell import Cell
from jostle.forces.clusters import Clusters
from jostle.forces.nonbonded import NonbondedPhysics
from jostle.forces.pairs.exclusions import Exclusions
from jostle.forces.pairs.list_plan import ListPlan
from jostle.forces.pairs.pair_list import DualList
from jostle.forces.state import DeviceState
from jostle.model.arrays import Floats, Integers


class Neighbours:
    """Finds which atoms are near each other. `light` flags those that some pair terms can skip.

    Attributes:
        lists: the plain list; then any of a rank's halo, or of the atoms that change with λ.
        plain: those of them that the unchanging pair terms run over.
    """

    def __init__(
        self, state: DeviceState, physics: NonbondedPhysics, plan: ListPlan, light: Integers
    ) -> None:
        system, density, divided = state.system, physics.density, state.domain.count > 1
        self.cell = Cell(state)
        vectors = None if system.box is None else system.box.vectors
        self.cell.plan(system.positions, vectors, plan.outer_radius)
        mesh = physics.electrostatics.plan if physics.electrostatics else None
        physics.require_memory(plan, mesh, state.domain.count)
        changes = physics.ends.changes if physics.ends else None
        self.clusters = Clusters(state, physics.charges, self.cell.edges, density, changes, divided)
        mesh_cutoffs = [term.cutoff for term in physics.pair_terms if term.has_mesh]
        self.exclusions = Exclusions(state, system.exclusions, min(mesh_cutoffs, default=None))
        shared = state, self.cell, self.clusters, self.exclusions, plan
        self.lists = [DualList(*shared, light, density, physics.skipped)]
        if divided or self.clusters.perturbed_count:
            light = light & divided  # pairs that change have no light section
            self.lists.append(DualList(*shared, light, density, physics.skipped, second=True))
        self.plain = self.lists if divided else self.lists[:1]

    def lay_out(
        self, positions: Floats, vectors: Floats | None, plan: ListPlan, density: float
    ) -> None:
        """Fit the cell and the bins to a state, and make empty lists for `plan`."""
        self.cell.plan(positions, vectors, plan.outer_radius)
        self.clusters.plan(self.cell.edges, density)
        for pairs in self.lists:
            pairs.adopt(plan, density)

    def read_layout(self, temperature: float) -> dict[str, Floats]:
        """Return what has been planned, for `temperature`, and how far the lists have grown."""
        return {
            "bounds": self.cell.bounds,
            "plan": np.array([temperature, self.clusters.density, *astuple(self.lists[0].plan)]),
            "widths": np.array([pairs.widths for pairs in self.lists]),
            "distant": self.exclusions.distant_pairs(),
        }

    def write_layout(self, layout: Mapping[str, Floats]) -> float:
        """Adopt what `read_layout` gave, and return its temperature."""
        temperature, density, outer, inner, search, prune = layout["plan"].tolist()
        for pairs, widths in zip(self.lists, layout["widths"].reshape(-1, 3), strict=True):
            pairs.widths = widths
        plan, bounds = ListPlan(outer, inner, int(search), int(prune)), layout["bounds"]
        self.lay_out(bounds, bounds if self.cell.periodic else None, plan, density)
        self.exclusions.mark(layout["distant"])
        return float(temperature)

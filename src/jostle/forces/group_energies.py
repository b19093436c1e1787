"""The nonbonded energies between groups of atoms. They are summed only on sampled steps.

The sums have a buffer of their own, which is indexed at run time. No kernel depends on the number
of groups, and the kernels of the forces do not depend on whether there are any.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from jostle.backends.launch import Module, Work
from jostle.backends.source import constants
from jostle.forces.electrostatics import Electrostatics
from jostle.forces.ewald.mesh import Mesh
from jostle.forces.listed.kernel import ListedTerms, generate_terms_source
from jostle.forces.pairs.pair_function import Pair, PairFunction, PairResult
from jostle.forces.pairs.pair_list import DualList
from jostle.forces.pairs.pair_pass import PairData, PairPass
from jostle.forces.pairs.pair_terms import FusedTerms, PairTerm
from jostle.forces.state import SAMPLE_CAPACITY
from jostle.forces.term import Context
from jostle.model.box import Box
from jostle.model.errors import InputError
from jostle.model.interactions import Interactions
from jostle.tracing.expression import Value

# GROMACS has the same limit.
_MAX_GROUPS = 64
_MESH_TERM = "coulomb_reciprocal"
_TERM_NAMES = ("lj_short_range", "coulomb_short_range", _MESH_TERM, "lj_14", "coulomb_14")
# In real numbers. One tile of each of 64 spectra fits in a CPU's second-level cache.
_TILE_SIZE, _CHUNK_SIZE = 1024, 16
_PAIR_RANGE = np.dtype(
    [("first_atom", "i8"), ("first_parameter", "i8"), ("count", "i4"), ("row_offsets", "i4", 2)],
    align=True,
)


def compute_bin_index(first_group: Value, second_group: Value) -> Value:
    """Return the index of an unordered pair of groups. It does not depend on their number."""
    high = np.maximum(first_group, second_group)
    return high * (high + 1) / 2 + np.minimum(first_group, second_group)


class GroupEnergies:
    """Splits the built-in pair terms, the listed nonbonded terms and PME by pairs of groups.

    `set_listed_pairs` must be called before any launch is built.
    """

    def __init__(
        self,
        context: Context,
        pairs: DualList,
        terms: Sequence[PairTerm],
        electrostatics: Electrostatics | None,
    ) -> None:
        self._context, system, backend = context, context.state.system, context.state.backend
        count = len(system.energy_groups)
        if count > _MAX_GROUPS:
            raise InputError(f"There are {count} energy groups; the limit is {_MAX_GROUPS}.")
        self._group_indices = {name: index for index, name in enumerate(system.energy_groups)}
        atom_groups = np.full(len(system), count)
        for index, atoms in enumerate(system.energy_groups.values()):
            atom_groups[atoms] = index
        first, second = np.triu_indices(count)
        self._bins = np.asarray(compute_bin_index(first, second), int)
        bin_count = math.comb(count + 2, 2)
        self._row_offsets = {name: row * bin_count for row, name in enumerate(_TERM_NAMES)}
        width = len(_TERM_NAMES) * bin_count
        self._arguments: dict[str, Any] = {
            "totals": backend.zeros((backend.total_copies, width), np.float64),
            "totals_width": width,
            "total_copies": backend.total_copies,
            "atom_groups": backend.upload(atom_groups, np.int32),
            "group_pairs": backend.upload(np.column_stack([first, second]), np.int32),
            "pair_count": len(first),
            "row_offset": self._row_offsets[_MESH_TERM],
        }

        def sum_by_group(values: Any) -> Any:
            return np.bincount(atom_groups, values, count + 1)

        # Each energy is the device's sum + constant + background/V.
        self._constants = {term.name: np.zeros(len(first)) for term in terms}
        self._background = np.zeros(len(first))
        for term in terms:
            if term.self_energies is not None:
                self._constants[term.name][first == second] = sum_by_group(term.self_energies)[:-1]

        self._pair_data: PairData | None = None
        if terms:
            declared = self._declare_pair_function(FusedTerms(terms, [], system.types), atom_groups)
            self._pair_data = PairData(pairs, declared)
            self._pair_pass = PairPass(self._pair_data, [], observe=True)
        self._mesh: GroupMesh | None = None
        if system.divide_mesh and electrostatics is not None and electrostatics.plan is not None:
            self._mesh = GroupMesh(context, electrostatics.plan, sources=[electrostatics.charges])
            charges = sum_by_group(electrostatics.charges)
            products = charges[first] * charges[second] * np.where(first == second, 1, 2)
            self._background = products * electrostatics.background(_MESH_TERM, 1.0).energy
            self._constants[_MESH_TERM] = np.zeros(len(first))

    def set_listed_pairs(self, kinds: Sequence[ListedTerms]) -> None:
        """Take the listed nonbonded pairs. Launches built earlier are then out of date."""
        state, backend = self._context.state, self._context.state.backend
        kinds = [kind for kind in kinds if len(kind.terms)]
        header = constants(TILE_SIZE=_TILE_SIZE, CHUNK_SIZE=_CHUNK_SIZE)
        header += generate_terms_source(kinds, weight=0)
        self._module = state.module(
            "forces/group_energies.cpp", {"generated/bonded_terms.h": header}
        )
        ranges, atom_count, parameter_count = np.zeros(len(kinds) + 1, _PAIR_RANGE), 0, 0
        for index, kind in enumerate(kinds):
            offsets = [self._row_offsets[str(name)] for name in kind.names]
            ranges[index] = atom_count, parameter_count, len(kind.terms), (offsets * 2)[:2]
            atom_count += kind.terms.atoms.size
            parameter_count += kind.terms.parameters.size
        self._max_listed_count = int(ranges["count"].max())
        atoms = np.concatenate([*(kind.terms.atoms.ravel() for kind in kinds), [0]])
        parameters = np.concatenate([*(kind.terms.parameters.ravel() for kind in kinds), [0]])
        used = {*self._constants, *(name for kind in kinds for name in kind.names)}
        self._term_names = tuple(name for name in _TERM_NAMES if name in used)
        columns = self._bins[:, None] + [self._row_offsets[name] for name in self._term_names]
        self._arguments |= {
            "ranges": backend.upload(ranges.view(np.uint8)),
            "term_atoms": backend.upload(atoms, np.int32),
            "term_parameters": backend.upload(parameters, backend.arithmetic.real),
            "columns": backend.upload(np.append(columns, [0]), np.int32),
            "column_count": columns.size,
            "samples": backend.zeros((SAMPLE_CAPACITY, max(columns.size, 1)), np.float64),
        }

    def after_sort(self) -> list[Work]:
        """Return the work that must follow a sort."""
        return [] if self._pair_data is None else self._pair_data.after_sort()

    def build_launches(self) -> list[Work]:
        """Return the launches that sum the energies and record them as the clock's next sample."""
        module, arguments = self._module, self._context.clusters.arguments | self._arguments
        launches = [] if self._pair_data is None else self._pair_pass.work(self._arguments)
        if self._max_listed_count:
            launches.append(
                module.over_items("sum_listed_pairs", self._max_listed_count, arguments)
            )
        if self._mesh is not None:
            launches += self._mesh.build_launches(module, arguments)
        count = max(arguments["column_count"], 1)
        return [*launches, module.over_items("record_group_sample", count, arguments)]

    def read_samples(self, volumes: Sequence[float]) -> list[Interactions]:
        """Return the samples since the clock was set, given the volume of each in nm³."""
        rows = self._context.state.backend.download(self._arguments["samples"][: len(volumes)])
        shape = len(volumes), len(self._bins), len(self._term_names)
        tables = rows[:, : self._arguments["column_count"]].reshape(shape)
        for column, name in enumerate(self._term_names):
            tables[..., column] += self._constants.get(name, 0)
            if name == _MESH_TERM:
                tables[..., column] += self._background / np.array(volumes)[:, None]
        # A view would keep the whole batch in memory.
        return [Interactions(self._group_indices, self._term_names, t.copy()) for t in tables]

    def fit(self, box: Box) -> None:
        """Follow a change of the box."""
        if self._mesh is not None:
            self._mesh = cast(GroupMesh, self._mesh.fitted(box))

    def _declare_pair_function(self, fused: FusedTerms, atom_groups: Any) -> PairFunction:
        def compute_pair(pair: Pair) -> PairResult:
            totals = {
                self._row_offsets[name]: sum(parts) for name, parts in fused.parts(pair).items()
            }
            return PairResult(
                totals=totals, total_bin=compute_bin_index(pair.first.group, pair.second.group)
            )

        declared = fused.function([])
        inputs = {**declared.inputs, "group": atom_groups.astype(float)}
        return replace(declared, function=compute_pair, inputs=inputs)


class GroupMesh(Mesh):
    """Transforms each group's charges in turn on one grid, and sums the products of the spectra."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        state = self._context.state
        backend, real = state.backend, state.backend.arithmetic.real
        self._tile_count = math.ceil(2 * self.arguments["mode_count"] / _TILE_SIZE)
        size = self._tile_count * _TILE_SIZE
        self._spectra = backend.zeros((len(state.system.energy_groups), size), real)
        self._mode_weights = backend.zeros(size, real)

    def build_launches(self, module: Module, shared: Mapping[str, Any]) -> list[Work]:
        """Return the launches of `module`, which is group_energies.cpp, and of the transforms."""
        (grid,) = self.grids
        arguments = self.arguments | dict(shared)
        arguments |= {
            "selected": grid.arguments["sorted"],
            "spectrum": grid.arguments["spectrum"],
            "spectra": self._spectra,
            "mode_weights": self._mode_weights,
            "tile_count": self._tile_count,
            "size_z": self.plan.shape[2],
        }
        mode_count, slot_count = arguments["mode_count"], self._context.clusters.used_slots
        launches = self.after_box_change()
        launches.append(module.over_items("tabulate_mode_weights", mode_count, arguments))
        for group in range(len(self._spectra)):
            own = arguments | {"group": group, "stored": self._spectra[group]}
            launches += [
                module.over_items("select_group_charges", slot_count, own),
                self._over_atoms("spread", grid.arguments),
                *grid.forward(),
                module.over_items("store_spectrum", mode_count, own),
                self.solve(grid, 0),  # clears the density
            ]
        team_count = self._tile_count * arguments["pair_count"]
        return [*launches, module.over_teams("sum_mesh_pairs", team_count, arguments)]

"""Runs a pair function over the pair list."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from jostle.backends.launch import Work, address_of
from jostle.backends.source import constants
from jostle.forces.clusters import AtomSums
from jostle.forces.pairs.pair_function import PairFunction, TracedPairFunction
from jostle.forces.pairs.pair_list import DualList
from jostle.tracing.expression import Value, lift, symbol
from jostle.tracing.printer import print_statements


class PairData:
    """A pair function's inputs, tables and parameters on the device. Passes may share them."""

    def __init__(self, pairs: DualList, declared: PairFunction) -> None:
        self.pairs, self.declared, backend = pairs, declared, pairs.state.backend
        real, fixed = backend.arithmetic.real, backend.arithmetic.fixed
        rows = np.zeros((len(pairs.state.system), max(declared.input_width, 1)), fixed)
        if declared.tables:
            rows[:, 0] = declared.types
        for name, column in declared.input_columns.items():
            rows[:, column] = declared.inputs[name].astype(real).view(fixed)
        self._inputs_by_atom = backend.upload(rows)

        type_count = max((len(table) for table in declared.tables.values()), default=1)
        table = np.zeros((type_count, type_count, max(declared.table_width, 1)), real)
        for column, values in enumerate(declared.tables.values()):
            table[..., column] = values
        self.arguments: dict[str, Any] = {
            "inputs": pairs.state.domain.zeros(
                (pairs.clusters.slot_capacity, rows.shape[1]), fixed
            ),
            "table": backend.upload(table),
            "type_count": type_count,
            "parameters": backend.upload(np.array([*declared.parameters.values(), 0.0]), real),
            "rows": backend.upload(np.vstack([declared.rows, np.zeros(4)]), real),
        }

    def after_sort(self) -> list[Work]:
        """Return the work that brings the per-atom inputs into the new order."""
        if not self.declared.input_width:
            return []
        return self.pairs.clusters.sort_columns(self._inputs_by_atom, self.arguments["inputs"])


class PairPass:
    """One sweep over the pairs, by the data's own function or by another that reads that data.

    `outputs` has a buffer for each of the function's potentials, then one for its sums, if any.
    With `observe`, it also sums its totals and virials.
    """

    def __init__(
        self,
        data: PairData,
        outputs: Sequence[AtomSums],
        observe: bool = False,
        declared: PairFunction | None = None,
    ) -> None:
        self._data, self._outputs, state = data, outputs, data.pairs.state
        traced = TracedPairFunction(declared or data.declared)
        forces = len(traced.shape.potentials)
        if len(outputs) != forces + bool(traced.shape.sums):
            raise ValueError("a pair pass needs one output a potential, and one for its sums")
        columns = [output.virial for output in outputs[:forces]]
        columns += [state.energy_column(name) for name in traced.shape.totals]
        self._total_columns = np.array(columns or [0], np.int32)
        self._teams_per_cluster = data.pairs.teams_per_cluster
        self._headers = traced.headers(observe, self._teams_per_cluster)
        self.work()  # starts the build, beside the others

    def work(self, replaced: Mapping[str, Any] | None = None) -> list[Work]:
        """Return the sweep, with some of its arguments `replaced`."""
        pairs, addresses = self._data.pairs, [address_of(output.rows) for output in self._outputs]
        arguments = pairs.arguments | self._data.arguments
        arguments |= {"totals_width": pairs.state.totals_width, **(replaced or {})}
        arguments["outputs"] = np.array(addresses or [0], np.uintp)
        arguments["total_columns"] = self._total_columns
        teams = pairs.rows * self._teams_per_cluster
        module = pairs.module("forces/pairs/pair_pass.cpp", self._headers)
        return [module.over_teams("pairs", teams, arguments)]


@dataclass(frozen=True)
class AtomResult:
    """New values for some of an atom's inputs, and its share of an energy."""

    inputs: Mapping[str, Value]
    energy: Value = 0


class AtomPass:
    """Joins two pair passes: it sets inputs in `data` from the first one's `sums`, and clears them.

    `function` takes an atom's charge and inputs, and its four sums. The energies go to `name`.
    """

    def __init__(
        self,
        data: PairData,
        sums: AtomSums,
        function: Callable[[SimpleNamespace, list[Value]], AtomResult],
        name: str | None = None,
    ) -> None:
        self._data, self._sums, state = data, sums, data.pairs.state
        self._column = None if name is None else state.energy_column(name)
        columns = data.declared.input_columns
        inputs = {key: symbol(f"inputs[{column}]") for key, column in columns.items()}
        atom = SimpleNamespace(charge=symbol("charge"), **inputs)
        result = function(atom, [symbol(f"sums[{k}]") for k in range(4)])
        outputs = {f"const real new_{key}": lift(value) for key, value in result.inputs.items()}
        stores = "".join(f"    inputs[{columns[key]}] = new_{key};\n" for key in result.inputs)
        header = constants(INPUT_WIDTH=data.declared.input_width) + (
            "INLINE real update_atom(real charge, const real* sums, real* inputs) {\n"
            "    using T = real;\n"
            f"{print_statements(outputs | {'const real energy': lift(result.energy)})}\n"
            f"{stores}    return energy;\n}}\n"
        )
        self._module = state.module(
            "forces/pairs/atom_pass.cpp", {"generated/atom_function.h": header}
        )

    def work(self, observe: bool) -> list[Work]:
        """Return the pass. With `observe`, it also sums its energy."""
        clusters = self._data.pairs.clusters
        arguments = clusters.arguments | self._data.arguments | {"sums": self._sums.rows}
        arguments |= {"observe": observe and self._column is not None}
        arguments |= {"energy_column": self._column or 0}
        launch = self._module.over_items("derive_inputs", clusters.slot_capacity, arguments)
        return [*self._sums.merge(), launch]

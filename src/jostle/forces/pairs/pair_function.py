"""Declares what a pair pass reads and sums, and traces that into C++."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import numpy as np

from jostle.backends.source import constants
from jostle.model.arrays import Floats, Integers
from jostle.tracing.derivative import derivative
from jostle.tracing.expression import Expression, Value, call, flag, lift, look_up, symbol
from jostle.tracing.printer import print_statements


@dataclass(frozen=True)
class Pair:
    """What a pair function sees.

    Attributes:
        included: false for an excluded pair; use it with np.where.
        first, second: each atom's `charge` (times the root of Coulomb's constant) and inputs.
        table: the pass's values for this pair of types.
        parameters: the pass's run-time parameters.
        look_up: takes a whole number, and returns the four values in that one of the pass's rows.
        light: a plain bool, true where the second atom is known to be one of the light ones.
    """

    r2: Value
    r: Value
    included: Value
    first: SimpleNamespace
    second: SimpleNamespace
    table: SimpleNamespace
    parameters: SimpleNamespace
    look_up: Callable[[Value], list[Expression]]
    light: bool


@dataclass(frozen=True)
class PairResult:
    """What a pair function returns.

    Attributes:
        potentials: one energy for each force output; its gradient goes there.
        totals: energies to sum over all pairs, each under its EnergyKey.
        sums: up to four per-atom sums, each as (first atom's share, second atom's share).
        total_bin: a whole number, which is added to the column of each of the pair's totals.
    """

    potentials: Sequence[Value] = ()
    totals: Mapping[Any, Value] = field(default_factory=dict)
    sums: Sequence[tuple[Value, Value]] = ()
    total_bin: Value | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class PairFunction:
    """A function summed over the pairs within `cutoff`, and its data, in storage order.

    Attributes:
        inputs: per-atom values. More than two cost registers, and so speed.
        tables: square tables, indexed by `types`.
        rows: a table of four columns, for `Pair.look_up`.
        parameters: numbers that can change without compiling again.
        exclusions: false to treat excluded pairs as ordinary ones.
    """

    function: Callable[[Pair], PairResult]
    cutoff: float
    inputs: Mapping[str, Floats] = field(default_factory=dict)
    types: Integers | None = None
    tables: Mapping[str, Floats] = field(default_factory=dict)
    rows: Floats = field(default_factory=lambda: np.empty((0, 4)))
    parameters: Mapping[str, float] = field(default_factory=dict)
    exclusions: bool = True

    @property
    def input_columns(self) -> dict[str, int]:
        """Each input's column in an atom's row. The type, if there are tables, comes first."""
        return {name: column for column, name in enumerate(self.inputs, bool(self.tables))}

    @property
    def input_width(self) -> int:
        """The length of an atom's row."""
        return _row_width(len(self.inputs) + bool(self.tables))

    @property
    def table_width(self) -> int:
        """The length of a pair of types' row."""
        return _row_width(len(self.tables))


def _row_width(values: int) -> int:
    return values if values < 3 else -(-values // 4) * 4


class TracedPairFunction:
    """The C++ of a PairFunction, in one version for each section of the list."""

    def __init__(self, declared: PairFunction) -> None:
        self._declared = declared
        included = flag("included") if declared.exclusions else lift(1)
        results = {
            "MASKED": self._trace(included, light=False),
            "FULL": self._trace(lift(1), light=False),
            "LIGHT": self._trace(lift(1), light=True),
        }
        self.shape = results["MASKED"]
        self._outputs = {section: self._assignments(result) for section, result in results.items()}

    def headers(self, observe: bool, teams_per_cluster: int) -> dict[str, str]:
        """Return the generated headers that pair_pass.cpp includes."""
        declared = self._declared
        light_symbols = {name for node in self._outputs["LIGHT"].values() for name in node.symbols}
        shape = constants(
            FORCES=len(self.shape.potentials),
            SUMS=len(self.shape.sums),
            TOTALS=len(self.shape.totals),
            BINNED=self.shape.total_bin is not None,
            INPUT_WIDTH=declared.input_width,
            TABLE_WIDTH=declared.table_width,
            EXCLUSIONS=declared.exclusions,
            LIGHT_READS_INPUTS=any(s.startswith(("second.inputs", "table")) for s in light_symbols),
            OBSERVE=observe,
            TEAMS_PER_CLUSTER=teams_per_cluster,
        )
        squared = 0.0 if declared.cutoff == math.inf else float(declared.cutoff) ** 2
        shape += f"constexpr real CUTOFF_SQUARED = {squared!r};  // 0 for no cutoff\n"
        sections = "".join(
            f"  if constexpr (SECTION == Section::{name}) {{\n"
            f"{print_statements(outputs, symbol('r2'), divisor='bounded_r2')}\n  }}\n"
            for name, outputs in self._outputs.items()
        )
        function = (
            "template <Section SECTION>\n"
            "INLINE PairResult evaluate_pair(Reals r2, Reals bounded_r2, Mask included,\n"
            "    const Atom& first, const Atom& second, const Reals* table,\n"
            "    const real* parameters, const LookupRow* rows) {\n"
            f"  using T = Reals;\n  PairResult result{{}};\n{sections}  return result;\n}}\n"
        )
        return {"generated/pass_shape.h": shape, "generated/pass_function.h": function}

    def _trace(self, included: Expression, light: bool) -> PairResult:
        declared = self._declared

        def atom(name: str) -> SimpleNamespace:
            columns = declared.input_columns.items()
            inputs = {key: symbol(f"{name}.inputs[{column}]") for key, column in columns}
            return SimpleNamespace(charge=symbol(f"{name}.charge"), **inputs)

        def numbered(names: Mapping[str, object], form: str) -> SimpleNamespace:
            return SimpleNamespace(**{name: symbol(form.format(k)) for k, name in enumerate(names)})

        pair = Pair(
            r2=symbol("r2"),
            r=call("square_root", symbol("r2")),
            included=included,
            first=atom("first"),
            second=atom("second"),
            table=numbered(declared.tables, "table[{}]"),
            parameters=numbered(declared.parameters, "broadcast<T>(parameters[{}])"),
            look_up=lambda index: look_up("rows", lift(index)),
            light=light,
        )
        return declared.function(pair)

    def _assignments(self, result: PairResult) -> dict[str, Expression]:
        outputs = {
            f"result.force_over_r[{k}]": -2 * derivative(lift(potential), symbol("r2"))
            for k, potential in enumerate(result.potentials)
        }
        for k, (to_first, to_second) in enumerate(result.sums):
            outputs[f"result.to_first[{k}]"] = lift(to_first)
            outputs[f"result.to_second[{k}]"] = lift(to_second)
        for k, name in enumerate(self.shape.totals):
            outputs[f"result.totals[{k}]"] = lift(result.totals.get(name, 0))
        if result.total_bin is not None:
            outputs["result.total_bin"] = lift(result.total_bin)
        return outputs

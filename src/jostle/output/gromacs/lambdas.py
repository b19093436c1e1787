"""The states of a transformation, as GROMACS lists them, and what is written about them."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Literal

from jostle.model.alchemy import Lambdas, Window

# The column of a table that drives each coupling without one of its own.
OTHERS = "others"


@dataclass(frozen=True, kw_only=True)
class LambdaTable:
    """A series of states, and the one that is sampled.

    Attributes:
        columns: a λ for every state, under a field of `Lambdas` or `OTHERS`. A coupling that has
            neither stays at 0, or at a `state` that is a λ.
        state: the number of the sampled state; or as a float, a λ for every coupling.
        neighbours: how many states on each side of a numbered one are foreign; None for all.
    """

    columns: Mapping[str, tuple[float, ...]]
    state: int | float
    neighbours: int | None = None

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    @property
    def foreign(self) -> range:
        """The numbers of the states whose energies are wanted. The sampled one is among them."""
        if self.neighbours is None or isinstance(self.state, float):
            return range(len(self))
        first, last = self.state - self.neighbours, self.state + self.neighbours
        return range(max(first, 0), min(last + 1, len(self)))

    @property
    def window(self) -> Window:
        """The sampled state and the foreign ones."""
        own = self.state if isinstance(self.state, float) else self.lambdas(self.state)
        return Window(own, [self.lambdas(state) for state in self.foreign])

    @property
    def fep_lambda(self) -> float:
        """The sampled state's λ in the column `OTHERS`, which GROMACS records in a TRR frame."""
        return self.row(self.state).get(
            OTHERS, self.state if isinstance(self.state, float) else 0.0
        )

    def row(self, state: int | float) -> dict[str, float]:
        """Return a state's value in each column."""
        return {
            name: state if isinstance(state, float) else values[state]
            for name, values in self.columns.items()
        }

    def lambdas(self, state: int) -> Lambdas:
        """Return the couplings of a numbered state."""
        row = self.row(state)
        others = row.get(OTHERS, self.state if isinstance(self.state, float) else 0.0)
        return Lambdas(**{each.name: row.get(each.name, others) for each in fields(Lambdas)})

    def slopes(self, derivatives: Mapping[str, float]) -> dict[str, float]:
        """Return dH/dλ for each column, given the derivatives by the couplings."""
        others = sum(value for name, value in derivatives.items() if name not in self.columns)
        return {name: others if name == OTHERS else derivatives[name] for name in self.columns}


@dataclass(frozen=True, kw_only=True)
class DhdlPlan:
    """What a dhdl.xvg file holds, besides the energy differences to the foreign states.

    Attributes:
        interval: the steps between its rows, or 0 for no file.
        derivatives: whether it has dH/dλ.
        energy: which energy it has, if any.
    """

    interval: int = 0
    derivatives: bool = True
    energy: Literal["total", "potential"] | None = None

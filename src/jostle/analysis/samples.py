"""What the windows of a calculation sampled, whichever program wrote it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jostle.formats.text import Place
from jostle.model.arrays import Floats
from jostle.model.errors import InputError

# The values of a state's λ, in the order of `Calculation.components`.
Point = tuple[float, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class Series:
    """The samples of one unbroken run in one state, in order of time and in kJ/mol.

    Attributes:
        differences: for each foreign state, its energy less that of `state`.
        slopes: dH/dλ, by the index of each component of λ that has it.
        first, stride: which of the run's samples these are.
        system_digest: of the energy function, where the file gives one.
        duration: from the first sample to the last, in the file's unit of time.
        is_finished: the run is known to have taken all its steps.
        cut_reason: how it is known not to have, as a clause.
    """

    place: Place
    state: Point
    differences: Mapping[Point, Floats]
    slopes: Mapping[int, Floats]
    first: int = 0
    stride: int = 1
    system_digest: str | None = None
    duration: float = 0.0
    is_finished: bool = False
    cut_reason: str | None = None

    def __len__(self) -> int:
        return min(map(len, [*self.differences.values(), *self.slopes.values()]), default=0)

    def __getitem__(self, rows: slice) -> Self:
        rows = slice(*rows.indices(len(self)))
        return replace(
            self,
            differences={state: values[rows] for state, values in self.differences.items()},
            slopes={index: values[rows] for index, values in self.slopes.items()},
            first=self.first + rows.start * self.stride,
            stride=self.stride * rows.step,
        )

    def reaches(self, state: Point) -> bool:
        """Say whether the samples' energies in `state` are known."""
        return state == self.state or state in self.differences

    def work(self, state: Point) -> Floats:
        """Return the energy of each sample in `state`, less that in its own."""
        return np.zeros(len(self)) if state == self.state else self.differences[state]


@dataclass(frozen=True, eq=False, kw_only=True)
class Calculation:
    """A path of states, and the samples that were taken along it.

    Attributes:
        numbers: what each state of `path` is called.
        temperature: in K.
        gaps, conflicts: the missing states and the signs of mixed files that the reader found.
    """

    components: Sequence[str]
    path: Sequence[Point]
    numbers: Sequence[int]
    series: Sequence[Series]
    temperature: float
    gaps: Sequence[InputError] = ()
    conflicts: Sequence[InputError] = ()


def describe(state: Point) -> str:
    """Write a state for a message."""
    text = ", ".join(f"{value:g}" for value in state)
    return f"λ = {text}" if len(state) == 1 else f"λ = ({text})"

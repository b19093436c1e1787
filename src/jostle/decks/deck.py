"""What an input deck asks for, free of any program's keywords."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from jostle.decks.driver import Driver
from jostle.model.alchemy import Lambdas
from jostle.model.dynamics import Dynamics
from jostle.model.errors import InputError
from jostle.model.minimization import Minimization
from jostle.model.nonbonded import Nonbonded
from jostle.model.system import System
from jostle.output.plan import OutputPlan


@dataclass(frozen=True)
class Keyword:
    """What becomes of one of a deck's keywords or commands.

    Attributes:
        value: as the deck gives it.
        reason: why it is ignored or unsupported, as a sentence.
    """

    name: str
    status: Literal["honoured", "ignored", "unsupported"]
    value: str = ""
    reason: str = ""
    file: Path | None = None
    line: int | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Deck:
    """A system, its physics, and the run to make with it.

    An mdp with λ vectors is a series of runs: `windows` lists their states, and `at_window` gives
    the deck of each.

    Attributes:
        system, nonbonded, dynamics: the arguments of a `Simulation`.
        steps: how many to run; -1 if the deck sets no limit.
        minimization: if given, it is done in place of dynamics, and has its own number of steps.
        script: None, unless the deck has several stages, which only `jostle run` follows. The
            other attributes are then those with which the simulation starts.
        keywords: what was honoured, ignored or unsupported.
        notes: things to say once in the log, such as the keywords that have no effect.

    The other attributes serve `jostle run`, and may change from one release to the next.
    """

    system: System
    nonbonded: Nonbonded
    dynamics: Dynamics
    steps: int
    minimization: Minimization | None = None
    # It is called in place of the run, and hands its stages to the driver, each as a Deck.
    script: Callable[[Driver], None] | None = None
    keywords: list[Keyword] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    output: OutputPlan = field(default_factory=OutputPlan)
    # The steps between the checkpoints that the deck asks for, or 0.
    checkpoint_interval: int = 0
    # The temperature and the seed of the starting velocities, if the deck draws them.
    drawn: tuple[float, int] | None = None
    # The PME grid (0 where unset) and spacing as written, if the reader derives `PME.grid` from
    # them and from the starting box.
    stated_mesh: tuple[float, ...] | None = None

    @property
    def windows(self) -> list[Lambdas]:
        """The states that an mdp's λ vectors list, in order. Any other deck has none."""
        table = self.output.lambdas
        return [] if table is None else [table.lambdas(state) for state in range(len(table))]

    def at_window(self, number: int, *, all_foreign: bool = False) -> "Deck":
        """Return the deck that samples one of `windows`, with its foreign states and its outputs.

        With `all_foreign`, every state is foreign, as MBAR needs, and not only the neighbours.
        """
        table, alchemy = self.output.lambdas, self.system.alchemy
        if table is None or alchemy is None or not 0 <= number < len(table):
            raise InputError(f"The deck has {len(self.windows)} windows, and none is {number}.")
        neighbours = None if all_foreign else table.neighbours
        table = replace(table, state=int(number), neighbours=neighbours)
        system = replace(self.system, alchemy=replace(alchemy, window=table.window))
        return replace(self, system=system, output=replace(self.output, lambdas=table))

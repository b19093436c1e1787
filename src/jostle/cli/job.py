"""A deck's files and the hardware for it: what the commands load and put on a device."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from jostle.backends.binding import bind
from jostle.backends.ranks import world
from jostle.cli.messages import busy_with
from jostle.cli.options import DeckFiles, Hardware, Precision
from jostle.decks import Deck, load_deck
from jostle.model.dynamics import Dynamics
from jostle.model.nonbonded import Nonbonded
from jostle.model.system import System
from jostle.offload.evaluator import Evaluator
from jostle.parallel.crew import Crew, leading
from jostle.simulation import Simulation

_SETTING_UP = "Setting up; kernels that are not in the cache are compiled now"


@dataclass(frozen=True, kw_only=True)
class Job:
    """A deck's files, and the hardware to run it on."""

    deck: Path
    topology: Path | None
    coordinates: Path | None
    parameters: Sequence[Path] = ()
    reference: Path | None = None
    index: Path | None = None
    allow_exec: bool = False
    max_warnings: int = 0
    working_directory: Path = Path()
    device: str
    threads: int | None
    precision: Precision = Precision.MIXED
    tune: bool = True
    deterministic: bool = False
    timings: bool = False
    copies: int = 1
    crew: Crew | None = None
    replica: tuple[int, int] = (0, 1)

    @classmethod
    def of(cls, deck: Path, files: DeckFiles, hardware: Hardware, **settings: Any) -> Self:
        """Return the job that a command line describes."""
        return cls(
            deck=deck,
            **files.arguments(),
            device=hardware.device_choice(),
            threads=hardware.threads,
            precision=hardware.precision,
            **settings,
        )

    @property
    def inputs(self) -> list[Path | None]:
        """The files that no output may replace."""
        return [
            self.deck,
            self.topology,
            self.coordinates,
            *self.parameters,
            self.reference,
            self.index,
        ]

    def bound(self) -> "Job":
        """Return the job with this rank's own device and threads. All ranks must call it."""
        device, threads = bind(self.device, self.threads)
        return replace(self, device=device, threads=threads)

    @contextmanager
    def across_ranks(self) -> Iterator["Job"]:
        """Give the first rank the bound job, whose systems are divided. The others serve it."""
        job, ranks = self.bound(), world()
        if ranks is None:
            yield job
        else:
            with leading(ranks, job.device, job.threads) as crew:
                yield replace(job, crew=crew)

    def load(self, *, single_point: bool = False) -> Deck:
        """Read the files: all that a run needs, or only what the first step's energy does."""
        with busy_with(f"Reading {self.deck}"):
            return load_deck(
                self.deck,
                self.topology,
                self.coordinates,
                parameters=self.parameters,
                reference=self.reference,
                index=self.index,
                allow_exec=self.allow_exec,
                single_point=single_point,
                replica=self.replica,
                max_warnings=self.max_warnings,
                working_directory=self.working_directory,
            )

    def prepare(self, system: System, nonbonded: Nonbonded, dynamics: Dynamics) -> Simulation:
        """Put a system on the device."""
        with busy_with(_SETTING_UP):
            return Simulation(
                system,
                nonbonded,
                dynamics,
                device=self.device,
                threads=self.threads,
                precision=self.precision.value,
                tune=self.tune,
                deterministic=self.deterministic,
                copies=self.copies,
                ranks=self.crew,
            )

    def evaluator(self, system: System, nonbonded: Nonbonded) -> Evaluator:
        """Put a system on the device, for forces on demand."""
        with busy_with(_SETTING_UP):
            return Evaluator(
                system,
                nonbonded,
                device=self.device,
                threads=self.threads,
                precision=self.precision.value,
                tune=self.tune,
            )

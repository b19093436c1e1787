"""The arguments and options that several commands share.

Options that always go together are the fields of a dataclass, which a command takes whole.
"""

import functools
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from jostle.model.errors import InputError

# Each group has a heading of its own in `--help`.
_file_option = functools.partial(typer.Option, rich_help_panel="The deck's files")
_run_option = functools.partial(typer.Option, rich_help_panel="Running")
_hardware_option = functools.partial(typer.Option, rich_help_panel="Hardware")


class Precision(StrEnum):
    """The values of `--precision`."""

    MIXED = "mixed"
    DOUBLE = "double"


def _not_negative(value: float | None) -> float | None:
    if value is not None and not value >= 0:
        raise typer.BadParameter(f"{value} is not a length of time.")
    return value


def _cards(value: str | None) -> str | None:
    if value is not None and not re.fullmatch(r"all|[0-9]{1,4}(,[0-9]{1,4})*", value):
        raise typer.BadParameter(f"write it like 0,2 or all, not {value!r}.")
    return value


DeckArgument = Annotated[
    Path, typer.Argument(metavar="DECK", help="A NAMD configuration, or a GROMACS mdp file.")
]
TunedOption = Annotated[
    bool,
    typer.Option(
        "--tuned", help="Use the Ewald parameters that run would choose, not the deck's own."
    ),
]
JsonOption = Annotated[
    bool, typer.Option("--json", help="Print the result as one JSON object, and nothing else.")
]


@dataclass(frozen=True)
class DeckFiles:
    """What `load_deck` and `check_deck` take beside the deck."""

    topology: Annotated[
        Path | None,
        _file_option("-p", "--topology", metavar="FILE", help="For an mdp: top, psf or prmtop."),
    ] = None
    coordinates: Annotated[
        Path | None,
        _file_option(
            "-c",
            "--coordinates",
            metavar="FILE",
            help="For an mdp: gro, pdb, crd, coor, an AMBER restart or a checkpoint.",
        ),
    ] = None
    parameters: Annotated[
        list[Path] | None,
        _file_option(
            "--parameters",
            metavar="FILE",
            help="For an mdp with a psf: a CHARMM parameter file. Repeat it for more.",
        ),
    ] = None
    reference: Annotated[
        Path | None,
        _file_option(
            "-r",
            "--reference",
            metavar="FILE",
            help="For an mdp: the position restraints' coordinates.",
        ),
    ] = None
    index: Annotated[
        Path | None,
        _file_option("-n", "--index", metavar="FILE", help="For an mdp: the groups (ndx)."),
    ] = None
    allow_exec: Annotated[
        bool,
        _file_option(
            "--allow-exec",
            help="Let a NAMD configuration run programs, write files and open sockets.",
        ),
    ] = False
    max_warnings: Annotated[
        int,
        _file_option(
            "--maxwarn",
            min=0,
            metavar="N",
            help="Allow N probable mistakes in the input, as grompp's -maxwarn does.",
        ),
    ] = 0

    def arguments(self) -> dict[str, Any]:
        """Return them as keyword arguments."""
        return vars(self) | {"parameters": self.parameters or ()}


@dataclass(frozen=True)
class Running:
    """How a deck's steps are taken, and where its outputs go."""

    prefix: Annotated[
        str | None,
        _run_option(
            "-o",
            "--output",
            metavar="PREFIX",
            help="The start of each output's path. By default the deck's outputName, or else its "
            "stem in this folder. Replicas and windows add their numbers.",
        ),
    ] = None
    steps: Annotated[
        int | None,
        _run_option(
            "--steps",
            min=0,
            metavar="N",
            help="Run N steps, whatever the deck says; or at most N in each stage of a script.",
        ),
    ] = None
    resume: Annotated[
        bool,
        _run_option("--resume", help="Go on from each checkpoint that there is, and append."),
    ] = False
    recreate_outputs: Annotated[
        bool,
        _run_option(
            "--recreate-outputs",
            help="With --resume, start again each output file that is missing or changed.",
        ),
    ] = False
    checkpoint_minutes: Annotated[
        float,
        _run_option(
            "--checkpoint-minutes",
            metavar="MINUTES",
            callback=_not_negative,
            help="The time between checkpoints.",
        ),
    ] = 15.0
    max_hours: Annotated[
        float | None,
        _run_option(
            "--max-hours",
            metavar="HOURS",
            callback=_not_negative,
            help="Checkpoint and stop after this long, with the exit status 75.",
        ),
    ] = None
    exchange_every: Annotated[
        int | None,
        _run_option(
            "--exchange-every",
            min=1,
            metavar="N",
            help="Let neighbouring temperatures or λ states swap configurations every N steps.",
        ),
    ] = None
    at_once: Annotated[
        int | None,
        _run_option(
            "--at-once",
            min=1,
            metavar="N",
            help="How many runs share a device. By default, up to 8 small ones share a GPU.",
        ),
    ] = None
    no_tune: Annotated[
        bool, _run_option("--no-tune", help="Keep the deck's Ewald coefficient, grid and order.")
    ] = False
    deterministic: Annotated[
        bool,
        _run_option(
            "--deterministic", help="Repeat bit for bit, given the same seed, hardware and options."
        ),
    ] = False


@dataclass(frozen=True)
class Hardware:
    """What the forces are computed on."""

    device: Annotated[
        str,
        _hardware_option(
            "--device",
            metavar="DEVICE",
            help="auto, cpu, cuda or cuda:N. auto takes a GPU if it can.",
        ),
    ] = "auto"
    devices: Annotated[
        str | None,
        _hardware_option(
            "--devices",
            metavar="LIST",
            callback=_cards,
            help="The GPUs to share out among ranks or replicas, such as 0,2, or all.",
        ),
    ] = None
    threads: Annotated[
        int | None,
        _hardware_option("--threads", min=1, metavar="N", help="The number of CPU threads."),
    ] = None
    precision: Annotated[
        Precision, _hardware_option("--precision", help="The precision of the arithmetic.")
    ] = Precision.MIXED

    def device_choice(self) -> str:
        """Return `--device` and `--devices` as one choice, such as "cuda:0,2"."""
        if self.devices is None:
            return self.device
        if self.device not in ("auto", "cuda"):
            cause = f"--devices {self.devices} and --device {self.device} disagree."
            raise InputError(cause, "Give only one.")
        return f"cuda:{self.devices}"


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each field of a command's dataclass parameters as an option of its own."""
    own = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {p.name: p.annotation for p in own if is_dataclass(p.annotation)}
    flat = [each for each in own if each.name not in groups]
    for group in groups.values():
        flat += inspect.signature(group).parameters.values()

    @functools.wraps(command)
    def call(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{each.name: values.pop(each.name) for each in fields(group)})
        command(**values)

    call.__annotations__ = {each.name: each.annotation for each in flat}
    keywords = [each.replace(kind=each.KEYWORD_ONLY) for each in flat]
    call.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    return call

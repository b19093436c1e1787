"""`jostle rerun`."""

import csv
import itertools
import logging
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, is_dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer

from jostle.cli import options
from jostle.cli.energy import as_fields, check_output, new_output
from jostle.cli.messages import busy_with, logger, print_json, say
from jostle.model.errors import InputError

if TYPE_CHECKING:
    from jostle.decks.deck import Deck
    from jostle.decks.namd.stage_list import ListedStage
    from jostle.model.alchemy import Lambdas
    from jostle.model.arrays import Floats

# A frame's fields in the JSON.
Fields = dict[str, Any]


def rerun(
    deck: options.DeckArgument,
    trajectory: Annotated[
        Path, typer.Argument(metavar="TRAJECTORY", help="A DCD, XTC or TRR file of all the atoms.")
    ],
    files: options.DeckFiles,
    hardware: options.Hardware,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="FILE.csv", help="Save the table, not print it."),
    ] = None,
    forces: Annotated[
        Path | None,
        typer.Option(
            "--forces",
            metavar="FILE.npy",
            help="Save the forces, frames × atoms × 3, in kJ/mol/nm.",
        ),
    ] = None,
    tuned: options.TunedOption = False,
    window: Annotated[
        int | None,
        typer.Option(
            "--window", metavar="N", help="For an mdp: use this state, not init-lambda-state."
        ),
    ] = None,
    allow_partial: Annotated[
        bool, typer.Option("--allow-partial", help="Accept a trajectory that is cut short.")
    ] = False,
    as_json: options.JsonOption = False,
) -> None:
    """Give the potential energy and its terms for each frame of a trajectory."""
    from jostle.cli.job import Job
    from jostle.jobs.rerun import evaluate_frames, read_frames
    from jostle.jobs.rerun_stages import assign_stages, has_same_energy

    job = Job.of(deck, files, hardware, tune=tuned).bound()
    for option, path in (("--output", output), ("--forces", forces)):
        if path is not None:
            check_output(path, option, [*job.inputs, trajectory])
    if output and forces and output.resolve() == forces.resolve():
        raise InputError("--output and --forces name the same file.", file=output)
    loaded = job.load(single_point=True)
    for note in loaded.notes:
        logger.info("%s", note)
    if window is not None:
        loaded = loaded.at_window(window, all_foreign=True)
    stages = _list_stages(deck)
    # A NAMD deck that is read for one step has neither its barostat nor its wrapping.
    first = stages[0].deck if stages else loaded
    loaded = replace(loaded, output=first.output)
    is_uniform = all(has_same_energy(first, each.deck) for each in stages)
    if is_uniform:
        _report_alchemy(loaded)
    has_barostat = any(each.dynamics.barostat for each in (first, *(s.deck for s in stages)))
    stored = read_frames(
        trajectory, loaded.system, has_barostat=has_barostat, allow_partial=allow_partial
    )
    frames = assign_stages(stored, trajectory, loaded, stages)

    results, count = list[Fields](), 0
    with ExitStack() as stack:
        rows = stack.enter_context(
            closing(evaluate_frames(job.evaluator, frames, trajectory, loaded))
        )
        first_row = next(rows)  # a wrong file or device is refused before any output is opened
        keepers: list[Callable[[Fields], None]] = [results.append] if as_json else []
        if output or not as_json:
            file = stack.enter_context(new_output(output, "w")) if output else sys.stdout
            keepers.append(stack.enter_context(closing(_Table(file, is_buffered=not is_uniform))))
        save = stack.enter_context(_growing_array(forces)) if forces else lambda _: None
        # A spinner would garble a table on the terminal, or the spinner of a later stage's set-up.
        if (output or as_json) and is_uniform:
            stack.enter_context(busy_with(f"Evaluating {trajectory}"))
        for frame, evaluation in itertools.chain([first_row], rows):
            volume = None if frame.box is None else frame.box.volume
            when = {"step": frame.step, "time": frame.time, "volume": volume}
            for keep in keepers:
                keep(when | as_fields(evaluation))
            save(evaluation.forces)
            count += 1
    saved = " and ".join(str(path) for path in (output, forces) if path)
    say(f"Evaluated {count:,} frame{'s' * (count > 1)}{saved and f', into {saved}'}.")
    if as_json:
        print_json({"frames": results})


def _list_stages(deck: Path) -> "list[ListedStage]":
    """Return a NAMD deck's stages, without repeating the warnings that loading it has given."""
    from jostle.decks import is_mdp
    from jostle.decks.namd.stage_list import list_stages

    def reject_record(record: logging.LogRecord) -> bool:
        return False

    logger.addFilter(reject_record)
    try:
        return [] if is_mdp(deck) else list_stages(deck)
    finally:
        logger.removeFilter(reject_record)


def _report_alchemy(deck: "Deck") -> None:
    if (alchemy := deck.system.alchemy) is not None:
        logger.info("Every frame is evaluated at λ = %s.", _describe_state(alchemy.window.state))
        if alchemy.mass_gains(deck.system.masses) is not None:
            logger.warning("Masses change with λ, but dH/dλ and ΔH leave out the kinetic energy.")


def _describe_state(state: "float | Lambdas") -> str:
    if not is_dataclass(state):
        return f"{state:g}"
    return ", ".join(f"{value:g} ({name})" for name, value in asdict(state).items())


class _Table:
    """Writes a row of comma-separated values for each frame, under a header with the units.

    With `is_buffered`, the rows wait for `close`, since later ones may bring new columns.
    """

    def __init__(self, file: TextIO, *, is_buffered: bool) -> None:
        self._file, self._is_buffered = file, is_buffered
        self._writer: csv.DictWriter[str] | None = None
        self._rows: list[dict[str, float]] = []

    def __call__(self, fields: Fields) -> None:
        energies = fields["terms"] | {"potential": fields["potential"]}
        for groups, terms in fields.get("interactions", {}).items():
            energies |= {f"{name}:{groups}": value for name, value in terms.items()}
        if alchemy := fields.get("alchemy"):
            energies |= {f"dh_dlambda_{name}": x for name, x in alchemy["derivatives"].items()}
            energies |= {f"delta_h_{k}": x for k, x in enumerate(alchemy["differences"])}
        row = {"step": fields["step"], "time (ps)": fields["time"]}
        row |= {f"{name} (kJ/mol)": value for name, value in energies.items()}
        row |= {} if fields["volume"] is None else {"volume (nm^3)": fields["volume"]}
        self._rows.append(row)
        if not self._is_buffered:
            self.close()

    def close(self) -> None:
        """Write the rows that wait."""
        if self._writer is None and self._rows:
            names = list(dict.fromkeys(name for row in self._rows for name in row))
            self._writer = csv.DictWriter(self._file, names, math.nan, lineterminator="\n")
            self._writer.writeheader()
        for row in self._rows:
            assert self._writer is not None
            self._writer.writerow({name: f"{value:.12g}" for name, value in row.items()})
        self._rows.clear()


@contextmanager
def _growing_array(path: Path) -> Iterator[Callable[["Floats"], None]]:
    """Give a function that adds a row to an npy file, which is whole after each."""
    from numpy.lib.format import write_array_header_1_0

    counts = itertools.count(1)

    def add(row: "Floats") -> None:
        header = {"descr": "<f8", "fortran_order": False, "shape": (next(counts), *row.shape)}
        file.seek(0)
        write_array_header_1_0(file, header)  # which leaves room for the first axis to grow
        file.seek(0, 2)
        file.write(row.astype("<f8").tobytes())

    with new_output(path, "wb") as file:
        yield add

"""`jostle energy`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from jostle.cli import options
from jostle.cli.messages import logger, print_json, print_table, say, stdout
from jostle.model.errors import InputError

if TYPE_CHECKING:
    from jostle.model.arrays import Floats
    from jostle.model.results import AlchemicalEnergies, Energies
    from jostle.offload.evaluator import Evaluation


def energy(
    deck: options.DeckArgument,
    files: options.DeckFiles,
    hardware: options.Hardware,
    forces: Annotated[
        Path | None,
        typer.Option(
            "--forces", metavar="FILE.npy", help="Save the forces, atoms × 3, in kJ/mol/nm."
        ),
    ] = None,
    tuned: options.TunedOption = False,
    as_json: options.JsonOption = False,
) -> None:
    """Give the potential energy, its terms and the virial at the deck's first step."""
    from jostle.cli.job import Job
    from jostle.decks import is_mdp

    job = Job.of(deck, files, hardware, tune=tuned)
    if forces is not None:
        check_output(forces, "--forces", job.inputs)
    with job.across_ranks() as job:
        loaded = job.load(single_point=True)
        for note in loaded.notes:
            logger.info("%s", note)
        simulation = job.prepare(loaded.system, loaded.nonbonded, loaded.dynamics)
        energies = simulation.energies()
        if forces is not None:
            _save_forces(forces, simulation.forces())
    if as_json:
        print_json(as_fields(energies))
    else:
        _print_tables(energies)
        if not is_mdp(deck):
            _print_namd_columns(energies)


def check_output(path: Path, option: str, inputs: list[Path | None]) -> None:
    """Refuse a file that cannot be written, or that is an input."""
    from jostle.output.files import is_one_of, require_writable

    require_writable(path)
    if is_one_of(path, inputs):
        raise InputError("This file is an input.", f"Give {option} another name.", file=path)


@contextmanager
def new_output(path: Path, mode: str) -> Iterator[Any]:
    """Open a file for writing, after backing up any that is there."""
    from jostle.output.files import back_up, naming

    back_up(path)
    encoding, errors = (None, None) if "b" in mode else ("utf-8", "surrogateescape")
    with naming(path), path.open(mode, encoding=encoding, errors=errors) as file:
        yield file


def _save_forces(path: Path, forces: "Floats") -> None:
    import numpy as np

    with new_output(path, "wb") as file:  # given a name, NumPy would add `.npy` to it
        np.save(file, forces)
    say(f"The forces are in {path}.")


def _interactions(energies: "Energies | Evaluation") -> dict[str, dict[str, float]]:
    from jostle.model.interactions import name_group_pairs

    interactions = energies.interactions
    return dict(zip(name_group_pairs(interactions), interactions.values(), strict=True))


def as_fields(energies: "Energies | Evaluation") -> dict[str, Any]:
    """Return the fields of the JSON."""
    virial = energies.virial.tolist()
    result = {"potential": energies.potential, "terms": energies.terms, "virial": virial}
    if energies.interactions:
        result["interactions"] = _interactions(energies)
    if (alchemy := energies.alchemy) is not None:
        result["alchemy"] = {
            "slope": alchemy.slope,
            "derivatives": alchemy.derivatives,
            "foreign": asdict(alchemy.window)["foreign"],
            "differences": alchemy.differences.tolist(),
        }
    return result


def _print_tables(energies: "Energies") -> None:
    terms = [*energies.terms.items(), ("potential", energies.potential)]
    print_table(["term", "kJ/mol"], [(name, f"{value:.4f}") for name, value in terms])
    stdout.print()
    rows = zip("xyz", energies.virial, strict=True)
    print_table(
        ["virial, kJ/mol", *"xyz"],
        [(axis, *(f"{value:.4f}" for value in row)) for axis, row in rows],
    )
    for groups, parts in _interactions(energies).items():
        stdout.print()
        print_table([groups, "kJ/mol"], [(name, f"{value:.4f}") for name, value in parts.items()])
    if energies.alchemy is not None:
        _print_alchemy(energies.alchemy)


def _print_alchemy(alchemy: "AlchemicalEnergies") -> None:
    slopes = [*alchemy.derivatives.items(), ("one λ for all", alchemy.slope)]
    stdout.print()
    print_table(["dH/dλ", "kJ/mol"], [(name, f"{value:.4f}") for name, value in slopes])
    states = [
        asdict(each) if is_dataclass(each) else {"λ": each} for each in alchemy.window.foreign
    ]
    if states:
        rows = zip(states, alchemy.differences, strict=True)
        stdout.print()
        print_table(
            [f"ΔH to ({', '.join(states[0])})", "kJ/mol"],
            [
                (", ".join(f"{x:g}" for x in state.values()), f"{value:.4f}")
                for state, value in rows
            ],
        )


def _print_namd_columns(energies: "Energies") -> None:
    from jostle.output.namd.columns import log_columns

    tables = {f"NAMD's step {energies.step}": log_columns(energies.terms)}
    for groups, parts in _interactions(energies).items():
        tables[f"NAMD's {groups}"] = {
            name: value for name, value in log_columns(parts).items() if name in ("ELECT", "VDW")
        }
    for heading, columns in tables.items():
        stdout.print()
        print_table([heading, "kcal/mol"], [(k, f"{value:.4f}") for k, value in columns.items()])

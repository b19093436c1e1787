"""Input decks of other programs, turned into a system and its settings."""

from dataclasses import replace
from pathlib import Path

from jostle.decks.deck import Deck, Keyword
from jostle.decks.gromacs import SystemFiles, check_mdp, load_mdp
from jostle.decks.namd import check_configuration, load_configuration
from jostle.decks.review import Review
from jostle.formats.input_warnings import (
    check_warning_count,
    collect_warnings,
    limit_warnings,
    summarize_warning,
)
from jostle.formats.text import Paths, as_paths
from jostle.model.errors import InputError

__all__ = ["Deck", "Keyword", "Review", "check_deck", "is_mdp", "load_deck"]


def is_mdp(deck: str | Path) -> bool:
    """Say whether a deck is for GROMACS. Any other is a NAMD configuration."""
    return Path(deck).suffix.lower() == ".mdp"


def load_deck(
    deck: str | Path,
    topology: str | Path | None = None,
    coordinates: str | Path | None = None,
    *,
    parameters: Paths = (),
    reference: str | Path | None = None,
    index: str | Path | None = None,
    allow_exec: bool = False,
    single_point: bool = False,
    replica: tuple[int, int] = (0, 1),
    max_warnings: int = 0,
    working_directory: str | Path = ".",
) -> Deck:
    """Read a NAMD configuration, which names its own files, or an mdp file with the others.

    Args:
        parameters: the CHARMM parameter files for a psf `topology`.
        reference: the coordinates that an mdp's position restraints hold the atoms to.
        index: the index file that defines an mdp's groups.
        allow_exec: let a NAMD configuration run programs, write files and open sockets.
        single_point: read only what the first step's energy needs. Dynamics that cannot be
            followed are then left out instead of refused, so the result is not for running.
        replica: what a NAMD configuration gets from `myReplica` and `numReplicas`.
        max_warnings: how many probable mistakes in the input to allow, as `grompp -maxwarn` does.
        working_directory: where an mdp's `restraint.gro` and `residuetypes.dat` are looked for.
    """
    files = _system_files(deck, topology, coordinates, parameters, reference, index)
    with limit_warnings(max_warnings):
        if not is_mdp(deck):
            return load_configuration(
                Path(deck), allow_exec=allow_exec, single_point=single_point, replica=replica
            )
        if files is None:
            raise _missing_files(deck)
        files = replace(files, working_directory=Path(working_directory))
        return load_mdp(Path(deck), files, single_point=single_point)


def check_deck(
    deck: str | Path,
    topology: str | Path | None = None,
    coordinates: str | Path | None = None,
    *,
    parameters: Paths = (),
    reference: str | Path | None = None,
    index: str | Path | None = None,
    allow_exec: bool = False,
    max_warnings: int = 0,
) -> Review:
    """Say what would become of a deck, and list its faults in place of raising the first.

    The arguments are those of `load_deck`, but an mdp may come without its other files.
    """
    with collect_warnings() as warnings:
        try:
            files = _system_files(deck, topology, coordinates, parameters, reference, index)
            if is_mdp(deck):
                review = check_mdp(Path(deck), files)
            else:
                review = check_configuration(Path(deck), allow_exec=allow_exec)
        except InputError as error:
            review = Review(errors=[error])
    try:
        check_warning_count(warnings, max_warnings)
    except InputError as error:
        return replace(review, errors=[*review.errors, error])
    return replace(review, notes=[*review.notes, *map(summarize_warning, warnings)])


def _system_files(
    deck: str | Path,
    topology: str | Path | None,
    coordinates: str | Path | None,
    parameters: Paths,
    reference: str | Path | None,
    index: str | Path | None,
) -> SystemFiles | None:
    """Return the files that go with an mdp, or None if none is given."""
    if not parameters and all(p is None for p in (topology, coordinates, reference, index)):
        return None
    if not is_mdp(deck):
        raise InputError(
            "This is taken for a NAMD configuration, which names its own files.",
            "Leave out -p, -c, -r, -n and --parameters. A GROMACS deck's name ends in .mdp.",
            file=deck,
        )
    if topology is None or coordinates is None:
        raise _missing_files(deck)
    return SystemFiles(
        Path(topology),
        Path(coordinates),
        as_paths(parameters),
        None if reference is None else Path(reference),
        None if index is None else Path(index),
    )


def _missing_files(deck: str | Path) -> InputError:
    return InputError(
        "An mdp file needs a topology and coordinates.",
        "Name them, as in: -p topol.top -c conf.gro",
        file=deck,
    )

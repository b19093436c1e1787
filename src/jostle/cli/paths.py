"""Chooses the start of a run's output paths."""

import filecmp
import os
from pathlib import Path

from jostle.cli.messages import logger
from jostle.jobs.checkpoints import has_checkpoint
from jostle.model.errors import InputError
from jostle.output.files import get_alternative_path, is_one_of, require_writable


def output_prefix(given: str | None, deck: Path, decks_own: Path | None) -> str:
    """Return the start of every output's path: the one given, the deck's own, or its stem."""
    if not given:
        return deck.stem if decks_own is None else _if_writable(decks_own, deck.stem)
    if given.endswith(("/", os.sep)) or Path(given).name in ("", ".."):
        return str(Path(given) / deck.stem)
    return given


def refuse_repeated_segment(coordinates: Path, prefix: str) -> None:
    """Refuse `-c md.gro -o md` once a run has left its final coordinates in md.out.gro.

    mdrun replaces md.gro, so a loop of such commands means each to continue the one before.
    """
    start = Path(f"{prefix}.gro")
    end = get_alternative_path(start)
    if (
        is_one_of(start, [coordinates])
        and end.is_file()
        and end.stat().st_mtime_ns > start.stat().st_mtime_ns
        and not filecmp.cmp(start, end, shallow=False)
    ):
        raise InputError(
            f"An earlier run from these coordinates has ended in {end}, so this one would repeat "
            "the same segment.",
            f"To go on from its end, move {end} to {start}, or give --resume and a larger --steps. "
            f"To repeat it, remove {end}.",
            file=coordinates,
        )


def _if_writable(prefix: Path, otherwise: str) -> str:
    """Decks often name a folder on the machine that they were written for."""
    try:
        require_writable(Path(f"{prefix}.log"))
    except InputError:
        if has_checkpoint(str(prefix)):  # the disk may be full, and the run must not start again
            raise
        logger.warning(
            "The deck's outputs cannot be written to %s.*, so they go to %s.*.", prefix, otherwise
        )
        return otherwise
    return str(prefix)

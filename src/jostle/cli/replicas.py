"""Turns the options of `jostle run` into the members of an ensemble."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from jostle.cli.ensemble import Ensemble, EnsembleRun
from jostle.cli.job import Job
from jostle.cli.members import Member
from jostle.cli.messages import held_records, logger
from jostle.cli.paths import output_prefix
from jostle.decks import Deck, is_mdp
from jostle.jobs.controls import Controls
from jostle.jobs.windows import window_deck
from jostle.model.errors import InputError
from jostle.model.speakers import speaking_as
from jostle.replicas.decks import at_temperature, is_random, with_own_names, with_own_seeds

_MOST_REPLICAS = 10_000


@dataclass(frozen=True, kw_only=True)
class Choice:
    """What the command line asks for, beyond one run of one deck.

    Attributes:
        others: more decks, or the folders to run the deck in.
        interval: the steps between exchanges.
    """

    others: Sequence[Path]
    replicas: int | None
    temperatures: str | None
    interval: int | None
    at_once: int | None


def run_ensemble(job: Job, prefix: str | None, controls: Controls, choice: Choice) -> EnsembleRun:
    """Run every member that `choice` makes of a job."""
    ensemble = Ensemble(job, choice.at_once, choice.interval)
    if choice.others:
        several = ensemble.agree(lambda: _Several(job, prefix, choice))
        return ensemble.run(several.count, several.member, controls)
    copies = ensemble.agree(lambda: _Copies(job, prefix, choice))
    return ensemble.run(copies.count, copies.member, controls)


def read_temperatures(text: str) -> list[float]:
    """Read "300,310,325", or "300:400:8" for 8 in geometric progression."""
    try:
        if ":" in text:
            first, last, count = text.split(":")
            if not 2 <= int(count) <= _MOST_REPLICAS or min(float(first), float(last)) <= 0:
                raise ValueError
            ratio, gaps = float(last) / float(first), int(count) - 1
            found = [round(float(first) * ratio ** (n / gaps), 2) for n in range(gaps + 1)]
        else:
            found = [float(word) for word in text.split(",")]
        if not all(0 < each < math.inf for each in found):
            raise ValueError
    except ValueError:
        raise InputError(
            f"Cannot read --temperatures {text!r}.",
            "Write kelvins above 0, like 300,310,325, or 300:400:8 for eight from 300 to 400.",
        ) from None
    return found


class _Copies:
    """The replicas of one deck. An mdp is read once; a NAMD deck may ask which replica it is."""

    def __init__(self, job: Job, prefix: str | None, choice: Choice) -> None:
        self._job, self._prefix, self._exchanges = job, prefix, choice.interval is not None
        text, count = choice.temperatures, choice.replicas
        self._temperatures = [] if text is None else read_temperatures(text)
        if self._temperatures and count not in (None, len(self._temperatures)):
            raise InputError(
                f"There are {len(self._temperatures)} temperatures for {count} replicas.",
                "Leave out --replicas: there is one for each temperature.",
            )
        if count is not None and count > _MOST_REPLICAS:
            raise InputError(f"There may be at most {_MOST_REPLICAS:,} replicas.")
        with held_records() as self._early:
            self._shared = job.load() if is_mdp(job.deck) else None
        self._are_windows = not (count or self._temperatures)
        self.count = count or len(self._temperatures)
        if self._are_windows and self._shared is not None and self._exchanges:
            self.count = len(self._shared.windows)
        if self._are_windows and self.count < 2:
            raise InputError(
                f"{'--exchange-every' if self._exchanges else '--at-once'} needs several runs.",
                "Give --temperatures, several decks or folders, or "
                + ("an mdp with λ states." if self._exchanges else "--replicas."),
            )

    def member(self, number: int) -> Member:
        """Return a replica."""
        job, tag = replace(self._job, replica=(number, self.count)), f".{number:02}"
        with speaking_as(f"Replica {number}"), held_records() as early:
            deck = self._shared or job.load()
            stem = output_prefix(self._prefix, job.deck, deck.output.prefix)
            deck = with_own_names(self._varied(deck, number), tag)
        return Member(
            number=number,
            kind="replica",
            job=job,
            deck=deck,
            prefix=stem + tag,
            stem=stem,
            early=[*self._early, *early],
        )

    def _varied(self, deck: Deck, number: int) -> Deck:
        if self._are_windows:
            return window_deck(deck, number)
        deck = with_own_seeds(deck, number)
        if self._temperatures:
            return at_temperature(deck, self._temperatures[number])
        if number == 1 and self._shared is not None and not is_random(deck):
            logger.warning(
                "The deck draws no velocities and has no random coupling, so its replicas differ "
                "only by rounding."
            )
        return deck


class _Several:
    """Different decks, or one name in different folders, as with GROMACS's -multidir."""

    def __init__(self, job: Job, prefix: str | None, choice: Choice) -> None:
        if choice.replicas is not None or choice.temperatures is not None:
            raise InputError(
                "--replicas and --temperatures make copies of one deck, but there are several.",
                "Give one deck, or leave the option out.",
            )
        folders = [path for path in choice.others if path.is_dir()]
        for path in choice.others:
            if not path.exists():
                raise InputError("There is no such deck or folder.", file=path)
        if job.deck.is_dir() or 0 < len(folders) < len(choice.others):
            raise InputError(
                "Give several decks, or else a deck's name and then the folders that have it.",
                "For example: jostle run md.mdp -p topol.top -c conf.gro first second",
            )
        self._prefix, self._folders, self._exchanges = prefix, folders, choice.interval is not None
        self._jobs = [_in_folder(job, folder) for folder in folders] or [
            replace(job, deck=deck) for deck in (job.deck, *choice.others)
        ]
        self.count = len(self._jobs)

    def member(self, number: int) -> Member:
        """Return a run, with its deck read."""
        job, given = replace(self._jobs[number], replica=(number, self.count)), self._prefix
        with speaking_as(f"Run {number}"), held_records() as early:
            deck = job.load()
            if self._folders:
                given = _within(self._folders[number], given, deck)
            stem = prefix = output_prefix(given, job.deck, deck.output.prefix)
        if not self._folders and stem == given:
            tag = f".{number:02}"
            prefix, deck = stem + tag, with_own_names(deck, tag)
        if self._exchanges:  # such decks are often copies, with one seed
            deck = with_own_seeds(deck, number)
        return Member(
            number=number, kind="run", job=job, deck=deck, prefix=prefix, stem=stem, early=early
        )


def _in_folder(job: Job, folder: Path) -> Job:
    return replace(
        job,
        deck=folder / job.deck,
        topology=job.topology and folder / job.topology,
        coordinates=job.coordinates and folder / job.coordinates,
        parameters=[folder / path for path in job.parameters],
        reference=job.reference and folder / job.reference,
        index=job.index and folder / job.index,
        working_directory=folder,
    )


def _within(folder: Path, prefix: str | None, deck: Deck) -> str | None:
    """Return the prefix that a run in `folder` would have. A deck's own is there already."""
    if not prefix and deck.output.prefix is not None:
        return None
    return os.path.join(folder, prefix or "")  # noqa: PTH118  (a Path would drop the last slash)

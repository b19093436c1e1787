"""Translates NAMD's command-line options, and ends the ranks that have no work."""

import re
from collections.abc import Sequence

from jostle.cli.messages import logger
from jostle.model.errors import InputError
from jostle.model.launcher import launched_rank, run_alone

_TRANSLATED = {
    "p": "--threads",
    "ppn": "--threads",
    "devices": "--devices",
    "replicas": "--replicas",
}
_PINNING = "pin with taskset, srun or mpiexec"
# name: (whether it takes a value, why it is not needed)
_IGNORED = {
    "setcpuaffinity": (False, _PINNING),
    "pemap": (True, _PINNING),
    "commap": (True, _PINNING),
    "auto-provision": (False, "all cores are used by default"),
    "idlepoll": (False, "Jostle has no such setting"),
    "isomalloc_sync": (False, "Jostle has no such setting"),
    "ignoresharing": (False, "ranks may always share a GPU"),
    "local": (False, "there is no charmrun"),
}
_REMEDIES = {"stdout": "Leave it out: each run writes its own PREFIX.log."}


def without_namd_options(arguments: Sequence[str]) -> list[str]:
    """Turn NAMD's `+` options, wherever they stand, into Jostle's."""
    words, kept, added = list(arguments), list[str](), list[str]()
    while words and words[0] != "--":
        word = words.pop(0)
        found = re.fullmatch(r"\+\+?([A-Za-z][A-Za-z_-]*)([0-9]*)", word)
        if found is None or (kept and kept[-1] in ("-o", "--output")):
            kept.append(word)
            continue
        name, value = found[1].lower(), found[2]
        if name not in _TRANSLATED and name not in _IGNORED:
            remedy = _REMEDIES.get(name, "Leave it out. If it is a file, write ./ before it.")
            raise InputError(f"Jostle has no option {word}.", remedy)
        if not value and (name in _TRANSLATED or _IGNORED[name][0]):
            if not words:
                raise InputError(f"{word} needs a value.", "Write it like +p8 or +devices 0,2.")
            value = words.pop(0)
        if name in _TRANSLATED:
            added += [_TRANSLATED[name], value]
        elif launched_rank() == 0:
            logger.info("%s is ignored: %s.", word, _IGNORED[name][1])
    return [*kept, *added, *words]


def leave_to_first_rank() -> None:
    """End every rank but the first."""
    exit_unless_rank(0)


def exit_unless_rank(rank: int) -> None:
    """End every other rank, with a status that does not make the launcher kill this one."""
    if launched_rank() != rank:
        raise SystemExit(0)
    run_alone()

"""Decides which of the processes that a launcher has started run a command line."""

import hashlib
import io
import os
import re
import shlex
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any, NamedTuple

from jostle.cli.launch import exit_unless_rank, leave_to_first_rank, without_namd_options
from jostle.cli.messages import BAD_INPUT
from jostle.model.errors import DeviceError, InputError
from jostle.model.launcher import (
    OPENMP_BINDING_VARIABLES,
    RUN_ALONE_HINT,
    get_launched_count,
    run_alone,
)

# The commands that have work for every rank.
_PARALLEL_COMMANDS = ("run", "energy", "free-energy")
# These run on the first rank, if all ranks have the same command line.
_FIRST_RANK_COMMANDS = ("rerun", "demo")
# These can be repeated, and run on every rank. They leave MPI alone, since a launched script may
# run one beside a parallel command, and most launchers let each rank start MPI only once.
_REPEATABLE_COMMANDS = ("check", "plot")
# The ranks of one run may differ in these.
_HARDWARE_OPTION = re.compile(r"--(?:devices?|threads)(=.*)?")
# Of each input file. That is all of a deck, and the first atoms of a large system.
_HASHED_BYTES = 2**20


class _Task(NamedTuple):
    """What a rank has been told to do. `digests` are of the files that `arguments` name."""

    directory: str
    arguments: list[str]
    digests: dict[str, bytes]
    is_valid: bool


def prepare_command_line(program: Any, arguments: Sequence[str]) -> list[str]:
    """Return the arguments for Typer's `program`. A rank that has nothing to do exits."""
    for name in OPENMP_BINDING_VARIABLES:  # or importing MDTraj would pin the process to one core
        os.environ.pop(name, None)
    try:
        words = without_namd_options(arguments)
    except InputError:
        _select_ranks(program, arguments, is_translated=False)
        raise
    _select_ranks(program, words)
    return words


def _select_ranks(program: Any, words: Sequence[str], *, is_translated: bool = True) -> None:
    if get_launched_count() == 1:
        return
    command = next((word for word in words if word in program.commands), None)
    if command in _REPEATABLE_COMMANDS:
        run_alone()
    elif command in _PARALLEL_COMMANDS + _FIRST_RANK_COMMANDS:
        task = _describe_task(words, is_translated and _is_valid(program, words))
        _compare_with_other_ranks(task, command in _PARALLEL_COMMANDS)
    else:  # help, the version, `info`, or an unknown command
        leave_to_first_rank()


def _compare_with_other_ranks(task: _Task, is_parallel: bool) -> None:
    from jostle.backends.ranks import mpi, world

    try:
        ranks = world()
    except DeviceError:
        if is_parallel and task.is_valid:
            raise
        ranks = None
    if ranks is None:
        run_alone()
        return
    tasks = ranks.allgather(task)
    differences = [_find_difference(tasks[0], other, rank) for rank, other in enumerate(tasks)]
    if any(differences):
        if ranks.rank and not differences[ranks.rank]:
            raise SystemExit(BAD_INPUT)
        raise InputError(
            f"The ranks of one run need the same input, but "
            f"{differences[ranks.rank] or next(filter(None, differences))}.",
            f"{RUN_ALONE_HINT} Or give one command all the decks or directories.",
        )
    invalid_ranks = [rank for rank, other in enumerate(tasks) if not other.is_valid]
    if invalid_ranks or not is_parallel:
        mpi().Finalize()  # or idle ranks would spin in it until the last has finished
        exit_unless_rank(min(invalid_ranks, default=0))


def _describe_task(words: Sequence[str], is_valid: bool) -> _Task:
    arguments, remaining = [], iter(words)
    for word in remaining:
        if not (option := _HARDWARE_OPTION.fullmatch(word)):
            arguments.append(word)
        elif option[1] is None:
            next(remaining, None)
    digests = {}
    for word in arguments[1:]:
        path = Path(word.partition("=")[2] if word.startswith("--") else word)
        with suppress(OSError):
            if path.is_file():
                with path.open("rb") as file:
                    digests[str(path)] = hashlib.sha256(file.read(_HASHED_BYTES)).digest()
    return _Task(str(Path.cwd()), arguments, digests, is_valid)


def _is_valid(program: Any, words: Sequence[str]) -> bool:
    """Say whether the command would start, rather than print its help or a usage error."""
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            program.commands[words[0]].make_context(words[0], list(words[1:]))
    except Exception:
        return False
    return True


def _find_difference(first: _Task, other: _Task, rank: int) -> str | None:
    if other.arguments != first.arguments:
        return (
            f"rank 0 has `{shlex.join(first.arguments)}` "
            f"and rank {rank} has `{shlex.join(other.arguments)}`"
        )
    if other.directory != first.directory:
        return f"rank 0 is in {first.directory} and rank {rank} is in {other.directory}"
    for name, digest in other.digests.items():  # only the first rank needs to have a file
        if first.digests.get(name) != digest:
            return f"{name} differs between the nodes of ranks 0 and {rank}"
    return None

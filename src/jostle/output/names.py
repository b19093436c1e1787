"""Chooses the paths of a run's output files."""

import logging
import os
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from jostle.formats.checkpoint import previous_path
from jostle.formats.namd_state import STATE_ENDINGS
from jostle.model.errors import InputError
from jostle.output.files import (
    find_redirection,
    get_alternative_path,
    old_version,
    output_path,
    require_writable,
)
from jostle.output.plan import OutputPlan
from jostle.output.resumable import Streams

_log = logging.getLogger("jostle")


def find_log_redirection(path: Path) -> int | None:
    """Return the descriptor of the standard stream that ends in `path`, if one does.

    Behind `tee`, `mpiexec` or `srun`, standard output is a pipe and another process writes `path`.
    """
    if (descriptor := find_redirection(path)) or not path.is_file():
        return descriptor
    with suppress(OSError):
        if stat.S_IFMT(os.fstat(1).st_mode) in (stat.S_IFIFO, stat.S_IFSOCK):
            return 1 if _has_other_writer(path) else None
    return None


def _has_other_writer(path: Path) -> bool:
    target, own_pid = path.resolve(), str(os.getpid())
    for link in Path("/proc").glob("[0-9]*/fd/*"):
        with suppress(OSError):  # the descriptor may have been closed meanwhile
            is_match = link.parts[2] != own_pid and link.readlink() == target
            if is_match and link.lstat().st_mode & stat.S_IWUSR:
                return True
    return False


def check_output_paths(plan: OutputPlan, default_prefix: str) -> None:
    """Refuse the paths that a run with no `-o` would refuse, even in a writable directory."""
    prefix = str(plan.prefix or default_prefix)
    streams = _list_streams(plan, minimizing=False)
    paths = [named or Path(prefix + suffix) for suffix, named in streams.items()]
    for path in filter(os.path.isdir, paths):
        require_writable(path)
    restart_prefix = plan.restart_prefix or Path(f"{prefix}.restart")
    _require_distinct(paths, prefix, restart_prefix if plan.restart_interval else None)


def _list_streams(plan: OutputPlan, *, minimizing: bool) -> dict[str, Path | None]:
    """Return the default suffix of each stream of a stage, with any path that the deck gives it."""
    # suffix: (whether the file is written, the path that the deck gives it)
    files: dict[str, tuple[object, Path | None]] = {".log": (True, None), ".csv": (True, None)}
    if plan.style == "namd":
        files |= {
            ".dcd": (plan.position_interval, plan.position_path),
            ".veldcd": (plan.velocity_interval, plan.velocity_path),
            ".forcedcd": (plan.force_interval, plan.force_path),
            ".xst": (plan.cell_interval, plan.cell_path),
        }
        if plan.window is not None:
            files[plan.window.ending] = (plan.window.interval, plan.window.path)
    else:
        has_dhdl = plan.lambdas is not None and plan.dhdl.interval and not minimizing
        has_trr = plan.position_interval or plan.velocity_interval or plan.force_interval
        files |= {
            ".edr": (True, None),
            ".dhdl.xvg": (has_dhdl, None),
            ".xtc": (plan.compressed_interval, None),
            ".trr": (has_trr, None),
        }
    return {suffix: named for suffix, (is_written, named) in files.items() if is_written}


def _require_distinct(streams: Iterable[Path], prefix: str, restart_prefix: Path | None) -> None:
    """Refuse a stream that has the path of another stream, a state file or a checkpoint."""
    checkpoint = Path(f"{prefix}.checkpoint")
    paths = [checkpoint, previous_path(checkpoint)]
    paths += [Path(prefix + ending) for ending in STATE_ENDINGS]
    if restart_prefix is not None:
        restarts = [Path(f"{restart_prefix}{ending}") for ending in STATE_ENDINGS]
        paths += [*restarts, *map(old_version, restarts)]
    used_paths = set(map(os.path.realpath, paths))
    for path in streams:
        if (resolved := os.path.realpath(path)) in used_paths and not path.is_char_device():
            raise InputError("Two outputs have this name.", "Give each its own.", file=path)
        used_paths.add(resolved)


class OutputNames:
    """The paths for one prefix. Each is chosen once, so that any note about it is given once."""

    def __init__(self, prefix: str, inputs: Sequence[Path | None], streams: Streams) -> None:
        self._prefix, self._inputs, self._streams = prefix, inputs, streams
        self._paths: dict[tuple[str, Path | None], Path] = {}

    def get_stream_paths(self, plan: OutputPlan, *, minimizing: bool) -> dict[str, Path]:
        """Return the path of each stream of a stage, by the suffix of its default name."""
        streams = _list_streams(plan, minimizing=minimizing)
        paths = {suffix: self._get_path(plan, suffix, named) for suffix, named in streams.items()}
        _require_distinct(paths.values(), self._prefix, self.get_restart_prefix(plan))
        return paths

    def get_restart_prefix(self, plan: OutputPlan) -> Path | None:
        """Return the start of the paths of the restart files, if the plan has any."""
        if not plan.restart_interval:
            return None
        key = ".restart", plan.restart_prefix
        if key not in self._paths:
            self._paths[key] = self._relocate_path(plan, *key)
        return self._paths[key]

    def _get_path(self, plan: OutputPlan, suffix: str, named: Path | None) -> Path:
        if (suffix, named) not in self._paths:
            path = self._relocate_path(plan, suffix, named)
            self._paths[suffix, named] = self._avoid_conflicts(path, is_log=suffix == ".log")
        return self._paths[suffix, named]

    def _avoid_conflicts(self, path: Path, *, is_log: bool) -> Path:
        """Return `path`, or its alternative if it is an input or a standard stream.

        A resumed run keeps its earlier choice. Only its log moves, if the shell has taken that.
        """
        streams, alternative = self._streams, get_alternative_path(path)
        if streams.has_mark(alternative) and not streams.has_mark(path):
            return alternative
        if is_log and find_log_redirection(path):
            _log.info(
                "Standard output or error goes to %s, so the run's log is %s.", path, alternative
            )
            streams.drop_mark(path)
            path = alternative
        if streams.has_mark(path):
            return path
        return output_path(str(path).removesuffix(path.suffix), path.suffix, self._inputs)

    def _relocate_path(self, plan: OutputPlan, suffix: str, named: Path | None) -> Path:
        """Return the path that the deck gives, which moves if its prefix has been replaced."""
        own, prefix = plan.prefix, Path(self._prefix)
        if named is None:
            return Path(self._prefix + suffix)
        if own is not None and os.path.realpath(own) != os.path.realpath(prefix):
            if named.name.startswith(own.name):
                return prefix.with_name(prefix.name + named.name.removeprefix(own.name))
            return prefix.with_name(named.name)
        try:
            require_writable(Path(f"{named}{suffix}"))
        except InputError:
            moved = prefix.with_name(named.name or prefix.name + suffix)
            _log.warning("%s cannot be written, so that output goes to %s.", named, moved)
            return moved
        return named

"""What all output files share: early checks, backups and errors that name the file."""

import itertools
import logging
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from jostle.formats.disk import sync_folder
from jostle.model.errors import InputError

_log = logging.getLogger("jostle")


def require_writable(path: Path) -> None:
    """Refuse a path at which no file can be made, without touching anything that is there."""
    try:
        with suppress(FileNotFoundError, NotADirectoryError):
            path.lstat()  # raises for a name that is too long
        if path.is_dir():
            raise InputError("This is a folder, so it cannot be written.", file=path)
        if not path.parent.is_dir():
            raise InputError(
                f"There is no folder {path.parent}.", "Make it, or write elsewhere.", file=path
            )
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise InputError(
            f"Cannot write here: {error.strerror}.", "Choose another place.", file=path
        ) from error


def is_one_of(path: Path, others: Iterable[Path | None]) -> bool:
    """Say whether `path` is the same file as any of `others`, under whatever name."""
    files = [other for other in others if other is not None and other.exists()]
    # Before Python 3.14, Path.exists raises for a name that is too long.
    return os.path.exists(path) and any(map(path.samefile, files))  # noqa: PTH110


def list_existing(paths: Iterable[Path]) -> list[Path]:
    """Return those of a run's outputs that exist, and warn of the others."""
    existing = {path: path.exists() for path in paths}
    if missing := [str(path) for path, exists in existing.items() if not exists]:
        _log.warning("These outputs of the run are missing: %s.", ", ".join(missing))
    return [path for path, exists in existing.items() if exists]


def find_redirection(path: Path) -> int | None:
    """Return the descriptor of standard output or standard error, if it writes to `path`."""
    for descriptor in (1, 2):
        with suppress(OSError):
            if path.is_file() and os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


def get_alternative_path(path: Path) -> Path:
    """Return `md.out.gro` for `md.gro`."""
    return path.with_stem(f"{path.stem}.out")


def output_path(prefix: str, ending: str, inputs: Sequence[Path | None]) -> Path:
    """Return a writable `prefix + ending`, with `.out` put in if that is an input or stdout."""
    return output_paths(prefix, [ending], inputs)[0]


def output_paths(prefix: str, endings: Sequence[str], inputs: Sequence[Path | None]) -> list[Path]:
    """Do as `output_path` does, for files that must keep one stem."""
    paths = first_choices = [Path(prefix + ending) for ending in endings]
    while any(is_one_of(path, inputs) or find_redirection(path) for path in paths):
        paths = [get_alternative_path(path) for path in paths]
    for path, first_choice in zip(paths, first_choices, strict=True):
        require_writable(path)
        if is_one_of(first_choice, inputs):
            _log.info("%s is an input, so the output of that name goes to %s.", first_choice, path)
        elif find_redirection(first_choice):
            _log.info(
                "The shell writes to %s, so the output of that name goes to %s.", first_choice, path
            )
    return paths


def back_up(path: Path) -> Path | None:
    """Move an existing `run.log` to the first free `run.backupN.log`, and return that path."""
    if not path.is_file():
        return None
    names = (path.with_stem(f"{path.stem}.backup{number}") for number in itertools.count(1))
    backup = next(name for name in names if not os.path.lexists(name))
    path.rename(backup)
    _log.info("Moved the existing %s to %s.", path, backup.name)
    return backup


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Add `path` to an OSError that names no file, such as that of a full disk."""
    try:
        yield
    except OSError as error:
        if error.filename is None:
            error.filename = str(path)
        raise


def old_version(path: Path) -> Path:
    """Return the name under which `replace_files` keeps a file that it rotates."""
    return path.with_name(f"{path.name}.old")


def replace_files(contents: Mapping[Path, bytes], *, rotate: bool = False) -> None:
    """Write files so that none is ever seen in part, and none changes unless all can be written.

    Existing ones are backed up, or with `rotate` replace their own old versions.
    """
    drafts = {path: path.with_name(f".{path.name}.partial") for path in contents}
    try:
        for path, draft in drafts.items():
            with naming(path), draft.open("wb") as file:
                file.write(contents[path])
                file.flush()
                os.fsync(file.fileno())
        # All the old files go before any new one comes, so that no set is ever a mixture.
        for path in filter(Path.is_file, contents):
            if rotate:
                path.replace(old_version(path))
            else:
                back_up(path)
        for path, draft in drafts.items():
            draft.replace(path)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
    for folder in {path.parent for path in contents}:
        sync_folder(folder)

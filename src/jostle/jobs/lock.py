"""Keeps two runs from writing to one file. The system drops the locks of a killed process."""

import fcntl
import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from jostle.model.errors import InputError
from jostle.output.files import require_writable

_log = logging.getLogger("jostle")


class FileLocks:
    """Exclusive locks, each on a lock file that is removed when it is released.

    `filelock` does not suit: where `flock` is not implemented, it takes the existence of the file
    for the lock, so a job that was killed on another host would block every later one.
    """

    def __init__(self) -> None:
        self._files: dict[Path, BinaryIO] = {}
        self._has_warned = False

    def acquire(self, lock_path: Path, subject: str, remedy: str) -> None:
        """Lock `lock_path`, or raise InputError if another run is writing to `subject`."""
        while lock_path not in self._files:
            require_writable(lock_path)
            with ExitStack() as stack:
                file = stack.enter_context(lock_path.open("ab"))
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    raise InputError(f"Another run is writing to {subject}.", remedy) from None
                except OSError as error:
                    self._warn_once(subject, error)
                if _is_open_at(file, lock_path):  # or else its last holder has just removed it
                    self._files[lock_path] = file
                    stack.pop_all()

    def hold_outputs(self, paths: Iterable[Path]) -> None:
        """Lock the outputs at `paths`, each through .NAME.lock, and release all other locks."""
        files = (path for path in paths if not path.is_char_device())
        outputs = {path.parent.resolve() / f".{path.name}.lock": path for path in files}
        for lock_path, path in outputs.items():
            self.acquire(lock_path, str(path), "Let it end, or give this output another name.")
        for lock_path in self._files.keys() - outputs.keys():
            with suppress(OSError), self._files.pop(lock_path) as file:
                if _is_open_at(file, lock_path):  # another file there is another run's
                    lock_path.unlink()

    def close(self) -> None:
        """Release all locks."""
        self.hold_outputs(())

    def _warn_once(self, subject: str, error: OSError) -> None:
        if not self._has_warned:
            _log.warning("Cannot lock %s (%s). Let no other run write to it.", subject, error)
        self._has_warned = True


def _is_open_at(file: BinaryIO, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except FileNotFoundError:
        return False


@contextmanager
def hold_prefix(prefix: str) -> Iterator[None]:
    """Lock PREFIX.lock, which covers the checkpoints."""
    with closing(FileLocks()) as locks:
        remedy = "Let it end, or give another prefix with -o."
        locks.acquire(Path(f"{prefix}.lock"), f"{prefix}.*", remedy)
        yield

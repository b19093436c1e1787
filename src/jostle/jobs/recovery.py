"""Saves the files and the state of a run whose output directory has failed it."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from jostle.model.errors import explain
from jostle.output.files import back_up
from jostle.output.resumable import ResumableStream


class Recovery:
    """Writes files wherever that is possible, and says where in notes on the run's `error`."""

    def __init__(self, error: BaseException) -> None:
        self._error = error
        self._temporary_directory: Path | None = None

    def restore_stream(self, stream: ResumableStream) -> None:
        """Copy a file that was removed or replaced, from the descriptor that is still open."""
        is_free = not os.path.lexists(stream.path)
        if self.write(stream.path, stream.copy_to if is_free else None, stream.copy_to):
            self._error.add_note(f"{stream.path} has been restored.")

    def write(
        self,
        path: Path,
        write_in_place: Callable[[Path], None] | None,
        write_elsewhere: Callable[[Path], None],
    ) -> bool:
        """Write a file at `path`, or else as NAME.recovered.SUFFIX. Return whether it is at `path`.

        The alternatives are its own directory, the working directory and a temporary one.
        """
        reason = "another file is there."
        if write_in_place is not None:
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                write_in_place(path)
                return True
            except OSError as error:
                reason = f"{error.strerror or explain(error)}."
        self._error.add_note(f"{path} could not be written: {reason}")
        for directory in self._list_directories(path):
            alternative = directory / f"{path.stem}.recovered{path.suffix}"
            with suppress(OSError):
                back_up(alternative)
                write_elsewhere(alternative)
                self._error.add_note(f"It is saved as {alternative}. To resume, move it to {path}.")
                break
        if self._temporary_directory is not None:
            with suppress(OSError):
                self._temporary_directory.rmdir()  # succeeds only if it is empty
                self._temporary_directory = None
        return False

    def _list_directories(self, path: Path) -> Iterator[Path]:
        yield from dict.fromkeys([path.parent, Path()])
        with suppress(OSError):
            if self._temporary_directory is None:
                self._temporary_directory = Path(tempfile.mkdtemp(prefix="jostle-recovered-"))
            yield self._temporary_directory

"""The bases of the reporters that own files."""

from abc import ABC, abstractmethod
from contextlib import nullcontext, suppress
from os import PathLike
from pathlib import Path
from types import TracebackType
from typing import Self

from jostle.model.reporter import Reporter
from jostle.output.stream import RunPath, Stream


class ClosingReporter(Reporter, ABC):
    """A reporter that is closed at the end of a `with` block."""

    _close_errors: tuple[type[Exception], ...] = (OSError,)

    @abstractmethod
    def close(self) -> None:
        """Finish the files."""

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        # A failure to close must not hide the error that ended the run.
        with nullcontext() if error is None else suppress(*self._close_errors):
            self.close()


class FileReporter(ClosingReporter):
    """A reporter that owns a file, and a context manager that closes it.

    The file is new, unless its path is a `RunPath`. Then it may be continued from a checkpoint, so
    whatever a writer must remember from one record to the next belongs in `stream.notes`.
    """

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path)
        self._open = path.streams.open if isinstance(path, RunPath) else Stream
        self.stream = self._open(self.path)

    def close(self) -> None:
        """Finish the file."""
        self.stream.close()

    def _write_text(self, text: str) -> None:
        self.stream.append(text.encode(errors="backslashreplace"))

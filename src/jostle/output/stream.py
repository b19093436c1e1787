"""Files that grow by whole records."""

import errno
import os
import stat
import threading
from contextlib import suppress
from dataclasses import dataclass
from io import FileIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jostle.output.files import back_up, naming, require_writable

if TYPE_CHECKING:
    from jostle.output.resumable import Streams


class Stream:
    """A new file with no buffer. An existing one is backed up.

    Attributes:
        size: the length of the file, in bytes.
        notes: what the file's writer must remember in order to go on, fit for JSON.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.size = path, 0
        self.notes: dict[str, Any] = {}
        self._lock = threading.RLock()
        self._last_nonzero_offset: int | None = None
        require_writable(path)
        self._file = self._open_file()
        self._is_regular = stat.S_ISREG(os.fstat(self._file.fileno()).st_mode)

    def append(self, record: bytes, *, head: bytes = b"") -> None:
        """Add a record, or none of it. Then replace the file's `head`, which keeps its length."""
        with self._lock:
            self._require_linked()
            self._write_record(record, head)
            self.size = max(self.size, len(head)) + len(record)

    def close(self) -> None:
        """Close the file. Raise OSError if it has been removed, since its records are then lost."""
        if not self._file.closed:
            with naming(self.path), self._file:
                self._require_linked()

    def _require_linked(self) -> None:
        if self._is_regular and os.fstat(self._file.fileno()).st_nlink == 0:
            raise self._make_error("was removed")

    def _open_file(self) -> FileIO:
        back_up(self.path)
        return self.path.open("w+b", buffering=0)

    def _write_record(self, record: bytes, head: bytes) -> None:
        with naming(self.path):
            # A write beyond the end would fill the gap with zeros, and so hide the truncation.
            if self._is_regular and (length := self._file.seek(0, os.SEEK_END)) < self.size:
                raise self._make_error(f"was truncated from {self.size:,} to {length:,} bytes")
            offset = max(self.size, len(head))
            try:
                self._write_at(offset, record)
                self._write_at(0, head)
            except OSError:
                with suppress(OSError):
                    self._file.truncate(self.size)
                raise
            # A truncation between the test and the write has left zeros where there were none.
            probe = self._last_nonzero_offset
            if probe is not None and os.pread(self._file.fileno(), 1, probe) in (b"", b"\0"):
                raise self._make_error("was truncated")
            if self._is_regular and (length := len(record.rstrip(b"\0"))):
                self._last_nonzero_offset = offset + length - 1

    def _write_at(self, offset: int, content: bytes) -> None:
        rest = memoryview(content)
        while rest:
            written = os.pwrite(self._file.fileno(), rest, offset)
            rest, offset = rest[written:], offset + written

    def _make_error(self, change: str) -> OSError:
        return OSError(errno.EIO, f"This output file {change} while it was open", str(self.path))


@dataclass(frozen=True)
class RunPath:
    """The path of one of a run's files. A writer that is given it may continue an old file."""

    path: Path
    streams: "Streams"

    def __fspath__(self) -> str:
        return str(self.path)

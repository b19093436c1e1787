"""The streams of a deck's run, which a checkpoint describes and a resumed run continues."""

import base64
import copy
import logging
import os
import shutil
import zlib
from collections.abc import Collection, Mapping
from contextlib import suppress
from io import FileIO
from pathlib import Path
from typing import Any

from jostle.formats.disk import sync_folder
from jostle.model.errors import InputError
from jostle.output.files import naming
from jostle.output.stream import Stream

_log = logging.getLogger("jostle")

_CHUNK_BYTES = 1 << 22
_REMEDY = (
    "Put back the file that the run wrote. To go on without its earlier records, add "
    "--recreate-outputs."
)


class ChangedOutputError(InputError):
    """An output file does not match its mark."""


class ResumableStream(Stream):
    """A stream that continues from a `mark`, and that leaves the file as it is until `cut`.

    After a failed write, the records are kept in memory and become part of the next mark. So a
    checkpoint of the current step is complete, even though the file is not.

    Attributes:
        failure: the first error in writing, or the change that `verify` has found.
        is_displaced: whether `path` has ceased to name the open file.
        allows_appends: whether text that another process appends becomes part of the stream.
        mirror_descriptor: a file descriptor that gets a copy of each record.
    """

    def __init__(self, path: Path, mark: Mapping[str, Any] | None = None) -> None:
        self._initial_mark = mark
        self._head = bytes.fromhex(mark["head"]) if mark else b""
        self._checksum: int = mark["crc32"] if mark else 0
        self._unwritten = bytearray(base64.b64decode(mark.get("unwritten", "")) if mark else b"")
        self.failure: OSError | None = None
        self.is_displaced, self._is_verified = False, True
        self.allows_appends = False
        self.mirror_descriptor: int | None = None
        super().__init__(path)
        if mark:
            self.size, self.notes = mark["size"], copy.deepcopy(mark["notes"])

    def append(self, record: bytes, *, head: bytes = b"") -> None:
        with self._lock:
            if self.failure is None:
                try:
                    self._absorb_appends()
                    self._write_record(record, head)
                except OSError as error:
                    self.failure = error
            if self.failure is not None:
                self._unwritten += record
            self.size, self._head = max(self.size, len(head)) + len(record), head
            self._checksum = zlib.crc32(record, self._checksum)
            if self.mirror_descriptor is not None:
                with suppress(OSError):
                    os.write(self.mirror_descriptor, record)

    def cut(self) -> None:
        """Drop whatever was written after the mark, and write the records that the file lacks."""
        with self._lock, naming(self.path):
            is_longer = os.fstat(self._file.fileno()).st_size > self.size
            if self.failure is None and (is_longer or self._unwritten):
                self._write_at(self.size - len(self._unwritten), bytes(self._unwritten))
                self._write_at(0, self._head)
                self._file.truncate(self.size)
                self._unwritten.clear()

    def verify(self) -> None:
        """Set `failure` if the file has been removed, replaced or resized."""
        with self._lock:
            if (change := self._find_change()) is not None and self.failure is None:
                self.failure = self._make_error(change)

    def accept_changes(self) -> None:
        """Stop verifying the file if it has just been removed, replaced or resized on purpose."""
        with self._lock:
            if self._find_change() is not None:
                self.is_displaced, self._is_verified = False, False

    def mark(self) -> dict[str, Any]:
        """Put the file on the disk, and describe it as it now is."""
        with self._lock, naming(self.path):
            self.verify()
            if self._is_regular and not self.is_displaced:
                self._absorb_appends()
                os.fsync(self._file.fileno())
            return {
                "size": self.size,
                "head": self._head.hex(),
                "crc32": self._checksum,
                "notes": copy.deepcopy(self.notes),
                "unwritten": base64.b64encode(self._unwritten).decode(),
            }

    def copy_to(self, path: Path) -> None:
        """Copy the open file to the new `path`, and append to the copy from here on."""
        with self._lock, naming(path), path.open("xb") as target:
            try:
                self._file.seek(0)
                shutil.copyfileobj(self._file, target)
                target.flush()
                os.fsync(target.fileno())
            except OSError:
                path.unlink()
                raise
            self.release()
            self._file, self.failure = path.open("r+b", buffering=0), None
            self.is_displaced, self._is_verified = False, False
        self.cut()

    def close(self) -> None:
        """Leave the file open for the run's last checks, after which `release` closes it."""

    def release(self) -> None:
        """Close the file."""
        with naming(self.path):
            self._file.close()

    def _open_file(self) -> FileIO:
        if self._initial_mark is None:
            return super()._open_file()
        self._require_marked_content(self._initial_mark["size"] - len(self._unwritten))
        return self.path.open("r+b", buffering=0)

    def _find_change(self) -> str | None:
        if not (self._is_verified and self._is_regular):
            return None
        try:
            status = self.path.stat()
            self.is_displaced = not os.path.samestat(status, os.fstat(self._file.fileno()))
        except OSError:
            self.is_displaced = True
            return "was removed or renamed"
        if self.is_displaced:
            return "was replaced"
        if status.st_size < self.size or (status.st_size > self.size and not self.allows_appends):
            return f"was resized from {self.size:,} to {status.st_size:,} bytes"
        return None

    def _absorb_appends(self) -> None:
        if self.allows_appends and self._is_regular and self.failure is None:
            self._file.seek(self.size)
            appended = self._file.readall()
            self.size += len(appended)
            self._checksum = zlib.crc32(appended, self._checksum)

    def _require_marked_content(self, written_size: int) -> None:
        if self.path.is_char_device():  # a link to /dev/null
            return
        if not self.path.is_file():
            raise self._make_refusal("is missing")
        found_size, head_size = self.path.stat().st_size, len(self._head)
        if found_size < written_size and not (self._unwritten and written_size == head_size):
            raise self._make_refusal(
                f"has {found_size:,} bytes, but had {written_size:,} at the checkpoint"
            )
        checksum = 0
        with self.path.open("rb") as file:
            file.seek(head_size)
            for start in range(head_size, written_size, _CHUNK_BYTES):
                checksum = zlib.crc32(file.read(min(_CHUNK_BYTES, written_size - start)), checksum)
        if zlib.crc32(self._unwritten, checksum) != self._checksum:
            raise self._make_refusal("has been changed since the checkpoint")

    def _make_refusal(self, fault: str) -> ChangedOutputError:
        return ChangedOutputError(f"This output file {fault}.", _REMEDY, file=self.path)


class Streams:
    """A run's streams. Marks name them relative to `directory`, so that a run may be moved.

    Args:
        recreate: start a file again if it does not match its mark, instead of refusing.

    Attributes:
        expendable_paths: the files that are recreated in any case.
    """

    def __init__(
        self, directory: Path, marks: Mapping[str, Mapping[str, Any]], *, recreate: bool = False
    ) -> None:
        self._directory, self._recreate = directory, recreate
        self._closed = dict(marks)
        self._open: dict[str, ResumableStream] = {}
        self.expendable_paths: set[Path] = set()

    @property
    def paths(self) -> list[Path]:
        """The files, closed or open."""
        closed = [Path(os.path.normpath(self._directory / name)) for name in self._closed]
        return closed + [stream.path for stream in self._open.values()]

    @property
    def open_streams(self) -> list[ResumableStream]:
        """The streams that are being written."""
        return list(self._open.values())

    def get_name(self, path: Path) -> str:
        """Return the key of `path` in a mark."""
        return os.path.relpath(path, self._directory)

    def has_mark(self, path: Path) -> bool:
        """Return whether the run has written `path` and is not writing it."""
        return self.get_name(path) in self._closed

    def drop_mark(self, path: Path) -> None:
        """Stop counting `path` among the run's files."""
        self._closed.pop(self.get_name(path), None)

    def open(self, path: Path, mark: Mapping[str, Any] | None = None) -> ResumableStream:
        """Return the stream at `path`, which goes on from its own mark or else from `mark`."""
        name = self.get_name(path)
        if name not in self._open:
            try:
                self._open[name] = ResumableStream(path, self._closed.get(name, mark))
            except ChangedOutputError as error:
                if not (self._recreate or path in self.expendable_paths):
                    raise
                _log.warning("%s: %s It starts again at the current step.", path, error.cause)
                self._open[name] = ResumableStream(path)
            self._closed.pop(name, None)
        return self._open[name]

    def keep(self, streams: Collection[Stream]) -> None:
        """Cut all streams back to their marks, and close those that are not in `streams`."""
        for name, stream in list(self._open.items()):
            stream.cut()
            if stream not in streams:
                mark = stream.mark()
                if stream.failure is None:  # or else it stays, for `verify` to report
                    self._closed[name] = mark
                    self._open.pop(name).release()

    def verify(self) -> None:
        """Look at each open file; see `ResumableStream.verify`."""
        for stream in self.open_streams:
            stream.verify()

    def raise_failure(self) -> None:
        """Raise the first `failure` of any stream."""
        for stream in self.open_streams:
            if stream.failure is not None:
                raise stream.failure

    def mark(self) -> dict[str, Mapping[str, Any]]:
        """Put the files on the disk, and describe each."""
        marks = self._closed | {name: stream.mark() for name, stream in self._open.items()}
        for directory in {stream.path.parent for stream in self._open.values()}:
            sync_folder(directory)
        return marks

    def close(self) -> None:
        """Close the files."""
        for stream in self._open.values():
            stream.release()

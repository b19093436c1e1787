"""Makes new file names survive a power cut."""

import os
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO


def sync_folder(folder: Path) -> None:
    """Put a folder's list of names on the disk, where the file system allows it."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def read_exactly(file: BinaryIO, size: int) -> bytes:
    """Read `size` bytes, a number that may come from a damaged file, or raise EOFError."""
    if size < 0:
        raise ValueError("a length is negative")
    if size > os.fstat(file.fileno()).st_size - file.tell():
        raise EOFError
    return file.read(size)

"""Reading text files and the numbers in them, with errors that name the place."""

import codecs
import math
import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from jostle.model import limits
from jostle.model.errors import InputError

# One path, or any number.
Paths = str | Path | Iterable[str | Path]

_INTEGER = re.compile(r"[+-]?[0-9]{1,18}")
SAMPLE_BYTES = 4096
# The pattern of a title, and then a line that starts with the number of atoms.
TITLE_AND_COUNT = rb".*\n[ \t]*\d.*\n"


@dataclass(frozen=True, slots=True)
class Place:
    """A line of a file, counted from 1, or the whole file."""

    file: Path
    line: int | None = None

    def __str__(self) -> str:
        return str(self.file) if self.line is None else f"{self.file}:{self.line}"

    def error(self, cause: str, remedy: str | None = None) -> InputError:
        """Return an error that points here."""
        return InputError(cause, remedy, file=self.file, line=self.line)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Point an error that is raised within at this place, unless it has a place already."""
        try:
            yield
        except InputError as error:
            if error.file is not None:
                raise
            raise self.error(error.cause, error.remedy) from None

    def check(self, limit: limits.Limit, count: int) -> int:
        """Return a count that is given here, or refuse it if it is over its limit."""
        if count > limit.most:
            with self.blamed():
                raise limit.error(count)
        return count

    def number(self, word: str, meaning: str) -> float:
        """Read a finite number. `meaning` says what it is, for the error."""
        try:
            value = float(word)
        except ValueError:
            value = math.nan
        if not math.isfinite(value) or "_" in word:
            hint = "Write decimals with a point." if "," in word else None
            raise self.error(f"Expected a number for {meaning}, not {quoted(word)}.", hint)
        return value

    def integer(self, word: str, meaning: str) -> int:
        """Read a whole number. `meaning` says what it is, for the error."""
        if not is_integer(word):
            raise self.error(f"Expected a whole number for {meaning}, not {quoted(word)}.")
        return int(word)


def as_paths(paths: Paths) -> list[Path]:
    """Return a list of paths, though only one is given."""
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))


def is_integer(word: str) -> bool:
    """Say whether `word` is a whole number in decimal digits that fits 64 bits."""
    return _INTEGER.fullmatch(word) is not None


def quoted(text: str) -> str:
    """Quote a piece of input for a message, cut to a readable length."""
    return repr(text if len(text) <= 80 else text[:77] + "...")


def decode(raw: bytes) -> str:
    """Decode UTF-8. Any other byte, as in a Latin-1 comment, becomes a surrogate escape."""
    return raw.decode(encoding="utf-8-sig", errors="surrogateescape")


def file_size(path: Path) -> int:
    """Return a file's size. Refuse a pipe or a device, which might never end or never answer."""
    with _reading(path):
        status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe, a socket or a device"
        raise Place(path).error(f"The file cannot be read: it is {kind}.", "Give an ordinary file.")
    return status.st_size


def read_bytes(path: Path, most: int | None = None) -> bytes:
    """Return a file's contents, or `most` bytes from its start."""
    size = file_size(path)
    if most is None:
        Place(path).check(limits.FILE_BYTES, size)
    with _reading(path), path.open("rb") as file:
        return file.read(most)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:  # the second is for a name that holds a zero byte
        reason = getattr(error, "strerror", error)
        raise InputError(f"The file cannot be read: {reason}.", file=path) from None


def require_text(path: Path, content: bytes) -> None:
    """Refuse a file whose `content` has a zero byte, as binary data and UTF-16 do."""
    if b"\0" in content:
        raise InputError(
            "The file is not plain text: it has zero bytes.",
            "Unpack it if it is compressed, or save it as UTF-8.",
            file=path,
        )


def read_raw_lines(path: Path) -> list[bytes]:
    """Return a text file's lines. A trajectory that is given by mistake is not read to its end."""
    require_text(path, read_bytes(path, SAMPLE_BYTES))
    require_text(path, content := read_bytes(path))
    return split_lines(content)


def split_lines(content: bytes) -> list[bytes]:
    """Drop line ends, and byte-order marks, which files that were joined have in their middle."""
    return content.replace(codecs.BOM_UTF8, b"").splitlines()


def split_title(lines: Sequence[bytes]) -> tuple[bytes, list[int]]:
    """Return a file's title, and the indices of the lines after it that are not blank.

    The title may itself be blank. Then the first line with anything on it starts with a count.
    """
    rows = [row for row, line in enumerate(lines) if line and not line.isspace()]
    if not rows or (rows[0] > 0 and lines[rows[0]].split()[0].isdigit()):
        return b"", rows
    return lines[rows[0]], rows[1:]


def read_lines(path: Path) -> list[str]:
    """Return a text file's lines, decoded."""
    lines = read_raw_lines(path)
    return decode(b"\n".join(lines)).split("\n") if lines else []

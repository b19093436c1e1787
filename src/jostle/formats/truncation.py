"""Detection of text files that are truncated within their last line."""

import os
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from jostle.formats.text import Place, quoted
from jostle.model.errors import InputError

_MAX_ROW_COUNT = 100
TRUNCATION_REMEDY = (
    "Replace the file if it was cut short. If it is complete, end it with a newline."
)


def lacks_final_newline(path: Path) -> bool:
    """Return whether the last line of a readable file is unterminated."""
    with path.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
        return file.read() not in (b"", b"\n", b"\r")


def create_truncation_error(place: Place, evidence: str) -> InputError:
    """Return the error for a last line that has no newline, and `evidence` of being incomplete."""
    cause = f"The file seems to be cut short: its last line has no newline, and {evidence}."
    return place.error(cause, TRUNCATION_REMEDY)


def refuse_truncated_number(path: Path, lines: Sequence[str], comment_mark: str) -> None:
    """Refuse an unterminated last line that ends before the regular lines above it do.

    This is for formats without an end marker, in which a truncated number is still a number.
    Complete files often lack the final newline, so irregular lines are no evidence.
    """
    if not lines or comment_mark in lines[-1] or not lacks_final_newline(path):
        return
    texts = (line.partition(comment_mark)[0] for line in reversed(lines[-_MAX_ROW_COUNT:]))
    rows = list(takewhile(_ends_in_number, filter(None, map(str.rstrip, texts))))
    if not _ends_in_number(lines[-1].rstrip()) or len(rows) < 3:
        return
    last, *preceding = rows
    preceding = [row for row in preceding if len(row.split()) > 1]  # without a count of rows
    word_count, word_counts = len(last.split()), [len(row.split()) for row in preceding]
    similar = [row for row in preceding if len(row.split()) == word_count]
    if (
        _is_below_regular(word_count, word_counts)
        or _is_below_regular(_count_decimals(last), list(map(_count_decimals, similar)))
        or (_is_below_regular(len(last), list(map(len, similar))) and _is_prefix(last, similar[0]))
    ):
        evidence = f"{quoted(last.strip())} is shorter than the lines above it"
        raise create_truncation_error(Place(path, len(lines)), evidence)


def _ends_in_number(row: str) -> bool:
    return row.endswith(tuple("0123456789."))


def _count_decimals(row: str) -> int:
    return len(row.split()[-1].partition(".")[2])


def _is_below_regular(value: int, values: list[int]) -> bool:
    """Return whether `value` is less than all of `values`, of which the first two are equal."""
    return len(values) > 1 and values[0] == values[1] and value < min(values)


def _is_prefix(row: str, other_row: str) -> bool:
    """Return whether the last word of `row` is a prefix of that of `other_row`, in its columns."""
    word, other_word = row.split()[-1], other_row.split()[-1]
    return other_word.startswith(word) and len(row) - len(word) == len(other_row) - len(other_word)

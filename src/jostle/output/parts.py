"""The files in which an output goes on once its header cannot describe the next record."""

import itertools
from pathlib import Path


def get_part_path(path: Path, number: int) -> Path:
    """Return `run.part2.csv` for `run.csv` and 2."""
    return path.with_stem(f"{path.stem}.part{number}")


def list_later_parts(path: Path) -> list[Path]:
    """Return the existing files in which the output at `path` goes on."""
    parts = (get_part_path(path, number) for number in itertools.count(2))
    return list(itertools.takewhile(Path.is_file, parts))

"""Joins the files of a run that was continued in parts, and finds out whether it has ended."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np

from jostle.analysis.samples import Series
from jostle.formats.checkpoint import read_checkpoint
from jostle.model.arrays import Floats
from jostle.model.errors import InputError

# A restart repeats the samples after its checkpoint to within this fraction of their deviation.
_RESTART_TOLERANCE = 0.2


@dataclass(frozen=True)
class Part:
    """The samples of one file, or of several that have been joined, and their times in ps."""

    series: Series
    times: Floats


def join_parts(parts: Sequence[Part]) -> list[Series]:
    """Return the unbroken runs. A part replaces the rows that it repeats of the part before it."""
    runs: list[Part] = []
    for part in sorted(parts, key=lambda each: each.times[:1].tolist()):
        candidates = [index for index, run in enumerate(runs) if _is_continued_by(run, part)]
        if not candidates:
            runs.append(part)
            continue
        # Where several replicas end at the same time, the one with the most similar path is meant.
        name = str(part.series.place)
        index = max(
            candidates, key=lambda k: SequenceMatcher(None, str(runs[k].series.place), name).ratio()
        )
        runs[index] = _concatenate_parts(runs[index], part)
    return [
        replace(run.series, duration=float(np.ptp(run.times)) if len(run.times) else 0.0)
        for run in runs
    ]


def check_against_checkpoint(series: Series, checkpoint_path: Path) -> Series:
    """Return `series` with what the checkpoint of the run that wrote its file says of its end."""
    path = Path(series.place.file)
    with suppress(InputError, KeyError):  # there is none, or it is that of another run
        run = read_checkpoint(checkpoint_path).run or {}
        expected_size, size = run["outputs"]["files"][path.name]["size"], path.stat().st_size
        if not run["finished"]:
            return replace(series, cut_reason=f"{checkpoint_path} is that of a run under way")
        if size < expected_size:
            reason = f"the file has {size:,} of the {expected_size:,} bytes that its run wrote"
            return replace(series, cut_reason=reason)
        return replace(series, is_finished=True)
    return series


def _tabulate_samples(series: Series) -> Floats:
    return np.array([*series.differences.values(), *series.slopes.values()])


def _is_continued_by(run: Part, part: Part) -> bool:
    layouts = [
        (each.state, list(each.differences), list(each.slopes), each.system_digest)
        for each in (run.series, part.series)
    ]
    if layouts[0] != layouts[1] or len(run.series) < 2 or not len(part.series):
        return False
    start, interval = part.times[0], run.times[1] - run.times[0]
    if not run.times[0] < start < run.times[-1] + 1.5 * interval:
        return False
    index = np.abs(run.times - start).argmin()
    if start > run.times[-1] + interval / 2:
        return True
    table = _tabulate_samples(run.series)
    errors = np.abs(table[:, index] - _tabulate_samples(part.series)[:, 0])
    return bool(np.mean(errors <= _RESTART_TOLERANCE * table.std(axis=1)) > 0.9)


def _concatenate_parts(run: Part, part: Part) -> Part:
    interval = run.times[1] - run.times[0]
    count = int(np.searchsorted(run.times, part.times[0] - interval / 2))
    old, new = run.series[:count], part.series
    series = replace(
        new,
        differences={
            k: np.concatenate([x, new.differences[k]]) for k, x in old.differences.items()
        },
        slopes={k: np.concatenate([x, new.slopes[k]]) for k, x in old.slopes.items()},
    )
    return Part(series, np.concatenate([run.times[:count], part.times]))

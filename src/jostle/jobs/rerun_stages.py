"""Finds the stage of a script that wrote each frame of its trajectory."""

import itertools
import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from jostle.decks.deck import Deck
from jostle.decks.namd.stage_list import ListedStage
from jostle.formats.kinds import StoredFrame
from jostle.jobs.live import same
from jostle.model.errors import InputError

_log = logging.getLogger("jostle")

_REMEDY = "Give a deck with the settings to use and a single run."


class _Segment(NamedTuple):
    """The frames that one stage writes. The time of a step is `time_offset` + step × timestep."""

    stage: ListedStage
    steps: range
    time_offset: float


def has_same_energy(first: Deck, second: Deck) -> bool:
    """Return whether two stages of one script have the same energy function."""
    names = "forces", "alchemy", "fixed"
    return same(first.nonbonded, second.nonbonded) and all(
        same(getattr(first.system, name), getattr(second.system, name)) for name in names
    )


def assign_stages(
    frames: Iterator[StoredFrame], path: Path, default: Deck, stages: Sequence[ListedStage]
) -> Iterator[tuple[StoredFrame, Deck]]:
    """Yield each of the `frames` of the file at `path` with the stage whose settings it needs.

    A DCD file that starts as one of the script's own does is taken for that one, and gets the
    script's steps and times, which its header cannot hold. Any other gets the `default` settings.
    """
    head = list(itertools.islice(frames, 1))
    frames = itertools.chain(head, frames)
    segments = _find_segments(path, head[0], stages)
    if not segments:
        if any(not has_same_energy(stages[0].deck, each.deck) for each in stages):
            _log.info("The deck did not write %s, so its first run's settings are used.", path)
        yield from ((frame, default) for frame in frames)
        return
    first = segments[0].stage.deck
    is_uniform = all(has_same_energy(first, each.stage.deck) for each in segments)
    written = ((segment, step) for segment in segments for step in segment.steps)
    expected = itertools.islice(written, head[0].origin.frame_count if head[0].origin else 0, None)
    for number, frame in enumerate(frames, 1):
        segment, step = next(expected, (None, 0))
        if segment is not None and (segment.stage.is_certain or is_uniform):
            deck = segment.stage.deck
            time = segment.time_offset + step * deck.dynamics.timestep
            yield frame._replace(step=step, time=time), deck
        elif is_uniform:
            yield frame, first
        else:
            cause = f"Frame {number}: The deck changes its forces, and those of this frame are "
            raise InputError(f"{cause}not known without running it.", _REMEDY, file=path)


def _find_segments(path: Path, frame: StoredFrame, stages: Sequence[ListedStage]) -> list[_Segment]:
    """Return those of the script's trajectory to which the first `frame` belongs, if any."""
    if path.suffix.lower() != ".dcd":
        return []
    files = {k: v for k, v in _list_segments(stages).items() if _is_start(frame, v[0])}
    if len(files) > 1:
        name = re.sub(r"\.part\d+$", "", path.stem) + path.suffix
        files = {k: v for k, v in files.items() if k is not None and k.name in (name, path.name)}
        if len(files) != 1:
            cause = f"Several of the deck's trajectories start at step {frame.step}."
            raise InputError(cause, f"Give the file its DCDfile name. Or: {_REMEDY}", file=path)
    return next(iter(files.values()), [])


def _is_start(frame: StoredFrame, segment: _Segment) -> bool:
    """Return whether a file that begins with `frame` is of a trajectory that `segment` begins."""
    step = segment.steps[0]
    if frame.origin is not None:
        return frame.origin.first_step == step
    # After a change of time step, a header has the time of its first frame, but not the step.
    time = segment.time_offset + step * segment.stage.deck.dynamics.timestep
    header_step = time * frame.step / frame.time if frame.time else step
    return frame.step == step or abs(frame.step - header_step) <= 0.51 + 1e-7 * frame.step


def _list_segments(stages: Sequence[ListedStage]) -> dict[Path | None, list[_Segment]]:
    """Return the segments of each DCD file of positions, by the name that the deck gives it."""
    files: dict[Path | None, list[_Segment]] = defaultdict(list)
    time_shift = 0.0
    for previous, stage in zip([*stages[:1], *stages], stages, strict=False):
        deck, start = stage.deck, stage.first_step
        time_shift += start * (previous.deck.dynamics.timestep - deck.dynamics.timestep)
        if interval := deck.output.position_interval:
            steps = range(start - start % interval + interval, start + deck.steps + 1, interval)
            if steps:
                offset = deck.dynamics.start_time + time_shift
                files[deck.output.position_path].append(_Segment(stage, steps, offset))
    return files

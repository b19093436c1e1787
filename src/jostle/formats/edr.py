"""GROMACS's energy file (edr), version 5, in double precision. Every build of GROMACS reads it."""

import struct
from collections.abc import Sequence

import numpy as np

from jostle.model.arrays import Floats

_VERSION = 5
_NAMES_MAGIC, _FRAME_MAGIC = -55555, -7777777
# A frame opens with this, where the oldest version had the time.
_NOT_A_TIME = -2e10


def edr_header(terms: Sequence[tuple[str, str]]) -> bytes:
    """Return the start of a file, from each term's name and unit."""
    strings = (_string(text) for term in terms for text in term)
    return struct.pack(">3i", _NAMES_MAGIC, _VERSION, len(terms)) + b"".join(strings)


def edr_frame(
    *,
    step: int,
    time: float,
    timestep: float,
    values: Floats,
    steps: int,
    samples: int,
    sums: Floats,
    squares: Floats,
) -> bytes:
    """Return a frame of `values`.

    Args:
        steps, samples: how many there have been since the last frame, with this one.
        sums, squares: over those samples, of each term and of its squared deviation from its mean.
    """
    has_sums = samples > 1
    table = np.column_stack([values, squares, sums]) if has_sums else values
    opening = struct.pack(">d2i", _NOT_A_TIME, _FRAME_MAGIC, _VERSION)
    span = struct.pack(">dqiqd", time, step, samples if has_sums else 0, steps, timestep)
    # The zeros are the count of extra blocks, and fields that are reserved.
    sizes = struct.pack(">6i", len(values), 0, 0, 4 * 8 * len(values), 0, 0)
    return opening + span + sizes + table.astype(">f8").tobytes()


def _string(text: str) -> bytes:
    content = text.encode(errors="surrogateescape")
    return struct.pack(">i", len(content)) + content + bytes(-len(content) % 4)

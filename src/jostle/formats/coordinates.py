"""What a coordinate file holds, whatever its format."""

from dataclasses import dataclass, replace

import numpy as np

from jostle.model.arrays import Floats
from jostle.model.box import Box
from jostle.model.conversion import convert_frozen_array
from jostle.model.frozen import Immutable
from jostle.model.results import Frame
from jostle.model.system import Labels, System


@dataclass(frozen=True, eq=False)
class Coordinates(Immutable):
    """Positions (nm), with the velocities (nm/ps), the box and the labels if the file has them."""

    positions: Floats
    velocities: Floats | None = None
    box: Box | None = None
    labels: Labels | None = None

    def __post_init__(self) -> None:
        for name in ("positions", "velocities"):
            if (values := getattr(self, name)) is not None:
                array = convert_frozen_array(values, np.float64, f"Coordinates.{name}")
                object.__setattr__(self, name, array)


def merge_labels(topology_labels: Labels, coordinate_labels: Labels | None) -> Labels:
    """Return `topology_labels`, with each optional entry that it omits from `coordinate_labels`.

    Both must describe the same atoms. Names and residue numbers are the topology's.
    """
    merged = {}
    for name in ("elements", "chain_ids", "segment_ids", "insertion_codes"):
        stated, fallback = getattr(topology_labels, name), getattr(coordinate_labels, name, None)
        if fallback is not None:
            merged[name] = fallback if stated is None else np.where(stated == "", fallback, stated)
    return replace(topology_labels, **merged)


def frame_title(system: System, frame: Frame) -> str:
    """Return a title from which GROMACS can read the time and the step."""
    return f"{system.title or 'Jostle'} t= {frame.time:.12g} step= {frame.step}"


def printable_labels(labels: Labels | None, count: int, digits: int) -> Labels:
    """Wrap the residue numbers to fit so many `digits`. Without labels, atoms are X in UNK."""
    labels = labels or Labels(np.full(count, "X"), np.full(count, "UNK"), np.arange(1, count + 1))
    numbers = np.asarray(labels.residue_numbers, dtype=np.int64)
    # A minus sign takes one of the columns.
    wrapped = np.fmod(numbers, np.where(numbers < 0, 10 ** (digits - 1), 10**digits))
    return replace(labels, residue_numbers=wrapped)

"""The identity of atoms, as psf and crd files write it."""

import re

import numpy as np

from jostle.formats.columns import to_names
from jostle.model.arrays import Strings
from jostle.model.system import Labels

# A residue number, and an optional insertion code.
RESIDUE_ID = re.compile(rb"(-?[0-9]{1,9})([A-Za-z]$)?")


def build_labels(
    atom_names: Strings, residue_names: Strings, segments: Strings, residue_ids: Strings
) -> Labels:
    """Return labels from columns of bytes. A residue number that overflowed its field becomes 0."""
    distinct_ids, indices = np.unique(residue_ids, return_inverse=True)
    matches = [RESIDUE_ID.match(word) for word in distinct_ids.tolist()]
    numbers = np.array([int(match[1]) if match else 0 for match in matches], np.int32)
    codes = np.array([match[2] or b"" if match else b"" for match in matches], "S1")
    return Labels(
        to_names(atom_names),
        to_names(residue_names),
        numbers[indices],
        segment_ids=to_names(segments) if (segments != b"").any() else None,
        insertion_codes=to_names(codes)[indices] if (codes != b"").any() else None,
    )

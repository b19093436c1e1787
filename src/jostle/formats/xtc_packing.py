"""Checks the packed positions of an XTC frame. MDTraj trusts them, and overruns its memory.

The bits hold a whole position, then a flag. If that is set, five bits give the length of the runs
from there on, and a change of their precision. Then comes a run of atoms, each near the last.
"""

import math
import struct

# Indices into the format's table of sizes. Each is also the bits that an atom of a run takes.
_SMALL_SIZES = range(9, 73)
# A wider range of integers is stored axis by axis, and not as one number.
_WIDEST_JOINT = 0xFFFFFF


def is_sound_packing(header: bytes, content: bytes, atoms: int) -> bool:
    """Say whether `content` unpacks into just this many atoms. `header` is the 36 bytes before."""
    precision, *corners, small, size = struct.unpack(">f8i", header)
    widths = [high - low + 1 for low, high in zip(corners[:3], corners[3:], strict=True)]
    if not (0 < precision < math.inf and 0 < min(widths) <= max(widths) < 2**31):
        return False
    whole = math.prod(widths).bit_length()
    if max(widths) > _WIDEST_JOINT:
        whole = sum(width.bit_length() for width in widths)
    content, end, place, run = content + bytes(2), 8 * size, 0, 0
    while atoms > 0 and place + whole < end and small in _SMALL_SIZES:
        byte, bit = divmod(place + whole, 8)
        code = (content[byte] << 8 | content[byte + 1]) >> (10 - bit) & 63
        place, change = place + whole + 1, 1
        if code >= 32:
            place, (run, change) = place + 5, divmod(code - 32, 3)
        place, atoms, small = place + run * small, atoms - 1 - run, small + change - 1
    return atoms == 0 and end - 8 < place <= end and small in _SMALL_SIZES

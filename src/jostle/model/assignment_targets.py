"""Refuses `owner.array[index] = value` where the property returns a copy, which would be lost."""

import dis
import functools
import itertools
import sys
from types import CodeType

_ITEM_ASSIGNMENTS = ("STORE_SUBSCR", "STORE_SLICE")


def refuse_item_assignment(name: str) -> None:
    """Raise ValueError if the property `name`, whose getter calls this, is being written into.

    The source positions in the bytecode tell this from `x = owner.array; x[index] = value`, which
    changes a copy that the caller keeps.
    """
    caller = sys._getframe(1).f_back
    if caller is not None and caller.f_lasti in _find_target_offsets(caller.f_code):
        raise ValueError(
            f"Simulation.{name} is a copy, so writing into it would not change the simulation. "
            f"Assign it back: x = simulation.{name}; x[0] = 0; simulation.{name} = x."
        )


@functools.lru_cache(maxsize=256)
def _find_target_offsets(code: CodeType) -> frozenset[int]:
    """Return the offsets of the attribute loads in `a.b[i] = c` and in `a.b.fill(c)`."""
    instructions = list(dis.get_instructions(code))
    target_starts = {
        _get_start(each)
        for each in instructions
        if each.opname in _ITEM_ASSIGNMENTS or (each.opname, each.argval) == ("LOAD_ATTR", "fill")
    } - {None}
    return frozenset(
        offset
        for each, following in itertools.pairwise(instructions)
        if each.opname == "LOAD_ATTR" and _get_start(each) in target_starts
        for offset in range(each.offset, following.offset)  # with the inline cache entries
    )


def _get_start(instruction: dis.Instruction) -> tuple[int | None, int] | None:
    """Return the line and column of an instruction's expression, if the interpreter keeps them."""
    span = instruction.positions
    return None if span is None or span.col_offset is None else (span.lineno, span.col_offset)

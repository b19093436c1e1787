"""The graph that a trace leaves: its operations, its nodes and their order."""

import hashlib
import operator
import threading
from collections.abc import Callable, Iterable
from typing import Any, NoReturn, Self, cast
from weakref import WeakValueDictionary

import numpy as np
import scipy.special

from jostle.model.errors import InputError

# Operations on one number: the name that C++ uses, and the NumPy equivalent.
FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "square_root": np.sqrt,
    "inverse_sqrt": lambda x: 1 / np.sqrt(x),
    "reciprocal": lambda x: np.divide(1.0, x),
    "exp": np.exp,
    "log": np.log,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "erf": scipy.special.erf,
    "erfc": scipy.special.erfc,
    "rint": np.rint,
    "floor": np.floor,
    "positive_part": lambda x: np.maximum(x, 0.0),
}
# Operations that yield a condition.
CONDITIONS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    "&": operator.and_,
    "|": operator.or_,
}


class Node:
    """A node in a graph of arithmetic. Nodes with the same structure are one object.

    `operation` is a key of FUNCTIONS or CONDITIONS, or one of: constant, symbol, flag, scale, add,
    multiply, where, polynomial, row, column. `data` holds the number, name or coefficients that it
    needs. A node has no value, and says what to write instead when it is asked for one.
    """

    __slots__ = ("__weakref__", "data", "key", "operands", "operation", "symbols")
    operation: str
    operands: tuple[Self, ...]
    data: Any
    key: str
    symbols: frozenset[str]

    def __new__(cls, operation: str, *operands: Self, data: Any = None) -> Self:
        # A digest orders the operands, so that the printed source is the same in every process.
        text = repr((operation, data, [operand.key for operand in operands]))
        key = hashlib.blake2b(text.encode(), digest_size=12).hexdigest()
        node = super().__new__(cls)
        node.operation, node.operands, node.data, node.key = operation, operands, data, key
        own = frozenset([data] if operation in ("symbol", "flag") else [])
        node.symbols = own.union(*(operand.symbols for operand in operands))
        with _INTERNING:
            return cast(Self, _NODES.setdefault(key, node))

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> NoReturn:
        refuse("== or !=", "Compare with <, <=, > or >=, as in np.where(abs(a - b) < 0.5, x, y).")

    def __bool__(self) -> NoReturn:
        refuse(
            "`if`, `while`, `and`, `or`, `min` or `max` on its arguments",
            "Write `a if r < limit else b` as np.where(r < limit, a, b), `and` and `or` as "
            "(...) & (...) and (...) | (...), and `max` as np.maximum.",
        )

    def __float__(self) -> NoReturn:
        refuse("the math module, or float()", "Write math.exp(x) as np.exp(x), and so on.")

    def __index__(self) -> NoReturn:
        refuse(
            "its arguments as integers or indices",
            "Write int(x) as np.floor(x). For a table by distance, use PairTable.",
        )


_NODES: WeakValueDictionary[str, Node] = WeakValueDictionary()
_INTERNING = threading.RLock()


def refuse(what: str, remedy: str) -> NoReturn:
    """Raise the error for something that cannot be traced."""
    raise InputError(f"An energy function cannot use {what}.", remedy)


def in_order[AnyNode: Node](roots: Iterable[AnyNode]) -> list[AnyNode]:
    """List every distinct node under `roots`, operands before their users."""
    ordered: dict[AnyNode, None] = {}

    def visit(node: AnyNode) -> None:
        if node not in ordered:
            for operand in node.operands:
                visit(operand)
            ordered[node] = None

    for root in roots:
        visit(root)
    return list(ordered)

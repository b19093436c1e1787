"""Symbolic scalars that record the arithmetic, and the NumPy calls, made on them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jostle.tracing.graph import CONDITIONS, FUNCTIONS, Node, refuse

# What an energy function takes and returns: a number, a NumPy array or an Expression.
type Value = Any


class Expression(Node):
    """A node that does arithmetic. The functions below simplify each result as it is made."""

    __slots__ = ()

    def __pos__(self) -> "Expression":
        return self

    def __invert__(self) -> "Expression":
        return where(self, lift(0), lift(1)) > 0

    def __add__(self, other: Value) -> "Expression":
        return add(self, lift(other))

    def __sub__(self, other: Value) -> "Expression":
        return add(self, -lift(other))

    def __rsub__(self, other: Value) -> "Expression":
        return add(lift(other), -self)

    def __mul__(self, other: Value) -> "Expression":
        return multiply(self, lift(other))

    def __truediv__(self, other: Value) -> "Expression":
        return multiply(self, reciprocal(lift(other)))

    def __rtruediv__(self, other: Value) -> "Expression":
        return multiply(lift(other), reciprocal(self))

    def __neg__(self) -> "Expression":
        return scale(-1.0, self)

    def __abs__(self) -> "Expression":
        return where(self < 0, -self, self)

    def __pow__(self, exponent: Value) -> "Expression":
        return power(self, lift(exponent))

    def __rpow__(self, base: Value) -> "Expression":
        return power(lift(base), self)

    def __lt__(self, other: Value) -> "Expression":
        return compare("<", self, lift(other))

    def __le__(self, other: Value) -> "Expression":
        return compare("<=", self, lift(other))

    def __gt__(self, other: Value) -> "Expression":
        return compare("<", lift(other), self)

    def __ge__(self, other: Value) -> "Expression":
        return compare("<=", lift(other), self)

    def __and__(self, other: Value) -> "Expression":
        other = lift(other)
        if self.operation == "constant":
            return other if self.data else self
        if other.operation == "constant":
            return self if other.data else lift(0)
        return Expression("&", _as_condition(self), _as_condition(other))

    def __or__(self, other: Value) -> "Expression":
        other = lift(other)
        if self.operation == "constant":
            return self if self.data else other
        if other.operation == "constant":
            return lift(1) if other.data else self
        return Expression("|", _as_condition(self), _as_condition(other))

    __radd__, __rmul__, __rand__, __ror__ = __add__, __mul__, __and__, __or__

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Value) -> "Expression":
        name, operands = ufunc.__name__, [lift(value) for value in inputs]
        if method == "__call__" and name in NUMPY_FORMS:
            return NUMPY_FORMS[name](*operands)
        if method == "__call__" and name in FUNCTIONS:
            return call(name, *operands)
        refuse(f"np.{name}", f"Build it from arithmetic and {_ELEMENTARY}.")

    def __array_function__(
        self, function: Callable[..., Any], types: Any, arguments: Any, keywords: Any
    ) -> "Expression":
        if function.__name__ not in NUMPY_FORMS or keywords:
            refuse(f"np.{function.__name__}", f"Work on one term at a time, with {_ELEMENTARY}.")
        return NUMPY_FORMS[function.__name__](*map(lift, arguments))


_ELEMENTARY = "np.where, sqrt, exp, log, sin, cos, tanh, abs, minimum, maximum, floor and erf"
# NumPy's functions that are written in terms of the rest; see numpy_forms.py.
NUMPY_FORMS: dict[str, Callable[..., Expression]] = {}


def symbol(name: str) -> Expression:
    """Return an input. `name` is the C++ expression that reads it."""
    return Expression("symbol", data=name)


def flag(name: str) -> Expression:
    """Return an input that is a condition."""
    return Expression("flag", data=name)


def look_up(table: str, index: Expression) -> list[Expression]:
    """Return the four values in a table's row. `index` must be whole, and within the table."""
    row = Expression("row", index, data=table)
    return [Expression("column", row, data=column) for column in range(4)]


def _is_condition(node: Expression) -> bool:
    return node.operation in CONDITIONS or node.operation == "flag"


def _as_condition(node: Expression) -> Expression:
    return node if _is_condition(node) else node * node > 0


def as_number(node: Expression) -> Expression:
    """Return `node`, or 1 and 0 in place of true and false."""
    return where(node, lift(1), lift(0)) if _is_condition(node) else node


def lift(value: Value) -> Expression:
    """Return `value` as an Expression."""
    if isinstance(value, Expression):
        return value
    if isinstance(value, np.ndarray) and value.dtype == object:
        return lift(value.item())
    if np.ndim(value):
        refuse("a whole array", "Pass it as a parameter, with a value for each atom or term.")
    return Expression("constant", data=float(value) + 0.0)


def split_scale(node: Expression) -> tuple[float, Expression | None]:
    """Split `node` into its numeric factor and the rest, if there is any."""
    if node.operation == "constant":
        return node.data, None
    return (node.data, node.operands[0]) if node.operation == "scale" else (1.0, as_number(node))


def scale(factor: float, node: Expression | None) -> Expression:
    """Return factor·node, with None standing for 1."""
    inner, rest = (1.0, None) if node is None else split_scale(node)
    factor *= inner
    if rest is None or factor == 0:
        return lift(factor)
    return rest if factor == 1 else Expression("scale", rest, data=factor)


def add(first: Expression, second: Expression) -> Expression:
    """Return the sum, merging like terms."""
    (first_factor, first_rest), (second_factor, second_rest) = map(split_scale, (first, second))
    if first_factor == 0 or second_factor == 0:
        return second if first_factor == 0 else first
    if first_rest is second_rest:
        return scale(first_factor + second_factor, first_rest)
    terms = as_number(first), as_number(second)
    return Expression("add", *sorted(terms, key=lambda node: node.key))


def multiply(first: Expression, second: Expression) -> Expression:
    """Return the product, with its numeric factors gathered outside."""
    (first_factor, first_rest), (second_factor, second_rest) = map(split_scale, (first, second))
    if first_rest is None or second_rest is None:
        rest = second_rest if first_rest is None else first_rest
    elif first_rest is second_rest and first_rest.operation == "square_root":
        rest = first_rest.operands[0]
    else:
        rest = Expression("multiply", *sorted((first_rest, second_rest), key=lambda n: n.key))
    return scale(first_factor * second_factor, rest)


def reciprocal(node: Expression) -> Expression:
    """Return 1/node. Powers of a distance become powers of its one inverse square root."""
    factor, rest = split_scale(node)
    if rest is None:
        inverse = None
    elif rest.operation == "square_root":
        inverse = call("inverse_sqrt", *rest.operands)
    elif rest.operation == "multiply" and len(rest.symbols) == 1:
        inverse = multiply(*map(reciprocal, rest.operands))
    else:
        inverse = Expression("reciprocal", rest)
    return scale(1 / factor, inverse)


def power(base: Expression, exponent: Expression) -> Expression:
    """Return base**exponent, by repeated squaring where the exponent is whole or a half."""
    if exponent.operation != "constant" or exponent.data % 1:
        return _general_power(base, exponent)
    count = int(exponent.data)
    if count < 0:
        return power(reciprocal(base), -exponent)
    if count < 2:
        return base if count else lift(1)
    half = power(base, lift(count // 2))
    return half * half * base if count % 2 else half * half


def _general_power(base: Expression, exponent: Expression) -> Expression:
    """As in NumPy, a negative base needs a whole exponent. At zero, the slope is taken as zero."""
    is_number = exponent.operation == "constant"
    if is_number and exponent.data % 1 == 0.5:
        value = power(call("square_root", base), 2 * exponent)
    elif is_number or base.operation == "square_root":
        value = call("exp", exponent * call("log", base))
    else:
        parity = exponent - 2 * call("floor", exponent / 2)
        odd = where(abs(parity - 1) > 0, call("square_root", base), lift(-1))  # or else NaN
        sign = where((base < 0) & (parity > 0), odd, lift(1))
        value = sign * call("exp", exponent * call("log", abs(base)))
    if base.operation == "square_root":
        return value
    at_zero = where(exponent > 0, lift(0), where(exponent < 0, value, lift(1)))
    return where(base * base <= 0, at_zero, value)


def call(name: str, node: Expression) -> Expression:
    """Apply one of FUNCTIONS."""
    if node.operation == "constant":
        return lift(FUNCTIONS[name](node.data))
    return Expression(name, as_number(node))


def compare(relation: str, left: Expression, right: Expression) -> Expression:
    """Return the condition `left relation right`. A root is compared by its square."""
    if left.operation == right.operation == "constant":
        return lift(CONDITIONS[relation](left.data, right.data))
    if {left.operation, right.operation} == {"square_root", "constant"}:
        left, right = (
            lift(side.data * abs(side.data)) if side.operation == "constant" else side.operands[0]
            for side in (left, right)
        )
    return Expression(relation, as_number(left), as_number(right))


def where(condition: Expression, taken: Expression, otherwise: Expression) -> Expression:
    """Choose between two values. Nothing leaks from the one that is not chosen, not even NaN."""
    if condition.operation == "constant":
        return taken if condition.data else otherwise
    if taken is otherwise:
        return taken
    return Expression("where", _as_condition(condition), as_number(taken), as_number(otherwise))

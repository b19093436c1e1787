"""Symbolic differentiation, arranged so that forces cost about what hand-written ones do."""

import math
from collections.abc import Callable, Iterator

from jostle.tracing.expression import Expression, call, lift, reciprocal, scale, split_scale, where
from jostle.tracing.graph import CONDITIONS, in_order

_ZERO, _ONE = lift(0), lift(1)

# The derivative of each function, from its argument and its own value.
_SLOPES: dict[str, Callable[[Expression, Expression], Expression]] = {
    "square_root": lambda x, y: 0.5 * reciprocal(y),
    "inverse_sqrt": lambda x, y: -0.5 * y**3,
    "reciprocal": lambda x, y: -(y * y),
    "exp": lambda x, y: y,
    "log": lambda x, y: reciprocal(x),
    "sin": lambda x, y: call("cos", x),
    "cos": lambda x, y: -call("sin", x),
    "tanh": lambda x, y: 1 - y * y,
    "erf": lambda x, y: 2 / math.sqrt(math.pi) * call("exp", -(x * x)),
    "erfc": lambda x, y: -2 / math.sqrt(math.pi) * call("exp", -(x * x)),
    "rint": lambda x, y: _ZERO,
    "floor": lambda x, y: _ZERO,
    "row": lambda x, y: _ZERO,
    "column": lambda x, y: _ZERO,
    "positive_part": lambda x, y: _step(x),
    "polynomial": lambda x, y: Expression("polynomial", x, data=y.data.derivative()),
}
_DEGREE_FACTORS = {"scale": 1.0, "square_root": 0.5, "inverse_sqrt": -0.5, "reciprocal": -1.0}


def derivative(root: Expression, variable: Expression) -> Expression:
    """Return d(root)/d(variable), where `variable` is a symbol."""
    nodes = in_order([root])
    inverse_root = call("inverse_sqrt", variable)
    inverse = inverse_root * inverse_root if inverse_root in set(nodes) else reciprocal(variable)
    slopes: dict[Expression, Expression] = {}
    degrees: dict[Expression, float | None] = {}
    for node in nodes:
        degree = degrees[node] = _degree(node, variable, degrees)
        if variable.data not in node.symbols or node.operation in CONDITIONS:
            slopes[node] = _ZERO
        elif degree is not None and degree < 0:
            # An inverse power reuses its own value: d(xⁿ)/dx = n·xⁿ/x.
            slopes[node] = degree * node * inverse
        else:
            slopes[node] = _chain(node, [slopes[operand] for operand in node.operands])
    return slopes[root]


def _degree(
    node: Expression, variable: Expression, known: dict[Expression, float | None]
) -> float | None:
    """Return n if `node` is a multiple of variableⁿ."""
    if variable.data not in node.symbols or node is variable:
        return float(node is variable)
    degrees = [degree for operand in node.operands if (degree := known[operand]) is not None]
    if len(degrees) < len(node.operands):
        return None
    if node.operation == "multiply":
        return sum(degrees)
    factor = _DEGREE_FACTORS.get(node.operation)
    return None if factor is None else factor * degrees[0]


def _chain(node: Expression, slopes: list[Expression]) -> Expression:
    """Apply the chain rule to `node`, given its operands' derivatives."""
    operands = node.operands
    match node.operation:
        case "symbol":
            return _ONE
        case "scale":
            return scale(node.data, slopes[0])
        case "add":
            return _factored_sum(*slopes)
        case "multiply":
            products = slopes[0] * operands[1], operands[0] * slopes[1]
            return _factored_sum(*map(_without_idle_steps, products))
        case "where":
            return where(operands[0], slopes[1], slopes[2])
    return _SLOPES[node.operation](operands[0], node) * slopes[0]


def _step(x: Expression) -> Expression:
    return where(x > 0, _ONE, _ZERO)


def _without_idle_steps(node: Expression) -> Expression:
    """Drop the step function of x from a product that has the positive part of x in it."""
    factor, rest = split_scale(node)
    if rest is None:
        return node
    for part in list(_factors(rest)):
        if part.operation == "positive_part" and _step(*part.operands) in set(_factors(rest)):
            rest = _without(rest, _step(*part.operands))
    return scale(factor, rest)


def _factored_sum(first: Expression, second: Expression) -> Expression:
    """Return first + second, with their common factors taken out, largest first."""
    (first_factor, first_rest), (second_factor, second_rest) = map(split_scale, (first, second))
    if first_rest is not None and second_rest is not None:
        shared = set(_factors(first_rest)) & set(_factors(second_rest))
        if shared:
            common = max(shared, key=lambda node: (len(in_order([node])), node.key))
            return common * _factored_sum(
                first_factor * _without(first_rest, common),
                second_factor * _without(second_rest, common),
            )
    return first + second


def _factors(node: Expression) -> Iterator[Expression]:
    yield node
    if node.operation == "multiply":
        for operand in node.operands:
            yield from _factors(operand)


def _without(node: Expression, factor: Expression) -> Expression:
    """Divide `node` by one of its factors."""
    if node is factor:
        return _ONE
    left, right = node.operands
    if factor in set(_factors(left)):
        return _without(left, factor) * right
    return left * _without(right, factor)

"""Evaluates a traced expression on NumPy arrays, or on other expressions."""

from collections.abc import Mapping

import numpy as np

from jostle.tracing.expression import Expression, Value
from jostle.tracing.graph import CONDITIONS, FUNCTIONS, in_order


def evaluate(root: Expression, inputs: Mapping[str, Value]) -> Value:
    """Return the value of `root`, given a value for each symbol's name."""
    values: dict[Expression, Value] = {}
    with np.errstate(all="ignore"):  # the branch that `where` drops may be singular
        for node in in_order([root]):
            values[node] = _apply(node, [values[operand] for operand in node.operands], inputs)
    return values[root]


def _apply(node: Expression, operands: list[Value], inputs: Mapping[str, Value]) -> Value:
    match node.operation:
        case "constant":
            return node.data
        case "symbol" | "flag":
            return inputs[node.data]
        case "scale":
            return node.data * operands[0]
        case "add":
            return operands[0] + operands[1]
        case "multiply":
            return operands[0] * operands[1]
        case "where":
            return np.where(*operands)
        case "polynomial":
            return node.data(operands[0])
        case "row":
            return inputs[node.data][np.asarray(operands[0]).astype(np.int64)]
        case "column":
            return operands[0][..., node.data]
    if node.operation in CONDITIONS:
        return CONDITIONS[node.operation](*operands)
    return FUNCTIONS[node.operation](*operands)

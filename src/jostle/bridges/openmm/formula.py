"""The expressions of OpenMM's custom forces, evaluated on arrays or on the tracer's symbols.

An expression is parsed into a syntax tree and then walked. None of it is ever run as Python.
"""

import ast
import functools
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import erf, erfc

from jostle.bridges.openmm.parts import refusal
from jostle.tracing.expression import Value

Functions = Mapping[str, Callable[..., Value]]

_TOKEN = re.compile(r"\s*(?:((?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)|([^\W\d]\w*)|([-+*/^(),])|\S)")
_OPERATORS: dict[type, Callable[[Value, Value], Value]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}
_UNARY: Functions = {
    **{name: getattr(np, name) for name in ("sqrt", "exp", "log", "abs", "floor", "ceil")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "sec": lambda x: 1 / np.cos(x),
    "csc": lambda x: 1 / np.sin(x),
    "cot": lambda x: 1 / np.tan(x),
    "erf": erf,
    "erfc": erfc,
    "square": lambda x: x**2,
    "cube": lambda x: x**3,
    "recip": lambda x: 1 / x,
    "step": lambda x: np.where(x < 0, 0.0, 1.0),
    "delta": lambda x: np.where(abs(x) > 0, 0.0, 1.0),
}
# By name and number of arguments.
_FUNCTIONS: dict[tuple[str, int], Callable[..., Value]] = {
    **{(name, 1): function for name, function in _UNARY.items()},
    ("min", 2): np.minimum,
    ("max", 2): np.maximum,
    ("select", 3): lambda x, taken, otherwise: np.where(abs(x) > 0, taken, otherwise),
}


class Formula:
    """An expression of a force, with the definitions that follow it after semicolons.

    Attributes:
        variables: the names whose values it needs.
        foreign_calls: the name and the number of arguments of each call of a function that is not
            listed above, by a key of the call's own.
        arguments: the variables that those calls depend on.
        own_variables: the variables that it needs once the results of those calls are known.
    """

    def __init__(self, force: Any, text: str) -> None:
        self._force = force
        main, *definitions = text.split(";")
        self._root = self._parsed(main)
        self._meanings: dict[ast.AST, ast.expr] = {}
        unknown = _names(self._root)
        for definition in definitions:  # each serves only what stands before it
            name, _, body = definition.partition("=")
            if users := [node for node in unknown if node.id[1:] == name.strip()]:
                tree = self._parsed(body)
                self._meanings |= dict.fromkeys(users, tree)
                unknown = [node for node in unknown if node not in users] + _names(tree)
        calls = [node for node in self._nodes([self._root]) if isinstance(node, ast.Call)]
        foreign = [call for call in calls if _signature(call) not in _FUNCTIONS]
        self._keys = {call: f"{_signature(call)[0]}_call_{k}" for k, call in enumerate(foreign)}
        self.foreign_calls = {key: _signature(call) for call, key in self._keys.items()}
        self.variables = self._variables([self._root])
        self.arguments = self._variables(foreign)
        self.own_variables = self._variables([self._root], skipped=foreign)

    def require_variables(self, *known: str) -> None:
        """Refuse an expression that needs any other."""
        for name in sorted(self.variables - set(known)):
            raise refusal(self._force, f"its expression has the unknown variable {name!r}")

    def require_functions(self, known: Mapping[str, int]) -> None:
        """Refuse foreign calls but for those of `known` names and numbers of arguments."""
        for name, count in self.foreign_calls.values():
            if known.get(name) != count:
                raise refusal(
                    self._force,
                    f"Jostle cannot compute its function {name}, with {count} argument(s)",
                    "Write it with arithmetic, or with a potential of Jostle's own.",
                )

    def __call__(self, values: Mapping[str, Value], foreign: Functions | None = None) -> Value:
        """Return the value. Foreign calls take their functions, or else `values`, by key."""

        @functools.cache
        def value(node: ast.expr) -> Value:
            match node:
                case ast.Constant(value=float(constant)):
                    return np.float64(constant)
                case ast.Name():
                    meaning = self._meanings.get(node)
                    return values[node.id[1:]] if meaning is None else value(meaning)
                case ast.UnaryOp():
                    return value(node.operand) * (-1 if isinstance(node.op, ast.USub) else 1)
                case ast.BinOp():
                    return _OPERATORS[type(node.op)](value(node.left), value(node.right))
            assert isinstance(node, ast.Call)
            if (key := self._keys.get(node)) is None:
                return _FUNCTIONS[_signature(node)](*map(value, node.args))
            return values[key] if foreign is None else foreign[key](*map(value, node.args))

        with np.errstate(all="ignore"):  # the branch that `select` drops may be singular
            try:
                return value(self._root)
            except RecursionError:
                raise refusal(self._force, "its expression is nested too deeply") from None

    def _nodes(self, roots: Sequence[ast.AST], skipped: Sequence[ast.AST] = ()) -> list[ast.AST]:
        """Return each node under `roots` once, through the definitions too."""
        found: dict[ast.AST, None] = {}
        waiting = list(roots)
        while waiting:
            if (node := waiting.pop()) not in found and node not in skipped:
                found[node] = None
                waiting += node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
                waiting += [self._meanings[node]] if node in self._meanings else []
        return list(found)

    def _variables(self, roots: Sequence[ast.AST], skipped: Sequence[ast.AST] = ()) -> set[str]:
        names = [node for node in self._nodes(roots, skipped) if isinstance(node, ast.Name)]
        return {node.id[1:] for node in names if node not in self._meanings}

    def _parsed(self, text: str) -> ast.expr:
        """Python's grammar is OpenMM's, with ** for ^. A prefix frees names such as `lambda`."""
        tokens = [
            repr(float(digits)) if digits else f"_{name}" if name else sign or "?"
            for digits, name, sign in _TOKEN.findall(text)
        ]
        try:
            tree = ast.parse(" ".join(tokens).replace("^", "**"), mode="eval").body
            if _is_arithmetic(tree):
                return tree
        except (SyntaxError, RecursionError, MemoryError):
            pass
        raise refusal(self._force, f"the expression {text.strip()[:200]!r} cannot be parsed")


def _is_arithmetic(node: ast.expr) -> bool:
    match node:
        case ast.BinOp():
            return _is_arithmetic(node.left) and _is_arithmetic(node.right)
        case ast.UnaryOp():
            return _is_arithmetic(node.operand)
        case ast.Call(func=ast.Name(), keywords=[]):
            return all(map(_is_arithmetic, node.args))
    return isinstance(node, ast.Constant | ast.Name)


def _signature(call: ast.Call) -> tuple[str, int]:
    assert isinstance(call.func, ast.Name)
    return call.func.id[1:], len(call.args)


def _names(tree: ast.AST) -> list[ast.Name]:
    nodes = list(ast.walk(tree))
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    return [node for node in nodes if isinstance(node, ast.Name) and node not in called]


def global_parameters(force: Any) -> dict[str, Any]:
    """Return a custom force's global parameters, at their default values."""
    return {
        force.getGlobalParameterName(k): np.float64(force.getGlobalParameterDefaultValue(k))
        for k in range(force.getNumGlobalParameters())
    }

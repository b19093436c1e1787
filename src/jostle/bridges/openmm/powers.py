"""Expands an expression in powers of the distance, to recognise it however it is spelled."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from jostle.tracing.expression import Value

# Sums are multiplied out up to this power. A built-in form needs no more than 2.
_HIGHEST_POWER_OF_SUM = 12


def expansion(function: Callable[[Any], Value]) -> dict[float, Value] | None:
    """Return {n: cₙ} if function(r) is Σ cₙ·rⁿ. Each cₙ may be an array, and none is zero."""
    try:
        terms = _lifted(function(_Powers({1: np.float64(1)}))).terms
    except TypeError:
        return None
    return {power: value for power, value in terms.items() if np.any(value)}


class _Powers:
    """Σ cₙ·rⁿ. Whatever would leave that form, NumPy's functions included, raises TypeError."""

    __array_ufunc__ = None

    def __init__(self, terms: dict[float, Value]) -> None:
        self.terms = terms

    def __array_function__(self, *call: Any) -> Any:
        return NotImplemented

    def __add__(self, other: Value) -> "_Powers":
        return _summed([*self.terms.items(), *_lifted(other).terms.items()])

    def __mul__(self, other: Value) -> "_Powers":
        pairs = itertools.product(self.terms.items(), _lifted(other).terms.items())
        return _summed([(m + n, a * b) for (m, a), (n, b) in pairs])

    def __pow__(self, exponent: Value) -> "_Powers":
        if isinstance(exponent, _Powers) or np.ndim(exponent):
            return NotImplemented
        if len(self.terms) == 1:
            return _Powers({n * float(exponent): c**exponent for n, c in self.terms.items()})
        if exponent not in range(1, _HIGHEST_POWER_OF_SUM + 1):
            return NotImplemented
        return functools.reduce(_Powers.__mul__, [self] * int(exponent))

    def __neg__(self) -> "_Powers":
        return self * -1

    def __sub__(self, other: Value) -> "_Powers":
        return self + -_lifted(other)

    def __rsub__(self, other: Value) -> "_Powers":
        return -self + _lifted(other)

    def __truediv__(self, other: Value) -> "_Powers":
        return _lifted(self * _lifted(other) ** -1)

    def __rtruediv__(self, other: Value) -> "_Powers":
        return _lifted(other) / self

    __radd__, __rmul__ = __add__, __mul__


def _lifted(value: Value) -> _Powers:
    return value if isinstance(value, _Powers) else _Powers({0: np.asarray(value, np.float64)})


def _summed(terms: list[tuple[float, Value]]) -> _Powers:
    total: dict[float, Value] = {}
    for power, value in terms:
        total[power] = total.get(power, 0) + value
    return _Powers(total)

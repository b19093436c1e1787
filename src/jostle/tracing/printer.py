"""Prints traced expressions as straight-line C++."""

import math
from collections import Counter
from collections.abc import Mapping

from jostle.model.errors import InputError
from jostle.tracing.expression import Expression, call
from jostle.tracing.graph import CONDITIONS, in_order

# Opens a struct whose printed statements work in double precision, whatever the kernel's own.
IN_DOUBLE = (
    "  using real = double;\n  using T = double;\n"
    "  template <class>\n  static INLINE T broadcast(T value) { return value; }\n"
)


def print_statements(
    outputs: Mapping[str, Expression], positive: Expression | None = None, divisor: str = ""
) -> str:
    """Return C++ that assigns each expression to its name.

    The code needs `real`, the scalar type, and `T`, which is `real` or lanes of it. The root and
    the reciprocal of a symbol that is known to be `positive` reuse its inverse root. Its inverse
    powers are those of the C++ value `divisor`, if given, which the caller keeps away from zero.
    """
    printer = _Printer(list(outputs.values()), positive, divisor)
    assignments = [f"{name} = {printer.wide(node)};" for name, node in outputs.items()]
    return "\n".join("    " + line for line in [*printer.lines, *assignments])


def _number(value: float) -> str:
    if not math.isfinite(value):
        raise InputError(f"An energy function holds the constant {value}.", "Keep them finite.")
    return f"real({value!r})"


class _Printer:
    """Names each distinct value once, and folds numeric factors into constants that exist."""

    def __init__(self, roots: list[Expression], positive: Expression | None, divisor: str) -> None:
        nodes = in_order(roots)
        self.lines: list[str] = []
        rooted = positive is not None and call("inverse_sqrt", positive) in set(nodes)
        self._rooted = positive if rooted else None
        self._bounded, self._divisor = positive if divisor else None, divisor
        self._uses = Counter([*roots, *(operand for node in nodes for operand in node.operands)])
        self._names: dict[str, str] = {}
        self._printed: dict[tuple[Expression, float], str] = {}

    def wide(self, node: Expression, factor: float = 1.0) -> str:
        """Return factor·node as a value of type T."""
        text = self._value(node, factor)
        return f"broadcast<T>({text})" if node.operation == "constant" else text

    def _value(self, node: Expression, factor: float = 1.0) -> str:
        if (node, factor) not in self._printed:
            if factor == 1 or self._absorbs(node):
                text = self._expand(node, factor)
            else:
                text = self._name(f"{_number(factor)} * {self._value(node)}")
            self._printed[node, factor] = text
        return self._printed[node, factor]

    def _absorbs(self, node: Expression) -> bool:
        """Say whether `node` can take a numeric factor without another instruction."""
        if node.operation in ("constant", "scale"):
            return True
        if self._uses[node] > 1:
            return False
        match node.operation:
            case "polynomial":
                return True
            case "multiply":
                return any(map(self._absorbs, node.operands))
            case "add":
                return all(map(self._absorbs, node.operands))
            case "where":
                return all(map(self._absorbs, node.operands[1:]))
        return False

    def _expand(self, node: Expression, factor: float) -> str:
        operands = node.operands
        match node.operation:
            case "constant":
                return _number(factor * node.data)
            case "symbol" | "flag":
                return str(node.data)
            case "scale":
                return self._value(operands[0], factor * node.data)
            case "add":
                return self._name(" + ".join(self._value(term, factor) for term in operands))
            case "multiply":
                first, second = sorted(operands, key=self._absorbs)
                return self._name(f"{self._value(first)} * {self._value(second, factor)}")
            case "where":
                choices = ", ".join(self.wide(choice, factor) for choice in operands[1:])
                return self._name(f"where({self._value(operands[0])}, {choices})")
            case "polynomial":
                return self._horner(node, factor)
            case "row":
                return self._name(f"gather({node.data}, to_index({self.wide(operands[0])}))")
            case "column":
                return self._name(f"same_bits<T>({self._value(operands[0])}[{node.data}])")
            case "square_root" | "reciprocal" if operands[0] is self._rooted:
                inverse = self._value(call("inverse_sqrt", operands[0]))
                other = inverse if node.operation == "reciprocal" else self._value(operands[0])
                return self._name(f"{other} * {inverse}")
            case "inverse_sqrt" | "reciprocal" if operands[0] is self._bounded:
                return self._name(f"{node.operation}({self._divisor})")
        if node.operation in CONDITIONS:
            return self._name(f" {node.operation} ".join(map(self._value, operands)))
        return self._name(f"{node.operation}({self._value(operands[0])})")

    def _horner(self, node: Expression, factor: float) -> str:
        polynomial, variable = node.data, self._value(node.operands[0])
        if (polynomial.stretch, polynomial.offset) != (1, 0):
            stretch, offset = _number(polynomial.stretch), _number(polynomial.offset)
            variable = self._name(f"{variable} * {stretch} + {offset}")
        total = f"broadcast<T>({_number(factor * polynomial.coefficients[-1])})"
        for coefficient in reversed(polynomial.coefficients[:-1]):
            total = self._name(f"{total} * {variable} + {_number(factor * coefficient)}")
        return total

    def _name(self, text: str) -> str:
        if text not in self._names:
            self._names[text] = f"t{len(self._names)}"
            self.lines.append(f"const auto {self._names[text]} = {text};")
        return self._names[text]

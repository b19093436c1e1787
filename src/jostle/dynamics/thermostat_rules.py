"""Traces the rules of the thermostats that scale velocities, for thermostat.cpp."""

from collections.abc import Sequence

from jostle.model.thermostats.scaling import MEMORY_SIZE, BathStep, Scaling
from jostle.tracing.expression import flag, lift, symbol
from jostle.tracing.printer import IN_DOUBLE, print_statements


def trace_rules(thermostats: Sequence[Scaling]) -> tuple[str, list[int]]:
    """Return the C++ of `kinetic_factor`, and each thermostat's kind: the number of its rule."""
    bodies = [_body(thermostat) for thermostat in thermostats]
    distinct = sorted(set(bodies))  # in any order and number, the same kinds share a kernel
    rules = "".join(
        f"struct Rule{kind} {{\n{IN_DOUBLE}"
        f"  static INLINE T factor(const BathStep& action, T* memory) {{\n{body}  }}\n}};\n"
        for kind, body in enumerate(distinct)
    )
    choices = "".join(
        f"  if (action.bath.kind == {kind}) return Rule{kind}::factor(action, memory);\n"
        for kind in range(len(distinct))
    )
    choice = f"INLINE double kinetic_factor(const BathStep& action, double* memory) {{\n{choices}"
    return f"{rules}{choice}  return 1;\n}}\n", [distinct.index(body) for body in bodies]


def _body(thermostat: Scaling) -> str:
    before = [symbol(f"memory[{k}]") for k in range(MEMORY_SIZE)]
    bath = BathStep(
        kinetic=symbol("action.kinetic"),
        freedom=symbol("action.bath.freedom"),
        thermal_energy=symbol("action.thermal_energy"),
        time_constant=symbol("action.bath.time_constant"),
        elapsed=symbol("action.elapsed"),
        ends_interval=flag("action.ends_interval()"),
        normal=symbol("action.normal()"),
        chi_squared=symbol("action.chi_squared()"),
        memory=list(before),
    )
    outputs = {"const T result": lift(thermostat.factor(bath))}
    # Every new value is found before any is stored, since one may be another's old value.
    changed = [k for k, old in enumerate(before) if bath.memory[k] is not old]
    outputs |= {f"const T kept{k}": lift(bath.memory[k]) for k in changed}
    stores = "".join(f"    memory[{k}] = kept{k};\n" for k in changed)
    name = type(thermostat).__name__
    return f"    // {name}\n{print_statements(outputs)}\n{stores}    return result;\n"

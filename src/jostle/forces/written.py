"""Traces the potentials that users write, and explains why one cannot be traced."""

import inspect
import traceback
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from jostle.forces.external import ExternalEnergy
from jostle.forces.listed.kernel import PLAIN_GEOMETRIES, ListedTerms
from jostle.forces.pairs.pair_function import Pair
from jostle.forces.pairs.pair_terms import PairTerm
from jostle.forces.state import DeviceState
from jostle.model.arrays import Floats, Integers, Numbers
from jostle.model.errors import InputError
from jostle.model.potentials import BondPotential, ExternalPotential, PairPotential
from jostle.model.terms import Terms
from jostle.tracing.evaluate import evaluate
from jostle.tracing.expression import Expression, Value, as_number, lift, symbol

Written = PairPotential | BondPotential | ExternalPotential
_FORMULAS: dict[int, Expression] = {}  # by the identity of each force that is alive
_LIBRARIES = Path(__file__).parents[1], Path(np.__file__).parent
_GENERAL_REMEDY = (
    "It is called once, on symbols. Use arithmetic and NumPy's elementary functions, and return "
    "one energy, as in: return np.where(r < limit, a * np.exp(-r / b), 0)."
)


def pair_term(force: PairPotential, state: DeviceState) -> PairTerm:
    """Return a pair potential as a part of the pair pass."""
    inputs = {key: _filled(v, len(state.order))[state.order] for key, v in force.per_atom.items()}
    tables, types = {}, len(state.system.lennard_jones.c6)
    for key, values in force.per_type.items():
        if np.ndim(values) > 1:
            tables[key] = _filled(values, types, types)
        else:
            inputs[key] = _filled(values, types)[state.system.types]

    def at(r: Value, pair: Pair) -> Expression:
        both = {key: (getattr(pair.first, key), getattr(pair.second, key)) for key in inputs}
        return _call(force, [r * r], both | vars(pair.table) | vars(pair.parameters))

    def energy(pair: Pair) -> Value:
        shifted = force.shift and force.cutoff < np.inf
        value: Value = at(pair.r, pair) - (at(lift(force.cutoff), pair) if shifted else 0)
        return np.where(pair.included, value, 0)

    term = PairTerm(
        name=force.name,
        energy=energy,
        cutoff=force.cutoff,
        inputs=inputs,
        tables=tables,
        parameters={key: float(value) for key, value in force.parameters.items()},
        exclusions=force.exclusions,
    )
    _require_symmetry(term, state.system.types)
    return term


def listed_terms(force: BondPotential, state: DeviceState) -> ListedTerms:
    """Return a bond potential as a kind of listed term."""

    def energy(coordinate: Value, *row: Value) -> Value:
        return _call(force, [coordinate], dict(zip(force.parameters, row, strict=True)))

    geometry = PLAIN_GEOMETRIES[force.atoms.shape[1]]
    terms = Terms(state.places[force.atoms], _rows(force.parameters, len(force.atoms)))
    return ListedTerms(geometry, energy, (force.name,), terms, force.periodic)


def external_energy(force: ExternalPotential, state: DeviceState) -> ExternalEnergy:
    """Return an external potential in the form that its kernel takes."""

    def energy(place: list[Value], time: Value, *row: Value) -> Value:
        named = dict(zip(force.parameters, row, strict=True))
        return _call(force, place, {"time": time} | named)

    atoms = np.arange(len(state.order)) if force.atoms is None else force.atoms
    return ExternalEnergy(
        energy=energy,
        name=force.name,
        atoms=atoms,
        parameters=_rows(force.parameters, 1 if force.on_centre else len(atoms)),
        on_centre=force.on_centre,
    )


def formula_digest(force: Written) -> str:
    """Return what tells one function from another, with the numbers that are written into it."""
    return _formula(force).key[:12]


def _filled(values: Numbers, *shape: int) -> Floats:
    return np.broadcast_to(np.array(values, np.float64), shape)


def _rows(parameters: Mapping[str, Numbers], count: int) -> Floats:
    columns = [_filled(values, count) for values in parameters.values()]
    return np.column_stack([np.empty((count, 0)), *columns])


def _call(force: Written, leading: Sequence[Value], named: Mapping[str, Value]) -> Expression:
    """Put these arguments into the function's formula. A pair's leads with r², not r."""
    inputs = {f"{number}": value for number, value in enumerate(leading)}
    for key, value in named.items():
        is_pair = isinstance(value, tuple)
        inputs |= {f"{key}[0]": value[0], f"{key}[1]": value[1]} if is_pair else {key: value}
    try:
        return as_number(lift(evaluate(_formula(force), {k: lift(v) for k, v in inputs.items()})))
    except ArithmeticError as error:
        raise _untraceable(force, error, named) from error


def _formula(force: Written) -> Expression:
    """Trace a force's function only once, since the variables around it may change."""
    if id(force) not in _FORMULAS:
        _FORMULAS[id(force)] = _trace(force, *_symbols(force))
        weakref.finalize(force, _FORMULAS.pop, id(force), None)
    return _FORMULAS[id(force)]


def _symbols(force: Written) -> tuple[list[Value], dict[str, Value]]:
    """Return a function's leading and named arguments, under the names that `_call` gives them."""
    named: dict[str, Value] = {key: symbol(key) for key in force.parameters}
    if isinstance(force, BondPotential):
        return [symbol("0")], named
    if isinstance(force, ExternalPotential):
        is_timed = "time" in inspect.signature(force.function).parameters
        return [*map(symbol, "012")], {"time": symbol("time")} | named if is_timed else named
    for key in [*force.per_atom, *force.per_type]:
        is_table = np.ndim(force.per_type.get(key, 0)) > 1
        named[key] = symbol(key) if is_table else (symbol(f"{key}[0]"), symbol(f"{key}[1]"))
    squared: Value = symbol("0")
    return [np.sqrt(squared)], named  # the powers of a root need no care for its sign


def _trace(force: Written, leading: Sequence[Value], named: Mapping[str, Value]) -> Expression:
    try:
        inspect.signature(force.function).bind(*leading, **named)
    except TypeError as error:
        first = "x, y and z" if len(leading) == 3 else "the coordinate"
        raise InputError(
            f"The function of {force.name!r} does not fit its parameters: {error}.",
            f"It is given {first}, and then by name: {', '.join(named) or 'nothing'}.",
        ) from None
    try:
        return as_number(lift(force.function(*leading, **named)))
    except (
        InputError,
        TypeError,
        ValueError,
        LookupError,
        AttributeError,
        ArithmeticError,
    ) as error:
        raise _untraceable(force, error, named) from error


def _untraceable(force: Written, error: Exception, named: Mapping[str, Value]) -> InputError:
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not any(map(Path(frame.filename).is_relative_to, _LIBRARIES))
    ]
    place = frames[-1] if frames else SimpleNamespace(filename=None, lineno=None, line=None)
    cause, remedy = f"{type(error).__name__}: {error}.", _GENERAL_REMEDY
    if isinstance(error, InputError):
        cause, remedy = error.cause, error.remedy or remedy
    for key in [key for key, value in named.items() if isinstance(value, tuple)][:1]:
        if "tuple" in str(error) or "sequence" in str(error) or "whole array" in str(error):
            remedy = f"A value for each atom comes as a pair: write {key}[0] and {key}[1]."
    quoted = f"\n    {place.line}" if place.line else ""
    return InputError(
        f"The function of {force.name!r} cannot be traced. {cause}{quoted}",
        remedy,
        file=place.filename,
        line=place.lineno,
    )


def _require_symmetry(term: PairTerm, types: Integers) -> None:
    """Each pair is met once, in either order, so the order must not matter."""
    distances = np.geomspace(0.05, 0.99, 16) * min(term.cutoff, 2.0)
    energies = term.derivatives(term.kinds(types)[0], types, distances, highest=0)[0]
    if not np.allclose(energies, energies.swapaxes(1, 2), rtol=1e-9, atol=1e-12, equal_nan=True):
        raise InputError(
            f"The energy of {term.name!r} changes when its two atoms are swapped.",
            "Combine their values symmetrically, as in a[0] * b[1] + a[1] * b[0].",
        )

"""Pair energies that share one pass over the list: built-in ones and the user's alike."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import SimpleNamespace

import numpy as np

from jostle.forces.listed.kernel import ListedTerms
from jostle.forces.pairs.pair_function import Pair, PairFunction, PairResult
from jostle.model.arrays import Floats, Integers
from jostle.tracing.derivative import derivative
from jostle.tracing.evaluate import evaluate
from jostle.tracing.expression import Expression, Value, lift, look_up, symbol, where

# A term with more distinct atoms than this is judged on a sample of them, since the work of
# planning grows with their square.
_MOST_KINDS = 400


@dataclass(frozen=True, eq=False, kw_only=True)
class PairTerm:
    """One named energy and its data, in storage order. See PairFunction for the data.

    Attributes:
        slow: a further part of the energy, which multiple time steps apply with the long range.
        charges: the atoms' charges, if the energy reads them.
        excluded: if excluded pairs have an energy, returns it as a listed term.
        has_mesh: that energy goes on beyond the cutoff.
        self_energies: each atom's constant share.
    """

    name: str
    energy: Callable[[Pair], Value]
    cutoff: float
    slow: Callable[[Pair], Value] = lambda pair: 0
    inputs: Mapping[str, Floats] = field(default_factory=dict)
    tables: Mapping[str, Floats] = field(default_factory=dict)
    parameters: Mapping[str, float] = field(default_factory=dict)
    rows: Floats = field(default_factory=lambda: np.empty((0, 4)))
    charges: Floats | None = None
    exclusions: bool = True
    excluded: Callable[[Integers], ListedTerms] | None = None
    has_mesh: bool = False
    self_energies: Floats | None = None

    def kinds(self, types: Integers) -> tuple[Integers, Integers]:
        """Return one atom of each kind that the energy tells apart, and each atom's kind.

        Where there are very many kinds, neighbouring ones are taken together.
        """
        columns = [*self._columns.values(), *[types] * bool(self.tables)]
        key = sum(np.sqrt(k + 2) * column for k, column in enumerate(columns)) + 0.0 * types
        _, atoms, kinds = np.unique(key, return_index=True, return_inverse=True)
        stride = -(-len(atoms) // _MOST_KINDS)
        return atoms[::stride], kinds // stride

    def derivatives(self, atoms: Integers, types: Integers, r: Value, highest: int) -> Floats:
        """Return `energy` between every two of `atoms`, and its derivatives up to the `highest`.

        The result is indexed by order, by r if that is an array, and by the two atoms.
        """
        values = {"r": np.asarray(r, np.float64)[..., None, None], "rows": self.rows}
        values |= {f"first.{key}": column[atoms, None] for key, column in self._columns.items()}
        values |= {f"second.{key}": column[atoms] for key, column in self._columns.items()}
        grid = np.ix_(types[atoms], types[atoms])
        values |= {f"table.{key}": table[grid] for key, table in self.tables.items()}
        node, found = lift(self.energy(self._symbolic({}))), []
        for order in range(highest + 1):
            node = derivative(node, symbol("r")) if order else node
            found.append(
                np.broadcast_to(evaluate(node, values), (*np.shape(r), len(atoms), len(atoms)))
            )
        return np.array(found)

    def idle_atoms(self, types: Integers) -> Integers:
        """Mark the atoms whose zeros make the energy vanish, whatever their partner."""
        zeros = {f"second.{key}": column == 0 for key, column in self.inputs.items()}
        zeros |= {
            f"table.{key}": np.asarray(~table.any(axis=1))[types]
            for key, table in self.tables.items()
        }
        idle = np.zeros(len(types), bool)
        for keys in [*([key] for key in zeros), list(zeros)] if zeros else []:
            flags = np.all([zeros[key] for key in keys], axis=0)
            if flags.any() and self._vanishes(keys):
                idle |= flags
        return idle

    @functools.cached_property
    def _columns(self) -> dict[str, Floats]:
        return dict(self.inputs) | ({} if self.charges is None else {"charge": self.charges})

    def _vanishes(self, zeros: list[str]) -> bool:
        try:
            with np.errstate(all="ignore"):
                pair = self._symbolic(dict.fromkeys(zeros, lift(0)))
                return lift(self.energy(pair)) is lift(self.slow(pair)) is lift(0)
        except Exception:  # the function divides by that value, say
            return False

    def _symbolic(self, replaced: Mapping[str, Expression]) -> Pair:
        def named(owner: str, keys: Mapping[str, object]) -> SimpleNamespace:
            names = {key: f"{owner}.{key}" for key in keys}
            return SimpleNamespace(**{k: replaced.get(n, symbol(n)) for k, n in names.items()})

        return Pair(
            r2=symbol("r") ** 2,
            r=symbol("r"),
            included=lift(1),
            first=named("first", self._columns),
            second=named("second", self._columns),
            table=named("table", self.tables),
            parameters=SimpleNamespace(**{k: lift(v) for k, v in self.parameters.items()}),
            look_up=lambda index: look_up("rows", lift(index)),
            light=False,
        )


class FusedTerms:
    """Terms that agree on exclusions, as one pair function. Light atoms skip the `heavy` ones."""

    def __init__(
        self, terms: Sequence[PairTerm], heavy: Sequence[PairTerm], types: Integers
    ) -> None:
        self.terms, self._heavy, self._types = terms, heavy, types
        self._cutoff, self.exclusions = max(term.cutoff for term in terms), terms[0].exclusions

    def parts(self, pair: Pair) -> dict[str, tuple[Value, Value]]:
        """Return each term's fast and slow energy."""
        parts, first_row = {}, 0
        for number, term in enumerate(self.terms):
            if not (pair.light and term in self._heavy):
                own = _own_view(pair, f"{number}.", first_row)
                inside = pair.r < term.cutoff if term.cutoff < self._cutoff else lift(1)
                fast, slow = (
                    where(inside, lift(f(own)), lift(0)) for f in (term.energy, term.slow)
                )
                parts[term.name] = fast, slow
            first_row += len(term.rows)
        return parts

    def function(self, weights: Sequence[tuple[int, int]]) -> PairFunction:
        """Return a pass with one force output for each pair of weights on fast and slow."""

        def gathered(attribute: str) -> dict[str, Floats]:
            owners = enumerate(getattr(term, attribute) for term in self.terms)
            return {f"{k}.{key}": value for k, own in owners for key, value in own.items()}

        return PairFunction(
            function=lambda pair: weighted_result(self.parts(pair), weights),
            cutoff=self._cutoff,
            inputs=gathered("inputs"),
            types=self._types,
            tables=gathered("tables"),
            parameters={key: float(value) for key, value in gathered("parameters").items()},
            rows=np.concatenate([term.rows for term in self.terms]),
            exclusions=self.exclusions,
        )


def weighted_result(
    parts: Mapping[str, tuple[Value, Value]], weights: Sequence[tuple[int, int]]
) -> PairResult:
    """Sum terms' fast and slow energies into a potential for each pair of weights on those."""
    fast, slow = (sum(both[k] for both in parts.values()) for k in range(2))
    return PairResult(
        potentials=[on_fast * fast + on_slow * slow for on_fast, on_slow in weights],
        totals={name: sum(both) for name, both in parts.items()},
    )


def _own_view(pair: Pair, prefix: str, first_row: int) -> Pair:
    """Return the pair with one term's data, under the term's own names."""

    def own(values: SimpleNamespace, *shared: str) -> SimpleNamespace:
        kept = {key: value for key, value in vars(values).items() if key.startswith(prefix)}
        renamed = {key.removeprefix(prefix): value for key, value in kept.items()}
        return SimpleNamespace(**({key: getattr(values, key) for key in shared} | renamed))

    return replace(
        pair,
        first=own(pair.first, "charge"),
        second=own(pair.second, "charge"),
        table=own(pair.table),
        parameters=own(pair.parameters),
        look_up=lambda index: pair.look_up(index + first_row),
    )

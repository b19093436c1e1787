"""The mdp keywords for free energies."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

from jostle.decks.gromacs.options import Options
from jostle.formats.text import quoted
from jostle.model.alchemy import SoftCore, Transformation
from jostle.model.arrays import Integers
from jostle.model.decoupling import Interaction, decoupled
from jostle.model.system import System
from jostle.output.gromacs.lambdas import OTHERS, DhdlPlan, LambdaTable

# In the order of the columns of dhdl.xvg.
_VECTORS = {
    "fep-lambdas": OTHERS,
    "mass-lambdas": "mass",
    "coul-lambdas": "coulomb",
    "vdw-lambdas": "lj",
    "bonded-lambdas": "bonded",
    "restraint-lambdas": "restraint",
}
_COUPLED: dict[str, tuple[Interaction, ...]] = {
    "vdw-q": ("coulomb", "lj"),
    "vdw": ("lj",),
    "q": ("coulomb",),
    "none": (),
}
_COUPLED_STATES = ("couple-lambda0", "couple-lambda1")
_ENERGIES: dict[str, Literal["total", "potential"] | None] = {
    "no": None,
    "total": "total",
    "potential": "potential",
    "yes": "total",
}
_UNSUPPORTED_METHODS = {
    "expanded": "an expanded ensemble",
    "slow-growth": "slow growth",
}


def read_free_energy(options: Options) -> "FreeEnergy | None":
    """Translate `free-energy` and its options."""
    return FreeEnergy(options) if options.attempt(lambda: _is_on(options), False) else None


class FreeEnergy:
    """An mdp's λ states, soft core and coupled molecules, read before the system is.

    Attributes:
        molecule_type: the name of the molecules to decouple, or nothing.
    """

    def __init__(self, options: Options) -> None:
        self._options, attempt = options, options.attempt
        attempt(self._refuse_moving_states, None)
        attempt(self._refuse_temperatures, None)
        self.table = attempt(self._read_table, LambdaTable(columns={OTHERS: ()}, state=0.0))
        self._soft_core = attempt(self._read_soft_core, SoftCore(0.0))
        self.molecule_type = options.text("couple-moltype")
        if self.molecule_type:
            self._in_a = attempt(lambda: options.choice("couple-lambda0", _COUPLED), ())
            self._in_b = attempt(lambda: options.choice("couple-lambda1", _COUPLED), ())
            self._intramolecular = attempt(lambda: options.flag("couple-intramol"), False)
            if self._in_a == self._in_b and not options.is_faulty(*_COUPLED_STATES):
                options.warn(
                    "couple-lambda1",
                    f"couple-lambda0 and couple-lambda1 are both {options.text('couple-lambda0')}, "
                    f"so λ does not change the coupling of {self.molecule_type}.",
                    "Set one of them to another value, such as none.",
                )

    def read_output(self) -> DhdlPlan:
        """Translate the keywords for dhdl.xvg."""
        options = self._options
        if options.integer("dh-hist-size"):
            raise options.unsupported("dh-hist-size", "Set it to 0, to write every sample.")
        if not options.flag("separate-dhdl-file"):
            options.notes.append(
                "Despite separate-dhdl-file = no, the samples of dH/dλ and ΔH go to a dhdl.xvg "
                "file, and not into the edr file."
            )
        return DhdlPlan(
            interval=options.integer("nstdhdl"),
            derivatives=options.flag("dhdl-derivatives"),
            energy=options.choice("dhdl-print-energy", _ENERGIES),
        )

    def transformed(self, system: System, molecules: Mapping[str, Sequence[Integers]]) -> System:
        """Return the system with its transformation, given its `molecules` by their type."""
        options = self._options
        alchemy = system.alchemy if isinstance(system.alchemy, Transformation) else Transformation()
        alchemy = replace(alchemy, window=self.table.window, soft_core=self._soft_core)
        if alchemy.mass_gains(system.masses) is not None:
            alchemy = replace(alchemy, holding="velocities")
            options.notes.append(
                "As in GROMACS, the masses' part of dH/dλ has the opposite sign to their true free "
                "energy. It cancels around a thermodynamic cycle."
            )
        system = replace(system, alchemy=alchemy)
        if self.molecule_type and not options.is_faulty("couple-moltype"):
            with options.blaming("couple-moltype"):
                system = decoupled(
                    system,
                    *self._chosen(molecules),
                    in_a=self._in_a,
                    in_b=self._in_b,
                    intramolecular=self._intramolecular,
                )
        if _is_idle(system):
            options.notes.append("States A and B are the same, so nothing changes with λ.")
        return system

    def _chosen(self, molecules: Mapping[str, Sequence[Integers]]) -> Sequence[Integers]:
        name = self.molecule_type
        if name.lower() == "system":
            return [atoms for of_one_type in molecules.values() for atoms in of_one_type]
        if name not in molecules:
            close = difflib.get_close_matches(name, molecules, n=8, cutoff=0)
            raise self._options.error(
                "couple-moltype",
                f"The system has no molecule of the type {quoted(name)}.",
                f"Name one that it has, such as: {', '.join(close)}.",
            )
        return molecules[name]

    def _refuse_moving_states(self) -> None:
        if self._options.number("delta-lambda"):
            raise self._options.unsupported(
                "delta-lambda", "λ cannot move during a run. Run a window for each state."
            )

    def _refuse_temperatures(self) -> None:
        if any(self._vector("temperature-lambdas")):
            raise self._options.unsupported(
                "temperature-lambdas", "Remove it: every state has the same temperature."
            )

    def _vector(self, name: str) -> tuple[float, ...]:
        place = self._options.place(name)
        values = tuple(place.number(word, name) for word in self._options.text(name).split())
        for value in (value for value in values if not 0 <= value <= 1):
            raise place.error(f"Each of {name} must lie between 0 and 1, unlike {value:g}.")
        return values

    def _read_table(self) -> LambdaTable:
        options = self._options
        given = {name: values for name in _VECTORS if (values := self._vector(name))}
        first = next(iter(given), "")
        count = len(given.get(first, ()))
        for name in (name for name in given if len(given[name]) != count):
            cause = f"{name} has {len(given[name])} values, but {first} has {count}."
            raise options.error(name, cause, "Give each a value for every state.")
        if len(given) > 1 and (value := options.number("init-lambda")) >= 0:
            options.warn(
                "init-lambda",
                f"init-lambda = {value:g} does not select a state of {' and '.join(given)}.",
                "Use init-lambda-state.",
            )
        neighbours = options.integer("calc-lambda-neighbors", least=-1) if given else -1
        return LambdaTable(
            columns={_VECTORS[name]: values for name, values in given.items()} or {OTHERS: ()},
            state=self._read_state(count),
            neighbours=None if neighbours < 0 else neighbours,
        )

    def _read_state(self, count: int) -> int | float:
        """Return the number of a state, or a λ for everything."""
        options = self._options
        state, value = (
            options.integer("init-lambda-state", least=None),
            options.number("init-lambda"),
        )
        if state >= 0 and value >= 0:
            cause = "init-lambda and init-lambda-state are both set."
            raise options.error("init-lambda", cause, "Remove one of them.")
        if value > 1:
            raise options.error("init-lambda", f"init-lambda must be at most 1, not {value:g}.")
        if value >= 0:
            return value
        if options.is_faulty("init-lambda", "init-lambda-state", *_VECTORS):
            return 0.0
        if state >= count:
            known = f"the last state is {count - 1}" if count else "no λ vector lists any state"
            raise options.error("init-lambda-state", f"init-lambda-state is {state}, but {known}.")
        if not count:
            raise options.error(
                "free-energy",
                "free-energy = yes needs a λ.",
                "Set init-lambda, or init-lambda-state and a vector such as fep-lambdas.",
            )
        if state < 0:
            options.notes.append("The mdp has no init-lambda-state, so a single run takes state 0.")
        return max(state, 0)

    def _read_soft_core(self) -> SoftCore:
        options = self._options
        options.word("sc-function", "beutler")
        if not (alpha := options.not_negative("sc-alpha")):
            return SoftCore(0.0)
        if options.number("sc-r-power") != 6:
            raise options.unsupported("sc-r-power", "Use 6.")
        if (power := options.integer("sc-power")) not in (1, 2):
            raise options.unsupported("sc-power", "Use 1 or 2.")
        coulomb = options.flag("sc-coul")
        is_single = [*self.table.columns] == [OTHERS] and not options.text("temperature-lambdas")
        if is_single and not coulomb:
            coulomb = True
            options.notes.append(
                "One λ drives everything, so Coulomb has a soft core too, as in grompp."
            )
        if not coulomb:
            self._refuse_bare_charges()
        return SoftCore(alpha, power=power, sigma=options.not_negative("sc-sigma"), coulomb=coulomb)

    def _refuse_bare_charges(self) -> None:
        for number, state in enumerate(map(self.table.lambdas, range(len(self.table)))):
            if 0 < state.coulomb < 1 and 0 < state.lj < 1:
                raise self._options.error(
                    "sc-alpha",
                    f"In state {number}, Coulomb is partly on, with no soft core, while "
                    "Lennard-Jones is soft. Opposite charges could fall onto each other.",
                    "Change coul-lambdas and vdw-lambdas in turn, or set sc-coul = yes.",
                )


def _is_idle(system: System) -> bool:
    alchemy = system.alchemy
    assert isinstance(alchemy, Transformation)
    changes = (alchemy.charges, alchemy.types, alchemy.masses)
    return not alchemy.bonded and all(each is None for each in changes)


def _is_on(options: Options) -> bool:
    written = options.text("free-energy")
    if method := _UNSUPPORTED_METHODS.get(written.lower().replace("_", "-")):
        raise options.error(
            "free-energy",
            f"free-energy = {written} asks for {method}, which is not supported.",
            "Set free-energy = yes, and run a window for each state.",
        )
    return options.choice("free-energy", {"yes": True, "no": False, "static": True})

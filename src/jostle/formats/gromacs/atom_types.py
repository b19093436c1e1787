"""A force field's atom types, and the Lennard-Jones coefficients between them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from jostle.formats.gromacs.preprocessor import Line
from jostle.formats.gromacs.sections import Sections
from jostle.formats.input_warnings import report_warning
from jostle.formats.text import is_integer, quoted
from jostle.model import limits
from jostle.model.arrays import Floats
from jostle.model.system import LennardJonesTable

# Combination rules. The first gives c6 and c12, the others σ and ε.
_COEFFICIENTS, _ARITHMETIC_SIGMA, _GEOMETRIC_SIGMA = 1, 2, 3
# Single precision rounds σ by up to 1.2e-7, and so c12 by 12 times as much.
_PARAMETER_TOLERANCE = 1.5e-6
_RULE_NAMES = {"geometric": 1, "arithmetic": 2, "geomsigeps": 3}


@dataclass(frozen=True)
class Defaults:
    """The [ defaults ] line. The scales are fudgeLJ and fudgeQQ."""

    combination_rule: int
    generate_pairs: bool
    lennard_jones_scale: float
    coulomb_scale: float


@dataclass(frozen=True)
class AtomType:
    """A line of [ atomtypes ]. `parameters` are c6 and c12, or σ and ε.

    `atomic_number` is 0 if the line has none.
    """

    name: str
    bonded_type: str
    mass: float
    charge: float
    particle: str
    parameters: tuple[float, float]
    place: Line = field(compare=False)
    atomic_number: int = field(compare=False)


class AtomTypes:
    """[ defaults ], [ atomtypes ], [ nonbond_params ] and [ pairtypes ]."""

    def __init__(self, sections: Sections, *, state_b: bool = False) -> None:
        self.defaults = _read_defaults(sections["defaults"])
        self._types: dict[str, AtomType] = {}
        for atom_type in map(_read_atom_type, sections.get("atomtypes", [])):
            if self._types.get(atom_type.name, atom_type) != atom_type:
                warn_of_override(atom_type.place, self._types[atom_type.name].place)
            self._types[atom_type.name] = atom_type
        self.bonded_types = {atom_type.bonded_type for atom_type in self._types.values()}
        self._overrides = self._read_pairs(sections, "nonbond_params")
        self._pair_types = self._read_pairs(sections, "pairtypes")
        if state_b:
            for line in sections.get("pairtypes", []):
                _refuse_changing_pair_type(line)

    def find(self, place: Line, name: str) -> AtomType:
        """Return the type that the line at `place` names."""
        if name not in self._types:
            raise place.error(
                f"There is no atom type {quoted(name)}.",
                case_hint(name, self._types)
                or "Add it to [ atomtypes ], or include the force field that has it.",
            )
        return self._types[name]

    def table(self, names: Sequence[str]) -> LennardJonesTable:
        """Return the coefficients between the named types: mixed, unless overridden."""
        limits.ATOM_TYPES.check(len(names))
        first, second = np.array([self._types[name].parameters for name in names]).T
        with np.errstate(all="ignore"):
            c6, c12 = self._convert(self._mix_first(first), np.sqrt(np.outer(second, second)))
        index = {name: row for row, name in enumerate(names)}
        for (one, other), (values, _) in self._overrides.items():
            if one in index and other in index:
                cells = [index[one], index[other]], [index[other], index[one]]
                c6[cells], c12[cells] = values
        for row, column in np.argwhere(~(np.isfinite(c6) & np.isfinite(c12)))[:1].tolist():
            raise self._types[names[row]].place.error(
                f"The types {names[row]} and {names[column]} have no finite Lennard-Jones mixture.",
                "Check the signs and sizes of their parameters.",
            )
        return LennardJonesTable(c6, c12)

    def pair_type(self, one: str, other: str) -> tuple[float, float] | None:
        """Return c6 and c12 from [ pairtypes ], if it lists these types."""
        entry = self._pair_types.get(_unordered(one, other))
        return None if entry is None else entry[0]

    def coefficients(self, place: Line, first: float, second: float) -> tuple[float, float]:
        """Return c6 and c12 for one pair's parameters, given as the combination rule has them."""
        with np.errstate(all="ignore"):
            c6, c12 = self._convert(np.array(first), np.array(second))
        if not (np.isfinite(c6) and np.isfinite(c12)):
            raise place.error("The Lennard-Jones parameters are too large.")
        return float(c6), float(c12)

    def _mix_first(self, values: Floats) -> Floats:
        rule = self.defaults.combination_rule
        if rule == _COEFFICIENTS:
            return np.asarray(np.sqrt(np.outer(values, values)))
        sigma = np.abs(values)
        if rule == _ARITHMETIC_SIGMA:
            mixed = np.add.outer(sigma, sigma) / 2
        else:
            mixed = np.sqrt(np.outer(sigma, sigma))
        return np.asarray(np.where(np.logical_or.outer(values < 0, values < 0), -mixed, mixed))

    def _convert(self, first: Floats, second: Floats) -> tuple[Floats, Floats]:
        """Turn parameters into c6 and c12. A negative σ asks for repulsion alone."""
        if self.defaults.combination_rule == _COEFFICIENTS:
            return first, second
        return np.where(first < 0, 0.0, 4 * second * first**6), 4 * second * first**12

    def _read_pairs(
        self, sections: Sections, section: str
    ) -> dict[tuple[str, str], tuple[tuple[float, float], Line]]:
        table: dict[tuple[str, str], tuple[tuple[float, float], Line]] = {}
        for line in sections.get(section, []):
            words = line.text.split()
            if len(words) < 5:
                raise line.error(f"[ {section} ] needs two types, a function and two parameters.")
            if line.integer(words[2], "the function") != 1:
                raise line.error(f"[ {section} ] function {words[2]} is not supported.", "Use 1.")
            key = _unordered(self.find(line, words[0]).name, self.find(line, words[1]).name)
            values = self.coefficients(line, *_read_parameters(line, words[3:5]))
            if key in table and not are_parameters_equal(table[key][0], values):
                warn_of_override(line, table[key][1])
            table[key] = values, line
        return table


def case_hint(name: str, known: Iterable[str]) -> str | None:
    """Return the remedy for a type that is known only in another letter case."""
    twins = (other for other in known if other.lower() == name.lower())
    return next((f"Letter case counts in types. Did you mean {twin}?" for twin in twins), None)


def are_parameters_equal(first: Sequence[float], second: Sequence[float]) -> bool:
    """Return whether two lines' parameters agree in single precision, as grompp compares them."""
    return all(map(partial(math.isclose, rel_tol=_PARAMETER_TOLERANCE), first, second))


def warn_of_override(later: Line, earlier: Line) -> None:
    """Report that a line of the force field replaces another."""
    cause = f"These parameters replace different ones from {earlier}, in every molecule."
    report_warning(later.error(cause, "Remove one of the two lines, or rename the type."))


def _unordered(one: str, other: str) -> tuple[str, str]:
    return min(one, other), max(one, other)


def _read_parameters(line: Line, words: list[str]) -> tuple[float, float]:
    first, second = (line.number(word, "a Lennard-Jones parameter") for word in words)
    return first, second


def _refuse_changing_pair_type(line: Line) -> None:
    words = line.text.split()[3:7]
    has_state_b = len(words) == 4 and words[2][0] in "+-.0123456789"
    if has_state_b and _read_parameters(line, words[:2]) != _read_parameters(line, words[2:]):
        raise line.error(
            "This line of [ pairtypes ] has other parameters in state B, which is not supported.",
            "Give both states' parameters in [ pairs ].",
        )


def _read_defaults(lines: list[Line]) -> Defaults:
    line = lines[0]
    if len(lines) > 1:
        raise lines[1].error(f"The defaults were already set at {line}.", "Use one force field.")
    words = line.text.lower().split()
    if len(words) < 2:
        raise line.error("[ defaults ] needs at least nbfunc and the combination rule.")
    function, rule, generate, lennard_jones, coulomb, power, *_ = (
        words + ["no", "1", "1", "12"][len(words) - 2 :]
    )
    if function not in ("1", "lj"):
        name = "The Buckingham potential" if function in ("2", "buckingham") else quoted(function)
        raise line.error(f"{name} is not supported as nbfunc.", "Use 1, Lennard-Jones.")
    if line.number(power, "the repulsion power") != 12:
        raise line.error(f"A repulsion power of {power} is not supported.", "Use 12.")
    number = _RULE_NAMES.get(rule) or line.integer(rule, "the combination rule")
    if number not in (_COEFFICIENTS, _ARITHMETIC_SIGMA, _GEOMETRIC_SIGMA):
        raise line.error(f"There is no combination rule {rule}.", "Use 1, 2 or 3.")
    if generate not in ("yes", "y", "no", "n"):
        raise line.error(f"gen-pairs must be yes or no, not {quoted(generate)}.")
    scales = line.number(lennard_jones, "fudgeLJ"), line.number(coulomb, "fudgeQQ")
    return Defaults(number, generate.startswith("y"), *scales)


def _read_atom_type(line: Line) -> AtomType:
    """Read: name, [bonded type], [atomic number], mass, charge, particle type, two parameters."""
    words = line.text.split()
    letters = [
        column
        for column in (5, 3, 4)
        if column + 2 < len(words) and len(words[column]) == 1 and words[column].isalpha()
    ]
    if not letters:
        raise line.error(
            f"Expected an atom type, not {quoted(line.text)}.",
            "Give its name, mass, charge, particle type (A) and two Lennard-Jones parameters.",
        )
    particle = letters[0]
    has_bonded_type = particle == 5 or (particle == 4 and not is_integer(words[1]))
    has_atomic_number = particle == 4 + has_bonded_type and is_integer(words[particle - 3])
    return AtomType(
        name=words[0],
        bonded_type=words[1] if has_bonded_type else words[0],
        mass=line.number(words[particle - 2], "the mass"),
        charge=line.number(words[particle - 1], "the charge"),
        particle=words[particle].upper(),
        parameters=_read_parameters(line, words[particle + 1 : particle + 3]),
        place=line,
        atomic_number=int(words[particle - 3]) if has_atomic_number else 0,
    )

"""dH/dλ and the energies of foreign states, in GROMACS's dhdl.xvg."""

from collections.abc import Iterable

from jostle.model.dynamics import Dynamics, target_temperatures
from jostle.model.results import Energies
from jostle.output.gromacs.lambdas import OTHERS, DhdlPlan, LambdaTable
from jostle.output.quantities import volume_work
from jostle.output.reporters import FileReporter
from jostle.output.schedule import is_due
from jostle.output.stream import RunPath

# Readers know the columns by these names, and by Grace's spelling of λ and Δ.
_NAMES = {
    OTHERS: "fep-lambda",
    "mass": "mass-lambda",
    "coulomb": "coul-lambda",
    "lj": "vdw-lambda",
    "bonded": "bonded-lambda",
    "restraint": "restraint-lambda",
}
_LAMBDA, _DELTA_H, _DERIVATIVE = r"\xl\f{}", r"\xD\f{}H", r"dH/d\xl\f{}"


class DhdlWriter(FileReporter):
    """Writes a row for each sample whose step is a multiple of the plan's interval."""

    def __init__(
        self,
        path: RunPath,
        table: LambdaTable,
        plan: DhdlPlan,
        dynamics: Dynamics,
        system_digest: str | None,
    ) -> None:
        super().__init__(path)
        self._table, self._plan, self._dynamics = table, plan, dynamics
        self._system_digest = system_digest
        # A state without a number is written in the form that GROMACS had before λ vectors.
        self._is_numbered = isinstance(table.state, int)
        self._is_old_form = not self._is_numbered and len(table.columns) == 1
        self._has_work = self._is_numbered and dynamics.barostat is not None

    def on_energies(self, energies: Energies) -> None:
        notes = self.stream.notes
        if not is_due(energies.step, self._plan.interval) or energies.step == notes.get("step"):
            return
        header = "" if "step" in notes else self._header()
        values = "".join(f" {value:#.10g}" for value in self._values(energies))
        self._write_text(f"{header}{energies.time:.6f}{values}\n")
        notes["step"] = energies.step

    def _values(self, energies: Energies) -> list[float]:
        plan, alchemy = self._plan, energies.alchemy
        assert alchemy is not None
        values = [] if plan.energy is None else [getattr(energies, plan.energy)]
        if plan.derivatives:
            values += self._table.slopes(alchemy.derivatives).values()
        values += alchemy.differences.tolist()
        if self._has_work:
            values.append(volume_work(energies, self._dynamics))
        return values

    def _header(self) -> str:
        title = f"{_DERIVATIVE} and {_DELTA_H}" if len(self._table) else _DERIVATIVE
        lines = [
            "# Written by Jostle. Energies are in kJ/mol.",
            *([f"# System digest: {self._system_digest}"] if self._system_digest else []),
            f'@    title "{title}"',
            '@    xaxis  label "Time (ps)"',
            f'@    yaxis  label "{title} (kJ/mol [{_LAMBDA}]\\S-1\\N)"',
            "@TYPE xy",
            f'@ subtitle "{self._temperature()}{self._state()}"',
            "@ legend on",
            *(f'@ s{number} legend "{name}"' for number, name in enumerate(self._legends())),
        ]
        return "".join(f"{line}\n" for line in lines)

    def _temperature(self) -> str:
        targets = target_temperatures(self._dynamics)
        return f"T = {targets.pop():g} (K) " if len(targets) == 1 else ""

    def _state(self) -> str:
        table = self._table
        if self._is_old_form:
            return f"{_LAMBDA} = {table.state:.4f}"
        number = table.state if self._is_numbered else -1
        names = _vector(_NAMES[name] for name in table.columns)
        return f"{_LAMBDA} state {number}: {names} = {self._lambdas(table.state)}"

    def _legends(self) -> list[str]:
        table, plan = self._table, self._plan
        legends = [] if plan.energy is None else [f"{plan.energy.capitalize()} Energy (kJ/mol)"]
        for name, value in table.row(table.state).items() if plan.derivatives else ():
            label = _LAMBDA if self._is_old_form else f"{_NAMES[name]} ="
            legends.append(f"{_DERIVATIVE} {label} {value:.4f}")
        start = f"{_DELTA_H} {_LAMBDA}" if self._is_old_form else f"{_DELTA_H} {_LAMBDA} to"
        legends += [f"{start} {self._lambdas(state)}" for state in table.foreign]
        return [*legends, "pV (kJ/mol)"] if self._has_work else legends

    def _lambdas(self, state: int | float) -> str:
        return _vector(f"{value:.4f}" for value in self._table.row(state).values())


def _vector(items: Iterable[str]) -> str:
    words = list(items)
    return words[0] if len(words) == 1 else f"({', '.join(words)})"

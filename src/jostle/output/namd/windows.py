"""NAMD's files of alchemical samples, for FEP and for TI. Each stage of dynamics is one window."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from jostle.model.dynamics import Dynamics
from jostle.model.results import AlchemicalEnergies, Energies
from jostle.model.units import BOLTZMANN, KCAL
from jostle.output.namd.columns import cells, log_columns
from jostle.output.plan import WindowPlan
from jostle.output.reporters import FileReporter
from jostle.output.schedule import is_due
from jostle.output.stream import RunPath

# In the order of NAMD's partitions.
_SIDES = ("appearing", "vanishing")
_BONDED_COLUMNS = ("BOND", "ANGLE", "DIHED", "IMPRP")


def alchemy_columns(energies: Energies, plan: WindowPlan) -> dict[str, float]:
    """Return NAMD's columns, in kcal/mol.

    For FEP they are the energies in this step's foreign state. For TI they are the derivatives by
    each group's own couplings.
    """
    alchemy = energies.alchemy
    assert alchemy is not None
    if plan.method == "TI":
        return {
            f"{label}{number}": alchemy.derivatives.get(f"{side}_{part}", 0.0) / KCAL
            for number, side in enumerate(_SIDES, 1)
            for label, part in (("BOND", "bonded"), ("ELECT", "coulomb"), ("VDW", "lj"))
        }
    own, state = log_columns(energies.terms), int(_looks_back(energies.step, alchemy, plan))
    coulomb, lj = (
        sum(float(alchemy.parts[f"{side}_{part}"][state]) for side in _SIDES) / KCAL
        for part in ("coulomb", "lj")
    )
    bonded = sum(own[name] for name in _BONDED_COLUMNS)
    return {"BOND2": bonded, "ELECT2": own["ELECT"] + coulomb, "VDW2": own["VDW"] + lj}


def announcement(alchemy: AlchemicalEnergies, plan: WindowPlan) -> str:
    """Return the lines with which a window starts in the log."""
    method, is_fep = plan.method, plan.method == "FEP"
    lines = [
        f"RESETTING FOR NEW {'FEP ' * is_fep}WINDOW {_lambdas(alchemy)}",
        f"WINDOW TO HAVE {plan.equilibration} STEPS OF EQUILIBRATION PRIOR TO {method} DATA "
        "COLLECTION.",
        *[f"USING CONSTANT TEMPERATURE OF {plan.temperature:g} K FOR FEP CALCULATION"] * is_fep,
    ]
    return "".join(f"{method}: {line}\n" for line in lines)


class WindowWriter(FileReporter, ABC):
    """Writes a window from its first sample until `end_window`. One of no steps leaves no trace."""

    def __init__(
        self, path: RunPath, plan: WindowPlan, dynamics: Dynamics, system_digest: str | None
    ) -> None:
        super().__init__(path)
        self._system_digest = system_digest
        self._plan, self._dynamics, self._notes = plan, dynamics, self.stream.notes

    def on_energies(self, energies: Energies) -> None:
        step, alchemy, plan = energies.step, energies.alchemy, self._plan
        assert alchemy is not None
        window = self._notes.get("window") or self._begin(step, alchemy)
        if step <= window["step"]:
            return
        window["step"] = step
        if not window["is_collecting"] and step - window["start"] >= plan.equilibration:
            window.update(is_collecting=True, sums={})
            window["text"] += (
                f"#{plan.equilibration} STEPS OF EQUILIBRATION AT LAMBDA {alchemy.window.state:g} "
                "COMPLETED\n#STARTING COLLECTION OF ENSEMBLE AVERAGE\n"
            )
        if is_due(step, self._dynamics.energy_interval):
            self._count(energies, window["sums"])
        if is_due(step, plan.interval):
            window["text"] += self._row(energies, window)
        if step > window["start"] and window["text"]:
            self._write_text(window["text"])
            window["text"] = ""

    def end_window(self) -> None:
        """Close the window, which has taken all its steps."""
        window = self._notes.pop("window", None)
        if window and window["step"] > window["start"]:
            self._write_text(self._closing(window))

    def _begin(self, step: int, alchemy: AlchemicalEnergies) -> dict[str, Any]:
        text = ("" if self.stream.size else self._title()) + self._opening(step, alchemy)
        text += self._identify_system() if self._system_digest else ""
        window = {"start": step, "step": -1, "is_collecting": False, "sums": {}, "text": text}
        self._notes["window"] = window
        return window

    def _identify_system(self) -> str:
        """Return the comments, beyond NAMD's own, by which the analysis detects mixed windows."""
        return f"#SYSTEM DIGEST: {self._system_digest}\n"

    @abstractmethod
    def _title(self) -> str:
        """Return the first lines of the file."""

    @abstractmethod
    def _opening(self, step: int, alchemy: AlchemicalEnergies) -> str:
        """Return the first lines of a window."""

    @abstractmethod
    def _count(self, energies: Energies, sums: dict[str, Any]) -> None:
        """Add a sample to the running sums, which start out empty."""

    @abstractmethod
    def _row(self, energies: Energies, window: dict[str, Any]) -> str:
        """Return a sample's line."""

    def _closing(self, window: dict[str, Any]) -> str:
        return ""


class FepWriter(WindowWriter):
    """A fepout file. Its mean and its free energy are those of the forward samples."""

    def _title(self) -> str:
        last = "  dE_avg         Temp             dG" if self._plan.has_means else "Temp"
        return (
            f"#{'STEP':>16}{'Elec':>21}{'vdW':>31}{'dE':>22}{'':9}{last}\n"
            f"#{'l':>28}{'l+dl':>17}{'l':>14}{'l+dl':>16}{'E(l+dl)-E(l)':>21}\n"
        )

    def _opening(self, step: int, alchemy: AlchemicalEnergies) -> str:
        # Readers join a restarted run to the window that the file before it leaves open.
        is_restart = step == self._dynamics.first_step > 0 and not self.stream.size
        return "" if is_restart else f"#NEW FEP WINDOW: {_lambdas(alchemy)}\n"

    def _identify_system(self) -> str:
        return f"{super()._identify_system()}#CONSTANT TEMPERATURE: {self._plan.temperature:g} K\n"

    def _count(self, energies: Energies, sums: dict[str, Any]) -> None:
        assert energies.alchemy is not None
        if _looks_back(energies.step, energies.alchemy, self._plan):
            return
        difference = float(energies.alchemy.differences[0])
        exponent = -difference / (BOLTZMANN * self._plan.temperature)
        sums.update(
            count=sums.get("count", 0) + 1,
            differences=sums.get("differences", 0.0) + difference,
            log_weights=float(np.logaddexp(sums.get("log_weights", -math.inf), exponent)),
        )

    def _row(self, energies: Energies, window: dict[str, Any]) -> str:
        step, alchemy, plan = energies.step, energies.alchemy, self._plan
        assert alchemy is not None
        if step == window["start"]:
            return ""
        is_back = _looks_back(step, alchemy, plan)
        own, other = log_columns(energies.terms), alchemy_columns(energies, plan)
        values = [own["ELECT"], other["ELECT2"], own["VDW"], other["VDW2"]]
        values += [alchemy.differences[int(is_back)] / KCAL, energies.temperature]
        if plan.has_means:
            mean, free_energy = self._estimates(window["sums"])
            values[-1:] = [mean, energies.temperature, free_energy]
            window["result"] = [alchemy.window.state, alchemy.window.foreign[0], free_energy]
        return f"{'FepE_back' if is_back else 'FepEnergy'}: {step:6} {cells(values)}\n"

    def _closing(self, window: dict[str, Any]) -> str:
        if "result" not in window:
            return ""
        state, forward, free_energy = window["result"]
        self._notes["net"] = net = self._notes.get("net", 0.0) + free_energy
        return (
            f"#Free energy change for lambda window [ {state:g} {forward:g} ] is {free_energy:g} ; "
            f"net change until now is {net:g}\n"
        )

    def _estimates(self, sums: dict[str, Any]) -> tuple[float, float]:
        """Return the mean difference and its exponential average, in kcal/mol."""
        if not sums:
            return math.nan, math.nan
        log_mean = sums["log_weights"] - math.log(sums["count"])
        thermal = BOLTZMANN * self._plan.temperature
        return sums["differences"] / sums["count"] / KCAL, -thermal * log_mean / KCAL


class TiWriter(WindowWriter):
    """Each derivative's mean since the last row, and its mean over the window."""

    def _title(self) -> str:
        names = [f"{label}{number}" for number in (1, 2) for label in ("BOND", "ELECT", "VDW")]
        return self._line("#TITITLE:    TS", names, [f"AVG{name}" for name in names])

    def _opening(self, step: int, alchemy: AlchemicalEnergies) -> str:
        state = alchemy.window.state
        couplings = self._plan.topology.couplings(state)
        partitions = (
            f"#PARTITION {number} SCALING: BOND 1 VDW {couplings[f'{side}_lj']:g} "
            f"ELEC {couplings[f'{side}_coulomb']:g}\n"
            for number, side in enumerate(_SIDES, 1)
        )
        return (
            f"#NEW TI WINDOW: LAMBDA {state:g}\n{''.join(partitions)}"
            f"#CONSTANT TEMPERATURE: {self._plan.temperature:g} K\n"
        )

    def _count(self, energies: Energies, sums: dict[str, Any]) -> None:
        """Each sum starts with its count."""
        row = [1.0, *alchemy_columns(energies, self._plan).values()]
        for name in ("recent", "all"):
            sums[name] = np.add(sums.get(name, 0.0), row).tolist()

    def _row(self, energies: Energies, window: dict[str, Any]) -> str:
        both = window["sums"].pop("recent"), window["sums"]["all"]
        recent, overall = ([total / count for total in totals] for count, *totals in both)
        return self._line(f"TI:     {energies.step:7}", recent, overall)

    @staticmethod
    def _line(start: str, recent: list[Any], overall: list[Any]) -> str:
        row = [value for pair in zip(recent, overall, strict=True) for value in pair]
        return f"{start}{cells(row[:4])}     {cells(row[4:9])}     {cells(row[9:])}\n"


def _looks_back(step: int, alchemy: AlchemicalEnergies, plan: WindowPlan) -> bool:
    """Say whether interleaved double-wide sampling is at its backward state, the second."""
    return len(alchemy.window.foreign) > 1 and step // plan.turn % 2 == 0


def _lambdas(alchemy: AlchemicalEnergies) -> str:
    states = (alchemy.window.state, *alchemy.window.foreign)
    names = ("LAMBDA SET TO", "LAMBDA2", "LAMBDA_IDWS")
    return " ".join(f"{name} {state:g}" for name, state in zip(names, states, strict=False))

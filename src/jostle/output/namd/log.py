"""A log with NAMD's lines, in its units, for the programs that read those."""

import resource
import sys
import time
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple, Self

import numpy as np

from jostle.dynamics.history import get_unbiased_pressure, has_biased_pressure
from jostle.model.arrays import Floats
from jostle.model.dynamics import Dynamics
from jostle.model.external import SteeredPull
from jostle.model.results import Energies, Frame
from jostle.model.system import System
from jostle.model.units import ANGSTROM, KCAL
from jostle.output.log import LogWriter
from jostle.output.namd.columns import cells, log_columns
from jostle.output.namd.windows import alchemy_columns, announcement
from jostle.output.plan import OutputPlan
from jostle.output.samples import Means
from jostle.output.schedule import is_due
from jostle.output.stream import RunPath
from jostle.physics.external import steering

_AFTER_A_GAP = {"ENERGY": ("ELECT", "TOTAL", "PRESSURE", "DRUDEBOND"), "FEP": (), "TI": ("ELECT2",)}
_LINES_PER_TITLE = 10
_PICONEWTONS = 69.479 * ANGSTROM / KCAL  # in 1 kJ/mol/nm, by NAMD's factor


class Clock(NamedTuple):
    """The seconds of wall and processor time, and the steps done and left, at one moment."""

    wall: float
    processor: float
    done: int
    left: int

    @classmethod
    def now(cls, done: int = 0, left: int = 0) -> Self:
        """Read the clocks."""
        return cls(time.perf_counter(), time.process_time(), done, left)


class NamdLogWriter(LogWriter):
    """A log whose samples are ENERGY lines, among FEP, TI, PRESSURE, TIMING and SMD lines.

    Attributes:
        clock: as it stood when the samples that come next were reported.
    """

    def __init__(self, path: RunPath, plan: OutputPlan, system: System, dynamics: Dynamics) -> None:
        super().__init__(path, interval=plan.log_interval)
        self.plan, self.dynamics, self._system = plan, dynamics, system
        self._pulls = [force for force in system.forces if isinstance(force, SteeredPull)]
        self._scalars, self._tensors = Means(self._notes, "scalars"), Means(self._notes, "tensors")
        self.clock = self._opened = self._timed = Clock.now()
        self._rates = (0.0, 0.0)

    def frame_intervals(self) -> list[int]:
        return [self.plan.steering_interval] if self.plan.steering_interval else []

    def on_frame(self, frame: Frame) -> None:
        if is_due(frame.step, self.plan.steering_interval):
            self._introduce(frame.step)
            for pull in self._pulls:
                self._write_text(_line("SMD ", frame.step, _steering(pull, self._system, frame)))

    def expect_news(self) -> None:
        super().expect_news()
        self._notes.pop("has_window", None)

    def _observe(self, energies: Energies) -> None:
        step, notes = energies.step, self._notes
        previous, notes["seen"] = notes.get("seen"), step
        self._introduce(step)
        if self.plan.window and energies.alchemy and not notes.get("has_window"):
            notes["has_window"] = True
            self._write_text(announcement(energies.alchemy, self.plan.window))
        if is_due(step, self.dynamics.energy_interval) and not self.minimizing:
            self._scalars.add(step, _get_unbiased_scalars(energies))
            if self.plan.pressure_interval:
                self._tensors.add(step, _get_unbiased_tensors(energies).ravel())
        is_repeat = (step, self.minimizing) == tuple(notes.get("pressures", ()))
        if is_due(step, self.plan.pressure_interval) and not is_repeat:
            notes["pressures"] = [step, self.minimizing]
            self._write_pressures(energies, with_means=previous is not None and previous < step)
        timing = self.plan.timing_interval
        if timing and previous is not None and step // timing > previous // timing:
            self._write_timing(step)

    def _introduce(self, step: int) -> None:
        """Write the facts that parsers need, before the first line and whenever they change."""
        plan, system = self.plan, self._system
        settings = {
            "TIMESTEP": f"{self.dynamics.timestep * 1000:g}",
            "FIRST TIMESTEP": self._notes.setdefault("first_step", step),
            "DCD FREQUENCY": plan.position_interval,
            "ENERGY OUTPUT STEPS": plan.log_interval,
            "TIMING OUTPUT STEPS": plan.timing_interval,
            "PRESSURE OUTPUT STEPS": plan.pressure_interval,
        }
        text = "".join(f"Info: {name:<22} {value}\n" for name, value in settings.items() if value)
        if text != self._notes.get("settings"):
            self._notes["settings"] = text
            text += f"Info: {len(system)} ATOMS\nInfo: TOTAL MASS = {system.masses.sum():g} amu\n"
            if plan.steering_interval:
                text += "SMDTITLE: TS   CURRENT_POSITION         FORCE\n"
            self._write_text(text + "\n")

    def _write_sample(self, energies: Energies) -> None:
        tables = [("ETITLE:", "ENERGY:", self._columns(energies), _AFTER_A_GAP["ENERGY"])]
        if (window := self.plan.window) and energies.alchemy:
            method, columns = window.method, alchemy_columns(energies, window)
            tables.append((f"{method}TITLE:", f"{method}:", columns, _AFTER_A_GAP[method]))
        titles = rows = ""
        for title, start, columns, gaps in tables:
            titles += _row(f"{title:<13}TS", {name: name for name in columns}, gaps)
            rows += _row(f"{start:<8}{energies.step:7}", columns, gaps)
        lines = self._notes.get("lines", 0)
        self._write_text(f"{rows}\n" if lines % _LINES_PER_TITLE else f"{titles}\n{rows}\n")
        self._notes["lines"] = lines + 1

    def _columns(self, energies: Energies) -> dict[str, float]:
        scalars = _averaged_scalars(energies)
        _, means, _ = self._scalars.take(energies.step, _get_unbiased_scalars(energies))
        columns = log_columns(energies.terms)
        potential = columns.pop("POTENTIAL")
        kinetic, temperature = energies.kinetic / KCAL, energies.temperature
        if self.minimizing:
            kinetic, temperature, means = 0.0, 0.0, np.array([potential, 0.0, *scalars[2:]])
        columns |= {"KINETIC": kinetic, "TOTAL": potential + kinetic, "TEMP": temperature}
        columns |= {"POTENTIAL": potential, "TOTALAVG": means[0], "TEMPAVG": means[1]}
        if energies.volume is not None:
            columns |= {"PRESSURE": scalars[2], "GPRESSURE": scalars[3]}
            columns |= {"VOLUME": energies.volume / ANGSTROM**3}
            columns |= {"PRESSAVG": means[2], "GPRESSAVG": means[3]}
        if energies.drude_temperature is not None:
            cold = (0.0, 0.0) if self.minimizing else (scalars[4], means[4])
            columns |= dict(zip(("DRUDEBOND", "DRBONDAVG"), cold, strict=True))
        return columns

    def _write_pressures(self, energies: Energies, *, with_means: bool) -> None:
        tensors = _pressures(energies)
        _, means, _ = self._tensors.take(energies.step, _get_unbiased_tensors(energies).ravel())
        rows = [*tensors.reshape(2, 9), *(means.reshape(2, 9) if with_means else ())]
        names = ("PRESSURE:", "GPRESSURE:", "PRESSAVG:", "GPRESSAVG:")
        lines = (_line(name, energies.step, row) for name, row in zip(names, rows, strict=False))
        self._write_text("".join(lines))

    def _write_timing(self, step: int) -> None:
        """Write the speed since the last such line. Lines of one batch of steps share theirs."""
        now, then = self.clock, self._timed
        if (steps := now.done - then.done) > 0:
            self._rates = ((now.processor - then.processor) / steps, (now.wall - then.wall) / steps)
            self._timed = now
        processor, wall = self._rates
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
        self._write_text(
            f"TIMING: {step}  CPU: {now.processor - self._opened.processor:g}, {processor:g}/step  "
            f"Wall: {now.wall - self._opened.wall:g}, {wall:g}/step, "
            f"{now.left * wall / 3600:g} hours remaining, {megabytes:f} MB of memory in use.\n"
        )


def _pressures(energies: Energies) -> Floats:
    """Return the atomic and the group tensor: zeros without a cell, and nan if not sampled."""
    if energies.pressure_tensor is None:
        return np.zeros((2, 3, 3))
    group = energies.group_pressure_tensor
    # The group tensor is not symmetric, and NAMD's rows are its columns.
    group = np.full((3, 3), np.nan) if group is None else group.T
    return np.array([energies.pressure_tensor, group])


def _get_unbiased_tensors(energies: Energies) -> Floats:
    """Return the tensors to average, whose traces are those of `get_unbiased_pressure`."""
    tensors = _pressures(energies)
    return tensors[[1, 1]] if has_biased_pressure(energies) else tensors


def _averaged_scalars(energies: Energies) -> list[float]:
    pressures = _pressures(energies).trace(axis1=1, axis2=2) / 3
    cold = [] if energies.drude_temperature is None else [energies.drude_temperature]
    return [energies.total / KCAL, energies.temperature, *pressures.tolist(), *cold]


def _get_unbiased_scalars(energies: Energies) -> list[float]:
    scalars = _averaged_scalars(energies)
    return [*scalars[:2], get_unbiased_pressure(energies), *scalars[3:]]


def _steering(pull: SteeredPull, system: System, frame: Frame) -> list[float]:
    """Return the pulled atoms' centre of mass in Å, and the force on it in pN."""
    atoms, direction = np.asarray(pull.atoms), np.asarray(pull.direction)
    direction = direction / np.linalg.norm(direction)
    weights = system.masses[atoms] / system.masses[atoms].sum()
    centre = weights @ frame.positions[atoms]
    offset = centre - (weights @ system.positions[atoms] if pull.start is None else pull.start)
    springs = pull.stiffness, pull.transverse_stiffness
    # The energy is quadratic, so an imaginary step along an axis gives exactly its slope there.
    stepped = list(offset[:, None] + 1j * np.eye(3))
    force = 0.0 - steering(stepped, frame.time, list(direction), pull.speed, *springs).imag
    return [*(centre / ANGSTROM), *(force * _PICONEWTONS)]


def _line(name: str, step: int, values: Iterable[float]) -> str:
    return f"{name} {step} {' '.join(f'{value:g}' for value in values)}\n"


def _row(start: str, columns: Mapping[str, float | str], gaps: Collection[str]) -> str:
    texts = ("     " * (name in gaps) + cells([value]) for name, value in columns.items())
    return f"{start}{''.join(texts)}\n"

"""Carries out a deck's commands for the simulation, through a driver."""

import re

import numpy as np

from jostle.decks.driver import Driver
from jostle.decks.namd.options import Entry, Options, Refusal, whole_number
from jostle.decks.namd.script import Action, Script
from jostle.decks.namd.translation import Translation
from jostle.model.results import Energies
from jostle.model.units import ANGSTROM, KCAL
from jostle.output.namd.columns import log_columns
from jostle.output.namd.windows import alchemy_columns
from jostle.output.plan import WindowPlan

_LARGEST = 1e9
_USAGE = {
    "run": "one number of steps",
    "minimize": "one number of steps",
    "firsttimestep": "one number",
    "reinitvels": "one temperature",
    "rescalevels": "one factor",
    "output": "one name",
}


class Stages:
    """What a script's actions do to one simulation."""

    def __init__(self, script: Script, translation: Translation, driver: Driver) -> None:
        self._script, self._translation, self._driver = script, translation, driver
        self._options = script.options
        self._has_run = self._has_checkpoint = False
        self._output_name: str | None = None
        self._window: WindowPlan | None = None

    def follow(self) -> None:
        """Carry out all that is left of the script."""
        while action := self._script.action:
            self._script.answer(self.act(action))
        self.finish()

    def act(self, action: Action) -> str:
        """Carry out a command, and return its result."""
        match action.name, action.arguments:
            case ("run", [steps] | ["norepeat", steps]) | ("minimize", [steps]):
                return self._run(action, whole_number(steps, action.name, action.place))
            case "reinitvels", [temperature]:
                self._driver.draw_velocities(_bounded(temperature, action, least=0))
            case "rescalevels", [factor]:
                self._driver.scale_velocities(_bounded(factor, action, least=-_LARGEST))
            case "firsttimestep", []:
                return str(self._driver.step)
            case "firsttimestep", [step]:
                self._driver.renumber(whole_number(step, action.name, action.place))
            case "output", [name]:
                self._script.require_home(action.place)
                with action.place.blamed():
                    self._driver.write_state(str(self._options.folder / name))
            case "checkpoint", []:
                self._driver.remember()
                self._has_checkpoint = True
            case "revert", []:
                if not self._has_checkpoint:
                    raise action.place.error("revert comes before any checkpoint.")
                self._driver.revert()
            case "consForceConfig", _:
                configure_forces(self._options, action)
            case "startup", []:
                pass
            case _:
                raise action.place.error(
                    f"{action.name} takes {_USAGE.get(action.name, 'nothing')}."
                )
        return ""

    def finish(self) -> None:
        """Do what NAMD does at the end of a deck. With no run so far, that is to reach numsteps."""
        options = self._options
        if not self._has_run:
            steps = 0 if self._script.has_exited else options.integer("numsteps")
            self._perform(max(steps - self._driver.step, 0), options.flag("minimization"))
        elif options.written("outputName") != self._output_name:
            self._driver.write_state(str(options.folder / options.text("outputName")))

    def _run(self, action: Action, steps: int) -> str:
        """Run or minimise, and return the Tcl that calls the deck's callback."""
        self._script.require_home(action.place)
        if self._options.flag("minimization") and action.name == "run":
            raise action.place.error(
                "run cannot be used while minimization is on.", "Use minimize instead."
            )
        self._perform(steps, action.name == "minimize")
        if not self._script.callback:
            return ""
        values = _callback_values(self._driver.energies(), self._window)
        return f"{self._script.callback} {{{' '.join(values)}}} {{{' '.join(values.values())}}}"

    def _perform(self, steps: int, minimize: bool) -> None:
        stage = self._translation.stage(self._options, steps, minimize=minimize)
        self._driver.perform(stage)
        self._window = stage.output.window
        if minimize:
            self._driver.scale_velocities(0.0)
        self._has_run, self._output_name = True, self._options.written("outputName")


def configure_forces(options: Options, action: Action) -> None:
    """Keep the lists of `consForceConfig` among the settings."""
    if not options.flag("constantForce"):
        raise Refusal(action.entry, "consForceConfig needs constantForce.", "Turn that on.")
    sizes = [len(re.findall(r"[^\s{}]+", text)) for text in action.arguments]
    if len(sizes) != 2 or sizes[1] != 3 * sizes[0]:
        raise action.place.error(
            "consForceConfig takes a list of atoms, and a list with a force for each.",
            "For example: consForceConfig {0 5} {{1 0 0} {-1 0 0}}",
        )
    value = " ".join(f"{{{text}}}" for text in action.arguments)
    options.change(Entry(action.name, value, action.place))


def _bounded(word: str, action: Action, least: float) -> float:
    if not least <= (value := action.place.number(word, action.name)) <= _LARGEST:
        raise action.place.error(f"{action.name} cannot be {word}.")
    return value


def _callback_values(energies: Energies, window: WindowPlan | None = None) -> dict[str, str]:
    """Return NAMD's labels, each with its value as a Tcl word. Here DIHED is without CMAP."""
    columns, cross = log_columns(energies.terms), energies.terms.get("cmap", 0.0) / KCAL
    values: dict[str, object] = {"TS": energies.step}
    for label, energy in columns.items():
        values |= {label: energy - cross, "CROSS": cross} if label == "DIHED" else {label: energy}
    group = energies.group_pressure_tensor
    values |= {
        "KINETIC": energies.kinetic / KCAL,
        "TOTAL": energies.total / KCAL,
        "TEMP": energies.temperature,
        "PRESSURE": energies.pressure_tensor,
        "GPRESSURE": None if group is None else group.T,  # NAMD's rows are its columns
    }
    if (box := energies.box) is not None:
        values["VOLUME"] = box.volume / ANGSTROM**3
        vectors = np.vstack([box.vectors, box.origin]) / ANGSTROM
        values |= dict(zip(("CELL_A", "CELL_B", "CELL_C", "CELL_O"), vectors, strict=True))
    if window and energies.alchemy:
        alchemy = alchemy_columns(energies, window)
        values |= {label.replace("ELECT", "ELEC"): value for label, value in alchemy.items()}
    return {label: _tcl_word(value) for label, value in values.items() if value is not None}


def _tcl_word(value: object) -> str:
    text = " ".join(map(str, np.ravel(np.asarray(value)).tolist()))
    return f"{{{text}}}" if " " in text else text

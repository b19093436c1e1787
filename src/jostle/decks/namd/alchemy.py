"""The NAMD keywords for alchemy: which atoms appear and vanish, and the window that is sampled."""

from dataclasses import replace
from typing import Literal

import numpy as np

from jostle.decks.namd import keywords
from jostle.decks.namd.atoms import AtomFiles
from jostle.decks.namd.options import Options
from jostle.model.alchemy import DualTopology, Window
from jostle.model.arrays import Floats, Integers
from jostle.model.dynamics import Dynamics, target_temperatures
from jostle.model.system import System
from jostle.model.units import ANGSTROM
from jostle.output.plan import WindowPlan

Method = Literal["FEP", "TI"]

_METHODS: dict[str, Method] = {"FEP": "FEP", "TI": "TI"}
# Before NAMD 2.7, each method had a switch of its own.
_OLD_SWITCHES: dict[str, Method] = {"fep": "FEP", "thermInt": "TI"}
_RIVALS = ("GBIS", "SASA", "pairInteraction", "tabulatedEnergies", "drude")


def read_method(options: Options) -> Method | None:
    """Return how free energies are sampled; None while alchemy is off."""
    switches = [name for name in ("alch", *_OLD_SWITCHES) if options.flag(name)]
    if len(switches) > 1:
        raise options.error(
            switches[1], f"{' and '.join(switches)} each turn on alchemy.", "Keep only alch."
        )
    if not switches:
        return None
    return _OLD_SWITCHES.get(switches[0]) or options.choice("alchType", _METHODS)


class AlchemicalGroups:
    """The atoms that appear and those that vanish.

    Attributes:
        topology: with no window yet.
    """

    def __init__(self, options: Options, files: AtomFiles) -> None:
        _refuse_unsupported(options)
        self._options, self._dropped = options, 0
        self._marks = _read_marks(options, files)
        self.topology = DualTopology(
            appearing=np.flatnonzero(self._marks == 1),
            vanishing=np.flatnonzero(self._marks == -1),
            coulomb_start=_fraction(options, "alchElecLambdaStart"),
            lj_end=_fraction(options, "alchVdwLambdaEnd"),
            shift=options.not_negative("alchVdwShiftCoeff") * ANGSTROM**2,
            decouple=options.flag("alchDecouple"),
        )

    def keep(self, atoms: Integers) -> Integers:
        """Flag the rows of atoms that do not join the two groups, and count the rest."""
        joined = self._are_joined(atoms)
        self._dropped += int(joined.sum())
        return ~joined

    def separate(self, system: System) -> System:
        """Drop the angles and torsions that join the groups. NAMD keeps bonds and CMAP terms."""
        bonded = {
            kind: terms.select(self.keep(terms.atoms)) if terms.atoms.shape[1] in (3, 4) else terms
            for kind, terms in system.bonded.items()
        }
        if self._dropped:
            self._options.notes.append(
                f"Angles and torsions that join appearing to vanishing atoms are left out, as in "
                f"NAMD: {self._dropped} in all."
            )
        links = [system.constraints, *([bonded["bond"]] if "bond" in bonded else [])]
        for first, second in (row for t in links for row in t.atoms[self._are_joined(t.atoms)][:1]):
            self._options.notes.append(
                f"A bond joins {system.describe_atom(first)} to {system.describe_atom(second)}, "
                "though one appears and the other vanishes. It is kept, as in NAMD."
            )
        return replace(system, bonded={kind: terms for kind, terms in bonded.items() if len(terms)})

    def _are_joined(self, atoms: Integers) -> Integers:
        marks = self._marks[atoms]
        return np.asarray((marks == 1).any(axis=1) & (marks == -1).any(axis=1))


def read_window(options: Options) -> Window | None:
    """Return λ. Under FEP, the foreign states are the forward one and then any backward one."""
    if (method := read_method(options)) is None:
        return None
    names = ["alchLambda"]
    if method == "FEP":
        names.append("alchLambda2")
        if options.number("alchLambdaIDWS") >= 0:
            names.append("alchLambdaIDWS")
    state, *foreign = (_fraction(options, name) for name in names)
    return Window(state, foreign)


def read_window_plan(
    options: Options, system: System, dynamics: Dynamics, log_interval: int
) -> WindowPlan | None:
    """Translate how a run's samples are written and averaged."""
    if (method := read_method(options)) is None:
        return None
    assert isinstance(system.alchemy, DualTopology)
    interval = options.integer("alchOutFreq")
    if "alchOutFreq" not in options:
        options.notes.append(
            f"Without alchOutFreq, energies are sampled every {interval} steps, which is slow."
        )
    has_path = interval and "alchOutFile" in options
    return WindowPlan(
        method=method,
        topology=system.alchemy,
        temperature=_temperature(options, dynamics),
        interval=interval,
        turn=interval or log_interval,
        path=options.folder / options.text("alchOutFile") if has_path else None,
        equilibration=options.integer("alchEquilSteps"),
        has_means=method == "TI" or options.flag("alchEnsembleAvg"),
    )


def _refuse_unsupported(options: Options) -> None:
    for refusal in options.lacking(keywords.ALCHEMY):
        raise refusal
    for name in filter(options.is_on, _RIVALS):
        raise options.refusal(
            name, f"{name} is not supported together with alchemy.", "Turn one of them off."
        )
    for name in filter(options.is_on, _OLD_SWITCHES):
        options.notes.append(
            f"{name} is read as alch with alchType {_OLD_SWITCHES[name]}, and has its soft core. "
            "For NAMD 2.6's linear scaling, set alchVdwShiftCoeff and alchElecLambdaStart to 0."
        )


def _read_marks(options: Options, files: AtomFiles) -> Floats:
    marks = files.column("alchFile", "alchCol")
    place = "alchFile" if "alchFile" in options else "coordinates"
    column = f"Column {options.text('alchCol')} of {options.text(place)}"
    if (np.abs(marks) == 2).any():
        raise options.error(
            place,
            f"{column} marks atoms with 2 or -2, for a single topology, which is not supported.",
            "Mark the atoms that appear with 1, and those that vanish with -1.",
        )
    if not (np.abs(marks) == 1).any():
        raise options.error(
            place,
            f"{column} marks no atoms with 1 or -1, so nothing would change with λ.",
            "Name the right file and column with alchFile and alchCol.",
        )
    if others := np.count_nonzero(~np.isin(marks, (-1, 0, 1))):
        options.notes.append(
            f"{column} has values other than -1, 0 and 1: {others} in all. They count as 0."
        )
    return marks


def _temperature(options: Options, dynamics: Dynamics) -> float:
    targets = target_temperatures(dynamics)
    if len(targets) != 1 or 0 in targets:
        raise options.error(
            next(filter(options.flag, _OLD_SWITCHES), "alch"),
            "Alchemy needs a thermostat that holds one constant temperature above 0 K.",
            "Turn on langevin or stochRescale, and do not use reassignIncr.",
        )
    return targets.pop()


def _fraction(options: Options, name: str) -> float:
    if not 0 <= (value := options.number(name)) <= 1:
        raise options.error(name, f"{name} must lie between 0 and 1, not {options.text(name)}.")
    return value

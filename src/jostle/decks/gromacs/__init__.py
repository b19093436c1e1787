"""A GROMACS run: an mdp file with its topology and coordinates."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from jostle.decks.deck import Deck
from jostle.decks.dry_run import check_setup
from jostle.decks.gromacs.checkpoint_start import match_velocities
from jostle.decks.gromacs.consistency import check_dynamics, check_system
from jostle.decks.gromacs.dynamics import Motion
from jostle.decks.gromacs.free_energy import read_free_energy
from jostle.decks.gromacs.nonbonded import read_nonbonded, with_wave_vectors
from jostle.decks.gromacs.options import Options
from jostle.decks.gromacs.output import (
    check_compressed_range,
    read_energy_interval,
    read_output,
    with_groups,
)
from jostle.decks.gromacs.system import SystemFiles, SystemPlan
from jostle.decks.review import Review
from jostle.model.dynamics import Dynamics
from jostle.model.nonbonded import PME, Ewald, Nonbonded
from jostle.output.plan import OutputPlan

__all__ = ["SystemFiles", "check_mdp", "load_mdp"]

_NEEDING_THE_SYSTEM = ("energygrps", "freezegrps", "freezedim", "refcoord-scaling")


def load_mdp(mdp: Path, files: SystemFiles, *, single_point: bool) -> Deck:
    """Read a deck. All that can be checked in the mdp is, before the larger files are opened.

    With `single_point`, a fault in a setting that cannot change the first energy becomes a note.
    """
    return _Translation(Options(mdp, single_point=single_point)).deck(files)


def check_mdp(mdp: Path, files: SystemFiles | None) -> Review:
    """Find all that would stop a run. Without the other files, only the mdp itself is judged."""
    options = Options(mdp, checking=True)
    translation = _Translation(options)
    if files is not None:
        options.attempt(lambda: _check_deck(options, translation.deck(files)), None)
    if files is None or options.errors:
        for name in _NEEDING_THE_SYSTEM:
            options.text(name)
    if files is None:
        translation.check_dynamics()
        options.notes.append("Without -p and -c, the topology and the groups are not checked.")
    if translation.steps < 0:
        cause = "nsteps = -1 asks for a run with no end."
        options.errors.append(options.error("nsteps", cause, "Give a length, or run with --steps."))
    return Review(options.keywords(), options.errors, options.notes)


def _check_deck(options: Options, deck: Deck) -> None:
    """Find what setting up the run would refuse, unless defaults stand in for faulty settings."""
    if Review(deck.keywords, options.errors).would_run:
        check_setup(deck)


class _Translation:
    """The settings that the mdp alone gives."""

    def __init__(self, options: Options) -> None:
        self._options = options
        output = options.for_run(lambda: read_output(options), OutputPlan())
        if free_energy := read_free_energy(options):
            dhdl = options.for_run(free_energy.read_output, output.dhdl)
            output = replace(output, lambdas=free_energy.table, dhdl=dhdl)
        self._output = output
        self._nonbonded = read_nonbonded(options)
        if free_energy is not None:
            _refuse_what_ignores_lambda(options, self._nonbonded)
        energy_interval = options.for_run(lambda: read_energy_interval(options, output), 0)
        self._motion = Motion(options, energy_interval, self._nonbonded)
        self._plan = SystemPlan(options, free_energy, needs_velocities=not self._motion.minimizes)
        if not self._plan.is_periodic:
            _refuse_what_needs_a_box(options, self._nonbonded, self._motion.dynamics)

    @property
    def steps(self) -> int:
        """The number of steps, or -1 if the dynamics have no end."""
        return self._motion.steps

    def check_dynamics(self, dynamics: Dynamics | None = None) -> None:
        """Check `dynamics`, or by default those that are known before the system is read."""
        options, motion = self._options, self._motion
        if not motion.minimizes:
            check = partial(check_dynamics, options, dynamics or motion.dynamics, motion.coupled)
            options.for_run(check, None)

    def deck(self, files: SystemFiles) -> Deck:
        """Read the system, and complete the settings that depend on it."""
        options, nonbonded = self._options, self._nonbonded
        system, groups = self._plan.load(files)
        dynamics = self._motion.for_system(system, groups)
        if self._plan.drawn is None and not self._motion.minimizes:
            system, dynamics = match_velocities(system, dynamics, files.coordinates)
        if system.box is not None:
            nonbonded = with_wave_vectors(options, nonbonded, system.box)
        output, coupled = self._output, self._motion.coupled
        output = options.for_run(lambda: with_groups(options, output, groups, coupled), output)
        options.for_run(lambda: check_compressed_range(options, output, system), None)
        deck = Deck(
            system=system,
            nonbonded=nonbonded,
            dynamics=dynamics,
            steps=self._motion.steps,
            output=output,
            minimization=self._motion.minimization,
            drawn=self._plan.drawn,
        )
        self.check_dynamics(dynamics)
        check_system(options, deck, files.coordinates)
        notes = list(options.notes)
        if unread := options.unread():
            notes.append(f"These keywords have no effect on this run: {', '.join(unread)}.")
        return replace(deck, keywords=options.keywords(), notes=notes)


def _refuse_what_ignores_lambda(options: Options, nonbonded: Nonbonded) -> None:
    assert nonbonded.lennard_jones is not None
    mesh = nonbonded.lennard_jones.mesh
    for name, is_used, remedy in (
        ("coulombtype", isinstance(nonbonded.coulomb, Ewald), "Use PME."),
        ("lj-pme-comb-rule", mesh is not None and mesh.mixing != "geometric", "Use Geometric."),
    ):
        if is_used:
            cause = f"{name} = {options.text(name)} is not supported with free-energy = yes."
            options.refuse(options.error(name, cause, remedy))


def _refuse_what_needs_a_box(options: Options, nonbonded: Nonbonded, dynamics: Dynamics) -> None:
    lennard_jones = nonbonded.lennard_jones
    assert lennard_jones is not None
    needs_box = {
        "coulombtype": isinstance(nonbonded.coulomb, PME | Ewald),
        "vdwtype": lennard_jones.mesh is not None,
        "DispCorr": lennard_jones.correction is not None,
        "pcoupl": dynamics.barostat is not None,
    }
    for name in filter(needs_box.__getitem__, needs_box):
        cause = f"{name} = {options.text(name)} needs a periodic box, but pbc = no."
        options.refuse(options.error(name, cause, "Remove the line, or set pbc = xyz."))

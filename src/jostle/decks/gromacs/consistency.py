"""The combinations of settings on which grompp stops because the result is wrong or unintended.

Each is reported as a warning, which `--maxwarn` can allow.
"""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from jostle.decks.deck import Deck
from jostle.decks.gromacs.options import Options
from jostle.formats.atom_order import compute_distances, list_rest_lengths
from jostle.formats.connectivity import pair_codes
from jostle.formats.input_warnings import report_warning
from jostle.model.barostats import BerendsenBarostat, CellRescale, Compressing, ParrinelloRahman
from jostle.model.dynamics import Dynamics
from jostle.model.errors import InputError
from jostle.model.external import PositionRestraints
from jostle.model.nonbonded import PME, Ewald
from jostle.model.system import System
from jostle.model.terms import Terms
from jostle.model.thermostats import Annealing, Thermostat
from jostle.model.thermostats.berendsen import Berendsen
from jostle.model.thermostats.nose_hoover import NoseHoover

# The minimum number of coupling intervals in a coupling time, in GROMACS 2026.
_MIN_INTERVAL_COUNTS: dict[type, int] = {
    Berendsen: 5,
    NoseHoover: 20,
    BerendsenBarostat: 25,
    CellRescale: 25,
    ParrinelloRahman: 200,
}
_MIN_STEPS_PER_PERIOD = 5
# grompp asks for a factor of 2 between tau-p and tau-t, and enforces this one.
_MIN_PERIOD_RATIO = 1.9
_TIME_TOLERANCE = 1e-6


def check_dynamics(options: Options, dynamics: Dynamics, coupled: Sequence[bool]) -> None:
    """Check the start and the coupling. `coupled` says which of `tc-grps` have a thermostat."""
    if options.is_faulty("dt", "tau-t", "ref-t", "tau-p"):
        return  # in a check, where a default has taken the place of the value
    if options.flag("gen-vel") and options.flag("continuation"):
        options.warn_for_run(
            "gen-vel",
            "gen-vel = yes discards the velocities of the run that continuation = yes continues.",
            "Set one of the two to no.",
        )
    given = dynamics.thermostat or ()
    thermostats = [given] if isinstance(given, Thermostat) else list(given)
    for thermostat in thermostats:
        if isinstance(thermostat, Berendsen | NoseHoover):
            _check_coupling_time(options, thermostat, thermostat.time_constant, dynamics.timestep)
        _check_annealing_start(options, thermostat, dynamics.start_time)
    if isinstance(barostat := dynamics.barostat, Compressing):
        _check_coupling_time(options, barostat, barostat.coupling_time, dynamics.timestep)
        _check_barostat_with_thermostats(options, barostat, thermostats, coupled)


def check_system(options: Options, deck: Deck, coordinates_path: Path) -> None:
    """Check the settings of `deck` against its system."""
    lennard_jones, coulomb = deck.nonbonded.lennard_jones, deck.nonbonded.coulomb
    assert lennard_jones is not None
    assert coulomb is not None
    # grompp lets a minimisation without PME close the gaps of a modelled loop, as for Martini.
    if deck.minimization is None or isinstance(coulomb, PME | Ewald):
        cutoff = max(lennard_jones.cutoff, coulomb.cutoff)
        _check_bond_lengths(deck.system, cutoff, coordinates_path)
    if deck.minimization is None:
        if deck.steps:
            _check_bond_periods(options, deck.system, deck.dynamics.timestep)
        _check_reference_scaling(options, deck.system, deck.dynamics)
        _check_momentum_groups(options, deck.system, deck.dynamics)


def _check_coupling_time(
    options: Options, coupling: Thermostat | Compressing, time: float, timestep: float
) -> None:
    time_name, interval_name = (
        ("tau-t", "nsttcouple") if isinstance(coupling, Thermostat) else ("tau-p", "nstpcouple")
    )
    min_count, interval = (
        _MIN_INTERVAL_COUNTS[type(coupling)],
        max(options.integer(interval_name, None), 1),
    )
    if time * (1 + _TIME_TOLERANCE) < (min_time := min_count * interval * timestep):
        options.warn_for_run(
            time_name,
            f"{time_name} = {time:g} ps is too short to integrate accurately: it must be at least "
            f"{min_count} times {interval_name} × dt, which is {min_time:g} ps.",
            f"Raise {time_name}" + (f", or remove {interval_name}." if interval > 1 else "."),
        )


def _check_annealing_start(options: Options, thermostat: Thermostat, start_time: float) -> None:
    schedule = thermostat.temperature
    if isinstance(schedule, Annealing) and schedule.times[0] > start_time + _TIME_TOLERANCE:
        options.warn_for_run(
            "annealing-time",
            f"annealing-time starts at {schedule.times[0]:g} ps, after tinit = {start_time:g} ps.",
            "Add a point at tinit.",
        )


def _check_barostat_with_thermostats(
    options: Options, barostat: Compressing, thermostats: list[Thermostat], coupled: Sequence[bool]
) -> None:
    schedules = {thermostat.schedule for thermostat in thermostats}
    if isinstance(barostat, CellRescale) and (len(schedules) > 1 or not all(coupled)):
        options.warn_for_run(
            "pcoupl",
            "pcoupl = C-rescale needs one temperature for all of tc-grps, but they differ "
            f"(ref-t = {options.text('ref-t')}, tau-t = {options.text('tau-t')}). It would take "
            "that of the first coupled group.",
            "Couple every group to the same temperature, or use Parrinello-Rahman.",
        )
    periods = [each.period for each in thermostats if isinstance(each, NoseHoover)]
    time = barostat.coupling_time
    if isinstance(barostat, ParrinelloRahman) and time < _MIN_PERIOD_RATIO * max(
        periods, default=0
    ):
        options.warn_for_run(
            "tau-p",
            f"With Nose-Hoover and Parrinello-Rahman, tau-p = {time:g} ps may resonate with "
            f"tau-t = {max(periods):g} ps.",
            "Make tau-p at least twice tau-t.",
        )


def _check_bond_lengths(system: System, cutoff: float, coordinates_path: Path) -> None:
    """A bond beyond the cutoff shows a wrong box or atom order, even in a file without names."""
    bonds = list_rest_lengths(system)
    bonds = bonds.select((system.masses[bonds.atoms] > 0).all(axis=1))
    lengths = compute_distances(bonds.atoms, system.positions, system.box)
    for row in np.flatnonzero(lengths > np.maximum(cutoff, 3 * bonds.parameters[:, 0]))[:1]:
        first, second = map(system.describe_atom, bonds.atoms[row])
        cause = (
            f"The bond of {bonds.parameters[row, 0]:.3g} nm between {first} and {second} is "
            f"{lengths[row]:.3g} nm long, beyond the cutoff of {cutoff:g} nm."
        )
        remedy = "Check the box and the order of the atoms. With pbc = no, make molecules whole."
        report_warning(InputError(cause, remedy, file=coordinates_path))


def _list_harmonic_bonds(system: System) -> Iterator[Terms]:
    """Yield tables of bonds with the force constant at their rest length, in state A."""
    for tables in (system.bonded, getattr(system.alchemy, "bonded", {})):
        for kind in tables.keys() & {"bond", "spring", "quartic_bond"}:
            lengths, stiffness = tables[kind].parameters.T[:2]
            scale = 2 * lengths**2 if kind == "quartic_bond" else 1
            yield Terms(tables[kind].atoms, (scale * stiffness)[:, None])


def _check_bond_periods(options: Options, system: System, timestep: float) -> None:
    bonds = Terms.joined([Terms.empty(2, 1), *_list_harmonic_bonds(system)])
    bonds = bonds.select((system.masses[bonds.atoms] > 0).all(axis=1))
    squared_frequencies = bonds.parameters[:, 0] * (1 / system.masses[bonds.atoms]).sum(axis=1)
    rows = np.flatnonzero(
        squared_frequencies * (_MIN_STEPS_PER_PERIOD * timestep) ** 2 > math.tau**2
    )
    if not len(rows):
        return
    water_sides = system.rigid_waters.atoms[:, [0, 1, 0, 2, 1, 2]].reshape(-1, 2)
    rigid_pairs = np.concatenate([system.constraints.atoms, water_sides])
    codes, rigid_codes = (
        pair_codes(len(system), each) for each in (bonds.atoms[rows], rigid_pairs)
    )
    if len(rows := rows[~np.isin(codes, rigid_codes)]):
        row = rows[squared_frequencies[rows].argmax()]
        first, second = map(system.describe_atom, bonds.atoms[row])
        options.warn_for_run(
            "dt",
            f"The bond between {first} and {second} has a period of "
            f"{math.tau / math.sqrt(squared_frequencies[row]):.2g} ps, which is less than "
            f"{_MIN_STEPS_PER_PERIOD} steps of dt = {timestep:g} ps.",
            "Lower dt, or constrain the bond (constraints = h-bonds, and no -DFLEXIBLE).",
        )


def _check_reference_scaling(options: Options, system: System, dynamics: Dynamics) -> None:
    if not isinstance(barostat := dynamics.barostat, Compressing):
        return
    compressibility = barostat.components("compressibility")
    is_scaled = (compressibility[:3] > 0) | compressibility[3:].any()
    for force in system.forces:
        if not isinstance(force, PositionRestraints) or force.follow_box != "none":
            continue
        if np.asarray(force.stiffness)[:, is_scaled].any():
            options.warn_for_run(
                "pcoupl",
                f"pcoupl = {options.text('pcoupl')} scales the box, but with refcoord-scaling = no "
                "the reference of the position restraints stays fixed, which biases the pressure.",
                "Set refcoord-scaling = com or all.",
            )


def _check_momentum_groups(options: Options, system: System, dynamics: Dynamics) -> None:
    if not dynamics.momentum_groups:
        return
    is_omitted = system.masses > 0
    for atoms in (*dynamics.momentum_groups, *([system.fixed.atoms] if system.fixed else [])):
        is_omitted[atoms] = False
    for atom in np.flatnonzero(is_omitted)[:1]:
        options.warn_for_run(
            "comm-grps",
            f"comm-grps = {options.text('comm-grps')} omits {is_omitted.sum():,} atoms, such as "
            f"{system.describe_atom(atom)}, which would drift relative to the others.",
            "Put every atom in one of comm-grps, or remove the line.",
        )

"""The mdp keywords for what is written."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jostle.decks.gromacs.groups import Groups
from jostle.decks.gromacs.keywords import DEFAULTS
from jostle.decks.gromacs.options import Options
from jostle.formats.xdr import MAX_XTC_INTEGER
from jostle.model.system import System
from jostle.output.molecules import whole_molecules
from jostle.output.plan import OutputPlan


def read_output(options: Options) -> OutputPlan:
    """Translate the output intervals."""
    compressed_interval = options.integer("nstxout-compressed")
    precision = OutputPlan.compressed_precision
    if compressed_interval:
        options.text("compressed-x-grps")  # `with_groups` resolves it, once there is a system
        precision = options.positive("compressed-x-precision")
    return OutputPlan(
        log_interval=options.integer("nstlog"),
        energy_interval=options.integer("nstenergy"),
        position_interval=options.integer("nstxout"),
        velocity_interval=options.integer("nstvout"),
        force_interval=options.integer("nstfout"),
        compressed_interval=compressed_interval,
        compressed_precision=precision,
    )


def with_groups(
    options: Options, output: OutputPlan, groups: Groups, coupled: Sequence[bool]
) -> OutputPlan:
    """Add what depends on groups. `coupled` says which of `tc-grps` have a thermostat."""
    if any(coupled):
        names = groups.named_by(options, "tc-grps")
        output = replace(output, temperature_groups=tuple(itertools.compress(names, coupled)))
    if output.compressed_interval and (chosen := groups.named_by(options, "compressed-x-grps")):
        atoms = np.sort(np.concatenate(list(chosen.values())))
        if len(atoms) == 0:
            raise options.error("compressed-x-grps", "compressed-x-grps holds no atoms.")
        output = replace(output, compressed_atoms=tuple(atoms.tolist()))
    return output


def check_compressed_range(options: Options, output: OutputPlan, system: System) -> None:
    """Refuse a `compressed-x-precision` at which XTC cannot hold the first frame."""
    if not output.compressed_interval:
        return
    positions = whole_molecules(system, system.positions, system.box, output.wrapping)
    if output.compressed_atoms is not None:
        positions = positions[list(output.compressed_atoms)]
    name, max_coordinate = "compressed-x-precision", np.abs(positions).max()
    if max_coordinate * output.compressed_precision >= MAX_XTC_INTEGER:
        raise options.error(
            name,
            f"A coordinate of {max_coordinate:.3g} nm is too large for XTC at {name} = "
            f"{options.text(name)}.",
            f"Use a value well below {MAX_XTC_INTEGER / max_coordinate:.1g}, or set nstxout.",
        )


def read_energy_interval(options: Options, output: OutputPlan) -> int:
    """Return how often to compute energies, so that each step that writes them has them."""
    asked = options.integer("nstcalcenergy", least=None)
    if asked < 0:
        asked = int(DEFAULTS["nstcalcenergy"])
    interval = math.gcd(asked, output.energy_interval, output.log_interval, output.dhdl.interval)
    if interval != asked:
        names = "nstenergy, nstlog and nstdhdl" if output.dhdl.interval else "nstenergy and nstlog"
        options.notes.append(f"nstcalcenergy is {interval} in place of {asked}, to divide {names}.")
    return interval

"""Gives an mdp that starts from a checkpoint the velocities that suit its integrator."""

from dataclasses import replace
from pathlib import Path

from jostle.formats.checkpoint import CHECKPOINT, read_checkpoint
from jostle.formats.kinds import CoordinateFormat
from jostle.formats.registry import recognise
from jostle.model.dynamics import Dynamics
from jostle.model.system import System


def match_velocities(
    system: System, dynamics: Dynamics, coordinates: Path
) -> tuple[System, Dynamics]:
    """Return settings that continue the trajectory of a checkpoint, as `grompp -t` does.

    `system` has the velocities of the integrator that wrote `coordinates`.
    """
    if recognise(coordinates, CoordinateFormat) is not CHECKPOINT:
        return system, dynamics
    checkpoint = read_checkpoint(coordinates)
    if dynamics.integrator == "leapfrog":
        return replace(system, velocities=checkpoint.state.velocities), dynamics
    return system, replace(dynamics, half_step_start=checkpoint.on_step is None)

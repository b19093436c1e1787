"""Systems from OpenMM, which brings its force fields and its preparation of structures."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from jostle.bridges.openmm import bonded, custom, custom_pairs, drude, nonbonded, solvent
from jostle.bridges.openmm.particles import read_particles
from jostle.bridges.openmm.parts import Parts, refusal
from jostle.bridges.openmm.topology import read_molecules
from jostle.model.errors import InputError
from jostle.model.nonbonded import Nonbonded
from jostle.model.source_dynamics import SourceDynamics
from jostle.model.system import System

__all__ = ["from_openmm"]

_log = logging.getLogger("jostle")

# By OpenMM's class, in the order of reading: a later force may build on an earlier one.
_READERS: dict[str, Callable[[Any, Parts], None]] = {
    "NonbondedForce": nonbonded.read_nonbonded,
    "CustomNonbondedForce": custom_pairs.read_pairs,
    "GBSAOBCForce": solvent.read_obc,
    "CustomGBForce": solvent.read_custom_born,
    "LCPOForce": solvent.read_surface,
    "DrudeForce": drude.read_drude,
    "HarmonicAngleForce": bonded.read_angles,
    "HarmonicBondForce": bonded.read_bonds,
    "PeriodicTorsionForce": bonded.read_periodic_torsions,
    "RBTorsionForce": bonded.read_ryckaert_bellemans,
    "CMAPTorsionForce": bonded.read_maps,
    "CustomBondForce": custom.read_bonds,
    "CustomAngleForce": custom.read_angles,
    "CustomTorsionForce": custom.read_torsions,
    "CustomExternalForce": custom.read_external,
}
# OpenMM keeps these among its forces. Each names the argument of Dynamics that does its job.
_DYNAMICS = {
    "CMMotionRemover": "momentum_removal_interval",
    "AndersenThermostat": "thermostat",
    "MonteCarloBarostat": "barostat",
    "MonteCarloAnisotropicBarostat": "barostat",
    "MonteCarloMembraneBarostat": "barostat",
    "MonteCarloFlexibleBarostat": "barostat",
}


def from_openmm(
    system: Any, positions: Any, topology: Any = None, *, velocities: Any = None, box: Any = None
) -> tuple[System, Nonbonded]:
    """Return the system and the nonbonded settings that give an OpenMM system's forces.

    Each array may be an OpenMM quantity, or plain numbers in nm and ps.

    Args:
        system: an `openmm.System`, which is left as it is.
        topology: an `openmm.app.Topology`, for the labels of atoms, and their molecules.
        box: a `Box` or three vectors, in place of a periodic system's default ones.

    Raises:
        InputError: names a force, an option or a virtual site that cannot be mapped.
    """
    _require_system(system)
    by_class: dict[str, list[Any]] = {}
    for force in system.getForces():
        name = type(force).__name__
        if name not in _READERS and name not in _DYNAMICS:
            raise refusal(force, "Jostle has no such force")
        by_class.setdefault(name, []).append(force)
    parts = Parts(system, read_particles(system, positions, topology, velocities, box))
    parts.require_whole_groups()
    for name, read in _READERS.items():
        for force in by_class.get(name, ()):
            read(force, parts)
            if getattr(force, "getNumEnergyParameterDerivatives", int)():
                _log.warning("The parameter derivatives of %s are left out.", force.getName())
    assembled = parts.assembled()
    return replace(
        assembled,
        molecule_indices=read_molecules(assembled, topology),
        source_dynamics=_read_dynamics(by_class),
    ), parts.nonbonded


def _read_dynamics(forces_by_class: Mapping[str, list[Any]]) -> SourceDynamics:
    """A barostat with a frequency of 0 is switched off."""
    names = {
        role: name
        for name, role in _DYNAMICS.items()
        for force in forces_by_class.get(name, ())
        if role != "barostat" or force.getFrequency()
    }
    return SourceDynamics(
        thermostat=names.get("thermostat"),
        barostat=names.get("barostat"),
        removes_momentum="momentum_removal_interval" in names,
    )


def _require_system(system: Any) -> None:
    try:
        import openmm
    except ImportError:
        raise InputError(
            "from_openmm needs OpenMM.", "Install it: pip install 'jostle[openmm]'"
        ) from None
    if not isinstance(system, openmm.System):
        raise InputError(
            f"from_openmm needs an openmm.System, not a {type(system).__name__}.",
            "Make one with createSystem().",
        )

"""What alchemy cannot be combined with."""

from jostle.forces.alchemy.ends import Ends
from jostle.model.alchemy import DualTopology
from jostle.model.errors import InputError
from jostle.model.external import ElectricField
from jostle.model.nonbonded import Ewald, Nonbonded
from jostle.model.surface import SurfaceArea
from jostle.model.system import System


def require_supported(system: System, nonbonded: Nonbonded) -> None:
    """Refuse, by name, any physics that would not follow λ."""
    dispersion, alchemy = nonbonded.lennard_jones, system.alchemy
    mesh = None if dispersion is None else dispersion.mesh
    for feature, is_used in {
        "energy groups": bool(system.energy_groups),
        "an implicit solvent": nonbonded.solvent is not None,
        "a surface-area term": any(isinstance(force, SurfaceArea) for force in system.forces),
        "a plain Ewald sum": isinstance(nonbonded.coulomb, Ewald),
        "a Lorentz-Berthelot dispersion mesh": mesh is not None and mesh.mixing != "geometric",
    }.items():
        if is_used:
            raise InputError(
                f"Alchemy cannot be combined with {feature}.", "Leave one of them out."
            )
    is_switched = dispersion is not None and dispersion.modifier == "charmm-force-switch"
    if isinstance(alchemy, DualTopology) and dispersion is not None and is_switched:
        room = dispersion.cutoff**2 - (dispersion.switch_distance or 0) ** 2
        if alchemy.shift >= room:
            raise InputError(
                f"A soft core of {alchemy.shift:g} nm² moves the force switch past the cutoff.",
                f"Keep it below {room:g} nm², or start the switch sooner.",
            )


def require_no_field_on_changing_charges(system: System, ends: Ends) -> None:
    """Refuse an electric field that would push on the first state's charges at every λ."""
    has_field = any(isinstance(force, ElectricField) for force in system.forces)
    if has_field and ends.source("coulomb", lambda end: end.charges).rates:
        raise InputError(
            "Charges that change with λ cannot be combined with an electric field.",
            "Leave one of them out.",
        )

"""The names under which a checkpoint stores the settings classes and their attributes.

They are part of the checkpoint format, so they never change. A key is read from the attribute of
the same name, with underscores for spaces; renaming one raises AttributeError until it is mapped.
"""

from collections.abc import Mapping
from typing import Any

from jostle.model import alchemy, barostats, external, nonbonded, thermostats
from jostle.model.description import list_fields
from jostle.model.drude import DrudeParticles
from jostle.model.dynamics import MultipleTimeSteps
from jostle.model.potentials import PairTable
from jostle.model.solvent import GeneralizedBorn
from jostle.model.surface import SurfaceArea
from jostle.model.system import LennardJonesTable
from jostle.model.terms import Terms
from jostle.model.thermostats.berendsen import Berendsen
from jostle.model.thermostats.nose_hoover import NoseHoover
from jostle.model.thermostats.rescale import Rescale
from jostle.model.thermostats.velocity_rescale import VelocityRescale

_EWALD = "cutoff, tolerance, shift, background, background pressure"
_THERMOSTAT = "temperature, atoms"
_BAROSTAT = "pressure, shape, surface tension, interval"
_COMPRESSING = f"{_BAROSTAT}, coupling time, compressibility"

# class: (its stored name, the keys of its attributes)
STORED_CLASSES: Mapping[type, tuple[str, str]] = {
    Terms: ("Terms", "atoms, parameters"),
    LennardJonesTable: ("LennardJonesTable", "c6, c12"),
    DrudeParticles: (
        "DrudeParticles",
        "particles, parents, stiffness, polarizabilities, tholes, anisotropy, pair tholes, "
        "pair cutoff, wall, wall temperature, wall stiffness",
    ),
    nonbonded.Nonbonded: (
        "Nonbonded",
        "lennard jones, coulomb, solvent, dielectric, coulomb constant, scale, cut 14",
    ),
    nonbonded.LennardJones: ("LennardJones", "cutoff, modifier, switch distance, correction, mesh"),
    nonbonded.DispersionCorrection: ("DispersionCorrection", "pressure, repulsion, average"),
    nonbonded.DispersionPME: ("DispersionPME", "tolerance, spacing, order, mixing"),
    nonbonded.CoulombCutoff: ("CoulombCutoff", "cutoff, shift, on excluded"),
    nonbonded.TaperedCoulomb: ("TaperedCoulomb", "cutoff"),
    nonbonded.ReactionField: ("ReactionField", "cutoff, solvent dielectric, on excluded"),
    nonbonded.PME: ("PME", f"{_EWALD}, spacing, order"),
    nonbonded.Ewald: ("Ewald", f"{_EWALD}, modes, largest wave number"),
    GeneralizedBorn: (
        "GeneralizedBorn",
        "cutoff, model, solvent dielectric, kappa, ending, reach, radius offset, largest radius, "
        "surface tension",
    ),
    SurfaceArea: ("SurfaceArea", "radii, weights, tension, probe radius, name"),
    PairTable: ("PairTable", "distances, energies, slopes, choices, name"),
    external.ConstantForce: ("ConstantForce", "atoms, forces, scale, name"),
    external.PositionRestraints: (
        "PositionRestraints",
        "atoms, reference, stiffness, scale, exponent, radius, follow box, name",
    ),
    external.SteeredPull: (
        "SteeredPull",
        "atoms, direction, stiffness, speed, start, transverse stiffness, name",
    ),
    external.ElectricField: (
        "ElectricField",
        "strength, angular frequency, peak time, pulse width, counted, name",
    ),
    external.FixedAtoms: ("FixedAtoms", "atoms, interact, holding virial"),
    alchemy.Lambdas: ("Lambdas", "coulomb, lj, bonded, restraint, mass"),
    alchemy.Window: ("Window", "state, foreign"),
    alchemy.SoftCore: ("SoftCore", "alpha, power, sigma, coulomb"),
    alchemy.Transformation: (
        "Transformation",
        "window, charges, types, masses, bonded, soft core, holding",
    ),
    alchemy.DualTopology: (
        "DualTopology",
        "window, appearing, vanishing, coulomb start, lj end, shift, decouple",
    ),
    MultipleTimeSteps: ("MultipleTimeSteps", "long range, short range, splitting, slow terms"),
    thermostats.Annealing: ("Annealing", "times, temperatures, periodic"),
    thermostats.Langevin: ("Langevin", f"{_THERMOSTAT}, friction"),
    thermostats.DrudeLangevin: (
        "DrudeLangevin",
        f"{_THERMOSTAT}, friction, drude temperature, drude friction",
    ),
    thermostats.Reassign: ("Reassign", f"{_THERMOSTAT}, interval"),
    Rescale: ("Rescale", f"{_THERMOSTAT}, interval"),
    Berendsen: ("Berendsen", f"{_THERMOSTAT}, interval, coupling time"),
    VelocityRescale: ("VelocityRescale", f"{_THERMOSTAT}, interval, coupling time"),
    NoseHoover: ("NoseHoover", f"{_THERMOSTAT}, interval, period, chain length"),
    barostats.CellRescale: ("CellRescale", _COMPRESSING),
    barostats.BerendsenBarostat: ("BerendsenBarostat", _COMPRESSING),
    barostats.ParrinelloRahman: ("ParrinelloRahman", _COMPRESSING),
    barostats.LangevinPiston: ("LangevinPiston", f"{_BAROSTAT}, period, decay, temperature"),
}


def list_stored_fields(settings: Any) -> tuple[str, dict[str, Any]]:
    """Return the stored name of a settings object's class, and its attributes by stored key.

    A class that no deck produces, such as a user's thermostat, keeps its Python names.
    """
    if type(settings) not in STORED_CLASSES:
        return list_fields(settings)
    name, keys = STORED_CLASSES[type(settings)]
    return name, {key: getattr(settings, key.replace(" ", "_")) for key in keys.split(", ")}

"""The public API, which `jostle` hands on. Later releases keep all that is named here."""

from jostle.decks import Deck, load_deck
from jostle.formats.coordinates import Coordinates
from jostle.formats.systems import read_coordinates, read_system
from jostle.jobs.checkpoints import load_checkpoint, save_checkpoint
from jostle.model.alchemy import DualTopology, Lambdas, SoftCore, Transformation, Window
from jostle.model.barostats import BerendsenBarostat, CellRescale, LangevinPiston, ParrinelloRahman
from jostle.model.box import Box
from jostle.model.callback import CallbackForce
from jostle.model.decoupling import decoupled
from jostle.model.drude import DrudeParticles
from jostle.model.dynamics import Dynamics, MultipleTimeSteps
from jostle.model.errors import DeviceError, InputError, JostleError, SimulationError
from jostle.model.external import (
    ConstantForce,
    ElectricField,
    FixedAtoms,
    PositionRestraints,
    SteeredPull,
)
from jostle.model.forces import Force
from jostle.model.lcpo_types import surface_area
from jostle.model.minimization import Minimization, MinimizationResult
from jostle.model.nonbonded import (
    PME,
    CoulombCutoff,
    DispersionCorrection,
    DispersionPME,
    Ewald,
    LennardJones,
    Nonbonded,
    PairList,
    ReactionField,
    TaperedCoulomb,
)
from jostle.model.potentials import BondPotential, ExternalPotential, PairPotential, PairTable
from jostle.model.reporter import Reporter
from jostle.model.results import AlchemicalEnergies, Energies, Frame, RunResult, Timings
from jostle.model.solvent import GeneralizedBorn
from jostle.model.state import State
from jostle.model.surface import SurfaceArea
from jostle.model.system import Labels, LennardJonesTable, System
from jostle.model.terms import Terms
from jostle.model.thermostats import Annealing, DrudeLangevin, Langevin, Reassign
from jostle.model.thermostats.berendsen import Berendsen
from jostle.model.thermostats.nose_hoover import NoseHoover
from jostle.model.thermostats.rescale import Rescale
from jostle.model.thermostats.velocity_rescale import VelocityRescale
from jostle.offload.evaluator import Evaluation, Evaluator
from jostle.output import EnergyWriter, TrajectoryWriter, Wrapping, write_coordinates
from jostle.replicas.exchange import ReplicaExchange
from jostle.simulation import Simulation

__all__ = [
    "PME",
    "AlchemicalEnergies",
    "Annealing",
    "Berendsen",
    "BerendsenBarostat",
    "BondPotential",
    "Box",
    "CallbackForce",
    "CellRescale",
    "ConstantForce",
    "Coordinates",
    "CoulombCutoff",
    "Deck",
    "DeviceError",
    "DispersionCorrection",
    "DispersionPME",
    "DrudeLangevin",
    "DrudeParticles",
    "DualTopology",
    "Dynamics",
    "ElectricField",
    "Energies",
    "EnergyWriter",
    "Evaluation",
    "Evaluator",
    "Ewald",
    "ExternalPotential",
    "FixedAtoms",
    "Force",
    "Frame",
    "GeneralizedBorn",
    "InputError",
    "JostleError",
    "Labels",
    "Lambdas",
    "Langevin",
    "LangevinPiston",
    "LennardJones",
    "LennardJonesTable",
    "Minimization",
    "MinimizationResult",
    "MultipleTimeSteps",
    "Nonbonded",
    "NoseHoover",
    "PairList",
    "PairPotential",
    "PairTable",
    "ParrinelloRahman",
    "PositionRestraints",
    "ReactionField",
    "Reassign",
    "ReplicaExchange",
    "Reporter",
    "Rescale",
    "RunResult",
    "Simulation",
    "SimulationError",
    "SoftCore",
    "State",
    "SteeredPull",
    "SurfaceArea",
    "System",
    "TaperedCoulomb",
    "Terms",
    "Timings",
    "TrajectoryWriter",
    "Transformation",
    "VelocityRescale",
    "Window",
    "Wrapping",
    "decoupled",
    "load_checkpoint",
    "load_deck",
    "read_coordinates",
    "read_system",
    "save_checkpoint",
    "surface_area",
    "write_coordinates",
]

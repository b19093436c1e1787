"""Small OpenMM systems, and the comparison of Jostle's forces with OpenMM's."""

import functools
import random
from pathlib import Path

import numpy as np
import pytest

from jostle import Dynamics
from jostle.bridges.openmm import from_openmm

openmm = pytest.importorskip("openmm")
app = pytest.importorskip("openmm.app")
unit = openmm.unit

DATA = Path(app.__file__).parent / "data"
AMBER14 = "amber14-all.xml", "amber14/tip3p.xml"
CHARMM36 = "charmm36.xml", "charmm36/water.xml"
CHARMM36_2024 = "charmm36_2024.xml", "charmm36_2024/water.xml"
force_field = functools.cache(app.ForceField)


def in_openmm(system, positions, box=None):
    """Return the energy and the forces of OpenMM's reference platform."""
    platform = openmm.Platform.getPlatformByName("Reference")
    context = openmm.Context(system, openmm.VerletIntegrator(0.001), platform)
    if box is not None:
        context.setPeriodicBoxVectors(*box)
    context.setPositions(positions)
    context.computeVirtualSites()
    state = context.getState(getEnergy=True, getForces=True)
    forces = state.getForces(asNumpy=True).value_in_unit_system(unit.md_unit_system)
    # OpenMM leaves on a site the force that it has passed on.
    forces[[system.isVirtualSite(k) for k in range(len(forces))]] = 0
    return state.getPotentialEnergy().value_in_unit(unit.kilojoule_per_mole), forces


def differences(simulation, energy, forces):
    """Return the relative error of the energy, and the relative RMS error of the forces."""
    error = np.linalg.norm(simulation.forces() - forces) / np.linalg.norm(forces)
    return abs(simulation.energies().potential / energy - 1), error


def assert_same(simulate, system, positions, topology=None, tolerance=1e-8, precision="double"):
    """Check the energy and the forces, and return the simulation."""
    mapped = from_openmm(system, positions, topology)
    simulation = simulate(*mapped, Dynamics(constrain_start=False), precision=precision)
    assert max(differences(simulation, *in_openmm(system, positions))) < tolerance
    return simulation


def villin(first=0):
    """Return the protein that ships with OpenMM, from a residue on, with new hydrogens."""
    pdb = app.PDBFile(str(DATA / "test.pdb"))
    model = app.Modeller(pdb.topology, pdb.positions)
    residues = list(model.topology.residues())
    model.delete(residues[:first] + residues[35:])
    model.delete([atom for atom in model.topology.atoms() if atom.element.symbol == "H"])
    model.topology.setPeriodicBoxVectors(None)
    random.seed(1)  # Modeller scatters hydrogens and ions at random
    model.addHydrogens(platform=openmm.Platform.getPlatformByName("Reference"))
    return model


@functools.cache
def peptide(water="tip3p", files=AMBER14):
    """Return Gly-Leu-Phe with salt and water, in a triclinic box."""
    model = villin(32)
    box = np.array([[2.0, 0, 0], [0.3, 2.1, 0], [-0.4, 0.5, 2.2]]) * unit.nanometer
    model.addSolvent(
        force_field(*files), model=water, boxVectors=box, ionicStrength=0.4 * unit.molar
    )
    return model


def particles(count, edge=None):
    """Return a system with no forces, and positions at least 0.2 nm apart."""
    system = openmm.System()
    for _ in range(count):
        system.addParticle(12)
    if edge is not None:
        system.setDefaultPeriodicBoxVectors(*edge * np.eye(3))
    grid = 0.3 * np.indices((3, 3, 3)).reshape(3, -1).T[:count]
    return system, grid + np.random.default_rng(1).uniform(-0.05, 0.05, grid.shape)


def only(system, kind):
    """Return the system's one force of a class."""
    (force,) = (force for force in system.getForces() if isinstance(force, kind))
    return force

"""What the bridge keeps of an OpenMM topology, and of the dynamics among its forces."""

from dataclasses import replace

import numpy as np
import pytest

import jostle
from jostle import Dynamics, InputError
from jostle.bridges.openmm import from_openmm
from openmm_systems import app, force_field, openmm, particles, peptide
from output_data import frame_of


def list_identities(topology):
    return [
        (a.name, a.element, a.residue.name, a.residue.insertionCode.strip(), a.residue.chain.index)
        for a in topology.atoms()
    ]


def list_bonds(topology):
    return sorted(sorted([first.index, second.index]) for first, second in topology.bonds())


def test_openmm_reads_back_its_topology_after_mass_repartitioning(tmp_path):
    files = "amber14-all.xml", "amber14/tip4pew.xml"
    model = peptide("tip4pew", files)
    list(model.topology.residues())[1].insertionCode = "A"
    source = force_field(*files).createSystem(model.topology, hydrogenMass=4 * openmm.unit.amu)
    system, _ = from_openmm(source, model.positions, model.topology)
    frame = replace(frame_of(system, 0), positions=system.positions, box=None)
    jostle.write_coordinates(tmp_path / "a.pdb", system, frame)
    topology = app.PDBFile(str(tmp_path / "a.pdb")).topology
    assert list_identities(topology) == list_identities(model.topology)
    assert list_bonds(topology) == list_bonds(model.topology)


def test_the_topologys_bonds_give_the_molecules():
    topology = app.Topology()
    residue = topology.addResidue("LIG", topology.addChain())
    atoms = [topology.addAtom("C", app.element.carbon, residue) for _ in range(4)]
    topology.addBond(atoms[0], atoms[2])
    system, _ = from_openmm(*particles(4), topology)
    assert system.molecule_indices.tolist() == [0, 1, 0, 2]


@pytest.mark.parametrize(
    ("force", "field"),
    [
        (openmm.MonteCarloBarostat(1, 300), "barostat"),
        (openmm.AndersenThermostat(300, 1), "thermostat"),
    ],
)
def test_a_run_without_the_sources_coupling_is_refused(simulate, force, field):
    source, positions = particles(8, 2.2)
    source.addForce(openmm.XmlSerializer.clone(force))
    system, nonbonded = from_openmm(source, positions)
    system = replace(system, box=jostle.Box([2.2] * 3))
    simulation = simulate(system, nonbonded)
    with pytest.raises(InputError, match=rf"{type(force).__name__}, but Dynamics\.{field} is None"):
        simulation.run(1)
    simulation.dynamics = Dynamics(thermostat=jostle.Langevin(300), barostat=jostle.CellRescale())
    assert simulation.run(1).steps == 1


@pytest.mark.parametrize(
    ("has_remover", "dynamics", "expected_speed"),
    [
        (False, Dynamics(momentum_removal_interval=100), 0),
        (True, Dynamics(), 0),
        (False, Dynamics(), 1),
    ],
)
def test_momentum_is_removed_as_in_openmm_by_default(
    simulate, has_remover, dynamics, expected_speed
):
    source, positions = particles(8, 2.2)
    if has_remover:
        source.addForce(openmm.CMMotionRemover())
    system, nonbonded = from_openmm(source, positions, velocities=np.ones((8, 3)))
    simulation = simulate(replace(system, box=jostle.Box([2.2] * 3)), nonbonded, dynamics)
    simulation.run(101)
    np.testing.assert_allclose(simulation.velocities, expected_speed, atol=1e-6)

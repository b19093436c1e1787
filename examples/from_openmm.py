"""Builds salt water with OpenMM's force fields, and runs it in Jostle. Needs the `openmm` extra."""

from openmm import app, unit

import jostle
from jostle.bridges.openmm import from_openmm

force_field = app.ForceField("amber14-all.xml", "amber14/tip3p.xml")
model = app.Modeller(app.Topology(), [])  # or a PDBFile's topology and positions
model.addSolvent(force_field, boxSize=(2.1, 2.1, 2.1), ionicStrength=0.5 * unit.molar)
theirs = force_field.createSystem(model.topology, nonbondedMethod=app.PME, constraints=app.HBonds)

system, physics = from_openmm(theirs, model.positions, model.topology)
dynamics = jostle.Dynamics(
    0.002, thermostat=jostle.Langevin(300, 1), barostat=jostle.CellRescale(1)
)
with jostle.Simulation(system, physics, dynamics) as simulation:
    simulation.minimize(jostle.Minimization(steps=50))
    simulation.draw_velocities(300)
    last = simulation.run(500).energies[-1]

print(f"{len(system)} atoms at {last.temperature:.0f} K and {last.density:.0f} kg/m³")

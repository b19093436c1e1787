"""Minimises ethanol in water, runs it at 298 K and 1 bar, and writes a trajectory."""

from pathlib import Path

import jostle

folder = Path(__file__).parent / "ethanol"
system = jostle.read_system(folder / "topol.top", folder / "conf.gro").with_rigid_hydrogen_bonds()

physics = jostle.Nonbonded(
    jostle.LennardJones(cutoff=0.9, correction=jostle.DispersionCorrection()),
    jostle.PME(cutoff=0.9),
)
dynamics = jostle.Dynamics(
    timestep=0.002, thermostat=jostle.VelocityRescale(298), barostat=jostle.CellRescale(1.0)
)
simulation = jostle.Simulation(system, physics, dynamics)
print(simulation.minimize(jostle.Minimization(steps=10)))

simulation.draw_velocities(298)
with jostle.TrajectoryWriter("ethanol.dcd", system, interval=100) as trajectory:
    result = simulation.run(1000, [trajectory])
jostle.write_coordinates("ethanol.pdb", system, simulation.frame())

last = result.energies[-1]
print(f"{last.temperature:.0f} K and {last.density:.0f} kg/m³, at {result.ns_per_day:.0f} ns/day")

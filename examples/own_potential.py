"""Argon with a Morse potential. Only the energy is written: Jostle derives the forces."""

import numpy as np

import jostle


def morse(r, depth, length, steepness):
    x = np.exp(steepness * (length - r))
    return depth * x * (x - 2)


parameters = {"depth": 1.0, "length": 0.38, "steepness": 16.0}  # kJ/mol, nm and 1/nm
argon = jostle.System(
    positions=0.38 * np.indices((6, 6, 6)).reshape(3, -1).T,
    masses=np.full(216, 39.948),
    charges=np.zeros(216),
    types=np.zeros(216, int),
    lennard_jones=jostle.LennardJonesTable.mixed(sigma=0, epsilon=0),
    box=jostle.Box([2.28, 2.28, 2.28]),
    forces=(jostle.PairPotential(morse, cutoff=0.9, parameters=parameters, shift=True),),
).with_temperature(90)

result = jostle.Simulation(argon, jostle.Nonbonded(), jostle.Dynamics(timestep=0.005)).run(2000)
for sample in result.energies[::5]:
    print(
        f"{sample.time:4.1f} ps: Morse {sample.terms['morse']:.1f}, total {sample.total:.1f} kJ/mol"
    )

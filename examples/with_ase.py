"""Finds the lattice constant of solid argon with ASE's optimiser. Needs the `ase` extra."""

import numpy as np
from ase.build import bulk
from ase.filters import FrechetCellFilter
from ase.optimize import LBFGS

import jostle
from jostle.bridges.ase import JostleCalculator

atoms = bulk("Ar", a=5.4, cubic=True).repeat(4)
argon = jostle.System(
    positions=atoms.positions / 10,
    masses=atoms.get_masses(),
    charges=np.zeros(len(atoms)),
    types=np.zeros(len(atoms), int),
    lennard_jones=jostle.LennardJonesTable.mixed(sigma=0.34, epsilon=0.996),
    box=jostle.Box(atoms.cell.array / 10),
)
atoms.calc = JostleCalculator(jostle.Evaluator(argon, jostle.Nonbonded(jostle.LennardJones(0.95))))
LBFGS(FrechetCellFilter(atoms), alpha=2).run(fmax=1e-4)
print(f"a = {atoms.cell.lengths()[0] / 4:.3f} Å")

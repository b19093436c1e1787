"""Relaxes ethanol in water with SciPy's minimiser, on Jostle's energy and forces."""

from pathlib import Path

from scipy.optimize import minimize

import jostle

folder = Path(__file__).parent / "ethanol"
system = jostle.read_system(folder / "topol.top", folder / "conf.gro")
physics = jostle.Nonbonded(jostle.LennardJones(cutoff=0.9), jostle.PME(cutoff=0.9))
ethanol = system.labels.residue_numbers == 1  # the water stays where it is
positions = system.positions.copy()

with jostle.Evaluator(system, physics) as evaluator:

    def energy_and_gradient(coordinates):
        positions[ethanol] = coordinates.reshape(-1, 3)
        found = evaluator.evaluate(positions)
        return found.potential, -found.forces[ethanol].ravel()

    start = evaluator.evaluate(positions).potential
    result = minimize(energy_and_gradient, positions[ethanol].ravel(), jac=True, method="L-BFGS-B")

print(f"The energy fell by {start - result.fun:.1f} kJ/mol in {result.nfev} calls.")

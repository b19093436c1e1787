"""Folds 13 argon atoms into a cluster with PyTorch's optimiser. Needs the `torch` extra."""

import math

import numpy as np
import torch

import jostle
from jostle.bridges.torch import potential_energy

shell = [np.roll([0, a, 1.5 * b], k) for a in (-1, 1) for b in (-1, 1) for k in range(3)]
argon = jostle.System(
    positions=0.25 * np.array([[0, 0, 0], *shell]),
    masses=np.full(13, 39.948),
    charges=np.zeros(13),
    types=np.zeros(13, int),
    lennard_jones=jostle.LennardJonesTable.mixed(sigma=0.34, epsilon=0.996),
)
evaluator = jostle.Evaluator(argon, jostle.Nonbonded(jostle.LennardJones(math.inf)))

positions = torch.tensor(argon.positions, requires_grad=True)  # or on "cuda", with no copies
optimiser = torch.optim.Adam([positions], lr=0.002)
for _ in range(200):
    optimiser.zero_grad()
    energy = potential_energy(evaluator, positions)
    energy.backward()
    optimiser.step()
print(f"{energy.item() / 0.996:.3f} ε; the icosahedron has -44.327 ε")

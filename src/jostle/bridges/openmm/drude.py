"""OpenMM's DrudeForce."""

from dataclasses import replace
from typing import Any

import numpy as np

from jostle.bridges.openmm.parts import Parts, refusal
from jostle.bridges.openmm.values import read_terms
from jostle.model.arrays import Floats
from jostle.model.drude import DrudeParticles
from jostle.model.potentials import BondPotential
from jostle.model.terms import Terms
from jostle.model.units import COULOMB
from jostle.physics.drude import screening_rate, thole


def read_drude(force: Any, parts: Parts) -> None:
    """Read a DrudeForce."""
    if not force.getNumParticles():
        return
    if parts.system.drude is not None:
        raise refusal(force, "the system has two of them", "Merge them.")
    oscillators = read_terms(force.getParticleParameters, force.getNumParticles(), 5, 4)
    parts.require_near(force, oscillators.atoms[:, :2], force.usesPeriodicBoundaryConditions())
    charges, polarizabilities = oscillators.parameters.T[:2]
    stiffness, anisotropy = _springs(oscillators, COULOMB * charges**2 / polarizabilities)
    drude = DrudeParticles(
        particles=oscillators.atoms[:, 0],
        parents=oscillators.atoms[:, 1],
        stiffness=stiffness,
        polarizabilities=polarizabilities,
        tholes=0,  # OpenMM lists its screened pairs, each with a factor of its own
        anisotropy=anisotropy,
    )
    parts.system = replace(parts.system, drude=drude)
    if force.getNumScreenedPairs():
        parts.forces.append(
            _screened_pairs(force, drude, charges, parts.name_for("screened_pairs"))
        )


def _springs(oscillators: Terms, isotropic: Floats) -> tuple[Floats, Terms]:
    """Return the stiffness across both axes, and what each axis adds to it."""
    parents, along, first, second = oscillators.atoms.T[1:]
    has_axis = np.column_stack([along >= 0, (first >= 0) & (second >= 0)])
    shares = np.where(has_axis, oscillators.parameters[:, 2:], 1)
    stiffness = isotropic / (3 - shares.sum(axis=1))
    further = has_axis * (isotropic[:, None] / shares - stiffness[:, None])
    # An axis that is not given has no stiffness, and borrows atoms from the other.
    along = np.where(has_axis[:, 0], along, np.where(first == parents, second, first))
    first, second = np.where(has_axis[:, 1], [first, second], [parents, along])
    rows = np.column_stack([parents, along, first, second])
    terms = Terms(rows, np.column_stack([further, 0 * stiffness]))
    return stiffness, terms.select(has_axis.any(axis=1))


def _screened_pairs(force: Any, drude: DrudeParticles, charges: Floats, name: str) -> BondPotential:
    """Return four terms between each two dipoles. A parent has minus its particle's charge."""
    pairs = read_terms(force.getScreenedPairParameters, force.getNumScreenedPairs(), 2, 1)
    rates = screening_rate(pairs.parameters[:, 0], *drude.polarizabilities[pairs.atoms].T)
    products = COULOMB * charges[pairs.atoms].prod(axis=1)
    sides = (0, 0), (0, 1), (1, 0), (1, 1)
    atoms = np.concatenate([drude.pairs[pairs.atoms, each] for each in sides])
    parameters = {"product": np.outer([1, -1, -1, 1], products).ravel(), "rate": np.tile(rates, 4)}
    return BondPotential(thole, atoms, parameters=parameters, name=name)

"""Generalized Born solvent, against NAMD's published formulas and against OpenMM."""

import math
from dataclasses import replace

import numpy as np
import pytest

import reference
import systems
from checks import assert_conserves, assert_derivatives
from jostle import (
    PME,
    CoulombCutoff,
    Dynamics,
    GeneralizedBorn,
    InputError,
    LennardJones,
    MultipleTimeSteps,
    Nonbonded,
    TaperedCoulomb,
)
from reference import relative_error

SMOOTH = GeneralizedBorn(1.1, kappa=1.7, ending="taper", reach=0.9, largest_radius=0.19)
LIKE_NAMD = Nonbonded(LennardJones(0.9), TaperedCoulomb(1.1), solvent=SMOOTH, dielectric=2.0)


def droplet():
    """Chains packed closely, with radii such that some atoms lie wholly inside others."""
    system = systems.gentle()
    centres = system.positions.reshape(-1, 5, 3).mean(axis=1).repeat(5, axis=0)
    return replace(
        system,
        positions=system.positions - 0.15 * centres,
        box=None,
        born_radii=np.tile([0.06, 0.3, 0.155, 0.17, 0.15], 27),
        born_screening=np.tile([0.85, 0.9, 0.79, 0.72, 0.85], 27),
    )


def descreening_by_rows(r, a, b, most):
    if r > most + b:
        return 0
    if r > most - b:
        edge = (r * r - 4 * most * r - b * b) / most**2 + 2 * math.log((r - b) / most)
        return (1 + 2 * r / (r - b) + edge) / (8 * r)
    if r > a + b:
        return b / (2 * (r * r - b * b)) + math.log((r - b) / (r + b)) / (4 * r)
    if r > abs(a - b):
        lens = 2 / a - 1 / (r + b) - (r * r + a * a - b * b) / (2 * r * a * a)
        return (lens + math.log(a / (r + b)) / r) / 4
    if a < b:
        return b / (2 * (r * r - b * b)) + 1 / a + math.log((b - r) / (b + r)) / (4 * r)
    return 0


def namd_energy(system, radii, screening):
    r = np.linalg.norm(system.positions[:, None] - system.positions, axis=-1)
    inner = radii - 0.009
    rows = np.vectorize(descreening_by_rows, otypes=[float])
    psi = inner * rows(r + 99 * np.eye(len(r)), inner[:, None], inner * screening, 0.9).sum(axis=1)
    born = np.minimum(1 / (1 / inner - np.tanh(psi - 0.8 * psi**2 + 4.85 * psi**3) / radii), 0.19)
    products = np.outer(born, born)
    f = np.sqrt(r**2 + products * np.exp(-(r**2) / (4 * products)))
    unit = (1 / 2.0 - np.exp(-1.7 * f) / 78.5) / f * np.maximum(1 - r**2 / 1.1**2, 0) ** 2
    return -reference.COULOMB * system.charges @ unit @ system.charges / 2


@pytest.mark.parametrize(("precision", "limit"), [("double", 1e-10), ("mixed", 2e-6)])
def test_energy_follows_namds_formulas(simulate, precision, limit):
    system = droplet()
    found = simulate(system, LIKE_NAMD, precision=precision, threads=2).energies().terms["gb"]
    expected = namd_energy(system, system.born_radii, system.born_screening)
    assert found == pytest.approx(expected, rel=limit)


def test_elements_decide_the_radii_by_default(simulate):
    masses = np.tile([3.024, 9.995, 14.007, 12.011, 15.999], 27)
    system = replace(droplet(), masses=masses, born_radii=None, born_screening=None)
    radii, screening = [0.12, 0.17, 0.155, 0.17, 0.15], [0.85, 0.72, 0.79, 0.72, 0.85]
    expected = namd_energy(system, np.tile(radii, 27), np.tile(screening, 27))
    assert simulate(system, LIKE_NAMD).energies().terms["gb"] == pytest.approx(expected, rel=2e-6)


@pytest.mark.parametrize("periodic", [False, True])
def test_forces_and_virial_are_derivatives(simulate, periodic):
    system = replace(droplet(), box=systems.gentle().box if periodic else None)
    assert_derivatives(simulate(system, LIKE_NAMD, precision="double", threads=3), system)


@pytest.mark.parametrize("cutoff", [1.0, math.inf])
def test_obc2_equals_openmm(simulate, cutoff):
    openmm = pytest.importorskip("openmm")
    system, force, other = replace(droplet(), bonded={}), openmm.GBSAOBCForce(), openmm.System()
    for row in zip(system.charges, system.born_radii, system.born_screening, strict=True):
        other.addParticle(1)
        force.addParticle(*row)
    force.setSurfaceAreaEnergy(0)
    force.setSolventDielectric(78.5)
    if cutoff < math.inf:
        force.setNonbondedMethod(force.CutoffNonPeriodic)
        force.setCutoffDistance(cutoff)
    other.addForce(force)
    platform = openmm.Platform.getPlatformByName("Reference")
    context = openmm.Context(other, openmm.VerletIntegrator(1), platform)
    context.setPositions(system.positions)
    state = context.getState(getEnergy=True, getForces=True)

    simulation = simulate(system, Nonbonded(solvent=GeneralizedBorn(cutoff)))
    assert simulation.energies().potential == pytest.approx(
        state.getPotentialEnergy()._value, rel=3e-6
    )
    assert relative_error(simulation.forces(), state.getForces(asNumpy=True)._value) < 1e-5


@pytest.mark.parametrize("steps", [None, MultipleTimeSteps(4, short_range=2)])
def test_energy_is_conserved(simulate, steps):
    dynamics = Dynamics(0.0001, energy_interval=40, multiple_steps=steps)
    assert_conserves(simulate(droplet(), LIKE_NAMD, dynamics), 600, "gb")


def test_no_pair_is_lost_without_a_cutoff_as_the_atoms_fly_apart(simulate):
    system = replace(systems.argon(27, temperature=1e5), box=None, charges=np.linspace(-1, 1, 27))
    simulation = simulate(system, Nonbonded(coulomb=CoulombCutoff(math.inf)), Dynamics(0.001))
    simulation.run(1550)
    r = np.linalg.norm(simulation.positions[:, None] - simulation.positions, axis=-1)
    assert r.max() > 25
    expected = system.charges @ (1 / (r + np.diag([np.inf] * 27))) @ system.charges / 2
    assert simulation.energies().potential == pytest.approx(reference.COULOMB * expected, rel=1e-5)


def test_what_does_not_go_with_it_is_refused(simulate):
    with pytest.raises(InputError, match="cannot be combined with PME"):
        Nonbonded(coulomb=PME(0.9), solvent=SMOOTH)
    with pytest.raises(InputError, match="periodic system needs finite cutoffs"):
        simulate(systems.gentle(), Nonbonded(solvent=GeneralizedBorn()))
    with pytest.raises(InputError, match="must exceed the offset"):
        simulate(replace(droplet(), born_radii=np.zeros(135)), LIKE_NAMD)

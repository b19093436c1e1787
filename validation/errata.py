"""Entries whose stored values are not those of their files and settings.

For these, the table repeats the calculation that the other program really made, at the usual
tolerances, and marks the row. docs/validation.md has the evidence.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import erf, erfc, erfcinv

import jostle
from validation.build import unconstrained
from validation.data import Record

# entry: the parameter file from which OpenMM read nothing
UNREAD_FILES = {"charmmgui_bombyxin:force_switch_pme": "toppar_all36_label_spin.str"}
# GROMACS's pairs saw the virtual sites where the file has them, and all else saw them rebuilt.
STALE_SITES = {"gmx_tip4pew_vsites:pme_rigid", "gmx_tip4pew_vsites:pme_flexible"}
# OpenMM counted the bonds and angles of the rigid water, which the settings say it left out.
COUNTED_WATER = {"charmm_drude:ala3_kcl"}
# With md-vv, GROMACS measured step 0 after half a kick and an inexact projection.
KICKED_FIRST = {"gmx_free_energy:transformAtoB"}
# entry: a quantity that is shown but not judged, since it cannot be repeated
NOT_JUDGED = {
    "namd_ubiquitin_pme:namd2.8": "pressure_tensor",  # from that version's cruder CMAP
    "gmx_tip4pew_vsites:pme_rigid": "virial",  # SETTLE has no solution for one water
}
NAMES = {*UNREAD_FILES, *STALE_SITES, *COUNTED_WATER, *KICKED_FIRST, *NOT_JUDGED}


def as_read(name: str, record: Record) -> Record:
    """Return the record with only the files that the other program read, and its water."""
    if name in COUNTED_WATER:
        return record | {"settings": record["settings"] | {"rigid_water": False}}
    if name not in UNREAD_FILES:
        return record
    files = [file for file in record["inputs"]["parameters"] if UNREAD_FILES[name] not in file]
    return record | {"inputs": record["inputs"] | {"parameters": files}}


class StaleSites:
    """What changes when the real-space Coulomb pairs see the sites at the file's positions."""

    def __init__(self, deck: jostle.Deck, rebuilt: np.ndarray, device: str) -> None:
        stale = deck.system.positions
        (old, old_forces), (new, new_forces) = (_pairs(deck, x, device) for x in (stale, rebuilt))
        self._energy, forces = old.potential - new.potential, old_forces - new_forces
        push = jostle.ConstantForce(np.arange(len(forces)), forces)
        self.deck = replace(deck, system=deck.system.with_forces(push))
        # GROMACS's virial pairs those forces with the rebuilt positions. The push has its own.
        assert deck.system.box is not None
        moments = deck.system.box.nearest_image(rebuilt - stale).T @ old_forces - rebuilt.T @ forces
        self._virial = old.virial - new.virial - moments / 2

    def corrected(self, energies: jostle.Energies) -> jostle.Energies:
        """Return the energies of `self.deck`, as GROMACS had them."""
        pairs = {"coulomb_short_range": energies.terms["coulomb_short_range"] + self._energy}
        return replace(
            energies, terms=energies.terms | pairs, virial=energies.virial + self._virial
        )


def after_first_kick(
    deck: jostle.Deck, simulate: Callable[[jostle.Deck], jostle.Simulation]
) -> jostle.Energies:
    """Return the energies with GROMACS's velocities, and the virial of the step from those.

    It projects the velocities with a matrix made from state A's masses and the ideal geometry.
    """
    system, dynamics, alchemy = deck.system, deck.dynamics, deck.system.alchemy
    assert isinstance(alchemy, jostle.Transformation) and alchemy.masses is not None
    assert alchemy.couplings(alchemy.window.state)["mass"] == 1 and system.velocities is not None
    free = simulate(replace(deck, system=unconstrained(system)))
    ideal = simulate(replace(deck, dynamics=replace(dynamics, constrain_start=True))).positions
    assumed, actual = (_constraint_gradients(system, each) for each in (ideal, system.positions))
    weighted = assumed / system.masses[:, None]
    matrix = np.tensordot(weighted, assumed, ((1, 2), (1, 2)))
    kick = free.forces() * dynamics.timestep / 2 / alchemy.masses[:, None]
    impulses = np.linalg.solve(matrix, np.tensordot(actual, system.velocities + kick))
    unkicked = system.velocities - np.tensordot(impulses, actual, 1) / alchemy.masses[:, None]
    free.velocities = unkicked + kick
    energies = free.energies()
    # Leapfrog takes the same step, but spreads the constraints' impulse over twice the time.
    leapfrog = replace(
        deck,
        system=replace(system, velocities=unkicked),
        dynamics=replace(dynamics, integrator="leapfrog"),
    )
    return replace(energies, virial=2 * simulate(leapfrog).energies().virial - energies.virial)


def _constraint_gradients(system: jostle.System, positions: np.ndarray) -> np.ndarray:
    """Return the gradient of half the square of each constrained distance."""
    waters = system.rigid_waters.atoms[:, [0, 1, 0, 2, 1, 2]].reshape(-1, 2)
    first, second = np.concatenate([system.constraints.atoms, waters]).T
    arms = system.required_box("This entry").nearest_image(positions[first] - positions[second])
    gradients, rows = np.zeros((len(arms), *positions.shape)), np.arange(len(arms))
    gradients[rows, first], gradients[rows, second] = arms, -arms
    return gradients


def _pairs(
    deck: jostle.Deck, positions: np.ndarray, device: str
) -> tuple[jostle.Energies, np.ndarray]:
    """Evaluate the real-space sum alone, with every particle where it is given."""
    system, mesh = deck.system, deck.nonbonded.coulomb
    assert isinstance(mesh, jostle.PME)
    beta, charges = erfcinv(mesh.tolerance) / mesh.cutoff, system.charges
    charges = charges * math.sqrt(deck.nonbonded.coulomb_constant)
    pairs = jostle.PairPotential(
        lambda r, q: q[0] * q[1] * erfc(beta * r) / r,
        mesh.cutoff,
        per_atom={"q": charges},
        shift=mesh.shift,
    )
    excluded = jostle.BondPotential(
        lambda r, product: -product * erf(beta * r) / r,
        system.exclusions,
        parameters={"product": charges[system.exclusions].prod(axis=1)},
        name="excluded",
    )
    bare = jostle.System(
        positions=positions,
        masses=np.full(len(system), 1e6),
        charges=system.charges,
        types=system.types,
        lennard_jones=system.lennard_jones,
        box=system.box,
        exclusions=system.exclusions,
        forces=(pairs, excluded),
    )
    simulation = jostle.Simulation(
        bare, jostle.Nonbonded(), device=device, threads=1, precision="double"
    )
    return simulation.energies(), simulation.forces()

"""Each recipe under "Adding things" in ARCHITECTURE.md, followed for a toy."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

import reference
import systems
from ensembles import BOLTZMANN
from jostle import (
    Berendsen,
    BondPotential,
    Dynamics,
    ExternalPotential,
    InputError,
    Nonbonded,
    PairPotential,
    Terms,
)
from jostle.forces import added
from jostle.forces.listed.kernel import ListedTerms
from jostle.model.forces import Force
from jostle.model.terms import BONDED_KINDS
from jostle.model.thermostats import Thermostat
from jostle.model.thermostats.scaling import Scaling
from jostle.physics import bonded

GAS = systems.argon(64, edge=1.5)
PAIRS = np.arange(64).reshape(-1, 2)


@dataclass(frozen=True)
class Lagging(Scaling):
    """Makes up a share of the shortfall that it saw two actions ago."""

    lag: float = 0.1

    @property
    def time_constant(self):
        return self.lag

    def factor(self, bath):
        newer, older = bath.memory[:2]
        bath.memory[:2] = bath.target - bath.kinetic, newer
        return 1 + older * bath.elapsed / bath.time_constant / bath.kinetic


def test_a_thermostat_is_one_class(simulate):
    def temperatures():
        return 39.948 * (simulation.velocities**2).reshape(2, -1).mean(axis=1) / BOLTZMANN

    baths = [Berendsen(50, 0, atoms=np.arange(32)), Lagging(300, atoms=np.arange(32, 64))]
    simulation = simulate(GAS, Nonbonded(), Dynamics(momentum_removal_interval=0))
    expected, shortfalls = temperatures()[1], [0, 0]
    simulation.dynamics = replace(simulation.dynamics, thermostat=baths[1])
    simulation.run(50)  # by default it acts five times in its time constant
    state = simulation.state()
    simulation.run(30)
    simulation.restore(state)
    samples = simulation.run(50).energies
    for _ in range(10):
        shortfalls.append(300 - expected)
        expected += 0.2 * shortfalls[-3]
    assert temperatures()[1] == pytest.approx(expected, rel=1e-5)
    assert samples[-1].conserved == pytest.approx(samples[0].conserved, rel=1e-5)

    simulation.dynamics = replace(simulation.dynamics, thermostat=baths)  # it starts afresh
    simulation.run(2)
    assert temperatures()[1] == pytest.approx(expected, rel=1e-5)
    simulation.run(20)
    assert temperatures()[0] == pytest.approx(50, rel=1e-5)


def gaussian_core(height, width):
    def core(r, height, width):
        return height * np.exp(-((r / width) ** 2))

    return PairPotential(core, 0.7, parameters={"height": height, "width": width})


def taut_string(atoms, tension):
    return BondPotential(lambda r, f: f * r, atoms, parameters={"f": tension}, name="string")


class Gravity(ExternalPotential):
    """A class may stand for the function that makes the potential."""

    def __init__(self, weight):
        super().__init__(lambda x, y, z, w: w * z, parameters={"w": weight}, name="gravity")


def cubic_bond(r, length, stiffness):
    return stiffness * (r - length) ** 3


@dataclass(frozen=True)
class Tethers(Force):
    """A force with settings of its own, which `tether_terms` turns into listed terms."""

    stiffness: float
    name: str = "tethers"

    def check(self, atom_count, type_count):
        self._check_atoms(PAIRS, atom_count)


def tether_terms(force, state):
    terms = Terms(state.places[PAIRS], np.full((len(PAIRS), 1), force.stiffness))
    return ListedTerms("Distance", lambda r, k: k * r**4, (force.name,), terms)


def test_a_potential_is_one_definition_and_one_registration(simulate, monkeypatch):
    monkeypatch.setattr(bonded, "cubic_bond", cubic_bond, raising=False)
    monkeypatch.setitem(BONDED_KINDS, "cubic_bond", (2, ("length", "stiffness")))
    monkeypatch.setitem(added.LISTED_FORCES, Tethers, tether_terms)
    system = replace(GAS, bonded={"cubic_bond": Terms(PAIRS, np.tile([0.1, 40.0], (32, 1)))})
    forces = gaussian_core(9.0, 0.3), taut_string(PAIRS, 5.0), Gravity(2.0), Tethers(7.0)
    simulation = simulate(system.with_forces(*forces), Nonbonded())

    def energies(positions):
        gaps = positions[:, None] - positions
        r = np.linalg.norm(gaps - 1.5 * np.rint(gaps / 1.5), axis=2)
        lengths, apart = r[tuple(PAIRS.T)], r[np.triu_indices(64, 1)]
        return {
            "core": (9 * np.exp(-(apart[apart < 0.7] ** 2) / 0.09)).sum(),
            "string": 5 * lengths.sum(),
            "gravity": 2 * positions[:, 2].sum(),
            "cubic_bond": 40 * ((lengths - 0.1) ** 3).sum(),
            "tethers": 7 * (lengths**4).sum(),
        }

    assert simulation.energies().terms == pytest.approx(energies(GAS.positions), rel=1e-5)
    expected = [
        sum(energies(GAS.positions - nudge).values())
        - sum(energies(GAS.positions + nudge).values())
        for nudge in 1e-7 * np.eye(192).reshape(-1, 64, 3)
    ]
    assert (
        reference.relative_error(simulation.forces(), np.reshape(expected, (64, 3)) / 2e-7) < 1e-5
    )


def test_what_is_not_registered_is_refused(simulate):
    with pytest.raises(InputError, match="'tethers' is a Tethers, which Jostle cannot compute"):
        simulate(GAS.with_forces(Tethers(1.0)), Nonbonded())
    for wrong in (Thermostat(300), "langevin", 300.0, [Berendsen(300), None]):
        with pytest.raises(InputError, match="is not a thermostat"):
            Dynamics(thermostat=wrong)
    with pytest.raises(InputError, match="is not a barostat"):
        Dynamics(barostat=Berendsen(300))


def test_every_bonded_kind_has_its_energy():
    missing = {kind for kind in BONDED_KINDS if not callable(getattr(bonded, kind, None))}
    assert missing == {"pair_14", "pair_nonbonded"}

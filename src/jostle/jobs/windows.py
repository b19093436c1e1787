"""The alchemical windows of a deck, which share a simulation so that only the first waits."""

from dataclasses import replace

from jostle.decks.deck import Deck
from jostle.jobs.live import Maker, on_step_velocities, restore_on_step, same
from jostle.model.dynamics import Dynamics
from jostle.model.nonbonded import Nonbonded
from jostle.model.seeds import derived_seed, fresh_seed
from jostle.model.system import System, with_current_masses
from jostle.simulation import Simulation


def window_deck(deck: Deck, number: int) -> Deck:
    """Return a window with every state foreign, and with noise that no other window has."""
    window, seed = deck.at_window(number, all_foreign=True), deck.dynamics.seed
    if seed is None:
        return window
    return replace(window, dynamics=replace(window.dynamics, seed=derived_seed(seed, number)))


class Recycler:
    """A `Maker` for runs that differ only in their window and seed. Each has the first's start."""

    def __init__(self, make: Maker) -> None:
        self._make = make
        self._simulation: Simulation | None = None

    def __call__(self, system: System, nonbonded: Nonbonded, dynamics: Dynamics) -> Simulation:
        if self._simulation is None or not _weigh_alike(system, self._simulation.system):
            self._simulation = None  # frees the device first
            simulation = self._simulation = self._make(system, nonbonded, dynamics)
            self._start = replace(simulation.state(), replay={})
            self._velocities = on_step_velocities(simulation)
            return simulation
        simulation = self._simulation
        assert system.alchemy is not None
        simulation.dynamics, simulation.window = dynamics, system.alchemy.window
        seed = fresh_seed() if dynamics.seed is None else dynamics.seed % 2**64
        restore_on_step(simulation, replace(self._start, seed=seed), self._velocities)
        return simulation


def _weigh_alike(first: System, second: System) -> bool:
    """Say whether λ leaves the masses alone, which a simulation cannot change."""
    return same(with_current_masses(first).masses, with_current_masses(second).masses)

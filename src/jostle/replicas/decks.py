"""Makes the decks of an ensemble from one."""

import math
from dataclasses import replace
from pathlib import Path

from jostle.decks.deck import Deck
from jostle.decks.interception import intercepted
from jostle.model.barostats import CellRescale, LangevinPiston
from jostle.model.dynamics import target_temperatures
from jostle.model.errors import InputError
from jostle.model.seeds import derived_seed

_NAMED_PATHS = ("position_path", "velocity_path", "force_path", "cell_path")


def with_own_seeds(deck: Deck, number: int) -> Deck:
    """Return replica `number`, with noise and drawn velocities of its own. 0 keeps the deck's."""
    if number == 0:
        return deck
    if (seed := deck.dynamics.seed) is not None:
        deck = replace(deck, dynamics=replace(deck.dynamics, seed=derived_seed(seed, number)))
    if deck.drawn is None:
        return deck
    temperature, seed = deck.drawn[0], derived_seed(deck.drawn[1], number)
    note = f"This replica draws its velocities with the seed {seed}."
    return _redrawn(replace(deck, notes=[*deck.notes, note]), temperature, seed)


def is_random(deck: Deck) -> bool:
    """Say whether the seeds can make a difference to a run."""
    dynamics = deck.dynamics
    return (
        deck.script is not None
        or (deck.drawn is not None and deck.drawn[0] > 0)
        or any(bath.is_random for bath in dynamics.thermostats)
        or isinstance(dynamics.barostat, CellRescale | LangevinPiston)
    )


def at_temperature(deck: Deck, temperature: float) -> Deck:
    """Return a deck whose coupling, and starting velocities, are at another temperature."""
    dynamics, system = deck.dynamics, deck.system
    targets = target_temperatures(dynamics)
    if deck.script is not None:
        raise InputError(
            "A script of several commands sets its own temperatures.",
            "Give a deck with a single run, or use --replicas and ask for [myReplica].",
        )
    if deck.minimization is not None or len(targets) != 1:
        raise InputError(
            "To be run at other temperatures, a deck needs a thermostat with one constant target.",
            "Give all groups the same temperature, with no annealing.",
        )
    baths = tuple(replace(bath, temperature=temperature) for bath in dynamics.thermostats)
    barostat, former = dynamics.barostat, targets.pop()
    if isinstance(barostat, LangevinPiston):
        barostat = replace(barostat, temperature=temperature)
    note = f"This replica is at {temperature:g} K, in place of the deck's {former:g} K."
    if (window := deck.output.window) is not None:
        window = replace(window, temperature=temperature)
    deck = replace(
        deck,
        dynamics=replace(dynamics, thermostat=baths, barostat=barostat),
        output=replace(deck.output, window=window),
        notes=[*deck.notes, note],
    )
    if deck.drawn is not None:
        return _redrawn(deck, temperature, deck.drawn[1])
    if system.velocities is None or former == 0:
        return deck
    velocities = system.velocities * math.sqrt(temperature / former)
    return replace(deck, system=replace(system, velocities=velocities))


def with_own_names(deck: Deck, tag: str) -> Deck:
    """Put `tag` into the names that a deck gives its files, where they do not follow the prefix."""
    plan = deck.output

    def tagged(path: Path | None, *, has_ending: bool = True) -> Path | None:
        if path is None or (plan.prefix is not None and path.name.startswith(plan.prefix.name)):
            return path
        return path.with_stem(path.stem + tag) if has_ending else path.with_name(path.name + tag)

    output = replace(
        plan,
        **{name: tagged(getattr(plan, name)) for name in _NAMED_PATHS},  # type: ignore[arg-type]
        restart_prefix=tagged(plan.restart_prefix, has_ending=False),
        window=plan.window and replace(plan.window, path=tagged(plan.window.path)),
    )
    return intercepted(
        replace(deck, output=output),
        lambda stage: with_own_names(stage, tag),
        lambda name: name + tag,
    )


def _redrawn(deck: Deck, temperature: float, seed: int) -> Deck:
    system = deck.system.with_temperature(temperature, seed)
    return replace(deck, system=system, drawn=(temperature, seed))

"""A deck's physics as text, which a checkpoint keeps so that a changed deck is noticed.

The keys and the texts are part of the checkpoint format. A key that a checkpoint lacks is not
compared, so keys may be added but never renamed.
"""

from collections.abc import Mapping

from jostle.decks.deck import Deck
from jostle.jobs.setting_keys import list_stored_fields
from jostle.model.description import described
from jostle.model.nonbonded import PME
from jostle.model.terms import Terms


def describe_system(deck: Deck) -> dict[str, str]:
    """Return the settings that all stages share, apart from the checkpoint's `fingerprint`."""
    system = deck.system
    parts: dict[str, object] = {
        "Lennard-Jones table": system.lennard_jones,
        "atom types": system.types,
        "exclusions": system.exclusions,
        "bonded terms": _sort_tables(system.bonded),
        "CMAP grids": dict(enumerate(system.cmaps, 1)),
        "constraints": system.constraints,
        "rigid waters": system.rigid_waters,
        "virtual sites": _sort_tables(system.virtual_sites),
        "time of step 0": deck.dynamics.start_time,
    }
    if deck.nonbonded.solvent is not None:
        parts |= {"Born radii": system.born_radii, "Born screening": system.born_screening}
    if deck.drawn is not None:
        parts["starting temperature"] = deck.drawn[0]
    if isinstance(coulomb := deck.nonbonded.coulomb, PME):
        parts["PME grid"] = deck.stated_mesh or coulomb.grid
    if (lennard_jones := deck.nonbonded.lennard_jones) and lennard_jones.mesh is not None:
        parts["LJ-PME grid"] = lennard_jones.mesh.grid
    return described(parts, list_stored_fields)


def describe_start(deck: Deck) -> dict[str, str]:
    """Return the starting state, without any velocities that the deck draws."""
    system = deck.system
    parts: dict[str, object] = {
        "starting positions": system.positions,
        "starting box": system.box and system.box.vectors,
        "box origin": system.box and system.box.origin,
    }
    if deck.drawn is None:
        parts["starting velocities"] = system.velocities
    return described(parts)


def drop_outdated_settings(settings: Mapping[str, str]) -> dict[str, str]:
    """Return a stage's `settings` from release 0.1.0, less those that cannot be compared.

    That release did not unwrap a restraint reference that moves rigidly with the box.
    """
    outdated = {
        f"{name.removesuffix(' follow box')} reference"
        for name, value in settings.items()
        if name.endswith(" follow box") and value == "centre"
    }
    return {name: value for name, value in settings.items() if name not in outdated}


def find_change(
    stored: Mapping[str, str], current: Mapping[str, str], where: str = ""
) -> str | None:
    """Describe the first setting of `current` that has another value in `stored`."""
    for name, value in current.items():
        if (former := stored.get(name, value)) != value:
            return f"for the {name}{where}, it has {former} and this one {value}"
    return None


def describe_stage(stage: Deck) -> dict[str, str]:
    """Return the settings that tell one stage of a protocol from another, by name."""
    system, dynamics = stage.system, stage.dynamics
    parts: dict[str, object] = {
        "nonbonded": stage.nonbonded,
        "fixed atoms": system.fixed,
        "energy groups": system.energy_groups,
    }
    parts |= {f"force {force.name}": force for force in system.forces}
    if system.alchemy is not None:
        parts["alchemy"] = system.alchemy
    if system.drude is not None:
        parts["Drude"] = system.drude
    if stage.minimization is None:
        parts |= {f"thermostat {n}": bath for n, bath in enumerate(dynamics.thermostats, 1)}
        parts |= {
            "barostat": dynamics.barostat,
            "multiple steps": dynamics.multiple_steps,
            "momentum removal interval": dynamics.momentum_removal_interval,
            "momentum removal groups": dict(enumerate(dynamics.momentum_groups, 1)),
        }
    else:
        parts |= {
            "minimization tolerance": stage.minimization.tolerance,
            "minimization first move": stage.minimization.first_move,
            "minimization history": stage.minimization.history,
            "minimization constrains start": stage.minimization.constrain_start,
        }
    return _outline(stage) | described(parts, list_stored_fields)


def _sort_tables(tables: Mapping[str, Terms]) -> dict[str, Terms]:
    return {kind: tables[kind] for kind in sorted(tables) if len(tables[kind])}


def _outline(stage: Deck) -> dict[str, str]:
    """Return the main settings, which come first so that a refusal names them first."""
    dynamics, nonbonded = stage.dynamics, stage.nonbonded

    def kinds(*settings: object) -> str:
        names = (list_stored_fields(each)[0] for each in settings if each is not None)
        return " and ".join(names) or "none"

    outline = {
        "method": dynamics.integrator if stage.minimization is None else stage.minimization.method,
        "electrostatics": kinds(nonbonded.coulomb, nonbonded.solvent),
        "added forces": " and ".join(force.name for force in stage.system.forces) or "none",
        "alchemy": kinds(stage.system.alchemy),
        "constraints": str(len(stage.system.constraints) + 3 * len(stage.system.rigid_waters)),
    }
    if stage.minimization is not None:
        return outline
    targets = [each for bath in dynamics.thermostats for each in bath.schedule.temperatures]
    return outline | {
        "time step": f"{dynamics.timestep:.9g} ps",
        "thermostat": kinds(*dynamics.thermostats),
        "temperature": " and ".join(f"{target:.9g} K" for target in targets) or "none",
        "barostat": kinds(dynamics.barostat),
    }

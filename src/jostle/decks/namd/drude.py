"""The NAMD keywords for Drude oscillators."""

from dataclasses import replace

from jostle.decks.namd.options import Options
from jostle.model.system import System
from jostle.model.thermostats import DrudeLangevin, Langevin
from jostle.model.units import ANGSTROM, KCAL

_OTHER_THERMOSTATS = ("stochRescale", "tCouple", "rescaleFreq")


def with_drude_settings(options: Options, system: System) -> System:
    """Give the system's Drude particles their wall. The deck and the psf must agree."""
    if not options.flag("drude"):
        if system.drude is not None:
            raise options.error(
                "drude" if "drude" in options else "structure",
                "The structure has Drude particles, but drude is off.",
                "Turn drude on, and set drudeTemp.",
            )
        return system
    if system.drude is None:
        raise options.error(
            "drude",
            "drude is on, but the structure has no Drude particles.",
            "Turn it off, or use a psf file that is marked DRUDE.",
        )
    for name in ("GBIS", "alch"):
        options.refuse_both(name, "drude")
    is_hard = options.flag("drudeHardWall")
    drude = replace(
        system.drude,
        wall=options.positive("drudeBondLen") * ANGSTROM,
        wall_temperature=options.not_negative("drudeTemp"),
        wall_stiffness=None if is_hard else options.positive("drudeBondConst") * KCAL / ANGSTROM**4,
    )
    return replace(system, drude=drude)


def refuse_warm_thermostats(options: Options) -> None:
    """Refuse the thermostats that would heat a deck's Drude particles."""
    rivals = _OTHER_THERMOSTATS + ("reassignFreq",) * (not options.flag("langevin"))
    for name in filter(options.is_on, rivals):
        raise options.refusal(
            name, f"{name} cannot keep Drude particles cold.", "Use langevin instead."
        )


def with_cold_bath(options: Options, bath: Langevin) -> DrudeLangevin:
    """Add the bath of the Drude particles' own motion to a Langevin thermostat."""
    inherits = "drudeDamping" not in options and "langevinDamping" in options
    return DrudeLangevin(
        bath.temperature,
        bath.friction,
        drude_temperature=options.not_negative("drudeTemp"),
        drude_friction=options.not_negative("langevinDamping" if inherits else "drudeDamping"),
    )

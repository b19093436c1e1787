"""The NAMD keywords for thermostats and barostats."""

import numpy as np

from jostle.decks.namd.atoms import AtomFiles
from jostle.decks.namd.drude import refuse_warm_thermostats, with_cold_bath
from jostle.decks.namd.options import Options
from jostle.model.arrays import Floats
from jostle.model.barostats import Barostat, BerendsenBarostat, LangevinPiston, Shape
from jostle.model.element_inference import flag_hydrogens
from jostle.model.system import System
from jostle.model.thermostats import Annealing, Langevin, Reassign, Thermostat
from jostle.model.thermostats.berendsen import Berendsen
from jostle.model.thermostats.rescale import Rescale
from jostle.model.thermostats.velocity_rescale import VelocityRescale

FEMTOSECOND = 0.001  # ps
_DYNE_PER_CM = 10.0  # bar nm
# A heating without reassignHold levels off after this many reassignments.
_ENDLESS = 1e9
_RIVALS = (
    *(("stochRescale", other) for other in ("langevin", "tCouple", "rescaleFreq", "reassignFreq")),
    ("tCouple", "langevin"),
    ("tCouple", "rescaleFreq"),
)


def read_thermostats(
    options: Options, files: AtomFiles, system: System, timestep: float
) -> tuple[Thermostat, ...]:
    """Translate each thermostat that is on. `timestep` is in ps."""
    for pair in _RIVALS:
        options.refuse_both(*pair)
    if system.drude is not None:
        refuse_warm_thermostats(options)
    thermostats: list[Thermostat] = []
    if options.flag("langevin"):
        friction = _friction(options, files, system)
        bath = Langevin(options.not_negative("langevinTemp"), friction)
        thermostats.append(bath if system.drude is None else with_cold_bath(options, bath))
    if options.flag("stochRescale"):
        thermostats.append(_stochastic_rescaling(options))
    if options.flag("tCouple"):
        thermostats.append(_weak_coupling(options, files, system))
    if interval := options.integer("rescaleFreq"):
        thermostats.append(Rescale(_target(options, "rescaleTemp"), interval=interval))
    if interval := options.integer("reassignFreq"):
        thermostats.append(Reassign(_heating(options, interval * timestep), interval=interval))
    return tuple(thermostats)


def read_barostat(options: Options, files: AtomFiles, system: System) -> Barostat | None:
    """Translate the barostat that is on, if one is."""
    options.refuse_both("langevinPiston", "BerendsenPressure")
    name = "langevinPiston" if options.flag("langevinPiston") else "BerendsenPressure"
    if not options.flag(name):
        return None
    if system.box is None:
        raise options.needs_cell(name)
    shape, tension = _shape(options), options.number("surfaceTensionTarget") * _DYNE_PER_CM
    if tension and (name != "langevinPiston" or shape in ("isotropic", "constant-area")):
        raise options.error(
            "surfaceTensionTarget",
            "surfaceTensionTarget needs langevinPiston, and a cell whose area changes on its own.",
            "Turn on langevinPiston and useFlexibleCell, and turn off useConstantArea.",
        )
    if name == "langevinPiston":
        return LangevinPiston(
            options.number("langevinPistonTarget"),
            options.positive("langevinPistonPeriod") * FEMTOSECOND,
            options.positive("langevinPistonDecay") * FEMTOSECOND,
            temperature=options.positive("langevinPistonTemp"),
            strain_rate=_strain_rate(options, files, shape),
            shape=shape,
            surface_tension=tension,
        )
    has_interval = "BerendsenPressureFreq" in options
    return BerendsenBarostat(
        options.number("BerendsenPressureTarget"),
        options.positive("BerendsenPressureRelaxationTime") * FEMTOSECOND,
        compressibility=options.positive("BerendsenPressureCompressibility"),
        shape=shape,
        interval=options.integer("BerendsenPressureFreq", least=1) if has_interval else None,
    )


def _friction(options: Options, files: AtomFiles, system: System) -> float | Floats:
    plain = [name for name in ("langevinDamping", "langevinHydrogen") if name in options]
    by_atom = [name for name in ("langevinFile", "langevinCol") if name in options]
    if plain and by_atom:
        raise options.error(
            by_atom[0], f"{plain[0]} and {by_atom[0]} each set the friction.", "Keep one of them."
        )
    if not plain:
        if not by_atom:
            options.notes.append(
                "Without langevinDamping, each atom's friction is its occupancy, as in NAMD."
            )
        return _rates(options, files, "langevin")
    damping = options.not_negative("langevinDamping")
    return damping if options.flag("langevinHydrogen") else damping * ~flag_hydrogens(system)


def _rates(options: Options, files: AtomFiles, switch: str) -> Floats:
    """Return the column of rates, in 1/ps, that belongs to `langevin` or `tCouple`."""
    rates = files.column(f"{switch}File", f"{switch}Col")
    if rates.min() < 0 or rates.max() == 0:
        raise options.error(
            f"{switch}File" if f"{switch}File" in options else switch,
            f"{switch} takes each atom's rate from column {options.text(f'{switch}Col')} of a pdb "
            f"file, where they are {'all zero' if rates.min() == 0 else 'not all positive'}.",
            f"Name the right file and column with {switch}File and {switch}Col.",
        )
    return rates


def _stochastic_rescaling(options: Options) -> VelocityRescale:
    interval = "stochRescaleFreq" if "stochRescaleFreq" in options else "stepspercycle"
    return VelocityRescale(
        options.not_negative("stochRescaleTemp"),
        options.positive("stochRescalePeriod"),
        interval=options.integer(interval, least=1),
    )


def _weak_coupling(options: Options, files: AtomFiles, system: System) -> Berendsen:
    """NAMD scales by exp(b·dt·(T₀/T − 1)). With one b for all, that is Berendsen's τ = 1/2b."""
    rates = _rates(options, files, "tCouple")[system.masses > 0]
    if np.ptp(rates) or not rates[0]:
        raise options.refusal(
            "tCouple",
            "tCouple with rates that differ between atoms is not supported.",
            "Give every atom the same rate, or use langevin with langevinFile.",
        )
    return Berendsen(options.not_negative("tCoupleTemp"), 1 / (2 * float(rates[0])))


def _target(options: Options, name: str) -> float:
    """Return a thermostat's temperature, which is by default the starting one."""
    is_default = name not in options and "temperature" in options
    return options.not_negative("temperature" if is_default else name)


def _heating(options: Options, period: float) -> float | Annealing:
    """Return the temperature of reassignments `period` ps apart. NAMD counts them from step 0."""
    start, increment = _target(options, "reassignTemp"), options.number("reassignIncr")
    if not increment:
        return start
    hold = options.not_negative("reassignHold")
    if increment > 0 and not hold:
        hold = start + increment * _ENDLESS
    count = (hold - start) / increment
    return Annealing([0, count * period], [start, hold]) if count > 0 else hold


def _shape(options: Options) -> Shape:
    options.refuse_both("useConstantArea", "useConstantRatio")
    is_flexible = options.flag("useFlexibleCell")
    shapes: dict[str, Shape] = {
        "useConstantArea": "constant-area",
        "useConstantRatio": "semi-isotropic",
    }
    for name in filter(options.flag, shapes):
        if not is_flexible:
            raise options.error(name, f"{name} needs useFlexibleCell.", "Turn that on too.")
        return shapes[name]
    return "flexible" if is_flexible else "isotropic"


def _strain_rate(options: Options, files: AtomFiles, shape: Shape) -> tuple[float, ...]:
    """Return the piston's starting velocity. That of an xsc file replaces the keyword's."""
    rates = np.zeros(3)
    if files.extended is not None and files.extended.strain_rates is not None:
        rates += files.extended.strain_rates[:3]
        if files.extended.strain_rates[3:].any():
            options.notes.append("The piston does not shear, so s_u, s_v and s_w are not used.")
    elif "strainRate" in options:
        rates += options.vector("strainRate") / FEMTOSECOND
    tied = {"isotropic": 3, "flexible": 1}.get(shape, 2)
    rates[:tied] = 0 if shape == "constant-area" else rates[:tied].mean()
    return tuple(rates.tolist())

"""The mdp keywords for thermostats, annealing and barostats."""

from collections.abc import Mapping, Sequence

from jostle.decks.gromacs.options import Options
from jostle.formats.mdp import fold
from jostle.model.barostats import (
    BerendsenBarostat,
    CellRescale,
    Compressing,
    ParrinelloRahman,
    Shape,
)
from jostle.model.thermostats import Annealing, Langevin, Thermostat
from jostle.model.thermostats.berendsen import Berendsen
from jostle.model.thermostats.nose_hoover import LONGEST_CHAIN, NoseHoover
from jostle.model.thermostats.velocity_rescale import VelocityRescale

_SHORTEST_FRICTION_TIME = 1e-12  # ps
_UNCOUPLED = -1
_THERMOSTATS: dict[str, type[Thermostat] | None] = {
    "no": None,
    "V-rescale": VelocityRescale,
    "Nose-Hoover": NoseHoover,
    "Berendsen": Berendsen,
}
_BAROSTATS: dict[str, type[Compressing] | None] = {
    "no": None,
    "C-rescale": CellRescale,
    "Parrinello-Rahman": ParrinelloRahman,
    "Berendsen": BerendsenBarostat,
}
# For each pcoupltype: the shape, and the axes of the values of ref-p and compressibility.
_SHAPES: dict[str, tuple[Shape, tuple[str, ...]]] = {
    "isotropic": ("isotropic", ("all axes",)),
    "semiisotropic": ("semi-isotropic", ("x and y", "z")),
    "anisotropic": ("flexible", ("xx", "yy", "zz", "xy", "xz", "yz")),
    "surface-tension": ("semi-isotropic", ("x and y", "z")),
}


def read_thermostats(options: Options, integrator: str) -> list[Thermostat | None]:
    """Return the thermostat of each of `tc-grps`, or None. They do not yet have their atoms."""
    kind = Langevin if integrator == "sd" else _method(options, "tcoupl", _THERMOSTATS, "yes")
    if kind is None:
        return []
    names = options.text("tc-grps").split() or ["System"]
    count, each = len(names), "one for each of tc-grps"
    references = options.attempt(lambda: options.numbers("ref-t", count, each), [1.0] * count)
    times = options.attempt(lambda: options.numbers("tau-t", count, each), [1.0] * count)
    schedules = options.attempt(lambda: _annealing(options, count), [None] * count)
    thermostats: list[Thermostat | None] = []
    for name, time, reference, schedule in zip(names, times, references, schedules, strict=True):
        if time < 0 and time != _UNCOUPLED:
            raise options.error("tau-t", f"tau-t must be -1 or at least 0, not {time:g}.")
        # Only velocity rescaling takes 0 for an instant coupling.
        is_coupled = time >= (0 if kind is VelocityRescale else _SHORTEST_FRICTION_TIME)
        if not is_coupled:
            options.notes.append(f"With tau-t = {time:g}, {name} has no thermostat.")
            thermostats.append(Langevin(max(reference, 0), 0.0) if kind is Langevin else None)
            continue
        with options.blaming("annealing-temp" if schedule else "ref-t"):
            thermostats.append(_thermostat(options, integrator, kind, schedule or reference, time))
    return thermostats


def read_barostat(options: Options, thermostats: Sequence[Thermostat]) -> Compressing | None:
    """Translate `pcoupl` and its options."""
    kind = _method(options, "pcoupl", _BAROSTATS, "isotropic")
    if kind is None:
        return None
    if kind is CellRescale:
        _check_temperature(options, thermostats)
    style = options.word("pcoupltype", *_SHAPES)
    shape, axes = _SHAPES[style]
    spare = [1.0] * len(axes)
    pressures = options.attempt(lambda: _per_axis(options, "ref-p", axes), spare)
    compressibilities = options.attempt(lambda: _compressibilities(options, axes), spare)
    tension = 0.0
    if style == "surface-tension":
        tension, pressures = pressures[0], pressures[1:]
        if kind is BerendsenBarostat and not compressibilities[1]:
            raise options.error(
                "compressibility",
                "Berendsen's surface-tension coupling is not supported at a constant height.",
                "Give z a compressibility.",
            )
    return kind(
        _components(pressures),
        _pressure_time(options),
        compressibility=_components(compressibilities),
        shape=shape,
        surface_tension=tension,
        interval=_interval(options, "nstpcouple"),
    )


def _method[Value](
    options: Options, name: str, methods: Mapping[str, Value], old_name: str
) -> Value:
    """Read the choice of a method. `old_name` stands for Berendsen's."""
    is_old = fold(options.text(name)) == old_name
    return methods["Berendsen"] if is_old else options.choice(name, methods)


def _thermostat(
    options: Options,
    integrator: str,
    kind: type[Thermostat],
    temperature: float | Annealing,
    time: float,
) -> Thermostat:
    if kind is Langevin:
        return Langevin(temperature, 1 / time)
    interval = _interval(options, "nsttcouple")
    if kind is Berendsen:
        return Berendsen(temperature, time, interval=interval)
    if kind is VelocityRescale:
        return VelocityRescale(temperature, time, interval=interval)
    length = options.integer("nh-chain-length", least=1) if integrator == "md-vv" else 1
    if length > LONGEST_CHAIN:
        raise options.unsupported("nh-chain-length", f"Use at most {LONGEST_CHAIN}.")
    return NoseHoover(temperature, time, interval=interval, chain_length=length)


def _annealing(options: Options, count: int) -> list[Annealing | None]:
    """Return each group's schedule, or None."""
    by_letter = {"n": "no", "s": "single", "p": "periodic"}  # grompp reads only the first
    modes = [by_letter.get(word[0].lower()) for word in options.text("annealing").split()]
    if None in modes:
        raise options.unsupported("annealing", "Use no, single or periodic for each group.")
    if set(modes) <= {"no"}:
        return [None] * count
    each = "one for each of tc-grps"
    options.words("annealing", count, each)
    place = options.place("annealing-npoints")
    sizes = [
        place.integer(word, "annealing-npoints")
        for word in options.words("annealing-npoints", count, each)
    ]
    if any(size < (0 if mode == "no" else 2) for mode, size in zip(modes, sizes, strict=True)):
        raise place.error("annealing-npoints must be at least 2 for an annealed group, or else 0.")
    times, temperatures = (
        options.numbers(name, sum(sizes), "the sum of annealing-npoints")
        for name in ("annealing-time", "annealing-temp")
    )
    if min(temperatures) < 0:
        raise options.error("annealing-temp", "annealing-temp cannot be negative.")
    schedules: list[Annealing | None] = []
    for group, mode in enumerate(modes):
        points = slice(sum(sizes[:group]), sum(sizes[: group + 1]))
        with options.blaming("annealing-time"):
            schedules.append(
                None
                if mode == "no"
                else Annealing(times[points], temperatures[points], periodic=mode == "periodic")
            )
    return schedules


def _check_temperature(options: Options, thermostats: Sequence[Thermostat]) -> None:
    options.word("ensemble-temperature-setting", "auto")
    if not thermostats and not options.is_faulty("integrator", "tcoupl", "tau-t", "ref-t"):
        raise options.error(
            "pcoupl", "pcoupl = C-rescale needs a temperature.", "Set tcoupl, or integrator = sd."
        )


def _per_axis(options: Options, name: str, axes: Sequence[str]) -> list[float]:
    """Read a value for each axis. Like grompp, pass over any more."""
    given = len(options.text(name).split())
    if given > len(axes):
        used = " ".join(options.text(name).split()[: len(axes)])
        options.notes.append(
            f"{name} has more values than pcoupltype needs, and is read as {used}."
        )
    return options.numbers(name, max(given, len(axes)), f"for {', then '.join(axes)}")[: len(axes)]


def _compressibilities(options: Options, axes: Sequence[str]) -> list[float]:
    values = _per_axis(options, "compressibility", axes)
    if min(values) < 0 or not any(values):
        raise options.error(
            "compressibility", "compressibility needs a positive value, and no negative one."
        )
    return values


def _components(values: list[float]) -> float | tuple[float, ...]:
    """Return one value, or one for each axis, or six if any is off the diagonal."""
    if len(values) == 1:
        return values[0]
    if len(values) == 2:
        return values[0], values[0], values[1]
    return tuple(values if any(values[3:]) else values[:3])


def _pressure_time(options: Options) -> float:
    """Read tau-p, which old files repeat for each axis."""
    times = set(options.numbers("tau-p", len(options.text("tau-p").split()), "for all axes"))
    if len(times) > 1 or min(times) <= 0:
        raise options.error("tau-p", "tau-p must be one positive number, for all axes.")
    return times.pop()


def _interval(options: Options, name: str) -> int | None:
    """Return a coupling interval, or None where the program is to choose."""
    steps = options.integer(name, least=None)
    return steps if steps > 0 else None

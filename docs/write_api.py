"""Writes api.md from the signatures and docstrings of the public API. `make manual` runs it."""

import dataclasses
import inspect
import re
import typing
from pathlib import Path

import jostle
from jostle.model.terms import BONDED_KINDS, SITE_KINDS

# heading: (the page that shows their use, the names)
SECTIONS = {
    "Simulations": ("python", "Simulation Reporter ReplicaExchange"),
    "Forces on demand": ("forces", "Evaluator Evaluation CallbackForce"),
    "Systems": ("python", "System Box LennardJonesTable Terms Labels FixedAtoms DrudeParticles"),
    "Reading": (
        "python",
        "read_system read_coordinates Coordinates load_deck Deck load_checkpoint",
    ),
    "Writing": (
        "outputs",
        "TrajectoryWriter EnergyWriter write_coordinates Wrapping save_checkpoint",
    ),
    "Nonbonded settings": (
        "physics",
        """Nonbonded LennardJones DispersionCorrection DispersionPME PME Ewald ReactionField
        CoulombCutoff TaperedCoulomb GeneralizedBorn PairList""",
    ),
    "Added forces": (
        "physics",
        "Force ConstantForce PositionRestraints SteeredPull ElectricField SurfaceArea surface_area",
    ),
    "Your own potentials": (
        "potentials",
        "PairPotential BondPotential ExternalPotential PairTable",
    ),
    "Motion": ("dynamics", "Dynamics MultipleTimeSteps Minimization"),
    "Thermostats": (
        "dynamics",
        "Langevin DrudeLangevin VelocityRescale NoseHoover Berendsen Rescale Reassign Annealing",
    ),
    "Barostats": ("dynamics", "CellRescale ParrinelloRahman LangevinPiston BerendsenBarostat"),
    "Alchemy": ("free-energy", "decoupled Transformation DualTopology Window Lambdas SoftCore"),
    "Results": (
        "python",
        "RunResult Energies AlchemicalEnergies Frame State MinimizationResult Timings",
    ),
    "Errors": ("python", "JostleError InputError DeviceError SimulationError"),
}
# What the engine calls on settings, and users do not.
HOOKS = {"check", "couplings", "rates", "mass_gains", "renumbered", "require_reach"}
HOOKS |= {"rescaling", "required_box", "around", "factor", "time_constant", "actions"}
HOOKS |= {"acts_every_step", "is_canonical", "is_random"}

HEAD = """# API

<!-- Written by write_api.py. Run `make manual` to bring it up to date. -->

These names of `jostle`, the bridges and the [command line](commands.md) are the public API, which
later releases will keep. Other modules and members may change. Values are in [Jostle's
units](units.md), and atoms count from 0. Settings and results are frozen dataclasses, so change a
copy with `dataclasses.replace`."""


def page():
    """Return the text of api.md."""
    index = ["| Subject | Names |", "|---|---|"]
    blocks = []
    for heading, (guide, names) in SECTIONS.items():
        links = ", ".join(f"[`{name}`](#{name.lower()})" for name in names.split())
        index.append(f"| [{heading}]({guide}.md) | {links} |")
        blocks.append(f"## {heading}")
        for name in names.split():
            blocks += entry(name, getattr(jostle, name))
    return "\n\n".join([HEAD, "\n".join(index), *blocks, *kinds_of_term()]) + "\n"


def kinds_of_term():
    """Yield the tables of what `System.bonded` and `System.virtual_sites` may hold."""
    yield "## Kinds of term"
    yield "The keys of `System.bonded` and `System.virtual_sites`. A site comes first in its row."
    for title, kinds in [("BONDED_KINDS", BONDED_KINDS), ("SITE_KINDS", SITE_KINDS)]:
        rows = [f"| `{k}` | {atoms} | {', '.join(names)} |" for k, (atoms, names) in kinds.items()]
        yield "\n".join([f"| `{title}` | Atoms in a row | Parameters |", "|---|---|---|", *rows])


def entry(name, thing):
    """Yield the heading, signature and description of a class or a function."""
    prose, notes = parts_of(thing)
    yield f"### {name}"
    yield wrapped(name, parameters_of(thing))
    yield prose
    lines = []
    if inspect.isclass(thing):
        fields = {*getattr(thing, "__dataclass_fields__", ())}
        for base in thing.__mro__[1:]:
            notes |= {k: v for k, v in parts_of(base)[1].items() if k in fields - set(notes)}
        lines = list(members_of(thing))
    notes = {key: text for key, text in notes.items() if key not in HOOKS}
    for key, words in choices_of(thing):
        if not all(word in notes.get(key, "") for word in words):
            choices = ", ".join(f'"{word}"' for word in words)
            notes[key] = f"{notes.get(key, '')} One of {choices}.".strip()
    if lines := [*(f"- `{key}`: {text}" for key, text in notes.items()), *lines]:
        yield "\n".join(lines)


def parts_of(thing):
    """Split a docstring into its prose, and its notes on arguments, attributes and exceptions."""
    text = inspect.cleandoc(thing.__doc__ or "")
    prose, *sections = re.split(r"\n\n(?:Args|Attributes|Raises):\n", text)
    notes = re.findall(r"(?m)^    (\w[\w, ]*): (.*(?:\n {8}.*)*)", "\n".join(sections))
    return prose, {key: " ".join(note.split()) for key, note in notes}


def members_of(kind):
    """Yield a line for each of the class's own members, and for `close`, which it may inherit."""
    for name, member in (vars(kind) | {"close": getattr(kind, "close", None)}).items():
        function = getattr(member, "fget", None) or getattr(member, "__func__", member)
        is_public = not name.startswith("_") and name not in HOOKS
        if is_public and inspect.isfunction(function) and function.__doc__:
            arguments = ", ".join(p for p in parameters_of(function) if p not in ("self", "cls"))
            call = name if isinstance(member, property) else f"{name}({arguments})"
            prose, notes = parts_of(function)
            words = [*prose.split(), *(f"`{key}`: {note}" for key, note in notes.items())]
            yield f"- `.{call}`: {' '.join(words)}"


def parameters_of(thing):
    """List the parameters as they are written in a signature, without their types."""
    fields, words = getattr(thing, "__dataclass_fields__", {}), []
    for name, parameter in inspect.signature(thing).parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY and not any(w[0] == "*" for w in words):
            words.append("*")
        word = "*" + name if parameter.kind is parameter.VAR_POSITIONAL else name
        if parameter.default is not parameter.empty:
            is_made = name in fields and fields[name].default_factory is not dataclasses.MISSING
            is_plain = isinstance(parameter.default, str | int | float | tuple | None)
            word += f"={parameter.default!r}" if is_plain and not is_made else "=..."
        words.append(word)
    return words


def choices_of(thing):
    """Yield each parameter that takes one of a few words, with those words."""
    for name, parameter in inspect.signature(thing).parameters.items():
        for hint in (parameter.annotation, *typing.get_args(parameter.annotation)):
            if typing.get_origin(hint) is typing.Literal:
                yield name, typing.get_args(hint)


def wrapped(name, parameters):
    """Return a call as an indented block, in lines of at most 100 characters."""
    lines = [f"    {name}("]
    for parameter in parameters:
        if len(lines[-1]) + len(parameter) > 98:
            lines.append(" " * (len(name) + 5))
        lines[-1] += f"{parameter}, "
    return "\n".join(line.rstrip() for line in lines).removesuffix(",") + ")"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), "utf-8")

"""The mdp keywords for what acts from outside: frozen atoms and electric fields."""

import numpy as np

from jostle.decks.gromacs.groups import Groups
from jostle.decks.gromacs.options import Options
from jostle.model.external import ElectricField, FixedAtoms
from jostle.model.system import System


def read_fields(options: Options) -> list[ElectricField]:
    """Return a field for each axis that has one."""
    fields = []
    for axis, direction in zip("xyz", np.eye(3), strict=True):
        name = f"electric-field-{axis}"
        values = [options.place(name).number(word, name) for word in options.text(name).split()]
        if len(values) != 4:
            raise options.error(name, f"{name} needs four numbers: E0, omega, t0 and sigma.")
        strength, frequency, peak_time, width = values
        if not strength:
            continue
        if width < 0 or (peak_time and not width):
            raise options.error(
                name,
                f"{name} has t0 = {peak_time:g} and sigma = {width:g}.",
                "Give a positive sigma for a pulse, or set both to 0.",
            )
        fields.append(
            ElectricField(
                strength * direction,
                angular_frequency=frequency,
                peak_time=peak_time,
                pulse_width=width or None,
                counted=False,
                name=f"electric_field_{axis}",
            )
        )
    return fields


def read_frozen(options: Options, system: System, groups: Groups) -> FixedAtoms | None:
    """Return the frozen atoms. A virtual site follows its parents, frozen or not."""
    if not options.text("freezegrps"):
        return None
    words = options.text("freezedim").upper().split()
    count = len(options.text("freezegrps").split())
    if len(words) != 3 * count or not {word[0] for word in words} <= {"Y", "N"}:
        raise options.error(
            "freezedim", f"freezedim needs {3 * count} values, Y or N: three for each frozen group."
        )
    axes = np.array([word[0] == "Y" for word in words]).reshape(count, 3)
    if (axes.any(axis=1) != axes.all(axis=1)).any():
        raise options.unsupported(
            "freezedim", "Freeze all three axes, or hold some with [ position_restraints ]."
        )
    frozen = np.zeros(len(system), bool)
    for atoms, flags in zip(groups.named_by(options, "freezegrps").values(), axes, strict=True):
        frozen[atoms] = flags.all()
    frozen &= system.masses > 0
    return FixedAtoms(frozen, interact=True, holding_virial=False) if frozen.any() else None

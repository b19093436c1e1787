"""The NAMD keywords for Lennard-Jones, Coulomb and the implicit solvent."""

import itertools
import math

from jostle.decks.namd.options import Options
from jostle.model.box import Box
from jostle.model.nonbonded import (
    PME,
    Coulomb,
    CoulombCutoff,
    DispersionCorrection,
    LennardJones,
    Modifier,
    Nonbonded,
    TaperedCoulomb,
)
from jostle.model.solvent import GeneralizedBorn
from jostle.model.units import ANGSTROM, KCAL

COULOMB_CONSTANT = 332.0636 * KCAL * ANGSTROM
# κ in 1/Å is this times the root of (mol/L) / (dielectric × K).
_DEBYE_FACTOR = 50.29216
# What NAMD takes for a spacing, in Å, and for the salt's temperature, where a deck gives none.
_COARSEST_SPACING, _SALT_TEMPERATURE = 1.5, 300.0
_LARGEST_GRID = 4096


def read_nonbonded(options: Options, box: Box | None) -> Nonbonded:
    """Translate the nonbonded settings, for this cell."""
    _refuse_conflicts(options, box)
    cutoff = options.positive("cutoff") * ANGSTROM
    return Nonbonded(
        _lennard_jones(options, cutoff),
        _coulomb(options, cutoff, box),
        solvent=_solvent(options, cutoff) if options.flag("GBIS") else None,
        dielectric=options.positive("dielectric"),
        coulomb_constant=COULOMB_CONSTANT,
        scale=options.not_negative("nonbondedScaling"),
        cut_14=True,
    )


def grid_size(least: int) -> int:
    """Return NAMD's choice of a number of grid points: even, and with few factors above 3."""
    sizes = (
        2 ** (twos + 1) * 3**threes * 5**fives * 7**sevens * 11**elevens
        for twos, threes, fives, sevens, elevens in itertools.product(
            range(least.bit_length() + 1), range(least.bit_length()), range(3), range(2), range(2)
        )
        if fives + sevens + elevens <= twos
    )
    return int(min(size for size in sizes if size >= least))


def _refuse_conflicts(options: Options, box: Box | None) -> None:
    methods = [name for name in ("PME", "FullDirect", "GBIS") if options.flag(name)]
    if len(methods) > 1:
        raise options.error(
            methods[1], f"{methods[0]} and {methods[1]} exclude each other.", "Turn one off."
        )
    for name in ("PME", "LJcorrection", "LJcorrectionAlt"):
        if options.flag(name) and box is None:
            raise options.needs_cell(name)
    for name in ("FullDirect", "SASA"):
        if options.flag(name) and box is not None:
            raise options.refusal(name, f"{name} is not supported in a periodic cell.")


def _lennard_jones(options: Options, cutoff: float) -> LennardJones:
    correction = None
    if options.flag("LJcorrectionAlt"):
        correction = DispersionCorrection(repulsion=True, average="ordered")
    elif options.flag("LJcorrection"):
        correction = DispersionCorrection(repulsion=True, average="nonzero")
    start = options.positive("switchdist") * ANGSTROM if options.flag("switching") else cutoff
    if start > cutoff:
        raise options.error("switchdist", "switchdist cannot be beyond the cutoff.")
    is_force = options.flag("switching") and options.flag("vdwForceSwitching")
    if start == cutoff:  # a force switch of no width still shifts the energy
        modifier: Modifier = "potential-shift" if is_force else "none"
        return LennardJones(cutoff, modifier=modifier, correction=correction)
    modifier = "charmm-force-switch" if is_force else "charmm-potential-switch"
    return LennardJones(cutoff, modifier=modifier, switch_distance=start, correction=correction)


def _coulomb(options: Options, cutoff: float, box: Box | None) -> Coulomb:
    if options.flag("FullDirect"):
        return CoulombCutoff(math.inf, shift=False)
    if box is None or not options.flag("PME"):
        is_tapered = options.flag("switching")
        return TaperedCoulomb(cutoff) if is_tapered else CoulombCutoff(cutoff, shift=False)
    order = options.integer("PMEInterpOrder")
    if order not in range(4, 9):
        raise options.unsupported("PMEInterpOrder", "Use 4 to 8.")
    # NAMD bounds erfc(βc)/c, with c in Å.
    tolerance = options.positive("PMETolerance") * cutoff / ANGSTROM
    if tolerance >= 1:
        raise options.unsupported("PMETolerance", "Use a much smaller one, such as 1e-6.")
    x, y, z = (_grid_points(options, *axis) for axis in zip("XYZ", box.lengths, strict=True))
    with options.blaming("PME"):
        return PME(
            cutoff, tolerance=tolerance, grid=(x, y, z), order=order, shift=False, background=False
        )


def read_stated_mesh(options: Options, nonbonded: Nonbonded) -> tuple[float, ...] | None:
    """Return `Deck.stated_mesh`, with the spacing in Å. It is 0 if no axis depends on it."""
    if not isinstance(nonbonded.coulomb, PME):
        return None
    sizes = [options.integer(f"PMEGridSize{axis}") for axis in "XYZ"]
    return (*sizes, 0 if all(sizes) else options.not_negative("PMEGridSpacing"))


def _grid_points(options: Options, axis: str, length: float) -> int:
    name = f"PMEGridSize{axis}"
    size, spacing = options.integer(name), options.not_negative("PMEGridSpacing")
    if not size and not spacing:
        raise options.error("PME", f"PME needs PMEGridSpacing or {name}.", "A usual spacing is 1.")
    # Rounding undoes the change of units, which can push 56.0 just past 56.
    least = round(float(length) / ANGSTROM / (spacing or _COARSEST_SPACING), 9)
    if max(size, least) > _LARGEST_GRID:
        raise options.error(
            name if size else "PMEGridSpacing",
            f"The PME grid would have over {_LARGEST_GRID} points along {axis}.",
            "Check the cell and the spacing, which are in Å.",
        )
    if 0 < size < least:
        raise options.error(
            name,
            f"{name} {size} is too coarse for a cell of {length / ANGSTROM:g} Å.",
            f"Use at least {math.ceil(least)}, or a larger PMEGridSpacing.",
        )
    return size or grid_size(max(math.ceil(least), 1))


def _solvent(options: Options, cutoff: float) -> GeneralizedBorn:
    dielectric = options.positive("solventDielectric")
    is_minimising = options.is_on("minimization") or options.is_on("velocityQuenching")
    has_temperature = options.is_on("temperature") and not is_minimising
    temperature = options.positive("temperature") if has_temperature else _SALT_TEMPERATURE
    strength = options.not_negative("ionConcentration") / (dielectric * temperature)
    reach = options.positive("alphaCutoff") - options.not_negative("fsMax")
    if reach <= 0:
        raise options.error("alphaCutoff", f"alphaCutoff must exceed {options.text('fsMax')} Å.")
    delta, beta, gamma = map(options.number, ("GBISDelta", "GBISBeta", "GBISGamma"))
    return GeneralizedBorn(
        cutoff,
        model=(delta, beta, gamma),
        solvent_dielectric=dielectric,
        kappa=_DEBYE_FACTOR * math.sqrt(strength) / ANGSTROM,
        ending="taper" if options.flag("switching") else "cut",
        reach=reach * ANGSTROM,
        radius_offset=options.not_negative("intrinsicRadiusOffset") * ANGSTROM,
        largest_radius=options.positive("alphaMax") * ANGSTROM,
    )

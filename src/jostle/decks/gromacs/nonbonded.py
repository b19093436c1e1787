"""The mdp keywords for cutoffs, electrostatics and the pair list."""

import math
from dataclasses import replace
from typing import Literal

from jostle.decks.gromacs.options import Options
from jostle.forces.ewald.plan import smooth_plan
from jostle.model.box import Box
from jostle.model.nonbonded import (
    PME,
    Coulomb,
    CoulombCutoff,
    DispersionCorrection,
    DispersionPME,
    Ewald,
    LennardJones,
    Modifier,
    Nonbonded,
    PairList,
    ReactionField,
)
from jostle.physics.coulomb import ewald_coefficient
from jostle.physics.splitting import GaussianSplitting

_COULOMB_SHIFTS = {"Potential-shift": True, "Potential-shift-Verlet": True, "None": False}
_MODIFIERS: dict[str, Modifier] = {
    "Potential-shift": "potential-shift",
    "Potential-shift-Verlet": "potential-shift",
    "None": "none",
    "Force-switch": "force-switch",
    "Potential-switch": "potential-switch",
}
# Two old values of vdwtype stand for a cutoff with a modifier.
_IMPLIED_MODIFIERS: dict[str, Modifier | None] = {
    "Cut-off": None,
    "PME": None,
    "Switch": "potential-switch",
    "Shift": "force-switch",
}
_MESH_MIXING: dict[str, Literal["geometric", "lorentz-berthelot"]] = {
    "Geometric": "geometric",
    "Lorentz-Berthelot": "lorentz-berthelot",
}
_CORRECTIONS = {
    "no": None,
    "Ener": DispersionCorrection(pressure=False),
    "EnerPres": DispersionCorrection(),
    "AllEner": DispersionCorrection(pressure=False, repulsion=True),
    "AllEnerPres": DispersionCorrection(repulsion=True),
}


def read_nonbonded(options: Options) -> Nonbonded:
    """Translate the nonbonded settings."""
    options.attempt(lambda: options.word("cutoff-scheme", "Verlet"), "")
    dielectric = options.attempt(lambda: _dielectric(options), 1.0)
    lennard_jones = options.attempt(lambda: _lennard_jones(options), LennardJones(1.0))
    coulomb = options.attempt(lambda: _coulomb(options, dielectric), CoulombCutoff(1.0))
    cutoff = max(lennard_jones.cutoff, coulomb.cutoff)
    pair_list = options.attempt(lambda: _pair_list(options, cutoff), PairList())
    return Nonbonded(lennard_jones, coulomb, dielectric=dielectric, pair_list=pair_list)


def with_wave_vectors(options: Options, nonbonded: Nonbonded, box: Box) -> Nonbonded:
    """Give a plain Ewald sum GROMACS's modes: as many each way as a PME grid would have points."""
    if not isinstance(nonbonded.coulomb, Ewald):
        return nonbonded
    spacing, grid, order = _mesh(options)
    mesh = PME(nonbonded.coulomb.cutoff, spacing=spacing, grid=grid, order=order)
    splitting = GaussianSplitting(ewald_coefficient(mesh.cutoff, nonbonded.coulomb.tolerance))
    x, y, z = smooth_plan(mesh.cutoff, splitting, mesh, box).shape
    return replace(nonbonded, coulomb=replace(nonbonded.coulomb, modes=(x, y, z)))


def _dielectric(options: Options) -> float:
    if options.number("epsilon-r") == 0:
        raise options.unsupported("epsilon-r", "0 means infinity. Give a finite dielectric.")
    return options.positive("epsilon-r")


def _lennard_jones(options: Options) -> LennardJones:
    modifier, cutoff = _modifier(options), options.positive("rvdw")
    start = options.not_negative("rvdw-switch") if modifier.endswith("switch") else None
    if start is not None and start >= cutoff:
        raise options.error("rvdw-switch", f"rvdw-switch must be below rvdw, which is {cutoff}.")
    if start == 0 and modifier == "potential-switch":
        options.warn(
            "rvdw-switch",
            "With rvdw-switch = 0, the potential switch weakens Lennard-Jones at every distance.",
            f"Set rvdw-switch to about {cutoff - 0.1:.3g}.",
        )
    correction = options.choice("DispCorr", _CORRECTIONS)
    mesh = _dispersion_mesh(options) if options.text("vdwtype").upper() == "PME" else None
    if mesh is not None and start is not None:
        raise options.error(
            "vdw-modifier", "vdwtype = PME takes no switch.", "Use Potential-shift or None."
        )
    return LennardJones(
        cutoff, modifier=modifier, switch_distance=start, correction=correction, mesh=mesh
    )


def _dispersion_mesh(options: Options) -> DispersionPME:
    spacing, grid, order = _mesh(options)
    return DispersionPME(
        tolerance=_tolerance(options, "ewald-rtol-lj"),
        spacing=spacing,
        grid=grid,
        order=order,
        mixing=options.choice("lj-pme-comb-rule", _MESH_MIXING),
    )


def _modifier(options: Options) -> Modifier:
    implied = options.choice("vdwtype", _IMPLIED_MODIFIERS)
    modifier = options.choice("vdw-modifier", _MODIFIERS)
    if implied is None:
        return modifier
    written = f"vdwtype = {options.text('vdwtype')}"
    if modifier not in ("none", "potential-shift", implied):
        raise options.error(
            "vdwtype", f"{written} contradicts the {modifier} modifier.", "Use vdwtype = Cut-off."
        )
    options.notes.append(f"{written} is read as a cutoff with the {implied} modifier.")
    return implied


def _coulomb(options: Options, dielectric: float) -> Coulomb:
    method = options.word(
        "coulombtype", "PME", "Ewald", "Cut-off", "Reaction-Field", "Reaction-Field-zero"
    )
    cutoff = options.positive("rcoulomb")
    shift = options.choice("coulomb-modifier", _COULOMB_SHIFTS)
    if method in ("PME", "Ewald"):
        return _ewald_sum(options, method, cutoff, shift)
    if method == "Cut-off":
        return CoulombCutoff(cutoff, shift=shift)
    if method == "Reaction-Field-zero":
        if options.number("epsilon-rf"):
            options.warn(
                "epsilon-rf",
                f"coulombtype = {method} ignores epsilon-rf = {options.text('epsilon-rf')}.",
                "Set epsilon-rf = 0, or coulombtype = Reaction-Field.",
            )
        return ReactionField(cutoff)
    solvent = options.not_negative("epsilon-rf") or math.inf
    if solvent < dielectric:
        raise options.error(
            "epsilon-rf", f"epsilon-rf must be 0 (infinity) or at least epsilon-r, {dielectric}."
        )
    if solvent == dielectric:
        options.warn(
            "epsilon-rf",
            f"epsilon-rf = {solvent:g} equals epsilon-r, so there is no reaction field.",
            "Set epsilon-rf to the solvent's dielectric constant, or to 0 for infinity.",
        )
    return ReactionField(cutoff, solvent_dielectric=solvent)


def _ewald_sum(options: Options, method: str, cutoff: float, shift: bool) -> PME | Ewald:
    options.word("ewald-geometry", "3d")
    if options.number("epsilon-surface") != 0:
        raise options.unsupported("epsilon-surface", "Use 0, a conducting boundary.")
    tolerance = _tolerance(options, "ewald-rtol")
    # GROMACS has the neutralising background in the energy, but all but omits its virial.
    if method == "Ewald":
        return Ewald(cutoff, tolerance=tolerance, shift=shift, background_pressure=False)
    spacing, grid, order = _mesh(options)
    return PME(
        cutoff,
        tolerance=tolerance,
        spacing=spacing,
        grid=grid,
        order=order,
        shift=shift,
        background_pressure=False,
    )


def _tolerance(options: Options, name: str) -> float:
    tolerance = options.positive(name)
    if tolerance >= 1:
        raise options.error(name, f"{name} must be below 1, not {tolerance}.")
    return tolerance


def _mesh(options: Options) -> tuple[float, tuple[int, int, int], int]:
    """Return the spacing, grid and order, which Coulomb and dispersion share."""
    order = options.integer("pme-order")
    if not 4 <= order <= 8:
        raise options.unsupported("pme-order", "Use an order from 4 to 8.")
    x, y, z = (_grid_size(options, f"fourier-n{axis}", order) for axis in "xyz")
    return PME.spacing if x and y and z else options.positive("fourierspacing"), (x, y, z), order


def _grid_size(options: Options, name: str, order: int) -> int:
    size = options.integer(name)
    if 0 < size < order:
        raise options.error(name, f"{name} must be 0 or at least pme-order, which is {order}.")
    return size


def _pair_list(options: Options, cutoff: float) -> PairList:
    if options.number("verlet-buffer-tolerance") < 0:
        radius, interval = options.number("rlist"), options.integer("nstlist", least=1)
        if radius < cutoff and interval > 1:
            options.warn_for_run(
                "rlist",
                f"rlist = {radius:g} nm is below the cutoff of {cutoff:g} nm. The pair list would "
                f"have no buffer, and miss pairs within nstlist = {interval} steps.",
                "Raise rlist, or remove verlet-buffer-tolerance.",
            )
        return PairList(radius=max(radius, cutoff), interval=interval)
    name = "verlet-buffer-pressure-tolerance"
    return PairList(
        drift_tolerance=options.positive("verlet-buffer-tolerance"),
        pressure_tolerance=None if options.number(name) < 0 else options.positive(name),
    )

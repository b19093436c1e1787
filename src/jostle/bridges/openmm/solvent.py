"""OpenMM's implicit solvents: the OBC models, standard or custom, and the LCPO surface."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from jostle.bridges.openmm.formula import Formula, global_parameters
from jostle.bridges.openmm.nonbonded import cutoff_of
from jostle.bridges.openmm.parts import Parts, refusal
from jostle.bridges.openmm.values import number, read_rows
from jostle.model.arrays import Floats
from jostle.model.errors import InputError
from jostle.model.nonbonded import CoulombCutoff
from jostle.model.solvent import GeneralizedBorn
from jostle.model.surface import SurfaceArea
from jostle.model.units import COULOMB
from jostle.physics import born
from jostle.tracing.expression import Value

# OpenMM's custom models have a Coulomb constant that is 2e-7 above its own.
_TOLERANCE = 1e-6
_SAMPLES = 1000


def read_obc(force: Any, parts: Parts) -> None:
    """Read a GBSAOBCForce, after the NonbondedForce."""
    parts.require_all_particles(force)
    contrast = 1 / force.getSoluteDielectric() - 1 / force.getSolventDielectric()
    settings = GeneralizedBorn(
        cutoff_of(force),
        solvent_dielectric=_dielectric(force, contrast),
        surface_tension=number(force.getSurfaceAreaEnergy()),
    )
    _add(force, parts, settings, *read_rows(force.getParticleParameters, len(parts.system), 3).T)


def read_custom_born(force: Any, parts: Parts) -> None:
    """Read a CustomGBForce that computes OBC1 or OBC2, from charges and two offset radii."""
    parts.require_all_particles(force)
    model = _CustomBorn(force)
    settings = model.fitted()
    charges, inner, sphere = read_rows(force.getParticleParameters, len(parts.system), 3).T
    _add(force, parts, settings, charges, inner + settings.radius_offset, sphere / inner)


def read_surface(force: Any, parts: Parts) -> None:
    """Read an LCPOForce, whose radii include the probe's."""
    parts.require_all_particles(force)
    rows = read_rows(force.getParticleParameters, len(parts.system), 5)
    tension, name = number(force.getSurfaceTension()), parts.name_for("surface")
    parts.forces.append(SurfaceArea(rows[:, 0], rows[:, 1:], tension, probe_radius=0, name=name))


def _dielectric(force: Any, contrast: float) -> float:
    """OpenMM's solute dielectric leaves Coulomb's law alone, so it goes into the solvent's."""
    if contrast > 1:
        raise refusal(force, "its solute dielectric is below 1")
    return 1 / (1 - contrast) if contrast < 1 else math.inf


def _add(
    force: Any,
    parts: Parts,
    settings: GeneralizedBorn,
    charges: Floats,
    radii: Floats,
    screening: Floats,
) -> None:
    if parts.nonbonded.solvent is not None:
        raise refusal(force, "the system has two implicit solvents")
    if parts.nonbonded.coulomb is not None:
        if not isinstance(parts.nonbonded.coulomb, CoulombCutoff):
            raise refusal(
                force,
                "the NonbondedForce has a reaction field or an Ewald sum",
                "Give that a plain cutoff and setReactionFieldDielectric(1), or no cutoff.",
            )
        if not np.allclose(charges, parts.system.charges, rtol=0, atol=1e-12):
            raise refusal(force, "its charges are not the NonbondedForce's", "Make them equal.")
    parts.system = replace(
        parts.system, charges=charges, born_radii=radii, born_screening=screening
    )
    parts.nonbonded = replace(parts.nonbonded, solvent=settings)


class _CustomBorn:
    """A CustomGBForce's expressions, as functions of each atom's five values.

    Those are its charge, its offset radius, its screening sphere, its integral and its Born radius.
    """

    def __init__(self, force: Any) -> None:
        self._force = force
        values = list(map(force.getComputedValueParameters, range(force.getNumComputedValues())))
        terms = list(map(force.getEnergyTermParameters, range(force.getNumEnergyTerms())))
        count, single = force.getNumPerParticleParameters(), force.SingleParticle
        kinds = [kind for _, _, kind in values] + [kind for _, kind in terms]
        excludes = force.getNumExclusions() and force.ParticlePair in kinds
        if count != 3 or [kind == single for *_, kind in values] != [False, True] or excludes:
            raise self._mismatch()
        self._names = [*map(force.getPerParticleParameterName, range(3)), *(v[0] for v in values)]
        self._integral, self._radius = ([Formula(force, text)] for _, text, _ in values)
        self._own = [Formula(force, text) for text, kind in terms if kind == single]
        self._pairs = [Formula(force, text) for text, kind in terms if kind != single]

    def fitted(self) -> GeneralizedBorn:
        """Return the settings that reproduce every expression."""
        for model in ("obc1", "obc2"):
            if self._matches(settings := replace(self._guess(), model=model)):
                return settings
        raise self._mismatch()

    def _guess(self) -> GeneralizedBorn:
        """Read the dielectric, the salt and the tension off one atom's energy."""
        radii, inner, plain = np.array([0.25, 0.5]), np.float64(0.15), GeneralizedBorn()
        neutral, charged = (self._sum(self._own, [q, inner, inner, 0, radii]) for q in (0, 1))
        near, far = 1 + 2 * radii * (charged - neutral) / COULOMB  # exp(−κ·radius)/dielectric
        area = born.surface_energy(radii[0], inner, replace(plain, surface_tension=1))
        tension = (neutral + 0 * radii)[0] / area
        if not (near >= far - 1e-12 > 0 and 0 <= tension < math.inf):
            raise self._mismatch()
        kappa = round(math.log(near / far) / (radii[1] - radii[0]), 9)
        return GeneralizedBorn(
            cutoff_of(self._force),
            solvent_dielectric=float(math.exp(-kappa * radii[0]) / near),
            kappa=kappa,
            surface_tension=float(tension),
        )

    def _matches(self, settings: GeneralizedBorn) -> bool:
        generator = np.random.default_rng(0)
        # In these ranges no atom lies wholly within another, which OpenMM's custom models ignore.
        low, high = [-1, 0.1, 0.05, 0, 0.1], [1, 0.22, 0.19, 8, 2]
        first, second = generator.uniform(low, high, (2, _SAMPLES, 5)).transpose(0, 2, 1)
        r = np.geomspace(0.09, min(settings.cutoff, 30), _SAMPLES)
        charge, inner, _, integral, radius = first
        own = COULOMB * charge**2 * born.self_energy(radius, settings, 1)
        pair = (
            COULOMB * charge * second[0] * born.pair_energy(r * r, radius * second[4], settings, 1)
        )
        comparisons = [
            (
                self._sum(self._integral, first, second, r),
                born.descreening(r, inner, second[2], None),
            ),
            (self._sum(self._radius, first), born.born_radius(integral, inner, settings)),
            (self._sum(self._own, first), own + born.surface_energy(radius, inner, settings)),
            (self._sum(self._pairs, first, second, r), pair),
        ]
        return all(
            np.abs(theirs - ours).max() <= _TOLERANCE * np.abs(ours).max()
            for theirs, ours in comparisons
        )

    def _sum(
        self, formulas: list[Formula], first: Value, second: Value = None, r: Value = None
    ) -> Value:
        values = global_parameters(self._force)
        if second is None:
            values |= dict(zip(self._names, first, strict=True))
        else:
            values["r"] = r
            for side, atom in (("1", first), ("2", second)):
                values |= {name + side: v for name, v in zip(self._names, atom, strict=True)}
        if any(each.foreign_calls or each.variables - values.keys() for each in formulas):
            raise self._mismatch()
        return sum(formula(values) for formula in formulas)

    def _mismatch(self) -> InputError:
        return refusal(
            self._force,
            "it computes neither OBC1 nor OBC2, or has both salt and a solute dielectric",
            "Use implicit/obc1.xml or implicit/obc2.xml.",
        )

"""Energy terms that depend on nothing but the volume, and so need no kernel."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.integrate import fixed_quad

from jostle.model.arrays import Floats, Integers
from jostle.model.nonbonded import PME, DispersionCorrection, Ewald, LennardJones
from jostle.model.system import LennardJonesTable
from jostle.physics import lennard_jones
from jostle.physics.splitting import Splitting


@dataclass(frozen=True)
class AnalyticTerm:
    """Adds constant + energy/V to the term `name`, and virial/V to the diagonal of Σ r⊗F."""

    name: str
    constant: float = 0.0
    energy: float = 0.0
    virial: float = 0.0


def whole_virial(terms: Iterable[AnalyticTerm]) -> float:
    """Sum their `virial`."""
    return sum(term.virial for term in terms)


def net_charge_term(
    name: str, charge_product: float, used: Splitting, given: Splitting, settings: PME | Ewald
) -> AnalyticTerm:
    """The uniform background that neutralises a net charge, whose square is `charge_product`.

    Where the settings leave it out, this still undoes the effect of changing their splitting.
    """
    energy, usual = (-charge_product * part.short_range_integral / 2 for part in (used, given))
    in_pressure = settings.background and settings.background_pressure
    return AnalyticTerm(
        name,
        energy=energy - usual * (not settings.background),
        virial=energy - usual * (not in_pressure),
    )


def dispersion_correction(
    types: Integers, exclusions: Integers, table: LennardJonesTable, settings: LennardJones
) -> AnalyticTerm:
    """Restore, for a uniform fluid, what the cutoff and its modifier take from the potential."""
    correction = settings.correction
    assert correction is not None
    c6, c12 = (
        _pair_sum(types, exclusions, table, part, correction) for part in (table.c6, table.c12)
    )
    c12 *= correction.repulsion
    modified, cutoff = lennard_jones.modified(settings), settings.cutoff

    def missing(r: Floats | float) -> Floats:
        return np.asarray(lennard_jones.plain(r, c6, c12) - modified(r, c6, c12))

    # What is missing is constant up to the switch. Sampling it near the cutoff avoids cancellation.
    start = cutoff if settings.switch_distance is None else settings.switch_distance
    core = float(missing(max(start, 0.05 * cutoff)))
    inside = core * start**3 / 3 + fixed_quad(lambda r: r**2 * missing(r), start, cutoff, n=64)[0]
    beyond = c12 / (9 * cutoff**9) - c6 / (3 * cutoff**3)
    energy = 2 * math.pi * (inside + beyond)
    # Pairs that cross a step in the potential feel no impulse, so the virial must supply it.
    step = 2 * math.pi * cutoff**3 / 3 * float(modified(cutoff, c6, c12))
    return AnalyticTerm(
        "dispersion_correction",
        # GROMACS's average goes with taking each atom's share with itself out again.
        constant=-core / (2 * len(types)) * (correction.average == "non-excluded"),
        energy=energy,
        virial=(energy + step) * correction.pressure,
    )


def _pair_sum(
    types: Integers,
    exclusions: Integers,
    table: LennardJonesTable,
    values: Floats,
    correction: DispersionCorrection,
) -> float:
    """Return the mean of `values` over pairs of atoms, times the square of their number."""
    counts = np.bincount(types, minlength=len(values)).astype(float)
    pairs, atoms = np.outer(counts, counts), counts.sum()  # each pair counts twice
    if correction.average == "unordered":
        pairs += np.diag(counts)
    elif correction.average != "ordered":
        pairs -= np.diag(counts)
    if correction.average == "nonzero":
        acts = (table.c6 != 0) | (table.c12 != 0)
        pairs, atoms = pairs * acts, counts @ acts.any(axis=1)
    elif correction.average == "non-excluded":
        first, second = types[exclusions].T
        cells = np.bincount(first * len(values) + second, minlength=values.size)
        pairs -= 2 * cells.reshape(values.shape)
    return float(atoms**2 * (pairs * values).sum() / pairs.sum()) if pairs.sum() > 0 else 0.0

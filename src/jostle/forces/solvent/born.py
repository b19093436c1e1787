"""Generalized Born solvent, in three passes over the pairs.

The first sums each atom's descreening, which gives its Born radius. The second sums the energy,
the force at fixed radii, and the energy's slope along each radius. The third adds the force that
acts through the radii.
"""

from dataclasses import replace
from types import SimpleNamespace

from jostle.backends.launch import Work
from jostle.forces.clusters import AtomSums
from jostle.forces.levels import Levels
from jostle.forces.pairs.pair_function import Pair, PairFunction, PairResult
from jostle.forces.pairs.pair_list import DualList
from jostle.forces.pairs.pair_pass import AtomPass, AtomResult, PairData, PairPass
from jostle.forces.pairs.pair_terms import PairTerm
from jostle.model.arrays import Floats
from jostle.model.born_radii import assign_born_parameters
from jostle.model.errors import InputError
from jostle.model.solvent import GeneralizedBorn
from jostle.model.system import System
from jostle.physics import born
from jostle.physics.coulomb import taper
from jostle.tracing.derivative import derivative
from jostle.tracing.expression import Value

_NAME = "gb"


class BornSolvent:
    """The functions of the three passes, and of the steps between them.

    An atom's inputs are its `inner` radius, its screening `sphere`, its Born `radius`, and a
    `slope`: first of that radius, and then of the energy, along its summed descreening.
    """

    def __init__(self, system: System, settings: GeneralizedBorn, dielectric: float) -> None:
        self._settings, self._dielectric = settings, dielectric
        radii, screening = assign_born_parameters(system)
        inner = radii - settings.radius_offset
        if inner.min() <= 0 or screening.min() < 0:
            raise InputError(
                "Every Born radius must exceed the offset, and no screening factor may be negative."
            )
        sphere, reach = inner * screening, settings.reach
        self._radius_cutoff = settings.cutoff if reach is None else reach + float(sphere.max())
        self.cutoff = max(self._radius_cutoff, settings.cutoff)
        inputs = {"inner": inner, "sphere": sphere, "radius": 0 * inner, "slope": 0 * inner}
        self.descreening = PairFunction(
            function=self._descreen, cutoff=self._radius_cutoff, inputs=inputs, exclusions=False
        )

    def as_felt_far_away(self, charges: Floats) -> PairTerm:
        """Return the pair energy near the cutoff, from which the pair list is planned."""
        cutoff, tapered = self._settings.cutoff, self._settings.ending == "taper"

        def energy(pair: Pair) -> Value:
            factor = taper(pair.r2, cutoff) if tapered else 1
            return pair.first.charge * pair.second.charge * factor / pair.r

        return PairTerm(name=_NAME, energy=energy, cutoff=cutoff, charges=charges)

    def energy(self, weight: int) -> PairFunction:
        """Return the second pass, with a weight on its force."""

        def function(pair: Pair) -> PairResult:
            first, second = pair.first, pair.second
            unit = born.pair_energy(
                pair.r2, first.radius * second.radius, self._settings, self._dielectric
            )
            energy = first.charge * second.charge * unit
            slopes = derivative(energy, first.radius), derivative(energy, second.radius)
            return PairResult(potentials=[weight * energy], totals={_NAME: energy}, sums=[slopes])

        return replace(self.descreening, function=function, cutoff=self._settings.cutoff)

    def chain(self, weight: int) -> PairFunction:
        """Return the third pass, with a weight on its force."""

        def function(pair: Pair) -> PairResult:
            ((on_first, on_second),) = self._descreen(pair).sums
            return PairResult(
                [weight * (pair.first.slope * on_first + pair.second.slope * on_second)]
            )

        return replace(self.descreening, function=function)

    def radii(self, atom: SimpleNamespace, sums: list[Value]) -> AtomResult:
        """The step after the first pass."""
        radius = born.born_radius(sums[0], atom.inner, self._settings)
        return AtomResult({"radius": radius, "slope": derivative(radius, sums[0])})

    def slopes(self, atom: SimpleNamespace, sums: list[Value]) -> AtomResult:
        """The step after the second."""
        energy = atom.charge**2 * born.self_energy(atom.radius, self._settings, self._dielectric)
        energy += born.surface_energy(atom.radius, atom.inner, self._settings)
        return AtomResult(
            {"slope": atom.slope * (sums[0] + derivative(energy, atom.radius))}, energy
        )

    def _descreen(self, pair: Pair) -> PairResult:
        first, second, reach = pair.first, pair.second, self._settings.reach
        on_first = born.descreening(pair.r, first.inner, second.sphere, reach)
        return PairResult(
            sums=[(on_first, born.descreening(pair.r, second.inner, first.sphere, reach))]
        )


class BornPasses:
    """Runs a BornSolvent. The force through the radii acts with the long range."""

    def __init__(self, solvent: BornSolvent, pairs: DualList, levels: Levels) -> None:
        self._data = data = PairData(pairs, solvent.descreening)
        sums, short, long = AtomSums(pairs.state, pairs.clusters), levels.short, levels.long
        self._descreening = PairPass(data, [sums])
        self._radii = AtomPass(data, sums, solvent.radii)
        self._slopes = AtomPass(data, sums, solvent.slopes, _NAME)
        self._energy, self._chain = {}, {}
        for observe in (False, True):
            energy = solvent.energy(short.weight(observe))
            chain = solvent.chain(long.weight(observe))
            self._energy[observe] = PairPass(data, [short.sums(observe), sums], observe, energy)
            self._chain[observe] = PairPass(data, [long.sums(observe)], observe, chain)

    def after_sort(self) -> list[Work]:
        """Return the work that must follow a sort."""
        return self._data.after_sort()

    def work(self, observe: bool, long_range: bool) -> list[Work]:
        """Return one evaluation."""
        return [
            *self._descreening.work(),
            *self._radii.work(observe),
            *self._energy[observe].work(),
            *self._slopes.work(observe),
            *(self._chain[observe].work() if long_range else []),
        ]

"""Coulomb's law: its pair term, and the reciprocal sum that goes with an Ewald splitting."""

import logging
from collections.abc import Callable

from jostle.forces.analytic import AnalyticTerm, net_charge_term
from jostle.forces.coulomb_form import CoulombForm
from jostle.forces.ewald.mesh import Mesh
from jostle.forces.ewald.plan import EwaldPlan, smooth_plan
from jostle.forces.ewald.sum import EwaldSum
from jostle.forces.listed.kernel import ListedTerms
from jostle.forces.pairs.pair_function import Pair
from jostle.forces.pairs.pair_terms import PairTerm
from jostle.forces.state import DeviceState
from jostle.forces.term import Context, ForceTerm
from jostle.model.arrays import Floats, Integers
from jostle.model.nonbonded import PME, Coulomb, Ewald, Nonbonded
from jostle.model.terms import Terms
from jostle.physics.coulomb import ewald_coefficient
from jostle.physics.splitting import GaussianSplitting, Splitting
from jostle.tracing.expression import Value

_log = logging.getLogger("jostle")
_NAME = "coulomb_short_range"
# In e. Less than this is taken for the rounding of a file's charges.
_LEAST_NET_CHARGE = 0.01


class Electrostatics:
    """The parts of a system's Coulomb energy.

    Attributes:
        form, pair_form: the real-space part, exactly and as a pair pass computes it.

    Args:
        charges: scaled, so that their products include Coulomb's constant and every other factor.
        tune: takes the plan that PME's settings describe, and returns the one to use.
        splitting: how multiple time steps divide an Ewald sum.
    """

    def __init__(
        self,
        state: DeviceState,
        charges: Floats,
        nonbonded: Nonbonded,
        settings: Coulomb,
        tune: Callable[[PME, EwaldPlan], EwaldPlan],
        splitting: str | None,
    ) -> None:
        system, self._settings = state.system, settings
        self.charges = charges
        self.plan: EwaldPlan | None = None
        if isinstance(settings, PME | Ewald):
            box = system.required_box(type(settings).__name__)
            self._given = GaussianSplitting(ewald_coefficient(settings.cutoff, settings.tolerance))
            self._used: Splitting = self._given
            if isinstance(settings, PME):
                self.plan = tune(settings, smooth_plan(settings.cutoff, self._used, settings, box))
                self._used = self.plan.splitting
            form = CoulombForm.of_ewald(settings, self._used)
            if abs(charge := system.charges.sum()) > _LEAST_NET_CHARGE:
                fate = (
                    "A uniform background neutralises" if settings.background else "Nothing offsets"
                )
                _log.warning("%s the net charge of %.3f e.", fate, charge)
        else:
            form = CoulombForm.of_cutoff(settings, nonbonded.dielectric)
        self.splitting = splitting if form.has_mesh else None
        self.form = form
        self.pair_form = form if state.backend.arithmetic.double else form.for_single_precision()
        self.pair_term = self._pair_term()

    def analytic_for(self, charges: Floats) -> list[AnalyticTerm]:
        """Return the self energy and the background of some scaled charges."""
        terms = [AnalyticTerm(_NAME, self.form.self_energy() * (charges @ charges))]
        if self.form.has_mesh:
            terms.append(self.background("coulomb_reciprocal", charges.sum() ** 2))
        return terms

    def reciprocal_sums(self, context: Context) -> list[ForceTerm]:
        """Return the term for the long range, if there is one."""
        if isinstance(self._settings, Ewald):
            return [EwaldSum(context, self._settings, self._given)]
        return [] if self.plan is None else [Mesh(context, self.plan)]

    def background(self, name: str, charge_product: float) -> AnalyticTerm:
        """Return an Ewald sum's term for a product of net charges."""
        assert isinstance(self._settings, PME | Ewald)
        return net_charge_term(name, charge_product, self._used, self._given, self._settings)

    def _pair_term(self) -> PairTerm:
        exact, form = self.form, self.pair_form

        def part(function: Callable[[Value, Value, str | None], Value]) -> Callable[[Pair], Value]:
            return lambda pair: (
                pair.first.charge
                * pair.second.charge
                * function(pair.r, pair.included, self.splitting)
            )

        def excluded_pair(r: Value, product: Value) -> Value:
            return product * exact.excluded_energy(r)

        def excluded(pairs: Integers) -> ListedTerms:
            products = self.charges[pairs].prod(axis=1, keepdims=True)
            return ListedTerms("Distance", excluded_pair, (_NAME,), Terms(pairs, products))

        return PairTerm(
            name=_NAME,
            energy=part(form.fast),
            slow=part(form.slow),
            cutoff=form.cutoff,
            charges=self.charges,
            excluded=excluded,
            has_mesh=form.has_mesh,
            self_energies=exact.self_energy() * self.charges**2,
        )

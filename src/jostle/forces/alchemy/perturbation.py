"""Puts together everything that depends on λ."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from jostle.backends.launch import Work, side_by_side
from jostle.forces.alchemy import listed
from jostle.forces.alchemy.analytic import ChangingAnalytic
from jostle.forces.alchemy.ends import Ends
from jostle.forces.alchemy.interaction import Interaction
from jostle.forces.alchemy.mesh import MeshCorrection
from jostle.forces.alchemy.pairs import PerturbedPairs
from jostle.forces.alchemy.samples import Samples
from jostle.forces.ewald.mesh import Mesh
from jostle.forces.levels import Levels
from jostle.forces.listed.bonded import Placed, without_fixed
from jostle.forces.listed.kernel import BondedForces
from jostle.forces.nonbonded import NonbondedPhysics
from jostle.forces.pairs.pair_list import DualList
from jostle.forces.pairs.short_range import ShortRange
from jostle.forces.term import Context, ForceTerm, Level
from jostle.model.alchemy import Window
from jostle.model.arrays import Floats, Integers
from jostle.model.results import AlchemicalEnergies
from jostle.model.system import System


class Perturbation:
    """The alchemical terms, in one window.

    `pairs` lists the neighbours of the atoms that change, and is None if none does.

    Attributes:
        passes: those over `pairs`.
        analytic: all the system's analytic terms.
    """

    def __init__(
        self,
        context: Callable[[Level], Context],
        physics: NonbondedPhysics,
        ends: Ends,
        levels: Levels,
        pairs: DualList | None,
    ) -> None:
        self._context, self._physics, self._ends, self._levels = context, physics, ends, levels
        self._state = state = context(levels.every_step).state
        assert state.system.alchemy is not None
        self._alchemy, settings = state.system.alchemy, physics.settings
        self._names = list(self._alchemy.couplings(self._alchemy.window.state))
        self._interaction = interaction = Interaction(
            self._alchemy,
            ends,
            settings.lennard_jones,
            physics.electrostatics.pair_form if physics.electrostatics else None,
            physics.splitting,
            settings.coulomb.cutoff if settings.coulomb else 0.0,
            physics.dispersion,
        )
        self._pairs: PerturbedPairs | None = None
        if pairs is not None and physics.pair_terms:
            self._pairs = PerturbedPairs(interaction, physics, pairs, levels, self._names)
        self.passes: list[ShortRange] = [self._pairs.forces] if self._pairs else []
        self._listed = listed.changing_bonds(state, levels)
        self._listed += listed.changing_pairs_14(state, physics, levels, interaction)
        self._unchanging = listed.unchanging_system(state.system, ends.changes)
        self._analytic = ChangingAnalytic(ends, physics)
        self._charges = ends.source("coulomb", lambda end: end.charges * physics.charge_factor)
        self._sources = {"coulomb_reciprocal": self._charges}
        if physics.dispersion is not None and len(roots := physics.dispersion.sources(ends.table)):
            self._sources["lj_reciprocal"] = ends.source("lj", lambda end: roots[0, end.types])
        self._corrections: dict[str, MeshCorrection] = {}
        self.choose(self._alchemy.window)

    def choose(self, window: Window) -> None:
        """Go to another window. `place_terms` and a sort must follow."""
        self._alchemy = replace(self._alchemy, window=window)
        self._couplings = couplings = self._alchemy.couplings(window.state)
        self._context(self._levels.every_step).clusters.write_charges(self._charges.at(couplings))
        for part in filter(None, [self._pairs, *self._corrections.values()]):
            part.choose(couplings)
        self.analytic = self._analytic.at(couplings)
        self.samples = Samples(self._state, self._alchemy)

    def place_terms(self, distant: Integers) -> tuple[System, Integers, list[Placed]]:
        """Return what does not change of the system and the `distant` exclusions, and the rest."""
        physics, levels = self._physics, self._levels
        changes = self._ends.changes[distant].any(axis=1)
        every = self._listed + listed.changing_exclusions(
            distant[changes], physics, levels, self._interaction
        )
        kept = without_fixed([(each.level, each.kind) for each in every], physics.skipped)
        every = [replace(each, kind=kind) for each, (_, kind) in zip(every, kept, strict=True)]
        every = [each for each in every if len(each.kind.terms)]
        self._listed_trials = [
            BondedForces(
                self._context(levels.every_step),
                [e.sampled(trial[e.coupling], self._names.index(e.coupling)) for e in every],
                energies_only=True,
            )
            for trial in (self.samples.trials if every else [])
        ]
        placed = [(each.level, each.at(self._couplings[each.coupling])) for each in every]
        return self._unchanging, distant[~changes], placed

    def mesh_branches(
        self, terms: Sequence[ForceTerm], observe: bool, sample: bool
    ) -> list[list[Work]]:
        """Return the work of the reciprocal sums, which are all meshes."""
        sampled = {"totals": self.samples.arguments[0]["totals"]} if sample else None
        branches = []
        for mesh in terms:
            assert isinstance(mesh, Mesh)
            if self._sources[mesh.name].rates:
                branches += self._correction_of(mesh).branches(observe, sampled)
            else:
                branches.append(mesh.work(observe))
        return branches

    def trials(self) -> list[Work]:
        """Return the work that sums the pairs and listed terms of every trial."""
        arguments = self.samples.arguments
        branches = [self._pairs.energies(each) for each in arguments] if self._pairs else []
        for terms, each in zip(self._listed_trials, arguments, strict=False):
            branches.append(terms.work(True, each))
        return side_by_side(branches)

    def read(self, sums: Floats, volume: float) -> AlchemicalEnergies:
        """Interpret a sample's sums."""
        slopes = self._analytic.derivatives(volume)
        for correction in self._corrections.values():
            for name, slope in correction.derivatives(sums[0]).items():
                slopes[name] += slope
        return self.samples.read(sums, slopes)

    def _correction_of(self, mesh: Mesh) -> MeshCorrection:
        """A mesh is replaced when the box outgrows its grid."""
        correction = self._corrections.get(mesh.name)
        if correction is None or correction.mesh is not mesh:
            context, source = self._context(self._levels.long), self._sources[mesh.name]
            correction = self._corrections[mesh.name] = MeshCorrection(
                context, mesh, source, self._ends.keeps_inner, self._couplings
            )
        return correction

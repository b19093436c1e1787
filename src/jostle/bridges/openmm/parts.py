"""What the readers of OpenMM's forces gather, and the system that it makes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from jostle.dynamics.start import with_sites_near_parents
from jostle.formats.connectivity import distinct_pairs, pair_codes
from jostle.model.arrays import Floats, Integers
from jostle.model.errors import InputError
from jostle.model.forces import Force
from jostle.model.nonbonded import Nonbonded
from jostle.model.potentials import BondPotential, PairPotential
from jostle.model.system import LennardJonesTable, System
from jostle.model.terms import BONDED_KINDS, Terms, site_parents


def refusal(force: Any, reason: str, remedy: str = "Remove it from the system.") -> InputError:
    """Return the error for a force that cannot be mapped."""
    kind, name = type(force).__name__, force.getName()
    described = kind if name == kind else f"{kind} {name!r}"
    return InputError(f"OpenMM's {described} cannot be mapped: {reason}.", remedy)


def distinct_rows(rows: Floats) -> tuple[Floats, Integers]:
    """Return each row once, and the place of every row among those."""
    distinct, places = np.unique(rows, axis=0, return_inverse=True)
    return distinct, places.ravel()


@dataclass(eq=False)
class Parts:
    """A system in the making.

    Attributes:
        source: the OpenMM system.
        system: the particles, with what the readers have given them so far.
        exclusions: those of the first nonbonded force.
        typed: each pair potential with the types that its own tables go by.
    """

    source: Any
    system: System
    nonbonded: Nonbonded = field(default_factory=Nonbonded)
    exclusions: Integers | None = None
    bonded: dict[str, Terms] = field(default_factory=dict)
    forces: list[Force] = field(default_factory=list)
    typed: list[tuple[PairPotential, Integers]] = field(default_factory=list)

    def add_terms(self, kind: str, terms: Terms) -> None:
        """Add rows of a kind in `BONDED_KINDS`."""
        if len(terms):
            self.bonded[kind] = (
                Terms.joined([self.bonded[kind], terms]) if kind in self.bonded else terms
            )

    def name_for(self, wanted: str) -> str:
        """Return a name that no force has yet, and no kind of bonded term."""
        taken = {force.name for force in [*self.forces, *(force for force, _ in self.typed)]}
        taken |= BONDED_KINDS.keys()
        names = [wanted, *(f"{wanted}_{k + 2}" for k in range(len(taken)))]
        return next(name for name in names if name not in taken)

    def codes(self, pairs: Integers) -> Integers:
        """Return a number for each pair, which is the same either way round."""
        return pair_codes(len(self.system), pairs)

    def share_exclusions(self, pairs: Integers) -> bool:
        """Make these the system's exclusions, if it has none yet. Say whether they are."""
        pairs = distinct_pairs(len(self.system), pairs)
        self.exclusions = pairs if self.exclusions is None else self.exclusions
        return np.array_equal(pairs, self.exclusions)

    def are_excluded(self, pairs: Integers) -> bool:
        """Say whether all of these pairs are."""
        known = self.exclusions
        return known is not None and bool(np.isin(self.codes(pairs), self.codes(known)).all())

    def add_potential(
        self, force: Any, energy: Callable[..., Any], atoms: Integers, parameters: Mapping[str, Any]
    ) -> None:
        """Add the rows `atoms` of a bonded `force` as a `BondPotential`.

        Excluded atoms are neighbours in a molecule, which an evaluator's caller may wrap. So their
        terms take the minimum image in any case.
        """
        is_periodic = (
            self.system.box is None
            or force.usesPeriodicBoundaryConditions()
            or self.are_excluded(np.column_stack([atoms[:, :-1].ravel(), atoms[:, 1:].ravel()]))
        )
        name = self.name_for(force.getName())
        self.forces.append(
            BondPotential(energy, atoms, parameters=parameters, periodic=is_periodic, name=name)
        )

    def require_all_particles(self, force: Any) -> None:
        """Refuse a nonbonded force that does not span the system, or ignores its box."""
        if (count := force.getNumParticles()) != len(self.system):
            reason = f"it has {count} particles, but the system has {len(self.system)}"
            raise refusal(force, reason, "Add each particle to it.")
        if self.system.box is not None and not force.usesPeriodicBoundaryConditions():
            reason = "it is not periodic, but another force is"
            raise refusal(force, reason, "Make all the forces periodic, or none.")

    def require_near(self, force: Any, atoms: Integers, is_periodic: bool = False) -> None:
        """Refuse a term that OpenMM stretches across the box, where Jostle would take an image."""
        count = len(self.system)
        if atoms.size and not 0 <= atoms.min() <= atoms.max() < count:
            raise refusal(force, f"it names a particle outside 0 to {count - 1}")
        for row in [] if is_periodic else self._across_box(atoms)[:1]:
            raise refusal(
                force,
                f"its term on {self.system.describe_atom(row[0])} spans over half the box, and "
                "Jostle would take the nearest image",
                "Give positions with whole molecules, or make the force's terms periodic.",
            )

    def require_whole_groups(self) -> None:
        """Do the same for sites and constraints, which in OpenMM never take an image."""
        system = self.system
        sites, parents = site_parents(system.virtual_sites).T
        firsts = np.zeros(len(system), int)
        firsts[sites] = parents
        for what, atoms in (
            ("virtual site's parents", np.column_stack([parents, firsts[sites]])),
            ("constraint's ends", system.constraints.atoms),
            ("constraint's ends", system.rigid_waters.atoms),
        ):
            for row in self._across_box(atoms)[:1]:
                raise InputError(
                    f"OpenMM's system cannot be mapped: at {system.describe_atom(row[0])}, a "
                    f"{what} are over half the box apart, and Jostle would take the nearest image.",
                    "Give positions with whole molecules.",
                )

    def assembled(self) -> System:
        """Return the system, with atom types that are fine enough for every table."""
        system = self.system
        columns = [system.types, *(types for _, types in self.typed)]
        owns, types = distinct_rows(np.column_stack(columns))

        def by_type(table: Floats, column: int) -> Floats:
            return np.asarray(table[np.ix_(*[owns[:, column]] * table.ndim)])

        pairs = [
            replace(force, per_type={key: by_type(v, k) for key, v in force.per_type.items()})
            for k, (force, _) in enumerate(self.typed, 1)
        ]
        table, bonded = system.lennard_jones, dict(self.bonded)
        if "pair_14" in bonded:
            bonded["pair_14"] = self._summed(bonded["pair_14"])
        return replace(
            system,
            types=types,
            lennard_jones=LennardJonesTable(by_type(table.c6, 0), by_type(table.c12, 0)),
            exclusions=system.exclusions if self.exclusions is None else self.exclusions,
            bonded=bonded,
            forces=(*pairs, *self.forces),
        )

    def _across_box(self, atoms: Integers) -> Integers:
        """Return the rows that span over half the box. Sites need not have been placed."""
        system = self.system
        if system.box is None:
            return atoms[:0]
        arms = np.diff(with_sites_near_parents(system.positions, system, None)[atoms], axis=1)
        return np.asarray(atoms[(system.box.nearest_image(arms) != arms).any(axis=(1, 2))])

    def _summed(self, pairs: Terms) -> Terms:
        """Return one row for each pair. CHARMM36 gives its charges and the rest separately."""
        _, firsts, rows = np.unique(self.codes(pairs.atoms), return_index=True, return_inverse=True)
        sums = [np.bincount(rows, column) for column in pairs.parameters.T]
        return Terms(pairs.atoms[firsts], np.column_stack(sums))

"""Finds the likely cause of a blow-up, on the host, from the last good state."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jostle.dynamics.diagnosis.surroundings import Surroundings
from jostle.dynamics.diagnosis.vibrations import Vibration, bond_tables, fastest_vibration
from jostle.dynamics.failure import Failure, Kind
from jostle.model.arrays import Integers
from jostle.model.drude import joint_masses
from jostle.model.dynamics import Dynamics
from jostle.model.errors import SimulationError
from jostle.model.external import PositionRestraints
from jostle.model.potentials import BondPotential, ExternalPotential, PairPotential, PairTable
from jostle.model.results import Frame
from jostle.model.system import System
from jostle.model.units import BOLTZMANN

# In kJ/mol. This is 400 kT at 300 K, which no pair, bond or atom gains by chance.
_STRAINED = 1000.0
# Heat stretches a bond by a few per cent. One that is off by this factor was given wrongly.
_WRONG_RATIO = 1.5
# In nm. A hydrogen bond is longer, and a hydrogen is nearer than this to the atom that shields it.
_CLOSEST_CHARGES = 0.12
# In nm. An atom is unlikely to be thrown by a vibration that is further away.
_NEAR = 0.6
# Leapfrog diverges with fewer than π steps in a period, and grompp warns of fewer than 5.
_UNSTABLE_STEPS, _SAFE_STEPS = math.pi, 5
# In nm, at 300 K. A hydrogen goes this far in 5.5 fs, and a Martini bead in 47 fs.
_LONGEST_STRIDE = 0.015
_MINIMISE = "Minimise the structure first."


class Finding(NamedTuple):
    """A sentence on the cause, and one or two on the remedy."""

    cause: str
    remedy: str


@dataclass(frozen=True, eq=False)
class BlowUp:
    """A failure at `atom`, in the user's order, and the `last_good` state before it.

    `pressure` is that state's, in bar, and is needed only if the barostat failed.
    """

    failure: Failure
    atom: int
    system: System
    dynamics: Dynamics
    last_good: Frame
    pressure: float | None = None

    def error(self) -> SimulationError:
        """Return the error for the user."""
        with np.errstate(all="ignore"):
            finding = next(self._findings())
        event = self.failure.cause(self._name(self.atom))
        if self._is_drude and self.failure.kind == Kind.CONSTRAINT:
            event = f"the Drude particle at {self._name(self.atom)} is beyond twice its wall"
        return SimulationError(
            f"The system blew up at step {self.failure.step}: {event}. {finding.cause}",
            finding.remedy,
        )

    def _findings(self) -> Iterator[Finding]:
        """Yield what may be to blame. A cause comes before anything that it would bring about."""
        failure, step = self.failure, self.last_good.step
        if failure.kind != Kind.FORCE or failure.step > step:
            yield from self._fast_vibration(_UNSTABLE_STEPS)
        yield from self._wrong_length()
        yield from self._overlap()
        yield from self._distant_reference()
        yield from self._fast_atom()
        if failure.kind == Kind.PRESSURE:
            yield self._barostat()
        yield from self._written_potential()
        yield from self._runaway_drude()
        yield from self._long_stride()
        yield from self._bare_charge()
        yield from self._fast_vibration(_SAFE_STEPS)
        yield Finding(
            f"The last good state, at step {step}, shows no cause.",
            "Go on from it with half the time step, and write frames often to watch that atom.",
        )

    def _fast_vibration(self, least_steps: float) -> Iterator[Finding]:
        fastest, timestep = self._vibration, self.dynamics.timestep
        if fastest is not None and fastest.period < least_steps * timestep:
            *others, last = map(self._name, fastest.atoms)
            shorten = f"Shorten the step to {_in_fs(fastest.period / (2 * _SAFE_STEPS))}"
            constrain = ", or constrain such bonds and make water rigid" * (fastest.term == "bond")
            yield Finding(
                f"The likely cause is the time step, {1000 * timestep:g} fs: the {fastest.term} "
                f"of {', '.join(others)} and {last} has a period of {_in_fs(fastest.period)}.",
                f"{shorten}{constrain}.",
            )

    def _wrong_length(self) -> Iterator[Finding]:
        for term, pairs, rest, stiffness in bond_tables(self.system):
            lengths = self._around.lengths(pairs)
            ratios = np.maximum(lengths / rest, rest / lengths)
            wrong = (ratios > _WRONG_RATIO) & (stiffness * (lengths - rest) ** 2 / 2 > _STRAINED)
            if not wrong.any():
                continue
            row = np.where(wrong, ratios, 0).argmax()
            remedy = "Check that the coordinates and the box belong to this topology, in its order."
            if self.last_good.box is None and lengths[row] > 10 * rest[row]:
                remedy = (
                    "The molecule seems split across a periodic box, and the system has none. "
                    "Give it that box, or make the molecule whole."
                )
            yield Finding(
                f"The likely cause is the {term} of {self._pair(pairs[row])}, which is "
                f"{lengths[row]:.3g} nm long {self._when}, and should be {rest[row]:.3g} nm.",
                remedy,
            )

    def _overlap(self) -> Iterator[Finding]:
        system = self.system
        strongest = max(system.lennard_jones.c12.max(), 0)
        reach = max((strongest / _STRAINED) ** (1 / 12), _CLOSEST_CHARGES)
        pairs = self._around.close_pairs(reach, system.exclusions)
        lengths, types = self._around.lengths(pairs), tuple(system.types[pairs].T)
        c6, c12 = system.lennard_jones.c6[types], system.lennard_jones.c12[types]
        repulsions = np.where(c12 > 0, c12 / lengths**12, 0)
        attracted = system.charges[pairs].prod(axis=1) < 0
        bare = (c12 == 0) & attracted & (lengths < _CLOSEST_CHARGES)
        interacts = (c6 != 0) | (c12 != 0) | (system.charges[pairs].prod(axis=1) != 0)
        if (coincide := interacts & (lengths == 0)).any():
            yield Finding(
                f"The likely cause is that {self._pair(pairs[coincide.argmax()])} are at the same "
                f"place {self._when}.",
                "Look for atoms that are listed twice, or whose positions were never set.",
            )
        if repulsions.max(initial=0) > _STRAINED:
            row = repulsions.argmax()
            contact = (c12[row] / c6[row]) ** (1 / 6)
            yield Finding(
                f"The likely cause is that {self._pair(pairs[row])} overlap: they are "
                f"{lengths[row]:.3g} nm apart {self._when}"
                + (f", and touch at {contact:.3g} nm." if np.isfinite(contact) else "."),
                self._overlap_remedy(pairs[row], lengths[row]),
            )
        if bare.any():
            row = np.where(bare, lengths, np.inf).argmin()
            yield Finding(
                f"The likely cause is that {self._pair(pairs[row])} have opposite charges and no "
                f"Lennard-Jones core between them, and are {lengths[row]:.3g} nm apart "
                f"{self._when}.",
                f"{_MINIMISE} If they meet again, give them a repulsive core.",
            )

    def _overlap_remedy(self, pair: Integers, length: float) -> str:
        box, ends = self.last_good.box, self.last_good.positions[pair]
        if box is None or np.linalg.norm(ends[0] - ends[1]) < 2 * length:
            return _MINIMISE
        return f"{_MINIMISE} They meet across a face of the box, so check that it is large enough."

    def _distant_reference(self) -> Iterator[Finding]:
        for force in self.system.forces:
            if not isinstance(force, PositionRestraints) or force.follow_box != "none":
                continue
            atoms = np.asarray(force.atoms)
            offsets = self._around.shortest(
                self.last_good.positions[atoms] - np.asarray(force.reference)
            )
            energies = force.scale * (np.asarray(force.stiffness) * offsets**2).sum(axis=1) / 2
            blamed = (energies > _STRAINED) & (np.asarray(force.radius) == 0) & self._is_near[atoms]
            if blamed.any():
                row = np.where(blamed, energies, 0).argmax()
                yield Finding(
                    f"The likely cause is the force {force.name!r}: {self._name(atoms[row])} is "
                    f"{np.linalg.norm(offsets[row]):.3g} nm from its reference {self._when}.",
                    "Check that the reference matches the coordinates, or weaken the restraint.",
                )

    def _fast_atom(self) -> Iterator[Finding]:
        speeds = np.linalg.norm(self.last_good.velocities, axis=1)
        energies = self._is_near * self.system.masses * speeds**2 / 2
        if energies.max() > _STRAINED:
            atom = int(energies.argmax())
            yield Finding(
                f"The likely cause is that {self._name(atom)} already moves at "
                f"{speeds[atom]:.3g} nm/ps {self._when}.",
                "Check the velocities and their units, or draw new ones.",
            )

    def _barostat(self) -> Finding:
        assert self.dynamics.barostat is not None
        target = self.dynamics.barostat.components("pressure")[:3].mean()
        return Finding(
            f"The likely cause is a barostat too quick for the gap between the pressure, "
            f"{self.pressure:.3g} bar {self._when}, and its target, {target:.3g} bar.",
            "Equilibrate at constant volume first, or lengthen the barostat's time constant.",
        )

    def _written_potential(self) -> Iterator[Finding]:
        for force in self.system.forces:
            if isinstance(force, BondPotential | ExternalPotential | PairPotential | PairTable):
                atoms = getattr(force, "atoms", None)
                if atoms is None or self._is_near[atoms].any():
                    yield Finding(
                        f"The likely cause is the potential {force.name!r}, which acts there.",
                        "Check its units, that it has a finite slope wherever the atoms can go, "
                        "and that it is soft enough for the time step.",
                    )

    def _runaway_drude(self) -> Iterator[Finding]:
        if self._is_drude:
            yield Finding(
                "The likely cause is a charge so near that the Drude particle falls towards it.",
                f"{_MINIMISE} Then keep the hard wall on, and the step at 1 fs or less.",
            )

    def _long_stride(self) -> Iterator[Finding]:
        joint = joint_masses(self.system.masses, self.system.drude)
        masses = np.where(self._is_near & (joint > 0), joint, np.inf)
        atom, timestep = int(masses.argmin()), self.dynamics.timestep
        speed = math.sqrt(3 * BOLTZMANN * 300 / masses[atom])
        if speed * timestep > _LONGEST_STRIDE:
            yield Finding(
                f"The likely cause is the time step, {1000 * timestep:g} fs: at 300 K, "
                f"{self._name(atom)} moves {speed * timestep:.2g} nm in each.",
                f"Shorten the step to {_in_fs(_LONGEST_STRIDE / speed / 2)} or less."
                + " An mdp and Python give it in ps, and NAMD in fs." * (timestep > 0.1),
            )

    def _bare_charge(self) -> Iterator[Finding]:
        """Blame a charge with no core, unless it hides in another's as water's hydrogens do."""
        system = self.system
        has_core = system.lennard_jones.c12.max(axis=1)[system.types] > 0
        cores = self._around.offsets[has_core & (self._around.distances < 2 * _NEAR)]
        bare = np.flatnonzero(self._is_near & ~has_core & (system.charges != 0))
        for atom in bare[np.argsort(self._around.distances[bare])].tolist():
            if (
                np.linalg.norm(cores - self._around.offsets[atom], axis=1) > _CLOSEST_CHARGES
            ).all():
                yield Finding(
                    f"The likely cause is that {self._name(atom)} has a charge of "
                    f"{system.charges[atom]:.3g} e and no Lennard-Jones core, so an opposite "
                    "charge can fall onto it.",
                    "Give it a repulsive core.",
                )

    @cached_property
    def _vibration(self) -> Vibration | None:
        return fastest_vibration(self.system, self._is_near, self._around.lengths)

    @cached_property
    def _around(self) -> Surroundings:
        return Surroundings(self.last_good, self.atom)

    @cached_property
    def _is_near(self) -> Integers:
        """Flag the atoms around the one that failed. A barostat's failure has no place."""
        return np.asarray((self._around.distances < _NEAR) | (self.failure.kind == Kind.PRESSURE))

    @property
    def _is_drude(self) -> bool:
        return self.system.drude is not None and self.atom in self.system.drude.particles

    @property
    def _when(self) -> str:
        return f"at step {self.last_good.step}"

    def _name(self, atom: int) -> str:
        return self.system.describe_atom(int(atom))

    def _pair(self, atoms: Integers) -> str:
        return " and ".join(map(self._name, atoms))


def _in_fs(time: float) -> str:
    return f"{float(f'{1000 * time:.2g}'):g} fs"

"""A molecular system: atoms, their parameters and their starting state."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from jostle.model import limits
from jostle.model.alchemy import Alchemy, Transformation
from jostle.model.arrays import Floats, Integers, Strings
from jostle.model.box import Box
from jostle.model.checks import finite_array, require_class
from jostle.model.conversion import (
    convert_array,
    convert_count,
    convert_frozen_array,
    require_plain_numbers,
)
from jostle.model.drude import DrudeParticles, joint_masses
from jostle.model.elements import convert_elements
from jostle.model.errors import InputError
from jostle.model.external import FixedAtoms
from jostle.model.forces import Force
from jostle.model.frozen import Immutable, copy_frozen
from jostle.model.masses import repartitioned_masses
from jostle.model.source_dynamics import SourceDynamics
from jostle.model.system_checks import check_system, refuse_any
from jostle.model.terms import BONDED_KINDS, CHEMICAL_BONDS, Terms, site_parents
from jostle.model.velocities import maxwell_velocities


@dataclass(frozen=True, eq=False)
class LennardJonesTable(Immutable):
    """The coefficients of c12/r¹² − c6/r⁶, in kJ/mol and nm, for every pair of atom types."""

    c6: Floats
    c12: Floats

    def __post_init__(self) -> None:
        for name in ("c6", "c12"):
            values = convert_frozen_array(getattr(self, name), float, f"LennardJonesTable.{name}")
            object.__setattr__(self, name, values)

    @classmethod
    def mixed(
        cls,
        sigma: ArrayLike,
        epsilon: ArrayLike,
        rule: Literal["lorentz-berthelot", "geometric"] = "lorentz-berthelot",
    ) -> Self:
        """Build the table from each type's σ (nm) and ε (kJ/mol) by a mixing rule."""
        count = max(convert_array(sigma, "sigma").size, convert_array(epsilon, "epsilon").size)
        sigmas = finite_array(sigma, (count,), "The types' σ")
        epsilons = finite_array(epsilon, (count,), "The types' ε")
        if rule == "lorentz-berthelot":
            pair_sigma = np.add.outer(sigmas, sigmas) / 2
        elif rule == "geometric":
            pair_sigma = np.sqrt(np.outer(sigmas, sigmas))
        else:
            raise InputError(
                f"There is no mixing rule {rule!r}.", "Use 'lorentz-berthelot' or 'geometric'."
            )
        depth = 4 * np.sqrt(np.outer(epsilons, epsilons))
        return cls(depth * pair_sigma**6, depth * pair_sigma**12)


@dataclass(frozen=True, eq=False)
class Labels(Immutable):
    """The identity of each atom, for files and messages. Each array has one entry per atom.

    An optional array is None if the source does not state it. An entry that it omits is "".

    Attributes:
        elements: chemical symbols, such as "Na".
        chain_ids, segment_ids, insertion_codes: as in a PDB file.
    """

    atom_names: Strings
    residue_names: Strings
    residue_numbers: Integers
    elements: Strings | None = None
    chain_ids: Strings | None = None
    segment_ids: Strings | None = None
    insertion_codes: Strings | None = None

    def __post_init__(self) -> None:
        for name, values in vars(self).items():
            description = f"Labels.{name}"
            if name == "residue_numbers":
                object.__setattr__(self, name, convert_frozen_array(values, np.int64, description))
            elif values is not None or name in ("atom_names", "residue_names"):
                require_plain_numbers(values, description)
                texts = convert_elements(values) if name == "elements" else values
                object.__setattr__(self, name, copy_frozen(texts, np.str_))


@dataclass(frozen=True, eq=False, kw_only=True)
class System(Immutable):
    """Atoms, force-field parameters and a starting state. Indices start at 0.

    It holds read-only copies of the arrays and mappings that it is given.

    Attributes:
        positions: (atoms, 3), nm. Molecules may be broken across the box.
        velocities: (atoms, 3), nm/ps, or None for atoms at rest; see `Dynamics.integrator`.
        box: the periodic cell, or None.
        masses, charges: per atom, in u and e. Virtual sites, and only they, have no mass.
        types: each atom's row in `lennard_jones`.
        exclusions: (pairs, 2), the pairs that have no nonbonded interaction.
        bonded: a table for each kind in `BONDED_KINDS` that the system has. Harmonic terms are
            ½·stiffness·x². Angles are in radians. The `charge_product` of a 1-4 pair, in e²,
            includes its scale factor.
        bonded_variants: copies of the rows of `bonded` that a GROMACS topology gives as a
            "urey_bradley_angle" or a "fourier_dihedral"; see `Energies.variant_terms`.
        cmaps: square grids in kJ/mol, indexed by φ then ψ, each running from −π.
        constraints: fixed distances; the parameter is the length, in nm.
        rigid_waters: oxygen, hydrogen, hydrogen; the parameters are the O-H and H-H distances.
        virtual_sites: a table for each kind in `SITE_KINDS` that the system has.
        drude: the particles that make atoms polarisable.
        fixed: the atoms that never move.
        forces: restraints, external forces and your own potentials; see `with_forces`.
        born_radii, born_screening: per atom, for an implicit solvent: the intrinsic radius (nm)
            and its screening factor. Where they are None, each atom's element decides them.
        energy_groups: named sets of atoms, none in two, whose interactions are reported.
        divide_mesh: whether those include Coulomb's PME mesh, at one FFT a group and sample.
        alchemy: how the system changes with λ.
        molecule_indices: per atom, the number of its molecule. Outputs keep a molecule whole even
            without its bonded terms. Bonds join molecules that have different numbers.
        source_dynamics: set by `from_openmm`. A run must have a thermostat or a barostat if the
            OpenMM system has one, and by default removes momentum only if that does.
    """

    positions: Floats
    masses: Floats
    charges: Floats
    types: Integers
    lennard_jones: LennardJonesTable
    box: Box | None = None
    velocities: Floats | None = None
    exclusions: Integers = field(default_factory=lambda: np.empty((0, 2), np.int32))
    bonded: Mapping[str, Terms] = field(default_factory=dict)
    bonded_variants: Mapping[str, Terms] = field(default_factory=dict)
    cmaps: tuple[Floats, ...] = ()
    constraints: Terms = field(default_factory=lambda: Terms.empty(2, 1))
    rigid_waters: Terms = field(default_factory=lambda: Terms.empty(3, 2))
    virtual_sites: Mapping[str, Terms] = field(default_factory=dict)
    drude: DrudeParticles | None = None
    fixed: FixedAtoms | None = None
    forces: tuple[Force, ...] = ()
    born_radii: Floats | None = None
    born_screening: Floats | None = None
    energy_groups: Mapping[str, Integers] = field(default_factory=dict)
    alchemy: Alchemy | None = None
    labels: Labels | None = None
    molecule_indices: Integers | None = None
    source_dynamics: SourceDynamics | None = None
    title: str = ""
    divide_mesh: bool = True

    def __post_init__(self) -> None:
        require_class(
            self,
            lennard_jones=LennardJonesTable,
            box=Box | None,
            constraints=Terms,
            rigid_waters=Terms,
            drude=DrudeParticles | None,
            fixed=FixedAtoms | None,
            alchemy=Alchemy | None,
            labels=Labels | None,
            source_dynamics=SourceDynamics | None,
        )
        count = convert_array(self.masses, "masses").size
        if count == 0:
            raise InputError("The system has no atoms.")
        limits.ATOMS.check(count)
        for name, values in vars(self.labels).items() if self.labels else ():
            if values is not None and values.shape != (count,):
                raise InputError(
                    f"Labels.{name} must have one entry for each of {count} atoms; "
                    f"got the shape {values.shape}."
                )
        self._store_array("masses", (count,), np.float64)
        self._store_array("charges", (count,), np.float64)
        self._store_array("types", (count,), np.int32)
        self._store_array("positions", (count, 3), np.float64)
        if self.velocities is not None:
            self._store_array("velocities", (count, 3), np.float64)
        for name in ("born_radii", "born_screening"):
            if getattr(self, name) is not None:
                self._store_array(name, (count,), np.float64)
        if self.molecule_indices is not None:
            self._store_array("molecule_indices", (count,), np.int32)
        check_system(self)

    def __len__(self) -> int:
        return len(self.masses)

    def describe_atom(self, index: int | np.integer) -> str:
        """Name an atom for a message, numbered from 1 as in a coordinate file."""
        if (index := convert_count(index, "index")) >= len(self):
            raise InputError(f"index must be below the atom count, {len(self)}; got {index}.")
        if self.labels is None:
            return f"atom {index + 1}"
        residue = f"{self.labels.residue_names[index]} {self.labels.residue_numbers[index]}"
        return f"atom {index + 1} ({self.labels.atom_names[index]} of {residue})"

    def required_box(self, feature: str) -> Box:
        """Return the box, or refuse the `feature` that needs one."""
        if self.box is None:
            raise InputError(
                f"{feature} needs a periodic box, and the system has none.",
                "Give it a box, or use plain cutoffs.",
            )
        return self.box

    def with_rigid_hydrogen_bonds(self, hydrogens: ArrayLike | None = None) -> "System":
        """Return a copy in which every bond to hydrogen is a constraint of its rest length.

        `Labels.elements` says which atoms are hydrogen. Where it does not, they are those whose
        name starts with H, after any digits; or without labels, those of hydrogen's mass, which
        may be repartitioned. `hydrogens`, a flag for each atom, overrides these rules.
        """
        rigid, alchemy = [self.constraints], self.alchemy
        is_hydrogen = self._flag_hydrogens(hydrogens)

        def left_flexible(tables: Mapping[str, Terms]) -> dict[str, Terms]:
            left = dict(tables)
            for kind in (kind for kind in CHEMICAL_BONDS if kind in tables):
                bonds = tables[kind]
                chosen = is_hydrogen[bonds.atoms].any(axis=1)
                chosen &= (self.masses[bonds.atoms] > 0).all(axis=1)
                lengths = bonds.parameters[:, :: len(BONDED_KINDS[kind][1])]  # one for each state
                changing = bonds.atoms[chosen & (np.ptp(lengths, axis=1) > 0), 0]
                refuse_any(
                    self, changing, "has a bond whose length changes, so it cannot be rigid."
                )
                rigid.append(Terms(bonds.atoms[chosen], lengths[chosen, :1]))
                left[kind] = bonds.select(~chosen)
            return left

        bonded = left_flexible(self.bonded)
        if isinstance(alchemy, Transformation):
            alchemy = replace(alchemy, bonded=left_flexible(alchemy.bonded))
        return replace(self, bonded=bonded, alchemy=alchemy, constraints=Terms.joined(rigid))

    def with_repartitioned_masses(self, factor: float = 3.0) -> "System":
        """Return a copy in which no atom is lighter than `factor` times the lightest.

        Each light atom, even in water, takes the mass from the atom that it is bonded to.
        Drude particles keep theirs. Velocities are kept, so draw them afterwards.
        """
        if isinstance(self.alchemy, Transformation) and self.alchemy.masses is not None:
            raise InputError(
                "Masses that change with λ cannot be repartitioned.",
                "Give each atom one mass in both states, which leaves ΔΔG as it is.",
            )
        links, joint = molecular_links(self), joint_masses(self.masses, self.drude)
        masses = repartitioned_masses(joint, links, factor, self.describe_atom)
        return replace(self, masses=masses + (self.masses - joint))

    def with_forces(self, *forces: Force) -> "System":
        """Return a copy that has these forces too. Each needs a name of its own."""
        return replace(self, forces=(*self.forces, *forces))

    def with_temperature(self, temperature: float, seed: int | None = None) -> "System":
        """Return a copy with Maxwell velocities at `temperature` (K), and no total momentum.

        They are drawn for free atoms. `Dynamics.constrain_start` then removes the motion along
        constraints, which leaves this temperature on average. A Drude particle gets its parent's.
        """
        masses = with_current_masses(self).masses
        return replace(self, velocities=maxwell_velocities(masses, temperature, seed, self.drude))

    def _flag_hydrogens(self, flags: ArrayLike | None) -> Integers:
        # That module imports this one.
        from jostle.model.element_inference import flag_hydrogens

        if flags is not None:
            array = convert_array(flags, "hydrogens")
            if array.shape != (len(self),) or not np.isin(array, (0, 1)).all():
                raise InputError(
                    f"hydrogens must be True or False for each of {len(self)} atoms; "
                    f"got {array.dtype} in the shape {array.shape}."
                )
            return array.astype(bool)
        if self.labels is None:
            return flag_hydrogens(self)
        initials = np.strings.lstrip(self.labels.atom_names, "0123456789").astype("U1")
        is_named, elements = (initials == "H") | (initials == "h"), self.labels.elements
        return is_named if elements is None else np.where(elements == "", is_named, elements == "H")

    def _store_array(self, name: str, shape: tuple[int, ...], dtype: type) -> None:
        values = convert_frozen_array(getattr(self, name), dtype, name)
        if values.shape != shape:
            raise InputError(f"{name} has shape {values.shape}, but the system needs {shape}.")
        if not np.isfinite(values).all():
            atom = int(np.argwhere(~np.isfinite(values))[0, 0])
            raise InputError(f"{name} is not finite for {self.describe_atom(atom)}.")
        object.__setattr__(self, name, values)


def molecular_links(system: System) -> Integers:
    """Return the pairs of atoms that hold molecules together, with sites and Drude particles."""
    waters = system.rigid_waters.atoms
    tables = [system.constraints.atoms, waters[:, [0, 1]], waters[:, [0, 2]]]
    changing = system.alchemy.bonded if isinstance(system.alchemy, Transformation) else {}
    for bonded in (system.bonded, changing):
        tables += [bonded[kind].atoms for kind in CHEMICAL_BONDS if kind in bonded]
    tables += [] if system.drude is None else [system.drude.pairs]
    return np.concatenate([*tables, site_parents(system.virtual_sites)])


def with_current_masses(system: System) -> System:
    """Return the system with the masses that it has in its alchemy's window."""
    alchemy = system.alchemy
    if alchemy is None or (gains := alchemy.mass_gains(system.masses)) is None:
        return system
    share = alchemy.couplings(alchemy.window.state)["mass"]
    return replace(system, masses=system.masses + share * gains)

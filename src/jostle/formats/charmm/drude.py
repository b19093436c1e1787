"""Turns a psf's polarisable atoms into Drude oscillators."""

import numpy as np

from jostle.formats.charmm.bonded import PER_LENGTH
from jostle.formats.charmm.header import resolve_option
from jostle.formats.charmm.parameters import WILDCARD, Parameters
from jostle.formats.charmm.psf import Psf
from jostle.formats.text import Place
from jostle.model.arrays import Floats, Integers
from jostle.model.drude import DrudeParticles
from jostle.model.terms import Terms
from jostle.model.units import ANGSTROM

# In u. A lone pair is lighter, and hydrogen heavier.
_MASSES = (0.05, 1.0)


def read_drude(psf: Psf, parameters: Parameters, cutoff: float | None) -> DrudeParticles | None:
    """Return the oscillators, if there are any. Each particle directly follows its parent.

    `cutoff` is that of NBThole in Å, or None for the TCUT of the THOLE header.
    """
    particles = _find_particles(psf)
    if psf.drude is None or not len(particles):
        return None
    parents, given = particles - 1, psf.drude
    stiffness = _spring_constants(psf, parameters, particles)
    with Place(psf.path).blamed():
        drude = DrudeParticles(
            particles=particles,
            parents=parents,
            stiffness=stiffness * PER_LENGTH,
            polarizabilities=np.abs(given.polarizabilities[parents]) * ANGSTROM**3,
            tholes=given.tholes[parents],
            anisotropy=Terms(given.anisotropy_atoms, given.anisotropy_constants * PER_LENGTH),
            pair_tholes=_pair_tholes(psf, parameters),
            pair_cutoff=ANGSTROM * resolve_option(parameters, "TCUT", psf.type_names, cutoff),
        )
        drude.check(len(psf), len(psf.type_names))
    return drude


def without_springs(psf: Psf, drude: DrudeParticles | None) -> Psf:
    """Return the structure without the bonds of its Drude particles."""
    if drude is None:
        return psf
    for name, listed in psf.terms.items():
        atoms = np.sort(listed.atoms, axis=1)
        is_particle = np.isin(atoms, drude.particles)
        is_spring = is_particle[:, -1] & (atoms[:, 0] == atoms[:, -1] - 1) & (name == "NBOND")
        for row in np.flatnonzero(is_particle.any(axis=1) & ~is_spring).tolist():
            particle = psf.describe(atoms[row, is_particle[row].argmax()])
            raise listed.place(row).error(
                f"The Drude particle at {particle} can have no term but the bond to its parent."
            )
    return psf.keeping(lambda atoms: ~np.isin(atoms.max(axis=1), drude.particles), ["NBOND"])


def _find_particles(psf: Psf) -> Integers:
    is_particle = (_MASSES[0] < psf.masses) & (psf.masses < _MASSES[1])
    if psf.drude is None:
        type_names = np.array(psf.type_names)[psf.types]
        is_particle &= np.strings.startswith(type_names, "D")
        for atom in np.flatnonzero(is_particle | (type_names == "DRUD")).tolist():
            raise psf.place(atom).error(
                f"Drude particles, as at {psf.describe(atom)}, need a psf that is marked DRUDE.",
                "Write it again with its polarizabilities.",
            )
        return np.empty(0, np.int64)
    is_parent = psf.drude.polarizabilities != 0
    for atom in np.flatnonzero(is_parent & ~np.append(is_particle[1:], False)).tolist():
        raise psf.place(atom).error(
            f"There is a polarizability on {psf.describe(atom)}, but no Drude particle follows it.",
            f"The next atom needs a mass between {_MASSES[0]:g} and {_MASSES[1]:g} u.",
        )
    for atom in np.flatnonzero(is_particle & ~np.append(False, is_parent[:-1])).tolist():
        raise psf.place(atom).error(
            f"By its mass {psf.describe(atom)} is a Drude particle, but it does not follow an atom "
            "with a polarizability."
        )
    return np.flatnonzero(is_particle)


def _spring_constants(psf: Psf, parameters: Parameters, particles: Integers) -> Floats:
    """Look each spring up among the bonds, where X may stand for the parent's type."""
    types = np.column_stack([psf.types[particles - 1], psf.types[particles]])
    distinct, examples, rows = np.unique(types, axis=0, return_index=True, return_inverse=True)
    constants = []
    for pair, atom in zip(distinct.tolist(), particles[examples].tolist(), strict=True):
        parent, own = (psf.type_names[index] for index in pair)
        entry = parameters.bonds.find((parent, own)) or parameters.bonds.find((WILDCARD, own))
        if entry is None:
            raise psf.place(atom).error(
                f"No bond parameters are given for the types {parent} {own} or {WILDCARD} {own}, "
                f"which hold {psf.describe(atom)} to its parent.",
                "Add the parameter or stream file that defines them.",
            )
        constant, length = entry.terms[0]
        if constant <= 0 or length:
            raise entry.place.error("A Drude particle's bond needs a constant, and no length.")
        constants.append(constant)
    return np.array(constants)[rows.ravel()]


def _pair_tholes(psf: Psf, parameters: Parameters) -> Floats | None:
    rows = {name: row for row, name in enumerate(psf.type_names)}
    table = np.zeros((len(rows), len(rows)))
    for one, other in parameters.pair_tholes.entries:
        if one in rows and other in rows and (entry := parameters.pair_tholes.find((one, other))):
            if entry.terms[0][0] <= 0:
                raise entry.place.error("A Thole factor must be positive.")
            table[rows[one], rows[other]] = table[rows[other], rows[one]] = entry.terms[0][0]
    return table if table.any() else None

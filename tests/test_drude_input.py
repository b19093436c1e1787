"""Drude particles in CHARMM's files, NAMD's keywords and the model."""

from dataclasses import replace

import numpy as np
import pytest

import jostle
from drude_files import ATOMS, OXYGENS, WATERS, write_deck
from drude_systems import swm4
from jostle import DrudeLangevin, InputError, load_deck
from jostle.dynamics.groups import find_groups
from jostle.dynamics.start import in_storage_order


def test_a_deck_gives_oscillators_and_two_baths(tmp_path):
    changes = {"drudeTemp": 2, "drudeBondLen": 0.2, "drudeNbtholeCut": 4.5}
    deck = load_deck(write_deck(tmp_path, **changes))
    drude = deck.system.drude
    assert drude.parents.tolist() == [1, 4, 6, 8, 10, *OXYGENS]
    assert drude.stiffness[3:6] == pytest.approx([418_400, 376_560, 418_400])
    assert (drude.polarizabilities[0], drude.tholes[1]) == pytest.approx((1.03e-3, 1.1))
    assert (drude.wall, drude.pair_cutoff, drude.wall_temperature) == pytest.approx((0.02, 0.45, 2))
    assert drude.wall_stiffness is None
    assert deck.dynamics.thermostats == (DrudeLangevin(300, 10, drude_temperature=2),)
    assert (len(deck.system.rigid_waters), len(deck.system.constraints)) == (WATERS, 1)
    velocities = deck.system.velocities
    np.testing.assert_array_equal(velocities[drude.particles], velocities[drude.parents])

    deck = load_deck(write_deck(tmp_path, drudeHardWall="off", drudeDamping=None))
    assert deck.system.drude.wall_stiffness == pytest.approx(40_000 * 4.184e4)
    assert deck.dynamics.thermostats[0].drude_friction == 10


def test_particles_inherit_their_parents_pairs(tmp_path):
    system = load_deck(write_deck(tmp_path)).system
    distant = {tuple(sorted(pair)) for pair in system.bonded["pair_14"].atoms.tolist()}
    assert distant == {(0, 6), (0, 7), *((i, j) for i in (1, 2, 3) for j in (8, 9))}
    excluded = {tuple(pair) for pair in system.exclusions.tolist() if pair[0] < 10}
    assert excluded == {(i, j) for j in range(10) for i in range(j)} - {(0, 8), (0, 9)}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"drude": None}, "has Drude particles, but drude is off"),
        ({"drudeTemp": None}, "drudeTemp is needed"),
        ({"drudeBondLen": 0}, "drudeBondLen"),
        ({"rescaleFreq": 10}, "rescaleFreq cannot keep Drude particles cold"),
        ({"langevin": None, "reassignFreq": 10}, "reassignFreq cannot keep"),
        ({"edit": ("X DRUD 500 0\n", "")}, "No bond parameters .* DRUD or X DRUD"),
        ({"edit": ("K DRUD 450 0", "K DRUD 450 0.1")}, "a.prm:10: .* no length"),
        ({"edit": ("K ODW 1.5", "K ODW -1.5")}, "Thole factor must be positive"),
        ({"edit": ("-1.03000", "0.00000")}, "atom 3 .* does not follow an atom with a polar"),
        ({"edit": ("0.4000", "0.0000")}, "polarizability on atom 2 .* no Drude particle follows"),
        ({"edit": ("2         5         1         4", "1 5 1 4")}, "a.psf: Each anisotropy"),
        ({"edit": ("2         3         2         4", "1 3 2 4")}, "no term but the bond"),
    ],
)
def test_bad_input_is_named(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        load_deck(write_deck(tmp_path, **changes))


def test_repartitioning_leaves_the_particles_alone(tmp_path):
    masses = load_deck(write_deck(tmp_path)).system.with_repartitioned_masses(3).masses
    assert masses[:3] == pytest.approx([3.024, 15.6 - 2.016, 0.4])
    assert masses.sum() == pytest.approx(sum(atom[3] for atom in ATOMS))


def test_the_pair_list_expects_a_particle_to_wander_with_its_parent():
    system = swm4(8)
    groups = find_groups(system)
    stored = in_storage_order(system, groups.order)
    for trait in groups.masses_and_arms(stored):
        np.testing.assert_array_equal(trait[stored.drude.particles], trait[stored.drude.parents])
    assert groups.freedom_by_atom().sum() == 6 * 8


def test_what_cannot_hold_a_particle_is_refused():
    system = swm4(8)
    with pytest.raises(InputError, match=r"Atom 5 .* fixed, while its parent is not"):
        replace(system, fixed=jostle.FixedAtoms([4]))
    with pytest.raises(InputError, match=r"Atom 5 .* cannot be constrained"):
        replace(system, constraints=jostle.Terms([[4, 5]], [[0.3]]))
    with pytest.raises(InputError, match="named twice"):
        replace(system.drude, particles=system.drude.parents)
    with pytest.raises(InputError, match="constraints on atom 1, which has a Drude particle"):
        find_groups(replace(system, fixed=jostle.FixedAtoms([1])))

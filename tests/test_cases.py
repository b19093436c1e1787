"""Step 0 of real systems in double precision, more tightly than the validation table holds it."""

import functools
from dataclasses import replace

import numpy as np
import pytest

import gromacs_quirks
import jostle
from gromacs_runs import needs_gromacs
from reference import relative_error
from shared_data import entry_of, file_in, unpack
from validation.build import build

ALANINE = [
    "pme_shift",
    "pme_no_modifier",
    "pme_shift_dispcorr_rigid",
    "pme_tight",
    "force_switch",
    "force_switch_dispcorr",
    "potential_switch",
    "reaction_field",
    "reaction_field_infinite",
    "plain_cutoff",
    "twin_cutoff",
    "ljpme_geometric",
    "ljpme_lorentz_berthelot",
]
RIGID = [("gmx_lysozyme_charmm27", "force_switch"), ("gmx_fkbp_opls", "pme_rigid")]
GROMACS = [
    *(("gmx_ala3_modifiers", name) for name in ALANINE),
    *RIGID,
    ("gmx_fkbp_opls", "ljpme_geometric"),
]
# test_validation.py has each of them in mixed precision.
QUICK = ("pme_shift", "pme_shift_dispcorr_rigid", "force_switch_dispcorr", "reaction_field")
TIP4P = [("gmx_tip4pew_vsites", name) for name in ("pme_rigid", "pme_flexible")]
ENERGY_TOLERANCE = {"rel": 1e-6, "abs": 1e-3}


def input_files(folder, entry):
    return [file_in(folder, entry["inputs"][role]) for role in ("conf", "topology", "coordinates")]


@pytest.fixture(scope="module")
def case_folder(tmp_path_factory):
    return functools.cache(lambda case: unpack(f"cases/{case}", tmp_path_factory.mktemp(case)))


@pytest.fixture
def in_double(simulate):
    return lambda deck: simulate(deck.system, deck.nonbonded, deck.dynamics, precision="double")


def assert_terms(terms, expected):
    terms = terms | {"potential": sum(terms.values())}
    for key, value in expected.items():
        total = sum(terms.get(part, 0) for part in key.split("+"))
        assert total == pytest.approx(value, **ENERGY_TOLERANCE), key


@pytest.mark.parametrize(
    ("case", "name"),
    [pytest.param(*each, marks=[pytest.mark.slow] * (each[1] not in QUICK)) for each in GROMACS],
)
def test_gromacs_case(in_double, case_folder, case, name):
    folder = case_folder(case)
    entry = entry_of(folder, name)
    expected, settings = entry["cross_check"], entry["settings"]
    deck = build(entry, folder)
    simulation = in_double(deck)

    energies = simulation.energies()
    assert_terms(energies.terms, expected["energies_kj_mol"])
    assert relative_error(energies.virial, np.array(expected["virial_kj_mol"])) < 1e-4

    forces, stored = simulation.forces(), np.load(file_in(folder, expected["forces"]))
    assert relative_error(forces, stored) < 1e-4
    exact = gromacs_quirks.without_table_error(stored, deck.system, settings["coulomb"])
    # Where GROMACS missed pairs, under 2% of the atoms are wrong. Its rerun, below, has them all.
    ranked = np.argsort(np.linalg.norm(forces - exact, axis=1))
    kept = ranked[: int(0.98 * len(ranked))] if settings["rigid_water"] else ranked
    assert relative_error(forces[kept], exact[kept]) < 1e-7


@pytest.mark.parametrize(("case", "name"), TIP4P)
def test_tip4p_with_the_sites_that_gromacs_used(in_double, case_folder, case, name):
    """Its first step had rebuilt the sites for the mesh, but the pairs had those of the file."""
    folder = case_folder(case)
    entry = entry_of(folder, name)
    deck = build(entry, folder)
    as_read = replace(deck.system, virtual_sites={}, masses=np.maximum(deck.system.masses, 1))
    pairs = in_double(replace(deck, system=as_read)).energies().terms["coulomb_short_range"]
    terms = in_double(deck).energies().terms | {"coulomb_short_range": pairs}
    assert_terms(terms, entry["cross_check"]["energies_kj_mol"])


@needs_gromacs
@pytest.mark.parametrize(("case", "name"), [GROMACS[2], *RIGID, *TIP4P])
def test_forces_against_a_rerun_of_gromacs(in_double, case_folder, case, name):
    folder = case_folder(case)
    files = input_files(folder, entry_of(folder, name))
    forces = in_double(jostle.load_deck(*files)).forces()
    assert relative_error(forces, gromacs_quirks.rerun_exactly(*files, len(forces))) < 1e-7


@pytest.mark.parametrize(
    "name", [*(f"cubic{n}_rc{cutoff}" for n in range(1, 5) for cutoff in (3, 4)), "triclinic3_rc3"]
)
def test_nist_lennard_jones_against_a_direct_sum(in_double, case_folder, name):
    folder = case_folder("nist_lj")
    entry = entry_of(folder, name)
    expected, energies = entry["cross_check"], in_double(build(entry, folder)).energies()
    terms = dict(energies.terms)
    terms["lj"] = terms.pop("lj_short_range")
    assert_terms(terms, expected["energies_kj_mol"])
    virial = -2 * np.trace(energies.virial)
    assert virial == pytest.approx(expected["virial_scalar_kj_mol"], rel=1e-4)


@pytest.mark.parametrize("tune", [False, True])
@pytest.mark.parametrize(("field", "limit"), [("amber", 5.5e-4), ("charmm", 4.3e-4)])
def test_benchmark_force_error(simulate, tmp_path, field, limit, tune):
    stem = unpack("bench/systems", tmp_path) / field
    deck = jostle.load_deck(*(stem.with_suffix(kind) for kind in (".mdp", ".top", ".gro")))
    forces = simulate(deck.system, deck.nonbonded, deck.dynamics, tune=tune).forces()
    assert relative_error(forces, np.load(stem.with_suffix(".forces.npy"))) < limit

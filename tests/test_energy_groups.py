"""Interaction energies between groups of atoms."""

import itertools
import pickle
from dataclasses import replace

import numpy as np
import pytest

import systems
from jostle import PME, Dynamics, InputError, LennardJones, Minimization, Nonbonded, Terms
from jostle.backends.base import Backend
from jostle.dynamics.history import History

PHYSICS = Nonbonded(LennardJones(0.9), PME(0.9, grid=(24, 25, 21)))
TERMS = ["lj_short_range", "coulomb_short_range", "coulomb_reciprocal", "lj_14", "coulomb_14"]


def only(system, atoms):
    """Switch off every nonbonded interaction of the other atoms."""
    kept, listed = np.isin(np.arange(len(system)), atoms), system.bonded["pair_14"]
    listed = Terms(listed.atoms, listed.parameters * kept[listed.atoms].all(axis=1)[:, None])
    return replace(
        system,
        charges=system.charges * kept,
        types=np.where(kept, system.types, 2),
        bonded=system.bonded | {"pair_14": listed},
    )


def test_interactions_are_the_cross_terms_of_the_energy(simulate):
    """The groups cut through molecules, and leave some atoms out."""
    system = systems.gentle()
    system = replace(system, exclusions=np.vstack([system.exclusions, [[0, 70], [6, 131]]]))
    choice = np.random.default_rng(1).integers(0, 6, len(system))
    groups = {name: np.flatnonzero(choice == k) for k, name in enumerate("ABCDE")}

    def energies(*names):
        part = only(system, np.concatenate([groups[name] for name in names]))
        terms = simulate(part, PHYSICS, precision="double").energies().terms
        return np.array([terms[name] for name in TERMS])

    simulation = simulate(
        replace(system, energy_groups=groups), PHYSICS, precision="double", threads=2
    )
    found, plain = simulation.energies(), simulate(system, PHYSICS, precision="double").energies()
    assert found.terms == pytest.approx(plain.terms, rel=1e-12)
    np.testing.assert_allclose(found.virial, plain.virial, rtol=1e-9)
    assert list(found.interactions) == list(itertools.combinations_with_replacement("ABCDE", 2))
    for a, b in ["AA", "AB", "BE", "DE", "EE"]:
        expected = energies(a) if a == b else energies(a, b) - energies(a) - energies(b)
        assert [found.interactions[a, b].get(name, 0) for name in TERMS] == pytest.approx(
            expected, abs=1e-7
        )


def test_groups_that_cover_the_system_add_up_during_a_run(simulate):
    system = replace(systems.gentle(), energy_groups={"first": range(40), "rest": range(40, 135)})
    for sample in simulate(system, PHYSICS, Dynamics(0.0002, energy_interval=20)).run(60).energies:
        for name in TERMS:
            total = sum(terms.get(name, 0) for terms in sample.interactions.values())
            assert total == pytest.approx(sample.terms[name], abs=0.02)


def split_into_groups(group_count, **changes):
    system = systems.gentle()
    groups = {f"G{k}": range(k, len(system), group_count) for k in range(group_count)}
    return replace(system, energy_groups=groups, **changes)


def test_64_groups_add_up_to_two_and_compile_no_other_kernel(simulate, monkeypatch):
    modules, build_module = [], Backend.module

    def record_module(backend, *arguments):
        modules[-1].add((arguments[0], str(arguments[1:])))
        return build_module(backend, *arguments)

    monkeypatch.setattr(Backend, "module", record_module)
    results = []
    for system in (systems.gentle(), split_into_groups(2), split_into_groups(64)):
        modules.append(set())
        results.append(simulate(system, PHYSICS).energies().interactions)
    assert modules[1] == modules[2]
    assert modules[0] < modules[1] and len(modules[1] - modules[0]) == 2
    merged = {key: np.zeros(len(TERMS)) for key in results[1]}
    for names, terms in results[2].items():
        key = tuple(sorted(f"G{int(name[1:]) % 2}" for name in names))
        merged[key] += [terms[name] for name in TERMS]
    for key, values in merged.items():
        assert values == pytest.approx([results[1][key][name] for name in TERMS], abs=0.02)


def test_a_minimisation_reports_the_groups_of_its_final_point(simulate):
    final = simulate(split_into_groups(3), PHYSICS).minimize(Minimization(steps=7)).final
    for name in TERMS:
        total = sum(terms[name] for terms in final.interactions.values())
        assert total == pytest.approx(final.terms[name], abs=0.02)


def test_the_mesh_can_be_left_undivided(simulate):
    expected, found = (
        simulate(split_into_groups(2, divide_mesh=flag), PHYSICS).energies().interactions
        for flag in (True, False)
    )
    for key, terms in expected.items():
        del terms["coulomb_reciprocal"]
        assert found[key] == pytest.approx(terms, abs=1e-3)


def test_samples_of_many_groups_take_bounded_memory(simulate):
    sample = simulate(split_into_groups(64), PHYSICS).energies()
    size = len(pickle.dumps(sample))
    assert size < 1.1 * 8 * len(TERMS) * len(sample.interactions)
    assert pickle.loads(pickle.dumps(sample)).interactions == sample.interactions
    assert ("G1", "G0") not in sample.interactions and "G0" not in sample.interactions
    history = History()
    for _ in range(3000):
        history.add(sample)
    assert 10e6 < size * len(history.samples) < 40e6


def test_groups_may_not_overlap():
    with pytest.raises(InputError, match="Atom 4 is in two energy groups"):
        replace(systems.gentle(), energy_groups={"a": [1, 3], "b": [3]})

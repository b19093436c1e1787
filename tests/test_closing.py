"""Simulations and evaluators give back what they took. benchmarks/overheads.py counts the bytes."""

import gc
import threading
import weakref
from pathlib import Path

import pytest

import systems
from jostle import PME, Dynamics, InputError, LennardJones, Nonbonded

WATER, PHYSICS = systems.water(), Nonbonded(LennardJones(0.9), PME(0.9))


@pytest.fixture(params=["simulation", "evaluator"])
def used(request, simulate, evaluator_of):
    """Return a function that makes one, and uses it."""

    def make():
        if request.param == "simulation":
            (owner := simulate(WATER, PHYSICS, Dynamics(0.002), threads=2)).run(10)
        else:
            (owner := evaluator_of(WATER, PHYSICS, threads=2)).forces(WATER.positions)
        return owner

    return make


def holdings():
    gc.collect()
    return {
        "threads": threading.active_count(),
        "files": len(list(Path("/dev/fd").iterdir())),
        "objects": sum("jostle" in repr(type(each)) for each in gc.get_objects()),
    }


@pytest.mark.parametrize("closes", [True, False])
def test_the_engine_goes_without_waiting_for_the_collector(used, closes):
    gc.disable()
    try:
        owner = used()
        engine, backend = weakref.ref(owner._engine), weakref.ref(owner._backend)
        owner = owner.close() if closes else None
        assert (engine(), backend()) == (None, None)
    finally:
        gc.enable()


def test_nothing_piles_up(used):
    used().close()
    before = holdings()
    for _ in range(3):
        used().close()
    assert all(count <= before[kind] for kind, count in holdings().items())


def test_a_closed_one_says_so(simulate):
    with simulate(WATER, PHYSICS) as simulation:
        simulation.energies()
    simulation.close()
    with pytest.raises(InputError, match="has been closed"):
        simulation.run(1)

"""Forces from the user's own Python."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import jostle
import systems
from jostle import Box, CallbackForce, Dynamics, InputError, LennardJones, Nonbonded
from reference import relative_error
from test_evaluator import TURN

PHYSICS = Nonbonded(LennardJones(0.9, modifier="none"))
ARGON = systems.argon(64, 2.0)
CENTRE = (0.9, 1.2, 0.7)
POINTS = jostle.LennardJonesTable.mixed(0.0, 0.0)


def to_host(array):
    return array if isinstance(array, np.ndarray) else array.get()


def well(time, positions, box):
    """In the positions' own library."""
    offsets = positions.copy()
    for axis, middle in enumerate(CENTRE):
        offsets[:, axis] -= middle
    return -30 * offsets, 15 * (offsets**2).sum()


def failing_at(first, error):
    def function(time, positions, box):
        if time >= first * Dynamics().timestep - 1e-9:
            raise error
        return well(time, positions, box)

    return CallbackForce(function)


def test_it_sees_and_pushes_the_users_atoms_in_the_users_frame(simulate, evaluator_of, device):
    system, seen = systems.stars(), []  # which are stored in another order
    box = Box(system.box.vectors @ TURN, origin=[0.5, -1, 2])
    system = replace(system, positions=system.positions @ TURN, box=box, bonded={})
    pushes = np.random.default_rng(1).normal(size=system.positions.shape)
    system = system.with_forces(CallbackForce(lambda *given: seen.append(given) or (pushes, 7.0)))
    simulation = simulate(system, Nonbonded(), Dynamics(first_step=12, constrain_start=False))
    assert relative_error(simulation.forces(), pushes) < 1e-6
    assert simulation.energies().terms == {"callback": pytest.approx(7)}
    time, positions, shown = seen[0]
    assert time == pytest.approx(12 * Dynamics().timestep)
    assert type(positions).__module__ == {"cpu": "numpy", "cuda": "cupy"}[device]
    assert np.allclose(to_host(positions), system.positions, atol=1e-12)
    assert np.allclose(shown.vectors, box.vectors) and np.allclose(shown.origin, box.origin)

    evaluator = evaluator_of(system, Nonbonded())
    for turn in (np.eye(3), TURN):
        moved = system.positions @ turn
        found = evaluator.evaluate(moved, box.vectors @ turn, time=3.5)
        assert seen[-1][0] == 3.5
        assert np.allclose(to_host(seen[-1][1]), moved, atol=1e-12)
        assert relative_error(found.forces, pushes) < 1e-6
        assert relative_error(found.virial, -(moved - box.origin).T @ pushes / 2) < 1e-6


def test_its_own_virial_is_used(simulate):
    virial = np.arange(9.0).reshape(3, 3)
    system = replace(ARGON, box=Box(ARGON.box.vectors @ TURN))
    force = CallbackForce(lambda time, x, box: (x, None, virial))
    found = simulate(system.with_forces(force), Nonbonded(), threads=2).energies()
    assert np.allclose(found.virial, virial, atol=1e-4)


def test_a_run_under_a_barostat_follows_the_same_compiled_potential(simulate):
    def compiled(x, y, z):
        return 15 * sum(
            (along - middle) ** 2 for along, middle in zip((x, y, z), CENTRE, strict=True)
        )

    dynamics, times = Dynamics(barostat=jostle.BerendsenBarostat(), energy_interval=10), []
    called = CallbackForce(lambda *given: times.append(given[0]) or well(*given), name="compiled")
    runs = [
        simulate(ARGON.with_forces(force), PHYSICS, dynamics)
        for force in (called, jostle.ExternalPotential(compiled))
    ]
    found, expected = (simulation.run(120).energies[-1] for simulation in runs)
    assert list(dict.fromkeys(times)) == pytest.approx(0.002 * np.arange(121))
    assert np.abs(runs[0].positions - runs[1].positions).max() < 1e-5
    assert found.terms == pytest.approx(expected.terms, rel=1e-5)
    assert found.volume == pytest.approx(expected.volume, rel=1e-6) and found.volume != 8


@pytest.mark.parametrize("deterministic", [False, True])
def test_an_exception_leaves_the_last_good_state(simulate, deterministic):
    system = ARGON.with_forces(failing_at(45, ZeroDivisionError("mine")))
    simulation = simulate(system, PHYSICS, deterministic=deterministic)
    simulation.run(30)
    with pytest.raises(ZeroDivisionError, match="mine"):
        simulation.run(30)
    assert 30 <= simulation.step <= 45
    simulation.replace_force(CallbackForce(well))
    simulation.run(60 - simulation.step)
    straight = simulate(ARGON.with_forces(CallbackForce(well)), PHYSICS)
    straight.run(60)
    assert np.abs(simulation.positions - straight.positions).max() < 1e-5


def test_an_evaluator_outlives_an_exception(evaluator_of):
    errors = [KeyError("mine")]

    def function(*given):
        if errors:
            raise errors.pop()
        return well(*given)

    evaluator = evaluator_of(ARGON.with_forces(CallbackForce(function)), Nonbonded())
    with pytest.raises(KeyError):
        evaluator.evaluate(ARGON.positions)
    forces, energy = well(0, ARGON.positions, None)
    found = evaluator.evaluate(ARGON.positions)
    assert relative_error(found.forces, forces) < 1e-6 and found.potential == pytest.approx(energy)


def test_an_evaluation_has_no_potential_if_an_energy_is_missing(evaluator_of):
    force = CallbackForce(lambda *given: well(*given)[0])
    found = evaluator_of(ARGON.with_forces(force), Nonbonded()).evaluate(ARGON.positions)
    assert relative_error(found.forces, well(0, ARGON.positions, None)[0]) < 1e-6
    with pytest.raises(InputError, match="'callback' gives no energy"):
        _ = found.potential


def test_a_function_may_have_an_attribute_named_units():
    class Model:
        units = "kJ/mol"

        def __call__(self, time, positions, box):
            return 0 * positions

    model = Model()
    assert CallbackForce(model).function is model


def test_steps_are_replayed_after_an_overflow(simulate):
    def squeeze(time, positions, box):
        return -(positions - 5.5) * 80  # so that the gas is dense at the search of step 100

    gas = replace(systems.argon(1000, 12.0), velocities=None, lennard_jones=POINTS)
    simulation = simulate(gas.with_forces(CallbackForce(squeeze)), PHYSICS, Dynamics(0.01))
    before = simulation._engine.field.list_bytes
    simulation.run(105)
    assert simulation._engine.field.list_bytes > before
    # Leapfrog from a half-step velocity of zero.
    phase = 2 * np.arcsin(0.01 * np.sqrt(80 / 39.948) / 2)
    factor = np.cos(105.5 * phase) / np.cos(phase / 2)
    assert np.ptp(simulation.positions - factor * gas.positions, axis=0).max() < 1e-4


def test_a_minimiser_uses_the_energy_and_needs_it(simulate):
    simulation = simulate(ARGON.with_forces(CallbackForce(well)), Nonbonded())
    assert simulation.minimize(jostle.Minimization(tolerance=0.01)).reason == "converged"
    assert np.abs(simulation.positions - CENTRE).max() < 1e-3
    simulation.replace_force(CallbackForce(lambda *given: well(*given)[0]))
    with pytest.raises(InputError, match="'callback' gives no energy"):
        simulation.minimize()


def test_a_checkpoint_goes_on_with_the_function(simulate, tmp_path):
    system = ARGON.with_forces(CallbackForce(well))
    first, second = (simulate(system, PHYSICS, Dynamics(seed=1), deterministic=True) for _ in "ab")
    first.run(33)
    jostle.save_checkpoint(tmp_path / "run.checkpoint", first)
    second.restore(jostle.load_checkpoint(tmp_path / "run.checkpoint", system))
    first.run(20), second.run(20)
    assert np.array_equal(first.positions, second.positions)


@pytest.mark.parametrize(
    ("result", "error", "words"),
    [
        (None, InputError, "must return forces"),
        (np.zeros(3), InputError, r"shape \(64, 3\)"),
        ("none", InputError, "real numbers"),
        ((np.zeros((64, 3)), [1, 2]), InputError, "one number"),
        (np.full((64, 3), np.nan), jostle.SimulationError, "force 'callback' is not finite"),
    ],
)
def test_a_bad_result_is_refused(simulate, result, error, words):
    with pytest.raises(error, match=words):
        simulate(ARGON.with_forces(CallbackForce(lambda *_: result)), Nonbonded()).energies()


def test_pytorch_may_compute_the_forces(simulate, device):
    torch = pytest.importorskip("torch")
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")

    def function(time, positions, box):
        x = torch.from_dlpack(positions).requires_grad_()
        energy = (x**4).sum()
        return -torch.autograd.grad(energy, x, create_graph=True)[0], energy

    simulation = simulate(ARGON.with_forces(CallbackForce(function)), Nonbonded())
    assert relative_error(simulation.forces(), -4 * ARGON.positions**3) < 1e-6
    assert simulation.energies().potential == pytest.approx((ARGON.positions**4).sum())


def test_ranks_refuse_it(simulate):
    with pytest.raises(InputError, match="A CallbackForce cannot be divided among ranks"):
        simulate(ARGON.with_forces(CallbackForce(well)), PHYSICS, ranks=SimpleNamespace(size=2))

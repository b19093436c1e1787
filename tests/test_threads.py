"""A simulation or an evaluator under several threads, and under calls from its own callbacks."""

import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import jostle
import systems
from jostle import InputError, LennardJones, Nonbonded

ARGON = systems.argon(64, 2.0)
PHYSICS = Nonbonded(LennardJones(0.9))


class ProgressHook(jostle.Reporter):
    def __init__(self, callback):
        self.callback = callback

    def on_progress(self, done, steps):
        self.callback()


def test_concurrent_calls_take_turns(simulate):
    simulation = simulate(ARGON, PHYSICS)
    configurations = [ARGON.positions, systems.argon(64, 2.0, seed=2).positions]

    def assign_and_measure(index):
        simulation.positions = configurations[index % 2]
        return simulation.energies().potential

    expected = np.array([assign_and_measure(0), assign_and_measure(1)])
    with ThreadPoolExecutor(4) as pool:
        energies = np.array(list(pool.map(assign_and_measure, range(100))))
    assert np.isclose(energies[:, None], expected, rtol=1e-5).any(axis=1).all()


@pytest.mark.parametrize("member", ["energies", "state", "close", "positions"])
def test_another_thread_is_refused_during_a_run_and_a_reporter_is_not(simulate, member):
    simulation, results = simulate(ARGON, PHYSICS), []

    def call_from_both_threads():
        error = pool.submit(lambda: getattr(simulation, member)()).exception()
        results.append((error, simulation.energies().step, pool.submit(lambda: simulation.step)))

    with ThreadPoolExecutor(1) as pool:
        simulation.run(5, [ProgressHook(call_from_both_threads)])
        assert pool.submit(simulation.energies).result().step == 5
    error, step, step_in_other_thread = results[-1]
    assert isinstance(error, InputError) and f"Simulation.{member} cannot be used" in str(error)
    assert step == step_in_other_thread.result() == 5


def test_a_reporter_cannot_close_the_running_simulation(simulate):
    simulation = simulate(ARGON, PHYSICS)
    with pytest.raises(InputError, match="close cannot be called during a run"):
        simulation.run(5, [ProgressHook(simulation.close)])
    assert simulation.run(1).steps == 1


def test_a_callback_may_read_its_simulation_but_not_evaluate_it(simulate, evaluator_of):
    other, actions = evaluator_of(ARGON, PHYSICS), []

    def compute_forces(time, positions, box):
        for action in actions:
            action()
        return 0 * other.forces(positions)

    system = ARGON.with_forces(jostle.CallbackForce(compute_forces))
    simulation, evaluator = simulate(system, PHYSICS), evaluator_of(system, PHYSICS)
    actions[:] = [lambda: (simulation.step, simulation.positions, simulation.frame())]
    simulation.run(2)
    for action in (simulation.energies, simulation.close, lambda: simulation.run(1)):
        actions[:] = [action]
        with pytest.raises(InputError, match="in the middle of a step"):
            simulation.run(1)
    actions[:] = [lambda: evaluator.forces(ARGON.positions)]
    with pytest.raises(InputError, match="in the middle of a step"):
        evaluator.forces(ARGON.positions)
    actions.clear()
    simulation.run(1)
    assert simulation.step == 3


def test_a_closed_simulation_refuses_to_run(simulate):
    simulation = simulate(ARGON, PHYSICS)
    simulation.close()
    with pytest.raises(InputError, match="has been closed"):
        simulation.run(1)


def test_a_signal_handler_can_save_a_running_simulation(simulate, tmp_path):
    signals, path = [signal.SIGUSR1], tmp_path / "run.checkpoint"

    def send_signal_once(time, positions, box):
        if time > 0.01 and signals:
            signal.raise_signal(signals.pop())
        return 0 * positions

    def save_and_exit(number, frame):
        jostle.save_checkpoint(path, simulation)
        raise SystemExit(3)

    system = ARGON.with_forces(jostle.CallbackForce(send_signal_once))
    simulation, reference = simulate(system, PHYSICS), simulate(system, PHYSICS)
    former = signal.signal(signal.SIGUSR1, save_and_exit)
    try:
        with pytest.raises(SystemExit):
            simulation.run(300)
    finally:
        assert signal.signal(signal.SIGUSR1, former) is save_and_exit
    state = jostle.load_checkpoint(path)
    assert 5 < state.step < 300
    reference.run(state.step)
    np.testing.assert_allclose(state.positions, reference.positions, atol=1e-5)

"""A scripted deck, run from Python: its stages, and stopping and resuming anywhere among them."""

import functools
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import systems
from command_line import column
from jostle import (
    PME,
    Deck,
    Dynamics,
    FixedAtoms,
    InputError,
    Langevin,
    LennardJones,
    Nonbonded,
    PositionRestraints,
    Reporter,
    load_checkpoint,
    read_coordinates,
)
from jostle.formats.namd_binary import read_vel
from jostle.jobs.controls import Controls
from jostle.jobs.runner import run_deck
from jostle.jobs.stops import RunStopped, StopRequest
from jostle.model.minimization import Minimization
from jostle.output.plan import OutputPlan

ARGON = systems.argon()
HELD = PositionRestraints([0, 1], ARGON.positions[:2], 1000.0)
STAGE = Deck(
    system=ARGON.with_forces(HELD),
    nonbonded=Nonbonded(LennardJones(0.9)),
    dynamics=Dynamics(thermostat=Langevin(120, 5), energy_interval=20, seed=5),
    steps=55,
    output=OutputPlan(style="namd", energy_interval=20, position_interval=10),
)


def protocol(driver):
    """Change something of every kind, and let an energy decide a later stage."""
    driver.perform(replace(STAGE, minimization=Minimization(steps=10, tolerance=0)))
    driver.renumber(0)
    driver.draw_velocities(100)
    driver.remember()
    for scale in (1.0, 0.5):
        bath = Langevin(driver.energies().temperature + 10, 5)
        system = ARGON.with_forces(replace(HELD, scale=scale))
        dynamics = replace(STAGE.dynamics, thermostat=bath)
        driver.perform(replace(STAGE, system=system, dynamics=dynamics))
    driver.revert()
    driver.scale_velocities(0.9)
    driver.perform(replace(STAGE, nonbonded=Nonbonded(LennardJones(1.0)), steps=30))


def scripted(script):
    return replace(STAGE, script=script)


@pytest.fixture
def run(simulate, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make = functools.partial(simulate, deterministic=True)
    return lambda deck, prefix="a", **given: run_deck(
        deck, prefix, Controls(**{"make": make} | given)
    )


def assert_same_run(first, second):
    for ending in (".csv", ".dcd", ".coor", ".vel"):
        assert Path(first + ending).read_bytes() == Path(second + ending).read_bytes()
    one, other = (load_checkpoint(f"{prefix}.checkpoint") for prefix in (first, second))
    np.testing.assert_array_equal(one.positions, other.positions)


class Terminator(Reporter):
    """Sends this process a SIGTERM when it is given the energies of a step."""

    def __init__(self, step):
        self.step = step

    def on_energies(self, energies):
        if energies.step == self.step:
            signal.raise_signal(signal.SIGTERM)


def test_a_script_stopped_at_every_chance_equals_an_unbroken_one(run, monkeypatch):
    # A minimiser that is stopped midway loses its history, and so takes another path.
    monkeypatch.setattr("jostle.dynamics.minimizer.descent._SECONDS_BETWEEN_REPORTS", 1e9)
    assert run(scripted(protocol), "whole").steps == 10 + 55 + 55 + 30
    with pytest.raises(RunStopped, match="SIGTERM"):
        run(scripted(protocol), reporters=[Terminator(0)])
    steps = []
    while True:
        try:
            outcome = run(scripted(protocol), resume=True, stop=StopRequest(hours=0))
            break
        except RunStopped:
            steps.append(load_checkpoint("a.checkpoint").step)
            assert len(steps) < 30
    assert {10, 55, 60, 110, 130} < set(steps)
    assert outcome.steps == 150
    assert_same_run("a", "whole")


def test_stages_act_as_the_same_changes_made_by_hand(run, simulate):
    hot = replace(STAGE.dynamics, thermostat=Langevin(300, 5))
    fixed = replace(STAGE.system, fixed=FixedAtoms([7]))
    made = []

    def script(driver):
        driver.perform(STAGE)
        driver.perform(replace(STAGE, system=ARGON.with_forces(replace(HELD, scale=9.0))))
        driver.perform(replace(STAGE, dynamics=hot, system=replace(STAGE.system)))
        assert (driver.step, len(made)) == (165, 1)
        driver.perform(replace(STAGE, dynamics=replace(hot, timestep=0.001), system=fixed))

    def make(*settings):
        made.append(simulate(*settings, deterministic=True))
        return made[-1]

    run(scripted(script), make=make)
    by_hand = simulate(STAGE.system, STAGE.nonbonded, STAGE.dynamics, deterministic=True)
    by_hand.run(55)
    by_hand.replace_force(replace(HELD, scale=9.0))
    by_hand.run(55)
    by_hand.replace_force(HELD)
    by_hand.dynamics = hot
    by_hand.run(55)
    first, second = made
    np.testing.assert_allclose(first.positions, by_hand.positions, rtol=0, atol=1e-6)
    moves = np.linalg.norm(second.positions - first.positions, axis=1)
    assert moves[7] < 1e-12 < np.delete(moves, 7).min() < moves.max() < 0.1
    assert column("a.csv", "time (ps)")[-1] == pytest.approx(165 * 0.002 + 55 * 0.001)
    assert (np.diff(column("a.csv", "step")) > 0).all()


@pytest.mark.parametrize(("limit", "total"), [(0, 0), (40, 10 + 40 + 40 + 30)])
def test_a_number_of_steps_limits_each_stage(run, limit, total):
    assert run(scripted(protocol), steps=limit).steps == total


def test_a_finished_script_does_only_what_has_been_added(run):
    def script(stages, driver):
        for _ in range(stages):
            driver.perform(STAGE)
            driver.scale_velocities(0.5)

    short, long = (scripted(functools.partial(script, stages)) for stages in (2, 3))
    run(long, "whole")
    run(short)
    assert run(short, resume=True, make=None).steps == 110
    with pytest.raises(InputError, match="ends before"):
        run(scripted(functools.partial(script, 1)), resume=True)
    with pytest.raises(InputError, match="differ at their action 2"):
        run(scripted(lambda driver: [driver.perform(STAGE), driver.remember()]), resume=True)
    with pytest.raises(InputError, match="method of stage 1"):
        run(scripted(protocol), resume=True)
    run(long, resume=True)
    assert_same_run("a", "whole")


def test_a_mistake_late_in_a_script_loses_no_step(run):
    def script(driver):
        driver.perform(STAGE)
        raise InputError("A misspelt keyword.")

    with pytest.raises(InputError, match="misspelt"):
        run(scripted(script))
    assert load_checkpoint("a.checkpoint").step == 55


def test_an_effect_is_not_repeated(run):
    def script(effects, driver):
        driver.perform(STAGE)
        assert driver.once(lambda: effects.append(driver.step) or "done") == "done"
        driver.perform(replace(STAGE, dynamics=replace(STAGE.dynamics, thermostat=None)))

    run(scripted(functools.partial(script, [])), "whole")
    deck = scripted(functools.partial(script, effects := []))
    with pytest.raises(RunStopped):
        run(deck, reporters=[Terminator(55)])
    run(deck, resume=True)
    assert effects == [55]
    assert_same_run("a", "whole")


def test_revert_brings_back_the_atoms_but_not_the_step(run):
    def script(driver):
        driver.remember()
        driver.perform(STAGE)
        driver.revert()
        driver.perform(replace(STAGE, steps=0))

    run(scripted(script))
    state = load_checkpoint("a.checkpoint")
    assert state.step == 55
    np.testing.assert_allclose(state.positions, ARGON.positions, rtol=0, atol=1e-12)


def test_drawn_velocities_satisfy_the_constraints(simulate):
    simulation = simulate(systems.water(), Nonbonded(LennardJones(0.9), PME(0.9)))
    simulation.draw_velocities(200, seed=1)
    twice_kinetic = simulation.system.masses @ (simulation.velocities**2).sum(axis=1)
    # Rigid water has 6 degrees of freedom, not 9. The standard deviation is 4%.
    assert twice_kinetic / (0.0083144626 * 6 * 216) == pytest.approx(200, rel=0.12)


def test_the_decks_interval_is_followed_when_it_is_cheap(run, monkeypatch):
    deck = replace(STAGE, checkpoint_interval=20)
    monkeypatch.setattr("jostle.jobs.checkpoints._AFFORDABLE_SHARE", 1e9)
    run(deck)
    monkeypatch.setattr("jostle.jobs.checkpoints._AFFORDABLE_SHARE", 1e-9)
    run(deck, "b")
    assert [load_checkpoint(f"{name}.previous.checkpoint").step for name in "ab"] == [40, 0]


def test_stages_that_are_passed_over_must_be_those_that_were_done(run):
    def deck(first=STAGE, last=STAGE):
        return scripted(lambda driver: [driver.perform(stage) for stage in (first, STAGE, last)])

    run(deck(), steps=10)
    with pytest.raises(InputError, match=r"stage 1 is over and was given 10 steps, .* for 55"):
        run(deck(), resume=True)
    stiffer = replace(STAGE, system=ARGON.with_forces(replace(HELD, stiffness=2000.0)))
    with pytest.raises(InputError, match="position_restraints stiffness of stage 1"):
        run(deck(first=stiffer), resume=True, steps=10)
    with pytest.raises(InputError, match="stage 3 has taken 10 steps"):
        run(deck(last=replace(STAGE, steps=5)), resume=True, steps=10)
    assert run(deck(), resume=True, steps=10, make=None).steps == 30


@pytest.mark.parametrize("steps", [55, 35])
def test_a_deck_whose_first_step_has_moved_ends_where_it_would_have(run, steps):
    with pytest.raises(RunStopped):
        run(STAGE, reporters=[Terminator(20)])
    moved = replace(STAGE, dynamics=replace(STAGE.dynamics, first_step=20), steps=steps)
    with pytest.raises(InputError, match="first step is 0 and this one's 20"):
        run(replace(moved, steps=45), resume=True)
    assert run(moved, resume=True).steps == load_checkpoint("a.checkpoint").step == 55
    assert run(moved, resume=True, make=None).steps == 55


VERLET = replace(STAGE, dynamics=replace(STAGE.dynamics, integrator="velocity-verlet"), steps=20)


def test_verlets_velocities_outlast_new_settings_and_a_revert(run):
    longer = replace(VERLET, dynamics=replace(VERLET.dynamics, timestep=0.008))

    def script(driver):
        driver.perform(VERLET)
        driver.remember()
        driver.write_state("first")
        driver.perform(replace(longer, steps=0))
        driver.write_state("changed")
        driver.perform(longer)
        driver.revert()

    run(scripted(script), "whole")
    for name in ("changed", "whole"):
        np.testing.assert_allclose(
            read_vel(Path(f"{name}.vel")), read_vel(Path("first.vel")), rtol=0, atol=2e-6
        )
    with pytest.raises(RunStopped):
        run(
            scripted(lambda driver: [script(driver), driver.perform(longer)]),
            reporters=[Terminator(40)],
        )
    run(scripted(script), resume=True)
    assert_same_run("a", "whole")


def test_a_checkpoint_of_verlet_starts_a_run_with_velocities_on_the_step(run):
    run(VERLET)
    velocities = read_coordinates("a.checkpoint").velocities
    np.testing.assert_allclose(velocities, read_vel(Path("a.vel")), rtol=0, atol=1e-6)
    assert np.abs(velocities - load_checkpoint("a.checkpoint").velocities).max() > 1e-4

"""Decks with several stages: what they ask of a driver, and what is found out before they run."""

import logging
import time
from pathlib import Path

import numpy as np
import pytest

from jostle import InputError, load_deck
from jostle.decks import check_deck
from jostle.decks.namd import rehearsal, tcl
from jostle.model.box import Box
from jostle.model.results import Energies
from namd_files import DECK, LANGEVIN, PISTON, needs_tcl, write_deck, write_pdb

RESTRAINTS = {"constraints": "on", "consref": "b.pdb", "conskfile": "b.pdb", "conskcol": "B"}
FIRST_COMMAND = len(DECK) + 1


class Recorder:
    """A driver that only takes notes."""

    def __init__(self, step=0):
        self.step, self.calls, self.stages = step, [], []

    def perform(self, stage):
        self.stages.append(stage)
        self.calls.append(("minimize" if stage.minimization else "run", stage.steps))
        self.step += stage.steps

    def renumber(self, step):
        self.step = step

    def once(self, effect):
        self.calls.append(("once",))
        return effect()

    def write_state(self, name):
        Path(f"{name}.xsc").write_text(str(self.step))

    def energies(self):
        return Energies(
            step=self.step,
            time=0,
            terms={"bond": 41.84, "dihedral": 4.184, "cmap": 8.368},
            kinetic=83.68,
            temperature=10.0 * self.step,
            conserved=None,
            virial=np.eye(3),
            pressure_tensor=np.diag([1.0, 2, 3]),
            volume=8,
            density=1,
            box=Box(2 * np.eye(3)),
        )

    def __getattr__(self, name):
        return lambda *arguments: self.calls.append((name, *arguments))


@pytest.fixture
def load(tmp_path):
    write_pdb(tmp_path / "b.pdb", betas=[1, 1, 0, 0, 0, 0, 0])

    def deck(*commands, allow_exec=False, single_point=False, **changes):
        path = write_deck(tmp_path, *commands, **changes)
        return load_deck(path, allow_exec=allow_exec, single_point=single_point)

    return deck


def drive(deck):
    recorder = Recorder(deck.dynamics.first_step)
    deck.script(recorder)
    return recorder


@pytest.mark.parametrize(
    ("commands", "steps"),
    [
        ("run 30", 30),
        ("numsteps 50; firsttimestep 20", 30),
        ("numsteps 50; run norepeat 30; exit; run 5", 30),
        ("numsteps 50; exit", 0),
    ],
)
def test_one_run_needs_no_script(load, commands, steps):
    deck = load(commands)
    assert (deck.script, deck.minimization, deck.steps) == (None, None, steps)


def test_the_keyword_minimization_takes_all_its_steps(load):
    deck = load(minimization="on", numsteps=40, temperature=None)
    assert (deck.script, deck.minimization.steps, deck.minimization.tolerance) == (None, 40, 0)
    assert not deck.system.velocities.any()


def test_stages_without_tcl(load, monkeypatch, tmp_path):
    monkeypatch.setattr(tcl, "interpreters", dict)
    commands = "minimize 10; reinitvels 250; checkpoint; run 20; rescalevels 0.5; revert; run 0"
    deck = load(commands, "output half", "firsttimestep 0", "run 5", "outputName last")
    expected = [
        *[("minimize", 10), ("scale_velocities", 0), ("draw_velocities", 250), ("remember",)],
        *[("run", 20), ("scale_velocities", 0.5), ("revert",), ("run", 0), ("run", 5)],
    ]
    assert deck.steps == 35
    assert drive(deck).calls == drive(deck).calls == expected
    assert [(tmp_path / f"{name}.xsc").read_text() for name in ("half", "last")] == ["30", "5"]


@needs_tcl
def test_a_protocol_changes_its_settings_in_loops(load):
    protocol = """
        langevinPiston off
        for {set t 100} {$t <= 300} {incr t 100} {langevinTemp $t; run 10}
        langevinPiston on; fixedAtoms off
        foreach scale {0.5 0.25} {constraintScaling $scale; run [firsttimestep]}
        constraints off; langevin off; timestep 2; DCDfreq 7; nonbondedScaling 0.5
        run 1
    """
    fixed = {"fixedAtoms": "on", "fixedAtomsFile": "b.pdb", "fixedAtomsCol": "B"}
    deck = load(
        "startup", protocol, **LANGEVIN | PISTON | RESTRAINTS | fixed, fixedAtomsForces="on"
    )
    *stages, last = drive(deck).stages
    assert [stage.steps for stage in stages] == [10, 10, 10, 30, 60]
    assert [s.dynamics.thermostats[0].temperature for s in stages] == [100, 200, 300, 300, 300]
    assert [stage.system.forces[0].scale for stage in stages] == [1, 1, 1, 0.5, 0.25]
    assert [stage.dynamics.barostat is None for stage in stages] == [True] * 3 + [False] * 2
    assert [stage.system.fixed is None for stage in stages] == [False] * 3 + [True] * 2
    assert stages[0].system is stages[2].system
    assert (last.system.forces, last.dynamics.thermostats, last.nonbonded.scale) == ((), (), 0.5)
    assert (last.dynamics.timestep, last.output.position_interval) == (0.002, 7)


def test_driving_forces_change_between_runs(load):
    forces = "consForceConfig {0 5} {{1 0 0} {0 -2 0}}"
    commands = (
        f"run 1; {forces}; consForceScaling 3; eField 0 0 2; run 1; consForceConfig {{}} {{}}"
    )
    deck = load(commands, "run 1", constantForce="on", eFieldOn="on", eField="0 0 1")
    (weak,), (push, strong), (_,) = (stage.system.forces for stage in drive(deck).stages)
    assert push.atoms.tolist() == [0, 5]
    np.testing.assert_allclose(
        push.scale * push.forces.sum(axis=0), 3 * 41.84 * np.array([1, -2, 0])
    )
    np.testing.assert_allclose(strong.strength, 2 * weak.strength)


@needs_tcl
def test_a_callback_steers_the_deck(load, monkeypatch, caplog):
    monkeypatch.setattr(rehearsal, "LONGEST_REHEARSAL", 0.1)
    script = """
        proc keep {labels values} {foreach label $labels value $values {set ::e($label) $value}}
        callback keep
        run 0
        while {$e(TEMP) < 300} {run 10}
        print $e(TS) $e(BOND) $e(DIHED) $e(CROSS) $e(TOTAL) [lindex $e(PRESSURE) 8] $e(CELL_B)
    """
    with caplog.at_level(logging.INFO, "jostle"):
        deck = load(script)
        assert drive(deck).step == 30
    assert any("still going" in note for note in deck.notes)
    (printed,) = caplog.messages
    assert list(map(float, printed.split()[3:])) == pytest.approx([30, 10, 1, 2, 33, 3, 0, 20, 0])


@needs_tcl
def test_side_effects_happen_once_and_in_order(load, tmp_path):
    script = """
        set log [open log a]; puts $log opened
        set length [exec sh -c {echo before >> log; echo 10}]
        run $length
        output first
        puts $log [exec cat first.xsc]
        file rename first.xsc moved.xsc
        set file [open moved.xsc]
        run [expr {2 * [read $file]}]
        puts $log [firsttimestep]
    """
    deck = load(script, allow_exec=True)
    assert (tmp_path / "log").read_text().split() == ["opened", "before"]
    assert any("moved.xsc" in note and "in advance" in note for note in deck.notes)
    assert drive(deck).calls == [("run", 10), ("once",), ("once",), ("run", 20)]
    assert (tmp_path / "log").read_text().split() == ["opened", "before", "10", "30"]


@needs_tcl
@pytest.mark.parametrize("allow_exec", [False, True])
@pytest.mark.parametrize(
    ("mistake", "phrase"),
    [
        ("langevinTmep 300", "Did you mean langevinTemp"),
        ("cutoff 10", "cannot be changed"),
        ("langevinTemp $absent", "absent"),
        ("timestep -1; run 10", "must be positive"),
        ("run 1.5", "whole number"),
        ("run", "one number of steps"),
        ("reinitvels -5", "cannot be -5"),
        ("revert", "before any checkpoint"),
        ("consForceConfig {0} {{1 0 0}}", "needs constantForce"),
        ("cd ..; run 10", "has moved"),
        ("minimization on; run 10", "Use minimize"),
    ],
)
def test_a_late_mistake_is_found_before_the_first_step(load, allow_exec, mistake, phrase):
    start = "run [exec echo 1000000]" if allow_exec else "run 1000000"
    with pytest.raises(InputError, match=phrase) as caught:
        load(start, mistake, allow_exec=allow_exec)
    assert caught.value.line == FIRST_COMMAND + 1


@needs_tcl
def test_a_late_side_effect_is_neither_done_early_nor_a_hiding_place(load, tmp_path):
    commands = ["run 10", "exec touch made; close [open made w]", "cutof 1"]
    with pytest.raises(InputError, match="--allow-exec"):
        load(*commands)
    with pytest.raises(InputError, match="Did you mean cutoff"):
        load(*commands, allow_exec=True)
    assert not (tmp_path / "made").exists()


@needs_tcl
def test_a_run_does_not_count_against_the_time_limit(load, monkeypatch):
    monkeypatch.setattr(tcl, "LONGEST_WAIT", 1.5)
    recorder = Recorder()
    recorder.draw_velocities = lambda temperature: time.sleep(1.6)
    load("reinitvels 300; run 10").script(recorder)
    assert recorder.step == 10


def test_a_single_point_stops_at_the_first_run(load):
    commands = "reinitvels 5; constraintScaling 3; firsttimestep 9; minimize 10; nonsense"
    deck = load(commands, **RESTRAINTS, single_point=True)
    assert (deck.system.forces[0].scale, deck.dynamics.first_step) == (3, 9)


def test_the_report_covers_every_stage(load):
    deck = load(
        "run 1", "langevinPiston on", "run 1", **PISTON | {"langevinPiston": "off"}, margin=1
    )
    ignored = [each.name for each in deck.keywords if each.status != "honoured"]
    assert ignored == ["margin"]
    assert [each.value for each in deck.keywords if each.name == "langevinPiston"] == ["off", "on"]


@pytest.mark.parametrize("structure", ["a.psf", "absent.psf"])
def test_a_check_lists_all_that_is_unsupported(tmp_path, structure):
    lines = [
        *["colvars on", "colvarsConfig absent.in", "tclForces on", "pressureProfile on", "cutof 1"],
        *["waterModel tip5", "MTSAlgorithm naive", "run 10", "cutoff 8", "measure x", "run 10"],
    ]
    review = check_deck(write_deck(tmp_path, *lines, structure=structure, nonbondedFreq=2))
    found = {
        each.line - FIRST_COMMAND - 1 for each in review.keywords if each.status == "unsupported"
    }
    if structure == "a.psf":
        assert (found, review.errors) == ({0, 1, 2, 3, 4, 5, 6, 8, 9}, [])
    else:  # values are judged only as the files are read
        assert found == {0, 1, 2, 3, 4, 8, 9}
        assert ["absent.psf" in error.cause for error in review.errors] == [True]


@needs_tcl
def test_a_check_goes_past_side_effects(tmp_path):
    path = write_deck(tmp_path, "exec touch early", "run 10", "exec touch late", "run 10")
    lines = [each.line for each in check_deck(path).keywords if each.status == "unsupported"]
    assert lines == [FIRST_COMMAND, FIRST_COMMAND + 2]
    assert not (tmp_path / "early").exists()
    assert check_deck(path, allow_exec=True).would_run
    assert ((tmp_path / "early").exists(), (tmp_path / "late").exists()) == (True, False)

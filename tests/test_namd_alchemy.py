"""NAMD's keywords for alchemy, turned into a dual topology, its windows and their outputs."""

import numpy as np
import pytest

from jostle import InputError, Window, load_deck
from jostle.decks.namd import check_configuration
from jostle.decks.namd.rehearsal import Rehearsal
from namd_files import FEP, PARAMETERS, WINDOWS, needs_tcl, write_deck, write_pdb

WATER = [0, 0, 0, 0, -1, -1, -1]
# The chain's first atom vanishes, and its last two appear.
HYBRID = [-1, 0, 1, 1, 0, 0, 0]
NO_LAMBDAS = {"alchLambda": None, "alchLambda2": None}


@pytest.fixture
def write(tmp_path):
    def deck(*commands, marks=WATER, **changes):
        write_pdb(tmp_path / "marks.pdb", betas=marks, occupancies=np.negative(marks))
        return write_deck(tmp_path, *commands, **FEP | changes)

    return deck


def stages_of(path):
    class Driver(Rehearsal):
        def perform(self, stage):
            stages.append((self.step, stage))
            super().perform(stage)

    stages = []
    load_deck(path).script(Driver([], allow_exec=False))
    return stages


def test_defaults(write):
    deck = load_deck(write(alchType=None, alchOutFreq=None))
    topology, plan = deck.system.alchemy, deck.output.window
    assert (topology.vanishing.tolist(), topology.appearing.tolist()) == ([4, 5, 6], [])
    assert (topology.coulomb_start, topology.lj_end, topology.decouple) == (0.5, 1, False)
    assert (topology.shift, topology.window) == (pytest.approx(0.05), Window(0.25))
    assert (plan.method, plan.interval, plan.equilibration, plan.path) == ("TI", 5, 0, None)
    assert (plan.temperature, deck.dynamics.energy_interval) == (310, 5)
    assert deck.notes[-1].endswith("no effect on this run: alchLambda2.")


def test_every_setting(write, tmp_path):
    schedule = {"alchElecLambdaStart": 0.1, "alchVdwLambdaEnd": 0.7, "alchVdwShiftCoeff": 4}
    output = {"alchOutFile": "a.fepout", "alchEquilSteps": 50, "alchEnsembleAvg": "off"}
    others = {"alchCol": "o", "alchDecouple": "on", "alchLambdaIDWS": 0, "outputEnergies": 25}
    deck = load_deck(write(**schedule, **output, **others))
    topology, plan = deck.system.alchemy, deck.output.window
    assert (topology.vanishing.tolist(), topology.appearing.tolist()) == ([], [4, 5, 6])
    assert (topology.coulomb_start, topology.lj_end, topology.decouple) == (0.1, 0.7, True)
    assert (topology.shift, topology.window) == (pytest.approx(0.04), Window(0.25, [0.5, 0]))
    assert (plan.path, plan.equilibration, plan.has_means) == (tmp_path / "a.fepout", 50, False)
    assert (plan.interval, deck.dynamics.energy_interval) == (10, 5)
    assert {keyword.status for keyword in deck.keywords} == {"honoured"}


def test_lennard_jones_may_stay_on_throughout(write):
    topology = load_deck(write(alchVdwLambdaEnd=0)).system.alchemy
    for state in (0, 0.5, 1):
        assert topology.couplings(state)["vanishing_lj"] == 1
        assert topology.rates(state)["vanishing_lj"] == 0


@pytest.mark.parametrize(
    ("switch", "start", "window"),
    [("fep", "fep", Window(0.2, [0.3])), ("thermInt", "ti", Window(0.2))],
)
def test_the_older_names(write, switch, start, window):
    modern = {name: None for name in FEP if name.startswith("alch")}
    old = {f"{start}File": "marks.pdb", f"{start}Col": "O", f"{start}OutFreq": 20}
    deck = load_deck(write("lambda 0.2", "lambda2 0.3", **modern, **old, **{switch: "on"}))
    assert (deck.system.alchemy.window, len(deck.system.alchemy.appearing)) == (window, 3)
    assert (deck.output.window.method, deck.output.window.interval) == (start.upper(), 20)
    assert "soft core" in deck.notes[0]


def test_terms_that_join_the_groups_are_dropped_and_need_no_parameters(write, tmp_path):
    path = write(marks=HYBRID, extraBonds="on", extraBondsFile="extra")
    (tmp_path / "extra").write_text("angle 0 1 3 10 90\nangle 0 1 4 10 90\nbond 0 3 1 2\n")
    lacking = PARAMETERS.replace("C C C 50 112\n", "").replace("X C C X 0.2 3 0\n", "")
    (tmp_path / "a.prm").write_text(lacking)
    deck = load_deck(path)
    bonded = deck.system.bonded
    assert bonded["angle"].atoms.tolist() == [[1, 2, 3], [5, 4, 6]]
    assert bonded["cosine_angle"].atoms.tolist() == [[0, 1, 4]]
    assert (len(bonded["bond"]), len(bonded["spring"]), "dihedral" in bonded) == (5, 1, False)
    assert deck.notes[0].endswith("3 in all.")

    (tmp_path / "a.prm").write_text(lacking.replace("C C H 35 110\n", ""))
    with pytest.raises(InputError, match="types C C H, as between atom 2"):
        load_deck(path)


@pytest.mark.parametrize(
    ("marks", "phrase"),
    [
        ([-1, 1, 0, 0, 0, 0, 0], "A bond joins atom 1 (C1 of MOL 1) to atom 2"),
        ([0.5, 3, 0, 0, 1, 1, 1], "other than -1, 0 and 1: 2 in all"),
    ],
)
def test_doubtful_marks_are_noted(write, marks, phrase):
    assert any(phrase in note for note in load_deck(write(marks=marks)).notes)


@pytest.mark.parametrize(
    ("changes", "phrase"),
    [
        ({"alchLambda": None}, "alchLambda is needed"),
        ({"alchLambda2": None}, "alchLambda2 is needed"),
        ({"alchLambda": 1.1}, "alchLambda must lie between"),
        ({"alchLambda2": -0.1}, "alchLambda2 must lie between"),
        ({"alchLambdaIDWS": 2}, "alchLambdaIDWS must lie between"),
        ({"alchVdwLambdaEnd": 1.5}, "alchVdwLambdaEnd must lie between"),
        ({"alchVdwShiftCoeff": -1}, "at least 0"),
        ({"alchVdwShiftCoeff": 40, "vdwForceSwitching": "on"}, "switch past the cutoff"),
        ({"alchEquilSteps": -5}, "whole number"),
        ({"alchType": "bar"}, "Use FEP or TI"),
        ({"alchCol": "Q"}, "alchCol Q"),
        ({"alchFile": "absent.pdb"}, "absent.pdb"),
        ({"alchFile": None}, "Column B of a.pdb marks no atoms"),
        ({"marks": [2, -2, 0, 0, 1, 1, 1]}, "single topology"),
        ({"fep": "on"}, "each turn on alchemy"),
        ({"lambda": 0.3}, "alchLambda is set twice"),
        ({"langevin": "off"}, "needs a thermostat"),
        ({"langevinTemp": 0}, "above 0 K"),
        ({"reassignFreq": 10, "reassignTemp": 310, "reassignIncr": 1}, "one constant temperature"),
        ({"alchWCA": "on"}, "alchWCA on asks for"),
        ({"alchLambdaFreq": 10}, "alchLambdaFreq 10 asks for"),
        ({"alchBondLambdaEnd": 1}, "alchBondLambdaEnd 1 asks for"),
        ({"singleTopology": "on"}, "singleTopology on asks for"),
        ({"GBIS": "on"}, "GBIS is not supported together"),
        ({"tabulatedEnergies": "on"}, "tabulatedEnergies is not supported together"),
    ],
)
def test_refusals(write, tmp_path, changes, phrase):
    with pytest.raises(InputError, match=phrase) as caught:
        load_deck(write(**changes))
    assert caught.value.file == tmp_path / "a.conf"


def test_one_energy_needs_no_thermostat(write):
    assert load_deck(write(langevin="off"), single_point=True).system.alchemy.window.state == 0.25


def test_nothing_is_refused_while_alchemy_is_off(write):
    deck = load_deck(write(alch="off", alchWCA="on", alchBondLambdaEnd=1, marks=HYBRID))
    assert (deck.system.alchemy, deck.output.window) == (None, None)
    assert "dihedral" in deck.system.bonded


def test_check_lists_every_refusal(write):
    idle = {"alchBondDecouple": "on", "unperturbedBondFile": "absent", "alchLambdaFreq": 0}
    review = check_configuration(write(alchWCA="on", singleTopology="on", SASA="on", **idle))
    names = {
        status: {each.name for each in review.keywords if each.status == status}
        for status in ("unsupported", "ignored")
    }
    assert names["unsupported"] == {"alchWCA", "singleTopology", "SASA"}
    assert names["ignored"] == {"alchBondDecouple", "unperturbedBondFile"}
    assert review.errors == []


@needs_tcl
def test_a_script_changes_nothing_but_the_window(write):
    stages = stages_of(write(WINDOWS, "windows {0 0.25 0.5 1} 20", **NO_LAMBDAS))
    assert [stage.system.alchemy.window for _, stage in stages] == [
        Window(0, [0.25]),
        Window(0.25, [0.5, 0]),
        Window(0.5, [1, 0.25]),
        Window(1, [0.5]),
    ]
    assert {step for step, _ in stages} == {0}
    assert len({(id(stage.system.bonded["bond"]), id(stage.nonbonded)) for _, stage in stages}) == 1


def test_a_script_may_turn_alchemy_off_and_on_again(write):
    stages = stages_of(write("startup", "alch off", "run 10", "alch on", "minimize 5", "run 10"))
    found = [(each.system.alchemy is not None, bool(each.output.window)) for _, each in stages]
    assert found == [(False, False), (True, False), (True, True)]


@pytest.mark.parametrize(
    ("changes", "line", "phrase"),
    [
        ({}, "alchLambda 1.5", "between 0 and 1"),
        ({}, "alchDecouple on", "cannot be changed"),
        ({"alch": "off"}, "alch on", "to be on when the simulation starts"),
    ],
)
def test_a_late_mistake_is_found_first(write, changes, line, phrase):
    with pytest.raises(InputError, match=phrase):
        load_deck(write("run 10", line, "run 10", **changes))

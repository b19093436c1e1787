"""Resuming refuses a changed deck, and accepts one that reads the run's own outputs."""

import functools
import os
import shutil
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest

import namd_files
import systems
from command_line import DECK, call, column, set_keywords
from jostle import (
    Deck,
    Dynamics,
    LennardJones,
    Nonbonded,
    System,
    Terms,
    load_checkpoint,
    load_deck,
)
from jostle.formats.checkpoint import read_checkpoint
from jostle.jobs import bookmark
from jostle.jobs.description import describe_stage, describe_system, find_change
from jostle.jobs.setting_keys import STORED_CLASSES, list_stored_fields
from jostle.model.alchemy import Lambdas
from jostle.model.minimization import Minimization
from jostle.model.results import Energies
from stored_runs import STORED_RUNS, copy_inputs, read_files, replace_text

RUN = ["run", *DECK]
RUN_SCRIPT = ["run", "a.conf", *DECK[5:]]
POTENTIAL = "potential (kJ/mol)"


@pytest.fixture
def jostle(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    return functools.partial(call, capfd)


def assert_edits_are_refused(jostle, command, edits):
    for name, old, new, phrase in edits:
        original = Path(name).read_text()
        replace_text(name, old, new)
        before = read_files()
        outcome = jostle(*command, "--resume")
        assert outcome.status == 2, new
        assert phrase in outcome.stderr
        assert read_files() == before
        Path(name).write_text(original)
    assert jostle(*command, "--resume").status == 0


def test_a_changed_mdp_deck_is_refused_by_name(jostle):
    copy_inputs("mdp")
    assert jostle(*RUN, "--steps", "40").status == 0
    last_line = "gen-seed = 3"
    first_position = Path("conf.gro").read_text().splitlines()[2][20:]
    edits = [
        ("topol.top", "0.316557", "0.33", "Lennard-Jones table c6"),
        ("topol.top", "0.1 0.1633", "0.1 0.16", "rigid waters parameters"),
        ("topol.top", "2 1 3\n3 1 2\n", "", "exclusions"),
        ("topol.top", "[ settles ]", "[ angles ]\n2 1 3 1 100 9\n[ settles ]", "bonded terms"),
        ("conf.gro", first_position, "   0.710   0.700   0.700", "starting positions"),
        ("conf.gro", "2.40000\n", "2.50000\n", "starting box"),
        ("run.mdp", last_line, f"{last_line}\ncomm-mode = none", "momentum removal interval"),
        (
            "run.mdp",
            last_line,
            f"{last_line}\nfourier-nx = 32\nfourier-ny = 32\nfourier-nz = 32",
            "PME grid",
        ),
        ("run.mdp", last_line, f"{last_line}\ntinit = 5", "time of step 0"),
        ("run.mdp", "gen-temp = 300", "gen-temp = 200", "starting temperature"),
    ]
    assert_edits_are_refused(jostle, [*RUN, "--steps", "80"], edits)
    assert column("run.csv", "step") == [0, 40, 80]


def test_a_changed_script_is_refused_by_name(jostle):
    copy_inputs("script")
    replace_text("a.conf", "run 120", "output middle\nfirsttimestep 100\nrun 20")
    assert jostle(*RUN_SCRIPT).status == 0
    edits = [
        ("a.conf", "reinitvels 300", "reinitvels 310", "it has 300 K and this one 310 K"),
        ("a.conf", "rescalevels 0.9", "rescalevels 0.8", "factor on the velocities"),
        ("a.conf", "firsttimestep 100", "firsttimestep 200", "new step number"),
        ("a.conf", "output middle", "output other", "output name"),
        ("a.prm", "C C 200", "C C 210", "bonded terms bond parameters"),
        ("a.prm", "X C C X 0.2", "X C C X 0.3", "bonded terms dihedral parameters"),
    ]
    assert_edits_are_refused(jostle, RUN_SCRIPT, edits)


def test_every_parameter_table_is_compared():
    """Seeded: one value changes in each table, in turn."""
    generator = np.random.default_rng(1)

    def perturb(terms):
        parameters = terms.parameters.copy()
        parameters[generator.integers(len(terms)), 0] += 1e-3
        return Terms(terms.atoms, parameters)

    def describe(system):
        nonbonded = Nonbonded(LennardJones(0.9))
        return describe_system(
            Deck(system=system, nonbonded=nonbonded, dynamics=Dynamics(), steps=0)
        )

    chains, sites, stars = systems.chains(every_kind=True), systems.with_sites()[0], systems.stars()
    cases = [
        (stars, {"constraints": perturb(stars.constraints)}),
        (chains, {"cmaps": tuple(grid + 0.1 for grid in chains.cmaps)}),
        (chains, {"types": np.roll(chains.types, 1)}),
    ]
    for system, name, skipped in [(chains, "bonded", "cmap"), (sites, "virtual_sites", "average")]:
        tables = getattr(system, name)
        kinds = [kind for kind in tables if kind != skipped]
        cases += [(system, {name: {**tables, kind: perturb(tables[kind])}}) for kind in kinds]
    assert len(cases) > 15
    for system, change in cases:
        assert find_change(describe(system), describe(replace(system, **change))), change


def test_every_field_has_a_stored_key_or_is_exempt():
    exempt = {"grid", "strain_rate", "pair_list"}
    for settings_class, (_, keys) in STORED_CLASSES.items():
        names = {each.name for each in fields(settings_class)} - exempt
        assert set(keys.replace(", ", ",").replace(" ", "_").split(",")) == names, settings_class
    for attributes, stored_class in [
        (bookmark._ENERGIES_ATTRIBUTES, Energies),
        (bookmark._LAMBDAS_ATTRIBUTES, Lambdas),
    ]:
        # Only the edr file uses `variant_terms`, and never those of a stored sample.
        names = {each.name for each in fields(stored_class)} - {"variant_terms"}
        assert set(attributes.values()) == names
    assert list_stored_fields(Terms.empty(2, 1))[0] == "Terms"

    # jobs/description.py lists these by hand.
    compared = """positions velocities box masses charges types lennard_jones exclusions bonded
        cmaps constraints rigid_waters virtual_sites drude fixed forces born_radii born_screening
        energy_groups alchemy timestep integrator thermostat barostat multiple_steps first_step
        momentum_removal_interval momentum_groups start_time method steps tolerance first_move
        history constrain_start"""
    free = """labels molecule_indices title divide_mesh bonded_variants source_dynamics
        energy_interval group_pressure seed half_step_start"""
    names = {each.name for owner in (System, Dynamics, Minimization) for each in fields(owner)}
    assert names <= {*compared.split(), *free.split()}


@pytest.mark.parametrize("name", ["mdp", "inertial"])
def test_every_key_of_a_released_checkpoint_is_still_compared(name):
    directory = STORED_RUNS / name
    deck = load_deck(directory / "run.mdp", directory / "topol.top", directory / "conf.gro")
    stored = read_checkpoint(directory / "run.checkpoint").run["settings"]
    assert stored.items() <= describe_stage(deck).items()


def test_a_deck_may_start_from_its_own_final_coordinates(jostle):
    copy_inputs("mdp")
    assert jostle(*RUN, "--steps", "40").status == 0
    shutil.copy("run.gro", "start.gro")
    for steps in ("80", "120"):
        assert jostle(*RUN, "-c", "start.gro", "--resume", "--steps", steps).status == 0
    assert jostle(*RUN, "-c", "run.gro", "--resume", "--steps", "160").status == 0
    assert column("run.csv", "step") == [0, 40, 80, 120, 160]
    shutil.copy("run.backup2.gro", "run.gro")  # of step 80, which no job has started from
    assert "starting positions" in jostle(*RUN, "-c", "run.gro", "--resume").stderr


@pytest.mark.parametrize("suffix", ["", ".old"])
def test_a_deck_may_start_from_its_own_restart_files(jostle, suffix):
    settings = namd_files.LANGEVIN | namd_files.PISTON | {"outputName": "md", "restartfreq": 20}
    namd_files.write_deck(Path(), "run 100", **settings, seed=1)
    assert jostle(*RUN_SCRIPT, "--steps", "50").status == 0
    restart = {
        "binCoordinates": f"md.restart.coor{suffix}",
        "binVelocities": f"md.restart.vel{suffix}",
        "extendedSystem": f"md.restart.xsc{suffix}",
    }
    namd_files.write_deck(Path(), "run 100", **settings, **restart, temperature=None)
    for steps in (70, 100):
        assert jostle(*RUN_SCRIPT, "--resume", "--steps", str(steps)).status == 0
        assert load_checkpoint("md.checkpoint").step == steps


def test_the_stated_mesh_is_compared_whatever_the_starting_box(jostle):
    settings = namd_files.LANGEVIN | namd_files.PISTON | {"outputName": "md", "PME": "on"}
    namd_files.write_deck(Path(), "run 40", **settings, PMEGridSpacing=1.25)
    assert jostle(*RUN_SCRIPT, "--steps", "20").status == 0
    settings |= {"binCoordinates": "md.coor", "extendedSystem": "md.xsc"}
    for spacing, status in ((1.5, 2), (1.25, 0)):
        namd_files.write_deck(Path(), "run 40", **settings, PMEGridSpacing=spacing)
        outcome = jostle(*RUN_SCRIPT, "--resume")
        assert outcome.status == status and ("PME grid" in outcome.stderr) == bool(status)


def test_a_loop_over_one_name_does_not_repeat_a_segment(jostle):
    copy_inputs("mdp")
    set_keywords(gen_vel="no", nsteps=40)
    shutil.copy("conf.gro", "md.gro")
    os.utime("md.gro", (0, 0))
    command = [*RUN, "-c", "md.gro", "-o", "md"]
    assert jostle(*command).status == 0
    before, final_energy = read_files(), column("md.csv", POTENTIAL)[-1]
    outcome = jostle(*command)
    assert outcome.status == 2 and "has ended in md.out.gro" in outcome.stderr
    assert read_files() == before
    assert jostle(*command, "--resume").status == 0
    shutil.copy("md.out.gro", "md.gro")
    assert jostle(*command).status == 0
    assert column("md.csv", POTENTIAL)[0] == pytest.approx(final_energy, abs=3)


def test_the_time_is_stored_and_survives_a_revert(jostle):
    commands = ["checkpoint", "run 20", "timestep 2", "run 20", "revert", "run 20"]
    namd_files.write_deck(Path(), *commands, **namd_files.LANGEVIN, outputEnergies=20, seed=1)
    command = [*RUN_SCRIPT, "--deterministic", "--max-hours", "0", "--resume"]
    assert [jostle(*command).status for _ in range(3)] == [75, 75, 0]
    assert load_checkpoint("a.checkpoint").time == pytest.approx(0.1)
    assert sorted(set(column("a.csv", "time (ps)"))) == pytest.approx([0, 0.02, 0.06, 0.1])


@pytest.mark.parametrize(("first", "second"), [("md", "md-vv"), ("md-vv", "md")])
def test_a_stage_with_the_other_integrator_continues_the_trajectory(jostle, first, second):
    """Both integrators give the same positions, so two stages equal one."""
    copy_inputs("exchange")
    set_keywords(integrator=first, comm_mode="none", nsteps=20)
    assert jostle(*RUN).status == jostle(*RUN, "--steps", "40", "-o", "whole").status == 0
    set_keywords(integrator=second, gen_vel="no", continuation="yes")
    assert jostle(*RUN, "-c", "run.checkpoint", "-o", "next").status == 0
    staged, whole = load_checkpoint("next.checkpoint"), load_checkpoint("whole.checkpoint")
    np.testing.assert_allclose(staged.positions, whole.positions, rtol=0, atol=1e-5)

"""NAMD's keywords, turned into settings. The expected values follow NAMD's manual and logs."""

import math

import numpy as np
import pytest
from scipy.special import erfc

import amber_files
from jostle import (
    CoulombCutoff,
    DispersionCorrection,
    InputError,
    MultipleTimeSteps,
    TaperedCoulomb,
    load_deck,
)
from jostle.decks.namd import tcl
from jostle.decks.namd.nonbonded import grid_size
from jostle.formats.extra_bonds import read_extra_bonds
from jostle.output.namd.columns import log_columns
from namd_files import CELL, CHARGES, LANGEVIN, MASSES, POSITIONS, write_deck, write_pdb
from shared_data import entry_of, unpack

PME = CELL | {"PME": "yes", "PMEGridSpacing": 1}


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Load the small system, without Tcl: such decks must not need it."""
    monkeypatch.setattr(tcl, "interpreters", dict)

    def deck(*commands, single_point=False, **changes):
        return load_deck(write_deck(tmp_path, *commands, **changes), single_point=single_point)

    return deck


@pytest.mark.parametrize(
    ("changes", "modifier", "coulomb"),
    [
        ({}, "charmm-potential-switch", TaperedCoulomb(0.9)),
        ({"vdwForceSwitching": "on"}, "charmm-force-switch", TaperedCoulomb(0.9)),
        ({"switching": "off", "vdwForceSwitching": "on"}, "none", CoulombCutoff(0.9, shift=False)),
        ({"switchdist": 9}, "none", TaperedCoulomb(0.9)),
        ({"FullDirect": "yes"}, "charmm-potential-switch", CoulombCutoff(math.inf, shift=False)),
    ],
)
def test_switching(load, changes, modifier, coulomb):
    nonbonded = load(**changes).nonbonded
    assert (nonbonded.lennard_jones.modifier, nonbonded.coulomb) == (modifier, coulomb)
    assert nonbonded.cut_14


def test_pme(load):
    deck = load(**PME, cutoff=12, PMEGridSizeY=25, cellOrigin="1, 2, 3", LJcorrection="on")
    pme = deck.nonbonded.coulomb
    assert (pme.grid, pme.shift, pme.background) == ((56, 25, 20), False, False)
    assert pme.tolerance == pytest.approx(erfc(0.25795184 * 12), rel=1e-6)
    np.testing.assert_allclose(deck.system.box.origin, [0.1, 0.2, 0.3])
    correction = DispersionCorrection(repulsion=True, average="nonzero")
    assert deck.nonbonded.lennard_jones.correction == correction


def test_grid_sizes():
    sizes = {1: 2, 21: 24, 41: 44, 47: 48, 49: 54, 61: 64, 81: 84, 97: 108, 109: 112, 193: 200}
    assert {least: grid_size(least) for least in sizes} == sizes


def test_the_salt_follows_the_starting_temperature(load):
    solvent = load(
        GBIS="on", temperature=310, ionConcentration=0.3, alphaCutoff=12
    ).nonbonded.solvent
    assert 1 / solvent.kappa == pytest.approx(0.566311, rel=1e-6)
    assert (solvent.reach, solvent.ending) == (pytest.approx(1.0272), "taper")
    cold = load(GBIS="on", temperature=0, ionConcentration=0.3).nonbonded.solvent
    assert cold.kappa == pytest.approx(solvent.kappa * math.sqrt(310 / 300))


@pytest.mark.parametrize(
    ("policy", "excluded", "scaled"),
    [("none", 0, 0), ("1-2", 5, 0), ("1-3", 8, 0), ("1-4", 9, 0), ("Scaled1-4", 9, 1)],
)
def test_exclusions(load, policy, excluded, scaled):
    system = load("oneFourScaling 0.5", exclude=policy).system
    assert (len(system.exclusions), len(system.bonded.get("pair_14", ()))) == (excluded, scaled)
    if scaled:
        assert system.bonded["pair_14"].parameters[0, 2] == pytest.approx(0.5 * -0.3 * 0.3)


@pytest.mark.parametrize(
    ("value", "counts"), [("none", (0, 0)), ("water", (1, 0)), ("all", (1, 1))]
)
def test_rigid_bonds_leave_extra_bonds_alone(load, tmp_path, value, counts):
    (tmp_path / "extra").write_text("bond 0 3 10 3\nbond 3 4 10 3\n")
    system = load(rigidBonds=value, extraBonds="on", extraBondsFile="extra").system
    assert (len(system.rigid_waters), len(system.constraints)) == counts
    assert (len(system.bonded["spring"]), len(system.exclusions)) == (2, 9)


def test_amber_files_take_the_decks_factors(load, tmp_path):
    found = amber_files.sections() | {"RADII": [1.5] * 13}
    (tmp_path / "a.parm7").write_text(amber_files.prmtop_text(found))
    cell = [30, 30, 30, 90, 90, 90]
    (tmp_path / "a.rst7").write_text(
        amber_files.restart_text(amber_files.positions() * 10, None, cell)
    )
    files = {"amber": "on", "parmfile": "a.parm7", "ambercoor": "a.rst7", "coordinates": None}
    whole = load("1-4scaling 1", **files, scnb=1).system
    scaled = load("1-4scaling 0.8", **files, rigidBonds="water").system
    assert (scaled.box, scaled.born_radii, len(scaled.rigid_waters)) == (None, None, 2)
    pairs = whole.bonded["pair_14"]
    np.testing.assert_allclose(pairs.parameters[:, 2], whole.charges[pairs.atoms].prod(axis=1))
    np.testing.assert_allclose(
        scaled.bonded["pair_14"].parameters, pairs.parameters * [0.5, 0.5, 0.8]
    )
    assert len(load(**files, readexclusions="no", exclude="none").system.exclusions) == 0


def test_tables_end_at_the_cutoff(load, tmp_path):
    rows = "".join(f"{r} {(12 - r) ** 2} {2 * (12 - r)}\n" for r in range(13))
    (tmp_path / "table").write_text(f"1 1 12\nTYPE soft\n{rows}")
    (tmp_path / "b.prm").write_text("NBTABLE\nC OT soft\nEND\n")
    lines = ["tabulatedEnergies on; tabulatedEnergiesFile table", "tableInterpType cubic"]
    (table,) = load(*lines, "parameters b.prm").system.forces
    assert (table.cutoff, table.energies[0, -1]) == pytest.approx((0.9, 9 * 4.184))
    with pytest.raises(InputError, match=r"a\.conf:9: .*before the cutoff"):
        load(*lines, "parameters b.prm", cutoff=13)


def test_a_restart(load, tmp_path):
    velocities = np.arange(21.0).reshape(7, 3)
    for name, rows in (("a.coor", POSITIONS + 1), ("a.vel", velocities)):
        (tmp_path / name).write_bytes(np.int32(7).tobytes() + rows.tobytes())
    labels = " ".join(f"{vector}_{axis}" for vector in "abco" for axis in "xyz")
    (tmp_path / "a.xsc").write_text(f"#$LABELS step {labels}\n77 30 0 0 0 31 0 0 0 32 1 2 3\n")
    files = {"binCoordinates": "a.coor", "binVelocities": "a.vel", "extendedSystem": "a.xsc"}
    restart = CELL | files | {"temperature": None, "firsttimestep": 100, "numsteps": 160}
    deck = load(**restart, COMmotion="yes")
    assert (deck.dynamics.first_step, deck.steps) == (100, 60)
    np.testing.assert_allclose(deck.system.positions, (POSITIONS + 1) / 10)
    np.testing.assert_allclose(deck.system.velocities, velocities * 2.045482706)
    np.testing.assert_allclose(deck.system.box.lengths, [3, 3.1, 3.2])
    np.testing.assert_allclose(deck.system.box.origin, [0.1, 0.2, 0.3])
    stopped = load("run 40", **restart)
    assert stopped.steps == 40
    np.testing.assert_allclose(MASSES @ stopped.system.velocities, 0, atol=1e-9)


@pytest.mark.parametrize(
    ("changes", "name", "value"),
    [
        ({"fullElectFrequency": 4}, "multiple_steps", None),
        (PME | {"fullElectFrequency": 4}, "multiple_steps", MultipleTimeSteps(4, splitting="c1")),
        (
            PME | {"fullElectFrequency": 4, "nonbondedFreq": 2, "longSplitting": "C2"},
            "multiple_steps",
            MultipleTimeSteps(4, short_range=2, splitting="c2"),
        ),
        ({"nonbondedFreq": 2}, "multiple_steps", MultipleTimeSteps(2, short_range=2)),
        ({"GBIS": "on", "fullElectFrequency": 2}, "multiple_steps", MultipleTimeSteps(2)),
        ({}, "integrator", "velocity-verlet"),
        ({}, "group_pressure", False),
        (CELL, "group_pressure", True),
        ({"timestep": 2}, "timestep", 0.002),
        ({"eFieldOn": "on", "eField": "0 0 1"}, "momentum_removal_interval", 0),
        (LANGEVIN | {"zeroMomentum": "on"}, "momentum_removal_interval", 1),
    ],
)
def test_dynamics(load, changes, name, value):
    assert getattr(load(**changes).dynamics, name) == value


def test_a_seed_repeats_the_velocities(load):
    first, again, other = (load(seed=seed).system.velocities for seed in (5, 5, 6))
    assert (first == again).all() and (first != other).all()


def test_keywords_without_effect_are_listed_once(load):
    deck = load(margin=2, langevinTemp=300, alch="off", alchLambda=0.5, DCDfreq=50, PME="no")
    listed = [note for note in deck.notes if "no effect" in note]
    assert [note.partition(": ")[2] for note in listed] == ["margin, langevinTemp, alchLambda."]
    assert deck.output.position_interval == 50


@pytest.mark.parametrize(
    "line",
    [
        "MonteCarloPressure on",
        "loweAndersen on",
        "pressureProfile on",
        "velocityQuenching on",
        "fixCellDims on",
        "longSplitting sharp",
        "MTSAlgorithm naive",
    ],
)
def test_other_dynamics_stop_a_run_but_not_an_energy(load, line):
    changes = LANGEVIN | PME | {"fullElectFrequency": 2}
    with pytest.raises(InputError, match=rf"a\.conf:18: .*{line.split()[0]}"):
        load(line, **changes)
    assert len(load(line, **changes, single_point=True).system) == 7


@pytest.mark.parametrize("single_point", [False, True])
@pytest.mark.parametrize(
    ("changes", "phrase"),
    [
        ({"colvars": "on"}, "collective variables"),
        ({"tclForces": "yes"}, "tclForces"),
        ({"alch": "on", "alchWCA": "on"}, "alchWCA"),
        ({"drude": "on"}, "Drude"),
        ({"limitDist": 0.5}, "limitDist"),
        ({"waterModel": "tip4"}, "fourth site"),
        ({"cutoff": "twelve"}, "number for cutoff"),
        ({"dielectric": 1e-320}, "extreme"),
        ({"cutoff": None}, "cutoff is needed"),
        ({"switching": "maybe"}, "on or off"),
        ({"switchdist": 10}, "beyond the cutoff"),
        ({"structure": "absent.psf"}, "absent.psf"),
        ({"PME": "on"}, "periodic cell"),
        (CELL | {"PME": "on"}, "PMEGridSpacing"),
        (PME | {"PMEGridSizeX": 32}, "too coarse"),
        (PME | {"PMEGridSpacing": 1e-9}, "over 4096"),
        (PME | {"GBIS": "on"}, "exclude each other"),
        ({"cellBasisVector1": "30 0 0"}, "only one or two"),
        (CELL | {"cellBasisVector2": "1 0 0"}, "no volume"),
        ({"temperature": None}, "no velocities"),
        ({"velocities": "a.pdb"}, "each set the velocities"),
        ({"SMD": "on", "SMDFile": "a.pdb", "SMDDir": "1 0 0"}, "marks no atoms"),
    ],
)
def test_refusals(load, tmp_path, single_point, changes, phrase):
    with pytest.raises(InputError, match=phrase) as caught:
        load(**changes, single_point=single_point)
    assert caught.value.file == tmp_path / "a.conf"


def test_a_file_of_flags_must_list_every_atom(load, tmp_path):
    write_pdb(tmp_path / "short.pdb")
    lines = (tmp_path / "short.pdb").read_text().splitlines()
    (tmp_path / "short.pdb").write_text("\n".join(lines[:3]))
    with pytest.raises(InputError, match=r"a\.conf:10: .*short\.pdb has 3 atoms"):
        load(fixedAtoms="on", fixedAtomsFile="short.pdb")


def test_atoms_are_chosen_by_columns(load, tmp_path):
    write_pdb(tmp_path / "b.pdb", occupancies=[0, 0, 0.5, 0, 0, 0, 0], betas=[1, 1, 0, 0, 2, 2, 2])
    system = load(
        *("fixedAtoms on", "fixedAtomsFile b.pdb", "constantForce on", "consForceFile b.pdb"),
        *("pairInteraction on", "pairInteractionFile b.pdb", "pairInteractionCol b"),
        *("pairInteractionGroup1 2", "pairInteractionGroup2 1", "consForceScaling 3"),
        single_point=True,
    ).system
    assert system.fixed.atoms.tolist() == system.forces[0].atoms.tolist() == [2]
    push = system.forces[0]
    np.testing.assert_allclose(push.scale * push.forces.sum(axis=0), 3 * 0.5 * POSITIONS[2] * 41.84)
    groups = {name: atoms.tolist() for name, atoms in system.energy_groups.items()}
    assert groups == {"group1": [4, 5, 6], "group2": [0, 1]}


def test_added_energies_are_namds(load, simulate, tmp_path):
    shift, k = np.array([0.3, -0.2, 0.4]), np.array([2, 0, 0, 0, 0.5, 0, 0])
    write_pdb(tmp_path / "b.pdb", POSITIONS + shift, occupancies=[1, 0, 1, 0, 0, 0, 0], betas=k)
    (tmp_path / "extra").write_text("bond 0 4 2 6\nwall 1 4 3 1 2\nangle 0 1 2 10 90\n")
    added = [
        "constraints on; consref b.pdb; conskfile b.pdb; conskcol B; consexp 4",
        "constraintScaling 3; selectConstraints on; selectConstrX on; selectConstrZ on",
        "SMD on; SMDFile b.pdb; SMDk 7; SMDk2 2; SMDVel 0.001; SMDDir 0 0 2",
        "eFieldOn on; eField 1 2 3; eFieldFreq 0.5; eFieldPhase 30",
        "extraBonds on; extraBondsFile extra; firsttimestep 100; timestep 2",
    ]
    plain, driven = (
        log_columns(simulate(deck.system, deck.nonbonded, deck.dynamics).energies().terms)
        for deck in (load(), load(*added))
    )
    first, second = np.linalg.norm(POSITIONS[:2] - POSITIONS[4], axis=1)
    arms = POSITIONS[[0, 2]] - POSITIONS[1]
    cosine = arms[0] @ arms[1] / np.linalg.norm(arms, axis=1).prod()
    pull = 7 / 2 * (0.001 * 100 + 0.4) ** 2 + 2 / 2 * (0.3**2 + 0.2**2)
    field = -CHARGES @ POSITIONS @ [1, 2, 3] * math.cos(2 * math.pi * 0.5 * 0.2 - math.pi / 6)
    expected = {
        "BOND": 2 * (first - 6) ** 2 + 3 * (second - 2) ** 2,
        "ANGLE": 10 * cosine**2,
        "BOUNDARY": 3 * k.sum() * (0.3**2 + 0.4**2) ** 2,
        "MISC": pull + field,
    }
    expected["POTENTIAL"] = sum(expected.values())
    for column, energy in driven.items():
        assert energy - plain[column] == pytest.approx(expected.get(column, 0), abs=1e-4), column


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "name"), [("namd_water_md_fep", "MD_fs"), ("namd_ubiquitin_cutoff", "smd_restart")]
)
def test_the_first_step_is_that_of_namds_log(simulate, tmp_path, case, name):
    folder = unpack(f"cases/{case}", tmp_path)
    entry = entry_of(folder, name)
    try:
        deck = load_deck(folder / entry["inputs"]["conf"], single_point=True)
    except InputError as error:
        if "needs Tcl" not in error.cause:
            raise
        pytest.skip("no Tcl")
    columns = log_columns(simulate(deck.system, deck.nonbonded, deck.dynamics).energies().terms)
    logged = {column: entry["native"]["values"][column] for column in columns}
    assert columns == pytest.approx(logged, rel=2e-5, abs=2e-3)


def test_extra_torsions(tmp_path):
    lines = "# comment\r\nDIHEDRAL 0 1 2 3 5 60\r\ndihedral 0 1 2 3 5 2 60\r\n\r\n"
    (tmp_path / "extra").write_text(lines + "impr 3 2 1 0 5 0 60\nimproper 0 1 2 3 5 3 60 # note")
    tables = read_extra_bonds(tmp_path / "extra", 4)
    assert {kind: terms.parameters[0].tolist() for kind, terms in tables.items()} == {
        "harmonic_dihedral": pytest.approx([math.pi / 3, 41.84]),
        "dihedral": pytest.approx([math.pi / 3, 20.92, 2]),
        "improper": pytest.approx([math.pi / 3, 41.84]),
        "improper_periodic": pytest.approx([math.pi / 3, 20.92, 3]),
    }
    assert tables["improper"].atoms.tolist() == [[3, 2, 1, 0]]


@pytest.mark.parametrize(
    "line", ["spring 0 1 1 1", "bond 0 4 1 1", "bond 1 1 1 1", "bond 0 1 1", "wall 0 1 1 3 2"]
)
def test_a_bad_extra_bond_gives_its_line(tmp_path, line):
    (tmp_path / "extra").write_text(f"bond 0 1 1 1\n{line}\n")
    with pytest.raises(InputError, match="extra:2: "):
        read_extra_bonds(tmp_path / "extra", 4)


def test_charmm_parameters_that_are_read_as_xplor_name_the_keyword(load):
    with pytest.raises(InputError, match=r"(?s)\.prm:\d+: Expected an X-PLOR.*paraTypeCharmm on"):
        load(paraTypeCharmm="off")

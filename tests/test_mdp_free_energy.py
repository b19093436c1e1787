"""From B states and an mdp's free-energy keywords to a transformation."""

from dataclasses import replace

import numpy as np
import pytest

from amber_files import positions, prmtop_text, restart_text, sections
from gromacs_alchemy import CHAIN, MUTANT, RESTRAINTS, VECTORS, write_system
from gromacs_files import line_with, write
from jostle import (
    DualTopology,
    InputError,
    Lambdas,
    SoftCore,
    Window,
    decoupled,
    load_deck,
    read_system,
)
from jostle.decks import check_deck

ON = "free-energy = yes | init-lambda = 0.5"
LISTED = "free-energy = yes | coul-lambdas = 0 0.5 1 1 | vdw-lambdas = 0 0 0 1"
COUPLED = f"{ON} | couple-moltype = CHAIN | couple-lambda1 = none"


@pytest.fixture
def files(tmp_path):
    def written(mdp, molecule=MUTANT, ending=""):
        write_system(tmp_path, molecule, ending)
        path = write(tmp_path, "run.mdp", mdp.replace("|", "\n"))
        return path, tmp_path / "topol.top", tmp_path / "conf.gro"

    return written


@pytest.fixture
def load(files):
    return lambda *contents, **options: load_deck(*files(*contents), **options)


def rows(terms, *atoms):
    """Return the parameters of the terms among some atoms, numbered from 1."""
    return terms.parameters[(terms.atoms + 1 == atoms).all(axis=1)]


def test_state_b_is_read_only_on_request(files):
    paths = files("free-energy = no | couple-moltype = MUTANT")
    plain = load_deck(*paths).system
    assert plain.alchemy is None
    assert read_system(*paths[1:]).alchemy is None
    assert rows(plain.bonded["bond"], 7, 8).tolist() == [[0.17, 1000]]
    changing = read_system(*paths[1:], state_b=True)
    assert not len(rows(changing.bonded["bond"], 7, 8))
    assert rows(changing.alchemy.bonded["bond"], 7, 8).tolist() == [[0.17, 1000, 0.17, 500]]


def test_atoms_take_what_they_leave_out_from_their_b_type(load):
    system = load(ON).system
    assert system.alchemy.charges[:4].tolist() == [-0.2, 0.2, 0.1, 0.3]
    assert system.alchemy.masses[:5].tolist() == [14, 12, 14, 20, 18]
    assert system.alchemy.types[0] == system.types[2]
    assert not system.lennard_jones.c12[system.alchemy.types[6]].any()


def test_terms_are_looked_up_for_the_b_types(load):
    system = load(ON, MUTANT, RESTRAINTS).system
    changing = system.alchemy.bonded
    assert rows(changing["bond"], 1, 2).tolist() == [[0.17, 1000, 0.16, 2000]]
    assert rows(system.bonded["bond"], 2, 3).tolist() == [[0.16, 2000]]
    assert rows(changing["angle"], 1, 2, 3)[0] == pytest.approx(
        [np.radians(110), 200, np.radians(120), 300]
    )
    assert len(rows(system.bonded["dihedral"], 1, 2, 3, 4)) == 2
    # Of one Urey-Bradley line, only the distance changes.
    assert len(rows(system.bonded["angle"], 4, 5, 6)) == 1
    assert rows(changing["urey_bradley"], 4, 6).tolist() == [[0.3, 300, 0.2, 200]]
    assert rows(changing["spring"], 1, 10).tolist() == [[0.6, 0, 0.6, 400]]
    pair = rows(changing["pair_14"], 1, 4)[0]
    assert pair[[0, 2]] == pytest.approx([0.5 * 4 * 0.4 * 0.3**6, 0.8 * 0.2 * 0.3])
    assert pair[[3, 5]] == pytest.approx([4 * 0.3 * 0.2**6, 0.8 * -0.2 * 0.3])


def test_b_types_without_parameters_keep_those_of_a(load, caplog):
    molecule = CHAIN.replace("3 N 1 LIG N3 3  0.1 14", "3 N 1 LIG N3 3  0.1 14 O")
    with pytest.raises(InputError, match="State B would keep"):
        load(ON, molecule)
    system = load(ON, molecule, max_warnings=2).system
    assert rows(system.bonded["bond"], 2, 3).tolist() == [[0.16, 2000]]
    assert "nothing for the B types C O" in caplog.text


def test_a_bond_of_one_length_becomes_a_constraint(files):
    paths = files(f"{ON} | constraints = h-bonds")
    flexible = read_system(*paths[1:], state_b=True)
    for system in load_deck(*paths).system, flexible.with_rigid_hydrogen_bonds():
        assert rows(system.constraints, 7, 8).tolist() == [[0.17]]
        assert not len(rows(system.alchemy.bonded["bond"], 7, 8))
    with pytest.raises(InputError, match=r"Atom 1 .* length changes"):
        flexible.with_rigid_hydrogen_bonds(np.ones(len(flexible), bool))


@pytest.mark.parametrize(
    ("section", "line", "message"),
    [
        ("constraints", "1 3 1 0.3 0.31", "constraint differs"),
        ("bonds", "6 8 1 0.3 10 0.31 10", "length changes from 0.3 to 0.31"),
        ("position_restraints", "1 1 0 0 0 9 9 9", "position restraint differs"),
        ("angles", "5 6 7 10 130 25 120 25", "restricted angle differs"),
        ("dihedrals", "4 5 6 7 1 0 5 2 0 5 3", "multiplicity cannot change"),
        ("dihedrals", "5 4 3 2 9", "2 terms in state A, and 0 others"),
        ("atoms", "10 C 1 MUT C 1 0 12 Z", "no atom type 'Z'"),
        ("atoms", "10 C 1 MUT C 1 0 12 C 0 0", "mass of 0 in state B"),
    ],
)
def test_changes_that_are_refused(files, section, line, message):
    paths = files(f"{ON} | constraints = h-bonds", f"{MUTANT}[ {section} ]\n{line}\n")
    with pytest.raises(InputError, match=message) as caught:
        load_deck(*paths)
    assert caught.value.line == line_with(paths[1].read_text(), line)


def test_vectors_fill_in_from_fep_lambdas(load):
    deck = load(
        "free-energy = yes | init-lambda-state = 1 | fep-lambdas = 0 .2 1 | vdw-lambdas = 0 .7 1"
    )
    state = Lambdas(coulomb=0.2, lj=0.7, bonded=0.2, restraint=0.2, mass=0.2)
    assert deck.system.alchemy.window.state == deck.windows[1] == state


def test_windows(load):
    deck = load(LISTED)
    states = [Lambdas(), Lambdas(coulomb=0.5), Lambdas(coulomb=1), Lambdas(coulomb=1, lj=1)]
    assert deck.windows == states
    assert "no init-lambda-state" in " ".join(deck.notes)
    for number, neighbours in enumerate([states[:2], states[:3], states[1:], states[2:]]):
        window, given = deck.at_window(number), load(f"{LISTED} | init-lambda-state = {number}")
        assert window.system.alchemy.window == Window(states[number], neighbours)
        assert window.system.alchemy.window == given.system.alchemy.window
        assert window.output == given.output
    assert deck.at_window(3, all_foreign=True).system.alchemy.window.foreign == tuple(states)
    with pytest.raises(InputError, match="4 windows"):
        deck.at_window(4)
    assert load(ON).windows == load("nsteps = 0").windows == []


@pytest.mark.parametrize(
    ("mdp", "expected"),
    [
        (f"{ON} | sc-coul = yes", SoftCore(0.0)),
        (f"{ON} | sc-alpha = 0.4", SoftCore(0.4, coulomb=True)),
        (f"{ON} | sc-alpha = 0.4 | fep-lambdas = 0 1", SoftCore(0.4, coulomb=True)),
        (
            f"{LISTED} | sc-alpha = 1 | sc-power = 2 | sc-sigma = .2",
            SoftCore(1, power=2, sigma=0.2),
        ),
    ],
)
def test_soft_core(load, mdp, expected):
    assert load(mdp).system.alchemy.soft_core == expected


def test_energies_are_computed_for_each_row_of_dhdl(load):
    assert load(f"{ON} | nstdhdl = 30").dynamics.energy_interval == 10
    assert load("nstdhdl = 30").dynamics.energy_interval == 100


FAULTS = [
    (ON, "delta-lambda = 1e-5", "λ cannot move"),
    (ON, "temperature-lambdas = 0 1", "same temperature"),
    (ON, "sc-function = gapsys", "Use beutler"),
    (ON, "coulombtype = Ewald", "Use PME"),
    (f"{ON} | vdwtype = PME", "lj-pme-comb-rule = Lorentz-Berthelot", "Use Geometric"),
    (ON, "energygrps = SOL", "not supported with free-energy"),
    (ON, "dh-hist-size = 10", "dh-hist-size = 10 is not"),
    (ON, "dhdl-print-energy = kinetic", "total, potential"),
    (ON, "couple-moltype = LIG", "no molecule of the type 'LIG'"),
    (ON, "couple-moltype = MUTANT", r"atom 1 \(C1 .* change in state B already"),
    (ON, "mass-repartition-factor = 2", "change with λ cannot be repartitioned"),
    (f"{ON} | couple-moltype = SOL", "couple-lambda0 = lj", "vdw-q"),
    (f"{ON} | sc-alpha = 0.5", "sc-r-power = 48", "Use 6"),
    (f"{ON} | sc-alpha = 0.5", "sc-power = 0", "1 or 2"),
    (VECTORS, "sc-alpha = 0.5", "In state 1, Coulomb is partly on"),
    (LISTED, "init-lambda-state = 4", "last state is 3"),
    (LISTED, "bonded-lambdas = 0 1", "2 values, but coul-lambdas has 4"),
    (LISTED, "mass-lambdas = 0 0 1 1.5", "between 0 and 1"),
    (LISTED, "calc-lambda-neighbors = -2", "at least -1"),
    (f"{LISTED} | init-lambda-state = 0", "init-lambda = 0", "both set"),
    ("free-energy = yes", "init-lambda = 2", "at most 1"),
    ("free-energy = yes", "init-lambda-state = 0", "no λ vector"),
    ("nsteps = 0", "free-energy = yes", "needs a λ"),
    ("nsteps = 0", "free-energy = expanded", "an expanded ensemble"),
]


@pytest.mark.parametrize(("mdp", "line", "message"), FAULTS)
def test_faults_name_their_line(files, mdp, line, message):
    paths, number = files(f"{mdp} | {line}"), mdp.count("|") + 2
    with pytest.raises(InputError, match=message) as caught:
        load_deck(*paths)
    assert caught.value.line == number
    review = check_deck(*paths, max_warnings=1)
    assert [each.line for each in review.keywords if each.status == "unsupported"] == [number]
    assert not review.errors


@pytest.mark.parametrize("count", [1, 3])
def test_a_check_finds_every_keyword_honoured(files, count):
    mdp = f"{VECTORS} | sc-alpha = 0.5 | sc-coul = yes | couple-moltype = CHAIN"
    mdp += " | couple-lambda1 = none"
    review = check_deck(*files(mdp, CHAIN)[:count])
    assert review.would_run
    assert {each.status for each in review.keywords} == {"honoured"}


def test_each_molecule_keeps_its_own_interactions(load):
    plain, system = load("nsteps = 0", CHAIN).system, load(COUPLED, CHAIN).system
    assert system.charges.tolist() == plain.charges.tolist()
    assert system.alchemy.charges.tolist() == [0] * 18 + plain.charges[18:].tolist()
    assert not system.lennard_jones.c12[system.alchemy.types[:18]].any()
    assert not system.alchemy.bonded
    pairs = system.bonded["pair_nonbonded"]
    assert (pairs.atoms[:, 0] // 9 == pairs.atoms[:, 1] // 9).all()
    assert len(system.exclusions) == len(plain.exclusions) + len(pairs) == 2 * 36 + 40
    assert rows(pairs, 10, 14)[0] == pytest.approx([3.6 * 0.29**6, 3.6 * 0.29**12, -0.08])
    scaled = load(f"{COUPLED} | couple-intramol = yes", CHAIN).system
    assert "pair_nonbonded" not in scaled.bonded


def test_a_prmtop_names_its_molecules_by_residue(tmp_path):
    paths = (
        write(
            tmp_path,
            "run.mdp",
            f"{ON}|pbc = no|couple-moltype = WAT|couple-lambda1 = vdw".replace("|", "\n"),
        ),
        write(tmp_path, "prmtop", prmtop_text(sections())),
        write(tmp_path, "inpcrd", restart_text(positions())),
    )
    system = load_deck(*paths).system
    is_water = system.labels.residue_names == "WAT"
    assert 0 < is_water.sum() < len(system)
    assert (system.alchemy.charges != system.charges).tolist() == is_water.tolist()


def test_decoupling_from_python(load):
    plain = load("nsteps = 0", CHAIN).system
    system = decoupled(plain, np.arange(len(plain)) < 9, in_a=["lj"], window=Window(0.3))
    assert not system.charges[:9].any()
    assert system.alchemy.charges is None
    assert np.flatnonzero(system.alchemy.types != system.types).tolist() == [*range(9)]
    assert system.alchemy.window.state == 0.3


@pytest.mark.parametrize(
    ("molecules", "options", "message"),
    [
        ([], {}, "no atoms"),
        ([[98]], {}, "between 0 and 97"),
        ([[0, 1], [1]], {}, "Two of the molecules"),
        ([[0]], {"in_b": ["vdw"]}, "no interaction 'vdw'"),
    ],
)
def test_faults_in_decoupling(load, molecules, options, message):
    with pytest.raises(InputError, match=message):
        decoupled(load("nsteps = 0", CHAIN).system, *molecules, **options)


def test_a_dual_topology_is_not_decoupled(load):
    system = replace(load("nsteps = 0", CHAIN).system, alchemy=DualTopology(vanishing=[0]))
    with pytest.raises(InputError, match="dual topology"):
        decoupled(system, [1])

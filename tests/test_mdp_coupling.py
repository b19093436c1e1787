"""The mdp keywords for minimisers, thermostats, barostats, their groups, and masses."""

from dataclasses import replace

import numpy as np
import pytest

from gromacs_files import WATER_COORDINATES, WATER_TOPOLOGY, write
from jostle.decks import load_deck
from jostle.model.barostats import BerendsenBarostat, CellRescale, ParrinelloRahman
from jostle.model.errors import InputError
from jostle.model.minimization import Minimization
from jostle.model.terms import Terms
from jostle.model.thermostats import Annealing, Langevin
from jostle.model.thermostats.berendsen import Berendsen
from jostle.model.thermostats.nose_hoover import NoseHoover
from jostle.model.thermostats.velocity_rescale import VelocityRescale

INDEX = "[ SOLU ]\n1 2 3\n[ SOLV ]\n4 5 6\n[ Empty ]\n"
BATH = "tc-grps = System | tau-t = 0.5 | ref-t = 310"
TWO = "tc-grps = SOLV solu | ref-t = 300 320"
FLEXIBLE = "define = -DFLEXIBLE"


@pytest.fixture
def load(tmp_path):
    """Load two waters under an mdp whose lines are separated by bars."""

    def deck(mdp, topology=WATER_TOPOLOGY, **options):
        return load_deck(
            write(tmp_path, "run.mdp", mdp.replace("|", "\n")),
            write(tmp_path, "topol.top", topology),
            write(tmp_path, "conf.gro", WATER_COORDINATES),
            index=write(tmp_path, "index.ndx", INDEX),
            **options,
        )

    return deck


def by_atoms(deck):
    return {tuple(each.atoms): replace(each, atoms=None) for each in deck.dynamics.thermostats}


@pytest.mark.parametrize(
    ("mdp", "expected"),
    [
        ("steep | nsteps = 50 | emtol = 1000.0", Minimization("steepest", steps=50, tolerance=1e3)),
        ("CG | emstep = 0.002", Minimization("conjugate-gradient", steps=0, first_move=0.002)),
        ("lbfgs | nbfgscorr = 5 | nsteps = -1", Minimization(steps=2**31 - 1, history=5)),
    ],
)
def test_minimisers(load, mdp, expected):
    deck = load(f"integrator = {mdp}")
    assert (deck.minimization, deck.steps) == (expected, expected.steps)


def test_a_minimiser_ignores_the_dynamics(load):
    deck = load("integrator = steep | dt = 0 | tcoupl = andersen | pcoupl = MTTK | gen-vel = yes")
    assert (deck.dynamics.thermostat, deck.dynamics.barostat) == (None, None)
    assert not deck.dynamics.constrain_start
    assert deck.notes == ["These keywords have no effect on this run: dt, tcoupl, pcoupl, gen-vel."]


@pytest.mark.parametrize(
    ("mdp", "expected"),
    [
        ("tcoupl = Berendsen | nsttcouple = 5", Berendsen(310, 0.5, interval=5)),
        ("tcoupl = yes", Berendsen(310, 0.5)),
        ("tcoupl = Nose_Hoover | nh-chain-length = 4", NoseHoover(310, 0.5)),
        ("tcoupl = nose-hoover | integrator = md-vv", NoseHoover(310, 0.5, chain_length=10)),
    ],
)
def test_thermostats(load, mdp, expected):
    dynamics = load(f"{mdp} | {BATH}").dynamics
    assert dynamics.thermostat == expected
    assert dynamics.integrator == ("velocity-verlet" if "md-vv" in mdp else "leapfrog")


@pytest.mark.parametrize(
    ("mdp", "first", "second"),
    [
        ("tcoupl = v-rescale | tau-t = 1 0", VelocityRescale(300, 1), VelocityRescale(320, 0)),
        ("tcoupl = v-rescale | tau-t = -1 2", None, VelocityRescale(320, 2)),
        ("tcoupl = berendsen | tau-t = 1 0", Berendsen(300, 1), None),
        ("integrator = sd | tau-t = 2 -1", Langevin(300, 0.5), Langevin(320, 0)),
    ],
)
def test_temperature_groups(load, mdp, first, second):
    expected = {(3, 4, 5): first, (0, 1, 2): second}
    assert by_atoms(load(f"{mdp} | {TWO}")) == {k: v for k, v in expected.items() if v}


def test_annealing(load):
    deck = load(
        f"tcoupl = v-rescale | {TWO} | tau-t = 1 1 | annealing = single Periodic | "
        "annealing-npoints = 2 3 | annealing-time = 0 5  0 2 4 | annealing-temp = 10 300  1 2 3"
    )
    assert [each.temperature for each in deck.dynamics.thermostats] == [
        Annealing([0, 5], [10, 300]),
        Annealing([0, 2, 4], [1, 2, 3], periodic=True),
    ]
    deck = load(
        f"integrator = sd | {TWO} | tau-t = 1 1 | annealing = no single | "
        "annealing-npoints = 0 2 | annealing-time = 0 5 | annealing-temp = 10 300"
    )
    targets = [each.temperature for each in deck.dynamics.thermostats]
    assert targets == [300, Annealing([0, 5], [10, 300])]


@pytest.mark.parametrize(
    ("names", "expected"),
    [("SOLU SOLV", [[0, 1, 2], [3, 4, 5]]), ("SOLV", [[3, 4, 5]]), ("System", []), ("SOL", [])],
)
def test_momentum_groups(load, names, expected):
    deck = load(f"comm-grps = {names}", max_warnings=1)
    assert [atoms.tolist() for atoms in deck.dynamics.momentum_groups] == expected


@pytest.mark.parametrize(
    ("mdp", "message"),
    [
        ("tau-t = 1 | ref-t = 1 | tc-grps = SOLU", r"None of tc-grps holds atom 4 \(OW"),
        ("tau-t = 1 1 | ref-t = 1 1 | tc-grps = SOLU Water", "overlap"),
        ("tau-t = 1 1 | ref-t = 1 1 | tc-grps = SOLU SOLVE", "Did you mean SOLV"),
        ("tau-t = 1 1 | ref-t = 1 1 | tc-grps = System Empty", "no atom with mass"),
    ],
)
def test_faulty_groups(load, mdp, message):
    with pytest.raises(InputError, match=message) as caught:
        load(f"tcoupl = v-rescale | {mdp}")
    assert caught.value.line == 4


@pytest.mark.parametrize(
    ("mdp", "expected"),
    [
        (
            "Parrinello-Rahman | ref-p = 1.0 7 | compressibility = 3e-5 | tau-p = 2.0 2.0",
            ParrinelloRahman(1, 2, compressibility=3e-5),
        ),
        (
            "berendsen | pcoupltype = Semi-Isotropic | ref-p = 1 2 | compressibility = 0 3e-5",
            BerendsenBarostat((1, 1, 2), shape="semi-isotropic", compressibility=(0, 0, 3e-5)),
        ),
        (
            "C-rescale | pcoupltype = surface-tension | ref-p = 400 2 | compressibility = 1 2",
            CellRescale(2, shape="semi-isotropic", surface_tension=400, compressibility=(1, 1, 2)),
        ),
        (
            "berendsen | pcoupltype = anisotropic | ref-p = 1 2 3 0 0 0 | nstpcouple = 7 | "
            "compressibility = 1 2 3 4 0 6",
            BerendsenBarostat(
                (1, 2, 3), shape="flexible", compressibility=(1, 2, 3, 4, 0, 6), interval=7
            ),
        ),
    ],
)
def test_barostats(load, mdp, expected):
    assert load(f"tcoupl = v-rescale | {BATH} | pcoupl = {mdp}").dynamics.barostat == expected


def test_distance_restraints_are_refused_only_where_there_are_some(load):
    mdp = "disre = simple | nstdisreout = 0"
    assert load(mdp).notes[-1].endswith("disre, nstdisreout.")
    section = "[ distance_restraints ]\n1 2 1 0 1 0.1 0.2 0.3 1\n#ifdef"
    with pytest.raises(InputError, match=r"\[ distance_restraints \], which is not supported"):
        load(mdp, WATER_TOPOLOGY.replace("#ifdef", section))


@pytest.mark.parametrize("mdp", ["", FLEXIBLE, f"{FLEXIBLE} | constraints = h-bonds"])
def test_repartitioned_masses(load, mdp):
    assert load(f"{mdp} | mass-repartition-factor = 3").system.masses.tolist() == [12, 3, 3] * 2


def test_velocities_are_drawn_for_the_new_masses(load):
    mdp = "gen-vel = yes | gen-seed = 1"
    system = load(f"{mdp} | mass-repartition-factor = 3").system
    assert np.array_equal(system.velocities, system.with_temperature(300, 1).velocities)


def test_repartitioning_odd_molecules(load, caplog):
    system = load(FLEXIBLE).system

    def masses(bonds, masses, factor=2.5):
        bonded = {"bond": Terms(bonds, np.ones((len(bonds), 2)))}
        changed = replace(system, bonded=bonded, masses=masses)
        return changed.with_repartitioned_masses(factor).masses.tolist()

    triangle = [[0, 1], [0, 2], [1, 2], [1, 0]]
    assert masses(triangle, [16, 1, 2, 12, 1, 9]) == [14, 2.5, 2.5, 12, 1, 9]
    assert "1 light atoms, such as atom 5" in caplog.text
    with pytest.raises(InputError, match=r"atom 2 .* several"):
        masses([[0, 1], [1, 3]], [16, 1, 9, 12, 9, 9])
    with pytest.raises(InputError, match="at least 1"):
        masses(triangle, system.masses, 0.5)

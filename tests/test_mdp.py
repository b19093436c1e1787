"""From an mdp file to settings."""

import math

import numpy as np
import pytest

from gromacs_files import WATER, WATER_COORDINATES, WATER_TOPOLOGY, write
from jostle.decks import load_deck
from jostle.model.barostats import CellRescale
from jostle.model.dynamics import Dynamics
from jostle.model.errors import InputError
from jostle.model.nonbonded import (
    PME,
    CoulombCutoff,
    DispersionCorrection,
    LennardJones,
    Nonbonded,
    PairList,
    ReactionField,
)
from jostle.model.thermostats import Langevin
from jostle.model.thermostats.velocity_rescale import VelocityRescale
from jostle.model.units import BOLTZMANN
from jostle.model.velocities import maxwell_velocities
from jostle.output.plan import OutputPlan

BATH = "tc-grps = System | tau-t = 0.5 | ref-t = 310"
THERMOSTAT = f"tcoupl = v-rescale | {BATH}"
BAROSTAT = "pcoupl = C-rescale | ref-p = 2 | compressibility = 3e-5"
ANNEALED = f"{THERMOSTAT} | annealing = single | annealing-npoints = 2"


@pytest.fixture
def load(tmp_path):
    """Load two waters under an mdp whose lines are separated by bars."""

    def deck(mdp, topology=WATER_TOPOLOGY, coordinates=WATER_COORDINATES, **options):
        return load_deck(
            write(tmp_path, "run.mdp", mdp.replace("|", "\n")),
            write(tmp_path, "topol.top", topology),
            write(tmp_path, "conf.gro", coordinates),
            **options,
        )

    return deck


def test_defaults(load):
    deck = load("nsteps = 0")
    assert deck.nonbonded == Nonbonded(LennardJones(1.0), CoulombCutoff(1.0))
    assert deck.dynamics == Dynamics(0.001)
    assert deck.output == OutputPlan(log_interval=1000, energy_interval=1000)
    assert (deck.steps, deck.notes) == (0, [])


def test_spelling_is_loose(load):
    deck = load(
        "\ufeff; 300 K ± 1\r\nNSTEPS\t=\t-1 ; no limit\r\n\r\nVdw_Type=cutoff | dt = | "
        "nstxtcout = 50 | xtc_precision = 1e4 | unconstrained-start = YES | constraints = HBonds"
    )
    assert (deck.steps, deck.dynamics.timestep, deck.dynamics.constrain_start) == (-1, 0.001, False)
    assert (deck.output.compressed_interval, deck.output.compressed_precision) == (50, 1e4)


@pytest.mark.parametrize(
    ("mdp", "expected"),
    [
        ("coulomb-modifier = None | rcoulomb = 1.2", CoulombCutoff(1.2, shift=False)),
        ("coulombtype = reaction-field", ReactionField(1.0, solvent_dielectric=math.inf)),
        ("coulombtype = Reaction_Field | epsilon-rf = 54", ReactionField(1, solvent_dielectric=54)),
        (
            "coulombtype = pme | fourierspacing = 0.16",
            PME(1.0, spacing=0.16, background_pressure=False),
        ),
        (
            "coulombtype = PME | pme-order = 6 | ewald-rtol = 1e-6 | fourier-ny = 40",
            PME(1.0, order=6, tolerance=1e-6, grid=(0, 40, 0), background_pressure=False),
        ),
    ],
)
def test_coulomb(load, mdp, expected):
    assert load(mdp).nonbonded.coulomb == expected


@pytest.mark.parametrize(
    ("mdp", "modifier", "start"),
    [
        ("vdw-modifier = none", "none", None),
        ("vdw-modifier = Potential-shift-Verlet", "potential-shift", None),
        ("vdw-modifier = force-switch", "force-switch", 0.8),
        ("vdwtype = shift", "force-switch", 0.8),
        ("vdwtype = switch", "potential-switch", 0.8),
    ],
)
def test_lennard_jones(load, mdp, modifier, start):
    found = load(f"{mdp} | rvdw = 0.9 | rvdw-switch = 0.8").nonbonded.lennard_jones
    assert found == LennardJones(0.9, modifier=modifier, switch_distance=start)


@pytest.mark.parametrize("value", ["Ener", "EnerPres", "AllEner", "AllEnerPres"])
def test_dispersion_correction(load, value):
    expected = DispersionCorrection(pressure="Pres" in value, repulsion="All" in value)
    assert load(f"DispCorr = {value}").nonbonded.lennard_jones.correction == expected


@pytest.mark.parametrize(
    ("mdp", "expected"),
    [
        ("1e-4 | nstlist = 20 | rlist = 1.4", PairList(drift_tolerance=1e-4)),
        ("0.005 | verlet-buffer-pressure-tolerance = -1", PairList(pressure_tolerance=None)),
        ("-1 | nstlist = 20 | rlist = 1.4", PairList(radius=1.4, interval=20)),
        ("-2 | rvdw = 1.2 | nstlist = 1", PairList(radius=1.2, interval=1)),
    ],
)
def test_pair_list(load, mdp, expected):
    assert load(f"verlet-buffer-tolerance = {mdp}").nonbonded.pair_list == expected


def test_dynamics(load):
    deck = load(
        f"{THERMOSTAT} | {BAROSTAT} | nsttcouple = 10 | dt = 0.004 | tinit = 5 | init-step = 7 | "
        "ld-seed = 42 | comm-mode = none | continuation = yes"
    )
    assert deck.dynamics == Dynamics(
        0.004,
        thermostat=VelocityRescale(310, 0.5, interval=10),
        barostat=CellRescale(2, 5, compressibility=3e-5),
        momentum_removal_interval=0,
        seed=42,
        constrain_start=False,
        first_step=7,
        start_time=5,
    )


def test_stochastic_dynamics_overrides_tcoupl(load):
    deck = load(f"integrator = sd | tcoupl = nose-hoover | {BATH} | ld-seed = -5")
    assert deck.dynamics.thermostat == Langevin(310, 2.0)
    assert deck.dynamics.seed == 2**32 - 5
    assert "tcoupl" in deck.notes[-1]


@pytest.mark.parametrize(
    ("mdp", "interval"),
    [
        ("nstcalcenergy = -1", 100),
        ("nstenergy = 10", 10),
        ("nstlog = 250", 50),
        ("nstcalcenergy = 0 | nstenergy = 0 | nstlog = 0", 0),
    ],
)
def test_energies_are_computed_when_written(load, mdp, interval):
    assert load(mdp).dynamics.energy_interval == interval


def test_define_include_and_constraints(load, tmp_path):
    write(tmp_path, "parts/water.itp", WATER.replace("0.1 3e5", "LENGTH 3e5"))
    deck = load(
        f"define = -DFLEXIBLE -DLENGTH=0.11 | include = -I{tmp_path}/parts | constraints = h-bonds",
        WATER_TOPOLOGY.replace(WATER, '#include "water.itp"\n'),
    )
    assert deck.system.constraints.parameters.tolist() == [[0.11]] * 4


def test_hydrogens_are_known_by_their_first_letter(load):
    deck = load("define = -DFLEXIBLE | constraints = h-bonds", WATER_TOPOLOGY.replace("HW2", "2HW"))
    assert deck.system.constraints.atoms.tolist() == [[0, 1], [3, 4]]
    assert "atom 3 (2HW of SOL 7)" in deck.notes[0]


def test_generated_velocities(load):
    mdp = "gen-vel = yes | continuation = yes | gen-temp = 200 | gen-seed = 3"
    deck = load(mdp, max_warnings=1)
    assert deck.dynamics.constrain_start
    assert np.array_equal(deck.system.velocities, maxwell_velocities(deck.system.masses, 200, 3))
    drawn = load("gen-vel = yes")
    again = load("gen-vel = yes |" + drawn.notes[0].partition("with")[2].rstrip("."))
    assert np.array_equal(drawn.system.velocities, again.system.velocities)


def test_maxwell_velocities():
    masses = np.tile([1.0, 16.0], 20_000)
    velocities = maxwell_velocities(masses, 300, 1)
    temperatures = masses[:, None] * velocities**2 / BOLTZMANN
    assert [temperatures[::2].mean(), temperatures[1::2].mean()] == pytest.approx([300] * 2, 0.02)
    assert masses @ velocities == pytest.approx(0, abs=1e-8)


def test_periodicity(load):
    assert load("pbc = no").system.box is None
    with pytest.raises(InputError, match="needs a box"):
        load(
            "pbc = xyz", coordinates=WATER_COORDINATES.replace("3.00000   4.00000   5.0", "0 0 0.0")
        )


def test_keywords_without_effect_are_listed_once(load):
    idle = "title = a=b | ns_type = grid | lincs-order = 6 | nstlist = 20 | pull_coord1_k = 9"
    off = "pull = no | annealing = no no | deform = 0 0.0 0 | electric-field-x = 0 1 0 0"
    (note,) = load(f"{idle} | {off} | colvars-active = false | tc-grps = A B").notes
    assert note.endswith(
        ": title, ns_type, lincs-order, nstlist, pull_coord1_k, annealing, tc-grps."
    )


@pytest.mark.parametrize(
    ("mdp", "message"),
    [
        ("nstesp = 5", "Did you mean nsteps"),
        ("rotaton = yes", "Did you mean rotation"),
        ("nsteps 5", "Expected a keyword"),
        ("dt = 1 | DT = 1", "set twice"),
        ("nstxtcout = 1 | nstxout-compressed = 1", "set twice"),
        ("nsteps = {STEPS}", "whole number"),
        ("nsteps = 5e5", "whole number"),
        ("nsteps = -2", "at least -1"),
        ("dt = 0,002", "point"),
        ("dt = nan", "Expected a number"),
        ("dt = 0", "positive"),
        ("nstxout = -1", "at least 0"),
        ("continuation = maybe", "yes or no"),
        ("define = POSRES", "-D"),
        ("integrator = bd", "integrator = bd is not supported"),
        ("integrator = md-vv-avek", "md, md-vv, sd, steep, cg or l-bfgs"),
        ("integrator = steep | emtol = -1", "at least 0"),
        ("integrator = cg | emstep = 0", "positive"),
        ("integrator = l-bfgs | nbfgscorr = 500", "nbfgscorr: .* cannot remember"),
        ("cutoff-scheme = group", "Verlet"),
        ("tcoupl = andersen", "andersen is not supported"),
        ("tcoupl = v-rescale | tau-t = 1 | ref-t = 300 300", "ref-t needs 1 value, .* has 2"),
        ("tcoupl = v-rescale | tc-grps = A B | ref-t = 1 1 | tau-t = 1", "tau-t needs 2 values"),
        ("tcoupl = v-rescale | ref-t = 300 | tau-t = -2", "-1 or at least 0"),
        ("tcoupl = v-rescale | tau-t = 1 | ref-t = -5", "ref-t: .* cannot be -5"),
        ("tcoupl = nose-hoover | tau-t = 1 | ref-t = 0", "above zero"),
        (f"integrator = md-vv | tcoupl = nose-hoover | {BATH} | nh-chain-length = 11", "most 10"),
        ("pcoupl = MTTK", "MTTK is not supported"),
        (f"{THERMOSTAT} | {BAROSTAT} | tau-p = 1 2", "one positive number"),
        ("pcoupl = berendsen | ref-p = 1 | compressibility = 0", "positive value"),
        (
            "pcoupl = berendsen | pcoupltype = surface-tension | ref-p = 500 1 | "
            "compressibility = 1e-5 0",
            "constant height",
        ),
        ("ref-p = 1 | compressibility = 1e-5 | pcoupl = C-rescale", "needs a temperature"),
        ("pcoupl = berendsen | pcoupltype = semiisotropic | ref-p = 1", "needs 2 values"),
        (f"{THERMOSTAT} | {BAROSTAT} | pcoupltype = membrane", "semiisotropic"),
        ("comm-mode = angular", "Linear"),
        ("comm-grps = A B", "group 'A'"),
        ("energygrps = Protein SOL", "group 'Protein'"),
        ("energygrps = System SOL", "overlap: atom 1 .* System and in SOL"),
        ("energygrps = SOL sol", "twice"),
        ("nstxtcout = 5 | xtc-grps = Nothing", "names the group"),
        ("constraints = h-angles", "all-bonds"),
        ("pbc = xy", "xyz"),
        ("pbc = no | coulombtype = PME", "periodic box"),
        ("pbc = no | coulombtype = Ewald", "periodic box"),
        ("pbc = no | vdwtype = PME", "periodic box"),
        ("coulombtype = User", "PME"),
        ("coulombtype = PME | pme-order = 3", "4 to 8"),
        ("coulombtype = PME | fourier-nx = 2", "pme-order"),
        ("coulombtype = PME | ewald-rtol = 2", "below 1"),
        ("coulombtype = PME | ewald-geometry = 3dc", "3dc"),
        ("coulombtype = PME | epsilon-surface = 1", "conducting"),
        ("epsilon-r = 0", "infinity"),
        ("vdwtype = User", "Cut-off"),
        ("vdwtype = PME | vdw-modifier = force-switch", "no switch"),
        ("vdwtype = PME | ewald-rtol-lj = 1", "below 1"),
        ("vdw-modifier = force-switch | vdwtype = switch", "contradicts"),
        ("vdw-modifier = force-switch | rvdw-switch = 1", "below rvdw"),
        ("free-energy = expanded", "an expanded ensemble"),
        ("pull = yes", "pulling"),
        ("mts = yes | mts-levels = 3", "Use 2"),
        ("mts = yes | mts-level2-factor = 1", "at least 2"),
        ("mts = yes | mts-level2-forces = bond", "no group of forces"),
        ("mts = yes | coulombtype = PME | mts-level2-forces = pair", "longrange"),
        ("nwall = 2", "walls"),
        (f"{THERMOSTAT} | annealing = no single", "annealing needs 1 value"),
        (f"{THERMOSTAT} | annealing = yes", "single or periodic"),
        (f"{THERMOSTAT} | annealing = single | annealing-npoints = 1", "at least 2"),
        (f"{ANNEALED} | annealing-temp = 1 2 | annealing-time = 0 1 2", "needs 2 values"),
        (f"{ANNEALED} | annealing-temp = 1 2 | annealing-time = 1 0", "times in order"),
        (f"{ANNEALED} | annealing-time = 0 1 | annealing-temp = 1 -2", "negative"),
        ("electric-field-z = 0.1", "four numbers"),
        ("electric-field-z = 0.1 0 5 0", "positive sigma"),
        ("E-x = 1 0.1 0", "electric-field-x"),
        ("freezegrps = SOL | freezedim = Y Y", "needs 3 values"),
        ("freezegrps = SOL | freezedim = N N Y", "all three axes"),
        ("mass-repartition-factor = 0.5", "at least 1"),
        ("mass-repartition-factor = 7", r"leave atom 1 \(OW of SOL 7\) with 4 u"),
        ("colvars-active = true", "collective"),
    ],
)
def test_faults_name_their_line(load, mdp, message):
    with pytest.raises(InputError, match=message) as caught:
        load(mdp)
    assert (caught.value.file.name, caught.value.line) == ("run.mdp", mdp.count("|") + 1)


def test_a_missing_value_or_an_empty_file(load):
    with pytest.raises(InputError, match="ref-t is needed"):
        load("integrator = sd")
    with pytest.raises(InputError, match="no settings"):
        load("; nothing")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (("run.namd", "a.top", None), r"\.mdp"),
        (("run.mdp", "a.top", None), "-c conf.gro"),
        (("run.mdp", "a.top", "a.gro"), "cannot be read"),
    ],
)
def test_wrong_files(files, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load_deck(*(name and tmp_path / name for name in files))

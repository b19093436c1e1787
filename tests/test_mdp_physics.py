"""The mdp keywords for groups, restraints, fields, Ewald sums and multiple time steps."""

import numpy as np
import pytest

from gromacs_files import WATER_COORDINATES, WATER_TOPOLOGY, write
from jostle import load_deck
from jostle.formats.ndx import read_ndx
from jostle.jobs.description import describe_stage
from jostle.model.dynamics import MultipleTimeSteps
from jostle.model.errors import InputError
from jostle.model.nonbonded import DispersionPME, Ewald
from shared_data import unpack

INDEX = "\ufeff[ First ]\r\n1\t2\r\n\r\n 3 ; Å\r\n[Oxygens only]\n4 1 1\n[ first ]\n6\n[ None ]\n"
RESTRAINED = WATER_TOPOLOGY.replace(
    "#ifdef", "[ position_restraints ]\n1 1 10 20 0\n2 2 6 -0.2 30\n#ifdef"
)
LARGER = WATER_COORDINATES.replace("3.00000   4.00000   5.0", "6.00000   4.00000  10.0")


@pytest.fixture
def load(tmp_path):
    """Load two waters under an mdp whose lines are separated by bars."""

    def deck(mdp, topology=WATER_TOPOLOGY, reference=None, index=None, **options):
        return load_deck(
            write(tmp_path, "run.mdp", mdp.replace("|", "\n")),
            write(tmp_path, "topol.top", topology),
            write(tmp_path, "conf.gro", WATER_COORDINATES),
            reference=reference and write(tmp_path, "reference.gro", reference),
            index=index and write(tmp_path, "index.ndx", index),
            **options,
        )

    return deck


def test_dispersion_mesh(load):
    mdp = "vdwtype = pme | ewald-rtol-lj = 1e-4 | lj_pme_comb_rule = lorentz-berthelot"
    assert load(f"{mdp} | pme-order = 5 | fourier-nz = 48").nonbonded.lennard_jones.mesh == (
        DispersionPME(tolerance=1e-4, grid=(0, 0, 48), order=5, mixing="lorentz-berthelot")
    )


def test_ewald_modes(load):
    coulomb = load("coulombtype = Ewald | fourierspacing = 0.6 | fourier-ny = 9").nonbonded.coulomb
    assert coulomb == Ewald(1.0, modes=(6, 9, 10), background_pressure=False)


def test_multiple_time_steps(load):
    assert load("mts = yes | coulombtype = PME").dynamics.multiple_steps == MultipleTimeSteps(2)
    deck = load("mts = yes | mts-level2-factor = 4 | mts-level2-forces = Nonbonded pair")
    expected = MultipleTimeSteps(
        4,
        short_range=4,
        slow_terms=(
            "pair_14",
            "pair_nonbonded",
        ),
    )
    assert deck.dynamics.multiple_steps == expected
    assert describe_stage(deck)["multiple steps slow terms"] == "pair_14 and pair_nonbonded"


def test_electric_fields(load):
    along_x, along_z = load(
        "electric-field-x = 0.5 0 0 0 | electric-field-z = -2 150 5 1.5"
    ).system.forces
    assert (along_x.strength.tolist(), along_x.pulse_width) == ([0.5, 0, 0], None)
    assert (along_z.strength.tolist(), along_z.counted) == ([0, 0, -2], False)
    assert (along_z.angular_frequency, along_z.peak_time, along_z.pulse_width) == (150, 5, 1.5)


def test_all_bonds(load):
    topology = WATER_TOPOLOGY.replace("HW", "DW").replace("1 3 1 0.1", "1 3 2 0.2")
    system = load("constraints = all-bonds | define = -DFLEXIBLE", topology).system
    assert (system.constraints.parameters.tolist(), system.bonded) == ([[0.1], [0.2]] * 2, {})


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("FIRST", {"First": [0, 1, 2], "rest": [3, 4, 5]}),
        ("None Oxygens", {"None": [], "Oxygens": [0, 3], "rest": [1, 2, 4, 5]}),
        ("System", {}),
        ("Water", {}),
    ],
)
def test_energy_groups(load, names, expected):
    groups = load(f"energygrps = {names}", index=INDEX).system.energy_groups
    assert {name: atoms.tolist() for name, atoms in groups.items()} == expected


@pytest.mark.parametrize(
    ("name", "atoms"),
    [
        ("Protein", [0, 1, 2]),
        ("protein-h", [0, 2]),
        ("C-alpha", [0]),
        ("SideChain", [1, 2]),
        ("non-Protein", [3, 4, 5]),
        ("Ion", [3]),
        ("Other", [4]),
        ("GLUC", [4]),
        ("SOL", [5]),
        ("Water_and_ions", [3, 5]),
    ],
)
def test_built_in_groups(load, name, atoms):
    labels = ["NALA CA", "NALA 1HB", "HISH CB", "CA CA", "GLUC C", "HOH O"]
    lines = "".join(f"{n} C {n} {label} {n}\n" for n, label in enumerate(labels, 1))
    head = WATER_TOPOLOGY.partition("[ atoms ]")[0]
    deck = load(f"energygrps = {name}", f"{head}[ atoms ]\n{lines}[ molecules ]\nSOL 1")
    assert next(iter(deck.system.energy_groups.values())).tolist() == atoms


def test_frozen_atoms(load):
    fixed = load("freezegrps = None First | freezedim = N N N y Y yes", index=INDEX).system.fixed
    assert (fixed.atoms.tolist(), fixed.interact, fixed.holding_virial) == ([0, 1, 2], True, False)
    assert load("freezegrps = SOL | freezedim = N N N").system.fixed is None


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("1 2", 1, "name in brackets"),
        ("[ A ]\n1\n[ ]", 3, "name in brackets"),
        ("[ A ]\n1 2.5", 2, "whole number"),
        ("[ A ]\n1 7", 2, "no atom 7"),
        ("[ A ]\n0", 2, "no atom 0"),
        ("; nothing", None, "no groups"),
    ],
)
def test_faulty_index_files(tmp_path, text, line, message):
    with pytest.raises(InputError, match=message) as caught:
        read_ndx(write(tmp_path, "index.ndx", text), 6)
    assert caught.value.line == line


def test_restraints_default_to_the_start(load):
    deck = load("nsteps = 0", RESTRAINED)
    harmonic, flat = deck.system.forces
    assert (harmonic.atoms.tolist(), harmonic.stiffness.tolist()) == ([0, 3], [[10, 20, 0]] * 2)
    assert (flat.stiffness.tolist(), flat.radius.tolist()) == ([[0, 30, 30]] * 2, [-0.2] * 2)
    assert np.array_equal(flat.reference, deck.system.positions[[1, 4]])
    assert "-r" in deck.notes[0]


@pytest.mark.parametrize(
    ("scaling", "following", "first"),
    [
        ("no", "none", [0.1, 0.2, 0.3]),
        ("all", "all", [0.05, 0.2, 0.15]),
        ("com", "centre", [0.1 - (0.6 + 0.1 / 17) / 2, 0.2, 0.3 - 0.8 / 2]),
    ],
)
def test_the_reference_is_scaled_from_its_own_box(load, scaling, following, first):
    restraints = load(f"refcoord-scaling = {scaling}", RESTRAINED, LARGER).system.forces[0]
    assert restraints.follow_box == following
    assert restraints.reference[0] == pytest.approx(first)


def test_a_reference_that_is_too_short(load):
    lines = WATER_COORDINATES.splitlines()
    with pytest.raises(InputError, match="Atom 5 is restrained"):
        load("nsteps = 0", RESTRAINED, "\n".join(["", "3", *lines[2:5], lines[-1]]))


@pytest.mark.parametrize(
    "mdp",
    [
        "integrator = bd",
        "tcoupl = V-rescale | tc-grps = Protein non-Protein",
        "pcoupl = MTTK",
        "comm-grps = A B",
        "deform = 0 0 1 0 0 0",
        "nstxout-compressed = 5 | compressed-x-grps = Protein",
        "freezegrps = SOL | freezedim = N N Y",
    ],
)
def test_a_single_point_needs_no_dynamics(load, mdp):
    with pytest.raises(InputError) as caught:
        load(mdp)
    deck = load(f"{mdp} | rvdw = 0.9 | continuation = yes", single_point=True)
    assert (deck.nonbonded.lennard_jones.cutoff, deck.dynamics.constrain_start) == (0.9, False)
    assert caught.value.cause in deck.notes[0]


@pytest.mark.parametrize("mdp", ["pull = yes", "free-energy = expanded", "constraints = h-angles"])
def test_a_single_point_refuses_what_changes_the_energy(load, mdp):
    with pytest.raises(InputError, match="not supported"):
        load(mdp, single_point=True)


@pytest.fixture
def load_amber(tmp_path):
    folder = unpack("cases/amber_trpzip2_octahedron", tmp_path)
    files = next(folder.glob("*.parm7")), next(folder.glob("*.rst7"))
    return lambda mdp: load_deck(write(tmp_path, "run.mdp", mdp.replace("|", "\n")), *files)


def test_constraints_on_another_program_s_topology(load_amber):
    flexible = load_amber("define = -DFLEXIBLE").system
    waters = np.count_nonzero(flexible.labels.residue_names == "WAT") // 3
    bonds = flexible.bonded["bond"].atoms
    solute = bonds[flexible.labels.residue_names[bonds[:, 0]] != "WAT"]
    to_hydrogen = np.count_nonzero((flexible.masses[solute] < 2).any(axis=1))
    assert len(flexible.rigid_waters) == len(flexible.constraints) == 0
    for choice, count in {"none": 0, "h-bonds": to_hydrogen, "all-bonds": len(solute)}.items():
        deck = load_amber(f"constraints = {choice}")
        assert (len(deck.system.rigid_waters), len(deck.system.constraints)) == (waters, count)
        assert "water is rigid" in deck.notes[0]
    with pytest.raises(InputError, match="-DPOSRES can do nothing"):
        load_amber("define = -DPOSRES")

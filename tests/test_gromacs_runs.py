"""Decks against a live run of double-precision GROMACS, term by term and force by force."""

import numpy as np
import pytest

from coordinate_files import write_gro
from gromacs_files import write
from gromacs_runs import TERMS, gmx, needs_gromacs, run_gromacs, write_mdp
from jostle import load_deck
from jostle.decks.gromacs.groups import Groups
from jostle.decks.gromacs.options import Options
from jostle.formats.ndx import read_ndx
from jostle.model.box import Box
from reference import relative_error
from shared_data import unpack

pytestmark = needs_gromacs

# A coarse-grained chain of eight beads, with every function, and sites of every kind, one of
# them on another. virtual_sites1 is left out: in GROMACS 2022 it erases its parent's own force.
FORCE_FIELD = """\
#define soft 0.36 1250
[ defaults ]
1 1 yes 0.5 0.8
[ atomtypes ]
P 72 0 A 2e-3 2e-6
Q 45 0 A 1e-3 1e-6
V  0 0 V 1e-6 1e-12
[ nonbond_params ]
P Q 1 3e-3 4e-6
[ bondtypes ]
P Q 2 0.33 9000
"""
CHAIN = """\
[ atoms ]
{atoms}
[ bonds ]
1 2 1 soft
2 3 2
3 4 3 0.34 40 6
4 5 5
5 6 1 soft
6 7 1 soft
7 8 1 soft
4 5 6 0.36 500*0.5
1 8 10 0.2 0.3 0.4 50
2 8 10 0.1 0.2 9 50
3 8 10 5 6 7 2
8 9 6 soft
[ pairs ]
1 4 1
2 5 2 0.5 0.3 -0.4 1e-3 1e-6
[ pairs_nb ]
3 6 1 0.3 0.4 1e-3 1e-6
[ angles ]
1 2 3 2 120 25
2 3 4 10 130 25
3 4 5 1 100 25
4 5 6 5 100 25 0.5 30
[ dihedrals ]
1 2 3 4 1 30 5 2
2 3 4 5 2 20 5
3 4 5 6 10 70 5
4 5 6 7 11 2 2.4 -2.9 0.4 1 0.3
5 6 7 8 5 1 2 3 4
5 6 7 8 4 180 3 2
[ dihedral_restraints ]
1 3 5 7 1 -170 10 30
[ virtual_sites2 ]
9 3 5 1 0.1
10 1 2 1 0.3
11 2 3 2 0.1
[ virtual_sites3 ]
12 1 2 3 1 0.2 0.3
13 2 3 4 2 0.4 -0.1
14 3 4 5 3 110 0.1
15 4 12 6 4 0.2 0.3 1.5
[ virtual_sites4 ]
16 5 6 7 8 2 0.9 1.1 0.1
[ virtual_sitesn ]
17 1 1 2 4
18 2 5 6 7
19 3 6 1 7 2 8 4
[ exclusions ]
{exclusions}
""".format(
    atoms="\n".join(
        f"{n} {'PQ'[n % 2] if n < 9 else 'V'} 1 RES X {n} {0.2 * (-1) ** n * (n < 19)}"
        for n in range(1, 20)
    ),
    exclusions="\n".join(" ".join(map(str, [n, *range(1, n)])) for n in range(9, 20)),
)
# Only one molecule is restrained: GROMACS 2022 takes the restraints' centre from the first copy.
BEADS = f"""\
{FORCE_FIELD}
[ moleculetype ]
FREE 2
{CHAIN}
[ moleculetype ]
HELD 2
{CHAIN}
#ifdef POSRES
[ position_restraints ]
1 1 100 200 0
2 1 50 50 50
3 2 1 0.05 300
4 2 6 0.05 300
5 2 5 -0.9 30
6 2 8 -0.9 30
#endif
[ system ]
Beads
[ molecules ]
HELD 1
FREE 3
[ intermolecular_interactions ]
[ bonds ]
1 20 6 1.0 20
[ angles ]
1 20 40 1 90 20
"""
# GROMACS interpolates 1-4 pairs from a table, which costs it the eighth digit.
TOLERANCE = 1e-7
FIELD = "coulombtype = reaction-field | epsilon-r = 2.5"
PME = "coulombtype = PME | fourierspacing = 0.2"


@pytest.fixture
def beads(tmp_path):
    """Write four helices, one of them across the box's edge, and a reference in another box."""
    random = np.random.default_rng(1)
    steps = np.arange(19).clip(max=7)
    helix = np.column_stack([0.2 * np.cos(1.5 * steps), 0.2 * np.sin(1.5 * steps), 0.1 * steps])
    starts = np.array([(0.1, 0.1, 2.2), (1, 0.4, 1.9), (1.2, 1.3, 1.2), (2, 1.8, 0.6)])
    positions = (starts[:, None] + helix).reshape(-1, 3) + random.normal(0, 0.02, (76, 3))
    write_gro(tmp_path / "conf.gro", title="", positions=positions, box=Box([3, 3.1, 3.2]))
    moved = positions + random.normal(0, 0.1, positions.shape)
    write_gro(tmp_path / "reference.gro", title="", positions=moved, box=Box([3.1, 3.3, 3.1]))
    write(tmp_path, "topol.top", BEADS)
    write(tmp_path, "index.ndx", "[ A ]\n1 2 3 4 5 12\n[ B ]\n6 7 20 21 22 23 24 25 26 27\n")
    return tmp_path


@pytest.fixture
def peptide(tmp_path):
    """Write the first 37 residues of lysozyme, and return a function that runs pdb2gmx on them."""
    lines = next(unpack("cases/gmx_lysozyme_charmm27", tmp_path).glob("*.gro")).read_text()
    atoms = [line for line in lines.splitlines()[2:1000] if int(line[:5]) <= 37]
    write(tmp_path, "peptide.gro", "\n".join(["", str(len(atoms)), *atoms, "6 6 6\n"]))

    def build(force_field, sites):
        options = ["-ff", force_field, "-vsite", sites, "-water", "spc", "-ignh", "-missing"]
        gmx(tmp_path, "pdb2gmx", "-f", "peptide.gro", *options)
        return tmp_path

    return build


def load(folder, **files):
    return load_deck(
        folder / "run.mdp", folder / "topol.top", folder / "conf.gro", max_warnings=9, **files
    )


def compare(simulate, folder, mdp, **files):
    """Check the first step. Return the simulation, and GROMACS's results."""
    write_mdp(folder, mdp)
    flags = {"reference": "-r", "index": "-n"}
    expected = run_gromacs(folder, *(word for k, v in files.items() for word in (flags[k], v)))
    deck = load(folder, **{role: folder / name for role, name in files.items()})
    simulation = simulate(deck.system, deck.nonbonded, deck.dynamics, precision="double")
    energies = simulation.energies()
    for theirs, ours in TERMS.items():
        total = sum(expected.energies.get(name, 0) for name in theirs.split("+"))
        found = sum(energies.terms.get(name, 0) for name in ours)
        assert found == pytest.approx(total, rel=1e-8, abs=1e-8), theirs
    assert energies.potential == pytest.approx(expected.energies["Potential"], rel=TOLERANCE)
    assert relative_error(simulation.forces(), expected.forces) < TOLERANCE
    if not len(deck.system.constraints):
        # GROMACS gives position restraints only the diagonal of their virial.
        part = np.diagonal if "reference" in files else np.asarray
        assert relative_error(part(energies.virial), part(expected.virial)) < TOLERANCE
    return simulation, expected


@pytest.mark.parametrize(
    "mdp",
    [
        "coulombtype = Ewald | fourierspacing = 0.6",
        f"{PME} | vdwtype = PME | ewald-rtol-lj = 0.01",
    ],
)
def test_every_function_and_site(simulate, beads, mdp):
    compare(simulate, beads, mdp)


@pytest.mark.parametrize("scaling", ["no", "all", "com"])
def test_position_restraints(simulate, beads, scaling):
    mdp = f"{FIELD} | define = -DPOSRES | refcoord-scaling = {scaling}"
    compare(simulate, beads, mdp, reference="reference.gro")


def test_energy_groups(simulate, beads):
    write(beads, "topol.top", BEADS.replace("3 6 1 0.3 0.4 1e-3 1e-6", ""))
    simulation, expected = compare(simulate, beads, f"{PME} | energygrps = A B", index="index.ndx")
    interactions = simulation.energies().interactions
    assert len(interactions) == 6
    for (one, other), terms in interactions.items():
        found = [terms["coulomb_short_range"], terms["lj_short_range"]]
        values = [expected.energies[f"{name}:{one}-{other}"] for name in ("Coul-SR", "LJ-SR")]
        assert found == pytest.approx(values, rel=TOLERANCE), (one, other)
    # GROMACS 2022 files the 1-4 pairs of the later groups wrongly.
    found = [interactions["A", "A"][name] for name in ("coulomb_14", "lj_14")]
    values = [expected.energies[f"{name}:A-A"] for name in ("Coul-14", "LJ-14")]
    assert found == pytest.approx(values, rel=TOLERANCE)


@pytest.mark.parametrize(
    "mdp",
    [
        f"{FIELD} | electric-field-x = 2 30 0 0 | electric-field-z = -3 50 0.1 0.05 | tinit = 0.04"
        " | freezegrps = A B | freezedim = Y Y Y N N N",
        f"{PME} | mts = yes | mts-level2-forces = longrange-nonbonded pair dihedral",
        f"{FIELD} | mts = yes | mts-level2-forces = nonbonded angle",
    ],
)
def test_twenty_steps(simulate, beads, mdp):
    every = " | ".join(
        f"nst{name} = 2" for name in ("list", "calcenergy", "energy", "fout", "xout")
    )
    mdp = f"{mdp} | {every} | dt = 0.005 | nsteps = 20"
    simulation, expected = compare(simulate, beads, mdp, index="index.ndx")
    simulation.run(20)
    assert (
        np.abs(simulation.box.nearest_image(simulation.positions - expected.positions)).max() < 1e-8
    )


@pytest.mark.parametrize(
    ("force_field", "sites", "constraints"),
    [("gromos54a7", "none", "none"), ("amber99sb-ildn", "hydrogens", "all-bonds")],
)
def test_pdb2gmx(simulate, peptide, force_field, sites, constraints):
    compare(simulate, peptide(force_field, sites), f"{FIELD} | constraints = {constraints}")


def test_built_in_groups(peptide):
    folder = peptide("charmm27", "hydrogens")
    gmx(folder, "solvate", "-cp", "conf.gro", "-o", "conf.gro", "-p", "topol.top", "-maxsol", 20)
    write_mdp(folder)
    gmx(folder, "grompp", "-f", "run.mdp", "-maxwarn", 9)
    gmx(
        folder,
        "genion",
        "-o",
        "conf.gro",
        "-p",
        "topol.top",
        "-np",
        1,
        "-nn",
        1,
        "-rmin",
        0,
        answers="SOL\n",
    )
    gmx(folder, "make_ndx", "-f", "conf.gro", answers="q\n")
    system = load(folder).system
    groups = Groups(system, None, folder, is_top=True)
    expected = read_ndx(folder / "index.ndx", len(system))
    assert len(expected) > 15
    for name, atoms in expected:
        options = Options(write(folder, "group.mdp", f"energygrps = {name}"))
        assert groups.named_by(options, "energygrps")[name].tolist() == sorted(atoms), name

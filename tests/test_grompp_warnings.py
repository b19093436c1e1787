"""Input on which grompp stops is refused, by `run` and by `check`, unless --maxwarn allows it."""

import os
import shutil
import subprocess

import pytest

from ethanol_files import ATOM_LINES, RESTRAINED, TOPOLOGY, DeckWriter, format_gro
from gromacs_files import write
from jostle import InputError, load_deck, read_system
from jostle.cli import main
from jostle.decks import check_deck

BAROSTAT = "pcoupl = C-rescale | tau-p = 2 | ref-p = 1 | compressibility = 4.5e-5"
PARRINELLO = f"{BAROSTAT} | pcoupl = Parrinello-Rahman"
SEMI = f"{BAROSTAT} | pcoupltype = semiisotropic | ref-p = 1 1 | compressibility"
TWO_GROUPS = "tc-grps = Water non-Water | tau-t = 1 1 | ref-t = 300"
ANNEALING = "annealing = single | annealing-npoints = 2 | annealing-temp = 9 99 | annealing-time"
COUPLED = (
    "integrator = sd | free-energy = yes | couple-moltype = ethanol | sc-alpha = 0.5 | "
    "nstdhdl = 100 | couple-lambda1"
)
VECTORS = f"{COUPLED} = none | coul-lambdas = 0 1 | vdw-lambdas = 0 1"
ALONG_Z = RESTRAINED.replace("1 1 10 10 10", "1 1 0 0 10")


def insert_before(section, text):
    return TOPOLOGY.replace(f"[ {section} ]", f"{text}\n[ {section} ]", 1)


# The mdp and the topology that grompp stops on, the nearest mdp that it accepts, and the message.
# Without an accepted mdp, the unchanged topology takes its place.
CASES = {
    "macro": ("define = -DPOSRE", TOPOLOGY, "", "never uses .* POSRE"),
    "macro in a skipped branch": (
        "define = -DB",
        insert_before("pairs", "#ifdef A\n#ifdef B\n#endif\n#endif"),
        "define = -DA -DB",
        "never uses .* B",
    ),
    # 2π√(μ/k) is 0.01456 ps for O-H, with μ = 2.486 u and k = 462750 kJ/mol/nm².
    "timestep": (
        "constraints = none | dt = 0.003",
        TOPOLOGY,
        "constraints = none | dt = 0.0029",
        r"atom 8 .* atom 9 .* period of 0.015 ps",
    ),
    "fixed reference": (BAROSTAT, RESTRAINED, f"{BAROSTAT} | refcoord-scaling = com", "refcoord"),
    "fixed reference along z": (f"{SEMI} = 0 1e-5", ALONG_Z, f"{SEMI} = 1e-5 0", "refcoord"),
    "Nose-Hoover interval": (
        "tcoupl = nose-hoover | nsttcouple = 13",
        TOPOLOGY,
        "tcoupl = nose-hoover | nsttcouple = 12",
        "tau-t = 0.5 ps .* 0.52 ps",
    ),
    "C-rescale interval": (
        f"{BAROSTAT} | nstpcouple = 41",
        TOPOLOGY,
        f"{BAROSTAT} | nstpcouple = 39",
        "tau-p = 2 ps .* 25 times",
    ),
    "Parrinello-Rahman interval": (
        f"{PARRINELLO} | nstpcouple = 6",
        TOPOLOGY,
        f"{PARRINELLO} | nstpcouple = 4",
        "200 times",
    ),
    "resonance": (
        f"{PARRINELLO} | tcoupl = nose-hoover | tau-t = 1.1",
        TOPOLOGY,
        f"{PARRINELLO} | tcoupl = nose-hoover | tau-t = 1",
        "resonate",
    ),
    "two temperatures": (
        f"{BAROSTAT} | {TWO_GROUPS} 310",
        TOPOLOGY,
        f"{BAROSTAT} | {TWO_GROUPS} 300",
        "one temperature",
    ),
    "continuation": ("gen-vel = yes | continuation = yes", TOPOLOGY, "gen-vel = yes", "discards"),
    "comm-grps": ("comm-grps = Water", TOPOLOGY, "comm-grps = Water non-Water", "omits 11 atoms"),
    "annealing": (f"{ANNEALING} = 1 2", TOPOLOGY, f"{ANNEALING} = 1 2 | tinit = 1", "after tinit"),
    "rlist": (
        "verlet-buffer-tolerance = -1 | rlist = 0.8",
        TOPOLOGY,
        "verlet-buffer-tolerance = -1 | rlist = 1",
        "no buffer",
    ),
    "switch": (
        "vdw-modifier = potential-switch",
        TOPOLOGY,
        "vdw-modifier = force-switch",
        "rvdw-switch = 0",
    ),
    "no reaction field": (
        "coulombtype = reaction-field | epsilon-rf = 1",
        TOPOLOGY,
        "coulombtype = reaction-field | epsilon-rf = 78",
        "equals epsilon-r",
    ),
    "ignored dielectric": (
        "coulombtype = reaction-field-zero | epsilon-rf = 78",
        TOPOLOGY,
        "coulombtype = reaction-field-zero",
        "ignores epsilon-rf = 78",
    ),
    "equal end states": (
        f"{COUPLED} = vdw-q | init-lambda = 0",
        TOPOLOGY,
        f"{COUPLED} = none | init-lambda = 0",
        "both vdw-q",
    ),
    "init-lambda": (
        f"{VECTORS} | init-lambda = 1",
        TOPOLOGY,
        f"{VECTORS} | init-lambda-state = 1",
        "Use init-lambda-state",
    ),
    "light atoms": ("mass-repartition-factor = 40", TOPOLOGY, "", "cannot raise"),
    "atom type": ("", insert_before("bondtypes", "CT 6 12 0 A 0.36 0.3"), None, "replace differ"),
    "bond type": ("", insert_before("angletypes", "CT CT 1 0.15 2e5"), None, "replace differ"),
    "dihedral term": (
        "",
        insert_before("moleculetype", "CT CT CT CT 9 0 1 3\nCT CT CT CT 9 0 1 3"),
        None,
        "count twice",
    ),
}


@pytest.fixture
def write_deck(tmp_path):
    return DeckWriter(tmp_path)


@pytest.mark.parametrize("name", CASES)
def test_a_warning_stops_unless_it_is_allowed(write_deck, caplog, name):
    mdp, topology, accepted_mdp, message = CASES[name]
    paths = write_deck(mdp, topology)
    with pytest.raises(InputError, match=f"(?s){message}.*--maxwarn 1") as caught:
        load_deck(*paths)
    assert list(map(str, check_deck(*paths).errors)) == [str(caught.value)]
    load_deck(*paths, max_warnings=1)
    assert caught.value.cause in caplog.text
    load_deck(*(write_deck() if accepted_mdp is None else write_deck(accepted_mdp, topology)))


def run_grompp(directory):
    command = ["gmx", "-quiet", "grompp", "-f", "run.mdp", "-r", "conf.gro"]
    environment = os.environ | {"GMX_MAXBACKUP": "-1"}
    return subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)


STRETCHED = format_gro([ATOM_LINES[0].replace("   0.790", "   1.800"), *ATOM_LINES[1:]])
# The mdp, the topology and the coordinates of decks that resemble the refused ones.
ACCEPTED_DECKS = {
    "macro in a comment": ("define = -DK=10", insert_before("pairs", "; 1 1 K K K"), None),
    "bond type in more digits": (
        "",
        insert_before("angletypes", "CT CT 1 0.152900001 224262.400001"),
        None,
    ),
    "pair in more digits": (
        "",
        insert_before("bondtypes", "[ nonbond_params ]\nCT OW 1 .3 .5\nOW CT 1 .300000001 .5"),
        None,
    ),
    "hybrid-36 residue number": ("", TOPOLOGY.replace("1 CT 1 NA", "1 CT A001 NA"), None),
    "stretched bond": ("integrator = steep | coulombtype = Reaction-Field", TOPOLOGY, STRETCHED),
}


@pytest.mark.parametrize("name", ACCEPTED_DECKS)
def test_what_grompp_accepts_is_accepted(write_deck, tmp_path, name):
    assert check_deck(*write_deck(*ACCEPTED_DECKS[name])).errors == []
    if shutil.which("gmx"):
        assert run_grompp(tmp_path).returncode == 0


@pytest.mark.skipif(not shutil.which("gmx"), reason="needs GROMACS 2026's gmx")
@pytest.mark.parametrize("name", CASES)
def test_grompp_has_the_same_thresholds(write_deck, tmp_path, name):
    mdp, topology, accepted_mdp, _ = CASES[name]
    write_deck() if accepted_mdp is None else write_deck(accepted_mdp, topology)
    accepted = run_grompp(tmp_path)
    if "2026" not in subprocess.getoutput("gmx -quiet --version"):
        pytest.skip("older versions have other thresholds")
    assert accepted.returncode == 0, accepted.stderr
    write_deck(mdp, topology)
    assert run_grompp(tmp_path).returncode != 0


def test_warnings_are_counted_together(write_deck, capsys):
    mdp, topology, coordinates = write_deck("define = -DA -DB | comm-grps = Water")
    arguments = ["check", str(mdp), "-p", str(topology), "-c", str(coordinates), "--maxwarn"]
    for max_warnings, expected_status in (("1", 2), ("2", 0)):
        with pytest.raises(SystemExit) as caught:
            main([*arguments, max_warnings])
        output = capsys.readouterr().out
        assert caught.value.code == expected_status
        assert "macros: A, B" in output and "omits 11 atoms" in output


def test_check_refuses_a_run_with_no_end(write_deck):
    assert "no end" in str(*check_deck(*write_deck("nsteps = -1")).errors)
    assert check_deck(*write_deck("nsteps = -1 | integrator = steep")).would_run


@pytest.mark.parametrize("setting", ["dt = 1e308", "rvdw = 1e-320", "ref-t = 1e308"])
def test_check_refuses_a_number_that_would_overflow(write_deck, setting):
    review = check_deck(*write_deck(setting))
    assert any("in magnitude" in keyword.reason for keyword in review.keywords)


def test_a_single_point_stops_only_on_what_changes_its_energy(write_deck):
    deck = load_deck(*write_deck("constraints = none | dt = 0.01"), single_point=True)
    assert any("would stop a run" in note and "period" in note for note in deck.notes)
    with pytest.raises(InputError, match="POSRE"):
        load_deck(*write_deck("define = -DPOSRE"), single_point=True)


def test_a_reference_of_other_atoms(write_deck, tmp_path):
    paths = write_deck("", RESTRAINED)
    reference = write(tmp_path, "short.gro", format_gro(ATOM_LINES[-3:]))
    for read in (lambda **k: load_deck(*paths, **k), lambda **k: read_system(*paths[1:], **k)):
        with pytest.raises(InputError, match=r"short\.gro: .* has 3 atoms, but the system has 17"):
            read(reference=reference)
    system = read_system(*paths[1:], reference=reference, max_warnings=1)
    assert system.forces[0].reference.tolist() == [list(map(float, ATOM_LINES[-3].split()[3:6]))]


def test_a_molecule_that_is_broken_by_a_wrong_box(write_deck):
    lines = [ATOM_LINES[0].replace("   0.790", "   2.900"), *ATOM_LINES[1:]]
    load_deck(*write_deck(coordinates=format_gro(lines)))
    with pytest.raises(InputError, match=r"conf\.gro: The bond .* beyond the cutoff of 0.9 nm"):
        load_deck(*write_deck(coordinates=format_gro(lines, "5 5 5")))


@pytest.mark.parametrize(
    ("mdp", "topology", "box_line", "message"),
    [
        ("rvdw = 30 | rcoulomb = 30", TOPOLOGY, "3 3 3", "too small for the cutoff"),
        ("coulombtype = Ewald | fourierspacing = 0.005", TOPOLOGY, "3 3 3", "modes"),
        ("coulombtype = PME | fourierspacing = 0.001", TOPOLOGY, "3 3 3", "too many points"),
        ("", insert_before("pairs", "[ constraints ]\n1 2 1 0.2"), "3 3 3", "constrained to both"),
    ],
)
def test_check_finds_what_only_the_setup_refuses(
    write_deck, simulate, mdp, topology, box_line, message
):
    paths = write_deck(mdp, topology, format_gro(box_line=box_line))
    deck = load_deck(*paths)
    with pytest.raises(InputError, match=message) as caught:
        simulate(deck.system, deck.nonbonded, deck.dynamics)
    assert list(map(str, check_deck(*paths).errors)) == [str(caught.value)]

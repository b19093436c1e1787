"""`jostle check`."""

import json
import random

import pytest

from gromacs_files import WATER_COORDINATES, WATER_TOPOLOGY, write
from jostle.cli import main
from jostle.decks import check_deck, load_deck
from jostle.model.errors import InputError

SOUND = """\
title       = Water
nsteps      = 10
define      =
tcoupl      = V-rescale
tc_grps     = SOL
tau_t       = 1
ref_t       = 300
tau-p       = 2
lincs_iter  = 1
energygrps  = Water
"""
# Each line that ends in a semicolon is at fault.
FAULTY = """\
nstesp          = 5 ;
dt              = 0,002 ;
DT              = 0.002 ;
tcoupl          = andersen ;
tau-t           = 1
pcoupl          = C-rescale
ref-p           = one ;
compressibility = -1 ;
comm-mode       = Angular ;
coulombtype     = PME
epsilon-surface = 1 ;
ewald-geometry  = 3dc ;
pull            = yes ;
pull-ncoords    = 1
free-energy     = expanded ;
constraints     = h-angles ;
nstxout         = -1 ;
nstvout         = -1 ;
"""


@pytest.fixture
def files(tmp_path):
    def written(mdp, topology=WATER_TOPOLOGY):
        contents = {"run.mdp": mdp, "topol.top": topology, "conf.gro": WATER_COORDINATES}
        return [write(tmp_path, name, text) for name, text in contents.items()]

    return written


@pytest.fixture
def check(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as caught:
            main(["check", *map(str, arguments)])
        return caught.value.code, capsys.readouterr().out

    return run


def lines_with(status, review):
    return [keyword.line for keyword in review.keywords if keyword.status == status]


@pytest.mark.parametrize("count", [1, 3])
def test_a_sound_deck(files, count):
    paths = files(SOUND)
    review = check_deck(*paths[:count])
    assert review.would_run
    assert lines_with("ignored", review) == [1, 3, 8, 9]
    assert review.keywords == load_deck(*paths).keywords


@pytest.mark.parametrize("count", [1, 3])
def test_every_fault_is_listed(files, count):
    review = check_deck(*files(FAULTY)[:count])
    expected = [n for n, line in enumerate(FAULTY.splitlines(), 1) if line.endswith(";")]
    assert (lines_with("unsupported", review), review.errors) == (expected, [])
    assert "Did you mean nsteps?" in review.keywords[0].reason


def test_groups_need_the_topology(files):
    paths = files(SOUND.replace("SOL", "A").replace("= Water\n", "= B\n") + "comm-grps = C")
    assert check_deck(paths[0]).would_run
    assert lines_with("unsupported", check_deck(*paths)) == [5, 10, 11]


def test_faults_that_have_no_line_in_the_mdp(files):
    review = check_deck(*files("integrator = sd\npull = yes", WATER_TOPOLOGY + "[ bonsd ]"))
    assert [error.file.name for error in review.errors] == ["run.mdp", "run.mdp", "topol.top"]
    assert "ref-t is needed" in review.errors[0].cause
    assert lines_with("unsupported", review) == [2]


def test_the_command(files, check):
    mdp, topology, coordinates = files(SOUND)
    status, text = check(mdp, "-p", topology, "-c", coordinates)
    assert (status, "Unsupported" in text) == (0, False)
    assert "lincs_iter\n    It only tunes GROMACS." in text
    status, text = check(files(FAULTY)[0])
    assert status == 2
    assert f"{mdp}:13: pull\n" in text


def test_json(files, check):
    mdp, topology, _ = files("pull = yes")
    status, text = check(mdp, "--json")
    (keyword,) = json.loads(text)["keywords"]
    assert "pulling" in keyword.pop("reason")
    expected = {"name": "pull", "status": "unsupported", "value": "yes", "line": 1}
    assert (status, keyword) == (2, expected | {"file": str(mdp)})
    status, text = check(mdp, "-p", topology, "--json")
    assert (status, json.loads(text)["would_run"]) == (2, False)
    assert "coordinates" in json.loads(text)["errors"][0]["cause"]


@pytest.mark.filterwarnings("error")
def test_a_check_fails_just_where_a_run_would(files, trials=80):
    chance = random.Random(2)
    lines = [
        *SOUND.splitlines()[:-1],
        *("integrator = md-vv", "pcoupl = C-rescale", "pcoupltype = surface-tension", "pbc = xyz"),
        *("ref-p = 1 1", "compressibility = 1 1", "annealing = periodic", "annealing-npoints = 2"),
        *("annealing-time = 0 1", "annealing-temp = 1 2", "comm-grps = SOL", "energygrps = SOL"),
    ]
    values = ["", "0", "-1", "1e308", "1e-320", "0 0", "1 2 3", "9" * 18, "no", "sd", "cg", "é"]
    outcomes = set()
    for _ in range(trials):
        changed = list(lines)
        for spot in chance.sample(range(len(lines)), 2):
            changed[spot] = f"{lines[spot].partition('=')[0]} = {chance.choice(values)}"
        paths = files("\n".join(changed))
        review = check_deck(*paths)
        outcomes.add(review.would_run)
        try:
            deck = load_deck(*paths)
        except InputError as error:
            error_lines = [each.line for each in review.errors]
            assert not review.would_run, changed
            assert error.line in [*lines_with("unsupported", review), *error_lines, None], changed
            assert error.file == paths[0]
        else:
            assert review.would_run == (deck.steps >= 0), (changed, review.errors)
    assert outcomes == {True, False}

"""One system divided among real MPI ranks."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import jostle
import ranks
from jostle.parallel.cuts import Cuts

SLOW = pytest.mark.slow
SCRIPT = Path(__file__).with_name("divided_runs.py")


def divided(count, device, *tasks, precision="double", threads=1, **options):
    if device == "cuda" and count not in (2, 4):
        pytest.skip("ranks that share a GPU take turns, so more are only slower")
    arguments = [SCRIPT, device, precision, threads, *tasks]
    done = ranks.launch(count, "-m", "mpi4py", *arguments, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def assert_same(differences, tolerance):
    assert {name: value for name, value in differences.items() if not value < tolerance} == {}


@pytest.mark.parametrize("count", [2, 3, 4, pytest.param(8, marks=SLOW)])
def test_ranks_equal_one_under_pressure_in_a_triclinic_cell(device, count):
    found = divided(count, device, "pressed:24")["pressed"]
    assert_same(found["start"], 1e-12)
    assert_same(found["end"], 1e-10)
    assert found["migrations"] > 1000


@SLOW
@pytest.mark.parametrize("count", [2, 4])
def test_ranks_equal_one_in_mixed_precision_with_threads(device, count):
    found = divided(count, device, "pressed:24", precision="mixed", threads=2)["pressed"]
    assert_same(found["start"], 2e-5)
    assert_same(found["end"], 2e-4)


@SLOW
@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_messages_can_go_straight_from_the_gpus_memory(device):
    assert_same(divided(2, device, "direct", "pressed:8")["pressed"]["end"], 1e-10)


@SLOW
@pytest.mark.parametrize("setup", ["crowded", "polarizable", "stars"])
def test_every_feature_follows_its_atoms(device, setup):
    found = divided(4, device, f"{setup}:40")[setup]
    assert_same(found["start"], 1e-12)
    assert_same(found["end"], 1e-10)
    assert found["migrations"] > 50


@pytest.mark.skipif(sys.platform != "linux", reason="ranks share memory only on Linux")
@pytest.mark.parametrize(
    ("setup", "count", "threads"), [("pruned", 3, 1), pytest.param("crowded", 2, 2, marks=SLOW)]
)
def test_ranks_do_the_pairs_of_one_that_lags(setup, count, threads):
    found = divided(count, "cpu", "lag", f"{setup}:24", threads=threads)[setup]
    assert_same(found["end"], 1e-10)
    assert sum(found["helped"][1:]) > 0
    assert setup != "pruned" or found["plan"]["prune_interval"] < found["plan"]["search_interval"]


def test_ranks_on_other_nodes_get_messages_but_no_help():
    found = divided(3, "cpu", "nodes:2", "lag", "pressed:8")["pressed"]
    assert_same(found["end"], 1e-10)
    assert found["helped"][1] == 0


def test_a_rank_may_have_no_atoms(device):
    assert_same(divided(4, device, "sparse:16")["sparse"]["end"], 1e-10)


def test_a_script_may_draw_at_random_and_write_from_one_rank(device, tmp_path):
    found = divided(2, device, f"script:{tmp_path}")["script"]
    assert_same(found["start"], 1e-12)
    assert_same(found["end"], 1e-10)
    assert found["frames"] == [[0, False], [3, False], [6, True]]
    assert found["saved"] == [6, 6]
    names = "order of the forces", "masses", "umbrella", "seed", "list interval"
    for message, name in zip(found["refusals"], names, strict=True):
        assert f"{name}, one has" in message


@SLOW
def test_ranks_replay_together_and_minimise(device):
    found = divided(2, device, "recover")["recover"]
    assert_same(found["end"], 1e-7)
    assert found["stray"] > 0
    assert found["step"] == 81


@SLOW
def test_drift_stays_within_the_limit_over_many_migrations():
    # In a run a quarter as long, chance alone takes one process near the limit.
    found = divided(4, "cpu", "drift:60000", precision="mixed", timeout=1200)["drift"]
    print(found)
    assert abs(found["drift"]) < 5e-5
    assert found["migrations"] > 100_000


@pytest.mark.parametrize("count", [2, 3, 7, 16])
def test_blocks_share_out_the_points_and_follow_the_load(count):
    points = np.random.default_rng(count).random((20_000, 3)) ** [1, 2, 1]
    cuts = Cuts(points, np.array([5.0, 6.0, 14.0]), count)
    assert np.ptp(np.bincount(cuts.owners(points))) <= 2
    costs = 1 + 3 * (points[:, 2] < 0.3)
    for _ in range(60):
        cuts.balance(np.bincount(cuts.owners(points), costs))
    owners = cuts.owners(points)
    loads = np.bincount(owners, costs)
    assert loads.max() < 1.03 * loads.mean()
    assert ((cuts.blocks[owners, 0] <= points) & (points < cuts.blocks[owners, 1])).all()
    imports = cuts.choose_importers(np.ones(3), np.zeros((1, 3)), 0.1)
    assert (imports ^ imports.T == ~np.eye(count, dtype=bool)).all()


def test_one_process_never_imports_mpi():
    program = (
        "import sys, jostle.cli.job, jostle.simulation; from jostle.backends.ranks import world\n"
        "assert world() is None and 'mpi4py' not in sys.modules"
    )
    source = str(Path(jostle.__file__).parents[1])
    subprocess.run([sys.executable, "-c", program], check=True, env={"PYTHONPATH": source})

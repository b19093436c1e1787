"""`jostle free-energy` refuses an incomplete or mixed set of windows, and joins runs in parts."""

import functools
import json
import re
import shutil
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from command_line import DECK, call, set_keywords
from free_energy_files import STATES, Wells, fep_window, ti_window, write_dhdl, write_lines
from jostle.analysis.consistency import find_conflicts, find_gaps
from jostle.analysis.files import read_calculation
from jostle.model.errors import InputError
from springs import write_springs

pytest.importorskip("pymbar")
LAMBDAS = np.arange(9) / 8


class OtherWells(Wells):
    """Another ligand, whose second well costs 10 kJ/mol more."""

    @staticmethod
    def energy(points, a, b):
        return Wells.energy(points, a, b) + 10 * b


@pytest.fixture
def jostle(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    return functools.partial(call, capfd, "free-energy")


def find_defects(*paths, temperature=None):
    try:
        calculation = read_calculation(paths, temperature)
    except InputError as error:
        return str(error)
    return "\n".join(map(str, find_conflicts(calculation) + find_gaps(calculation)))


def write_windows(directory, **options):
    directory.mkdir(exist_ok=True)
    return write_dhdl(directory, **{"count": 100} | options)


def split_file(path):
    lines = path.read_text().splitlines()
    return [x for x in lines if x[0] in "#@"], [x for x in lines if x[0] not in "#@"]


@pytest.mark.parametrize("neighbours", [99, 1, 0])
@pytest.mark.parametrize("removed", [[0], [0, 1], [5], [12], [10, 11, 12]])
def test_missing_windows_are_found(tmp_path, neighbours, removed):
    paths = write_windows(tmp_path, neighbours=neighbours, count=20)
    assert not find_defects(tmp_path)
    for index in removed:
        paths[index].unlink()
    assert re.search("No window samples|short of 0 or 1", find_defects(tmp_path))


@pytest.mark.parametrize(
    ("states", "message"), [(STATES[::3], r"State \d is"), (STATES[:5], "The last state is 4")]
)
def test_stale_windows_of_another_schedule_are_found(tmp_path, states, message):
    write_windows(tmp_path, neighbours=1)
    write_windows(tmp_path, states=states, neighbours=1)
    assert re.search(message, find_defects(tmp_path))


def test_repeats_are_pooled_but_not_copies_or_other_ligands(tmp_path):
    first, _, _ = (
        write_windows(tmp_path / name, wells=wells, count=200, states=STATES[8:])
        for name, wells in [("a", Wells(1)), ("b", Wells(2)), ("c", OtherWells(3))]
    )
    assert not find_defects(tmp_path / "a", tmp_path / "b")
    assert "different systems" in find_defects(tmp_path / "a", tmp_path / "c")
    header, rows = split_file(first[2])
    copy = write_lines(tmp_path / "copy.xvg", header, rows[:50])
    assert "same samples" in find_defects(tmp_path / "a", copy)


@pytest.mark.parametrize("seed", range(5))
def test_short_correlated_repeats_are_not_taken_for_other_ligands(tmp_path, seed):
    for index in range(3):
        write_windows(tmp_path / str(index), wells=Wells(10 * seed + index, memory=0.7), count=40)
    assert not find_defects(tmp_path)


def test_clashes_in_a_foreign_state_are_not_taken_for_another_ligand(tmp_path):
    class ClashingWells(Wells):
        def difference(self, points, state, other):
            clashes = np.exp(8 + 3 * points[0]) * (other[0] > state[0] == 0)
            return super().difference(points, state, other) + clashes

    for seed in range(4):
        write_windows(tmp_path / str(seed), wells=ClashingWells(seed), count=40)
    assert not find_defects(tmp_path)


def test_neighbours_that_violate_the_bound_on_free_energy_are_found(tmp_path):
    class StrongerWells(Wells):
        def difference(self, points, state, other):
            return super().difference(points, state, other) + 60 * (other[1] - state[1])

    first = write_windows(tmp_path / "a")
    second = write_windows(tmp_path / "b", wells=StrongerWells())
    assert "which for one system is" in find_defects(*first[:10], *second[10:])


def test_windows_of_another_ensemble_are_found(tmp_path):
    path = write_windows(tmp_path)[3]
    header, rows = split_file(path)
    bare = [row.rpartition(" ")[0] for row in rows]
    write_lines(path, header, [f"{row} 100" for row in bare])
    assert "another pressure" in find_defects(tmp_path)
    write_lines(path, header[:-1], bare)
    assert "no barostat" in find_defects(tmp_path)


def test_windows_that_are_cut_short_are_found_but_not_longer_ones(tmp_path):
    paths = write_windows(tmp_path / "a")
    shutil.copy(write_windows(tmp_path / "b", count=300)[2], paths[2])
    assert not find_defects(*paths)
    header, rows = split_file(paths[5])
    write_lines(paths[5], header, rows[:60])
    assert "60% of the median" in find_defects(*paths)
    paths[5].write_text("\n".join([*header, *rows])[:-30])
    assert "ends within a row" in find_defects(*paths)


@pytest.mark.parametrize("overlap", [0, 1, 20])
def test_parts_give_the_samples_of_the_unbroken_run(tmp_path, overlap):
    paths = write_windows(tmp_path)
    expected = read_calculation([tmp_path]).series[4]
    header, rows = split_file(paths[4])
    write_lines(paths[4], header, rows[: 30 + overlap])
    write_lines(tmp_path / "state4.part0002.xvg", header, rows[30 : 70 + overlap])
    write_lines(tmp_path / "state4.part0003.xvg", header, rows[70:])
    (found,) = (s for s in read_calculation([tmp_path]).series if s.state == expected.state)
    assert np.array_equal(found.work(STATES[5]), expected.work(STATES[5]))
    assert not find_defects(tmp_path)


def make_fep_windows(wells, is_double_wide):
    return [
        fep_window(wells, a, b, a - 1 / 8 if is_double_wide and a else None, count=200)
        for a, b in pairwise(LAMBDAS)
    ]


@pytest.mark.parametrize("is_double_wide", [False, True])
def test_incomplete_namd_windows_are_found(tmp_path, is_double_wide):
    windows, path = make_fep_windows(Wells(), is_double_wide), tmp_path / "a.fepout"
    assert not find_defects(write_lines(path, *windows), temperature=300)
    for removed in (0, 3, 7):
        write_lines(path, *windows[:removed], *windows[removed + 1 :])
        assert re.search(
            "No window samples|not between 0 and 1", find_defects(path, temperature=300)
        )
    write_lines(path, *windows[:-1], windows[-1][:-5])
    assert "no line closes it" in find_defects(path, temperature=300)
    write_lines(path, *windows, fep_window(Wells(), 1, 7 / 8)[:2])
    assert "no samples after its equilibration" in find_defects(path, temperature=300)


def test_mixed_namd_windows_are_found(tmp_path):
    windows = make_fep_windows(Wells(), True)
    path = write_lines(tmp_path / "a.fepout", *windows)
    assert "samples average 300 K" in find_defects(path, temperature=350)
    for wells, message in [(Wells(2), "^$"), (Wells(), "same samples"), (OtherWells(2), "systems")]:
        other = write_lines(tmp_path / "b.fepout", *make_fep_windows(wells, True))
        assert re.search(message, find_defects(path, other, temperature=300))
    hot = [[line.replace(" 300.0 ", " 310.0 ") for line in lines] for lines in windows[5:]]
    assert "average 310 K" in find_defects(write_lines(path, *windows[:5], *hot), temperature=300)


def test_incomplete_or_mixed_ti_windows_are_found(tmp_path):
    windows, path = [ti_window(Wells(), own, count=40) for own in LAMBDAS], tmp_path / "a.ti"
    other_schedule = [line.replace("ELEC 0.5", "ELEC 0.9") for line in windows[6]]
    for chosen, message in [
        (windows, "^$"),
        (windows[:-1], "from λ = 0 to 0.875"),
        (windows[:3] + windows[4:], "No window lies between λ = 0.25 and λ = 0.5"),
        ([*windows[:-1], windows[-1][:20]], "unfinished"),
        ([*windows[:6], other_schedule, *windows[7:]], "another schedule"),
    ]:
        assert re.search(message, find_defects(write_lines(path, *chosen)))


def test_options_accept_a_sub_range_and_a_mixture(jostle, tmp_path):
    paths = list(map(str, write_windows(tmp_path / "a")))
    refused = jostle(*paths[8:])
    assert (refused.status, refused.stdout) == (2, "") and "--allow-partial" in refused.stderr
    found = json.loads(jostle(*paths[8:], "--allow-partial", "--json").stdout)
    expected = Wells.free_energy(1, 1) - Wells.free_energy(1, 0)
    assert abs(found["delta_g"] - expected) < 3 * found["error"] < 2
    assert "No window samples" in found["warnings"][0]
    shutil.copy(paths[0], "a/copy.xvg")
    assert "--allow-mixed" in jostle("a").stderr
    assert jostle("a", "--allow-mixed").status == 0


def test_own_windows_identify_their_system_and_their_end(jostle):
    write_springs()
    set_keywords(mass_lambdas="0 0 0 0 1")
    assert jostle(*DECK, "--run-only").status == 0
    assert not find_defects(Path())
    assert jostle(*DECK, "--run-only", "-o", "stopped", "--max-hours", "0").status == 75
    assert "a run under way" in find_defects(*Path().glob("stopped.*.xvg"))
    Path("topol.top").write_text(Path("topol.top").read_text().replace(" 4000", " 5000"))
    assert jostle(*DECK, "--windows", "4", "-o", "other").status == 0
    paths = sorted(Path().glob("run.*.xvg"))
    assert "another system" in find_defects(*paths[:4], Path("other.04.dhdl.xvg"))
    for path in paths:
        path.write_text("".join(path.read_text().splitlines(keepends=True)[:-2]))
    assert "bytes that its run wrote" in find_defects(*paths)

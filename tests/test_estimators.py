"""The estimators, on wells whose free energies are known, and the files that they are read from."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.signal import lfilter

from free_energy_files import (
    EXACT,
    KT,
    STATES,
    Wells,
    fep_window,
    ti_window,
    write_dhdl,
    write_lines,
)
from jostle import InputError
from jostle.analysis.files import read_calculation
from jostle.analysis.library import pymbar
from jostle.analysis.report import analyse
from jostle.analysis.samples import Calculation, Series
from jostle.formats.text import Place

pytest.importorskip("pymbar")
LAMBDAS = np.arange(11) / 10


def estimate(*paths, temperature=None, discard=None):
    return analyse(read_calculation(paths, temperature), discard)


def is_near(change, exact):
    return abs(change.value - exact) < 3 * change.error < 0.25 * abs(exact)


def sampled(wells, states, count, disturb=0.0):
    series = []
    for state in states:
        points = wells.sample(count, *state) + disturb
        differences = {other: wells.difference(points, state, other) for other in states}
        slopes = dict(enumerate(wells.slopes(points, np.array(state))))
        series.append(Series(place=Place("x"), state=state, differences=differences, slopes=slopes))
    return Calculation(
        components="ab", path=states, numbers=range(len(states)), series=series, temperature=300
    )


def test_every_estimator_finds_the_answer(tmp_path):
    write_dhdl(tmp_path, count=1000)
    report = estimate(tmp_path)
    assert list(report.estimates) == ["MBAR", "BAR", "TI", "EXP forward", "EXP backward"]
    assert all(is_near(report.estimates[name], EXACT) for name in list(report.estimates)[:4])
    first, second = report.legs
    assert (first.components, first.first, first.last) == (["coul"], 0, 8)
    assert (second.components, second.first, second.last) == (["vdw"], 8, 12)
    assert is_near(second.change, EXACT - Wells.free_energy(1, 0))
    assert sum(row.change.value for row in report.states[:-1]) == pytest.approx(report.total.value)
    assert report.overlap.sum(axis=1) == pytest.approx(1)
    assert not report.warnings


def test_independent_samples_have_pymbars_own_error():
    calculation = sampled(Wells(), STATES[::2], 2000)
    energies = np.hstack([[s.work(each) for each in STATES[::2]] for s in calculation.series]) / KT
    theirs = pymbar().MBAR(energies, [2000] * 7).compute_free_energy_differences()
    value, error = analyse(calculation, discard=0).total
    assert value == pytest.approx(KT * theirs["Delta_f"][0, -1], abs=1e-5)
    assert error == pytest.approx(KT * theirs["dDelta_f"][0, -1], rel=0.1)


@pytest.mark.slow
def test_errors_match_the_scatter_of_correlated_runs():
    """Taken as independent, these samples would give errors three times too small."""
    states = [(0.0, b) for b in (0.0, 0.25, 0.5, 0.75, 1.0)]
    reports = [analyse(sampled(Wells(seed, memory=0.85), states, 1500)) for seed in range(40)]
    for method in ("MBAR", "BAR", "TI"):
        values, errors = np.transpose([report.estimates[method] for report in reports])
        assert 0.75 < values.std(ddof=1) / errors.mean() < 1.3, method


def test_equilibration_is_dropped():
    transient = 4 * np.exp(-np.arange(2000) / 100)
    calculation = sampled(Wells(memory=0.5), STATES, 2000, transient)
    report = analyse(calculation)
    assert all(150 < row.dropped < 700 for row in report.states)
    assert is_near(report.total, EXACT)
    assert not is_near(analyse(calculation, discard=0).total, EXACT)


def test_large_offsets_and_unreachable_states():
    calculation = sampled(Wells(), STATES[8:], 300)
    plain = analyse(calculation, discard=0).total
    for series in calculation.series:
        for state, values in series.differences.items():
            values += 1e4 * (state[1] - series.state[1])
    shifted = analyse(calculation, discard=0).total
    assert shifted == pytest.approx((plain.value + 1e4, plain.error), abs=1e-3)
    calculation.series[0].differences[STATES[-1]][:5] = 1e30
    assert analyse(calculation, discard=0).total.value == pytest.approx(shifted.value, abs=0.1)


def test_poor_overlap_is_named_and_widens_the_error():
    report = analyse(sampled(Wells(), [(0.0, 0.0), (1.0, 0.0), (1.0, 0.25)], 200))
    assert [each[:14] for each in report.warnings if "overlap" in each] == ["States 0 and 1"]
    calculation = sampled(Wells(), [(0.0, 0.0), (9.0, 0.0)], 200)
    assert analyse(calculation).total.error > 10 * KT


def test_many_similar_states_are_not_taken_for_poor_overlap():
    report = analyse(sampled(Wells(), [(0.0, b / 1000) for b in range(40)], 60), discard=0)
    assert report.states[0].overlap < 0.03
    assert not [each for each in report.warnings if "overlap" in each]


@pytest.mark.parametrize(("neighbours", "method"), [(1, "BAR"), (0, "TI")])
def test_fewer_foreign_energies(tmp_path, neighbours, method):
    report = estimate(*write_dhdl(tmp_path, neighbours=neighbours))
    assert report.method == method and is_near(report.total, EXACT)


@pytest.mark.filterwarnings("ignore:The inplace keyword")
def test_alchemlyb_agrees(tmp_path):
    pandas = pytest.importorskip("pandas")
    gmx = pytest.importorskip("alchemlyb.parsing.gmx")
    theirs = pytest.importorskip("alchemlyb.estimators")
    paths = write_dhdl(tmp_path, STATES[6:], count=100)
    ours = estimate(tmp_path, discard=0).estimates
    for method, read in (("MBAR", gmx.extract_u_nk), ("TI", gmx.extract_dHdl)):
        fitted = getattr(theirs, method)().fit(pandas.concat([read(str(p), 300) for p in paths]))
        assert ours[method].value == pytest.approx(KT * fitted.delta_f_.iloc[0, -1], abs=1e-4)


def test_a_folder_may_hold_backups_and_unfinished_files(tmp_path, caplog):
    paths = write_dhdl(tmp_path, STATES[8:], count=100)
    whole = estimate(tmp_path).total
    for name in ("state1.backup1.xvg", "#state1.xvg.1#"):
        (tmp_path / name).write_bytes(paths[1].read_bytes())
    (tmp_path / "notes.txt").write_text("nothing\n")
    paths[2].write_bytes(b"\xef\xbb\xbf" + paths[2].read_bytes().replace(b"\n", b"\r\n") + b"10 3.")
    assert estimate(tmp_path, paths[0]).total == whole
    assert "state2.xvg is unfinished" in caplog.text


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("T = 300", "T = 310", "run at 310 K, not 300 K"),
        ("state 1:", "state 0:", r"State 0 is λ = \(1, 0.25\) here"),
        ("coul-lambda", "mass-lambda", "other components"),
        ("@ subtitle", "# subtitle", "No subtitle"),
        ("\n5 ", "\n5 1 ", r"state1.xvg:\d+: Expected 10 numbers, not 11"),
        ("\n5 ", "\nnan ", "Expected a number for column 1"),
        ("\n5 ", "\nfive ", "not 'five'"),
        ("to (1.0000, 0.0000)", "to (1.0000)", "Expected 2 values of λ"),
    ],
)
def test_faults_in_dhdl(tmp_path, old, new, message):
    path = write_dhdl(tmp_path, STATES[8:], count=20)[1]
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        estimate(tmp_path)


def double_wide(wells, lambdas=LAMBDAS):
    middle = [fep_window(wells, *lambdas[[n, n + 1, n - 1]]) for n in range(1, len(lambdas) - 1)]
    return [fep_window(wells, *lambdas[:2]), *middle, fep_window(wells, *lambdas[[-1, -2]])]


def test_double_wide_sampling(tmp_path):
    windows = double_wide(Wells())
    report = estimate(write_lines(tmp_path / "a", *windows), temperature=300)
    assert report.method == "BAR" and is_near(report.total, EXACT)
    report = estimate(write_lines(tmp_path / "a", *windows[:-1]), temperature=300)
    assert report.method == "BAR and EXP" and is_near(report.total, EXACT)
    with pytest.raises(InputError, match=r"No samples join λ = 0.3 to λ = 0.4"):
        estimate(write_lines(tmp_path / "a", *windows[:3], *windows[5:]), temperature=300)
    with pytest.raises(InputError, match="--temperature"):
        estimate(tmp_path / "a")


def test_two_states_are_enough(tmp_path):
    """alchemlyb cannot read windows that all touch 0 or 1."""
    windows = double_wide(Wells(), np.array([0, 0.2]))
    report = estimate(write_lines(tmp_path / "a", *windows), temperature=300)
    assert is_near(report.total, Wells.free_energy(0.2, 0.2))


def test_a_short_run_is_left_out_only_if_its_state_has_another(tmp_path):
    windows, short = double_wide(Wells(), LAMBDAS[:2]), fep_window(Wells(), 0, 0.1, count=2)
    plain = estimate(write_lines(tmp_path / "a", *windows), temperature=300)
    warmed = estimate(write_lines(tmp_path / "a", short, *windows), temperature=300)
    assert warmed.total == plain.total
    with pytest.raises(InputError, match="has 2 samples, too few"):
        estimate(write_lines(tmp_path / "a", short, windows[1]), temperature=300)


def test_forward_and_backward_runs(tmp_path):
    wells, lambdas = Wells(), np.arange(21) / 20
    up = write_lines(tmp_path / "up", *(fep_window(wells, a, b) for a, b in pairwise(lambdas)))
    down = [fep_window(wells, a, b) for a, b in pairwise(lambdas[::-1])]
    down = write_lines(tmp_path / "down", *down)
    forward, backward = estimate(up, temperature=300), estimate(down, temperature=300)
    assert forward.method == "EXP forward" and "one side only" in forward.warnings[0]
    assert is_near(forward.total, EXACT) and is_near(backward.total, -EXACT)
    both = estimate(up, down, temperature=300)
    assert both.method == "BAR" and is_near(both.total, EXACT) and not both.warnings


def test_a_window_that_was_restarted(tmp_path):
    windows = double_wide(Wells(), LAMBDAS[:3])
    whole = estimate(write_lines(tmp_path / "whole", *windows), temperature=300)
    first = write_lines(tmp_path / "first", windows[0], windows[1][:300])
    second = write_lines(tmp_path / "second", windows[1][250:], windows[2])
    assert estimate(first, second, temperature=300).total == whole.total
    with pytest.raises(InputError, match="its λ is not known"):
        estimate(write_lines(tmp_path / "part", windows[1][250:-1]), temperature=300)


def test_integration_follows_the_schedule(tmp_path):
    wells = Wells()
    path = write_lines(tmp_path / "ti", *(ti_window(wells, own) for own in np.arange(41) / 40))
    report = estimate(path)
    assert report.method == "TI" and report.temperature == 300
    assert is_near(report.total, Wells.free_energy(1, 0) - Wells.free_energy(0, 1))
    assert [(leg.first, leg.last) for leg in report.legs] == [(0, 20), (20, 40)]
    with pytest.raises(InputError, match="of different kinds"):
        estimate(path, *write_dhdl(tmp_path, STATES[:1], count=5))


def test_the_error_counts_what_exchanging_windows_share():
    """Six walkers each forget in 20 samples, but change windows at every one."""
    generator, count, memory = np.random.default_rng(1), 8000, 0.95
    slow = lfilter([np.sqrt(1 - memory**2)], [1, -memory], generator.normal(size=(6, count)))
    path = [(k / 5,) for k in range(6)]
    series = [
        Series(place=Place("window", 1), state=state, differences={}, slopes={0: slopes})
        for state, slopes in zip(path, generator.permuted(slow, axis=0), strict=True)
    ]
    calculation = Calculation(
        components=["λ"], path=path, numbers=range(6), series=series, temperature=300
    )
    exact = np.sqrt((1 + memory) / (1 - memory) / (6 * count))
    assert analyse(calculation, 0).total.error == pytest.approx(exact, rel=0.25)

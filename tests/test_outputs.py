"""A run's files as a whole: stages, marks, resuming, failures and NAMD's own files."""

import errno
import json
import logging
import os
import re
import struct
import threading
from dataclasses import replace

import numpy as np
import pytest

from jostle.formats.namd_binary import read_vel
from jostle.formats.pdb import read_pdb
from jostle.formats.xsc import read_xsc
from jostle.model.barostats import LangevinPiston
from jostle.model.dynamics import Dynamics
from jostle.model.errors import InputError
from jostle.model.external import SteeredPull
from jostle.output import OutputPlan, Outputs
from jostle.output.energy_table import read_energy_table
from output_data import BOX, feed, frame_of, sample_of, water_system

WATERS = water_system()
DYNAMICS = Dynamics(energy_interval=5, barostat=LangevinPiston(temperature=300))
TABLES = {"log_interval": 20, "energy_interval": 20}
GROMACS = OutputPlan(**TABLES, position_interval=10, velocity_interval=20)
NAMD = OutputPlan(
    **TABLES,
    style="namd",
    position_interval=10,
    force_interval=20,
    cell_interval=10,
    pressure_interval=20,
)


def opened(folder, plan, system=WATERS, **options):
    folder.mkdir(exist_ok=True)
    return Outputs(plan, str(folder / "run"), system, DYNAMICS, **options)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def dcd_counts(path):
    """Return the number of frames, the first step, the interval and the last step."""
    return struct.unpack_from("<4i", path.read_bytes(), 8)


def lines_of(path, start):
    return [line.split()[1:] for line in path.read_text().splitlines() if line.startswith(start)]


@pytest.mark.parametrize("stop", [0, 20, 33, 35])
@pytest.mark.parametrize("plan", [GROMACS, replace(GROMACS, compressed_interval=5), NAMD])
def test_a_resumed_run_leaves_the_same_bytes_as_an_unbroken_one(tmp_path, plan, stop):
    if plan.compressed_interval:
        pytest.importorskip("mdtraj")
    with opened(tmp_path / "unbroken", plan) as outputs:
        feed(outputs, WATERS, 0, 63)
    with opened(tmp_path / "broken", plan) as outputs:
        feed(outputs, WATERS, 0, stop)
        mark = json.loads(json.dumps(outputs.mark()))
        feed(outputs, WATERS, stop, 90, kinetic=1e9)
    (tmp_path / "broken").rename(tmp_path / "moved")
    with opened(tmp_path / "moved", plan, resume=mark) as outputs:
        feed(outputs, WATERS, stop, 63)
    assert contents(tmp_path / "moved") == contents(tmp_path / "unbroken")


def test_resuming_cuts_a_dcds_count_back(tmp_path):
    with opened(tmp_path, NAMD) as outputs:
        feed(outputs, WATERS, 0, 20)
        mark, at_mark = outputs.mark(), contents(tmp_path)
        feed(outputs, WATERS, 20, 50)
    assert dcd_counts(tmp_path / "run.dcd")[0] == 5
    opened(tmp_path, NAMD, resume=mark).close()
    assert dcd_counts(tmp_path / "run.dcd")[0] == 2
    assert contents(tmp_path) == at_mark


@pytest.mark.parametrize("name", ["run.dcd", "run.forcedcd"])
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "is missing"),
        (lambda path: os.truncate(path, 300), "has 300 bytes, but had"),
        (lambda path: path.write_bytes(path.read_bytes().replace(b"T", b"t")), "has been changed"),
    ],
)
def test_a_damaged_file_is_refused_and_nothing_is_touched(tmp_path, name, damage, message):
    with opened(tmp_path, NAMD) as outputs:
        feed(outputs, WATERS, 0, 20)
        mark = outputs.mark()
        feed(outputs, WATERS, 20, 50)
    damage(tmp_path / name)
    before = contents(tmp_path)
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        opened(tmp_path, NAMD, resume=mark)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("plan", [GROMACS, replace(NAMD, restart_interval=10)])
def test_a_second_run_destroys_nothing_of_the_first(tmp_path, plan):
    def run(first):
        with opened(tmp_path, plan) as outputs:
            feed(outputs, WATERS, first, first + 40)
            outputs.write_state(frame_of(WATERS, first + 40))
        return set(contents(tmp_path).values())

    assert run(0) < run(100)


def test_a_full_disk_is_raised_in_the_caller_and_leaves_whole_frames(tmp_path, monkeypatch):
    def write_until_full(descriptor, content, offset, write=os.pwrite):
        if offset >= 3000:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(descriptor, content[: 3000 - offset], offset)

    plan = OutputPlan(style="namd", position_interval=10)
    monkeypatch.setattr(os, "pwrite", write_until_full)
    with pytest.raises(OSError, match=r"No space.*run\.dcd"), opened(tmp_path, plan) as outputs:
        with pytest.raises(OSError, match="No space"):
            feed(outputs, WATERS, 0, 1000)
            outputs.check(wait=True)
        outputs.log.write_failure("The disk is full.")
        outputs.mark()
    assert dcd_counts(tmp_path / "run.dcd")[0] == 3
    assert (tmp_path / "run.dcd").stat().st_size == 276 + 3 * (56 + 3 * (8 + 4 * 60))
    assert "Stopped: The disk is full." in (tmp_path / "run.log").read_text()


def test_a_failed_state_leaves_the_last_one(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with opened(tmp_path, NAMD) as outputs:
        outputs.write_state(frame_of(WATERS, 10))
        before = contents(tmp_path)
        monkeypatch.setattr(os, "fsync", fail)
        with pytest.raises(OSError, match=r"run\.coor"):
            outputs.write_state(frame_of(WATERS, 20))
        assert contents(tmp_path) == before


def test_the_caller_goes_on_while_the_disk_stalls_but_only_so_far(tmp_path, monkeypatch):
    disk, reported = threading.Event(), []

    def stall(*arguments, write=os.pwrite):
        assert disk.wait(30)
        return write(*arguments)

    with opened(tmp_path, GROMACS) as outputs:
        monkeypatch.setattr(os, "pwrite", stall)
        threading.Timer(0.5, disk.set).start()
        for step in range(0, 300, 10):
            outputs.on_frame(frame_of(WATERS, step))
            reported.append(disk.is_set())
    assert 1 <= reported.count(False) <= 8 and reported[-1]


def test_messages_keep_their_place_among_the_samples(tmp_path):
    with opened(tmp_path, GROMACS) as outputs:
        outputs.on_energies(sample_of(0))
        logging.getLogger("jostle").warning("Between.")
        outputs.on_energies(sample_of(20))
    found = re.findall(r"(?m)^\S+ \S+", (tmp_path / "run.log").read_text())
    assert found == ["Step 0,", "Warning: Between.", "Step 20,"]


def test_stages_may_change_names_numbers_and_terms(tmp_path):
    second = replace(NAMD, position_path=tmp_path / "second.traj")
    with opened(tmp_path, NAMD, minimizing=True) as outputs:
        feed(outputs, WATERS, 0, 20)
        outputs.replan(second)
        feed(outputs, WATERS, 0, 20)
        outputs.replan(second)
        # A stage need not report its first step.
        feed(outputs, WATERS, 30, 40, terms={"bond": 1.0, "wall, upper": 2.0})
        mark = outputs.mark()
    with opened(tmp_path, second, resume=mark) as outputs:
        feed(outputs, WATERS, 40, 60)
        outputs.replan(second, step=90)
        feed(outputs, WATERS, 90, 100)
    assert [dcd_counts(tmp_path / name)[0] for name in ("run.dcd", "second.traj")] == [2, 7]
    table = read_energy_table(tmp_path / "run.csv")
    assert table["step"].tolist() == [0, 20, 0, 20, 40, 60, 100]
    nan = np.nan
    np.testing.assert_equal(table["temperature (K)"], [nan, nan, 300, 320, 340, 360, 400])
    np.testing.assert_equal(table["wall, upper (kJ/mol)"], [nan, nan, nan, nan, 2, nan, nan])
    opened(tmp_path, NAMD).close()
    assert not (tmp_path / "run.part2.csv").exists()


def test_the_joint_of_two_stages_has_two_rows_only_if_they_differ(tmp_path):
    with opened(tmp_path, NAMD) as outputs:
        for first, kinetic in [(0, 20.0), (20, 20.000001), (40, 25.0)]:
            outputs.replan(NAMD, step=first)
            feed(outputs, WATERS, first, first + 20, kinetic=kinetic)
    assert read_energy_table(tmp_path / "run.csv")["step"].tolist() == [0, 20, 40, 40, 60]
    assert [int(row[0]) for row in lines_of(tmp_path / "run.log", "ENERGY:")] == [
        0,
        20,
        20,
        40,
        40,
        60,
    ]
    assert dcd_counts(tmp_path / "run.dcd")[0] == 6


def test_a_decks_names_follow_a_new_prefix_and_spare_the_inputs(tmp_path):
    (tmp_path / "cells.txt").write_text("an input")
    own = tmp_path / "elsewhere" / "eq"
    named = {"position_path": own.with_name("eq_1.dcd"), "cell_path": own.with_name("cells.txt")}
    plan = replace(NAMD, prefix=own, **named)
    with opened(tmp_path, plan, inputs=[tmp_path / "cells.txt"]) as outputs:
        assert {"run_1.dcd", "cells.out.txt"} < {path.name for path in outputs.paths}
    with pytest.raises(InputError, match="Two outputs have this name"):
        opened(tmp_path, replace(NAMD, position_path=tmp_path / "run.xst"))


def test_restart_files_rotate_and_hold_their_own_steps_strain_rate(tmp_path):
    with opened(tmp_path, replace(NAMD, restart_interval=10, cell_interval=4)) as outputs:
        for step in range(0, 35, 5):
            feed(outputs, WATERS, step, step, strain_rate=(step, 2.0, 3.0))
    for ending, step in {"": 30, ".old": 20}.items():
        cell = read_xsc(tmp_path / f"run.restart.xsc{ending}")
        assert (cell.step, cell.strain_rates.tolist()) == (step, [step, 2, 3, 0, 0, 0])
        velocities = read_vel(tmp_path / f"run.restart.vel{ending}")
        np.testing.assert_allclose(velocities, frame_of(WATERS, step).velocities, rtol=1e-14)
    assert not list(tmp_path.glob("*backup*"))
    assert (tmp_path / "run.restart.xsc").read_text().splitlines()[1:] == [
        "#$LABELS step a_x a_y a_z b_x b_y b_z c_x c_y c_z o_x o_y o_z s_x s_y s_z s_u s_v s_w",
        "30 30 0 0 9 32 0 -11 13 28 0 0 0 0.03 0.002 0.003 0 0 0",
    ]


def test_saved_restarts_as_text_and_cells_between_samples(tmp_path):
    plan = replace(NAMD, restart_interval=10, keep_restarts=True, binary_restart=False)
    with opened(tmp_path, replace(plan, cell_interval=4)) as outputs:
        feed(outputs, WATERS, 0, 24)
    names = sorted(path.name for path in tmp_path.glob("*.coor"))
    assert names == ["run.restart.10.coor", "run.restart.20.coor"]
    speeds = read_pdb(tmp_path / "run.restart.20.vel").positions  # Å/ps, read as if Å
    np.testing.assert_allclose(speeds, frame_of(WATERS, 20).velocities, atol=5.1e-5)
    cells = np.loadtxt(tmp_path / "run.xst")
    assert cells[:, 0].tolist() == [0, 4, 8, 12, 16, 20, 24]
    np.testing.assert_allclose(cells[:, 1:10], [10 * BOX.vectors.ravel()] * 7)


def test_namds_lines(tmp_path):
    pull = SteeredPull([0], (0, 0, 2), stiffness=418.4, speed=0.5, start=(0, 0, 1))
    plan = replace(NAMD, timing_interval=40, steering_interval=40)
    with opened(tmp_path, plan, WATERS.with_forces(pull)) as outputs:
        feed(
            outputs,
            WATERS,
            0,
            40,
            group_pressure_tensor=np.array([[4, 7, 0], [0, 5, 0], [0, 0, 9]]),
        )
    log = tmp_path / "run.log"
    (title,), rows = lines_of(log, "ETITLE:"), lines_of(log, "ENERGY:")
    potential = (41.5 - 1234567.891) / 4.184
    expected = dict.fromkeys(title, 0.0) | {"TS": 40, "BOND": 41.5 / 4.184, "TEMP": 340}
    expected |= {"MISC": -1234567.891 / 4.184, "KINETIC": 20 / 4.184, "POTENTIAL": potential}
    expected |= {"TOTAL": potential + 20 / 4.184, "TOTALAVG": potential + 12.5 / 4.184}
    expected |= {"TEMPAVG": 332.5, "VOLUME": 27000, "PRESSURE": 3, "PRESSAVG": 3}
    expected |= {"GPRESSURE": 6, "GPRESSAVG": 6}
    assert (len(title), len(rows)) == (20, 3)
    found = dict(zip(title, map(float, rows[-1]), strict=True))
    assert found == pytest.approx(expected, abs=1e-4)
    assert lines_of(log, "GPRESSAVG:")[0] == ["20", *"400750009"]
    assert ["TIMESTEP", "2"] in lines_of(log, "Info:")
    timing = r"TIMING: 40  CPU: \S+, \S+/step  Wall: \S+, \S+/step, 0 hours remaining, \S+ MB of"
    assert re.search(timing, log.read_text())
    centre = 10 * frame_of(WATERS, 40).positions[0]
    force = 69.479 * (10 + 5 * 5.08 - centre[2])  # 1 kcal/mol/Å², in pN
    np.testing.assert_allclose(
        np.float64(lines_of(log, "SMD ")[1]), [40, *centre, 0, 0, force], 1e-5
    )

"""The checkpoint file: its documented layout, its faults, and its portability."""

import errno
import hashlib
import json
import os
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import systems
from jostle import (
    Box,
    CellRescale,
    Dynamics,
    InputError,
    LennardJones,
    Nonbonded,
    NoseHoover,
    Simulation,
    State,
    load_checkpoint,
    read_coordinates,
    save_checkpoint,
)
from jostle.formats.checkpoint import (
    Checkpoint,
    DamagedCheckpoint,
    fingerprint,
    read_checkpoint,
    write_checkpoint,
)
from jostle.jobs.checkpoints import Checkpoints

# Never write this file again: it stands for the checkpoints that users have stored.
VERSION_1 = Path(__file__).with_name("data") / "version-1.checkpoint"
PAIR = systems.argon(2)
STATE = State(
    step=2**40 + 1,
    positions=np.array([[0.1, 0.2, 0.3], [1000.5, -0.25, 1 / 3]]),
    velocities=np.array([[0.5, 0.0, -0.5], [-0.5, 0.0, 0.5]]),
    box=Box([[2.4, 0, 0], [0.5, 2.5, 0], [0.25, -0.5, 2.6]], origin=[1, 2, 3]),
    seed=2**64 - 1,
    work=-12.5,
    thermostats=np.arange(12.0).reshape(1, 12),
    barostat=np.arange(12.0).reshape(2, 6) / 1000,
    replay={"private": np.array([1, 2, 3], np.int32)},
)


def assert_same(state, expected):
    assert (state.step, state.seed, state.work) == (expected.step, expected.seed, expected.work)
    for name in ("positions", "velocities", "thermostats", "barostat"):
        np.testing.assert_array_equal(getattr(state, name), getattr(expected, name))
    np.testing.assert_array_equal(state.box.vectors, expected.box.vectors)
    np.testing.assert_array_equal(state.box.origin, expected.box.origin)


def write(path, **changes):
    write_checkpoint(path, Checkpoint(replace(STATE, **changes), fingerprint(PAIR)))
    return path


def forged(path, change=lambda header: None, version=1):
    """Write the stored file with another header, and a checksum that fits."""
    content = VERSION_1.read_bytes()
    (length,) = struct.unpack_from("<Q", content, 16)
    header = json.loads(content[24 : 24 + length])
    change(header)
    text = json.dumps(header).encode()
    body = content[:8] + struct.pack("<QQ", version, len(text)) + text + content[24 + length : -32]
    path.write_bytes(body + hashlib.sha256(body).digest())
    return path


def test_the_stored_version_1_file_opens():
    assert_same(load_checkpoint(VERSION_1, PAIR), STATE)
    _, place = Checkpoints(str(VERSION_1.with_suffix("")), PAIR, 15, ()).find()
    assert (place.action, place.stage_start, place.journal[0]["step"]) == (1, 100, 100)


def test_the_manuals_reader_reads_what_is_written(tmp_path):
    page = (Path(__file__).parents[1] / "docs" / "checkpoint-format.md").read_text()
    names = {}
    exec(page.rpartition("```python\n")[2].partition("```")[0], names)
    header, arrays = names["read"](write(tmp_path / "a.checkpoint"))
    assert (header["step"], int(header["seed"])) == (STATE.step, STATE.seed)
    np.testing.assert_array_equal(arrays["positions"], STATE.positions)
    np.testing.assert_array_equal(arrays["origin"], [1, 2, 3])
    np.testing.assert_array_equal(arrays["replay/private"], [1, 2, 3])
    assert_same(load_checkpoint(tmp_path / "a.checkpoint"), STATE)


def test_a_checkpoint_serves_as_coordinates_under_any_name(tmp_path):
    coordinates = read_coordinates(write(tmp_path / "state.bin"))
    np.testing.assert_array_equal(coordinates.velocities, STATE.velocities)
    assert read_coordinates(write(tmp_path / "a.checkpoint", box=None)).box is None


def test_every_truncation_and_every_changed_byte_is_noticed(tmp_path):
    content, path = VERSION_1.read_bytes(), tmp_path / "a.checkpoint"
    for at in range(len(content)):
        for damaged in (content[:at], content[:at] + bytes([content[at] ^ 4]) + content[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(DamagedCheckpoint, match=r"a\.checkpoint: .*damaged"):
                read_checkpoint(path)


@pytest.mark.parametrize(
    "change",
    [
        lambda header: header.pop("step"),
        lambda header: header.update(step=-1),
        lambda header: header.update(seed=None),
        lambda header: header.update(system=[]),
        lambda header: header.update(arrays=3),
        lambda header: header["system"].update(atoms=3),
        lambda header: header["arrays"][0].update(type="|O"),
        lambda header: header["arrays"][0].update(shape=[10**15, 3]),
        lambda header: header["arrays"][0].update(shape=[-2, -3]),
    ],
)
def test_a_malformed_header_is_refused(tmp_path, change):
    with pytest.raises(InputError, match="malformed"):
        read_checkpoint(forged(tmp_path / "a.checkpoint", change))


def test_a_newer_version_is_refused_and_not_passed_over(tmp_path):
    forged(tmp_path / "a.checkpoint", version=2)
    forged(tmp_path / "a.previous.checkpoint")
    with pytest.raises(InputError, match="version 2 of the format"):
        Checkpoints(str(tmp_path / "a"), PAIR, 15, ()).find()


@pytest.mark.parametrize(
    ("system", "phrase"),
    [
        (systems.argon(3), "2 atoms, not 3"),
        (replace(PAIR, masses=[39.948, 36.0]), "masses differ"),
        (replace(PAIR, charges=[1.0, -1.0]), "charges differ"),
        (replace(PAIR, box=None), "has a box"),
    ],
)
def test_another_system_is_refused(system, phrase):
    with pytest.raises(InputError, match=phrase):
        load_checkpoint(VERSION_1, system)


def test_a_failed_write_leaves_both_earlier_checkpoints(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    for step in (1, 2, 3):
        path = write(tmp_path / "a.checkpoint", step=step)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left.*a\.checkpoint"):
        write(path, step=4)
    steps = {each.name: load_checkpoint(each).step for each in tmp_path.iterdir()}
    assert steps == {"a.checkpoint": 3, "a.previous.checkpoint": 2}


def test_a_state_moves_to_the_cpu_in_double_precision_and_back(simulate, tmp_path):
    dynamics = Dynamics(
        thermostat=NoseHoover(120, 0.5, interval=5), barostat=CellRescale(1, 2, interval=10)
    )
    settings = (systems.argon(), Nonbonded(LennardJones(0.9)), dynamics)
    first = simulate(*settings)
    first.run(53)
    save_checkpoint(tmp_path / "a.checkpoint", first)
    second = Simulation(*settings, device="cpu", threads=1, precision="double")
    second.restore(load_checkpoint(tmp_path / "a.checkpoint", second.system))
    np.testing.assert_allclose(second.positions, first.positions, rtol=0, atol=1e-12)
    second.run(30)
    save_checkpoint(tmp_path / "a.checkpoint", second)
    third = simulate(*settings)
    third.restore(load_checkpoint(tmp_path / "a.checkpoint"))

    # The seed was drawn, so the barostat's noise agrees only if the checkpoint carries it.
    expected, resumed = first.run(60).energies[-1], third.run(30).energies[-1]
    assert resumed.step == 113
    assert resumed.volume == pytest.approx(expected.volume, rel=1e-6)
    assert resumed.conserved == pytest.approx(expected.conserved, abs=0.01)
    np.testing.assert_allclose(third.positions, first.positions, rtol=0, atol=1e-5)

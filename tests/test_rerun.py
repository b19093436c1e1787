"""`jostle rerun` gives the energies of trajectories, whoever wrote them."""

import functools
import json
import random
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import sqrtm
from scipy.spatial.transform import Rotation

import systems
from command_line import DECK, call, column, set_keywords
from jostle import Box, Frame, InputError, TrajectoryWriter, load_deck
from jostle.cli.salt_water.deck import write_deck
from jostle.jobs.rerun import read_frames
from reference import relative_error
from shared_data import unpack

pytestmark = pytest.mark.filterwarnings("ignore:::MDAnalysis")

SKEWED = Box.from_lengths_and_angles([2.0, 2.2, 2.4], [80, 100, 70])
ARGON = replace(systems.argon(20), box=SKEWED)


@pytest.fixture
def jostle(tmp_path, monkeypatch, capfd):
    write_deck(tmp_path, steps=20)
    monkeypatch.chdir(tmp_path)
    set_keywords(nstcalcenergy=10, nstenergy=10, nstxout=10, nstfout=10, nstpcouple=10)
    return functools.partial(call, capfd)


def write_elsewhere(path, frames, dimensions):
    """Write frames of positions, and of lengths and angles, through MDAnalysis."""
    library = pytest.importorskip("MDAnalysis")
    universe = library.Universe.empty(len(frames[0]), trajectory=True)
    with library.Writer(str(path), n_atoms=len(frames[0])) as writer:
        for positions, box in zip(frames, dimensions, strict=True):
            universe.atoms.positions = 10 * positions
            universe.dimensions = None if box is None else [*(10 * box.lengths), *box.angles]
            writer.write(universe.atoms)
    return path


def frame_of(system, step=0):
    state = {"positions": system.positions, "velocities": 0 * system.positions, "box": system.box}
    return Frame(step=step, time=0.002 * step, forces=None, **state)


def write_here(path, system, count=3):
    with TrajectoryWriter(path, system, interval=5) as writer:
        for k in range(count):
            writer.on_frame(frame_of(system, 5 * k))
    return path


def test_it_repeats_a_runs_own_energies_and_forces(jostle, device):
    assert jostle("run", *DECK, "--no-tune").status == 0
    options = "--device", device, "-o", "again.csv", "--forces", "forces.npy", "--json"
    done = jostle("rerun", *DECK, "run.trr", *options)
    assert done.status == 0, done.stderr
    # Term by term, since at first the potential is a small difference of them.
    for heading in Path("again.csv").read_text().splitlines()[0].split(","):
        if not heading.startswith("potential"):
            expected = column("run.csv", heading)
            assert column("again.csv", heading) == pytest.approx(expected, rel=1e-5), heading
    frames = json.loads(done.stdout)["frames"]
    potentials = column("again.csv", "potential (kJ/mol)")
    assert [sum(frame["terms"].values()) for frame in frames] == pytest.approx(potentials)
    assert len({frame["volume"] for frame in frames}) > 1
    reader = pytest.importorskip("MDAnalysis.coordinates.TRR").TRRReader("run.trr")
    stored = np.array([10 * frame.forces for frame in reader])
    assert relative_error(np.load("forces.npy"), stored) < 1e-4


def test_a_bad_frame_is_named_and_keeps_the_rows_before_it(jostle):
    system = load_deck("run.mdp", "topol.top", "conf.gro").system
    broken = np.where(np.arange(len(system))[:, None] == 7, np.nan, system.positions)
    write_elsewhere("bad.trr", [system.positions, broken], [system.box] * 2)
    done = jostle("rerun", *DECK, "bad.trr")
    assert done.status == 2 and "Frame 2" in done.stderr and "bad.trr" in done.stderr
    assert len(done.stdout.splitlines()) == 2


def test_masses_that_change_are_reported(jostle, tmp_path):
    folder = unpack("cases/gmx_free_energy", tmp_path / "case") / "transformAtoB"
    files = "-p", str(folder / "topol.top"), "-c", str(folder / "conf.gro")
    said = " ".join(jostle("rerun", f"{folder}.mdp", *files, "absent.trr").stderr.split())
    assert "at λ = 1 (coulomb), 1 (lj)" in said and "leave out the kinetic energy" in said


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["absent.dcd"], "absent.dcd"),
        (["conf.gro"], "Unknown trajectory format"),
        (["argon.dcd"], "It has 20 atoms"),
        (["argon.dcd", "-o", "argon.dcd"], "--output"),
        (["argon.dcd", "-o", "a", "--forces", "a"], "the same file"),
    ],
)
def test_wrong_files_are_refused(jostle, arguments, words):
    content = write_here(Path("argon.dcd"), ARGON).read_bytes()
    done = jostle("rerun", *DECK, *arguments)
    assert (done.status, done.stdout) == (2, "") and words in " ".join(done.stderr.split())
    assert Path("argon.dcd").read_bytes() == content


@pytest.mark.parametrize("suffix", ["dcd", "xtc", "trr"])
def test_other_programs_frames_are_read(tmp_path, suffix, caplog):
    frames, boxes = [ARGON.positions, ARGON.positions - 3], [SKEWED, Box(1.1 * SKEWED.vectors)]
    path = write_elsewhere(tmp_path / f"theirs.{suffix}", frames, boxes)
    for found, positions, box in zip(read_frames(path, ARGON), frames, boxes, strict=True):
        assert found.positions == pytest.approx(positions, abs=6e-4 if suffix == "xtc" else 1e-6)
        assert found.box.vectors == pytest.approx(box.vectors, abs=1e-5)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="cut short after frame 1"):
        list(read_frames(path, ARGON))
    assert len(list(read_frames(path, ARGON, allow_partial=True))) == 1
    assert "cut short after frame 1" in caplog.text


def test_frames_without_a_cell_get_the_decks_unless_it_has_a_barostat(tmp_path):
    path = write_elsewhere(tmp_path / "bare.dcd", [ARGON.positions], [None])
    assert next(read_frames(path, ARGON)).box is SKEWED
    with pytest.raises(InputError, match="no cell"):
        next(read_frames(path, ARGON, has_barostat=True))


def test_a_dcd_file_that_ends_between_two_frames_is_cut_short(tmp_path):
    size = write_here(tmp_path / "two.dcd", ARGON, count=2).stat().st_size
    path = write_here(tmp_path / "three.dcd", ARGON)
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(InputError, match="cut short after frame 2"):
        list(read_frames(path, ARGON))


def test_a_trajectory_with_the_atoms_in_another_order_is_refused(tmp_path):
    system = systems.water()
    path = write_elsewhere(tmp_path / "a.trr", [np.roll(system.positions, 1, 0)], [system.box])
    with pytest.raises(InputError, match="The bond between"):
        next(read_frames(path, system))


@pytest.mark.parametrize("version", [24, 36])
@pytest.mark.parametrize(
    ("lengths", "angles"),
    [([10, 10, 4.5], [90, 90, 120]), ([3.5, 2.5, 3.1], [62, 118, 135]), ([8, 8, 8], [109.47] * 3)],
)
def test_charmms_symmetric_cell_matrix_is_read(tmp_path, version, lengths, angles):
    vectors = Box.from_lengths_and_angles(lengths, angles).vectors
    matrix = sqrtm(vectors @ vectors.T)
    content = bytearray(write_here(tmp_path / "a.dcd", ARGON, count=1).read_bytes())
    struct.pack_into("<i", content, 84, version)
    start = content.index(struct.pack("<id", 48, 20.0)) + 4
    struct.pack_into("<6d", content, start, *(10 * matrix[np.tril_indices(3)]))
    (tmp_path / "a.dcd").write_bytes(content)
    assert next(read_frames(tmp_path / "a.dcd", ARGON)).box.vectors == pytest.approx(matrix)


@pytest.mark.parametrize("suffix", ["dcd", "trr"])
def test_a_cell_that_lies_askew_is_turned_back(tmp_path, suffix):
    turn = Rotation.from_rotvec([0.4, -1.1, 0.7]).as_matrix()
    system = replace(ARGON, positions=ARGON.positions @ turn, box=Box(SKEWED.vectors @ turn))
    frame = next(read_frames(write_here(tmp_path / f"ours.{suffix}", system), system))
    assert frame.box.vectors == pytest.approx(system.box.vectors, abs=1e-5)
    images = (frame.positions - system.positions) @ np.linalg.inv(system.box.vectors)
    assert images == pytest.approx(np.rint(images), abs=1e-5)

    # NAMD leaves the atoms on the deck's axes, and gives only the cell's lengths and angles.
    stretched = Box(system.box.vectors * [1.02, 0.97, 1.05])
    path = write_elsewhere(tmp_path / "namd.dcd", [system.positions] * 2, [stretched, Box([2] * 3)])
    frames = read_frames(path, system)
    assert next(frames).box.vectors == pytest.approx(stretched.vectors, abs=1e-5)
    with pytest.raises(InputError, match="Frame 2: Its cell is not the deck's"):
        next(frames)


@pytest.mark.parametrize("precision", [10, 1e3, 1e5, 1e7])
def test_any_sound_xtc_packing_is_accepted(tmp_path, precision):
    pytest.importorskip("mdtraj")
    for k, system in enumerate([systems.water(), systems.stars(), systems.chains(), ARGON]):
        with TrajectoryWriter(
            tmp_path / f"{k}.xtc", system, interval=1, precision=precision
        ) as out:
            out.on_frame(frame_of(system))
        (frame,) = read_frames(tmp_path / f"{k}.xtc", system)
        images = (frame.positions - system.positions) @ np.linalg.inv(system.box.vectors)
        assert images == pytest.approx(np.rint(images), abs=1 / precision + 1e-6)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("suffix", ["dcd", "xtc", "trr"])
def test_damaged_files_are_read_or_refused(tmp_path, suffix):
    pytest.importorskip("mdtraj" if suffix == "xtc" else "numpy")
    path, chance, refusals = tmp_path / f"damaged.{suffix}", random.Random(1), 0
    sound = write_here(path, ARGON).read_bytes()
    for _ in range(400):
        content = bytearray(sound)
        for _ in range(chance.randint(1, 3)):
            content[chance.randrange(len(content))] = chance.choice([0, 127, 255, *content[::7]])
        path.write_bytes(content)
        try:
            assert all(f.positions.shape == (20, 3) for f in read_frames(path, ARGON))
        except InputError:
            refusals += 1
    assert refusals > 10

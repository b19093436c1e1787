"""Input that asks for too much is refused by name, quickly, and before memory is taken for it."""

import itertools
import os
import re
import struct
import time
import tracemalloc
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import amber_files
from gromacs_files import FORCE_FIELD, write
from jostle import InputError, read_coordinates
from jostle.dynamics import layouts
from jostle.formats.charmm import read_charmm
from jostle.formats.coordinates import Coordinates
from jostle.formats.gromacs import read_topology
from jostle.formats.gromacs.preprocessor import preprocess
from jostle.model import limits
from jostle.model.minimization import LONGEST_HISTORY
from jostle.model.thermostats.nose_hoover import LONGEST_CHAIN
from samples import SAMPLES

HUGE = str(2**31)
ATOMS = "2,147,483,648 atoms, and the limit is 100,000,000"


@contextmanager
def refused_at_once(message):
    """Tracing slows Python about fivefold, so the time allowed is that of a second or two."""
    began = time.process_time()
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message) as caught:
            yield
        assert tracemalloc.get_traced_memory()[1] < 20 * 2**20
    finally:
        tracemalloc.stop()
    assert time.process_time() - began < 10
    assert re.match(r"/\S+[: ]", str(caught.value)), "no file is named"


def molecule(size, bonds=(), depth=3, count=1):
    atoms = "".join(f"{n} C 1 R C 1\n" for n in range(1, size + 1))
    lines = "".join(f"{one} {other} 1 0.1 1\n" for one, other in bonds)
    return (
        f"[ moleculetype ]\nM {depth}\n[ atoms ]\n{atoms}[ bonds ]\n{lines}[ molecules ]\nM {count}"
    )


def read_top(folder, text, atoms=1):
    path = write(folder, "a.top", FORCE_FIELD + text)
    return read_topology(path, Coordinates(np.zeros((atoms, 3))))


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("top", "Pair 1", f"Pair {10**12}", "1,000,000,000,000 molecules"),
        ("top", "Pair 1", f"Pair {10**8}", "700,000,000 atoms, and the limit"),
        ("top", "Pair 1", f"Pair {10**7}", "has 70000000 atoms, but"),
        ("top", "SOL MW", "SOL " + "W" * 1000, "1,000 characters in a name"),
        ("top", "#define", '#include "a.top"\n#define', "a.top includes itself"),
        ("top", "#define", "#ifndef A\n" * 100_000, "65 conditionals"),
        ("itp", "1 3 3", "1 1000000 1000000", "1,000,000 points along the edge of a CMAP"),
        ("itp", "N H 9 0 1 2\n", "N H 9 0 0 2\n" * 1000, "65 terms in one torsion"),
        ("gro", "    7\n", HUGE + "\n", ATOMS),
        ("gro", "    7\n", "90000000\n", "cut short"),
        ("psf", "16 !NATOM", HUGE + " !NATOM", ATOMS),
        ("psf", "16 !NATOM", "90000000 !NATOM", "cut short"),
        ("psf", "14 !NBOND", HUGE + " !NBOND", "cut short"),
        ("psf", "1 !NNB", HUGE + " !NNB", "cut short"),
        ("prm", "CA X 3", "CA X 1000000", "1,000,000 points along the edge of a CMAP"),
        ("xplor", "MULTIPLE= 2", "MULTIPLE= " + HUGE, "declares 2147483648 terms"),
        ("tables", "1 0.25", "1 1e-9", "points in the tables"),
        ("crd", "    3\n", HUGE + "\n", ATOMS),
        ("rst7", "   13 ", HUGE + " ", ATOMS),
        ("prmtop", "      13       5       7", "2147483647\t5", "wider than its 8 columns"),
        ("prmtop", "      13       5       7", "99999999       5       7", "needs 99999999"),
        ("prmtop", "      13       5       7", "      1399999999       7", "atom types in use"),
        ("prmtop", "      24      12", " 1000000      12", "points along the edge of a CMAP"),
        ("old prmtop", "    17     5", "999999     5", "ends before ATOM_NAME"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_count_in_a_file(tmp_path, name, old, new, message):
    path = SAMPLES[name].write(tmp_path)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))
    with refused_at_once(message):
        SAMPLES[name].read(tmp_path)


def test_a_prmtop_with_wide_fields_that_claims_too_many_atoms(tmp_path):
    path = SAMPLES["prmtop"].write(tmp_path)
    counts = "".join(f"{n:12}" for n in [2**31 - 1, *amber_files.sections()["POINTERS"][1:]])
    path.write_text(f"%FLAG POINTERS\n%FORMAT(30I12)\n{counts}\n")
    with refused_at_once("2,147,483,647 atoms"):
        SAMPLES["prmtop"].read(tmp_path)


@pytest.mark.parametrize(
    ("size", "message"), [(76, "but has 76 bytes"), (4 + 24 * 2**31, ATOMS), (2**40, "but has")]
)
def test_a_coor_file_that_claims_too_many_atoms(tmp_path, size, message):
    path = write(tmp_path, "a.coor", struct.pack("<I", 2**31))
    os.truncate(path, size)  # a hole, which takes no room
    with refused_at_once(message):
        read_coordinates(path)


@pytest.mark.parametrize(
    ("text", "message"), [("", "zero bytes"), ("; x\n" * 2000, "bytes in the")]
)
def test_a_huge_file_is_not_read(tmp_path, text, message):
    path = write(tmp_path, "a.top", text)
    os.truncate(path, 2**36)
    with refused_at_once(message):
        list(preprocess(path, {}, []))


@pytest.mark.parametrize("name", [name for name in SAMPLES if name != "itp"])
def test_a_pipe_or_a_device_is_not_opened(tmp_path, name):
    path = SAMPLES[name].write(tmp_path)
    terminal = os.openpty()
    for make in (os.mkfifo, lambda path: path.symlink_to(os.ttyname(terminal[1]))):
        path.unlink()
        make(path)
        with refused_at_once("a pipe, a socket or a device"):
            SAMPLES[name].read(tmp_path)
    for end in terminal:
        os.close(end)


@pytest.mark.parametrize(("depth", "uses"), [(9, 1), (4, 1000)], ids=["one line", "many lines"])
def test_a_billion_laughs(tmp_path, depth, uses):
    macros = "".join(f"#define L{k + 1}{f' L{k}' * 10}\n" for k in range(depth))
    with refused_at_once("too much text"):
        read_top(tmp_path, f"{macros}[ system ]\n" + f"L{depth}\n" * uses)


@pytest.mark.parametrize(
    ("files", "times", "padding", "message"),
    [(70, 1, 0, "65 includes within"), (9, 10, 0, "10,001 includes"), (9, 10, 10**5, "again")],
)
def test_includes_that_multiply(tmp_path, files, times, padding, message):
    for k in range(files):
        write(tmp_path, f"{k}.itp", f'#include "{k + 1}.itp"\n' * times)
    write(tmp_path, f"{files}.itp", ";" * padding)
    with pytest.raises(InputError, match=message):
        read_top(tmp_path, '#include "0.itp"\n')


@pytest.mark.parametrize(
    ("size", "bonds", "message"),
    [
        (5000, [(1, k) for k in range(2, 5001)], "paths along bonds.*\n.*atom 1, which has 4999"),
        (1000, list(itertools.pairwise(range(1, 1001))), "between two excluded atoms.*\n.*nrexcl"),
    ],
    ids=["dense", "long"],
)
def test_an_exclusion_depth_of_a_million(tmp_path, size, bonds, message):
    with refused_at_once(message):
        read_top(tmp_path, molecule(size, bonds, depth=10**6), size)


def test_terms_that_multiply_with_the_molecules(tmp_path):
    with refused_at_once("terms and exclusions"):
        read_top(tmp_path, molecule(2, [(1, 2)] * 2000, count=10**6))


def test_a_type_for_every_atom(tmp_path):
    count = limits.ATOM_TYPES.most + 1
    atoms = "".join(f"{n} A 1 R C T{n} 0.0 12.0 0\n" for n in range(1, count + 1))
    lists = "".join(f"0 !{name}\n" for name in ("NBOND", "NTHETA", "NPHI", "NIMPHI"))
    psf = write(tmp_path, "a.psf", f"PSF\n{count} !NATOM\n{atoms}{lists}")
    with refused_at_once("10,001 atom types"):
        read_charmm(psf, [write(tmp_path, "a.prm", "NONBONDED\nT* 0 -1 1\n")], np.zeros((count, 3)))


def test_the_manual_gives_every_limit():
    page = (Path(__file__).parents[1] / "docs" / "limits.md").read_text()
    rows = dict(re.findall(r"(?m)^\| `(\w+)` \| ([\d,]+)", page))
    values = {name: getattr(value, "most", value) for name, value in vars(limits).items()}
    assert rows == {name: f"{most:,}" for name, most in values.items() if isinstance(most, int)}


def test_the_manual_gives_the_limits_of_the_engine():
    page = (Path(__file__).parents[1] / "docs" / "limits.md").read_text()
    for limit, subject in (
        (layouts.MOST_BATHS, "thermostats that scale"),
        (layouts.MOST_PARTS, "parts into which"),
        (LONGEST_CHAIN, "links in a Nosé-Hoover"),
        (LONGEST_HISTORY, "steps that L-BFGS"),
    ):
        assert f"| {limit:,} | {subject}" in page

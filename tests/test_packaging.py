"""What the wheel and the sdist hold, and what starting up imports."""

import shutil
import subprocess
import sys
import tarfile
import zipfile
from email import message_from_bytes
from pathlib import Path

import pytest

import jostle

ROOT = Path(__file__).parents[1]
LITTER = ["src/jostle/md.log", "examples/ethanol/run.xtc", "docs/notes.txt", "scratch.py"]


def files_in(folder):
    paths = (path for path in folder.rglob("*") if "__pycache__" not in path.parts)
    return {path.relative_to(folder).as_posix() for path in paths if path.is_file()}


def build(kind, folder):
    command = [sys.executable, "-m", "hatchling", "build", "-t", kind]
    subprocess.run(command, cwd=folder, check=True)
    (built,) = (folder / "dist").iterdir()
    return built


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    """The unpacked sdist of a checkout in which someone has been working."""
    pytest.importorskip("hatchling")
    folder = tmp_path_factory.mktemp("sdist")
    ignore = shutil.ignore_patterns(".git", ".venv", ".*_cache", "dist", "shared")
    checkout = shutil.copytree(ROOT, folder / "checkout", ignore=ignore)
    for name in LITTER:
        (checkout / name).touch()
    with tarfile.open(build("sdist", checkout)) as archive:
        archive.extractall(folder, filter="data")
    return folder / f"jostle-{jostle.__version__}"


def test_the_sdist_has_the_tests_and_the_manual_but_no_litter(sdist):
    for folder in ["src", "tests", "docs"]:
        assert files_in(sdist / folder) == files_in(ROOT / folder)
    assert {"LICENSE", "Makefile", ".python-version"} <= files_in(sdist)
    assert "examples/ethanol/topol.top" in files_in(sdist)
    assert not files_in(sdist) & set(LITTER)


def test_the_wheel_has_the_whole_package_and_nothing_else(sdist, tmp_path):
    record = f"jostle-{jostle.__version__}.dist-info"
    with zipfile.ZipFile(build("wheel", shutil.copytree(sdist, tmp_path / "copy"))) as wheel:
        names = set(wheel.namelist())
        metadata = message_from_bytes(wheel.read(f"{record}/METADATA"))
        assert b"jostle = jostle.cli:main" in wheel.read(f"{record}/entry_points.txt")
    assert {name for name in names if not name.startswith(record)} == files_in(ROOT / "src")
    assert {".py", ".cpp", ".h", ".tcl", ".typed"} <= {Path(name).suffix for name in names}
    assert f"{record}/licenses/LICENSE" in names
    for extra in metadata.get_all("Provides-Extra"):
        assert extra in ("dev", "nvrtc") or f"`{extra}`" in (ROOT / "docs/install.md").read_text()


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", *arguments]
    done = subprocess.run(command, cwd=ROOT / "src", check=True, capture_output=True, text=True)
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


@pytest.mark.parametrize("arguments", [("-c", "import jostle"), ("-m", "jostle", "--help")])
def test_starting_imports_nothing_slow(arguments):
    slow = "numpy scipy matplotlib mdtraj cupy cuda mpi4py pymbar tkinter openmm ase torch jax"
    engine = "jostle.simulation jostle.backends jostle.forces jostle.decks jostle.formats"
    imported = imported_by(*arguments)
    assert "jostle.model.version" in imported
    assert not imported & {*slow.split(), *engine.split()}

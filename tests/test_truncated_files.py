"""CHARMM, NAMD and AMBER files cut at any byte give the whole file's result or an error."""

import itertools

import numpy as np
import pytest

import amber_files
import charmm_files
import drude_files
import jostle
from jostle import InputError
from jostle.formats.charmm import read_charmm
from jostle.formats.extra_bonds import read_extra_bonds
from jostle.formats.xsc import read_xsc


def flatten_system(system):
    """Return every number that the energy depends on."""
    terms = [*system.bonded.values(), *system.virtual_sites.values()]
    arrays = [
        *(system.positions, system.masses, system.charges, system.exclusions, *system.cmaps),
        *(system.lennard_jones.c6, system.lennard_jones.c12, system.born_radii),
        *(system.born_screening, system.box and system.box.vectors),
        *(array for each in terms for array in (each.atoms, each.parameters)),
        system.drude and system.drude.anisotropy.atoms,
    ]
    return np.concatenate([np.ravel(array) for array in arrays if array is not None]).tolist()


def assert_no_other_result(path, text, read, *, start="", whole_lines=True):
    """Cut `text` after `start`: at three bytes of each line, and with `whole_lines` at its end."""
    path.write_text(text)
    expected, generator = read(), np.random.default_rng(0)
    ends = np.cumsum([0, *map(len, text.splitlines(keepends=True))])
    lengths = set(range(len(text) - 12, len(text)))
    for first, last in itertools.pairwise(ends):
        lengths |= {last, *generator.integers(first, last, 3)}
    for length in sorted(lengths):
        truncated = text[:length]
        if length < text.index(start) or (not whole_lines and truncated.endswith("\n")):
            continue
        path.write_text(truncated)
        try:
            assert read() == expected, truncated[-200:]
        except InputError:
            continue


def read_toy_charmm(directory, *extra_names, atom_count=15):
    paths = [directory / name for name in ("a.prm", *extra_names)]
    return flatten_system(read_charmm(directory / "a.psf", paths, np.zeros((atom_count, 3))))


@pytest.fixture
def charmm_directory(tmp_path):
    (tmp_path / "a.psf").write_text(charmm_files.psf_text())
    (tmp_path / "a.prm").write_text(charmm_files.PARAMETERS)
    return tmp_path


@pytest.mark.parametrize("flags", ["CMAP XPLOR", "EXT CHEQ XPLOR"])
def test_truncated_psf(charmm_directory, flags):
    text = charmm_files.psf_text(flags, excluded=[(0, 14)], cmaps=[(*range(4), *range(1, 5))])
    path = charmm_directory / "a.psf"
    assert_no_other_result(path, text, lambda: read_toy_charmm(charmm_directory), start="!NPHI")


def test_truncated_drude_psf(tmp_path):
    drude_files.write_deck(tmp_path)
    text = drude_files.psf_text()

    def read():
        return read_toy_charmm(tmp_path, atom_count=len(drude_files.ATOMS))

    assert_no_other_result(tmp_path / "a.psf", text, read, start="!NCRTERM")


def test_psf_marked_cmap_runs_without_the_section_if_no_cmap_applies(charmm_directory):
    whole = charmm_files.psf_text(cmaps=[])
    (charmm_directory / "a.psf").write_text(whole)
    expected = read_toy_charmm(charmm_directory)
    (charmm_directory / "a.psf").write_text(whole[: whole.rindex("0 !NCRTERM")])
    with pytest.raises(InputError, match=r"ends before its !NCRTERM section, and .*a\.prm:\d+"):
        read_toy_charmm(charmm_directory)
    (charmm_directory / "a.prm").write_text(charmm_files.PARAMETERS.replace(charmm_files.CMAP, ""))
    assert read_toy_charmm(charmm_directory) == expected


def test_truncated_parameter_file(charmm_directory):
    path, text = charmm_directory / "a.prm", charmm_files.PARAMETERS

    def read():
        return read_toy_charmm(charmm_directory)

    expected = read()
    path.write_text(text.removesuffix("END\n"))
    assert read() == expected
    assert_no_other_result(path, text, read, start="NONBONDED", whole_lines=False)


def test_truncated_stream_file(charmm_directory):
    text = "* Ions\n*\nread para card flex append\nNBFIX\nOT ION -0.5 3.05\nNB ION -0.2 3.15\nEND\n"

    def read():
        return read_toy_charmm(charmm_directory, "a.str")

    assert_no_other_result(charmm_directory / "a.str", text, read, start="card", whole_lines=False)


def test_last_number_of_a_file_without_an_end_marker(charmm_directory):
    text = "BOND CA CA 300.0 1.525\nBOND CA NB 300.0 1.345\nBOND NB CB 310.0 1.43"
    (charmm_directory / "a.xplor").write_text(text)
    with pytest.raises(InputError, match=r"a\.xplor:3: .* no newline"):
        read_toy_charmm(charmm_directory, "a.xplor")
    path = charmm_directory / "extra"
    text = "bond 0 1 5.0 1.525\nbond 0 2 5.0 2.525\nbond 1 2 5.0 1.525"
    path.write_text(text)
    assert read_extra_bonds(path, 3)["spring"].parameters[2, 0] == pytest.approx(0.1525)
    path.write_text(text[:-2])
    with pytest.raises(InputError, match=r"extra:3: .* no newline"):
        read_extra_bonds(path, 3)


@pytest.mark.parametrize(
    "preceding_lines",
    [
        "bond 0 1 5.0 1.525",
        "angle 0 1 2 5.0 109.5",
        "bond 0 1 5.0 1.5\nbond 0 2 5.0 2.25\nbond 0 2 1.0 2.75",
    ],
)
def test_irregular_lines_need_no_final_newline(tmp_path, preceding_lines):
    path = tmp_path / "extra"
    path.write_text(f"{preceding_lines}\nbond 1 2 5.0 3.5")
    assert read_extra_bonds(path, 3)["spring"].parameters[-1, 0] == pytest.approx(0.35)


def test_truncated_crd(tmp_path):
    path, line = (
        tmp_path / "a.crd",
        "{0:5}    1 ALA  CA     1.23456   2.34567{0:4}.45678 P    1   \n",
    )
    text = "* title\n*\n    3\n" + "".join(map(line.format, (1, 2, 3)))
    assert_no_other_result(path, text, lambda: jostle.read_coordinates(path).positions.tolist())


def test_truncated_xsc(tmp_path):
    labels = " ".join(f"{vector}_{axis}" for vector in "abco" for axis in "xyz")
    path, text = (
        tmp_path / "a.xsc",
        f"#$LABELS step {labels}\n77 30.5 0 0 0 31.5 0 0 0 32.5 0 0 0\n",
    )
    assert_no_other_result(path, text, lambda: read_xsc(path).box.vectors.tolist())


def build_ff19sb_sections():
    """Return a periodic topology with its sections in LEaP's order."""
    modern, found = amber_files.modern_sections(), amber_files.sections()
    found["POINTERS"][27] = 2
    found["AMBER_ATOM_TYPE"][2] = "XC"
    found |= {"SOLVENT_POINTERS": [1, 3, 2], "ATOMS_PER_MOLECULE": [7, 3, 3]}
    found |= {"BOX_DIMENSIONS": [109.471219, 30.0, 30.0, 30.0], "RADIUS_SET": ["bond"]}
    found |= {name: modern[name] for name in ("RADII", "SCREEN", "IPOL")}
    return found | {
        "CMAP_COUNT": [1, 1],
        "CMAP_RESOLUTION": [4],
        "CMAP_PARAMETER_01": np.linspace(0, 1, 16).tolist(),
        "CMAP_INDEX": [1, 2, 3, 4, 5, 1],
    }


@pytest.mark.parametrize("name", ["a.parm7", "a.rst7"])
def test_truncated_amber_files(tmp_path, name):
    velocities = np.random.default_rng(0).uniform(0.5, 1, (13, 3))
    cell = [31.0] * 3 + [109.471219] * 3
    texts = {
        "a.parm7": amber_files.prmtop_text(build_ff19sb_sections()).replace(
            "V0001.000", "V0001.000  DATE = 01/02/26  12:00:00"
        ),
        "a.rst7": amber_files.restart_text(amber_files.positions() * 10, velocities, cell),
    }
    for each, text in texts.items():
        (tmp_path / each).write_text(text)

    def read():
        return flatten_system(jostle.read_system(tmp_path / "a.parm7", tmp_path / "a.rst7"))

    start = "%FLAG EXCLUDED" if name == "a.parm7" else ""
    assert_no_other_result(tmp_path / name, texts[name], read, start=start)


def test_max_warnings_allows_ff19sb_types_without_cmap_and_a_restart_without_a_box(tmp_path):
    sections = {name: rows for name, rows in build_ff19sb_sections().items() if "CMAP" not in name}
    paths = tmp_path / "a.parm7", tmp_path / "a.rst7"
    paths[0].write_text(amber_files.prmtop_text(sections))
    paths[1].write_text(amber_files.restart_text(amber_files.positions() * 10))
    with pytest.raises(InputError, match=r"(?s)has no box.*CMAP_COUNT.*--maxwarn 2"):
        jostle.read_system(*paths)
    system = jostle.read_system(*paths, max_warnings=2)
    assert not system.cmaps
    assert system.box.lengths == pytest.approx([3, 3, 3])

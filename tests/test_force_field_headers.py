"""1-4 factors, mixing and exclusions that force-field files state, alone and under a NAMD deck."""

import numpy as np
import pytest

import amber_files
import drude_files
import jostle
from jostle import InputError
from jostle.decks.namd import tcl
from namd_files import PARAMETERS, write_deck

CHARGE_PRODUCT_14 = -0.3 * 0.3
# c6 of the types C and H, in kJ/mol nm^6: 2 ε Rmin^6.
ARITHMETIC_C6, GEOMETRIC_C6 = (
    2 * np.sqrt(0.06 * 0.02) * 4.184 * rmin**6 for rmin in (0.2 + 0.13, 2 * np.sqrt(0.2 * 0.13))
)
WATER_LINES = "OT 0 -0.15 1.77\nHT 0 -0.04 0.22\n"


@pytest.fixture(autouse=True)
def use_plain_tcl(monkeypatch):
    monkeypatch.setattr(tcl, "interpreters", dict)


def write_files(directory, header, *commands):
    deck = write_deck(directory, *commands)
    (directory / "a.prm").write_text(PARAMETERS.replace("NONBONDED", f"NONBONDED {header}"))
    return deck


def read_system(directory, *parameter_files):
    paths = [directory / name for name in parameter_files or ["a.prm"]]
    return jostle.read_system(directory / "a.psf", directory / "a.pdb", parameters=paths)


def assert_rules(system, coulomb_scale, c6):
    ((c6_14, _, charge_product),) = system.bonded["pair_14"].parameters
    assert charge_product == pytest.approx(coulomb_scale * CHARGE_PRODUCT_14)
    assert (c6_14, system.lennard_jones.c6[tuple(system.types[[0, 3]])]) == pytest.approx((c6, c6))


@pytest.mark.parametrize(
    ("header", "coulomb_scale", "c6"),
    [
        ("", 1, ARITHMETIC_C6),
        ("nbxmod 5 atom cdiel -\ncutnb 14.0 eps 1.0 e14fac 0.5 geom", 0.5, GEOMETRIC_C6),
        ("NBXMOD 5\nE14F 0.4 ARIT", 0.4, ARITHMETIC_C6),
        ("nbxmod 5\ngeometric", 1, GEOMETRIC_C6),
        ("nbxmod 5-\ne14fac=5D-1, geom", 0.5, GEOMETRIC_C6),
    ],
)
def test_header_sets_the_14_scale_and_the_mixing_rule(tmp_path, header, coulomb_scale, c6):
    write_files(tmp_path, header)
    assert_rules(read_system(tmp_path), coulomb_scale, c6)


def test_xplor_header_sets_the_14_scale(tmp_path):
    write_files(tmp_path, "")
    (tmp_path / "a.xplor").write_text("REMARKS options\nNBONDS\n NBXMod=5 E14Fac=0.4\nEND\n")
    assert_rules(read_system(tmp_path, "a.prm", "a.xplor"), 0.4, ARITHMETIC_C6)


@pytest.mark.parametrize(("mode", "exclusion_count"), [(1, 0), (2, 5), (3, 8), (-3, 8), (4, 9)])
def test_header_sets_the_exclusions(tmp_path, mode, exclusion_count):
    write_files(tmp_path, f"nbxmod {mode}")
    system = read_system(tmp_path)
    assert len(system.exclusions) == exclusion_count
    assert "pair_14" not in system.bonded


@pytest.mark.parametrize("option", ["rdie", "eps 15.0", "nbxmod 7"])
def test_unsupported_header_options_are_refused(tmp_path, option):
    write_files(tmp_path, option)
    with pytest.raises(InputError, match=rf"a\.prm:13: .*{option.split()[0].upper()}"):
        read_system(tmp_path)


@pytest.mark.parametrize("order", [("a.prm", "b.prm"), ("b.prm", "a.prm")])
def test_only_files_with_14_pairs_decide_the_14_scale(tmp_path, order):
    write_files(tmp_path, "e14fac 0.5 geom")
    solute = (tmp_path / "a.prm").read_text().replace(WATER_LINES, "")
    (tmp_path / "a.prm").write_text(solute)
    (tmp_path / "b.prm").write_text(f"NONBONDED e14fac 1.0\n{WATER_LINES}")
    assert_rules(read_system(tmp_path, *order), 0.5, GEOMETRIC_C6)

    hydrogen_line = "H 0 -0.02 1.3\n"
    (tmp_path / "a.prm").write_text(solute.replace(hydrogen_line, ""))
    (tmp_path / "b.prm").write_text(f"NONBONDED e14fac 1.0\n{WATER_LINES}{hydrogen_line}")
    with pytest.raises(InputError, match=r"has E14FAC .*, but .* has E14FAC"):
        read_system(tmp_path, *order)


def test_each_part_of_a_concatenated_file_has_its_own_header(tmp_path):
    write_files(tmp_path, "e14fac 0.5 geom")
    solute = (tmp_path / "a.prm").read_text().replace(WATER_LINES, "")
    water = f"NONBONDED e14fac 1.0\n{WATER_LINES}END\n"
    for text in (solute + water, water + solute):
        (tmp_path / "a.prm").write_text(text)
        assert_rules(read_system(tmp_path), 0.5, GEOMETRIC_C6)
    (tmp_path / "a.prm").write_text(water + solute + "NBONDS e14fac 0.4\n")
    assert_rules(read_system(tmp_path), 0.4, GEOMETRIC_C6)


def test_header_of_an_unused_file_has_no_effect(tmp_path):
    write_files(tmp_path, "e14fac 1.0")
    (tmp_path / "b.prm").write_text("NONBONDED e14fac 0.5 geom\nZZ 0 -0.1 2.0\n")
    assert_rules(read_system(tmp_path, "a.prm", "b.prm"), 1, ARITHMETIC_C6)


def test_thole_header_sets_the_cutoff_unless_a_deck_does(tmp_path):
    deck = drude_files.write_deck(tmp_path)
    with (tmp_path / "a.prm").open("a") as file:
        file.write("THOLE TCUT 4.5 MAXNBTHOLE 5000\n")
    assert read_system(tmp_path).drude.pair_cutoff == pytest.approx(0.45)
    assert jostle.load_deck(deck).system.drude.pair_cutoff == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("header", "remedy"),
    [
        ("e14fac 0.5", "'1-4scaling 0.5' for the force field's"),
        ("geom", "'vdwGeometricSigma on' for the force field's"),
        ("eps 15", "'dielectric 15' for the force field's"),
        ("rdie", "'dielectric 1' for NAMD's result"),
    ],
)
def test_deck_must_set_a_keyword_whose_default_contradicts_the_header(tmp_path, header, remedy):
    with pytest.raises(InputError, match=r"a\.prm:13 has") as caught:
        jostle.load_deck(write_files(tmp_path, header))
    assert remedy in caught.value.remedy


def test_deck_keywords_override_the_header(tmp_path, caplog):
    agreeing = write_files(tmp_path, "e14fac 0.5 geom", "1-4scaling 0.5; vdwGeometricSigma on")
    assert_rules(jostle.load_deck(agreeing).system, 0.5, GEOMETRIC_C6)
    assert not caplog.text
    differing = write_files(tmp_path, "e14fac 0.5 geom", "1-4scaling 1; vdwGeometricSigma off")
    assert_rules(jostle.load_deck(differing).system, 1, ARITHMETIC_C6)
    assert "has E14FAC 0.5, but 1-4scaling 1" in caplog.text


def load_amber_deck(directory, sections, *commands):
    (directory / "a.parm7").write_text(amber_files.prmtop_text(sections))
    (directory / "a.rst7").write_text(amber_files.restart_text(amber_files.positions() * 10))
    files = {"amber": "on", "parmfile": "a.parm7", "ambercoor": "a.rst7", "coordinates": None}
    return jostle.load_deck(write_deck(directory, *commands, **files)).system


@pytest.mark.parametrize("commands", [[], ["1-4scaling 0.833333"], ["1-4scaling 1; scnb 1"]])
def test_deck_keeps_the_mixed_14_factors_of_a_prmtop(tmp_path, commands):
    unscaled_sections = amber_files.modern_sections()
    unscaled_sections |= dict.fromkeys(("SCEE_SCALE_FACTOR", "SCNB_SCALE_FACTOR"), [1.0] * 4)
    unscaled = load_amber_deck(tmp_path, unscaled_sections, "scnb 1").bonded["pair_14"]
    mixed = load_amber_deck(tmp_path, amber_files.modern_sections(), *commands).bonded["pair_14"]
    divisors = {
        (0, 3): (3, 1.5),
        (1, 4): (2, 1.2),
        (2, 5): (1, 1),
        (1, 6): (2, 1.2),
        (6, 5): (3, 1.5),
    }
    expected = np.array([divisors[tuple(pair)] for pair in mixed.atoms.tolist()])[:, [0, 0, 1]]
    np.testing.assert_allclose(mixed.parameters * expected, unscaled.parameters)


def test_deck_that_contradicts_a_prmtop_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"SCEE = 1 and 1\.2 and 1\.5 .* 0\.5 is none of these"):
        load_amber_deck(tmp_path, amber_files.modern_sections(), "1-4scaling 0.5")
    with pytest.raises(InputError, match=r"(?s)SCEE = 1\.2, .*'1-4scaling 0\.833333'"):
        load_amber_deck(tmp_path, amber_files.sections())

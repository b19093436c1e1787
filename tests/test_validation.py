"""The validation table: its entries on each device, and its comparisons on made-up data."""

import functools
import json
import lzma
import math
from types import SimpleNamespace

import numpy as np
import pytest

from jostle import AlchemicalEnergies, Window
from shared_data import SHARED, unpack
from validation.__main__ import main
from validation.alchemy import compare_alchemy
from validation.build import uses_deck
from validation.compare import compare_arrays, compare_energies
from validation.data import find_entries
from validation.measure import validate

CASES = SHARED / "cases"
ENTRIES = find_entries(CASES) if CASES.is_dir() else []
# Each alchemical entry has kernels of its own to compile, so only one of each program's is quick.
QUICK_ALCHEMY = ("alch_dec_IDWS_fs", "decouple_foreign_lambdas")


@pytest.fixture(scope="module")
def case_folder(tmp_path_factory):
    return functools.cache(lambda case: unpack(f"cases/{case}", tmp_path_factory.mktemp(case)))


def failures(entry, folder, device):
    """On the CPU, take mixed precision only where test_cases.py takes double."""
    one = "mixed" if entry.case.startswith(("gmx", "nist_lj")) else "double"
    outcome = validate(entry, folder, [one] if device == "cpu" else ["mixed", "double"], device, 1)
    if "needs Tcl" in (outcome.error or ""):
        pytest.skip("no Tcl")
    assert outcome.error is None
    assert all(outcome.rows.values())
    return [
        row
        for rows in outcome.rows.values()
        for row in rows
        if outcome.judges(row) and not row.passed
    ]


def marked(entry):
    record = entry.record
    is_slow = record["n_atoms"] > 10_000 or (
        "free_energy" in record["settings"]["other"] and record["id"] not in QUICK_ALCHEMY
    )
    return pytest.param(entry, id=entry.name, marks=[pytest.mark.slow] * is_slow)


@pytest.mark.parametrize("entry", [marked(entry) for entry in ENTRIES])
def test_entry(device, case_folder, entry):
    assert failures(entry, case_folder(entry.case), device) == []


def compared(energies, terms, differences=None, precision="double"):
    record = {
        "energies_kj_mol": energies | {"potential": sum(energies.values())},
        "cross_check": differences and {"difference_kj_mol": differences},
    }
    return {row.quantity: row for row in compare_energies(record, terms, precision)}


@pytest.mark.parametrize(
    ("reference", "differences", "precision", "tolerance"),
    [
        (10.0, None, "double", 1e-3),
        (-1e5, None, "double", 0.1),
        (10.0, None, "mixed", 0.05),
        (-1e5, None, "mixed", 5.0),
        (10.0, {"bond": -0.3}, "double", 0.6),
        (-1e5, {"bond": 0.3}, "mixed", 5.0),
    ],
)
def test_an_energy_fails_just_beyond_its_tolerance(reference, differences, precision, tolerance):
    for share, passes in ((0.99, True), (-0.99, True), (1.01, False), (-1.01, False)):
        found = {"bond": reference + share * tolerance}
        rows = compared({"bond": reference}, found, differences, precision)
        assert [row.passed for row in rows.values()] == [passes, passes]


def test_each_alchemical_value_is_judged():
    record = {
        "inputs": {},
        "energies_kj_mol": {"potential": 0.0},
        "cross_check": {"difference_kj_mol": {"potential": 0.01}, "dhdl_kj_mol": {"dVvdw/dl": 2.1}},
        "extra": {
            "dhdl_kj_mol": {"dVvdw/dl": 2.0},
            "dhdl_file": {"Delta H lambda to 0": 1.0, "Delta H lambda to 1": 3.0},
        },
    }
    alchemy = AlchemicalEnergies(
        window=Window(0.5, [0, 1]),
        derivatives={"lj": 2.19, "coulomb": 0.002},
        slope=0.0,
        parts={"lj": np.array([1.019, 3.021])},
    )
    rows = compare_alchemy(record, None, SimpleNamespace(alchemy=alchemy), None, "double")
    verdicts = {"dVvdw/dl": True, "dVremain/dl": False, "ΔH to 0": True, "ΔH to 1": False}
    assert {row.quantity: row.passed for row in rows} == verdicts


def test_terms_are_summed_as_the_reference_splits_them():
    terms = {"lj_short_range": 1, "lj_14": 2, "coulomb_short_range": 4, "coulomb_14": 8, "gb": 16}
    for energies in (
        {"lj": 3, "coulomb+gb": 28},
        {"lj": 1, "lj_14": 2, "coulomb": 4, "coulomb_14": 8, "gb": 16},
        {"lj": 3, "coulomb_real": 5, "coulomb_self": -9, "coulomb_exclusion": 8, "coulomb+gb": 24},
    ):
        assert {row.difference for row in compared(energies, terms).values()} == {0}


def test_missing_extra_and_undefined_terms_fail():
    rows = compared({"bond": 1.0, "angle": 2.0}, {"bond": 1.0, "cmap": 2.0})
    assert {name for name, row in rows.items() if not row.passed} == {"angle", "cmap"}
    assert not compared({"bond": 1.0}, {"bond": math.nan})["bond"].passed


def test_differences_that_cancel_do_not_widen_a_sum():
    rows = compared({"bond": 1.0, "angle": 2.0}, {"bond": 1, "angle": 2}, {"bond": 3, "angle": -3})
    assert rows["potential"].tolerance == 1e-3


def test_arrays():
    forces = np.random.default_rng(1).normal(size=(20, 3))
    assert compare_arrays("forces", forces * 1.00009, forces, 1e-4, math.nan).passed
    assert not compare_arrays("forces", forces * 1.00011, forces, 1e-4, math.nan).passed
    assert compare_arrays("forces", forces * 1.00011, forces, 1e-4, 6e-5).passed
    assert not compare_arrays("forces", forces[::-1], forces, 1e-4, 6e-5).passed
    assert not compare_arrays("forces", forces * math.nan, forces, 1e-4, 6e-5).passed


def test_a_deck_is_used_unless_the_notes_say_that_it_differs():
    assert uses_deck({"inputs": {"conf": "a"}, "notes": ["The conf is a later edit."]})
    assert not uses_deck({"inputs": {"conf": "a"}, "notes": ["The conf says rigidBonds all."]})
    assert not uses_deck({"inputs": {}, "notes": []})


@pytest.fixture
def dimer_cases(tmp_path):
    """Two Lennard-Jones atoms 1.5 σ apart, with a right and a wrong entry."""
    folder = tmp_path / "dimer"
    folder.mkdir()
    (folder / "two.xyz.xz").write_bytes(lzma.compress(b"2\n\nA 0 0 0\nA 1.5 0 0\n"))
    energy, virial = 4 * (1.5**-12 - 1.5**-6), 24 * (2 * 1.5**-12 - 1.5**-6)

    def entry(name, error=0.0):
        coulomb = ("cutoff_nm", "modifier", "ewald_alpha_per_nm", "constant_kj_nm_per_mol_e2")
        vdw = {"cutoff_nm": 3, "modifier": "none", "switch_nm": None, "dispersion_correction": 0}
        return dict.fromkeys(("version", "forces", "pressure_bar", "cross_check")) | {
            "id": name,
            "program": "formula",
            "n_atoms": 2,
            "inputs": {"coordinates": "two.xyz.xz"},
            "settings": {
                "box_nm": [10, 10, 10],
                "coulomb": dict.fromkeys(coulomb) | {"method": "none"},
                "vdw": vdw,
                "constraints": "none",
                "positions": "as in the file",
                "other": {"sigma_nm": 1, "epsilon_kj_mol": 1},
            },
            "energies_kj_mol": {"lj": energy + error, "potential": energy},
            "virial_kj_mol": {"scalar": virial},
        }

    entries = [entry("right"), entry("wrong", 0.06)]
    (folder / "reference.json").write_text(json.dumps({"entries": entries}))
    return ["--cases", str(tmp_path), "--precision", "mixed"]


def test_the_command_fails_on_a_wrong_number(dimer_cases, capsys):
    assert main([*dimer_cases, "--jobs", "2"]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines if line.endswith("FAIL")] == ["lj"]
    assert lines[-1] == "Passed: 1. Failed: 1 (dimer:wrong)."


def test_the_summary(dimer_cases, capsys):
    assert main([*dimer_cases, "--summary", "dimer:right"]) == 0
    text = capsys.readouterr().out
    assert "| `dimer:right` | formula | 2 | settings |" in text
    assert "dimer:wrong" not in text


def test_an_unknown_entry_is_refused(dimer_cases, capsys):
    with pytest.raises(SystemExit):
        main([*dimer_cases, "dimer:rigth"])
    assert "dimer:right" in capsys.readouterr().err

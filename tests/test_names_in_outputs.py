"""Users' names stay text, and stay distinct, in tables, edr files and plots."""

import csv
import os
from dataclasses import replace

import pytest

import systems
from command_line import call
from jostle import Dynamics, EnergyWriter
from jostle.output.outputs import Outputs
from jostle.output.plan import OutputPlan
from output_data import sample_of


def test_a_force_never_takes_another_column_of_the_csv_file(tmp_path):
    terms = {"total": 1.0, "potential": 2.0, 'a,"b"\r水': 4.0}
    sample = replace(sample_of(0), terms=terms)
    with EnergyWriter(tmp_path / "a.csv") as writer:
        writer.on_energies(sample)
    with (tmp_path / "a.csv").open(newline="", encoding="utf-8") as file:
        (row,) = csv.DictReader(file)
    names = "force total", "force potential", 'a,"b"\r水', "potential", "total"
    assert [float(row[f"{name} (kJ/mol)"]) for name in names] == [1, 2, 4, 7, 7 + sample.kinetic]


def write_edr(directory, terms, pairs):
    interactions = {pair: {"lj_short_range": float(k)} for k, pair in enumerate(pairs)}
    sample = replace(sample_of(0), terms=terms, interactions=interactions)
    with Outputs(OutputPlan(), str(directory / "run"), systems.water(), Dynamics()) as outputs:
        outputs.on_energies(sample)
    return directory / "run.edr"


def test_edr_names_are_distinct_and_have_no_term_for_the_mesh(tmp_path):
    pyedr = pytest.importorskip("pyedr")
    terms = {"lj_short_range": 1.0, "coulomb_reciprocal": 2.0}
    found = pyedr.edr_to_dict(str(write_edr(tmp_path, terms, [("A-B", "C"), ("A", "B-C")])))
    by_groups = {name: values[0] for name, values in found.items() if ":" in name}
    assert by_groups == {'LJ-SR:"A-B"-"C"': 0, 'LJ-SR:"A"-"B-C"': 1}


def test_edr_names_keep_the_bytes_of_the_index_file(tmp_path):
    path = write_edr(tmp_path, {"lj_short_range": 1.0}, [("水", "l\udce9")])
    assert "LJ-SR:水-l".encode() + b"\xe9" in path.read_bytes()


@pytest.mark.filterwarnings("error")
def test_a_plot_takes_any_file_name(tmp_path, capfd):
    path = tmp_path / os.fsdecode("水$a^$".encode() + b"\xe9.csv")
    with EnergyWriter(path) as writer:
        writer.on_energies(sample_of(0))
    assert call(capfd, "plot", str(path), "-o", str(tmp_path / "a.svg")).status == 0
    assert r"\u6c34$a^$\xe9" in (tmp_path / "a.svg").read_text()

"""Real NAMD decks, run as they are, and the steps of NAMD's logs that have no random numbers."""

import numpy as np
import pytest

from jostle import load_deck
from jostle.model.units import BAR_PER_ENERGY_DENSITY, BOLTZMANN, KCAL
from jostle.output.namd.columns import log_columns
from namd_files import needs_tcl
from shared_data import entry_of, unpack

pytestmark = needs_tcl

# NAMD rounds Boltzmann's constant and the bar.
NAMD_KELVIN = BOLTZMANN / KCAL / 0.001987191
NAMD_BAR = 69500 / (BAR_PER_ENERGY_DENSITY * KCAL * 1000)
# In kcal/mol, K and bar. At step 0, the cross-checks are up to 7e-4 from the logs, which come from
# tables and have four decimals. Mixed precision adds 1e-6 of the largest column, which is 3,400.
TOLERANCES = {"ELECT": 4e-3, "POTENTIAL": 4e-3, "TEMP": 6e-4, "GPRESSURE": 0.25}
OTHER_TOLERANCE = 1e-3


def group_pressure(energies):
    return NAMD_BAR * np.trace(energies.group_pressure_tensor) / 3


def follow_log(simulate, tmp_path, case, name, **options):
    """Return each column of a log's rows, as NAMD has it and as Jostle has it."""
    folder = unpack(f"cases/{case}", tmp_path)
    entry = entry_of(folder, name)
    table, deck = entry["extra"]["trajectory"], load_deck(folder / entry["inputs"]["conf"])
    logged = dict(zip(table["columns"], np.transpose(table["rows"]), strict=True))
    simulation = simulate(deck.system, deck.nonbonded, deck.dynamics, **options)
    samples = simulation.run(int(np.ptp(logged["TS"]))).energies
    assert [sample.step for sample in samples] == logged["TS"].tolist()
    rows = [
        log_columns(sample.terms)
        | {"KINETIC": sample.kinetic / KCAL, "TEMP": sample.temperature * NAMD_KELVIN}
        | ({} if sample.box is None else {"GPRESSURE": group_pressure(sample)})
        for sample in samples
    ]
    return logged, {column: np.array([row[column] for row in rows]) for column in rows[0]}


@pytest.mark.parametrize(
    ("case", "name", "short", "long"),
    [
        ("namd_water_md_fep", "MD", 2, 4),
        pytest.param("namd_water_md_fep", "MD_fs", 2, 4, marks=pytest.mark.slow),
        pytest.param("namd_water_md_fep", "MD_noPME", 2, 2, marks=pytest.mark.slow),
        ("namd_ubiquitin_cutoff", "smd_restart", 1, 1),
    ],
)
def test_the_steps_are_those_of_namds_log(simulate, tmp_path, case, name, short, long):
    logged, found = follow_log(simulate, tmp_path, case, name)
    # Between its evaluations of a term, NAMD repeats the last.
    intervals = {"VDW": short, "ELECT": long, "POTENTIAL": long, "GPRESSURE": long}
    for column, values in found.items():
        fresh = logged["TS"] % intervals.get(column, 1) == 0
        allowed = TOLERANCES.get(column, OTHER_TOLERANCE)
        print(f"{name} {column}: {np.abs(values - logged[column])[fresh].max():.4f}")
        np.testing.assert_allclose(
            values[fresh], logged[column][fresh], rtol=0, atol=allowed, err_msg=column
        )

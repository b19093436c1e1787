"""NAMD's thermostats and barostats, turned into settings. The values follow NAMD's manual."""

import numpy as np
import pytest

from jostle import InputError, load_deck
from jostle.decks.namd import tcl
from jostle.model.barostats import BerendsenBarostat
from jostle.model.thermostats import Langevin, Reassign
from jostle.model.thermostats.berendsen import Berendsen
from jostle.model.thermostats.rescale import Rescale
from jostle.model.thermostats.velocity_rescale import VelocityRescale
from namd_files import CELL, LANGEVIN, PISTON, write_deck, write_pdb

STOCHASTIC = {"stochRescale": "on", "stochRescaleTemp": 290, "stochRescalePeriod": 2}
BY_COLUMN = {"tCouple": "on", "tCoupleTemp": 280, "tCoupleFile": "b.pdb"}
FLEXIBLE = PISTON | {"useFlexibleCell": "yes"}
BERENDSEN = CELL | {
    "BerendsenPressure": "on",
    "BerendsenPressureTarget": 2,
    "BerendsenPressureCompressibility": 4.57e-5,
    "BerendsenPressureRelaxationTime": 500,
}


@pytest.fixture
def dynamics(tmp_path, monkeypatch):
    monkeypatch.setattr(tcl, "interpreters", dict)
    write_pdb(tmp_path / "b.pdb", occupancies=5, betas=[1, 2, 0, 0, 3, 0, 0])
    return lambda **changes: load_deck(write_deck(tmp_path, **changes)).dynamics


@pytest.mark.parametrize(
    ("changes", "thermostats"),
    [
        ({"reassignFreq": 0, "langevinTemp": 300}, []),
        (LANGEVIN, [Langevin(310, 5)]),
        (STOCHASTIC, [VelocityRescale(290, 2, interval=20)]),
        ({"rescaleFreq": 50}, [Rescale(300, interval=50)]),
        ({"rescaleFreq": 50, "rescaleTemp": 200}, [Rescale(200, interval=50)]),
        (LANGEVIN | {"reassignFreq": 500}, [Langevin(310, 5), Reassign(300, interval=500)]),
        (BY_COLUMN, [Berendsen(280, 0.1)]),
    ],
)
def test_thermostats(dynamics, changes, thermostats):
    assert list(dynamics(**changes).thermostats) == thermostats


@pytest.mark.parametrize(
    ("changes", "friction"),
    [
        ({"langevinHydrogen": "off"}, [5, 5, 5, 0, 5, 0, 0]),
        ({"langevinDamping": None, "langevinFile": "b.pdb"}, [5] * 7),
        (
            {"langevinDamping": None, "langevinFile": "b.pdb", "langevinCol": "B"},
            [1, 2, 0, 0, 3, 0, 0],
        ),
    ],
)
def test_each_atom_has_its_friction(dynamics, changes, friction):
    (thermostat,) = dynamics(**LANGEVIN | changes).thermostats
    assert (thermostat.atoms, thermostat.friction.tolist()) == (None, friction)


@pytest.mark.parametrize(
    ("start", "increment", "hold", "expected"),
    [
        (25, 30, 100, [25, 55, 85, 100, 100]),
        (25, 30, None, [25, 55, 85, 115, 30025]),
        (100, -40, None, [100, 60, 20, 0, 0]),
        (100, -40, 50, [100, 60, 50, 50, 50]),
        (400, 10, 300, [300] * 5),
    ],
)
def test_reassignment_heats_from_step_0(dynamics, start, increment, hold, expected):
    heating = {"reassignTemp": start, "reassignIncr": increment, "reassignHold": hold}
    (thermostat,) = dynamics(**heating, reassignFreq=50, timestep=2, firsttimestep=100).thermostats
    targets = [thermostat.schedule.at(count * 50 * 0.002) for count in (0, 1, 2, 3, 1000)]
    assert targets == pytest.approx(expected)


@pytest.mark.parametrize(
    ("changes", "shape", "rates"),
    [
        (PISTON, "isotropic", [3, 3, 3]),
        (FLEXIBLE, "flexible", [1, 2, 6]),
        (FLEXIBLE | {"useConstantRatio": "yes"}, "semi-isotropic", [1.5, 1.5, 6]),
        (FLEXIBLE | {"useConstantArea": "yes"}, "constant-area", [0, 0, 6]),
    ],
)
def test_the_piston(dynamics, changes, shape, rates):
    piston = dynamics(**changes, strainRate="1e-6 2e-6 6e-6").barostat
    assert (piston.shape, piston.pressure, piston.temperature) == (shape, 1.01325, 305)
    assert (piston.period, piston.decay) == pytest.approx((0.1, 0.05))
    np.testing.assert_allclose(piston.strain_rate, np.array(rates) / 1000)


def test_an_xsc_file_restarts_the_piston(dynamics, tmp_path):
    (tmp_path / "a.xsc").write_text("7 30 0 0 0 31 0 0 0 32 0 0 0 1e-6 2e-6 3e-6 0 0 0\n")
    restart = FLEXIBLE | {"extendedSystem": "a.xsc", "strainRate": "1 1 1"}
    piston = dynamics(**restart, surfaceTensionTarget=20).barostat
    assert piston.strain_rate == pytest.approx([0.001, 0.002, 0.003])
    assert piston.surface_tension == pytest.approx(20e-3 / 1e5 / 1e-9)  # N/m, over Pa/bar and m/nm


def test_berendsens_barostat(dynamics):
    expected = BerendsenBarostat(2, 0.5, compressibility=4.57e-5, interval=10)
    assert dynamics(**BERENDSEN, BerendsenPressureFreq=10).barostat == expected


@pytest.mark.parametrize(
    ("changes", "phrase"),
    [
        (LANGEVIN | STOCHASTIC, "stochRescale and langevin exclude"),
        (LANGEVIN | {"langevinFile": "b.pdb"}, "each set the friction"),
        (LANGEVIN | {"langevinDamping": None}, "all zero"),
        (BY_COLUMN | {"tCoupleCol": "B"}, "differ between atoms"),
        ({"rescaleFreq": 10, "temperature": None, "velocities": "a.pdb"}, "rescaleTemp is needed"),
        (PISTON | BERENDSEN, "exclude each other"),
        (PISTON | dict.fromkeys(CELL), "needs a periodic cell"),
        (PISTON | {"langevinPistonTemp": None}, "langevinPistonTemp is needed"),
        (PISTON | {"useConstantArea": "yes"}, "needs useFlexibleCell"),
        (PISTON | {"surfaceTensionTarget": 10}, "surfaceTensionTarget needs"),
        (FLEXIBLE | {"useConstantArea": "yes", "useConstantRatio": "yes"}, "exclude each other"),
    ],
)
def test_refusals(dynamics, tmp_path, changes, phrase):
    with pytest.raises(InputError, match=phrase) as caught:
        dynamics(**changes)
    assert caught.value.file == tmp_path / "a.conf"

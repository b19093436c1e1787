"""ASE's optimisers and dynamics on Jostle's forces."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import jostle
import systems
from jostle import InputError, LennardJones, Nonbonded
from reference import relative_error

pytest.importorskip("ase")

from ase import io as ase_io
from ase import units
from ase.calculators import lj
from ase.calculators.calculator import PropertyNotImplementedError
from ase.filters import FrechetCellFilter
from ase.md.verlet import VelocityVerlet
from ase.optimize import LBFGS

from jostle.bridges.ase import JostleCalculator, to_atoms

SHIFTED = Nonbonded(LennardJones(0.9))
SIGMA, EPSILON = 3.4, 0.996 * units.kJ / units.mol


@pytest.fixture
def atoms_of(evaluator_of):
    def make(system, nonbonded=SHIFTED, **options):
        atoms = to_atoms(system)
        atoms.calc = JostleCalculator(evaluator_of(system, nonbonded, **options))
        return atoms

    return make


def test_energy_forces_and_stress_are_those_of_ases_own_lennard_jones(atoms_of):
    atoms = atoms_of(systems.argon(64, 1.9))
    atoms.set_cell(atoms.cell @ [[1, 0.1, 0], [-0.05, 0.9, 0.02], [0.03, 0, 1]], scale_atoms=True)
    theirs = atoms.copy()
    theirs.calc = lj.LennardJones(sigma=SIGMA, epsilon=EPSILON, rc=9.0)
    assert set(atoms.symbols) == {"Ar"}
    assert atoms.get_potential_energy() == pytest.approx(theirs.get_potential_energy(), rel=1e-5)
    assert relative_error(atoms.get_forces(), theirs.get_forces()) < 2e-5
    assert relative_error(atoms.get_stress(), theirs.get_stress()) < 2e-5


def test_an_optimiser_finds_the_crystals_cell(atoms_of):
    crystal = systems.argon_crystal(2.2 * np.eye(3), 0)
    atoms = atoms_of(crystal, Nonbonded(LennardJones(0.95)))
    atoms.set_cell(atoms.cell @ [[1, 0, 0], [0.02, 1, 0], [0, 0, 0.97]], scale_atoms=True)
    atoms.rattle(0.03, seed=1)
    assert LBFGS(FrechetCellFilter(atoms), alpha=2, logfile=None).run(fmax=1e-4, steps=200)
    # Face-centred cubic, with the six shells of neighbours that lie within the cutoff.
    counts, squares = np.array([12, 6, 24, 12, 24, 8]), np.arange(1, 7)
    spacing = SIGMA * (2 * (counts @ squares**-6.0) / (counts @ squares**-3.0)) ** (1 / 6)
    assert atoms.cell.cellpar() == pytest.approx([4 * 2**0.5 * spacing] * 3 + [90] * 3, rel=1e-3)


def test_dynamics_follow_jostles_with_rigid_water(atoms_of, simulate):
    system, physics = systems.water(27), SHIFTED
    dynamics = jostle.Dynamics(0.001, integrator="velocity-verlet", momentum_removal_interval=0)
    simulation = simulate(system, physics, dynamics)
    start = replace(system, positions=simulation.positions, velocities=simulation.velocities)
    atoms = atoms_of(start, physics)
    assert "".join(atoms.symbols[:3]) == "OHH"
    VelocityVerlet(atoms, units.fs).run(5)
    simulation.run(5)
    assert np.abs(atoms.positions / 10 - start.positions).max() > 0.005
    assert np.abs(atoms.positions / 10 - simulation.positions).max() < 1e-5


def test_sites_are_left_out_and_fixed_atoms_kept(atoms_of, evaluator_of):
    system = systems.with_sites()[0]
    order = np.flatnonzero(system.masses)
    system = replace(system, fixed=jostle.FixedAtoms(order[[2, 7]], interact=True))
    atoms = atoms_of(system)
    expected = evaluator_of(system, SHIFTED).forces(system.positions)[order]
    expected[[2, 7]] = 0
    assert len(atoms) == len(order) < len(system)
    assert relative_error(atoms.get_forces() * 964.853, expected) < 1e-5


def test_the_time_can_be_set(atoms_of):
    pull = jostle.SteeredPull([3], [1, 0, 0], stiffness=100.0, speed=0.5)
    atoms = atoms_of(systems.argon(64, 1.9).with_forces(pull))
    before = atoms.get_potential_energy()
    atoms.calc.set(time=2.0)
    assert atoms.get_potential_energy() - before == pytest.approx(50 / 96.4853, rel=1e-4)
    with pytest.raises(PropertyNotImplementedError):
        atoms.get_stress()
    with pytest.raises(InputError, match="no parameter 'cutoff'"):
        atoms.calc.set(cutoff=2.0)


def test_elements_are_guessed():
    names = ["CA", "CA", "1HB", "CB", "DOH2", "HG"]
    system = replace(
        systems.argon(6),
        masses=[12.011, 40.08, 4.032, 5.96, 0.4, 200.59],
        labels=jostle.Labels(names, ["X"] * 6, [1] * 6),
    )
    assert list(to_atoms(system).symbols) == ["C", "Ca", "H", "C", "X", "Hg"]


def test_atoms_that_are_not_the_systems_are_refused(atoms_of):
    atoms = atoms_of(systems.water(27))
    with pytest.raises(InputError, match="There are 80 atoms, but the system has 81"):
        atoms.calc.get_forces(to_atoms(systems.argon(80)))
    atoms.pbc = [True, True, False]
    with pytest.raises(InputError, match="periodic on every axis"):
        atoms.get_forces()
    atoms.pbc, atoms.constraints = True, []
    with pytest.raises(InputError, match=r"atom 1 .*Atoms\.constraints does not hold it"):
        atoms.get_forces()
    atoms.calc = JostleCalculator(atoms.calc.evaluator, require_constraints=False)
    expected = atoms_of(systems.water(27)).get_potential_energy()
    assert atoms.get_potential_energy() == pytest.approx(expected, rel=1e-6)
    with pytest.raises(InputError, match="rigid bond to a fixed atom"):
        to_atoms(replace(systems.water(27), fixed=jostle.FixedAtoms([0])))


@pytest.mark.parametrize(
    ("setter", "values", "message"),
    [
        ("set_initial_charges", np.full(64, 0.1), r"'initial_charges'\]\[0\] is 0.1, but .* has 0"),
        ("set_initial_charges", np.full(64, np.nan), "initial_charges"),
        ("set_initial_magnetic_moments", np.ones(64), "initial_magmoms"),
        ("set_atomic_numbers", [18] * 63 + [36], r"'numbers'\]\[63\] is 36, but .* has 18"),
    ],
)
def test_values_that_the_forces_would_ignore_are_refused(atoms_of, setter, values, message):
    atoms = atoms_of(systems.argon(64, 1.9))
    expected, original = atoms.get_potential_energy(), atoms.copy()
    getattr(atoms, setter)(values)
    for _ in range(2):
        with pytest.raises(InputError, match=message):
            atoms.get_potential_energy()
    del original.arrays["initial_charges"]
    assert atoms.calc.get_potential_energy(original) == pytest.approx(expected, rel=1e-6)


def test_the_energy_is_refused_if_a_callback_gives_none(atoms_of):
    push = jostle.CallbackForce(lambda *_: np.ones((64, 3)), name="push")
    atoms = atoms_of(systems.argon(64, 1.9).with_forces(push))
    np.testing.assert_allclose(atoms.get_forces().sum(axis=0), 64 / 964.853, rtol=1e-3)
    with pytest.raises(InputError, match="'push' gives no energy"):
        atoms.get_potential_energy()


def test_threads_may_share_a_calculator(atoms_of):
    first = atoms_of(systems.argon(64, 1.9))
    second = first.copy()
    second.rattle(0.1, seed=1)
    expected = [first.calc.get_potential_energy(atoms) for atoms in (first, second)]
    with ThreadPoolExecutor(2) as pool:
        energies = list(pool.map(first.calc.get_potential_energy, [first, second] * 20))
    np.testing.assert_allclose(energies, expected * 20, rtol=1e-5)


def test_labels_survive_an_extended_xyz_file(tmp_path):
    labels = jostle.Labels(
        ["SOD", "B1"], ["SOD", "LIG"], [7, 8], elements=["NA", "Br"], chain_ids=["A", ""]
    )
    system = replace(systems.argon(2), masses=[12.011, 1.008], labels=labels)
    ase_io.write(tmp_path / "a.extxyz", to_atoms(system))
    atoms = ase_io.read(tmp_path / "a.extxyz")
    assert list(atoms.symbols) == ["Na", "Br"]
    assert atoms.arrays["atomtypes"].tolist() == ["SOD", "B1"]
    assert atoms.arrays["residuenumbers"].tolist() == [7, 8]
    assert atoms.arrays["chain_ids"].tolist() == ["A", "."]
    assert atoms.arrays["mol-id"].tolist() == [1, 2]


def test_a_calculator_needs_an_evaluator():
    with pytest.raises(InputError, match=r"class System\.\sGive Evaluator"):
        JostleCalculator(systems.argon(8))

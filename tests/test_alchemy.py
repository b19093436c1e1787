"""The alchemical engine, against plain systems, finite differences and the formulas."""

import math
from dataclasses import replace

import numpy as np
import pytest

import alchemical_systems as alchemical
import jostle
import reference
import systems
from alchemical_systems import APPEARING, GROMACS, NAMD, VANISHING
from checks import assert_conserves, assert_derivatives
from drude_systems import swm4
from jostle import (
    PME,
    CoulombCutoff,
    DualTopology,
    Dynamics,
    InputError,
    Lambdas,
    LennardJones,
    Nonbonded,
    SoftCore,
    Transformation,
    Window,
)
from jostle.model.units import BOLTZMANN, COULOMB

SLOW = pytest.mark.slow
SPLIT = Dynamics(0.0002, multiple_steps=jostle.MultipleTimeSteps(2, splitting="c2"))
FIELD = Nonbonded(
    LennardJones(0.9, modifier="potential-switch", switch_distance=0.7), jostle.ReactionField(0.9)
)
TAPERED = Nonbonded(
    LennardJones(0.9, modifier="charmm-potential-switch", switch_distance=0.7),
    jostle.TaperedCoulomb(0.9),
    cut_14=True,
)
MESHED = Nonbonded(
    LennardJones(0.8, correction=alchemical.CORRECTED, mesh=jostle.DispersionPME()), PME(0.9)
)
SEVEN_GRIDS = jostle.DispersionPME(mixing="lorentz-berthelot")
SQUARED = SoftCore(0.3, power=2)
# name: the system and its ends, the physics, the dynamics
SETUPS = {
    "transformation": lambda: (alchemical.transformation(), GROMACS, None),
    "dual": lambda: (alchemical.dual_topology(), NAMD, None),
    "every kind": lambda: (alchemical.transformation(every_kind=True), GROMACS, None),
    "field": lambda: (alchemical.transformation(), FIELD, None),
    "squared": lambda: (alchemical.transformation(soft_core=SQUARED), GROMACS, None),
    "split": lambda: (alchemical.transformation(), NAMD, SPLIT),
    "dual split": lambda: (alchemical.dual_topology(), NAMD, SPLIT),
    "tapered": lambda: (alchemical.dual_topology(), TAPERED, None),
    "dual shifted": lambda: (alchemical.dual_topology(), GROMACS, None),
    "meshed": lambda: (alchemical.transformation(), MESHED, None),
    "dual meshed": lambda: (alchemical.dual_topology(), MESHED, SPLIT),
}
EVERY_SETUP = [
    pytest.param(name, marks=[SLOW] * (number > 0)) for number, name in enumerate(SETUPS)
]


def at(system, state, foreign=()):
    return replace(system, alchemy=replace(system.alchemy, window=Window(state, foreign)))


def potential(simulation, state):
    simulation.window = Window(state)
    return simulation.energies().potential


@pytest.mark.parametrize("setup", EVERY_SETUP)
def test_end_states_equal_the_plain_systems(simulate, setup):
    (system, *ends), nonbonded, dynamics = SETUPS[setup]()
    changing = simulate(system, nonbonded, dynamics, precision="double")
    for state, end in zip((0, 1), ends, strict=True):
        changing.window = Window(state)
        plain = simulate(end, nonbonded, dynamics, precision="double")
        found, expected = changing.energies(), plain.energies()
        assert found.terms == pytest.approx(expected.terms, rel=1e-10, abs=1e-9)
        np.testing.assert_allclose(found.virial, expected.virial, atol=1e-7)
        np.testing.assert_allclose(changing.forces(), plain.forces(), atol=1e-7)


@pytest.mark.parametrize("setup", EVERY_SETUP)
def test_derivatives_and_foreign_energies_equal_differences(simulate, setup):
    (system, *_), nonbonded, dynamics = SETUPS[setup]()
    foreign = [0, 0.3, 0.1, 0.6, 0.9, 0.6, 1]
    simulation = simulate(at(system, 0.3, foreign), nonbonded, dynamics, precision="double")
    sample = simulation.energies()
    expected = [potential(simulation, state) - sample.potential for state in foreign]
    np.testing.assert_allclose(sample.alchemy.differences, expected, atol=1e-8)
    slope = (potential(simulation, 0.3 + 1e-5) - potential(simulation, 0.3 - 1e-5)) / 2e-5
    assert sample.alchemy.slope == pytest.approx(slope, rel=1e-7)
    simulation.window = Window(0.3)
    assert_derivatives(simulation, system)


@SLOW
def test_each_component_has_its_own_derivative(simulate):
    (system, *_), nonbonded, _ = SETUPS["every kind"]()
    state = Lambdas(coulomb=0.2, lj=0.5, bonded=0.7, restraint=0.4)
    simulation = simulate(at(system, state), nonbonded, precision="double")
    derivatives = simulation.energies().alchemy.derivatives
    for name in ("coulomb", "lj", "bonded", "restraint"):
        ahead, behind = (replace(state, **{name: getattr(state, name) + h}) for h in (1e-5, -1e-5))
        slope = (potential(simulation, ahead) - potential(simulation, behind)) / 2e-5
        assert abs(slope) > 0.01
        assert derivatives[name] == pytest.approx(slope, rel=1e-6)


@SLOW
def test_a_decoupled_group_keeps_its_own_energy(simulate):
    system, present, _ = alchemical.dual_topology(decouple=True)
    plain = replace(system, alchemy=None)
    alone = alchemical.without(plain, np.setdiff1d(np.arange(len(system)), APPEARING))
    nothing = alchemical.without(plain, np.arange(len(system)))
    energies = [
        simulate(each, NAMD, precision="double").energies().potential
        for each in (present, alone, nothing)
    ]
    simulation = simulate(at(system, 0.4, [0]), NAMD, precision="double")
    sample = simulation.energies()
    expected = energies[0] + energies[1] - energies[2]
    assert sample.potential + sample.alchemy.differences[0] == pytest.approx(expected, abs=1e-8)
    assert potential(simulation, 0) == pytest.approx(expected, abs=1e-8)
    simulation.window = Window(0.4)
    assert_derivatives(simulation, system)


def two_atoms(distance, alchemy):
    return jostle.System(
        positions=[[0, 0, 0], [distance, 0, 0]],
        masses=[12, 12],
        charges=[0.5, -0.4],
        types=[0, 0],
        lennard_jones=jostle.LennardJonesTable.mixed([0.35, 0], [0.7, 0]),
        alchemy=alchemy,
    )


@SLOW
@pytest.mark.parametrize("kind", ["beutler", "shifted"])
def test_soft_cores_follow_their_formulas(simulate, kind):
    vacuum = Nonbonded(LennardJones(math.inf), CoulombCutoff(math.inf))
    r, product = 0.2, -0.2 * COULOMB
    if kind == "beutler":
        core = SoftCore(0.5, coulomb=True)
        alchemy = Transformation(charges=[0, -0.4], types=[1, 0], soft_core=core)
        soft = (r**6 + 0.5 * 0.35**6 * 0.3) ** (1 / 6)
        electric = 0.7 * product / soft
    else:
        alchemy, soft = DualTopology(vanishing=[0]), math.sqrt(r**2 + 0.05 * 0.3)
        electric = 0.4 * product / r
    terms = simulate(at(two_atoms(r, alchemy), 0.3), vacuum).energies().terms
    expected = 0.7 * 4 * 0.7 * ((0.35 / soft) ** 12 - (0.35 / soft) ** 6)
    assert terms["lj_short_range"] == pytest.approx(expected, rel=1e-5)
    assert terms["coulomb_short_range"] == pytest.approx(electric, rel=1e-5)


@pytest.mark.parametrize(
    "setup", ["dual", *(pytest.param(n, marks=SLOW) for n in list(SETUPS)[2:])]
)
def test_overlapping_atoms_give_finite_numbers_at_every_lambda(simulate, setup):
    (system, *_), nonbonded, dynamics = SETUPS[setup]()
    states = np.linspace(0, 1, 6).tolist()
    simulation = simulate(system, nonbonded, dynamics)
    for gap in (0, 1e-4, 0.0101):
        positions = system.positions.copy()
        positions[1] = positions[81] + [gap, 0, 0]
        simulation.positions = positions
        for state in states:
            simulation.window = Window(state, states)
            sample = simulation.energies()
            assert np.isfinite(simulation.forces()).all()
            assert np.isfinite([sample.alchemy.slope, *sample.alchemy.differences]).all()


def test_a_run_conserves_energy_and_samples_its_own_states(simulate):
    system = at(alchemical.dual_topology()[0], 0.45, [0, 0.5, 1])
    dynamics = Dynamics(0.0002, energy_interval=20, momentum_removal_interval=0)
    simulation = simulate(system, NAMD, dynamics, threads=2)
    last = simulation.run(200).energies[-2]
    again = simulate(system, NAMD, dynamics)
    again.run(180)
    assert again.energies().alchemy.differences == pytest.approx(last.alchemy.differences, rel=1e-3)
    assert again.energies().alchemy.slope == pytest.approx(last.alchemy.slope, rel=1e-3)
    assert_conserves(simulation, 200, "coulomb_short_range", share=0.01)


@SLOW
@pytest.mark.parametrize("splitting", [None, "c2"])
@pytest.mark.parametrize("setup", ["meshed", "dual meshed"])
def test_sampling_does_not_change_a_run_with_multiple_steps(simulate, setup, splitting):
    (system, *_), nonbonded, _ = SETUPS[setup]()
    # The pairs that a planned list misses depend on where batches end, and so on the clock.
    nonbonded = replace(nonbonded, pair_list=jostle.PairList(radius=1.0, interval=10))
    dynamics = Dynamics(
        0.0002,
        multiple_steps=jostle.MultipleTimeSteps(2, splitting=splitting),
        thermostat=jostle.VelocityRescale(100, 0.1),
        barostat=jostle.CellRescale(1, 1),
        seed=1,
    )
    ends = []
    for interval in (0, 1):
        settings = at(system, 0.45, [0, 1]), nonbonded, replace(dynamics, energy_interval=interval)
        simulation = simulate(*settings, precision="double")
        simulation.run(60)
        ends.append(simulation.positions)
    assert simulation.box.volume != pytest.approx(system.box.volume, rel=1e-6)
    np.testing.assert_allclose(*ends, rtol=0, atol=1e-10)


@pytest.mark.parametrize("precision", ["mixed", pytest.param("double", marks=SLOW)])
def test_a_new_window_compiles_nothing_and_equals_a_new_simulation(simulate, precision):
    system, window = alchemical.dual_topology()[0], Window(0.7, np.linspace(0, 1, 41).tolist())
    simulation = simulate(system, NAMD)
    simulation.energies()
    modules = set(simulation._engine.backend._modules)
    simulation.window = window
    found = simulation.energies()
    assert set(simulation._engine.backend._modules) == modules
    assert simulation.system.alchemy.window == found.alchemy.window == window
    expected = simulate(at(system, window.state, window.foreign), NAMD, precision=precision)
    assert reference.relative_error(simulation.forces(), expected.forces()) < 2e-5
    assert found.alchemy.differences == pytest.approx(
        expected.energies().alchemy.differences, abs=0.005
    )


def ghost_water(shape=None):
    """Water in which two molecules fade."""
    system = systems.water(shape=shape)
    gone = np.arange(len(system)) < 6
    alchemy = Transformation(
        charges=system.charges * ~gone,
        types=np.where(gone, 1, system.types),
        soft_core=SoftCore(coulomb=True),
        window=Window(0.5, [0, 1]),
    )
    return replace(system, alchemy=alchemy)


@SLOW
def test_tuning_changes_neither_forces_nor_free_energies(simulate):
    system, physics = ghost_water(systems.SKEWED), Nonbonded(LennardJones(0.9), jostle.PME(0.9))
    exact = replace(physics, coulomb=jostle.PME(0.9, tolerance=1e-7, spacing=0.04, order=6))
    tuned, converged = simulate(system, physics, tune=True), simulate(system, exact)
    assert "tuned" in tuned.describe()["mesh"]
    assert reference.relative_error(tuned.forces(), converged.forces()) < 1e-3
    found, expected = tuned.energies().alchemy, converged.energies().alchemy
    assert found.differences == pytest.approx(expected.differences, abs=0.1)
    assert found.slope == pytest.approx(expected.slope, abs=0.2)


@SLOW
def test_a_deterministic_run_under_pressure_resumes_bit_for_bit(simulate):
    physics = Nonbonded(LennardJones(0.9, correction=alchemical.CORRECTED), jostle.PME(0.9))
    bath = jostle.VelocityRescale(300, 0.1)
    dynamics = Dynamics(0.001, thermostat=bath, barostat=jostle.CellRescale(1, 1), seed=1)
    first, second = (
        simulate(ghost_water(), physics, dynamics, deterministic=True, threads=2) for _ in range(2)
    )
    first.run(130)
    second.restore(first.state())
    ends = [each.run(170).energies[-1].alchemy for each in (first, second)]
    np.testing.assert_array_equal(first.positions, second.positions)
    np.testing.assert_array_equal(ends[0].differences, ends[1].differences)


@SLOW
@pytest.mark.parametrize("integrator", ["leapfrog", "velocity-verlet"])
def test_changing_masses_and_bonds_give_their_exact_mean_derivatives(simulate, integrator):
    """For free dimers, equipartition gives both: a spring of no length is three oscillators."""
    count, pairs = 100, np.arange(200).reshape(-1, 2)
    springs = jostle.Terms(pairs, np.tile([0, 1e3, 0, 3e3], (count, 1)))
    alchemy = Transformation(masses=np.full(200, 30), bonded={"bond": springs}, window=Window(0.5))
    gas = systems.argon(200)
    positions = np.repeat(gas.positions[::2], 2, axis=0) + 0.01 * gas.velocities
    system = replace(gas, positions=positions, masses=np.full(200, 10), alchemy=alchemy)
    dynamics = Dynamics(
        0.005,
        integrator=integrator,
        thermostat=jostle.Langevin(300, 10),
        energy_interval=20,
        momentum_removal_interval=0,
        seed=1,
    )
    simulation = simulate(system, Nonbonded(), dynamics)
    samples = [each.alchemy.derivatives for each in simulation.run(20_000).energies[50:]]
    share = 1.5 * BOLTZMANN * 300
    assert np.mean([s["mass"] for s in samples]) == pytest.approx(-share * 200, rel=0.015)
    assert np.mean([s["bonded"] for s in samples]) == pytest.approx(share * count, rel=0.015)
    with pytest.raises(InputError, match="masses"):
        simulation.window = Window(0.6)


@SLOW
@pytest.mark.parametrize("holding", ["momenta", "velocities"])
def test_other_masses_have_the_kinetic_energy_of_what_is_held(simulate, holding):
    shares = np.array([0.25, 0, 1, 0.5])
    window = Window(shares[0], shares[1:].tolist())
    alchemy = Transformation(masses=np.full(200, 50), holding=holding, window=window)
    system = replace(systems.argon(200), masses=np.full(200, 10), alchemy=alchemy)
    dynamics = Dynamics(integrator="velocity-verlet")
    sample = simulate(system.with_temperature(300, 1), Nonbonded(), dynamics).energies()
    assert sample.temperature == pytest.approx(300, rel=0.15)
    ratios = ((10 + 40 * shares[1:]) / 20) ** (-1 if holding == "momenta" else 1)
    assert sample.alchemy.differences == pytest.approx(sample.kinetic * (ratios - 1), rel=1e-5)


def test_new_velocities_suit_the_masses_of_the_window():
    alchemy = Transformation(masses=np.full(200, 40), window=Window(1))
    system = replace(systems.argon(200), masses=np.full(200, 10), alchemy=alchemy)
    squares = system.with_temperature(300, 1).velocities ** 2
    assert 40 * squares.mean() / BOLTZMANN == pytest.approx(300, rel=0.15)


@SLOW
def test_a_window_outlasts_new_forces_states_and_grids(simulate):
    def added(height):
        return jostle.PairPotential(lambda r: height * (0.9 - r) ** 2, 0.9)

    system, window = alchemical.transformation()[0], Window(0.7, [0, 1])
    simulation = simulate(system.with_forces(added(1)), MESHED, precision="double")
    start = simulation.state()
    simulation.run(10)
    simulation.window = window
    simulation.replace_force(added(3))
    simulation.restore(start)
    for scale in (1, 1.3):
        box, grids = jostle.Box(scale * system.box.vectors), simulation.describe()["mesh"]
        simulation.box = box
        assert (simulation.describe()["mesh"] == grids) == (scale == 1)
        fresh = replace(at(system, 0.7, [0, 1]), box=box).with_forces(added(3))
        fresh = simulate(fresh, MESHED, precision="double")
        fresh.positions = simulation.positions
        found, expected = simulation.energies(), fresh.energies()
        assert found.terms == pytest.approx(expected.terms, rel=1e-9)
        assert found.alchemy.differences == pytest.approx(expected.alchemy.differences, rel=1e-9)


@SLOW
def test_added_pair_potentials_and_fixed_atoms_reach_the_atoms_that_change(simulate):
    added = jostle.PairPotential(lambda r: 3 * (0.9 - r) ** 2, 0.9)
    system, plain, _ = (
        replace(each, fixed=jostle.FixedAtoms(np.r_[2:12, 58:62])).with_forces(added)
        for each in alchemical.dual_topology()
    )
    found, expected = (simulate(each, NAMD, precision="double") for each in (system, plain))
    assert found.energies().terms == pytest.approx(expected.energies().terms, rel=1e-10)
    np.testing.assert_allclose(found.forces(), expected.forces(), atol=1e-7)


@SLOW
def test_every_atom_may_change_in_a_cell_narrower_than_the_cutoff(simulate):
    start = systems.gentle(count=1)
    end = replace(start, charges=start.charges[::-1], types=start.types[[1, 2, 3, 4, 0]])
    alchemy = Transformation(charges=end.charges + 0.01, types=end.types, window=Window(1))
    found = simulate(replace(start, alchemy=alchemy), GROMACS, precision="double")
    expected = simulate(replace(end, charges=alchemy.charges), GROMACS, precision="double")
    assert found.energies().terms == pytest.approx(expected.energies().terms, rel=1e-10)
    np.testing.assert_allclose(found.forces(), expected.forces(), atol=1e-7)


@pytest.mark.parametrize(
    ("physics", "named"),
    [
        (Nonbonded(coulomb=jostle.Ewald(0.9)), "plain Ewald"),
        (Nonbonded(solvent=jostle.GeneralizedBorn(0.9)), "implicit solvent"),
        (Nonbonded(LennardJones(0.9, mesh=SEVEN_GRIDS)), "Lorentz-Berthelot"),
        (replace(NAMD, lennard_jones=replace(NAMD.lennard_jones, switch_distance=0.89)), "switch"),
    ],
)
def test_physics_that_would_not_follow_lambda_is_refused(simulate, physics, named):
    with pytest.raises(InputError, match=named):
        simulate(alchemical.dual_topology()[0], physics)


@pytest.mark.parametrize("make", [alchemical.transformation, alchemical.dual_topology])
def test_a_field_on_changing_charges_is_refused(simulate, make):
    with pytest.raises(InputError, match="electric field"):
        simulate(make()[0].with_forces(jostle.ElectricField([0, 0, 1])), GROMACS)


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: Window(1.1), "between 0 and 1"),
        (lambda: Window(0, [math.nan]), "between 0 and 1"),
        (lambda: Lambdas(lj=-0.1), "Lambdas.lj"),
        (lambda: DualTopology(appearing=[1], vanishing=[1]), "both"),
        (lambda: DualTopology(vanishing=VANISHING, window=Window(Lambdas())), "single λ"),
        (lambda: two_atoms(1, DualTopology(vanishing=[2])), "between 0 and 1"),
        (lambda: two_atoms(1, Transformation(charges=[0])), "1 charges"),
        (lambda: two_atoms(1, Transformation(types=[0, 2])), "types"),
        (lambda: replace(swm4(8), alchemy=DualTopology(vanishing=[0])), "Drude"),
    ],
)
def test_bad_settings_are_refused(make, named):
    with pytest.raises(InputError, match=named):
        make()

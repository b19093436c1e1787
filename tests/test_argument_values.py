"""Public classes and calls own their arrays, and refuse units, masks and lossy conversions."""

import copy
import pickle
from dataclasses import fields, replace

import numpy as np
import pytest

import jostle
import systems
from jostle import InputError, LennardJones, Nonbonded

ARGON = systems.argon(64, 2.0)
PHYSICS = Nonbonded(LennardJones(0.9))
STATE = {"step": 0, "positions": ARGON.positions, "velocities": ARGON.velocities, "box": ARGON.box}
INSTANCES = [
    ARGON,
    ARGON.box,
    ARGON.lennard_jones,
    jostle.Terms([[0, 1]], [[0.1, 100.0]]),
    jostle.Coordinates(ARGON.positions, ARGON.velocities),
    jostle.Frame(**STATE, time=0.0, forces=ARGON.velocities),
    jostle.State(
        **STATE, seed=1, work=0.0, thermostats=np.zeros((1, 12)), barostat=np.zeros((2, 6))
    ),
    jostle.FixedAtoms([1, 2]),
    jostle.DrudeParticles(particles=[1], parents=[0], stiffness=4e5, polarizabilities=1e-3),
    jostle.ConstantForce([1], [1, 2, 3]),
    jostle.PositionRestraints([1], [1, 2, 3], 100),
    jostle.SteeredPull([1], [1, 0, 0], stiffness=10, speed=1, start=[0, 0, 0]),
    jostle.ElectricField([1, 0, 0], pulse_width=1),
    jostle.SurfaceArea([0.1], [1, 2, 3, 4], 2.0),
    jostle.PairTable([0.1, 0.2, 0.3, 0.4], [4, 3, 2, 1], choices=np.zeros((1, 1), int)),
    jostle.PairPotential(lambda r: r, 0.9),
    jostle.BondPotential(lambda r: r, [[0, 1]]),
    jostle.ExternalPotential(lambda x, y, z: x, [0, 1]),
    jostle.Transformation(charges=[1.0], types=[0], masses=[12.0]),
    jostle.DualTopology(appearing=[0], vanishing=[1]),
    jostle.Window(0.5, (0.0, 1.0)),
    jostle.Lambdas(),
    jostle.SoftCore(),
    PHYSICS,
    LennardJones(0.9, modifier="force-switch", switch_distance=0.8),
    jostle.PME(0.9, grid=np.array([8, 8, 8])),
    jostle.Ewald(0.9, modes=(3, 3, 3)),
    jostle.DispersionPME(),
    jostle.ReactionField(0.9),
    jostle.CoulombCutoff(0.9),
    jostle.TaperedCoulomb(0.9),
    jostle.GeneralizedBorn(model=np.array([1.0, 0.8, 4.85])),
    jostle.PairList(radius=1.0, interval=10),
    jostle.Minimization(),
    jostle.Dynamics(),
    jostle.MultipleTimeSteps(),
    jostle.Annealing([0, 1], [300, 200]),
    jostle.DrudeLangevin(300, [1.0, 2.0], atoms=[0, 1]),
    jostle.VelocityRescale(300),
    jostle.NoseHoover(300),
    jostle.Berendsen(300),
    jostle.CellRescale(np.ones(3), compressibility=np.full(3, 4e-5)),
    jostle.LangevinPiston(temperature=300, strain_rate=np.zeros(3)),
]
each_instance = pytest.mark.parametrize("instance", INSTANCES, ids=lambda each: type(each).__name__)


class ArrayQuantity(np.ndarray):
    """Like Astropy's and unyt's quantities: an array subclass, even for a scalar."""

    unit = "Angstrom"


class WrappedQuantity:
    """Like Pint's quantities: `__array__` drops the unit."""

    units = "angstrom"

    def __init__(self, magnitude):
        self.magnitude = magnitude

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.magnitude, dtype)


def make_openmm_quantity(value):
    unit = pytest.importorskip("openmm.unit")
    return unit.Quantity(value, unit.angstrom)


@pytest.fixture(params=["subclass", "wrapper", "openmm"])
def add_unit(request):
    return {
        "subclass": lambda value: np.array(value).view(ArrayQuantity),
        "wrapper": WrappedQuantity,
        "openmm": make_openmm_quantity,
    }[request.param]


def get_numeric_fields(instance):
    values = {each.name: getattr(instance, each.name) for each in fields(instance)}
    return {
        name: value
        for name, value in values.items()
        if np.asarray(value).dtype.kind in "if" and np.size(value)
    }


@each_instance
def test_each_numeric_field_refuses_a_unit_by_name(instance, add_unit):
    numeric_fields = get_numeric_fields(instance)
    assert numeric_fields
    for name, value in numeric_fields.items():
        with pytest.raises(InputError, match=rf"{name} must be plain numbers.*(?i:angstrom)"):
            replace(instance, **{name: add_unit(value)})


@each_instance
def test_each_numeric_field_is_copied_and_read_only(instance):
    for name, value in get_numeric_fields(instance).items():
        source = np.array(value)
        view = source.view()
        view.flags.writeable = False
        stored = getattr(replace(instance, **{name: view}), name)
        source += 1
        np.testing.assert_array_equal(stored, value, err_msg=name)
        assert not (isinstance(stored, np.ndarray) and stored.flags.writeable), name


def test_units_and_masks_are_found_inside_lists(add_unit):
    rows = ARGON.positions.tolist()
    for last in (add_unit(rows[-1]), [0.0, add_unit(1.0), 0.0]):
        with pytest.raises(InputError, match="positions must be plain numbers"):
            replace(ARGON, positions=[*rows[:-1], last])
    with pytest.raises(InputError, match=r"parameters\['k'\] must be plain numbers"):
        jostle.BondPotential(lambda r, k: k * r, [[0, 1]], parameters={"k": add_unit(5.0)})
    with pytest.raises(InputError, match="charges has masked entries"):
        replace(ARGON, charges=np.ma.masked_greater(np.arange(64.0), 62))
    assert replace(ARGON, charges=np.ma.array(np.ones(64))).charges.sum() == 64


def test_calls_refuse_units(simulate, evaluator_of, add_unit):
    simulation, evaluator = simulate(ARGON, PHYSICS), evaluator_of(ARGON, PHYSICS)
    positions, one = add_unit(ARGON.positions), add_unit(1.0)
    pushed = ARGON.with_forces(jostle.CallbackForce(lambda *_: positions))
    for call in (
        lambda: setattr(simulation, "positions", positions),
        lambda: setattr(simulation, "velocities", positions),
        lambda: setattr(simulation, "step", one),
        lambda: simulation.take_over(positions, ARGON.velocities, ARGON.box),
        lambda: simulation.take_over(ARGON.positions, ARGON.velocities, ARGON.box, work=one),
        lambda: simulation.draw_velocities(one),
        lambda: simulation.run(one),
        lambda: evaluator.forces([add_unit(row) for row in ARGON.positions]),
        lambda: evaluator.forces(ARGON.positions, [add_unit(2.0)] * 3),
        lambda: evaluator.forces(ARGON.positions, time=one),
        lambda: evaluator_of(pushed, PHYSICS).forces(ARGON.positions),
        lambda: ARGON.with_temperature(one),
        lambda: ARGON.with_repartitioned_masses(one),
        lambda: ARGON.box.nearest_image(positions),
        lambda: jostle.Box.from_lengths_and_angles([2, 2, 2], add_unit([90.0] * 3)),
        lambda: jostle.LennardJonesTable.mixed(one, 1.0),
    ):
        with pytest.raises(InputError, match="must be plain numbers"):
            call()
    np.testing.assert_allclose(simulation.positions, ARGON.positions, atol=1e-12)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: replace(ARGON, types=np.full(64, 0.5)), "types must be whole numbers.*0.5"),
        (lambda: replace(ARGON, charges=np.full(64, 1j)), "charges .* complex128"),
        (lambda: replace(ARGON, molecule_indices=[0, 1]), r"molecule_indices has shape \(2,\)"),
        (lambda: replace(ARGON, exclusions=[[0, -1]]), "between 0 and 63"),
        (lambda: replace(ARGON, energy_groups={"a": [True, False]}), "mask of length 2"),
        (lambda: replace(ARGON, fixed=jostle.FixedAtoms([True] * 9)), "mask of length 9"),
        (lambda: jostle.decoupled(ARGON, [True, False]), "mask of length 2"),
        (lambda: jostle.FixedAtoms([3, -1]), "FixedAtoms.atoms must be indices.*-1"),
        (lambda: jostle.FixedAtoms([1.5]), "FixedAtoms.atoms must be indices.*1.5"),
        (lambda: jostle.Terms([[True, False]], [[0.1]]), "Terms.atoms must be whole numbers"),
        (lambda: jostle.Labels(["A"], ["B"], [1.5]), "residue_numbers must be whole numbers"),
        (lambda: jostle.Labels(["A"], ["B"], [1], elements=["Xx"]), "symbols; got 'Xx'"),
        (lambda: jostle.PME(0.9, shift="no"), "PME.shift must be True or False; got 'no'"),
        (lambda: jostle.Ewald(0.9, modes=(2.5, 3, 3)), "Ewald.modes"),
        (lambda: LennardJones(None), "LennardJones.cutoff must be a number; got None"),
        (lambda: jostle.Dynamics(start_time=np.nan), "start_time"),
        (lambda: jostle.Langevin(None), "Langevin.temperature"),
        (lambda: ARGON.with_rigid_hydrogen_bonds([1, 2]), "hydrogens must be True or False"),
        (lambda: ARGON.with_temperature(300, seed=1.5), "seed must be a whole number"),
        (lambda: ARGON.describe_atom(-1), "index must be >= 0"),
    ],
)
def test_invalid_values_are_refused_by_name(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_a_simulation_refuses_invalid_values_and_keeps_its_state(simulate):
    simulation = simulate(ARGON, PHYSICS)
    invalid = np.where(np.arange(64)[:, None] == 5, np.nan, ARGON.positions)
    with pytest.raises(InputError, match=r"Simulation.positions .* nan at index \[5, 0\]"):
        simulation.positions = invalid
    with pytest.raises(InputError, match=r"shape \(64, 3\); got \(3, 64\)"):
        simulation.velocities = ARGON.velocities.T
    for steps in (np.nan, np.inf, -1, 1.5, "1"):
        with pytest.raises(InputError, match="steps must be"):
            simulation.run(steps)
    with pytest.raises(InputError, match="mask of length 3"):
        simulation.dynamics = jostle.Dynamics(thermostat=jostle.Langevin(90, atoms=[True] * 3))
    np.testing.assert_allclose(simulation.positions, ARGON.positions, atol=1e-12)


def test_mappings_and_lists_are_copied_and_read_only():
    bonds = {"bond": jostle.Terms([[0, 1]], [[0.4, 100.0]])}
    parameters, thermostats = {"k": [5.0]}, [jostle.Langevin(90)]
    force = jostle.BondPotential(lambda r, k: k * r, [[0, 1]], parameters=parameters)
    system, dynamics = replace(ARGON, bonded=bonds), jostle.Dynamics(thermostat=thermostats)
    for container in (bonds, parameters["k"], thermostats):
        container.clear()
    assert list(system.bonded) == ["bond"] and len(dynamics.thermostats) == 1
    assert force.parameters == {"k": (5.0,)}
    for mapping in (system.bonded, system.energy_groups, force.parameters):
        with pytest.raises(TypeError, match="read-only"):
            mapping["k"] = 1


def test_replace_shares_the_arrays_that_it_keeps():
    system = replace(systems.water(27), labels=jostle.Labels(["O"] * 81, ["W"] * 81, range(81)))
    changed = replace(system, title="changed", labels=replace(system.labels))
    for name in ("positions", "velocities", "masses", "charges", "types", "exclusions"):
        assert getattr(changed, name) is getattr(system, name)
    assert changed.labels.atom_names is system.labels.atom_names
    restraints = jostle.PositionRestraints(range(81), system.positions, 100)
    assert replace(restraints, scale=0.5).reference is system.positions


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_duplicate_is_read_only_too(duplicate):
    system = duplicate(replace(systems.flexible_water(8), energy_groups={"first": [0, 1, 2]}))
    arrays = system.charges, system.bonded["bond"].atoms, system.energy_groups["first"]
    assert not any(array.flags.writeable for array in (*arrays, system.box.vectors))
    assert system.energy_groups["first"].tolist() == [0, 1, 2]


def test_a_write_to_a_simulations_array_takes_effect_or_raises(simulate):
    simulation = simulate(ARGON, PHYSICS)
    for array in (simulation.frame().positions, simulation.state().positions):
        with pytest.raises(ValueError, match="read-only"):
            array[:] = 0
    for _ in range(20):  # the interpreter specialises the instructions after a few passes
        with pytest.raises(ValueError, match=r"Simulation\.velocities is a copy"):
            simulation.velocities[:] = 0
        with pytest.raises(ValueError, match=r"Simulation\.positions is a copy"):
            simulation.positions[0] += 1
        with pytest.raises(ValueError, match="is a copy"):
            simulation.positions[0][1] = 0
        with pytest.raises(ValueError, match="is a copy"):
            simulation.velocities.fill(0)
    simulation.velocities *= 2
    np.testing.assert_allclose(simulation.velocities, 2 * ARGON.velocities, rtol=1e-6)


def test_a_copy_of_a_simulations_array_may_be_edited_and_assigned(simulate):
    simulation = simulate(ARGON, PHYSICS)
    positions = alias = simulation.positions
    positions[0] = simulation.positions[1] + 0.25
    positions += 0.5
    np.testing.assert_allclose(simulation.positions, ARGON.positions, atol=1e-6)
    simulation.positions = alias
    positions[0] = 0
    np.testing.assert_allclose(simulation.positions[0], ARGON.positions[1] + 0.75, atol=1e-6)
    assert type(positions) is np.ndarray

"""Systems from OpenMM's force fields and readers, against OpenMM's own forces."""

import math

import numpy as np
import pytest

import amber_files
import charmm_files
import jostle
from jostle import Dynamics
from jostle.bridges.openmm import from_openmm
from openmm_systems import (
    AMBER14,
    CHARMM36,
    CHARMM36_2024,
    app,
    assert_same,
    differences,
    force_field,
    in_openmm,
    only,
    openmm,
    particles,
    peptide,
    unit,
    villin,
)
from shared_data import unpack
from test_manual import run_examples

slow = pytest.mark.slow


def created(model, files, method=app.PME, **options):
    options = {"nonbondedCutoff": 0.9 * unit.nanometer, "constraints": app.HBonds} | options
    return force_field(*files).createSystem(model.topology, nonbondedMethod=method, **options)


def test_peptide_with_amber14(simulate):
    model = peptide()
    system = created(model, AMBER14)
    assert_same(simulate, system, model.positions, model.topology, 1e-4, "mixed")


def test_peptide_with_charmm36(simulate):
    model = peptide()
    system = created(model, CHARMM36, switchDistance=0.7 * unit.nanometer)
    terms = assert_same(simulate, system, model.positions).energies().terms
    assert all(terms[name] for name in ("urey_bradley", "improper", "cmap", "lj_14"))

    mapped = from_openmm(system, model.positions)[0]
    assert not mapped.forces  # all are built-in terms
    links = np.concatenate([mapped.bonded["bond"].atoms, mapped.constraints.atoms])
    bonds = [(a.index, b.index) for a, b in model.topology.bonds() if a.residue.name != "HOH"]
    assert set(map(frozenset, links.tolist())) == set(map(frozenset, bonds))


@slow
@pytest.mark.parametrize("files", [AMBER14, CHARMM36, CHARMM36_2024], ids=lambda files: files[0])
def test_solvated_protein(simulate, files):
    model = villin()
    model.addSolvent(force_field(*AMBER14), padding=1.2, ionicStrength=0.15 * unit.molar)
    options = {} if files == AMBER14 else {"nonbondedCutoff": 1.2, "switchDistance": 1.0}
    system = created(model, files, **options)
    # The new water clashes, and its huge forces would hide any error.
    warming = Dynamics(0.002, thermostat=jostle.Langevin(300, 10), seed=1)
    relaxed = simulate(*from_openmm(system, model.positions), warming)
    relaxed.minimize(jostle.Minimization(steps=50))
    relaxed.run(200)
    energy, forces = in_openmm(system, relaxed.positions)
    mapped = from_openmm(system, relaxed.positions, model.topology)
    for precision, tolerance in (("mixed", 1e-4), ("double", 1e-10)):
        simulation = simulate(*mapped, Dynamics(constrain_start=False), precision=precision)
        found = differences(simulation, energy, forces)
        print(
            f"\n{files[0]}, {len(forces)} atoms, {precision}:",
            f"{simulation.energies().potential:.3f} "
            f"against {energy:.3f} kJ/mol ({found[0]:.1e}); forces {found[1]:.1e}",
        )
        assert found[1] < tolerance
        # OpenMM integrates a custom force's long-range correction numerically, to five digits.
        slack = 1e-5 * abs(simulation.energies().terms.get("dispersion_correction", 0) / energy)
        assert found[0] < tolerance + slack


@slow
@pytest.mark.parametrize("method", ["CutoffPeriodic", "Ewald", "LJPME", "PME"])
def test_periodic_methods(simulate, method):
    model = peptide()
    system = created(model, AMBER14, getattr(app, method), switchDistance=0.7)
    force = only(system, openmm.NonbondedForce)
    charge, *rest = force.getParticleParameters(0)
    force.setParticleParameters(0, charge + 1 * unit.elementary_charge, *rest)  # a net charge
    if method == "Ewald":  # which OpenMM has only in rectangular boxes
        system.setDefaultPeriodicBoxVectors(*np.diag([2.5, 2.7, 2.9]))
    if method == "LJPME":  # the highest mode of an even grid has no one direction in this box
        force.setLJPMEParameters(2.9, 9, 11, 11)
    assert_same(simulate, system, model.positions)


@pytest.mark.parametrize("tolerance", [1e-2, 5e-4, 1e-6])
def test_mesh_is_openmm_s(tolerance):
    model = peptide()
    system = created(model, AMBER14, app.LJPME, ewaldErrorTolerance=tolerance)
    force = only(system, openmm.NonbondedForce)
    if tolerance == 1e-2:
        force.setPMEParameters(2.5, 20, 21, 24)
    platform = openmm.Platform.getPlatformByName("Reference")
    context = openmm.Context(system, openmm.VerletIntegrator(0.001), platform)
    physics = from_openmm(system, model.positions)[1]

    alpha, *grid = force.getPMEParametersInContext(context)
    assert (physics.coulomb.grid, physics.coulomb.order) == (tuple(grid), 5)
    assert physics.coulomb.tolerance == pytest.approx(math.erfc(0.9 * alpha), rel=1e-12)
    alpha, *grid = force.getLJPMEParametersInContext(context)
    mesh, y = physics.lennard_jones.mesh, (0.9 * alpha) ** 2
    assert (mesh.grid, mesh.order) == (tuple(grid), 5)
    assert mesh.tolerance == pytest.approx(math.exp(-y) * (1 + y + y * y / 2), rel=1e-12)


@pytest.mark.parametrize(
    ("files", "method", "options"),
    [
        (("amber14-all.xml", "implicit/obc2.xml"), app.CutoffNonPeriodic, {"soluteDielectric": 2}),
        pytest.param(("amber14-all.xml",), app.CutoffNonPeriodic, {}, marks=slow),
        pytest.param(("amber19-all.xml",), app.NoCutoff, {}, marks=slow),
        pytest.param(("amber99sb.xml", "amber99_obc.xml"), app.NoCutoff, {}, marks=slow),
        pytest.param(
            ("amber99sb.xml", "amber99_obc.xml"),
            app.CutoffNonPeriodic,
            {"soluteDielectric": 2},
            marks=slow,
        ),
        pytest.param(
            ("amber14-all.xml", "implicit/obc1.xml"),
            app.NoCutoff,
            {"implicitSolventKappa": 1.2, "sasaMethod": "LCPO"},
            marks=slow,
        ),
    ],
)
def test_without_a_box(simulate, files, method, options):
    model = villin(32)
    system = created(model, files, method, **options)
    assert_same(simulate, system, model.positions, tolerance=1e-6)


@slow
@pytest.mark.parametrize(
    ("water", "files"),
    [
        ("tip4pew", ("amber14-all.xml", "amber14/opc.xml")),
        ("tip5p", ("charmm36.xml", "charmm36/tip5p.xml")),
    ],
)
def test_water_with_sites(simulate, water, files):
    model = peptide(water, files)
    assert_same(simulate, created(model, files), model.positions, tolerance=1e-7)


@slow
def test_drude_force_field(simulate):
    files, source = ("charmm_polar_2023.xml",), peptide()
    model = app.Modeller(source.topology, source.positions)
    model.addExtraParticles(force_field(*files))
    positions = np.array(model.positions.value_in_unit(unit.nanometer))
    positions += np.random.default_rng(1).normal(0, 0.003, positions.shape)
    simulation = assert_same(simulate, created(model, files), positions, tolerance=1e-7)
    assert all(simulation.energies().terms[k] for k in ("drude_anisotropy", "screened_pairs"))


@slow
def test_psf_with_nbfix(simulate, tmp_path):
    text = charmm_files.PARAMETERS.replace("1.1 2 180.0", "1.1 0 -170.0")
    parameters = app.CharmmParameterSet(str(charmm_files.write(tmp_path, "a.prm", text)))
    psf = app.CharmmPsfFile(str(charmm_files.write(tmp_path, "a.psf", charmm_files.psf_text())))
    system = psf.createSystem(parameters, rigidWater=False)
    assert only(system, openmm.CustomNonbondedForce)
    assert not from_openmm(system, charmm_files.POSITIONS)[0].forces
    assert_same(simulate, system, charmm_files.POSITIONS, psf.topology, 1e-6)


@slow
@pytest.mark.parametrize("make", [amber_files.modern_sections, amber_files.chamber_sections])
def test_prmtop(simulate, tmp_path, make):
    (tmp_path / "a.prmtop").write_text(amber_files.prmtop_text(make()))
    system = app.AmberPrmtopFile(str(tmp_path / "a.prmtop")).createSystem()
    assert not from_openmm(system, amber_files.positions())[0].forces
    assert_same(simulate, system, amber_files.positions())


TOP = """\
[ defaults ]
1 {rule} yes 0.5 0.8
[ atomtypes ]
A 6 12.0 0.0 A {a}
B 8 16.0 0.0 A {b}
{fixes}
[ moleculetype ]
M 3
[ atoms ]
1 A 1 M C1 1 0.3
2 A 1 M C2 1 -0.1
3 B 1 M O3 1 -0.4
4 A 1 M C4 1 0.2
[ bonds ]
1 2 2 0.31 7e4
2 3 1 0.29 2e3
3 4 1 0.6 2e3
[ pairs ]
1 4 1
[ angles ]
1 2 3 2 150 500
2 3 4 5 60 300 0.4 900
[ dihedrals ]
1 2 3 4 3 1 2 3 4 5 6
1 3 2 4 2 170 40
[ system ]
Chains
[ molecules ]
M 4
"""


@slow
@pytest.mark.parametrize(
    "values",
    [
        {"rule": 1, "a": "2e-3 3e-6", "b": "1e-3 1e-6", "fixes": ""},
        {"rule": 2, "a": "0.3 0.4", "b": "0.25 0.7", "fixes": "[ nonbond_params ]\nA B 1 0.2 2"},
        {"rule": 3, "a": "0.3 0.4", "b": "0.25 0.7", "fixes": ""},
    ],
)
def test_gromacs_topology(simulate, tmp_path, values):
    (tmp_path / "a.top").write_text(TOP.format(**values))
    top = app.GromacsTopFile(str(tmp_path / "a.top"), unitCellDimensions=(2.2, 2.2, 2.2))
    system = top.createSystem(nonbondedMethod=app.PME, switchDistance=0.8)
    positions = particles(16)[1]
    mapped = from_openmm(system, positions)[0]
    assert {"quartic_bond", "improper", "urey_bradley", "pair_14"} <= mapped.bonded.keys()
    assert [force.atoms.shape[1] for force in mapped.forces] == [3]  # the cosine angles
    assert_same(simulate, system, positions, top.topology, 1e-7)


@slow
def test_drude_psf_with_nbthole(simulate, tmp_path):
    folder = unpack("cases/charmm_drude", tmp_path)
    psf = app.CharmmPsfFile(str(folder / "ala3_solv_drude.psf"))
    psf.setBox(3.32, 3.32, 3.32)
    parameters = app.CharmmParameterSet(str(folder / "toppar_drude_master_protein_2013e.str"))
    system = psf.createSystem(parameters, nonbondedMethod=app.PME, constraints=app.HBonds)
    positions = app.CharmmCrdFile(str(folder / "ala3_solv_drude.crd")).positions
    assert_same(simulate, system, positions, psf.topology, 1e-7)


def test_manual_page(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    names = run_examples("docs/openmm.md")
    assert 100 < names["result"].temperature < 320
    assert len(names["system"].rigid_waters) > 250


def test_particles_and_state():
    model = peptide()
    system = created(model, AMBER14, hydrogenMass=1.5)
    places = np.array(model.positions.value_in_unit(unit.nanometer))
    speeds, box = np.flip(places), np.diag([3.0, 3.1, 3.2])
    mapped, _ = from_openmm(
        system,
        [10 * row * unit.angstrom for row in places],
        model.topology,
        velocities=speeds * 1000 * unit.meter / unit.second,
        box=10 * box * unit.angstrom,
    )
    np.testing.assert_allclose(mapped.positions, places)
    np.testing.assert_allclose(mapped.velocities, speeds)
    np.testing.assert_allclose(mapped.box.vectors, box)
    assert mapped.describe_atom(0) == "atom 1 (N of GLY 33)"
    waters = mapped.rigid_waters
    assert len(waters) == sum(residue.name == "HOH" for residue in model.topology.residues())
    assert (mapped.labels.atom_names[waters.atoms] == ["O", "H1", "H2"]).all()
    np.testing.assert_allclose(waters.parameters / (0.09572, 0.15139), 1, rtol=1e-5)
    assert len(mapped.constraints) + 3 * len(waters) == system.getNumConstraints()
    assert (mapped.masses[mapped.constraints.atoms].min(axis=1) == 1.5).all()


@slow
def test_dynamics_follow_openmm_s(simulate):
    model = peptide()
    system = created(model, AMBER14, removeCMMotion=False)
    system.setParticleMass(next(a for a in model.topology.atoms() if a.name == "O").index, 0)
    integrator = openmm.VerletIntegrator(0.001)
    integrator.setConstraintTolerance(1e-10)
    context = openmm.Context(system, integrator, openmm.Platform.getPlatformByName("Reference"))
    context.setPositions(model.positions)
    context.applyConstraints(1e-10)
    context.setVelocitiesToTemperature(300, 1)
    start = context.getState(getPositions=True, getVelocities=True)
    mapped = from_openmm(system, start.getPositions(), velocities=start.getVelocities())
    dynamics = jostle.Dynamics(0.001, momentum_removal_interval=0, constrain_start=False)
    simulation = simulate(*mapped, dynamics, precision="double")
    simulation.run(10)
    integrator.step(10)
    end = context.getState(getPositions=True).getPositions(asNumpy=True) / unit.nanometer
    np.testing.assert_allclose(simulation.positions, end, rtol=0, atol=1e-6)

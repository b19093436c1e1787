"""OpenMM's custom forces and sites, and what the bridge refuses."""

import sys
from dataclasses import replace

import numpy as np
import pytest

import jostle
from jostle import InputError
from jostle.bridges.openmm import from_openmm
from jostle.bridges.openmm.formula import Formula
from jostle.physics import sites
from openmm_systems import (
    app,
    assert_same,
    differences,
    force_field,
    in_openmm,
    openmm,
    particles,
    villin,
)


def listed(noun, expression, rows, names=(), **constants):
    force = getattr(openmm, f"Custom{noun}Force")(expression)
    noun = "Particle" if noun == "External" else noun
    for name in names:
        getattr(force, f"addPer{noun}Parameter")(name)
    for name, value in constants.items():
        force.addGlobalParameter(name, value)
    for row in rows:
        getattr(force, f"add{noun}")(*row)
    return force


def pairs(expression, count=8, cutoff=None, **per_atom):
    force = openmm.CustomNonbondedForce(expression)
    for name in per_atom:
        force.addPerParticleParameter(name)
    for atom in range(count):
        force.addParticle([values[atom % len(values)] for values in per_atom.values()])
    if cutoff is not None:
        force.setNonbondedMethod(force.CutoffPeriodic)
        force.setCutoffDistance(cutoff)
    return force


def charges(count=8, method=openmm.NonbondedForce.NoCutoff, epsilon=0.0):
    force = openmm.NonbondedForce()
    force.setNonbondedMethod(method)
    for atom in range(count):
        force.addParticle((-1) ** atom * 0.3, 0.2, epsilon)
    return force


def system_of(*forces, count=8):
    system, positions = particles(count, 2.2)
    for force in forces:
        system.addForce(force)
    return system, positions


def changed(force, method, *arguments):
    getattr(force, method)(*arguments)
    return force


@pytest.mark.parametrize(
    "expression",
    [
        "-r^2 + 2^-r*3 + 2^r^2 - 1/2/r + 007 + .5e-1 + 1.E1",
        "a*b; a=b+lambda; b=2*lambda; lambda=lambda*r; unused=nothing;",
        "sqrt(r)+exp(r)+log(r)+sin(r)+2*cos(r)+3*tan(r)+4*sec(r)+5*csc(r)+6*cot(r)",
        "sinh(r)+2*cosh(r)+3*tanh(r)+4*erf(r)+5*erfc(r)+square(r)+2*cube(r)+3*recip(r)",
        "step(r-r)+2*step(-r)+4*delta(r-r)+8*delta(r)+select(-r,16,32)+select(0*r,1/(r-r),64)",
        "min(r,1)+2*max(r,1)+abs(-r)+floor(-r)+4*ceil(r)",
    ],
)
def test_expressions_mean_what_they_do_in_openmm(expression):
    force = listed("Bond", expression, [(0, 1)], **{"lambda": 0.7})
    system, positions = system_of(force)
    values = {"r": np.linalg.norm(positions[1] - positions[0]), "lambda": 0.7}
    assert Formula(force, expression)(values) == pytest.approx(in_openmm(system, positions)[0])


def test_traced_forces(simulate):
    pair = pairs(
        "lambda*table(t1,t2)*exp(-r*(or1+or2))*own(t1)*own(t2)+step(0.4-r)*size1*size2*(0.4-r)^2",
        count=20,
        cutoff=0.7,
        t=[0, 1, 2, 1],
        **{"or": np.linspace(1, 2, 20)},
    )
    pair.addGlobalParameter("lambda", 30)
    pair.addComputedValue("size", "lambda*or")
    pair.addTabulatedFunction("table", openmm.Discrete2DFunction(3, 3, [1, 2, 3, 2, 5, 6, 3, 6, 9]))
    pair.addTabulatedFunction("own", openmm.Discrete1DFunction([1, -2, 3]))
    pair.addInteractionGroup(range(12), range(7, 18))
    pair.addInteractionGroup([8, 19], [9, 10])
    pair.addExclusion(3, 7)
    pair.setUseSwitchingFunction(True)
    pair.setSwitchingDistance(0.5)
    held = [(0, [500, 0.1, 2.0, 0.1, 0.2]), (5, [900, 0.3, 0.0, 0.1, 0.0])]
    forces = [
        pair,
        listed("Bond", "depth*(1-exp(-9*(r-r0)))^2", [(0, 9, [0.2])], ["r0"], depth=40),
        listed("Bond", "select(step(r-0.3), r^3, 0)", [(0, 4), (2, 3)]),
        listed("Angle", "k*cos(theta)^3", [(0, 1, 4, [70])], ["k"]),
        listed("Torsion", "k*(theta-t)^2", [(0, 1, 4, 13, [9, 3]), (13, 9, 0, 3, [9, -3])], "kt"),
        listed("External", "time*max(z-0.1,0)^2+x*y", [(2, [80]), (8, [10])], ["time"]),
        listed("External", "k*max(0,periodicdistance(a,b,c,x,y,z)-w)^2", held, "kabcw"),
    ]
    forces[1].setName("a Morse bond")
    system, positions = system_of(*forces, count=20)
    simulation = assert_same(simulate, system, positions)

    before = simulation.energies().terms["a Morse bond"]
    (morse,) = (f for f in from_openmm(system, positions)[0].forces if f.name == "a Morse bond")
    simulation.replace_force(replace(morse, parameters=morse.parameters | {"depth": 80}))
    assert simulation.energies().terms["a Morse bond"] == pytest.approx(2 * before)


@pytest.mark.slow
def test_pairs_outside_the_groups_may_be_singular(simulate):
    force = pairs("(a1*a2*r)^-12", a=[2, 2, 2, 2, 2, 2, 2, 0])
    force.addInteractionGroup([0, 1], range(2, 7))
    system, positions = system_of(force)
    positions[1] = positions[0] + 1e-4
    assert_same(simulate, system, positions, tolerance=2e-5, precision="mixed")


@pytest.mark.parametrize(
    "expression",
    [
        "4*sqrt(e1*e2)*(x^12-x^6); x=(s1+s2)/(2*r)",
        "depth*((x-1)^2-1); x=2*cube(square(0.5*(s1+s2)))*recip(r*r*r)^2; depth=(e1*e2)^0.5",
    ],
)
def test_lennard_jones_in_any_spelling(expression):
    force = pairs(expression, s=[0.2, 0.3], e=[0.5, 0.9])
    system, physics = from_openmm(*system_of(charges(), force))
    expected = jostle.LennardJonesTable.mixed([0.2, 0.3], [0.5, 0.9])
    assert not system.forces and physics.lennard_jones.modifier == "none"
    np.testing.assert_array_equal(system.types, [0, 1] * 4)
    np.testing.assert_allclose(system.lennard_jones.c6, expected.c6, rtol=1e-12)
    np.testing.assert_allclose(system.lennard_jones.c12, expected.c12, rtol=1e-12)


@pytest.mark.parametrize("expression", ["r^-12-r^-6+1e-30/r^4", "(r^-12-r^-6)*step(900-r)"])
def test_what_is_nearly_lennard_jones_is_traced(expression):
    system, physics = from_openmm(*system_of(pairs(expression)))
    assert physics.lennard_jones is None and len(system.forces) == 1


@pytest.mark.parametrize(
    "expression",
    [
        "k*min(d, 2*pi-d)^2; d=abs(theta-t); pi=3.141593",
        "k*(d-turn*floor(d/turn+0.5))^2; d=t-theta; turn=6.283185307179586",
    ],
)
def test_impropers_in_any_spelling(expression):
    rows = [(0, 1, 2, 3, [7, 3.1]), (1, 2, 3, 4, [5, -0.6]), (1, 2, 3, 5, [0, 0])]
    system, _ = from_openmm(*system_of(listed("Torsion", expression, rows, "kt")))
    rest, stiffness = system.bonded["improper"].parameters.T
    np.testing.assert_allclose(stiffness, [14, 10, 0], rtol=1e-6)
    np.testing.assert_allclose(rest[:2], [3.1, -0.6], atol=1e-6)


@pytest.mark.parametrize(
    ("along", "across", "place"),
    [
        ((-1, 0, 1), (0, -1, 1), (0.01, 0.02, 0.03)),
        ((1, -1, 0), (-1, 0, 1), (0.01, 0.02, 0.03)),
        ((-1, 0.5, 0.5), (0, -1, 1), (0.01, 0.02, 0.03)),
        ((1, -0.5, -0.5), (-1, 1, 0), (0.01, 0.02, 0.03)),
        ((1, -1, 0), (0, -1, 1), (0.05, 0, 0)),
        ((-1, 1.3, -0.3), (0, -1, 1), (0.05, 0, 0)),
    ],
)
def test_local_coordinates(along, across, place):
    system, positions = particles(6)
    system.setParticleMass(5, 0)
    system.setVirtualSite(
        5, openmm.LocalCoordinatesSite([1, 3, 4], (1, 0, 0), along, across, place)
    )
    platform = openmm.Platform.getPlatformByName("Reference")
    context = openmm.Context(system, openmm.VerletIntegrator(0.001), platform)
    context.setPositions(positions)
    context.computeVirtualSites()
    expected = context.getState(getPositions=True).getPositions(asNumpy=True)[5]

    ((kind, terms),) = from_openmm(system, positions)[0].virtual_sites.items()
    origin, *others = positions[terms.atoms[0, 1:]]
    found = origin + getattr(sites, kind)(*(others - origin), *terms.parameters[0])
    np.testing.assert_allclose(found, expected / openmm.unit.nanometer, atol=1e-14)


def test_only_lone_symmetric_triangles_are_waters():
    system, positions = particles(15)
    triangles = [(1, 1, 1), (2, 1, 1), (1, 1.2, 1.4), (1, 1.5, 1)]
    for k, lengths in enumerate(triangles):
        for (a, b), length in zip([(0, 1), (0, 2), (1, 2)], lengths, strict=True):
            system.addConstraint(3 * k + a, 3 * k + b, 0.1 + 0.01 * length)
    for first, second in (11, 12), (13, 14):
        system.addConstraint(first, second, 0.1)
    for atom in 13, 14:
        system.setParticleMass(atom, 0)
    mapped, _ = from_openmm(system, positions)
    assert mapped.rigid_waters.atoms.tolist() == [[0, 1, 2], [5, 3, 4]]
    np.testing.assert_allclose(mapped.rigid_waters.parameters, [[0.11, 0.11], [0.11, 0.12]])
    assert len(mapped.constraints) == 7
    assert mapped.fixed.atoms.tolist() == [13, 14] and mapped.fixed.interact


def test_parameter_derivatives_are_reported(caplog):
    force = listed("Bond", "k*r", [(0, 1)], k=1)
    from_openmm(*system_of(changed(force, "addEnergyParameterDerivative", "k")))
    assert "parameter derivatives of CustomBondForce are left out" in caplog.text


def _offset():
    force = changed(charges(), "addGlobalParameter", "lambda", 1)
    return changed(force, "addParticleParameterOffset", "lambda", 0, 1, 0, 0)


def _table(expression, function):
    return changed(pairs(expression, t=[0, 2]), "addTabulatedFunction", "f", function)


def _bond(expression):
    return [listed("Bond", expression, [(0, 1)])]


def _external(expression):
    return [listed("External", expression, [(0,)])]


@pytest.fixture
def default_recursion_limit():
    """OpenMM's psf reader raises the limit for good, and with it how deep an expression may be."""
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(1000)
    yield
    sys.setrecursionlimit(before)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: [changed(openmm.CustomCVForce("0"), "setName", "bias")], "CustomCVForce 'bias'"),
        (lambda: [_offset()], "particle parameter offset, by 'lambda'"),
        (lambda: [changed(charges(), "setIncludeDirectSpace", False)], "direct space"),
        (lambda: [charges(), charges()], "two of them"),
        (lambda: [charges(7)], "has 7 particles"),
        (lambda: [charges(), pairs("r", cutoff=1)], "not periodic"),
        (lambda: [charges(), changed(pairs("r"), "addExclusion", 0, 1)], "exclusions differ"),
        (
            lambda: [changed(pairs("r^-4", cutoff=1), "setUseLongRangeCorrection", True)],
            "long-range correction",
        ),
        (lambda: [_table("f(r)", openmm.Continuous1DFunction([0, 1, 2], 0, 1))], "Continuous1D"),
        (lambda: [_table("f(r)", openmm.Discrete1DFunction([0, 1]))], "looks up a table by"),
        (lambda: [_table("f(t1+t2)*r", openmm.Discrete1DFunction([0, 1]))], "beyond the end"),
        (lambda: _bond("atan(r)"), "function atan"),
        (lambda: _bond("min(r)"), "function min, with 1"),
        (lambda: _bond("k*r"), "unknown variable 'k'"),
        (lambda: _bond("r.real"), "cannot be parsed"),
        (lambda: _bond("r**2"), "cannot be parsed"),
        (lambda: _bond("(r, r)"), "cannot be parsed"),
        (lambda: _bond("+".join("r" * 5000)), "cannot be parsed"),
        (
            lambda: [pairs("a0;" + ";".join(f"a{k}=a{k + 1}" for k in range(999)) + ";a999=r")],
            "deep",
        ),
        (lambda: [listed("Bond", "r", [(0, 8)])], "outside 0 to 7"),
        (lambda: [listed("Bond", "k*r", [(0, 1)], "k")], "gives 2 values, not 3"),
        (lambda: _external("periodicdistance(x,y,z,0,0,0)^4"), "harmonic restraint"),
        (lambda: _external("periodicdistance(0,0,z,0,0,0)^2"), "harmonic restraint"),
        (lambda: _external("periodicdistance(x,y,z,x,0,0)^2"), "harmonic restraint"),
        (lambda: _external("periodicdistance(x,y,z,0,0,0)^2*step(x)"), "harmonic restraint"),
    ],
)
def test_refused_forces(default_recursion_limit, make, message):
    with pytest.raises(InputError, match=message):
        from_openmm(*system_of(*make()))


@pytest.mark.parametrize(
    ("model", "options"),
    [("hct", {}), ("gbn2", {}), ("obc2", {"soluteDielectric": 2, "implicitSolventKappa": 1})],
)
def test_refused_solvents(model, options):
    peptide = villin(32)
    files = "amber14-all.xml", f"implicit/{model}.xml"
    system = force_field(*files).createSystem(peptide.topology, **options)
    with pytest.raises(InputError, match=r"CustomGBForce.*neither OBC1 nor OBC2"):
        from_openmm(system, peptide.positions)


def test_refused_site():
    system, positions = particles(4)
    system.setParticleMass(3, 0)
    weights = (0.5, 0.5, 0), (-1, 1, 0), (-1, 0, 1)
    system.setVirtualSite(3, openmm.LocalCoordinatesSite([0, 1, 2], *weights, (0.1, 0.1, 0)))
    with pytest.raises(InputError, match="LocalCoordinatesSite at the particle with index 3"):
        from_openmm(system, positions)


@pytest.mark.parametrize("is_custom", [False, True])
def test_a_restraint_that_is_not_periodic_may_stretch_past_half_the_box(
    simulate, evaluator_of, is_custom
):
    restraint = listed("Bond", "25*(r-1)^2", [(0, 1)]) if is_custom else openmm.HarmonicBondForce()
    if not is_custom:
        restraint.addBond(0, 1, 1.0, 50)
    system, positions = system_of(charges(method=openmm.NonbondedForce.CutoffPeriodic), restraint)
    simulation = assert_same(simulate, system, positions)
    evaluator = evaluator_of(*from_openmm(system, positions), precision="double")
    for distance in (1.5, 3.9):
        positions[1] = positions[0] + (distance, 0, 0)
        simulation.positions = positions
        for terms in (simulation.energies().terms, evaluator.evaluate(positions).terms):
            assert terms[restraint.getName()] == pytest.approx(25 * (distance - 1) ** 2)
        assert max(differences(simulation, *in_openmm(system, positions))) < 1e-8


def test_a_term_across_the_box_must_be_periodic():
    bond = listed("Bond", "r", [(0, 1)])
    system, positions = system_of(charges(method=openmm.NonbondedForce.PME), bond)
    positions[1] += 1.5
    with pytest.raises(InputError, match="atom 1 spans over half the box"):
        from_openmm(system, positions)
    bond.setUsesPeriodicBoundaryConditions(True)
    assert len(from_openmm(system, positions)[0].forces) == 1


def test_a_site_need_not_be_placed_but_its_parents_must_be_together():
    force = changed(charges(method=openmm.NonbondedForce.PME), "addException", 7, 0, 0, 1, 0)
    system, positions = system_of(force)
    system.setParticleMass(7, 0)
    system.setVirtualSite(7, openmm.TwoParticleAverageSite(0, 1, 0.7, 0.3))
    positions[7] = 1.5
    from_openmm(system, positions)
    positions[1] += 1.5
    with pytest.raises(InputError, match="site's parents are over half the box apart"):
        from_openmm(system, positions)


def test_a_constraint_across_the_box_is_refused():
    system, positions = system_of(charges(method=openmm.NonbondedForce.PME))
    positions[1] = positions[0] + [1.5, 0, 0]
    system.addConstraint(0, 1, 1.5)
    with pytest.raises(InputError, match="atom 1, a constraint's ends are over half the box"):
        from_openmm(system, positions)


def test_a_force_may_have_a_built_in_terms_name():
    force = changed(listed("Angle", "theta^2", [(0, 1, 4)]), "setName", "angle")
    assert from_openmm(*system_of(force))[0].forces[0].name == "angle_2"


def test_bad_arguments(monkeypatch):
    system, positions = particles(4)
    for arguments, message in [
        (("system.xml", positions), "needs an openmm.System, not a str"),
        ((system, positions[:3]), r"positions have shape \(3, 3\)"),
        ((system, positions * openmm.unit.second), "in units of nanometer"),
        ((system, positions, app.Topology()), "topology has 0 atoms"),
        ((system, positions, "a.pdb"), "topology must be OpenMM's"),
    ]:
        with pytest.raises(InputError, match=message):
            from_openmm(*arguments)
    monkeypatch.setitem(sys.modules, "openmm", None)
    with pytest.raises(InputError, match=r"jostle\[openmm\]"):
        from_openmm(system, positions)

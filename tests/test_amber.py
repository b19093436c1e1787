"""The prmtop reader, against OpenMM's and against values worked out by hand."""

import math
from dataclasses import replace

import numpy as np
import pytest

import amber_files
import jostle
from amber_files import chamber_sections, modern_sections, positions, prmtop_text, sections
from jostle import InputError
from jostle.formats.amber import read_prmtop, read_restart
from jostle.physics import sites
from reference import relative_error
from shared_data import entry_of, file_in, unpack

ALL_PAIRS = jostle.Nonbonded(
    jostle.LennardJones(20.0, modifier="none"), jostle.CoulombCutoff(20.0, shift=False)
)


@pytest.fixture
def read(tmp_path):
    def read(found, water="tip3p", **options):
        text = found if isinstance(found, str) else prmtop_text(found)
        (tmp_path / "a.prmtop").write_text(text, newline="")
        return read_prmtop(tmp_path / "a.prmtop", positions(water), **options)

    return read


def in_openmm(prmtop, places):
    openmm, app = pytest.importorskip("openmm"), pytest.importorskip("openmm.app")
    system = app.AmberPrmtopFile(str(prmtop)).createSystem(rigidWater=False)
    platform = openmm.Platform.getPlatformByName("Reference")
    context = openmm.Context(system, openmm.VerletIntegrator(0.001), platform)
    context.setPositions(places)
    context.computeVirtualSites()
    state = context.getState(getEnergy=True, getForces=True)
    return state.getPotentialEnergy()._value, state.getForces(asNumpy=True)._value


def assert_same(system, other):
    for name in ("masses", "charges", "types", "exclusions"):
        np.testing.assert_array_equal(getattr(system, name), getattr(other, name))
    np.testing.assert_array_equal(system.lennard_jones.c12, other.lennard_jones.c12)
    np.testing.assert_array_equal(system.labels.atom_names, other.labels.atom_names)
    assert system.bonded.keys() == other.bonded.keys()
    for kind, terms in system.bonded.items():
        np.testing.assert_array_equal(terms.atoms, other.bonded[kind].atoms)
        np.testing.assert_array_equal(terms.parameters, other.bonded[kind].parameters)


def by_pair(system):
    terms = system.bonded["pair_14"]
    return dict(zip(map(frozenset, terms.atoms.tolist()), terms.parameters.tolist(), strict=True))


@pytest.mark.parametrize("make", [sections, modern_sections, chamber_sections])
def test_energy_and_forces_match_openmm(simulate, read, tmp_path, make):
    system = read(make())
    energy, forces = in_openmm(tmp_path / "a.prmtop", system.positions)
    if make is chamber_sections:  # OpenMM takes its charges to be in AMBER's unit
        ratio = math.sqrt(332.0716) / 18.2223
        system = read(
            make(), select_scales=lambda name, scales: scales * ratio ** (2 * ("SCEE" in name))
        )
        system = replace(system, charges=system.charges * ratio)
    simulation = simulate(system, ALL_PAIRS, precision="double")
    assert simulation.energies().potential == pytest.approx(energy, abs=1e-5)
    assert relative_error(simulation.forces(), forces) < 1e-7


@pytest.mark.parametrize(
    ("folder", "prmtop", "restart"),
    [
        ("bench/systems", "protein.prmtop", "protein.rst7"),
        ("cases/amber_implicit_obc", "trx.prmtop", "trx.inpcrd"),
    ],
)
def test_real_protein_matches_openmm(simulate, tmp_path, folder, prmtop, restart):
    folder = unpack(folder, tmp_path)
    system = read_prmtop(folder / prmtop, read_restart(folder / restart).positions)
    energy, forces = in_openmm(folder / prmtop, system.positions)
    simulation = simulate(system, ALL_PAIRS, precision="double")
    assert simulation.energies().potential == pytest.approx(energy, rel=1e-6)
    assert relative_error(simulation.forces(), forces) < 1e-6


def test_four_site_water_matches_openmm(simulate, read, tmp_path):
    system = read(sections("opc"), "opc")
    energy, forces = in_openmm(tmp_path / "a.prmtop", system.positions)
    simulation, real = simulate(system, ALL_PAIRS, precision="double"), system.masses > 0
    assert simulation.energies().potential == pytest.approx(energy, abs=1e-5)
    assert relative_error(simulation.forces()[real], forces[real]) < 1e-7


def test_truncated_octahedron(simulate, tmp_path):
    folder = unpack("cases/amber_trpzip2_octahedron", tmp_path)
    entry = entry_of(folder, "pme_flexible_tight")
    frame = read_restart(file_in(folder, entry["inputs"]["coordinates"]))
    np.testing.assert_allclose(frame.box.vectors, entry["settings"]["box_nm"], atol=1e-10)
    prmtop = file_in(folder, entry["inputs"]["topology"])
    system = read_prmtop(prmtop, frame.positions, box=frame.box)
    coulomb = jostle.PME(
        0.9, tolerance=math.erfc(4.2 * 0.9), grid=(96, 96, 96), order=5, shift=False
    )
    physics = jostle.Nonbonded(jostle.LennardJones(0.9, modifier="none"), coulomb)
    simulation = simulate(system, physics, precision="double")
    expected = entry["energies_kj_mol"]["potential"]
    assert simulation.energies().potential == pytest.approx(expected, rel=1e-7)
    assert relative_error(simulation.forces(), np.load(folder / entry["forces"])) < 1e-6


def test_labels_radii_and_kinds(read):
    system = read(modern_sections())
    assert (system.title, system.describe_atom(11)) == ("test", "atom 12 (H1 of WAT 3)")
    np.testing.assert_allclose(system.born_radii, np.linspace(0.12, 0.18, 13))
    np.testing.assert_allclose(system.born_screening, np.linspace(0.7, 0.9, 13))
    assert system.bonded["improper_periodic"].atoms.tolist() == [[2, 4, 3, 6]]
    assert read(sections() | {"RADII": [0.0] * 13}).born_radii is None


def test_old_format_and_untidy_text(read):
    text = prmtop_text(sections())
    untidy = text.replace("%FORMAT(10I8)", "%COMMENT Ångström\n\n%format(10i8)  ")
    untidy = untidy.replace("E+0", "D+0").replace("\n       1       8      11\n", "\n1\t8\t11\n")
    for other in (prmtop_text(sections(), flags=False), "\ufeff" + untidy.replace("\n", "\r\n")):
        assert_same(read(other), read(text))


def test_phases_near_a_half_turn_are_exact(read):
    system = read(sections() | {"DIHEDRAL_PHASE": [0.0, 3.141594, 3.14, 3.141594]})
    assert set(system.bonded["dihedral"].parameters[:, 0]) == {0, 3.14, math.pi}


def test_negative_periodicity_brings_in_the_next_type(read):
    system = read(sections() | {"DIHEDRAL_PERIODICITY": [3.0, 2.0, -1.0, 2.0]})
    terms = system.bonded["dihedral"]
    first = terms.parameters[terms.atoms[:, 0] == 0]
    np.testing.assert_allclose(first, [[0.8, 0.7 * 4.184, 1], [math.pi, 10.5 * 4.184, 2]])
    assert len(system.bonded["pair_14"]) == 5


def test_scales_replace_those_of_the_file(read):
    plain = by_pair(read(sections()))
    scales = {"SCEE_SCALE_FACTOR": 0.5, "SCNB_SCALE_FACTOR": 0.25}
    scaled = by_pair(read(modern_sections(), select_scales=lambda name, _: scales[name]))
    for pair, values in plain.items():
        np.testing.assert_allclose(scaled[pair], np.multiply(values, [0.5, 0.5, 0.6]))
    assert "pair_14" not in read(sections(), pairs_14=False).bonded


def test_exclusions_from_bonds(read):
    listed = read(modern_sections())
    systems = [read(modern_sections(), excluded_bonds=bonds) for bonds in range(4)]
    assert [len(system.exclusions) for system in systems] == [0, 12, 18, 23]
    assert ["pair_14" in system.bonded for system in systems] == [False, False, False, True]
    assert set(map(frozenset, systems[3].exclusions)) == set(map(frozenset, listed.exclusions))
    assert by_pair(systems[3]) == by_pair(listed)


@pytest.mark.parametrize("water", ["tip4pew", "opc", "tip5p"])
@pytest.mark.parametrize("from_angle", [False, True])
def test_extra_points_lie_where_the_model_puts_them(read, water, from_angle):
    found = sections(water)
    arm, span, reach, points = amber_files.WATERS[water]
    if from_angle:  # the first water trades its H-H bond for an angle
        del found["BONDS_INC_HYDROGEN"][9:12]
        found["ANGLES_INC_HYDROGEN"] += [24, 21, 27, 1]
        found["ANGLE_EQUIL_VALUE"][0] = 2 * math.asin(span / 2 / arm)
        found["POINTERS"][2] -= 1
        found["POINTERS"][4] += 1
    system = read(found, water)
    terms = system.virtual_sites["out_of_plane"]
    arms = (system.positions[terms.atoms[:, 2:]] - system.positions[terms.atoms[:, 1:2]]) * 10
    placed = [
        sites.out_of_plane(*(pair / 10), *row) * 10
        for pair, row in zip(arms, terms.parameters, strict=True)
    ]
    # The first water's hydrogens lie towards +y, in the plane z = 0.
    tilt = math.radians(109.47122 / 2)
    lone_pairs = [[0, -math.cos(tilt), side * math.sin(tilt)] for side in (1, -1)]
    expected = reach * np.array([[0, 1, 0]] if len(points) == 1 else lone_pairs)
    np.testing.assert_allclose(placed[: len(points)], expected, atol=1e-7)
    np.testing.assert_allclose(np.linalg.norm(placed, axis=1), [reach] * 2 * len(points), 1e-7)
    assert system.masses[system.bonded["bond"].atoms].all()


def changed(name, index, value):
    found = modern_sections()
    found[name][index] = value
    return found


@pytest.mark.parametrize(
    ("found", "message"),
    [
        (changed("HBOND_ACOEF", 0, 7557.0), "HBOND_ACOEF describes 10-12"),
        (changed("IPOL", 0, 1), "IPOL describes a polarisable"),
        (sections() | {"POLARIZABILITY": [0.5] * 13}, "POLARIZABILITY describes"),
        (prmtop_text(sections() | {"-": [0.5] * 13}, flags=False), "POLARIZABILITY describes"),
        (sections() | {"LENNARD_JONES_CCOEF": [1.0] * 15}, "LENNARD_JONES_CCOEF .* 12-6-4"),
        (sections() | {"AMOEBA_FORCEFIELD": [1]}, "AMOEBA_FORCEFIELD"),
        (sections() | {"LES_NTYP": [2]}, "LES_NTYP"),
        (sections() | {"NOVELTY": [0.25]}, "NOVELTY describes something unknown"),
        (changed("POINTERS", 20, 1), "IFPERT"),
        (changed("POINTERS", 29, 1), "CAP_INFO"),
        (changed("POINTERS", 0, 99_999_999), "MASS has 13 values, but needs 99999999"),
        (changed("MASS", 6, 0.0), r"Atom 7 \(O6\) is an extra point"),
        (changed("MASS", 6, -1.0), r"a.prmtop: Atom 7 \(O6 of MOL 1\) has no mass"),
        (changed("CHARGE", 6, math.nan), r"a.prmtop:16: CHARGE holds 'NAN'"),
        (changed("SCEE_SCALE_FACTOR", 0, 0.0), "SCEE_SCALE_FACTOR holds"),
        (changed("BONDS_INC_HYDROGEN", 1, 4), "BONDS_INC_HYDROGEN holds '4'"),
        (changed("DIHEDRAL_PERIODICITY", 3, -2.0), "promises another term"),
        (changed("CMAP_INDEX", 5, 3), "CMAP_INDEX holds '3'"),
        (changed("CMAP_COUNT", 0, 0), "CMAP_INDEX has 12 values, but needs 0"),
        (sections("opc"), "has 15 atoms, but the coordinates have 13"),
        ("", "not a prmtop"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_refusals(read, found, message):
    with pytest.raises(InputError, match=message):
        read(found)


def test_sections_without_effect_are_accepted(read):
    idle = {"IPOL": [0], "POLARIZABILITY": [0.5] * 13, "LENNARD_JONES_CCOEF": [0.0] * 15}
    assert_same(read(sections() | idle | {"RESIDUE_CHAINID": ["A"] * 3}), read(sections()))

"""Small CHARMM and X-PLOR systems, against OpenMM's readers and against the formulas."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse.csgraph import shortest_path

import charmm_files as files
import jostle
from charmm_files import (
    ATOMS,
    BONDS,
    DIHEDRALS,
    LONE_PAIR,
    PARAMETERS,
    POSITIONS,
    STREAM,
    TABLES,
    WITH_SITE,
    XPLOR,
    psf_text,
    write,
)
from jostle import InputError, Terms
from jostle.formats.charmm import read_charmm
from jostle.formats.connectivity import pairs_by_separation
from jostle.formats.namd_tables import cut_at
from jostle.model.element_inference import flag_hydrogens
from jostle.model.rigid import with_rigid_water
from jostle.physics import sites
from reference import relative_error

PSF = psf_text()
FIVE = {
    "atoms": [("C", "A", 0.0, 12.0)] * 5 + [("K", "B", 0.0, 39.0)],
    "bonds": [(0, 1), (1, 2), (2, 3), (3, 4)],
    "angles": [(0, 1, 2)],
    "impropers": [(0, 2, 1, 3)],
    "cmaps": [],
}
TWICE = [(0, 1, 2, 3), (0, 1, 2, 3), (1, 2, 3, 4)]


@pytest.fixture
def load(tmp_path):
    def load(psf=PSF, *parameters, count=15, **options):
        texts = enumerate(parameters or [PARAMETERS])
        paths = [write(tmp_path, f"{k}.prm", text) for k, text in texts]
        positions = np.resize(POSITIONS, (count, 3))
        return read_charmm(write(tmp_path, "a.psf", psf), paths, positions, **options)

    return load


def pairs(rows):
    return {tuple(sorted(row)) for row in np.asarray(rows).tolist()}


def values_for(system, kind, atoms):
    terms = system.bonded[kind]
    return terms.parameters[(terms.atoms == atoms).all(axis=1)]


def openmm_context(folder, positions):
    openmm, app = pytest.importorskip("openmm"), pytest.importorskip("openmm.app")
    parameters = app.CharmmParameterSet(str(folder / "0.prm"))
    system = app.CharmmPsfFile(str(folder / "a.psf")).createSystem(parameters, rigidWater=False)
    platform = openmm.Platform.getPlatformByName("Reference")
    context = openmm.Context(system, openmm.VerletIntegrator(0.001), platform)
    context.setPositions(positions)
    context.computeVirtualSites()
    return context


def test_energy_and_forces_match_openmm(load, simulate, tmp_path):
    # OpenMM reads every improper as harmonic.
    system = load(PSF, PARAMETERS.replace("1.1 2 180.0", "1.1 0 -170.0"))
    state = openmm_context(tmp_path, POSITIONS).getState(getEnergy=True, getForces=True)
    physics = jostle.Nonbonded(
        jostle.LennardJones(2.0, modifier="none"), jostle.CoulombCutoff(2.0, shift=False)
    )
    simulation = simulate(system, physics, precision="double")
    expected = state.getPotentialEnergy()._value
    assert simulation.energies().potential == pytest.approx(expected, rel=1e-8)
    assert relative_error(simulation.forces(), state.getForces(asNumpy=True)._value) < 1e-8


@pytest.mark.parametrize(
    "text",
    [
        *(psf_text(flags) for flags in ("CMAP", "EXT CMAP CHEQ", "EXT CHEQ XPLOR", "NAMD CMAP")),
        psf_text("CMAP CHEQ XPLOR", segment=""),
        psf_text().replace("SEG  2    TIP3", "SEG  10002TIP3").replace("SEG  1   ", "SEG  1A  "),
        "\ufeff" + psf_text().replace("\n", "\r\n").replace("    ", "\t").replace("A test", "Å"),
    ],
    ids=range(7),
)
def test_psf_dialects_give_the_same_system(load, text):
    system, plain = load(text), load()
    assert system.charges.tolist() == [atom[2] for atom in ATOMS]
    assert system.masses.tolist() == [atom[3] for atom in ATOMS]
    assert system.labels.atom_names.tolist() == [atom[0] for atom in ATOMS]
    assert system.labels.residue_names[[0, 11, 14]].tolist() == ["MOL", "TIP3", "ION"]
    assert (system.labels.residue_numbers[[0, 11, 14]] % 10000).tolist() == [1, 2, 3]
    assert system.types.tolist() == plain.types.tolist()
    for kind, terms in plain.bonded.items():
        np.testing.assert_array_equal(system.bonded[kind].atoms, terms.atoms)
        np.testing.assert_array_equal(system.bonded[kind].parameters, terms.parameters)


def test_atom_numbers_that_run_together(load):
    text = PSF.replace("       1       2       2       3", "00000001000000020000000200000003", 1)
    assert text != PSF
    assert pairs(load(text).bonded["bond"].atoms) == pairs(BONDS[:-1])


def test_numbered_types_are_named_by_a_topology_file(load):
    bare = PARAMETERS.replace(files.MASS_RECORDS, "")
    topology = f"* Topology\n*\n36 1\n{files.MASS_RECORDS}DECL -C\nRESI A 0.0\nBOND A B\nEND\n"
    assert load(psf_text("CMAP"), topology, bare).types.tolist() == load().types.tolist()
    with pytest.raises(InputError, match="number 1, which no MASS record has"):
        load(psf_text("CMAP"), bare)
    with pytest.raises(InputError, match="MASS records give to CA and ZZ"):
        load(psf_text("CMAP"), PARAMETERS, "MASS 1 ZZ 12.0\n")


def test_stream_file_overrides_and_is_read_past_end_but_not_past_return(load, caplog):
    system = load(PSF, PARAMETERS, STREAM)
    np.testing.assert_allclose(values_for(system, "bond", (0, 1)), [[0.14, 2 * 300 * 418.4]])
    water, ion = system.types[[11, 14]]
    assert system.lennard_jones.c6[water, ion] == pytest.approx(2 * 0.5 * 4.184 * 0.3**6)
    assert len(caplog.records) == 1
    assert "1.prm:18: the bond NB CA overrides" in caplog.text


def test_a_later_dihedral_replaces_only_the_term_with_its_multiplicity(load):
    later = "DIHEDRALS\nCA CB NB CA 1.0 2 90.0\nCA NB CB CA 2.0 0 180.0\n"
    repeated = psf_text(dihedrals=[DIHEDRALS[0], *DIHEDRALS])
    system = load(repeated, PARAMETERS, later)
    expected = [[math.radians(170), 0.2 * 4.184, 1], [math.pi / 2, 4.184, 2]]
    np.testing.assert_allclose(values_for(system, "dihedral", (0, 1, 2, 3)), expected)
    harmonic = values_for(system, "harmonic_dihedral", (0, 1, 2, 3))
    np.testing.assert_allclose(harmonic, [[math.pi, 4 * 4.184]])
    periodic = values_for(system, "improper_periodic", (1, 0, 2, 6))
    np.testing.assert_allclose(periodic, [[math.pi, 1.1 * 4.184, 2]])


@pytest.mark.parametrize(
    ("lines", "constant", "warns"),
    [
        (["CA X X OA 1 0 0", "X X NB OA 2 0 0"], 1, False),
        (["OA NB X X 2 0 0", "CA X X OA 1 0 0"], 2, True),
        (["X X NB OA 2 0 0", "OA NB CB CA 3 0 0"], 3, False),
    ],
)
def test_exact_types_win_and_then_the_first_wildcard(load, caplog, lines, constant, warns):
    system = load(PSF, PARAMETERS.replace("CA X X OA 120.0 0 5.0", "\n".join(lines)))
    assert system.bonded["improper"].parameters[0, 1] == pytest.approx(2 * 4.184 * constant)
    assert ("CHARMM takes" in caplog.text) == warns


def test_lennard_jones_types_keep_their_own_nbfix_and_take_patterns(load):
    system = load(PSF, PARAMETERS.replace("HT 0.0 -0.046", "H* 0.0 -0.184"), geometric_sigma=True)
    carbonyl, amide, water, hydrogen, ion = system.types[[5, 6, 11, 12, 14]]
    c6 = system.lennard_jones.c6
    assert c6[carbonyl, carbonyl] == c6[water, water]
    assert c6[ion, carbonyl] == pytest.approx(2 * 0.075 * 4.184 * 0.323**6)
    mixed = 2 * math.sqrt(0.12 * 0.0469) * 4.184 * (0.34 * 0.282) ** 3
    assert c6[ion, water] == pytest.approx(mixed)
    assert c6[hydrogen, hydrogen] / c6[amide, amide] == pytest.approx(4)


def separations(count, bonds):
    graph = np.zeros((count, count))
    graph[tuple(np.transpose(bonds))] = 1
    return np.triu(shortest_path(graph, directed=False))


@pytest.mark.parametrize("depth", range(4))
def test_exclusion_policies(load, depth):
    listed = [(0, 3), (14, 2)]
    system = load(psf_text(excluded=listed), excluded_bonds=depth, coulomb_14_scale=0.5)
    apart = separations(len(ATOMS), BONDS[:-1])
    assert pairs(system.exclusions) == pairs(np.argwhere((apart > 0) & (apart <= depth))) | pairs(
        listed
    )
    assert ("pair_14" in system.bonded) == (depth == 3)
    if depth == 3:
        terms = system.bonded["pair_14"]
        assert pairs(terms.atoms) == pairs(np.argwhere(apart == 3)) - {(0, 3)}
        np.testing.assert_allclose(terms.parameters[:, 2], system.charges[terms.atoms].prod(1) / 2)
        assert "pair_14" not in load(pairs_14=False).bonded


def test_separations_in_a_random_graph():
    bonds = np.random.default_rng(0).integers(0, 60, (70, 2))
    apart, shells = separations(60, bonds), pairs_by_separation(60, bonds, 1000)
    assert len(shells) == apart[np.isfinite(apart)].max()
    for depth, shell in enumerate(shells, 1):
        assert shell.tolist() == np.argwhere(apart == depth).tolist()
    with pytest.raises(InputError, match="atom 1, which has 99999 bonds"):
        pairs_by_separation(100_000, [(0, k) for k in range(1, 100_000)], 3)


def test_xplor_parameters(load, caplog):
    system = load(psf_text("XPLOR", **FIVE, dihedrals=TWICE), XPLOR, count=6)
    both = [[-math.pi / 6, 0.5 * 4.184, 1], [0, 0.2 * 4.184, 3]]
    np.testing.assert_allclose(system.bonded["dihedral"].parameters, both * 2)
    expected = {
        "bond": [0.15, 600 * 418.4],
        "urey_bradley": [0.25, 20 * 418.4],
        "improper": [math.radians(35), 180 * 4.184],
        "pair_14": [0.2 * 4.184 * 0.3**6, 0.2 * 4.184 * 0.3**12, 0],
    }
    for kind, values in expected.items():
        np.testing.assert_allclose(system.bonded[kind].parameters[0], values)
    np.testing.assert_allclose(system.lennard_jones.c6[0], [1.6736 * 0.35**6, 400 * 4.184e-6])
    assert not caplog.text

    once = load(psf_text("XPLOR", **FIVE, dihedrals=TWICE[1:]), XPLOR, count=6)
    np.testing.assert_allclose(once.bonded["dihedral"].parameters, both[:1] * 2)
    assert "later terms are left out" in caplog.text
    with pytest.raises(InputError, match="listed 3 times"):
        load(psf_text("XPLOR", **FIVE, dihedrals=TWICE[:1] * 3), XPLOR, count=6)
    with pytest.raises(InputError, match="Expected an X-PLOR parameter"):
        load(xplor=True)


def placed(system):
    """Return where the one virtual site lies."""
    ((kind, terms),) = system.virtual_sites.items()
    first, *others = system.positions[terms.atoms[0, 1:]]
    return first + getattr(sites, kind)(*(others - first), *terms.parameters[0])


@pytest.mark.parametrize(
    ("hosts", "values"),
    [
        ((5, 3), (1.64, 0.0, 0.0)),
        ((5, 3, 2), (0.35, 110.0, 0.0)),
        ((5, 3, 2), (0.35, 110.0, 180.0)),
        ((5, 3, 2), (0.35, 180.0, 40.0)),
        ((5, 3, 2), (0.35, 110.0, 91.0)),
        ((4, 7, 10), (-0.35, 110.0, 250.0)),
        ((11, 12, 13), (-0.15, 0.0, 0.0)),
        ((4, 7, 10), (-0.3, 180.0, 0.0)),
    ],
)
def test_lone_pairs_lie_where_openmm_puts_them(load, tmp_path, hosts, values):
    text = psf_text(atoms=WITH_SITE, lone_pairs=[((15, *hosts), values)])
    parameters = PARAMETERS.replace("ATOMS\n", "ATOMS\nMASS 9 LP 0.0\n")
    system = load(text, parameters.replace("\nNBFIX", "LP 0.0 0.0 0.0\nNBFIX"), count=16)

    def partners(rows, atom):
        return {sum(row) - atom for row in pairs(rows) if atom in row}

    host, distant = hosts[0], system.bonded["pair_14"].atoms
    assert partners(system.exclusions, 15) - {host} == partners(system.exclusions, host) - {15}
    assert (host, 15) in pairs(system.exclusions)
    assert partners(distant, 15) == partners(distant, host)
    state = openmm_context(tmp_path, system.positions).getState(getPositions=True)
    np.testing.assert_allclose(placed(system), state.getPositions(asNumpy=True)._value[15])


def test_scaled_lone_pair_and_four_site_water(load):
    text = psf_text(atoms=WITH_SITE, lone_pairs=[((15, 5, 3), (0.3, 0.4, 0.0))])
    system = load(text, PARAMETERS, LONE_PAIR, count=16)
    bond = POSITIONS[5] - POSITIONS[3]
    np.testing.assert_allclose(
        placed(system), POSITIONS[5] + (0.4 + 0.03 / np.linalg.norm(bond)) * bond
    )

    text = psf_text(atoms=WITH_SITE, bonds=[*BONDS, (11, 15)])
    system = with_rigid_water(load(text, PARAMETERS, LONE_PAIR, count=16))
    bisector = POSITIONS[12:14].mean(axis=0) - POSITIONS[11]
    expected = POSITIONS[11] + 0.015 * bisector / np.linalg.norm(bisector)
    np.testing.assert_allclose(placed(system), expected)
    assert {(11, 15), (12, 15), (13, 15)} < pairs(system.exclusions)
    assert system.rigid_waters.atoms.tolist() == [[11, 12, 13]]


@pytest.mark.parametrize(
    ("lone_pairs", "message"),
    [
        ([((15, 5, 3, 2, 1), (0.0, 0.0, 0.0))], "at a centre"),
        ([], "no mass on atom 16"),
    ],
)
def test_other_lone_pairs_are_refused(load, lone_pairs, message):
    with pytest.raises(InputError, match=message):
        load(psf_text(atoms=WITH_SITE, lone_pairs=lone_pairs), PARAMETERS, LONE_PAIR, count=16)


def test_tabulated_pairs(load, tmp_path):
    path, listed = write(tmp_path, "tables", TABLES), "NBTABLE\nOT ION well\n"
    system = load(PSF, PARAMETERS, listed, tables=path)
    (table,), (water, ion) = system.forces, system.types[[11, 14]]
    assert pairs(np.argwhere(table.choices == 0)) == pairs([(water, ion)])
    assert pairs(np.argwhere(system.lennard_jones.c12 == 0)) == pairs([(water, ion)])
    for each, cutoff in ((table, 1.2), (cut_at(table, 0.91), 0.91)):
        assert each.cutoff == pytest.approx(cutoff)
        offsets = 10 * each.distances - 4
        np.testing.assert_allclose(each.energies[0], 4.184 * offsets**2, atol=1e-9)
        np.testing.assert_allclose(each.slopes[0], 83.68 * offsets, atol=1e-9)
    with pytest.raises(InputError, match="before the cutoff"):
        cut_at(table, 1.3)
    with pytest.raises(InputError, match="NBTABLE applies to the 1-4 pair"):
        load(PSF, PARAMETERS, "NBTABLE\nCA CA WELL\n", tables=path)
    with pytest.raises(InputError, match="has no table HILL"):
        load(PSF, PARAMETERS, "NBTABLE\nOT OT HILL\n", tables=path)
    with pytest.raises(InputError, match="NBTABLE gives the table WELL to ION OT, but no file"):
        load(PSF, PARAMETERS, listed)
    assert not load(PSF, PARAMETERS, listed, ignore_tables=True).forces


@pytest.mark.parametrize("masses", [(15.999, 1.008), (11.967, 3.024), (15.999, 2.014)])
@pytest.mark.parametrize("stiffness", [0, 553])
def test_rigid_water(load, masses, stiffness):
    system = load(PSF, PARAMETERS.replace("HT HT 0.0 1.5139", f"HT HT {stiffness} 1.6"))
    system = replace(system, masses=[*system.masses[:11], *masses, masses[1], 23])
    flags = flag_hydrogens(system)
    assert np.flatnonzero(flags).tolist() == [6, 12, 13]
    across = 0.16 if stiffness else 2 * 0.09572 * math.sin(math.radians(104.52 / 2))
    for start in (system, system.with_rigid_hydrogen_bonds(flags)):
        rigid = with_rigid_water(start)
        assert rigid.rigid_waters.atoms.tolist() == [[11, 12, 13]]
        np.testing.assert_allclose(rigid.rigid_waters.parameters, [[0.09572, across]])
        assert pairs(rigid.bonded["bond"].atoms) | pairs(rigid.constraints.atoms) == pairs(
            files.CHAIN
        )
        assert len(rigid.bonded["angle"]) == len(files.ANGLES) - 1
        assert len(with_rigid_water(rigid).rigid_waters) == 1


def test_what_is_not_rigid_water(load):
    system = load()
    sulfide = replace(system, masses=np.where(np.arange(15) == 11, 32.06, system.masses))
    assert not len(with_rigid_water(sulfide).rigid_waters)
    for atom in (11, 12):
        bonds = Terms.joined([system.bonded["bond"], Terms([[atom, 14]], [[0.2, 100]])])
        assert not len(with_rigid_water(replace(system, bonded={"bond": bonds})).rigid_waters)
    with pytest.raises(InputError, match=r"atom 12 \(OH2 of TIP3 2\) has neither"):
        with_rigid_water(replace(system, bonded={"bond": system.bonded["bond"]}))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("CB CB 222.0 1.530", "", r"a.psf:25: No bond .* CB CB, as between atom 8 \(C4 of MOL 1\)"),
        ("ION 0.0 -0.0469 1.41", "", r"a.psf:21: No Lennard-Jones .* type ION of atom 15"),
        ("CA NB CB CA NB CB CA NB 24", "CA NB CB CA NB CB CA NB 299", "needs 89401 values"),
        ("370.0", "370,0", r"0.prm:14: .*\n.*with a point"),
        ("-0.11 2.0", "0.11 2.0", "type CA has the wrong sign"),
        ("ION OA -0.075", "ION O* -0.075", "Wildcards in NBFIX"),
        ("55.0 104.52", "55.0 104.52 cos", "harmonic in their cosine"),
        ("BONDS", "if @a eq 1 then\nBONDS", "An IF that chooses"),
        ("BONDS", "stream other.str\nBONDS", "command STREAM"),
        ("15 !NATOM", "40000000 !NATOM", "declares 40000000 entries"),
        ("14 !NBOND", "4000000000 !NBOND", "need 8000000000 numbers, but has 28"),
        ("      13      14\n", "      13      16\n", "a.psf:27: NBOND names atom 16"),
        ("       2 SEG", "       3 SEG", "Atom 2 is numbered 3"),
        ("!NGRP", "!NFLUC", "section NFLUC is not supported"),
        ("1 !NCRTERM", "* !NCRTERM", "Expected a count before"),
        ("ATOMS\n", "read rtf card\nread para card\n", "topology before .* has no END"),
        ("!NIMPHI", "", "no !NIMPHI section"),
        ("ION  ION  ION ", "ION  ION  DRUD", "Drude particles"),
    ],
)
def test_bad_input_is_named(load, old, new, message):
    assert old in PSF + PARAMETERS
    with pytest.raises(InputError, match=message):
        load(PSF.replace(old, new), PARAMETERS.replace(old, new))


def test_positions_must_match_the_psf(load):
    with pytest.raises(InputError, match="has 15 atoms, but there are positions for 14"):
        load(count=14)

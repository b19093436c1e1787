"""Real CHARMM and X-PLOR systems, against NAMD's logs and the calculations that repeat them."""

import functools

import numpy as np
import pytest
from scipy.spatial import KDTree

import jostle
from jostle.formats.charmm import read_charmm
from jostle.formats.charmm.psf import read_psf
from jostle.formats.crd import read_crd
from jostle.formats.namd_binary import read_coor
from jostle.formats.pdb import read_pdb
from jostle.formats.xsc import read_xsc
from jostle.model.element_inference import flag_hydrogens
from jostle.model.rigid import with_rigid_water
from shared_data import entry_of, file_in, unpack

UBIQUITIN = ("namd_ubiquitin_pme", "namd2.8")
APOA1 = ("namd_apoa1", "namd3_cpu")
BOMBYXIN = ("charmmgui_bombyxin", "force_switch_pme")
HIV = ("charmmgui_hiv_protease", "namd3_gpu")


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    @functools.cache
    def load(case, name):
        folder = unpack(f"cases/{case}", tmp_path_factory.mktemp(case))
        entry = entry_of(folder, name)
        inputs, settings = entry["inputs"], entry["settings"]
        start = file_in(folder, inputs["coordinates"])
        if start.suffix == ".coor":
            positions, box = read_coor(start), read_xsc(file_in(folder, inputs["box"])).box
        else:
            positions, box = read_pdb(start).positions, jostle.Box(settings["box_nm"])
        parameters = [file_in(folder, path) for path in inputs["parameters"]]
        if (case, name) == BOMBYXIN:
            # OpenMM's values were made without this file, which NAMD reads. It has dihedrals for
            # the disulfides, and these change the energy by -0.43 kJ/mol.
            parameters = [path for path in parameters if "label_spin" not in path.name]
        system = read_charmm(file_in(folder, inputs["topology"]), parameters, positions, box=box)
        return system, (entry.get("cross_check") or entry)["energies_kj_mol"]

    return load


@pytest.mark.parametrize(("case", "name"), [UBIQUITIN, APOA1, BOMBYXIN, HIV])
def test_bonded_terms(simulate, load, case, name):
    system, expected = load(case, name)
    physics = jostle.Nonbonded(jostle.LennardJones(0.5))
    terms = simulate(system, physics, precision="double").energies().terms
    for kind in ("bond", "angle", "urey_bradley", "dihedral", "improper", "cmap"):
        assert terms.get(kind, 0) == pytest.approx(expected[kind], rel=1e-8), kind


def test_lennard_jones_with_nbfix(load):
    """Sum the force-switched pairs directly, so that only the reader is on trial."""
    system, expected = load(*BOMBYXIN)
    edge, start, cutoff = system.box.lengths[0], 1.0, 1.2

    def energy(pairs, c6, c12):
        one, other = system.positions[pairs.T]
        r = np.linalg.norm(system.box.nearest_image(one - other), axis=1)

        def switched(m):
            outer = cutoff**m * (r**-m - cutoff**-m) ** 2 / (cutoff**m - start**m)
            return np.where(r < start, r ** (-2 * m) - (start * cutoff) ** -m, outer)

        return c12 @ switched(6) - c6 @ switched(3)

    def by_type(pairs):
        types = tuple(system.types[pairs.T])
        return energy(pairs, system.lennard_jones.c6[types], system.lennard_jones.c12[types])

    near = KDTree(system.positions % edge, boxsize=edge).query_pairs(cutoff, output_type="ndarray")
    codes = [len(system), 1]
    near = near[~np.isin(near @ codes, system.exclusions @ codes, assume_unique=True)]
    special = system.bonded["pair_14"]
    total = by_type(near) + energy(special.atoms, *special.parameters.T[:2])
    assert total == pytest.approx(expected["lj"], rel=1e-8)


def test_counts_match_the_log(load):
    system = load(*HIV)[0]
    assert (len(system.bonded["bond"]), len(system.bonded["cmap"])) == (26616, 194)
    rigid = with_rigid_water(system).with_rigid_hydrogen_bonds(flag_hydrogens(system))
    assert len(rigid.constraints) + 3 * len(rigid.rigid_waters) == 36806


def test_drude_files_are_parsed(tmp_path):
    folder = unpack("cases/charmm_drude", tmp_path)
    psf = read_psf(folder / "cyt-gua-cyt.psf")
    assert (len(psf.lone_pairs), psf.lone_pairs[0].values) == (23, (0.35, 110, 91))
    assert psf.drude.anisotropy_atoms[0].tolist() == [1, 3, 7, 8]
    assert psf.drude.anisotropy_constants[-1].tolist() == [142.857, 476.19, -142.857]
    positions = read_crd(folder / "cyt-gua-cyt.crd").positions
    drude = read_charmm(psf.path, sorted(folder.glob("*.str")), positions).drude
    assert drude.pairs[:2].tolist() == [[1, 2], [3, 4]]
    assert drude.stiffness == pytest.approx(418_400)

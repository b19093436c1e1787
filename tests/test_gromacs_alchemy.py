"""Free-energy decks against a live run of double-precision GROMACS."""

import numpy as np
import pytest

from gromacs_alchemy import CHAIN, MUTANT, RESTRAINTS, VECTORS, read_xvg, write_system
from gromacs_runs import TERMS, energy_series, needs_gromacs, run_gromacs, write_mdp
from jostle import load_deck
from jostle.output import Outputs
from reference import relative_error

pytestmark = [needs_gromacs, pytest.mark.slow]

# GROMACS's dH/dλ for a quartic bond is not the derivative of its energy, so this one stays.
MOSTLY = MUTANT.replace("0.16 2e4 0.18 3e4", "0.16 2e4 0.16 2e4")
PME = "coulombtype = PME | fourierspacing = 0.16 | DispCorr = EnerPres"
FIELD = "coulombtype = reaction-field | epsilon-rf = 50 | epsilon-r = 2"
SOFT = f"{VECTORS} | sc-alpha = 0.5 | sc-coul = yes"
IN_TURN = f"{VECTORS} | sc-alpha = 0.5 | coul-lambdas = 0 0 0.4 1 | vdw-lambdas = 0 0.6 1 1"
COUPLED = "couple-moltype = CHAIN | couple-lambda1 = none"
SINGLE = "free-energy = yes | nstdhdl = 1 | sc-alpha = 0.5 | fep-lambdas = 0 0.2 0.5 0.7 1"
BAROSTAT = (
    "tcoupl = V-rescale | tc-grps = System | tau-t = 1 | ref-t = 300"
    " | pcoupl = C-rescale | ref-p = 30 | compressibility = 4e-5"
)
# GROMACS interpolates 1-4 pairs from a table, which costs it the eighth digit.
CLOSE = {"rel": 2e-7, "abs": 1e-5}


def compare(simulate, folder, mdp):
    """Run the first step in both programs, and check the energies, the forces and the files."""
    write_mdp(folder, mdp)
    expected = run_gromacs(folder)
    deck = load_deck(folder / "run.mdp", folder / "topol.top", folder / "conf.gro", max_warnings=9)
    simulation = simulate(deck.system, deck.nonbonded, deck.dynamics, precision="double")
    energies = simulation.energies()
    for theirs, ours in TERMS.items():
        total = sum(expected.energies.get(name, 0) for name in theirs.split("+"))
        assert sum(energies.terms.get(name, 0) for name in ours) == pytest.approx(total), theirs
    assert energies.potential == pytest.approx(expected.energies["Potential"], **CLOSE)
    assert energies.kinetic == pytest.approx(expected.energies["Kinetic En."], **CLOSE)
    assert relative_error(simulation.forces(), expected.forces) < 1e-7
    # GROMACS's background for a net charge has a small virial of its own, on the diagonal.
    shear = ~np.eye(3, dtype=bool)
    assert relative_error(energies.virial[shear], expected.virial[shear]) < 1e-7
    with Outputs(deck.output, str(folder / "ours"), deck.system, deck.dynamics) as outputs:
        simulation.run(1, [outputs])
    return expected, energies


def check_dhdl(folder, energies):
    (title, ours), (their_title, theirs) = (
        read_xvg(folder / name) for name in ("ours.dhdl.xvg", "dhdl.xvg")
    )
    assert (title, [*ours]) == (their_title.removeprefix("T = 0 (K) "), [*theirs])
    found, expected = (np.array([each[0] for each in file.values()]) for file in (ours, theirs))
    # GROMACS 2022 leaves the masses out of ΔH; 2026 has them.
    is_difference = [name.startswith(r"\xD") for name in ours]
    slope, window = energies.alchemy.derivatives["mass"], energies.alchemy.window
    if slope:
        slope = next(values[0] for name, values in ours.items() if "mass-lambda" in name)
        found[is_difference] -= [slope * (each.mass - window.state.mass) for each in window.foreign]
    assert found == pytest.approx(expected, **CLOSE)


@pytest.mark.parametrize(
    ("molecule", "mdp"),
    [
        (MOSTLY, f"{SOFT} | {PME}"),
        (MOSTLY, f"{VECTORS} | {PME}"),
        (MOSTLY, f"{IN_TURN} | {PME} | vdw-modifier = Potential-switch | rvdw-switch = 0.4"),
        (MOSTLY, f"{SOFT} | {PME} | sc-power = 2 | sc-sigma = 0.28 | vdw-modifier = None"),
        (MOSTLY, f"{SOFT} | {FIELD}"),
        (CHAIN, f"{IN_TURN} | {PME} | {COUPLED} | rvdw = 0.7 | rcoulomb = 0.7"),
        (CHAIN, f"{SOFT} | {PME} | {COUPLED} | couple-intramol = yes"),
        (CHAIN, f"{SOFT} | {FIELD} | {COUPLED} | couple-lambda0 = q | couple-lambda1 = vdw-q"),
        (CHAIN, f"{SINGLE} | {PME} | {COUPLED} | couple-moltype = system | init-lambda = 0.35"),
        (
            CHAIN,
            f"{SINGLE} | {PME} | {COUPLED} | {BAROSTAT} | init-lambda-state = 2 | sc-coul = yes"
            " | vdw-lambdas = 0 0.1 0.3 0.9 1 | dhdl-print-energy = potential",
        ),
        (MOSTLY, f"{SOFT} | {PME} | vdwtype = PME"),
        (CHAIN, f"{IN_TURN} | {PME} | vdwtype = PME | {COUPLED} | couple-intramol = yes"),
        (CHAIN, f"{IN_TURN} | {PME} | vdwtype = PME | {COUPLED} | vdw-modifier = None"),
    ],
    ids=[
        *("mutant", "hard", "switch", "power", "field", "far", "within", "bare", "all", "barostat"),
        *("lj-pme", "lj-pme within", "lj-pme decoupled"),
    ],
)
def test_first_step(simulate, tmp_path, molecule, mdp):
    write_system(tmp_path, molecule, RESTRAINTS)
    expected, energies = compare(simulate, tmp_path, mdp)
    check_dhdl(tmp_path, energies)
    (tmp_path / "ours.edr").replace(tmp_path / "ener.edr")
    ours = {name: values[0] for name, values in energy_series(tmp_path).items() if "/dl" in name}
    theirs = {name: value for name, value in expected.energies.items() if "/dl" in name}
    assert [*ours] == [*theirs]
    assert ours == pytest.approx(theirs, **CLOSE)


def test_a_quartic_bond_follows_the_slope_of_gromacs_energies(simulate, tmp_path):
    write_system(tmp_path, MUTANT)
    states = "init-lambda-state = 1 | bonded-lambdas = 0.199 0.2 0.201"
    _, energies = compare(simulate, tmp_path, f"free-energy = yes | nstdhdl = 1 | {states}")
    *_, below, _, above = read_xvg(tmp_path / "dhdl.xvg")[1].values()
    assert energies.alchemy.differences[::2] == pytest.approx([below[0], above[0]], rel=1e-6)
    slope = (above[0] - below[0]) / 0.002
    assert energies.alchemy.derivatives["bonded"] == pytest.approx(slope, rel=1e-5)

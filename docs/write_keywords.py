"""Writes keywords.md from the tables that the decks are read with. `make manual` runs it."""

import re
from collections import defaultdict
from pathlib import Path

from jostle.decks.gromacs import keywords as mdp
from jostle.decks.namd import commands
from jostle.decks.namd import keywords as namd

# The tables hold names and defaults. These are the values and limits, for one keyword or several.
NAMD_REMARKS = {
    "coordinates": "a pdb or crd file",
    "amber": "see [AMBER files](amber.md#in-a-namd-deck)",
    "cellBasisVector1 cellBasisVector2 cellBasisVector3": "all three or none",
    "extendedSystem": "replaces the cell's keywords and `strainRate`",
    "waterModel": "`tip4` and `swm4` need a topology that defines the site",
    "tableInterpType": "`cubic`",
    "PMEInterpOrder": "4 to 8",
    "FullDirect": "without a cell, and with one interval for all forces",
    "SASA": "without a cell",
    "extraBondsCosAngles": "as in NAMD, extra angles are harmonic in the cosine by default",
    "eFieldNormalized": "only off",
    "pairInteraction": "`jostle energy` only",
    "alch fep thermInt": "see [alchemy](alchemy.md#namd)",
    "drude": "see [Drude particles](drude.md#from-a-namd-deck)",
    "longSplitting": "`c1`, `c2`",
    "MTSAlgorithm": "impulses only",
    "tCouple": "needs one rate b for all atoms, and is then Berendsen's thermostat with τ = 1/2b",
    "outputEnergies": "about every 100 steps if it is not set",
}
NAMD_CONDITIONS = {  # for a change between runs
    "timestep": "without `SMD` or `reassignIncr`",
    "langevin alch": "if it started on",
    "fixedAtoms": "to off, with `fixedAtomsForces`",
}
MDP_REMARKS = {
    "integrator": "`md`, `md-vv`; `sd`, with friction 1/`tau-t`; the minimisers `steep`, `cg` and "
    "`l-bfgs`, which ignore `dt`, coupling and `gen-vel`",
    "nsteps": "dynamics with -1 need `--steps`",
    "define": "`-DNAME`, `-DNAME=value`",
    "include": "`-Ifolder`, relative to the working directory",
    "comm-mode": "`Linear`, `None`",
    "comm-grps": "any [groups](mdp.md#groups); other atoms may drift",
    "nstcalcenergy": "energies are computed at the greatest common divisor of this, `nstlog`, "
    "`nstenergy` and `nstdhdl`",
    "cutoff-scheme": "`Verlet`",
    "pbc": "`xyz`; `no`, without an Ewald sum, `DispCorr` or a barostat",
    "nstlist rlist": "only with `verlet-buffer-tolerance = -1`; `rlist` is at least the cutoff",
    "coulombtype": "`PME`, `Ewald`, `Cut-off`, `Reaction-Field`, `Reaction-Field-zero`",
    "coulomb-modifier": "`Potential-shift`, `None`",
    "epsilon-r": "not 0",
    "fourierspacing ewald-rtol": "`jostle run` may [tune](methods.md#pme) it",
    "pme-order": "4 to 8; `jostle run` may [tune](methods.md#pme) it",
    "fourier-nx fourier-ny fourier-nz": "with `Ewald`, the highest index of the wave vectors",
    "ewald-geometry": "`3d`",
    "epsilon-surface delta-lambda temperature-lambdas dh-hist-size": "only 0",
    "vdwtype": "`Cut-off`, `PME`; `Switch` and `Shift` mean `Potential-switch` and `Force-switch`",
    "vdw-modifier": "`Potential-shift`, `None`, `Force-switch`, `Potential-switch`",
    "lj-pme-comb-rule": "`Geometric`, `Lorentz-Berthelot`",
    "DispCorr": "all five values",
    "mts-levels": "2",
    "mts-level2-forces": "`longrange-nonbonded`, `nonbonded`, `pair`, `dihedral`, `angle`",
    "electric-field-x electric-field-y electric-field-z": "static, oscillating or pulsed; outside "
    "the energy and the virial",
    "refcoord-scaling": "`no`, `all`, `com`; see [restraints](topologies.md#position-restraints)",
    "energygrps": "any [groups](mdp.md#groups); other atoms make up the group `rest`",
    "freezegrps compressed-x-grps": "any [groups](mdp.md#groups)",
    "freezedim": "`Y Y Y` or `N N N` for each group",
    "tcoupl": "`no`, `V-rescale`, `Nose-Hoover`, `Berendsen`; `yes` is Berendsen",
    "nh-chain-length": "up to 10; chains are for `md-vv` only",
    "tc-grps": "any groups that cover the system; see [coupling](mdp.md#coupling)",
    "annealing": "`no`, `single` or `periodic` for each group",
    "pcoupl": "`no`, `C-rescale`, `Parrinello-Rahman`, `Berendsen`; `isotropic` is Berendsen",
    "pcoupltype": "`isotropic`, `semiisotropic`, `anisotropic`, `surface-tension`",
    "ensemble-temperature-setting": "with a barostat, only `auto`",
    "mass-repartition-factor": "see [masses](mdp.md#masses)",
    "gen-seed": "one that is drawn goes in the log",
    "constraints": "`none`; `h-bonds`, where a hydrogen's name starts with H; `all-bonds`",
    "free-energy": "`no`, `yes`; see [alchemy](alchemy.md#gromacs)",
    "sc-function": "`beutler`",
    "sc-r-power": "6",
}


def page():
    """Return the text of keywords.md."""
    head = """# Keywords

<!-- Written by write_keywords.py. Run `make manual` to bring it up to date. -->

Every keyword of a [NAMD configuration](#namd) or an [mdp file](#mdp) is honoured, listed in the log
as having no effect, or refused with its file and line. Any other is an error. `jostle check DECK`
sorts the keywords of your own deck in this way."""
    return "\n\n".join([head, *namd_blocks(), *mdp_blocks()]) + "\n"


def namd_blocks():
    """Yield NAMD's headings, paragraphs and tables."""
    changeable = dict.fromkeys(commands.CHANGEABLE, "yes")
    changeable |= by_keyword(NAMD_CONDITIONS, commands.CHANGEABLE)
    remarks = by_keyword(NAMD_REMARKS, namd.DEFAULTS)
    yield "## NAMD"
    yield "### Honoured in a NAMD deck"
    yield "Defaults and units are NAMD's. A [script](namd-scripts.md) may change some between runs."
    rows = honoured(namd.DEFAULTS, namd.ALIASES, changeable, remarks)
    yield table(["Keyword", "Default", "Between runs", "Values and limits"], rows)
    yield "### Without effect in a NAMD deck"
    yield "These tune NAMD itself, or describe output that Jostle does not write."
    yield listed(sorted(namd.WITHOUT_EFFECT, key=str.lower))
    yield "### Refused in a NAMD deck"
    yield "A feature's details are accepted while its switch is off or 0."
    for when, features in [
        ("Always:", namd.PHYSICS),
        ("By `jostle run`, but not by `jostle energy`:", namd.DYNAMICS),
        ("While `alch` is on:", namd.ALCHEMY),
    ]:
        rows = [[f"`{k}`", f.description, listed(f.details.split())] for k, f in features.items()]
        yield when
        yield table(["Switch", "Feature", "Details"], rows)
    yield f"These commands are refused too: {listed(commands.UNSUPPORTED)}."


def mdp_blocks():
    """Yield the same for mdp files."""
    yield "## mdp"
    yield "### Honoured in an mdp"
    yield "Defaults are those of GROMACS 2026. Where values are listed, any other is refused."
    rows = honoured(mdp.DEFAULTS, mdp.RENAMED, by_keyword(MDP_REMARKS, mdp.DEFAULTS))
    yield table(["Keyword", "Default", "Values and limits"], rows)
    yield "### Without effect in an mdp"
    rows = [[reason, listed(names)] for reason, names in inverted(mdp.WITHOUT_EFFECT).items()]
    families = re.sub(r"\\d.", "N", mdp.DORMANT_FAMILY.pattern).strip("()-.+").split("|")
    rows.append([mdp.DORMANT_REASON, listed(f"{family}-…" for family in families)])
    yield table(["Reason", "Keywords"], rows)
    yield "### Refused in an mdp"
    rows = [
        [
            f"`{name}`",
            switch.feature,
            f"`{switch.off}`" if switch.off else "empty",
            "accepts it" * (name in mdp.RUN_SWITCHES),
        ]
        for name, switch in mdp.SWITCHES.items()
    ]
    yield table(["Keyword", "Feature", "Unless it is", "`jostle energy`"], rows)


def honoured(defaults, aliases, *columns):
    """Yield a row for each keyword: its names, its default, and its entry in each of `columns`."""
    other_names = inverted(aliases)
    for name in sorted(defaults, key=str.lower):
        default = defaults[name] and f"`{defaults[name]}`"
        yield [listed([name, *other_names[name]]), default, *(c.get(name, "") for c in columns)]


def by_keyword(remarks, known):
    """Give each keyword of a key its remark. One that the code has dropped is an error."""
    spread = {name: text for names, text in remarks.items() for name in names.split()}
    if unknown := set(spread) - set(known):
        raise KeyError(f"There are remarks on keywords that are not honoured: {unknown}")
    return spread


def inverted(mapping):
    keys = defaultdict(list)
    for key, value in mapping.items():
        keys[value].append(key)
    return keys


def listed(names):
    return ", ".join(f"`{name}`" for name in names)


def table(headings, rows):
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in [headings, *rows]]
    lines = [f"| {line} |" for line in lines]
    return "\n".join([lines[0], "|" + "---|" * len(headings), *lines[1:]])


if __name__ == "__main__":
    Path(__file__).with_name("keywords.md").write_text(page(), "utf-8")

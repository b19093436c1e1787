"""Sets up an entry: from its own deck, or else through the API from its settings."""

import math
import re
from dataclasses import replace
from pathlib import Path

import jostle
from validation import drude, nist
from validation.data import Record, file_in

# How an entry's notes say that the values were not made with its deck as it stands.
_DECK_DIFFERS = re.compile(r"\bconf (says|asks)\b", re.IGNORECASE)
_LEAP_HALF_TURN = 3.141594


def uses_deck(record: Record) -> bool:
    """Say whether the entry has a deck that describes its calculation."""
    return "conf" in record["inputs"] and not any(map(_DECK_DIFFERS.search, record["notes"]))


def is_constrained_first(record: Record) -> bool:
    """Say whether the values are for the file's positions after they have been constrained."""
    return "first constrained" in record["settings"]["positions"]


def build(record: Record, folder: Path) -> jostle.Deck:
    """Set up the calculation of an entry, whose case is unpacked in `folder`."""
    return _from_deck(record, folder) if uses_deck(record) else _from_settings(record, folder)


def read_files(record: Record, folder: Path, rigid_water: bool) -> jostle.System:
    """Read an entry's psf or prmtop and its positions, with no box and no velocities."""
    inputs = record["inputs"]
    system = jostle.read_system(
        file_in(folder, inputs["topology"]),
        file_in(folder, inputs["coordinates"]),
        parameters=[file_in(folder, name) for name in inputs.get("parameters", ())],
        rigid_water=rigid_water,
    )
    return replace(system, box=None, velocities=None)


def unconstrained(system: jostle.System) -> jostle.System:
    """Return a system without its constraints."""
    return replace(
        system, constraints=jostle.Terms.empty(2, 1), rigid_waters=jostle.Terms.empty(3, 2)
    )


def _from_deck(record: Record, folder: Path) -> jostle.Deck:
    inputs = record["inputs"]
    deck = file_in(folder, inputs["conf"])
    if deck.suffix == ".mdp":
        files = (file_in(folder, inputs[role]) for role in ("topology", "coordinates"))
        return jostle.load_deck(deck, *files, single_point=True)
    runs_programs = re.search(rb"(?m)^\s*exec\s", deck.read_bytes()) is not None
    return jostle.load_deck(deck, allow_exec=runs_programs, single_point=True)


def _from_settings(record: Record, folder: Path) -> jostle.Deck:
    settings = record["settings"]
    other, coulomb = settings["other"], settings["coulomb"]
    system = _system(record, folder)
    nonbonded = jostle.Nonbonded(
        _lennard_jones(settings["vdw"], record["program"]),
        _coulomb(coulomb, other, system.box),
        solvent=_solvent(other["gb"], coulomb) if "gb" in other else None,
        cut_14=other.get("exclude") == "scaled1-4",
    )
    if constant := coulomb["constant_kj_nm_per_mol_e2"]:
        nonbonded = replace(nonbonded, coulomb_constant=constant)
    dynamics = jostle.Dynamics(constrain_start=is_constrained_first(record))
    return jostle.Deck(system=system, nonbonded=nonbonded, dynamics=dynamics, steps=0)


def _system(record: Record, folder: Path) -> jostle.System:
    inputs, settings = record["inputs"], record["settings"]
    if "topology" in inputs:
        system = read_files(record, folder, rigid_water=bool(settings["rigid_water"]))
    else:
        path = file_in(folder, inputs["coordinates"])
        system = nist.read_system(path, record["n_atoms"], settings["other"])
    if settings["constraints"] == "h-bonds":
        system = system.with_rigid_hydrogen_bonds()
    if record["program"] == "OpenMM" and "parameters" not in inputs:
        system = _with_written_phases(system)
    if record["program"] == "OpenMM" and system.drude is not None:
        system = drude.as_in_openmm(system, settings["coulomb"]["constant_kj_nm_per_mol_e2"])
    if settings["box_nm"] is None:
        return system
    origin = settings["other"].get("cell_origin_nm", (0, 0, 0))
    return replace(system, box=jostle.Box(settings["box_nm"], origin=origin))


def _with_written_phases(system: jostle.System) -> jostle.System:
    """Give a prmtop's half turns their written value, as OpenMM does. Jostle takes them for π."""
    bonded = dict(system.bonded)
    for kind in bonded.keys() & {"dihedral", "improper_periodic"}:
        parameters = bonded[kind].parameters.copy()
        parameters[parameters[:, 0] == math.pi, 0] = _LEAP_HALF_TURN
        bonded[kind] = jostle.Terms(bonded[kind].atoms, parameters)
    return replace(system, bonded=bonded)


def _lennard_jones(vdw: Record, program: str) -> jostle.LennardJones:
    correction = jostle.DispersionCorrection(
        pressure=False,  # NIST's virials leave it out
        repulsion=True,
        average="unordered" if program == "OpenMM" else "ordered",
    )
    return jostle.LennardJones(
        vdw["cutoff_nm"] or math.inf,
        modifier=vdw["modifier"],
        switch_distance=vdw["switch_nm"],
        correction=correction if vdw["dispersion_correction"] else None,
    )


def _coulomb(
    coulomb: Record, other: Record, box: jostle.Box | None
) -> jostle.CoulombCutoff | jostle.TaperedCoulomb | jostle.PME | jostle.Ewald | None:
    cutoff = coulomb["cutoff_nm"] or math.inf
    tolerance = math.erfc((coulomb["ewald_alpha_per_nm"] or 0) * cutoff)
    match coulomb["method"], coulomb["modifier"]:
        case "none", _:
            return None
        case "all pairs", _:
            return jostle.CoulombCutoff(cutoff, shift=False)
        case "cutoff", "namd-shift":
            return jostle.TaperedCoulomb(cutoff)
        case "pme", "none":
            grid, order = tuple(coulomb["grid"]), coulomb["order"]
            return jostle.PME(cutoff, tolerance=tolerance, grid=grid, order=order, shift=False)
        case "ewald", "none" if box is not None:
            return jostle.Ewald(
                cutoff,
                tolerance=tolerance,
                modes=(other["kmax"],) * 3,
                largest_wave_number=nist.largest_wave_number(other, box),
                shift=False,
            )
    raise jostle.InputError(f"These Coulomb settings cannot be built without a deck: {coulomb}.")


def _solvent(gb: Record, coulomb: Record) -> jostle.GeneralizedBorn:
    solvent = jostle.GeneralizedBorn(
        coulomb["cutoff_nm"] or math.inf,
        model="obc1" if "OBC1" in gb["model"] else "obc2",
        solvent_dielectric=gb["solvent_dielectric"],
        kappa=gb["kappa_per_nm"] if "kappa_per_nm" in gb else 1 / gb["debye_length_nm"],
        reach=gb.get("descreening_cutoff_nm"),
        radius_offset=gb["radius_offset_nm"],
    )
    return replace(solvent, ending="taper") if "pair_term_smoothing" in gb else solvent

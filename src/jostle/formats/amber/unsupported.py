"""Refuses the parts of a prmtop that would change the physics, and that nothing reads."""

import re

from jostle.formats.amber.sections import Prmtop

_READ = """
    POINTERS TITLE CTITLE ATOM_NAME AMBER_ATOM_TYPE CHARGE MASS RESIDUE_LABEL RESIDUE_POINTER
    ATOM_TYPE_INDEX NONBONDED_PARM_INDEX LENNARD_JONES_(14_)?[AB]COEF NUMBER_EXCLUDED_ATOMS
    EXCLUDED_ATOMS_LIST (BOND|ANGLE|DIHEDRAL)S_(INC|WITHOUT)_HYDROGEN SC(EE|NB)_SCALE_FACTOR
    (BOND|ANGLE)_(FORCE_CONSTANT|EQUIL_VALUE) DIHEDRAL_(FORCE_CONSTANT|PERIODICITY|PHASE)
    CHARMM_UREY_BRADLEY(_COUNT|_FORCE_CONSTANT|_EQUIL_VALUE)? CHARMM_NUM_IMPR(OPERS|_TYPES)
    CHARMM_IMPROPER(S|_FORCE_CONSTANT|_PHASE) RADII SCREEN BOX_DIMENSIONS
    (CHARMM_)?CMAP_(COUNT|RESOLUTION|INDEX|PARAMETER_[0-9]+) ATOMIC_NUMBER ATOMS_PER_MOLECULE
    RESIDUE_(NUMBER|CHAINID|ICODE)
"""
_WITHOUT_EFFECT = """
    FORCE_FIELD_TYPE SOLTY HBCUT TREE_CHAIN_CLASSIFICATION JOIN_ARRAY IROTAT
    SOLVENT_POINTERS RADIUS_SET ATOM_(ELEMENT|OCCUPANCY|BFACTOR|NUMBER|ALTLOC)
"""
_ACCEPTED = re.compile("|".join((_READ + _WITHOUT_EFFECT).split()))
_FIXED_CHARGES = "Build the system with a force field of fixed charges."
# The start of a section's name: what it holds, and a remedy.
_REFUSED = {
    "HBOND_": ("10-12 hydrogen bonds", "Use ff94 or a later force field."),
    "LENNARD_JONES_[CD]": (
        "the r⁻⁴ terms of a 12-6-4 model",
        "Use 12-6 ions, or remove the section and add the term as a PairPotential.",
    ),
    "IPOL|POLARIZABILITY|DIPOLE_DAMP|POL_GAUSS": ("a polarisable model", _FIXED_CHARGES),
    "AMOEBA_": ("the AMOEBA force field", _FIXED_CHARGES),
    "LES_": ("locally enhanced sampling", "Use the prmtop from before addles."),
    "CAP_INFO": ("a solvent cap", "Use a periodic box or an implicit solvent."),
    "PERT_|ALL_ATOM_TYPE": ("a perturbed state", "Save the system with saveAmberParm."),
}
_UNKNOWN = ("something unknown", "If it has no effect on the energy, remove the section.")
# The pointers that announce a feature, and the section that holds it.
_SWITCHES = {"IFPERT": "PERT_BOND_ATOMS", "IFCAP": "CAP_INFO", "NPARM": "LES_TYPE"}


def refuse_unsupported(prmtop: Prmtop) -> None:
    """Refuse each section that is not known to be read or harmless, unless it is all zeros."""
    for pointer, name in _SWITCHES.items():
        if prmtop.pointers[pointer]:
            feature, remedy = _describe(name)
            cause = f"{pointer} in POINTERS asks for {feature} ({name}), which is not supported."
            raise prmtop.error("POINTERS", cause, remedy)
    unpolarised = "IPOL" in prmtop and prmtop.is_zero("IPOL")
    for name in prmtop:
        switched_off = unpolarised and name in ("POLARIZABILITY", "DIPOLE_DAMP_FACTOR")
        if not (_ACCEPTED.fullmatch(name) or switched_off or prmtop.is_zero(name)):
            feature, remedy = _describe(name)
            cause = f"The section {name} describes {feature}, which is not supported."
            raise prmtop.error(name, cause, remedy)


def _describe(name: str) -> tuple[str, str]:
    return next((text for start, text in _REFUSED.items() if re.match(start, name)), _UNKNOWN)

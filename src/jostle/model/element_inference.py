"""Chemical elements: those that the input states, and otherwise those that the masses imply."""

from dataclasses import replace

import numpy as np

from jostle.model.arrays import Floats, Integers, Strings
from jostle.model.drude import joint_masses
from jostle.model.system import Labels, System, molecular_links

# Standard atomic weights in u, in the order of atomic number.
_WEIGHT_TABLE = """
    H=1.008 He=4.003 Li=6.940 Be=9.012 B=10.810 C=12.011 N=14.007 O=15.999 F=18.998 Ne=20.180
    Na=22.990 Mg=24.305 Al=26.982 Si=28.085 P=30.974 S=32.060 Cl=35.450 Ar=39.948 K=39.098 Ca=40.078
    Sc=44.956 Ti=47.867 V=50.941 Cr=51.996 Mn=54.938 Fe=55.845 Co=58.933 Ni=58.693 Cu=63.546
    Zn=65.380 Ga=69.723 Ge=72.630 As=74.922 Se=78.971 Br=79.904 Kr=83.798 Rb=85.468 Sr=87.620
    Y=88.906 Zr=91.224 Nb=92.906 Mo=95.950 Tc=97.907 Ru=101.070 Rh=102.906 Pd=106.420 Ag=107.868
    Cd=112.414 In=114.818 Sn=118.710 Sb=121.760 Te=127.600 I=126.904 Xe=131.293 Cs=132.905
    Ba=137.327 La=138.905 Ce=140.116 Pr=140.908 Nd=144.242 Pm=144.913 Sm=150.360 Eu=151.964
    Gd=157.250 Tb=158.925 Dy=162.500 Ho=164.930 Er=167.259 Tm=168.934 Yb=173.054 Lu=174.967
    Hf=178.490 Ta=180.948 W=183.840 Re=186.207 Os=190.230 Ir=192.217 Pt=195.084 Au=196.967
    Hg=200.592 Tl=204.380 Pb=207.200 Bi=208.980 Po=208.982 At=209.987 Rn=222.018 Fr=223.020
    Ra=226.025 Ac=227.028 Th=232.038 Pa=231.036 U=238.029 Np=237.048 Pu=244.064 Am=243.061
    Cm=247.070 Bk=247.070 Cf=251.080 Es=252.083 Fm=257.095 Md=258.098 No=259.101 Lr=262.110
    """
STANDARD_MASSES = {
    symbol: float(mass) for symbol, mass in (entry.split("=") for entry in _WEIGHT_TABLE.split())
}
_HYDROGEN_ISOTOPE_MASSES = (2.014, 3.016)
_ISOTOPES = (("C", 13.003), ("N", 15.000), ("O", 16.999), ("O", 17.999))
# In u. The second is narrow because united atoms are near isotopes: CH has 13.019 u.
_MASS_TOLERANCE, _ISOTOPE_TOLERANCE = 0.2, 0.002
# A hydrogen's maximum mass in u, by its bond count: 0, 1, 2, 3, more. Repartitioning raises a
# hydrogen to 4.032 u or more, and lowers a methyl carbon to 2.9 u. Rigid angles count as bonds.
_MAX_HYDROGEN_MASSES = np.array([3.5, 6.1, 6.1, 4.1, 0.0])
_MIN_HYDROGEN_MASS = 0.9


def flag_hydrogens(system: System) -> Integers:
    """Return a Boolean for each atom: whether it is hydrogen, of any isotope or repartitioned mass.

    `Labels.elements` decides where it has an entry. Elsewhere the mass and the bond count do.
    """
    return _flag_hydrogens(system, list_atom_bonds(system))


def infer_elements(system: System) -> Strings:
    """Return each atom's symbol: from `Labels.elements`, or else from its mass.

    Mass repartitioning is undone first. The symbol is "" for virtual sites, Drude particles and
    masses that match no element.
    """
    return _infer_elements_and_masses(system)[0]


def compute_natural_masses(system: System) -> Floats:
    """Return the standard atomic weight of each atom's element, in u.

    An atom without an element, such as a united atom, gets its mass before repartitioning.
    """
    elements, restored_masses = _infer_elements_and_masses(system)
    distinct, indices = np.unique(elements, return_inverse=True)
    weights = np.array([STANDARD_MASSES.get(symbol, 0.0) for symbol in distinct])[indices]
    return np.where(weights > 0, weights, restored_masses)


def drop_implausible_elements(labels: Labels, system: System) -> Labels:
    """Return a coordinate file's `labels` without the elements that contradict the topology.

    Writers guess a pdb's element column from names, so that HG1 may be mercury and SOD sulfur.
    """
    if labels.elements is None:
        return labels
    inferred = infer_elements(system)
    is_unknown = (inferred == "") & (joint_masses(system.masses, system.drude) > 0)
    is_plausible = (labels.elements == inferred) | is_unknown
    return replace(labels, elements=np.where(is_plausible, labels.elements, ""))


def list_atom_bonds(system: System) -> Integers:
    """Return each bond or constraint once in each direction, without sites or Drude particles."""
    links = molecular_links(system).astype(np.int64)
    links = links[(joint_masses(system.masses, system.drude)[links] > 0).all(axis=1)]
    codes = np.concatenate([links, links[:, ::-1]]) @ [len(system), 1]
    return np.column_stack(np.divmod(np.unique(codes), len(system)))


def _get_stated_elements(system: System) -> Strings:
    if system.labels is None or system.labels.elements is None:
        return np.full(len(system), "", "U2")
    return system.labels.elements


def _flag_hydrogens(system: System, bonds: Integers) -> Integers:
    masses, stated = joint_masses(system.masses, system.drude), _get_stated_elements(system)
    bond_counts = np.bincount(bonds[:, 0], minlength=len(system))
    max_masses = _MAX_HYDROGEN_MASSES.take(bond_counts, mode="clip")
    is_light = (masses >= _MIN_HYDROGEN_MASS) & (masses <= max_masses)
    return np.where(stated == "", is_light, (stated == "H") & (masses > 0))


def _infer_elements_and_masses(system: System) -> tuple[Strings, Floats]:
    """Return the symbols, and the masses with each hydrogen's excess back on its bonded atom."""
    masses, bonds = joint_masses(system.masses, system.drude), list_atom_bonds(system)
    is_hydrogen = _flag_hydrogens(system, bonds)
    excess = is_hydrogen * (masses - STANDARD_MASSES["H"])
    restored = masses + np.bincount(bonds[:, 0], excess[bonds[:, 1]], minlength=len(system))
    plain_elements, plain_errors = _match_masses(masses)
    restored_elements, restored_errors = _match_masses(restored)
    # An isotope's excess was not taken from its bonded atom, so there the closer match wins.
    matches: Integers = np.isclose(masses[:, None], _HYDROGEN_ISOTOPE_MASSES, 0, 0.015)
    is_isotope = np.asarray(matches.any(axis=1))
    has_isotope = np.bincount(bonds[:, 0], is_isotope[bonds[:, 1]], minlength=len(system)) > 0
    is_restored = restored_errors < np.where(has_isotope, plain_errors, np.inf)
    # Nor was it if hydrogens were only made heavier, in which case fewer restored masses match.
    if np.isinf(restored_errors).sum() > np.isinf(plain_errors).sum():
        is_restored &= np.isinf(plain_errors)
    elements = np.where(is_restored, restored_elements, plain_elements)
    elements[is_hydrogen] = "H"
    stated = _get_stated_elements(system)
    return np.where(masses > 0, np.where(stated == "", elements, stated), ""), restored


def _match_masses(masses: Floats) -> tuple[Strings, Floats]:
    """Return the element or isotope nearest to each mass, and its error; or "" and infinity."""
    distinct, indices = np.unique(masses, return_inverse=True)
    symbols, min_errors = np.full(len(distinct), "", "U2"), np.full(len(distinct), np.inf)
    for table, tolerance in (
        (STANDARD_MASSES.items(), _MASS_TOLERANCE),
        (_ISOTOPES, _ISOTOPE_TOLERANCE),
    ):
        for symbol, mass in table:
            errors = np.abs(distinct - mass)
            is_closer = errors < np.minimum(min_errors, tolerance)
            symbols[is_closer], min_errors[is_closer] = symbol, errors[is_closer]
    return symbols[indices], min_errors[indices]

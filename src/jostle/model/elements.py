"""Chemical symbols. The empty string stands for a particle with no stated element."""

import numpy as np
from numpy.typing import ArrayLike

from jostle.model.arrays import Strings
from jostle.model.errors import InputError

_PERIODS = """
H He
Li Be B C N O F Ne
Na Mg Al Si P S Cl Ar
K Ca Sc Ti V Cr Mn Fe Co Ni Cu Zn Ga Ge As Se Br Kr
Rb Sr Y Zr Nb Mo Tc Ru Rh Pd Ag Cd In Sn Sb Te I Xe
Cs Ba La Ce Pr Nd Pm Sm Eu Gd Tb Dy Ho Er Tm Yb Lu Hf Ta W Re Os Ir Pt Au Hg Tl Pb Bi Po At Rn
Fr Ra Ac Th Pa U Np Pu Am Cm Bk Cf Es Fm Md No Lr Rf Db Sg Bh Hs Mt Ds Rg Cn Nh Fl Mc Lv Ts Og
"""
# Indexed by atomic number.
ELEMENT_SYMBOLS = ("", *_PERIODS.split())
_SYMBOLS_BY_UPPER_CASE = {symbol.upper(): symbol for symbol in ELEMENT_SYMBOLS} | {"D": "H"}


def get_element_symbols(atomic_numbers: ArrayLike) -> Strings:
    """Return the symbol of each atomic number, or "" for a number outside 1 to 118."""
    numbers = np.asarray(atomic_numbers, np.int64)
    is_element = (numbers > 0) & (numbers < len(ELEMENT_SYMBOLS))
    return np.asarray(np.array(ELEMENT_SYMBOLS)[np.where(is_element, numbers, 0)])


def parse_element_symbols(texts: ArrayLike) -> Strings:
    """Return each text as a symbol ("CL" as "Cl", "D" as "H"), or "" if it is not one."""
    distinct, indices = np.unique(np.asarray(texts, str), return_inverse=True)
    symbols = [_SYMBOLS_BY_UPPER_CASE.get(text.strip().upper(), "") for text in distinct.tolist()]
    return np.asarray(np.array(symbols, "U2")[indices])


def convert_elements(texts: ArrayLike) -> Strings:
    """Return `texts` as symbols, without a copy if they are. Refuse one that names no element."""
    array = np.asarray(texts, str)
    distinct = np.unique(array)
    symbols = parse_element_symbols(distinct)
    for text in distinct[(symbols == "") & (np.strings.strip(distinct) != "")].tolist():
        raise InputError(
            f"Labels.elements must be chemical symbols; got {text!r}.",
            'Give "" for a particle that has no element.',
        )
    return array if (symbols == distinct).all() else parse_element_symbols(array)

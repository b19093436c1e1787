"""Turns a psf's lone pairs into virtual sites."""

import math
from collections import defaultdict

import numpy as np

from jostle.formats.charmm.psf import LonePair, Psf
from jostle.formats.connectivity import Links
from jostle.model.arrays import Integers
from jostle.model.terms import Terms
from jostle.model.units import ANGSTROM

_HEAVIEST_LONE_PAIR = 0.05
_Row = tuple[str, tuple[int, ...], tuple[float, ...]]


def drop_lone_pair_bonds(psf: Psf) -> Psf:
    """Return `psf` without the bonds to the sites of NUMLP, which their hosts alone position."""
    sites = [pair.atom for pair in psf.lone_pairs]
    return psf.keeping(lambda atoms: ~np.isin(atoms, sites).any(axis=1), ["NBOND"])


def virtual_sites(psf: Psf, bonds: Terms) -> tuple[dict[str, Terms], Integers]:
    """Return the sites by kind, and each atom's owner: a site's first host, or else itself."""
    owners = np.arange(len(psf))
    rows: list[_Row] = []
    for pair in psf.lone_pairs:
        if psf.masses[pair.atom] > _HEAVIEST_LONE_PAIR:
            raise pair.place.error(f"The lone pair at {psf.describe(pair.atom)} has a mass.")
        if len({pair.atom, *pair.hosts}) <= len(pair.hosts):
            raise pair.place.error("The lone pair and its hosts must be different atoms.")
        rows.append(_site_row(pair, psf))
        owners[pair.atom] = pair.hosts[0]
    unhosted = (psf.masses <= _HEAVIEST_LONE_PAIR) & (owners == np.arange(len(psf)))
    by_kind = defaultdict(list)
    for kind, atoms, values in rows:
        by_kind[kind].append((atoms, values))
    sites = {kind: Terms(*zip(*listed, strict=True)) for kind, listed in by_kind.items()}
    if unhosted.any():
        waters = _four_site_waters(psf, bonds, unhosted)
        sites["in_plane"] = Terms.joined([sites.get("in_plane", Terms.empty(4, 2)), waters])
        owners[waters.atoms[:, 0]] = waters.atoms[:, 1]
    for atom in np.flatnonzero(owners[owners] != owners).tolist():
        raise psf.place(atom).error(
            f"The first host of {psf.describe(atom)} is a lone pair too, which is not supported."
        )
    return sites, owners


def _site_row(pair: LonePair, psf: Psf) -> _Row:
    if pair.weighted or len(pair.hosts) not in (2, 3):
        raise pair.place.error(
            "A lone pair at a centre, or with other than 2 or 3 hosts, such as "
            f"{psf.describe(pair.atom)}, is not supported."
        )
    atoms, distance = (pair.atom, *pair.hosts), pair.values[0] * ANGSTROM
    if len(pair.hosts) == 2:
        return _colinear(atoms, distance, pair.values[1])
    return _off_line(atoms, distance, *pair.values[1:])


def _colinear(atoms: tuple[int, ...], distance: float, scale: float) -> _Row:
    if scale == 0:
        return "along_line", atoms, (-distance,)
    return "beyond_line", atoms, (-scale, -distance)


def _off_line(atoms: tuple[int, ...], distance: float, angle: float, torsion: float) -> _Row:
    """A negative distance measures the angle from the bisector."""
    along = abs(distance) * math.cos(math.radians(angle))
    if angle % 180 == 0:
        return (
            ("in_plane", atoms, (0.5, along))
            if distance < 0
            else ("along_line", atoms[:3], (along,))
        )
    away, turn = abs(distance) * math.sin(math.radians(angle)), math.radians(torsion)
    kind = "in_bisector_frame" if distance < 0 else "in_bond_frame"
    return kind, atoms, (along, away * math.cos(turn), away * math.sin(turn))


def _four_site_waters(psf: Psf, bonds: Terms, unhosted: Integers) -> Terms:
    """Place the sites of NAMD's TIP4P, which has no NUMLP: on the bisector, a bond away."""
    links = np.concatenate([bonds.atoms, bonds.atoms[:, ::-1]])
    lengths = np.tile(bonds.parameters[:, 0], 2)
    held = unhosted[links[:, 0]] & (psf.masses[links[:, 1]] > 9)
    sites, oxygens = links[held].T
    ends_at_site = unhosted[links[:, 1]]
    rows, others = Links(len(psf), links[~ends_at_site]).follow(oxygens)
    masses = psf.masses[oxygens] + np.bincount(rows, psf.masses[others], len(sites))
    is_water = (np.bincount(rows, minlength=len(sites)) == 2) & (abs(masses - 20) < 2.5)
    is_water &= np.bincount(oxygens, minlength=len(psf))[oxygens] == 1
    for atom in np.setdiff1d(np.flatnonzero(unhosted), sites[is_water]):
        raise psf.place(atom).error(
            f"There is no mass on {psf.describe(atom)}, and it is neither in NUMLP nor the fourth "
            "site of a water.",
            "Give it a mass, or write the psf again with its lone pairs.",
        )
    atoms = np.column_stack(
        [sites[is_water], oxygens[is_water], others[is_water[rows]].reshape(-1, 2)]
    )
    return Terms(atoms, np.column_stack([np.full(len(atoms), 0.5), lengths[held][is_water]]))

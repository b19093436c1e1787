"""NAMD's group pressure, in which each heavy atom and its hydrogens are one body, with
their Drude particles."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jostle.backends.launch import Work
from jostle.dynamics import layouts
from jostle.forces.state import DeviceState
from jostle.model.element_inference import flag_hydrogens
from jostle.model.errors import InputError
from jostle.model.system import molecular_links


class GroupPressure:
    """Sums the bodies' part of it on sampled steps."""

    def __init__(self, state: DeviceState) -> None:
        system, links = state.system, molecular_links(state.system)
        links = np.vstack([links, links[:, ::-1]])
        is_light, is_real = flag_hydrogens(system), system.masses > 0
        light, heavy = links[is_light[links[:, 0]] & (is_real & ~is_light)[links[:, 1]]].T
        leaders = np.arange(len(system))
        leaders[light] = heavy
        if system.drude is not None:
            leaders[system.drude.particles] = leaders[system.drude.parents]
        for ends in (system.constraints.atoms, system.rigid_waters.atoms):
            if np.ptp(leaders[ends], axis=1).any():
                raise InputError("The group pressure allows only constraints to hydrogen.")
        atoms = np.flatnonzero(is_real)
        atoms = atoms[np.argsort(leaders[atoms], kind="stable")]
        starts = np.flatnonzero(np.diff(leaders[atoms], prepend=-1, append=-1))
        header = {"generated/dynamics.h": layouts.header(state.totals_width)}
        self._module = state.module("dynamics/group_pressure.cpp", header)
        self._own = {
            "body_starts": state.backend.upload(starts, np.int32),
            "body_atoms": state.backend.upload(atoms, np.int32),
        }
        self._share = state.domain.share([atoms[starts[:-1], None]])

    def work(self, arguments: Mapping[str, Any]) -> list[Work]:
        """Return the sum, which must come between the forces and the update."""
        own = {**arguments, **self._own, **self._share.arguments("body_count")}
        return [self._module.over_items("sum_bodies", own["body_count"], own)]

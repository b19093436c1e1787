"""The device's side of the constraint networks: their patches, and the work that moves them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jostle.backends.launch import Module, Work, address_of
from jostle.dynamics import layouts
from jostle.dynamics.groups import Groups
from jostle.dynamics.patches import cut_into_patches
from jostle.forces.state import DeviceState

# The atoms that a patch owns. Small patches fill a GPU; large ones waste less on their halos.
_PATCH_SIZES = (64, 256)
# The first depth of the halos, in single and double precision, and the depth beyond which
# networks are left whole. A protein with rigid bonds needs 9 to 11 in single precision.
_FIRST_DEPTHS, _DEEPEST = (10, 22), 100
# The room for a Node and for a Link of patch.h, in reals.
_NODE_WIDTH, _LINK_WIDTH = 16, 12


class Networks:
    """Moves the networks."""

    def __init__(self, state: DeviceState, groups: Groups) -> None:
        self._backend, self._atoms = state.backend, groups.network_atoms
        self._pairs = groups.networks.atoms - self._atoms.start
        self._lengths = groups.networks.parameters[:, 0]
        self._module = state.module("dynamics/networks.cpp")
        self.depth = _FIRST_DEPTHS[self._backend.arithmetic.double]
        self._lay_out()

    def deepen(self, depth: int | None = None) -> None:
        """Answer the alarm of a seam, or take `depth`. Work made earlier is then out of date."""
        self.depth = depth or self.depth + 1 + self.depth // 4
        self._lay_out()

    def update(self, module: Module, arguments: Mapping[str, Any]) -> list[Work]:
        """Return the work that stands for `update`, from a build of network_update.cpp."""
        return self._work(module, "update_networks", arguments)

    def rescale(self, arguments: Mapping[str, Any]) -> list[Work]:
        """Return the work that stands for `rescale`."""
        return self._work(self._module, "rescale_networks", arguments)

    def constrain_start(self, arguments: Mapping[str, Any]) -> list[Work]:
        """Return the work that stands for `constrain_start`."""
        return self._work(self._module, "start_networks", {**arguments, "advance": True})

    def _work(self, module: Module, kernel: str, arguments: Mapping[str, Any]) -> list[Work]:
        arguments = {**arguments, **self._own}
        items = len(self._atoms) + self._own["seam_count"]
        return [
            module.over_teams(kernel, self._patch_count, arguments),
            self._module.over_items("commit_networks", items, arguments),
        ]

    def _lay_out(self) -> None:
        backend, atoms, real = self._backend, self._atoms, self._backend.arithmetic.real
        size = int(np.clip(len(atoms) // backend.resident_teams, *_PATCH_SIZES))
        depth = self.depth if self.depth <= _DEEPEST else None
        patches = cut_into_patches(self._pairs, size, depth)
        self._patch_count = len(patches)
        self._tables = [
            backend.upload(patches.node_bounds, np.int32),
            backend.upload(patches.link_bounds, np.int32),
            backend.upload(patches.members + atoms.start, np.int32),
            backend.upload(patches.ends, np.int32),
            backend.upload(self._lengths[patches.constraints], real),
            backend.zeros((len(patches.members), _NODE_WIDTH), real),
            backend.zeros((len(patches.ends), _LINK_WIDTH), real),
            backend.zeros((len(atoms), 3), np.float64),
            backend.zeros((len(atoms), 4), real),
        ]
        counts = len(patches), (len(patches.link_bounds) - 1) // len(patches)
        addresses = [address_of(table) for table in self._tables]
        seams = np.append(patches.seams, [0])  # a spare row, so that no array is empty
        self._own: dict[str, Any] = {
            "networks": np.array(((*counts, atoms.start, len(atoms)), addresses), layouts.NETWORKS),
            "seams": backend.upload(self._pairs[seams], np.int32),
            "seam_lengths": backend.upload(self._lengths[seams], real),
            "seam_count": len(patches.seams),
        }

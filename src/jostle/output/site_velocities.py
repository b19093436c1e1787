"""The velocities of virtual sites, which GROMACS's files hold and the integrator does not need."""

from dataclasses import replace

import numpy as np

from jostle.model.frozen import freeze_array
from jostle.model.results import Frame
from jostle.model.system import System
from jostle.model.terms import site_depths
from jostle.physics import sites as geometry

# In ps. An imaginary step gives a derivative with no cancellation, however short it is.
_IMAGINARY_STEP = 1e-20


def add_site_velocities(system: System, frame: Frame) -> Frame:
    """Return `frame` with each virtual site's velocity, from its parents' motion."""
    if not system.virtual_sites:
        return frame
    depths = site_depths(system.virtual_sites, len(system))
    velocities = frame.velocities * (depths == 0)[:, None]
    for depth in range(1, depths.max() + 1):
        for kind, terms in system.virtual_sites.items():
            is_in_layer = depths[terms.atoms[:, 0]] == depth
            sites, first, *others = terms.atoms[is_in_layer].T
            parameters = terms.parameters[is_in_layer].T
            if kind == "average":
                np.add.at(velocities, sites, parameters.T * velocities[first])
                continue
            arms = []
            for other in others:
                offsets = frame.positions[other] - frame.positions[first]
                offsets = frame.box.nearest_image(offsets) if frame.box else offsets
                rates = velocities[other] - velocities[first]
                arms.append((offsets + 1j * _IMAGINARY_STEP * rates).T)
            to_site = getattr(geometry, kind)(*arms, *parameters)
            velocities[sites] = velocities[first] + to_site.imag.T / _IMAGINARY_STEP
    return replace(frame, velocities=freeze_array(velocities))

"""A digest of the energy function, by which the analysis tells the windows of two systems apart."""

import hashlib
import json
from dataclasses import replace

from jostle.model.alchemy import Window
from jostle.model.description import described
from jostle.model.nonbonded import Nonbonded
from jostle.model.system import System

_SYSTEM_FIELDS = ("charges", "types", "lennard_jones", "exclusions", "bonded", "virtual_sites")


def compute_system_digest(system: System, nonbonded: Nonbonded) -> str:
    """Return 12 hexadecimal digits that all the windows of one calculation share.

    They leave out what may differ between those: λ, the masses that follow it, the coordinates,
    and the added forces, which refer to those.
    """
    parts = {name: getattr(system, name) for name in _SYSTEM_FIELDS} | {
        "alchemy": system.alchemy and replace(system.alchemy, window=Window()),
        "nonbonded": nonbonded,
    }
    settings = {name: text for name, text in described(parts).items() if name != "alchemy masses"}
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:12]

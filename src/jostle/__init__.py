"""Jostle: molecular dynamics in Python, with the whole step on the GPU.

Units are nm, ps, u, kJ/mol, e, K and bar. The names are those of `api.py`, which is loaded when one
is first used: NumPy and SciPy take longer to import than `jostle --help` should.
"""

import importlib
from typing import TYPE_CHECKING

from jostle.model.version import __version__ as __version__

if TYPE_CHECKING:
    from jostle.api import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        if name == "__all__" or not name.startswith("_"):
            api = importlib.import_module("jostle.api")
            globals().update({each: getattr(api, each) for each in ("__all__", *api.__all__)})
        if name not in globals():
            raise AttributeError(f"module 'jostle' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), "__version__"]

"""A NAMD run: a configuration in Tcl, which names its own files."""

from jostle.decks.namd.loading import load_configuration
from jostle.decks.namd.review import check_configuration

__all__ = ["check_configuration", "load_configuration"]

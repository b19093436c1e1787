"""`jostle info`."""

import platform

from jostle.cli.messages import print_rows
from jostle.model.version import __version__


def info() -> None:
    """List the devices, the compilers and the kernel cache."""
    from jostle.backends import survey

    python = f"{platform.python_version()} on {platform.system()} {platform.machine()}"
    print_rows([("Jostle", __version__), ("Python", python), *survey()])

"""The release's number, kept where every layer may import it."""

__version__ = "0.2.0.dev0"

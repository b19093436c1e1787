"""Bridges to other packages. Each module needs the extra of its name."""

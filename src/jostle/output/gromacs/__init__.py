"""The outputs that only an mdp has: edr and dhdl.xvg files."""

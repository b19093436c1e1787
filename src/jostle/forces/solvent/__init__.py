"""Implicit solvent: generalized Born, and the surface term."""

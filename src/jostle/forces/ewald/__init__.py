"""Reciprocal sums: the mesh, the plain Ewald sum, and the choice of their parameters."""

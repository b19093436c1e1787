"""The pair list, and the passes that run energies of pairs over it."""

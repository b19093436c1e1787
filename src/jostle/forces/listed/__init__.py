"""Energies of given atoms, such as bonds and 1-4 pairs, which all run in one kernel."""

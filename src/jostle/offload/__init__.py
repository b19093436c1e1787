"""Forces on demand: positions and a box in, and forces, energies and the virial out."""

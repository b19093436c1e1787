// The part of PME that works on the modes, between the two FFTs.
#include "forces/ewald/grid.h"
#include "forces/ewald/modes.h"

using Amplitude = Row<real, 2>;  // a complex number

// The range of y that a spectrum holds.
struct Slab {
  int first, count;
};

// One entry of the half spectrum.
struct Mode {
  int index[3];
  Vector wave;  // in cycles per nm

  INLINE Mode(int mode, Grid grid, Slab slab, const Cell& cell) {
    const int modes_z = grid.sizes[2] / 2 + 1, row = mode / modes_z;
    index[0] = row / slab.count;
    index[1] = slab.first + row % slab.count;
    index[2] = mode % modes_z;
    real m[3];
    UNROLL for (int axis = 0; axis < 3; ++axis) {
      const bool negative = axis < 2 && 2 * index[axis] >= grid.sizes[axis];
      m[axis] = index[axis] - negative * grid.sizes[axis];
    }
    wave = wave_vector(m, cell);
  }

  // Undoes the window's blur. `moduli` holds its squared transform along x, then y, then z.
  INLINE real normalisation(Grid grid, const Cell& cell, const real* moduli) const {
    const real blur = moduli[index[0]] * moduli[grid.sizes[0] + index[1]] *
                      moduli[grid.sizes[0] + grid.sizes[1] + index[2]];
    return 1 / (real(volume(cell)) * blur);
  }
};

// Tabulates the factor that turns a mode of the density into one of the potential.
KERNEL(tabulate_influence, const Cell* cell, Grid grid, Slab slab, int mode_count,
       const real* moduli, real* influence) {
  for (int k : my_items(mode_count)) {
    const Mode mode(k, grid, slab, *cell);
    influence[k] = green(dot(mode.wave, mode.wave)).value * mode.normalisation(grid, *cell, moduli);
  }
}

// Also clears the density for the next step, which saves a launch.
KERNEL(solve, Amplitude* spectrum, const real* influence, real weight, int mode_count,
       real* density, int point_count) {
  for (int k : my_items(mode_count)) {
    const real factor = influence[k] * weight;
    spectrum[k] = {spectrum[k][0] * factor, spectrum[k][1] * factor};
  }
  for (int k : my_items(mode_count)) {
    if (k < point_count) density[k] = 0;
    if (k + mode_count < point_count) density[k + mode_count] = 0;
  }
}

// Sums half the energy of one density in the potential of another, and its virial, from their
// spectra. A `virial_column` below zero asks for the energy alone.
KERNEL(observe_mesh, const Amplitude* spectrum, const Amplitude* other, int mode_count,
       const Cell* cell, Grid grid, Slab slab, const real* moduli, double* totals,
       int energy_column, int virial_column, real weight) {
  double energy = 0, virial[6] = {};
  for (int k : my_items(mode_count)) {
    const Mode mode(k, grid, slab, *cell);
    // Most modes also stand for their mirror images, which the half spectrum leaves out.
    const real share = mode.index[2] == 0 || 2 * mode.index[2] == grid.sizes[2] ? 0.5 : 1;
    const real power = weight * (spectrum[k][0] * other[k][0] + spectrum[k][1] * other[k][1]);
    add_mode(mode.wave, share * power * mode.normalisation(grid, *cell, moduli), energy, virial);
  }
  add_mode_totals(energy, virial, totals, energy_column, virial_column);
}

// What the mesh and the plain Ewald sum share: a mode's wave vector, energy and virial.
#pragma once

#include "forces/cell.h"

// The transform of the long-range potential, and its slope along the squared wave number.
struct Green {
  real value, slope;
};

#include "generated/green.h"

// In cycles per nm.
INLINE Vector wave_vector(const real* indices, const Cell& cell) {
  const auto& inverse = cell.inverse;
  return {indices[0] * inverse[0][0], indices[0] * inverse[1][0] + indices[1] * inverse[1][1],
          indices[0] * inverse[2][0] + indices[1] * inverse[2][1] + indices[2] * inverse[2][2]};
}

INLINE void add_mode(Vector wave, real power, double& energy, double* virial) {
  const Green kernel = green(dot(wave, wave));
  energy += power * kernel.value;
  add_outer(virial, wave, wave * (2 * power * kernel.slope));
}

INLINE void add_mode_totals(double energy, const double* virial, double* totals, int energy_column,
                            int virial_column) {
  totals = my_total_copy(totals, TOTALS_WIDTH);
  add_total(totals + energy_column, energy);
  if (virial_column < 0) return;
  UNROLL for (int k = 0; k < 6; ++k)
    add_total(totals + virial_column + k, virial[k] + (k < 3 ? energy : 0));
}

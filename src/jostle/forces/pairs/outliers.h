// Detects atoms that are faster than the pair list's thermal buffer allows; see outliers.py.
#pragma once

#include "forces/cell.h"

// One thread's search for such atoms. It reads the clock at the start of a kernel and writes it at
// the end, so that no load or branch lies among the update's own.
struct OutlierMonitor {
  real limit;
  float peak = 0;

  INLINE explicit OutlierMonitor(const Clock& clock) : limit(2 * clock.outlier_energy) {}

  // Takes the constrained velocity of the last move, which the current forces depend on.
  INLINE void add_velocity(Vector velocity, real inverse_mass) {
    const real squared = dot(velocity, velocity);
    peak = squared > limit * inverse_mass ? larger(peak, float(squared)) : peak;
  }

  // Floats that are not negative compare as their bits do.
  INLINE void commit(Clock& clock) const {
    if (peak > 0) atomic_max(&clock.peak_speed_squared_bits, same_bits<int>(peak));
  }
};

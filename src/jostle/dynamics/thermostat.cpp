// Decides how each part's velocities change, by momentum removal and its thermostat's rule.
#include "dynamics/annealing.h"
#include "dynamics/random.h"
#include "dynamics/scaling.h"

// What a rule reads; see model/thermostats/scaling.py.
struct BathStep {
  const Bath& bath;
  Noise noise;
  double kinetic, thermal_energy, elapsed;

  INLINE bool ends_interval() const { return (noise.step + 1) % bath.interval == 0; }
  INLINE double normal() const { return noise.normals<double>(0).x; }
  INLINE double chi_squared() const { return noise.chi_squared(bath.freedom - 1); }
};

#include "generated/thermostat_rules.h"

// The parts' sums: their own where there are several, and else the whole system's.
struct PartSums {
  const Part* table;
  int count;
  const double *sums, *whole_kinetic, *whole_momentum;

  INLINE double kinetic(int part) const {
    return count > 1 ? sums[4 * part] : *whole_kinetic;
  }

  INLINE Position momentum(int part) const {
    const double* vector = count > 1 ? sums + 4 * part + 1 : whole_momentum;
    return {vector[0], vector[1], vector[2]};
  }

  // The velocity of the centre of mass of a part's momentum group.
  INLINE Position drift(int part) const {
    Position total{};
    double mass = 0;
    for (int other = 0; other < count; ++other) {
      if (table[other].momentum_group != table[part].momentum_group) continue;
      total += momentum(other);
      mass += table[other].mass;
    }
    return table[part].momentum_group < 0 || mass == 0 ? Position{} : total * (1 / mass);
  }
};

KERNEL(couple_velocities, const double* collected, Columns columns, const Part* part_table,
       int part_count, const double* part_sums, const Bath* baths, int scaling_baths,
       const SchedulePoint* points, double bath_elapsed, uint64 seed, int remove_momentum,
       int thermostat, int first_scaled_step, Clock* clock, int step_offset, Memory* memory,
       Paces paces) {
  if (!leads_launch()) return;
  const int64 step = clock->step + step_offset;
  if (step < first_scaled_step) thermostat = false;
  const PartSums parts{part_table, part_count, part_sums, collected + columns.kinetic,
                       collected + columns.momentum};
  double kinetic[MOST_BATHS] = {}, speeds[MOST_BATHS];
  for (int part = 0; part < part_count; ++part) {
    const Position drift = remove_momentum ? parts.drift(part) : Position{};
    const double lost = dot(parts.momentum(part) - drift * (part_table[part].mass / 2), drift);
    paces.of_parts[part].drift = drift.as<real>();
    clock->work -= lost;
    if (part_table[part].bath >= 0) kinetic[part_table[part].bath] += parts.kinetic(part) - lost;
  }
  for (int k = 0; k < scaling_baths; ++k) {
    const double target = thermal_energy_at(step, *clock, baths[k], points);
    const Noise noise{seed, step, Purpose(uint32(Purpose::THERMOSTAT) + k)};
    const BathStep action{baths[k], noise, kinetic[k], target, bath_elapsed};
    const bool acts = thermostat && kinetic[k] > 0 && baths[k].freedom > 0;
    speeds[k] = acts ? real(square_root(kinetic_factor(action, memory->baths[k]))) : 1;
    clock->work += kinetic[k] * (speeds[k] * speeds[k] - 1);
    if (baths[k].friction_time > 0) speeds[k] = 1;  // the next update applies it
  }
  for (int part = 0; part < part_count; ++part)
    paces.of_parts[part].speed = part_table[part].bath < 0 ? 1 : speeds[part_table[part].bath];
}

// A thermostat's target at a step.
#pragma once

#include "forces/cell.h"
#include "generated/dynamics.h"

struct SchedulePoint {
  double time, thermal_energy;
};

INLINE double thermal_energy_at(int64 step, const Clock& clock, const Bath& bath,
                                const SchedulePoint* points) {
  double time = clock.start_time + step * clock.timestep;
  points += bath.first_point;
  if (bath.cycle > 0) time -= bath.cycle * floor(time / bath.cycle);
  int next = 0;
  while (next < bath.point_count && points[next].time <= time) ++next;
  if (next == 0 || next == bath.point_count) return points[next ? next - 1 : 0].thermal_energy;
  const SchedulePoint from = points[next - 1], to = points[next];
  const double way = (time - from.time) / (to.time - from.time);
  return from.thermal_energy + way * (to.thermal_energy - from.thermal_energy);
}

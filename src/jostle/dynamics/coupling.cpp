// Thermostats, barostats and momentum removal. They act after the update, half way through a step.
// thermostat.cpp has the one kernel that differs with the thermostat.
#include "dynamics/annealing.h"
#include "dynamics/barostat.h"
#include "dynamics/group.h"

// Sums each part's kinetic energy, from the `measured` velocities, and its momentum.
KERNEL(sum_parts, const Motion* motions, const Motion* measured, int atom_count, Paces paces,
       int part_count, double* part_totals, Chosen chosen) {
  double sums[MOST_PARTS][4];
  for (int k = 0; k < 4 * part_count; ++k) sums[k / 4][k % 4] = 0;
  for (int item : my_items(atom_count)) {
    const int atom = chosen(item);
    const Motion motion = motions[atom], v = measured[atom];
    if (motion[3] == 0) continue;
    double* own = sums[paces.parts[atom]];
    own[0] += (v[0] * v[0] + v[1] * v[1] + v[2] * v[2]) / (2 * motion[3]);
    UNROLL for (int axis = 0; axis < 3; ++axis) own[1 + axis] += motion[axis] / motion[3];
  }
  part_totals = my_total_copy(part_totals, 4 * part_count);
  for (int k = 0; k < 4 * part_count; ++k) add_total(part_totals + k, sums[k / 4][k % 4]);
}

// Component k of a step's pressure times its volume, with each level's virial times its weight.
INLINE double sum_virials(const double* collected, Columns columns, int k, int short_weight,
                          int long_weight) {
  const double* sums = collected + k;
  return sums[columns.momentum_flux] + sums[columns.virial] + sums[columns.constraint_virial] +
         sums[columns.slow_virial] * long_weight +
         (columns.short_virial < 0 ? 0 : sums[columns.short_virial] * short_weight);
}

// Adds a step to the sum over a cycle of multiple time steps, with the forces as they are applied.
// A cycle ends on a step of the long range. Returns whether this step completes a whole one.
INLINE bool sum_cycle_pressure(const double* collected, Columns columns, const Press& press,
                               int64 step, Memory& memory) {
  const int phase = (step + press.long_range - 1) % press.long_range;
  const int short_weight = step % press.short_range == 0 ? press.short_range : 0;
  const int long_weight = phase == press.long_range - 1 ? press.long_range : 0;
  for (int k = 0; k < 6; ++k) {
    memory.cycle_pressure[k] = (phase ? memory.cycle_pressure[k] : 0) +
                               sum_virials(collected, columns, k, short_weight, long_weight) +
                               collected[columns.impulse_virial + k];
  }
  memory.cycle_steps = (phase ? memory.cycle_steps : 0) + 1;
  return memory.cycle_steps == press.long_range;
}

KERNEL(couple_box, const double* collected, Columns columns, Press press, const Bath* baths,
       const SchedulePoint* points, uint64 seed, int barostat, int after_barostat,
       int cycle_pressure, Clock* clock, int step_offset, Memory* memory, Cell* cell,
       Strain* strain, Alarms* alarms) {
  if (!leads_launch()) return;
  const int64 step = clock->step + step_offset;
  const bool has_cycle =
      cycle_pressure && sum_cycle_pressure(collected, columns, press, step, *memory);
  const double target = thermal_energy_at(step, *clock, baths[press.bath], points);
  PressStep action{press, *cell, *memory, {seed, step, Purpose::BAROSTAT}, target, volume(*cell)};
  for (int k = 0; k < 6; ++k) {
    const double sum = has_cycle ? memory->cycle_pressure[k] / press.long_range
                                 : sum_virials(collected, columns, k, 1, 1);
    action.pressure[k] = (sum + (k < 3 ? press.analytic_virial / action.size : 0)) / action.size;
  }
  if (after_barostat) {
    action.kick();
    clock->work += action.work_of(memory->last_strain) / 2;
  }
  if (!barostat) return;
  if (!action.move(*strain)) return report(alarms, Failure::PRESSURE, step + 1, 0);
  const double* momentum_flux = collected + columns.momentum_flux;
  clock->work += action.has_inertia() ? action.work_of(memory->last_strain) / 2
                                      : action.relaxation_work(memory->last_strain, momentum_flux);
}

// Sets each thermostat's kT for a step.
KERNEL(anneal, const Bath* baths, int bath_count, const SchedulePoint* points, const Clock* clock,
       int step_offset, real* thermal_energies) {
  for (int k : my_items(bath_count))
    thermal_energies[k] = thermal_energy_at(clock->step + step_offset, *clock, baths[k], points);
}

// The barostat moves each group's centre of mass, which keeps the constraints satisfied. It
// leaves a group with a fixed atom where it is. A Drude particle is part of its parent's group.
KERNEL(rescale, Position* positions, Motion* motions, const real* charges,
       const Placement* placements, SortedAtom* sorted, const Cell* cell,
       Constraints constraints, Paces paces, const Strain* strain, int is_paced, int barostat,
       const int* drude_particles) {
  const Strain by = *strain;
  constraints.for_each_group([&](auto solver, int first) {
    constexpr int ATOMS = solver.ATOMS;
    Group<ATOMS> group(positions, motions, first);
    const bool is_held = group.is_held();
    real mass = 0;
    Vector moment{}, momentum{};
    UNROLL for (int k = 0; k < ATOMS; ++k) {
      if (is_paced) group.velocity[k] = paces.coupled(first + k, group.velocity[k]);
      mass += 1 / group.inverse_mass[k];
      moment += group.arm[k] * (1 / group.inverse_mass[k]);
      momentum += group.velocity[k] * (1 / group.inverse_mass[k]);
    }
    const auto follow = [&](auto part) {
      if (barostat) {
        const Position centre = group.position[0] + (moment * (1 / mass)).template as<double>();
        UNROLL for (int k = 0; k < part.SIZE; ++k) {
          const Placement placement = placements[part.first + k];
          if (!is_held) {
            part.velocity[k] -= by.slowing(momentum * (1 / mass));
            part.position[k] += by.shift(centre);
          }
          sorted[placement.slot] =
              sorted_atom(part.position[k], charges[part.first + k], placement.images, *cell);
        }
        part.store_positions(positions);
      }
      part.store_velocities(motions);
    };
    if (const int atom = DRUDE ? drude_particles[first] : -1; atom >= 0) {
      Group<1> drude(positions, motions, atom);
      const real own_mass = 1 / drude.inverse_mass[0];
      if (is_paced) drude.velocity[0] = paces.coupled(first, drude.velocity[0]);
      mass += own_mass;
      moment += (drude.position[0] - group.position[0]).template as<real>() * own_mass;
      momentum += drude.velocity[0] * own_mass;
      follow(drude);
    }
    follow(group);
  });
}

// One step for each constraint group: kick, constraints, friction and noise, and drift.
// The same thread clears the group's forces and writes its sorted coordinates.

// Left alone, the rare five-atom star takes 168, and a large system's update 1.6 times as long.
#define REGISTERS 128

#include "dynamics/oscillator.h"
#include "dynamics/step.h"
#include "forces/pairs/outliers.h"

// Adds the virial of the constraints, and of whatever holds the group's fixed atoms, given the
// forces and the corrections that those need over one step.
template <class Solver, int ATOMS>
INLINE void add_constraints(double* virial, const Solver& solver, const Group<ATOMS>& group,
                            const Vector* force, const Vector* correction, real rate) {
  const bool is_held = HOLDING_VIRIAL && group.is_held();
  UNROLL for (int k = 0; k < ATOMS; ++k) {
    const Vector pull = correction[k] * (rate * rate * mass_from(group.inverse_mass[k]));
    if (is_held) {
      const Vector added = group.inverse_mass[k] == 0 ? -force[k] : pull;
      add_moment(virial, group.position[k], added.as<double>());
    } else if (FIXED_ATOMS && group.is_held()) {
      add_outer(virial, group.arm[k] - group.fixed_arm(), pull);
    } else if (k > 0) {
      add_outer(virial, solver.lever(k, group.arm[k]), pull);
    }
  }
}

// Corrects `move`, and the velocities, which act for 1/rate. Leaves both alone if it fails.
template <class Solver, int ATOMS>
INLINE bool constrain(const Solver& solver, Group<ATOMS>& group, Vector* move, real rate,
                      Vector* correction) {
  if (!solver.solve(group.arm, move, group.inverse_mass, correction)) return false;
  UNROLL for (int k = 0; k < ATOMS; ++k) {
    move[k] += correction[k];
    group.velocity[k] += correction[k] * rate;
  }
  return true;
}

// A step's pressure needs the true forces, not those of an impulse. This takes the `excess` out of
// `force`, and the constraints' linear response to it out of `correction`. Their centrifugal part
// stays that of the real velocities, since it must cancel those velocities' momentum flux.
template <class Solver, int ATOMS>
INLINE void undo_impulse(Measurements& measured, const Solver& solver, const Group<ATOMS>& group,
                         const Vector* excess, real timestep, Vector* force, Vector* correction) {
  Vector response[ATOMS] = {};
  for (real sign = -1; sign <= 1; sign += 2) {
    Vector move[ATOMS], solution[ATOMS];
    UNROLL for (int k = 0; k < ATOMS; ++k)
      move[k] = excess[k] * (sign * group.inverse_mass[k] * timestep * timestep);
    solver.solve(group.arm, move, group.inverse_mass, solution);
    UNROLL for (int k = 0; k < ATOMS; ++k) response[k] += solution[k] * (sign / 2);
  }
  add_constraints(measured.impulse_virial, solver, group, excess, response, 1 / timestep);
  UNROLL for (int k = 0; k < ATOMS; ++k) force[k] -= excess[k], correction[k] -= response[k];
}

// With MEASURE, it also sums the kinetic energy, the momentum and the constraints' virial. With
// `advance` off, it measures without moving anything. A group that fails stays where it is, so
// that every coordinate stays finite until the host looks.
KERNEL(update, Position* positions, Motion* motions, Motion* on_step, const real* charges,
       const int* atom_ids,
       const Placement* placements, SortedAtom* sorted, SumRow* forces, SumRow* excess,
       const Cell* cell, Constraints constraints, Stepping stepping, Clock* clock, int step_offset,
       int advance, double* totals, Columns columns, Alarms* alarms, Oscillators oscillators,
       ImplicitFriction friction) {
  const real timestep = stepping.timestep, rate = 1 / timestep;
  const bool has_friction = friction.is_due(clock->step + step_offset);
  OutlierMonitor outliers(*clock);
  Measurements measured;
  double cold_kinetic = 0;
  constraints.for_each_group([&](auto solver, int first) {
    constexpr int ATOMS = solver.ATOMS;
    Group<ATOMS> group(positions, motions, first);
    Placement placement[ATOMS];
    SumRow sums[ATOMS];
    Vector force[ATOMS], excess_force[ATOMS];
    real charge[ATOMS];
    UNROLL for (int k = 0; k < ATOMS; ++k) {
      placement[k] = placements[first + k];
      charge[k] = charges[first + k];
      sums[k] = forces[placement[k].slot];
    }
    UNROLL for (int k = 0; k < ATOMS; ++k) forces[placement[k].slot] = {};
    UNROLL for (int k = 0; k < ATOMS * MEASURE * IMPULSES; ++k) {
      excess_force[k] = force_in(excess[placement[k].slot]);
      excess[placement[k].slot] = {};
    }
    Oscillator drude;
    if (DRUDE)
      drude.load(oscillators.particles[first], group, positions, motions, charges, placements,
                 forces, excess);
    const auto fail = [&](Failure kind, int k) {
      report(alarms, kind, clock->step + step_offset, first + k);
    };

    Vector before[ATOMS], move[ATOMS], correction[ATOMS], change[ATOMS];
    UNROLL for (int k = 0; k < ATOMS; ++k) {
      before[k] = group.velocity[k];
      outliers.add_velocity(before[k], group.inverse_mass[k]);
      if (MEASURE) measured.add_half_step(before[k], group.inverse_mass[k]);
      if (MEASURE && VELOCITY_VERLET) on_step[first + k] = motions[first + k];  // if it fails
    }
    if (drude && MEASURE && VELOCITY_VERLET) on_step[drude.atom] = motions[drude.atom];
    if (drude && !kick(drude.sum, drude.inverse_mass, stepping, drude.velocity, drude.move,
                       [&](Failure kind) { fail(kind, drude.atom - first); }))
      return;
    UNROLL for (int k = 0; k < ATOMS; ++k) {
      force[k] = force_in(sums[k]);
      real inverse_mass = group.inverse_mass[k];
      if (has_friction)
        measured.hidden += friction.apply(first + k, group.velocity[k], inverse_mass) / 2;
      if (!kick(sums[k], inverse_mass, stepping, group.velocity[k], move[k],
                [&](Failure kind) { fail(kind, k); }))
        return;
    }
    const auto mean = [&](int k) { return (before[k] + group.velocity[k]) * real(0.5); };
    const auto agitate = [&](int k, Vector velocity) {
      const int64 step = clock->step + step_offset;
      change[k] = k == 0 && drude
                      ? drude.agitate(first, velocity, atom_ids, stepping, oscillators, step)
                      : agitation(first + k, atom_ids, group.inverse_mass[k], stepping, step, velocity);
    };
    UNROLL for (int k = 0; k < ATOMS * LANGEVIN * VELOCITY_VERLET; ++k) agitate(k, mean(k));

    // Noise on the step itself needs no constraints before it, except to measure without it.
    if (MEASURE || !(LANGEVIN && VELOCITY_VERLET)) {
      if (!constrain(solver, group, move, rate, correction)) return fail(Failure::CONSTRAINT, 0);
    }
    if (MEASURE && IMPULSES)
      undo_impulse(measured, solver, group, excess_force, timestep, force, correction);
    if (MEASURE) add_constraints(measured.virial, solver, group, force, correction, rate);
    UNROLL for (int k = 0; k < ATOMS * MEASURE * VELOCITY_VERLET; ++k)
      measured.add_on_step(before[k], group.velocity[k], group.inverse_mass[k], on_step[first + k]);
    if (drude && MEASURE) {
      const Vector pull = correction[0] * (rate * rate * mass_from(group.inverse_mass[0]));
      drude.centre_virial(measured, force[0] + pull);
      cold_kinetic += drude.measure_before(measured, before[0], group.velocity[0], on_step);
    }
    if (LANGEVIN) {
      UNROLL for (int k = 0; k < ATOMS; ++k) {
        if (!VELOCITY_VERLET) agitate(k, group.velocity[k]);
        group.velocity[k] += change[k];
        move[k] += change[k] * (timestep * AGITATED_SHARE);
      }
      if (drude) drude.take_change(timestep);
      if (!constrain(solver, group, move, rate / AGITATED_SHARE, correction))
        return fail(Failure::CONSTRAINT, 0);
    }
    if (drude && drude.passes(oscillators.wall, move[0])) {
      if (advance && drude.passes(2 * oscillators.wall, move[0]))
        return fail(Failure::CONSTRAINT, drude.atom - first);
      drude.rebound(move[0], group.velocity[0], oscillators, timestep);
      if (!constrain(solver, group, move, rate, correction)) return fail(Failure::CONSTRAINT, 0);
    }
    if (drude && MEASURE) cold_kinetic += drude.measure_after(measured, group.velocity[0]);
    UNROLL for (int k = 0; k < ATOMS * MEASURE; ++k)
      measured.add_after(group.velocity[k], group.inverse_mass[k]);
    if (!advance) {
      if (MEASURE && !VELOCITY_VERLET && on_step != motions) {  // see Integrator.work
        UNROLL for (int k = 0; k < ATOMS; ++k)
          on_step[first + k] = as_motion(group.velocity[k], group.inverse_mass[k]);
        if (drude) on_step[drude.atom] = as_motion(drude.velocity, drude.inverse_mass);
      }
      return;
    }

    SortedAtom rows[ATOMS];
    UNROLL for (int k = 0; k < ATOMS; ++k) {
      group.position[k] += move[k].template as<double>();
      rows[k] = sorted_atom(group.position[k], charge[k], placement[k].images, *cell);
    }
    UNROLL for (int k = 0; k < ATOMS; ++k) sorted[placement[k].slot] = rows[k];
    group.store_positions(positions);
    group.store_velocities(motions);
    if (drude) drude.store(positions, motions, sorted, *cell);
  });
  outliers.commit(*clock);
  if (TIMED && advance && leads_launch()) clock->current = clock->step + step_offset + 1;
  if (MEASURE) measured.commit(my_total_copy(totals, TOTALS_WIDTH), columns);
  if (MEASURE && DRUDE)
    add_total(my_total_copy(totals, TOTALS_WIDTH) + oscillators.kinetic_column, cold_kinetic);
}

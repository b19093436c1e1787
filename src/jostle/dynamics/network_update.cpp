// One step for each patch of the constraint networks. It mirrors update.cpp, but only
// reads the state, which other patches' halos need; commit_networks then writes it.
#include "dynamics/patch.h"
#include "dynamics/step.h"
#include "forces/pairs/outliers.h"

// Adds `weight` times the virial of the last solve, and of what holds the fixed atoms against it.
INLINE void add_constraints(double* virial, const Patch& patch, real rate, real weight) {
  patch.for_each_link([&](const Link& link, const Node& first, const Node& second) {
    if (!patch.owns(link)) return;
    const Vector pull = link.arm * (link.multiplier * rate * rate * weight);
    add_outer(virial, normalised(link.arm) * link.length, pull);
    if (HOLDING_VIRIAL && first.inverse_mass == 0)
      add_moment(virial, first.position, pull.as<double>());
    if (HOLDING_VIRIAL && second.inverse_mass == 0)
      add_moment(virial, second.position, -pull.as<double>());
  });
}

TEAM_KERNEL(update_networks, const Position* positions, const Motion* motions, Motion* on_step,
            const int* atom_ids,
            const Placement* placements, const SumRow* forces, const SumRow* excess,
            const Cell* cell, Networks networks, Stepping stepping, Clock* clock,
            int step_offset, double* totals, Columns columns, Alarms* alarms,
            ImplicitFriction friction) {
  const real timestep = stepping.timestep, rate = 1 / timestep;
  const int64 step = clock->step + step_offset;
  const bool has_friction = friction.is_due(step);
  OutlierMonitor outliers(*clock);
  Measurements measured;

  const auto solve = [&](const Patch& patch) {
    return patch.solve(*cell, [&](int atom) { report(alarms, Failure::CONSTRAINT, step, atom); });
  };
  const auto excess_on = [&](int atom) {
    return IMPULSES ? force_in(excess[placements[atom].slot]) : Vector{};
  };
  const auto take_step = [&](const Patch& patch) {
    bool failed = false;
    patch.for_each_node([&](Node& node, int atom, bool is_own) {
      if (MEASURE && is_own) measured.add_half_step(node.velocity, node.inverse_mass);
      if (MEASURE && VELOCITY_VERLET && is_own) on_step[atom] = motions[atom];  // if it fails
      if (is_own) outliers.add_velocity(node.velocity, node.inverse_mass);
      const SumRow sum = forces[placements[atom].slot];
      real inverse_mass = node.inverse_mass;
      if (has_friction)
        measured.hidden += friction.apply(atom, node.velocity, inverse_mass) * is_own / 2;
      failed |= !kick(sum, inverse_mass, stepping, node.velocity, node.move,
                      [&](Failure kind) { report(alarms, kind, step, atom); });
      if (MEASURE && HOLDING_VIRIAL && is_own && node.inverse_mass == 0) {
        add_moment(measured.virial, node.position, (excess_on(atom) - force_in(sum)).as<double>());
        add_moment(measured.impulse_virial, node.position, -excess_on(atom).as<double>());
      }
    });
    if (any_in_team(failed)) return false;

    if (MEASURE && IMPULSES) {  // see undo_impulse in update.cpp
      for (real sign = -1; sign <= 1; sign += 2) {
        patch.for_each_node([&](Node& node, int atom, bool) {
          node.move = excess_on(atom) * (sign * node.inverse_mass * timestep * timestep);
        });
        if (!solve(patch)) return false;
        add_constraints(measured.virial, patch, rate, -sign / 2);
        add_constraints(measured.impulse_virial, patch, rate, sign / 2);
      }
      patch.for_each_node([&](Node& node, int, bool) { node.move = node.velocity * timestep; });
    }
    if (!solve(patch)) return false;
    if (MEASURE) add_constraints(measured.virial, patch, rate, 1);

    const auto mean = [&](int atom, Vector after) {
      return (velocity_in(motions[atom]) + after) * real(0.5);
    };
    if (MEASURE && VELOCITY_VERLET) {
      patch.for_each_node([&](Node& node, int atom, bool is_own) {
        if (!is_own) return;
        const Vector after = node.velocity + node.correction * rate;
        measured.add_on_step(velocity_in(motions[atom]), after, node.inverse_mass, on_step[atom]);
      });
    }
    if (LANGEVIN) {
      patch.for_each_node([&](Node& node, int atom, bool) {
        const Vector constrained = node.velocity + node.correction * rate;
        const Vector change = agitation(atom, atom_ids, node.inverse_mass, stepping, step,
                                        VELOCITY_VERLET ? mean(atom, node.velocity) : constrained);
        node.velocity = constrained + change;
        node.move += node.correction + change * (timestep * AGITATED_SHARE);
      });
      if (!solve(patch)) return false;
    }
    patch.for_each_node([&](Node& node, int atom, bool is_own) {
      if (!is_own) return;
      node.velocity += node.correction * (LANGEVIN ? rate / AGITATED_SHARE : rate);
      node.position += (node.move + node.correction).as<double>();
      if (MEASURE) measured.add_after(node.velocity, node.inverse_mass);
      if (MEASURE && !VELOCITY_VERLET && on_step != motions)
        on_step[atom] = as_motion(node.velocity, node.inverse_mass);
    });
    return true;
  };

  for (int number : my_teams(networks.patch_count)) {
    const Patch patch(networks, number);
    patch.load(positions, motions);
    patch.publish(take_step(patch), positions, motions);
  }
  outliers.commit(*clock);
  if (MEASURE) measured.commit(my_total_copy(totals, TOTALS_WIDTH), columns);
}

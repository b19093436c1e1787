// What NAMD's group pressure has in place of the atoms' kinetic energy and constraints: each body's
// own momentum flux, less the virial of the forces about its centre of mass. The flux is the
// mean over the two half steps, as in step.h. This runs before the update, and so adds the kick.
#include "dynamics/group.h"
#include "generated/dynamics.h"

KERNEL(sum_bodies, const Position* positions, const Motion* motions, const Placement* placements,
       const SumRow* forces, const SumRow* excess, int has_excess, const Cell* cell,
       const int* body_starts, const int* body_atoms, int body_count, double timestep,
       double* totals, Columns columns, Chosen chosen) {
  const auto force_on = [&](const SumRow* sums, int atom) {
    const SumRow row = sums[placements[atom].slot];
    return Position{from_sum(row[0]), from_sum(row[1]), from_sum(row[2])};
  };
  double moments[9] = {};
  for (int item : my_items(body_count)) {
    const int body = chosen(item);
    const Position first = positions[body_atoms[body_starts[body]]];
    Position moment{}, momentum{}, impulse{}, net_force{};
    double mass = 0;
    bool is_held = false;
    for (int k = body_starts[body]; k < body_starts[body + 1]; ++k) {
      const int atom = body_atoms[k];
      const Motion motion = motions[atom];
      const Position arm = displacement(first, positions[atom], *cell).as<double>();
      const Position applied = force_on(forces, atom);
      const Position force = has_excess ? applied - force_on(excess, atom) : applied;
      add_moment(moments, arm, -force);
      net_force += force;
      is_held |= motion[3] == 0;
      if (is_held) continue;
      mass += 1 / motion[3];
      moment += arm * (1 / motion[3]);
      momentum += Position{motion[0], motion[1], motion[2]} * (1 / motion[3]);
      impulse += applied * timestep;
    }
    // A body with a fixed atom does not follow the box, as if its centre were at the origin.
    add_moment(moments, is_held ? -first : moment * (1 / mass), net_force);
    if (is_held) continue;
    add_outer(moments, momentum, momentum * (0.5 / mass));
    add_outer(moments, momentum + impulse, (momentum + impulse) * (0.5 / mass));
  }
  totals = my_total_copy(totals, TOTALS_WIDTH);
  UNROLL for (int k = 0; k < 9; ++k) add_total(totals + columns.group_virial + k, moments[k]);
}

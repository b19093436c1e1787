// Shows the positions to a Python function, and adds the forces that it gives.
#include "forces/cell.h"

// The user's axes, as seen on the device, and the user's position of the device's zero.
struct UsersFrame {
  Position axes[3], origin;

  INLINE Position to_device(Position v) const {
    return axes[0] * v.x + axes[1] * v.y + axes[2] * v.z;
  }
};

// `moments` has the rows of Σ r⊗F, on the device's axes, if the function gave its own virial.
struct Extras {
  double energy, has_moments;
  Position moments[3];
};

KERNEL(show_positions, int atom_count, const int* users_atoms, const Position* positions,
       const UsersFrame* frame, Position* shown) {
  for (int atom : my_items(atom_count)) {
    const Position p = positions[atom];
    const Position turned{dot(p, frame->axes[0]), dot(p, frame->axes[1]), dot(p, frame->axes[2])};
    shown[users_atoms[atom]] = turned + frame->origin;
  }
}

KERNEL(add_given_forces, int atom_count, const int* users_atoms, const Position* positions,
       const Placement* placements, const UsersFrame* frame, const Position* given,
       const Extras* extras, SumRow* forces, int slot_capacity, int observe, double* totals,
       int energy_column, int virial_column) {
  forces = my_sum_copy(forces, slot_capacity);
  double moments[9] = {};
  for (int atom : my_items(atom_count)) {
    const Position force = frame->to_device(given[users_atoms[atom]]);
    add_row<3>(forces[placements[atom].slot], {real(force.x), real(force.y), real(force.z), 0});
    if (observe && !extras->has_moments) add_moment(moments, positions[atom], force);
  }
  if (!observe) return;
  if (leads_launch() && extras->has_moments) {
    add_moment(moments, {1, 0, 0}, extras->moments[0]);
    add_moment(moments, {0, 1, 0}, extras->moments[1]);
    add_moment(moments, {0, 0, 1}, extras->moments[2]);
  }
  totals = my_total_copy(totals, TOTALS_WIDTH);
  add_total(totals + energy_column, leads_launch() ? extras->energy : 0.0);
  UNROLL for (int k = 0; k < 9; ++k) add_total(totals + virial_column + k, moments[k]);
}

// Moves each constraint group to a trial, and takes the constraint forces out of its forces.
//
// Every atom that can move has a mass of 1 here, so that both are orthogonal projections.
#include "dynamics/group.h"
#include "dynamics/minimizer/trial.h"

INLINE Water with_equal_masses(Water water) {
  const real third = (water.shape.oxygen_height + water.shape.hydrogen_depth) / 3;
  return {{2 * third, third, water.shape.half_width, real(1) / 3}};
}

template <int SIZE>
INLINE Star<SIZE> with_equal_masses(Star<SIZE> star) { return star; }

// A group whose constraints cannot be met stays at the base. Without `constrain`, all do.
KERNEL(move_groups, const Position* base, Position* positions, const Motion* motions,
       const real* charges, const Placement* placements, SortedAtom* sorted, const Cell* cell,
       Constraints constraints, const Vector* vectors, int atom_count, const Order* order,
       const Tally* tallies, int constrain, Alarms* alarms) {
  const Vector* direction = vector_in(vectors, DIRECTION, atom_count);
  const real length = length_of(*order, tallies);
  constraints.for_each_group([&](auto solver, int first) {
    constexpr int ATOMS = solver.ATOMS;
    const Group<ATOMS> group(base, motions, first);
    Vector move[ATOMS], correction[ATOMS];
    UNROLL for (int k = 0; k < ATOMS; ++k) move[k] = direction[first + k] * length;
    const bool solved =
        with_equal_masses(solver).solve(group.arm, move, group.inverse_mass, correction);
    if (constrain && !solved) report(alarms, Failure::CONSTRAINT, 0, first);
    UNROLL for (int k = 0; k < ATOMS; ++k) {
      Position position = group.position[k];
      if (constrain && solved) position += (move[k] + correction[k]).template as<double>();
      const Placement placement = placements[first + k];
      positions[first + k] = position;
      sorted[placement.slot] = sorted_atom(position, charges[first + k], placement.images, *cell);
    }
  });
}

// Calls visit(first, second) for each constraint.
template <class Visit>
INLINE void for_each_bond(Water, Visit visit) {
  visit(0, 1);
  visit(0, 2);
  visit(1, 2);
}

template <int SIZE, class Visit>
INLINE void for_each_bond(Star<SIZE>, Visit visit) {
  UNROLL for (int k = 1; k < SIZE; ++k) visit(0, k);
}

// Finds the constraint forces, which leave no force that would stretch a bond.
template <class Solver, int ATOMS>
INLINE void find_pulls(Solver solver, const Group<ATOMS>& group, const Position* force,
                       Position* pull) {
  constexpr int MOST_SWEEPS = 200;
  constexpr double SQUARED_TOLERANCE = sizeof(real) == 4 ? 1e-14 : 1e-28;
  double size = 0;
  UNROLL for (int k = 0; k < ATOMS; ++k) {
    if (group.inverse_mass[k] != 0) size += dot(force[k], force[k]);
  }
  bool unsettled = ATOMS > 1;
  for (int sweep = 0; sweep < MOST_SWEEPS && unsettled; ++sweep) {
    unsettled = false;
    for_each_bond(solver, [&](int a, int b) {
      const auto net = [&](int k) {
        return group.inverse_mass[k] == 0 ? Position{} : force[k] + pull[k];
      };
      const Position bond = group.position[b] - group.position[a];
      const double stretch = dot(net(b) - net(a), bond), squared = dot(bond, bond);
      const double multiplier = stretch / (squared * (group.inverse_mass[a] + group.inverse_mass[b]));
      unsettled |= stretch * stretch > SQUARED_TOLERANCE * size * squared;
      pull[a] += bond * multiplier;
      pull[b] -= bond * multiplier;
    });
  }
}

// Also sums the virial of the constraints and, with `holding_virial`, of what holds fixed atoms.
KERNEL(project_groups, const Position* positions, const Motion* motions, const Vector* felt,
       Constraints constraints, Vector* vectors, int atom_count, const Order* order,
       int holding_virial, double* totals, int virial_column) {
  Vector* projected = vector_in(vectors, order->trial, atom_count);
  double virial[9] = {};
  constraints.for_each_group([&](auto solver, int first) {
    constexpr int ATOMS = solver.ATOMS;
    const Group<ATOMS> group(positions, motions, first);
    Position force[ATOMS], pull[ATOMS] = {};
    UNROLL for (int k = 0; k < ATOMS; ++k) force[k] = felt[first + k].template as<double>();
    find_pulls(solver, group, force, pull);
    UNROLL for (int k = 0; k < ATOMS; ++k) {
      const Position net = force[k] + pull[k];
      const bool is_fixed = group.inverse_mass[k] == 0;
      projected[first + k] = is_fixed ? Vector{} : net.as<real>();
      add_outer(virial, group.position[k] - group.position[0], pull[k]);
      if (is_fixed && holding_virial) add_moment(virial, group.position[k], -net);
    }
  });
  totals = my_total_copy(totals, TOTALS_WIDTH);
  UNROLL for (int k = 0; k < 9; ++k) add_total(totals + virial_column + k, virial[k]);
}

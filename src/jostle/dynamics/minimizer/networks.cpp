// What groups.cpp does, for each patch of the constraint networks.
#include "dynamics/minimizer/trial.h"
#include "dynamics/patch.h"

TEAM_KERNEL(move_networks, const Position* base, const Motion* motions, const Cell* cell,
            Networks networks, const Vector* vectors, int atom_count, const Order* order,
            const Tally* tallies, int constrain, Alarms* alarms) {
  const Vector* direction = vector_in(vectors, DIRECTION, atom_count);
  const real length = length_of(*order, tallies);
  for (int number : my_teams(networks.patch_count)) {
    const Patch patch(networks, number);
    patch.load(base, motions);
    patch.for_each_node([&](Node& node, int atom, bool) { node.move = direction[atom] * length; });
    const bool solved = patch.solve(*cell, [&](int atom) {
      if (constrain) report(alarms, Failure::CONSTRAINT, 0, atom);
    });
    patch.for_each_node([](Node& node, int, bool) {
      node.position += (node.move + node.correction).as<double>();
    });
    patch.publish(constrain && solved, base, motions);
  }
}

// Takes the stretching parts out of the forces, which the nodes hold as their `move`. A link's
// `shortfall` holds the error that it may keep, and its `arm` its unit vector.
INLINE void relieve(const Patch& patch) {
  constexpr int MOST_SWEEPS = 1000;
  constexpr real TOLERANCE = sizeof(real) == 4 ? 1e-6 : 1e-13;
  const auto size = [](Vector v) {
    return larger(v.x, -v.x) + larger(v.y, -v.y) + larger(v.z, -v.z);
  };
  for (int sweep = 0; sweep < MOST_SWEEPS; ++sweep) {
    const real relaxation = smaller(2 - real(20) / (20 + sweep), real(1.9));
    bool unsettled = false;
    patch.for_each_link([&](Link& link, Node& first, Node& second) {
      const real stretch = dot(second.move - first.move, link.arm);
      link.shortfall = larger(link.shortfall, TOLERANCE * (size(first.move) + size(second.move)));
      unsettled |= larger(stretch, -stretch) > link.shortfall * (1 + sweep * real(0.1));
      const real more = relaxation * stretch / (first.inverse_mass + second.inverse_mass);
      link.multiplier -= more;
      first.move += link.arm * (more * first.inverse_mass);
      second.move -= link.arm * (more * second.inverse_mass);
    });
    if (!any_in_team(unsettled)) return;
  }
}

// It must follow move_networks, whose solve tells each link its nodes.
TEAM_KERNEL(project_networks, const Position* positions, const Motion* motions, const Vector* felt,
            const Cell* cell, Networks networks, Vector* vectors, int atom_count,
            const Order* order, int holding_virial, double* totals, int virial_column) {
  Vector* projected = vector_in(vectors, order->trial, atom_count);
  double virial[9] = {};
  const auto hold = [&](const Node& node, Vector force) {
    if (holding_virial && node.inverse_mass == 0)
      add_moment(virial, node.position, -force.as<double>());
  };
  for (int number : my_teams(networks.patch_count)) {
    const Patch patch(networks, number);
    patch.load(positions, motions);
    patch.for_each_node([&](Node& node, int atom, bool is_own) {
      node.move = node.inverse_mass == 0 ? Vector{} : felt[atom];
      if (is_own) hold(node, felt[atom]);
    });
    patch.for_each_link([&](Link& link, const Node& first, const Node& second) {
      link.arm = normalised(displacement(first.position, second.position, *cell));
      link.multiplier = link.shortfall = 0;
    });
    relieve(patch);
    patch.for_each_link([&](const Link& link, const Node& first, const Node& second) {
      if (!patch.owns(link)) return;
      const Vector pull = link.arm * link.multiplier;
      add_outer(virial, link.arm * link.length, pull);
      hold(first, -pull);
      hold(second, pull);
    });
    patch.for_each_node([&](const Node& node, int atom, bool is_own) {
      if (is_own) projected[atom] = node.move;
    });
  }
  totals = my_total_copy(totals, TOTALS_WIDTH);
  UNROLL for (int k = 0; k < 9; ++k) add_total(totals + virial_column + k, virial[k]);
}

// Patches agree about the forces at a seam only as well as their halos let them. What is left
// along it must be small beside the largest force, or else be mere rounding.
KERNEL(check_seams, const Position* positions, const Cell* cell, Networks networks,
       const int* seams, int seam_count, const Vector* felt, const Vector* vectors, int atom_count,
       const Order* order, const Tally* tallies, Alarms* alarms) {
  constexpr double SHARE = 1e-2, ROUNDING = sizeof(real) == 4 ? 1e-4 : 1e-11;
  const Vector* projected = vector_in(vectors, order->trial, atom_count);
  const Tally tally = tallies[order->trial];
  for (int seam : my_items(seam_count)) {
    const int a = networks.first_atom + seams[2 * seam];
    const int b = networks.first_atom + seams[2 * seam + 1];
    const Vector bond = normalised(displacement(positions[a], positions[b], *cell));
    const double stretch = dot(projected[b] - projected[a], bond);
    const Position given = (felt[b] - felt[a]).as<double>();
    const double allowed = SHARE * SHARE * tally.peak + ROUNDING * ROUNDING * dot(given, given);
    if (stretch * stretch > allowed && !has_failed(alarms)) atomic_max(&alarms->thin_halo, 1);
  }
}

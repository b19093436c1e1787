// One team's share of the constraint networks, and its solver. patches.py describes the layout.
//
// The team works on its own copy of each atom, a node, so teams never wait for each other. Every
// method must be called by the whole team.
#pragma once

#include "dynamics/group.h"

struct alignas(16) Node {
  Vector correction;
  real inverse_mass;
  Vector velocity, move;
  Position position;
};

// A constraint moves its second node by multiplier·arm/m, and its first the other way.
struct alignas(16) Link {
  Vector arm;  // from the first node to the second
  real multiplier;
  Vector bond;  // the same after their unconstrained moves
  real shortfall;  // the squared length, less the bond's
  int first, second;
  real length;
};

// networks.py allocates these sizes.
static_assert(sizeof(Node) <= 16 * sizeof(real) && sizeof(Link) <= 12 * sizeof(real));

// Where a patch leaves each atom that it owns.
struct Outcome {
  Position* positions;
  Motion* motions;
};

struct Networks {
  int patch_count, colour_count, first_atom, atom_count;
  const int* node_bounds;  // for each patch, where its own nodes start, and where its halo does
  const int* link_bounds;  // for each patch, where each colour starts
  const int* members;  // each node's atom
  const int* ends;  // each link's two nodes
  const real* lengths;
  Node* nodes;
  Link* links;
  Outcome outcome;  // from `first_atom` on
};

INLINE bool any_in_team(bool flag) { return any_lane(broadcast<Reals>(flag) > real(0)); }

class Patch {
  // The relative error in a squared length before the last sweep. It eases to twenty times this,
  // since the rounding of large corrections may not allow it.
  static constexpr real TOLERANCE = sizeof(real) == 4 ? 1e-7 : 1e-14;
  static constexpr real ROUNDING_WEIGHT = 16;
  static constexpr int MOST_SWEEPS = 1000;

  const Networks& all;
  const int* colours;
  int first_node, first_halo_node, node_count;

 public:
  INLINE Patch(const Networks& all, int patch)
      : all(all),
        colours(all.link_bounds + patch * all.colour_count),
        first_node(all.node_bounds[2 * patch]),
        first_halo_node(all.node_bounds[2 * patch + 1]),
        node_count(all.node_bounds[2 * patch + 2] - first_node) {}

  // Calls visit(node, atom, is_own).
  template <class Visit>
  INLINE void for_each_node(Visit visit) const {
    for (int k : my_lane_items(node_count)) {
      const int node = first_node + k;
      visit(all.nodes[node], all.members[node], node < first_halo_node);
    }
    sync_team();
  }

  // Calls visit(link, first_node, second_node), which may change all three: links of one colour
  // share no node.
  template <class Visit>
  INLINE void for_each_link(Visit visit) const {
    for (int colour = 0; colour < all.colour_count; ++colour) {
      const int start = colours[colour];
      for (int k : my_lane_items(colours[colour + 1] - start)) {
        Link& link = all.links[start + k];
        visit(link, all.nodes[link.first], all.nodes[link.second]);
      }
      sync_team();
    }
  }

  // Each constraint is one patch's own.
  INLINE bool owns(const Link& link) const { return link.first < first_halo_node; }

  INLINE void load(const Position* positions, const Motion* motions) const {
    for_each_node([&](Node& node, int atom, bool) {
      const Motion motion = motions[atom];
      node = {{}, motion[3], {motion[0], motion[1], motion[2]}, {}, positions[atom]};
    });
  }

  // Hands over the patch's own nodes, or, unless `moved`, the atoms as they were.
  INLINE void publish(bool moved, const Position* positions, const Motion* motions) const {
    for_each_node([&](const Node& node, int atom, bool is_own) {
      if (!is_own) return;
      const Vector v = node.velocity;
      const int place = atom - all.first_atom;
      all.outcome.positions[place] = moved ? node.position : positions[atom];
      all.outcome.motions[place] = moved ? Motion{v.x, v.y, v.z, node.inverse_mass} : motions[atom];
    });
  }

  // SHAKE: finds each node's `correction` to its `move`. Or calls fail(atom), and says so.
  template <class Fail>
  INLINE bool solve(const Cell& cell, Fail fail) const {
    prepare(cell);
    for (int sweep = 0; sweep < MOST_SWEEPS; ++sweep) {
      // Over-relaxation. A solve that lasts is of stiff triangles, which gain from more of it.
      const real relaxation = smaller(2 - real(20) / (20 + sweep), real(1.9));
      const real tolerance = TOLERANCE * (1 + sweep * real(19) / MOST_SWEEPS);
      int unsettled = -1, hopeless = -1;
      for_each_link([&](Link& link, Node& first, Node& second) {
        const Link was = link;
        const Vector at_first = first.correction, at_second = second.correction;
        const real first_share = first.inverse_mass, second_share = second.inverse_mass;
        // Written so, the error is rounded only as coarsely as the corrections are.
        const Vector change = at_second - at_first, bond = was.bond + change;
        const real error = was.shortfall - dot(was.bond + bond, change);
        const real alignment = dot(bond, was.arm);
        // Under tension the corrections are as long as the bond, and their rounding sets the limit.
        const real scale = was.length * was.length +
                           ROUNDING_WEIGHT * (dot(at_first, at_first) + dot(at_second, at_second));
        if (!(larger(error, -error) < tolerance * scale)) unsettled = was.first;
        if (!(alignment > 0)) hopeless = was.first;
        const real more = relaxation * error / (2 * alignment * (first_share + second_share));
        link.multiplier = was.multiplier + more;
        first.correction = at_first - was.arm * (more * first_share);
        second.correction = at_second + was.arm * (more * second_share);
      });
      if (sweep == MOST_SWEEPS - 1) hopeless = unsettled;
      if (hopeless >= 0) fail(all.members[hopeless]);
      if (any_in_team(hopeless >= 0)) break;
      if (!any_in_team(unsettled >= 0)) return true;
    }
    return false;
  }

 private:
  INLINE void prepare(const Cell& cell) const {
    for (int k : my_lane_items(colours[all.colour_count] - colours[0])) {
      const int link = colours[0] + k, first = all.ends[2 * link], second = all.ends[2 * link + 1];
      const Node &from = all.nodes[first], &to = all.nodes[second];
      const Vector arm = displacement(from.position, to.position, cell);
      const Vector bond = arm + (to.move - from.move);
      const real length = all.lengths[link];
      all.links[link] = {arm, 0, bond, length * length - dot(bond, bond), first, second, length};
    }
    for_each_node([](Node& node, int, bool) { node.correction = {}; });
  }
};

// NBThole: finds the pairs of oscillators that may come near, and screens those that are.
#include "forces/cell.h"
#include "forces/listed/geometry.h"
#include "generated/nbthole.h"

struct Member {
  int atoms[2], kind;  // the parent and its Drude particle, and their row in `tholes`
};

// An item tries one seeker against a `span` of the members that come after it. It runs twice: to
// count its finds, and then to `fill` them into the seeker's row, which so has a fixed order.
KERNEL(find_screened, const Position* positions, const Cell* cell, const Member* members,
       int member_count, int seeker_count, int span, int span_count, const real* tholes,
       int kind_count, const int* excluded_starts, const int* excluded, real radius, int fill,
       int* span_sizes, int* rows, int* row_sizes, int row_width, int* needed, Alarms* alarms) {
  // Beyond half the box, `displacement` may not give the nearest image.
  const real* half = cell->half_edges;
  const bool takes_all = radius >= smaller(half[0], smaller(half[1], half[2]));
  for (int item : my_items(seeker_count * span_count)) {
    const int seeker = item / span_count, part = item % span_count;
    const Position own = positions[members[seeker].atoms[0]];
    const real* own_tholes = tholes + members[seeker].kind * kind_count;
    int size = 0;
    for (int earlier = 1; fill && earlier <= part; ++earlier) size += span_sizes[item - earlier];
    const int end = smaller((part + 1) * span, member_count);
    for (int other = larger(part * span, seeker + 1); other < end; ++other) {
      if (own_tholes[members[other].kind] == 0) continue;
      const Vector d = displacement(own, positions[members[other].atoms[0]], *cell);
      bool is_listed = takes_all || dot(d, d) < radius * radius;
      for (int k = excluded_starts[seeker]; is_listed && k < excluded_starts[seeker + 1]; ++k)
        is_listed = excluded[k] != other;
      if (fill && is_listed && size < row_width) rows[int64(seeker) * row_width + size] = other;
      size += is_listed;
    }
    if (!fill) span_sizes[item] = size;
    if (!fill || part < span_count - 1) continue;
    row_sizes[seeker] = smaller(size, row_width);
    if (size > row_width) atomic_max(needed, size), atomic_max(&alarms->room_needed, 1);
  }
}

// ITEMS_PER_ROW items take a row's entries in rotation.
KERNEL(screen_pairs, const Position* positions, const Placement* placements, const real* charges,
       const Cell* cell, const Member* members, int seeker_count, const real* rate_factors,
       const real* tholes, int kind_count, real cutoff, const int* rows, const int* row_sizes,
       int row_width, SumRow* forces, int slot_capacity, double* totals, int energy_column,
       int virial_column) {
  forces = my_sum_copy(forces, slot_capacity);
  double energy = 0, virial[6] = {};
  const auto screen = [&](int from, int to, real rate) {
    const Vector link = displacement(positions[from], positions[to], *cell);
    const Distance distance(&link);
    const real parameters[2] = {charges[from] * charges[to], rate};
    real slope, part;
    Vector pull{};
    Pair::evaluate(distance.values, parameters, &slope, &part);
    distance.add_gradient(&slope, &pull);
    add_row<3>(forces[placements[from].slot], {pull.x, pull.y, pull.z, 0});
    add_row<3>(forces[placements[to].slot], {-pull.x, -pull.y, -pull.z, 0});
    add_outer(virial, link, -pull);
    energy += part;
  };
  for (int item : my_items(seeker_count * ITEMS_PER_ROW)) {
    const int seeker = item / ITEMS_PER_ROW;
    for (int entry = item % ITEMS_PER_ROW; entry < row_sizes[seeker]; entry += ITEMS_PER_ROW) {
      const int other = rows[int64(seeker) * row_width + entry];
      const Member first = members[seeker], second = members[other];
      const Vector d = displacement(positions[first.atoms[0]], positions[second.atoms[0]], *cell);
      if (dot(d, d) > cutoff * cutoff) continue;
      const real rate = tholes[first.kind * kind_count + second.kind] * rate_factors[seeker] *
                        rate_factors[other];
      UNROLL for (int k = 0; k < 4; ++k) screen(first.atoms[k / 2], second.atoms[k % 2], rate);
    }
  }
  totals = my_total_copy(totals, TOTALS_WIDTH);
  if (OBSERVE) add_total(totals + energy_column, energy);
  UNROLL for (int k = 0; k < 6 * OBSERVE; ++k) add_total(totals + virial_column + k, virial[k]);
}

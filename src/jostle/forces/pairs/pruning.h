// Prunes the outer list into the inner one.
#pragma once

#include "forces/pairs/pair_list.h"

// This list's alarms, in the order of Alarms.
struct Needs {
  int outer, inner, masked;
};

// Measures the squared distance from points to the nearest atom of a cluster, as
// |a|² − 2a·b + |b|²: four instructions a pair. Rounding only ever shortens the answer.
struct Ruler {
  static constexpr real SHORTEN = 1 - 2e-6;
  SortedAtom origin;
  real resolution;
  Vector minus_twice[CLUSTER];
  real squares[CLUSTER];

  INLINE Ruler(const SortedAtom* atoms, const Cell& cell)
      : origin(atoms[0]), resolution(cell.resolution) {
    UNROLL for (int i = 0; i < CLUSTER; ++i) {
      const Vector a = offset_from(origin, atoms[i], resolution);
      minus_twice[i] = a * real(-2);
      squares[i] = dot(a, a) * SHORTEN;
    }
  }

  INLINE Reals nearest_squared(Vector3<Reals> b) const {
    Reals nearest{};
    UNROLL for (int i = 1; i < CLUSTER; ++i) {
      const Vector a = minus_twice[i];
      nearest = smaller(nearest, squares[i] + a.x * b.x + a.y * b.y + a.z * b.z);
    }
    return nearest + dot(b, b) * SHORTEN;
  }
};

TEAM_KERNEL(prune, const SortedAtom* sorted, const int* row_count, const Cell* cell,
            const SortedAtom* shifts, real inner_radius, real slack, const int* outer,
            int outer_width, const Sections* outer_counts, int* inner, int inner_width,
            Sections* inner_ends, Needs* needs) {
  const real limit = (inner_radius + slack) * (inner_radius + slack);
  for (int team : my_teams(*row_count)) {
    const int row = row_of(team, row_count), cluster = cluster_of(row, row_count);
    const Ruler ruler(sorted + cluster * CLUSTER, *cell);
    const Sections counts = outer_counts[row];
    const int* candidates = outer + int64(row) * outer_width;
    int* kept_row = inner + int64(row) * inner_width;
    int kept = counts.masked;

    const auto keep_near = [&](const int* source, int count) {
      // Loads run one and two turns ahead, to hide their latency.
      Ints next = load_lanes(source), after = load_lanes(source + smaller(LANES, count));
      Row<Fixeds, 4> next_atoms = gather(sorted, next >> SHIFT_BITS);
      for (int first = 0; first < count; first += LANES) {
        const Ints entries = next;
        Row<Fixeds, 4> atoms = next_atoms;
        next = after;
        next_atoms = gather(sorted, next >> SHIFT_BITS);
        after = load_lanes(source + smaller(first + 2 * LANES, count));
        prefetch(source + outer_width + first);
        apply_shifts(atoms, entries, shifts);
        const Reals nearest =
            ruler.nearest_squared(offset_from(ruler.origin, atoms, ruler.resolution));
        const Mask near = (first + lane_index() < count) & (nearest < limit);
        if (kept + LANES <= inner_width) append(kept_row + kept, entries, near);
        kept += count_lanes(near);
      }
      return kept;
    };
    Sections ends{counts.masked};
    ends.full = keep_near(candidates, counts.full);
    ends.light = keep_near(candidates + outer_width - LANES - counts.light, counts.light);

    if (kept + LANES <= inner_width) {
      store_lanes(kept_row + kept, Ints{} + (cluster * CLUSTER << SHIFT_BITS | PADDING_SHIFT));
    } else {
      atomic_max(&needs->inner, kept + LANES);
      ends = {};
    }
    if (leads_team()) inner_ends[row] = ends;
  }
}

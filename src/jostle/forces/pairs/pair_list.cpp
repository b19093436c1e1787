// Searches for each cluster's neighbours, which make the outer list.

// Both wait on memory, so more warps beat more registers: 30% off the search, against 128.
#define REGISTERS 64

#include "forces/bins.h"
#include "forces/pairs/pruning.h"
#include "generated/list_options.h"

// The bits of an atom's traits.
constexpr int LIGHT_ATOM = 1, FIXED_ATOM = 2;

// Finds how far each atom's excluded partners reach, and copies its traits to its slot.
KERNEL(describe_atoms, const Position* positions, Chosen residents, int resident_count,
       const uint8* column_sets, const Cell* cell, const Placement* placements,
       const int* exclusion_starts, int* exclusions, real stretch_limit, const uint8* atom_traits,
       uint8* slot_traits, real* exclusion_reach, Alarms* alarms) {
  for (int item : my_items(resident_count)) {
    const int atom = residents(item);
    real reach = 0;
    for (int k = exclusion_starts[atom]; k < exclusion_starts[atom + 1]; ++k) {
      const int entry = exclusions[k];
      if (DIVIDED && column_sets[entry / 2] == ABSENT) continue;
      const Vector d = displacement(positions[atom], positions[entry / 2], *cell);
      reach = larger(reach, dot(d, d));
      if (entry % 2 == 0 && dot(d, d) > stretch_limit * stretch_limit) {
        exclusions[k] = entry + 1;
        alarms->stretched_exclusion = 1;
      }
    }
    exclusion_reach[placements[atom].slot] = square_root(reach);
    slot_traits[placements[atom].slot] = atom_traits[atom];
  }
}

// The block around a cluster's real atoms, and how far their exclusions reach.
struct Bounds {
  real low[3], high[3], reach;

  INLINE Bounds(const SortedAtom* atoms, const int* slot_atoms, const real* reaches,
                real resolution) {
    reach = 0;
    UNROLL for (int i = 0; i < CLUSTER; ++i) {
      if (i > 0 && slot_atoms[i] < 0) break;
      reach = larger(reach, reaches[i]);
      UNROLL for (int axis = 0; axis < 3; ++axis) {
        const real coordinate = to_signed_real(atoms[i][axis]) * resolution;
        low[axis] = i ? smaller(low[axis], coordinate) : coordinate;
        high[axis] = i ? larger(high[axis], coordinate) : coordinate;
      }
    }
  }

  INLINE Bounds seen_from(const SortedAtom& shift, real resolution) const {
    Bounds moved = *this;
    UNROLL for (int axis = 0; axis < 3; ++axis) {
      moved.low[axis] -= to_signed_real(shift[axis]) * resolution;
      moved.high[axis] -= to_signed_real(shift[axis]) * resolution;
    }
    return moved;
  }

  INLINE real gap_squared(int axis, real from, real to) const {
    const real gap = larger(larger(from - high[axis], low[axis] - to), real(0));
    return gap * gap;
  }
};

// The columns of sorted atoms.
struct Columns {
  Bins bins;
  const int *column_starts, *bin_starts;

  INLINE Columns second_set() const {
    return {bins, column_starts + bins.columns(), bin_starts + bins.columns() * bins.stride};
  }

  // Calls visit(first, end) for each run of slots that may lie within `radius` of `bounds`.
  template <class Visit>
  INLINE void around(const Bounds& bounds, real radius, const Cell& cell, Visit visit) const {
    const real width_x = cell.edges[0] / bins.counts[0], width_y = cell.edges[1] / bins.counts[1];
    const real gap_z = bounds.gap_squared(2, 0, cell.edges[2]);
    const real gap_y = bounds.gap_squared(1, 0, cell.edges[1]);
    if (bounds.gap_squared(0, 0, cell.edges[0]) + gap_y + gap_z > radius * radius) return;
    const int last_x = bins.along(0, bounds.high[0] + radius, cell);
    const int first_y = bins.along(1, bounds.low[1] - radius, cell);
    const int last_y = bins.along(1, bounds.high[1] + radius, cell);
    for (int x = bins.along(0, bounds.low[0] - radius, cell); x <= last_x; ++x) {
      const real left = radius * radius - bounds.gap_squared(0, x * width_x, (x + 1) * width_x);
      for (int y = first_y; y <= last_y; ++y) {
        const real height_squared = left - bounds.gap_squared(1, y * width_y, (y + 1) * width_y);
        if (height_squared < gap_z) continue;
        const real height = square_root(height_squared);
        const int column = x * bins.counts[1] + y, start = column_starts[column];
        const int* layers = bin_starts + column * bins.stride;
        visit(start + layers[bins.along(2, bounds.low[2] - height, cell)],
              start + layers[bins.along(2, bounds.high[2] + height, cell) + 1]);
      }
    }
  }
};

// One cluster's lists as they fill. Full entries rise from the bottom of the outer row and light
// ones fall from its top. Masked ones are never pruned, so they go straight to the inner row.
// Counting goes on after an overflow, to tell the host how much room is needed.
struct Collector {
  int *outer, *inner;
  int outer_room, masked_room;
  int masked = 0, full = 0, light = 0;

  INLINE void add(Ints entries, Mask listed, Mask near, Mask is_light) {
    if (any_lane(listed & near)) {
      if (masked + LANES <= masked_room) append(inner + masked, entries, listed & near);
      masked += count_lanes(listed & near);
    }
    const Mask to_full = listed & !near & !is_light, to_light = listed & !near & is_light;
    if (outer_needed() <= outer_room) {
      append(outer + full, entries, to_full);
      prepend(outer + outer_room - light, entries, to_light);
    }
    full += count_lanes(to_full);
    light += count_lanes(to_light);
  }

  INLINE int outer_needed() const { return full + light + 2 * LANES; }

  INLINE Sections finish(Needs* needs) const {
    if (outer_needed() <= outer_room && masked + LANES <= masked_room) return {masked, full, light};
    atomic_max(&needs->outer, outer_needed() + LANES);
    atomic_max(&needs->masked, masked + LANES);
    return {};
  }
};

// Each pair of clusters is listed once: a cluster owns those up to half way round the cyclic
// order. Returns the slot where its share ends, which may lie past the last.
INLINE int end_of_share(int cluster, int clusters) {
  const int owned = clusters % 2 || cluster < clusters / 2 ? clusters / 2 : clusters / 2 - 1;
  return (cluster + 1 + owned) * CLUSTER;
}

struct ExclusionTable {
  const int *starts, *entries, *slot_atoms;
  const Placement* placements;

  // Only the nearest image of a pair is excluded. An atom that is absent may name any slot.
  INLINE int mask(int cluster, int entry, const SortedAtom* sorted, const SortedAtom* shifts,
                  const Cell& cell) const {
    const int slot = entry >> SHIFT_BITS, atom = slot_atoms[slot];
    SortedAtom shifted = sorted[slot];
    UNROLL for (int axis = 0; axis < 3; ++axis) shifted[axis] += shifts[entry & SHIFT_MASK][axis];
    int mask = ALL_ORDINARY;
    for (int k = starts[atom]; k < starts[atom + 1]; ++k) {
      const int partner = placements[entries[k] / 2].slot;
      if (partner / CLUSTER == cluster && (!DIVIDED || slot_atoms[partner] == entries[k] / 2) &&
          is_nearest_image(offset_from(sorted[partner], shifted, cell.resolution), cell))
        mask &= ~((entries[k] % 2 ? VISITED : INCLUDED) << partner % CLUSTER);
    }
    // Within the cluster itself, an atom meets only those before it.
    if (slot / CLUSTER == cluster && (entry & SHIFT_MASK) == 0)
      mask &= ((1 << slot % CLUSTER) - 1) * (INCLUDED | VISITED);
    return mask;
  }
};

// Which of a cluster's atoms are fixed, as bits.
struct FixedMembers {
  int bits = 0;
  bool all = SKIP_FIXED_PAIRS;

  INLINE FixedMembers(const int* slot_atoms, const uint8* traits) {
    UNROLL for (int i = 0; i < CLUSTER * SKIP_FIXED_PAIRS; ++i) {
      if (slot_atoms[i] < 0) break;
      bits |= (traits[i] & FIXED_ATOM ? 1 : 0) << i;
      all &= (traits[i] & FIXED_ATOM) != 0;
    }
  }
};

TEAM_KERNEL(search, const SortedAtom* sorted, const int* slot_atoms, const int* row_count,
            const Placement* placements, const Cell* cell, const SortedAtom* shifts,
            int shift_count, Bins bins, const int* column_starts, const int* bin_starts,
            const int* exclusion_starts, const int* exclusions, const real* exclusion_reach,
            const uint8* slot_traits, real outer_radius, real slack, int* outer, int outer_width,
            int* inner, int inner_width, uint16* masks, int masks_width, Sections* outer_counts,
            Needs* needs) {
  const int rows = *row_count;
  const Cell box = *cell;
  const Columns columns{bins, column_starts, bin_starts};
  const ExclusionTable table{exclusion_starts, exclusions, slot_atoms, placements};
  for (int row : my_teams(rows)) {
    const int cluster = cluster_of(row, row_count), own = cluster * CLUSTER;
    const int share_end = end_of_share(row, rows);
    const Ruler ruler(sorted + own, box);
    const Bounds bounds(sorted + own, slot_atoms + own, exclusion_reach + own, box.resolution);
    const FixedMembers held(slot_atoms + own, slot_traits + own);
    const real radius = outer_radius + slack, reach = larger(bounds.reach, MIN_DISTANCE) + slack;
    Collector lists{outer + int64(row) * outer_width, inner + int64(row) * inner_width,
                    outer_width - LANES, masks_width};

    for (int shift = 0; shift < shift_count; ++shift) {
      SortedAtom origin = ruler.origin;
      UNROLL for (int axis = 0; axis < 3; ++axis) origin[axis] -= shifts[shift][axis];
      // A cluster meets its own images under one shift of each mirrored pair.
      const int share_start = shift <= shift_count / 2 ? own : own + CLUSTER;
      const auto scan = [&](int first, int end) {
        for (; first < end; first += LANES) {
          const Ints slots = first + lane_index();
          const Reals nearest =
              ruler.nearest_squared(offset_from(origin, gather(sorted, slots), box.resolution));
          const Ints traits = load_lanes(slot_traits + first);
          Mask listed = (slots < end) & (nearest < radius * radius), near = nearest <= reach * reach;
          // A fixed neighbour is dropped by a cluster of fixed atoms, and masked by a mixed one.
          if (held.all) listed &= (traits & FIXED_ATOM) == 0;
          if (held.bits) near |= (traits & FIXED_ATOM) != 0;
          lists.add(slots << SHIFT_BITS | shift, listed, near, (traits & LIGHT_ATOM) != 0);
        }
      };
      const Bounds moved = bounds.seen_from(shifts[shift], box.resolution);
      columns.around(moved, radius, box, [&](int first, int end) {
        if (SECOND_SET) return scan(first, end);
        scan(larger(first, share_start), smaller(end, share_end));
        scan(first, smaller(end, share_end - rows * CLUSTER));
      });
      if (SECOND_SET && !DIVIDED) {  // the pairs within a halo belong to other ranks
        columns.second_set().around(moved, radius, box, [&](int first, int end) {
          scan(larger(first, share_start), end);
        });
      }
    }

    const Sections counts = lists.finish(needs);
    if (leads_team()) outer_counts[row] = counts;
    sync_team();
    for (int k : my_lane_items(teams_for(counts.masked) * LANES)) {
      int mask = ALL_ORDINARY;
      if (k < counts.masked) {
        mask = table.mask(cluster, lists.inner[k], sorted, shifts, box);
        if (held.bits && slot_traits[lists.inner[k] >> SHIFT_BITS] & FIXED_ATOM)
          mask &= ~(held.bits * (INCLUDED | VISITED));
      }
      masks[int64(row) * masks_width + k] = mask;
    }
  }
}

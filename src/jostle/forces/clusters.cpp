// Sorts atoms into clusters: by column, then along z. A counting sort brings each atom to its
// bin, and its height and index then fix its place there, so the order is reproducible.
#include "forces/bins.h"
#include "generated/sorting.h"

// An atom on its way to a slot.
struct Binned {
  int bin, arrival;
};

INLINE bool is_in_frame(Position position, const Cell& cell) {
  const double coordinates[3] = {position.x, position.y, position.z};
  bool inside = true;
  UNROLL for (int axis = 0; axis < 3; ++axis) {
    const double offset = coordinates[axis] - cell.origin[axis];
    inside &= offset >= 0 && offset < cell.vectors[axis][axis];
  }
  return inside;
}

KERNEL(bin_atoms, const Position* positions, const real* charges, Chosen residents,
       int resident_count, const Cell* cell, Bins bins, int* bin_sizes, Binned* binned,
       Placement* placements, SortedAtom* unsorted, const uint8* column_sets, Alarms* alarms) {
  for (int item : my_items(resident_count)) {
    const int atom = residents(item);
    const Position position = positions[atom];
    if (!cell->periodic && !is_in_frame(position, *cell)) alarms->outgrown = 1;
    Position wrapped = position;
    const Placement placement = placements[atom] = wrap_into_brick(wrapped, *cell);
    const SortedAtom row = sorted_atom(position, charges[atom], placement.images, *cell);
    unsorted[atom] = row;
    const Vector r = offset_from(SortedAtom{}, row, cell->resolution);
    int column = bins.along(0, r.x, *cell) * bins.counts[1] + bins.along(1, r.y, *cell);
    if (COLUMN_SETS > 1) column += column_sets[atom] * bins.columns();
    const int bin = column * bins.stride + bins.along(2, r.z, *cell);
    binned[atom] = {bin, atomic_add(&bin_sizes[bin], 1)};
  }
}

// Turns sizes into starts within each column, and clears the sizes for the next sort.
TEAM_KERNEL(count_columns, Bins bins, int* bin_sizes, int* bin_starts, int* column_slots) {
  for (int column : my_teams(COLUMN_SETS * bins.columns())) {
    int atoms = 0;
    for (int bin = column * bins.stride; bin < (column + 1) * bins.stride; bin += LANES) {
      store_lanes(bin_starts + bin, running_sum(load_lanes(bin_sizes + bin), atoms));
      store_lanes(bin_sizes + bin, Ints{});
    }
    if (leads_team()) column_slots[column] = (atoms + CLUSTER - 1) / CLUSTER * CLUSTER;
  }
}

TEAM_KERNEL(place_columns, Bins bins, const int* column_slots, int* column_starts,
            int* cluster_count, const Cell* cell, Position* searched_vectors) {
  for ([[maybe_unused]] int only : my_teams(1)) {
    int slots = 0;
    for (int column = 0; column < COLUMN_SETS * bins.columns(); column += LANES)
      store_lanes(column_starts + column, running_sum(load_lanes(column_slots + column), slots));
    sync_team();
    if (!leads_team()) continue;
    const auto start_of = [&](int set) {
      return (set < COLUMN_SETS ? column_starts[set * bins.columns()] : slots) / CLUSTER;
    };
    cluster_count[0] = slots / CLUSTER;
    cluster_count[1] = start_of(1);
    cluster_count[2] = start_of(2) - start_of(1);
    UNROLL for (int k = 0; k < 3; ++k) searched_vectors[k] = box_vector(*cell, k);
  }
}

KERNEL(fill_bins, Chosen residents, int resident_count, Bins bins, const Binned* binned,
       const int* bin_starts, const int* column_starts, int* arrivals) {
  for (int item : my_items(resident_count)) {
    const int atom = residents(item);
    const auto [bin, arrival] = binned[atom];
    arrivals[column_starts[bin / bins.stride] + bin_starts[bin] + arrival] = atom;
  }
}

KERNEL(assign_slots, Chosen residents, int resident_count, Bins bins, const Binned* binned,
       const int* bin_starts, const int* column_starts, const int* arrivals,
       const SortedAtom* unsorted, Placement* placements, SortedAtom* sorted, int* slot_atoms) {
  for (int item : my_items(resident_count)) {
    const int atom = residents(item);
    const int bin = binned[atom].bin, column = bin / bins.stride, start = column_starts[column];
    const int first = start + bin_starts[bin], end = start + bin_starts[bin + 1];
    SortedAtom row = unsorted[atom];
    int slot = first;
    for (int place = first; place < end; ++place) {
      const int other = arrivals[place];
      const signed_fixed above = signed_fixed(row[2] - unsorted[other][2]);
      slot += above > 0 || (above == 0 && atom > other);
    }
    placements[atom].slot = slot;
    sorted[slot] = row;
    slot_atoms[slot] = atom;

    // The top atom of a column fills the rest of its cluster with blanks.
    if (slot + 1 == start + bin_starts[column * bins.stride + bins.counts[2]]) {
      for (int blank = slot + 1; blank % CLUSTER; ++blank) {
        sorted[blank] = {row[0], row[1] + FAR_AWAY, row[2], 0};
        slot_atoms[blank] = -1;
      }
    }
  }
}

// Copies `width` words an atom from storage order to sorted order. Blanks get zeros.
KERNEL(sort_columns, const int* cluster_count, const int* slot_atoms, int width,
       const fixed* by_atom, fixed* by_slot) {
  for (int slot : my_items(*cluster_count * CLUSTER)) {
    const int atom = slot_atoms[slot];
    for (int k = 0; k < width; ++k)
      by_slot[int64(slot) * width + k] = atom < 0 ? 0 : by_atom[int64(atom) * width + k];
  }
}

KERNEL(reweigh, const int* cluster_count, const int* slot_atoms, const SortedAtom* sorted,
       const real* weights, SortedAtom* weighted) {
  for (int slot : my_items(*cluster_count * CLUSTER)) {
    SortedAtom row = sorted[slot];
    row[3] = slot_atoms[slot] < 0 ? 0 : same_bits<fixed>(weights[slot_atoms[slot]]);
    weighted[slot] = row;
  }
}

// Adds the other threads' copies of a sum into the first. A thread touches few blocks of its
// copy, and leaving the rest unwritten keeps them in the reader's cache.
KERNEL(merge_sums, SumRow* sums, const int* cluster_count, int slot_capacity, int copies) {
  for (int cluster : my_items(*cluster_count)) {
    Sum* merged = sums[cluster * CLUSTER].values;
    for (int copy = 1; copy < copies; ++copy) {
      Sum* part = merged + int64(copy) * slot_capacity * 4;
      uint64 bits = 0;
      UNROLL for (int k = 0; k < int(4 * CLUSTER * sizeof(Sum) / 8); ++k)
        bits |= reinterpret_cast<const uint64*>(part)[k];
      if (bits == 0) continue;
      Sum added[4 * CLUSTER];
      memcpy(added, part, sizeof added);
      for (int k = 0; k < 4 * CLUSTER; ++k) merged[k] += added[k];
      memset(part, 0, sizeof added);
    }
  }
}

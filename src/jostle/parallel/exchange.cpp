// Fills and reads the messages between ranks. Each holds `count` rows, which `rows` names.
#include "forces/cell.h"

// A row of any type travels as `width` of these.
using Word = fixed;

// A run of the rows that leave, and where it is written: perhaps straight into a neighbour's memory.
template <class Item>
struct Parcel {
  Item* message;
  int first, count;
};
using RowParcel = Parcel<Word>;
using PositionParcel = Parcel<Position>;
using ForceParcel = Parcel<SumRow>;

// A halo's atoms lie scattered, so a CPU asks this many rows early for what they need. That is
// about as many misses as a core can have in flight.
constexpr int AHEAD = 12;

INLINE int atom_at(const int* rows, int row, int count) { return rows[smaller(row, count - 1)]; }

template <class Item>
INLINE void prefetch_slot(const Item* by_slot, const Placement* placements, const int* rows,
                          int row, int count) {
  prefetch(placements + atom_at(rows, row + 2 * AHEAD, count));
  prefetch(by_slot + placements[atom_at(rows, row + AHEAD, count)].slot);
}

// Knowing that the two do not overlap, a CPU's compiler makes this a memcpy.
INLINE void copy_row(Word* __restrict__ destination, const Word* __restrict__ source, int width) {
  for (int k : my_lane_items(width)) destination[k] = source[k];
}

TEAM_KERNEL(pack_rows, Word* array, const int* rows, int width, const RowParcel* parcels,
            int parcel_count, int clear) {
  for (const RowParcel* parcel = parcels; parcel != parcels + parcel_count; ++parcel) {
    for (int item : my_teams(parcel->count)) {
      Word* source = array + int64(rows[parcel->first + item]) * width;
      copy_row(parcel->message + int64(item) * width, source, width);
      for (int k : my_lane_items(clear ? width : 0)) source[k] = 0;
    }
  }
}

TEAM_KERNEL(unpack_rows, Word* array, const int* rows, int count, int width, const Word* message) {
  for (int row : my_teams(count))
    copy_row(array + int64(rows[row]) * width, message + int64(row) * width, width);
}

// Here `count` is of the array's rows. Each becomes the sum of its run of the message's `sources`.
TEAM_KERNEL(sum_rows, real* array, const int* starts, const int* sources, int count, int width,
            const real* message) {
  for (int row : my_teams(count)) {
    real* sums = array + int64(row) * width;
    for (int k : my_lane_items(width)) sums[k] = 0;
    for (int source = starts[row]; source < starts[row + 1]; ++source) {
      const real* part = message + int64(sources[source]) * width;
      for (int k : my_lane_items(width)) sums[k] += part[k];
    }
  }
}

TEAM_KERNEL(fill_rows, real* array, int count, int width, real value) {
  for (int row : my_teams(count)) {
    for (int k : my_lane_items(width)) array[int64(row) * width + k] = value;
  }
}

KERNEL(pack_positions, const Position* positions, const int* rows, int count,
       const PositionParcel* parcels, int parcel_count) {
  for (const PositionParcel* parcel = parcels; parcel != parcels + parcel_count; ++parcel) {
    for (int item : my_items(parcel->count)) {
      const int row = parcel->first + item;
      prefetch(positions + atom_at(rows, row + AHEAD, count));
      parcel->message[item] = positions[rows[row]];
    }
  }
}

// Before a sort, the atoms have no slots yet.
KERNEL(unpack_positions, Position* positions, const int* rows, int count, const Position* message,
       int is_sorted, const real* charges, const Placement* placements, SortedAtom* sorted,
       const Cell* cell) {
  for (int row : my_items(count)) {
    const int atom = rows[row], later = atom_at(rows, row + 2 * AHEAD, count);
    prefetch(positions + later);
    const Position position = positions[atom] = message[row];
    if (!is_sorted) continue;
    prefetch(charges + later);
    prefetch_slot(sorted, placements, rows, row, count);
    const Placement placement = placements[atom];
    sorted[placement.slot] = sorted_atom(position, charges[atom], placement.images, *cell);
  }
}

// Takes the merged forces off the halo's atoms.
KERNEL(pack_forces, SumRow* forces, const Placement* placements, const int* rows, int count,
       const ForceParcel* parcels, int parcel_count) {
  for (const ForceParcel* parcel = parcels; parcel != parcels + parcel_count; ++parcel) {
    for (int item : my_items(parcel->count)) {
      const int row = parcel->first + item;
      prefetch_slot(forces, placements, rows, row, count);
      SumRow& force = forces[placements[rows[row]].slot];
      parcel->message[item] = force;
      force = {};
    }
  }
}

KERNEL(unpack_forces, SumRow* forces, int slot_capacity, const Placement* placements,
       const int* rows, int count, const SumRow* message) {
  forces = my_sum_copy(forces, slot_capacity);
  for (int row : my_items(count)) {
    prefetch_slot(forces, placements, rows, row, count);
    const SumRow force = message[row];
    add_row<3>(forces[placements[rows[row]].slot],
               {from_sum(force[0]), from_sum(force[1]), from_sum(force[2]), 0});
  }
}
